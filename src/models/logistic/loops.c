/* The vector loops of a pass over dense rows. They take LANES rows at a time. While `score` and
 * `add_rows` work on a block, each fetches half of the next, so that memory is never idle. */
#include "models/logistic/loops.h"

#include "kernels/vector.h"

/* Up to `left` values of a centred row. Rows of the given parity fetch their successors. */
VEC_INLINE vec load_centred(mlc_centred_rows rows, size_t first, size_t i, size_t j, size_t left,
                            size_t parity) {
    const double *place = rows.x.data + (first + i) * rows.x.stride + j;
    if (i % 2 == parity)
        __builtin_prefetch(place + rows.ahead, 0, 2);
    return vec_load(place, left) - vec_load(rows.mean + j, left);
}

VEC_INLINE void multiply_columns(vec sums[LANES], mlc_centred_rows rows, size_t first, size_t count,
                                 size_t j, size_t left, const double *weights, bool squared) {
    const vec weight = vec_load(weights + j, left);
    UNROLL(8)
    for (size_t i = 0; i < count; i++) {
        const vec x = load_centred(rows, first, i, j, left, squared ? 2 : 0);
        sums[i] = squared ? vec_fma(x * weight, x * weight, sums[i]) : vec_fma(x, weight, sums[i]);
    }
}

/* Lane i is the result for row first + i. */
VEC_INLINE vec multiply_rows(mlc_centred_rows rows, size_t first, size_t count,
                             const double *weights, bool squared) {
    vec sums[LANES] = {0};
    size_t j = 0;
    for (; j + LANES <= rows.x.columns; j += LANES)
        multiply_columns(sums, rows, first, count, j, LANES, weights, squared);
    if (j < rows.x.columns)
        multiply_columns(sums, rows, first, count, j, rows.x.columns % LANES, weights, squared);
    UNROLL(3)
    for (size_t width = LANES / 2; width > 0; width /= 2)
        UNROLL(4)
    for (size_t i = 0; i < width; i++)
        sums[i] = VEC_SHUFFLE(sums[i], sums[i + width], LOW_PAIRS) +
                  VEC_SHUFFLE(sums[i], sums[i + width], HIGH_PAIRS);
    return sums[0];
}

VEC_INLINE void multiply(double *results, mlc_centred_rows rows, const double *weights,
                         double constant, bool squared) {
    size_t i = 0;
    for (; i + LANES <= rows.x.rows; i += LANES)
        vec_store(results + i, LANES, constant + multiply_rows(rows, i, LANES, weights, squared));
    for (; i < rows.x.rows; i++)
        vec_store(results + i, 1, constant + multiply_rows(rows, i, 1, weights, squared));
}

static void score(double *scores, const mlc_centred_rows *rows, const double *weights,
                  double intercept) {
    multiply(scores, *rows, weights, intercept, false);
}

static void square(double *squares, const mlc_centred_rows *rows, const double *scale) {
    multiply(squares, *rows, scale, 1, true);
}

VEC_INLINE void add_columns(double *sums, mlc_centred_rows rows, size_t first, size_t count,
                            size_t j, size_t left, const vec *factors) {
    vec sum = {0};
    UNROLL(8)
    for (size_t i = 0; i < count; i++)
        sum = vec_fma(factors[i], load_centred(rows, first, i, j, left, 1), sum);
    vec_add_to(sums + j, LANES, sum);
}

VEC_INLINE void add_some(double *sums, mlc_centred_rows rows, size_t first, size_t count,
                         const double *factors) {
    vec spread[LANES];
    UNROLL(8)
    for (size_t i = 0; i < count; i++)
        spread[i] = vec_all(factors[first + i]);
    size_t j = 0;
    for (; j + LANES <= rows.x.columns; j += LANES)
        add_columns(sums, rows, first, count, j, LANES, spread);
    if (j < rows.x.columns)
        add_columns(sums, rows, first, count, j, rows.x.columns % LANES, spread);
}

static double add_rows(double *sums, const mlc_centred_rows *rows, const double *factors) {
    const mlc_centred_rows own = *rows;
    vec total = {0};
    size_t i = 0;
    for (; i + LANES <= own.x.rows; i += LANES) {
        add_some(sums, own, i, LANES, factors);
        total += vec_load(factors + i, LANES);
    }
    total += vec_load(factors + i, own.x.rows - i);
    for (; i < own.x.rows; i++)
        add_some(sums, own, i, 1, factors);
    return vec_sum(total);
}

const mlc_logistic_loops MLC_VARIANT(mlc_logistic_loops) = {score, square, add_rows};
