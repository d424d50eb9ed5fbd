/* Search spaces: from text like "l2=log(0.01,100,5) polynomial1.degree=1..3" to candidates. */
#pragma once

#include "base/memory.h"
#include "base/random.h"
#include "evaluation/tables.h"

typedef struct {
    const char **options; /* [count]: each candidate's "key=value ...", no two alike */
    size_t count;
} mlc_candidates;

/* The whole grid, with the last option changing fastest, if `draws` is MLC_WORD or no less than its
 * size. Otherwise that many at random, or fewer if the space runs out. */
mlc_status mlc_space_list(mlc_candidates *candidates, const char *space, int64_t draws,
                          mlc_random random, mlc_arena *arena, mlc_error *error);
