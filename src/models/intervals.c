/* Split-conformal prediction intervals (Papadopoulos et al., 2002). Among n calibration rows and
 * one new row from the same source, the new row's error is as likely to hold any rank. So the
 * ceil(coverage (n + 1))-th smallest of the n absolute errors bounds it with that chance or more.
 */
#include "kernels/lapack.h"
#include "models/targets.h"

#include <math.h>
#include <stdlib.h>

/* The calibration is mark[outputs][rows], each run ascending. */
typedef struct {
    double error;
    double rank; /* the weight of the rows up to and including this one */
} mark;

static mlc_status require_regressor(const mlc_model *model, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    if (model->learner->criterion.loss->meaning != MLC_QUANTITIES || model->learner->is_autoencoder)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "intervals are for a model that predicts the quantities in y");
    return MLC_OK;
}

static int by_error(const void *a, const void *b) {
    const double first = ((const mark *)a)->error, second = ((const mark *)b)->error;
    return (first > second) - (first < second);
}

/* predictions[rows][outputs] */
static mlc_status predict_rows(const mlc_model *model, const mlc_rows *rows, double *predictions,
                               mlc_error *error) {
    mlc_dataset *present;
    MLC_TRY(mlc_dataset_begin_subset(&present, rows->data, rows->count, error));
    for (size_t i = 0; i < rows->count; i++)
        present->index[i] = mlc_rows_at(rows, i);
    const mlc_array output =
        mlc_matrix_f64(predictions, (int64_t)rows->count, (int64_t)rows->data->targets);
    const mlc_status status = mlc_model_predict(model, present, &output, error);
    mlc_dataset_free(present);
    return status;
}

static mlc_status calibrate(mlc_model *model, const mlc_dataset *data, mlc_arena *arena,
                            mlc_error *error) {
    mlc_rows rows;
    MLC_TRY(mlc_rows_present(&rows, data, arena, error));
    MLC_TRY(mlc_targets_guard(&rows, model->learner, mlc_model_threads(model), arena, error));
    const size_t size = mlc_product(rows.count, data->targets);
    double *predictions = mlc_take_doubles(arena, size);
    if (!predictions)
        return MLC_OUT_OF_MEMORY(error, "the calibration");
    MLC_TRY(predict_rows(model, &rows, predictions, error));

    mlc_store *store = &model->learner->stores[MLC_CALIBRATION];
    MLC_TRY(mlc_store_make(store, 2 * size, error));
    for (size_t j = 0; j < data->targets; j++) {
        mark *marks = (mark *)store->values + j * rows.count;
        for (size_t i = 0; i < rows.count; i++) {
            const size_t row = mlc_rows_at(&rows, i);
            marks[i] =
                (mark){fabs(mlc_array_get(&data->y, row, j) - predictions[i * data->targets + j]),
                       mlc_rows_weight(&rows, row)};
        }
        qsort(marks, rows.count, sizeof *marks, by_error);
        for (size_t i = 1; i < rows.count; i++)
            marks[i].rank += marks[i - 1].rank;
    }
    return MLC_OK;
}

mlc_status mlc_model_calibrate(mlc_model *model, const mlc_dataset *rows, mlc_error *error) {
    MLC_TRY(mlc_model_check_changeable(model, error));
    MLC_TRY(require_regressor(model, error));
    MLC_TRY(mlc_dataset_require_memory(rows, "used for calibration", error));
    mlc_arena arena = {0};
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = calibrate(model, rows, &arena, error);
    mlc_float_mode_leave(host);
    mlc_arena_free(&arena);
    return status;
}

/* The first of marks[count] to reach the rank that `coverage` calls for, or `count`. The rank is
 * eased by a rounding, so that 0.9 of 10 is 9. */
static size_t place_for(const mark *marks, size_t count, double coverage) {
    const double wanted = coverage * (marks[count - 1].rank + 1) * (1 - 0x1p-50);
    size_t low = 0;
    for (size_t high = count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (marks[middle].rank < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static mlc_status predict_interval(const mlc_model *model, const mlc_dataset *data, double coverage,
                                   const mlc_array *lower, const mlc_array *upper,
                                   mlc_error *error) {
    const mlc_store *store = &model->learner->stores[MLC_CALIBRATION];
    const size_t outputs = mlc_graph_outputs(&model->learner->graph);
    const size_t count = store->count / 2 / outputs;
    const mark *marks = (const mark *)store->values;
    mlc_array low, high;
    if (!(coverage > 0 && coverage < 1))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "coverage is %g; expected a share between 0 and 1, such as 0.9", coverage);
    if (!count)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "the model is not calibrated for its present weights: call "
                        "mlc_model_calibrate with rows that it was not fitted to");
    if (place_for(marks, count, coverage) == count)
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "coverage %g needs at least %.0f calibration rows, but they weighed %g",
                        coverage, ceil(coverage / (1 - coverage) - 1e-9), marks[count - 1].rank);
    MLC_TRY(mlc_array_expect_floats(&low, lower, "lower", data->count, outputs, error));
    MLC_TRY(mlc_array_expect_floats(&high, upper, "upper", data->count, outputs, error));
    MLC_TRY(mlc_model_predict(model, data, lower, error));
    for (size_t j = 0; j < outputs; j++, marks += count) {
        const double reach = marks[mlc_min(place_for(marks, count, coverage), count - 1)].error;
        for (size_t i = 0; i < data->count; i++) {
            const double middle = mlc_array_get(&low, i, j);
            mlc_array_set(&low, i, j, middle - reach);
            mlc_array_set(&high, i, j, middle + reach);
        }
    }
    return MLC_OK;
}

mlc_status mlc_model_predict_interval(const mlc_model *model, const mlc_dataset *rows,
                                      double coverage, const mlc_array *lower,
                                      const mlc_array *upper, mlc_error *error) {
    MLC_TRY(require_regressor(model, error));
    MLC_TRY(mlc_dataset_require_memory(rows, "predicted", error));
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = predict_interval(model, rows, coverage, lower, upper, error);
    mlc_float_mode_leave(host);
    return status;
}
