/* Transforms as steps of models: fits, coefficients, inverses and gradients. */
#include "layers/transformed.h"
#include "tables.h"

static mlc_dataset *problem_of(const double *x, const double *y, size_t rows, size_t columns) {
    return dataset_of(mlc_matrix_f64(x, (int64_t)rows, (int64_t)columns),
                      mlc_vector_f64(y, (int64_t)rows));
}

TEST(a_cubic_far_from_the_origin_is_recovered) {
    double x[21], y[21];
    for (int i = 0; i < 21; i++)
        x[i] = 300 + i, y[i] = pow(i - 10, 3);
    const mlc_model *model =
        fitted_to(problem_of(x, y, 21, 1), "linear", "", "polynomial degree=3");
    near(*predictions_of(model, rows_of((double[]){305}, 1, 1), 1, 1), -125, 1e-4);
}

static double root_mean_square_error(const mlc_model *model, table_rows rows) {
    const double *predictions = predictions_of(model, rows.data, rows.rows, 1);
    double sum = 0;
    for (size_t i = 0; i < rows.rows; i++)
        sum += pow(predictions[i] - rows.y[i], 2);
    return sqrt(sum / (double)rows.rows);
}

/* The figures are NumPy's. */
TEST(california_housing_gives_the_reference_errors) {
    const table housing = california_housing();
    const mlc_model *model = fitted_to(housing.train.data, "linear", "", CALIFORNIA_STEPS);
    assert_int_equal(features_of(model), 12);
    near(tensor_of(model, "impute1.fill")[4], 434, 0);
    near(root_mean_square_error(model, housing.train), 68795.140, 1e-3);
    near(root_mean_square_error(model, housing.test), 68402.157, 1e-3);
}

TEST(adult_has_108_features) {
    assert_int_equal(features_of(prepared(ADULT_STEPS, adult().train.data)), 108);
}

/* Three columns; the middle one has the levels 2, 4 and 6. */
static double *mixed_rows(size_t rows) {
    double *x = normals(rows * 3);
    for (size_t i = 0; i < rows; i++) {
        x[3 * i] = 3 * x[3 * i] + 2;
        x[3 * i + 1] = (double)(2 + i % 3 * 2);
        x[3 * i + 2] = x[3 * i + 2] / 2 - 1;
    }
    return x;
}

/* Whatever the weights are, the coefficients must make the same predictions from unscaled rows. */
TEST(coefficients_are_those_of_the_unscaled_columns_in_any_order_of_steps) {
    enum { ROWS = 30, OUTPUTS = 2 };
    static const char *const pairs[][2] = {
        {"standardize; min_max; impute; mean_normalize", ""},
        {"polynomial; standardize", "polynomial"},
        {"standardize; polynomial degree=4", "polynomial degree=4"},
        {"min_max; polynomial degree=3 interaction_only=true; standardize; impute",
         "polynomial degree=3 interaction_only=true"},
        {"standardize; one_hot columns=1", "one_hot columns=1"},
        {"one_hot columns=1 drop_first=true; standardize", "one_hot columns=1 drop_first=true"},
        {"min_max; one_hot columns=1; mean_normalize; polynomial degree=3; standardize",
         "one_hot columns=1; polynomial degree=3"},
        {"polynomial; standardize; polynomial", "polynomial; polynomial"},
        {"polynomial; min_max; one_hot columns=1", "polynomial; one_hot columns=1"},
    };
    const mlc_dataset *data = dataset_of(mlc_matrix_f64(mixed_rows(ROWS), ROWS, 3),
                                         mlc_matrix_f64(normals(ROWS * OUTPUTS), ROWS, OUTPUTS));
    for (size_t p = 0; p < COUNT(pairs); p++) {
        mlc_model *model = prepared(pairs[p][0], data);
        const size_t width = features_of(model);
        set_tensor(model, "weights", normals(width * OUTPUTS));
        set_tensor(model, "intercept", normals(OUTPUTS));
        double *weights = zeros(width * OUTPUTS, sizeof *weights), intercepts[OUTPUTS];
        const mlc_array matrix = mlc_matrix_f64(weights, (int64_t)width, OUTPUTS),
                        vector = mlc_vector_f64(intercepts, OUTPUTS);
        ok(mlc_model_coefficients(model, &matrix, &vector, &fault));

        mlc_model *plain = prepared(pairs[p][1], data);
        set_tensor(plain, "weights", weights);
        set_tensor(plain, "intercept", intercepts);
        all_near(predictions_of(plain, data, ROWS, OUTPUTS),
                 predictions_of(model, data, ROWS, OUTPUTS), ROWS * OUTPUTS, 1e-10);
    }
    fails(mlc_model_coefficients(prepared("standardize; polynomial; one_hot columns=1", data), NULL,
                                 NULL, &fault),
          MLC_ERROR_STATE, "scale after polynomial1 instead");
}

static double *forward(mlc_model *model, const double *x, size_t rows) {
    const int64_t outputs = mlc_model_outputs(model);
    const mlc_array inputs = mlc_matrix_f64(x, (int64_t)rows, 3);
    const mlc_array output =
        mlc_matrix_f64(zeros(rows * (size_t)outputs, sizeof *x), (int64_t)rows, outputs);
    ok(mlc_model_forward(model, &inputs, 0, &output, &fault));
    return output.data;
}

/* The loss is the outputs' product with random slopes. Moving the middle column would change its
 * level, so that has gradient 0 if it is expanded. */
static void check_input_gradient(const char *options, const char *steps) {
    enum { ROWS = 300 };
    double *x = mixed_rows(ROWS), *gradient = normals(ROWS * 3);
    for (size_t i = 2; strstr(steps, "impute") && i < ROWS * 3; i += 7)
        x[i] = NAN;
    mlc_model *model = model_of("network", options, steps);
    ok(mlc_model_build_for(model, rows_of(x, ROWS, 3), &fault));
    const size_t outputs = (size_t)mlc_model_outputs(model);
    const double *slopes = normals(ROWS * outputs), step = 1e-6;
    const mlc_array from = mlc_matrix_f64(slopes, ROWS, (int64_t)outputs);
    const mlc_array to = mlc_matrix_f64(gradient, ROWS, 3);
    double *moved = memcpy(normals(ROWS * 3), x, ROWS * 3 * sizeof *x);
    forward(model, moved, ROWS);
    memset(moved, 0, ROWS * 3 * sizeof *x);
    ok(mlc_model_backward(model, &from, &to, &fault));

    for (size_t j = 0; j < 3; j++) {
        const double *sides[2];
        for (size_t side = 0; side < 2; side++) {
            for (size_t i = 0; i < ROWS * 3; i++)
                moved[i] = x[i] + (i % 3 != j ? 0 : side ? step : -step);
            sides[side] = forward(model, moved, ROWS);
        }
        for (size_t i = 0; i < ROWS; i++) {
            double wanted = 0;
            for (size_t k = i * outputs; k < (i + 1) * outputs; k++)
                wanted += slopes[k] * (sides[1][k] - sides[0][k]) / (2 * step);
            near(gradient[3 * i + j], wanted, 1e-6 * (1 + fabs(wanted)));
        }
    }
}

TEST(input_gradients_go_back_through_every_transform) {
    static const char *const steps[] = {
        "min_max; mean_normalize; standardize; dense units=2",
        "standardize; polynomial degree=4; dense units=2 activation=tanh",
        "polynomial degree=3 interaction_only=true; min_max; polynomial; dense units=2",
        "impute; standardize; one_hot columns=1 drop_first=true; polynomial; dense units=2",
        "one_hot columns=1; min_max; polynomial; impute strategy=median; dense units=2",
    };
    for (size_t s = 0; s < COUNT(steps); s++)
        check_input_gradient("precision=float64", steps[s]);
    check_input_gradient("precision=float64 autoencoder=true",
                         "min_max; polynomial; standardize; impute; dense units=2; dense");
}

TEST(an_autoencoder_undoes_the_steps_after_the_last_that_expands) {
    enum { ROWS = 20, WIDTH = 9 };
    const mlc_dataset *data = rows_of(mixed_rows(ROWS), ROWS, 3);
    mlc_model *model = model_of("network", "precision=float64 autoencoder=true",
                                "standardize; polynomial; min_max; impute; standardize; dense");
    ok(mlc_model_build_for(model, data, &fault));
    double identity[WIDTH][WIDTH] = {{0}};
    for (size_t j = 0; j < WIDTH; j++)
        identity[j][j] = 1;
    set_tensor(model, "dense1.weights", *identity);
    all_near(predictions_of(model, data, ROWS, WIDTH),
             transformed(prepared("standardize; polynomial", data), data), ROWS * WIDTH, 1e-13);
}

TEST(no_model_takes_a_row_that_overflows) {
    double *x = normals(20), *y = normals(20), result;
    const mlc_dataset *data = problem_of(x, y, 20, 1);
    mlc_model *model = model_of("network", "", "polynomial; dense units=3 activation=tanh; dense");
    ok(mlc_model_partial_fit(model, data, &fault));
    const mlc_model *before = clone_of(model);
    x[7] = 1e30;
    fails(mlc_model_fit(model, data, NULL, &fault), MLC_ERROR_DATA, "row 7 overflows float32");
    fails(mlc_model_partial_fit(model, data, &fault), MLC_ERROR_DATA, "row 7 overflows float32");
    assert_true(same_bits(model, before));
    const mlc_array row = mlc_vector_f64(x + 7, 1), output = mlc_vector_f64(&result, 1);
    fails(mlc_model_predict(model, rows_of(x + 7, 1, 1), &output, &fault), MLC_ERROR_DATA,
          "overflows");
    fails(mlc_model_forward(model, &row, 0, &output, &fault), MLC_ERROR_DATA, "overflows");
}

TEST(a_validation_row_that_overflows_is_named) {
    double *x = normals(20), *y = normals(20);
    const mlc_dataset *train = problem_of(normals(20), normals(20), 20, 1);
    const mlc_dataset *validation = problem_of(x, y, 20, 1);
    mlc_model *network = model_of("network", "epochs=1", "standardize; dense");
    y[3] = 1e60;
    fails(mlc_model_fit(network, train, validation, &fault), MLC_ERROR_DATA,
          "validation: row 3 overflows float32, in column 0 of what comes out of targets");
    x[7] = 1e200;
    fails(mlc_model_fit(network, train, stream_of(validation, 20), &fault), MLC_ERROR_DATA,
          "validation: row 7 of a chunk overflows float32");
    fails(mlc_model_fit(model_of("linear", "", "polynomial"), train, validation, &fault),
          MLC_ERROR_DATA, "validation: row 7 overflows float64");

    /* Whichever side it falls on. */
    mlc_model *holder =
        model_of("network", "epochs=1 validation_fraction=0.5", "polynomial; dense");
    for (int seed = 0; seed < 8; seed++) {
        ok(mlc_model_set_number(holder, "seed", seed, &fault));
        fails(mlc_model_fit(holder, problem_of(x, normals(20), 20, 1), NULL, &fault),
              MLC_ERROR_DATA, "row 7 overflows");
    }
}

TEST(a_constant_fills_gaps_without_learning) {
    mlc_model *model = model_of("linear", "", "impute strategy=constant value=5");
    ok(mlc_model_build(model, 1, &(int64_t){1}, &fault));
    near(*transformed(model, rows_of(&(double){NAN}, 1, 1)), 5, 0);
    ok(mlc_model_partial_fit(model_of("network", "", "impute strategy=constant; dense"),
                             problem_of(normals(1), normals(1), 1, 1), &fault));
}

TEST(building_for_the_rows_first_does_not_change_a_partial_fit) {
    double *x = normals(60), *y = normals(30);
    for (size_t i = 0; i < 30; i++) {
        x[2 * i] *= 1000;
        y[i] = x[2 * i] > 0 ? 500 : 100;
    }
    const mlc_dataset *data = problem_of(x, y, 30, 2);
    const char *const cases[][2] = {{"adaline", ""}, {"linear", "optimizer=adam"}};
    for (size_t c = 0; c < COUNT(cases); c++) {
        mlc_model *plain = model_of(cases[c][0], cases[c][1], "impute"), *built = clone_of(plain);
        ok(mlc_model_build_for(built, data, &fault));
        for (int turn = 0; turn < 2; turn++) {
            ok(mlc_model_partial_fit(plain, data, &fault));
            ok(mlc_model_partial_fit(built, data, &fault));
        }
        assert_true(same_bits(plain, built));
    }
}

TEST(a_polynomial_has_nothing_to_learn_from_a_first_partial_fit) {
    ok(mlc_model_partial_fit(model_of("network", "", "polynomial; dense"),
                             problem_of(normals(1), normals(1), 1, 1), &fault));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_cubic_far_from_the_origin_is_recovered),
        TIDY(california_housing_gives_the_reference_errors),
        TIDY(adult_has_108_features),
        TIDY(coefficients_are_those_of_the_unscaled_columns_in_any_order_of_steps),
        TIDY(input_gradients_go_back_through_every_transform),
        TIDY(an_autoencoder_undoes_the_steps_after_the_last_that_expands),
        TIDY(no_model_takes_a_row_that_overflows),
        TIDY(a_validation_row_that_overflows_is_named),
        TIDY(a_constant_fills_gaps_without_learning),
        TIDY(building_for_the_rows_first_does_not_change_a_partial_fit),
        TIDY(a_polynomial_has_nothing_to_learn_from_a_first_partial_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
