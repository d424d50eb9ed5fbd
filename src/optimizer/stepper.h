/* A rule at work on one flat vector: its settings, schedule, clipping and moments. */
#pragma once

#include "kernels/variant.h"
#include "optimizer/rule.h"
#include "optimizer/schedule.h"

/* Plain data, which borrows nothing once it is read. */
typedef struct {
    const mlc_component *rule;
    mlc_settings rule_settings;
    mlc_text schedule;
    int64_t warmup_steps;
    mlc_schedule plan;
    double learning_rate, clip_norm;
    bool rate_is_auto;
} mlc_update;

extern const mlc_option mlc_update_options[];

const mlc_component *const *mlc_rules(mlc_precision precision);

/* Finds a rule, or one of `others`. *is_rule says which. */
mlc_status mlc_optimizer_find(const mlc_component **found, bool *is_rule, mlc_text name,
                              const mlc_component *const *others, mlc_error *error);

/* Reads the options of `rule`, one of mlc_rules, and of its schedule. */
mlc_status mlc_update_read(mlc_update *update, const mlc_component *rule, mlc_options *options,
                           mlc_error *error);

/* For when key=value calls for no rule. */
void mlc_update_pass_over(mlc_options *options, const char *key, const char *value);

/* Fails if the schedule needs to know how long the run is. */
mlc_status mlc_update_check_endless(const mlc_update *update, mlc_error *error);

/* Start from {0}. */
typedef struct {
    mlc_update update;
    const mlc_rule *rule;
    mlc_precision precision;
    size_t count, moment_bytes; /* the parameters, and the distance from one moment to the next */
    char *moments;
    uint64_t steps, horizon; /* taken so far, and in the whole run if that is known */
    mlc_step step;
} mlc_stepper;

/* Takes on new settings. Moments and steps go on if the rule is the same. Unchanged on failure. */
mlc_status mlc_stepper_configure(mlc_stepper *stepper, const mlc_update *update, size_t count,
                                 mlc_precision precision, mlc_error *error);
mlc_status mlc_stepper_copy(mlc_stepper *copy, const mlc_stepper *stepper, mlc_error *error);
void mlc_stepper_restart(mlc_stepper *stepper);
void mlc_stepper_free(mlc_stepper *stepper);

double mlc_stepper_next_rate(const mlc_stepper *stepper);

/* A step is one call of begin, then apply on slices that cover the vector, from any threads.
 * `weights` is the whole vector; `gradient` is the slice's own. */
void mlc_stepper_begin(mlc_stepper *stepper);
void mlc_stepper_apply(const mlc_stepper *stepper, void *weights, const void *gradient,
                       size_t offset, size_t count);

/* A whole step, with clipping. False, and nothing changes, if the gradient is not finite or the
 * step would overflow. */
bool mlc_stepper_step(mlc_stepper *stepper, void *weights, const void *gradient, size_t threads);
