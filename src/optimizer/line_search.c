/* A line search for the strong Wolfe conditions: grow the step until a minimum is bracketed, then
 * close in by cubic interpolation (Nocedal and Wright, Numerical Optimization, section 3.5). Values
 * are compared with an allowance for rounding, so that near the minimum the slope decides. */
#include "kernels/loops.h"
#include "optimizer/search.h"

#include <math.h>

static const double decrease = 1e-4, curvature = 0.9, growth = 4;
enum { MOST_TRIALS = 60 };

typedef struct {
    double step, value, slope;
} trial;

/* The minimum of the cubic through both ends, kept out of the outer tenths between them. */
static double interpolate(trial low, trial high) {
    const double width = high.step - low.step;
    const double bend = low.slope + high.slope - 3 * (high.value - low.value) / width;
    const double root = copysign(sqrt(bend * bend - low.slope * high.slope), width);
    double share = 1 - (high.slope + root - bend) / (high.slope - low.slope + 2 * root);
    if (!isfinite(share))
        share = isfinite(high.value) ? 0.5 : 0.1;
    return low.step + width * fmin(fmax(share, 0.1), 0.9);
}

static bool visit(const mlc_function *function, mlc_path path, double step, mlc_point *point,
                  mlc_minimum *minimum) {
    const double *start = path.start->x;
    for (size_t i = 0; i < function->count; i++) {
        const double x = start[i] + step * path.direction[i];
        point->x[i] = i < path.blocked && x * start[i] < 0 ? 0 : x;
    }
    return mlc_search_evaluate(function, point, minimum);
}

/* The slope may jump over the whole of Wolfe's range at a kink, so with kinks a point need only be
 * low enough and not too near. */
static bool is_flat(const mlc_function *function, trial now, trial origin) {
    return (function->kinked ? -now.slope : fabs(now.slope)) <= -curvature * origin.slope;
}

bool mlc_line_search(const mlc_function *function, mlc_path path, double step, mlc_point *found,
                     mlc_minimum *minimum) {
    const mlc_loops *loops = mlc_loops_for(MLC_FLOAT64);
    const trial origin = {0, path.start->value,
                          loops->dot(path.start->gradient, path.direction, 1, function->count)};
    const double noise = function->noise * fabs(origin.value);
    trial low = origin, high = {INFINITY, NAN, NAN};
    if (!(origin.slope < 0))
        return false;

    for (int trials = 0; trials < MOST_TRIALS && step != low.step && step != high.step; trials++) {
        if (!visit(function, path, step, found, minimum))
            return false;
        const trial now = {step, found->value,
                           loops->dot(found->gradient, path.direction, 1, function->count)};
        const double ceiling = fmin(low.value, origin.value + decrease * step * origin.slope);
        if (!isfinite(now.value) || now.value > ceiling + noise) {
            high = now;
        } else if (is_flat(function, now, origin)) {
            return true;
        } else {
            if (now.slope * (high.step - low.step) >= 0)
                high = low;
            low = now;
        }
        step = isinf(high.step) ? growth * step : interpolate(low, high);
    }
    return low.value < origin.value && visit(function, path, low.step, found, minimum);
}
