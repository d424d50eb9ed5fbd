/* Bias and variance by the bootstrap, about the main prediction of Domingos (2000). */
#include "data/deal.h"
#include "evaluation/jobs.h"
#include "evaluation/tables.h"
#include "models/targets.h"

#include <math.h>
#include <mlcore/selection.h>

/* One of the fits that run at the same time. */
typedef struct {
    mlc_array predicted; /* f64 [test rows][targets], or i64 labels */
    mlc_status status;
    mlc_error error;
} lane;

typedef struct {
    const mlc_model *model;
    mlc_watch *watch;
    mlc_selection options;
    mlc_arena arena;
    mlc_rows train, test;
    mlc_dataset *present; /* the test rows */
    mlc_classes classes;  /* of the training rows; none for a regressor */

    /* Whole groups are drawn if there are any. Otherwise rows are, within each class. */
    mlc_numbering strata;
    mlc_members members;
    bool is_grouped;

    lane *lanes;
    size_t rounds_done;
    /* [test rows][width]: the means of the predictions and the sums of their squared deviations;
     * or how often each class was predicted, and last any other label. */
    double *means, *squares, *votes;
    size_t width;
} estimate;

/* Lists the rows of one resample, unless `index` is NULL, and counts them. */
static size_t draw(const estimate *self, mlc_random random, size_t *index) {
    const size_t strata = mlc_max(self->strata.count, 1), *starts = self->members.starts;
    size_t count = 0;
    for (size_t k = 0; k < strata; k++) {
        const size_t s =
            self->is_grouped ? (size_t)(mlc_random_uniform(&random) * (double)strata) : k;
        const size_t size = starts[s + 1] - starts[s];
        for (size_t i = 0; index && i < size; i++) {
            const size_t pick =
                self->is_grouped ? i : (size_t)(mlc_random_uniform(&random) * (double)size);
            index[count + i] = mlc_rows_at(&self->train, self->members.list[starts[s] + pick]);
        }
        count += size;
    }
    return count;
}

static void fit_round(void *context, size_t index, size_t threads) {
    const estimate *self = context;
    lane *own = &self->lanes[index];
    const mlc_random random = mlc_random_stream((uint64_t)self->options.seed, MLC_FOR_SAMPLING,
                                                self->rounds_done + index);
    mlc_dataset *resample = NULL;
    mlc_model *fitted = NULL;
    own->status = mlc_dataset_begin_subset(&resample, self->train.data, draw(self, random, NULL),
                                           &own->error);
    if (!own->status) {
        draw(self, random, resample->index);
        own->status = mlc_fit_variant(&fitted, self->model, NULL, resample, threads, self->watch,
                                      &own->error);
    }
    if (!own->status)
        own->status =
            mlc_error_at(mlc_model_predict(fitted, self->present, &own->predicted, &own->error),
                         &own->error, "test");
    mlc_model_free(fitted);
    mlc_dataset_free(resample);
}

/* Adds one round, by Welford's update for quantities. */
static void record(estimate *self, const mlc_array *predicted) {
    const double *values = predicted->data, rounds = (double)++self->rounds_done;
    const int64_t *labels = predicted->data;
    for (size_t i = 0; self->votes && i < self->test.count; i++)
        self->votes[i * self->width + mlc_classes_place(&self->classes, labels[i])]++;
    for (size_t k = 0; !self->votes && k < self->test.count * self->width; k++) {
        const double step = values[k] - self->means[k];
        self->means[k] += step / rounds;
        self->squares[k] += step * (values[k] - self->means[k]);
    }
}

typedef struct {
    double loss, bias, variance;
} parts;

static parts parts_of_quantities(const estimate *self, size_t i) {
    parts row = {0};
    for (size_t j = 0; j < self->width; j++) {
        const double miss = self->means[i * self->width + j] -
                            mlc_array_get(&self->test.data->y, mlc_rows_at(&self->test, i), j);
        row.bias += miss * miss / (double)self->width;
        row.variance +=
            self->squares[i * self->width + j] / (double)(self->width * self->rounds_done);
    }
    row.loss = row.bias + row.variance;
    return row;
}

static parts parts_of_labels(const estimate *self, size_t i) {
    const double *votes = self->votes + i * self->width, rounds = (double)self->rounds_done;
    int64_t label = 0;
    mlc_array_get_label(&self->test.data->y, mlc_rows_at(&self->test, i), &label);
    const size_t truth = mlc_classes_place(&self->classes, label);
    const bool is_known = truth < self->classes.count;
    size_t commonest = 0;
    for (size_t c = 1; c < self->width; c++)
        commonest = votes[c] > votes[commonest] ? c : commonest;
    return (parts){is_known ? 1 - votes[truth] / rounds : 1, !is_known || commonest != truth,
                   1 - votes[commonest] / rounds};
}

static parts average(const estimate *self) {
    parts mean = {0};
    for (size_t i = 0; i < self->test.count; i++) {
        const parts row = self->votes ? parts_of_labels(self, i) : parts_of_quantities(self, i);
        const double share =
            mlc_rows_weight(&self->test, mlc_rows_at(&self->test, i)) / self->test.total_weight;
        mean.loss += share * row.loss;
        mean.bias += share * row.bias;
        mean.variance += share * row.variance;
    }
    return mean;
}

static mlc_status open_train(estimate *self, const mlc_dataset *data, mlc_error *error) {
    const mlc_model *model = self->model;
    mlc_reading reading;
    MLC_TRY(mlc_dataset_require_memory(data, "resampled", error));
    MLC_TRY(mlc_rows_present(&self->train, data, &self->arena, error));
    MLC_TRY(mlc_targets_read(&reading, model, model->settings.criterion, &self->train, false,
                             &self->arena, error));
    if (!reading.classes.count &&
        (model->settings.training.autoencoder || reading.criterion.loss->meaning != MLC_QUANTITIES))
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "bias and variance need a regressor, or a classifier of one column of "
                        "labels");
    if (reading.unrolls)
        return MLC_FAIL(
            error, MLC_ERROR_STATE,
            "bias and variance need one prediction a row, not one for each step or pixel");
    self->classes = reading.classes;
    self->is_grouped = data->groups.data;
    if (self->is_grouped || self->classes.count)
        MLC_TRY(mlc_number_rows(&self->strata, self->is_grouped ? &data->groups : &data->y,
                                self->is_grouped ? "the group" : "y",
                                mlc_rows_range(&self->train, 0, self->train.count), &self->arena,
                                error));
    if (self->is_grouped && self->strata.count < 2)
        return MLC_FAIL(error, MLC_ERROR_DATA, "whole groups are resampled, but there is only one");
    self->members = mlc_members_of(self->strata, self->train.count, &self->arena);
    return self->arena.failed ? MLC_OUT_OF_MEMORY(error, "the resamples") : MLC_OK;
}

static mlc_status open_test(estimate *self, const mlc_dataset *data, mlc_error *error) {
    mlc_rows *rows = &self->test;
    MLC_TRY(mlc_dataset_require_memory(data, "predicted", error));
    MLC_TRY(mlc_dataset_require_targets(data, error));
    if (data->targets != self->train.data->targets)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "y has %zu columns, but that of train has %zu",
                        data->targets, self->train.data->targets);
    MLC_TRY(mlc_rows_present(rows, data, &self->arena, error));
    MLC_TRY(mlc_dataset_begin_subset(&self->present, data, rows->count, error));
    for (size_t i = 0; i < rows->count; i++)
        self->present->index[i] = mlc_rows_at(rows, i);
    const mlc_source y = mlc_rows_source(rows, MLC_Y);
    return self->classes.count
               ? mlc_number_rows(&(mlc_numbering){0}, &data->y, "y",
                                 mlc_rows_range(rows, 0, rows->count), &self->arena, error)
               : mlc_rows_check(rows, &y, "y", (mlc_demand){MLC_FLOAT64, false}, 1, error);
}

static mlc_status plan(estimate *self, size_t lanes, mlc_error *error) {
    const size_t rows = self->test.count, targets = self->test.data->targets;
    self->width = self->classes.count ? self->classes.count + 1 : targets;
    if (self->classes.count) {
        self->votes = mlc_take(&self->arena, rows, self->width * sizeof(double));
    } else {
        self->means = mlc_take(&self->arena, rows, self->width * sizeof(double));
        self->squares = mlc_take(&self->arena, rows, self->width * sizeof(double));
    }
    self->lanes = mlc_take(&self->arena, lanes, sizeof *self->lanes);
    for (size_t k = 0; self->lanes && k < lanes; k++)
        self->lanes[k].predicted =
            mlc_array_of(mlc_take(&self->arena, rows, targets * sizeof(double)),
                         self->classes.count ? MLC_I64 : MLC_F64, 2,
                         (int64_t[]){(int64_t)rows, (int64_t)targets});
    return self->arena.failed ? MLC_OUT_OF_MEMORY(error, "the predictions") : MLC_OK;
}

static mlc_status run(estimate *self, parts *result, const mlc_dataset *train,
                      const mlc_dataset *test, mlc_error *error) {
    const size_t threads = mlc_model_threads(self->model), rounds = (size_t)self->options.rounds;
    MLC_TRY(open_train(self, train, error));
    MLC_TRY(mlc_error_at(open_test(self, test, error), error, "test"));
    MLC_TRY(plan(self, mlc_min(threads, rounds), error));
    while (self->rounds_done < rounds) {
        const size_t count = mlc_min(threads, rounds - self->rounds_done);
        mlc_run_jobs(count, threads, train, fit_round, self);
        for (const lane *done = self->lanes; done < self->lanes + count; done++) {
            if (done->status)
                return MLC_FAIL(error, done->status, "round %zu: %s", self->rounds_done,
                                done->error.message);
            record(self, &done->predicted);
        }
    }
    *result = average(self);
    return isfinite(result->loss) ? MLC_OK
                                  : MLC_FAIL(error, MLC_ERROR_DATA, "the squared error overflows");
}

mlc_status mlc_model_bias_variance(const mlc_model *model, const mlc_dataset *train,
                                   const mlc_dataset *test, const char *options, double *loss,
                                   double *bias, double *variance, mlc_error *error) {
    MLC_REQUIRE(model, error);
    MLC_REQUIRE(loss, error);
    MLC_REQUIRE(bias, error);
    MLC_REQUIRE(variance, error);
    mlc_watch watch = mlc_model_watch(model);
    estimate self = {.model = model, .watch = &watch};
    MLC_TRY(mlc_selection_read(&self.options, options, NULL, MLC_ROUNDS_TABLE, __func__, error));
    parts result = {0};
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = run(&self, &result, train, test, error);
    mlc_float_mode_leave(host);
    mlc_dataset_free(self.present);
    mlc_arena_free(&self.arena);
    MLC_TRY(status);
    *loss = result.loss;
    *bias = result.bias;
    *variance = result.variance;
    return MLC_OK;
}
