/* What the heads of the generative classifiers have in common. */
#include "layers/generative.h"

/* Features are made in tiles that stay in the first-level cache. */
enum { TILE_SIZE = 24576 / sizeof(real), WIDEST_TILE = 128 };

mlc_status mlc_generative_plan(mlc_layer *layer, size_t columns, size_t classes, mlc_error *error) {
    MLC_TRY(mlc_affine_plan(layer, columns, MLC_WORD, 1, true, classes, error));
    mlc_tensor *tensors = layer->tensors;
    tensors[MLC_FACTORS].role = MLC_STATE;
    tensors[MLC_FACTORS].is_derived = true;
    tensors[MLC_CONSTANTS] = mlc_derived(mlc_tensor_vector("constants", MLC_STATE, classes, 0));
    tensors[MLC_PRIORS] = mlc_tensor_vector("priors", MLC_STATE, classes, 1 / (double)classes);
    tensors[MLC_PRIORS].is_a_square = true;
    layer->tensor_count = MLC_PRIORS + 1;
    layer->cutting = MLC_CUT_ROWS;
    return MLC_OK;
}

void mlc_generative_start(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows) {
    const real *constants = tensor_row(layer, pass, MLC_CONSTANTS, 0);
    const mlc_block y = mlc_node_of(layer, pass)->value;
    for (size_t i = rows.begin, classes = layer->shape.size; i < rows.end; i++)
        for (size_t k = 0; k < classes; k += LANES)
            vec_store(block_at(y, i, k), LANES, vec_load(constants + k, LANES));
}

static void multiply_tile(const mlc_layer *layer, const mlc_pass *pass, mlc_block tile,
                          mlc_region region) {
    const mlc_tensor *weights = &layer->tensors[MLC_FACTORS];
    const mlc_block y = mlc_node_of(layer, pass)->value;
    const bool is_transposed = weights->panel == 1;
    for (size_t k = 0, width; k < weights->columns; k += width) {
        real *corner = (real *)pass->values + mlc_tensor_place(weights, region.columns.begin, k);
        width = is_transposed ? weights->columns : mlc_tensor_panel(weights, k).width;
        mlc_add_product(is_transposed ? MLC_A_BT : MLC_AB, region.rows.end - region.rows.begin,
                        width, region.columns.end - region.columns.begin, tile,
                        (mlc_block){corner, is_transposed ? weights->depth : width},
                        (mlc_block){block_at(y, region.rows.begin, k), y.stride});
    }
}

void mlc_generative_multiply(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                             mlc_features features) {
    _Alignas(64) real room[TILE_SIZE];
    const size_t columns = layer->tensors[MLC_FACTORS].rows;
    const mlc_block tile = {room, mlc_round_up(mlc_even_step(columns, WIDEST_TILE), MLC_PAD)};
    const size_t height = TILE_SIZE / tile.stride;
    for (size_t i = rows.begin; i < rows.end; i += height)
        for (size_t j = 0; j < columns; j += tile.stride) {
            const mlc_region region = {{i, mlc_min(i + height, rows.end)},
                                       {j, mlc_min(j + tile.stride, columns)}};
            features(layer, pass, tile, region);
            multiply_tile(layer, pass, tile, region);
        }
}

static real log_prior(const mlc_layer *layer, const real *values, size_t k) {
    const double prior = values[layer->tensors[MLC_PRIORS].offset + k];
    return (real)(prior > 0 ? log(prior) : mlc_impossible_logit(REAL_PRECISION));
}

void mlc_generative_add_priors(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows) {
    const mlc_block y = mlc_node_of(layer, pass)->value;
    const size_t classes = layer->shape.size;
    for (size_t k = 0; k < classes; k += LANES) {
        vec logs = {0};
        for (size_t lane = 0; lane < mlc_min(LANES, classes - k); lane++)
            logs[lane] = log_prior(layer, pass->values, k + lane);
        for (size_t i = rows.begin; i < rows.end; i++)
            vec_add_to(block_at(y, i, k), LANES, logs);
    }
}

void mlc_generative_add_turned_priors(const mlc_layer *layer, const void *values, mlc_block scores,
                                      size_t rows) {
    for (size_t k = 0; k < layer->shape.size; k++) {
        const vec logs = vec_all(log_prior(layer, values, k));
        for (size_t i = 0; i < rows; i += LANES)
            vec_add_to(block_at(scores, k, i), LANES, logs);
    }
}
