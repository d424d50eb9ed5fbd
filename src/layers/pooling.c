/* Pools: the largest or the mean value of each channel, in each place of a sliding window or over a
 * whole row. Padding is never read. The backward pass finds a maximum again by comparing, so
 * nothing is kept for it. */
#include "kernels/vector.h"
#include "layers/pytorch.h"
#include "layers/window.h"

/* What a tap costs in multiplications, and how many are summed before they join the total. */
enum { TAP_COST = 16, RUN = 256 };

typedef struct {
    mlc_window window;
    bool count_padding;
} settings;

/* max_pool has all but the first. */
static const mlc_option options[] = {
    MLC_FLAG(settings, count_padding, "false",
             "Whether padding counts as zeros in the mean; otherwise it is left out."),
    MLC_PAIR(mlc_window, size, "2", MLC_WINDOW_EXTENTS,
             "The window's steps, or its height and width."),
    MLC_PAIR(mlc_window, stride, "size", MLC_WINDOW_EXTENTS " size",
             "How far the window moves between outputs."),
    MLC_PAIR(mlc_window, padding, "valid", MLC_WINDOW_PADDINGS,
             "Positions added on each side; same adds enough to keep the length at stride 1."),
    {0},
};

static mlc_status plan_sliding(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                               mlc_error *error) {
    (void)targets;
    const settings *self = (const settings *)&layer->settings;
    const mlc_geometry over = mlc_window_over(layer, &layer->grid);
    MLC_TRY(mlc_window_plan(layer, error));
    if (over.down.before >= over.down.size || over.across.before >= over.across.size)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "padding must be less than size, or a window would hold nothing else");
    if (self->count_padding && !self->window.padding.count && !self->window.padding.first)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "count_padding has no effect with padding=valid");
    layer->shape = layers[layer->inputs[0]].shape;
    layer->cost = mlc_product(mlc_product(layer->grid.size, TAP_COST * layer->shape.size),
                              mlc_min(over.down.size, over.down.inputs) *
                                  mlc_min(over.across.size, over.across.inputs));
    return MLC_OK;
}

static mlc_status plan_global(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                              mlc_error *error) {
    (void)targets, (void)error;
    layer->shape = layers[layer->inputs[0]].shape;
    layer->cost = TAP_COST * layer->grid.size * layer->shape.size;
    layer->grid = mlc_no_grid;
    return MLC_OK;
}

/* The input's lines under a window: `height` runs of `width`, `pitch` apart, from `first`. */
typedef struct {
    size_t first, height, width, pitch;
    real divisor; /* of a mean */
} patch;

/* One vector of channels: column j, with `left` more to come. */
typedef struct {
    size_t j, left;
} strip;

VEC_INLINE vec largest(mlc_block x, patch under, strip at) {
    vec most = vec_all(-INFINITY);
    vec_mask is_lost = {0};
    for (size_t a = 0, i = under.first; a < under.height; a++, i += under.pitch)
        for (size_t b = 0; b < under.width; b++) {
            const vec v = vec_load(block_at(x, i + b, at.j), at.left);
            is_lost |= v != v; /* NOLINT(misc-redundant-expression): NaN */
            most = vec_max(most, v);
        }
    return (vec)((vec_mask)most | is_lost);
}

/* The first that equals the maximum takes all of the gradient. */
VEC_INLINE void give_to_largest(const mlc_node *input, patch under, strip at, vec most, vec dy) {
    const mlc_block x = input->value, dx = input->gradient;
    for (size_t a = 0, i = under.first; a < under.height; a++, i += under.pitch)
        for (size_t b = 0; b < under.width; b++) {
            const vec_mask wins = vec_load(block_at(x, i + b, at.j), at.left) == most;
            vec_add_to(block_at(dx, i + b, at.j), at.left, vec_select(wins, dy, vec_all(0)));
            dy = vec_select(wins, vec_all(0), dy);
        }
}

VEC_INLINE vec mean(mlc_block x, patch under, strip at) {
    vec total = {0};
    for (size_t a = 0, i = under.first; a < under.height; a++, i += under.pitch)
        for (size_t b = 0; b < under.width;) {
            vec sum = {0};
            for (const size_t end = mlc_min(b + RUN, under.width); b < end; b++)
                sum += vec_load(block_at(x, i + b, at.j), at.left);
            total += sum;
        }
    return total / under.divisor;
}

VEC_INLINE void give_to_all(mlc_block dx, patch under, strip at, vec dy) {
    dy /= under.divisor;
    for (size_t a = 0, i = under.first; a < under.height; a++, i += under.pitch)
        for (size_t b = 0; b < under.width; b++)
            vec_add_to(block_at(dx, i + b, at.j), at.left, dy);
}

typedef enum { MAXIMUM, MAXIMUM_BACKWARD, MEAN, MEAN_BACKWARD } task;

VEC_INLINE void pool_line(task job, const mlc_node *input, const mlc_node *output, size_t line,
                          size_t channels, patch under) {
    for (size_t j = 0; j < channels; j += LANES) {
        const strip at = {j, channels - j};
        real *y = block_at(output->value, line, j);
        if (job == MAXIMUM)
            vec_store(y, at.left, largest(input->value, under, at));
        else if (job == MEAN)
            vec_store(y, at.left, mean(input->value, under, at));
        else if (job == MAXIMUM_BACKWARD)
            give_to_largest(input, under, at, vec_load(y, at.left),
                            vec_load(block_at(output->gradient, line, j), at.left));
        else
            give_to_all(input->gradient, under, at,
                        vec_load(block_at(output->gradient, line, j), at.left));
    }
}

/* A global pool is one window as large as the row. */
static mlc_geometry geometry_of(const mlc_layer *layer, const mlc_pass *pass, size_t row) {
    if (layer->grid.rank)
        return mlc_window_in_row(layer, pass, row);
    const size_t *starts = pass->nodes[layer->inputs[0]].starts;
    const size_t count = starts[row + 1] - starts[row];
    return (mlc_geometry){{1, 1, 1, 1, 1, 0}, {count, 1, count, 1, 1, 0}};
}

VEC_INLINE void pool(task job, const mlc_layer *layer, const mlc_pass *pass, mlc_range rows) {
    const mlc_node input = pass->nodes[layer->inputs[0]], output = *mlc_node_of(layer, pass);
    const bool counts_padding = ((const settings *)&layer->settings)->count_padding;
    const size_t channels = layer->shape.size;
    if ((job == MAXIMUM_BACKWARD || job == MEAN_BACKWARD) && !input.gradient.data)
        return;
    for (size_t row = rows.begin, line = mlc_lines_of(&output, rows).begin; row < rows.end; row++) {
        const mlc_geometry over = geometry_of(layer, pass, row);
        const mlc_axis down = over.down, across = over.across;
        for (size_t a = 0; a < down.outputs; a++) {
            const mlc_range tall = mlc_axis_taps(&down, a);
            const size_t top =
                input.starts[row] + mlc_axis_input(&down, a, tall.begin) * across.inputs;
            for (size_t b = 0; b < across.outputs; b++) {
                const mlc_range wide = mlc_axis_taps(&across, b);
                const size_t height = tall.end - tall.begin, width = wide.end - wide.begin;
                const size_t count = counts_padding ? down.size * across.size : height * width;
                pool_line(job, &input, &output, line++, channels,
                          (patch){top + mlc_axis_input(&across, b, wide.begin), height, width,
                                  across.inputs, (real)count});
            }
        }
    }
}

static void max_forward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                        mlc_share share) {
    (void)share;
    pool(MAXIMUM, layer, pass, rows);
}

static void max_backward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                         mlc_share share) {
    (void)share;
    pool(MAXIMUM_BACKWARD, layer, pass, rows);
}

static void mean_forward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                         mlc_share share) {
    (void)share;
    pool(MEAN, layer, pass, rows);
}

static void mean_backward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                          mlc_share share) {
    (void)share;
    pool(MEAN_BACKWARD, layer, pass, rows);
}

static const mlc_pytorch_module module = {.order = MLC_CHANNELS_FIRST};

const mlc_layer_type MLC_VARIANT(mlc_layer_max_pool) = {
    .component = {"max_pool", "Each channel's largest value in a sliding window.", options + 1},
    .sees = MLC_ANY_GRID,
    .needs_grid = true,
    .pytorch = &module,
    .plan = plan_sliding,
    .length = mlc_window_length,
    .forward_rows = max_forward,
    .backward_rows = max_backward,
};

const mlc_layer_type MLC_VARIANT(mlc_layer_average_pool) = {
    .component = {"average_pool", "Each channel's mean in a sliding window.", options},
    .sees = MLC_ANY_GRID,
    .needs_grid = true,
    .pytorch = &module,
    .plan = plan_sliding,
    .length = mlc_window_length,
    .forward_rows = mean_forward,
    .backward_rows = mean_backward,
};

const mlc_layer_type MLC_VARIANT(mlc_layer_global_max_pool) = {
    .component = {"global_max_pool", "Each channel's largest value over a row's steps or pixels.",
                  NULL},
    .sees = MLC_ANY_GRID,
    .needs_grid = true,
    .plan = plan_global,
    .forward_rows = max_forward,
    .backward_rows = max_backward,
};

const mlc_layer_type MLC_VARIANT(mlc_layer_global_average_pool) = {
    .component = {"global_average_pool", "Each channel's mean over a row's steps or pixels.", NULL},
    .sees = MLC_ANY_GRID,
    .needs_grid = true,
    .plan = plan_global,
    .forward_rows = mean_forward,
    .backward_rows = mean_backward,
};
