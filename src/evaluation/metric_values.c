/* Metrics of predicted quantities. Each is taken target by target, and then averaged. */
#include "evaluation/error_sums.h"
#include "evaluation/metric.h"

#include <math.h>
#include <string.h>

MLC_DISPATCH_F64(mlc_error_sums, mlc_error_sums);

/* The values of each side in a batch of several targets, which then stays in cache. */
enum { BLOCK_SIZE = 16384, FEWEST_ROWS = 16 };

/* Weighted sums over one target. The truth is measured from its first value, so that a constant has
 * no spread at all. */
typedef struct {
    mlc_total error, spread;
    double mean;
} sums;

typedef struct {
    mlc_comparison *comparison;
    mlc_error_form form;
    size_t width;              /* the targets that are taken at a time: one or all */
    double *rooms[MLC_SIDES];  /* [batch_rows][width] */
    double *origins, *results; /* [targets] and [3][width] */
    sums *targets;
    double weight; /* of the batches before this one */
} summing;

static mlc_block read_block(const summing *self, mlc_pair_side side, size_t first) {
    const mlc_comparison *comparison = self->comparison;
    if (self->width == 1)
        return (mlc_block){(void *)mlc_pairs_values(comparison, side, first), 1};
    const mlc_picks picks = comparison->batch.picks[side];
    mlc_block block = {self->rooms[side], self->width};
    if (!mlc_array_borrow(&block, &comparison->sides[side], picks, MLC_FLOAT64))
        mlc_array_read(block, &comparison->sides[side], picks, MLC_FLOAT64);
    return block;
}

static mlc_status explain_overflow(const mlc_comparison *comparison, size_t column,
                                   mlc_error *error) {
    MLC_TRY(mlc_pairs_check_finite(comparison, MLC_TRUTH, column, error));
    MLC_TRY(mlc_pairs_check_finite(comparison, MLC_PREDICTED, column, error));
    return MLC_FAIL(error, MLC_ERROR_DATA, "the sums over column %zu overflow", column);
}

/* Adds the batch to the sums of `width` targets. Spreads are merged by Chan's formula. */
static mlc_status add_batch(const summing *self, size_t first, mlc_error *error) {
    const mlc_compared_rows *batch = &self->comparison->batch;
    const mlc_error_block block = {.form = self->form,
                                   .truth = read_block(self, MLC_TRUTH, first),
                                   .predicted = read_block(self, MLC_PREDICTED, first),
                                   .rows = batch->count,
                                   .columns = self->width,
                                   .weights = batch->weights,
                                   .weight = batch->weight,
                                   .origins = self->origins + first,
                                   .errors = self->results,
                                   .means = self->results + self->width,
                                   .spreads = self->results + 2 * self->width};
    if (self->weight == 0)
        memcpy(self->origins + first, block.truth.data, self->width * sizeof *self->origins);
    mlc_error_sums_variants[mlc_isa()]->sum(&block);

    const double share = batch->weight / (self->weight + batch->weight);
    for (size_t j = 0; j < self->width; j++) {
        sums *target = &self->targets[first + j];
        const double step = block.means[j] - target->mean;
        mlc_total_add(&target->error, block.errors[j]);
        mlc_total_add(&target->spread, block.spreads[j] + step * step * self->weight * share);
        target->mean += step * share;
        if (!isfinite(target->error.sum) || !isfinite(target->spread.sum))
            return explain_overflow(self->comparison, first + j, error);
    }
    return MLC_OK;
}

/* *targets receives the sums of each. They are read in the order in which they lie in memory. */
static mlc_status add_up(sums **targets, mlc_comparison *comparison, mlc_error_form form,
                         mlc_error *error) {
    MLC_TRY(mlc_comparison_check_columns(comparison, error));
    const size_t count = comparison->targets;
    const size_t width = comparison->sides[MLC_TRUTH].strides[0] == 1 ? 1 : count;
    comparison->batch_rows =
        mlc_min(mlc_clamp(BLOCK_SIZE / width, FEWEST_ROWS, MLC_BATCH), comparison->data->count);
    mlc_arena *arena = &comparison->arena;
    summing self = {.comparison = comparison, .form = form, .width = width};
    for (size_t side = 0; side < MLC_SIDES; side++)
        self.rooms[side] = mlc_take(arena, comparison->batch_rows, width * sizeof(double));
    self.origins = mlc_take(arena, count, sizeof *self.origins);
    self.results = mlc_take(arena, 3 * width, sizeof *self.results);
    self.targets = *targets = mlc_take(arena, count, sizeof *self.targets);
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the metric");
    for (const mlc_compared_rows *batch = NULL; mlc_comparison_next(comparison, &batch);) {
        for (size_t first = 0; first < count; first += width)
            MLC_TRY(add_batch(&self, first, error));
        self.weight += batch->weight;
    }
    return mlc_comparison_status(comparison, error);
}

static mlc_status mean_error(double *value, mlc_comparison *comparison, mlc_error_form form,
                             bool rooted, mlc_error *error) {
    sums *targets;
    MLC_TRY(add_up(&targets, comparison, form, error));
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
    return mean_error(value, comparison, MLC_SQUARES, false, error);
}

static mlc_status rmse(double *value, const void *settings, mlc_comparison *comparison,
                       mlc_error *error) {
    (void)settings;
    return mean_error(value, comparison, MLC_SQUARES, true, error);
}

static mlc_status mae(double *value, const void *settings, mlc_comparison *comparison,
                      mlc_error *error) {
    (void)settings;
    return mean_error(value, comparison, MLC_MAGNITUDES, false, error);
}

static mlc_status r2(double *value, const void *settings, mlc_comparison *comparison,
                     mlc_error *error) {
    (void)settings;
    sums *targets;
    MLC_TRY(add_up(&targets, comparison, MLC_SQUARES_AND_SPREAD, error));
    double unexplained = 0;
    for (size_t j = 0; j < comparison->targets; j++) {
        const double missed = mlc_total_of(targets[j].error);
        const double spread = mlc_total_of(targets[j].spread);
        if (spread == 0)
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "r2 is undefined: column %zu of y does not vary in these rows; "
                            "mse and mae need no spread",
                            j);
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
