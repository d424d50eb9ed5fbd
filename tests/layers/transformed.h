/* What the tests of the transforms share. */
#pragma once

#include "support.h"

static inline mlc_dataset *rows_of(const double *x, size_t rows, size_t columns) {
    return dataset_of(mlc_matrix_f64(x, (int64_t)rows, (int64_t)columns), (mlc_array){0});
}

/* A model whose transforms have learnt from these rows. */
static inline mlc_model *prepared(const char *steps, const mlc_dataset *data) {
    mlc_model *model = model_of("linear", "threads=3", steps);
    ok(mlc_model_build_for(model, data, &fault));
    return model;
}

static inline size_t features_of(const mlc_model *model) {
    return (size_t)mlc_model_features(model);
}

static inline double *transformed(const mlc_model *model, const mlc_dataset *data) {
    const int64_t rows = mlc_dataset_rows(data);
    const mlc_array output = mlc_matrix_f64(
        zeros((size_t)rows * features_of(model), sizeof(double)), rows, mlc_model_features(model));
    ok(mlc_model_transform(model, data, &output, &fault));
    return output.data;
}
