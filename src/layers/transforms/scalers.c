/* The scalers: (x - centre) / spread for each column. They differ only in the statistics that they
 * take for those two. A constant column is only centred. */
#include "layers/transforms/summary.h"

enum { CENTRE, SPREAD };

/* A constant column keeps the spread that it had. */
static void keep(mlc_transform *step, const double *centres, const double *spreads) {
    for (size_t j = 0; j < step->columns; j++) {
        step->tensors[CENTRE].values[j] = centres[j];
        if (!mlc_is_mere_rounding(spreads[j], centres[j]))
            step->tensors[SPREAD].values[j] = spreads[j];
    }
}

static mlc_status learn_to(mlc_depth depth, mlc_transform *step, const mlc_teaching *teaching,
                           mlc_error *error) {
    mlc_column_summary summary;
    MLC_TRY(MLC_VARIANT(mlc_summarize_columns)(&summary, teaching, step->columns, depth, error));
    keep(step, depth == MLC_TO_RANGE ? summary.lowest : summary.mean,
         depth == MLC_TO_DEVIATION ? summary.deviation : summary.range);
    return MLC_OK;
}

static mlc_status learn_standardize(mlc_transform *step, const mlc_teaching *teaching,
                                    mlc_error *error) {
    return learn_to(MLC_TO_DEVIATION, step, teaching, error);
}

static mlc_status learn_min_max(mlc_transform *step, const mlc_teaching *teaching,
                                mlc_error *error) {
    return learn_to(MLC_TO_RANGE, step, teaching, error);
}

static mlc_status learn_mean_normalize(mlc_transform *step, const mlc_teaching *teaching,
                                       mlc_error *error) {
    return learn_to(MLC_TO_MEAN, step, teaching, error);
}

/* It divides, because with a reciprocal the top of the range would not come out as 1. */
VEC_INLINE vec scale(vec x, vec centre, vec spread, bool inverse) {
    return inverse ? vec_fma(x, spread, centre) : (x - centre) / spread;
}

/* Narrow rows that lie end to end share vectors. */
VEC_INLINE void map_narrow(const mlc_transform *step, double *target, const double *source,
                           size_t size, bool slope_only, bool inverse) {
    const size_t n = step->columns, whole = LANES / n * n;
    vec centre = {0}, spread = {0};
    for (size_t lane = 0; lane < LANES; lane++) {
        centre[lane] = slope_only ? 0 : step->tensors[CENTRE].values[lane % n];
        spread[lane] = step->tensors[SPREAD].values[lane % n];
    }
    for (size_t i = 0; i < size; i += whole) {
        const size_t count = mlc_min(whole, size - i);
        vec_store(target + i, count, scale(vec_load(source + i, count), centre, spread, inverse));
    }
}

VEC_INLINE void map(const mlc_transform *step, mlc_table target, mlc_table source, bool slope_only,
                    bool inverse) {
    const size_t n = step->columns;
    if (2 * n <= LANES && source.values.stride == n && target.values.stride == n) {
        map_narrow(step, target.values.data, source.values.data, source.rows * n, slope_only,
                   inverse);
        return;
    }
    for (size_t j = 0; j < n; j += LANES) {
        const vec centre =
            slope_only ? vec_all(0) : vec_load(step->tensors[CENTRE].values + j, n - j);
        const vec spread = vec_load(step->tensors[SPREAD].values + j, n - j);
        for (size_t i = 0; i < source.rows; i++)
            vec_store(
                block_at(target.values, i, j), n - j,
                scale(vec_load(block_at(source.values, i, j), n - j), centre, spread, inverse));
    }
}

static void apply(const mlc_transform *step, mlc_table target, mlc_table source) {
    map(step, target, source, false, false);
}

static void invert(const mlc_transform *step, mlc_table table, bool slope_only) {
    map(step, table, table, slope_only, true);
}

static void pull_back(const mlc_transform *step, mlc_table target, mlc_table gradient,
                      mlc_table inputs, mlc_table outputs) {
    (void)inputs, (void)outputs;
    map(step, target, gradient, true, false);
}

static void carry(const mlc_transform *step, mlc_scaling target, mlc_scaling source) {
    const double *centres = step->tensors[CENTRE].values, *spreads = step->tensors[SPREAD].values;
    for (size_t j = 0; j < step->columns; j++) {
        target.origin[j] = (source.origin[j] - centres[j]) / spreads[j];
        target.slope[j] = source.slope[j] / spreads[j];
    }
}

#define SCALER(centre, spread)                                                                     \
    .statistics = {{.name = (centre)}, {.name = (spread), .initial = 1, .is_positive = true}},     \
    .statistic_count = 2, .can_overflow = true, .tames = true, .scales_targets = true,             \
    .apply = apply, .invert = invert, .pull_back = pull_back, .carry = carry

const mlc_transform_type MLC_VARIANT(mlc_transform_standardize) = {
    .component = {"standardize", "Gives each column mean 0 and deviation 1.", NULL},
    SCALER("mean", "deviation"),
    .learn = learn_standardize,
};

const mlc_transform_type MLC_VARIANT(mlc_transform_min_max) = {
    .component = {"min_max", "Makes each column run from 0 to 1.", NULL},
    SCALER("minimum", "range"),
    .is_by_range = true,
    .learn = learn_min_max,
};

const mlc_transform_type MLC_VARIANT(mlc_transform_mean_normalize) = {
    .component = {"mean_normalize", "Gives each column mean 0 and range 1.", NULL},
    SCALER("mean", "range"),
    .is_by_range = true,
    .learn = learn_mean_normalize,
};
