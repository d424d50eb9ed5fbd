/* Factorisations in float64, and the BLAS calls that go with them.
 *
 * Matrices are column-major and triangles are upper; what lies below a triangle is left alone.
 * Sizes and strides fit in 31 bits, a factorisation's input is finite, and the caller has reserved
 * a buffer with mlc_blas_reserve. */
#pragma once

#include "base/memory.h"
#include "kernels/blas.h"

#include <stdint.h>

/* Columns `stride` elements apart. */
typedef struct {
    double *data;
    size_t stride;
} mlc_columns;

static inline double *mlc_entry(mlc_columns a, size_t row, size_t column) {
    return a.data + column * a.stride + row;
}

/* The matrix whose first entry is a[row][column]. */
static inline mlc_columns mlc_corner(mlc_columns a, size_t row, size_t column) {
    return (mlc_columns){mlc_entry(a, row, column), a.stride};
}

/* Doubles in a cache line. */
enum { MLC_LINE = MLC_CACHE_LINE / sizeof(double) };

/* Zeros, with a cache line to spare, and with each column on a line of its own. */
mlc_columns mlc_take_columns(mlc_arena *arena, size_t rows, size_t columns);

static inline double *mlc_take_doubles(mlc_arena *arena, size_t count) {
    return mlc_take(arena, count, sizeof(double));
}

typedef enum { MLC_PLAIN, MLC_TRANSPOSED } mlc_side;

double mlc_dot(const double *x, const double *y, size_t count);

/* |x|, without overflow or underflow on the way. */
double mlc_length(const double *x, size_t count);

/* y += factor * x */
void mlc_add_multiple(double *y, const double *x, double factor, size_t count);

/* target[columns][rows] = source[rows][columns]^T. Zeros may follow each column, up to the end of
 * its cache line. */
void mlc_transpose(mlc_columns target, mlc_columns source, size_t rows, size_t columns);

/* The triangle of c[size][size] += op(a) op(a)^T, where op(a) is [size][depth]. */
void mlc_add_gram(mlc_columns c, mlc_columns a, mlc_side side, size_t size, size_t depth);

/* x = op(r) x, for the triangle r[size][size]. */
void mlc_triangle_multiply(mlc_columns r, mlc_side side, size_t size, double *x);

/* x = op(r)^-1 x */
void mlc_triangle_solve(mlc_columns r, mlc_side side, size_t size, double *x);

/* The same for each column of b[size][count]. */
void mlc_triangle_solve_all(mlc_columns r, mlc_side side, size_t size, mlc_columns b, size_t count);

/* r = r^-1, for a triangle with no zero on its diagonal. */
void mlc_triangle_invert(mlc_columns r, size_t size);

/* Makes r the triangle [size - 1][size - 1] of r^T r without one row and column. `work` holds
 * 2 * size doubles. */
void mlc_triangle_drop(mlc_columns r, size_t size, size_t dropped, double *work);

/* x = (r^T r)^-1 x */
void mlc_cholesky_solve(mlc_columns r, size_t size, double *x);

/* Replaces the triangle of a by r, where r^T r = a. False if a is not positive definite. */
bool mlc_cholesky(mlc_columns a, size_t size);

/* The doubles of `work` that either QR needs for so many columns. */
size_t mlc_qr_work(size_t columns);

/* Replaces the triangle r[size][size] by that of the QR factorisation of r stacked on
 * b[rows][size], and destroys b. */
void mlc_qr_append(mlc_columns r, size_t size, mlc_columns b, size_t rows, double *work);

/* QR with column pivoting, in place; the first column stays first. Column j of R comes from column
 * order[j] of a. Q is left as reflectors below the diagonal and in tau[min(rows, columns)]. */
void mlc_qr_pivoted(mlc_columns a, size_t rows, size_t columns, int32_t *order, double *tau,
                    double *work);

/* x[rows] = Q^T x, for the first `count` reflectors. Threads may share the factorisation. */
void mlc_qr_reflect(mlc_columns a, const double *tau, size_t rows, size_t count, double *x);
