/* The weighted mean of rows and their scatter about it, gathered in one pass and exact far from the
 * origin. A row is that of x followed by that of y. */
#pragma once

#include "kernels/gram.h"

/* `weight`, `mean` and `scatter` are valid from mlc_moments_settle until more rows are added. */
typedef struct {
    size_t size;
    double weight;
    double *mean;        /* [size] */
    mlc_columns scatter; /* the triangle [size][size] of sum weight (row - mean) (row - mean)^T */

    /* Rows wait in `block`, less `mean` and with a 1 appended, until there are `depth` of them. */
    mlc_columns block;
    size_t waiting, depth;
    bool has_origin;
    double *ones;
} mlc_moments;

/* Of no rows. Check arena->failed afterwards. */
mlc_moments mlc_moments_plan(size_t size, mlc_arena *arena);

void mlc_moments_clear(mlc_moments *moments);

/* `y` may have no columns; `weights` are positive, or NULL for ones. With `more_follow`, the rows
 * after those of x may be fetched. This and the next need a buffer from mlc_blas_reserve. A value
 * that is not finite leaves the diagonal of `scatter` so. */
void mlc_moments_add(mlc_moments *moments, mlc_row_view x, mlc_row_view y, const double *weights,
                     bool more_follow);
void mlc_moments_settle(mlc_moments *moments);

/* Adds the rows behind `other`, of which only the first four members are read. Both are settled. */
void mlc_moments_merge(mlc_moments *moments, const mlc_moments *other);
