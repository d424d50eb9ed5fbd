/* Sums of errors and of deviations. Each lane is a column, or for a lone column a row. */
#include "evaluation/error_sums.h"

#include "kernels/vector.h"

#include <stdbool.h>

/* The vector at row i, from column j on. */
VEC_INLINE vec load(const mlc_error_block *job, mlc_block block, size_t i, size_t j, bool is_lone) {
    return is_lone ? vec_load((const real *)block.data + i, job->rows - i)
                   : vec_load(block_at(block, i, j), job->columns - j);
}

VEC_INLINE vec weights_at(const mlc_error_block *job, size_t i, bool is_lone) {
    return is_lone ? vec_load(job->weights + i, job->rows - i) : vec_all(job->weights[i]);
}

VEC_INLINE vec total_of(vec sums, bool is_lone) {
    return is_lone ? vec_all(vec_sum(sums)) : sums;
}

VEC_INLINE void sum_columns(const mlc_error_block *job, size_t j, bool is_lone) {
    const size_t step = is_lone ? LANES : 1, width = job->columns - j;
    const vec origin = is_lone ? vec_all(job->origins[0]) : vec_load(job->origins + j, width);
    vec errors = {0}, offsets = {0}, spreads = {0};
    for (size_t i = 0; i < job->rows; i += step) {
        const vec truth = load(job, job->truth, i, j, is_lone);
        const vec miss = vec_abs(truth - load(job, job->predicted, i, j, is_lone));
        const vec weights = weights_at(job, i, is_lone);
        if (!is_lone) { /* the next block: the processor cannot foresee so many rows at once */
            __builtin_prefetch(block_at(job->truth, i + job->rows, j), 0, 2);
            __builtin_prefetch(block_at(job->predicted, i + job->rows, j), 0, 2);
        }
        errors += weights * (job->form == MLC_MAGNITUDES ? miss : miss * miss);
        offsets += weights * (truth - origin);
    }
    vec_store(job->errors + j, width, total_of(errors, is_lone));
    if (job->form != MLC_SQUARES_AND_SPREAD)
        return;
    const vec mean = total_of(offsets, is_lone) / job->weight;
    for (size_t i = 0; i < job->rows; i += step) {
        const vec deviation = load(job, job->truth, i, j, is_lone) - origin - mean;
        spreads += weights_at(job, i, is_lone) * deviation * deviation;
    }
    vec_store(job->means + j, width, mean);
    vec_store(job->spreads + j, width, total_of(spreads, is_lone));
}

static void sum(const mlc_error_block *block) {
    if (block->columns == 1)
        sum_columns(block, 0, true);
    else
        for (size_t j = 0; j < block->columns; j += LANES)
            sum_columns(block, j, false);
}

const mlc_error_sums MLC_VARIANT(mlc_error_sums) = {sum};
