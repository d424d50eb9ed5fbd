/* Choosing and splitting the rows of a dataset in memory. */
#include "data/rows.h"

#include "base/text.h"
#include "data/deal.h"

#include <math.h>

mlc_rows mlc_rows_all(const mlc_dataset *data) {
    return (mlc_rows){.data = data,
                      .count = data->count,
                      .index = data->index,
                      .total_weight = (double)data->count};
}

mlc_place_text mlc_rows_place(const mlc_rows *chunk, size_t target) {
    mlc_place_text place;
    size_t i = 0;
    for (; chunk->steps; i++) {
        const mlc_range span = chunk->spans[mlc_rows_at(chunk, i)];
        if (target < span.end - span.begin)
            break;
        target -= span.end - span.begin;
    }
    mlc_format(place.text, sizeof place.text, "row %zu",
               chunk->steps ? mlc_rows_at(chunk, i) : target);
    if (chunk->steps)
        mlc_append(place.text, sizeof place.text, ", step %zu", target);
    return place;
}

void mlc_rows_weigh(mlc_rows *rows) {
    rows->total_weight = rows->weights ? 0 : (double)rows->count;
    for (size_t i = 0; rows->weights && i < rows->count; i++)
        rows->total_weight += rows->weights[mlc_rows_at(rows, i)];
}

mlc_status mlc_rows_check_weight(const mlc_rows *rows, mlc_error *error) {
    if (rows->total_weight == 0)
        return MLC_FAIL(error, MLC_ERROR_DATA, "every row has weight 0; one must be above zero");
    if (!isfinite(rows->total_weight))
        return MLC_FAIL(error, MLC_ERROR_DATA, "the sum of the rows' weights overflows");
    return MLC_OK;
}

mlc_status mlc_rows_list(mlc_rows *rows, mlc_arena *arena, mlc_error *error) {
    if (rows->index != rows->data->index)
        return MLC_OK;
    size_t *index = mlc_take(arena, rows->count, sizeof *index);
    if (!index)
        return MLC_OUT_OF_MEMORY(error, "the order of the rows");
    for (size_t i = 0; i < rows->count; i++)
        index[i] = mlc_rows_at(rows, i);
    rows->index = index;
    return MLC_OK;
}

mlc_status mlc_rows_shuffle(mlc_rows *rows, mlc_random *random, mlc_arena *arena,
                            mlc_error *error) {
    MLC_TRY(mlc_rows_list(rows, arena, error));
    mlc_shuffle(rows->index, rows->count, *random);
    *random = mlc_random_branch(*random, 0);
    return MLC_OK;
}

mlc_status mlc_rows_select(mlc_rows *rows, const mlc_dataset *data, mlc_arena *arena,
                           mlc_error *error) {
    *rows = mlc_rows_all(data);
    if (!data->weights.data)
        return MLC_OK;
    double *weights = rows->weights = mlc_take_uncleared(arena, data->rows, sizeof *weights);
    if (!weights)
        return MLC_OUT_OF_MEMORY(error, "the weights of the rows");

    size_t present = 0;
    for (size_t i = 0; i < data->count; i++) {
        const size_t row = mlc_dataset_row(data, i);
        weights[row] = mlc_element(data->weights.data, (mlc_type)data->weights.type,
                                   (ptrdiff_t)row * data->weights.strides[0]);
        if (!(weights[row] >= 0 && isfinite(weights[row])))
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "the weight of row %zu is %g; expected a finite number, 0 or more", row,
                            weights[row]);
        present += weights[row] > 0;
    }
    if (present < data->count) {
        MLC_TRY(mlc_rows_list(rows, arena, error));
        rows->count = 0;
        for (size_t i = 0; i < data->count; i++)
            if (weights[rows->index[i]] > 0)
                rows->index[rows->count++] = rows->index[i];
    }
    mlc_rows_weigh(rows);
    return MLC_OK;
}

mlc_status mlc_rows_present(mlc_rows *rows, const mlc_dataset *data, mlc_arena *arena,
                            mlc_error *error) {
    MLC_TRY(mlc_rows_select(rows, data, arena, error));
    return mlc_rows_check_weight(rows, error);
}

mlc_status mlc_rows_hold_out(mlc_rows *rows, mlc_rows *held, double fraction, bool by_class,
                             mlc_random random, mlc_arena *arena, mlc_error *error) {
    MLC_TRY(mlc_rows_list(rows, arena, error));
    const size_t count = rows->count;
    mlc_dealing dealing = {
        .rows = count, .parts = 2, .shares = (double[]){1 - fraction, fraction}, .random = random};
    size_t *sides = mlc_take(arena, count, sizeof *sides);
    *held = *rows;
    held->index = mlc_take(arena, count, sizeof *held->index);
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the validation rows");
    const mlc_picks picks = mlc_rows_range(rows, 0, count);
    if (by_class)
        MLC_TRY(mlc_number_rows(&dealing.classes, &rows->data->y, "y", picks, arena, error));
    if (rows->data->groups.data)
        MLC_TRY(mlc_number_rows(&dealing.groups, &rows->data->groups, "the group", picks, arena,
                                error));
    MLC_TRY(mlc_deal(sides, &dealing, error));

    rows->count = held->count = 0;
    for (size_t i = 0; i < count; i++) {
        mlc_rows *side = sides[i] ? held : rows;
        side->index[side->count++] = rows->index[i];
    }
    if (!held->count || !rows->count)
        return MLC_FAIL(
            error, MLC_ERROR_DATA, "validation_fraction=%g: %zu %s are too few to hold any out%s",
            fraction, dealing.groups.of ? dealing.groups.count : count,
            dealing.groups.of ? "groups" : "rows", by_class ? " and keep every class" : "");
    mlc_rows_weigh(rows);
    mlc_rows_weigh(held);
    return MLC_OK;
}
