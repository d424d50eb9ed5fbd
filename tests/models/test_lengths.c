/* Rows with lengths: padding changes nothing, and bad lengths are refused. */
#include "models/sequences.h"

static const char *const networks[] = {
    "batch_norm; lstm units=5; dense",
    "standardize; conv1d filters=4 size=2 activation=relu; gru units=3 bidirectional=true; dense",
    "dense units=3; dropout rate=0.3; rnn units=4 output=all; global_average_pool; dense",
};

TEST(padding_changes_no_fit_or_prediction) {
    seed_random(1);
    const sequences plain = padded(random_sequences(40, 2, 7, 3), 7, 0);
    const sequences others[] = {padded(plain, 7, NAN), padded(plain, 50, INFINITY)};
    const char *options = "epochs=2 batch_size=8 validation_fraction=0.2 threads=2";
    for (size_t n = 0; n < COUNT(networks); n++) {
        const mlc_model *wanted = fitted_to(ragged(plain), "network", options, networks[n]);
        for (size_t k = 0; k < COUNT(others); k++) {
            const mlc_dataset *data = ragged(others[k]);
            const mlc_model *got = fitted_to(data, "network", options, networks[n]);
            assert_true(same_bits(got, wanted));
            all_near(predictions_of(got, data, 40, 1), predictions_of(wanted, ragged(plain), 40, 1),
                     40, 0);
            near(loss_of(got, data), loss_of(wanted, ragged(plain)), 0);
        }
    }
}

/* With momentum=1 the running mean is that of the batch's seven real steps. */
TEST(batch_norm_then_lstm_sees_only_real_steps) {
    seed_random(2);
    sequences s = random_sequences(2, 1, 5, 1);
    s.lengths[0] = 2, s.lengths[1] = 5;
    double mean = 0;
    for (size_t j = 0; j < 10; j++)
        mean += j < 2 || j >= 5 ? s.x[j] / 7 : 0;
    const char *options = "epochs=1 optimizer=sgd learning_rate=0.5 precision=float64";
    const char *steps = "batch_norm momentum=1; lstm units=3; dense";
    const mlc_dataset *by_zeros = ragged(padded(s, 5, 0)), *by_millions = ragged(padded(s, 5, 1e6));
    const mlc_model *a = fitted_to(by_zeros, "network", options, steps);
    const mlc_model *b = fitted_to(by_millions, "network", options, steps);
    assert_true(same_bits(a, b));
    near(tensor_of(b, "batch_norm1.mean")[0], mean, 1e-12);
    all_near(predictions_of(b, by_millions, 2, 1), predictions_of(a, by_zeros, 2, 1), 2, 0);
}

TEST(each_row_is_predicted_as_it_would_be_alone) {
    seed_random(3);
    const sequences s = padded(random_sequences(30, 2, 9, 3), 9, NAN);
    for (size_t n = 0; n < COUNT(networks); n++) {
        const mlc_model *model =
            fitted_to(ragged(s), "network", "epochs=1 precision=float64", networks[n]);
        const double *all = predictions_of(model, ragged(s), s.rows, 1);
        const int64_t picks[] = {17, 3, 29};
        const double *some = predictions_of(model, subset_of(ragged(s), picks, 3), 3, 1);
        for (size_t i = 0; i < COUNT(picks); i++)
            near(some[i], all[picks[i]], 1e-12);
        for (size_t i = 0; i < s.rows; i++)
            near(*predictions_of(model, dataset_of(row_alone(s, i), (mlc_array){0}), 1, 1), all[i],
                 1e-12);
    }
}

TEST(streams_and_folds_carry_the_lengths) {
    seed_random(4);
    const sequences s = padded(random_sequences(36, 2, 6, 2), 6, NAN);
    const char *options = "epochs=2 batch_size=all optimizer=sgd precision=float64";
    const mlc_dataset *data = ragged(s);
    const mlc_model *whole = fitted_to(data, "network", options, networks[1]);
    const mlc_model *streamed = fitted_to(stream_of(data, 7), "network", options, networks[1]);
    all_near(predictions_of(streamed, data, 36, 1), predictions_of(whole, data, 36, 1), 36, 1e-10);
    near(loss_of(whole, stream_of(data, 5)), loss_of(whole, data), 1e-12);
    mlc_study *study;
    ok(mlc_model_cross_validate(&study, whole, data, "folds=3", &fault));
    mlc_study_free(study);
}

TEST(the_own_loop_neither_reads_nor_pushes_on_padding) {
    seed_random(5);
    const sequences s = random_sequences(4, 1, 6, 2);
    const char *const stacks[] = {"lstm units=2 output=all",
                                  "standardize; lstm units=2 output=all"};
    for (size_t n = 0; n < COUNT(stacks); n++) {
        double outputs[2][48], gradients[2][48] = {{0}};
        for (size_t k = 0; k < 2; k++) {
            const sequences given = padded(s, 6, k ? NAN : 0);
            mlc_model *model = built_for("precision=float64", stacks[n], 6, 2);
            const mlc_array x = x_of(given), lengths = lengths_of(s);
            const mlc_array y = cube_of(outputs[k], 4, 6, 2), dx = cube_of(gradients[k], 4, 6, 2);
            ok(mlc_model_forward_ragged(model, &x, &lengths, 1, &y, &fault));
            ok(mlc_model_backward(model, &x, &dx, &fault));
        }
        all_near(outputs[1], outputs[0], 48, 0);
        all_near(gradients[1], gradients[0], 48, 0);
        for (size_t j = 0; j < 48; j++)
            assert_int_equal(gradients[1][j] == 0, (int64_t)(j % 12 / 2) >= s.lengths[j / 12]);
    }
}

TEST(a_bad_length_is_refused_by_layer_and_row) {
    seed_random(6);
    const sequences s = random_sequences(12, 3, 6, 2);
    const char *steps = "conv1d filters=2 size=1; conv1d filters=2 size=3; lstm units=2; dense";
    mlc_model *model = fitted_to(ragged(s), "network", "epochs=1", steps);
    const struct {
        int64_t length;
        const char *words;
    } cases[] = {{0, "row 4 has length 0, but layer conv1d1 takes from 1 to the 6 steps"},
                 {-1, "row 4 has length -1"},
                 {7, "row 4 has length 7, but layer conv1d1"},
                 {2, "row 4 has length 2: layer conv1d2 is left with 2 steps"}};
    double weights[12], answers[12];
    for (size_t i = 0; i < 12; i++)
        weights[i] = i != 4;
    const mlc_array x = x_of(s), lengths = lengths_of(s), output = mlc_vector_f64(answers, 12);
    const mlc_dataset *good = range_of(ragged(s), 5, 7);
    for (size_t c = 0; c < COUNT(cases); c++) {
        s.lengths[4] = cases[c].length;
        const char *words = cases[c].words;
        fails(mlc_model_fit(model, ragged(s), NULL, &fault), MLC_ERROR_DATA, words);
        fails(mlc_model_fit(model, stream_of(ragged(s), 5), NULL, &fault), MLC_ERROR_DATA, words);
        fails(mlc_model_fit(model, good, ragged(s), &fault), MLC_ERROR_DATA, words);
        fails(mlc_model_partial_fit(model, ragged(s), &fault), MLC_ERROR_DATA, words);
        fails(mlc_model_predict(model, ragged(s), &output, &fault), MLC_ERROR_DATA, words);
        fails(mlc_model_forward_ragged(model, &x, &lengths, 0, &output, &fault), MLC_ERROR_DATA,
              words);
        ok(mlc_model_fit(model, with_weights(ragged(s), weights), NULL, &fault));
    }
}

TEST(a_real_step_must_be_finite) {
    seed_random(7);
    const sequences s = padded(random_sequences(12, 3, 6, 2), 6, NAN);
    mlc_model *model = fitted_to(ragged(s), "network", "epochs=1", networks[0]);
    s.x[5 * 12 + 3] = NAN;
    const mlc_array output = mlc_vector_f64(normals(12), 12);
    fails(mlc_model_predict(model, ragged(s), &output, &fault), MLC_ERROR_DATA, "row 5, column 3");
    fails(mlc_model_fit(model, ragged(s), NULL, &fault), MLC_ERROR_DATA, "row 5, column 3");
}

TEST(lengths_need_a_layer_that_reads_sequences) {
    const sequences s = random_sequences(12, 3, 6, 2);
    const char *const models[][2] = {
        {"linear", ""}, {"network", "dense"}, {"network", "conv2d filters=1 size=1; dense"}};
    for (size_t c = 0; c < COUNT(models); c++)
        fails(mlc_model_fit(model_of(models[c][0], "", models[c][1]), ragged(s), NULL, &fault),
              MLC_ERROR_ARGUMENT, "no layer reads sequences");
    const mlc_array lengths = lengths_of(s), few = mlc_vector_i64(s.lengths, 3);
    fails(mlc_dataset_set_lengths(sparse_of(s.x, 12, 12, s.y), &lengths, &fault),
          MLC_ERROR_ARGUMENT, "sparse");
    fails(mlc_dataset_set_lengths(ragged(s), &few, &fault), MLC_ERROR_ARGUMENT,
          "lengths has shape");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(padding_changes_no_fit_or_prediction),
        TIDY(batch_norm_then_lstm_sees_only_real_steps),
        TIDY(each_row_is_predicted_as_it_would_be_alone),
        TIDY(streams_and_folds_carry_the_lengths),
        TIDY(the_own_loop_neither_reads_nor_pushes_on_padding),
        TIDY(a_bad_length_is_refused_by_layer_and_row),
        TIDY(a_real_step_must_be_finite),
        TIDY(lengths_need_a_layer_that_reads_sequences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
