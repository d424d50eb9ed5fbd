/* Matrix products, through OpenBLAS. */
#include "kernels/blas.h"

#include "base/size.h"

#include <cblas.h>
#include <stdatomic.h>
#include <strings.h>

/* OpenBLAS's AVX-512 kernels work in place up to this m * n * k. With b transposed they also need
 * m * n <= UNPACKED_DOTS and k >= UNPACKED_DOT_LENGTH. */
enum { UNPACKED_VOLUME = 1000000, UNPACKED_DOTS = 1200, UNPACKED_DOT_LENGTH = 32 };

/* A tile of b that stays in the first-level cache while the rows of a go by. */
enum { TILE_BYTES = 32768, SHALLOWEST_TILE = 16 };

const char *mlc_blas_version(void) {
    return openblas_get_config();
}

const char *mlc_blas_kernel(void) {
    return openblas_get_corename();
}

bool mlc_blas_is_unpacked(void) {
    static atomic_int known; /* 0 until asked, then 1 + the answer */
    int answer = atomic_load_explicit(&known, memory_order_relaxed);
    if (!answer) {
        const char *kernel = mlc_blas_kernel();
        answer = 1 + (!strcasecmp(kernel, "SkylakeX") || !strcasecmp(kernel, "Cooperlake") ||
                      !strcasecmp(kernel, "SapphireRapids"));
        atomic_store_explicit(&known, answer, memory_order_relaxed);
    }
    return answer == 2;
}

/* Rows [i, i + m) of c, from terms [p, p + k) of the inner sum. */
static void multiply_tile(const mlc_gemm_call *call, size_t i, size_t m, size_t p, size_t k) {
    const bool at = call->form == MLC_AT_B, bt = call->form == MLC_A_BT;
    const size_t a = at ? p * call->a.stride + i : i * call->a.stride + p;
    const size_t b = bt ? p : p * call->b.stride, c = i * call->c.stride;
    const CBLAS_TRANSPOSE a_form = at ? CblasTrans : CblasNoTrans;
    const CBLAS_TRANSPOSE b_form = bt ? CblasTrans : CblasNoTrans;
    const bool add = call->add || p > 0;
    if (call->precision == MLC_FLOAT32)
        cblas_sgemm(CblasRowMajor, a_form, b_form, (blasint)m, (blasint)call->n, (blasint)k,
                    (float)call->alpha, (float *)call->a.data + a, (blasint)call->a.stride,
                    (float *)call->b.data + b, (blasint)call->b.stride, add,
                    (float *)call->c.data + c, (blasint)call->c.stride);
    else
        cblas_dgemm(CblasRowMajor, a_form, b_form, (blasint)m, (blasint)call->n, (blasint)k,
                    call->alpha, (double *)call->a.data + a, (blasint)call->a.stride,
                    (double *)call->b.data + b, (blasint)call->b.stride, add,
                    (double *)call->c.data + c, (blasint)call->c.stride);
}

void mlc_gemm(const mlc_gemm_call *call) {
    const size_t m = call->m, n = call->n, k = call->k;
    const bool dots = call->form == MLC_A_BT;
    size_t rows = m, depth = k;
    if (mlc_blas_is_unpacked() &&
        (m * n * k > UNPACKED_VOLUME || (dots && m * n > UNPACKED_DOTS))) {
        const size_t deepest = TILE_BYTES / (n * mlc_real_size(call->precision));
        if (deepest >= (dots ? 2 * UNPACKED_DOT_LENGTH : SHALLOWEST_TILE)) {
            depth = mlc_even_step(k, deepest);
            rows = UNPACKED_VOLUME / (n * depth);
            rows = mlc_even_step(m, dots ? mlc_min(rows, UNPACKED_DOTS / n) : rows);
        }
    }
    for (size_t p = 0; p < k; p += depth)
        for (size_t i = 0; i < m; i += rows)
            multiply_tile(call, i, mlc_min(rows, m - i), p, mlc_min(depth, k - p));
}
