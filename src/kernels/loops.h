/* The loops over flat arrays that code outside the variants needs. `void *` points at reals. */
#pragma once

#include "kernels/variant.h"

#include <mlcore/array.h>
#include <stdbool.h>

typedef struct {
    /* target[i] = source[i * step], from any element type. */
    void (*convert)(void *target, const void *source, mlc_type type, ptrdiff_t step, size_t count);
    /* The place of the first NaN or infinity, or `count`. */
    size_t (*find_nonfinite)(const void *x, size_t count);
    /* The sums of (scale * x[i])^2 and of |x[i]|, taken in float64. */
    double (*sum_squares)(const void *x, double scale, size_t count);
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

static inline double mlc_real_get(const void *reals, size_t index, mlc_precision precision) {
    return precision == MLC_FLOAT32 ? ((const float *)reals)[index]
                                    : ((const double *)reals)[index];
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
