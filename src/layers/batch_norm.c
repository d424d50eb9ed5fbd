/* Batch normalisation (Ioffe and Szegedy, 2015): y = scale (x - mean) / sqrt(variance + epsilon)
 * + shift, for each column. Training uses the batch's statistics and keeps running ones, which
 * serve for prediction and for a batch of one row. Work is cut by columns, so each sees the whole
 * batch. */
#include "kernels/vector.h"
#include "layers/layer.h"

typedef struct {
    double momentum, epsilon;
} settings;

static const mlc_option options[] = {
    MLC_NUMBER(settings, momentum, "0.1", "(0, 1]",
               "A batch's share in the running statistics; the first batches are averaged evenly."),
    MLC_NUMBER(settings, epsilon, "1e-5", "[1e-30, inf)", "Added to the variance."),
    {0},
};

enum { SCALE, SHIFT, MEAN, VARIANCE };

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                       mlc_error *error) {
    (void)targets;
    layer->shape = layers[layer->inputs[0]].shape;
    if (layer->shape.rank > 1)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "its rows have %zu axes, but no layer takes them as sequences or images; "
                        "add flatten before it",
                        layer->shape.rank);
    const size_t width = layer->shape.size;
    layer->tensors[SCALE] = mlc_tensor_vector("scale", MLC_OFFSETS, width, 1);
    layer->tensors[SHIFT] = mlc_tensor_vector("shift", MLC_OFFSETS, width, 0);
    layer->tensors[MEAN] = mlc_tensor_vector("mean", MLC_STATE, width, 0);
    layer->tensors[VARIANCE] = mlc_tensor_vector("variance", MLC_STATE, width, 1);
    layer->tensors[VARIANCE].is_a_square = true;
    layer->tensor_count = 4;
    layer->memo_size = 2 * mlc_round_up(width, MLC_PAD);
    layer->cost = 32 * width;
    layer->cutting = MLC_CUT_COLUMNS;
    return MLC_OK;
}

static real *tensor_at(const mlc_layer *layer, const mlc_pass *pass, int which, size_t column) {
    return (real *)pass->values + layer->tensors[which].offset + column;
}

/* The statistics that the forward pass used for one vector of columns. */
typedef struct {
    vec mean, inverse_deviation;
} statistics;

static statistics *memo_at(const mlc_layer *layer, const mlc_pass *pass, size_t column) {
    return (statistics *)mlc_node_of(layer, pass)->memo + column / LANES;
}

static bool uses_batch(const mlc_pass *pass) {
    return pass->training && pass->rows > 1;
}

/* Sums are taken from the first row, so that a large mean costs no accuracy. */
static void measure(mlc_block x, size_t rows, size_t j, size_t left, vec *mean, vec *variance) {
    const vec origin = vec_load(block_at(x, 0, j), left);
    vec sum = {0}, squares = {0};
    for (size_t i = 0; i < rows; i++)
        sum += vec_load(block_at(x, i, j), left) - origin;
    *mean = origin + sum / (real)rows;
    for (size_t i = 0; i < rows; i++) {
        const vec deviation = vec_load(block_at(x, i, j), left) - *mean;
        squares = vec_fma(deviation, deviation, squares);
    }
    *variance = squares / (real)rows;
}

static void forward(const mlc_layer *layer, const mlc_pass *pass, mlc_region region) {
    const settings *self = (const settings *)&layer->settings;
    const mlc_block x = pass->nodes[layer->inputs[0]].value, y = mlc_node_of(layer, pass)->value;
    const size_t rows = pass->rows;
    const real take =
        (real)fmax(self->momentum, pass->state_is_settled ? 0 : 1 / ((double)pass->batch + 1));
    for (size_t j = region.columns.begin, n = region.columns.end; j < n; j += LANES) {
        real *running_mean = tensor_at(layer, pass, MEAN, j);
        real *running_variance = tensor_at(layer, pass, VARIANCE, j);
        const vec old_mean = vec_load(running_mean, n - j);
        const vec old_variance = vec_load(running_variance, n - j);
        vec mean = old_mean, variance = old_variance;
        if (uses_batch(pass)) {
            measure(x, rows, j, n - j, &mean, &variance);
            const vec unbiased = variance * ((real)rows / (real)(rows - 1));
            const vec_mask finite =
                unbiased < INFINITY; /* one overflow must not spoil them for good */
            vec_store(running_mean, n - j,
                      vec_select(finite, (1 - take) * old_mean + take * mean, old_mean));
            vec_store(
                running_variance, n - j,
                vec_select(finite, (1 - take) * old_variance + take * unbiased, old_variance));
        }
        const statistics used = {mean, 1 / vec_sqrt(variance + (real)self->epsilon)};
        *memo_at(layer, pass, j) = used;
        const vec gain = vec_load(tensor_at(layer, pass, SCALE, j), n - j) * used.inverse_deviation;
        const vec shift = vec_load(tensor_at(layer, pass, SHIFT, j), n - j);
        for (size_t i = 0; i < rows; i++)
            vec_store(block_at(y, i, j), n - j,
                      vec_fma(vec_load(block_at(x, i, j), n - j) - mean, gain, shift));
    }
}

static double as_scaling(const mlc_layer *layer, const void *values, double *origin,
                         double *slope) {
    const mlc_tensor *tensors = layer->tensors;
    const real *column = values;
    double farthest = 0;
    for (size_t j = 0; j < layer->shape.size; j++, column++) {
        const double mean = column[tensors[MEAN].offset];
        const double deviation =
            sqrt(column[tensors[VARIANCE].offset] + ((const settings *)&layer->settings)->epsilon);
        slope[j] = column[tensors[SCALE].offset] / deviation;
        origin[j] = column[tensors[SHIFT].offset] - slope[j] * mean;
        farthest = fmax(farthest, fabs(mean) / deviation);
    }
    return farthest;
}

static void emit(const mlc_sink *sink, mlc_share share, size_t offset, vec gradient) {
    mlc_tile tile = {.offset = offset, .lines = 1, .length = LANES};
    mlc_sink_open(sink, &tile, share.scratch);
    mlc_tile_store(&tile, 0, gradient);
    mlc_sink_close(sink, &tile);
}

/* With z the normalised input: dx = gain (dy - mean(dy) - z mean(dy z)). The two means fall away
 * when the statistics were not the batch's. */
static void backward(const mlc_layer *layer, const mlc_pass *pass, mlc_share share,
                     const mlc_sink *sink) {
    const mlc_node *input = &pass->nodes[layer->inputs[0]];
    const mlc_block x = input->value, dy = mlc_node_of(layer, pass)->gradient;
    const mlc_range columns = mlc_region_of(layer, pass->rows, share).columns;
    const real per_row = uses_batch(pass) ? 1 / (real)pass->rows : 0;
    for (size_t j = columns.begin, n = columns.end; j < n; j += LANES) {
        const statistics used = *memo_at(layer, pass, j);
        vec d_shift = {0}, d_scale = {0};
        for (size_t i = 0; i < pass->rows; i++) {
            const vec g = vec_load(block_at(dy, i, j), n - j);
            d_shift += g;
            d_scale = vec_fma(g, vec_load(block_at(x, i, j), n - j) - used.mean, d_scale);
        }
        d_scale *= used.inverse_deviation;

        const vec gain = vec_load(tensor_at(layer, pass, SCALE, j), n - j) * used.inverse_deviation;
        const vec level = per_row * d_shift, tilt = per_row * d_scale * used.inverse_deviation;
        for (size_t i = 0; input->gradient.data && i < pass->rows; i++) {
            const vec centred = vec_load(block_at(x, i, j), n - j) - used.mean;
            vec_add_to(block_at(input->gradient, i, j), n - j,
                       gain * (vec_load(block_at(dy, i, j), n - j) - level - tilt * centred));
        }
        emit(sink, share, layer->tensors[SCALE].offset + j, d_scale);
        emit(sink, share, layer->tensors[SHIFT].offset + j, d_shift);
    }
}

const mlc_layer_type MLC_VARIANT(mlc_layer_batch_norm) = {
    .component = {"batch_norm", "Normalises each column over the batch, then scales and shifts it.",
                  options},
    .activates = true,
    .couples_rows = true,
    .pytorch_names = (const char *const[]){"weight", "bias", "running_mean", "running_var"},
    .as_scaling = as_scaling,
    .plan = plan,
    .forward = forward,
    .backward = backward,
};
