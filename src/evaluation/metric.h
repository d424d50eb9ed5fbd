/* What a metric is, and scoring by one. To add a metric, list its descriptor in metric.c. */
#pragma once

#include "base/options.h"
#include "evaluation/comparison.h"

#include <mlcore/metrics.h>

/* What a metric compares with the truth. */
typedef enum {
    MLC_NEEDS_VALUES,
    MLC_NEEDS_SEQUENCES, /* of labels; its settings are an mlc_decoding */
    MLC_NEEDS_LABELS,
    MLC_NEEDS_PROBABILITIES,
    MLC_NEEDS_SCORES, /* or probabilities */
    MLC_NEEDS_MODEL   /* nothing: it is the model's own loss, and has no `measure` */
} mlc_need;

typedef struct {
    mlc_component component;
    mlc_need need;
    bool higher_is_better;
    /* Optional: refuses options that do not go together. */
    mlc_status (*check)(const void *settings, mlc_error *error);
    mlc_status (*measure)(double *value, const void *settings, mlc_comparison *comparison,
                          mlc_error *error);
} mlc_metric_type;

extern const mlc_component *const mlc_metrics[];

/* A metric with its options, which borrow the text that they were read from. Threads may share it.
 */
typedef struct {
    const mlc_metric_type *type;
    mlc_settings settings;
} mlc_scorer;

/* Reads "name key=value ...". */
mlc_status mlc_scorer_read(mlc_scorer *scorer, const char *metric, mlc_error *error);

/* The name of the default metric for the model that a fit to `data`, in memory, would give. */
mlc_status mlc_metric_default(const char **metric, const mlc_model *model, const mlc_dataset *data,
                              mlc_error *error);

/* As mlc_model_score. */
mlc_status mlc_scorer_score(double *score, const mlc_scorer *scorer, const mlc_model *model,
                            const mlc_dataset *data, mlc_error *error);

/* As mlc_metric, with the targets and weights of `data`, whose i-th row goes with row i of
 * `predicted`. */
mlc_status mlc_scorer_compare(double *score, const mlc_scorer *scorer, const mlc_dataset *data,
                              const mlc_array *predicted, const mlc_array *classes,
                              mlc_error *error);

/* The same for sequences of labels. */
mlc_status mlc_scorer_compare_sequences(double *score, const mlc_scorer *scorer,
                                        const mlc_dataset *data, const mlc_array *predicted,
                                        const mlc_array *lengths, mlc_error *error);
