/* The frame in which a least-squares problem is solved. The solvers see the matrix
 *
 *     A = sqrt(weight) * [ 1 | x - shift | y - shift ] * scale,
 *
 * whose columns are near 1 in size and nearly centred, whatever the user's units. Scales are powers
 * of two, so they round nothing. A column that cannot matter (a constant one, or the ones without
 * an intercept) has scale 0.
 *
 * A solution v[size] is scaled but not shifted: y scale = v[0] + sum_j x[j] scale[j] v[j]. */
#pragma once

#include "base/memory.h"
#include "kernels/lapack.h"
#include "kernels/row_loops.h"
#include "models/least_squares/least_squares.h"

typedef struct {
    const mlc_regression *problem;
    const mlc_row_loops *loops;
    mlc_arena *arena;
    size_t threads;
    size_t first_target, targets; /* those being solved for */
    size_t size, width;           /* 1 + columns, and that + targets */

    /* From the survey. */
    double *shift, *scale; /* [width] */
    double root_scale;     /* multiplies every sqrt(weight), and sqrt(l2) */
    size_t constant_columns;
    bool saw_all_rows;
} mlc_frame;

/* What a solver yields, in the frame's units. */
typedef struct {
    double *v;              /* [targets][size] */
    double *squared_errors; /* [targets] */
    size_t rank;
    double condition;
} mlc_solution;

/* Some consecutive rows, as the caller gave them. */
typedef struct {
    mlc_row_view x, y;
    const double *weights;
    bool in_place;
} mlc_frame_rows;

/* Sets the shifts and scales, from a sample of the rows if that may do. MLC_ERROR_DATA: a value in
 * those rows is not finite. */
mlc_status mlc_frame_survey(mlc_frame *frame, bool sample, mlc_error *error);

/* `scratch` comes from mlc_frame_scratch for at least `count` rows. */
mlc_frame_rows mlc_frame_read(const mlc_frame *frame, size_t first, size_t count, void *scratch);
void *mlc_frame_scratch(const mlc_frame *frame, mlc_arena *arena, size_t count);

/* roots[rows] = sqrt(weight), scaled. */
void mlc_frame_roots(const mlc_frame *frame, const mlc_frame_rows *rows, double *roots);

/* Writes these rows of A as the columns of target[width][rows], which needs a cache line to spare
 * at its end, and their roots too. */
void mlc_frame_pack(const mlc_frame *frame, const mlc_frame_rows *rows, mlc_columns target,
                    double *roots);

/* The penalty is sum_j mlc_frame_penalty(j) v[j]^2. It also holds v[j] at 0 where the scale is. */
double mlc_frame_penalty(const mlc_frame *frame, size_t column);

/* The relative error that rounding can leave in a column of a factorisation. */
double mlc_frame_rounding(const mlc_frame *frame);

/* The error in data that were rounded a few times while they stood this far from zero. */
double mlc_offset_noise(double offset);

/* How far a column of A of this length may lie from what was meant, for both of those reasons.
 * `ones_length` is the length of column 0. */
double mlc_frame_noise(const mlc_frame *frame, size_t column, double length, double ones_length);

/* How many threads should share `work` multiply-adds, if each needs `doubles` of its own. */
size_t mlc_frame_parts(const mlc_frame *frame, double work, size_t doubles);

/* The power of two that brings a positive `size` into [1, 2). */
double mlc_scale_for(double size);

#define MLC_NO_ROOM_TO_SOLVE(error) MLC_OUT_OF_MEMORY(error, "the least-squares solver")
