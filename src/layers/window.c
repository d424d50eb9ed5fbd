/* Where a sliding window stands, and how many outputs it gives. */
#include "layers/window.h"

enum { VALID, SAME, CAUSAL };

static size_t member(mlc_pair pair, bool is_across, size_t otherwise) {
    return pair.count ? (size_t)(is_across ? pair.second : pair.first) : otherwise;
}

static size_t span_of(const mlc_axis *axis) {
    return (axis->size - 1) * axis->dilation + 1;
}

/* It has no outputs if the window does not fit. */
static mlc_axis axis_of(const mlc_layer *layer, bool is_across, size_t inputs) {
    const mlc_window *window = (const mlc_window *)&layer->settings;
    const size_t size = member(window->size, is_across, 1);
    mlc_axis axis = {.inputs = inputs,
                     .size = size,
                     .stride = member(window->stride, is_across, size),
                     .dilation = member(window->dilation, is_across, 1),
                     .before = member(window->padding, is_across, 0)};
    const size_t span = span_of(&axis), padded = inputs + 2 * axis.before;
    if (window->padding.count || window->padding.first == VALID) {
        axis.outputs = span <= padded ? (padded - span) / axis.stride + 1 : 0;
        return axis;
    }
    axis.outputs = mlc_divide_up(inputs, axis.stride);
    const size_t reach = (axis.outputs - 1) * axis.stride + span;
    axis.before = window->padding.first == SAME ? (mlc_max(reach, inputs) - inputs) / 2 : span - 1;
    return axis;
}

static mlc_geometry over_steps(const mlc_layer *layer, size_t steps) {
    return (mlc_geometry){{1, 1, 1, 1, 1, 0}, axis_of(layer, true, steps)};
}

mlc_geometry mlc_window_over(const mlc_layer *layer, const mlc_shape *grid) {
    if (grid->rank == MLC_SEQUENCES)
        return over_steps(layer, grid->size);
    return (mlc_geometry){axis_of(layer, false, grid->extent[0]),
                          axis_of(layer, true, grid->extent[1])};
}

mlc_geometry mlc_window_in_row(const mlc_layer *layer, const mlc_pass *pass, size_t row) {
    const mlc_shape *grid = &pass->layers[layer->inputs[0]].grid;
    const size_t *starts = pass->nodes[layer->inputs[0]].starts;
    return grid->rank == MLC_SEQUENCES ? over_steps(layer, starts[row + 1] - starts[row])
                                       : mlc_window_over(layer, grid);
}

size_t mlc_window_length(const mlc_layer *layer, size_t steps) {
    return axis_of(layer, true, steps).outputs;
}

bool mlc_window_is_unpadded(const mlc_layer *layer) {
    const mlc_pair padding = ((const mlc_window *)&layer->settings)->padding;
    return padding.count ? !padding.first && !padding.second : padding.first == VALID;
}

bool mlc_window_is_causal(const mlc_layer *layer) {
    const mlc_pair padding = ((const mlc_window *)&layer->settings)->padding;
    return !padding.count && padding.first == CAUSAL;
}

static mlc_status plan_steps(mlc_layer *layer, const mlc_axis *axis, mlc_error *error) {
    static const char *const names[] = {"size", "stride", "dilation", "padding"};
    const mlc_window *window = (const mlc_window *)&layer->settings;
    const mlc_pair pairs[] = {window->size, window->stride, window->dilation, window->padding};
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        if (pairs[i].count == 2)
            return MLC_FAIL(error, MLC_ERROR_OPTION, "%s=%d,%d: a sequence takes one number",
                            names[i], pairs[i].first, pairs[i].second);
    if (!axis->outputs)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "its window spans %zu steps, which is larger than its input of %zu%s",
                        span_of(axis), axis->inputs + 2 * axis->before,
                        axis->before ? " with the padding" : "");
    layer->grid.size = layer->grid.extent[0] = axis->outputs;
    return MLC_OK;
}

mlc_status mlc_window_plan(mlc_layer *layer, mlc_error *error) {
    const mlc_geometry geometry = mlc_window_over(layer, &layer->grid);
    const mlc_axis *down = &geometry.down, *across = &geometry.across;
    if (layer->grid.rank == MLC_SEQUENCES)
        return plan_steps(layer, across, error);
    if (!down->outputs || !across->outputs)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "its window spans %zu x %zu, which is larger than its input of %zu x %zu%s",
                        span_of(down), span_of(across), down->inputs + 2 * down->before,
                        across->inputs + 2 * across->before,
                        down->before || across->before ? " with the padding" : "");
    layer->grid.extent[0] = down->outputs;
    layer->grid.extent[1] = across->outputs;
    layer->grid.size = mlc_product(down->outputs, across->outputs);
    return MLC_OK;
}
