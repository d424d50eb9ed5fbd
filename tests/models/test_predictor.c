/* Walks the kinds, layers and transforms, and holds a predictor to its model's answers. */
#include "models/model.h"
#include "models/predictors.h"

static void agree_on(const subject *self, mlc_predictor *predictor, verb asked, size_t rows) {
    const size_t first = between(0, ROWS - rows), columns = columns_of(self->model, asked);
    const mlc_array x = mlc_matrix_f64(self->x + first * COLUMNS, (int64_t)rows, COLUMNS);
    const mlc_array wanted = matrix_of(rows, columns), got = matrix_of(rows, columns);
    mlc_error expected;
    const mlc_status status =
        asked.of_model(self->model, dataset_of(x, (mlc_array){0}), &wanted, &expected);
    fails(asked.of_predictor(predictor, &x, &got, &fault), status, status ? expected.message : "");
    if (!status)
        all_near(got.data, wanted.data, rows * columns, self->tolerance);
}

static void agree(const subject *self) {
    mlc_predictor *predictor = predictor_of(self->model);
    const size_t counts[] = {1, 2, 7, 1, 5, 64, ROWS, 1};
    for (size_t c = 0; c < COUNT(counts); c++)
        for (size_t v = 0; v < COUNT(verbs); v++)
            agree_on(self, predictor, verbs[v], counts[c]);

    const double bad[] = {NAN, INFINITY, -INFINITY};
    for (size_t b = 0; b < COUNT(bad); b++) {
        const size_t column = between(0, COLUMNS - 1);
        for (size_t i = 0; i < ROWS; i++)
            self->x[i * COLUMNS + column] = bad[b];
        agree_on(self, predictor, verbs[b], 1);
        agree_on(self, predictor, verbs[b], 9);
        for (size_t i = 0; i < ROWS; i++)
            self->x[i * COLUMNS + column] = 1;
    }
    agree_on(self, predictor, verbs[0], 1);
    mlc_predictor_free(predictor);
}

TEST(every_model_and_its_predictor_give_the_same_answers_and_errors) {
    for_each_subject(agree);
}

/* The layers and transforms that are left in a predictor's snapshot. */
static size_t steps_left(const mlc_model *model) {
    mlc_predictor_free(predictor_of(model));
    const mlc_learner *folded = model->snapshot->learner;
    return folded->graph.count - 1 + folded->inputs.count + folded->targets.count;
}

TEST(scalings_fold_wherever_their_neighbours_allow) {
    const struct {
        const char *steps;
        size_t left;
    } cases[] = {
        {"standardize; min_max; dense units=20 activation=relu; dropout; dense", 2},
        {"mean_normalize; dropout; batch_norm; maxout units=5; dense", 2},
        {"dense units=70 bias=false; batch_norm activation=relu; dense bias=false", 2},
        {"standardize; dense units=9 activation=tanh; batch_norm; dropout; dense bias=false", 2},
        {"dense units=9; batch_norm; batch_norm; dense units=3; batch_norm", 2},
        {"polynomial; standardize; dense", 2},
        {"standardize; polynomial; dense", 3},
        {"dense units=9 activation=tanh; batch_norm activation=relu; dense", 3},
        {"dense units=9 name=a; batch_norm; add from=a; dense", 4},
        {"dense units=9; batch_norm name=a; dropout; dense units=9; add from=a; dense", 4},
        {"maxout units=9; batch_norm name=a; dense units=4; concat from=a; dense", 5},
        {"min_max; dense units=9; concat from=input; dense", 4},
    };
    seed_random(2);
    for (size_t c = 0; c < COUNT(cases); c++) {
        const subject self = subject_of("network", "loss=mse epochs=3", cases[c].steps, 3);
        if (steps_left(self.model) != cases[c].left)
            fail_msg("%zu steps are left of %s", steps_left(self.model), cases[c].steps);
        agree(&self);
    }
}

/* Folded in float32, each of these would be wrong by about 0.1. */
TEST(a_column_far_from_zero_keeps_its_accuracy) {
    const char *const steps[] = {"standardize; dense units=8; dense", "min_max; dense",
                                 "batch_norm; dense"};
    seed_random(3);
    for (size_t c = 0; c < COUNT(steps); c++) {
        double *x = normals(ROWS * COLUMNS), *y = normals(ROWS);
        for (size_t i = 0; i < ROWS; i++)
            x[i * COLUMNS + 1] += 1e6, y[i] += c ? 0 : 1e6;
        const mlc_array rows = mlc_matrix_f64(x, ROWS, COLUMNS), got = matrix_of(ROWS, 1);
        const mlc_dataset *data = dataset_of(rows, mlc_vector_f64(y, ROWS));
        const mlc_model *model = fitted_to(data, "network", "loss=mse epochs=2", steps[c]);
        mlc_predictor *predictor = predictor_of(model);
        ok(mlc_predictor_predict(predictor, &rows, &got, &fault));
        const double *wanted = predictions_of(model, data, ROWS, 1);
        for (size_t i = 0; i < ROWS; i++)
            near(((double *)got.data)[i], wanted[i], 1e-5);
        mlc_predictor_free(predictor);
    }
}

/* The own loop's forward pass folds nothing, and in training multiplies every zero. */
TEST(large_batches_with_any_share_of_zeros_match_a_training_pass) {
    seed_random(4);
    for (size_t round = 0; round < 16; round++) {
        const size_t rows = round < 2 ? 4200 : between(2, 300), columns = between(1, 200);
        char steps[160];
        snprintf(steps, sizeof steps,
                 "%s dense units=%zu activation=relu; maxout units=%zu; dense units=3",
                 round % 3 ? "" : "min_max;", between(16, 150), between(5, 40));
        mlc_model *model = model_of("network", round % 2 ? "precision=float64" : "", steps);
        const mlc_array x =
            mlc_matrix_f64(normals(rows * columns), (int64_t)rows, (int64_t)columns);
        const double share = uniform();
        for (double *value = x.data; value < (double *)x.data + rows * columns; value++)
            *value = uniform() < share ? fabs(*value) : 0;
        const mlc_dataset *data = dataset_of(x, (mlc_array){0});
        const mlc_array wanted = matrix_of(rows, 3), got = matrix_of(rows, 3);
        ok(mlc_model_set_number(model, "threads", (double)between(1, 3), &fault));
        ok(mlc_model_build_for(model, data, &fault));
        ok(mlc_model_forward(model, &x, true, &wanted, &fault));
        mlc_predictor *predictor = predictor_of(model);
        ok(mlc_predictor_predict(predictor, &x, &got, &fault));
        all_near(got.data, wanted.data, rows * 3, round % 2 ? 1e-12 : 1e-4);
        all_near(predictions_of(model, data, rows, 3), wanted.data, rows * 3,
                 round % 2 ? 1e-12 : 1e-4);
        mlc_predictor_free(predictor);
    }
}

static double first_answer(mlc_predictor *predictor, const subject *self) {
    const mlc_array x = mlc_matrix_f64(self->x, 1, COLUMNS), answer = matrix_of(1, 1);
    ok(mlc_predictor_predict(predictor, &x, &answer, &fault));
    return *(double *)answer.data;
}

static int agree_in_a_callback(const mlc_progress *progress, void *user) {
    (void)progress;
    mlc_predictor *predictor = predictor_of(((const subject *)user)->model);
    agree_on(user, predictor, verbs[0], 3);
    mlc_predictor_free(predictor);
    return 0;
}

TEST(predictors_share_weights_and_keep_them_whatever_befalls_the_model) {
    seed_random(5);
    subject self = subject_of("network", "loss=mse epochs=2 progress_every=2",
                              "standardize; dense units=20; batch_norm activation=relu; dense", 1);
    ok(mlc_model_clone(&self.model, self.model, &fault));
    ok(mlc_model_set_callback(self.model, agree_in_a_callback, &self, &fault));
    const mlc_array x = mlc_matrix_f64(self.x, 30, COLUMNS), y = matrix_of(30, 1);
    enum { FIT, PARTIAL_FIT, FORWARD, STEP, SET_TENSOR, BUILD, FREE };
    for (int change = FIT; change <= FREE; change++) {
        mlc_predictor *old = predictor_of(self.model), *twin = predictor_of(self.model), *clone;
        ok(mlc_predictor_clone(&clone, twin, &fault));
        assert_int_equal(self.model->snapshot->holders, 4);
        agree_on(&self, old, verbs[0], 4);
        const double before = first_answer(old, &self);
        mlc_predictor_free(twin);
        if (change == FIT)
            ok(mlc_model_fit(self.model, range_of(self.data, 0, 70), NULL, &fault));
        else if (change == PARTIAL_FIT)
            ok(mlc_model_partial_fit(self.model, self.data, &fault));
        else if (change == FORWARD)
            ok(mlc_model_forward(self.model, &x, true, &y, &fault) ||
               mlc_model_backward(self.model, &y, NULL, &fault));
        else if (change == STEP)
            ok(mlc_model_step(self.model, &fault));
        else if (change == SET_TENSOR)
            set_tensor(self.model, "dense2.bias", (double[]){7});
        else if (change == BUILD)
            ok(mlc_model_build_for(self.model, self.data, &fault));
        else
            mlc_model_free(self.model);
        near(first_answer(old, &self), before, 0);
        mlc_predictor_free(old);
        near(first_answer(clone, &self), before, 0);
        mlc_predictor_free(clone);
    }
}

TEST(misuse_is_refused) {
    const subject self = subject_of("logistic", "", "", 2);
    mlc_predictor *predictor;
    fails(mlc_predictor_new(&predictor, model_of("linear", "", ""), &fault), MLC_ERROR_STATE,
          "no weights");
    fails(mlc_predictor_new(NULL, self.model, &fault), MLC_ERROR_ARGUMENT, "NULL");
    fails(mlc_predictor_clone(&predictor, NULL, &fault), MLC_ERROR_ARGUMENT, "NULL");
    mlc_predictor_free(predictor);
    predictor = predictor_of(self.model);
    const mlc_array x = matrix_of(1, COLUMNS), one = matrix_of(1, 1), none = matrix_of(0, COLUMNS);
    fails(mlc_predictor_predict(NULL, &x, &one, &fault), MLC_ERROR_ARGUMENT, "predictor is NULL");
    fails(mlc_predictor_predict(predictor, NULL, &one, &fault), MLC_ERROR_ARGUMENT, "x is NULL");
    fails(mlc_predictor_predict(predictor, &x, NULL, &fault), MLC_ERROR_ARGUMENT, "output is NULL");
    fails(mlc_predictor_predict(predictor, &none, &one, &fault), MLC_ERROR_DATA, "no rows");
    fails(mlc_predictor_predict(predictor, &one, &one, &fault), MLC_ERROR_ARGUMENT,
          "x has 1 values in each row, but the model takes 6");
    fails(mlc_predictor_predict_proba(predictor, &x, &one, &fault), MLC_ERROR_ARGUMENT,
          "expected [1, 2]");
    mlc_predictor_free(predictor);
}

TEST(a_range_counts_for_more_than_a_deviation) {
    const char *const steps[] = {"min_max; dense", "mean_normalize; dense"};
    for (size_t c = 0; c < COUNT(steps); c++) { /* 24 deviations from zero, but only 3 ranges */
        double *x = zeros(64, sizeof *x);
        for (size_t i = 0; i < 64; i++)
            x[i] = i == 0 ? 20 : i == 1 ? 28 : 24;
        const mlc_dataset *data =
            dataset_of(mlc_vector_f64(x, 64), mlc_vector_f64(normals(64), 64));
        assert_int_equal(steps_left(fitted_to(data, "network", "epochs=1", steps[c])), 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(every_model_and_its_predictor_give_the_same_answers_and_errors),
        TIDY(scalings_fold_wherever_their_neighbours_allow),
        TIDY(a_column_far_from_zero_keeps_its_accuracy),
        TIDY(large_batches_with_any_share_of_zeros_match_a_training_pass),
        TIDY(predictors_share_weights_and_keep_them_whatever_befalls_the_model),
        TIDY(misuse_is_refused),
        TIDY(a_range_counts_for_more_than_a_deviation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
