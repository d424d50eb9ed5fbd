/* Least squares with a matrix whose columns may depend on one another.
 *
 * Pivoted QR picks a basis among the columns. A solution on the basis alone is then projected onto
 * the row space, in the user's units, which makes it the shortest there. Column 0 is the intercept:
 * it is always in the basis, and its coefficient costs nothing. */
#pragma once

#include "models/least_squares/frame.h"

typedef struct {
    /* The caller sets these. */
    mlc_columns matrix; /* [rows][columns]; overwritten */
    size_t rows, columns;
    size_t noisy_columns; /* the first so many are data; any others are exact */
    double *noise;        /* [columns]: a column this near to the span of others depends on them */
    const double *scale;  /* [columns]: v[j] scale[j] is in the user's units */

    size_t rank; /* counts column 0 */

    /* In pivot order. */
    int32_t *order;
    double *tau;
    double *units;        /* [columns]: from coefficients of columns / noise to the user's units */
    mlc_columns span;     /* [columns][rank]: after the first, a basis of the row space */
    mlc_columns cholesky; /* [rank][rank]: of span^T span */
} mlc_basis;

mlc_status mlc_basis_find(mlc_basis *basis, mlc_arena *arena, mlc_error *error);

/* Threads may share a basis in these two. `work` holds columns + rank doubles. */

/* The shortest v[columns] that minimises |matrix v - b|. Returns that minimum, squared, and
 * destroys b[rows]. */
double mlc_basis_solve(const mlc_basis *basis, double *b, double *v, double *work);

/* The same, given matrix^T b in v. */
void mlc_basis_solve_normal(const mlc_basis *basis, double *v, double *work);
