/* Standard errors and separation, on tables of counts, whose answers have closed forms. */
#include "support.h"

/* counts[2][classes]: of the rows at x = 0 and at x = 10, which are given as weights. */
static mlc_dataset *table_of(const double *counts, size_t classes) {
    double *x = zeros(2 * classes, sizeof *x), *y = zeros(2 * classes, sizeof *y);
    for (size_t i = 0; i < 2 * classes; i++) {
        x[i] = i < classes ? 0 : 10;
        y[i] = (double)(i % classes);
    }
    const int64_t rows = 2 * (int64_t)classes;
    return with_weights(dataset_of(mlc_vector_f64(x, rows), mlc_vector_f64(y, rows)), counts);
}

/* Of a model with one column: the weights', and then the intercepts'. */
static double *errors_of(const mlc_model *model, int64_t outputs) {
    double *errors = zeros(2 * (size_t)outputs, sizeof *errors);
    const mlc_array weights = mlc_matrix_f64(errors, 1, outputs),
                    intercepts = mlc_vector_f64(errors + outputs, outputs);
    ok(mlc_model_standard_errors(model, &weights, &intercepts, &fault));
    return errors;
}

static void check_no_errors(const mlc_model *model) {
    fails(mlc_model_standard_errors(model, NULL, NULL, &fault), MLC_ERROR_STATE,
          "no standard errors");
}

/* Woolf's formula: a logarithm of a count n has the variance 1 / n. */
TEST(a_log_odds_ratio_has_woolfs_error) {
    const mlc_dataset *data = table_of((double[]){30, 12, 7, 21}, 2);
    const double first = 1.0 / 30 + 1.0 / 12, second = 1.0 / 7 + 1.0 / 21;
    const double wanted[] = {sqrt(first + second) / 10, sqrt(first)};
    all_near(errors_of(fitted_to(data, "logistic", "l2=0", ""), 1), wanted, 2, 1e-9);
    all_near(errors_of(fitted_to(data, "logistic", "l2=0 optimizer=lbfgs", "standardize"), 1),
             wanted, 2, 1e-9);
    all_near(errors_of(fitted_to(stream_of(data, 3), "logistic", "l2=0", ""), 1), wanted, 2, 1e-9);
    all_near(errors_of(fitted_to(data, "logistic", "l2=0 intercept=false", ""), 1),
             ((double[]){sqrt(second) / 10, 0}), 2, 1e-9);
}

static const double counts[2][3] = {{30, 12, 5}, {7, 21, 16}};

/* Of ln n_k less the mean of the three logarithms. */
static double balanced_variance(const double *n, size_t k) {
    return (4 / n[k] + 1 / n[(k + 1) % 3] + 1 / n[(k + 2) % 3]) / 9;
}

static double against_the_rest(const double *n, size_t k) {
    return 1 / n[k] + 1 / (n[(k + 1) % 3] + n[(k + 2) % 3]);
}

static void check_three_classes(const char *options, double (*variance)(const double *, size_t)) {
    const double *errors =
        errors_of(fitted_to(table_of((const double *)counts, 3), "logistic", options, ""), 3);
    for (size_t k = 0; k < 3; k++) {
        near(errors[k], sqrt(variance(counts[0], k) + variance(counts[1], k)) / 10, 1e-9);
        near(errors[3 + k], sqrt(variance(counts[0], k)), 1e-9);
    }
}

TEST(several_classes_have_the_errors_of_their_contrasts) {
    check_three_classes("l2=0", balanced_variance);
    check_three_classes("l2=0 multiclass=one_vs_all", against_the_rest);
}

TEST(an_empty_cell_is_separation) {
    const double tables[][6] = {
        {30, 12, 0, 21}, {1e6, 1e6, 0, 1}, {30, 0, 0, 21}, {30, 12, 5, 7, 0, 16}};
    for (size_t i = 0; i < COUNT(tables); i++) {
        const mlc_model *model =
            fitted_to(table_of(tables[i], i < 3 ? 2 : 3), "logistic", "l2=0", "");
        near(mlc_model_report_number(model, "separated"), 1, 0);
        check_no_errors(model);
    }
}

TEST(separable_rows_all_end_right) {
    enum { ROWS = 3000, COLUMNS = 4 };
    seed_random(1);
    double *x = normals(ROWS * COLUMNS), *y = normals(ROWS);
    for (int classes = 2; classes <= 3; classes++) {
        for (size_t i = 0; i < ROWS; i++) {
            const double score = x[i * COLUMNS] - 2 * x[i * COLUMNS + 1];
            y[i] = (score > 0.3) + (classes == 3 && score > 2);
        }
        const mlc_dataset *data =
            dataset_of(mlc_matrix_f64(x, ROWS, COLUMNS), mlc_vector_f64(y, ROWS));
        const mlc_model *model = fitted_to(data, "logistic", "l2=0", "");
        assert_int_equal(mlc_model_stop(model), MLC_STOP_CONVERGED);
        near(mlc_model_report_number(model, "separated"), 1, 0);
        all_near(predictions_of(model, data, ROWS, 1), y, ROWS, 0);
    }
}

TEST(only_a_unique_unpenalised_optimum_has_errors) {
    const mlc_dataset *data = table_of((double[]){30, 12, 7, 21}, 2);
    check_no_errors(fitted_to(data, "logistic", "", ""));
    check_no_errors(fitted_to(data, "logistic", "l2=0 l1=1", ""));
    check_no_errors(fitted_to(data, "logistic", "l2=0 epochs=1", ""));

    const double twins[] = {0, 0, 0, 0, 1, 1, 1, 1, 1, 1}, y[] = {0, 1, 0, 1, 1};
    const mlc_model *model = fitted_to(
        dataset_of(mlc_matrix_f64(twins, 5, 2), mlc_vector_f64(y, 5)), "logistic", "l2=0", "");
    all_near(tensor_of(model, "weights"), ((double[]){M_LN2 / 2, M_LN2 / 2}), 2, 1e-5);
    near(mlc_model_report_number(model, "separated"), 0, 0);
    check_no_errors(model);
}

TEST(a_column_that_is_constant_but_for_rounding_gets_no_weight) {
    enum { ROWS = 200 };
    double *x = normals(2 * ROWS), *y = normals(ROWS);
    for (size_t i = 0; i < ROWS; i++) {
        y[i] = y[i] + x[2 * i] > 0;
        x[2 * i + 1] = 1 + 0x1p-52 * (double)between(0, 2);
    }
    const mlc_array labels = mlc_vector_f64(y, ROWS);
    const mlc_dataset *dense = dataset_of(mlc_matrix_f64(x, ROWS, 2), labels);
    near(tensor_of(fitted_to(dense, "logistic", "l2=0", ""), "weights")[1], 0, 0);
    near(tensor_of(fitted_to(dense, "logistic", "l2=0", "standardize"), "weights")[1], 0, 0);
    near(tensor_of(fitted_to(sparse_of(x, ROWS, 2, labels), "logistic", "l2=0", ""), "weights")[1],
         0, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_column_that_is_constant_but_for_rounding_gets_no_weight),
        TIDY(a_log_odds_ratio_has_woolfs_error),
        TIDY(several_classes_have_the_errors_of_their_contrasts),
        TIDY(an_empty_cell_is_separation),
        TIDY(separable_rows_all_end_right),
        TIDY(only_a_unique_unpenalised_optimum_has_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
