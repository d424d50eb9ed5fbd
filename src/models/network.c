/* The network: whatever layers the user adds. */
#include "models/kind.h"

static const mlc_option options[] = {
    MLC_TEXT(mlc_training, loss, "auto",
             "The name of a loss; auto takes integer targets as classes, and floats by mse."),
    MLC_FLAG(mlc_training, autoencoder, "false",
             "Whether the targets are the inputs, as the transforms leave them, instead of y."),
    MLC_CLASS_WEIGHT_OPTION,
    {0},
};

const mlc_kind mlc_kind_network = {
    .component = {"network", "A neural network.", options},
    .defaults = "",
    .takes_layers = true,
};
