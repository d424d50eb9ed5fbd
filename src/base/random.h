/* Seeded random numbers: SplitMix64 (Steele, Lea and Flood, 2014). Each use draws from a stream of
 * its own, named by the seed, a purpose and a counter, so none disturbs another. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t state;
} mlc_random;

typedef enum {
    MLC_FOR_WEIGHTS = 1,
    MLC_FOR_ORDER,
    MLC_FOR_SPLIT,
    MLC_FOR_DROPOUT,
    MLC_FOR_SAMPLING,
    MLC_FOR_SEARCH
} mlc_purpose;

static inline uint64_t mlc_random_bits(mlc_random *random) {
    uint64_t z = random->state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

/* An independent stream for each `index`. */
static inline mlc_random mlc_random_branch(mlc_random parent, uint64_t index) {
    mlc_random mixed = {mlc_random_bits(&parent) ^ index};
    return (mlc_random){mlc_random_bits(&mixed)};
}

static inline mlc_random mlc_random_stream(uint64_t seed, mlc_purpose purpose, uint64_t counter) {
    return mlc_random_branch(mlc_random_branch((mlc_random){seed}, purpose), counter);
}

/* Uniform on [0, 1). */
static inline double mlc_random_uniform(mlc_random *random) {
    return (double)(int64_t)(mlc_random_bits(random) >> 11) * 0x1p-53;
}

/* Fisher and Yates. */
static inline void mlc_shuffle(size_t *items, size_t count, mlc_random random) {
    for (size_t left = count; left > 1; left--) {
        const size_t pick = (size_t)(mlc_random_uniform(&random) * (double)left);
        const size_t item = items[pick];
        items[pick] = items[left - 1];
        items[left - 1] = item;
    }
}
