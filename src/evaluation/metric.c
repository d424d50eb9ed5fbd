/* The list of metrics, and comparing arrays of predictions with the truth. */
#include "evaluation/metric.h"

#include "base/float_mode.h"
#include "models/decoding.h"

#include <math.h>
#include <string.h>

extern const mlc_metric_type mlc_metric_mse, mlc_metric_rmse, mlc_metric_mae, mlc_metric_r2,
    mlc_metric_accuracy, mlc_metric_precision, mlc_metric_recall, mlc_metric_f1,
    mlc_metric_log_loss, mlc_metric_roc_auc, mlc_metric_edit_distance, mlc_metric_label_error_rate;

static const mlc_metric_type loss = {
    .component = {"loss", "The model's own mean loss, without penalties.", NULL},
    .need = MLC_NEEDS_MODEL,
};

const mlc_component *const mlc_metrics[] = {
    &mlc_metric_mse.component,
    &mlc_metric_rmse.component,
    &mlc_metric_mae.component,
    &mlc_metric_r2.component,
    &mlc_metric_accuracy.component,
    &mlc_metric_precision.component,
    &mlc_metric_recall.component,
    &mlc_metric_f1.component,
    &mlc_metric_log_loss.component,
    &mlc_metric_roc_auc.component,
    &mlc_metric_edit_distance.component,
    &mlc_metric_label_error_rate.component,
    &loss.component,
    NULL,
};

mlc_status mlc_scorer_read(mlc_scorer *scorer, const char *metric, mlc_error *error) {
    static const char spaces[] = " \t\r\n";
    metric += strspn(metric, spaces);
    const mlc_text name = {metric, strcspn(metric, spaces)};
    mlc_options options;
    const mlc_component *chosen;
    MLC_TRY(mlc_options_parse(&options, metric + name.length, NULL, error));
    MLC_TRY(mlc_options_choose(&options, "metric", name, mlc_metrics, &chosen, &scorer->settings,
                               error));
    MLC_TRY(mlc_options_finish(&options, error));
    scorer->type = (const mlc_metric_type *)chosen;
    return scorer->type->check ? scorer->type->check(&scorer->settings, error) : MLC_OK;
}

static mlc_status measure(double *score, const mlc_scorer *scorer, mlc_comparison *comparison,
                          mlc_error *error) {
    double value;
    MLC_TRY(scorer->type->measure(&value, &scorer->settings, comparison, error));
    if (!isfinite(value))
        return MLC_FAIL(error, MLC_ERROR_DATA, "%s overflows", scorer->type->component.name);
    *score = value;
    return MLC_OK;
}

static mlc_status compare(double *score, const mlc_scorer *scorer, const mlc_dataset *data,
                          const mlc_array *predicted, const mlc_array *lengths,
                          const mlc_array *classes, mlc_error *error) {
    if (scorer->type->need == MLC_NEEDS_MODEL)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "the metric loss needs a model: mlc_model_score");
    if (scorer->type->need < MLC_NEEDS_LABELS && classes)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "%s compares %s; `classes` must be NULL",
                        scorer->type->component.name,
                        scorer->type->need == MLC_NEEDS_VALUES ? "quantities" : "sequences");
    mlc_comparison comparison;
    const mlc_float_mode host = mlc_float_mode_enter();
    mlc_status status = mlc_comparison_open(&comparison, data, predicted, classes, error);
    if (!status && lengths)
        status = mlc_array_expect(&comparison.lengths[MLC_PREDICTED], lengths, "predicted_lengths",
                                  data->count, 1, error);
    if (!status)
        status = measure(score, scorer, &comparison, error);
    mlc_float_mode_leave(host);
    mlc_arena_free(&comparison.arena);
    return status;
}

mlc_status mlc_scorer_compare(double *score, const mlc_scorer *scorer, const mlc_dataset *data,
                              const mlc_array *predicted, const mlc_array *classes,
                              mlc_error *error) {
    return compare(score, scorer, data, predicted, NULL, classes, error);
}

mlc_status mlc_scorer_compare_sequences(double *score, const mlc_scorer *scorer,
                                        const mlc_dataset *data, const mlc_array *predicted,
                                        const mlc_array *lengths, mlc_error *error) {
    return compare(score, scorer, data, predicted, lengths, NULL, error);
}

/* For predictions that are at hand. */
static mlc_status read_metric(mlc_scorer *scorer, const char *metric, mlc_error *error) {
    MLC_TRY(mlc_scorer_read(scorer, metric, error));
    const mlc_decoding *decoding = (const void *)&scorer->settings;
    if (scorer->type->need == MLC_NEEDS_SEQUENCES && decoding->beam > 1)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "option beam has no effect on sequences that are already decoded");
    return MLC_OK;
}

/* Fills in what a comparison reads of a dataset, which needs no freeing. */
static mlc_status view_truth(mlc_dataset *data, const mlc_array *truth, const mlc_array *weights,
                             mlc_error *error) {
    MLC_TRY(mlc_array_check(truth, "truth", error));
    const size_t rows = (size_t)truth->shape[0];
    *data = (mlc_dataset){.y = mlc_array_as_rows(truth),
                          .rows = rows,
                          .targets = mlc_array_row_shape(truth).size,
                          .count = rows};
    return mlc_dataset_set_weights(data, weights, error);
}

mlc_status mlc_metric(double *value, const char *metric, const mlc_array *truth,
                      const mlc_array *predicted, const mlc_array *weights,
                      const mlc_array *classes, mlc_error *error) {
    MLC_REQUIRE(value, error);
    MLC_REQUIRE(metric, error);
    mlc_scorer scorer;
    mlc_dataset data;
    MLC_TRY(read_metric(&scorer, metric, error));
    MLC_TRY(view_truth(&data, truth, weights, error));
    return mlc_scorer_compare(value, &scorer, &data, predicted, classes, error);
}

mlc_status mlc_sequence_metric(double *value, const char *metric, const mlc_array *truth,
                               const mlc_array *truth_lengths, const mlc_array *predicted,
                               const mlc_array *predicted_lengths, const mlc_array *weights,
                               mlc_error *error) {
    MLC_REQUIRE(value, error);
    MLC_REQUIRE(metric, error);
    mlc_scorer scorer;
    mlc_dataset data;
    MLC_TRY(read_metric(&scorer, metric, error));
    if (scorer.type->need != MLC_NEEDS_SEQUENCES)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "%s does not compare sequences; edit_distance and label_error_rate do",
                        scorer.type->component.name);
    MLC_TRY(view_truth(&data, truth, weights, error));
    MLC_TRY(mlc_dataset_set_target_lengths(&data, truth_lengths, error));
    return compare(value, &scorer, &data, predicted, predicted_lengths, NULL, error);
}

/* cells: [listed][listed] */
static mlc_status count_pairs(double *cells, mlc_comparison *comparison, mlc_error *error) {
    const size_t classes = comparison->listed;
    for (const mlc_compared_rows *batch = NULL; mlc_comparison_next(comparison, &batch);) {
        const uint32_t *truth, *predicted;
        MLC_TRY(mlc_pairs_classes(&truth, comparison, MLC_TRUTH, error));
        MLC_TRY(mlc_pairs_classes(&predicted, comparison, MLC_PREDICTED, error));
        for (size_t i = 0; i < batch->count; i++) {
            if (mlc_max(truth[i], predicted[i]) >= classes)
                return mlc_pairs_refuse(comparison, truth[i] < classes ? MLC_PREDICTED : MLC_TRUTH,
                                        i, 0, "one of `classes`", error);
            cells[truth[i] * classes + predicted[i]] += batch->weights[i];
        }
    }
    return mlc_comparison_status(comparison, error);
}

static mlc_status tabulate(const mlc_array *output, mlc_comparison *comparison, mlc_error *error) {
    if (comparison->targets > 1)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "y has %zu columns; expected one of labels, or one-hot rows with `classes`",
                        comparison->targets);
    MLC_TRY(mlc_comparison_check_columns(comparison, error));
    MLC_TRY(mlc_comparison_list_classes(comparison, MLC_PREDICTED, error));
    const size_t classes = comparison->listed;
    mlc_array matrix;
    MLC_TRY(mlc_array_expect(&matrix, output, "output", classes, classes, error));
    if (matrix.type != MLC_F64 && (matrix.type != MLC_I64 || comparison->data->weights.data))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "output must be of type f64, or without weights i64");
    double *cells = mlc_take(&comparison->arena, classes * classes, sizeof *cells);
    if (!cells)
        return MLC_OUT_OF_MEMORY(error, "the confusion matrix");
    MLC_TRY(count_pairs(cells, comparison, error));
    for (size_t i = 0; i < classes; i++)
        for (size_t j = 0; j < classes; j++)
            mlc_array_set(&matrix, i, j, cells[i * classes + j]);
    return MLC_OK;
}

mlc_status mlc_confusion_matrix(const mlc_array *output, const mlc_array *truth,
                                const mlc_array *predicted, const mlc_array *weights,
                                const mlc_array *classes, mlc_error *error) {
    mlc_dataset data;
    MLC_TRY(view_truth(&data, truth, weights, error));
    mlc_comparison comparison;
    const mlc_float_mode host = mlc_float_mode_enter();
    mlc_status status = mlc_comparison_open(&comparison, &data, predicted, classes, error);
    if (!status)
        status = tabulate(output, &comparison, error);
    mlc_float_mode_leave(host);
    mlc_arena_free(&comparison.arena);
    return status;
}
