/* The vector loops of a pass over dense rows. They work on a block that is in cache, and meanwhile
 * fetch the rows that are `coming`, so that memory and arithmetic overlap. */
#include "models/logistic/loops.h"

#include "base/size.h"
#include "kernels/lapack.h"
#include "kernels/vector.h"

/* Rows that share each load and store of the other operand. */
enum { TOGETHER = 4 };

VEC_INLINE vec load_row(mlc_row_view x, size_t row, size_t column) {
    return vec_load(x.data + row * x.stride + column, LANES);
}

/* Half of the rows [first, first + count), as each of the two loops has half of the time. */
VEC_INLINE void fetch(mlc_row_view coming, size_t first, size_t count) {
    for (size_t i = first / 2; i < mlc_min((first + count) / 2, coming.rows); i++)
        for (size_t j = 0; j < coming.columns; j += MLC_LINE)
            __builtin_prefetch(coming.data + i * coming.stride + j, 0, 2);
}

/* Without `weights`, each row is multiplied by itself. */
VEC_INLINE void dot_rows(double *results, mlc_row_view x, const double *weights, size_t first,
                         size_t count) {
    vec sums[TOGETHER] = {0};
    for (size_t j = 0; j < x.columns; j += LANES)
        for (size_t i = 0; i < count; i++) {
            const vec value = load_row(x, first + i, j);
            sums[i] = vec_fma(value, weights ? vec_load(weights + j, LANES) : value, sums[i]);
        }
    for (size_t i = 0; i < count; i++)
        results[first + i] = vec_sum(sums[i]);
}

VEC_INLINE void dot_all(double *results, mlc_row_view x, const double *weights,
                        mlc_row_view coming) {
    size_t i = 0;
    for (; i + TOGETHER <= x.rows; i += TOGETHER) {
        fetch(coming, i, TOGETHER);
        dot_rows(results, x, weights, i, TOGETHER);
    }
    for (; i < x.rows; i++)
        dot_rows(results, x, weights, i, 1);
}

__attribute__((nonnull)) static void score(double *scores, mlc_row_view x, const double *weights,
                                           mlc_row_view coming) {
    dot_all(scores, x, weights, coming);
}

static void square(double *squares, mlc_row_view x) {
    dot_all(squares, x, NULL, (mlc_row_view){0});
}

VEC_INLINE void add_some(double *sums, mlc_row_view x, const double *factors, size_t first,
                         size_t count) {
    vec factor[TOGETHER];
    for (size_t i = 0; i < count; i++)
        factor[i] = vec_all(factors[first + i]);
    for (size_t j = 0; j < x.columns; j += LANES) {
        vec sum = factor[0] * load_row(x, first, j);
        for (size_t i = 1; i < count; i++)
            sum = vec_fma(factor[i], load_row(x, first + i, j), sum);
        vec_add_to(sums + j, LANES, sum);
    }
}

static void add_rows(double *sums, mlc_row_view x, const double *factors, mlc_row_view coming) {
    size_t i = 0;
    for (; i + TOGETHER <= x.rows; i += TOGETHER) {
        fetch(coming, x.rows + i, TOGETHER);
        add_some(sums, x, factors, i, TOGETHER);
    }
    for (; i < x.rows; i++)
        add_some(sums, x, factors, i, 1);
}

const mlc_logistic_loops MLC_VARIANT(mlc_logistic_loops) = {score, square, add_rows};
