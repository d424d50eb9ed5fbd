/* A decimal is digits * 10^exponent. Where the power of ten is a double, one or two operations give
 * the nearest double; the rest goes to the C library. */
#include "io/decimal.h"

#include "base/text.h"

#include <math.h>

enum { MOST_DIGITS = 19, MOST_POWER = 22 };

static const double powers[MOST_POWER + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                              1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                              1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

/* Appends digits to *number, which wraps if they are too many, and returns their count. */
static ptrdiff_t scan_digits(const char **text, uint64_t *number) {
    const char *start = *text, *at = start;
    uint64_t value = *number;
    for (; *at >= '0' && *at <= '9'; at++)
        value = 10 * value + (uint64_t)(*at - '0');
    *number = value;
    *text = at;
    return at - start;
}

static bool scan_minus(const char **text) {
    const bool is_minus = **text == '-';
    *text += is_minus | (**text == '+');
    return is_minus;
}

/* NaN where the result is in doubt. */
static double compose(uint64_t digits, ptrdiff_t exponent) {
    if (exponent < -MOST_POWER || exponent > MOST_POWER)
        return NAN;
    const double power = powers[exponent < 0 ? -exponent : exponent];
    if (digits <= UINT64_C(1) << 53)
        return exponent < 0 ? (double)digits / power : (double)digits * power;
    if (exponent > 0)
        return NAN;
    /* The quotient of the leading 53 bits has an exact remainder. With the other bits that gives a
     * correction, whose own rounding matters only next to a tie. */
    const uint64_t low = digits % 2048;
    const double high = (double)(digits - low), quotient = high / power;
    const double correction = (fma(-quotient, power, high) + (double)low) / power;
    const double least = quotient + correction * (1 - 0x1p-48);
    return least == quotient + correction * (1 + 0x1p-48) ? least : NAN;
}

const char *mlc_scan_decimal(const char *text, double *number) {
    const char *at = text;
    const bool is_negative = scan_minus(&at);
    uint64_t digits = 0, power = 0;
    ptrdiff_t count = scan_digits(&at, &digits), exponent = 0;
    if (*at == '.') {
        at++;
        exponent = -scan_digits(&at, &digits);
        count -= exponent;
    }
    if (!count)
        return NULL;
    for (const char *lead = text; count > MOST_DIGITS && (*lead < '1' || *lead > '9'); lead++)
        count -= *lead == '0';
    bool is_short = count <= MOST_DIGITS;
    if (*at == 'e' || *at == 'E') {
        at++;
        const bool shrinks = scan_minus(&at);
        const ptrdiff_t length = scan_digits(&at, &power);
        if (!length)
            return NULL;
        is_short &= length <= 4;
        exponent += (shrinks ? -1 : 1) * (ptrdiff_t)(power % 10000);
    }
    *number = (is_negative ? -1 : 1) * (is_short ? compose(digits, exponent) : NAN);
    if (isnan(*number) && !mlc_parse_number((mlc_text){text, (size_t)(at - text)}, number))
        return NULL;
    return isfinite(*number) ? at : NULL;
}
