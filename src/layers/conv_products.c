/* A convolution and its gradients, as products of a strip of patches P with the weights:
 *
 *     y = P W + b        dW = P^T dy        dP = dy W^T
 *
 * With tiles, these are taken once for each point, between the transforms of conv_tiles.c.
 * Each share sums dW and db over its own rows, and the shares' sums are added last. */
#include "base/pool.h"
#include "layers/conv.h"
#include "layers/runner.h"

/* A strip's patches and sums take about STRIP_BYTES. Kernels that pack the weights need
 * PACKED_STRIP rows to repay that. The others take their rows in groups that divide GROUP. */
enum { STRIP_BYTES = 32768, PACKED_STRIP = 144, LONGEST_STRIP = 384, GROUP = 24 };

/* A slice of the weights that stays in the first-level cache while a strip goes by. */
enum { SLICE_BYTES = 24576 };

/* The sums that a product without the BLAS keeps in registers. */
enum { KEPT_ROWS = 6, KEPT_VECTORS = 2 };

/* A matrix in panels, as the weights are. */
typedef struct {
    real *data;
    size_t depth, columns; /* the second is a multiple of MLC_PAD */
} panels;

static mlc_block panel_at(panels matrix, size_t column) {
    return (mlc_block){matrix.data + column * matrix.depth,
                       mlc_min(PANEL, matrix.columns - column)};
}

/* ---- Room ---- */

static mlc_conv shape_of(const mlc_layer *layer, const mlc_layer *input) {
    const mlc_tensor *weights = &layer->tensors[WEIGHTS];
    const size_t tile = mlc_tile_outputs(layer);
    return (mlc_conv){.layer = layer,
                      .weights = weights,
                      .channels = input->shape.size,
                      .tall = 1,
                      .wide = 1,
                      .tile = tile,
                      .points = tile > 1 ? MLC_TILE_POINTS : 1,
                      .depth = weights->rows / (tile > 1 ? MLC_TILE_POINTS + 1 - tile : 1)};
}

static mlc_conv conv_of(const mlc_layer *layer, const mlc_pass *pass) {
    mlc_conv conv = shape_of(layer, &pass->layers[layer->inputs[0]]);
    conv.pass = pass;
    conv.input = &pass->nodes[layer->inputs[0]];
    conv.output = mlc_node_of(layer, pass);
    if (conv.output->is_merged) {
        const mlc_geometry pool = mlc_window_over(layer + 1, &layer->grid);
        conv.tall = pool.down.size;
        conv.wide = pool.across.size;
    }
    return conv;
}

/* The buffers of a strip. Each of the last three has a matrix for each point. */
typedef struct {
    size_t rows; /* patches or tiles */
    mlc_stack patches, products;
    mlc_block sums;
    panels w, dw, turned;
    size_t forward_size, size; /* in reals */
} workspace;

/* Without `room` it only counts. */
static real *take(workspace *work, real *room, size_t count) {
    work->size += count;
    return room ? room + work->size - count : NULL;
}

static mlc_stack take_stack(workspace *work, real *room, size_t points, size_t width) {
    const size_t apart = mlc_round_up(width, MLC_PAD), stride = mlc_row_stride(points * apart);
    return (mlc_stack){{take(work, room, work->rows * stride), stride}, apart};
}

static size_t size_of(panels matrix) {
    return matrix.depth * matrix.columns;
}

static workspace lay_out(const mlc_conv *conv, real *room) {
    const size_t filters = conv->weights->padded_columns, points = conv->points;
    const size_t spill = points > 1 && conv->channels % LANES ? LANES : 0;
    const size_t fitting = STRIP_BYTES / sizeof(real) / points / (conv->depth + spill + filters);
    const size_t fewest = mlc_blas_is_unpacked() ? MLC_SHORTEST_STRIP : PACKED_STRIP;
    workspace work = {.rows = mlc_clamp(fitting / GROUP * GROUP, fewest, LONGEST_STRIP),
                      .w = {NULL, conv->depth, filters},
                      .dw = {NULL, conv->depth, filters},
                      .turned = {NULL, conv->weights->columns, mlc_round_up(conv->depth, MLC_PAD)}};
    work.patches = take_stack(&work, room, points, conv->depth + spill);
    work.sums.stride = mlc_row_stride(filters);
    work.sums.data = take(&work, room, work.rows * conv->tile * work.sums.stride);
    if (points > 1) {
        work.products = take_stack(&work, room, points, filters);
        work.w.data = take(&work, room, points * size_of(work.w));
    }
    work.forward_size = work.size;
    work.dw.data = take(&work, room, points > 1 ? points * size_of(work.dw) : 0);
    work.turned.data = take(&work, room, points * size_of(work.turned));
    return work;
}

/* dW, and then db. */
static size_t gradient_size(const mlc_tensor *weights) {
    return (weights->rows + 1) * weights->padded_columns;
}

void mlc_conv_plan_work(mlc_layer *layer, const mlc_layer *input) {
    const mlc_conv conv = shape_of(layer, input);
    const workspace work = lay_out(&conv, NULL);
    const size_t room = mlc_max(work.size, mlc_survivors_room(layer, input));
    layer->work_bytes = work.forward_size * sizeof(real);
    layer->backward_bytes = MLC_TILE_BYTES + (gradient_size(conv.weights) + room) * sizeof(real);
    layer->memo_size = MLC_MAX_THREADS * sizeof(real *) / sizeof(real); /* each share's sums */
}

/* Also finds the weights, and sets the strip before the first of the rows. */
static workspace begin(mlc_strip *strip, const mlc_conv *conv, mlc_range rows, real *room) {
    workspace work = lay_out(conv, room);
    real *weights = (real *)conv->pass->values + conv->weights->offset;
    if (conv->tile > 1)
        mlc_tiles_filter(conv, weights, work.w.data, false);
    else
        work.w.data = weights;
    *strip =
        (mlc_strip){conv, rows, work.rows * conv->tile, .line = conv->output->starts[rows.begin]};
    return work;
}

static panels matrix_for(panels first, size_t point) {
    first.data += point * size_of(first);
    return first;
}

static mlc_block block_for(mlc_stack stack, size_t point) {
    return block_corner(stack.first, 0, point * stack.apart);
}

/* ---- Products ---- */

VEC_INLINE void multiply_kept(const mlc_gemm_call *call, size_t i, size_t j, size_t vectors) {
    vec sums[KEPT_ROWS][KEPT_VECTORS] = {0};
    const real *a[KEPT_ROWS];
    for (size_t r = 0; r < KEPT_ROWS; r++)
        a[r] = block_at(call->a, mlc_min(i + r, call->m - 1), 0);
    for (size_t k = 0; k < call->k; k++) {
        UNROLL(6)
        for (size_t r = 0; r < KEPT_ROWS; r++)
            for (size_t v = 0; v < vectors; v++)
                sums[r][v] =
                    vec_fma(vec_all(a[r][k]), vec_load(block_at(call->b, k, j + v * LANES), LANES),
                            sums[r][v]);
    }
    UNROLL(6)
    for (size_t r = 0; r < KEPT_ROWS; r++)
        for (size_t v = 0; v < vectors && i + r < call->m; v++) {
            real *c = block_at(call->c, i + r, j + v * LANES);
            vec_store(c, LANES, call->add ? vec_load(c, LANES) + sums[r][v] : sums[r][v]);
        }
}

/* Stands in for the BLAS in the prediction of one row, which may neither lock nor allocate. */
static void multiply_alone(const mlc_gemm_call *call) {
    for (size_t i = 0; i < call->m; i += KEPT_ROWS)
        for (size_t j = 0; j < call->n; j += KEPT_VECTORS * LANES)
            if (j + KEPT_VECTORS * LANES <= call->n)
                multiply_kept(call, i, j, KEPT_VECTORS);
            else
                multiply_kept(call, i, j, 1);
}

/* c[rows][b.columns] = a b. Where the sums are cut does not depend on the rows. */
static void multiply(mlc_block c, mlc_block a, panels b, size_t rows,
                     void (*gemm)(const mlc_gemm_call *)) {
    for (size_t j = 0; j < b.columns; j += PANEL) {
        const mlc_block panel = panel_at(b, j);
        const size_t step = mlc_even_step(b.depth, SLICE_BYTES / sizeof(real) / panel.stride);
        for (size_t k = 0; k < b.depth; k += step)
            gemm(&(mlc_gemm_call){REAL_PRECISION, MLC_AB, rows, panel.stride,
                                  mlc_min(step, b.depth - k), 1, block_corner(a, 0, k),
                                  block_corner(panel, k, 0), block_corner(c, 0, j), k > 0});
    }
}

/* Returns the rows of the products. */
static size_t gather(const mlc_strip *strip, mlc_stack patches) {
    if (strip->conv->tile > 1)
        return mlc_tiles_gather(strip, patches);
    mlc_strip_gather(strip, patches.first);
    return strip->positions;
}

static void add_bias(mlc_block y, const real *bias, size_t lines, size_t filters) {
    for (size_t j = 0; j < filters; j += LANES)
        for (size_t i = 0; i < lines; i++)
            vec_add_to(block_at(y, i, j), LANES, vec_load(bias + j, LANES));
}

void mlc_conv_forward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                      mlc_share share) {
    const mlc_conv conv = conv_of(layer, pass);
    const real *bias =
        layer->tensor_count > BIAS ? (real *)pass->values + layer->tensors[BIAS].offset : NULL;
    const bool pools = conv.output->is_merged;
    mlc_strip strip;
    const workspace work = begin(&strip, &conv, rows, share.scratch);
    while (mlc_strip_next(&strip)) {
        const mlc_block y = pools ? work.sums : block_corner(conv.output->value, strip.line, 0);
        const size_t count = gather(&strip, work.patches);
        for (size_t p = 0; p < conv.points; p++)
            multiply(conv.tile > 1 ? block_for(work.products, p) : y, block_for(work.patches, p),
                     matrix_for(work.w, p), count, pass->rows == 1 ? multiply_alone : mlc_gemm);
        if (conv.tile > 1)
            mlc_tiles_finish(&strip, y, work.products, pools ? NULL : bias);
        else if (bias && !pools)
            add_bias(y, bias, count, work.w.columns);
        if (pools)
            mlc_strip_pool(&strip, y, bias);
    }
}

static void transpose(panels turned, panels w) {
    for (size_t k = 0; k < w.depth; k += PANEL) {
        const mlc_block target = panel_at(turned, k);
        if (w.depth - k < target.stride)
            memset(target.data, 0, turned.depth * target.stride * sizeof(real));
        for (size_t j = 0; j < turned.depth; j += PANEL)
            MLC_VARIANT(mlc_loops).transpose(
                block_corner(target, j, 0), block_corner(panel_at(w, j), k, 0),
                mlc_min(PANEL, w.depth - k), mlc_min(PANEL, turned.depth - j));
    }
}

/* dw += patches^T dy */
static void add_gradient(panels dw, mlc_block patches, mlc_block dy, size_t rows) {
    for (size_t j = 0; j < dw.columns; j += PANEL) {
        const mlc_block panel = panel_at(dw, j);
        mlc_gemm(&(mlc_gemm_call){REAL_PRECISION, MLC_AT_B, dw.depth, panel.stride, rows, 1,
                                  patches, block_corner(dy, 0, j), panel, true});
    }
}

/* The gradient of each point's patches takes their place. */
static void backward_strip(const mlc_strip *strip, const workspace *work) {
    const mlc_conv *conv = strip->conv;
    const bool to_input = conv->input->gradient.data;
    mlc_stack dy = {block_corner(conv->output->gradient, strip->line, 0), 0};
    if (conv->output->is_merged)
        mlc_strip_unpool(strip, dy.first = work->sums);
    if (conv->tile > 1) {
        mlc_tiles_spread(strip, work->products, dy.first);
        dy = work->products;
    }
    const size_t count = gather(strip, work->patches);
    for (size_t p = 0; p < conv->points; p++) {
        const mlc_block patches = block_for(work->patches, p);
        add_gradient(matrix_for(work->dw, p), patches, block_for(dy, p), count);
        if (to_input)
            multiply(patches, block_for(dy, p), matrix_for(work->turned, p), count, mlc_gemm);
    }
    if (to_input && conv->tile > 1)
        mlc_tiles_scatter(strip, work->patches);
    else if (to_input)
        mlc_strip_scatter(strip, work->patches.first);
}

static void backward_by_products(const mlc_conv *conv, mlc_range rows, real *dw, real *room) {
    mlc_strip strip;
    workspace work = begin(&strip, conv, rows, room);
    if (conv->tile > 1)
        memset(work.dw.data, 0, conv->points * size_of(work.dw) * sizeof(real));
    else
        work.dw.data = dw;
    for (size_t p = 0; conv->input->gradient.data && p < conv->points; p++)
        transpose(matrix_for(work.turned, p), matrix_for(work.w, p));
    while (mlc_strip_next(&strip))
        backward_strip(&strip, &work);
    if (conv->tile > 1)
        mlc_tiles_filter(conv, dw, work.dw.data, true);
}

/* Short runs of lines are summed first, which keeps the rounding small. */
static void sum_lines(real *sums, mlc_block dy, mlc_range lines, size_t filters) {
    for (size_t first = lines.begin; first < lines.end; first += GROUP)
        for (size_t j = 0; j < filters; j += LANES) {
            vec sum = {0};
            for (size_t i = first; i < mlc_min(first + GROUP, lines.end); i++)
                sum += vec_load(block_at(dy, i, j), LANES);
            vec_add_to(sums + j, LANES, sum);
        }
}

void mlc_conv_backward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                       mlc_share share) {
    const mlc_conv conv = conv_of(layer, pass);
    const size_t size = gradient_size(conv.weights), filters = conv.weights->padded_columns;
    real *sums = (real *)((char *)share.scratch + MLC_TILE_BYTES);
    ((real **)conv.output->memo)[share.index] = memset(sums, 0, size * sizeof(real));
    if (layer->tensor_count > BIAS)
        sum_lines(sums + size - filters, conv.output->gradient, mlc_lines_of(conv.output, rows),
                  filters);
    if (mlc_survivors_pay(&conv))
        mlc_survivors_backward(&conv, rows, sums, sums + size);
    else
        backward_by_products(&conv, rows, sums, sums + size);
}

void mlc_conv_emit(const mlc_layer *layer, const mlc_pass *pass, mlc_share share,
                   const mlc_sink *sink) {
    real *const *sums = mlc_node_of(layer, pass)->memo;
    const size_t step = MLC_TILE_BYTES / sizeof(real);
    for (size_t t = 0, start = 0; t < layer->tensor_count; t++) {
        const mlc_tensor *tensor = &layer->tensors[t];
        const size_t size = tensor->depth * tensor->padded_columns;
        const mlc_range own = mlc_cut(size, MLC_PAD, share.index, share.count);
        for (size_t first = own.begin; first < own.end; first += step) {
            mlc_tile tile = {.offset = tensor->offset + first,
                             .lines = 1,
                             .length = mlc_min(step, own.end - first)};
            mlc_sink_open(sink, &tile, share.scratch);
            for (size_t j = 0; j < tile.length; j += LANES) {
                vec sum = {0};
                for (size_t other = 0; other < share.count; other++)
                    sum += vec_load(sums[other] + start + first + j, LANES);
                mlc_tile_store(&tile, j, sum);
            }
            mlc_sink_close(sink, &tile);
        }
        start += size;
    }
}
