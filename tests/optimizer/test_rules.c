/* The update rules, schedules and clipping, through the stand-alone optimizer. */
#include "support.h"
#include "trajectories.h"

#include <fenv.h>
#include <float.h>

/* Copies of the three-parameter problem side by side, so that whole vectors and a tail are used. */
enum { COPIES = 13, SIZE = 3 * COPIES };

static mlc_optimizer *optimizer;

static void start(const char *name, const char *options, int64_t count) {
    mlc_optimizer_free(optimizer);
    ok(mlc_optimizer_new(&optimizer, name, options, count, &fault));
}

/* Of the sum over i of (i + 1) w_i^2 / 2 + sin(w_i + w_next). */
static double slope(const double *w, size_t place) {
    const size_t i = place % 3;
    w += place - i;
    return (double)(i + 1) * w[i] + cos(w[i] + w[(i + 1) % 3]) + cos(w[i] + w[(i + 2) % 3]);
}

static void step_in(bool single, double *w) {
    double gradient[SIZE];
    float w32[SIZE], gradient32[SIZE];
    for (size_t i = 0; i < SIZE; i++) {
        gradient32[i] = (float)(gradient[i] = slope(w, i));
        w32[i] = (float)w[i];
    }
    ok(single ? mlc_optimizer_step_f32(optimizer, w32, gradient32, &fault)
              : mlc_optimizer_step_f64(optimizer, w, gradient, &fault));
    for (size_t i = 0; single && i < SIZE; i++)
        w[i] = w32[i];
}

TEST(each_rule_follows_pytorch) {
    for (size_t c = 0; c < COUNT(trajectories); c++)
        for (int single = 0; single < 2; single++) {
            start(trajectories[c].name, trajectories[c].options, SIZE);
            double w[SIZE];
            for (size_t i = 0; i < SIZE; i++)
                w[i] = (double[]){1.5, -0.7, 0.2}[i % 3];
            for (int step = 1; step <= STEPS; step++) {
                step_in(single, w);
                for (size_t copy = 0; step % EVERY == 0 && copy < COPIES; copy++)
                    all_near(w + 3 * copy, trajectories[c].points[step / EVERY - 1], 3,
                             single ? 1e-6 : 1e-10);
            }
        }
}

static double rate_after(const char *options, int steps) {
    start("sgd", options, 1);
    double w = 0;
    for (int i = 0; i < steps; i++)
        ok(mlc_optimizer_step_f64(optimizer, &w, &(double){1}, &fault));
    const double rate = mlc_optimizer_learning_rate(optimizer), before = w;
    ok(mlc_optimizer_step_f64(optimizer, &w, &(double){1}, &fault));
    near(before - w, rate, 1e-14);
    return rate;
}

TEST(schedules_follow_their_formulas) {
    near(rate_after("learning_rate=0.5", 7), 0.5, 0);
    near(rate_after("learning_rate=0.1 schedule=inverse_time decay_steps=50", 7), 5.0 / (7 + 50),
         1e-16);
    near(rate_after("learning_rate=1 schedule=inverse_sqrt", 8), 1.0 / 3, 1e-16);
    near(rate_after("learning_rate=1 warmup_steps=4", 0), 0.25, 0);
    near(rate_after("learning_rate=1 warmup_steps=4", 3), 1, 0);
    near(rate_after("learning_rate=1 warmup_steps=4 schedule=cosine decay_steps=6", 7), 0.5, 1e-15);
    near(rate_after("learning_rate=1 schedule=cosine decay_steps=6 final_share=0.25", 20), 0.25,
         1e-15);
}

TEST(a_new_rate_keeps_the_velocity) {
    double w = 0;
    start("momentum", "learning_rate=1 momentum=0.5", 1);
    ok(mlc_optimizer_step_f64(optimizer, &w, &(double){1}, &fault));
    ok(mlc_optimizer_set_number(optimizer, "learning_rate", 0.25, &fault));
    fails(mlc_optimizer_set_number(optimizer, "momentum", 1, &fault), MLC_ERROR_OPTION, "[0, 1)");
    ok(mlc_optimizer_step_f64(optimizer, &w, &(double){0}, &fault));
    near(w, -1.125, 0);
}

TEST(clipping_survives_huge_gradients_and_refuses_nan) {
    float w[2] = {0};
    start("momentum", "learning_rate=1 momentum=0.5 clip_norm=1", 2);
    ok(mlc_optimizer_step_f32(optimizer, w, (float[]){3e20F, 4e20F}, &fault));
    near(w[0], -0.6, 1e-7), near(w[1], -0.8, 1e-7);
    fails(mlc_optimizer_step_f32(optimizer, w, (float[]){1, NAN}, &fault), MLC_ERROR_DIVERGED,
          "element 1");
    near(w[0], -0.6, 1e-7), near(w[1], -0.8, 1e-7);
    ok(mlc_optimizer_step_f32(optimizer, w, (float[]){0.1F, 0}, &fault));
    near(w[0], -0.6 - 0.3 - 0.1, 1e-6), near(w[1], -0.8 - 0.4, 1e-6);

    start("sgd", "learning_rate=10", 2);
    fails(mlc_optimizer_step_f32(optimizer, w, (float[]){3e38F, 0}, &fault), MLC_ERROR_DIVERGED,
          "overflows");
    near(w[0], -1, 1e-6);

    double wide[2] = {0};
    start("sgd", "learning_rate=1 clip_norm=1", 2);
    ok(mlc_optimizer_step_f64(optimizer, wide, (double[]){3e300, 4e300}, &fault));
    all_near(wide, ((double[]){-0.6, -0.8}), 2, 1e-15);
}

/* Were the mean of the gradient left subnormal it would stick there, and go on moving the weight.
 */
TEST(adams_moments_decay_to_zero_and_the_hosts_mode_is_kept) {
    float w = 0;
    start("adam", "learning_rate=1e20", 1);
    fesetround(FE_UPWARD);
    for (int i = 0; i <= 5000; i++)
        ok(mlc_optimizer_step_f32(optimizer, &w, &(float){i == 0}, &fault));
    w = 0;
    ok(mlc_optimizer_step_f32(optimizer, &w, &(float){0}, &fault));
    volatile float smallest = FLT_MIN, subnormal = smallest / 4;
    assert_int_equal(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    assert_true(subnormal * 4 == smallest);
    near(w, 0, 0);
}

TEST(misuse_is_named) {
    mlc_optimizer *none;
    fails(mlc_optimizer_new(&none, "adamm", "", 1, &fault), MLC_ERROR_OPTION, "adamw lbfgs");
    fails(mlc_optimizer_new(&none, "adam", "", 0, &fault), MLC_ERROR_ARGUMENT, "at least 1");
    fails(mlc_optimizer_new(&none, "adam", "", INT64_MAX, &fault), MLC_ERROR_MEMORY, "state");
    fails(mlc_optimizer_new(&none, "adam", "momentum=0.5", 1, &fault), MLC_ERROR_OPTION,
          "momentum has no effect with optimizer=adam");
    fails(mlc_optimizer_new(&none, "lbfgs", "learning_rate=1", 1, &fault), MLC_ERROR_OPTION,
          "no effect with optimizer=lbfgs");
    fails(mlc_optimizer_new(&none, "sgd", "schedule=cosine", 1, &fault), MLC_ERROR_OPTION,
          "needs decay_steps");
    assert_null(none);

    double w = 0;
    fails(mlc_optimizer_step_f64(NULL, &w, &w, &fault), MLC_ERROR_ARGUMENT, "`optimizer` is NULL");
    start("sgd", NULL, 1);
    ok(mlc_optimizer_step_f64(optimizer, &w, &w, NULL));
    fails(mlc_optimizer_step_f32(optimizer, &(float){0}, &(float){0}, &fault), MLC_ERROR_STATE,
          "float64");
    start("lbfgs", NULL, 1);
    fails(mlc_optimizer_step_f64(optimizer, &w, &w, &fault), MLC_ERROR_STATE, "minimize");
}

TEST(no_rule_turns_a_huge_finite_gradient_into_nan) {
    for (size_t c = 0; c < COUNT(trajectories); c++) {
        float w[2] = {0};
        start(trajectories[c].name, trajectories[c].options, 2);
        ok(mlc_optimizer_step_f32(optimizer, w, (float[]){2e19F, 1e30F}, &fault));
        ok(mlc_optimizer_step_f32(optimizer, w, (float[]){1, 1}, &fault));
        assert_true(isfinite(w[0]) && isfinite(w[1]));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(each_rule_follows_pytorch),
        TIDY(schedules_follow_their_formulas),
        TIDY(a_new_rate_keeps_the_velocity),
        TIDY(clipping_survives_huge_gradients_and_refuses_nan),
        TIDY(adams_moments_decay_to_zero_and_the_hosts_mode_is_kept),
        TIDY(misuse_is_named),
        TIDY(no_rule_turns_a_huge_finite_gradient_into_nan),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    mlc_optimizer_free(optimizer);
    return failures;
}
