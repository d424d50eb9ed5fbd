/* Prediction intervals, autoencoders, and coefficients in the user's units. */
#include "support.h"
#include "tables.h"

typedef struct {
    double *lower, *upper;
} bounds;

static mlc_status try_bounds(bounds *found, const mlc_model *model, const mlc_dataset *rows,
                             double coverage) {
    const int64_t count = mlc_dataset_rows(rows), outputs = mlc_model_outputs(model);
    *found = (bounds){normals((size_t)(count * outputs)), normals((size_t)(count * outputs))};
    const mlc_array lower = mlc_matrix_f64(found->lower, count, outputs);
    const mlc_array upper = mlc_matrix_f64(found->upper, count, outputs);
    return mlc_model_predict_interval(model, rows, coverage, &lower, &upper, &fault);
}

static double share_covered(const mlc_model *model, const mlc_dataset *rows, const double *y,
                            double coverage) {
    bounds found;
    ok(try_bounds(&found, model, rows, coverage));
    double inside = 0;
    for (int64_t i = 0; i < mlc_dataset_rows(rows); i++)
        inside += found.lower[i] <= y[i] && y[i] <= found.upper[i];
    return inside / (double)mlc_dataset_rows(rows);
}

/* A model that predicts 0 and 0, so that the targets are the errors. */
TEST(an_interval_reaches_to_the_error_of_the_conformal_rank) {
    const double y[9][2] = {{-3, 10}, {1, 20}, {9, 30},  {-5, 40}, {2, 50},
                            {7, 60},  {4, 70}, {-8, 80}, {6, 90}};
    const mlc_array x = mlc_vector_f64(normals(9), 9);
    mlc_model *model =
        fitted_to(dataset_of(x, mlc_matrix_f64(zeros(18, 8), 9, 2)), "linear", "", "");
    mlc_dataset *rows = dataset_of(x, mlc_matrix_f64(*y, 9, 2));
    bounds found;
    fails(try_bounds(&found, model, rows, 0.9), MLC_ERROR_STATE, "not calibrated");
    ok(mlc_model_calibrate(model, rows, &fault));
    for (int rank = 1; rank <= 9; rank++) {
        ok(try_bounds(&found, clone_of(model), rows, rank / 10.0));
        all_near(found.upper, ((double[]){rank, 10 * rank}), 2, 1e-14);
        all_near(found.lower + 16, ((double[]){-rank, -10 * rank}), 2, 1e-14);
    }
    fails(try_bounds(&found, model, rows, 0.95), MLC_ERROR_DATA, "at least 19 calibration rows");
    fails(try_bounds(&found, model, rows, 90), MLC_ERROR_ARGUMENT, "such as 0.9");

    /* The errors are now 1 1 1 1 1 1 2 3 4. */
    ok(mlc_model_calibrate(model, with_weights(rows, (double[]){1, 6, 0, 0, 1, 0, 1, 0, 0}),
                           &fault));
    ok(try_bounds(&found, model, rows, 0.7));
    near(*found.upper, 2, 1e-14);

    set_tensor(model, "intercept", (double[]){1, 1});
    fails(try_bounds(&found, model, rows, 0.7), MLC_ERROR_STATE, "not calibrated");
}

TEST(only_a_regressor_has_intervals) {
    const mlc_dataset *rows =
        dataset_of(mlc_vector_f64(normals(4), 4), mlc_vector_u8((uint8_t[]){0, 1, 0, 1}, 4));
    fails(mlc_model_calibrate(fitted_to(rows, "logistic", "", ""), rows, &fault), MLC_ERROR_STATE,
          "quantities");
}

TEST(intervals_cover_california_housing) {
    const table housing = california_housing();
    /* The rows are grouped by area, so every fourth is kept for the calibration. */
    int64_t *numbers = zeros(housing.train.rows, sizeof *numbers);
    size_t fitting = 0, kept = housing.train.rows;
    for (size_t i = 0; i < housing.train.rows; i++)
        numbers[i % 4 ? fitting++ : --kept] = (int64_t)i;
    const mlc_dataset *train = subset_of(housing.train.data, numbers, fitting);
    mlc_model *models[] = {fitted_to(train, "linear", "", CALIFORNIA_STEPS),
                           fitted_to(train, "network", "epochs=2 learning_rate=0.01",
                                     CALIFORNIA_STEPS
                                     "; standardize; dense units=16 activation=relu; dense")};
    for (size_t i = 0; i < 2; i++) {
        ok(mlc_model_calibrate(
            models[i], subset_of(housing.train.data, numbers + kept, housing.train.rows - kept),
            &fault));
        near(share_covered(models[i], housing.test.data, housing.test.y, 0.9), 0.9, 0.02);
    }
}

/* Rows lie on a line in four columns of unlike units. One is off it, though ordinary in each. */
TEST(an_autoencoder_rebuilds_rows_in_their_units_and_flags_the_odd_one) {
    enum { ROWS = 200, COLUMNS = 4 };
    const double units[COLUMNS] = {1, -1000, 0.01, 5};
    double *x = normals(ROWS * COLUMNS), *losses = normals(ROWS);
    for (size_t i = 0; i < ROWS; i++)
        for (size_t j = 0; j < COLUMNS; j++)
            x[i * COLUMNS + j] = units[j] * (7 + losses[i]);
    const mlc_dataset *rows = dataset_of(mlc_matrix_f64(x, ROWS, COLUMNS), (mlc_array){0});
    const mlc_model *model = fitted_to(rows, "network", "autoencoder=true optimizer=lbfgs",
                                       "standardize; dense units=1; dense");
    all_near(predictions_of(model, rows, ROWS, COLUMNS), x, ROWS * COLUMNS, 1e-3);

    for (size_t j = 0; j < COLUMNS; j++)
        x[42 * COLUMNS + j] = units[j] * (j % 2 ? 6 : 8);
    const mlc_array output = mlc_vector_f64(losses, ROWS);
    ok(mlc_model_row_losses(model, rows, &output, &fault));
    for (size_t i = 0; i < ROWS; i++)
        assert_true(i == 42 ? losses[i] > 0.5 : losses[i] < 1e-6);

    fails(
        mlc_model_fit(model_of("network", "autoencoder=true", "dense units=3"), rows, NULL, &fault),
        MLC_ERROR_OPTION, "3 outputs, but there are 4 inputs");
}

TEST(an_autoencoder_trains_as_a_network_whose_targets_are_its_inputs) {
    const mlc_array x = mlc_matrix_f64(normals(300 * 20), 300, 20);
    const char *layers = "dense units=5 activation=tanh; dropout rate=0.1; dense";
    assert_true(same_bits(
        fitted_to(dataset_of(x, (mlc_array){0}), "network", "autoencoder=true epochs=3", layers),
        fitted_to(dataset_of(x, x), "network", "epochs=3", layers)));
}

TEST(coefficients_do_not_depend_on_the_scaling) {
    enum { ROWS = 80 };
    double *x = normals(2 * ROWS), *y = normals(ROWS);
    for (size_t i = 0; i < ROWS; i++) {
        y[i] = x[2 * i] - x[2 * i + 1] + y[i] > 0;
        x[2 * i] = 500 + 30 * x[2 * i];
    }
    const mlc_dataset *rows = dataset_of(mlc_matrix_f64(x, ROWS, 2), mlc_vector_f64(y, ROWS));
    const char *kinds[] = {"linear", "logistic"},
               *steps[] = {"standardize", "min_max; mean_normalize"};
    for (size_t i = 0; i < 4; i++) {
        const mlc_model *plain = fitted_to(rows, kinds[i / 2], "l2=0", "");
        const mlc_model *scaled = fitted_to(rows, kinds[i / 2], "l2=0", steps[i % 2]);
        double got[3], wanted[3];
        const mlc_array weights = mlc_vector_f64(got, 2), intercept = mlc_vector_f64(got + 2, 1);
        ok(mlc_model_coefficients(scaled, &weights, &intercept, &fault));
        all_near(got, tensor_of(plain, "weights"), 2, 1e-8);
        all_near(got + 2, tensor_of(plain, "intercept"), 1, 1e-8);
        ok(mlc_model_standard_errors(plain, &weights, &intercept, &fault));
        memcpy(wanted, got, sizeof got);
        ok(mlc_model_standard_errors(scaled, &weights, &intercept, &fault));
        all_near(got, wanted, 3, 1e-7);
    }
    fails(mlc_model_coefficients(fitted_to(rows, "gaussian", "", ""), NULL, NULL, &fault),
          MLC_ERROR_STATE, "no coefficients");
}

static void refuse_errors(const mlc_dataset *rows, const char *kind, const char *options,
                          const char *words) {
    fails(mlc_model_standard_errors(fitted_to(rows, kind, options, ""), NULL, NULL, &fault),
          MLC_ERROR_STATE, words);
}

TEST(missing_standard_errors_come_with_their_reason) {
    const double x[] = {1, 2, 2, 4, 3, 6, 4, 8};
    const mlc_array y = mlc_vector_f64((const double[]){0, 0, 1, 1}, 4);
    mlc_dataset *rows = dataset_of((mlc_array){(void *)x, MLC_F64, 1, {4}, {2}}, y);
    refuse_errors(rows, "perceptron", "", "only linear and logistic");
    refuse_errors(rows, "logistic", "", "set l1=0 l2=0");
    refuse_errors(rows, "logistic", "l2=0", "separated");
    refuse_errors(rows, "linear", "optimizer=sgd epochs=1", "optimizer=auto");
    refuse_errors(rows, "linear", "loss=mae", "loss=mse alone");
    refuse_errors(dataset_of(mlc_matrix_f64(x, 4, 2), y), "linear", "", "combinations of others");
    refuse_errors(with_weights(rows, (double[]){0.1, 0.2, 0.3, 0.4}), "linear", "", "outnumber");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(an_interval_reaches_to_the_error_of_the_conformal_rank),
        TIDY(only_a_regressor_has_intervals),
        TIDY(intervals_cover_california_housing),
        TIDY(an_autoencoder_rebuilds_rows_in_their_units_and_flags_the_odd_one),
        TIDY(an_autoencoder_trains_as_a_network_whose_targets_are_its_inputs),
        TIDY(missing_standard_errors_come_with_their_reason),
        TIDY(coefficients_do_not_depend_on_the_scaling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
