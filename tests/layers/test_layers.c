/* What each layer, loss and transform computes, against plain formulas. */
#include "support.h"

static mlc_model *built(const char *options, const char *steps, int64_t inputs) {
    mlc_model *model = model_of("network", options, steps);
    ok(mlc_model_build(model, 1, &inputs, &fault));
    return model;
}

static double *forward(mlc_model *model, const double *x, int64_t rows, int64_t inputs,
                       bool training) {
    const int64_t outputs = mlc_model_outputs(model);
    const mlc_array in = mlc_matrix_f64(x, rows, inputs),
                    out = mlc_matrix_f64(normals((size_t)(rows * outputs)), rows, outputs);
    ok(mlc_model_forward(model, &in, training, &out, &fault));
    return out.data;
}

TEST(dense_and_maxout_match_a_plain_loop) {
    for (int trial = 0; trial < 60; trial++) {
        const size_t rows = trial % 3 ? between(2, 70) : 1, inputs = between(1, 300);
        const size_t units = between(1, trial % 2 ? 15 : 200), pieces = trial % 5 ? 1 : 3;
        char steps[64];
        (void)sprintf(steps, "%s name=it units=%zu", pieces > 1 ? "maxout pieces=3" : "dense",
                      units);
        mlc_model *model = built(trial % 4 < 2 ? "precision=float64 threads=3" : "threads=2", steps,
                                 (int64_t)inputs);
        set_tensor(model, "it.bias", normals(units * pieces));
        const double *w = tensor_of(model, "it.weights"), *b = tensor_of(model, "it.bias");
        double *x = normals(rows * inputs), *wanted = normals(rows * units);
        for (size_t i = 0; i < rows * inputs; i++)
            x[i] = fmax(x[i], 0);
        for (size_t i = 0; i < rows * units; i++)
            for (size_t p = 0; p < pieces; p++) {
                double sum = b[p * units + i % units];
                for (size_t k = 0; k < inputs; k++)
                    sum += x[i / units * inputs + k] * w[(k * pieces + p) * units + i % units];
                wanted[i] = p ? fmax(wanted[i], sum) : sum;
            }
        all_near(forward(model, x, (int64_t)rows, (int64_t)inputs, false), wanted, rows * units,
                 trial % 4 < 2 ? 1e-13 : 1e-5);
    }
}

/* A network that passes its three inputs on to `steps` unchanged. */
static mlc_model *after_identity(const char *options, const char *steps) {
    char all[200];
    (void)sprintf(all, "dense units=3 %s", steps);
    mlc_model *model = built(options, all, 3);
    set_tensor(model, "dense1.weights", (double[]){1, 0, 0, 0, 1, 0, 0, 0, 1});
    return model;
}

static void check_output(const char *steps, const double *x, const double *wanted, size_t count) {
    all_near(forward(after_identity("precision=float64", steps), x, 1, 3, false), wanted, count,
             1e-15);
}

TEST(activations_and_joins_follow_their_definitions) {
    const double x[] = {-2, 0, 0.5}, sum = exp(-2) + 1 + exp(0.5);
    check_output("activation=sigmoid", x, (double[]){1 / (1 + exp(2)), 0.5, 1 / (1 + exp(-0.5))},
                 3);
    check_output("activation=tanh", x, (double[]){tanh(-2), 0, tanh(0.5)}, 3);
    check_output("activation=relu", x, (double[]){0, 0, 0.5}, 3);
    check_output("activation=leaky_relu slope=0.25", x, (double[]){-0.5, 0, 0.5}, 3);
    check_output("activation=softmax", x, (double[]){exp(-2) / sum, 1 / sum, exp(0.5) / sum}, 3);
    check_output("activation=softmax", (double[]){-1e4, -3e4, -1e4}, (double[]){0.5, 0, 0.5}, 3);
    check_output("activation=relu; add from=input", x, (double[]){-2, 0, 1}, 3);
    check_output("activation=relu; concat from=input", x, (double[]){0, 0, 0.5, -2, 0, 0.5}, 6);
}

static double loss_at(const char *options, const char *steps, const double *z, mlc_array y) {
    return loss_of(after_identity(options, steps), dataset_of(mlc_matrix_f64(z, 1, 3), y));
}

TEST(losses_follow_their_definitions) {
    const double z[] = {-2, 0.25, 4};
    const mlc_array y = mlc_matrix_f64((double[]){1, 0, 1}, 1, 3),
                    second = mlc_vector_i32(&(int32_t){1}, 1);
    near(loss_at("loss=mse", "", z, y), (9 + 0.0625 + 9) / 3, 1e-6);
    near(loss_at("loss=mae", "", z, y), (3 + 0.25 + 3) / 3, 1e-6);
    near(loss_at("loss=huber delta=2", "", z, y), (2 * (3 - 1) * 2 + 0.03125) / 3, 1e-6);
    near(loss_at("loss=quantile quantile=0.9", "", z, y), (0.9 * 3 + 0.1 * 3.25) / 3, 1e-6);
    const double binary = (log1p(exp(2)) + log1p(exp(0.25)) + log1p(exp(-4))) / 3;
    near(loss_at("loss=binary_cross_entropy", "", z, y), binary, 1e-6);
    near(loss_at("loss=binary_cross_entropy", "activation=sigmoid", z, y), binary, 1e-6);
    const double entropy = log(exp(-2) + exp(0.25) + exp(4)) - 0.25;
    near(loss_at("loss=cross_entropy", "", z, second), entropy, 1e-6);
    near(loss_at("loss=cross_entropy", "activation=softmax", z, second), entropy, 1e-6);

    const double huge[] = {-1e4, -2e4, 1e4};
    near(loss_at("loss=cross_entropy", "activation=softmax", huge, second), 3e4, 0);
    near(loss_at("loss=binary_cross_entropy", "activation=sigmoid", huge, y), 1e4 / 3, 1e-3);
}

TEST(dropout_drops_its_share_and_keeps_the_mean) {
    enum { ROWS = 4000, SIZE = 3 * ROWS };
    double *ones = normals(SIZE), dropped = 0, agreeing = 0;
    for (size_t i = 0; i < SIZE; i++)
        ones[i] = 1;
    mlc_model *model = after_identity("", "; dropout rate=0.25");
    const double *first = forward(model, ones, ROWS, 3, true),
                 *second = forward(model, ones, ROWS, 3, true);
    for (size_t i = 0; i < SIZE; i++) {
        assert_true(first[i] == 0 || fabs(first[i] - 4.0 / 3) < 1e-6);
        dropped += first[i] == 0;
        agreeing +=
            (first[i] == 0 && second[i] == 0) + (first[i] == 0 && first[(i + 1) % SIZE] == 0);
    }
    near(dropped / SIZE, 0.25, 0.015);
    near(agreeing / SIZE / 2, 0.0625, 0.01);
    all_near(forward(model, ones, ROWS, 3, false), ones, SIZE, 0);
}

TEST(batch_norm_uses_the_batch_and_then_its_running_statistics) {
    mlc_model *model = built("precision=float64", "batch_norm momentum=0.5 epsilon=1", 1);
    all_near(forward(model, (double[]){0, 0, 0, 4}, 4, 1, true),
             ((double[]){-0.5, -0.5, -0.5, 1.5}), 4, 1e-15);
    forward(model, (double[]){2, 4}, 2, 1, true);
    forward(model, (double[]){7, 9}, 2, 1, true);
    near(*tensor_of(model, "batch_norm1.mean"), ((1.0 + 3) / 2 + 8) / 2, 1e-15);
    near(*tensor_of(model, "batch_norm1.variance"), ((4.0 + 2) / 2 + 2) / 2, 1e-15);
    near(*forward(model, &(double){12}, 1, 1, false), 7 / sqrt(3.5), 1e-15);
}

TEST(batch_norm_knows_the_mean_after_three_updates) {
    double *x = normals(96);
    for (size_t i = 0; i < 96; i++)
        x[i] += 1000;
    mlc_model *model = model_of("network", "epochs=1", "batch_norm; dense");
    ok(mlc_model_fit(model, dataset_of(mlc_vector_f64(x, 96), mlc_vector_f64(normals(96), 96)),
                     NULL, &fault));
    near(*tensor_of(model, "batch_norm1.mean"), 1000, 0.5);
    near(*tensor_of(model, "batch_norm1.variance"), 1, 0.5);
}

TEST(a_prediction_does_not_depend_on_its_neighbours) {
    const double *x = normals(101 * 5);
    const mlc_dataset *all =
        dataset_of(mlc_matrix_f64(x, 101, 5), mlc_vector_f64(normals(101), 101));
    const mlc_dataset *one = dataset_of(mlc_matrix_f64(x + 5 * 50, 1, 5), (mlc_array){0});
    mlc_model *model = model_of("network", "epochs=3",
                                "dense units=20; batch_norm activation=relu; dropout; dense");
    ok(mlc_model_fit(model, all, NULL, &fault));
    const double alone = *predictions_of(model, one, 1, 1);
    near(*predictions_of(model, one, 1, 1), alone, 0);
    near(predictions_of(model, all, 101, 1)[50], alone, 1e-5);
}

static mlc_model *standardized(mlc_array x, const double *weights) {
    mlc_model *model = model_of("linear", "threads=3", "standardize");
    mlc_dataset *data = dataset_of(x, x);
    const mlc_array view = mlc_vector_f64(weights, x.shape[0]);
    ok(mlc_dataset_set_weights(data, weights ? &view : NULL, &fault));
    ok(mlc_model_fit(model, data, NULL, &fault));
    return model;
}

TEST(standardize_only_centres_a_constant_column) {
    mlc_model *model =
        standardized(mlc_vector_f64((double[]){0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1}, 7), NULL);
    set_tensor(model, "weights", &(double){1});
    set_tensor(model, "intercept", &(double){0});
    all_near(forward(model, (double[]){0.1, 0.2}, 2, 1, false), ((double[]){0, 0.1}), 2, 0);
}

TEST(standardize_is_exact_on_2_to_the_25_floats) {
    enum { SIZE = 1 << 25 };
    float *x = zeros(SIZE, sizeof *x);
    for (size_t i = 0; i < SIZE; i++)
        x[i] = (float)(1 + i % 2);
    const mlc_model *model = standardized(mlc_vector_f32(x, SIZE), NULL);
    near(*tensor_of(model, "standardize1.mean"), 1.5, 1e-12);
    near(*tensor_of(model, "standardize1.deviation"), 0.5, 1e-12);
}

TEST(standardize_counts_weights_and_minds_no_offset_or_unit) {
    const double x[] = {1e9 + 1, NAN, 1e9 + 4}, tiny[] = {1e-200, 4e-200, 1e-200};
    const mlc_model *model = standardized(mlc_vector_f64(x, 3), (double[]){2, 0, 1});
    near(*tensor_of(model, "standardize1.mean"), 1e9 + 2, 0);
    near(*tensor_of(model, "standardize1.deviation"), sqrt(2), 1e-15);
    near(*tensor_of(standardized(mlc_vector_f64(tiny, 3), NULL), "standardize1.deviation"),
         sqrt(2) * 1e-200, 1e-215);
}

static void unbuildable(const char *steps, mlc_status status, const char *words) {
    fails(mlc_model_build(model_of("network", "", steps), 2, (int64_t[]){2, 3}, &fault), status,
          words);
}

TEST(layers_that_do_not_fit_together_are_named) {
    unbuildable("dense units=4; add from=input", MLC_ERROR_OPTION,
                "layer add1: dense1 has 4 outputs, but input has 6");
    unbuildable("dense; dense units=1", MLC_ERROR_OPTION, "layer dense1: option units is needed");
    unbuildable("batch_norm", MLC_ERROR_OPTION, "add flatten");
    unbuildable("dropout", MLC_ERROR_STATE, "no layer with weights");
    unbuildable("dense units=1e9; dense units=1e9; dense units=1e9", MLC_ERROR_MEMORY, "weights");
    unbuildable("maxout units=1e9 pieces=1000", MLC_ERROR_MEMORY, "the limit is");
    mlc_model *model = model_of("network", "", "dense units=2");
    fails(mlc_model_add(model, "add", "from=dens1", &fault), MLC_ERROR_OPTION,
          "one of: input dense1");
    fails(mlc_model_add(model, "add", "", &fault), MLC_ERROR_OPTION, "must name");
    fails(mlc_model_add(model, "standardize", "", &fault), MLC_ERROR_OPTION,
          "before the first layer");
    fails(mlc_model_add(model, "Dense", "", &fault), MLC_ERROR_OPTION, "one_hot dense");
}

TEST(batch_norm_builds_on_statistics_that_were_given) {
    mlc_model *model = built("", "batch_norm", 1);
    const mlc_array negative = mlc_vector_f64(&(double){-1}, 1);
    fails(mlc_model_set_tensor(model, "batch_norm1.variance", &negative, &fault), MLC_ERROR_DATA,
          "cannot hold -1");
    set_tensor(model, "batch_norm1.mean", &(double){100});
    forward(model, (double[]){-1, 1}, 2, 1, true);
    near(*tensor_of(model, "batch_norm1.mean"), 90, 1e-4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(dense_and_maxout_match_a_plain_loop),
        TIDY(activations_and_joins_follow_their_definitions),
        TIDY(losses_follow_their_definitions),
        TIDY(dropout_drops_its_share_and_keeps_the_mean),
        TIDY(batch_norm_uses_the_batch_and_then_its_running_statistics),
        TIDY(batch_norm_knows_the_mean_after_three_updates),
        TIDY(a_prediction_does_not_depend_on_its_neighbours),
        TIDY(standardize_only_centres_a_constant_column),
        TIDY(standardize_is_exact_on_2_to_the_25_floats),
        TIDY(standardize_counts_weights_and_minds_no_offset_or_unit),
        TIDY(layers_that_do_not_fit_together_are_named),
        TIDY(batch_norm_builds_on_statistics_that_were_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
