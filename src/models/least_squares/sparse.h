/* What the direct solvers do with a block of rows, for sparse ones. */
#pragma once

#include "models/least_squares/frame.h"

/* One thread's list of the values in a row of A. The ones, the full columns and the targets are in
 * every row, and come first. The other columns are listed unshifted. */
typedef struct {
    size_t fixed;    /* how many come first */
    size_t *slots;   /* [size]: where a full column is in the list; 0 for the others */
    size_t *columns; /* [width] */
    double *values;  /* [width] */
} mlc_sparse_list;

/* Check arena->failed afterwards. */
mlc_sparse_list mlc_sparse_list_plan(const mlc_frame *frame, mlc_arena *arena);

/* Adds each product of two listed values to square[width][width], on either side of its diagonal.
 */
void mlc_sparse_add_gram(const mlc_frame *frame, const mlc_sparse_list *list,
                         const mlc_frame_rows *rows, mlc_columns square);

/* Turns such sums into the triangle of A^T A. Uses up the list. */
void mlc_sparse_finish_gram(const mlc_frame *frame, const mlc_sparse_list *list,
                            mlc_columns square);

/* As subtract_fit and correlate in row_loops.h, but sums[size] begins with that of the ones, which
 * is left alone. */
void mlc_sparse_subtract_fit(const mlc_frame *frame, const mlc_frame_rows *rows, const double *v,
                             mlc_pairs r);
void mlc_sparse_correlate(const mlc_frame *frame, const mlc_frame_rows *rows, mlc_pairs r,
                          mlc_pairs sums);

/* The triangle of square[rows][rows] = the products of these rows of x with one another, scaled but
 * not shifted, and times their roots. `row` holds zeros[columns] before and after. */
void mlc_sparse_row_products(const mlc_frame *frame, const mlc_frame_rows *rows,
                             const double *roots, mlc_columns square, double *row);
