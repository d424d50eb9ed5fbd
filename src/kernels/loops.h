/* The loops over flat arrays that code outside the variants needs. `void *` points at reals. */
#pragma once

#include "kernels/variant.h"

#include <mlcore/array.h>
#include <stdbool.h>

/* Element (i, j) is data[(index ? index[i] : i) * row_step + j * column_step]. */
typedef struct {
    const void *data;
    mlc_type type;
    ptrdiff_t row_step, column_step;
    const size_t *index;
    size_t rows, columns;
} mlc_gather;

typedef struct {
    /* Converts rows of any element type to reals. */
    void (*gather)(mlc_block target, const mlc_gather *source);
    /* The place of the first NaN or infinity, and of the first infinity; or `count`. */
    size_t (*find_nonfinite)(const void *x, size_t count);
    size_t (*find_infinite)(const void *x, size_t count);
    /* The sums of (scale * x[i]) * (scale * y[i]) and of |x[i]|, taken in float64. */
    double (*dot)(const void *x, const void *y, double scale, size_t count);
    double (*sum_magnitudes)(const void *x, size_t count);
    /* y += scale * x */
    void (*add)(void *y, const void *x, double scale, size_t count);
    /* y = scale * x; the two may be the same array. */
    void (*scale)(void *y, const void *x, double scale, size_t count);
    /* gradient += l2 * weights + l1 * sign(weights) */
    void (*penalize)(void *gradient, const void *weights, double l2, double l1, size_t count);
    /* target[columns][rows] = source[rows][columns]. Each target row is filled up with zeros to a
     * whole number of vectors, so it needs room for a whole number of cache lines. */
    void (*transpose)(mlc_block target, mlc_block source, size_t rows, size_t columns);
} mlc_loops;

const mlc_loops *mlc_loops_for(mlc_precision precision);

static inline mlc_type mlc_real_type(mlc_precision precision) {
    return precision == MLC_FLOAT32 ? MLC_F32 : MLC_F64;
}

static inline double mlc_element(const void *data, mlc_type type, ptrdiff_t place) {
    switch (type) {
    case MLC_F32:
        return ((const float *)data)[place];
    case MLC_F64:
        return ((const double *)data)[place];
    case MLC_I32:
        return ((const int32_t *)data)[place];
    case MLC_I64:
        return (double)((const int64_t *)data)[place];
    default:
        return ((const uint8_t *)data)[place];
    }
}

static inline double mlc_real_get(const void *reals, size_t index, mlc_precision precision) {
    return mlc_element(reals, mlc_real_type(precision), (ptrdiff_t)index);
}

static inline void mlc_real_set(void *reals, size_t index, mlc_precision precision, double value) {
    if (precision == MLC_FLOAT32)
        ((float *)reals)[index] = (float)value;
    else
        ((double *)reals)[index] = value;
}

#ifdef MLC_VARIANT_SUFFIX
#include "kernels/vector.h"
extern const mlc_loops MLC_VARIANT(mlc_loops);
#endif
