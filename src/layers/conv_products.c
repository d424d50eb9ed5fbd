/* A convolution and its gradients, as products of a strip of patches P with the weights:
 *
 *     y = P W + b        dW = P^T dy        dP = dy W^T
 *
 * Each share sums dW and db over its own rows, and the shares' sums are added last. */
#include "base/pool.h"
#include "layers/conv.h"
#include "layers/runner.h"

/* A strip's patches and sums take about STRIP_BYTES, within these numbers of positions. Kernels
 * that pack the weights need PACKED_POSITIONS to repay that. */
enum { STRIP_BYTES = 65536, FEWEST_POSITIONS = 48, PACKED_POSITIONS = 192, MOST_POSITIONS = 384 };

/* A tile of the weights that stays in the first-level cache while a strip goes by. */
enum { TILE_BYTES = 24576 };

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

static mlc_block corner(mlc_block block, size_t row, size_t column) {
    return (mlc_block){block_at(block, row, column), block.stride};
}

/* ---- Room ---- */

static size_t positions_in_strip(const mlc_tensor *weights) {
    const size_t bytes = (mlc_row_stride(weights->rows) + weights->padded_columns) * sizeof(real);
    const size_t fewest = mlc_blas_is_unpacked() ? FEWEST_POSITIONS : PACKED_POSITIONS;
    return mlc_clamp(STRIP_BYTES / bytes / 24 * 24, fewest, MOST_POSITIONS);
}

/* dW, and then db. */
static size_t gradient_size(const mlc_tensor *weights) {
    return (weights->rows + 1) * weights->padded_columns;
}

void mlc_conv_plan_work(mlc_layer *layer, const mlc_layer *input) {
    const mlc_tensor *weights = &layer->tensors[WEIGHTS];
    const size_t strip = positions_in_strip(weights) *
                         (mlc_row_stride(weights->rows) + mlc_row_stride(weights->columns));
    const size_t turned = weights->columns * mlc_round_up(weights->rows, MLC_PAD);
    const size_t room = mlc_max(strip + turned, mlc_survivors_room(layer, input));
    layer->work_bytes = strip * sizeof(real);
    layer->backward_bytes = MLC_TILE_BYTES + (gradient_size(weights) + room) * sizeof(real);
    layer->memo_size = MLC_MAX_THREADS * sizeof(real *) / sizeof(real); /* each share's sums */
}

static mlc_conv conv_of(const mlc_layer *layer, const mlc_pass *pass) {
    mlc_conv conv = {.layer = layer,
                     .pass = pass,
                     .input = &pass->nodes[layer->inputs[0]],
                     .output = mlc_node_of(layer, pass),
                     .weights = &layer->tensors[WEIGHTS],
                     .channels = pass->layers[layer->inputs[0]].shape.size,
                     .tall = 1,
                     .wide = 1};
    if (conv.output->is_merged) {
        const mlc_geometry pool = mlc_window_over(layer + 1, &layer->grid);
        conv.tall = pool.down.size;
        conv.wide = pool.across.size;
    }
    return conv;
}

/* A strip, and its buffers. */
typedef struct {
    mlc_strip strip;
    mlc_block patches, sums;
    real *rest; /* of the room */
} workspace;

static void begin(workspace *work, const mlc_conv *conv, mlc_range rows, real *room) {
    const size_t positions = positions_in_strip(conv->weights);
    work->strip = (mlc_strip){conv, rows, positions, .line = conv->output->starts[rows.begin]};
    work->patches = (mlc_block){room, mlc_row_stride(conv->weights->rows)};
    work->sums =
        (mlc_block){block_at(work->patches, positions, 0), mlc_row_stride(conv->weights->columns)};
    work->rest = block_at(work->sums, positions, 0);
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
        const size_t step = mlc_even_step(b.depth, TILE_BYTES / sizeof(real) / panel.stride);
        for (size_t k = 0; k < b.depth; k += step)
            gemm(&(mlc_gemm_call){REAL_PRECISION, MLC_AB, rows, panel.stride,
                                  mlc_min(step, b.depth - k), 1, corner(a, 0, k),
                                  corner(panel, k, 0), corner(c, 0, j), k > 0});
    }
}

static panels like_weights(const mlc_conv *conv, real *data) {
    return (panels){data, conv->weights->rows, conv->weights->padded_columns};
}

static panels weights_of(const mlc_conv *conv) {
    return like_weights(conv, (real *)conv->pass->values + conv->weights->offset);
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
    workspace work;
    for (begin(&work, &conv, rows, share.scratch); mlc_strip_next(&work.strip);) {
        const mlc_block y = pools ? work.sums : corner(conv.output->value, work.strip.line, 0);
        mlc_strip_gather(&work.strip, work.patches);
        multiply(y, work.patches, weights_of(&conv), work.strip.positions,
                 pass->rows == 1 ? multiply_alone : mlc_gemm);
        if (pools)
            mlc_strip_pool(&work.strip, y, bias);
        else if (bias)
            add_bias(y, bias, work.strip.positions, conv.weights->padded_columns);
    }
}

/* W^T, in panels of its own. */
static panels turn(const mlc_conv *conv, real *room) {
    const panels w = weights_of(conv);
    const panels turned = {room, conv->weights->columns, mlc_round_up(w.depth, MLC_PAD)};
    for (size_t k = 0; k < w.depth; k += PANEL) {
        const mlc_block target = panel_at(turned, k);
        if (w.depth - k < target.stride)
            memset(target.data, 0, turned.depth * target.stride * sizeof(real));
        for (size_t j = 0; j < turned.depth; j += PANEL)
            MLC_VARIANT(mlc_loops).transpose(corner(target, j, 0), corner(panel_at(w, j), k, 0),
                                             mlc_min(PANEL, w.depth - k),
                                             mlc_min(PANEL, turned.depth - j));
    }
    return turned;
}

static void backward_by_products(const mlc_conv *conv, mlc_range rows, panels dw, real *room) {
    workspace work;
    begin(&work, conv, rows, room);
    const panels turned = conv->input->gradient.data ? turn(conv, work.rest) : (panels){0};
    while (mlc_strip_next(&work.strip)) {
        mlc_block dy = corner(conv->output->gradient, work.strip.line, 0);
        if (conv->output->is_merged)
            mlc_strip_unpool(&work.strip, dy = work.sums);
        mlc_strip_gather(&work.strip, work.patches);
        for (size_t j = 0; j < dw.columns; j += PANEL) {
            const mlc_block panel = panel_at(dw, j);
            mlc_gemm(&(mlc_gemm_call){REAL_PRECISION, MLC_AT_B, dw.depth, panel.stride,
                                      work.strip.positions, 1, work.patches, corner(dy, 0, j),
                                      panel, true});
        }
        if (turned.data) {
            multiply(work.patches, dy, turned, work.strip.positions, mlc_gemm);
            mlc_strip_scatter(&work.strip, work.patches);
        }
    }
}

/* Short runs of lines are summed first, which keeps the rounding small. */
static void sum_lines(real *sums, mlc_block dy, mlc_range lines, size_t filters) {
    for (size_t first = lines.begin; first < lines.end; first += FEWEST_POSITIONS)
        for (size_t j = 0; j < filters; j += LANES) {
            vec sum = {0};
            for (size_t i = first; i < mlc_min(first + FEWEST_POSITIONS, lines.end); i++)
                sum += vec_load(block_at(dy, i, j), LANES);
            vec_add_to(sums + j, LANES, sum);
        }
}

void mlc_conv_backward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                       mlc_share share) {
    const mlc_conv conv = conv_of(layer, pass);
    const size_t size = gradient_size(conv.weights);
    const panels dw = like_weights(&conv, (real *)((char *)share.scratch + MLC_TILE_BYTES));
    ((real **)conv.output->memo)[share.index] = memset(dw.data, 0, size * sizeof(real));
    if (layer->tensor_count > BIAS)
        sum_lines(dw.data + size - dw.columns, conv.output->gradient,
                  mlc_lines_of(conv.output, rows), dw.columns);
    if (mlc_survivors_pay(&conv))
        mlc_survivors_backward(&conv, rows, dw.data, dw.data + size);
    else
        backward_by_products(&conv, rows, dw, dw.data + size);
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
