/* The list of layers. */
#include "layers/catalog.h"

#include "kernels/vector.h"

extern const mlc_layer_type MLC_VARIANT(mlc_layer_dense), MLC_VARIANT(mlc_layer_maxout),
    MLC_VARIANT(mlc_layer_dropout), MLC_VARIANT(mlc_layer_batch_norm), MLC_VARIANT(mlc_layer_add),
    MLC_VARIANT(mlc_layer_concat);

static const mlc_component *const layers[] = {
    &MLC_VARIANT(mlc_layer_dense).component,
    &MLC_VARIANT(mlc_layer_maxout).component,
    &MLC_VARIANT(mlc_layer_dropout).component,
    &MLC_VARIANT(mlc_layer_batch_norm).component,
    &MLC_VARIANT(mlc_layer_add).component,
    &MLC_VARIANT(mlc_layer_concat).component,
    NULL,
};

extern const mlc_component *const MLC_VARIANT(mlc_activations)[], *const MLC_VARIANT(mlc_losses)[];
double MLC_VARIANT(mlc_measure)(const mlc_criterion *criterion, const mlc_measurement *job);

const mlc_catalog MLC_VARIANT(mlc_catalog) = {layers, MLC_VARIANT(mlc_activations),
                                              MLC_VARIANT(mlc_losses), MLC_VARIANT(mlc_measure)};
