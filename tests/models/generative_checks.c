/* What the tests of gaussian and naive_bayes share. */
#include "generative_checks.h"

problem random_problem(size_t rows, size_t columns, size_t classes, bool counts) {
    const problem p = {rows,          columns,      classes, normals(rows * columns),
                       normals(rows), normals(rows)};
    const double *means = normals(classes * columns);
    for (size_t i = 0; i < rows; i++) {
        p.y[i] = (double)(i % classes);
        p.weights[i] = 0.5 + uniform();
        const double common = normal() / 2;
        for (size_t j = 0; j < columns; j++) {
            double *x = &p.x[i * columns + j];
            *x += common + means[i % classes * columns + j] / sqrt((double)columns);
            *x = uniform() < 0.5 ? 0 : counts ? round(2 * fabs(*x)) : round(*x * 0x1p20) / 0x1p20;
        }
    }
    return p;
}

problem moved(problem p, const double *scale, double offset) {
    const double *x = p.x;
    p.x = zeros(p.rows * p.columns, sizeof *p.x);
    for (size_t i = 0; i < p.rows * p.columns; i++)
        p.x[i] = x[i] * (scale ? scale[i % p.columns] : 1) + offset;
    return p;
}

problem widened(problem p) {
    double *x = zeros(p.rows * (p.columns + 1), sizeof *x);
    for (size_t i = 0; i < p.rows; i++)
        memcpy(x + i * (p.columns + 1), p.x + i * p.columns, p.columns * sizeof *x);
    p.x = x;
    p.columns++;
    return p;
}

static mlc_dataset *weighted(mlc_dataset *data, problem p) {
    return p.weights ? with_weights(data, p.weights) : data;
}

mlc_dataset *dense_rows(problem p) {
    return weighted(dataset_of(mlc_matrix_f64(p.x, (int64_t)p.rows, (int64_t)p.columns),
                               mlc_vector_f64(p.y, (int64_t)p.rows)),
                    p);
}

mlc_dataset *sparse_rows(problem p) {
    return weighted(sparse_of(p.x, p.rows, p.columns, mlc_vector_f64(p.y, (int64_t)p.rows)), p);
}

double *fitted_probabilities(problem p, const char *kind, const char *options) {
    const mlc_dataset *data = dense_rows(p);
    return probabilities_of(fitted_to(data, kind, options, NULL), data);
}

double *softmax(double *logits, problem p) {
    for (double *row = logits; row < logits + p.rows * p.classes; row += p.classes) {
        double top = -INFINITY, sum = 0;
        for (size_t k = 0; k < p.classes; k++)
            top = fmax(top, row[k]);
        for (size_t k = 0; k < p.classes; k++)
            sum += row[k] = exp(row[k] - top);
        for (size_t k = 0; k < p.classes; k++)
            row[k] /= sum;
    }
    return logits;
}

double class_mean(problem p, size_t k, size_t j, double *weight) {
    double sum = *weight = 0;
    for (size_t i = k; i < p.rows; i += p.classes) {
        sum += p.weights[i] * p.x[i * p.columns + j];
        *weight += p.weights[i];
    }
    return sum / *weight;
}

void check_every_row_right(const mlc_model *model, problem p) {
    const double *probabilities = probabilities_of(model, dense_rows(p));
    for (size_t i = 0; i < p.rows * p.classes; i++)
        near(probabilities[i], 0.5, 0.5);
    all_near(predictions_of(model, dense_rows(p), p.rows, 1), p.y, p.rows, 0);
}

static mlc_dataset *declaring(mlc_dataset *data, size_t classes) {
    static const double labels[] = {0, 1, 2, 3};
    const mlc_array list = mlc_vector_f64(labels, (int64_t)classes);
    ok(mlc_dataset_set_classes(data, &list, &fault));
    return data;
}

/* Fits of `first` rows, of one, and of the rest. */
static void check_partial_fits(const char *kind, const char *options, problem p, size_t first) {
    const mlc_dataset *data = dense_rows(p);
    mlc_model *model = model_of(kind, options, NULL);
    ok(mlc_model_partial_fit(model, declaring(range_of(data, 0, first), p.classes), &fault));
    ok(mlc_model_partial_fit(model, range_of(sparse_rows(p), first, 1), &fault));
    model = clone_of(model);
    ok(mlc_model_partial_fit(model, range_of(data, first + 1, p.rows - first - 1), &fault));
    all_near(probabilities_of(model, data), fitted_probabilities(p, kind, options),
             p.rows * p.classes, 1e-9);
}

void check_ways_to_fit(const char *kind, const char *options, bool counts) {
    check_partial_fits(kind, options, random_problem(12, 2, 2, counts), 6);
    for (size_t first = 1; first < 50; first += 16)
        check_partial_fits(kind, options, random_problem(60, between(1, 9), 4, counts), first);

    const problem p = random_problem(2000, 19, 3, counts);
    const mlc_dataset *data = dense_rows(p), *sparse = sparse_rows(p);
    mlc_model *model = model_of(kind, options, NULL);
    ok(mlc_model_set(model, "threads=1", &fault));
    ok(mlc_model_fit(model, data, NULL, &fault));
    const double *wanted = probabilities_of(model, data);
    all_near(probabilities_of(model, sparse), wanted, p.rows * 3, 1e-11);

    const mlc_dataset *forms[] = {data, sparse, stream_of(data, 700), stream_of(sparse, 2), NULL};
    ok(mlc_model_set(model, "threads=3", &fault));
    for (size_t i = 0; forms[i]; i++) {
        ok(mlc_model_fit(model, forms[i], NULL, &fault));
        all_near(probabilities_of(model, data), wanted, p.rows * 3, 1e-11);
    }

    for (size_t i = 1; i < p.rows; i += 3)
        p.weights[i] /= 4;
    ok(mlc_model_set(model, "class_weight=1:4 precision=float32", &fault));
    ok(mlc_model_fit(model, data, NULL, &fault));
    all_near(probabilities_of(model, data), wanted, p.rows * 3, 1e-4);
    all_near(probabilities_of(model, sparse), wanted, p.rows * 3, 1e-4);

    mlc_model *ambiguous = clone_of(model);
    ok(mlc_model_set(ambiguous, "class_weight=1:4,1:2", &fault));
    fails(mlc_model_fit(ambiguous, data, NULL, &fault), MLC_ERROR_OPTION, "names 1 twice");

    p.x[1234 * 19 + 18] = INFINITY;
    fails(mlc_model_fit(model, data, NULL, &fault), MLC_ERROR_DATA, "row 1234, column 18");
}

void check_priors(const char *kind, const char *options) {
    const problem p = random_problem(40, 3, 2, true);
    const mlc_dataset *data = dense_rows(p);
    mlc_model *model = model_of(kind, options, NULL);
    ok(mlc_model_build(model, 1, (int64_t[]){3}, &fault));
    all_near(probabilities_of(model, data), ((double[]){0.5, 0.5}), 2, 1e-15);

    ok(mlc_model_fit(model, declaring(dense_rows(p), 3), NULL, &fault));
    const double *wanted = fitted_probabilities(p, kind, options);
    const double *got = probabilities_of(model, data), *priors = tensor_of(model, "priors");
    set_tensor(model, "priors", (double[]){priors[0], 3 * priors[1], 1});
    const double *shifted = probabilities_of(model, data);
    for (size_t i = 0; i < p.rows; i++) {
        all_near(got + 3 * i, wanted + 2 * i, 2, 1e-12);
        near(shifted[3 * i + 1], 3 * wanted[2 * i + 1] / (1 + 2 * wanted[2 * i + 1]), 1e-12);
        near(got[3 * i + 2] + shifted[3 * i + 2], 0, 0);
    }
    const mlc_array constants = mlc_vector_f64(priors, 3);
    fails(mlc_model_set_tensor(model, "constants", &constants, &fault), MLC_ERROR_STATE, "fitting");
}
