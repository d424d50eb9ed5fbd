/* Predictors that keep the state of a sequence, against the model on the whole of it. */
#include "models/sequences.h"

enum { STEPS = 30, FEATURES = 3, OUTPUTS = 2 };

static mlc_predictor *stepping(const mlc_model *model) {
    mlc_predictor *predictor;
    ok(mlc_predictor_new_stepping(&predictor, model, &fault));
    return predictor;
}

static const double *whole(const mlc_model *model, const double *x, size_t steps, size_t width) {
    return predictions_of(model, dataset_of(cube_of(x, 1, steps, FEATURES), (mlc_array){0}), 1,
                          width);
}

/* Some of the calls have more steps than the model was built with. */
TEST(steps_in_any_groups_give_the_outputs_of_the_whole) {
    static const char *const networks[] = {
        "standardize; lstm units=20 output=all; dense",
        "gru units=5 output=all name=first; batch_norm; dropout; rnn units=5 output=all; "
        "add from=first; dense",
    };
    seed_random(1);
    const mlc_dataset *data = dataset_of(cube_of(normals(12 * 4 * FEATURES), 12, 4, FEATURES),
                                         cube_of(normals(12 * 4 * OUTPUTS), 12, 4, OUTPUTS));
    for (size_t n = 0; n < 2 * COUNT(networks); n++) {
        const mlc_model *model = fitted_to(
            data, "network", n % 2 ? "epochs=1" : "epochs=1 precision=float64", networks[n / 2]);
        mlc_predictor *predictor = stepping(model);
        for (size_t longest = 1; longest < 10; longest += 4) {
            const double *x = normals(STEPS * FEATURES);
            double got[STEPS * OUTPUTS];
            for (size_t t = 0, count; t < STEPS; t += count) {
                count = between(1, STEPS - t < longest ? STEPS - t : longest);
                const mlc_array some = cube_of(x + t * FEATURES, 1, count, FEATURES);
                const mlc_array output = cube_of(got + t * OUTPUTS, 1, count, OUTPUTS);
                ok(mlc_predictor_predict(predictor, &some, &output, &fault));
            }
            all_near(got, whole(model, x, STEPS, COUNT(got)), COUNT(got), n % 2 ? 1e-5 : 1e-12);
            mlc_predictor_reset(predictor);
        }
        mlc_predictor_free(predictor);
    }
}

static mlc_status take(mlc_predictor *predictor, const double *step, double *answer) {
    const mlc_array x = mlc_matrix_f64(step, 1, FEATURES), output = mlc_vector_f64(answer, 1);
    return mlc_predictor_predict(predictor, &x, &output, &fault);
}

TEST(a_last_step_is_that_of_the_sequence_so_far_whatever_fails) {
    seed_random(2);
    const mlc_model *model =
        built_for("", "gru units=4 output=all; lstm units=4; dense units=1", 4, FEATURES);
    mlc_predictor *predictor = stepping(model), *clone;
    const double *x = normals(STEPS * FEATURES);
    double answer = 0;
    for (size_t t = 0; t < STEPS; t++) {
        ok(take(predictor, x + t * FEATURES, &answer));
        near(answer, *whole(model, x, t + 1, 1), 1e-5);
        fails(take(predictor, (double[]){1, NAN, 1}, &answer), MLC_ERROR_DATA, "column 1");
    }
    ok(mlc_predictor_clone(&clone, predictor, &fault));
    for (size_t t = 0; t < 2; t++)
        ok(take(clone, x + t * FEATURES, &answer));
    near(answer, *whole(model, x, 2, 1), 1e-5);

    const mlc_array two = cube_of(x, 2, 1, FEATURES), output = mlc_vector_f64(normals(2), 2);
    fails(mlc_predictor_predict(clone, &two, &output, &fault), MLC_ERROR_ARGUMENT, "one sequence");
    mlc_predictor_free(clone);
    mlc_predictor_free(predictor);
}

TEST(an_overflow_leaves_the_state) {
    mlc_model *model = built_for("", "rnn units=1 activation=relu", 4, FEATURES);
    set_tensor(model, "rnn1.input_weights", (double[]){1, 1, 1});
    set_tensor(model, "rnn1.recurrent_weights", (double[]){1});
    mlc_predictor *predictor = stepping(model);
    double sum = 0;
    ok(take(predictor, (double[]){1, 2, 3}, &sum));
    fails(take(predictor, (double[]){3e38, 3e38, 3e38}, &sum), MLC_ERROR_DATA, "overflows");
    ok(take(predictor, (double[]){4, 0, 0}, &sum));
    near(sum, 10, 0);
    mlc_predictor_free(predictor);
}

TEST(layers_that_need_other_steps_are_refused_by_name) {
    static const char *const cases[][2] = {
        {"gru output=all; lstm bidirectional=true", "layer lstm1 cannot take one step"},
        {"conv1d filters=2 size=3 padding=same; lstm", "layer conv1d1"},
        {"lstm output=all; max_pool", "layer max_pool1"},
        {"lstm output=all; global_max_pool", "layer global_max_pool1"},
        {"lstm output=all; flatten", "layer flatten1"},
        {"dense units=2", "no layer reads sequences"},
    };
    for (size_t c = 0; c < COUNT(cases); c++) {
        mlc_predictor *predictor;
        fails(
            mlc_predictor_new_stepping(&predictor, built_for("", cases[c][0], 4, FEATURES), &fault),
            MLC_ERROR_STATE, cases[c][1]);
        assert_null(predictor);
    }
    mlc_predictor_reset(NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(steps_in_any_groups_give_the_outputs_of_the_whole),
        TIDY(a_last_step_is_that_of_the_sequence_so_far_whatever_fails),
        TIDY(an_overflow_leaves_the_state),
        TIDY(layers_that_need_other_steps_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
