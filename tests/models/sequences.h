/* Random sequences with lengths, and the same with other padding. */
#pragma once

#include "support.h"

typedef struct {
    size_t rows, steps, features;
    double *x; /* [rows][steps][features] */
    int64_t *lengths;
    mlc_array y; /* a number for each row */
} sequences;

static inline mlc_array cube_of(const double *values, size_t a, size_t b, size_t c) {
    return mlc_array_of(values, MLC_F64, 3, (int64_t[]){(int64_t)a, (int64_t)b, (int64_t)c});
}

static inline mlc_array x_of(sequences s) {
    return cube_of(s.x, s.rows, s.steps, s.features);
}

static inline mlc_array lengths_of(sequences s) {
    return mlc_vector_i64(s.lengths, (int64_t)s.rows);
}

static inline sequences random_sequences(size_t rows, size_t shortest, size_t steps,
                                         size_t features) {
    const sequences s = {rows,
                         steps,
                         features,
                         normals(rows * steps * features),
                         zeros(rows, sizeof(int64_t)),
                         mlc_vector_f64(normals(rows), (int64_t)rows)};
    for (size_t i = 0; i < rows; i++)
        s.lengths[i] = (int64_t)between(shortest, steps);
    return s;
}

/* A copy with room for `steps`, and `filler` in all its padding. */
static inline sequences padded(sequences s, size_t steps, double filler) {
    sequences copy = s;
    copy.steps = steps;
    copy.x = zeros(s.rows * steps * s.features, sizeof(double));
    for (size_t i = 0; i < s.rows; i++)
        for (size_t j = 0; j < steps * s.features; j++)
            copy.x[i * steps * s.features + j] =
                j < (size_t)s.lengths[i] * s.features ? s.x[i * s.steps * s.features + j] : filler;
    return copy;
}

static inline mlc_dataset *ragged(sequences s) {
    mlc_dataset *data = dataset_of(x_of(s), s.y);
    const mlc_array lengths = lengths_of(s);
    ok(mlc_dataset_set_lengths(data, &lengths, &fault));
    return data;
}

/* One row without its padding, as x [1, length, features]. */
static inline mlc_array row_alone(sequences s, size_t row) {
    return cube_of(s.x + row * s.steps * s.features, 1, (size_t)s.lengths[row], s.features);
}

static inline mlc_model *built_for(const char *options, const char *steps, size_t length,
                                   size_t features) {
    mlc_model *model = model_of("network", options, steps);
    ok(mlc_model_build(model, 2, (int64_t[]){(int64_t)length, (int64_t)features}, &fault));
    return model;
}
