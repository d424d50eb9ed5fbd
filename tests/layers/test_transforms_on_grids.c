/* Transforms before sequences and images, against the same transforms on a table whose rows are the
 * real steps or the pixels. */
#include "models/sequences.h"

#include <unistd.h>

static mlc_model *taught(const char *transforms, const char *layers, const mlc_dataset *data) {
    char steps[200];
    snprintf(steps, sizeof steps, "%s; %s", transforms, layers);
    mlc_model *model = model_of("network", "precision=float64", steps);
    ok(mlc_model_build_for(model, data, &fault));
    return model;
}

static const double *transformed(const mlc_model *model, const mlc_dataset *data, size_t width) {
    const int64_t rows = mlc_dataset_rows(data);
    const mlc_array output = mlc_matrix_f64(normals((size_t)rows * width), rows, (int64_t)width);
    ok(mlc_model_transform(model, data, &output, &fault));
    return output.data;
}

static const mlc_dataset *table_of_steps(sequences s, const double *weights) {
    double *table = zeros(s.rows * s.steps * s.features, sizeof *table);
    double *repeated = zeros(s.rows * s.steps, sizeof *repeated);
    size_t count = 0;
    for (size_t i = 0; i < s.rows; i++)
        for (size_t t = 0; t < (size_t)s.lengths[i]; t++, count++) {
            memcpy(table + count * s.features, s.x + (i * s.steps + t) * s.features,
                   s.features * sizeof *table);
            repeated[count] = weights[i];
        }
    return with_weights(
        dataset_of(mlc_matrix_f64(table, (int64_t)count, (int64_t)s.features), (mlc_array){0}),
        repeated);
}

/* The longer rows take several pieces. */
TEST(each_real_step_is_a_row) {
    static const char *const transforms[] = {
        "standardize; impute", "impute strategy=median; min_max",
        "impute; polynomial; mean_normalize", "one_hot columns=0; impute strategy=most_frequent"};
    seed_random(1);
    for (size_t c = 0; c < 2 * COUNT(transforms); c++) {
        sequences s = random_sequences(6, 1, c % 2 ? 600 : 5, 3);
        for (size_t j = 0; j < s.rows * s.steps * 3; j++)
            s.x[j] = j % 3 == 0 ? (double)between(0, 4) : j % 7 == 0 ? NAN : 3 * s.x[j] + 5;
        s = padded(s, s.steps, INFINITY);
        const double weights[] = {1, 0, 2, 0.5, 3, 1};
        const mlc_dataset *table = table_of_steps(s, weights),
                          *data = with_weights(ragged(s), weights);
        const mlc_model *flat = taught(transforms[c / 2], "dense units=1", table);
        const mlc_model *model = taught(transforms[c / 2], "lstm units=2; dense", data);
        const size_t width = (size_t)mlc_model_features(flat);
        assert_int_equal(mlc_model_features(model), s.steps * width);
        const double *wanted = transformed(flat, table, width);
        const double *got = transformed(model, data, s.steps * width),
                     *none = zeros(s.steps * width, sizeof *none);
        for (size_t i = 0; i < s.rows; i++, got += s.steps * width) {
            const size_t size = (size_t)s.lengths[i] * width;
            all_near(got, wanted, size, 1e-10);
            all_near(got + size, none, s.steps * width - size, 0);
            wanted += size;
        }
    }
}

/* The bytes lie channel by channel, as in PyTorch. */
TEST(an_image_has_one_mean_for_each_colour) {
    enum { ROWS = 5, SIDE = 20, PIXELS = SIDE * SIDE };
    static uint8_t bytes[ROWS][3][PIXELS];
    static double pixels[ROWS][PIXELS][3], scaled[ROWS][PIXELS][3];
    double means[3] = {0}, squares[3] = {0};
    seed_random(2);
    for (size_t i = 0; i < ROWS * PIXELS * 3; i++) {
        const size_t row = i / 3 / PIXELS, pixel = i / 3 % PIXELS, c = i % 3;
        const double value = pixels[row][pixel][c] = bytes[row][c][pixel] =
            (uint8_t)between(0, 80 * (c + 1));
        means[c] += value / (ROWS * PIXELS);
        squares[c] += value * value / (ROWS * PIXELS);
    }
    for (size_t i = 0; i < ROWS * PIXELS; i++)
        for (size_t c = 0; c < 3; c++)
            scaled[i / PIXELS][i % PIXELS][c] = (pixels[i / PIXELS][i % PIXELS][c] - means[c]) /
                                                sqrt(squares[c] - means[c] * means[c]);
    const mlc_array x = {bytes, MLC_U8, 4, {ROWS, SIDE, SIDE, 3}, {3 * PIXELS, SIDE, 1, PIXELS}};
    const mlc_dataset *data = dataset_of(x, (mlc_array){0});
    const mlc_dataset *ready =
        dataset_of(mlc_array_of(scaled, MLC_F64, 4, x.shape), (mlc_array){0});
    const char *layers = "conv2d filters=2 size=3; dense units=1";
    const mlc_model *model = taught("standardize", layers, data);
    all_near(tensor_of(model, "standardize1.mean"), means, 3, 1e-12);
    mlc_model *bare = model_of("network", "precision=float64", layers);
    ok(mlc_model_build_for(bare, ready, &fault));
    all_near(predictions_of(model, data, ROWS, 1), predictions_of(bare, ready, ROWS, 1), ROWS,
             1e-9);
}

TEST(one_hot_tokens_are_fitted_saved_and_loaded) {
    seed_random(3);
    sequences s = random_sequences(20, 1, 6, 1);
    for (size_t j = 0; j < 120; j++)
        s.x[j] = (double)between(0, 4);
    s = padded(s, 6, 99);
    mlc_dataset *data = dataset_of(mlc_matrix_f64(s.x, 20, 6), s.y);
    const mlc_array lengths = lengths_of(s);
    ok(mlc_dataset_set_lengths(data, &lengths, &fault));
    const mlc_model *model =
        fitted_to(data, "network", "epochs=1", "one_hot; standardize; gru units=3; dense");
    near(*tensor_of(model, "one_hot1.counts"), 5, 0);
    char path[] = "grid-XXXXXX";
    close(mkstemp(path));
    mlc_model *loaded;
    ok(mlc_model_save(model, path, &fault));
    ok(mlc_model_load(&loaded, path, &fault));
    unlink(path);
    all_near(predictions_of(kept_model(loaded), data, 20, 1), predictions_of(model, data, 20, 1),
             20, 0);
}

TEST(gradients_go_back_through_each_step) {
    seed_random(4);
    const sequences s = random_sequences(3, 2, 5, 2);
    mlc_model *model = taught("standardize; polynomial", "gru units=2; dense units=1", ragged(s));
    double outputs[3], gradient[30] = {0};
    const mlc_array x = x_of(s), lengths = lengths_of(s), y = mlc_vector_f64(outputs, 3);
    const mlc_array ones = mlc_vector_f64((double[]){1, 1, 1}, 3), dx = cube_of(gradient, 3, 5, 2);
    ok(mlc_model_forward_ragged(model, &x, &lengths, 0, &y, &fault));
    ok(mlc_model_backward(model, &ones, &dx, &fault));
    for (size_t j = 0; j < 30; j++) {
        const double middle = s.x[j];
        double sides[2];
        for (size_t k = 0; k < 2; k++) {
            s.x[j] = middle + (k ? 1e-6 : -1e-6);
            sides[k] = predictions_of(model, ragged(s), 3, 1)[j / 10];
        }
        s.x[j] = middle;
        near(gradient[j], (sides[1] - sides[0]) / 2e-6, 1e-7);
    }
}

/* With no weights a layer gives its bias, so that the answer is the mean plus one deviation. */
TEST(an_autoencoder_is_unscaled_at_each_step) {
    seed_random(5);
    const sequences s = padded(random_sequences(4, 1, 5, 2), 5, NAN);
    mlc_model *model = fitted_to(ragged(s), "network", "epochs=1 autoencoder=true",
                                 "standardize; gru units=3 output=all; dense");
    set_tensor(model, "dense1.weights", zeros(6, sizeof(double)));
    set_tensor(model, "dense1.bias", (double[]){1, 1});
    const double *mean = tensor_of(model, "standardize1.mean"),
                 *deviation = tensor_of(model, "standardize1.deviation");
    const double *got = predictions_of(model, ragged(s), 4, 10);
    for (size_t j = 0; j < 40; j++)
        near(got[j], (int64_t)(j % 10 / 2) < s.lengths[j / 10] ? mean[j % 2] + deviation[j % 2] : 0,
             1e-6);
}

TEST(the_own_loop_unscales_the_targets_of_each_step) {
    seed_random(6);
    sequences s = random_sequences(4, 1, 5, 2);
    double targets[40] = {0}, outputs[40] = {0}, sums[2] = {0};
    for (size_t j = 0; j < 40; j++)
        targets[j] = 7 * s.x[j] + 30;
    s.y = cube_of(targets, 4, 5, 2);
    mlc_model *model = fitted_to(ragged(s), "network", "epochs=1 precision=float64",
                                 "standardize; gru units=3 output=all; dense");
    const mlc_array x = x_of(s), lengths = lengths_of(s), y = cube_of(outputs, 4, 5, 2);
    ok(mlc_model_forward_ragged(model, &x, &lengths, 0, &y, &fault));
    all_near(outputs, predictions_of(model, ragged(s), 4, 10), 40, 1e-12);

    const double *deviation = tensor_of(model, "targets.deviation");
    for (size_t j = 0; j < 40; j++)
        sums[j % 2] += (int64_t)(j % 10 / 2) < s.lengths[j / 10] ? s.x[j] * deviation[j % 2] : 0;
    const mlc_array gradient = mlc_vector_f64(outputs, 2);
    ok(mlc_model_backward(model, &x, NULL, &fault));
    ok(mlc_model_get_gradient(model, "dense1.bias", &gradient, &fault));
    all_near(outputs, sums, 2, 1e-12);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(each_real_step_is_a_row),
        TIDY(an_image_has_one_mean_for_each_colour),
        TIDY(one_hot_tokens_are_fitted_saved_and_loaded),
        TIDY(gradients_go_back_through_each_step),
        TIDY(an_autoencoder_is_unscaled_at_each_step),
        TIDY(the_own_loop_unscales_the_targets_of_each_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
