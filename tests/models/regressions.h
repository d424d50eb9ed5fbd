/* Random regression problems, and what the linear model makes of them. */
#pragma once

#include "support.h"

typedef struct {
    size_t rows, columns;
    double *x, *y, *weights; /* the last may be NULL */
} sample;

typedef struct {
    mlc_model *model;
    double *w, b; /* [columns] */
} line;

/* Each value is there with probability `density`, and `common` of its variance is shared by its
 * row. The first five columns matter. */
static inline sample draw_sample(size_t rows, size_t columns, double density, double common) {
    const sample s = {rows, columns, normals(rows * columns), normals(rows), NULL};
    for (size_t i = 0; i < rows; i++) {
        const double shared = 1 + sqrt(common) * normal();
        double *x = s.x + i * columns;
        s.y[i] += 3;
        for (size_t j = 0; j < columns; j++) {
            x[j] = uniform() < density ? shared + sqrt(1 - common) * x[j] : 0;
            s.y[i] += j < 5 ? (2.5 - (double)j) * x[j] : 0;
        }
    }
    return s;
}

/* Whole numbers from 0 to 3. */
static inline sample weighed(sample s) {
    s.weights = zeros(s.rows, sizeof(double));
    for (size_t i = 0; i < s.rows; i++)
        s.weights[i] = (double)between(0, 3);
    return s;
}

static inline mlc_dataset *as_dense(sample s) {
    mlc_dataset *data = dataset_of(mlc_matrix_f64(s.x, (int64_t)s.rows, (int64_t)s.columns),
                                   mlc_vector_f64(s.y, (int64_t)s.rows));
    return s.weights ? with_weights(data, s.weights) : data;
}

static inline mlc_dataset *as_sparse(sample s) {
    mlc_dataset *data = sparse_of(s.x, s.rows, s.columns, mlc_vector_f64(s.y, (int64_t)s.rows));
    return s.weights ? with_weights(data, s.weights) : data;
}

static inline line fit_line(const mlc_dataset *data, const char *options) {
    line result = {.model = model_of("linear", "threads=2", NULL)};
    ok(mlc_model_set(result.model, options, &fault));
    ok(mlc_model_fit(result.model, data, NULL, &fault));
    assert_int_equal(mlc_model_stop(result.model), MLC_STOP_CONVERGED);
    const mlc_array intercept = mlc_vector_f64(&result.b, 1);
    ok(mlc_model_coefficients(result.model, NULL, &intercept, &fault));
    result.w = tensor_of(result.model, "weights");
    return result;
}

static inline double reported(line fit, const char *key) {
    return mlc_model_report_number(fit.model, key);
}
