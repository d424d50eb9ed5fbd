/* Dealing rows at random into parts, so that each has its share of each class and groups stay
 * whole. */
#pragma once

#include "base/memory.h"
#include "base/random.h"
#include "data/array.h"

/* The classes or groups of some rows, numbered as they first appear. */
typedef struct {
    size_t *of; /* [rows], or NULL if the rows are not told apart */
    size_t count;
    size_t *sizes; /* [count] */
} mlc_numbering;

static inline size_t mlc_number_of(mlc_numbering numbering, size_t row) {
    return numbering.of ? numbering.of[row] : 0;
}

/* MLC_ERROR_DATA: a value in the vector is not a whole number. */
mlc_status mlc_number_rows(mlc_numbering *numbering, const mlc_array *vector, const char *name,
                           mlc_picks picks, mlc_arena *arena, mlc_error *error);

/* Takes a share of one class after another, rounding each so that the total stays right. */
typedef struct {
    double share;
    size_t seen, taken;
} mlc_quota;

/* How many of a class of `size` rows to take: within one of its share, if the bounds allow. */
size_t mlc_quota_next(mlc_quota *quota, size_t size, size_t fewest, size_t most);

enum { MLC_MAX_SHARES = 3 };

typedef struct {
    size_t rows, parts;
    const double *shares; /* [parts <= MLC_MAX_SHARES], positive; or NULL for equal folds */
    mlc_numbering classes, groups;
    bool may_be_quantities; /* the classes: then no row is favoured for being of a rare one */
    mlc_random random;
} mlc_dealing;

/* Fills part_of[rows]. A class reaches every part if it has the rows or groups for that, and
 * otherwise part 0 of unequal shares comes first; but possible quantities get just their shares.
 * Too few rows or groups leave a part empty. */
mlc_status mlc_deal(size_t *part_of, const mlc_dealing *dealing, mlc_error *error);

/* Lists the rows number by number: those of n are list[starts[n]] to before list[starts[n + 1]].
 * Check arena->failed afterwards. */
typedef struct {
    size_t *list, *starts;
} mlc_members;

mlc_members mlc_members_of(mlc_numbering numbering, size_t rows, mlc_arena *arena);
