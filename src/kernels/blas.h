/* Matrix products, through single-threaded OpenBLAS. */
#pragma once

#include "base/error.h"
#include "kernels/variant.h"

/* Which of the row-major factors is stored transposed. */
typedef enum { MLC_AB, MLC_AT_B, MLC_A_BT } mlc_form;

/* c[m][n] = alpha * a[m][k] * b[k][n] + (add ? c : 0). Sizes are not 0; they and the strides fit
 * in 31 bits. In the form MLC_AB, make the rows of b and c whole cache lines: for other widths
 * OpenBLAS's unpacked kernels call malloc, unchecked. */
typedef struct {
    mlc_precision precision;
    mlc_form form;
    size_t m, n, k;
    double alpha;
    mlc_block a, b, c;
    bool add;
} mlc_gemm_call;

/* Where OpenBLAS has kernels that do not pack their operands, a product with few columns is cut
 * into tiles small enough for them. */
void mlc_gemm(const mlc_gemm_call *call);

/* Whether it has such kernels. The others pack on every call, and so want large tiles. */
bool mlc_blas_is_unpacked(void);

/* OpenBLAS cannot report that it is out of memory. So reserve one work buffer for each thread that
 * may be inside it or LAPACK at once, and release them afterwards. */
mlc_status mlc_blas_reserve(size_t threads, mlc_error *error);
void mlc_blas_release(size_t threads);

bool mlc_blas_is_private(void);
const char *mlc_blas_version(void);
const char *mlc_blas_kernel(void);
