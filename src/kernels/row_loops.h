/* The vector loops that exact solvers run over rows of float64. */
#pragma once

#include "kernels/variant.h"

/* x[rows][columns], with rows `stride` elements apart. */
typedef struct {
    const double *data;
    size_t stride, rows, columns;
} mlc_row_view;

/* Arrays of double-doubles: number i is high[i] + low[i]. */
typedef struct {
    double *high, *low;
} mlc_pairs;

/* One value for each column. */
typedef struct {
    double *mean, *lowest, *highest;
} mlc_summary;

typedef struct {
    /* mean += sum_i share[i] (x[i] - mean), and the bounds widen to hold each x[i]. A column with
     * a value that is not finite gets such a mean. */
    void (*summarize)(mlc_summary summary, mlc_row_view x, const double *share);

    /* target[i][j] = (x[i][j] - shift[j]) scale[j] factor[i]. Each
     * row, in order, is followed by less than a cache line of zeros. */
    void (*pack)(mlc_block target, mlc_row_view x, const double *shift, const double *scale,
                 const double *factor);

    /* r[i] = sum_j (x[i][j] - shift[j]) w[j] */
    void (*project)(double *r, mlc_row_view x, const double *shift, const double *w);

    /* sums[j] += sum_i (x[i][j] - shift[j]) r[i] */
    void (*accumulate)(double *sums, mlc_row_view x, const double *shift, const double *r);

    /* The rest work in double-double, and `scale` holds powers of two or zeros. */

    /* r[i] -= v[0] + sum_j x[i][j] scale[j] v[1 + j] */
    void (*subtract_fit)(mlc_pairs r, mlc_row_view x, const double *scale, const double *v);

    /* r[i] *= factor[i] */
    void (*multiply)(mlc_pairs r, const double *factor, size_t count);

    /* sum[j] += sum_i x[i][j] scale[j] r[i]; `scale` may be NULL for ones. */
    void (*correlate)(mlc_pairs sum, mlc_row_view x, const double *scale, mlc_pairs r);
} mlc_row_loops;

const mlc_row_loops *mlc_row_loops_here(void);

#ifdef MLC_VARIANT_SUFFIX
#include "kernels/vector.h"
extern const mlc_row_loops MLC_VARIANT(mlc_row_loops);
#endif
