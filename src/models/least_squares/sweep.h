/* Products with the frame's matrix and with its transpose, both in one pass over dense or sparse
 * rows. Here a_i is row i of the matrix without its weight and targets, and vectors are for the
 * columns of A: shifted. */
#pragma once

#include "models/least_squares/pass.h"

enum { MLC_SWEEP_ROWS = 64, MLC_MOST_SUMS = 2 };

/* Gets values[0][i] = a_i . v, and leaves in values[k][i] how much of a_i goes into sum k. */
typedef void (*mlc_respond)(void *context, size_t part, const mlc_frame_rows *rows,
                            double values[MLC_MOST_SUMS][MLC_SWEEP_ROWS]);

typedef struct {
    mlc_pass pass;
    double *weights;  /* [size]: v, for the rows as they come */
    mlc_columns sums; /* [size][parts * most_sums] */
} mlc_sweep;

/* After the survey, for responses that do `row_work` multiply-adds a row. Check arena->failed
 * afterwards. */
mlc_sweep mlc_sweep_plan(const mlc_frame *frame, size_t most_sums, double row_work,
                         mlc_arena *arena);

/* Fills sums[count][size]. */
mlc_status mlc_sweep_run(const mlc_sweep *sweep, const double *v, mlc_respond respond,
                         void *context, double *sums, size_t count, mlc_error *error);

/* slopes[size] = A^T (y - A v) - penalty v for one target's y, and *misfit = |y - A v|^2. */
#define MLC_TARGET_OF_ZEROS SIZE_MAX
mlc_status mlc_sweep_slopes(const mlc_sweep *sweep, size_t target, const double *v, double *slopes,
                            double *misfit, mlc_error *error);
