/* Vectors of positive numbers in log space, at full precision.
 *
 * A float32 logarithm near -10000 knows its number to three digits. So only the whole part of the
 * binary logarithm is kept as such, and the rest as a factor near 1. Sums then need no exponential
 * or logarithm either. */
#pragma once

#include "kernels/vector_math.h"

/* factor * 2^power. Zero has a power of -infinity. */
typedef struct {
    vec factor, power;
} wide;

VEC_INLINE wide wide_all(real factor, real power) {
    return (wide){vec_all(factor), vec_all(power)};
}

VEC_INLINE wide wide_zero(void) {
    return wide_all(1, -INFINITY);
}

/* e^x for x <= 0 */
VEC_INLINE wide wide_exp(vec x) {
    const vec n = vec_fma(x, vec_all((real)M_LOG2E), vec_all(-ROUNDER)) + ROUNDER;
    const vec r = vec_fma(n, vec_all(-LN2_LOW), vec_fma(n, vec_all(-LN2_HIGH), x));
    return (wide){vec_exp_negative(vec_min(vec_max(r, vec_all(-1)), vec_all(1))), n};
}

/* x / 2^power, for a power that is at least its own. */
VEC_INLINE vec wide_over(wide x, vec power) {
    const vec biased =
        vec_max(x.power - power, vec_all(-EXPONENT_BIAS)) + (ROUNDER + EXPONENT_BIAS);
    return x.factor * (vec)(((vec_mask)biased & EXPONENT_BIAS) << MANTISSA_BITS);
}

VEC_INLINE wide wide_sum(wide a, wide b) {
    const vec power = vec_max(a.power, b.power);
    return (wide){wide_over(a, power) + wide_over(b, power), power};
}

/* Brings the factor back between 1 and 2. */
VEC_INLINE wide wide_product(wide a, wide b) {
    const vec_mask bits = (vec_mask)(a.factor * b.factor), one = (vec_mask)vec_all(1);
    const vec_mask fraction = bits & (((real_bits)1 << MANTISSA_BITS) - 1);
    const vec excess = (vec)((bits >> MANTISSA_BITS) + (vec_mask)vec_all(ROUNDER));
    return (wide){(vec)(fraction | one), a.power + b.power + (excess - (ROUNDER + EXPONENT_BIAS))};
}

VEC_INLINE wide wide_select(vec_mask mask, wide yes, wide no) {
    return (wide){vec_select(mask, yes.factor, no.factor), vec_select(mask, yes.power, no.power)};
}

#if VECTOR_BITS / MLC_REAL_BITS == 16
#define LANES_BEFORE 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30
#define LANES_AFTER 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16
#elif VECTOR_BITS / MLC_REAL_BITS == 8
#define LANES_BEFORE 7, 8, 9, 10, 11, 12, 13, 14
#define LANES_AFTER 1, 2, 3, 4, 5, 6, 7, 8
#elif VECTOR_BITS / MLC_REAL_BITS == 4
#define LANES_BEFORE 3, 4, 5, 6
#define LANES_AFTER 1, 2, 3, 4
#else
#define LANES_BEFORE 1, 2
#define LANES_AFTER 1, 2
#endif

/* The neighbour of each lane of x, in a list where x follows `earlier` or is followed by `later`.
 */
VEC_INLINE wide wide_before(wide earlier, wide x) {
    return (wide){VEC_SHUFFLE(earlier.factor, x.factor, LANES_BEFORE),
                  VEC_SHUFFLE(earlier.power, x.power, LANES_BEFORE)};
}

VEC_INLINE wide wide_after(wide x, wide later) {
    return (wide){VEC_SHUFFLE(x.factor, later.factor, LANES_AFTER),
                  VEC_SHUFFLE(x.power, later.power, LANES_AFTER)};
}
