/* The vector loops that exact solvers run over rows of float64. */
#include "kernels/row_loops.h"

#include "kernels/vector.h"

enum { ROWS_AHEAD = 16, TOGETHER = 4 };

VEC_INLINE vec load_row(mlc_row_view x, size_t row, size_t column) {
    return vec_load(x.data + row * x.stride + column, x.columns - column);
}

static void summarize(mlc_summary summary, mlc_row_view x, const double *share) {
    for (size_t j = 0; j < x.columns; j += LANES) {
        const size_t left = x.columns - j;
        const vec mean = vec_load(summary.mean + j, left);
        vec lowest = vec_load(summary.lowest + j, left);
        vec highest = vec_load(summary.highest + j, left), change = {0};
        for (size_t i = 0; i < x.rows; i++) {
            const vec value = load_row(x, i, j);
            change = vec_fma(value - mean, vec_all(share[i]), change);
            lowest = vec_min(lowest, value);
            highest = vec_max(highest, value);
        }
        vec_store(summary.mean + j, left, mean + change);
        vec_store(summary.lowest + j, left, lowest);
        vec_store(summary.highest + j, left, highest);
    }
}

VEC_INLINE vec framed(const double *row, const double *shift, const double *scale, size_t j) {
    return (vec_load(row + j, LANES) - vec_load(shift + j, LANES)) * vec_load(scale + j, LANES);
}

/* Stores that straddle cache lines are slow. So the first vector of a long row is followed by an
 * overlapping one that is aligned. */
static void pack(mlc_block target, mlc_row_view x, const double *shift, const double *scale,
                 const double *factor) {
    const size_t head = x.columns < 4 * LANES ? 0 : -(uintptr_t)target.data / sizeof(real) % LANES;
    const size_t left = (x.columns - head) % LANES, tail = x.columns - left;
    const vec last_shift = vec_load(shift + tail, left), last_scale = vec_load(scale + tail, left);
    for (size_t i = 0; i < x.rows; i++) {
        const double *from = x.data + i * x.stride, row_factor = factor[i];
        double *to = block_at(target, i, 0);
        if (head)
            vec_store(to, LANES, framed(from, shift, scale, 0) * row_factor);
        for (size_t j = head; j < tail; j += LANES)
            vec_store(to + j, LANES, framed(from, shift, scale, j) * row_factor);
        if (left)
            vec_store(to + tail, LANES,
                      (vec_load(from + tail, left) - last_shift) * last_scale * row_factor);
    }
}

/* A few rows go together, and the first of them stands in for any that are missing. */
static void project(double *r, mlc_row_view x, const double *shift, const double *w) {
    for (size_t i = 0; i < x.rows; i += TOGETHER) {
        vec sums[TOGETHER] = {0};
        for (size_t j = 0; j < x.columns; j += LANES) {
            const vec centre = vec_load(shift + j, x.columns - j);
            const vec factor = vec_load(w + j, x.columns - j);
            UNROLL(4)
            for (size_t k = 0; k < TOGETHER; k++)
                sums[k] =
                    vec_fma(load_row(x, i + k < x.rows ? i + k : i, j) - centre, factor, sums[k]);
        }
        UNROLL(4)
        for (size_t k = 0; k < TOGETHER; k++)
            if (i + k < x.rows)
                r[i + k] = vec_sum(sums[k]);
    }
}

static void accumulate(double *sums, mlc_row_view x, const double *shift, const double *r) {
    for (size_t j = 0; j < x.columns; j += LANES) {
        const vec centre = vec_load(shift + j, x.columns - j);
        vec parts[TOGETHER] = {0};
        for (size_t i = 0; i < x.rows; i += TOGETHER)
            UNROLL(4)
        for (size_t k = 0; k < TOGETHER; k++)
            if (i + k < x.rows)
                parts[k] = vec_fma(load_row(x, i + k, j) - centre, vec_all(r[i + k]), parts[k]);
        vec_add_to(sums + j, x.columns - j, (parts[0] + parts[1]) + (parts[2] + parts[3]));
    }
}

/* ---- Double-double. Sums are those of Ogita, Rump and Oishi's Dot2 (2005): `high` is the plain
 * running sum, and `low` gathers what each step rounds away. ---- */

typedef struct {
    vec high, low;
} pair;

VEC_INLINE pair pair_load(mlc_pairs source, size_t at, size_t count) {
    return (pair){vec_load(source.high + at, count), vec_load(source.low + at, count)};
}

VEC_INLINE void pair_store(mlc_pairs target, size_t at, size_t count, pair value) {
    vec_store(target.high + at, count, value.high);
    vec_store(target.low + at, count, value.low);
}

/* Knuth. */
VEC_INLINE pair exact_sum(vec a, vec b) {
    const vec sum = a + b, from_b = sum - a;
    return (pair){sum, (a - (sum - from_b)) + (b - from_b)};
}

#if VEC_FMA_IS_FUSED
VEC_INLINE pair exact_product(vec a, vec b) {
    const vec product = a * b;
    return (pair){product, vec_fma(a, b, -product)};
}
#else
/* Veltkamp: two halves of 26 bits, whose products are exact. */
VEC_INLINE pair split(vec a) {
    const vec spread = a * (0x1p27 + 1), high = spread - (spread - a);
    return (pair){high, a - high};
}

/* Dekker. */
VEC_INLINE pair exact_product(vec a, vec b) {
    const pair p = split(a), q = split(b);
    const vec product = a * b;
    return (pair){product,
                  p.high * q.high - product + p.high * q.low + p.low * q.high + p.low * q.low};
}
#endif

VEC_INLINE pair pair_times(pair a, vec b) {
    const pair product = exact_product(a.high, b);
    return (pair){product.high, vec_fma(a.low, b, product.low)};
}

VEC_INLINE pair pair_plus(pair sum, pair term) {
    const pair next = exact_sum(sum.high, term.high);
    return (pair){next.high, sum.low + (next.low + term.low)};
}

/* The address need not lie within the array. */
VEC_INLINE void prefetch(const double *array, size_t index) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    __builtin_prefetch((const void *)((uintptr_t)array + index * sizeof *array));
}

/* Each lane takes a row, so that no sum has to cross lanes. The processor cannot foresee that order
 * of reading, so later rows are fetched in the order of memory. */
static void subtract_fit(mlc_pairs r, mlc_row_view x, const double *scale, const double *v) {
    for (size_t i = 0; i < x.rows; i += LANES) {
        const size_t rows = x.rows - i;
        pair sum = pair_plus(pair_load(r, i, rows), (pair){.high = vec_all(-v[0])});
        for (size_t j = 0; j < x.columns; j += LANES) {
            const vec negated_scale = -vec_load(scale + j, x.columns - j);
            vec square[LANES];
            UNROLL(8)
            for (size_t k = 0; k < LANES; k++) {
                square[k] = k < rows ? load_row(x, i + k, j) * negated_scale : vec_all(0);
                prefetch(x.data, (i + ROWS_AHEAD) * x.stride + (j + k) * LANES);
            }
            vec_transpose(square);
            UNROLL(8)
            for (size_t k = 0; k < LANES; k++)
                if (j + k < x.columns)
                    sum = pair_plus(sum, exact_product(square[k], vec_all(v[1 + j + k])));
        }
        pair_store(r, i, rows, exact_sum(sum.high, sum.low));
    }
}

static void multiply(mlc_pairs r, const double *factor, size_t count) {
    for (size_t i = 0; i < count; i += LANES)
        pair_store(r, i, count - i,
                   pair_times(pair_load(r, i, count - i), vec_load(factor + i, count - i)));
}

static void correlate(mlc_pairs sums, mlc_row_view x, const double *scale, mlc_pairs r) {
    for (size_t j = 0; j < x.columns; j += LANES) {
        const size_t left = x.columns - j;
        const vec column_scale = scale ? vec_load(scale + j, left) : vec_all(1);
        pair sum = pair_load(sums, j, left);
        for (size_t i = 0; i < x.rows; i++) {
            const pair factor = {vec_all(r.high[i]), vec_all(r.low[i])};
            sum = pair_plus(sum, pair_times(factor, load_row(x, i, j) * column_scale));
        }
        pair_store(sums, j, left, exact_sum(sum.high, sum.low));
    }
}

const mlc_row_loops MLC_VARIANT(mlc_row_loops) = {
    .summarize = summarize,
    .pack = pack,
    .project = project,
    .accumulate = accumulate,
    .subtract_fit = subtract_fit,
    .multiply = multiply,
    .correlate = correlate,
};
