/* The list of layers. */
#include "layers/catalog.h"

#include "kernels/vector.h"

extern const mlc_layer_type MLC_VARIANT(mlc_layer_dense), MLC_VARIANT(mlc_layer_maxout),
    MLC_VARIANT(mlc_layer_dropout), MLC_VARIANT(mlc_layer_batch_norm), MLC_VARIANT(mlc_layer_add),
    MLC_VARIANT(mlc_layer_concat);
extern const mlc_layer_type MLC_VARIANT(mlc_layer_flatten), MLC_VARIANT(mlc_layer_unfold);
extern const mlc_layer_type MLC_VARIANT(mlc_layer_conv1d), MLC_VARIANT(mlc_layer_conv2d);
extern const mlc_layer_type MLC_VARIANT(mlc_layer_rnn), MLC_VARIANT(mlc_layer_lstm),
    MLC_VARIANT(mlc_layer_gru);
extern const mlc_layer_type MLC_VARIANT(mlc_layer_max_pool), MLC_VARIANT(mlc_layer_average_pool),
    MLC_VARIANT(mlc_layer_global_max_pool), MLC_VARIANT(mlc_layer_global_average_pool),
    MLC_VARIANT(mlc_layer_embedding);

static const mlc_component *const layers[] = {
    &MLC_VARIANT(mlc_layer_dense).component,
    &MLC_VARIANT(mlc_layer_maxout).component,
    &MLC_VARIANT(mlc_layer_dropout).component,
    &MLC_VARIANT(mlc_layer_batch_norm).component,
    &MLC_VARIANT(mlc_layer_add).component,
    &MLC_VARIANT(mlc_layer_concat).component,
    &MLC_VARIANT(mlc_layer_conv1d).component,
    &MLC_VARIANT(mlc_layer_conv2d).component,
    &MLC_VARIANT(mlc_layer_flatten).component,
    &MLC_VARIANT(mlc_layer_max_pool).component,
    &MLC_VARIANT(mlc_layer_average_pool).component,
    &MLC_VARIANT(mlc_layer_global_max_pool).component,
    &MLC_VARIANT(mlc_layer_global_average_pool).component,
    &MLC_VARIANT(mlc_layer_embedding).component,
    &MLC_VARIANT(mlc_layer_rnn).component,
    &MLC_VARIANT(mlc_layer_lstm).component,
    &MLC_VARIANT(mlc_layer_gru).component,
    NULL,
};

extern const mlc_layer_type MLC_VARIANT(mlc_layer_discriminants),
    MLC_VARIANT(mlc_layer_likelihoods), MLC_VARIANT(mlc_layer_centres);

static const mlc_component *const heads[] = {
    &MLC_VARIANT(mlc_layer_discriminants).component,
    &MLC_VARIANT(mlc_layer_likelihoods).component,
    &MLC_VARIANT(mlc_layer_centres).component,
    &MLC_VARIANT(mlc_layer_unfold).component,
    NULL,
};

extern const mlc_component *const MLC_VARIANT(mlc_activations)[],
    *const MLC_VARIANT(mlc_losses)[], *const MLC_VARIANT(mlc_inner_losses)[];
extern const mlc_ctc MLC_VARIANT(mlc_ctc);
double MLC_VARIANT(mlc_measure)(const mlc_criterion *criterion, const mlc_measurement *job);
void MLC_VARIANT(mlc_score)(const mlc_scoring *job);
void MLC_VARIANT(mlc_choose)(uint32_t *classes, mlc_block scores, size_t rows, size_t outputs);
void MLC_VARIANT(mlc_link)(mlc_meaning meaning, mlc_block scores, size_t rows, size_t outputs);

const mlc_catalog MLC_VARIANT(mlc_catalog) = {
    .layers = layers,
    .activations = MLC_VARIANT(mlc_activations),
    .losses = MLC_VARIANT(mlc_losses),
    .heads = heads,
    .inner_losses = MLC_VARIANT(mlc_inner_losses),
    .measure = MLC_VARIANT(mlc_measure),
    .ctc = &MLC_VARIANT(mlc_ctc),
    .score = MLC_VARIANT(mlc_score),
    .choose = MLC_VARIANT(mlc_choose),
    .link = MLC_VARIANT(mlc_link),
};
