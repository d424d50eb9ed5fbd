/* Reduces all rows of the frame's matrix A to one triangle, and judges triangles. */
#pragma once

#include "models/least_squares/frame.h"

/* Both start from zeros in result[width][width], and include the penalty. */

/* The triangle of A^T A. */
mlc_status mlc_reduce_to_gram(const mlc_frame *frame, mlc_columns result, mlc_error *error);

/* R, where A = QR. The survey must have seen all rows. */
mlc_status mlc_reduce_by_qr(const mlc_frame *frame, mlc_columns result, mlc_error *error);

typedef struct {
    double smallest, largest;
} mlc_extremes;

/* Estimates, from within, the extreme singular values of the triangle r[size][size] with each
 * column divided by its entry in `lengths`, or as it is for NULL. Overwrites work[size]. */
mlc_extremes mlc_singular_extremes(mlc_columns r, size_t size, const double *lengths, double *work);
