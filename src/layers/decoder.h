/* From the logits of CTC (ctc.h) to the labels that they spell, step by step. */
#pragma once

#include "base/memory.h"
#include "layers/ctc.h"

/* One thread's. With a beam of 1 it follows the likeliest path. A wider one keeps the likeliest
 * prefixes, each with the sum of its paths: time steps * beam * outputs, memory steps * beam. */
typedef struct {
    size_t outputs, beam;
    double *logits;    /* [outputs], finite: for the caller to fill before each step */
    uint32_t *spelled; /* [steps] classes */
    size_t length;
    uint32_t previous;                /* the output of the last step, on the likeliest path */
    struct mlc_prefix_search *search; /* NULL for a beam of 1 */
} mlc_decoder;

/* For rows of up to `steps`. Check arena->failed afterwards. */
mlc_decoder mlc_decoder_plan(size_t steps, size_t outputs, size_t beam, mlc_arena *arena);

void mlc_decoder_begin(mlc_decoder *decoder);
void mlc_decoder_step(mlc_decoder *decoder);

/* Sets `spelled` and `length`. */
void mlc_decoder_end(mlc_decoder *decoder);
