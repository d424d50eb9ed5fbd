/* The bookkeeping of a minimisation: counting, and knowing when to stop. */
#include "optimizer/search.h"

#include "kernels/loops.h"

#include <math.h>

double mlc_largest_magnitude(const double *x, size_t count) {
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fabs(x[i]) > largest ? fabs(x[i]) : largest;
    return largest;
}

bool mlc_search_evaluate(const mlc_function *function, mlc_point *point, mlc_minimum *minimum) {
    minimum->evaluations++;
    if (!function->evaluate(function->context, point)) {
        minimum->stop = MLC_STOP_CANCELLED;
        return false;
    }
    if (mlc_loops_for(MLC_FLOAT64)->find_nonfinite(point->gradient, function->count) <
        function->count)
        point->value = NAN;
    return true;
}

mlc_status mlc_search_begin(const mlc_function *function, mlc_point *point, mlc_limits *limits,
                            mlc_minimum *minimum, mlc_error *error) {
    *minimum = (mlc_minimum){.value = NAN, .gradient_norm = NAN};
    if (!mlc_search_evaluate(function, point, minimum))
        return MLC_OK;
    if (!isfinite(point->value)) {
        minimum->stop = MLC_STOP_DIVERGED;
        return MLC_FAIL(error, MLC_ERROR_DIVERGED,
                        "the objective or its gradient is not finite at the starting point");
    }
    minimum->value = point->value;
    minimum->gradient_norm = mlc_largest_magnitude(point->gradient, function->count);
    if (!function->is_normalized)
        limits->tolerance *= fmin(1, minimum->gradient_norm);
    if (minimum->gradient_norm <= limits->tolerance)
        minimum->stop = MLC_STOP_CONVERGED;
    return MLC_OK;
}

void mlc_search_advance(const mlc_function *function, const mlc_point *point,
                        const mlc_limits *limits, mlc_minimum *minimum) {
    minimum->iterations++;
    minimum->value = point->value;
    minimum->gradient_norm = mlc_largest_magnitude(point->gradient, function->count);
    if (function->observe)
        minimum->stop = function->observe(function->context, point);
    if (!minimum->stop && minimum->gradient_norm <= limits->tolerance)
        minimum->stop = MLC_STOP_CONVERGED;
    if (!minimum->stop && minimum->iterations >= limits->iterations)
        minimum->stop = MLC_STOP_OUT_OF_EPOCHS;
}
