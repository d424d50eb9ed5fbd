/* Checks a user's gradient against central differences. */
#include "base/error.h"
#include "base/memory.h"

#include <float.h>
#include <math.h>
#include <mlcore/optimizer.h>

typedef struct {
    mlc_objective objective;
    void *user;
    int64_t count;
    double *x, *gradient, *ignored;
} probe;

typedef struct {
    double slope, rounding;
} difference;

static mlc_status evaluate(const probe *at, double *value, double *gradient, mlc_error *error) {
    *value = NAN;
    if (at->objective(at->x, at->count, value, gradient, at->user))
        return MLC_FAIL(error, MLC_ERROR_STATE, "the objective cancelled the gradient check");
    if (!isfinite(*value))
        return MLC_FAIL(error, MLC_ERROR_DIVERGED, "the objective is not finite at or beside x");
    return MLC_OK;
}

static mlc_status differentiate(const probe *at, int64_t i, double step, difference *result,
                                mlc_error *error) {
    const double centre = at->x[i], right = centre + step, left = centre - step;
    double above, below;
    at->x[i] = right;
    MLC_TRY(evaluate(at, &above, at->ignored, error));
    at->x[i] = left;
    MLC_TRY(evaluate(at, &below, at->ignored, error));
    at->x[i] = centre;
    *result = (difference){(above - below) / (right - left),
                           8 * DBL_EPSILON * (fabs(above) + fabs(below)) / (right - left)};
    return MLC_OK;
}

/* The differences at steps h and 2h disagree by three times the first one's truncation error. What
 * that and rounding cannot explain is the mismatch. */
static mlc_status compare(const probe *at, double *mismatch, int64_t *index, mlc_error *error) {
    double value;
    MLC_TRY(evaluate(at, &value, at->gradient, error));
    *mismatch = 0, *index = 0;
    for (int64_t i = 0; i < at->count; i++) {
        const double step = cbrt(DBL_EPSILON) * fmax(1, fabs(at->x[i])), claimed = at->gradient[i];
        difference near, far;
        MLC_TRY(differentiate(at, i, step, &near, error));
        MLC_TRY(differentiate(at, i, 2 * step, &far, error));
        const double excess =
            fabs(claimed - near.slope) - fabs(near.slope - far.slope) - near.rounding;
        const double share = !isfinite(claimed) ? INFINITY
                             : excess > 0       ? excess / fmax(fabs(claimed), fabs(near.slope))
                                                : 0;
        if (share > *mismatch)
            *mismatch = share, *index = i;
    }
    return MLC_OK;
}

mlc_status mlc_gradient_check(mlc_objective objective, void *user, const double *x, int64_t count,
                              double *mismatch, int64_t *index, mlc_error *error) {
    MLC_REQUIRE(objective, error);
    MLC_REQUIRE(x, error);
    MLC_REQUIRE(mismatch, error);
    if (count < 1)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "a gradient check needs at least 1 parameter, not %lld", (long long)count);
    const size_t n = (size_t)count;
    mlc_arena arena = {0};
    const probe at = {objective,
                      user,
                      count,
                      mlc_take_copy(&arena, x, n, sizeof *x),
                      mlc_take(&arena, n, sizeof *x),
                      mlc_take(&arena, n, sizeof *x)};
    int64_t unwanted;
    const mlc_status status = arena.failed
                                  ? MLC_OUT_OF_MEMORY(error, "the gradient check")
                                  : compare(&at, mismatch, index ? index : &unwanted, error);
    mlc_arena_free(&arena);
    return status;
}
