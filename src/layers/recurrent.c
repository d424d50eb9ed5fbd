/* The parameters of a recurrent layer: their shapes, and their gradients. */
#include "layers/recurrent_inside.h"
#include "layers/runner.h"

/* A cell costs about this many multiplications of a matrix product for each unit of each gate. */
enum { CELL_COST = 32 };

/* The most rows of a weights' gradient in one tile. */
enum { TILE_DEPTH = 128 };

const mlc_pytorch_module mlc_recurrent_module = {
    MLC_CHANNELS_LAST,
    {MLC_RECURRENT_PYTORCH_WEIGHTS,
     {"bias", {"bias_ih_l#", "bias_hh_l#"}, .is_optional = true},
     {"reverse_bias", {"bias_ih_l#_reverse", "bias_hh_l#_reverse"}, .is_optional = true}},
};

static void plan_tensors(mlc_layer *layer, size_t features, size_t direction) {
    static const char *const names[][4] = {
        {"input_weights", "recurrent_weights", "bias", "recurrent_bias"},
        {"reverse_input_weights", "reverse_recurrent_weights", "reverse_bias",
         "reverse_recurrent_bias"}};
    const mlc_recurrence *self = recurrence_of(layer);
    const size_t units = (size_t)self->units, columns = self->cell->gates * units;
    const size_t last = self->cell->keeps_apart ? MLC_RECURRENT_BIAS : MLC_INPUT_BIAS;
    for (size_t t = 0; t <= last; t++)
        layer->tensors[layer->tensor_count++] =
            t < MLC_INPUT_BIAS ? weights_of(names[direction][t],
                                            t == MLC_INPUT_WEIGHTS ? features : units, columns)
                               : mlc_tensor_vector(names[direction][t], MLC_OFFSETS, columns, 0);
}

mlc_status mlc_recurrent_plan(mlc_layer *layer, const mlc_layer *layers, const mlc_cell *cell,
                              mlc_error *error) {
    mlc_recurrence *self = (mlc_recurrence *)&layer->settings;
    const size_t features = layers[layer->inputs[0]].shape.size, directions = directions_of(layer);
    const size_t units = (size_t)self->units, columns = cell->gates * units;
    self->cell = cell;
    layer->tensor_count = 0;
    for (size_t direction = 0; direction < directions; direction++)
        plan_tensors(layer, features, direction);
    layer->shape = mlc_flat_shape(directions * units);
    layer->state_size = cell->states * mlc_round_up(units, MLC_PAD);
    layer->looks_ahead = self->bidirectional;
    layer->cost =
        mlc_product(layer->grid.size, directions * (features + units + CELL_COST) * columns);
    if (self->output == MLC_LAST_STEP)
        layer->grid = mlc_no_grid;

    /* A group's states, and then either its latest records or the transposed weights. */
    const mlc_record record = record_of(layer);
    const size_t states = GROUP * mlc_row_stride(layer->state_size);
    const size_t turned = columns * (record.before + mlc_round_up(units, MLC_PAD));
    layer->scratch_width = directions * record.size;
    layer->work_bytes = (states + GROUP * mlc_row_stride(record.size)) * sizeof(real);
    layer->backward_bytes = (states + GROUP * record.before + turned) * sizeof(real);
    if (layer->scratch_width > MLC_MAX_WIDTH)
        return MLC_FAIL(error, MLC_ERROR_MEMORY, "a step has %zu values; the limit is %d",
                        layer->scratch_width, MLC_MAX_WIDTH);
    return MLC_OK;
}

/* The gate that keeps the state starts mostly open, so that early gradients reach far back. */
void mlc_recurrent_initialize(const mlc_layer *layer, void *values) {
    const size_t units = (size_t)recurrence_of(layer)->units;
    const size_t first = recurrence_of(layer)->cell->keeping_gate * units;
    for (size_t direction = 0; direction < directions_of(layer); direction++) {
        real *bias = (real *)values + tensors_of(layer, direction)[MLC_INPUT_BIAS].offset;
        for (size_t j = first; j < first + units; j++)
            bias[j] = 1;
    }
}

/* One share of the gradients of one direction. */
typedef struct {
    mlc_block records;
    size_t count;
    const mlc_sink *sink;
    void *scratch;
} gradient_job;

/* Some columns of one panel: dw = a^T b, where a and b begin at these places in the records. */
static void emit_weights(const gradient_job *job, const mlc_tensor *weights, mlc_range columns,
                         size_t a, size_t b) {
    const size_t depth = mlc_even_step(weights->rows, TILE_DEPTH);
    for (size_t k = 0; k < weights->rows; k += depth) {
        mlc_tile tile = {.offset = mlc_tensor_place(weights, k, columns.begin),
                         .lines = mlc_min(depth, weights->rows - k),
                         .length = columns.end - columns.begin,
                         .stride = mlc_tensor_panel(weights, columns.begin).width};
        mlc_sink_open(job->sink, &tile, job->scratch);
        mlc_gemm(&(mlc_gemm_call){REAL_PRECISION, MLC_AT_B, tile.lines, tile.length, job->count,
                                  tile.scale, block_corner(job->records, 0, a + k),
                                  block_corner(job->records, 0, b + columns.begin), tile.target,
                                  tile.add});
        mlc_sink_close(job->sink, &tile);
    }
}

enum { SUMMED_RUN = 32 };

static void emit_bias(const gradient_job *job, const mlc_tensor *bias, mlc_range columns,
                      size_t b) {
    mlc_tile tile = {
        .offset = bias->offset + columns.begin, .lines = 1, .length = columns.end - columns.begin};
    mlc_sink_open(job->sink, &tile, job->scratch);
    for (size_t j = 0; j < tile.length; j += LANES) {
        /* A batch has thousands of steps, whose sum is rounded less if it is taken in runs. */
        vec sum = {0};
        for (size_t first = 0; first < job->count; first += SUMMED_RUN) {
            vec run = {0};
            for (size_t i = first; i < mlc_min(first + SUMMED_RUN, job->count); i++)
                run += vec_load(block_at(job->records, i, b + columns.begin + j), LANES);
            sum += run;
        }
        mlc_tile_store(&tile, j, sum);
    }
    mlc_sink_close(job->sink, &tile);
}

/* Sums over all the records, in whatever order they lie. Shares own columns. */
void mlc_recurrent_gradients(const mlc_layer *layer, const mlc_pass *pass, mlc_share share,
                             const mlc_sink *sink) {
    const mlc_record record = record_of(layer);
    const size_t width = mlc_min(layer->tensors->panel, MLC_TILE_BYTES / sizeof(real) / TILE_DEPTH);
    const mlc_range own = mlc_cut(layer->tensors->padded_columns, PANEL, share.index, share.count);
    for (size_t direction = 0; direction < directions_of(layer); direction++) {
        const mlc_tensor *tensors = tensors_of(layer, direction);
        const gradient_job job = {
            block_corner(mlc_node_of(layer, pass)->scratch, 0, direction * record.size),
            pass->nodes[layer->inputs[0]].starts[pass->rows], sink, share.scratch};
        for (size_t j = own.begin; j < own.end; j += width) {
            const mlc_range columns = {j, mlc_min(j + width, own.end)};
            emit_weights(&job, &tensors[MLC_RECURRENT_WEIGHTS], columns, record.before,
                         record.recurrent);
            if (record.recurrent != record.gates)
                emit_bias(&job, &tensors[MLC_RECURRENT_BIAS], columns, record.recurrent);
            emit_weights(&job, &tensors[MLC_INPUT_WEIGHTS], columns, 0, record.gates);
            emit_bias(&job, &tensors[MLC_INPUT_BIAS], columns, record.gates);
        }
    }
}
