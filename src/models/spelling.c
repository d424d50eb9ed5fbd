/* Targets that are sequences of labels. */
#include "models/spelling.h"

#include "data/sequences.h"
#include "models/unroll.h"

static mlc_status unroll(const void *context, mlc_rows *rows, size_t threads, mlc_arena *arena,
                         mlc_error *error) {
    (void)context, (void)threads;
    const mlc_dataset *data = rows->data;
    if (data->target_shape.rank > 1)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "y has %zu axes, but loss=ctc takes labels [rows, longest]",
                        data->target_shape.rank + 1);
    rows->spans = mlc_take_uncleared(arena, data->rows, sizeof *rows->spans);
    if (!rows->spans)
        return MLC_OUT_OF_MEMORY(error, "the targets");
    const mlc_sequences y = {data->y, data->target_lengths, "y"};
    size_t count = 0;
    for (size_t i = 0, length; i < rows->count; i++, count += length) {
        const size_t row = mlc_rows_at(rows, i);
        MLC_TRY(mlc_sequence_length(&length, &y, row, error));
        rows->spans[row] = (mlc_range){count, count + length};
    }
    return mlc_rows_unroll_spans(rows, count, 1, arena, error);
}

mlc_status mlc_spelling_read(mlc_reading *reading, const mlc_rows *rows, mlc_arena *arena,
                             mlc_error *error) {
    mlc_rows unrolled = *rows;
    MLC_TRY(mlc_rows_prepare(&unrolled, (mlc_preparation){unroll, NULL, 1}, arena, error));
    MLC_TRY(mlc_classes_find(&reading->classes, &unrolled, arena, error));
    if (!reading->classes.count)
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "y has no labels; mlc_dataset_set_classes can declare the classes");
    reading->unrolls = true;
    reading->outputs = MLC_FIRST_CLASS + reading->classes.count;
    return MLC_OK;
}

mlc_status mlc_spelling_bind(mlc_learner *learner, mlc_classes found, mlc_error *error) {
    const mlc_layer *last = mlc_graph_last(&learner->graph);
    const size_t count = last->shape.size - MLC_FIRST_CLASS;
    if (last->grid.rank != MLC_SEQUENCES)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "loss=ctc needs an output at each step of a sequence, but the last layer, "
                        "%s, gives %s; use conv1d, or recurrent layers with output=all, and no "
                        "flatten or global pool",
                        last->name, mlc_layer_form(last).text);
    const bool are_outputs = !found.count || (found.labels[0] >= MLC_FIRST_CLASS &&
                                              found.labels[found.count - 1] <= (int64_t)count);
    if (!count || (found.count != count && !are_outputs))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "the last layer, %s, has %zu outputs, but loss=ctc needs %zu: one for each "
                        "class and one for the blank%s",
                        last->name, last->shape.size, MLC_FIRST_CLASS + mlc_max(found.count, 1),
                        found.count < count
                            ? "; mlc_dataset_set_classes can declare those that these rows lack"
                            : "");
    int64_t *labels = mlc_take(&learner->arena, count, sizeof *labels);
    if (!labels)
        return MLC_OUT_OF_MEMORY(error, "the class labels");
    for (size_t i = 0; i < count; i++)
        labels[i] = found.count == count ? found.labels[i] : (int64_t)(MLC_FIRST_CLASS + i);
    learner->classes = (mlc_classes){labels, count};
    return MLC_OK;
}

static mlc_status check_fit(const mlc_rows *rows, size_t row, const mlc_graph *graph,
                            mlc_error *error) {
    const mlc_range span = rows->spans[row];
    const size_t length = span.end - span.begin, given = mlc_dataset_length(rows->data, row);
    const size_t needed = mlc_ctc_steps_needed(rows->steps->classes + span.begin, length);
    const size_t steps = mlc_graph_length(graph, given);
    if (needed <= steps)
        return MLC_OK;
    return MLC_FAIL(error, MLC_ERROR_DATA,
                    "row %zu needs %zu steps for its %zu labels, but the last layer, %s, gives it "
                    "%zu, from %zu in x%s",
                    row, needed, length, mlc_graph_last(graph)->name, steps, given,
                    needed > length ? "; ctc puts a blank between equal labels" : "");
}

static mlc_status prepare(const void *context, mlc_rows *rows, size_t threads, mlc_arena *arena,
                          mlc_error *error) {
    const mlc_learner *learner = context;
    MLC_TRY(mlc_names_match(rows->data->class_names, learner->class_names, "class", error));
    MLC_TRY(mlc_learner_check_lengths(learner, rows, error));
    MLC_TRY(unroll(NULL, rows, threads, arena, error));
    MLC_TRY(mlc_rows_classify(rows, &learner->classes, arena, error));
    for (size_t i = 0; i < rows->count; i++)
        MLC_TRY(check_fit(rows, mlc_rows_at(rows, i), &learner->graph, error));
    return MLC_OK;
}

mlc_status mlc_spelling_guard(mlc_rows *rows, const mlc_learner *learner, mlc_arena *arena,
                              mlc_error *error) {
    return mlc_rows_prepare(rows, (mlc_preparation){prepare, learner, 1}, arena, error);
}
