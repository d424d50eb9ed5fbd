/* Gram matrices, summed block by block in the way that suits OpenBLAS's kernels. */
#pragma once

#include "kernels/lapack.h"
#include "kernels/row_loops.h"

/* The best `depth` for mlc_gram_add_block. */
size_t mlc_gram_depth(size_t size);

/* The triangle of gram[size][size] += block block^T, for block[size][depth]. Both come from
 * mlc_take_columns, and entries below the triangle may change. `coming` is what the next block will
 * be made from, or has no rows; it is fetched meanwhile, so that memory and arithmetic overlap. */
void mlc_gram_add_block(mlc_columns gram, mlc_columns block, size_t size, size_t depth,
                        mlc_row_view coming);

/* The triangle of gram[size][size] += that of other. */
void mlc_gram_merge(mlc_columns gram, mlc_columns other, size_t size);

/* Factors the leading [size][size] of gram[whole][whole] by Cholesky. False if that is not positive
 * definite, or if any of the matrix is not finite. */
bool mlc_gram_factor(mlc_columns gram, size_t size, size_t whole);

/* Factors gram[size][size], which may be singular, with its diagonal raised by about as little as
 * rounding allows. False if it is not finite. Overwrites work[size] and what is below the triangle.
 */
bool mlc_gram_factor_damped(mlc_columns gram, size_t size, double *work);
