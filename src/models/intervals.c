/* Split-conformal prediction intervals (Papadopoulos et al., 2002). Among n calibration rows and
 * one new row from the same source, the new row's error is as likely to hold any rank. So the
 * ceil(coverage (n + 1))-th smallest of the n absolute errors bounds it with at least that chance.
 */
#include "base/sort.h"
#include "kernels/lapack.h"
#include "models/targets.h"

#include <math.h>

static mlc_status require_regressor(const mlc_model *model, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    if (model->learner->criterion.loss->meaning != MLC_QUANTITIES || model->learner->is_autoencoder)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "intervals are for a model that predicts the quantities in y");
    if (mlc_learner_unrolls(model->learner))
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "intervals need one prediction a row, not one for each step or pixel; "
                        "loss=quantile can bound those");
    return MLC_OK;
}

/* predictions[rows][outputs] */
static mlc_status predict_rows(const mlc_model *model, const mlc_rows *rows, double *predictions,
                               mlc_error *error) {
    mlc_dataset *present;
    MLC_TRY(mlc_dataset_pick(&present, rows->data, mlc_rows_range(rows, 0, rows->count), error));
    const mlc_array output =
        mlc_matrix_f64(predictions, (int64_t)rows->count, (int64_t)rows->data->targets);
    const mlc_status status = mlc_model_predict(model, present, &output, error);
    mlc_dataset_free(present);
    return status;
}

/* For each output the calibration holds the errors, ascending, and then their ranks: the weight of
 * the rows up to and including each. */
static mlc_status calibrate(mlc_model *model, const mlc_dataset *data, mlc_arena *arena,
                            mlc_error *error) {
    mlc_rows rows;
    MLC_TRY(mlc_rows_present(&rows, data, arena, error));
    MLC_TRY(mlc_targets_guard(&rows, model->learner, mlc_model_threads(model), arena, error));
    const size_t size = mlc_product(rows.count, data->targets);
    double *predictions = mlc_take_doubles(arena, size);
    double *scratch = mlc_take_doubles(arena, 2 * rows.count);
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the calibration");
    MLC_TRY(predict_rows(model, &rows, predictions, error));

    mlc_store *store = &model->learner->stores[MLC_CALIBRATION];
    MLC_TRY(mlc_store_make(store, 2 * size, error));
    for (size_t j = 0; j < data->targets; j++) {
        double *errors = store->values + 2 * j * rows.count, *ranks = errors + rows.count;
        for (size_t i = 0; i < rows.count; i++) {
            const size_t row = mlc_rows_at(&rows, i);
            errors[i] = fabs(mlc_array_get(&data->y, row, j) - predictions[i * data->targets + j]);
            ranks[i] = mlc_rows_weight(&rows, row);
        }
        mlc_sort(errors, ranks, rows.count, scratch);
        for (size_t i = 1; i < rows.count; i++)
            ranks[i] += ranks[i - 1];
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

/* The first of ranks[count] to reach the one that `coverage` calls for, or `count`. The rank is
 * eased by a rounding, so that 0.9 of 10 is 9. */
static size_t place_for(const double *ranks, size_t count, double coverage) {
    const double wanted = coverage * (ranks[count - 1] + 1) * (1 - 0x1p-50);
    size_t low = 0;
    for (size_t high = count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (ranks[middle] < wanted)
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
    mlc_array low, high;
    if (!(coverage > 0 && coverage < 1))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "coverage is %g; expected a share between 0 and 1, such as 0.9", coverage);
    if (!count)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "the model is not calibrated for its present weights: call "
                        "mlc_model_calibrate with rows that it was not fitted to");
    const double *errors = store->values, *ranks = errors + count;
    if (place_for(ranks, count, coverage) == count)
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "coverage %g needs at least %.0f calibration rows, but they weighed %g",
                        coverage, ceil(coverage / (1 - coverage) - 1e-9), ranks[count - 1]);
    MLC_TRY(mlc_array_expect_floats(&low, lower, "lower", data->count, outputs, error));
    MLC_TRY(mlc_array_expect_floats(&high, upper, "upper", data->count, outputs, error));
    MLC_TRY(mlc_model_predict(model, data, lower, error));
    for (size_t j = 0; j < outputs; j++, errors += 2 * count) {
        const double reach = errors[mlc_min(place_for(errors + count, count, coverage), count - 1)];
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
