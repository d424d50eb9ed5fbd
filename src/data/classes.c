/* Class labels. */
#include "data/classes.h"

#include "base/size.h"

#include <math.h>
#include <string.h>

/* Where `label` is, or belongs. Without branches on the labels, which come in random order. */
static size_t place_of(const mlc_classes *classes, int64_t label) {
    size_t low = 0, count = classes->count;
    for (; count > 1; count -= count / 2)
        low += (size_t)(classes->labels[low + count / 2 - 1] < label) * (count / 2);
    return low + (count && classes->labels[low] < label);
}

static bool is_at(const mlc_classes *classes, size_t place, int64_t label) {
    return place < classes->count && classes->labels[place] == label;
}

size_t mlc_classes_place(const mlc_classes *classes, int64_t label) {
    const size_t place = place_of(classes, label);
    return is_at(classes, place, label) ? place : classes->count;
}

static mlc_status read_label(const mlc_rows *chunk, const char *name, size_t row, int64_t *label,
                             mlc_error *error) {
    const mlc_array *array = &mlc_rows_of_targets(chunk)->data->y;
    if (mlc_array_get_label(array, row, label))
        return MLC_OK;
    return MLC_FAIL(error, MLC_ERROR_DATA, "%s is %g at %s; a class label must be a whole number",
                    name, mlc_array_get(array, row, 0), mlc_rows_place(chunk, row).text);
}

static mlc_status collect(mlc_classes *classes, const mlc_rows *chunk, const char *name,
                          mlc_error *error) {
    const mlc_rows *targets = mlc_rows_of_targets(chunk);
    for (size_t i = 0; i < targets->count; i++) {
        int64_t label;
        MLC_TRY(read_label(chunk, name, mlc_rows_at(targets, i), &label, error));
        const size_t place = place_of(classes, label);
        if (is_at(classes, place, label))
            continue;
        if (classes->count == MLC_MAX_CLASSES)
            return MLC_FAIL(
                error, MLC_ERROR_DATA,
                "there are more than %d classes; are the targets quantities, not labels?",
                MLC_MAX_CLASSES);
        int64_t *at = classes->labels + place;
        memmove(at + 1, at, (classes->count++ - place) * sizeof *at);
        *at = label;
    }
    return MLC_OK;
}

mlc_status mlc_classes_find(mlc_classes *classes, const mlc_rows *rows, mlc_arena *arena,
                            mlc_error *error) {
    const mlc_array *declared = &rows->data->classes;
    const size_t most = declared->data                            ? (size_t)declared->shape[0]
                        : rows->data->targets > 1 || rows->stream ? MLC_MAX_CLASSES
                                                                  : rows->count;
    *classes = (mlc_classes){
        mlc_take_uncleared(arena, mlc_min(most, MLC_MAX_CLASSES), sizeof(int64_t)), 0};
    if (!classes->labels)
        return MLC_OUT_OF_MEMORY(error, "the class labels");
    if (declared->data)
        return collect(classes, &(mlc_rows){.data = &(mlc_dataset){.y = *declared}, .count = most},
                       "the list of classes", error);
    for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);)
        MLC_TRY(collect(classes, chunk, "y", error));
    return mlc_rows_status(rows, error);
}

mlc_status mlc_classes_check_type(const mlc_classes *classes, const mlc_array *output,
                                  const char *name, mlc_error *error) {
    const mlc_type type = (mlc_type)output->type;
    /* Labels ascend, so if the type holds the last, only the first is in doubt. */
    const bool holds_last = mlc_type_holds(type, classes->labels[classes->count - 1]);
    for (size_t i = 0; i < (holds_last ? 1 : classes->count); i++)
        if (!mlc_type_holds(type, classes->labels[i]))
            return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                            "the type of %s cannot hold the label %lld; use i64", name,
                            (long long)classes->labels[i]);
    return MLC_OK;
}

bool mlc_rows_are_labelled(const mlc_rows *rows) {
    int64_t label;
    for (mlc_rows *chunk = NULL;
         mlc_array_is_float(&rows->data->y) && mlc_rows_next(rows, &chunk);) {
        const mlc_rows *targets = mlc_rows_of_targets(chunk);
        for (size_t i = 0; i < targets->count; i++)
            if (!mlc_array_get_label(&targets->data->y, mlc_rows_at(targets, i), &label))
                return false;
    }
    return true;
}

mlc_status mlc_rows_classify(mlc_rows *chunk, const mlc_classes *classes, mlc_arena *arena,
                             mlc_error *error) {
    mlc_rows *rows = mlc_rows_of_targets(chunk);
    rows->classes = mlc_take_uncleared(arena, rows->data->rows, sizeof *rows->classes);
    if (!rows->classes)
        return MLC_OUT_OF_MEMORY(error, "the classes of the rows");
    for (size_t i = 0; i < rows->count; i++) {
        const size_t row = mlc_rows_at(rows, i);
        int64_t label;
        MLC_TRY(read_label(chunk, "y", row, &label, error));
        const size_t place = mlc_classes_place(classes, label);
        if (place == classes->count)
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "y is %lld at %s, which is not among the model's %zu classes; "
                            "mlc_dataset_set_classes can declare them all before the first fit",
                            (long long)label, mlc_rows_place(chunk, row).text, classes->count);
        rows->classes[row] = (uint32_t)place;
    }
    return MLC_OK;
}

static mlc_status next_pair(mlc_text *list, int64_t *label, double *weight, mlc_error *error) {
    const mlc_text pair = mlc_text_cut(list, ',');
    mlc_text rest = pair;
    if (!mlc_parse_integer(mlc_text_cut(&rest, ':'), label) || !mlc_parse_number(rest, weight) ||
        !(*weight > 0 && isfinite(*weight)))
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "class_weight: \"%.*s\" is not none, balanced or label:weight with a "
                        "positive weight",
                        MLC_SHOW(pair));
    return MLC_OK;
}

mlc_status mlc_class_weight_check(mlc_text class_weight, mlc_error *error) {
    if (mlc_text_is(class_weight, "none") || mlc_text_is(class_weight, "balanced"))
        return MLC_OK;
    int64_t label;
    double weight;
    while (class_weight.length)
        MLC_TRY(next_pair(&class_weight, &label, &weight, error));
    return MLC_OK;
}

static mlc_status require_labels(const mlc_rows *chunk, mlc_error *error) {
    return mlc_rows_of_targets(chunk)->classes
               ? MLC_OK
               : MLC_FAIL(
                     error, MLC_ERROR_OPTION,
                     "option class_weight has no effect unless y is one column of class labels");
}

mlc_status mlc_classes_weigh(double *totals, const mlc_rows *rows, mlc_error *error) {
    for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);) {
        MLC_TRY(require_labels(chunk, error));
        for (size_t i = 0; i < chunk->count; i++) {
            const size_t row = mlc_rows_at(chunk, i);
            const mlc_range span = mlc_rows_span(chunk, row);
            const double share = mlc_rows_weight(chunk, row) / (double)(span.end - span.begin);
            for (size_t k = span.begin; k < span.end; k++)
                totals[mlc_rows_of_targets(chunk)->classes[k]] += share;
        }
    }
    return mlc_rows_status(rows, error);
}

/* Gives each class that occurs the same total weight, and keeps the sum. */
static void balance(double *factors, const double *totals, size_t count, double sum) {
    double occurring = 0;
    for (size_t place = 0; place < count; place++)
        occurring += totals[place] > 0;
    for (size_t place = 0; place < count; place++)
        factors[place] = totals[place] > 0 ? sum / occurring / totals[place] : 1;
}

/* `factors` start as zeros. */
static mlc_status read_factors(double *factors, const mlc_classes *classes, mlc_text list,
                               mlc_error *error) {
    while (list.length) {
        int64_t label;
        double weight;
        MLC_TRY(next_pair(&list, &label, &weight, error));
        const size_t place = mlc_classes_place(classes, label);
        if (place == classes->count)
            return MLC_FAIL(error, MLC_ERROR_OPTION,
                            "class_weight names %lld, which is not a class", (long long)label);
        if (factors[place] > 0)
            return MLC_FAIL(error, MLC_ERROR_OPTION, "class_weight names %lld twice",
                            (long long)label);
        factors[place] = weight;
    }
    for (size_t place = 0; place < classes->count; place++)
        factors[place] = factors[place] > 0 ? factors[place] : 1;
    return MLC_OK;
}

static mlc_status apply_factors(const void *context, mlc_rows *chunk, size_t threads,
                                mlc_arena *arena, mlc_error *error) {
    (void)threads;
    const double *factors = context;
    MLC_TRY(require_labels(chunk, error));
    double *weights = mlc_take_uncleared(arena, chunk->data->rows, sizeof *weights);
    if (!weights)
        return MLC_OUT_OF_MEMORY(error, "the class weights");
    for (size_t i = 0; i < chunk->count; i++) {
        const size_t row = mlc_rows_at(chunk, i);
        const mlc_range span = mlc_rows_span(chunk, row);
        double sum = 0;
        for (size_t k = span.begin; k < span.end; k++)
            sum += factors[mlc_rows_of_targets(chunk)->classes[k]];
        weights[row] = mlc_rows_weight(chunk, row) * (sum / (double)(span.end - span.begin));
    }
    chunk->class_factors = factors;
    chunk->weights = weights;
    mlc_rows_weigh(chunk);
    return MLC_OK;
}

mlc_status mlc_rows_weigh_classes(mlc_rows *rows, const mlc_classes *classes, mlc_text class_weight,
                                  mlc_arena *arena, mlc_error *error) {
    if (mlc_text_is(class_weight, "none"))
        return MLC_OK;
    double *factors = mlc_take(arena, classes->count, sizeof *factors);
    double *totals = mlc_take(arena, classes->count, sizeof *totals);
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the class weights");
    MLC_TRY(mlc_classes_weigh(totals, rows, error));
    if (mlc_text_is(class_weight, "balanced"))
        balance(factors, totals, classes->count, rows->total_weight);
    else
        MLC_TRY(read_factors(factors, classes, class_weight, error));
    rows->total_weight = 0;
    for (size_t place = 0; place < classes->count; place++)
        rows->total_weight += factors[place] * totals[place];
    MLC_TRY(mlc_rows_prepare(rows, (mlc_preparation){apply_factors, factors, 1}, arena, error));
    return mlc_rows_check_weight(rows, error);
}
