/* Minimising a user's function, and checking its gradient. */
#include "optimizer/search.h"
#include "support.h"

static int parabola(const double *x, int64_t count, double *value, double *gradient, void *user) {
    (void)count;
    const double scale = user ? *(double *)user : 1;
    *value = scale * (*x - 3) * (*x - 3);
    *gradient = scale * 2 * (*x - 3);
    return 0;
}

/* `user`, if given, counts down to a cancellation. */
static int rosenbrock(const double *x, int64_t count, double *value, double *gradient, void *user) {
    *value = 0;
    memset(gradient, 0, (size_t)count * sizeof *gradient);
    for (int64_t i = 0; i + 1 < count; i++) {
        const double valley = x[i + 1] - x[i] * x[i];
        *value += 100 * valley * valley + (1 - x[i]) * (1 - x[i]);
        gradient[i] += -400 * x[i] * valley - 2 * (1 - x[i]);
        gradient[i + 1] += 200 * valley;
    }
    return user && --*(int *)user == 0;
}

/* x - ln x, which is NaN below 0 and least at 1. */
static int barrier(const double *x, int64_t count, double *value, double *gradient, void *user) {
    (void)count, (void)user;
    *value = *x - log(*x);
    *gradient = 1 - 1 / *x;
    return 0;
}

static mlc_minimum minimum;

static mlc_status minimize(const char *name, const char *options, mlc_objective objective,
                           void *user, double *x, int64_t count) {
    mlc_optimizer *optimizer;
    ok(mlc_optimizer_new(&optimizer, name, options, count, &fault));
    const mlc_status status =
        mlc_optimizer_minimize(optimizer, objective, user, x, &minimum, &fault);
    mlc_optimizer_free(optimizer);
    return status;
}

TEST(lbfgs_without_tolerance_stops_at_the_minimum) {
    for (int start = 0; start <= 3; start += 3) {
        double x = start;
        ok(minimize("lbfgs", "tolerance=0", parabola, NULL, &x, 1));
        near(x, 3, 1e-15);
        assert_int_equal(minimum.stop, MLC_STOP_CONVERGED);
    }
}

TEST(lbfgs_does_not_depend_on_the_functions_units) {
    for (int power = -100; power <= 100; power += 25) {
        double x = -1000, scale = pow(10, power);
        ok(minimize("lbfgs", NULL, parabola, &scale, &x, 1));
        near(x, 3, 1e-5);
    }
}

TEST(lbfgs_crosses_rosenbrocks_valley) {
    double x[20] = {-1.2, 1};
    ok(minimize("lbfgs", NULL, rosenbrock, NULL, x, 2));
    near(x[0], 1, 1e-7), near(x[1], 1, 1e-7);
    assert_in_range(minimum.evaluations, 20, 70);

    memset(x, 0, sizeof x);
    ok(minimize("lbfgs", "memory=5", rosenbrock, NULL, x, COUNT(x)));
    for (size_t i = 0; i < COUNT(x); i++)
        near(x[i], 1, 1e-6);
    assert_true(minimum.gradient_norm <= 1e-8);
}

TEST(lbfgs_backs_away_from_nan) {
    double x = 500;
    ok(minimize("lbfgs", NULL, barrier, NULL, &x, 1));
    near(x, 1, 1e-7);
    x = -1;
    fails(minimize("lbfgs", NULL, barrier, NULL, &x, 1), MLC_ERROR_DIVERGED, "starting point");
}

static bool evaluate_rosenbrock(void *context, mlc_point *point) {
    return !rosenbrock(point->x, 4, &point->value, point->gradient, context);
}

TEST(the_line_search_meets_the_strong_wolfe_conditions) {
    const mlc_function function = {.count = 4, .evaluate = evaluate_rosenbrock};
    for (int trial = 0; trial < 200; trial++) {
        mlc_point start = {normals(4), normals(4), 0}, found = {normals(4), normals(4), 0};
        evaluate_rosenbrock(NULL, &start);
        double direction[4], before = 0, after = 0;
        for (int i = 0; i < 4; i++)
            direction[i] = -start.gradient[i] * (0.1 + uniform());
        assert_true(mlc_line_search(&function, (mlc_path){&start, direction, 0},
                                    pow(10, 12 * uniform() - 9), &found, &minimum));
        for (int i = 0; i < 4; i++) {
            before += start.gradient[i] * (found.x[i] - start.x[i]);
            after += found.gradient[i] * (found.x[i] - start.x[i]);
        }
        assert_true(found.value <= start.value + 1e-4 * before);
        assert_true(fabs(after) <= 0.9 * fabs(before));
    }
}

TEST(a_search_can_be_cancelled_or_run_out) {
    double x[2] = {-1.2, 1}, value, gradient[2];
    int left = 9;
    ok(minimize("lbfgs", NULL, rosenbrock, &left, x, 2));
    assert_int_equal(minimum.stop, MLC_STOP_CANCELLED);
    assert_int_equal(minimum.evaluations, 9);
    rosenbrock(x, 2, &value, gradient, NULL);
    near(minimum.value, value, 0);

    ok(minimize("lbfgs", "iterations=3", rosenbrock, NULL, x, 2));
    assert_int_equal(minimum.stop, MLC_STOP_OUT_OF_EPOCHS);
    assert_int_equal(minimum.iterations, 3);
}

TEST(a_rule_minimises_or_reports_divergence) {
    double x = 0;
    ok(minimize("sgd", "learning_rate=0.25 iterations=4", parabola, NULL, &x, 1));
    near(x, 3 - 3.0 / 16, 0);
    ok(minimize("nesterov", NULL, parabola, NULL, &x, 1));
    near(x, 3, 1e-8);
    x = 0;
    fails(minimize("sgd", "learning_rate=50", parabola, NULL, &x, 1), MLC_ERROR_DIVERGED,
          "learning_rate=50");
    assert_true(isfinite(x));
}

static int slightly_wrong(const double *x, int64_t count, double *value, double *gradient,
                          void *user) {
    rosenbrock(x, count, value, gradient, NULL);
    gradient[3] *= *(double *)user;
    return 0;
}

TEST(the_gradient_check_finds_a_wrong_element) {
    const double *x = normals(6), ones[6] = {1, 1, 1, 1, 1, 1};
    double mismatch, factor = 1.001;
    int64_t index;
    ok(mlc_gradient_check(rosenbrock, NULL, x, 6, &mismatch, NULL, &fault));
    near(mismatch, 0, 1e-7);
    ok(mlc_gradient_check(rosenbrock, NULL, ones, 6, &mismatch, NULL, &fault));
    near(mismatch, 0, 1e-7);
    ok(mlc_gradient_check(slightly_wrong, &factor, x, 6, &mismatch, &index, &fault));
    near(mismatch, 0.001, 1e-5);
    assert_int_equal(index, 3);
    factor = -1;
    ok(mlc_gradient_check(slightly_wrong, &factor, x, 6, &mismatch, &index, &fault));
    near(mismatch, 2, 1e-5);
    fails(mlc_gradient_check(barrier, NULL, &(double){0}, 1, &mismatch, NULL, &fault),
          MLC_ERROR_DIVERGED, "not finite");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(lbfgs_without_tolerance_stops_at_the_minimum),
        TIDY(lbfgs_does_not_depend_on_the_functions_units),
        TIDY(lbfgs_crosses_rosenbrocks_valley),
        TIDY(lbfgs_backs_away_from_nan),
        TIDY(the_line_search_meets_the_strong_wolfe_conditions),
        TIDY(a_search_can_be_cancelled_or_run_out),
        TIDY(a_rule_minimises_or_reports_divergence),
        TIDY(the_gradient_check_finds_a_wrong_element),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
