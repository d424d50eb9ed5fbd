/* The sum of the layer before and of those that `from` names: a residual connection. */
#include "kernels/loops.h"
#include "layers/layer.h"

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                       mlc_error *error) {
    (void)targets;
    const mlc_layer *before = &layers[layer->inputs[0]];
    for (size_t k = 1; k < layer->input_count; k++) {
        const mlc_layer *other = &layers[layer->inputs[k]];
        if (other->shape.size != before->shape.size)
            return MLC_FAIL(error, MLC_ERROR_OPTION, "%s has %zu outputs, but %s has %zu",
                            before->name, before->shape.size, other->name, other->shape.size);
    }
    layer->shape = before->shape;
    layer->cost = 8 * layer->input_count * layer->shape.size;
    return MLC_OK;
}

static void forward(const mlc_layer *layer, const mlc_pass *pass, mlc_region region) {
    const mlc_block y = mlc_node_of(layer, pass)->value;
    for (size_t i = region.rows.begin; i < region.rows.end; i++)
        for (size_t j = region.columns.begin, n = region.columns.end; j < n; j += LANES) {
            vec sum = {0};
            for (size_t k = 0; k < layer->input_count; k++)
                sum += vec_load(block_at(pass->nodes[layer->inputs[k]].value, i, j), n - j);
            vec_store(block_at(y, i, j), n - j, sum);
        }
}

static void backward(const mlc_layer *layer, const mlc_pass *pass, mlc_share share,
                     const mlc_sink *sink) {
    (void)sink;
    const mlc_region region = mlc_region_of(layer, pass->rows, share);
    const mlc_block dy = mlc_node_of(layer, pass)->gradient;
    const size_t j = region.columns.begin;
    for (size_t k = 0; k < layer->input_count; k++) {
        const mlc_block dx = pass->nodes[layer->inputs[k]].gradient;
        for (size_t i = region.rows.begin; dx.data && i < region.rows.end; i++)
            MLC_VARIANT(mlc_loops).add(block_at(dx, i, j), block_at(dy, i, j), 1,
                                       region.columns.end - j);
    }
}

const mlc_layer_type MLC_VARIANT(mlc_layer_add) = {
    .component = {"add", "The sum of the layer before and of earlier ones.", NULL},
    .activates = true,
    .joins = true,
    .plan = plan,
    .forward = forward,
    .backward = backward,
};
