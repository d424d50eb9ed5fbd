/* A radix sort from the leading digit. Each round spreads a run over the range that its keys really
 * span, so few rounds are needed however the values are scaled or bunched. */
#include "base/sort.h"

#include "base/size.h"

#include <string.h>

/* Runs up to SHORT_RUN are left to insertion. A digit has at most MOST_BITS. */
enum { SHORT_RUN = 24, MOST_BITS = 12 };

static const uint64_t sign = UINT64_C(1) << 63;

typedef struct {
    uint64_t *keys;
    double *companions; /* or NULL */
} items;

/* The digit of a key is (key - least) >> shift. */
typedef struct {
    uint64_t least;
    size_t shift, count;
} digits;

static items items_from(items all, size_t first) {
    return (items){all.keys + first, all.companions ? all.companions + first : NULL};
}

static size_t digit_of(digits base, uint64_t key) {
    return (size_t)((key - base.least) >> base.shift);
}

static size_t bit_length(uint64_t number) {
    return number ? 64 - (size_t)__builtin_clzll(number) : 0;
}

static digits choose_digits(const uint64_t *keys, size_t count) {
    uint64_t least = keys[0], most = keys[0];
    for (size_t i = 1; i < count; i++) {
        least = keys[i] < least ? keys[i] : least;
        most = keys[i] > most ? keys[i] : most;
    }
    const size_t span = bit_length(most - least), bits = mlc_min(bit_length(count), MOST_BITS);
    const size_t shift = span - mlc_min(span, bits);
    return (digits){least, shift, (size_t)((most - least) >> shift) + 1};
}

/* Orders the run by its digits, and returns the most keys that share one. It is not inlined, so
 * that its table is off the stack during the recursion. */
__attribute__((noinline)) static size_t distribute(items run, size_t count, digits base,
                                                   uint64_t *scratch) {
    size_t places[1 << MOST_BITS], longest = 0;
    memset(places, 0, base.count * sizeof *places);
    for (size_t i = 0; i < count; i++)
        places[digit_of(base, run.keys[i])]++;
    for (size_t digit = 0, place = 0; digit < base.count; digit++) {
        const size_t length = places[digit];
        places[digit] = place;
        place += length;
        longest = mlc_max(longest, length);
    }
    double *companions = (double *)scratch + count;
    for (size_t i = 0; i < count; i++) {
        const size_t place = places[digit_of(base, run.keys[i])]++;
        scratch[place] = run.keys[i];
        if (run.companions)
            companions[place] = run.companions[i];
    }
    memcpy(run.keys, scratch, count * sizeof *scratch);
    if (run.companions)
        memcpy(run.companions, companions, count * sizeof *companions);
    return longest;
}

/* Brings each key to within SHORT_RUN of its place. A level takes five or more of the 64 bits. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void sort_roughly(items run, size_t count, uint64_t *scratch) {
    const digits base = choose_digits(run.keys, count);
    if (base.count == 1 || distribute(run, count, base, scratch) <= SHORT_RUN || !base.shift)
        return;
    for (size_t first = 0; first + SHORT_RUN < count;) {
        const size_t digit = digit_of(base, run.keys[first]);
        size_t end = first + 1;
        if (digit_of(base, run.keys[first + SHORT_RUN]) == digit) {
            while (end < count && digit_of(base, run.keys[end]) == digit)
                end++;
            sort_roughly(items_from(run, first), end - first, scratch);
        }
        first = end;
    }
}

static void insert_each(items all, size_t count) {
    for (size_t i = 1; i < count; i++) {
        const uint64_t key = all.keys[i];
        const double companion = all.companions ? all.companions[i] : 0;
        size_t place = i;
        for (; place && all.keys[place - 1] > key; place--) {
            all.keys[place] = all.keys[place - 1];
            if (all.companions)
                all.companions[place] = all.companions[place - 1];
        }
        all.keys[place] = key;
        if (all.companions)
            all.companions[place] = companion;
    }
}

void mlc_sort(double *values, double *companions, size_t count, double *scratch) {
    /* A double's bits ascend with it once a positive one's sign, or all of a negative one, is
     * flipped. */
    uint64_t *keys = (uint64_t *)values;
    for (size_t i = 0; i < count; i++)
        keys[i] ^= -(keys[i] >> 63) | sign;
    if (count > SHORT_RUN)
        sort_roughly((items){keys, companions}, count, (uint64_t *)scratch);
    insert_each((items){keys, companions}, count);
    for (size_t i = 0; i < count; i++)
        keys[i] ^= ((keys[i] >> 63) - 1) | sign;
}
