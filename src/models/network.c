/* The network: whatever layers the user adds. */
#include "models/kind.h"

static const mlc_option options[] = {
    MLC_TEXT(mlc_training, loss, "auto",
             "The name of a loss; auto takes integer targets as classes, and floats by mse."),
    MLC_CLASS_WEIGHT_OPTION,
    {0},
};

const mlc_kind mlc_kind_network = {
    .component = {"network", "A neural network.", options},
    .defaults = "",
    .takes_layers = true,
};
