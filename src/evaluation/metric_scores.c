/* Metrics of probabilities and scores, which have a column for each listed class. A single column
 * stands for the second of two. */
#include "base/sort.h"
#include "evaluation/metric.h"

#include <float.h>
#include <math.h>

static mlc_status match_columns(mlc_comparison *comparison, mlc_error *error) {
    const bool were_listed = comparison->listed;
    MLC_TRY(mlc_comparison_list_classes(comparison, MLC_TRUTH, error));
    if (comparison->listed == mlc_max(comparison->columns, 2))
        return MLC_OK;
    if (comparison->listed == 1 && !were_listed)
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "y has only one class, %lld, and `classes` names no other",
                        (long long)comparison->classes.labels[0]);
    return MLC_FAIL(error, were_listed ? MLC_ERROR_ARGUMENT : MLC_ERROR_DATA,
                    "the prediction has %zu values in a row, but %s %zu classes%s",
                    comparison->columns, were_listed ? "there are" : "y has", comparison->listed,
                    were_listed ? "" : "; `classes` can name the label of each column");
}

/* ---- Log loss ---- */

/* The probability that each row of the batch gives to its true class. */
static mlc_status read_chances(double *chances, mlc_comparison *comparison, mlc_error *error) {
    const size_t count = comparison->batch.count, columns = comparison->columns;
    const uint32_t *places;
    MLC_TRY(mlc_pairs_classes(&places, comparison, MLC_TRUTH, error));
    double sums[MLC_BATCH] = {0};
    for (size_t j = 0; j < columns; j++) {
        const double *p = mlc_pairs_values(comparison, MLC_PREDICTED, j);
        for (size_t i = 0; i < count; i++) {
            if (!(p[i] >= 0 && p[i] <= 1))
                return mlc_pairs_refuse(comparison, MLC_PREDICTED, i, j,
                                        "a probability, from 0 to 1", error);
            sums[i] += p[i];
            chances[i] += columns > 1 ? (places[i] == j) * p[i]
                                      : (places[i] == 1) * p[i] + (places[i] == 0) * (1 - p[i]);
        }
    }
    for (size_t i = 0; columns > 1 && i < count; i++)
        if (fabs(sums[i] - 1) > 0.01)
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "the probabilities of row %zu sum to %g; expected 1",
                            mlc_pick(comparison->batch.picks[MLC_TRUTH], i), sums[i]);
    return MLC_OK;
}

/* Probabilities are kept a rounding error of their type away from 0 and 1. */
static mlc_status log_loss(double *value, const void *settings, mlc_comparison *comparison,
                           mlc_error *error) {
    (void)settings;
    if (comparison->targets > 1)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "log_loss takes one column of labels, or one-hot rows with `classes`; for "
                        "several yes/no targets score the model by \"loss\"");
    MLC_TRY(match_columns(comparison, error));
    const double least =
        comparison->sides[MLC_PREDICTED].type == MLC_F32 ? FLT_EPSILON : DBL_EPSILON;
    mlc_total total = {0};
    for (const mlc_compared_rows *batch = NULL; mlc_comparison_next(comparison, &batch);) {
        double terms[MLC_BATCH] = {0};
        MLC_TRY(read_chances(terms, comparison, error));
        for (size_t i = 0; i < batch->count; i++)
            terms[i] = -log(terms[i] < least ? least : terms[i] > 1 - least ? 1 - least : terms[i]);
        mlc_total_add(&total, mlc_pairs_sum(batch, terms));
    }
    *value = mlc_comparison_mean(comparison, total);
    return mlc_comparison_status(comparison, error);
}

/* ---- The area under the ROC curve ---- */

/* The rows' scores for one question. Those whose answer is no fill the arrays from the front, and
 * the others from the back. */
typedef struct {
    double *scores, *weights; /* [size]; `weights` is NULL for all ones */
    double *scratch;
    size_t size, no, yes;
} ranking;

/* One-hot rows have been checked by then, and only the question's own column is read. */
static mlc_status read_answers(bool *answers, mlc_comparison *comparison, size_t question,
                               mlc_error *error) {
    if (comparison->is_one_hot) {
        const double *marks = mlc_pairs_values(comparison, MLC_TRUTH, question);
        for (size_t i = 0; i < comparison->batch.count; i++)
            answers[i] = marks[i] == 1;
        return MLC_OK;
    }
    const bool is_target = comparison->targets > 1;
    const int64_t *labels, yes = is_target ? 1 : comparison->classes.labels[question];
    MLC_TRY(mlc_pairs_labels(&labels, comparison, MLC_TRUTH, is_target ? question : 0, error));
    for (size_t i = 0; i < comparison->batch.count; i++)
        answers[i] = labels[i] == yes;
    return MLC_OK;
}

/* A question is a yes/no target, or a class against the rest. */
static mlc_status collect(ranking *rows, mlc_comparison *comparison, size_t question,
                          mlc_error *error) {
    const size_t column = comparison->columns == 1 ? 0 : question;
    const double sign = comparison->columns == 1 && question == 0 ? -1 : 1;
    size_t no = 0, yes = 0;
    for (const mlc_compared_rows *batch = NULL; mlc_comparison_next(comparison, &batch);) {
        bool answers[MLC_BATCH] = {0};
        MLC_TRY(read_answers(answers, comparison, question, error));
        MLC_TRY(mlc_pairs_check_finite(comparison, MLC_PREDICTED, column, error));
        const double *scores = mlc_pairs_values(comparison, MLC_PREDICTED, column);
        for (size_t i = 0; i < batch->count; i++) {
            yes += answers[i];
            const size_t place = no + answers[i] * (rows->size - yes - no); /* without a branch */
            no += !answers[i];
            rows->scores[place] = sign * scores[i];
            if (rows->weights)
                rows->weights[place] = batch->weights[i];
        }
    }
    rows->no = no;
    rows->yes = yes;
    return mlc_comparison_status(comparison, error);
}

static double weight_at(const ranking *rows, size_t place) {
    return rows->weights ? rows->weights[place] : 1;
}

/* The chance that a yes outscores a no, with a tie as half. */
static double area_of(const ranking *rows) {
    const size_t first = rows->size - rows->yes;
    double *scores = rows->scores;
    mlc_sort(scores, rows->weights, rows->no, rows->scratch);
    mlc_sort(scores + first, rows->weights ? rows->weights + first : NULL, rows->yes,
             rows->scratch);
    double all_no = 0, all_yes = 0;
    for (size_t i = 0; i < rows->no; i++)
        all_no += weight_at(rows, i);

    mlc_total area = {0};
    double below = 0, up_to = 0; /* the weights of the noes under a score, and not over it */
    for (size_t i = first, next = 0; i < rows->size; i++) {
        if (i == first || scores[i] != scores[i - 1]) {
            while (next < rows->no && scores[next] < scores[i])
                up_to += weight_at(rows, next++);
            below = up_to;
            while (next < rows->no && scores[next] == scores[i])
                up_to += weight_at(rows, next++);
        }
        mlc_total_add(&area, weight_at(rows, i) * ((below / 2 + up_to / 2) / all_no));
        all_yes += weight_at(rows, i);
    }
    return fmin(mlc_total_of(area) / all_yes, 1);
}

/* Checks the true labels, and adds those that were not listed to the classes. */
static mlc_status find_strangers(mlc_comparison *comparison, mlc_error *error) {
    const uint32_t *places;
    for (const mlc_compared_rows *batch = NULL; mlc_comparison_next(comparison, &batch);)
        MLC_TRY(mlc_pairs_classes(&places, comparison, MLC_TRUTH, error));
    return MLC_OK;
}

static mlc_status one_sided(const mlc_comparison *comparison, size_t question, bool answer,
                            mlc_error *error) {
    if (comparison->targets > 1)
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "roc_auc is undefined: column %zu of y is %d in every row", question,
                        answer);
    return MLC_FAIL(error, MLC_ERROR_DATA, "roc_auc is undefined: y has only one class, %lld",
                    (long long)comparison->classes.labels[answer ? question : 0]);
}

/* The mean over the yes/no targets, or over the classes that occur in the truth. */
static mlc_status roc_auc(double *value, const void *settings, mlc_comparison *comparison,
                          mlc_error *error) {
    (void)settings;
    const bool are_answers = comparison->targets > 1;
    if (comparison->listed)
        MLC_TRY(find_strangers(comparison, error));
    MLC_TRY((are_answers ? mlc_comparison_check_columns(comparison, error)
                         : match_columns(comparison, error)));
    const size_t size = comparison->data->count, arrays = comparison->data->weights.data ? 2 : 1;
    double *memory = mlc_take(&comparison->arena, 2 * arrays * size, sizeof *memory);
    if (!memory)
        return MLC_OUT_OF_MEMORY(error, "sorting the scores");
    ranking rows = {memory, arrays == 2 ? memory + size : NULL, memory + arrays * size, size, 0, 0};

    /* Of two classes, one tells all. A class without a column ties every row. */
    const bool is_binary = comparison->classes.count == 2;
    double count = (double)(comparison->classes.count - comparison->listed), sum = count / 2;
    for (size_t question = is_binary; question < mlc_max(comparison->columns, 2); question++) {
        MLC_TRY(collect(&rows, comparison, question, error));
        if (!rows.no || (!rows.yes && (are_answers || is_binary)))
            return one_sided(comparison, question, rows.yes, error);
        sum += rows.yes ? area_of(&rows) : 0;
        count += rows.yes > 0;
    }
    if (count == 1 && !is_binary)
        return one_sided(comparison, comparison->listed, true, error);
    *value = sum / count;
    return MLC_OK;
}

const mlc_metric_type mlc_metric_log_loss = {
    .component = {"log_loss", "The mean of minus the logarithm of the true class's probability.",
                  NULL},
    .need = MLC_NEEDS_PROBABILITIES,
    .measure = log_loss,
};

const mlc_metric_type mlc_metric_roc_auc = {
    .component = {"roc_auc", "The chance that a row of a class outscores a row of another.", NULL},
    .need = MLC_NEEDS_SCORES,
    .higher_is_better = true,
    .measure = roc_auc,
};
