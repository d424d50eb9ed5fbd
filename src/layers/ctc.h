/* Connectionist temporal classification: the loss of a sequence of labels that is not aligned with
 * the steps of the outputs.
 *
 * A path takes one output at each step. It spells what is left when runs of the same output are
 * merged and the blanks, output 0, are dropped. The loss is -ln of the total probability of the
 * paths that spell the target. */
#pragma once

#include "base/size.h"
#include "kernels/variant.h"

/* Class k has the output MLC_FIRST_CLASS + k. */
enum { MLC_BLANK, MLC_FIRST_CLASS };

/* One row, whose target must fit its steps. */
typedef struct {
    size_t steps, outputs, length;
    mlc_block logits;       /* [steps][outputs] */
    const uint32_t *target; /* [length] classes */
    mlc_block gradient;     /* receives that of weight * loss, unless its data is NULL */
    double weight;
    void *scratch; /* aligned for vectors */
} mlc_ctc_row;

typedef struct {
    /* In bytes, for any row with no more steps and labels. */
    size_t (*scratch)(size_t steps, size_t length);
    /* NaN if a logit is. */
    double (*loss)(const mlc_ctc_row *row);
} mlc_ctc;

/* One for each label, and one for the blank between equal neighbours. */
static inline size_t mlc_ctc_steps_needed(const uint32_t *target, size_t length) {
    size_t steps = length;
    for (size_t i = 1; i < length; i++)
        steps += target[i] == target[i - 1];
    return steps;
}
