/* Weighted ridge regression by direct methods: for each target, minimises
 * sum_i weight_i (y_i - intercept - x_i . w)^2 + l2 |w|^2, with the smallest |w| among ties. */
#pragma once

#include "base/error.h"

/* Some consecutive rows, in float64. `weights` are positive, or NULL for all ones. */
typedef struct {
    const double *x, *y, *weights;
    size_t x_stride, y_stride;
    bool in_place; /* x is the caller's own array: the next rows follow, and can be prefetched */
} mlc_regression_rows;

typedef struct {
    size_t rows, columns, targets; /* none is 0 */
    bool intercept;
    double l2;
    size_t threads;
    /* Gives rows [first, first + count), in place or in `scratch`, which is aligned and holds
     * count * scratch_per_row bytes. Any number of threads may call it at once. */
    mlc_regression_rows (*read)(const void *source, size_t first, size_t count, void *scratch);
    const void *source;
    size_t scratch_per_row;
} mlc_regression;

typedef struct {
    double *weights;    /* [columns][targets], the caller's */
    double *intercepts; /* [targets], the caller's; zeros without an intercept */
    size_t rank;        /* of the centred columns (with the ridge rows, if l2 > 0) */
    /* An estimate for the same columns, scaled to length 1 unless there are fewer rows than
     * unknowns. Infinite if rank is lost. */
    double condition;
    double squared_error; /* weighted, over all rows and targets; infinite if it overflows */
} mlc_regression_fit;

/* Call in the library's floating-point mode. MLC_ERROR_DATA: a value, or the answer, is not finite;
 * the caller can find the place. */
mlc_status mlc_least_squares(const mlc_regression *problem, mlc_regression_fit *fit,
                             mlc_error *error);
