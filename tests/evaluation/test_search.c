/* Searches and validation curves, and the options of a model's steps. */
#include "studies.h"

static mlc_study *searched(const mlc_model *model, const mlc_dataset *data, const char *space,
                           const char *options) {
    mlc_study *study;
    ok(mlc_model_search(&study, NULL, model, data, space, options, &fault));
    return study;
}

TEST(a_step_is_set_by_its_name) {
    const mlc_dataset *data = regression(20, 2, 1, 1).data;
    mlc_model *model =
        model_of("network", "epochs=1",
                 "polynomial; dense units=3 activation=tanh name=a; dense units=2; dense");
    ok(mlc_model_set(model, "a.units=4 epochs=2 polynomial1.degree=3 dense2.units=5", &fault));
    fails(mlc_model_set(model, "a.units=9 dense1.units=2", &fault), MLC_ERROR_OPTION,
          "the model has polynomial1 a dense2 dense3");
    fails(mlc_model_set_number(model, "a.unit", 1, &fault), MLC_ERROR_OPTION,
          "did you mean units?");
    model = clone_of(model);
    ok(mlc_model_set_number(model, "dense2.units", 6, &fault));
    ok(mlc_model_fit(model, data, NULL, &fault));
    assert_true(same_bits(model, fitted_to(data, "network", "epochs=2",
                                           "polynomial degree=3; dense units=4 activation=tanh "
                                           "name=a; dense units=6; dense")));
    fails(mlc_model_set(model, "a.units=1", &fault), MLC_ERROR_STATE, "has weights");
}

TEST(a_search_finds_the_degree_and_refits_it) {
    const problem made = regression(60, 1, 1, 0);
    for (size_t i = 0; i < 60; i++)
        made.y[i] = pow(made.x[i], 3) - made.x[i] + 0.01 * normal();
    const mlc_model *model = fitted_to(made.data, "linear", "", "polynomial degree=1"),
                    *before = clone_of(model);
    const char *const metrics[] = {"", "metric=mae"}; /* the highest wins, and the lowest */
    for (size_t k = 0; k < COUNT(metrics); k++) {
        mlc_study *study;
        mlc_model *best;
        ok(mlc_model_search(&study, &best, model, made.data, "l2=10,0.001 polynomial1.degree=1..3",
                            metrics[k], &fault));
        assert_string_equal(mlc_study_options(study, mlc_study_best(study)),
                            "l2=0.001 polynomial1.degree=3");
        const double degrees[] = {1, 2, 3, 1, 2, 3};
        all_near(series_of(study, "polynomial1.degree", 6), degrees, 6, 0);
        assert_true(same_bits(kept_model(best),
                              fitted_to(made.data, "linear", "l2=0.001", "polynomial degree=3")));
        mlc_study_free(study);
    }
    assert_true(same_bits(model, before));
}

TEST(a_candidate_that_diverges_is_listed_and_never_wins) {
    const mlc_dataset *data = regression(40, 2, 1, 1).data;
    mlc_model *model = model_of("linear", "optimizer=sgd epochs=100", ""), *best;
    int calls = 0;
    ok(mlc_model_set_callback(model, count_call, &calls, &fault));
    mlc_study *study;
    ok(mlc_model_search(&study, &best, model, data, "learning_rate=1e6,0.1", "metric=mse", &fault));
    assert_int_equal(mlc_study_best(study), 1);
    assert_non_null(strstr(mlc_study_failure(study, 0), "learning_rate"));
    assert_true(!mlc_study_failure(study, 1) && isnan(*series_of(study, "mean", 2)));
    near(calls, mlc_model_report_number(kept_model(best), "epochs"), 0);
    char *json;
    ok(mlc_study_json(study, &json, &fault));
    assert_true(strstr(json, "\"failure\": \"fold 0: ") && strstr(json, "\"mean\": null") &&
                strstr(json, "\"best\": 1") && strstr(json, "\"metric\": \"mse\""));
    mlc_free(json);
    mlc_study_free(study);
    fails(mlc_model_search(&study, &best, model, data, "learning_rate=1e6,1e7", NULL, &fault),
          MLC_ERROR_DIVERGED, "every candidate failed, the first being learning_rate=1e6: fold 0");
    assert_true(!study && !best);
}

TEST(a_candidate_that_lacks_memory_ends_the_search) {
    const mlc_dataset *data = regression(10, 8193, 1, 1).data;
    mlc_study *study;
    fails(mlc_model_search(&study, NULL, model_of("linear", "", ""), data, "loss=mse,mae,huber",
                           "folds=2", &fault),
          MLC_ERROR_MEMORY, "candidate loss=mae: fold 0: ");
}

TEST(a_space_lists_its_grid) {
    const char *const cases[][2] = {
        {"l2=log(0.001,1000,4)", "l2=0.001/l2=0.1/l2=10/l2=1000/"},
        {"l2=linear(0.3,0,4)", "l2=0.3/l2=0.2/l2=0.1/l2=0/"},
        {"seed=whole_log(1,4,5)", "seed=1/seed=2/seed=3/seed=4/"},
        {"seed=7..7  l2=1,2 ; intercept=false", "seed=7 l2=1/seed=7 l2=2/intercept=false/"},
        {"class_weight=none|-1:1,5:2", "class_weight=none/class_weight=-1:1,5:2/"},
        {"class_weight=-1:1,5:2|", "class_weight=-1:1,5:2/"},
    };
    const mlc_dataset *data = classification(30, 2).data;
    for (size_t k = 0; k < COUNT(cases); k++) {
        mlc_study *study = searched(model_of("logistic", "l2=1", ""), data, cases[k][0], "folds=2");
        char listed[200] = "";
        for (int64_t c = 0; c < mlc_study_candidates(study); c++)
            snprintf(listed + strlen(listed), 40, "%s/", mlc_study_options(study, c));
        assert_string_equal(listed, cases[k][1]);
        mlc_study_free(study);
    }
}

TEST(draws_are_spread_evenly_and_never_repeat) {
    const mlc_dataset *data = regression(20, 1, 1, 1).data;
    const mlc_model *model = model_of("linear", "", "");
    mlc_study *study = searched(model, data, "l2=log(1e-4,1) intercept=true,false", "draws=400");
    const double *l2 = series_of(study, "l2", 400);
    double decades[4] = {0};
    for (size_t c = 0; c < 400; c++)
        decades[(size_t)-log10(l2[c])]++;
    for (size_t d = 0; d < 4; d++)
        near(decades[d], 100, 30);
    mlc_study_free(study);
    study = searched(model, data, "l2=log(1e-4,1)", "draws=1 seed=1 split=forward");
    assert_true(*series_of(study, "l2", 1) != l2[0]);
    mlc_study_free(study);
    for (size_t k = 0; k < 2; k++) {
        study = searched(model, data, "l2=0..9", k ? "draws=50" : "draws=9");
        int seen = 0;
        for (size_t c = 0; c < 9 + k; c++)
            seen ^= 1 << (int)series_of(study, "l2", 9 + k)[c];
        assert_int_equal(__builtin_popcount((unsigned)seen), 9 + k);
        mlc_study_free(study);
    }
}

TEST(a_wrong_space_is_refused_before_any_fit) {
    const char *const cases[][2] = {
        {"l2=1 intercpt=true,false", "did you mean intercept?"},
        {"l2=1,-1", "candidate l2=-1: l2=-1: expected a number"},
        {"polynomial1.degre=1,2", "did you mean degree?"},
        {"polynomial.degree=1,2", "the model has polynomial1"},
        {"learning_rate=0.1,1", "has no effect"},
        {"threads=1,2", "threads has no effect"},
        {"l2=log(0,1,3)", "positive ends"},
        {"l2=linear(0,1,1)", "a count of 2 or more"},
        {"l2=linear(0,1,3", "expected a list"},
        {"l2=0.1..1", "expected a list"},
        {"l2=5..1", "expected a list"},
        {"l2=1,,2", "expected a list"},
        {"l2=log(1,2)", "needs a count"},
        {"l2=1, 2", "key=value"},
        {"l2=1;", "names no option"},
        {"l2=1..101 seed=1..100", "limit of 10000 candidates"},
        {"l2=1..1e15 l1=1..1e15 seed=1..1e15", "limit of 10000 candidates"},
        {"l2=1..10000", "limit of 1000000 fits"},
    };
    const problem made = regression(200, 1, 1, 1);
    made.x[0] = NAN; /* which any fit would report */
    const mlc_model *model = model_of("linear", "", "polynomial");
    mlc_study *study;
    for (size_t k = 0; k < COUNT(cases); k++)
        fails(mlc_model_search(&study, NULL, model, made.data, cases[k][0], "folds=101", &fault),
              MLC_ERROR_OPTION, cases[k][1]);
    fails(mlc_model_validation_curve(&study, model, made.data, "l2=1,2 seed=1", NULL, &fault),
          MLC_ERROR_OPTION, "not both l2 and seed");
}

/* Holds a validation curve over l2 to plain fits, and returns how many of those it needed itself.
 */
static double check_curve(const mlc_dataset *data, const char *options, const char *steps,
                          const char *split, const char *metric) {
    const char *const values[] = {"0", "0.01", "30", "1e9"};
    char text[200];
    snprintf(text, sizeof text, "%s metric=%s", split, metric);
    mlc_study *study;
    ok(mlc_model_validation_curve(&study, model_of("linear", options, steps), data,
                                  "l2=0,0.01,30,1e9", text, &fault));
    const size_t folds = (size_t)mlc_study_folds(study);
    const double *scores[] = {series_of(study, "scores", 4 * folds),
                              series_of(study, "training_scores", 4 * folds)},
                 *fits = series_of(study, "fits", 4);
    mlc_study_free(study);
    for (size_t cell = 0; cell < 4 * folds; cell++) {
        const fold sides = fold_of(data, cell % folds, split);
        snprintf(text, sizeof text, "%s l2=%s", options, values[cell / folds]);
        const mlc_model *plain = fitted_to(sides.train, "linear", text, steps);
        for (size_t side = 0; side < 2; side++) {
            const double wanted = score_of(plain, side ? sides.train : sides.held, metric);
            near(scores[side][cell], wanted,
                 1e-9 * (metric[1] == '2' ? 1 - wanted : wanted) + 1e-15 * fabs(wanted));
        }
    }
    return fits[0] + fits[1] + fits[2] + fits[3];
}

TEST(ridge_is_scored_from_moments_as_by_plain_fits) {
    const char *const splits[] = {"folds=3", "split=consecutive folds=2", "split=forward folds=3",
                                  "split=forward folds=3 gap=7"},
                      *const metrics[] = {"mse", "rmse", "r2"},
                      *const steps[] = {"", "standardize", "", "min_max; polynomial", ""};
    for (size_t round = 0; round < 40; round++) {
        const size_t rows = between(200, 400), columns = between(1, 5);
        const problem made = regression(rows, columns, between(1, 3), 1);
        double *weights = zeros(rows, sizeof *weights);
        for (size_t i = 0; i < rows; i++) {
            weights[i] = (double)between(0, 5) / 2;
            made.x[i * columns] = (made.x[i * columns] + 5) * pow(10, (double)round / 4 - 5);
        }
        near(check_curve(round % 7 < 3 ? with_weights(made.data, weights) : made.data,
                         between(0, 2) ? "" : "intercept=false", steps[round % 5],
                         splits[round % 4], metrics[round % 3]),
             0, 0);
    }
}

TEST(moments_serve_threads_wide_gaps_and_single_rows) {
    near(check_curve(regression(6000, 30, 1, 1).data, "threads=3", "", "folds=2", "mse"), 0, 0);
    const problem made = regression(29, 2, 1, 1);
    near(check_curve(made.data, "", "", "folds=all", "mse"), 0, 0);
    near(check_curve(made.data, "", "", "split=forward folds=9 gap=5", "mse"), 0, 0);
}

TEST(plain_fits_take_over_where_moments_cannot_be_trusted) {
    assert_true(check_curve(regression(100, 3, 1, 1e-7).data, "", "", "", "mse") >= 5);
    near(check_curve(regression(20, 30, 1, 1).data, "", "", "", "mse"), 20, 0);
    near(check_curve(regression(50, 3, 1, 1).data, "precision=float32", "", "", "mse"), 20, 0);
    for (int digits = 0; digits <= 18; digits += 2) {
        const problem alike = regression(100, 3, 1, 1), far = regression(100, 3, 1, 1);
        for (size_t i = 0; i < 100; i++) {
            alike.x[3 * i] = alike.x[3 * i + 1] + pow(10, -digits) * alike.x[3 * i];
            far.x[3 * i] += pow(10, digits);
        }
        assert_true(check_curve(alike.data, "", "", "", "r2") >= (digits > 4 ? 5 : 0));
        check_curve(far.data, "", "", "", "mse");
    }
}

TEST(unlike_losses_are_not_compared) {
    const mlc_dataset *data = regression(30, 2, 1, 1).data;
    const char *const cases[][2] = {{"", "loss=mse,mae"},
                                    {"loss=quantile", "quantile=0.01,0.5"},
                                    {"loss=huber", "delta=0.1,1"}};
    for (size_t k = 0; k < COUNT(cases); k++) {
        const mlc_model *model = model_of("linear", cases[k][0], "");
        mlc_study *study;
        fails(mlc_model_search(&study, NULL, model, data, cases[k][1], "metric=loss", &fault),
              MLC_ERROR_OPTION, "whose losses differ");
        ok(mlc_model_search(&study, NULL, model, data, cases[k][1], "metric=mae", &fault));
        mlc_study_free(study);
        ok(mlc_model_search(&study, NULL, model, data, "l2=1,2", "metric=loss", &fault));
        mlc_study_free(study);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_step_is_set_by_its_name),
        TIDY(a_search_finds_the_degree_and_refits_it),
        TIDY(a_candidate_that_diverges_is_listed_and_never_wins),
        TIDY(a_candidate_that_lacks_memory_ends_the_search),
        TIDY(a_space_lists_its_grid),
        TIDY(draws_are_spread_evenly_and_never_repeat),
        TIDY(a_wrong_space_is_refused_before_any_fit),
        TIDY(ridge_is_scored_from_moments_as_by_plain_fits),
        TIDY(moments_serve_threads_wide_gaps_and_single_rows),
        TIDY(plain_fits_take_over_where_moments_cannot_be_trusted),
        TIDY(unlike_losses_are_not_compared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
