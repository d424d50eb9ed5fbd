/* Metrics of sequences of labels, by the fewest insertions, deletions and substitutions that turn
 * one into the other. */
#include "evaluation/metric.h"
#include "models/decoding.h"

/* `costs` has room for one more than the labels of b. After label i of a, costs[j] is the distance
 * between a up to there and the first j labels of b. */
static size_t count_edits(const int64_t *a, size_t a_length, const int64_t *b, size_t b_length,
                          size_t *costs) {
    for (size_t j = 0; j <= b_length; j++)
        costs[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = costs[0]++;
        for (size_t j = 0; j < b_length; j++) {
            const size_t substituted = diagonal + (a[i] != b[j]);
            diagonal = costs[j + 1];
            costs[j + 1] = mlc_min(mlc_min(substituted, diagonal + 1), costs[j] + 1);
        }
    }
    return costs[b_length];
}

static mlc_status read_sequence(int64_t *labels, size_t *length, const mlc_comparison *comparison,
                                mlc_pair_side side, size_t i, mlc_error *error) {
    const mlc_sequences all = {comparison->sides[side], comparison->lengths[side],
                               side == MLC_TRUTH ? "y" : "the prediction"};
    const size_t row = mlc_pick(comparison->batch.picks[side], i);
    MLC_TRY(mlc_sequence_length(length, &all, row, error));
    for (size_t place = 0; place < *length; place++)
        MLC_TRY(mlc_sequence_label(&labels[place], &all, row, place, error));
    return MLC_OK;
}

/* The weighted sums of the rows' edits and of their true lengths. */
static mlc_status sum_edits(mlc_total *edits, mlc_total *labels, mlc_comparison *comparison,
                            mlc_error *error) {
    int64_t *truth = mlc_take(&comparison->arena, comparison->targets, sizeof *truth);
    int64_t *guess = mlc_take(&comparison->arena, comparison->columns, sizeof *guess);
    size_t *costs = mlc_take(&comparison->arena, comparison->columns + 1, sizeof *costs);
    if (comparison->arena.failed)
        return MLC_OUT_OF_MEMORY(error, "the metric");
    for (const mlc_compared_rows *batch = NULL; mlc_comparison_next(comparison, &batch);)
        for (size_t i = 0; i < batch->count; i++) {
            size_t length, guessed;
            MLC_TRY(read_sequence(truth, &length, comparison, MLC_TRUTH, i, error));
            MLC_TRY(read_sequence(guess, &guessed, comparison, MLC_PREDICTED, i, error));
            const size_t count = count_edits(truth, length, guess, guessed, costs);
            mlc_total_add(edits, batch->weights[i] * (double)count);
            mlc_total_add(labels, batch->weights[i] * (double)length);
        }
    return mlc_comparison_status(comparison, error);
}

static mlc_status edit_distance(double *value, const void *settings, mlc_comparison *comparison,
                                mlc_error *error) {
    (void)settings;
    mlc_total edits = {0}, labels = {0};
    MLC_TRY(sum_edits(&edits, &labels, comparison, error));
    *value = mlc_comparison_mean(comparison, edits);
    return MLC_OK;
}

static mlc_status label_error_rate(double *value, const void *settings, mlc_comparison *comparison,
                                   mlc_error *error) {
    (void)settings;
    mlc_total edits = {0}, labels = {0};
    MLC_TRY(sum_edits(&edits, &labels, comparison, error));
    if (mlc_total_of(labels) == 0)
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "label_error_rate is undefined: every true sequence is empty");
    *value = mlc_total_of(edits) / mlc_total_of(labels);
    return MLC_OK;
}

const mlc_metric_type mlc_metric_edit_distance = {
    .component = {"edit_distance",
                  "The mean number of labels to insert, delete or replace in a sequence.",
                  mlc_decoding_options},
    .need = MLC_NEEDS_SEQUENCES,
    .measure = edit_distance,
};

const mlc_metric_type mlc_metric_label_error_rate = {
    .component = {"label_error_rate", "The edits of all sequences, over all their true labels.",
                  mlc_decoding_options},
    .need = MLC_NEEDS_SEQUENCES,
    .measure = label_error_rate,
};
