/* A rule at work on one flat vector. */
#include "optimizer/stepper.h"

#include "base/memory.h"
#include "base/pool.h"
#include "base/size.h"
#include "kernels/loops.h"

#include <float.h>
#include <math.h>
#include <string.h>

MLC_DISPATCH(mlc_rule_list, mlc_rule_list);

/* The fewest parameters that repay a thread, and the most that are clipped at a time. */
enum { PART_SIZE = 32768, PIECE_SIZE = 512 };

const mlc_option mlc_update_options[] = {
    MLC_NUMBER(mlc_update, learning_rate, "auto", "(0, inf) auto",
               "The size of a step; auto is 0.001 for rmsprop, adam and adamw, otherwise 0.01; "
               "adaline takes it from the rows."),
    MLC_TEXT(mlc_update, schedule, "constant", "The name of a schedule for the rate."),
    MLC_INTEGER(mlc_update, warmup_steps, "0", "[0, inf)",
                "Updates over which the rate first rises in a straight line."),
    MLC_NUMBER(mlc_update, clip_norm, "none", "(0, inf) none",
               "A gradient longer than this is scaled down to it."),
    {0},
};

const mlc_component *const *mlc_rules(mlc_precision precision) {
    return mlc_rule_list_variants[precision][mlc_isa()]->rules;
}

mlc_status mlc_optimizer_find(const mlc_component **found, bool *is_rule, mlc_text name,
                              const mlc_component *const *others, mlc_error *error) {
    const mlc_component *rule = mlc_component_find(mlc_rules(MLC_FLOAT64), name);
    *is_rule = rule;
    *found = rule ? rule : mlc_component_find(others, name);
    return *found ? MLC_OK
                  : mlc_component_unknown("optimizer", name, mlc_rules(MLC_FLOAT64), others, error);
}

mlc_status mlc_update_read(mlc_update *update, const mlc_component *rule, mlc_options *options,
                           mlc_error *error) {
    *update = (mlc_update){0};
    MLC_TRY(mlc_options_read(options, mlc_update_options, update, error));
    MLC_TRY(mlc_options_choose(options, "optimizer", mlc_text_of(rule->name),
                               mlc_rules(MLC_FLOAT64), &update->rule, &update->rule_settings,
                               error));
    MLC_TRY(mlc_options_choose(options, "schedule", update->schedule, mlc_schedules,
                               &update->plan.curve, &update->plan.settings, error));
    update->schedule = mlc_text_of(update->plan.curve->name);
    update->plan.warmup_steps = update->warmup_steps;
    update->rate_is_auto = update->learning_rate == MLC_WORD;
    if (update->rate_is_auto)
        update->learning_rate = ((const mlc_rule *)rule)->learning_rate;
    return MLC_OK;
}

void mlc_update_pass_over(mlc_options *options, const char *key, const char *value) {
    mlc_options_pass_over(options, mlc_update_options, key, value);
    mlc_options_pass_over_list(options, mlc_rules(MLC_FLOAT64), key, value);
    mlc_options_pass_over_list(options, mlc_schedules, key, value);
}

mlc_status mlc_update_check_endless(const mlc_update *update, mlc_error *error) {
    if (mlc_schedule_needs_horizon(&update->plan))
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "schedule=%s needs decay_steps here, where the number of updates to come "
                        "is unknown",
                        update->plan.curve->name);
    return MLC_OK;
}

mlc_status mlc_stepper_configure(mlc_stepper *stepper, const mlc_update *update, size_t count,
                                 mlc_precision precision, mlc_error *error) {
    const mlc_rule *rule =
        (const mlc_rule *)mlc_component_find(mlc_rules(precision), mlc_text_of(update->rule->name));
    if (rule != stepper->rule) {
        const size_t lines = mlc_divide_up(count, MLC_CACHE_LINE / mlc_real_size(precision));
        char *moments = mlc_allocate(lines, MLC_CACHE_LINE * rule->moment_count);
        if (!moments)
            return MLC_OUT_OF_MEMORY(error, "the optimizer's state");
        mlc_free(stepper->moments);
        *stepper = (mlc_stepper){.rule = rule,
                                 .precision = precision,
                                 .count = count,
                                 .moment_bytes = lines * MLC_CACHE_LINE,
                                 .moments = moments};
    }
    stepper->update = *update;
    return MLC_OK;
}

mlc_status mlc_stepper_copy(mlc_stepper *copy, const mlc_stepper *stepper, mlc_error *error) {
    *copy = (mlc_stepper){0};
    if (!stepper->rule)
        return MLC_OK;
    MLC_TRY(
        mlc_stepper_configure(copy, &stepper->update, stepper->count, stepper->precision, error));
    memcpy(copy->moments, stepper->moments, stepper->moment_bytes * stepper->rule->moment_count);
    copy->steps = stepper->steps;
    return MLC_OK;
}

void mlc_stepper_restart(mlc_stepper *stepper) {
    memset(stepper->moments, 0, stepper->moment_bytes * stepper->rule->moment_count);
    stepper->steps = 0;
}

void mlc_stepper_free(mlc_stepper *stepper) {
    mlc_free(stepper->moments);
    *stepper = (mlc_stepper){0};
}

double mlc_stepper_next_rate(const mlc_stepper *stepper) {
    return stepper->update.learning_rate *
           mlc_schedule_share(&stepper->update.plan, stepper->steps, stepper->horizon);
}

void mlc_stepper_begin(mlc_stepper *stepper) {
    stepper->step.learning_rate = mlc_stepper_next_rate(stepper);
    stepper->step.number = (double)++stepper->steps;
    if (stepper->rule->prepare)
        stepper->rule->prepare(&stepper->update.rule_settings, &stepper->step);
}

void mlc_stepper_apply(const mlc_stepper *stepper, void *weights, const void *gradient,
                       size_t offset, size_t count) {
    const size_t skipped = offset * mlc_real_size(stepper->precision);
    mlc_slice slice = {.weights = (char *)weights + skipped, .gradient = gradient, .count = count};
    for (size_t i = 0; i < stepper->rule->moment_count; i++)
        slice.moments[i] = stepper->moments + i * stepper->moment_bytes + skipped;
    stepper->rule->update(&stepper->update.rule_settings, &stepper->step, slice);
}

typedef struct {
    const mlc_stepper *stepper;
    const mlc_loops *loops;
    void *weights;
    const char *gradient;
    double scale;
    double squares[MLC_MAX_THREADS];
} whole_step;

static void sum_squares(void *context, size_t part, size_t parts) {
    whole_step *job = context;
    const mlc_range range = mlc_cut(job->stepper->count, MLC_CACHE_LINE, part, parts);
    const char *slice = job->gradient + range.begin * mlc_real_size(job->stepper->precision);
    job->squares[part] = job->loops->dot(slice, slice, job->scale, range.end - range.begin);
}

static double scaled_norm(whole_step *job, double scale, size_t parts) {
    job->scale = scale;
    mlc_parallel(parts, sum_squares, job);
    double sum = 0;
    for (size_t part = 0; part < parts; part++)
        sum += job->squares[part];
    return sqrt(sum);
}

static void apply_scaled(void *context, size_t part, size_t parts) {
    const whole_step *job = context;
    const mlc_range range = mlc_cut(job->stepper->count, MLC_CACHE_LINE, part, parts);
    const size_t size = mlc_real_size(job->stepper->precision);
    _Alignas(MLC_CACHE_LINE) double clipped[PIECE_SIZE];
    for (size_t i = range.begin; i < range.end; i += PIECE_SIZE) {
        const size_t count = mlc_min(PIECE_SIZE, range.end - i);
        const void *gradient = job->gradient + i * size;
        if (job->scale != 1) {
            job->loops->scale(clipped, gradient, job->scale, count);
            gradient = clipped;
        }
        mlc_stepper_apply(job->stepper, job->weights, gradient, i, count);
    }
}

bool mlc_stepper_step(mlc_stepper *stepper, void *weights, const void *gradient, size_t threads) {
    const size_t parts = mlc_clamp(stepper->count / PART_SIZE, 1, threads);
    whole_step job;
    job.stepper = stepper, job.loops = mlc_loops_for(stepper->precision);
    job.weights = weights, job.gradient = gradient;

    /* The squares of a finite float64 gradient can overflow; then measure it in larger units. */
    double unit = 1, norm = scaled_norm(&job, unit, parts);
    if (isinf(norm))
        norm = scaled_norm(&job, unit = 0x1p-600, parts);
    if (!isfinite(norm))
        return false;

    const double limit = stepper->update.clip_norm;
    job.scale = limit == MLC_WORD || norm <= limit * unit ? 1 : limit / norm * unit;
    const double longest = stepper->precision == MLC_FLOAT32 ? FLT_MAX : DBL_MAX;
    if (!stepper->rule->normalizes &&
        norm * job.scale * mlc_stepper_next_rate(stepper) > longest * unit)
        return false;
    mlc_stepper_begin(stepper);
    mlc_parallel(parts, apply_scaled, &job);
    return true;
}
