/* Metrics of predicted quantities. Each is taken target by target, and then averaged. */
#include "evaluation/metric.h"

#include <math.h>

typedef enum { SQUARED, ABSOLUTE, SQUARED_WITH_SPREAD } wanted_sums;

/* Weighted sums over one target. The truth's moments are updated batch by batch as in Chan's
 * formula, and measured from its first value, so that a constant has no spread at all. */
typedef struct {
    mlc_total error, spread;
    double origin, mean, weight;
} sums;

static void add_spread(sums *target, const mlc_pairs *batch, const double *truth) {
    double terms[MLC_BATCH];
    const size_t count = batch->count;
    const double origin = target->origin = target->weight > 0 ? target->origin : truth[0];
    const double weight = mlc_loops_for(MLC_FLOAT64)->sum_magnitudes(batch->weights, count);
    for (size_t i = 0; i < count; i++)
        terms[i] = truth[i] - origin;
    const double mean = mlc_pairs_sum(batch, terms) / weight, step = mean - target->mean;
    for (size_t i = 0; i < count; i++)
        terms[i] = (terms[i] - mean) * (terms[i] - mean);
    const double share = weight / (target->weight + weight);
    mlc_total_add(&target->spread,
                  mlc_pairs_sum(batch, terms) + step * step * target->weight * share);
    target->mean += step * share;
    target->weight += weight;
}

static mlc_status add_batch(sums *target, const mlc_comparison *comparison, size_t column,
                            wanted_sums wanted, mlc_error *error) {
    const mlc_pairs *batch = &comparison->batch;
    const double *truth = mlc_pairs_values(comparison, MLC_TRUTH, column);
    const double *predicted = mlc_pairs_values(comparison, MLC_PREDICTED, column);
    double terms[MLC_BATCH];
    for (size_t i = 0, count = batch->count; i < count; i++) {
        const double miss = fabs(truth[i] - predicted[i]);
        terms[i] = wanted == ABSOLUTE ? miss : miss * miss;
    }
    mlc_total_add(&target->error, mlc_pairs_sum(batch, terms));
    if (wanted == SQUARED_WITH_SPREAD)
        add_spread(target, batch, truth);
    if (isfinite(target->error.sum) && isfinite(target->spread.sum))
        return MLC_OK;
    MLC_TRY(mlc_pairs_check_finite(comparison, MLC_TRUTH, column, error));
    MLC_TRY(mlc_pairs_check_finite(comparison, MLC_PREDICTED, column, error));
    return MLC_FAIL(error, MLC_ERROR_DATA, "the sums over column %zu overflow", column);
}

/* *targets receives the sums of each. */
static mlc_status add_up(sums **targets, mlc_comparison *comparison, wanted_sums wanted,
                         mlc_error *error) {
    MLC_TRY(mlc_comparison_check_columns(comparison, error));
    if (!(*targets = mlc_take(&comparison->arena, comparison->targets, sizeof **targets)))
        return MLC_OUT_OF_MEMORY(error, "the metric");
    for (const mlc_pairs *batch = NULL; mlc_comparison_next(comparison, &batch);)
        for (size_t j = 0; j < comparison->targets; j++)
            MLC_TRY(add_batch(*targets + j, comparison, j, wanted, error));
    return mlc_comparison_status(comparison, error);
}

static mlc_status mean_error(double *value, mlc_comparison *comparison, wanted_sums wanted,
                             bool rooted, mlc_error *error) {
    sums *targets;
    MLC_TRY(add_up(&targets, comparison, wanted, error));
    *value = 0;
    for (size_t j = 0; j < comparison->targets; j++) {
        const double mean = mlc_comparison_mean(comparison, targets[j].error);
        *value += (rooted ? sqrt(mean) : mean) / (double)comparison->targets;
    }
    return MLC_OK;
}

static mlc_status mse(double *value, const void *settings, mlc_comparison *comparison,
                      mlc_error *error) {
    (void)settings;
    return mean_error(value, comparison, SQUARED, false, error);
}

static mlc_status rmse(double *value, const void *settings, mlc_comparison *comparison,
                       mlc_error *error) {
    (void)settings;
    return mean_error(value, comparison, SQUARED, true, error);
}

static mlc_status mae(double *value, const void *settings, mlc_comparison *comparison,
                      mlc_error *error) {
    (void)settings;
    return mean_error(value, comparison, ABSOLUTE, false, error);
}

static mlc_status r2(double *value, const void *settings, mlc_comparison *comparison,
                     mlc_error *error) {
    (void)settings;
    sums *targets;
    MLC_TRY(add_up(&targets, comparison, SQUARED_WITH_SPREAD, error));
    double unexplained = 0;
    for (size_t j = 0; j < comparison->targets; j++) {
        const double missed = mlc_total_of(targets[j].error);
        const double spread = mlc_total_of(targets[j].spread);
        if (spread == 0)
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "r2 is undefined: column %zu of y does not vary from %g in these rows; "
                            "mse and mae need no spread",
                            j, targets[j].origin);
        unexplained += missed / spread;
    }
    *value = 1 - unexplained / (double)comparison->targets;
    return MLC_OK;
}

const mlc_metric_type mlc_metric_mse = {
    .component = {"mse", "The mean squared error.", NULL},
    .need = MLC_NEEDS_VALUES,
    .measure = mse,
};

const mlc_metric_type mlc_metric_rmse = {
    .component = {"rmse", "The root of the mean squared error.", NULL},
    .need = MLC_NEEDS_VALUES,
    .measure = rmse,
};

const mlc_metric_type mlc_metric_mae = {
    .component = {"mae", "The mean absolute error.", NULL},
    .need = MLC_NEEDS_VALUES,
    .measure = mae,
};

const mlc_metric_type mlc_metric_r2 = {
    .component = {"r2", "The share of the targets' variance that is explained.", NULL},
    .need = MLC_NEEDS_VALUES,
    .higher_is_better = true,
    .measure = r2,
};
