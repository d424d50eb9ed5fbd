/* Networks as users build, fit and steer them. */
#include "support.h"

static const double corners[] = {0, 0, 0, 1, 1, 0, 1, 1};

TEST(a_small_network_learns_xor_with_default_options) {
    const mlc_dataset *data =
        dataset_of(mlc_matrix_f64(corners, 4, 2), mlc_vector_i32((int32_t[]){0, 1, 1, 0}, 4));
    for (int seed = 0; seed < 5; seed++) {
        mlc_model *model = model_of("network", seed < 4 ? "" : "optimizer=lbfgs",
                                    "dense units=8 activation=tanh; dense");
        ok(mlc_model_set_number(model, "seed", seed, &fault));
        ok(mlc_model_fit(model, data, NULL, &fault));
        all_near(predictions_of(model, data, 4, 1), ((double[]){0, 1, 1, 0}), 4, 0);
        near(loss_of(model, data), 0, 0.01);
    }
}

/* (a AND b) OR (NOT a AND NOT b) */
TEST(weights_set_by_hand_compute_xnor) {
    mlc_model *model = model_of(
        "network", "", "dense units=2 activation=sigmoid; dense units=1 activation=sigmoid");
    ok(mlc_model_build(model, 1, &(int64_t){2}, &fault));
    set_tensor(model, "dense1.weights", (double[]){20, -20, 20, -20});
    set_tensor(model, "dense1.bias", (double[]){-30, 10});
    set_tensor(model, "dense2.weights", (double[]){20, 20});
    set_tensor(model, "dense2.bias", (double[]){-10});
    all_near(predictions_of(model, dataset_of(mlc_matrix_f64(corners, 4, 2), (mlc_array){0}), 4, 1),
             ((double[]){1, 0, 0, 1}), 4, 1e-4);
}

TEST(several_targets_come_back_in_their_own_units) {
    enum { ROWS = 200 };
    double *x = normals(ROWS), *y = normals(2 * ROWS);
    for (size_t i = 0; i < ROWS; i++) {
        const double t = 2 * uniform() - 1;
        x[i] = 1e9 + t;
        y[2 * i] = 3e5 + 1e4 * t * t, y[2 * i + 1] = 1e-6 * sin(2 * t);
    }
    const mlc_dataset *data = dataset_of(mlc_vector_f64(x, ROWS), mlc_matrix_f64(y, ROWS, 2));
    mlc_model *model =
        model_of("network", "", "standardize; dense units=32 activation=relu; dense");
    ok(mlc_model_fit(model, data, NULL, &fault));
    const double *predicted = predictions_of(model, data, ROWS, 2);
    for (size_t i = 0; i < 2 * ROWS; i++)
        near(predicted[i], y[i], i % 2 ? 5e-8 : 500);
}

TEST(yes_or_no_targets_and_one_hot_classes_are_learnt) {
    const uint8_t gates[] = {0, 0, 0, 1, 0, 1, 1, 1},
                  one_hot[] = {1, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 1};
    const mlc_dataset *data = dataset_of(mlc_matrix_f64(corners, 4, 2), mlc_matrix_u8(gates, 4, 2));
    mlc_model *model = model_of("network", "optimizer=lbfgs", "dense");
    fails(mlc_model_fit(model, data, NULL, &fault), MLC_ERROR_OPTION, "ambiguous");
    ok(mlc_model_set(model, "loss=cross_entropy", &fault));
    fails(mlc_model_fit(model, data, NULL, &fault), MLC_ERROR_DATA, "row 0 of y sums to 0");
    ok(mlc_model_fit(model, dataset_of(mlc_matrix_f64(corners, 4, 2), mlc_matrix_u8(one_hot, 4, 3)),
                     NULL, &fault));
    all_near(predictions_of(model, data, 4, 1), ((double[]){0, 1, 1, 2}), 4, 0);

    ok(mlc_model_set(model, "loss=binary_cross_entropy", &fault));
    ok(mlc_model_fit(model, data, NULL, &fault));
    const double wanted[] = {0, 0, 0, 1, 0, 1, 1, 1};
    const mlc_array chances = mlc_matrix_f64(normals(8), 4, 2);
    ok(mlc_model_predict_proba(model, data, &chances, &fault));
    all_near(chances.data, wanted, 8, 1e-3);
    all_near(predictions_of(model, data, 4, 2), wanted, 8, 0);
}

static mlc_status fit_labels(const char *options, const char *steps, const int32_t *y) {
    mlc_model *model = model_of("network", "epochs=1", steps);
    ok(mlc_model_set(model, options, &fault));
    return mlc_model_fit(model, dataset_of(mlc_matrix_f64(corners, 4, 2), mlc_vector_i32(y, 4)),
                         NULL, &fault);
}

TEST(targets_that_do_not_suit_the_last_layer_are_named) {
    const int32_t three[] = {0, 1, 2, 2}, two[] = {0, 1, 1, 0}, prices[] = {100, 200, 300, 400};
    ok(fit_labels("", "dense units=10", three));
    ok(fit_labels("", "dense units=2", two));
    ok(fit_labels("loss=mse", "dense units=1", prices));
    fails(fit_labels("", "dense units=1", prices), MLC_ERROR_ARGUMENT, "loss=mse");
    fails(fit_labels("", "dense units=2", three), MLC_ERROR_ARGUMENT, "3 classes");
    fails(fit_labels("loss=mse", "dense units=2", two), MLC_ERROR_ARGUMENT,
          "dense1, has 2 outputs");
    fails(fit_labels("loss=cross_entropy", "dense units=1", two), MLC_ERROR_OPTION,
          "binary_cross_entropy");
    fails(fit_labels("loss=binary_cross_entropy", "dense", three), MLC_ERROR_DATA, "takes two");
    fails(fit_labels("loss=binary_cross_entropy", "dense units=2", two), MLC_ERROR_ARGUMENT,
          "has 2 outputs");
    fails(fit_labels("optimizer=lbfgs", "dropout; dense", two), MLC_ERROR_OPTION,
          "dropout is random");
    fails(fit_labels("batch_size=1", "batch_norm; dense", two), MLC_ERROR_OPTION,
          "more than one row");
}

TEST(initial_weights_suit_the_activation) {
    const char *const steps[] = {"dense units=100 activation=relu",
                                 "dense units=100 activation=tanh"};
    const double variances[] = {2.0 / 300, 2.0 / (300 + 100)};
    for (size_t c = 0; c < COUNT(steps); c++) {
        mlc_model *model = model_of("network", "", steps[c]);
        ok(mlc_model_build(model, 1, &(int64_t){300}, &fault));
        const double *w = tensor_of(model, "dense1.weights");
        double sum = 0, squares = 0;
        for (size_t i = 0; i < 30000; i++)
            sum += w[i], squares += w[i] * w[i];
        near(sum / 30000, 0, 0.002);
        near(squares / 30000 / variances[c], 1, 0.03);
    }
}

TEST(a_loop_of_ones_own_matches_the_librarys) {
    enum { ROWS = 12, HALF = ROWS / 2 };
    const double *x = normals(ROWS * 3), *y = normals(ROWS * 2);
    mlc_model *own = model_of(
        "network", "precision=float64 loss=mse l2=2 total_rows=12 clip_norm=0.5 batch_size=all",
        "dense units=20 activation=relu; dense units=2");
    ok(mlc_model_build(own, 1, &(int64_t){3}, &fault));
    mlc_model *reference = clone_of(own);
    for (int epoch = 0; epoch < 5; epoch++) {
        ok(mlc_model_partial_fit(
            reference, dataset_of(mlc_matrix_f64(x, ROWS, 3), mlc_matrix_f64(y, ROWS, 2)), &fault));
        for (size_t first = 0; first < ROWS; first += HALF) { /* two halves add up */
            double values[HALF * 2] = {0};
            const mlc_array in = mlc_matrix_f64(x + 3 * first, HALF, 3),
                            out = mlc_matrix_f64(values, HALF, 2);
            ok(mlc_model_forward(own, &in, true, &out, &fault));
            for (size_t i = 0; i < HALF * 2; i++)
                values[i] = (values[i] - y[2 * first + i]) / ROWS;
            ok(mlc_model_backward(own, &out, NULL, &fault));
        }
        ok(mlc_model_step(own, &fault));
    }
    size_t count;
    const double *wanted = tensors_of(reference, &count);
    all_near(tensors_of(own, &count), wanted, count, 1e-12);
}

TEST(a_loop_of_ones_own_must_keep_its_order) {
    mlc_model *model = model_of("network", "", "dense units=1");
    double value = 1e30;
    const mlc_array one = mlc_vector_f64(&value, 1), out = mlc_vector_f64(normals(1), 1),
                    bad = mlc_vector_f64(&(double){NAN}, 1);
    fails(mlc_model_forward(model, &one, true, &out, &fault), MLC_ERROR_STATE, "no weights yet");
    ok(mlc_model_build(model, 1, &(int64_t){1}, &fault));
    const mlc_model *before = clone_of(model);
    fails(mlc_model_backward(model, &one, NULL, &fault), MLC_ERROR_STATE, "forward pass");
    fails(mlc_model_step(model, &fault), MLC_ERROR_STATE, "no gradient waits");
    fails(mlc_model_forward(model, &bad, true, &out, &fault), MLC_ERROR_DATA, "row 0, column 0");
    ok(mlc_model_forward(model, &one, true, &out, &fault));
    fails(mlc_model_backward(model, &bad, NULL, &fault), MLC_ERROR_DATA, "output_gradient");
    ok(mlc_model_backward(model, &one, NULL, &fault));
    fails(mlc_model_backward(model, &one, NULL, &fault), MLC_ERROR_STATE, "forward pass");
    fails(mlc_model_step(model, &fault), MLC_ERROR_DIVERGED, "learning_rate");
    assert_true(same_bits(model, before));

    value = 1;
    ok(mlc_model_forward(model, &one, true, &out, &fault));
    ok(mlc_model_backward(model, &one, NULL, &fault));
    ok(mlc_model_clear_gradients(model, &fault));
    fails(mlc_model_step(model, &fault), MLC_ERROR_STATE, "no gradient waits");
}

TEST(a_last_softmax_gets_an_output_for_each_of_two_classes) {
    const mlc_dataset *data =
        dataset_of(mlc_matrix_f64(corners, 4, 2), mlc_vector_i32((int32_t[]){0, 0, 1, 1}, 4));
    mlc_model *model = model_of("network", "", "dense activation=softmax");
    ok(mlc_model_fit(model, data, NULL, &fault));
    all_near(predictions_of(model, data, 4, 1), ((double[]){0, 0, 1, 1}), 4, 0);
    fails(mlc_model_fit(model_of("network", "", "dense units=1 activation=softmax"), data, NULL,
                        &fault),
          MLC_ERROR_OPTION, "single output");
}

TEST(one_overflow_does_not_spoil_later_steps) {
    mlc_model *model = model_of("network", "threads=2",
                                "dense units=300; batch_norm; dense units=300; dense units=3");
    ok(mlc_model_build(model, 1, &(int64_t){200}, &fault));
    double *x = normals(64 * 200), *g = normals(64 * 3);
    const mlc_array in = mlc_matrix_f64(x, 64, 200), out = mlc_matrix_f64(normals(64 * 3), 64, 3),
                    gradient = mlc_matrix_f64(g, 64, 3);
    x[0] = 1e30;
    ok(mlc_model_forward(model, &in, true, &out, &fault));
    assert_true(isfinite(*tensor_of(model, "batch_norm1.variance")));
    x[0] = 0;
    for (int step = 0; step < 2; step++) {
        for (size_t i = 0; i < 64 * 3; i++)
            g[i] = step ? 0.01 : 3e38;
        ok(mlc_model_forward(model, &in, true, &out, &fault));
        ok(mlc_model_backward(model, &gradient, NULL, &fault));
        fails(mlc_model_step(model, &fault), step ? MLC_OK : MLC_ERROR_DIVERGED, "not finite");
    }
}

TEST(a_prediction_too_large_for_its_array_is_an_error) {
    mlc_model *model = model_of("linear", "", "");
    ok(mlc_model_build(model, 1, &(int64_t){1}, &fault));
    set_tensor(model, "weights", &(double){1e100});
    const mlc_array narrow = mlc_vector_f32((float[2]){0}, 2);
    fails(mlc_model_predict(model, dataset_of(mlc_vector_f64((double[]){0, 1}, 2), (mlc_array){0}),
                            &narrow, &fault),
          MLC_ERROR_DATA, "prediction is inf at row 1");
    fails(mlc_model_predict(model,
                            dataset_of(mlc_vector_f64((double[]){1e300, 0}, 2), (mlc_array){0}),
                            &narrow, &fault),
          MLC_ERROR_DATA, "overflows at row 0");
}

TEST(a_partial_fit_goes_on_from_what_was_given) {
    const double *x = normals(20);
    double y[20];
    for (size_t i = 0; i < 20; i++)
        y[i] = 3 * x[i] + 5;
    const mlc_dataset *data = dataset_of(mlc_vector_f64(x, 20), mlc_vector_f64(y, 20));
    mlc_model *model =
        model_of("network", "learning_rate=1e-9 loss=quantile", "standardize; dense units=1");
    fails(mlc_model_add(model, "batch_norm", "name=targets", &fault), MLC_ERROR_OPTION, "taken");
    ok(mlc_model_build(model, 1, &(int64_t){1}, &fault));
    set_tensor(model, "dense1.weights", &(double){3});
    set_tensor(model, "dense1.bias", &(double){4});
    ok(mlc_model_partial_fit(model, data, &fault));
    near(loss_of(model, data), 0.5, 1e-5);
    ok(mlc_model_set(model, "quantile=0.9", &fault));
    near(loss_of(model, data), 0.9, 1e-5);
}

TEST(whole_numbers_that_may_be_prices_are_not_taken_as_classes) {
    int32_t prices[200];
    for (int32_t i = 0; i < 200; i++)
        prices[i] = 1000 * (i % 80);
    const mlc_dataset *data =
        dataset_of(mlc_vector_f64(normals(200), 200), mlc_vector_i32(prices, 200));
    fails(mlc_model_fit(model_of("network", "", "dense"), data, NULL, &fault), MLC_ERROR_OPTION,
          "80 different whole numbers in 200 rows");
    assert_int_equal(
        mlc_model_outputs(fitted_to(data, "network", "loss=cross_entropy epochs=1", "dense")), 80);
}

TEST(every_scaler_scales_the_targets_too) {
    double *x = normals(100), *y = normals(100);
    for (size_t i = 0; i < 100; i++)
        y[i] = 2e5 + 1e5 * x[i];
    const mlc_dataset *data = dataset_of(mlc_vector_f64(x, 100), mlc_vector_f64(y, 100));
    const char *steps[] = {"standardize; dense", "min_max; dense", "mean_normalize; dense"};
    for (size_t i = 0; i < COUNT(steps); i++) {
        const mlc_model *model =
            fitted_to(data, "network", "learning_rate=0.05 epochs=300", steps[i]);
        double r2;
        ok(mlc_model_score(model, data, "r2", &r2, &fault));
        near(r2, 1, 0.01);
    }
}

TEST(any_first_layer_can_go_without_the_inputs_gradient) {
    const char *const steps[] = {"dropout; dense units=2", "batch_norm; dense units=2",
                                 "add from=input; dense units=2",
                                 "concat from=input; dense units=2", "maxout units=2"};
    const mlc_array x = mlc_matrix_f64(normals(12), 4, 3), dx = mlc_matrix_f64(normals(12), 4, 3),
                    y = mlc_matrix_f64(normals(8), 4, 2);
    for (size_t c = 0; c < COUNT(steps); c++) {
        mlc_model *models[2];
        for (size_t m = 0; m < 2; m++) {
            models[m] = model_of("network", "", steps[c]);
            ok(mlc_model_build(models[m], 1, &(int64_t){3}, &fault));
            ok(mlc_model_forward(models[m], &x, true, &y, &fault));
            ok(mlc_model_backward(models[m], &y, m ? &dx : NULL, &fault));
            ok(mlc_model_step(models[m], &fault));
        }
        assert_true(same_bits(models[0], models[1]));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(every_scaler_scales_the_targets_too),
        TIDY(whole_numbers_that_may_be_prices_are_not_taken_as_classes),
        TIDY(a_small_network_learns_xor_with_default_options),
        TIDY(weights_set_by_hand_compute_xnor),
        TIDY(several_targets_come_back_in_their_own_units),
        TIDY(yes_or_no_targets_and_one_hot_classes_are_learnt),
        TIDY(targets_that_do_not_suit_the_last_layer_are_named),
        TIDY(initial_weights_suit_the_activation),
        TIDY(a_loop_of_ones_own_matches_the_librarys),
        TIDY(a_loop_of_ones_own_must_keep_its_order),
        TIDY(a_last_softmax_gets_an_output_for_each_of_two_classes),
        TIDY(one_overflow_does_not_spoil_later_steps),
        TIDY(a_prediction_too_large_for_its_array_is_an_error),
        TIDY(a_partial_fit_goes_on_from_what_was_given),
        TIDY(any_first_layer_can_go_without_the_inputs_gradient),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
