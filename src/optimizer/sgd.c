/* Plain gradient descent: w -= rate g. */
#include "kernels/loops.h"
#include "optimizer/rule.h"

static void update(const void *settings, const mlc_step *step, mlc_slice slice) {
    (void)settings;
    MLC_VARIANT(mlc_loops).add(slice.weights, slice.gradient, -step->learning_rate, slice.count);
}

const mlc_rule MLC_VARIANT(mlc_rule_sgd) = {
    .component = {"sgd", "Steps against the gradient.", NULL},
    .learning_rate = 0.01,
    .is_plain = true,
    .update = update,
};
