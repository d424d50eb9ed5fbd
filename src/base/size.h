/* Arithmetic on sizes, and cutting a count into pieces. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    size_t begin, end;
} mlc_range;

static inline size_t mlc_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t mlc_max(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t mlc_clamp(size_t value, size_t lowest, size_t highest) {
    return mlc_max(lowest, mlc_min(value, highest));
}

static inline size_t mlc_divide_up(size_t a, size_t b) {
    return (a + b - 1) / b;
}

static inline size_t mlc_round_up(size_t a, size_t multiple) {
    return mlc_divide_up(a, multiple) * multiple;
}

/* a * b, or SIZE_MAX, which no allocation grants. */
static inline size_t mlc_product(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

/* Piece `part` of `count` items in `parts` nearly equal pieces that begin on multiples of `grain`.
 */
static inline mlc_range mlc_cut(size_t count, size_t grain, size_t part, size_t parts) {
    if (parts == 1)
        return (mlc_range){0, count};
    const size_t grains = mlc_divide_up(count, grain);
    return (mlc_range){mlc_min(count, mlc_divide_up(grains * part, parts) * grain),
                       mlc_min(count, mlc_divide_up(grains * (part + 1), parts) * grain)};
}

/* The step that covers `count` items in the fewest, nearly equal, steps of at most `limit`. */
static inline size_t mlc_even_step(size_t count, size_t limit) {
    return count <= limit ? count : mlc_divide_up(count, mlc_divide_up(count, limit));
}
