/* Validation, early stopping, callbacks and the report. */
#include "data/classes.h"
#include "support.h"

#include <fenv.h>
#include <jansson.h>

TEST(validation_loss_is_the_mean_over_rows_not_batches) {
    const double zero[3] = {0};
    const mlc_dataset *train = dataset_of(mlc_vector_f64(zero, 3), mlc_vector_f64(zero, 3));
    const mlc_dataset *validation =
        dataset_of(mlc_vector_f64(zero, 3), mlc_vector_f64((double[]){1, 1, 2}, 3));
    mlc_model *model = model_of("network", "batch_size=2 epochs=1", "dense");
    ok(mlc_model_fit(model, train, validation, &fault));
    near(mlc_model_report_number(model, "validation_loss"), 2, 1e-6);
}

typedef struct {
    mlc_model *model, *copies[64];
    mlc_progress seen[64];
    size_t calls, cancel_at;
} witness;

static int watch(const mlc_progress *progress, void *user) {
    witness *self = user;
    assert_in_range(self->calls, 0, COUNT(self->seen) - 1);
    self->copies[self->calls] = clone_of(self->model);
    self->seen[self->calls++] = *progress;
    fails(mlc_model_set(self->model, "epochs=1", &fault), MLC_ERROR_STATE, "during its own fit");
    return self->calls == self->cancel_at;
}

static witness *watched(mlc_model *model) {
    witness *self = zeros(1, sizeof *self);
    self->model = model;
    ok(mlc_model_set_callback(model, watch, self, &fault));
    return self;
}

/* The validation targets are the model's own predictions after epoch 8, so that epoch is best. */
TEST(the_best_epochs_weights_and_statistics_are_kept) {
    const mlc_array x = mlc_matrix_f64(normals(64 * 3), 64, 3);
    const mlc_dataset *train = dataset_of(x, mlc_vector_f64(normals(64), 64));
    mlc_model *eighth =
        model_of("network", "epochs=8 learning_rate=0.01", "dense units=5; batch_norm; dense");
    ok(mlc_model_fit(eighth, train, NULL, &fault));
    const mlc_dataset *validation =
        dataset_of(x, mlc_vector_f64(predictions_of(eighth, train, 64, 1), 64));

    const char *const options[] = {"epochs=10 patience=5", "epochs=40 patience=5", "epochs=default",
                                   "epochs=10"};
    const int64_t epochs[] = {10, 13, 8 + 1000 / 2, 10};
    for (size_t c = 0; c < COUNT(options); c++) {
        mlc_model *model = clone_of(eighth);
        ok(mlc_model_set(model, options[c], &fault));
        ok(mlc_model_fit(model, train, validation, &fault));
        assert_int_equal(mlc_model_stop(model),
                         epochs[c] == 10 ? MLC_STOP_OUT_OF_EPOCHS : MLC_STOP_EARLY);
        assert_int_equal(mlc_model_history(model, "validation_loss", NULL), epochs[c]);
        near(mlc_model_report_number(model, "best_epoch"), 8, 0);
        near(mlc_model_report_number(model, "validation_loss"), loss_of(model, validation), 1e-12);
        assert_int_equal(same_bits(model, eighth), c < 3);
    }
}

TEST(a_callback_sees_progress_and_can_cancel) {
    const mlc_dataset *data =
        dataset_of(mlc_vector_f64(normals(50), 50), mlc_vector_f64(normals(50), 50));
    mlc_model *model = model_of(
        "linear",
        "optimizer=sgd learning_rate=1 batch_size=10 epochs=4 progress_every=2 schedule=cosine",
        "");
    witness *self = watched(model);
    self->cancel_at = 5;
    ok(mlc_model_fit(model, data, data, &fault));
    const int64_t updates[] = {2, 4, 5, 6, 8};
    assert_int_equal(self->calls, COUNT(updates));
    for (size_t i = 0; i < COUNT(updates); i++) {
        const mlc_progress seen = self->seen[i];
        assert_true(seen.updates == updates[i] && seen.epochs == 4 && seen.rows == 50);
        assert_int_equal((seen.epoch - 1) * 50 + seen.rows_done, 10 * updates[i]);
        near(seen.learning_rate, (1 + cos(M_PI * (double)(updates[i] - 1) / 20)) / 2, 1e-15);
        assert_int_equal(isnan(seen.validation_loss) != 0, i != 2);
    }
    near(self->seen[2].validation_loss, loss_of(self->copies[2], data), 1e-15);
    assert_int_equal(mlc_model_stop(model), MLC_STOP_CANCELLED);
    assert_true(same_bits(model, self->copies[4]));

    model = model_of("network", "optimizer=lbfgs", "dense units=5 activation=tanh; dense");
    self = watched(model);
    self->cancel_at = 3;
    ok(mlc_model_fit(model, data, NULL, &fault));
    assert_int_equal(mlc_model_stop(model), MLC_STOP_CANCELLED);
    assert_true(same_bits(model, self->copies[2]));
    near(self->seen[2].loss, loss_of(model, data), 1e-6);
}

static int note_rounding(const mlc_progress *progress, void *user) {
    (void)progress;
    *(int *)user = fegetround();
    return 0;
}

TEST(the_hosts_rounding_reaches_the_callback_and_nothing_else) {
    const mlc_dataset *data =
        dataset_of(mlc_matrix_f64(normals(200), 50, 4), mlc_vector_f64(normals(50), 50));
    mlc_model *models[2];
    int seen = 0;
    for (int upward = 0; upward < 2; upward++) {
        fesetround(upward ? FE_UPWARD : FE_TONEAREST);
        models[upward] = model_of("network", "epochs=3 learning_rate=0.3 precision=float64",
                                  "standardize; dense units=5; dense");
        ok(mlc_model_set_callback(models[upward], note_rounding, &seen, &fault));
        ok(mlc_model_fit(models[upward], data, NULL, &fault));
    }
    const int after = fegetround();
    fesetround(FE_TONEAREST);
    assert_true(seen == FE_UPWARD && after == FE_UPWARD);
    assert_true(same_bits(models[0], models[1]));
}

TEST(holding_out_keeps_each_class_on_both_sides) {
    int32_t y[100];
    for (int32_t i = 0; i < 100; i++)
        y[i] = i / 20;
    const mlc_dataset *data = dataset_of(mlc_vector_i32(y, 100), mlc_vector_i32(y, 100));
    for (uint64_t seed = 0; seed < 20; seed++) {
        mlc_arena arena = {0};
        mlc_rows rows = mlc_rows_all(data), held;
        ok(mlc_rows_hold_out(&rows, &held, 0.2, true, (mlc_random){seed}, &arena, &fault));
        int times[100] = {0}, per_class[5] = {0};
        for (size_t i = 0; i < rows.count; i++)
            times[rows.index[i]]++;
        for (size_t i = 0; i < held.count; i++)
            times[held.index[i]]++, per_class[y[held.index[i]]]++;
        mlc_arena_free(&arena);
        for (size_t i = 0; i < 100; i++)
            assert_true(times[i] == 1 && per_class[y[i]] == 4);
    }
}

/* With powers of two as the values, their sum shows exactly which rows the transform saw. */
TEST(transforms_never_see_held_out_rows) {
    double x[20];
    for (int i = 0; i < 20; i++)
        x[i] = ldexp(1, i);
    const mlc_dataset *data = dataset_of(mlc_vector_f64(x, 20), mlc_vector_f64(x, 20));
    mlc_model *model =
        model_of("network", "epochs=1 validation_fraction=0.2", "standardize; dense");
    ok(mlc_model_fit(model, data, NULL, &fault));
    const double sum = 16 * *tensor_of(model, "standardize1.mean");
    near(sum, round(sum), 1e-6);
    assert_int_equal(__builtin_popcount((unsigned)round(sum)), 16);

    fails(mlc_model_fit(model, data, data, &fault), MLC_ERROR_OPTION,
          "validation_fraction has no effect");
    fails(mlc_model_fit(model_of("network", "patience=2", "dense"), data, NULL, &fault),
          MLC_ERROR_OPTION, "patience has no effect");
}

TEST(the_report_comes_as_json) {
    const mlc_dataset *data =
        dataset_of(mlc_vector_f64((double[]){1, -1}, 2), mlc_vector_f64((double[]){2, -2}, 2));
    mlc_model *model = model_of("linear", "optimizer=sgd learning_rate=0.5 epochs=3", "");
    ok(mlc_model_fit(model, data, NULL, &fault));
    char *text;
    ok(mlc_model_report_json(model, &text, &fault));
    json_t *got = json_loads(text, 0, NULL);
    json_t *wanted =
        json_pack("{ss sf si si s{s[iff] s[]}}", "stop", "out_of_epochs", "loss", 0.125, "epochs",
                  3, "updates", 3, "history", "loss", 2, 0.5, 0.125, "validation_loss");
    const bool equal = json_equal(got, wanted);
    json_decref(got), json_decref(wanted), mlc_free(text);
    assert_true(equal);
    assert_true(isnan(mlc_model_report_number(model, "rank")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(validation_loss_is_the_mean_over_rows_not_batches),
        TIDY(the_best_epochs_weights_and_statistics_are_kept),
        TIDY(a_callback_sees_progress_and_can_cancel),
        TIDY(the_hosts_rounding_reaches_the_callback_and_nothing_else),
        TIDY(holding_out_keeps_each_class_on_both_sides),
        TIDY(transforms_never_see_held_out_rows),
        TIDY(the_report_comes_as_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
