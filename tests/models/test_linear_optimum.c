/* The lasso, the elastic net and the robust losses reach their optima. */
#include "models/regressions.h"

static double weight_at(sample s, size_t i) {
    return s.weights ? s.weights[i] : 1;
}

static double residual(sample s, line fit, size_t i) {
    long double sum = (long double)s.y[i] - fit.b;
    for (size_t j = 0; j < s.columns; j++)
        sum -= (long double)s.x[i * s.columns + j] * fit.w[j];
    return (double)sum;
}

/* The conditions of optimality for Huber's loss, which is half the squared error for an infinite
 * delta. A weight that is nearly but not exactly zero fails them. */
static void check_optimal(sample s, bool sparse, double delta, double l1, double l2) {
    char options[160];
    const int used = snprintf(options, sizeof options, "l1=%.17g l2=%.17g", l1, l2);
    if (isfinite(delta))
        (void)snprintf(options + used, sizeof options - (size_t)used, " loss=huber delta=%g",
                       delta);
    const line fit = fit_line(sparse ? as_sparse(s) : as_dense(s), options);

    double *pulls = normals(s.rows), sum = 0, size = 0, objective = 0, total = 0;
    for (size_t i = 0; i < s.rows; i++) {
        const double r = residual(s, fit, i), clipped = fmax(-delta, fmin(r, delta));
        sum += pulls[i] = weight_at(s, i) * clipped;
        size += weight_at(s, i) * fmin(fabs(s.y[i]), delta);
        objective += pulls[i] * (r - clipped / 2);
        total += weight_at(s, i);
    }
    near(sum, 0, 1e-8 * size);
    for (size_t j = 0; j < s.columns; j++) {
        double slope = -l2 * fit.w[j], reach = 0;
        for (size_t i = 0; i < s.rows; i++) {
            const double value = s.x[i * s.columns + j] - s.x[j];
            slope += value * pulls[i];
            reach = fmax(reach, fabs(value));
        }
        if (fit.w[j] == 0)
            near(slope, 0, l1 + 1e-9 * reach * size);
        else
            near(slope, copysign(l1, fit.w[j]), 1e-9 * reach * size);
        objective += l1 * fabs(fit.w[j]) + l2 / 2 * fit.w[j] * fit.w[j];
    }
    near(reported(fit, "loss") * total, objective, 1e-7 * objective);
}

/* Columns 1, -1, 1, -1 and 1, 1, -1, -1 are orthogonal, so each weight is (x . y, shrunk by l1)
 * over (4 + l2). */
TEST(shrinks_orthogonal_columns_one_by_one) {
    const sample s = {4, 2, (double[]){1, 1, -1, 1, 1, -1, -1, -1}, (double[]){8, 2, 7, 1}, NULL};
    const line fit = fit_line(as_dense(s), "l1=3 l2=2");
    near(fit.w[0], 1.5, 1e-15);
    near(fit.w[1], 0, 0);
    near(fit.b, 4.5, 1e-15);
    near(fit_line(as_dense(s), "l1=12").w[0], 0, 0);
}

static sample awkward_sample(size_t rows, size_t columns, double density) {
    const double commons[] = {0, 0.9, 0.99999};
    const sample s = draw_sample(rows, columns, density, commons[between(0, 2)]);
    const bool in_any_units = uniform() < 0.3, with_copies = uniform() < 0.3;
    for (size_t j = 0; j < columns; j++) {
        const double unit = in_any_units ? pow(10, 3 * normal()) : 1;
        const bool copy = with_copies && j > 0 && uniform() < 0.3;
        for (double *x = s.x + j; x < s.x + rows * columns; x += columns)
            *x = (copy ? x[-1] : *x) * (copy ? 1 : unit);
    }
    return uniform() < 0.5 && rows > 8 ? weighed(s) : s;
}

TEST(the_elastic_net_is_optimal_on_awkward_problems) {
    for (int trial = 0; trial < 60; trial++) {
        seed_random((uint64_t)trial);
        const size_t columns = between(1, trial % 3 ? 60 : 700);
        const sample s = awkward_sample(between(2, 120), columns, trial % 2 ? 0.1 : 1);
        const double l1 = pow(10, 2 - 5 * uniform()),
                     l2 = uniform() < 0.6 ? 0 : pow(10, 2 * normal());
        check_optimal(s, trial % 2, INFINITY, l1, l2);
    }
}

TEST(the_elastic_net_may_keep_far_more_weights_than_there_are_rows) {
    seed_random(1);
    check_optimal(draw_sample(20, 5000, 1, 0.5), false, INFINITY, 0.01, 100);
    check_optimal(weighed(draw_sample(100, 6000, 0.05, 0.5)), true, INFINITY, 0.001, 10);
}

TEST(huber_is_optimal_on_awkward_problems) {
    for (int trial = 0; trial < 40; trial++) {
        seed_random((uint64_t)trial);
        const size_t columns = between(1, 25);
        const sample s = awkward_sample(between(10, 200), columns, trial % 2 ? 0.12 : 1);
        const double deltas[] = {0.01, 1, 1e30}, l1 = uniform() < 0.5 ? 0 : pow(10, normal());
        check_optimal(s, trial % 2, deltas[trial % 3], l1, l1 > 0 && uniform() < 0.5 ? 0 : 0.5);
    }
}

static double pinball(sample s, line fit, double quantile, double l1) {
    double sum = l1 * fabs(fit.w[0]);
    for (size_t i = 0; i < s.rows; i++) {
        const double r = residual(s, fit, i);
        sum += weight_at(s, i) * fmax(quantile * r, (quantile - 1) * r);
    }
    return sum;
}

/* With one column, some best line passes through two rows, or is level and passes through one. */
TEST(quantile_regression_finds_the_best_of_all_lines) {
    for (int trial = 0; trial < 30; trial++) {
        seed_random((uint64_t)trial);
        const sample s = weighed(draw_sample(25, 1, 1, 0));
        const double quantile = 0.001 + 0.998 * uniform(), l1 = trial % 2 ? 10 * uniform() : 0;
        double least = INFINITY, best[2] = {0};
        for (size_t i = 0; i < s.rows; i++)
            for (size_t k = 0; k <= i; k++) {
                double w = k == i ? 0 : (s.y[i] - s.y[k]) / (s.x[i] - s.x[k]);
                const line through = {.w = &w, .b = s.y[i] - w * s.x[i]};
                const double loss = pinball(s, through, quantile, l1);
                if (loss < least)
                    memcpy(best, (double[]){w, through.b}, sizeof best);
                least = fmin(least, loss);
            }
        char options[128];
        (void)snprintf(options, sizeof options, "loss=quantile quantile=%.17g l1=%.17g", quantile,
                       l1);
        const line fit = fit_line(as_dense(s), options);
        near(fit.w[0], best[0], best[0] == 0 ? 0 : 1e-9);
        near(fit.b, best[1], 1e-9);
    }
}

TEST(absolute_error_ignores_outliers_however_far_and_whatever_the_units) {
    const double units[] = {1, 1e-100, 1e100}, outliers[] = {0, 50, 1e8};
    for (size_t c = 0; c < 9; c++) {
        seed_random(c);
        const double unit = units[c % 3];
        const sample s = draw_sample(200, 2, 1, 0.5);
        for (size_t i = 0; i < s.rows; i++) {
            s.y[i] = unit * (3 + s.x[2 * i] - 2 * s.x[2 * i + 1] + (i % 10 ? 0 : outliers[c / 3]));
            s.x[2 * i] *= 1e6;
        }
        const line fit = fit_line(as_dense(s), "loss=mae");
        near(fit.b / unit, 3, 1e-7);
        near(fit.w[0] * 1e6 / unit, 1, 1e-7);
        near(fit.w[1] / unit, -2, 1e-7);
        near(reported(fit, "loss") / unit, outliers[c / 3] / 10, 1e-7);
    }
}

/* Any value between the middle two of a level is best. */
TEST(absolute_error_settles_among_ties_and_dependent_columns) {
    const sample s = {7, 2, (double[]){1, 0, 1, 0, 1, 0, 1, 0, 0, 1, 0, 1, 0, 1},
                      (double[]){1, 2, 4, 9, 5, 5, 7}, NULL};
    const line fit = fit_line(as_dense(s), "loss=mae");
    near(fit.b + fit.w[0], 3, 1);
    near(fit.b + fit.w[1], 5, 1e-9);
    near(reported(fit, "loss"), 12.0 / 7, 1e-10);
    near(loss_of(fit.model, as_dense(s)), 12.0 / 7, 1e-10);
}

TEST(constant_targets_and_single_rows_are_fitted) {
    const char *const options[] = {"l1=1", "loss=mae", "loss=huber l1=1", "loss=quantile l2=1"};
    seed_random(1);
    for (size_t c = 0; c < 3 * COUNT(options); c++) {
        const sample s = draw_sample(c % 3 ? 30 : 1, c % 3 == 2 ? 150 : 3, 1, 0);
        for (size_t i = 0; i < s.rows; i++)
            s.y[i] = 0.1;
        const line fit = fit_line(as_dense(s), options[c / 3]);
        near(fit.b, 0.1, 1e-12);
        near(fit.w[0], 0, 1e-12);
    }
}

TEST(an_update_rule_comes_near_the_same_optimum) {
    seed_random(1);
    const mlc_dataset *data = as_dense(draw_sample(200, 3, 1, 0));
    const double least = reported(fit_line(data, "loss=huber l1=5"), "loss");
    const mlc_model *model = fitted_to(
        data, "linear",
        "loss=huber l1=5 optimizer=sgd learning_rate=0.2 batch_size=all epochs=1000", NULL);
    near(mlc_model_report_number(model, "loss"), least, 1e-4);
}

TEST(refuses_what_it_cannot_solve) {
    const char *const refusals[][2] = {
        {"loss=cross_entropy", "is for classes"},
        {"loss=mae optimizer=normal_equation", "optimizer=interior_point does"},
        {"l1=1 optimizer=normal_equation", "optimizer=active_set does"},
        {"quantile=0.9", "no effect"},
        {"l1=1 epochs=5", "no effect"}};
    mlc_model *model;
    for (size_t i = 0; i < COUNT(refusals); i++)
        fails(mlc_model_new(&model, "linear", refusals[i][0], &fault), MLC_ERROR_OPTION,
              refusals[i][1]);
    fails(mlc_model_fit(model_of("linear", "loss=mae", NULL), as_dense(draw_sample(2, 9000, 1, 0)),
                        NULL, &fault),
          MLC_ERROR_MEMORY, "at most 8192 columns");

    for (size_t c = 0; c < 3; c++) {
        const sample s = draw_sample(c == 2 ? 40 : 1000, c == 2 ? 200 : 3, 1, 0);
        s.x[37 * s.columns + 1] = NAN;
        fails(mlc_model_fit(model_of("linear", c ? "l1=1" : "loss=huber", NULL), as_dense(s), NULL,
                            &fault),
              MLC_ERROR_DATA, "row 37, column 1");
    }
}

TEST(the_size_of_a_far_outlier_does_not_matter) {
    static const char *const ways[] = {"loss=mae", "loss=huber l2=1", "loss=mae intercept=false",
                                       "loss=quantile quantile=0.8 l1=3"};
    static const double sizes[] = {1e12, 1e30, 1e200};
    seed_random(41);
    const sample s = draw_sample(120, 6, 1, 0.3);
    for (size_t k = 0; k < COUNT(ways); k++) {
        s.y[7] = 1000, s.y[50] = -1000;
        const line wanted = fit_line(as_dense(s), ways[k]);
        for (size_t m = 0; m < COUNT(sizes); m++) {
            s.y[7] = sizes[m], s.y[50] = -sizes[m] / 3;
            const line fit = fit_line(as_dense(s), ways[k]);
            all_near(fit.w, wanted.w, s.columns, 1e-7);
            near(fit.b, wanted.b, 1e-7);
            near(reported(fit, "loss") / loss_of(fit.model, as_dense(s)), 1, 1e-9);
        }
    }
}

TEST(a_far_target_that_the_columns_explain_is_no_outlier) {
    seed_random(42);
    const sample s = draw_sample(40, 1, 1, 0);
    s.x[9] = 1e12, s.y[9] = -7e12;
    near(fit_line(as_dense(s), "loss=mae").w[0], -7, 1e-9);
}

/* The least-squares weights bound the minimum from above, whatever the objective. */
TEST(a_fit_on_nearly_dependent_columns_is_optimal_or_says_that_it_is_not) {
    const struct {
        const char *options;
        double l1;
    } cases[] = {{"l1=1e-14", 1e-14}, {"l1=1e-3", 1e-3}, {"loss=huber", 0}, {"loss=mae", 0}};
    seed_random(1);
    for (size_t powers = 6; powers <= 24; powers++) {
        const sample s = draw_sample(200, powers, 1, 0);
        for (size_t i = 0; i < s.rows; i++) {
            s.y[i] = sin((double)i / 10) + 1e-4 * normal();
            for (size_t j = 0; j < powers; j++)
                s.x[i * powers + j] = pow((double)i / 200, (double)j + 1);
        }
        const line plain = fit_line(as_dense(s), "");
        for (size_t c = 0; c < COUNT(cases); c++) {
            double bound = strstr(cases[c].options, "mae") ? 2 * pinball(s, plain, 0.5, 0)
                                                           : 200 * reported(plain, "loss");
            for (size_t j = 0; j < powers; j++)
                bound += cases[c].l1 * fabs(plain.w[j]);
            const mlc_model *model = fitted_to(as_dense(s), "linear", cases[c].options, NULL);
            if (mlc_model_stop(model) == MLC_STOP_CONVERGED)
                assert_true(200 * mlc_model_report_number(model, "loss") <=
                            bound * (powers > 15 ? 1.001 : 1.00001));
            else
                assert_true(powers > 15 && cases[c].l1 < 1e-3);
        }
    }
}

/* Beside x is x + 273.15, or a column that is 1 but for rounding. Neither adds to the fit. */
TEST(scalers_do_not_turn_rounding_into_rank) {
    const char *const steps[] = {NULL, "standardize", "min_max", "mean_normalize; standardize",
                                 "standardize; polynomial degree=2"};
    const char *const options[] = {"", "intercept=false", "loss=huber", "l1=1e-20"};
    for (size_t variant = 0; variant < 2 * COUNT(steps) * COUNT(options); variant++) {
        const char *step = steps[variant / 2 % COUNT(steps)];
        const size_t option = variant / 2 / COUNT(steps);
        const sample s = draw_sample(20, 2, 1, 0);
        for (size_t i = 0; i < s.rows; i++) {
            const double x = s.x[2 * i] = 0.1 * (double)i;
            s.x[2 * i + 1] = variant % 2 ? x + 273.15 : 1 + 0x1p-52 * (double)(i % 3);
            s.y[i] = x + (double)(i % 3);
        }
        const mlc_model *model = fitted_to(as_dense(s), "linear", options[option], step);
        assert_int_equal(mlc_model_stop(model), MLC_STOP_CONVERGED);
        if (option == 0)
            near(mlc_model_report_number(model, "rank"), step == steps[4] ? 2 : 1, 0);
        const double *before = predictions_of(model, as_dense(s), s.rows, 1);
        s.x[1] -= 1e-7;
        near(*predictions_of(model, as_dense(s), s.rows, 1), *before, 1e-5);
    }
}

/* A repeated row leaves the rows' Gram matrix singular, unless there is a ridge. */
TEST(wide_and_very_sparse_rows_give_the_fit_of_dense_ones) {
    const char *const options[] = {"", "l2=1", "l2=1e-3 intercept=false"};
    for (size_t trial = 0; trial < 12; trial++) {
        seed_random(trial);
        sample s = draw_sample(40, 900, 0.01, 0.5);
        for (size_t i = 1; i < s.rows; i++)
            s.x[i * s.columns] = 3 + uniform();
        if (trial % 2)
            memcpy(s.x, s.x + s.columns, s.columns * sizeof *s.x);
        s = trial < 6 ? s : weighed(s);
        const line sparse = fit_line(as_sparse(s), options[trial % 3]);
        const line dense = fit_line(as_dense(s), options[trial % 3]);
        all_near(sparse.w, dense.w, s.columns, 1e-12);
        near(sparse.b, dense.b, 1e-12);
        near(reported(sparse, "rank"), reported(dense, "rank"), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(shrinks_orthogonal_columns_one_by_one),
        TIDY(the_elastic_net_is_optimal_on_awkward_problems),
        TIDY(the_elastic_net_may_keep_far_more_weights_than_there_are_rows),
        TIDY(huber_is_optimal_on_awkward_problems),
        TIDY(quantile_regression_finds_the_best_of_all_lines),
        TIDY(absolute_error_ignores_outliers_however_far_and_whatever_the_units),
        TIDY(absolute_error_settles_among_ties_and_dependent_columns),
        TIDY(constant_targets_and_single_rows_are_fitted),
        TIDY(an_update_rule_comes_near_the_same_optimum),
        TIDY(refuses_what_it_cannot_solve),
        TIDY(the_size_of_a_far_outlier_does_not_matter),
        TIDY(a_far_target_that_the_columns_explain_is_no_outlier),
        TIDY(a_fit_on_nearly_dependent_columns_is_optimal_or_says_that_it_is_not),
        TIDY(scalers_do_not_turn_rounding_into_rank),
        TIDY(wide_and_very_sparse_rows_give_the_fit_of_dense_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
