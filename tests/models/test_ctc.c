/* Networks with loss=ctc, decoding and edit distances, through the public calls. */
#include "support.h"

enum { ROWS = 64, STEPS = 12, LONGEST = 4, LETTERS = 3, FEATURES = LETTERS + 1 };

static const int64_t alphabet[LETTERS] = {-7, 0, INT64_C(1) << 40};
static const char *const reader = "conv1d filters=8 size=3 padding=same activation=tanh; dense";

typedef struct {
    double x[ROWS][STEPS][FEATURES];
    int64_t y[ROWS][LONGEST], steps[ROWS], lengths[ROWS];
} words;

static mlc_array cube(const double *values, int64_t rows, int64_t steps, int64_t width) {
    return mlc_array_of(values, MLC_F64, 3, (int64_t[]){rows, steps, width});
}

static mlc_dataset *with_lengths(mlc_dataset *data, const int64_t *steps, const int64_t *lengths) {
    const mlc_array of_x = mlc_vector_i64(steps, mlc_dataset_rows(data));
    const mlc_array of_y = mlc_vector_i64(lengths, mlc_dataset_rows(data));
    ok(mlc_dataset_set_lengths(data, steps ? &of_x : NULL, &fault));
    ok(mlc_dataset_set_target_lengths(data, lengths ? &of_y : NULL, &fault));
    return data;
}

/* Each letter lights its feature for a step or two, with a pause before and after. */
static words *draw_words(void) {
    words *self = zeros(1, sizeof *self);
    seed_random(1);
    for (size_t i = 0; i < ROWS; i++) {
        size_t step = 0;
        self->lengths[i] = (int64_t)between(0, LONGEST - 1);
        self->x[i][step++][LETTERS] = 1;
        for (int64_t k = 0; k < self->lengths[i]; k++) {
            const size_t letter = between(0, LETTERS - 1);
            self->y[i][k] = alphabet[letter];
            for (size_t held = between(1, 2); held > 0; held--)
                self->x[i][step++][letter] = 1;
            self->x[i][step++][LETTERS] = 1;
        }
        self->steps[i] = (int64_t)step;
        self->x[i][step][0] = NAN;
        self->y[i][self->lengths[i]] = 99;
    }
    return self;
}

static mlc_dataset *rows_of(const words *self) {
    return with_lengths(dataset_of(cube(self->x[0][0], ROWS, STEPS, FEATURES),
                                   mlc_matrix_i64(self->y[0], ROWS, LONGEST)),
                        self->steps, self->lengths);
}

static double score_of(const mlc_model *model, const mlc_dataset *data, const char *metric) {
    double score;
    ok(mlc_model_score(model, data, metric, &score, &fault));
    return score;
}

/* "aa", or its first `length` labels, over steps on which the blank and a are equally likely. */
static mlc_dataset *double_a(int64_t steps, int64_t length) {
    static const double x[3];
    static const int64_t y[] = {5, 5};
    int64_t *lengths = zeros(2, sizeof *lengths);
    lengths[0] = steps, lengths[1] = length;
    return with_lengths(dataset_of(cube(x, 1, 3, 1), mlc_matrix_i64(y, 1, 2)), lengths,
                        lengths + 1);
}

static mlc_model *undecided(void) {
    mlc_model *model =
        model_of("network", "loss=ctc init=zeros optimizer=sgd learning_rate=1 precision=float64",
                 "conv1d filters=1 size=1; dense");
    ok(mlc_model_build_for(model, double_a(3, 2), &fault));
    return model;
}

TEST(equal_labels_need_a_blank_between_them) {
    near(loss_of(undecided(), double_a(3, 2)), log(8) / 2, 1e-15);
    fails(mlc_model_fit(undecided(), double_a(2, 2), NULL, &fault), MLC_ERROR_DATA,
          "row 0 needs 3 steps for its 2 labels, but the last layer, dense1, gives it 2");
}

TEST(an_empty_target_has_the_gradient_of_the_blank_path) {
    mlc_model *model = undecided();
    near(loss_of(model, double_a(3, 0)), log(8), 1e-15);
    ok(mlc_model_partial_fit(model, double_a(3, 0), &fault));
    all_near(tensor_of(model, "dense1.bias"), ((double[]){1.5, -1.5}), 2, 1e-15);
}

TEST(a_target_must_fit_what_strides_leave) {
    words *data = draw_words();
    for (size_t i = 0; i < ROWS; i++)
        data->lengths[i] = i == 9 ? 3 : 0, data->steps[i] = 1;
    memcpy(data->y[9], alphabet, sizeof alphabet);
    memset(data->x[9], 0, sizeof data->x[9]);
    data->steps[9] = 4;
    mlc_model *model = model_of("network", "loss=ctc", "conv1d filters=2 size=1 stride=2; dense");
    fails(mlc_model_fit(model, rows_of(data), NULL, &fault), MLC_ERROR_DATA,
          "row 9 needs 3 steps for its 3 labels, but the last layer, dense1, gives it 2");
    assert_int_equal(mlc_model_outputs(model), 0);
}

TEST(a_step_follows_central_differences) {
    double weights[ROWS];
    for (size_t i = 0; i < ROWS; i++)
        weights[i] = (double)(i % 3);
    const mlc_dataset *data = with_weights(rows_of(draw_words()), weights);
    mlc_model *model =
        model_of("network",
                 "loss=ctc optimizer=sgd learning_rate=1 batch_size=all precision=float64", reader);
    ok(mlc_model_build_for(model, data, &fault));
    mlc_model *stepped = clone_of(model);
    ok(mlc_model_partial_fit(stepped, data, &fault));
    double *values = tensor_of(model, "dense1.weights");
    const double *after = tensor_of(stepped, "dense1.weights");
    for (size_t i = 0; i < (size_t)8 * (1 + LETTERS); i++) {
        const double value = values[i];
        double slope = 0;
        for (int side = -1; side <= 1; side += 2) {
            values[i] = value + side * 1e-5;
            set_tensor(model, "dense1.weights", values);
            slope += side * loss_of(model, data) / 2e-5;
        }
        values[i] = value;
        near(value - after[i], slope, 1e-8);
    }
}

static mlc_model *trained(const mlc_dataset *data) {
    return fitted_to(data, "network", "loss=ctc learning_rate=0.05 batch_size=16 epochs=25",
                     reader);
}

TEST(it_learns_to_spell_and_survives_its_file) {
    const words *truth = draw_words();
    const mlc_dataset *data = rows_of(truth);
    void *bytes;
    int64_t size;
    mlc_model *model;
    ok(mlc_model_save_memory(trained(data), 0, &bytes, &size, &fault));
    ok(mlc_model_load_memory(&model, bytes, size, &fault));
    kept_model(model);
    mlc_free(bytes);
    assert_int_equal(mlc_model_outputs(model), 1 + LETTERS);
    near(score_of(model, data, NULL), 0, 0);
    near(score_of(model, data, "edit_distance beam=4"), 0, 0);

    int64_t read[ROWS][LONGEST] = {0}, counts[ROWS] = {0};
    mlc_array labels = mlc_matrix_i64(read[0], ROWS, LONGEST);
    const mlc_array lengths = mlc_vector_i64(counts, ROWS);
    ok(mlc_model_decode(model, data, NULL, &labels, &lengths, &fault));
    assert_memory_equal(counts, truth->lengths, sizeof counts);
    for (size_t i = 0; i < ROWS; i++)
        for (int64_t k = 0; k < LONGEST; k++)
            assert_int_equal(read[i][k], k < counts[i] ? truth->y[i][k] : 0);
    labels.shape[1] = 2;
    fails(mlc_model_decode(model, data, NULL, &labels, &lengths, &fault), MLC_ERROR_ARGUMENT,
          "has 3 labels, but `labels` has room for 2");
    assert_memory_equal(counts, truth->lengths, sizeof counts);
    labels.type = MLC_I32;
    fails(mlc_model_decode(model, data, NULL, &labels, &lengths, &fault), MLC_ERROR_ARGUMENT,
          "cannot hold the label");
    fails(mlc_model_predict(model, data, &lengths, &fault), MLC_ERROR_STATE, "mlc_model_decode");
    fails(mlc_model_score(model, data, "accuracy", &(double){0}, &fault), MLC_ERROR_STATE,
          "label_error_rate");
}

TEST(scores_probabilities_and_losses_agree_with_the_model) {
    const words *truth = draw_words();
    const mlc_dataset *data = rows_of(truth);
    mlc_model *model = model_of("network", "loss=ctc threads=2", reader);
    ok(mlc_model_build_for(model, data, &fault));
    double z[ROWS][STEPS][FEATURES] = {0}, p[ROWS][STEPS][FEATURES] = {0}, losses[ROWS] = {0},
           mean = 0;
    const mlc_array scores = cube(z[0][0], ROWS, STEPS, FEATURES);
    const mlc_array chances = cube(p[0][0], ROWS, STEPS, FEATURES);
    const mlc_array each = mlc_vector_f64(losses, ROWS);
    ok(mlc_model_predict_scores(model, data, &scores, &fault));
    ok(mlc_model_predict_proba(model, data, &chances, &fault));
    ok(mlc_model_row_losses(model, data, &each, &fault));
    for (size_t i = 0; i < ROWS; i++) {
        mean += losses[i] / ROWS;
        near(log(p[i][0][1] / p[i][0][0]), z[i][0][1] - z[i][0][0], 1e-6);
        if (!truth->lengths[i])
            near(losses[i], -log(p[i][0][0]), 1e-6);
    }
    near(loss_of(model, data), mean, 1e-6);
    near(loss_of(model, stream_of(data, 10)), mean, 1e-6);

    int64_t read[2][ROWS][STEPS], counts[2][ROWS];
    const mlc_array steps = mlc_vector_i64(truth->steps, ROWS);
    const mlc_array classes = mlc_vector_i64(alphabet, LETTERS);
    mlc_array labels = mlc_matrix_i64(read[0][0], ROWS, STEPS);
    mlc_array lengths = mlc_vector_i64(counts[0], ROWS);
    ok(mlc_model_decode(model, data, "beam=5", &labels, &lengths, &fault));
    labels.data = read[1], lengths.data = counts[1];
    ok(mlc_decode(&scores, &steps, &classes, "beam=5", &labels, &lengths, &fault));
    assert_memory_equal(read[0], read[1], sizeof read[0]);
    assert_memory_equal(counts[0], counts[1], sizeof counts[0]);

    const mlc_array y = mlc_matrix_i64(truth->y[0], ROWS, LONGEST);
    const mlc_array y_lengths = mlc_vector_i64(truth->lengths, ROWS);
    double rate;
    ok(mlc_sequence_metric(&rate, "label_error_rate", &y, &y_lengths, &labels, &lengths, NULL,
                           &fault));
    near(score_of(model, data, "label_error_rate beam=5"), rate, 0);
}

/* So many outputs are decoded in several portions. */
TEST(a_row_is_decoded_as_it_would_be_alone) {
    const mlc_dataset *data = rows_of(draw_words());
    mlc_model *model = model_of("network", "loss=ctc", "conv1d filters=6000 size=1 stride=2");
    ok(mlc_model_build(model, 2, (int64_t[]){5, FEATURES}, &fault));
    int32_t all[ROWS][STEPS] = {0}, one[STEPS] = {0}, counts[ROWS];
    mlc_array labels = mlc_matrix_i32(all[0], ROWS, STEPS), lengths = mlc_vector_i32(counts, ROWS);
    ok(mlc_model_decode(model, data, NULL, &labels, &lengths, &fault));
    labels = mlc_vector_i32(one, STEPS), lengths.shape[0] = 1;
    for (size_t i = 0; i < ROWS; i += 7) {
        ok(mlc_model_decode(model, range_of(data, i, 1), NULL, &labels, &lengths, &fault));
        assert_true(one[0] > 0);
        assert_memory_equal(one, all[i], sizeof one);
    }
}

TEST(a_weight_is_a_repeated_or_absent_row) {
    words *truth = draw_words();
    const mlc_model *model = fitted_to(rows_of(truth), "network", "loss=ctc epochs=1", reader);
    const double weights[ROWS] = {2, 0, 1, 3, 1};
    truth->lengths[1] = -1;
    const mlc_dataset *weighted = with_weights(rows_of(truth), weights);
    const mlc_dataset *repeated = subset_of(rows_of(truth), (int64_t[]){0, 0, 2, 3, 3, 3, 4}, 7);
    near(loss_of(model, weighted), loss_of(model, repeated), 1e-5);
    near(score_of(model, weighted, NULL), score_of(model, repeated, NULL), 1e-15);
}

TEST(it_validates_and_cross_validates) {
    const mlc_dataset *data = rows_of(draw_words());
    const mlc_model *model = fitted_to(
        data, "network",
        "loss=ctc learning_rate=0.05 batch_size=8 epochs=25 validation_fraction=0.2", reader);
    assert_true(mlc_model_report_number(model, "validation_loss") < 0.2);
    mlc_study *study;
    const double *rates;
    ok(mlc_model_cross_validate(&study, model, data, "folds=2 beam=2 metric=label_error_rate",
                                &fault));
    assert_int_equal(mlc_study_values(study, "scores", &rates), 2);
    assert_true(rates[0] + rates[1] < 0.1);
    mlc_study_free(study);
}

static void refuses(const char *options, const char *steps, const mlc_dataset *data,
                    mlc_status status, const char *message) {
    fails(mlc_model_fit(model_of("network", options, steps), data, NULL, &fault), status, message);
}

TEST(what_cannot_be_spelled_is_refused) {
    words *truth = draw_words();
    const mlc_dataset *data = rows_of(truth);
    refuses("loss=ctc", "conv1d filters=2 size=1; flatten; dense", data, MLC_ERROR_OPTION,
            "loss=ctc needs an output at each step");
    refuses("loss=ctc", "conv1d filters=2 size=1; dense units=3", data, MLC_ERROR_ARGUMENT,
            "one for each class and one for the blank");
    refuses("loss=ctc class_weight=balanced", reader, data, MLC_ERROR_OPTION, "class_weight");
    refuses("", reader, data, MLC_ERROR_OPTION, "only loss=ctc");
    truth->lengths[7] = LONGEST + 1;
    refuses("loss=ctc", reader, data, MLC_ERROR_DATA, "row 7 of y has the length 5");
    memset(truth->lengths, 0, sizeof truth->lengths);
    refuses("loss=ctc", reader, data, MLC_ERROR_DATA, "y has no labels");
    truth->lengths[3] = 1, truth->y[3][0] = 8;
    fails(mlc_model_loss(trained(rows_of(draw_words())), data, &(double){0}, &fault),
          MLC_ERROR_DATA, "y is 8 at row 3");
}

/* The likeliest path is two blanks, at 0.36, but the three that spell a have 0.64 together. */
TEST(a_beam_sums_the_paths_of_a_label) {
    double z[] = {log(0.6), log(0.4), log(0.6), log(0.4)};
    int32_t read[2] = {0}, count = -1;
    const mlc_array scores = cube(z, 1, 2, 2);
    const mlc_array labels = mlc_vector_i32(read, 2), lengths = mlc_vector_i32(&count, 1);
    ok(mlc_decode(&scores, NULL, NULL, NULL, &labels, &lengths, &fault));
    assert_int_equal(count, 0);
    ok(mlc_decode(&scores, NULL, NULL, "beam=2", &labels, &lengths, &fault));
    assert_true(count == 1 && read[0] == 1);
    fails(mlc_decode(&scores, NULL, NULL, "beam=0", &labels, &lengths, &fault), MLC_ERROR_OPTION,
          "beam");
    z[3] = NAN;
    fails(mlc_decode(&scores, NULL, NULL, NULL, &labels, &lengths, &fault), MLC_ERROR_DATA,
          "row 0, step 1, output 1");
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int64_t edits_by_recursion(const uint8_t *a, int64_t m, const uint8_t *b, int64_t n) {
    if (!m || !n)
        return m + n;
    const int64_t both = edits_by_recursion(a + 1, m - 1, b + 1, n - 1) + (*a != *b);
    const int64_t first = edits_by_recursion(a + 1, m - 1, b, n) + 1;
    const int64_t second = edits_by_recursion(a, m, b + 1, n - 1) + 1;
    return both < first && both < second ? both : first < second ? first : second;
}

TEST(edit_distances_match_their_definition) {
    uint8_t a[ROWS][5], b[ROWS][6];
    int64_t m[ROWS], n[ROWS];
    double w[ROWS], edits = 0, labels = 0, weight = 0, value;
    seed_random(2);
    for (size_t i = 0; i < ROWS; i++) {
        for (size_t k = 0; k < 6; k++)
            a[i][k % 5] = (uint8_t)between(0, 2), b[i][k] = (uint8_t)between(0, 2);
        m[i] = (int64_t)between(0, 5), n[i] = (int64_t)between(0, 6);
        weight += w[i] = (double)between(0, 2);
        edits += w[i] * (double)edits_by_recursion(a[i], m[i], b[i], n[i]);
        labels += w[i] * (double)m[i];
    }
    const mlc_array y = mlc_matrix_u8(a[0], ROWS, 5), guess = mlc_matrix_u8(b[0], ROWS, 6);
    const mlc_array of_y = mlc_vector_i64(m, ROWS), of_guess = mlc_vector_i64(n, ROWS);
    const mlc_array weights = mlc_vector_f64(w, ROWS);
    ok(mlc_sequence_metric(&value, "edit_distance", &y, &of_y, &guess, &of_guess, &weights,
                           &fault));
    near(value, edits / weight, 1e-15);
    ok(mlc_sequence_metric(&value, "label_error_rate", &y, &of_y, &guess, &of_guess, &weights,
                           &fault));
    near(value, edits / labels, 1e-15);

    fails(mlc_sequence_metric(&value, "accuracy", &y, &of_y, &guess, NULL, NULL, &fault),
          MLC_ERROR_OPTION, "does not compare sequences");
    fails(mlc_metric(&value, "edit_distance beam=2", &y, &guess, NULL, NULL, &fault),
          MLC_ERROR_OPTION, "beam has no effect");
    memset(m, 0, sizeof m);
    fails(mlc_sequence_metric(&value, "label_error_rate", &y, &of_y, &guess, NULL, NULL, &fault),
          MLC_ERROR_DATA, "undefined");
    const mlc_array kitten = mlc_matrix_u8((const uint8_t *)"kitten", 1, 6);
    const mlc_array sitting = mlc_matrix_u8((const uint8_t *)"sitting", 1, 7);
    ok(mlc_metric(&value, "edit_distance", &kitten, &sitting, NULL, NULL, &fault));
    near(value, 3, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(equal_labels_need_a_blank_between_them),
        TIDY(an_empty_target_has_the_gradient_of_the_blank_path),
        TIDY(a_target_must_fit_what_strides_leave),
        TIDY(a_step_follows_central_differences),
        TIDY(it_learns_to_spell_and_survives_its_file),
        TIDY(scores_probabilities_and_losses_agree_with_the_model),
        TIDY(a_row_is_decoded_as_it_would_be_alone),
        TIDY(a_weight_is_a_repeated_or_absent_row),
        TIDY(it_validates_and_cross_validates),
        TIDY(what_cannot_be_spelled_is_refused),
        TIDY(a_beam_sums_the_paths_of_a_label),
        TIDY(edit_distances_match_their_definition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
