/* Ridge regression from moments alone: its solution, and its errors on any rows. */
#pragma once

#include "kernels/moments.h"

/* One thread's room, and the solution that it found last. */
typedef struct {
    size_t columns, targets;
    const mlc_moments *train; /* of [x, y] */
    bool intercept;
    mlc_columns factor;  /* of the penalised Gram matrix, scaled to a unit diagonal */
    mlc_columns weights; /* [columns][targets] */
    double *units;       /* [columns]: the roots of the diagonal before that scaling */
    double *work;
    double condition; /* an estimate, of the scaled matrix */
} mlc_ridge;

/* Check arena->failed afterwards. */
mlc_ridge mlc_ridge_plan(size_t columns, size_t targets, mlc_arena *arena);

/* False if the moments are not finite, or the matrix is not positive definite. Needs a buffer from
 * mlc_blas_reserve. */
bool mlc_ridge_solve(mlc_ridge *ridge, const mlc_moments *train, double l2, bool intercept);

/* The weighted sum of squared errors in one target over the rows behind `rows`; NaN if rounding may
 * have spoilt its eighth digit. */
double mlc_ridge_error(const mlc_ridge *ridge, const mlc_moments *rows, size_t target);
