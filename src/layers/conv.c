/* conv1d and conv2d: filters that slide over a sequence or an image. They are not flipped. */
#include "layers/conv.h"
#include "layers/pytorch.h"

/* The most weights in one filter. */
enum { DEEPEST = 1 << 22 };

typedef struct {
    mlc_window window;
    int64_t filters;
    bool bias;
} settings;

_Static_assert(sizeof(settings) <= sizeof(mlc_settings), "the settings must fit");

#define FILTERS                                                                                    \
    MLC_INTEGER(settings, filters, "auto", "[1, 1e6] auto",                                        \
                "The output's channels; a last layer can take them from the targets.")
#define BIAS_FLAG MLC_FLAG(settings, bias, "true", "Whether to add a bias.")

static const mlc_option sequence_options[] = {
    FILTERS,
    MLC_PAIR(mlc_window, size, "3", MLC_WINDOW_EXTENTS, "The steps that a filter reads."),
    MLC_PAIR(mlc_window, stride, "1", MLC_WINDOW_EXTENTS, "The steps between outputs."),
    MLC_PAIR(mlc_window, dilation, "1", MLC_WINDOW_EXTENTS, "The steps between a filter's taps."),
    MLC_PAIR(mlc_window, padding, "valid", MLC_WINDOW_PADDINGS " causal",
             "Zeros at each end; same gives ceil(steps / stride) outputs, and so does causal, "
             "which pads only the start."),
    BIAS_FLAG,
    {0},
};

static const mlc_option image_options[] = {
    FILTERS,
    MLC_PAIR(mlc_window, size, "3", MLC_WINDOW_EXTENTS, "A filter's side, or its height,width."),
    MLC_PAIR(mlc_window, stride, "1", MLC_WINDOW_EXTENTS, "The pixels between outputs."),
    MLC_PAIR(mlc_window, dilation, "1", MLC_WINDOW_EXTENTS, "The pixels between a filter's taps."),
    MLC_PAIR(mlc_window, padding, "valid", MLC_WINDOW_PADDINGS,
             "Zeros on each side; same gives ceil(side / stride) outputs."),
    BIAS_FLAG,
    {0},
};

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                       mlc_error *error) {
    const settings *self = (const settings *)&layer->settings;
    const mlc_layer *input = &layers[layer->inputs[0]];
    if (self->filters == MLC_WORD && !targets)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "option filters is needed; only a last layer, in a fit, can take it from "
                        "the targets");
    MLC_TRY(mlc_window_plan(layer, error));
    const mlc_geometry geometry = mlc_window_over(layer, &input->grid);
    const size_t height = geometry.down.size, width = geometry.across.size;
    const size_t depth = mlc_product(height * width, input->shape.size);
    if (depth > DEEPEST)
        return MLC_FAIL(error, MLC_ERROR_MEMORY,
                        "a filter of %zu taps and %zu channels is past the limit of %d weights",
                        height * width, input->shape.size, DEEPEST);
    const size_t filters = self->filters == MLC_WORD ? targets : (size_t)self->filters;
    const bool is_image = layer->grid.rank == MLC_IMAGES;
    layer->shape = mlc_flat_shape(filters);
    layer->tensors[WEIGHTS] =
        (mlc_tensor){.name = "weights",
                     .role = MLC_WEIGHTS,
                     .rank = layer->grid.rank + 2,
                     .rows = depth,
                     .columns = filters,
                     .outer = {is_image ? height : width, is_image ? width : 0},
                     .panel = PANEL,
                     .depth = depth,
                     .padded_columns = mlc_round_up(filters, MLC_PAD)};
    layer->tensors[BIAS] = mlc_tensor_vector("bias", MLC_OFFSETS, filters, 0);
    layer->tensor_count = self->bias ? 2 : 1;
    layer->cost = mlc_product(layer->grid.size, depth * layer->tensors[WEIGHTS].padded_columns);
    mlc_conv_plan_work(layer, input);
    return MLC_OK;
}

/* A pool whose windows lie side by side. Every activation that works value by value is monotone,
 * and so can wait until after the pool. A strip must hold a cell's share of interleaved tiles. */
static bool merges(const mlc_layer *layer, const mlc_layer *next) {
    if (strcmp(next->type->component.name, "max_pool") != 0 || layer->activation->needs_whole_rows)
        return false;
    const mlc_geometry pool = mlc_window_over(next, &layer->grid);
    const size_t cell = pool.down.size * pool.across.size;
    const size_t interleaved =
        mlc_tile_outputs(layer) > 1 ? mlc_window_over(layer, &layer->grid).across.dilation : 1;
    return mlc_window_is_unpadded(next) && pool.down.stride == pool.down.size &&
           pool.across.stride == pool.across.size && cell <= MLC_LARGEST_CELL &&
           cell * interleaved <= MLC_SHORTEST_STRIP;
}

static const mlc_pytorch_module module = {
    MLC_CHANNELS_FIRST, {{"weights", .theirs = {"weight"}}, {"bias", .theirs = {"bias"}}}};

#define CONVOLUTION                                                                                \
    .activates = true, .absorbs_outputs = true, .pytorch = &module, .plan = plan,                  \
    .merges = merges, .forward_rows = mlc_conv_forward, .backward_rows = mlc_conv_backward,        \
    .backward = mlc_conv_emit

const mlc_layer_type MLC_VARIANT(mlc_layer_conv1d) = {
    .component = {"conv1d", "Slides filters along a sequence.", sequence_options},
    .sees = MLC_SEQUENCES,
    .length = mlc_window_length,
    CONVOLUTION,
};

const mlc_layer_type MLC_VARIANT(mlc_layer_conv2d) = {
    .component = {"conv2d", "Slides filters over an image.", image_options},
    .sees = MLC_IMAGES,
    CONVOLUTION,
};
