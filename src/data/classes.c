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

static mlc_status read_label(const mlc_array *array, const char *name, size_t row, int64_t *label,
                             mlc_error *error) {
    if (mlc_array_get_label(array, row, label))
        return MLC_OK;
    return MLC_FAIL(error, MLC_ERROR_DATA,
                    "%s is %g at row %zu; a class label must be a whole number", name,
                    mlc_array_get(array, row, 0), row);
}

mlc_status mlc_classes_find(mlc_classes *classes, const mlc_rows *rows, mlc_arena *arena,
                            mlc_error *error) {
    const bool declared = rows->data->classes.data;
    const mlc_array *array = declared ? &rows->data->classes : &rows->data->y;
    const mlc_picks picks = declared ? (mlc_picks){NULL, 0, (size_t)array->shape[0]}
                                     : mlc_rows_range(rows, 0, rows->count);
    int64_t *labels = mlc_take(arena, mlc_min(picks.count, MLC_MAX_CLASSES), sizeof *labels);
    if (!labels)
        return MLC_OUT_OF_MEMORY(error, "the class labels");
    *classes = (mlc_classes){labels, 0};
    for (size_t i = 0; i < picks.count; i++) {
        int64_t label;
        MLC_TRY(read_label(array, declared ? "the list of classes" : "y", mlc_pick(picks, i),
                           &label, error));
        const size_t place = place_of(classes, label);
        if (is_at(classes, place, label))
            continue;
        if (classes->count == MLC_MAX_CLASSES)
            return MLC_FAIL(
                error, MLC_ERROR_DATA,
                "there are more than %d classes; are the targets quantities, not labels?",
                MLC_MAX_CLASSES);
        memmove(labels + place + 1, labels + place, (classes->count++ - place) * sizeof *labels);
        labels[place] = label;
    }
    return MLC_OK;
}

bool mlc_rows_are_labelled(const mlc_rows *rows) {
    int64_t label;
    for (size_t i = 0; mlc_array_is_float(&rows->data->y) && i < rows->count; i++)
        if (!mlc_array_get_label(&rows->data->y, mlc_rows_at(rows, i), &label))
            return false;
    return true;
}

mlc_status mlc_rows_classify(mlc_rows *rows, const mlc_classes *classes, mlc_arena *arena,
                             mlc_error *error) {
    rows->classes = mlc_take(arena, rows->data->rows, sizeof *rows->classes);
    if (!rows->classes)
        return MLC_OUT_OF_MEMORY(error, "the classes of the rows");
    for (size_t i = 0; i < rows->count; i++) {
        const size_t row = mlc_rows_at(rows, i);
        int64_t label;
        MLC_TRY(read_label(&rows->data->y, "y", row, &label, error));
        const size_t place = place_of(classes, label);
        if (!is_at(classes, place, label))
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "y is %lld at row %zu, which is not among the model's %zu classes; "
                            "mlc_dataset_set_classes can declare them all before the first fit",
                            (long long)label, row, classes->count);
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

/* Gives each class that occurs the same total weight, and keeps the sum. */
static void balance(double *factors, size_t count, const mlc_rows *rows) {
    double occurring = 0;
    for (size_t i = 0; i < rows->count; i++) {
        const size_t row = mlc_rows_at(rows, i);
        occurring += factors[rows->classes[row]] == 0;
        factors[rows->classes[row]] += mlc_rows_weight(rows, row);
    }
    for (size_t place = 0; place < count; place++)
        factors[place] = rows->total_weight / occurring / factors[place];
}

static mlc_status read_factors(double *factors, const mlc_classes *classes, mlc_text list,
                               mlc_error *error) {
    for (size_t place = 0; place < classes->count; place++)
        factors[place] = 1;
    while (list.length) {
        int64_t label;
        double weight;
        MLC_TRY(next_pair(&list, &label, &weight, error));
        const size_t place = place_of(classes, label);
        if (!is_at(classes, place, label))
            return MLC_FAIL(error, MLC_ERROR_OPTION,
                            "class_weight names %lld, which is not a class", (long long)label);
        factors[place] = weight;
    }
    return MLC_OK;
}

mlc_status mlc_rows_weigh_classes(mlc_rows *rows, const mlc_classes *classes, mlc_text class_weight,
                                  mlc_arena *arena, mlc_error *error) {
    if (mlc_text_is(class_weight, "none"))
        return MLC_OK;
    if (!rows->classes)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "option class_weight has no effect unless y is one column of class labels");
    double *factors = mlc_take(arena, classes->count, sizeof *factors);
    double *weights = mlc_take(arena, rows->data->rows, sizeof *weights);
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the class weights");
    if (mlc_text_is(class_weight, "balanced"))
        balance(factors, classes->count, rows);
    else
        MLC_TRY(read_factors(factors, classes, class_weight, error));
    for (size_t i = 0; i < rows->count; i++) {
        const size_t row = mlc_rows_at(rows, i);
        weights[row] = mlc_rows_weight(rows, row) * factors[rows->classes[row]];
    }
    rows->weights = weights;
    mlc_rows_weigh(rows);
    return MLC_OK;
}
