/* Iterative refinement: when to start, what to measure and when to stop. */
#include "models/least_squares/refine.h"

#include "models/least_squares/sparse.h"

#include <float.h>
#include <math.h>

enum { MOST_STEPS = 16 };

/* A problem of up to CHEAP_VALUES is always refined. A larger one is not if rounding errors grow by
 * at most HARMLESS_GROWTH on their way into the weights and the intercept. */
enum { CHEAP_VALUES = 1 << 17, HARMLESS_GROWTH = 1 << 10 };

/* Rows whose sums stay in registers. More would outrun the prefetcher when rows are long. */
enum { CORRELATED_ROWS = 16 };

/* A bound on the part of the error that survives one step. */
static double contraction(const mlc_frame *frame, mlc_trust trust) {
    return fmin(1, trust.condition * trust.condition * mlc_frame_rounding(frame));
}

bool mlc_cholesky_will_do(const mlc_frame *frame, mlc_trust trust) {
    return contraction(frame, trust) <= 1.0 / 16;
}

bool mlc_should_refine(const mlc_frame *frame, mlc_trust trust) {
    return mlc_product(frame->problem->rows, frame->size) <= CHEAP_VALUES ||
           trust.condition * trust.condition * (1 + trust.offset) > HARMLESS_GROWTH;
}

bool mlc_refine(const mlc_frame *frame, mlc_trust trust, mlc_refinement *state,
                const double *correction, double *v) {
    const double step = mlc_length(correction + 1, frame->size - 1);
    const bool first = state->steps++ == 0;
    if (!isfinite(step + correction[0]) || (!first && step > state->last_step)) {
        state->done = true;
        return false;
    }
    v[0] += mlc_frame_intercept(frame, correction);
    mlc_add_multiple(v + 1, correction + 1, 1, frame->size - 1);

    /* Every coefficient should be right to its last bit, but those that are nearly zero. */
    double smallest = frame->problem->intercept ? fabs(v[0]) / (1 + trust.offset) : INFINITY;
    for (size_t j = 1; j < frame->size; j++)
        if (frame->scale[j] > 0)
            smallest = fmin(smallest, fabs(v[j]));
    smallest = fmax(smallest, sqrt(DBL_EPSILON) * mlc_length(v + 1, frame->size - 1));
    const double error_left = contraction(frame, trust) * (step + fabs(correction[0]));
    state->done = error_left <= DBL_EPSILON / 2 * smallest || state->steps == MOST_STEPS ||
                  (!first && step >= state->last_step / 2);
    state->last_step = step;
    return true;
}

void mlc_residuals(const mlc_frame *frame, const mlc_frame_rows *rows, size_t target,
                   const double *v, mlc_pairs r) {
    const double scale = frame->scale[frame->size + target];
    for (size_t i = 0; i < rows->y.rows; i++) {
        r.high[i] = rows->y.data[i * rows->y.stride + target] * scale;
        r.low[i] = 0;
    }
    if (frame->is_sparse)
        mlc_sparse_subtract_fit(frame, rows, v, r);
    else
        frame->loops->subtract_fit(r, rows->x, frame->scale + 1, v);
}

void mlc_correlate(const mlc_frame *frame, const mlc_frame_rows *rows, mlc_pairs r,
                   mlc_pairs sums) {
    const mlc_row_view x = rows->x;
    frame->loops->correlate(sums, (mlc_row_view){frame->scale, 0, x.rows, 1}, NULL, r);
    if (frame->is_sparse)
        mlc_sparse_correlate(frame, rows, r, sums);
    for (size_t i = 0; !frame->is_sparse && i < x.rows; i += CORRELATED_ROWS) {
        const mlc_row_view some = {x.data + i * x.stride, x.stride,
                                   mlc_min(CORRELATED_ROWS, x.rows - i), x.columns};
        frame->loops->correlate(mlc_pairs_from(sums, 1), some, frame->scale + 1,
                                mlc_pairs_from(r, i));
    }
}

/* The shifts act as one more row, whose residual is minus the sum of all the others. */
void mlc_shift_sums(const mlc_frame *frame, mlc_pairs sums) {
    double high = -sums.high[0], low = -sums.low[0];
    frame->loops->correlate(sums, (mlc_row_view){frame->shift, 0, 1, frame->size}, frame->scale,
                            (mlc_pairs){&high, &low});
}

mlc_pairs mlc_take_pairs(mlc_arena *arena, size_t count) {
    return (mlc_pairs){mlc_take_doubles(arena, count), mlc_take_doubles(arena, count)};
}
