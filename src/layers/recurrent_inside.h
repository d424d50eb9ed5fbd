/* The buffers of a recurrent layer, which recurrent.c plans and recurrent_steps.c fills.
 *
 * Rows run in groups, the longest first, so that the rows still running at a step are adjacent. A
 * group's records lie in its own lines of the scratch, but step after step, not row after row. */
#pragma once

#include "layers/recurrent.h"

/* The most rows in a group, and the most records that meet the input weights at once. */
enum { GROUP = 64 };

/* Where the parts of one direction's record of a step begin, after the copy of x that is its first.
 * `recurrent` is `gates`, unless the cell keeps them apart. */
typedef struct {
    size_t before, gates, recurrent, size;
} mlc_record;

static inline const mlc_recurrence *recurrence_of(const mlc_layer *layer) {
    return (const mlc_recurrence *)&layer->settings;
}

static inline size_t directions_of(const mlc_layer *layer) {
    return recurrence_of(layer)->bidirectional ? 2 : 1;
}

static inline const mlc_tensor *tensors_of(const mlc_layer *layer, size_t direction) {
    return layer->tensors + (direction ? layer->tensor_count / 2 : 0);
}

static inline mlc_record record_of(const mlc_layer *layer) {
    const mlc_tensor *weights = &layer->tensors[MLC_INPUT_WEIGHTS];
    const size_t before = mlc_round_up(weights->rows, MLC_PAD), gates = before + layer->state_size;
    const size_t recurrent =
        gates + (recurrence_of(layer)->cell->keeps_apart ? weights->padded_columns : 0);
    return (mlc_record){before, gates, recurrent, recurrent + weights->padded_columns};
}

/* Kernels that pack their operands would do so again for each panel, so they get a single one. */
static inline mlc_tensor weights_of(const char *name, size_t rows, size_t columns) {
    mlc_tensor weights = mlc_tensor_table(name, rows, columns);
    weights.role = MLC_WEIGHTS;
    weights.panel = mlc_blas_is_unpacked() ? PANEL : mlc_max(weights.padded_columns, PANEL);
    return weights;
}
