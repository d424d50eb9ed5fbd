/* Reduces all rows of the frame's matrix A to one triangle, and judges triangles. */
#pragma once

#include "models/least_squares/frame.h"

/* Both start from zeros in result[width][width] of mlc_take_columns, and include the penalty. */

/* Gives a block of rows other weights and, for a frame of one target, other targets. */
typedef struct {
    void (*run)(void *context, size_t part, const mlc_frame_rows *rows, double *weights, double *y);
    void *context;
    double row_work;
} mlc_reweighing;

/* The triangle of A^T A. `reweighing` may be NULL. */
mlc_status mlc_reduce_to_gram(const mlc_frame *frame, const mlc_reweighing *reweighing,
                              mlc_columns result, mlc_error *error);

/* R, where A = QR. The survey must have seen all rows, and they are read as dense. A row takes as
 * long as MLC_QR_WORK width^2 multiply-adds. */
enum { MLC_QR_WORK = 4 };
mlc_status mlc_reduce_by_qr(const mlc_frame *frame, const mlc_reweighing *reweighing,
                            mlc_columns result, mlc_error *error);

/* A Gram matrix hides the combinations of columns that are shorter than about 1e-7 of their terms.
 * Sets *hides if one of those is more than noise, so that a fit by that matrix may have missed its
 * optimum. Only the columns that are is_loose[size] count, and the ones. `gram` is that of `part`,
 * which is the frame or a narrowed one, and is destroyed. */
mlc_status mlc_gram_hides(bool *hides, const mlc_frame *frame, const mlc_frame *part,
                          mlc_columns gram, const bool *is_loose, mlc_error *error);

/* Estimates, from within, of the extreme singular values of the triangle r[size][size] with each
 * column divided by its entry in `lengths`, or as it is for NULL. Overwrites work[size]. */
double mlc_smallest_singular_value(mlc_columns r, size_t size, const double *lengths, double *work);
double mlc_largest_singular_value(mlc_columns r, size_t size, const double *lengths, double *work);
