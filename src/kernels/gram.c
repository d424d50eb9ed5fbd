/* Gram matrices, summed block by block. */
#include "kernels/gram.h"

#include "base/size.h"

#include <float.h>
#include <math.h>

/* OpenBLAS's unpacked kernels want shallow blocks, and cover the triangle in strips one cache line
 * wide. Its other kernels want deep blocks and dsyrk, and so does a triangle that outgrows the
 * second-level cache. */
enum { SHALLOW = 64, DEEP = 192, LARGEST_FOR_STRIPS = 512 };

enum { MOST_DAMPINGS = 8 };

MLC_DISPATCH_F64(mlc_row_loops, mlc_row_loops);

const mlc_row_loops *mlc_row_loops_here(void) {
    return mlc_row_loops_variants[mlc_isa()];
}

static bool by_strips(size_t size) {
    return size <= LARGEST_FOR_STRIPS && mlc_blas_is_unpacked();
}

size_t mlc_gram_depth(size_t size) {
    return by_strips(size) ? SHALLOW : DEEP;
}

void mlc_gram_add_block(mlc_columns gram, mlc_columns block, size_t size, size_t depth,
                        mlc_row_view coming) {
    if (!by_strips(size)) {
        mlc_add_gram(gram, block, MLC_PLAIN, size, depth);
        return;
    }
    size_t fetched = 0;
    for (size_t j = 0; j < size; j += MLC_LINE) {
        const size_t end = mlc_min(j + MLC_LINE, size);
        /* Fetching keeps step with the part of the triangle that is done, (end / size)^2. */
        for (; fetched * size * size < coming.rows * end * end; fetched++)
            for (size_t k = 0; k < coming.columns; k += MLC_LINE)
                __builtin_prefetch(coming.data + fetched * coming.stride + k, 0, 2);
        mlc_gemm(&(mlc_gemm_call){.precision = MLC_FLOAT64,
                                  .form = MLC_AT_B,
                                  .m = end - j,
                                  .n = j + MLC_LINE,
                                  .k = depth,
                                  .alpha = 1,
                                  .a = {block.data + j, block.stride},
                                  .b = {block.data, block.stride},
                                  .c = {mlc_entry(gram, 0, j), gram.stride},
                                  .add = true});
    }
}

void mlc_gram_merge(mlc_columns gram, mlc_columns other, size_t size) {
    for (size_t j = 0; j < size; j++)
        mlc_add_multiple(mlc_entry(gram, 0, j), mlc_entry(other, 0, j), 1, j + 1);
}

bool mlc_gram_factor(mlc_columns gram, size_t size, size_t whole) {
    double trace = 0; /* bounds every entry */
    for (size_t j = 0; j < whole; j++)
        trace += *mlc_entry(gram, j, j);
    return isfinite(trace) && mlc_cholesky(gram, size);
}

/* The matrix is kept below the triangle, to try again from. */
bool mlc_gram_factor_damped(mlc_columns gram, size_t size, double *work) {
    for (size_t j = 0; j < size; j++) {
        work[j] = *mlc_entry(gram, j, j);
        for (size_t i = 0; i < j; i++)
            *mlc_entry(gram, j, i) = *mlc_entry(gram, i, j);
    }
    for (int attempt = 0; attempt < MOST_DAMPINGS; attempt++) {
        const double damping = ldexp(DBL_EPSILON * (double)(size + 8), 5 * attempt);
        for (size_t j = 0; j < size; j++) {
            for (size_t i = 0; attempt > 0 && i < j; i++)
                *mlc_entry(gram, i, j) = *mlc_entry(gram, j, i);
            *mlc_entry(gram, j, j) = work[j] * (1 + damping);
        }
        if (mlc_gram_factor(gram, size, size))
            return true;
    }
    return false;
}
