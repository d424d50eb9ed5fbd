/* Cross-validation, learning curves, and bias and variance. */
#include "studies.h"

static mlc_study *validated(const mlc_model *model, const mlc_dataset *data, const char *options) {
    mlc_study *study;
    ok(mlc_model_cross_validate(&study, model, data, options, &fault));
    return study;
}

static mlc_model *model_in(const mlc_study *study, size_t index) {
    mlc_model *model;
    ok(mlc_study_model(&model, study, (int64_t)index, &fault));
    return kept_model(model);
}

TEST(scores_and_predictions_are_those_of_a_plain_loop) {
    enum { ROWS = 90, FOLDS = 4 };
    const problem made = classification(ROWS, 3);
    double weights[ROWS], predicted[ROWS], scores[FOLDS], training[FOLDS], mean = 0, squares = 0;
    for (size_t i = 0; i < ROWS; i++)
        weights[i] = (double)(i % 4);
    made.x[0] = made.y[0] = NAN; /* in a row of weight 0 */
    const mlc_dataset *data = with_weights(made.data, weights);
    const mlc_model *model = model_of("logistic", "l2=1 threads=3", "standardize");
    mlc_study *study =
        validated(model, data,
                  "folds=4 seed=2 metric=f1 average=macro training_scores=true keep_models=true");
    const mlc_array output = mlc_vector_f64(predicted, ROWS);
    ok(mlc_study_predict(study, data, &output, &fault));
    for (size_t f = 0; f < FOLDS; f++) {
        const fold sides = fold_of(data, f, "folds=4 seed=2");
        const mlc_model *plain =
            fitted_to(sides.train, "logistic", "l2=1 threads=1", "standardize");
        assert_true(same_bits(plain, model_in(study, f)));
        mean += (scores[f] = score_of(plain, sides.held, "f1 average=macro")) / FOLDS;
        training[f] = score_of(plain, sides.train, "f1 average=macro");
        const double *wanted = predictions_of(plain, sides.held, count_of(sides.held), 1);
        for (size_t i = 0; i < count_of(sides.held); i++)
            near(predicted[rows_of(sides.held)[i]], wanted[i], 0);
    }
    for (size_t f = 0; f < FOLDS; f++)
        squares += pow(scores[f] - mean, 2);
    for (size_t i = 0; i < ROWS; i++)
        assert_int_equal(isnan(predicted[i]) != 0, weights[i] == 0);
    all_near(series_of(study, "scores", FOLDS), scores, FOLDS, 0);
    all_near(series_of(study, "training_scores", FOLDS), training, FOLDS, 0);
    near(*series_of(study, "mean", 1), mean, 1e-15);
    near(*series_of(study, "deviation", 1), sqrt(squares / (FOLDS - 1)), 1e-15);
    near(*series_of(study, "rows", 1), 67 * 0.75, 0);
    assert_int_equal(mlc_model_outputs(model), 0);
    mlc_study_free(study);
}

TEST(no_transform_sees_a_held_out_value) {
    const problem made = regression(40, 3, 1, 1);
    made.x[4] = made.x[50] = NAN;
    const mlc_model *model = model_of("linear", "", "impute; standardize");
    mlc_study *before = validated(model, made.data, "keep_models=true");
    made.x[3 * rows_of(fold_of(made.data, 2, NULL).held)[0] + 1] = 1e9;
    mlc_study *after = validated(model, made.data, "keep_models=true");
    for (size_t f = 0; f < 5; f++)
        assert_int_equal(same_bits(model_in(before, f), model_in(after, f)), f == 2);
    mlc_study_free(before);
    mlc_study_free(after);
}

TEST(probabilities_are_aligned_when_a_fold_lacks_a_class) {
    const int64_t y[] = {-4, -4, -4, -4, -4, -4, 7, 9, 9, 9, 9, 9, 9}, *labels;
    const double x[] = {0, 1, 2, 3, 4, 5, 10, 15, 16, 17, 18, 19, 20};
    const mlc_dataset *data = dataset_of(mlc_vector_f64(x, 13), mlc_vector_i64(y, 13));
    mlc_study *study =
        validated(model_of("logistic", "l2=1", ""), data, "folds=3 keep_models=true");
    assert_int_equal(mlc_study_classes(study, &labels), 3);
    assert_true(labels[0] == -4 && labels[1] == 7 && labels[2] == 9);
    double p[13][3] = {0};
    const mlc_array output = mlc_matrix_f64(p[0], 13, 3);
    ok(mlc_study_predict_proba(study, data, &output, &fault));
    size_t blind = 0;
    for (size_t i = 0; i < 13; i++) {
        near(p[i][0] + p[i][1] + p[i][2], 1, 1e-12);
        assert_true(i == 6 || p[i][i < 6 ? 0 : 2] > 0.5);
        blind += p[i][1] == 0;
    }
    assert_true(p[6][1] == 0 && blind == 5);
    near(*series_of(study, "mean", 1), (1 + 1 + 0.8) / 3, 1e-15);
    mlc_study_free(study);
}

TEST(forward_folds_never_predict_the_first_rows) {
    const problem made = regression(40, 2, 2, 0);
    const mlc_dataset *data = range_of(made.data, 10, 30);
    mlc_study *study =
        validated(model_of("linear", "", ""), data, "split=forward keep_models=true");
    float predicted[30][2] = {0};
    const mlc_array output = mlc_matrix_f32(predicted[0], 30, 2);
    ok(mlc_study_predict(study, data, &output, &fault));
    for (size_t i = 0; i < 30; i++)
        assert_true(i < 5 ? isnan(predicted[i][1])
                          : fabs(predicted[i][1] - made.y[21 + 2 * i]) < 1e-5);
    fails(mlc_study_predict(study, range_of(made.data, 0, 30), &output, &fault), MLC_ERROR_ARGUMENT,
          "not the 30 rows");
    fails(mlc_study_predict_proba(study, data, &output, &fault), MLC_ERROR_STATE, "quantities");
    mlc_study_free(study);
}

/* Leaving one out of a mean leaves the error n / (n - 1) times that row's deviation. */
TEST(leaving_one_out_has_its_closed_form) {
    const double x[5] = {0}, y[] = {1, 2, 4, 8, 10};
    mlc_study *study =
        validated(model_of("linear", "", ""),
                  dataset_of(mlc_vector_f64(x, 5), mlc_vector_f64(y, 5)), "folds=all metric=mse");
    assert_int_equal(mlc_study_folds(study), 5);
    near(*series_of(study, "mean", 1), 12 * 25.0 / 16, 1e-12);
    mlc_study_free(study);
}

TEST(bits_repeat_on_any_threads_and_the_callback_is_not_called) {
    const mlc_dataset *data = regression(60, 4, 1, 1).data;
    double *scores[2];
    int calls = 0;
    for (size_t k = 0; k < 2; k++) {
        mlc_model *model = model_of("network", k ? "epochs=3 threads=4" : "epochs=3 threads=1",
                                    "dense units=5; dropout; dense");
        ok(mlc_model_set_callback(model, count_call, &calls, &fault));
        mlc_study *study = validated(model, data, NULL);
        scores[k] = series_of(study, "scores", 5);
        mlc_study_free(study);
    }
    all_near(scores[0], scores[1], 5, 0);
    assert_int_equal(calls, 0);
}

TEST(the_last_fold_of_many_rows_takes_all_threads) {
    const mlc_dataset *data = regression(30000, 9, 1, 1).data;
    mlc_study *study =
        validated(model_of("linear", "threads=2", ""), data, "folds=3 keep_models=true");
    for (size_t f = 0; f < 3; f++)
        assert_true(
            same_bits(model_in(study, f), fitted_to(fold_of(data, f, "folds=3").train, "linear",
                                                    f < 2 ? "threads=1" : "threads=2", "")));
    mlc_study_free(study);
}

TEST(a_failure_names_its_fold_and_cause) {
    const problem made = regression(20, 2, 1, 1);
    const mlc_model *linear = model_of("linear", "", ""), *logistic = model_of("logistic", "", "");
    mlc_study *study = validated(linear, made.data, NULL);
    mlc_model *model;
    fails(mlc_study_model(&model, study, 0, &fault), MLC_ERROR_STATE, "keep_models=true");
    assert_int_equal(mlc_study_values(study, "training_scores", NULL), 0);
    mlc_study_free(study);
    fails(mlc_model_cross_validate(&study, linear, made.data, "metric=accuracy", &fault),
          MLC_ERROR_STATE, "needs a classifier");
    fails(mlc_model_cross_validate(&study, linear, made.data, "folds=all", &fault), MLC_ERROR_DATA,
          "r2 is undefined");
    fails(mlc_model_cross_validate(&study, linear, made.data, "draws=3", &fault), MLC_ERROR_OPTION,
          "draws has no effect");
    for (size_t i = 0; i < 20; i++)
        made.y[i] = i == 13;
    fails(mlc_model_cross_validate(&study, logistic, made.data, "split=consecutive", &fault),
          MLC_ERROR_DATA, "fold 3: y has only one class, 0");
    made.x[15] = INFINITY;
    fails(mlc_model_cross_validate(&study, linear, made.data, "metric=mse", &fault), MLC_ERROR_DATA,
          "row 7, column 1");
    assert_null(study);
}

/* Least squares with p coefficients on n rows of unit noise errs by 1 - p / n on them, and by about
 * 1 + p / (n - p) on others. */
TEST(a_learning_curve_follows_the_theory_of_least_squares) {
    mlc_study *study;
    ok(mlc_model_learning_curve(&study, model_of("linear", "", ""), regression(2000, 39, 1, 1).data,
                                "sizes=200,0.5,1,1601 metric=mse", &fault));
    const double *rows = series_of(study, "rows", 4), wanted[] = {200, 800, 1600};
    all_near(rows, wanted, 3, 0);
    for (size_t k = 0; k < 3; k++) {
        near(series_of(study, "training_mean", 4)[k], 1 - 40 / rows[k], 2.5 / sqrt(rows[k]));
        near(series_of(study, "mean", 4)[k], 1 + 40 / (rows[k] - 40), 0.12);
    }
    assert_non_null(strstr(mlc_study_failure(study, 3), "only 1600 training rows"));
    mlc_study_free(study);
}

TEST(small_samples_keep_every_class_or_the_latest_rows) {
    const problem made = regression(100, 1, 1, 0);
    for (size_t i = 0; i < 100; i++)
        made.y[i] = i >= 95;
    mlc_study *study;
    const mlc_model *logistic = model_of("logistic", "l2=1", "");
    ok(mlc_model_learning_curve(&study, logistic, made.data, "sizes=3", &fault));
    mlc_study_free(study);
    for (size_t i = 0; i < 100; i++)
        made.y[i] = i < 20 ? -made.x[i] : made.x[i];
    ok(mlc_model_learning_curve(&study, model_of("linear", "", ""), made.data,
                                "split=forward folds=2 sizes=14,15", &fault));
    near(series_of(study, "scores", 4)[0], 1, 1e-12);
    assert_true(series_of(study, "scores", 4)[2] < 1 - 1e-6);
    mlc_study_free(study);
    fails(mlc_model_learning_curve(&study, model_of("linear", "", ""), made.data, "sizes=0,1",
                                   &fault),
          MLC_ERROR_OPTION, "sizes=0: expected a positive number");
}

typedef struct {
    double loss, bias, variance;
} parts;

static parts parts_of(const mlc_model *model, const mlc_dataset *train, const mlc_dataset *test,
                      const char *options) {
    parts found;
    ok(mlc_model_bias_variance(model, train, test, options, &found.loss, &found.bias,
                               &found.variance, &fault));
    return found;
}

/* The bootstrap's variance of a mean is that of the values over their number: rows, or groups. */
TEST(the_bias_and_variance_of_a_mean_have_closed_forms) {
    const double x[8] = {0}, y[] = {0, 0, 2, 2, 4, 4, 6, 6}, truth[] = {5, NAN, 0};
    const mlc_dataset *test = with_weights(
        dataset_of(mlc_vector_f64(x, 3), mlc_vector_f64(truth, 3)), (const double[]){3, 0, 1});
    mlc_dataset *train = dataset_of(mlc_vector_f64(x, 8), mlc_vector_f64(y, 8));
    const parts rows = parts_of(model_of("linear", "threads=3", ""), train, test, "rounds=1000"),
                alone = parts_of(model_of("linear", "threads=1", ""), train, test, "rounds=1000");
    near(rows.variance, 5.0 / 8, 0.08);
    near(rows.bias, (3 * 4 + 9) / 4.0, 0.15);
    near(rows.loss, rows.bias + rows.variance, 1e-12);
    near(rows.loss, alone.loss, 0);
    const int32_t groups[] = {0, 0, 1, 1, 2, 2, 3, 3};
    near(parts_of(model_of("linear", "", ""), with_groups(train, groups), test, "rounds=1000")
             .variance,
         5.0 / 4, 0.16);
}

/* The class at -1 stays, and the other's two rows are both at 3 in a quarter of the resamples. Only
 * then is the border beyond 0.7. */
TEST(the_bias_and_variance_of_a_classifier_count_votes) {
    const double x[] = {-1, -1, 1, 3}, points[] = {0.7, 5, -5, -5};
    const int32_t y[] = {4, 4, 8, 8}, truth[] = {8, 4, 4, 6};
    const mlc_dataset *train = dataset_of(mlc_vector_f64(x, 4), mlc_vector_i32(y, 4)),
                      *test = dataset_of(mlc_vector_f64(points, 4), mlc_vector_i32(truth, 4));
    const parts found = parts_of(model_of("logistic", "l2=0.01", ""), train, test, "rounds=400");
    near(found.bias, 0.5, 0);
    near(found.variance, 0.25 / 4, 0.016);
    near(found.loss, 0.5 + found.variance, 1e-15);
    parts unused;
    fails(mlc_model_bias_variance(model_of("network", "autoencoder=true", "dense"), train, test, "",
                                  &unused.loss, &unused.bias, &unused.variance, &fault),
          MLC_ERROR_STATE, "need a regressor");
    fails(mlc_model_bias_variance(model_of("linear", "", ""), train, regression(3, 2, 1, 1).data,
                                  "", &unused.loss, &unused.bias, &unused.variance, &fault),
          MLC_ERROR_ARGUMENT, "round 0: test");
}

TEST(a_rare_class_is_named_where_it_is_the_cause) {
    const problem made = regression(40, 2, 1, 1);
    const mlc_model *logistic = model_of("logistic", "", "");
    const char *const lone = "the training rows lack class 2, which has 1 row in all";
    mlc_study *study;
    for (size_t i = 0; i < 40; i++)
        made.y[i] = i < 3;
    fails(mlc_model_cross_validate(&study, logistic, made.data, "metric=roc_auc", &fault),
          MLC_ERROR_DATA, "class 1, which has 3 rows in all and so is rarer than the folds");
    for (size_t i = 0; i < 40; i++)
        made.y[i] = i ? (double)(i % 2) : 2;
    fails(mlc_model_cross_validate(&study, model_of("logistic", "class_weight=2:5", ""), made.data,
                                   NULL, &fault),
          MLC_ERROR_DATA, lone);
    fails(mlc_model_cross_validate(&study, logistic, made.data, "metric=loss", &fault),
          MLC_ERROR_DATA, lone);
    const mlc_array labels = mlc_vector_i32((const int32_t[]){0, 1, 2}, 3);
    ok(mlc_dataset_set_classes(made.data, &labels, &fault));
    fails(mlc_model_cross_validate(&study, model_of("gaussian", "", ""), made.data, "metric=loss",
                                   &fault),
          MLC_ERROR_DATA, lone);
    made.x[9] = NAN;
    fails(mlc_model_cross_validate(&study, logistic, made.data, "split=consecutive", &fault),
          MLC_ERROR_DATA, "x is nan");
    assert_null(strstr(fault.message, "lack"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(scores_and_predictions_are_those_of_a_plain_loop),
        TIDY(no_transform_sees_a_held_out_value),
        TIDY(probabilities_are_aligned_when_a_fold_lacks_a_class),
        TIDY(forward_folds_never_predict_the_first_rows),
        TIDY(leaving_one_out_has_its_closed_form),
        TIDY(bits_repeat_on_any_threads_and_the_callback_is_not_called),
        TIDY(the_last_fold_of_many_rows_takes_all_threads),
        TIDY(a_failure_names_its_fold_and_cause),
        TIDY(a_learning_curve_follows_the_theory_of_least_squares),
        TIDY(small_samples_keep_every_class_or_the_latest_rows),
        TIDY(the_bias_and_variance_of_a_mean_have_closed_forms),
        TIDY(the_bias_and_variance_of_a_classifier_count_votes),
        TIDY(a_rare_class_is_named_where_it_is_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
