/* The map y = x W + b that dense and maxout share. Include it from a variant source.
 *
 * W is [inputs][outputs], stored in panels of 256 bytes' width: the shape on which OpenBLAS's
 * unpacked kernels are fastest, and in which any run of rows is one slice of the flat vector. With
 * fewer than MLC_PAD outputs it is stored transposed instead, so that padding wastes no work. */
#pragma once

#include "kernels/blas.h"
#include "kernels/vector.h"
#include "layers/catalog.h"

#define PANEL (256 / sizeof(real))

#define mlc_affine_plan MLC_VARIANT(mlc_affine_plan)
#define mlc_affine_forward MLC_VARIANT(mlc_affine_forward)
#define mlc_affine_backward MLC_VARIANT(mlc_affine_backward)
#define mlc_affine_postpone MLC_VARIANT(mlc_affine_postpone)
#define mlc_add_product MLC_VARIANT(mlc_add_product)
#define mlc_row_forward MLC_VARIANT(mlc_row_forward)
#define mlc_row_input_gradient MLC_VARIANT(mlc_row_input_gradient)
#define mlc_row_weight_gradient MLC_VARIANT(mlc_row_weight_gradient)
#define mlc_column_forward MLC_VARIANT(mlc_column_forward)
#define mlc_skipping_pays MLC_VARIANT(mlc_skipping_pays)
#define mlc_skipping_forward MLC_VARIANT(mlc_skipping_forward)
#define mlc_sparse_multiply MLC_VARIANT(mlc_sparse_multiply)

static inline mlc_block block_corner(mlc_block block, size_t row, size_t column) {
    return (mlc_block){block_at(block, row, column), block.stride};
}

/* Gives the layer the tensors "weights" and perhaps "bias". `units` is MLC_WORD to follow the
 * targets; each unit has `pieces` outputs. */
mlc_status mlc_affine_plan(mlc_layer *layer, size_t inputs, int64_t units, size_t pieces, bool bias,
                           size_t targets, mlc_error *error);

/* Fills a region of y, and the padding beside it, from the layer's first input. */
void mlc_affine_forward(const mlc_layer *layer, const mlc_pass *pass, mlc_block y,
                        mlc_region region);

void mlc_affine_backward(const mlc_layer *layer, const mlc_pass *pass, mlc_block y_gradient,
                         mlc_share share, const mlc_sink *sink);

/* In stochastic descent a first layer's weights are read twice a step, once to predict and once to
 * update. This leaves the update in the layer's memo, so that the next forward pass does both. With
 * sparse rows it leaves the weights' decay there instead, for as long as updates follow. */
bool mlc_affine_postpone(const mlc_layer *layer, const mlc_pass *pass, mlc_block y_gradient,
                         mlc_share alone, const mlc_sink *sink);

/* c[m][n] += the product of a and b over k, as MLC_AB or MLC_A_BT. One row goes to the loops below.
 */
void mlc_add_product(mlc_form form, size_t m, size_t n, size_t k, mlc_block a, mlc_block b,
                     mlc_block c);

/* The same products for one row, where GEMM runs at a quarter of its speed. w is [depth][width],
 * with `width` a multiple of MLC_PAD. Those that read x skip its zeros, which are half of an image
 * or of a rectifier's output. */

/* An update that is still owed: w += x[depth]^T y[width]. */
typedef struct {
    const real *x, *y;
    const real *upcoming; /* [depth], to fetch from memory meanwhile */
} mlc_row_update;

/* Applies `owed`, unless its x is NULL, and then y[width] += x[depth] w. */
void mlc_row_forward(real *y, const real *x, mlc_block w, size_t depth, size_t width,
                     mlc_row_update owed);
/* x[depth] += w y[width], where `width` may be any length */
void mlc_row_input_gradient(real *x, const real *y, mlc_block w, size_t depth, size_t width);
/* w += scale x[depth]^T y[width], where `width` may be any length */
void mlc_row_weight_gradient(mlc_block w, real scale, const real *x, const real *y, size_t depth,
                             size_t width);

/* y[rows][1] += x[rows][depth] w[depth] */
void mlc_column_forward(mlc_block y, mlc_block x, const real *w, size_t rows, size_t depth);

/* y[rows][columns] = bias + x W, or without a bias y += x W, passing over the zeros of x. W is in
 * panels, and `columns` on multiples of MLC_PAD. The first tells from a sample of x whether that
 * would be quicker than GEMM. */
bool mlc_skipping_pays(mlc_block x, size_t rows, size_t inputs);
void mlc_skipping_forward(mlc_block y, mlc_block x, size_t rows, const mlc_tensor *weights,
                          const real *values, const real *bias, mlc_range columns);

/* The products with picked rows of a sparse x, for w[inputs][width] and y[picks.count][width].
 * `width` is a multiple of MLC_PAD, or else 1, and then w is contiguous. */
typedef struct {
    const mlc_sparse *x;
    mlc_picks picks;
    mlc_block w, y;
    size_t width;
    real scale;
    bool is_backward; /* w += scale x^T y, and otherwise y += scale x w */
} mlc_sparse_product;

void mlc_sparse_multiply(const mlc_sparse_product *job);
