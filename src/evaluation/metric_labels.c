/* Metrics of predicted labels. Each of several yes/no targets counts as a class. */
#include "evaluation/metric.h"

typedef enum { AUTO, BINARY, MACRO, MICRO, WEIGHTED } averaging;

typedef struct {
    int average;
    mlc_text positive;
} settings;

static const mlc_option options[] = {
    MLC_CHOICE(settings, average, "auto", "auto binary macro micro weighted",
               "Takes the positive class alone, the mean over classes, their pooled counts, or "
               "the mean by their true weight. auto is binary for two classes, and else macro."),
    MLC_TEXT(settings, positive, "auto",
             "The label of the class that binary takes. auto is the larger of two."),
    {0},
};

static mlc_status check(const void *raw, mlc_error *error) {
    const settings *chosen = raw;
    int64_t label;
    if (mlc_text_is(chosen->positive, "auto"))
        return MLC_OK;
    if (!mlc_parse_integer(chosen->positive, &label))
        return MLC_FAIL(error, MLC_ERROR_OPTION, "positive=%.*s: expected a whole number or auto",
                        MLC_SHOW(chosen->positive));
    if (chosen->average > BINARY)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "option positive has no effect unless average=binary");
    return MLC_OK;
}

static mlc_status read_labels(const int64_t *labels[MLC_SIDES], const mlc_comparison *comparison,
                              size_t column, mlc_error *error) {
    MLC_TRY(mlc_pairs_labels(&labels[MLC_TRUTH], comparison, MLC_TRUTH, column, error));
    return mlc_pairs_labels(&labels[MLC_PREDICTED], comparison, MLC_PREDICTED, column, error);
}

static mlc_status accuracy(double *value, const void *raw, mlc_comparison *comparison,
                           mlc_error *error) {
    (void)raw;
    MLC_TRY(mlc_comparison_check_columns(comparison, error));
    mlc_total total = {0};
    for (const mlc_compared_rows *batch = NULL; mlc_comparison_next(comparison, &batch);) {
        const size_t count = batch->count;
        uint64_t differing[MLC_BATCH] = {0};
        for (size_t j = 0; j < comparison->targets; j++) {
            const int64_t *labels[MLC_SIDES];
            MLC_TRY(read_labels(labels, comparison, j, error));
            for (size_t i = 0; i < count; i++)
                differing[i] |= (uint64_t)(labels[MLC_TRUTH][i] ^ labels[MLC_PREDICTED][i]);
        }
        double is_right[MLC_BATCH];
        for (size_t i = 0; i < count; i++) /* only zero borrows a top bit; no branch is needed */
            is_right[i] = (int32_t)((~differing[i] & (differing[i] - 1)) >> 63);
        mlc_total_add(&total, mlc_pairs_sum(batch, is_right));
    }
    *value = mlc_comparison_mean(comparison, total);
    return mlc_comparison_status(comparison, error);
}

/* The weights of the rows that are of a class, that are predicted to be, and that are both. */
typedef struct {
    double actual, predicted, both;
} tally;

static mlc_status tally_classes(tally *tallies, mlc_comparison *comparison, mlc_error *error) {
    const mlc_compared_rows *batch = &comparison->batch;
    const uint32_t *truth, *predicted;
    MLC_TRY(mlc_pairs_classes(&truth, comparison, MLC_TRUTH, error));
    MLC_TRY(mlc_pairs_classes(&predicted, comparison, MLC_PREDICTED, error));
    for (size_t i = 0; i < batch->count; i++) {
        const double weight = batch->weights[i];
        tallies[truth[i]].actual += weight;
        tallies[truth[i]].both += weight * (truth[i] == predicted[i]);
        tallies[predicted[i]].predicted += weight;
    }
    return MLC_OK;
}

static mlc_status tally_answers(tally *tallies, mlc_comparison *comparison, mlc_error *error) {
    const mlc_compared_rows *batch = &comparison->batch;
    for (size_t j = 0; j < comparison->targets; j++) {
        const int64_t *labels[MLC_SIDES];
        MLC_TRY(read_labels(labels, comparison, j, error));
        tally sum = tallies[j];
        for (size_t i = 0; i < batch->count; i++) {
            const double truth = (double)labels[MLC_TRUTH][i];
            const double predicted = batch->weights[i] * (double)labels[MLC_PREDICTED][i];
            sum.actual += batch->weights[i] * truth;
            sum.predicted += predicted;
            sum.both += predicted * truth;
        }
        tallies[j] = sum;
    }
    return MLC_OK;
}

/* Precision, recall and F1 are all both / (share * actual + (1 - share) * predicted). */
static double whole_of(tally class, double share) {
    return share * class.actual + (1 - share) * class.predicted;
}

static double ratio_of(tally class, double share) {
    return class.both > 0 ? class.both / whole_of(class, share) : 0;
}

/* The classes that settle `auto`: those listed, so that all folds measure the same thing. */
static size_t deciding_classes(const mlc_comparison *comparison) {
    return comparison->listed ? comparison->listed : comparison->classes.count;
}

static mlc_status find_positive(int64_t *positive, const settings *chosen,
                                const mlc_comparison *comparison, mlc_error *error) {
    const mlc_label_table *classes = &comparison->classes;
    if (comparison->targets > 1)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "%zu yes/no targets have no one positive class; set average=macro, micro "
                        "or weighted",
                        comparison->targets);
    if (mlc_parse_integer(chosen->positive, positive))
        return MLC_OK;
    const size_t count = deciding_classes(comparison);
    const int64_t first = classes->labels[0], last = classes->labels[count - 1];
    if (count > 2 || (count == 1 && (first < -1 || first > 1)))
        return MLC_FAIL(
            error, MLC_ERROR_DATA,
            "average=binary takes two classes, but finds %zu; name one with positive=", count);
    *positive = count == 1 ? 1 : first > last ? first : last;
    return MLC_OK;
}

static mlc_status take_positive(double *value, const tally *tallies, double share,
                                const settings *chosen, const mlc_comparison *comparison,
                                mlc_error *error) {
    int64_t positive;
    MLC_TRY(find_positive(&positive, chosen, comparison, error));
    const uint32_t slot = *mlc_label_slot(&comparison->classes, positive);
    const tally class = slot ? tallies[slot - 1] : (tally){0};
    if (class.actual == 0 && whole_of(class, share) == 0)
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "the metric is undefined: no row of y has the positive label, %lld",
                        (long long)positive);
    *value = ratio_of(class, share);
    return MLC_OK;
}

/* A listed class that is neither true nor predicted has no say; a yes/no target always has. */
static double average_of(const tally *tallies, double share, averaging average,
                         const mlc_comparison *comparison) {
    const bool are_answers = comparison->targets > 1;
    tally pooled = {0};
    double sum = 0, votes = 0;
    for (size_t k = 0; k < (are_answers ? comparison->targets : comparison->classes.count); k++) {
        const tally class = tallies[k];
        const double vote =
            average == WEIGHTED ? class.actual : are_answers || class.actual + class.predicted > 0;
        sum += vote * ratio_of(class, share);
        votes += vote;
        pooled = (tally){pooled.actual + class.actual, pooled.predicted + class.predicted,
                         pooled.both + class.both};
    }
    return average == MICRO ? ratio_of(pooled, share) : sum > 0 ? sum / votes : 0;
}

static mlc_status retrieval(double *value, double share, const settings *chosen,
                            mlc_comparison *comparison, mlc_error *error) {
    MLC_TRY(mlc_comparison_check_columns(comparison, error));
    const bool are_answers = comparison->targets > 1;
    tally *tallies =
        mlc_take(&comparison->arena,
                 are_answers ? comparison->targets : comparison->classes.capacity, sizeof *tallies);
    if (!tallies)
        return MLC_OUT_OF_MEMORY(error, "the metric");
    for (const mlc_compared_rows *batch = NULL; mlc_comparison_next(comparison, &batch);)
        MLC_TRY((are_answers ? tally_answers : tally_classes)(tallies, comparison, error));
    MLC_TRY(mlc_comparison_status(comparison, error));

    if (chosen->average == BINARY || !mlc_text_is(chosen->positive, "auto") ||
        (chosen->average == AUTO && !are_answers && deciding_classes(comparison) <= 2))
        return take_positive(value, tallies, share, chosen, comparison, error);
    *value = average_of(tallies, share, (averaging)chosen->average, comparison);
    return MLC_OK;
}

static mlc_status precision(double *value, const void *raw, mlc_comparison *comparison,
                            mlc_error *error) {
    return retrieval(value, 0, raw, comparison, error);
}

static mlc_status recall(double *value, const void *raw, mlc_comparison *comparison,
                         mlc_error *error) {
    return retrieval(value, 1, raw, comparison, error);
}

static mlc_status f1(double *value, const void *raw, mlc_comparison *comparison, mlc_error *error) {
    return retrieval(value, 0.5, raw, comparison, error);
}

const mlc_metric_type mlc_metric_accuracy = {
    .component = {"accuracy", "The share of rows that are wholly right.", NULL},
    .need = MLC_NEEDS_LABELS,
    .higher_is_better = true,
    .measure = accuracy,
};

const mlc_metric_type mlc_metric_precision = {
    .component = {"precision", "The share of a class's predictions that are right.", options},
    .need = MLC_NEEDS_LABELS,
    .higher_is_better = true,
    .check = check,
    .measure = precision,
};

const mlc_metric_type mlc_metric_recall = {
    .component = {"recall", "The share of a class's rows that are found.", options},
    .need = MLC_NEEDS_LABELS,
    .higher_is_better = true,
    .check = check,
    .measure = recall,
};

const mlc_metric_type mlc_metric_f1 = {
    .component = {"f1", "The harmonic mean of precision and recall.", options},
    .need = MLC_NEEDS_LABELS,
    .higher_is_better = true,
    .check = check,
    .measure = f1,
};
