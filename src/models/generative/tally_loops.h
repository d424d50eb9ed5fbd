/* The vector loops of a tally. */
#pragma once

#include "models/generative/tally.h"

/* Rows [first, first + count) of a chunk. */
typedef struct {
    const mlc_rows *chunk;
    size_t first, count;
} mlc_run;

/* Those that add rows leave scatters about the origins, and return false for a negative count. */
typedef struct {
    /* `x` holds the rows. A tally of triangles gets only its weights and sums, and for the rest
     * deviations[i][stride] receives sqrt(weight) (x[i] - origin). */
    bool (*add_dense)(const mlc_tally *tally, mlc_run run, mlc_block x, double *const *deviations);

    /* For tallies without triangles. Variances leave out the zeros; to make up for them later, the
     * weights of the rows and of their entries are also added to those and the sums of `seen`. */
    bool (*add_sparse)(const mlc_tally *tally, mlc_run run, const mlc_tally *seen);

    /* logs[j] = ln(1 + max(0, start + sign counts[j]) / smoothing) */
    void (*take_logs)(double *logs, const double *counts, size_t count, double start, double sign,
                      double smoothing);
} mlc_tally_loops;

const mlc_tally_loops *mlc_tally_loops_here(void);

#ifdef MLC_VARIANT_SUFFIX
#include "kernels/vector.h"
extern const mlc_tally_loops MLC_VARIANT(mlc_tally_loops);
#endif
