/* The inside of a dataset. */
#pragma once

#include "data/names.h"
#include "data/source.h"

#include <mlcore/dataset.h>
#include <stdatomic.h>

/* The arrays are in the form of mlc_array_as_rows. One that is absent has NULL data. */
struct mlc_dataset {
    mlc_source x;
    mlc_array y, target_lengths, weights, groups, classes;
    size_t rows, targets;          /* of the arrays; `targets` is 0 without y */
    mlc_shape shape, target_shape; /* of a row of x, and of y */
    mlc_names column_names, class_names;

    size_t count;  /* the rows that belong to it: */
    size_t *index; /* [count], or NULL for all */

    mlc_chunk_source source; /* of a stream, which has nothing else but `classes` */
    void *user;

    mlc_arena arena;       /* whatever it owns */
    mlc_dataset *parent;   /* of a subset, kept alive by it, with the names */
    atomic_size_t holders; /* the user and its subsets */
};

/* Checks x, and makes it the rows of a dataset that has nothing else. */
mlc_status mlc_dataset_view(mlc_dataset *dataset, const mlc_array *x, mlc_error *error);

/* A subset whose index has room for `count` rows of the arrays, for the caller to fill. */
mlc_status mlc_dataset_begin_subset(mlc_dataset **subset, const mlc_dataset *dataset, size_t count,
                                    mlc_error *error);

/* The subset of these rows of the arrays. */
mlc_status mlc_dataset_pick(mlc_dataset **subset, const mlc_dataset *dataset, mlc_picks picks,
                            mlc_error *error);

/* Fails for NULL, and for a stream. `purpose` completes "a stream cannot be ...". */
mlc_status mlc_dataset_require_memory(const mlc_dataset *dataset, const char *purpose,
                                      mlc_error *error);

mlc_status mlc_dataset_require_targets(const mlc_dataset *dataset, mlc_error *error);
mlc_status mlc_dataset_refuse_target_lengths(const mlc_dataset *dataset, mlc_error *error);

/* The steps of a sequence that count, by its row of the arrays. */
static inline size_t mlc_dataset_length(const mlc_dataset *dataset, size_t row) {
    return dataset->x.lengths.data ? mlc_source_length(&dataset->x, row) : dataset->shape.extent[0];
}

/* The row of the arrays that is the dataset's i-th. */
static inline size_t mlc_dataset_row(const mlc_dataset *dataset, size_t i) {
    return dataset->index ? dataset->index[i] : i;
}
