/* Naive Bayes against its formulas. */
#include "generative_checks.h"

enum { GAUSSIAN, BERNOULLI, MULTINOMIAL, DISTRIBUTIONS };

static const char *const plain[] = {"distribution=gaussian", "distribution=bernoulli",
                                    "distribution=multinomial"};
static const char *const tuned[] = {"distribution=gaussian variance_floor=0.8",
                                    "distribution=bernoulli threshold=1 smoothing=0.3",
                                    "distribution=multinomial smoothing=0.3"};

static double class_variance(problem p, size_t k, size_t j) {
    double weight, sum = 0;
    const double mean = class_mean(p, k, j, &weight);
    for (size_t i = k; i < p.rows; i += p.classes)
        sum += p.weights[i] * pow(p.x[i * p.columns + j] - mean, 2);
    return sum / weight;
}

/* Under the options of `tuned`. For bernoulli, x holds zeros and ones. */
static void add_log_likelihoods(double *logits, problem p, size_t k, int distribution) {
    problem one_class = p;
    one_class.classes = 1;
    double weight = 0, total = 0;
    for (size_t j = 0; j < p.columns; j++) {
        const double mean = class_mean(p, k, j, &weight);
        total += mean * weight + 0.3;
    }
    for (size_t j = 0; j < p.columns; j++) {
        const double mean = class_mean(p, k, j, &weight), count = mean * weight + 0.3;
        const double variance =
            fmax(class_variance(p, k, j), 0.8 * class_variance(one_class, 0, j));
        const double chance = count / (weight + 0.6);
        for (size_t i = 0; i < p.rows; i++) {
            const double x = p.x[i * p.columns + j];
            logits[i * p.classes + k] +=
                distribution == GAUSSIAN    ? -(log(variance) + pow(x - mean, 2) / variance) / 2
                : distribution == BERNOULLI ? log(x > 0 ? chance : 1 - chance)
                                            : x * log(count / total);
        }
    }
    for (size_t i = 0; i < p.rows; i++)
        logits[i * p.classes + k] += log(weight);
}

static void check_formulas(problem p, int distribution) {
    const mlc_dataset *forms[] = {dense_rows(p), sparse_rows(p), NULL};
    const problem seen = moved(p, NULL, 0);
    for (size_t i = 0; distribution == BERNOULLI && i < p.rows * p.columns; i++)
        seen.x[i] = p.x[i] > 1;
    double *wanted = zeros(p.rows * p.classes, sizeof *wanted);
    for (size_t k = 0; k < p.classes; k++)
        add_log_likelihoods(wanted, seen, k, distribution);
    softmax(wanted, p);
    for (size_t i = 0; forms[i]; i++) {
        const mlc_model *model = fitted_to(forms[i], "naive_bayes", tuned[distribution], NULL);
        all_near(probabilities_of(model, forms[i]), wanted, p.rows * p.classes, 1e-10);
    }
}

TEST(probabilities_match_the_formulas) {
    for (int i = 0; i < DISTRIBUTIONS; i++) {
        for (int trial = 0; trial < 6; trial++)
            check_formulas(random_problem(between(40, 300), between(1, 40), between(2, 6), i), i);
        check_formulas(random_problem(50, 700, 2, i), i);
        check_formulas(random_problem(150, 9, 37, i), i);
    }
}

TEST(every_way_to_fit_gives_one_answer) {
    for (int i = 0; i < DISTRIBUTIONS; i++) {
        check_ways_to_fit("naive_bayes", plain[i], i);
        check_priors("naive_bayes", plain[i]);
    }
}

TEST(classes_without_variance_are_still_told_apart) {
    const problem p = {4, 2, 2, (double[]){2, 0, 2, 0, 0, 3, 0, 3}, (double[]){0, 0, 1, 1}, NULL};
    for (int i = 0; i < DISTRIBUTIONS; i++)
        check_every_row_right(fitted_to(dense_rows(p), "naive_bayes", plain[i], NULL), p);
    all_near(tensor_of(fitted_to(dense_rows(p), "naive_bayes", "", NULL), "variances"),
             ((double[]){1.0 / 3, 0.75, 1.0 / 3, 0.75}), 4, 1e-15);
}

TEST(units_offsets_and_constant_columns_change_nothing) {
    const problem p = random_problem(300, 3, 3, false), more = widened(p);
    const double *wanted = fitted_probabilities(p, "naive_bayes", "");
    const problem scaled = moved(p, (double[]){1e-100, 1e100, 3}, 0), far = moved(more, NULL, 1e9);
    all_near(fitted_probabilities(scaled, "naive_bayes", ""), wanted, 900, 1e-12);
    const double *dense = fitted_probabilities(far, "naive_bayes", "");
    all_near(dense, wanted, 900, 1e-6); /* the means are rounded to 1e-7 */

    const mlc_model *model = fitted_to(sparse_rows(far), "naive_bayes", "", NULL);
    for (size_t i = 0; i < 300; i++)
        far.x[4 * i + 3] = 1e20 * normal();
    all_near(probabilities_of(model, sparse_rows(far)), dense, 900, 1e-12);
}

TEST(a_column_that_is_constant_but_for_rounding_is_ignored) {
    const char *const models[][2] = {
        {"naive_bayes", ""}, {"gaussian", ""}, {"gaussian", "covariance=separate"}};
    const char *const steps[] = {NULL, "standardize", "min_max", "mean_normalize; standardize"};
    for (size_t variant = 0; variant < COUNT(models) * COUNT(steps); variant++) {
        const size_t m = variant % COUNT(models);
        const problem p = random_problem(300, 3, 3, false), more = widened(p);
        for (size_t i = 0; i < 300; i++)
            more.x[4 * i + 3] = 1 + 0x1p-52 * (double)between(0, 2);
        const mlc_model *model =
            fitted_to(dense_rows(more), models[m][0], models[m][1], steps[variant / COUNT(models)]);
        for (size_t i = 0; i < 300; i++)
            more.x[4 * i + 3] = 1 - 1e-7;
        all_near(probabilities_of(model, dense_rows(more)),
                 fitted_probabilities(p, models[m][0], models[m][1]), 900, 1e-10);
    }
}

TEST(a_sparse_row_may_lack_a_column_that_is_far_from_zero) {
    const problem p = moved(random_problem(200, 2, 2, false), NULL, 30);
    const mlc_model *model = fitted_to(dense_rows(p), "naive_bayes", "variance_floor=1", NULL);
    for (size_t i = 0; i < 400; i += 3)
        p.x[i] = 0;
    all_near(probabilities_of(model, sparse_rows(p)), probabilities_of(model, dense_rows(p)), 400,
             1e-11);
}

TEST(a_value_at_the_threshold_is_a_no_in_float32_too) {
    const float x[] = {0.1F, 0.1F, 0.2F, 0.2F};
    const double y[] = {0, 0, 1, 1};
    const mlc_dataset *data = dataset_of(mlc_matrix_f32(x, 4, 1), mlc_vector_f64(y, 4));
    const char *options = "distribution=bernoulli threshold=0.1 precision=float32";
    near(probabilities_of(fitted_to(data, "naive_bayes", options, NULL), data)[0], 0.75, 1e-6);
}

TEST(a_negative_count_is_named) {
    const problem p = random_problem(3000, 11, 2, true);
    mlc_model *model = fitted_to(dense_rows(p), "naive_bayes", plain[MULTINOMIAL], NULL);
    const mlc_model *before = clone_of(model);
    p.x[2900 * 11 + 9] = -2;
    const mlc_dataset *forms[] = {dense_rows(p), sparse_rows(p), stream_of(dense_rows(p), 1000),
                                  NULL};
    for (size_t i = 0; forms[i]; i++) {
        fails(mlc_model_partial_fit(model, forms[i], &fault), MLC_ERROR_DATA,
              i < 2 ? "x is -2 at row 2900, column 9" : "chunk 2: x is -2");
        assert_true(same_bits(model, before));
    }
    p.weights[2900] = 0;
    ok(mlc_model_fit(model, forms[0], NULL, &fault));
}

TEST(options_that_would_be_ignored_are_errors) {
    const char *const wrong[] = {"smoothing=1", "threshold=0",
                                 "distribution=multinomial threshold=1",
                                 "distribution=bernoulli variance_floor=1e-9"};
    mlc_model *model = model_of("naive_bayes", "", NULL);
    for (size_t i = 0; i < COUNT(wrong); i++)
        fails(mlc_model_set(model, wrong[i], &fault), MLC_ERROR_OPTION, "has no effect with");
}

TEST(options_may_change_between_partial_fits_unless_the_sums_would) {
    const problem p = random_problem(40, 3, 2, true);
    const mlc_dataset *data = dense_rows(p);
    mlc_model *model = fitted_to(range_of(data, 0, 20), "naive_bayes", plain[BERNOULLI], NULL);
    ok(mlc_model_set(model, plain[MULTINOMIAL], &fault));
    fails(mlc_model_partial_fit(model, data, &fault), MLC_ERROR_OPTION, "distribution has changed");
    ok(mlc_model_set(model, tuned[BERNOULLI], &fault));
    fails(mlc_model_partial_fit(model, data, &fault), MLC_ERROR_OPTION, "threshold has changed");
    ok(mlc_model_set(model, "threshold=0", &fault));
    ok(mlc_model_partial_fit(model, range_of(data, 20, 20), &fault));
    all_near(probabilities_of(model, data),
             fitted_probabilities(p, "naive_bayes", "distribution=bernoulli smoothing=0.3"), 80,
             1e-12);
}

TEST(a_column_whose_squares_vanish_is_named) {
    const char *const kinds[] = {"naive_bayes", "gaussian"};
    for (size_t variant = 0; variant < 4; variant++) {
        const char *kind = kinds[variant % 2], *options = variant < 2 ? "" : "precision=float32";
        const problem p = random_problem(300, 3, 3, false);
        const mlc_dataset *tiny =
            dense_rows(moved(p, (double[]){1, variant < 2 ? 1e-170 : 1e-40, 1}, 0));
        fails(mlc_model_fit(model_of(kind, options, NULL), tiny, NULL, &fault), MLC_ERROR_DATA,
              "column 1 of x varies too little");
        all_near(probabilities_of(fitted_to(tiny, kind, options, "standardize"), tiny),
                 fitted_probabilities(p, kind, options), 900, 1e-5);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_column_that_is_constant_but_for_rounding_is_ignored),
        TIDY(a_column_whose_squares_vanish_is_named),
        TIDY(probabilities_match_the_formulas),
        TIDY(every_way_to_fit_gives_one_answer),
        TIDY(classes_without_variance_are_still_told_apart),
        TIDY(units_offsets_and_constant_columns_change_nothing),
        TIDY(a_sparse_row_may_lack_a_column_that_is_far_from_zero),
        TIDY(a_value_at_the_threshold_is_a_no_in_float32_too),
        TIDY(a_negative_count_is_named),
        TIDY(options_that_would_be_ignored_are_errors),
        TIDY(options_may_change_between_partial_fits_unless_the_sums_would),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
