/* The weighted sums behind the metrics of quantities, over a block of rows. */
#pragma once

#include "kernels/variant.h"

typedef enum { MLC_SQUARES, MLC_MAGNITUDES, MLC_SQUARES_AND_SPREAD } mlc_error_form;

typedef struct {
    mlc_error_form form;
    mlc_block truth, predicted; /* double [rows][columns]; a lone column is contiguous */
    size_t rows, columns;
    const double *weights; /* [rows], which sum to `weight` */
    double weight;
    const double *origins; /* [columns] */
    /* Results [columns]: the sum of the errors; the truth's mean less its origin, and the sum of
     * its squared distances from that mean. */
    double *errors, *means, *spreads;
} mlc_error_block;

typedef struct {
    void (*sum)(const mlc_error_block *block);
} mlc_error_sums;
