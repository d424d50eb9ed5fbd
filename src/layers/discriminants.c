#include "kernels/vector.h"
#include "layers/layer.h"

const mlc_layer_type MLC_VARIANT(mlc_layer_discriminants) = {
    .component = {.name = "discriminants"}};
