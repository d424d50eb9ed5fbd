/* Flatten, which makes one line of a row's positions, and its inverse, with which a graph begins if
 * its rows have a grid. */
#include "kernels/vector.h"
#include "layers/lines.h"
#include "layers/pytorch.h"

enum { COPYING_COST = 8 };

static mlc_lines adding(mlc_lines form) {
    form.adds = true;
    return form;
}

static mlc_status plan_flatten(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                               mlc_error *error) {
    (void)targets, (void)error;
    layer->shape = mlc_flat_shape(layer->grid.size * layers[layer->inputs[0]].shape.size);
    layer->grid = mlc_no_grid;
    layer->cost = COPYING_COST * layer->shape.size;
    return MLC_OK;
}

static void flatten(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows, mlc_share share) {
    (void)share;
    const mlc_lines input = mlc_lines_in(&pass->layers[layer->inputs[0]], pass, REAL_PRECISION);
    mlc_lines_flatten(mlc_node_of(layer, pass)->value, input.node->value, input, rows);
}

static void flatten_backward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                             mlc_share share) {
    (void)share;
    const mlc_lines input = mlc_lines_in(&pass->layers[layer->inputs[0]], pass, REAL_PRECISION);
    if (input.node->gradient.data)
        mlc_lines_unfold(input.node->gradient, mlc_node_of(layer, pass)->gradient, adding(input),
                         rows);
}

const mlc_layer_type MLC_VARIANT(mlc_layer_flatten) = {
    .component = {"flatten", "Makes a flat row of an image or a sequence; padding becomes 0.",
                  NULL},
    .sees = MLC_ANY_GRID,
    .pytorch = &(const mlc_pytorch_module){.order = MLC_FLATTENED},
    .plan = plan_flatten,
    .forward_rows = flatten,
    .backward_rows = flatten_backward,
};

/* The graph gives it its grid. */
static mlc_status plan_unfold(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                              mlc_error *error) {
    (void)targets;
    if (layers[0].shape.rank > layer->grid.rank + 1)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "its rows have %zu axes, but an image has 3",
                        layers[0].shape.rank);
    layer->shape = mlc_flat_shape(layers[0].shape.size / layer->grid.size);
    layer->cost = COPYING_COST * layers[0].shape.size;
    layer->is_tight = true;
    return MLC_OK;
}

static void unfold(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows, mlc_share share) {
    (void)share;
    const mlc_lines own = mlc_lines_in(layer, pass, REAL_PRECISION);
    mlc_lines_unfold(own.node->value, pass->nodes[0].value, own, rows);
}

static void unfold_backward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                            mlc_share share) {
    (void)share;
    const mlc_lines own = mlc_lines_in(layer, pass, REAL_PRECISION);
    if (pass->nodes[0].gradient.data)
        mlc_lines_flatten(pass->nodes[0].gradient, own.node->gradient, adding(own), rows);
}

const mlc_layer_type MLC_VARIANT(mlc_layer_unfold) = {
    .component = {"unfold", "", NULL},
    .sees = MLC_ANY_GRID,
    .plan = plan_unfold,
    .forward_rows = unfold,
    .backward_rows = unfold_backward,
};
