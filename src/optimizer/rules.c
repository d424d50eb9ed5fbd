/* The list of update rules. */
#include "kernels/vector.h"
#include "optimizer/rule.h"

extern const mlc_rule MLC_VARIANT(mlc_rule_sgd), MLC_VARIANT(mlc_rule_momentum),
    MLC_VARIANT(mlc_rule_nesterov), MLC_VARIANT(mlc_rule_adagrad), MLC_VARIANT(mlc_rule_rmsprop),
    MLC_VARIANT(mlc_rule_adam), MLC_VARIANT(mlc_rule_adamw);

static const mlc_component *const rules[] = {
    &MLC_VARIANT(mlc_rule_sgd).component,      &MLC_VARIANT(mlc_rule_momentum).component,
    &MLC_VARIANT(mlc_rule_nesterov).component, &MLC_VARIANT(mlc_rule_adagrad).component,
    &MLC_VARIANT(mlc_rule_rmsprop).component,  &MLC_VARIANT(mlc_rule_adam).component,
    &MLC_VARIANT(mlc_rule_adamw).component,    NULL,
};

const mlc_rule_list MLC_VARIANT(mlc_rule_list) = {rules};
