/* Standardisation: (x - mean) / deviation for each column, with the deviation over n. A constant
 * column is only centred. A summary holds the total weight, the means and the roots of the sums of
 * squared deviations, which neither overflow nor vanish whatever the units, and two are merged as
 * by Chan, Golub and LeVeque (1979). */
#include "kernels/vector.h"
#include "layers/transform.h"

#include <float.h>

static void summarize(double *summary, mlc_table table, const double *weights) {
    const size_t n = table.columns;
    double total = 0;
    for (size_t i = 0; i < table.rows; i++)
        total += weights[i];
    summary[0] = total;
    for (size_t j = 0; j < n; j += LANES) {
        /* Summing from the first row makes a constant column's mean exact. */
        const vec origin = vec_load(block_at(table.values, 0, j), n - j);
        vec sum = {0}, squares = {0}, reach = vec_all(DBL_MIN);
        for (size_t i = 0; i < table.rows; i++) {
            const vec gap = vec_load(block_at(table.values, i, j), n - j) - origin;
            sum += weights[i] * gap;
            reach = vec_max(reach, vec_abs(gap));
        }
        const vec mean = origin + sum / total, unit = 1 / reach;
        for (size_t i = 0; i < table.rows; i++) {
            const vec deviation = (vec_load(block_at(table.values, i, j), n - j) - mean) * unit;
            squares += weights[i] * deviation * deviation;
        }
        vec_store(summary + 1 + j, n - j, mean);
        vec_store(summary + 1 + n + j, n - j, reach * vec_sqrt(squares));
    }
}

/* sqrt(a^2 + b^2 + c^2), for values that are not negative. */
static vec length_of(vec a, vec b, vec c) {
    const vec reach = vec_max(vec_max(vec_all(DBL_MIN), a), vec_max(b, c)), unit = 1 / reach;
    a *= unit, b *= unit, c *= unit;
    return reach * vec_sqrt(a * a + b * b + c * c);
}

static void merge(double *summary, const double *other, size_t n) {
    if (other[0] == 0)
        return;
    const double share = other[0] / (summary[0] + other[0]), cross = sqrt(summary[0] * share);
    double *means = summary + 1, *roots = means + n;
    summary[0] += other[0];
    for (size_t j = 0; j < n; j += LANES) {
        const vec gap = vec_load(other + 1 + j, n - j) - vec_load(means + j, n - j);
        vec_add_to(means + j, n - j, share * gap);
        vec_store(roots + j, n - j,
                  length_of(vec_load(roots + j, n - j), vec_load(other + 1 + n + j, n - j),
                            cross * vec_abs(gap)));
    }
}

static void conclude(double *state, const double *summary, size_t n) {
    for (size_t j = 0; j < n; j++) {
        const double mean = summary[1 + j], deviation = summary[1 + n + j] / sqrt(summary[0]);
        state[j] = mean;
        state[n + j] = deviation <= DBL_EPSILON * fabs(mean) ? 1 : deviation;
    }
}

VEC_INLINE void map(const double *state, mlc_table table, bool slope_only, bool inverse) {
    for (size_t j = 0, n = table.columns; j < n; j += LANES) {
        const vec mean = slope_only ? vec_all(0) : vec_load(state + j, n - j);
        const vec deviation = vec_load(state + n + j, n - j), reciprocal = 1 / deviation;
        for (size_t i = 0; i < table.rows; i++) {
            real *place = block_at(table.values, i, j);
            const vec x = vec_load(place, n - j);
            vec_store(place, n - j,
                      inverse ? vec_fma(x, deviation, mean) : (x - mean) * reciprocal);
        }
    }
}

static void apply(const double *state, mlc_table table, bool slope_only) {
    map(state, table, slope_only, false);
}

static void invert(const double *state, mlc_table table, bool slope_only) {
    map(state, table, slope_only, true);
}

const mlc_transform_type MLC_VARIANT(mlc_transform_standardize) = {
    .component = {"standardize", "Gives each column mean 0 and deviation 1.", NULL},
    .statistics = {{"mean", 0, false}, {"deviation", 1, true}},
    .statistic_count = 2,
    .summary_width = 2,
    .scales_targets = true,
    .summarize = summarize,
    .merge = merge,
    .conclude = conclude,
    .apply = apply,
    .invert = invert,
};
