/* Scoring a model: predicting what a metric needs. */
#include "evaluation/metric.h"
#include "models/decoding.h"
#include "models/targets.h"
#include "models/unroll.h"

#include <string.h>

static const char *default_for(const mlc_loss *loss, bool is_autoencoder) {
    return is_autoencoder || loss->meaning == MLC_CLUSTERS ? "loss"
           : loss->meaning == MLC_QUANTITIES               ? "r2"
           : loss->meaning == MLC_SPELLING                 ? "label_error_rate"
                                                           : "accuracy";
}

mlc_status mlc_metric_default(const char **metric, const mlc_model *model, const mlc_dataset *data,
                              mlc_error *error) {
    mlc_arena arena = {0};
    mlc_rows rows;
    mlc_reading reading;
    mlc_status status = mlc_rows_present(&rows, data, &arena, error);
    if (!status)
        status = mlc_targets_read(&reading, model, model->settings.criterion, &rows, true, &arena,
                                  error);
    if (!status)
        *metric = default_for(reading.criterion.loss, model->settings.training.autoencoder);
    mlc_arena_free(&arena);
    return status;
}

static mlc_status check_suits(const mlc_metric_type *type, const mlc_learner *learner,
                              mlc_error *error) {
    if (!mlc_learner_takes_targets(learner))
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "%s needs a model that predicts targets; score this one by \"loss\"",
                        type->component.name);
    if (mlc_learner_spells(learner) && type->need != MLC_NEEDS_SEQUENCES)
        return MLC_FAIL(
            error, MLC_ERROR_STATE,
            "%s cannot score a model with loss=ctc; label_error_rate, edit_distance and loss can",
            type->component.name);
    if (!mlc_learner_spells(learner) && type->need == MLC_NEEDS_SEQUENCES)
        return MLC_FAIL(error, MLC_ERROR_STATE, "%s needs a network with loss=ctc",
                        type->component.name);
    if (type->need != MLC_NEEDS_VALUES && learner->criterion.loss->meaning == MLC_QUANTITIES)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "%s needs a classifier, but the model predicts quantities; score it by "
                        "r2, mse, rmse or mae",
                        type->component.name);
    return MLC_OK;
}

/* Rows are ranked best by margins, which do not saturate as probabilities do. But of more than two
 * classes, only the probabilities can be compared from row to row. */
static bool takes_probabilities(mlc_need need, const mlc_learner *learner) {
    return need == MLC_NEEDS_PROBABILITIES ||
           (need == MLC_NEEDS_SCORES && learner->criterion.loss->link &&
            learner->classes.count > 2);
}

/* Moves the predictions for real steps together, and returns how many those are. */
static size_t drop_padding(double *values, const mlc_rows *rows, size_t positions, size_t columns) {
    size_t count = 0;
    for (size_t i = 0; i < rows->count; i++) {
        const mlc_range span = rows->spans[mlc_rows_at(rows, i)];
        memmove(values + count * columns, values + i * positions * columns,
                (span.end - span.begin) * columns * sizeof *values);
        count += span.end - span.begin;
    }
    return count;
}

/* *output gets a row for each of mlc_rows_of_targets(rows). */
static mlc_status predict(mlc_array *output, mlc_need need, const mlc_model *model,
                          const mlc_rows *rows, mlc_arena *arena, mlc_error *error) {
    const mlc_dataset *data = rows->data;
    const size_t positions = data->targets / mlc_rows_of_targets(rows)->data->targets;
    const size_t classes = model->learner->classes.count;
    const bool by_probabilities = takes_probabilities(need, model->learner);
    const bool by_labels = classes && (need == MLC_NEEDS_VALUES || need == MLC_NEEDS_LABELS);
    const size_t columns = by_labels                     ? 1
                           : by_probabilities && classes ? classes
                                                         : (size_t)mlc_model_outputs(model);
    double *values = mlc_take(arena, data->count, positions * columns * sizeof *values);
    if (!values)
        return MLC_OUT_OF_MEMORY(error, "the predictions");
    const mlc_type type = by_labels ? MLC_I64 : MLC_F64;
    *output = mlc_array_of(values, type, 2,
                           (int64_t[]){(int64_t)data->count, (int64_t)(positions * columns)});
    const bool by_scores = need == MLC_NEEDS_SCORES && !by_probabilities;
    MLC_TRY((by_probabilities ? mlc_model_predict_proba
             : by_scores      ? mlc_model_predict_scores
                              : mlc_model_predict)(model, data, output, error));
    const size_t count = rows->steps ? drop_padding(values, rows, positions, columns) : data->count;
    *output = mlc_array_of(values, type, 2, (int64_t[]){(int64_t)count, (int64_t)columns});
    if (by_scores && classes == 2 && columns == 2) {
        for (size_t i = 0; i < count; i++)
            values[i] = values[2 * i + 1] - values[2 * i];
        *output = mlc_vector_f64(values, (int64_t)count);
    }
    return MLC_OK;
}

/* Leaves *present NULL if every row has weight. */
static mlc_status find_present(mlc_dataset **present, const mlc_dataset *data, mlc_arena *arena,
                               mlc_error *error) {
    mlc_rows rows;
    MLC_TRY(mlc_rows_present(&rows, data, arena, error));
    return rows.count == data->count
               ? MLC_OK
               : mlc_dataset_pick(present, data, mlc_rows_range(&rows, 0, rows.count), error);
}

static mlc_status decode_and_compare(double *score, const mlc_scorer *scorer,
                                     const mlc_model *model, const mlc_dataset *data,
                                     mlc_arena *arena, mlc_error *error) {
    size_t room;
    MLC_TRY(mlc_decoding_room(&room, model, data, error));
    const int64_t rows = (int64_t)data->count;
    const mlc_sequences decoded = {
        mlc_matrix_i64(mlc_take(arena, data->count, room * sizeof(int64_t)), rows, (int64_t)room),
        mlc_matrix_i64(mlc_take(arena, data->count, sizeof(int64_t)), rows, 1), "the prediction"};
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the predictions");
    const mlc_decoding *decoding = (const void *)&scorer->settings;
    MLC_TRY(mlc_decode_rows(&decoded, model, data, *decoding, error));
    return mlc_scorer_compare_sequences(score, scorer, data, &decoded.labels, &decoded.lengths,
                                        error);
}

static mlc_status predict_and_compare(double *score, const mlc_scorer *scorer,
                                      const mlc_model *model, const mlc_dataset *data,
                                      mlc_arena *arena, mlc_error *error) {
    const mlc_classes known = model->learner->classes;
    const mlc_array classes = mlc_vector_i64(known.labels, (int64_t)known.count);
    const mlc_need need = scorer->type->need;
    const mlc_array *listed = known.count && need != MLC_NEEDS_VALUES ? &classes : NULL;
    mlc_rows rows = mlc_rows_all(data);
    if (mlc_learner_unrolls(model->learner)) {
        MLC_TRY(mlc_learner_check_shape(model->learner, &rows, error));
        MLC_TRY(mlc_rows_select(&rows, data, arena, error));
        MLC_TRY(mlc_rows_unroll(&rows, model->learner, arena, error));
    }
    mlc_array predicted;
    MLC_TRY(predict(&predicted, need, model, &rows, arena, error));
    if (!rows.steps)
        return mlc_scorer_compare(score, scorer, data, &predicted, listed, error);
    return mlc_error_at(
        mlc_scorer_compare(score, scorer, rows.steps->data, &predicted, listed, error), error,
        "with each real step as a row");
}

mlc_status mlc_scorer_score(double *score, const mlc_scorer *scorer, const mlc_model *model,
                            const mlc_dataset *data, mlc_error *error) {
    if (scorer->type->need == MLC_NEEDS_MODEL)
        return mlc_model_loss(model, data, score, error);
    MLC_TRY(mlc_model_check_built(model, error));
    MLC_TRY(check_suits(scorer->type, model->learner, error));
    MLC_TRY(mlc_dataset_require_memory(data, "scored by any metric but loss", error));
    MLC_TRY(mlc_dataset_require_targets(data, error));
    if (!mlc_learner_spells(model->learner))
        MLC_TRY(mlc_dataset_refuse_target_lengths(data, error));
    MLC_TRY(mlc_names_match(data->class_names, model->learner->class_names, "class", error));
    mlc_arena arena = {0};
    mlc_dataset *present = NULL;
    const mlc_float_mode host = mlc_float_mode_enter();
    mlc_status status = find_present(&present, data, &arena, error);
    if (!status)
        status = (mlc_learner_spells(model->learner) ? decode_and_compare : predict_and_compare)(
            score, scorer, model, present ? present : data, &arena, error);
    mlc_float_mode_leave(host);
    mlc_dataset_free(present);
    mlc_arena_free(&arena);
    return status;
}

mlc_status mlc_model_score(const mlc_model *model, const mlc_dataset *rows, const char *metric,
                           double *score, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    MLC_REQUIRE(score, error);
    const mlc_learner *learner = model->learner;
    mlc_scorer scorer;
    MLC_TRY(mlc_scorer_read(
        &scorer, metric ? metric : default_for(learner->criterion.loss, learner->is_autoencoder),
        error));
    return mlc_scorer_score(score, &scorer, model, rows, error);
}
