/* The head of k-means: each output is minus the squared distance to a centre. */
#include "layers/centres.h"

#include "kernels/distances.h"
#include "layers/layer.h"

/* Fewer rows do not repay preparing the centres. */
enum { FEWEST_TILED_ROWS = 8 };

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                       mlc_error *error) {
    (void)targets, (void)error;
    const size_t count = (size_t)((const mlc_centres_settings *)&layer->settings)->clusters;
    const size_t width = layers[layer->inputs[0]].shape.size;
    layer->shape = mlc_flat_shape(count);
    layer->tensors[0] = mlc_tensor_table("centres", count, width);
    layer->tensor_count = 1;
    layer->memo_size =
        mlc_distances_room(count) + mlc_centres_room(count, layer->tensors[0].padded_columns);
    layer->cost = count * (width + MLC_PAD);
    layer->cutting = MLC_CUT_ROWS;
    return MLC_OK;
}

/* Sets element (i, j) of `to`, whose columns are `step` apart, to sign * distance. */
static void by_pairs(mlc_block to, size_t step, real sign, const mlc_centres *centres, mlc_block x,
                     mlc_range rows) {
    for (size_t j = 0; j < centres->count; j++)
        for (size_t i = rows.begin; i < rows.end; i++)
            *block_at(to, i, j * step) =
                sign * MLC_VARIANT(mlc_distance)(block_at(x, i, 0), block_at(centres->values, j, 0),
                                                 centres->width);
}

static void by_tiles(mlc_block y, const mlc_centres *centres, mlc_block x, size_t rows,
                     real *distances) {
    MLC_VARIANT(mlc_centres_prepare)(centres);
    for (size_t i = 0; i < rows; i += MLC_TILE_ROWS) {
        const size_t count = mlc_min(MLC_TILE_ROWS, rows - i);
        MLC_VARIANT(mlc_distances)(distances, centres, mlc_block_from(x, i, REAL_PRECISION), count);
        MLC_VARIANT(mlc_loops).scale(distances, distances, -1, centres->count * MLC_TILE_ROWS);
        MLC_VARIANT(mlc_loops).transpose(mlc_block_from(y, i, REAL_PRECISION),
                                         (mlc_block){distances, MLC_TILE_ROWS}, centres->count,
                                         count);
    }
}

static mlc_centres centres_of(const mlc_layer *layer, const mlc_pass *pass) {
    const mlc_tensor *tensor = &layer->tensors[0];
    return (mlc_centres){{(real *)pass->values + tensor->offset, tensor->padded_columns},
                         tensor->rows,
                         tensor->columns,
                         (real *)mlc_node_of(layer, pass)->memo + mlc_distances_room(tensor->rows)};
}

static void forward(const mlc_layer *layer, const mlc_pass *pass, mlc_region region) {
    const mlc_node *node = mlc_node_of(layer, pass);
    const mlc_block x = pass->nodes[layer->inputs[0]].value;
    const mlc_centres centres = centres_of(layer, pass);
    /* Threads share a pass only when it has few rows for each, and they cannot share its memo. */
    if (region.rows.end - region.rows.begin < mlc_max(pass->rows, FEWEST_TILED_ROWS))
        by_pairs(node->value, 1, -1, &centres, x, region.rows);
    else
        by_tiles(node->value, &centres, x, pass->rows, node->memo);
}

static size_t choose(const mlc_layer *layer, const mlc_pass *pass, uint32_t *classes) {
    const mlc_block x = pass->nodes[layer->inputs[0]].value;
    const mlc_centres centres = centres_of(layer, pass);
    real *distances = mlc_node_of(layer, pass)->memo, least[MLC_TILE_ROWS];
    uint32_t nearest[MLC_TILE_ROWS];
    const bool is_tiled = pass->rows >= FEWEST_TILED_ROWS;
    if (is_tiled)
        MLC_VARIANT(mlc_centres_prepare)(&centres);
    else
        by_pairs((mlc_block){distances, 1}, MLC_TILE_ROWS, 1, &centres, x,
                 (mlc_range){0, pass->rows});
    for (size_t i = 0; i < pass->rows; i += MLC_TILE_ROWS) {
        const size_t count = mlc_min(MLC_TILE_ROWS, pass->rows - i);
        const mlc_block tile = mlc_block_from(x, i, REAL_PRECISION);
        if (is_tiled)
            MLC_VARIANT(mlc_distances)(distances, &centres, tile, count);
        MLC_VARIANT(mlc_nearest)(nearest, least, distances, centres.count, count);
        memcpy(classes + i, nearest, count * sizeof *classes);
        const size_t fault = MLC_VARIANT(mlc_loops).find_nonfinite(least, count);
        if (fault < count)
            return i + fault;
    }
    return pass->rows;
}

const mlc_layer_type MLC_VARIANT(mlc_layer_centres) = {
    .component = {.name = "centres"},
    .plan = plan,
    .forward = forward,
    .choose = choose,
};
