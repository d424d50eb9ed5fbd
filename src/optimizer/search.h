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
    bool is_normalized; /* its gradient has no unit, so a tolerance is never relative */

    /* The rest are optional, and for L-BFGS. */

    /* The first `kinked` variables bear an L1 penalty. Where one is 0, its gradient is the
     * subgradient of least size. */
    size_t kinked;
    /* x = M^-1 x, for a positive definite M that is like the Hessian, and may change. */
    void (*precondition)(void *context, double *x);
    /* May set the next step, such as Newton's, and return true. The past is then forgotten. */
    bool (*propose)(void *context, const mlc_point *point, double *step);
} mlc_function;

typedef struct {
    int64_t iterations;
    double tolerance; /* on the gradient's largest magnitude; relative if that starts below 1 */
} mlc_limits;

double mlc_largest_magnitude(const double *x, size_t count);

/* Evaluates and counts. A gradient that is not finite makes the value NaN. If the function cancels,
 * this returns false and says so in `minimum`. */
bool mlc_search_evaluate(const mlc_function *function, mlc_point *point, mlc_minimum *minimum);

/* Evaluates the starting point, fills `minimum` and makes limits->tolerance absolute. */
mlc_status mlc_search_begin(const mlc_function *function, mlc_point *point, mlc_limits *limits,
                            mlc_minimum *minimum, mlc_error *error);

/* Records the point that an iteration has reached, and any reason to stop there. */
void mlc_search_advance(const mlc_function *function, const mlc_point *point,
                        const mlc_limits *limits, mlc_minimum *minimum);

/* The points start + step * direction, on which the first `blocked` variables stop at 0. */
typedef struct {
    const mlc_point *start;
    const double *direction;
    size_t blocked;
} mlc_path;

/* Looks along the path, beginning at `step`, for a point that meets the strong Wolfe
 * conditions, or failing that for any lower one. False if there is none, or on cancellation. */
bool mlc_line_search(const mlc_function *function, mlc_path path, double step, mlc_point *found,
                     mlc_minimum *minimum);

extern const mlc_component mlc_lbfgs;

typedef struct {
    int64_t memory;
} mlc_lbfgs_settings;

/* For mlc_lbfgs_settings that lie at `offset`. */
/* clang-format off */
#define MLC_MEMORY_OPTION(offset) \
    {"memory", MLC_OPTION_INTEGER, offset, "10", "[1, 1000]", \
     "How many past steps shape each new one."}
/* clang-format on */

/* `raw` was read from mlc_lbfgs.options. */
mlc_status mlc_lbfgs_minimize(const mlc_settings *raw, const mlc_function *function,
                              mlc_limits limits, double *x, mlc_minimum *minimum, mlc_error *error);
