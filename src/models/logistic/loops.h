/* The vector loops of a pass over dense rows, for the products that have one column. */
#pragma once

#include "kernels/row_loops.h"

/* The rows x[i] - mean. */
typedef struct {
    mlc_row_view x;
    const double *mean;
    size_t ahead; /* the elements from these rows to as many that come next; 0 if there are none */
} mlc_centred_rows;

typedef struct {
    /* scores[i] = row_i . weights + intercept */
    void (*score)(double *scores, const mlc_centred_rows *rows, const double *weights,
                  double intercept);
    /* squares[i] = sum_j (row_ij scale_j)^2 + 1 */
    void (*square)(double *squares, const mlc_centred_rows *rows, const double *scale);
    /* sums += sum_i factors[i] row_i, where `sums` is whole cache lines. Returns the sum of the
     * factors. */
    double (*add_rows)(double *sums, const mlc_centred_rows *rows, const double *factors);
} mlc_logistic_loops;

#ifdef MLC_VARIANT_SUFFIX
#include "kernels/vector.h"
extern const mlc_logistic_loops MLC_VARIANT(mlc_logistic_loops);
#endif
