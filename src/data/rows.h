/* The rows of a dataset that take part in one call. Nothing here copies x or y. */
#pragma once

#include "base/memory.h"
#include "base/random.h"
#include "data/dataset.h"

typedef struct {
    const mlc_dataset *data;
    size_t count;
    size_t *index; /* [count] rows of the dataset; NULL for all of them, in order */
    /* By row of the dataset: */
    double *weights;   /* positive; NULL for all ones */
    uint32_t *classes; /* places in a model's class list; NULL unless the targets are labels */
    double total_weight;
} mlc_rows;

static inline mlc_picks mlc_rows_range(const mlc_rows *rows, size_t first, size_t count) {
    return (mlc_picks){rows->index, first, count};
}

/* The dataset's row for the i-th of these. */
static inline size_t mlc_rows_at(const mlc_rows *rows, size_t i) {
    return rows->index ? rows->index[i] : i;
}

static inline double mlc_rows_weight(const mlc_rows *rows, size_t row) {
    return rows->weights ? rows->weights[row] : 1;
}

/* Every row, whatever its weight. */
mlc_rows mlc_rows_all(const mlc_dataset *data);

/* The rows of positive weight. */
mlc_status mlc_rows_present(mlc_rows *rows, const mlc_dataset *data, mlc_arena *arena,
                            mlc_error *error);

/* Sets total_weight. */
void mlc_rows_weigh(mlc_rows *rows);

/* Gives the rows an index that can be reordered. */
mlc_status mlc_rows_list(mlc_rows *rows, mlc_arena *arena, mlc_error *error);

/* Moves a random `fraction` of each class (of all rows, if class_count is 0) to *held. A class of
 * two or more rows appears on both sides. */
mlc_status mlc_rows_hold_out(mlc_rows *rows, mlc_rows *held, double fraction, size_t class_count,
                             mlc_random random, mlc_arena *arena, mlc_error *error);

/* Fails, naming the first place, unless these rows of `array` (the dataset's x or y) are finite in
 * `precision`. */
mlc_status mlc_rows_check_finite(const mlc_rows *rows, const mlc_array *array, const char *name,
                                 mlc_precision precision, size_t threads, mlc_error *error);
