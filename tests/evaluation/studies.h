/* What the tests of model selection share. Everything here is freed by `tidy`. */
#pragma once

#include "support.h"

typedef struct {
    mlc_dataset *train, *held;
} fold;

static inline fold fold_of(const mlc_dataset *data, size_t index, const char *options) {
    fold sides;
    ok(mlc_dataset_fold(&sides.train, &sides.held, data, (int64_t)index, options, &fault));
    return (fold){kept_dataset(sides.train), kept_dataset(sides.held)};
}

static inline size_t count_of(const mlc_dataset *data) {
    return (size_t)mlc_dataset_rows(data);
}

/* Where the rows stand in the arrays. */
static inline int64_t *rows_of(const mlc_dataset *data) {
    int64_t *rows = zeros(count_of(data), sizeof *rows);
    const mlc_array output = mlc_vector_i64(rows, mlc_dataset_rows(data));
    ok(mlc_dataset_get_rows(data, &output, &fault));
    return rows;
}

static inline double score_of(const mlc_model *model, const mlc_dataset *data, const char *metric) {
    double score;
    ok(mlc_model_score(model, data, metric, &score, &fault));
    return score;
}

/* A copy of a series, which must have this length. */
static inline double *series_of(const mlc_study *study, const char *key, size_t length) {
    const double *values;
    assert_int_equal(mlc_study_values(study, key, &values), length);
    return memcpy(zeros(length, sizeof *values), values, length * sizeof *values);
}

/* Normal columns, and targets that are a linear function of them with noise. */
typedef struct {
    double *x, *y;
    mlc_dataset *data;
} problem;

static inline problem regression(size_t rows, size_t columns, size_t targets, double noise) {
    problem made = {normals(rows * columns), normals(rows * targets), NULL};
    const double *weights = normals(columns * targets);
    for (size_t k = 0; k < rows * targets; k++) {
        made.y[k] = 3 + noise * made.y[k];
        for (size_t j = 0; j < columns; j++)
            made.y[k] += made.x[k / targets * columns + j] * weights[k % targets * columns + j];
    }
    made.data = dataset_of(mlc_matrix_f64(made.x, (int64_t)rows, (int64_t)columns),
                           mlc_matrix_f64(made.y, (int64_t)rows, (int64_t)targets));
    return made;
}

/* The same with the labels -1 and 5. */
static inline problem classification(size_t rows, size_t columns) {
    const problem made = regression(rows, columns, 1, 1);
    for (size_t i = 0; i < rows; i++)
        made.y[i] = made.y[i] > 3 ? 5 : -1;
    return made;
}

static inline mlc_dataset *with_groups(mlc_dataset *data, const int32_t *groups) {
    const mlc_array array = mlc_vector_i32(groups, mlc_dataset_rows(data));
    ok(mlc_dataset_set_groups(data, &array, &fault));
    return data;
}

/* A callback. */
static inline int count_call(const mlc_progress *progress, void *calls) {
    (void)progress;
    ++*(int *)calls;
    return 0;
}
