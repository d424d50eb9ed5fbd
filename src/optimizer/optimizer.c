/* The public face of the optimizer module. */
#include "optimizer/optimizer.h"

#include "base/float_mode.h"
#include "base/memory.h"
#include "kernels/loops.h"
#include "optimizer/search.h"
#include "optimizer/stepper.h"

#include <float.h>
#include <math.h>
#include <string.h>

const mlc_option mlc_minimize_options[] = {
    MLC_INTEGER(mlc_limits, iterations, "1000", "[1, inf)", "The most steps of a minimisation."),
    MLC_NUMBER(mlc_limits, tolerance, "1e-8", "[0, inf)",
               "A minimisation ends when no part of the gradient exceeds this (or this share of "
               "the first gradient's largest part, if that is below 1)."),
    {0},
};

typedef struct {
    mlc_limits limits;
    mlc_update update;  /* for a rule */
    mlc_settings lbfgs; /* otherwise */
} settings;

struct mlc_optimizer {
    const mlc_component *method;
    size_t count;
    char *option_text;
    settings settings;
    /* One for each precision, so that no step allocates. The unused one's pages stay untouched. */
    mlc_stepper steppers[2];
};

static mlc_status read_settings(settings *self, const mlc_component *method, const char *text,
                                mlc_error *error) {
    mlc_options options;
    MLC_TRY(mlc_options_parse(&options, text, NULL, error));
    MLC_TRY(mlc_options_read(&options, mlc_minimize_options, &self->limits, error));
    if (method == &mlc_lbfgs) {
        MLC_TRY(mlc_options_read(&options, method->options, &self->lbfgs, error));
        mlc_update_pass_over(&options, "optimizer", method->name);
    } else {
        MLC_TRY(mlc_update_read(&self->update, method, &options, error));
        MLC_TRY(mlc_update_check_endless(&self->update, error));
        mlc_options_pass_over(&options, mlc_lbfgs.options, "optimizer", method->name);
    }
    return mlc_options_finish(&options, error);
}

static mlc_status change(mlc_optimizer *self, const char *changes, mlc_error *error) {
    char *text;
    settings next = {0};
    MLC_TRY(mlc_options_merge(&text, self->option_text, changes, error));
    mlc_status status = read_settings(&next, self->method, text, error);
    for (mlc_precision p = MLC_FLOAT32; p <= MLC_FLOAT64 && !status && next.update.rule; p++)
        status = mlc_stepper_configure(&self->steppers[p], &next.update, self->count, p, error);
    mlc_free(status ? text : self->option_text);
    if (!status) {
        self->option_text = text;
        self->settings = next;
    }
    return status;
}

mlc_status mlc_optimizer_new(mlc_optimizer **optimizer, const char *name, const char *options,
                             int64_t count, mlc_error *error) {
    MLC_REQUIRE(optimizer, error);
    *optimizer = NULL;
    MLC_REQUIRE(name, error);
    if (count < 1)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "an optimizer needs at least 1 parameter, not %lld", (long long)count);
    const mlc_component *method, *const others[] = {&mlc_lbfgs, NULL};
    bool is_rule;
    MLC_TRY(mlc_optimizer_find(&method, &is_rule, mlc_text_of(name), others, error));

    mlc_optimizer *self = mlc_allocate(1, sizeof *self);
    if (!self)
        return MLC_OUT_OF_MEMORY(error, "the optimizer");
    self->method = method;
    self->count = (size_t)count;
    const mlc_status status = change(self, options, error);
    if (status)
        mlc_optimizer_free(self);
    else
        *optimizer = self;
    return status;
}

void mlc_optimizer_free(mlc_optimizer *optimizer) {
    if (!optimizer)
        return;
    mlc_stepper_free(&optimizer->steppers[MLC_FLOAT32]);
    mlc_stepper_free(&optimizer->steppers[MLC_FLOAT64]);
    mlc_free(optimizer->option_text);
    mlc_free(optimizer);
}

mlc_status mlc_optimizer_set_number(mlc_optimizer *optimizer, const char *key, double value,
                                    mlc_error *error) {
    MLC_REQUIRE(optimizer, error);
    MLC_REQUIRE(key, error);
    char assignment[MLC_ASSIGNMENT_SIZE];
    MLC_TRY(mlc_options_assign(assignment, key, value, error));
    return change(optimizer, assignment, error);
}

double mlc_optimizer_learning_rate(const mlc_optimizer *optimizer) {
    if (!optimizer || optimizer->method == &mlc_lbfgs)
        return NAN;
    const mlc_precision used = optimizer->steppers[MLC_FLOAT32].steps ? MLC_FLOAT32 : MLC_FLOAT64;
    const mlc_float_mode host = mlc_float_mode_enter();
    const double rate = mlc_stepper_next_rate(&optimizer->steppers[used]);
    mlc_float_mode_leave(host);
    return rate;
}

static mlc_status step(mlc_optimizer *optimizer, mlc_precision precision, void *weights,
                       const void *gradient, mlc_error *error) {
    MLC_REQUIRE(optimizer, error);
    MLC_REQUIRE(weights, error);
    MLC_REQUIRE(gradient, error);
    if (optimizer->method == &mlc_lbfgs)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "lbfgs must evaluate the function itself: use mlc_optimizer_minimize");
    if (optimizer->steppers[!precision].steps)
        return MLC_FAIL(error, MLC_ERROR_STATE, "this optimizer has so far stepped %s weights",
                        precision == MLC_FLOAT32 ? "float64" : "float32");
    const mlc_float_mode host = mlc_float_mode_enter();
    mlc_stepper *stepper = &optimizer->steppers[precision];
    const bool stepped = mlc_stepper_step(stepper, weights, gradient, 1);
    const size_t fault =
        stepped ? 0 : mlc_loops_for(precision)->find_nonfinite(gradient, optimizer->count);
    mlc_float_mode_leave(host);
    if (stepped)
        return MLC_OK;
    if (fault < optimizer->count)
        return MLC_FAIL(error, MLC_ERROR_DIVERGED, "element %zu of the gradient is not finite",
                        fault);
    return MLC_FAIL(error, MLC_ERROR_DIVERGED, "the step overflows: lower learning_rate=%g",
                    stepper->update.learning_rate);
}

mlc_status mlc_optimizer_step_f32(mlc_optimizer *optimizer, float *weights, const float *gradient,
                                  mlc_error *error) {
    return step(optimizer, MLC_FLOAT32, weights, gradient, error);
}

mlc_status mlc_optimizer_step_f64(mlc_optimizer *optimizer, double *weights, const double *gradient,
                                  mlc_error *error) {
    return step(optimizer, MLC_FLOAT64, weights, gradient, error);
}

typedef struct {
    mlc_objective objective;
    void *user;
    size_t count;
    mlc_float_mode host;
} guest;

static bool call_objective(void *context, mlc_point *point) {
    guest *call = context;
    point->value = NAN;
    mlc_float_mode_leave(call->host);
    const int cancel =
        call->objective(point->x, (int64_t)call->count, &point->value, point->gradient, call->user);
    call->host = mlc_float_mode_enter();
    return !cancel;
}

/* `point` steps ahead, and x follows it while the function stays finite. */
static mlc_status follow_rule(mlc_stepper *stepper, const mlc_function *function, mlc_limits limits,
                              mlc_point *point, double *x, mlc_minimum *minimum, mlc_error *error) {
    MLC_TRY(mlc_search_begin(function, point, &limits, minimum, error));
    while (!minimum->stop) {
        const bool stepped = mlc_stepper_step(stepper, point->x, point->gradient, 1);
        if (stepped && !mlc_search_evaluate(function, point, minimum))
            break;
        if (!stepped || !isfinite(point->value)) {
            minimum->stop = MLC_STOP_DIVERGED;
            return MLC_FAIL(error, MLC_ERROR_DIVERGED,
                            "the objective is not finite after step %lld: lower learning_rate=%g",
                            (long long)minimum->iterations + 1, stepper->update.learning_rate);
        }
        memcpy(x, point->x, function->count * sizeof *x);
        mlc_search_advance(function, point, &limits, minimum);
    }
    return MLC_OK;
}

static mlc_status minimize_by_rule(const settings *self, const mlc_function *function, double *x,
                                   mlc_minimum *minimum, mlc_error *error) {
    const size_t n = function->count;
    mlc_arena arena = {0};
    mlc_stepper stepper = {0};
    mlc_point point = {mlc_take_copy(&arena, x, n, sizeof *x), mlc_take(&arena, n, sizeof *x), 0};
    mlc_status status = arena.failed
                            ? MLC_OUT_OF_MEMORY(error, "the gradient")
                            : mlc_stepper_configure(&stepper, &self->update, n, MLC_FLOAT64, error);
    if (!status)
        status = follow_rule(&stepper, function, self->limits, &point, x, minimum, error);
    mlc_stepper_free(&stepper);
    mlc_arena_free(&arena);
    return status;
}

mlc_status mlc_optimizer_minimize(mlc_optimizer *optimizer, mlc_objective objective, void *user,
                                  double *x, mlc_minimum *minimum, mlc_error *error) {
    MLC_REQUIRE(optimizer, error);
    MLC_REQUIRE(objective, error);
    MLC_REQUIRE(x, error);
    const settings self = optimizer->settings;
    guest call = {objective, user, optimizer->count, mlc_float_mode_enter()};
    const mlc_function function = {.count = optimizer->count,
                                   .noise = 16 * DBL_EPSILON,
                                   .context = &call,
                                   .evaluate = call_objective};
    mlc_minimum found = {.value = NAN, .gradient_norm = NAN};
    const mlc_status status =
        optimizer->method == &mlc_lbfgs
            ? mlc_lbfgs_minimize(&self.lbfgs, &function, self.limits, x, &found, error)
            : minimize_by_rule(&self, &function, x, &found, error);
    mlc_float_mode_leave(call.host);
    if (minimum)
        *minimum = found;
    return status;
}
