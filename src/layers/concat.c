/* The layer before, followed in each row by those that `from` names. */
#include "kernels/loops.h"
#include "layers/layer.h"

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                       mlc_error *error) {
    (void)targets;
    size_t width = 0;
    for (size_t k = 0; k < layer->input_count; k++)
        width += layers[layer->inputs[k]].shape.size;
    if (width > MLC_MAX_WIDTH)
        return MLC_FAIL(error, MLC_ERROR_MEMORY, "its width, %zu, is past the limit of %d", width,
                        MLC_MAX_WIDTH);
    layer->shape = mlc_flat_shape(width);
    layer->cost = 8 * width;
    layer->cutting = MLC_CUT_ROWS;
    return MLC_OK;
}

static void forward(const mlc_layer *layer, const mlc_pass *pass, mlc_region region) {
    const mlc_block y = mlc_node_of(layer, pass)->value;
    for (size_t i = region.rows.begin; i < region.rows.end; i++)
        for (size_t k = 0, j = 0, width; k < layer->input_count; k++, j += width) {
            width = pass->layers[layer->inputs[k]].shape.size;
            memcpy(block_at(y, i, j), block_at(pass->nodes[layer->inputs[k]].value, i, 0),
                   width * sizeof(real));
        }
}

static void backward(const mlc_layer *layer, const mlc_pass *pass, mlc_share share,
                     const mlc_sink *sink) {
    (void)sink;
    const mlc_range rows = mlc_region_of(layer, pass->rows, share).rows;
    const mlc_block dy = mlc_node_of(layer, pass)->gradient;
    for (size_t i = rows.begin; i < rows.end; i++)
        for (size_t k = 0, j = 0, width; k < layer->input_count; k++, j += width) {
            const mlc_block dx = pass->nodes[layer->inputs[k]].gradient;
            width = pass->layers[layer->inputs[k]].shape.size;
            if (dx.data)
                MLC_VARIANT(mlc_loops).add(block_at(dx, i, 0), block_at(dy, i, j), 1, width);
        }
}

const mlc_layer_type MLC_VARIANT(mlc_layer_concat) = {
    .component = {"concat", "The layer before, with earlier ones beside it.", NULL},
    .joins = true,
    .plan = plan,
    .forward = forward,
    .backward = backward,
};
