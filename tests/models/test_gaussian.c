/* The Gaussian classifier against its formulas and the reference results. */
#include "generative_checks.h"
#include "pokemon.h"
#include "tables.h"

static const char *const both[] = {"covariance=shared", "covariance=separate"};

/* Of class k, or the mean of all classes' by their weights. */
static double *plain_covariance(problem p, size_t k, bool shared) {
    const size_t d = p.columns;
    double *sums = zeros(d * d, sizeof *sums), *means = zeros(d, sizeof *means), total = 0;
    for (size_t c = shared ? 0 : k; c < (shared ? p.classes : k + 1); c++) {
        double weight = 0;
        for (size_t j = 0; j < d; j++)
            means[j] = class_mean(p, c, j, &weight);
        total += weight;
        for (size_t i = c; i < p.rows; i += p.classes)
            for (size_t a = 0; a < d; a++)
                for (size_t b = 0; b < d; b++)
                    sums[a * d + b] +=
                        p.weights[i] * (p.x[i * d + a] - means[a]) * (p.x[i * d + b] - means[b]);
    }
    for (size_t i = 0; i < d * d; i++)
        sums[i] /= total;
    return sums;
}

/* Gaussian elimination on the covariance, and on each row's gap from the mean beside it. */
static void add_log_densities(double *logits, problem p, size_t k, double *covariance) {
    const size_t d = p.columns;
    double *gaps = zeros(p.rows * d, sizeof *gaps), weight = 0;
    for (size_t j = 0; j < d; j++) {
        const double mean = class_mean(p, k, j, &weight);
        for (size_t i = 0; i < p.rows; i++)
            gaps[j * p.rows + i] = p.x[i * d + j] - mean;
    }
    for (size_t j = 0; j < d; j++) {
        const double pivot = covariance[j * d + j], *gap = gaps + j * p.rows;
        for (size_t i = 0; i < p.rows; i++)
            logits[i * p.classes + k] +=
                log(weight) / (double)d - (log(pivot) + gap[i] * gap[i] / pivot) / 2;
        for (size_t a = j + 1; a < d; a++) {
            const double factor = covariance[a * d + j] / pivot;
            for (size_t b = j; b < d; b++)
                covariance[a * d + b] -= factor * covariance[j * d + b];
            for (size_t i = 0; i < p.rows; i++)
                gaps[a * p.rows + i] -= factor * gap[i];
        }
    }
}

static void check_formulas(problem p, bool shared, double shrinkage, double ridge) {
    const size_t d = p.columns;
    mlc_model *model = model_of("gaussian", both[!shared], NULL);
    ok(mlc_model_set_number(model, "shrinkage", shrinkage, &fault));
    ok(mlc_model_set_number(model, "ridge", ridge, &fault));
    ok(mlc_model_fit(model, dense_rows(p), NULL, &fault));
    const double *covariances = tensor_of(model, "covariances"), *means = tensor_of(model, "means");
    double *logits = zeros(p.rows * p.classes, sizeof *logits), weight;
    for (size_t k = 0; k < p.classes; k++) {
        double *covariance = plain_covariance(p, k, shared);
        for (size_t i = 0; i < d * d; i++)
            covariance[i] += i % (d + 1) == 0 ? ridge : -shrinkage * covariance[i];
        all_near(covariances + (shared ? 0 : k * d * d), covariance, d * d, 1e-13);
        for (size_t j = 0; j < d; j++)
            near(means[k * d + j], class_mean(p, k, j, &weight), 1e-13);
        add_log_densities(logits, p, k, covariance);
    }
    all_near(probabilities_of(model, dense_rows(p)), softmax(logits, p), p.rows * p.classes, 1e-10);
    near(mlc_model_report_number(model, "rank"), (double)d, 0);
}

TEST(estimates_and_probabilities_match_the_formulas) {
    for (int trial = 0; trial < 16; trial++) {
        const size_t columns = between(1, 20), classes = between(2, 5);
        check_formulas(random_problem(classes * between(40, 90), columns, classes, false),
                       trial % 2, trial & 2 ? uniform() : 0, trial & 4 ? uniform() : 0);
    }
    for (int shared = 0; shared < 2; shared++) {
        check_formulas(random_problem(60, 135, 2, false), shared, 0.5, 0.1);
        check_formulas(random_problem(400, 3, 37, false), shared, 1, 0.1);
    }
}

TEST(every_way_to_fit_gives_one_answer) {
    for (size_t i = 0; i < COUNT(both); i++) {
        check_ways_to_fit("gaussian", both[i], false);
        check_priors("gaussian", both[i]);
    }
}

TEST(pokemon_give_the_reference_results) {
    const pokemon six = read_pokemon(POKEMON_HP, 6, 1), two = read_pokemon(POKEMON_DEFENSE, 2, 2);
    const pokemon seven = read_pokemon(POKEMON_TOTAL, 7, 1);
    for (size_t i = 0; i < COUNT(both); i++) {
        const mlc_model *model = fitted_to(two.train, "gaussian", both[i], NULL);
        assert_int_equal(pokemon_right(model, two), i ? 36 : 34);
        all_near(tensor_of(model, "means"),
                 ((double[]){55.557377, 59.836066, 75.037975, 71.329114}), 4, 1e-8);
        all_near(tensor_of(model, "priors"), ((double[]){61. / 140, 79. / 140}), 2, 1e-15);
        model = fitted_to(six.train, "gaussian", both[i], NULL);
        assert_int_equal(pokemon_right(model, six), i ? 45 : 54);

        mlc_model *singular = fitted_to(seven.train, "gaussian", both[i], NULL);
        near(mlc_model_report_number(singular, "rank"), 6, 0);
        const double *wanted = probabilities_of(model, six.test);
        all_near(probabilities_of(singular, seven.test), wanted, 2 * POKEMON_TEST_ROWS, 1e-7);
        ok(mlc_model_set(singular, "precision=float32", &fault));
        ok(mlc_model_fit(singular, seven.train, NULL, &fault));
        all_near(probabilities_of(singular, seven.test), wanted, 2 * POKEMON_TEST_ROWS, 1e-3);
    }
}

TEST(adult_gives_the_reference_result) {
    const table t = adult();
    for (int has_ridge = 0; has_ridge < 2; has_ridge++) {
        const mlc_model *model =
            fitted_to(t.train.data, "gaussian", has_ridge ? "ridge=1e-6" : "", ADULT_STEPS);
        const double *labels = predictions_of(model, t.test.data, t.test.rows, 1);
        int right = 0;
        for (size_t i = 0; i < t.test.rows; i++)
            right += labels[i] == t.test.y[i];
        assert_int_equal(right, 13737);
        assert_true((mlc_model_report_number(model, "rank") == 108) == has_ridge);
    }
}

TEST(units_offsets_and_redundant_columns_change_nothing) {
    const problem p = random_problem(300, 3, 3, false), more = widened(widened(widened(p)));
    for (double *row = more.x; row < more.x + 300 * 6; row += 6)
        row[3] = 0.1, row[4] = row[0], row[5] = row[1] - 3 * row[2];
    const double scale[] = {1e-100, 1e100, 3, 1e-9, 1e12, 1};
    for (size_t i = 0; i < COUNT(both); i++) {
        const double *wanted = fitted_probabilities(p, "gaussian", both[i]);
        all_near(fitted_probabilities(moved(p, scale, 0), "gaussian", both[i]), wanted, 900, 1e-12);
        all_near(fitted_probabilities(moved(p, NULL, 1e9), "gaussian", both[i]), wanted, 900,
                 1e-12);

        const double *floored = fitted_probabilities(more, "gaussian", both[i]);
        all_near(floored, wanted, 900, 1e-8);
        all_near(fitted_probabilities(moved(more, scale, 0), "gaussian", both[i]), floored, 900,
                 1e-10);
        const mlc_dataset *far = dense_rows(moved(more, NULL, 1e9));
        mlc_model *model = model_of("gaussian", both[i], NULL);
        for (size_t first = 0; first < 300; first += 30)
            ok(mlc_model_partial_fit(model, range_of(far, first, 30), &fault));
        all_near(probabilities_of(model, far), floored, 900, 1e-10);
        near(mlc_model_report_number(model, "rank"), 3, 0);
    }
}

TEST(a_light_outlier_may_come_first) {
    const problem p = random_problem(100, 3, 2, false);
    p.x[0] = 1e9;
    p.weights[0] = 1e-20;
    for (int shared = 0; shared < 2; shared++)
        all_near(
            tensor_of(fitted_to(dense_rows(p), "gaussian", both[!shared], NULL), "covariances"),
            plain_covariance(p, 0, shared), 9, 1e-13);
}

TEST(classes_without_spread_are_still_told_apart) {
    const problem cases[] = {
        {6, 2, 2, (double[]){0, 0, 1, 0, 2, 0, 0, 5, 1, 7, 2, 6}, (double[]){0, 0, 0, 1, 1, 1},
         NULL},
        {4, 2, 2, (double[]){0, 0, 1, 2, 2, 1, 9, 9}, (double[]){0, 0, 0, 1}, NULL},
        {4, 2, 2, (double[]){0, 0, 90, 0, 1, 1e-6, 99, 1e-6}, (double[]){0, 0, 1, 1}, NULL},
        {3, 1, 3, (double[]){1, 2, 4}, (double[]){0, 1, 2}, NULL},
        random_problem(12, 40, 3, false),
    };
    for (size_t i = 0; i < 4 * COUNT(cases); i++) {
        mlc_model *model = model_of("gaussian", both[i % 2], NULL);
        ok(mlc_model_set(model, i & 2 ? "precision=float32" : "", &fault));
        ok(mlc_model_fit(model, dense_rows(cases[i / 4]), NULL, &fault));
        check_every_row_right(model, cases[i / 4]);
    }
    near(mlc_model_report_number(fitted_to(dense_rows(cases[4]), "gaussian", "", NULL), "rank"), 9,
         0);
    const problem constant = {3, 1, 2, (double[]){7, 7, 7}, (double[]){0, 1, 1}, NULL};
    near(fitted_probabilities(constant, "gaussian", both[1])[0], 1. / 3, 1e-15);
}

TEST(options_may_change_between_partial_fits_unless_the_sums_would) {
    const problem p = random_problem(40, 3, 2, false);
    const mlc_dataset *data = dense_rows(p);
    mlc_model *model = fitted_to(range_of(data, 0, 20), "gaussian", "ridge=5", NULL);
    ok(mlc_model_set(model, "covariance=separate", &fault));
    fails(mlc_model_partial_fit(model, data, &fault), MLC_ERROR_OPTION, "covariance has changed");
    ok(mlc_model_set(model, "covariance=shared ridge=0 shrinkage=0.3", &fault));
    ok(mlc_model_partial_fit(model, range_of(data, 20, 20), &fault));
    all_near(probabilities_of(model, data), fitted_probabilities(p, "gaussian", "shrinkage=0.3"),
             80, 1e-12);
}

TEST(what_is_too_large_is_refused) {
    mlc_model *model = model_of("gaussian", "", NULL);
    fails(mlc_model_build(model, 1, (int64_t[]){1000000}, &fault), MLC_ERROR_MEMORY, "the limit");
    const problem huge = moved(random_problem(40, 1, 2, false), (double[]){1e200}, 0);
    fails(mlc_model_fit(model, dense_rows(huge), NULL, &fault), MLC_ERROR_DATA, "overflow");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(estimates_and_probabilities_match_the_formulas),
        TIDY(every_way_to_fit_gives_one_answer),
        TIDY(pokemon_give_the_reference_results),
        TIDY(adult_gives_the_reference_result),
        TIDY(units_offsets_and_redundant_columns_change_nothing),
        TIDY(a_light_outlier_may_come_first),
        TIDY(classes_without_spread_are_still_told_apart),
        TIDY(options_may_change_between_partial_fits_unless_the_sums_would),
        TIDY(what_is_too_large_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
