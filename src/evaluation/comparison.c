/* Reading predictions and the truth in batches. */
#include "evaluation/comparison.h"

#include "data/classes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct mlc_pairs_room {
    double weights[MLC_BATCH], values[MLC_SIDES][MLC_BATCH];
    int64_t labels[MLC_SIDES][MLC_BATCH];
    size_t index[MLC_SIDES][MLC_BATCH];
    uint32_t places[MLC_SIDES][MLC_BATCH];
};

static mlc_status too_many_classes(mlc_error *error) {
    return MLC_FAIL(error, MLC_ERROR_DATA,
                    "there are more than %d classes; are the values quantities, not labels?",
                    MLC_MAX_CLASSES);
}

static mlc_status read_classes(mlc_comparison *self, const mlc_array *classes, mlc_error *error) {
    mlc_array list;
    MLC_TRY(mlc_array_expect(&list, classes, "classes", self->listed, 1, error));
    for (size_t i = 0; i < self->listed; i++) {
        int64_t label;
        if (!mlc_array_get_label(&list, i, &label))
            return MLC_FAIL(error, MLC_ERROR_DATA, "classes[%zu] is %g; expected a whole number", i,
                            mlc_array_get(&list, i, 0));
        const size_t place = mlc_label_place(&self->classes, label);
        if (place == SIZE_MAX)
            return too_many_classes(error);
        if (place != i)
            return MLC_FAIL(error, MLC_ERROR_DATA, "classes holds %lld twice", (long long)label);
    }
    if (self->targets > 1 && self->targets != self->listed)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "y has %zu columns; expected one of labels, or one for each of %zu classes",
                        self->targets, self->listed);
    self->is_one_hot = self->targets > 1;
    self->targets = 1;
    return MLC_OK;
}

mlc_status mlc_comparison_open(mlc_comparison *self, const mlc_dataset *data,
                               const mlc_array *predicted, const mlc_array *classes,
                               mlc_error *error) {
    *self = (mlc_comparison){.data = data,
                             .sides = {data->y},
                             .lengths = {data->target_lengths},
                             .targets = data->targets,
                             .batch_rows = MLC_BATCH};
    MLC_TRY(mlc_dataset_require_targets(data, error));
    MLC_TRY(mlc_array_check(predicted, "predicted", error));
    self->columns = mlc_array_row_shape(predicted).size;
    MLC_TRY(mlc_array_expect(&self->sides[MLC_PREDICTED], predicted, "predicted", data->count,
                             self->columns, error));
    if (classes) {
        MLC_TRY(mlc_array_check(classes, "classes", error));
        self->listed = (size_t)classes->shape[0];
    }
    self->classes = mlc_label_table_plan(mlc_min(self->listed + 2 * data->count, MLC_MAX_CLASSES),
                                         &self->arena);
    self->room = mlc_take(&self->arena, 1, sizeof *self->room);
    if (self->arena.failed)
        return MLC_OUT_OF_MEMORY(error, "the metric");
    for (size_t i = 0; i < MLC_BATCH; i++)
        self->room->weights[i] = 1;
    return classes ? read_classes(self, classes, error) : MLC_OK;
}

mlc_status mlc_comparison_check_columns(const mlc_comparison *self, mlc_error *error) {
    if (self->columns == self->targets)
        return MLC_OK;
    return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                    "the prediction has %zu values in a row, but y calls for %zu", self->columns,
                    self->targets);
}

/* Where it lies if it can be used there, and otherwise in `room`. */
static const double *read_column(double *room, const mlc_array *array, mlc_picks picks,
                                 size_t column) {
    const ptrdiff_t step = array->strides[0];
    const char *start = mlc_array_address(array, picks.index ? 0 : picks.first, column);
    if (!picks.index && array->type == MLC_F64 && step == 1)
        return (const double *)start;
    const mlc_type type = (mlc_type)array->type;
    const mlc_gather run =
        picks.index ? (mlc_gather){start, type, step, 0, picks.index + picks.first, picks.count, 1}
                    : (mlc_gather){start, type, 0, step, NULL, 1, picks.count};
    mlc_loops_for(MLC_FLOAT64)->gather((mlc_block){room, 1}, &run);
    return room;
}

static void drop_absent_rows(mlc_compared_rows *batch, struct mlc_pairs_room *room) {
    size_t kept = 0;
    for (size_t i = 0; i < batch->count; i++) {
        const double weight = batch->weights[i];
        room->weights[kept] = weight < 0 ? NAN : weight;
        for (mlc_pair_side side = MLC_TRUTH; side < MLC_SIDES; side++)
            room->index[side][kept] = mlc_pick(batch->picks[side], i);
        kept += weight != 0;
    }
    *batch = (mlc_compared_rows){
        kept,
        {{room->index[MLC_TRUTH], 0, kept}, {room->index[MLC_PREDICTED], 0, kept}},
        room->weights,
        0};
}

static void weigh(mlc_compared_rows *batch, const mlc_array *weights, struct mlc_pairs_room *room) {
    batch->weights = read_column(room->weights, weights, batch->picks[MLC_TRUTH], 0);
    /* The top bit is set by a sign, or by the borrow from a zero. */
    const uint64_t *bits = (const uint64_t *)batch->weights;
    uint64_t seen = 0;
    for (size_t i = 0; i < batch->count; i++)
        seen |= bits[i] | (bits[i] - 1);
    if (seen >> 63)
        drop_absent_rows(batch, room);
    batch->weight = mlc_loops_for(MLC_FLOAT64)->sum_magnitudes(batch->weights, batch->count);
}

bool mlc_comparison_next(mlc_comparison *self, const mlc_compared_rows **batch) {
    const mlc_dataset *data = self->data;
    if (!*batch) {
        self->next = 0;
        self->weight = (mlc_total){0};
    }
    *batch = &self->batch;
    while (self->next < data->count) {
        const size_t first = self->next, count = mlc_min(self->batch_rows, data->count - first);
        self->next += count;
        self->batch = (mlc_compared_rows){count,
                                          {{data->index, first, count}, {NULL, first, count}},
                                          self->room->weights,
                                          (double)count};
        if (data->weights.data)
            weigh(&self->batch, &data->weights, self->room);
        mlc_total_add(&self->weight, self->batch.weight);
        if (self->batch.count)
            return isfinite(self->weight.sum);
    }
    return false;
}

mlc_status mlc_comparison_status(mlc_comparison *self, mlc_error *error) {
    mlc_rows rows = {.total_weight = self->weight.sum};
    if (!isfinite(rows.total_weight)) /* let it name a bad weight */
        MLC_TRY(mlc_rows_select(&(mlc_rows){0}, self->data, &self->arena, error));
    return mlc_rows_check_weight(&rows, error);
}

double mlc_pairs_sum(const mlc_compared_rows *batch, const double *terms) {
    return mlc_loops_for(MLC_FLOAT64)->dot(batch->weights, terms, 1, batch->count);
}

const double *mlc_pairs_values(const mlc_comparison *self, mlc_pair_side side, size_t column) {
    return read_column(self->room->values[side], &self->sides[side], self->batch.picks[side],
                       column);
}

mlc_status mlc_pairs_refuse(const mlc_comparison *self, mlc_pair_side side, size_t i, size_t column,
                            const char *expected, mlc_error *error) {
    const double value =
        mlc_array_get(&self->sides[side], mlc_pick(self->batch.picks[side], i), column);
    return MLC_FAIL(error, MLC_ERROR_DATA, "%s is %.15g at row %zu, column %zu; expected %s",
                    side == MLC_TRUTH ? "y" : "the prediction", isnan(value) ? NAN : value,
                    mlc_pick(self->batch.picks[MLC_TRUTH], i), column, expected);
}

mlc_status mlc_pairs_check_finite(const mlc_comparison *self, mlc_pair_side side, size_t column,
                                  mlc_error *error) {
    const size_t count = self->batch.count;
    const size_t i =
        mlc_loops_for(MLC_FLOAT64)->find_nonfinite(mlc_pairs_values(self, side, column), count);
    return i < count ? mlc_pairs_refuse(self, side, i, column, "a finite number", error) : MLC_OK;
}

static mlc_status read_one_hot(int64_t *labels, const mlc_comparison *self, mlc_error *error) {
    size_t ones[MLC_BATCH] = {0};
    for (size_t column = 0; column < self->listed; column++) {
        const double *values = mlc_pairs_values(self, MLC_TRUTH, column);
        for (size_t i = 0; i < self->batch.count; i++) {
            labels[i] = values[i] == 1 ? self->classes.labels[column] : labels[i];
            ones[i] += values[i] == 1;
            if ((values[i] != 0 && values[i] != 1) || ones[i] > 1 ||
                (column + 1 == self->listed && !ones[i]))
                return mlc_pairs_refuse(self, MLC_TRUTH, i, column,
                                        "a single 1 among zeros in each row", error);
        }
    }
    return MLC_OK;
}

static const int64_t *read_integers(int64_t *room, const mlc_array *array, mlc_picks picks,
                                    size_t column) {
    const void *start = mlc_array_address(array, 0, column);
    const ptrdiff_t step = array->strides[0];
    const int32_t type = array->type;
    if (!picks.index && type == MLC_I64 && step == 1)
        return (const int64_t *)start + picks.first;
    for (size_t i = 0; i < picks.count; i++) {
        const ptrdiff_t place = (ptrdiff_t)mlc_pick(picks, i) * step;
        room[i] = type == MLC_I64   ? ((const int64_t *)start)[place]
                  : type == MLC_I32 ? ((const int32_t *)start)[place]
                                    : ((const uint8_t *)start)[place];
    }
    return room;
}

mlc_status mlc_pairs_labels(const int64_t **labels, const mlc_comparison *self, mlc_pair_side side,
                            size_t column, mlc_error *error) {
    const size_t count = self->batch.count;
    int64_t *room = self->room->labels[side];
    *labels = room;
    if (self->is_one_hot && side == MLC_TRUTH)
        return read_one_hot(room, self, error);
    if (!mlc_array_is_float(&self->sides[side])) {
        *labels = read_integers(room, &self->sides[side], self->batch.picks[side], column);
    } else {
        const double *values = mlc_pairs_values(self, side, column);
        for (size_t i = 0; i < count; i++) {
            room[i] = fabs(values[i]) < 0x1p63 ? (int64_t)values[i] : 0;
            if ((double)room[i] != values[i])
                return mlc_pairs_refuse(self, side, i, column, "a class label: a whole number",
                                        error);
        }
    }
    for (size_t i = 0; self->targets > 1 && i < count; i++)
        if ((uint64_t)(*labels)[i] > 1)
            return mlc_pairs_refuse(self, side, i, column, "0 or 1 for several yes/no targets",
                                    error);
    return MLC_OK;
}

mlc_status mlc_pairs_classes(const uint32_t **places, mlc_comparison *self, mlc_pair_side side,
                             mlc_error *error) {
    const int64_t *labels;
    MLC_TRY(mlc_pairs_labels(&labels, self, side, 0, error));
    uint32_t *room = self->room->places[side];
    mlc_label_table table = self->classes; /* a copy stays in registers */
    for (size_t i = 0, count = self->batch.count; i < count; i++) {
        const size_t place = mlc_label_place(&table, labels[i]);
        if (place == SIZE_MAX)
            return too_many_classes(error);
        room[i] = (uint32_t)place;
    }
    self->classes = table;
    *places = room;
    return MLC_OK;
}

static int ascending(const void *first, const void *second) {
    const int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    return (a > b) - (a < b);
}

mlc_status mlc_comparison_list_classes(mlc_comparison *self, mlc_pair_side last, mlc_error *error) {
    if (self->listed)
        return MLC_OK;
    const uint32_t *places;
    for (const mlc_compared_rows *batch = NULL; mlc_comparison_next(self, &batch);)
        for (mlc_pair_side side = MLC_TRUTH; side <= last; side++)
            MLC_TRY(mlc_pairs_classes(&places, self, side, error));
    mlc_label_table *table = &self->classes;
    qsort(table->labels, table->count, sizeof *table->labels, ascending);
    memset(table->slots, 0, sizeof *table->slots << table->bits);
    for (self->listed = 0; self->listed < table->count; self->listed++)
        *mlc_label_slot(table, table->labels[self->listed]) = (uint32_t)self->listed + 1;
    return mlc_comparison_status(self, error);
}
