/* The optimizer module: steps your own parameters, or minimises your own function. It needs no
 * other part of the interface. */
#ifndef MLCORE_OPTIMIZER_H
#define MLCORE_OPTIMIZER_H

#include <mlcore/error.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An update rule with its schedule and state. One thread may use it at a time. */
typedef struct mlc_optimizer mlc_optimizer;

/* Stores the value at x[count] in *value and its gradient in gradient[count]. Returns 0 to go on,
 * anything else to cancel. Runs on the calling thread, in its floating-point mode. */
typedef int (*mlc_objective)(const double *x, int64_t count, double *value, double *gradient,
                             void *user);

/* The outcome of mlc_optimizer_minimize. The layout is frozen. */
typedef struct mlc_minimum {
    double value;         /* at the x returned */
    double gradient_norm; /* the largest magnitude in the gradient there */
    int64_t iterations, evaluations;
    int64_t stop; /* an mlc_stop */
} mlc_minimum;

/* Makes an optimizer for `count` parameters. `name` is sgd, momentum, nesterov, adagrad, rmsprop,
 * adam, adamw or lbfgs; `options` is "key=value ..." or NULL. MLC_ERROR_OPTION: either is wrong. */
MLC_API mlc_status mlc_optimizer_new(mlc_optimizer **optimizer, const char *name,
                                     const char *options, int64_t count, mlc_error *error);

/* NULL is allowed. */
MLC_API void mlc_optimizer_free(mlc_optimizer *optimizer);

/* Changes one numeric option, such as "learning_rate", and keeps the state. MLC_ERROR_OPTION. */
MLC_API mlc_status mlc_optimizer_set_number(mlc_optimizer *optimizer, const char *key, double value,
                                            mlc_error *error);

/* Applies one update to weights[count], without allocating. The first step fixes which of the two
 * an optimizer takes. MLC_ERROR_DIVERGED: the gradient is not finite or the step overflows; nothing
 * has changed. MLC_ERROR_STATE: the other precision was used before, or the optimizer is lbfgs. */
MLC_API mlc_status mlc_optimizer_step_f32(mlc_optimizer *optimizer, float *weights,
                                          const float *gradient, mlc_error *error);
MLC_API mlc_status mlc_optimizer_step_f64(mlc_optimizer *optimizer, double *weights,
                                          const double *gradient, mlc_error *error);

/* The rate that the next step will use, after warm-up and schedule; NaN for lbfgs or NULL. */
MLC_API double mlc_optimizer_learning_rate(const mlc_optimizer *optimizer);

/* Minimises from x[count], with fresh state, until `tolerance` is met or `iterations` run out. x
 * receives the last point with a finite value; `minimum` may be NULL.
 * MLC_ERROR_DIVERGED: the value or gradient is not finite at the start, or a rule stepped there. */
MLC_API mlc_status mlc_optimizer_minimize(mlc_optimizer *optimizer, mlc_objective objective,
                                          void *user, double *x, mlc_minimum *minimum,
                                          mlc_error *error);

/* Compares the objective's gradient at x[count] with central differences. *mismatch receives the
 * worst relative difference beyond rounding (below 1e-6 for a right gradient of a smooth function)
 * and *index, if not NULL, its place. MLC_ERROR_DIVERGED: the objective is not finite near x.
 * MLC_ERROR_STATE: it cancelled. */
MLC_API mlc_status mlc_gradient_check(mlc_objective objective, void *user, const double *x,
                                      int64_t count, double *mismatch, int64_t *index,
                                      mlc_error *error);

#ifdef __cplusplus
}
#endif

#endif
