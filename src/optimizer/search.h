/* What the minimisers share: a function of a float64 vector, and points on it. */
#pragma once

#include "base/options.h"

#include <mlcore/optimizer.h>

typedef struct {
    double *x, *gradient; /* [count] */
    double value;
} mlc_point;

typedef struct {
    size_t count;
    double noise; /* the relative rounding error of a value */
    void *context;
    /* Fills in the value and the gradient at point->x. Returns false to cancel. */
    bool (*evaluate)(void *context, mlc_point *point);
    /* Optional: sees the point that each iteration reaches, which was the last one evaluated, and
     * ends the search by returning a reason. */
    mlc_stop (*observe)(void *context, const mlc_point *point);
} mlc_function;

typedef struct {
    int64_t iterations;
    double tolerance; /* on the gradient's largest magnitude; relative if that starts below 1 */
} mlc_limits;

/* Evaluates and counts. A gradient that is not finite makes the value NaN. If the function cancels,
 * this returns false and says so in `minimum`. */
bool mlc_search_evaluate(const mlc_function *function, mlc_point *point, mlc_minimum *minimum);

/* Evaluates the starting point, fills `minimum` and makes limits->tolerance absolute. */
mlc_status mlc_search_begin(const mlc_function *function, mlc_point *point, mlc_limits *limits,
                            mlc_minimum *minimum, mlc_error *error);

/* Records the point that an iteration has reached, and any reason to stop there. */
void mlc_search_advance(const mlc_function *function, const mlc_point *point,
                        const mlc_limits *limits, mlc_minimum *minimum);

/* Looks along `direction` from `start`, beginning at `step`, for a point that meets the strong
 * Wolfe conditions, or failing that for any lower one. False if there is none, or on cancellation.
 */
bool mlc_line_search(const mlc_function *function, const mlc_point *start, const double *direction,
                     double step, mlc_point *found, mlc_minimum *minimum);

extern const mlc_component mlc_lbfgs;

/* `raw` was read from mlc_lbfgs.options. */
mlc_status mlc_lbfgs_minimize(const mlc_settings *raw, const mlc_function *function,
                              mlc_limits limits, double *x, mlc_minimum *minimum, mlc_error *error);
