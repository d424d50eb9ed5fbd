/* Standardisation: (x - mean) / deviation for each column, with the deviation over n. A constant
 * column is only centred. A summary holds the total weight, the means and the sums of squared
 * deviations, and two are merged as by Chan, Golub and LeVeque (1979). */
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
        vec sum = {0}, squares = {0};
        for (size_t i = 0; i < table.rows; i++)
            sum += weights[i] * (vec_load(block_at(table.values, i, j), n - j) - origin);
        const vec mean = origin + sum / total;
        for (size_t i = 0; i < table.rows; i++) {
            const vec deviation = vec_load(block_at(table.values, i, j), n - j) - mean;
            squares += weights[i] * deviation * deviation;
        }
        vec_store(summary + 1 + j, n - j, mean);
        vec_store(summary + 1 + n + j, n - j, squares);
    }
}

static void merge(double *summary, const double *other, size_t n) {
    if (other[0] == 0)
        return;
    const double share = other[0] / (summary[0] + other[0]), cross = summary[0] * share;
    double *means = summary + 1, *squares = means + n;
    summary[0] += other[0];
    for (size_t j = 0; j < n; j += LANES) {
        const vec gap = vec_load(other + 1 + j, n - j) - vec_load(means + j, n - j);
        vec_add_to(means + j, n - j, share * gap);
        vec_add_to(squares + j, n - j, vec_load(other + 1 + n + j, n - j) + cross * gap * gap);
    }
}

static void conclude(double *state, const double *summary, size_t n) {
    for (size_t j = 0; j < n; j++) {
        const double mean = summary[1 + j], deviation = sqrt(summary[1 + n + j] / summary[0]);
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
