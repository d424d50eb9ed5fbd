/* Iterative refinement. Residuals come from the caller's own rows in double-double, so the rounding
 * in the shifts and the factorisation only slows convergence, and is absent from its limit. */
#pragma once

#include "models/least_squares/frame.h"

/* The multiply-adds that take as long as refining over one value. */
enum { MLC_REFINING_WORK = 16 };

/* How far a factorisation of the frame's matrix can be trusted. */
typedef struct {
    double condition; /* by which it magnifies rounding */
    double offset;    /* the length of the vector of shifts, each in units of its column's spread */
} mlc_trust;

/* The refinement of one target. Start from {0}. */
typedef struct {
    double last_step;
    int steps;
    bool done;
} mlc_refinement;

/* Whether refinement with a Cholesky factor is sure to converge quickly. */
bool mlc_cholesky_will_do(const mlc_frame *frame, mlc_trust trust);

/* False where refinement would be both slow and of little use. */
bool mlc_should_refine(const mlc_frame *frame, mlc_trust trust);

/* Adds a correction for the columns of A to v, and decides whether it is the last. False if it was
 * refused, being no smaller than the one before. */
bool mlc_refine(const mlc_frame *frame, mlc_trust trust, mlc_refinement *state,
                const double *correction, double *v);

/* r[rows] = y scale - the fit of v, unweighted. */
void mlc_residuals(const mlc_frame *frame, const mlc_frame_rows *rows, size_t target,
                   const double *v, mlc_pairs r);

/* sums[size] += [1 | x scale]^T r. */
void mlc_correlate(const mlc_frame *frame, const mlc_frame_rows *rows, mlc_pairs r, mlc_pairs sums);

/* Turns such sums into those for [1 | x - shift] scale, rounded in sums.high. */
void mlc_shift_sums(const mlc_frame *frame, mlc_pairs sums);

mlc_pairs mlc_take_pairs(mlc_arena *arena, size_t count);

static inline mlc_pairs mlc_pairs_from(mlc_pairs pairs, size_t first) {
    return (mlc_pairs){pairs.high + first, pairs.low + first};
}
