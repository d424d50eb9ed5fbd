/* The map y = x W + b, and its gradients, as products of cache-sized tiles. */
#include "layers/affine.h"

/* Rows of a panel in one tile. Unpacked kernels want the tile to stay in the first-level cache
 * until the update rule has seen it; the others want the largest that the sink allows. */
#define SMALL_TILE_DEPTH ((size_t)64)
#define LARGE_TILE_DEPTH (MLC_TILE_BYTES / sizeof(real) / PANEL)

enum { WEIGHTS, BIAS };

/* The weights are scaled once their postponed decay comes to this, long before they overflow. */
static const double least_scale = 0x1p-20;

/* What has been postponed. */
typedef struct {
    double scale;               /* with sparse rows: a factor on all the weights, or 0 for none */
    bool is_owed;               /* with one dense row: an update, which `values` holds */
    _Alignas(64) real values[]; /* the scaled gradient of the padded outputs, then the inputs */
} memo;

mlc_status mlc_affine_plan(mlc_layer *layer, size_t inputs, int64_t units, size_t pieces, bool bias,
                           size_t targets, mlc_error *error) {
    if (units == MLC_WORD && !targets)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "option units is needed; only a last layer, in a fit, can take its width "
                        "from the targets");
    layer->shape = mlc_flat_shape(units == MLC_WORD ? targets : (size_t)units);
    const size_t outputs = layer->shape.size * pieces;
    if (outputs > MLC_MAX_WIDTH)
        return MLC_FAIL(error, MLC_ERROR_MEMORY, "it has %zu outputs; the limit is %d", outputs,
                        MLC_MAX_WIDTH);
    const bool narrow = outputs < MLC_PAD;
    layer->tensors[WEIGHTS] =
        (mlc_tensor){.name = "weights",
                     .role = MLC_WEIGHTS,
                     .rank = 2,
                     .rows = inputs,
                     .columns = outputs,
                     .panel = narrow ? 1 : PANEL,
                     .depth = narrow ? mlc_round_up(inputs, MLC_PAD) : inputs,
                     .padded_columns = narrow ? outputs : mlc_round_up(outputs, MLC_PAD)};
    layer->tensors[BIAS] = mlc_tensor_vector("bias", MLC_OFFSETS, outputs, 0);
    layer->tensor_count = bias ? 2 : 1;
    layer->memo_size = MLC_PAD + (narrow ? 0 : mlc_round_up(outputs, MLC_PAD) + inputs);
    layer->cost = inputs * outputs;
    if (narrow)
        layer->cutting = MLC_CUT_ROWS;
    return MLC_OK;
}

void mlc_add_product(mlc_form form, size_t m, size_t n, size_t k, mlc_block a, mlc_block b,
                     mlc_block c) {
    if (m > 1)
        mlc_gemm(&(mlc_gemm_call){REAL_PRECISION, form, m, n, k, 1, a, b, c, true});
    else if (form == MLC_AB)
        mlc_row_forward(c.data, a.data, b, k, n, (mlc_row_update){0});
    else
        mlc_row_input_gradient(c.data, a.data, b, n, k);
}

static void start_from_bias(const mlc_layer *layer, const mlc_pass *pass, mlc_block y, size_t rows,
                            mlc_range columns) {
    const real *bias = (const real *)pass->values + layer->tensors[BIAS].offset;
    const bool has_bias = layer->tensor_count > BIAS;
    for (size_t i = 0; i < rows; i++)
        for (size_t j = columns.begin; j < columns.end; j += LANES)
            vec_store(block_at(y, i, j), LANES, has_bias ? vec_load(bias + j, LANES) : vec_all(0));
}

static bool reads_sparse(const mlc_layer *layer, const mlc_pass *pass) {
    return pass->sparse && layer->inputs[0] == 0;
}

static double owed_scale(const mlc_layer *layer, const mlc_pass *pass) {
    const memo *past = mlc_node_of(layer, pass)->memo;
    return past->scale != 0 ? past->scale : 1;
}

/* Runs a sparse product for some columns of y, panel by panel. `flat` is laid out like the values.
 */
static void multiply_panels(mlc_sparse_product job, const mlc_tensor *weights, real *flat,
                            mlc_range columns, bool clears) {
    const mlc_block y = job.y;
    for (size_t j = columns.begin; j < columns.end; j += job.width) {
        const mlc_panel panel = mlc_tensor_panel(weights, j);
        job.w = (mlc_block){flat + panel.offset + j - panel.first, panel.width};
        job.y = block_corner(y, 0, j);
        job.width = mlc_min(columns.end, panel.first + panel.width) - j;
        if (clears)
            memset(job.w.data, 0, weights->depth * panel.width * sizeof(real));
        mlc_sparse_multiply(&job);
    }
}

static void forward_sparse(const mlc_layer *layer, const mlc_pass *pass, mlc_block y,
                           mlc_region region) {
    const mlc_tensor *weights = &layer->tensors[WEIGHTS];
    const size_t end = mlc_round_up(region.columns.end, MLC_PAD);
    const mlc_sparse_product job = {.x = pass->sparse,
                                    .picks = {pass->picks.index,
                                              pass->picks.first + region.rows.begin,
                                              region.rows.end - region.rows.begin},
                                    .y = block_corner(y, region.rows.begin, 0),
                                    .scale = (real)owed_scale(layer, pass)};
    start_from_bias(layer, pass, job.y, job.picks.count, (mlc_range){region.columns.begin, end});
    multiply_panels(job, weights, pass->values,
                    (mlc_range){region.columns.begin, mlc_min(end, weights->padded_columns)},
                    false);
}

static void forward_dense(const mlc_layer *layer, const mlc_pass *pass, mlc_block y,
                          mlc_region region) {
    const mlc_tensor *weights = &layer->tensors[WEIGHTS];
    const size_t rows = region.rows.end - region.rows.begin, inputs = weights->rows;
    const size_t end = mlc_round_up(region.columns.end, MLC_PAD);
    const mlc_block x = block_corner(pass->nodes[layer->inputs[0]].value, region.rows.begin, 0);
    real *values = pass->values;
    y = block_corner(y, region.rows.begin, 0);

    if (weights->panel == 1) {
        const mlc_block w = {values + weights->offset, weights->depth};
        start_from_bias(layer, pass, y, rows, (mlc_range){0, end});
        if (weights->columns == 1 && inputs < MLC_SHORT_ROW)
            mlc_column_forward(y, x, w.data, rows, inputs);
        else if (pass->is_one_row)
            for (size_t i = 0; i < rows; i++)
                mlc_row_input_gradient(block_at(y, i, 0), block_at(x, i, 0), w, weights->columns,
                                       inputs);
        else
            mlc_add_product(MLC_A_BT, rows, weights->columns, inputs, x, w, y);
        return;
    }
    if (pass->is_one_row || (!pass->training && mlc_skipping_pays(x, rows, inputs))) {
        const mlc_range columns = {region.columns.begin, end};
        const bool has_bias = layer->tensor_count > BIAS;
        if (!has_bias)
            start_from_bias(layer, pass, y, rows, columns);
        mlc_skipping_forward(y, x, rows, weights, values,
                             has_bias ? values + layer->tensors[BIAS].offset : NULL, columns);
        return;
    }
    const real *upcoming = pass->upcoming && layer->inputs[0] == 0 ? pass->upcoming : x.data;
    const memo *past = mlc_node_of(layer, pass)->memo;
    for (size_t j = region.columns.begin, width; j < end; j += width) {
        const mlc_panel panel = mlc_tensor_panel(weights, j);
        const mlc_block w = {values + panel.offset + j - panel.first, panel.width};
        width = mlc_min(end, panel.first + panel.width) - j;
        start_from_bias(layer, pass, y, rows, (mlc_range){j, j + width});
        if (rows == 1)
            mlc_row_forward(
                block_at(y, 0, j), x.data, w, inputs, width,
                (mlc_row_update){past->is_owed ? past->values + weights->padded_columns : NULL,
                                 past->values + j, upcoming});
        else
            mlc_add_product(MLC_AB, rows, width, inputs, x, w, block_corner(y, 0, j));
    }
}

void mlc_affine_forward(const mlc_layer *layer, const mlc_pass *pass, mlc_block y,
                        mlc_region region) {
    (reads_sparse(layer, pass) ? forward_sparse : forward_dense)(layer, pass, y, region);
}

/* One share of a backward pass. */
typedef struct {
    size_t rows;
    real *values;
    mlc_block x, dx, dy;
    const mlc_sink *sink;
    void *tile_scratch, *turned;
} backward_job;

/* Hands the sink a^T b, with a [rows][tile.lines] and b [rows][tile.length]. */
static void emit_product(const backward_job *job, mlc_tile tile, mlc_block a, mlc_block b) {
    mlc_sink_open(job->sink, &tile, job->tile_scratch);
    if (job->rows > 1) {
        mlc_gemm(&(mlc_gemm_call){REAL_PRECISION, MLC_AT_B, tile.lines, tile.length, job->rows,
                                  tile.scale, a, b, tile.target, tile.add});
    } else {
        for (size_t line = 0; !tile.add && line < tile.lines; line++)
            memset(block_at(tile.target, line, 0), 0, tile.length * sizeof(real));
        mlc_row_weight_gradient(tile.target, (real)tile.scale, a.data, b.data, tile.lines,
                                tile.length);
    }
    mlc_sink_close(job->sink, &tile);
}

/* Rows [k, k + depth) of one panel: dx += dy w^T, then dw = x^T dy. */
static void backward_tile(const backward_job *job, mlc_panel panel, size_t k, size_t depth) {
    const size_t offset = panel.offset + k * panel.width;
    const mlc_block w = {job->values + offset, panel.width},
                    dy = block_corner(job->dy, 0, panel.first);
    if (job->dx.data) {
        const mlc_block dx = block_corner(job->dx, 0, k);
        if (job->rows == 1 || !mlc_blas_is_unpacked()) {
            mlc_add_product(MLC_A_BT, job->rows, depth, panel.width, dy, w, dx);
        } else { /* turning the tile costs less than the slower kernel would */
            const size_t padded = mlc_round_up(depth, 64 / sizeof(real));
            const mlc_block turned = {job->turned, padded};
            if (depth < padded)
                memset(turned.data, 0, panel.width * padded * sizeof(real));
            MLC_VARIANT(mlc_loops).transpose(turned, w, depth, panel.width);
            mlc_add_product(MLC_AB, job->rows, padded, panel.width, dy, turned, dx);
        }
    }
    emit_product(
        job,
        (mlc_tile){.offset = offset, .lines = depth, .length = panel.width, .stride = panel.width},
        block_corner(job->x, 0, k), dy);
}

/* Shares own inputs, so that each adds to its own columns of dx. Where no dx is wanted they own
 * runs of panels instead, as in the forward pass, and the weights never change cores. */
static void backward_panels(const backward_job *job, const mlc_tensor *weights, mlc_share share) {
    const size_t inputs = weights->rows;
    const size_t step =
        mlc_blas_is_unpacked() && job->rows > 1 ? SMALL_TILE_DEPTH : LARGE_TILE_DEPTH;
    const mlc_range run =
        mlc_cut(inputs * weights->padded_columns, PANEL, share.index, share.count);
    mlc_range own = mlc_cut(inputs, MLC_PAD, share.index, share.count);
    for (size_t j = 0; j < weights->padded_columns; j += PANEL) {
        const mlc_panel panel = mlc_tensor_panel(weights, j);
        const size_t start = j * inputs, end = start + panel.width * inputs;
        if (!job->dx.data)
            own = (mlc_range){(mlc_clamp(run.begin, start, end) - start) / panel.width,
                              (mlc_clamp(run.end, start, end) - start) / panel.width};
        for (size_t k = own.begin; k < own.end; k += step)
            backward_tile(job, panel, k, mlc_min(step, own.end - k));
    }
}

/* With w stored as [outputs][inputs]: dx += dy w, then dw = dy^T x. */
static void backward_narrow(const backward_job *job, const mlc_tensor *weights, mlc_share share) {
    const size_t outputs = weights->columns, step = MLC_TILE_BYTES / sizeof(real) / MLC_PAD;
    const mlc_range own = mlc_cut(weights->rows, MLC_PAD, share.index, share.count);
    for (size_t k = own.begin; k < own.end; k += step) {
        const size_t length = mlc_min(step, own.end - k), padded = mlc_round_up(length, MLC_PAD);
        const mlc_block w = {job->values + weights->offset + k, weights->depth};
        if (job->dx.data)
            mlc_add_product(MLC_AB, job->rows, padded, outputs, job->dy, w,
                            block_corner(job->dx, 0, k));
        emit_product(job,
                     (mlc_tile){.offset = weights->offset + k,
                                .lines = outputs,
                                .length = length,
                                .stride = weights->depth},
                     job->dy, block_corner(job->x, 0, k));
    }
}

/* Shares own whole panels. */
static void backward_sparse(const backward_job *job, const mlc_layer *layer, const mlc_pass *pass,
                            mlc_share share) {
    const mlc_tensor *weights = &layer->tensors[WEIGHTS];
    const mlc_tile all = mlc_sink_open_all(job->sink);
    multiply_panels((mlc_sparse_product){.x = pass->sparse,
                                         .picks = pass->picks,
                                         .y = job->dy,
                                         .scale = (real)(all.scale / owed_scale(layer, pass)),
                                         .is_backward = true},
                    weights, all.target.data,
                    mlc_cut(weights->padded_columns, weights->panel, share.index, share.count),
                    !all.add);
}

static void backward_bias(const backward_job *job, const mlc_tensor *bias, mlc_share share) {
    const size_t step = MLC_TILE_BYTES / sizeof(real);
    const mlc_range own = mlc_cut(bias->padded_columns, MLC_PAD, share.index, share.count);
    for (size_t first = own.begin; first < own.end; first += step) {
        mlc_tile tile = {
            .offset = bias->offset + first, .lines = 1, .length = mlc_min(step, own.end - first)};
        mlc_sink_open(job->sink, &tile, job->tile_scratch);
        for (size_t j = 0; j < tile.length; j += LANES) {
            vec sum = {0};
            for (size_t i = 0; i < job->rows; i++)
                sum += vec_load(block_at(job->dy, i, first + j), LANES);
            mlc_tile_store(&tile, j, sum);
        }
        mlc_sink_close(job->sink, &tile);
    }
}

/* Also does the share's part of the bias. */
static backward_job begin_backward(const mlc_layer *layer, const mlc_pass *pass,
                                   mlc_block y_gradient, mlc_share share, const mlc_sink *sink) {
    const mlc_node *input = &pass->nodes[layer->inputs[0]];
    const backward_job job = {.rows = pass->rows,
                              .values = pass->values,
                              .x = input->value,
                              .dx = input->gradient,
                              .dy = y_gradient,
                              .sink = sink,
                              .tile_scratch = share.scratch,
                              .turned = (char *)share.scratch + MLC_TILE_BYTES};
    if (layer->tensor_count > BIAS)
        backward_bias(&job, &layer->tensors[BIAS], share);
    return job;
}

void mlc_affine_backward(const mlc_layer *layer, const mlc_pass *pass, mlc_block y_gradient,
                         mlc_share share, const mlc_sink *sink) {
    const backward_job job = begin_backward(layer, pass, y_gradient, share, sink);
    if (reads_sparse(layer, pass))
        backward_sparse(&job, layer, pass, share);
    else if (layer->tensors[WEIGHTS].panel == 1)
        backward_narrow(&job, &layer->tensors[WEIGHTS], share);
    else
        backward_panels(&job, &layer->tensors[WEIGHTS], share);
}

/* Plain descent with l2 multiplies every weight by the same factor in each step. */
static void postpone_decay(const mlc_layer *layer, const mlc_pass *pass, const mlc_sink *sink) {
    const mlc_tensor *weights = &layer->tensors[WEIGHTS];
    real *w = (real *)pass->values + weights->offset;
    memo *next = mlc_node_of(layer, pass)->memo;
    next->scale = owed_scale(layer, pass) * mlc_sink_decay(sink);
    if (next->scale != 1 && !(sink->is_followed && next->scale > least_scale)) {
        MLC_VARIANT(mlc_loops).scale(w, w, next->scale, weights->depth * weights->padded_columns);
        next->scale = 0;
    }
}

bool mlc_affine_postpone(const mlc_layer *layer, const mlc_pass *pass, mlc_block y_gradient,
                         mlc_share alone, const mlc_sink *sink) {
    const mlc_tensor *weights = &layer->tensors[WEIGHTS];
    memo *next = mlc_node_of(layer, pass)->memo;
    if (reads_sparse(layer, pass)) {
        postpone_decay(layer, pass, sink);
        return false;
    }
    next->is_owed = pass->rows == 1 && weights->panel > 1 &&
                    !pass->nodes[layer->inputs[0]].gradient.data &&
                    mlc_sink_can_wait(sink, weights->offset);
    if (next->is_owed) {
        const backward_job job = begin_backward(layer, pass, y_gradient, alone, sink);
        MLC_VARIANT(mlc_loops).scale(next->values, job.dy.data, -sink->stepper->step.learning_rate,
                                     weights->padded_columns);
        memcpy(next->values + weights->padded_columns, job.x.data, weights->rows * sizeof(real));
    }
    return next->is_owed;
}
