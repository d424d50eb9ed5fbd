/* Factorisations through LAPACKE, and the BLAS calls that go with them. */
#include "kernels/lapack.h"

#include "base/size.h"
#include "kernels/loops.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <string.h>

/* Reflectors that a blocked QR applies together. */
enum { APPEND_PANEL = 8, WIDEST_PANEL = 32 };

mlc_columns mlc_take_columns(mlc_arena *arena, size_t rows, size_t columns) {
    /* An odd number of lines spreads the columns over all of the cache's sets. */
    const size_t lines = mlc_divide_up(rows, MLC_LINE), stride = (lines | (lines > 2)) * MLC_LINE;
    return (mlc_columns){mlc_take(arena, columns + 1, stride * sizeof(double)), stride};
}

static CBLAS_TRANSPOSE form_of(mlc_side side) {
    return side == MLC_TRANSPOSED ? CblasTrans : CblasNoTrans;
}

double mlc_dot(const double *x, const double *y, size_t count) {
    return cblas_ddot((blasint)count, x, 1, y, 1);
}

double mlc_length(const double *x, size_t count) {
    return cblas_dnrm2((blasint)count, x, 1);
}

void mlc_add_multiple(double *y, const double *x, double factor, size_t count) {
    cblas_daxpy((blasint)count, factor, x, 1, y, 1);
}

void mlc_transpose(mlc_columns target, mlc_columns source, size_t rows, size_t columns) {
    const mlc_block to = {target.data, target.stride}, from = {source.data, source.stride};
    const size_t block_rows = columns, block_columns = rows; /* blocks are row-major */
    mlc_loops_for(MLC_FLOAT64)->transpose(to, from, block_rows, block_columns);
}

void mlc_add_gram(mlc_columns c, mlc_columns a, mlc_side side, size_t size, size_t depth) {
    cblas_dsyrk(CblasColMajor, CblasUpper, form_of(side), (blasint)size, (blasint)depth, 1, a.data,
                (blasint)a.stride, 1, c.data, (blasint)c.stride);
}

void mlc_triangle_multiply(mlc_columns r, mlc_side side, size_t size, double *x) {
    cblas_dtrmv(CblasColMajor, CblasUpper, form_of(side), CblasNonUnit, (blasint)size, r.data,
                (blasint)r.stride, x, 1);
}

void mlc_triangle_solve(mlc_columns r, mlc_side side, size_t size, double *x) {
    cblas_dtrsv(CblasColMajor, CblasUpper, form_of(side), CblasNonUnit, (blasint)size, r.data,
                (blasint)r.stride, x, 1);
}

void mlc_triangle_solve_all(mlc_columns r, mlc_side side, size_t size, mlc_columns b,
                            size_t count) {
    cblas_dtrsm(CblasColMajor, CblasLeft, CblasUpper, form_of(side), CblasNonUnit, (blasint)size,
                (blasint)count, 1, r.data, (blasint)r.stride, b.data, (blasint)b.stride);
}

void mlc_triangle_invert(mlc_columns r, size_t size) {
    LAPACKE_dtrtri_work(LAPACK_COL_MAJOR, 'U', 'N', (lapack_int)size, r.data, (lapack_int)r.stride);
}

/* Each later column moves left, and a rotation clears the entry that is then below the diagonal. */
void mlc_triangle_drop(mlc_columns r, size_t size, size_t dropped, double *work) {
    double *cosines = work, *sines = work + size;
    for (size_t j = dropped; j + 1 < size; j++) {
        const double *from = mlc_entry(r, 0, j + 1);
        double *to = memcpy(mlc_entry(r, 0, j), from, dropped * sizeof *from);
        double carried = from[dropped];
        for (size_t i = dropped; i < j; i++) {
            to[i] = cosines[i] * carried + sines[i] * from[i + 1];
            carried = cosines[i] * from[i + 1] - sines[i] * carried;
        }
        to[j] = hypot(carried, from[j + 1]);
        cosines[j] = carried / to[j];
        sines[j] = from[j + 1] / to[j];
    }
}

void mlc_cholesky_solve(mlc_columns r, size_t size, double *x) {
    mlc_triangle_solve(r, MLC_TRANSPOSED, size, x);
    mlc_triangle_solve(r, MLC_PLAIN, size, x);
}

bool mlc_cholesky(mlc_columns a, size_t size) {
    return !LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'U', (lapack_int)size, a.data,
                                (lapack_int)a.stride);
}

size_t mlc_qr_work(size_t columns) {
    return 2 * WIDEST_PANEL * (columns + 1);
}

void mlc_qr_append(mlc_columns r, size_t size, mlc_columns b, size_t rows, double *work) {
    /* A panel is factored by matrix-vector products, so it stays a small part of the whole. */
    const size_t panel = mlc_min(size, mlc_clamp(size / 16, APPEND_PANEL, WIDEST_PANEL));
    LAPACKE_dtpqrt_work(LAPACK_COL_MAJOR, (lapack_int)rows, (lapack_int)size, 0, (lapack_int)panel,
                        r.data, (lapack_int)r.stride, b.data, (lapack_int)b.stride, work,
                        (lapack_int)panel, work + panel * size);
}

void mlc_qr_pivoted(mlc_columns a, size_t rows, size_t columns, int32_t *order, double *tau,
                    double *work) {
    memset(order, 0, columns * sizeof *order);
    order[0] = 1;
    LAPACKE_dgeqp3_work(LAPACK_COL_MAJOR, (lapack_int)rows, (lapack_int)columns, a.data,
                        (lapack_int)a.stride, order, tau, work, (lapack_int)mlc_qr_work(columns));
    for (size_t j = 0; j < columns; j++)
        order[j]--; /* LAPACK counts from 1 */
}

/* dormqr would write to `a` while it works. */
void mlc_qr_reflect(mlc_columns a, const double *tau, size_t rows, size_t count, double *x) {
    for (size_t i = 0; i < count; i++) {
        const double *tail = mlc_entry(a, i + 1, i);
        const double step = tau[i] * (x[i] + mlc_dot(tail, x + i + 1, rows - i - 1));
        x[i] -= step;
        mlc_add_multiple(x + i + 1, tail, -step, rows - i - 1);
    }
}
