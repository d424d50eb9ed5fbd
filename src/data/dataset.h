/* The inside of a dataset. */
#pragma once

#include "data/array.h"

#include <mlcore/dataset.h>

/* The arrays are in the form of mlc_array_as_rows. One that is absent has NULL data. */
struct mlc_dataset {
    mlc_array x, y, weights, classes;
    size_t rows, targets;
    mlc_shape shape;
};

/* A dataset in the caller's memory. */
mlc_status mlc_dataset_init(mlc_dataset *dataset, const mlc_array *x, const mlc_array *y,
                            mlc_error *error);
