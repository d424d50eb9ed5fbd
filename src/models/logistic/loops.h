/* The vector loops of a pass over dense rows, for the products that have one column. */
#pragma once

#include "kernels/row_loops.h"

/* The rows of x, `weights` and `sums` are whole cache lines, and x.columns counts all of them. */
typedef struct {
    /* scores[i] = x[i] . weights, and squares[i] = x[i] . x[i] */
    void (*score)(double *scores, mlc_row_view x, const double *weights, mlc_row_view coming);
    void (*square)(double *squares, mlc_row_view x);
    /* sums += sum_i factors[i] x[i] */
    void (*add_rows)(double *sums, mlc_row_view x, const double *factors, mlc_row_view coming);
} mlc_logistic_loops;

#ifdef MLC_VARIANT_SUFFIX
#include "kernels/vector.h"
extern const mlc_logistic_loops MLC_VARIANT(mlc_logistic_loops);
#endif
