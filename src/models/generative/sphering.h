/* Sphering: for a covariance C, the triangle U with U U^T = C^-1. The values of (x - mean) U are
 * then uncorrelated, with variance 1. */
#pragma once

#include "kernels/lapack.h"

typedef struct {
    size_t size;
    mlc_columns covariance; /* the caller fills its triangle */

    mlc_columns triangle;   /* U */
    double log_determinant; /* of U */
    size_t rank;            /* of the covariance, before any floor */

    mlc_columns root;
    double *deviations, *work;
    int32_t *order;
} mlc_sphering;

/* Check arena->failed afterwards. */
mlc_sphering mlc_sphering_plan(size_t size, mlc_arena *arena);

/* units[size] holds a typical variance for each column, or 0 for one that is left out: its row and
 * column are zeros in the covariance, and so they will be in U. Both need a buffer from
 * mlc_blas_reserve. The first returns false if the other columns' covariance is singular within
 * rounding. The second spheres C + floor diag(units), and destroys C. */
bool mlc_sphere(mlc_sphering *sphering, const double *units);
void mlc_sphere_above(mlc_sphering *sphering, const double *units, double floor);
