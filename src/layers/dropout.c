/* Dropout: in training, zeroes each value with the chance `rate` and scales the rest up to keep the
 * mean. The mask is a hash of the seed, batch, layer, row, position and column, so it is never
 * stored and does not depend on how the work is cut. */
#include "kernels/vector.h"
#include "layers/layer.h"

typedef struct {
    double rate;
} settings;

static const mlc_option options[] = {
    MLC_NUMBER(settings, rate, "0.5", "[0, 1)", "The chance that a value is dropped."),
    {0},
};

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                       mlc_error *error) {
    (void)targets, (void)error;
    layer->shape = layers[layer->inputs[0]].shape;
    layer->cost = 16 * layer->shape.size;
    return MLC_OK;
}

/* Uniform on [0, 2^24), through MurmurHash3's finaliser. */
VEC_INLINE vec draw(uint64_t row_key, size_t column) {
    vec_u32 h = ((vec_u32){LANE_NUMBERS} + (uint32_t)column) * 0x9e3779b9U + (uint32_t)row_key;
    h = (h ^ (h >> 16)) * 0x85ebca6bU;
    h = (h ^ (h >> 13)) * 0xc2b2ae35U;
    return __builtin_convertvector((vec_i32)(h >> 8), vec);
}

/* target = mask * source, on top of the target if `add`. */
static void apply_mask(const mlc_layer *layer, const mlc_pass *pass, mlc_region region,
                       mlc_block target, mlc_block source, bool add) {
    const double rate = pass->training ? ((const settings *)&layer->settings)->rate : 0;
    const real threshold = (real)ceil(rate * 0x1p24), scale = (real)(1 / (1 - rate));
    const mlc_random stream =
        mlc_random_branch(mlc_random_stream(pass->seed, MLC_FOR_DROPOUT, pass->batch),
                          (uint64_t)(layer - pass->layers));
    const size_t *starts = mlc_node_of(layer, pass)->starts;
    for (size_t i = region.rows.begin, row = 0; i < region.rows.end; i++) {
        while (starts && starts[row + 1] <= i)
            row++;
        const mlc_random own = mlc_random_branch(stream, pass->first_row + (starts ? row : i));
        const uint64_t key = (starts ? mlc_random_branch(own, i - starts[row]) : own).state;
        for (size_t j = region.columns.begin, n = region.columns.end; j < n; j += LANES) {
            vec v = vec_load(block_at(source, i, j), n - j);
            if (rate > 0)
                v = vec_select(draw(key, j) < threshold, vec_all(0), scale * v);
            real *place = block_at(target, i, j);
            vec_store(place, n - j, add ? vec_load(place, n - j) + v : v);
        }
    }
}

static void forward(const mlc_layer *layer, const mlc_pass *pass, mlc_region region) {
    apply_mask(layer, pass, region, mlc_node_of(layer, pass)->value,
               pass->nodes[layer->inputs[0]].value, false);
}

static void backward(const mlc_layer *layer, const mlc_pass *pass, mlc_share share,
                     const mlc_sink *sink) {
    (void)sink;
    const mlc_block dx = pass->nodes[layer->inputs[0]].gradient;
    if (dx.data)
        apply_mask(layer, pass, mlc_region_of(layer, pass->rows, share), dx,
                   mlc_node_of(layer, pass)->gradient, true);
}

const mlc_layer_type MLC_VARIANT(mlc_layer_dropout) = {
    .component = {"dropout", "In training, zeroes values at random.", options},
    .is_random = true,
    .only_trains = true,
    .plan = plan,
    .forward = forward,
    .backward = backward,
};
