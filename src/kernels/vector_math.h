/* Exponentials and logarithms of vectors, good to a few units in the last place. NaN stays NaN. */
#pragma once

#include "kernels/vector.h"

#define MANTISSA_BITS BY_PRECISION(23, 52)
#define EXPONENT_BIAS BY_PRECISION(127, 1023)
/* ln 2 in two parts, the first so short that its product with an exponent is exact. */
#define LN2_HIGH BY_PRECISION(0x1.62e4p-1F, 0x1.62e42feep-1)
#define LN2_LOW BY_PRECISION(0x1.7f7d1cp-20F, 0x1.a39ef35793c76p-33)
/* Adding this rounds to a whole number, which then stands in the low bits. */
#define ROUNDER BY_PRECISION(0x1.8p23F, 0x1.8p52)

/* Splits e^x into *power * (1 + result), for x <= 0. With x = n ln 2 + r and |r| <= (ln 2)/2,
 * *power is 2^n and the result is Taylor's series of e^r - 1. Where e^x underflows, *power is 0. */
VEC_INLINE vec vec_exp_parts(vec x, vec *power) {
    static const double inverse_factorial[] = {1.0 / 2,        1.0 / 6,         1.0 / 24,
                                               1.0 / 120,      1.0 / 720,       1.0 / 5040,
                                               1.0 / 40320,    1.0 / 362880,    1.0 / 3628800,
                                               1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800};
    x = vec_max(vec_all((real)(-EXPONENT_BIAS * M_LN2)), x);
    const vec rounded = vec_fma(x, vec_all((real)M_LOG2E), vec_all(ROUNDER)), n = rounded - ROUNDER;
    const vec r = vec_fma(n, vec_all(-LN2_LOW), vec_fma(n, vec_all(-LN2_HIGH), x));
    *power = (vec)((((vec_mask)rounded + EXPONENT_BIAS) & EXPONENT_BIAS) << MANTISSA_BITS);

    enum { LAST = BY_PRECISION(5, 11) };
    vec series = vec_all((real)inverse_factorial[LAST]);
    UNROLL(12)
    for (int term = LAST - 1; term >= 0; term--)
        series = vec_fma(series, r, vec_all((real)inverse_factorial[term]));
    return vec_fma(series, r * r, r);
}

/* e^x for x <= 0, which is all that stable formulas need. */
VEC_INLINE vec vec_exp_negative(vec x) {
    vec power;
    const vec rest = vec_exp_parts(x, &power);
    return vec_fma(power, rest, power);
}

/* ln(1 + x) for finite x >= 0. With 1 + x = 2^n m and m in [1/sqrt 2, sqrt 2), ln m is
 * 2 artanh((m - 1)/(m + 1)); the last term gives back what rounding 1 + x lost. */
VEC_INLINE vec vec_log1p(vec x) {
    const vec sum = 1 + x;
    const vec_mask exponent = ((vec_mask)sum - (vec_mask)vec_all((real)M_SQRT1_2)) >> MANTISSA_BITS;
    const vec m = (vec)((vec_mask)sum - (exponent << MANTISSA_BITS));
    const vec n = (vec)(exponent + (vec_mask)vec_all(ROUNDER)) - ROUNDER;
    const vec s = (m - 1) / (m + 1), square = s * s;

    enum { LAST = BY_PRECISION(9, 21) };
    vec series = vec_all((real)2 / LAST);
    UNROLL(12)
    for (int odd = LAST - 2; odd > 0; odd -= 2)
        series = vec_fma(series, square, vec_all(2 / (real)odd));
    return vec_fma(n, vec_all((real)M_LN2), vec_fma(series, s, (x - (sum - 1)) / sum));
}

/* 1 / (1 + e^-x), given small = e^-|x|. */
VEC_INLINE vec vec_sigmoid_from(vec x, vec small) {
    return vec_select(x < 0, small, vec_all(1)) / (1 + small);
}

VEC_INLINE vec vec_sigmoid(vec x) {
    return vec_sigmoid_from(x, vec_exp_negative(-vec_abs(x)));
}

/* With d = e^-2|x| - 1, taken without cancellation, tanh |x| = -d / (d + 2). */
VEC_INLINE vec vec_tanh(vec x) {
    vec power;
    const vec rest = vec_exp_parts(-2 * vec_abs(x), &power);
    const vec d = vec_fma(power, rest, power - 1), negative = d / (d + 2);
    return vec_select(x < 0, negative, 0 - negative);
}
