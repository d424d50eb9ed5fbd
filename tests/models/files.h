/* What the tests of model files share. */
#pragma once

#include "support.h"

enum { ROWS = 60, COLUMNS = 3 };

/* Its bytes last until `tidy`, and a zero follows them. */
typedef struct {
    char *bytes;
    size_t size;
} image;

static inline image copy_of(const void *bytes, size_t size) {
    return (image){memcpy(zeros(size + 1, 1), bytes, size), size};
}

static inline image image_of(const mlc_model *model, bool is_checkpoint) {
    void *bytes;
    int64_t size;
    ok(mlc_model_save_memory(model, is_checkpoint, &bytes, &size, &fault));
    const image copy = copy_of(bytes, (size_t)size);
    mlc_free(bytes);
    return copy;
}

static inline mlc_model *model_in(image file) {
    mlc_model *model;
    ok(mlc_model_load_memory(&model, file.bytes, (int64_t)file.size, &fault));
    return kept_model(model);
}

static inline bool same_bytes(image a, image b) {
    return a.size == b.size && memcmp(a.bytes, b.bytes, a.size) == 0;
}

/* The same rows on every machine: three levels in the first column, and three classes. */
static inline mlc_dataset *plain_rows(void) {
    double *x = zeros(ROWS * COLUMNS, sizeof *x);
    int64_t *y = zeros(ROWS, sizeof *y);
    for (size_t i = 0; i < ROWS; i++) {
        y[i] = (int64_t)(i % 3);
        x[i * COLUMNS] = (double)(i / 4 % 3);
        x[i * COLUMNS + 1] = (double)(i * 7 % 16) / 8 + (double)y[i];
        x[i * COLUMNS + 2] = (double)(i * 5 % 11) / 4 + (y[i] == 1);
    }
    return dataset_of(mlc_matrix_f64(x, ROWS, COLUMNS), mlc_vector_i64(y, ROWS));
}

static inline double *scores_of(const mlc_model *model, const mlc_dataset *rows) {
    const int64_t count = mlc_dataset_rows(rows),
                  outputs = mlc_model_outputs(model) *
                            mlc_model_positions(model, mlc_dataset_columns(rows));
    const mlc_array scores =
        mlc_matrix_f64(zeros((size_t)(count * outputs), sizeof(double)), count, outputs);
    ok(mlc_model_predict_scores(model, rows, &scores, &fault));
    return scores.data;
}
