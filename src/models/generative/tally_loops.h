/* The loops that add rows to a tally. Scatters are still about the origins. */
#pragma once

#include "models/generative/tally.h"

/* Rows [first, first + count) of a chunk. */
typedef struct {
    const mlc_rows *chunk;
    size_t first, count;
} mlc_run;

/* Each returns false if it met a negative count. */
typedef struct {
    /* `x` holds the rows. A tally of triangles gets only its weights and sums, and for the rest
     * deviations[i][stride] receives sqrt(weight) (x[i] - origin). */
    bool (*add_dense)(const mlc_tally *tally, mlc_run run, mlc_block x, double *const *deviations);

    /* For tallies without triangles. Variances leave out the zeros; to make up for them later, the
     * weights of the rows and of their entries are also added to those and the sums of `seen`. */
    bool (*add_sparse)(const mlc_tally *tally, mlc_run run, const mlc_tally *seen);
} mlc_tally_loops;

#ifdef MLC_VARIANT_SUFFIX
#include "kernels/vector.h"
extern const mlc_tally_loops MLC_VARIANT(mlc_tally_loops);
#endif
