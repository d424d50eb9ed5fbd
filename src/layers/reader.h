/* One thread's way to rows as a model sees them: dense blocks, after the transforms. */
#pragma once

#include "layers/pipeline.h"

typedef struct {
    const mlc_pipeline *inputs;
    mlc_precision precision;
    mlc_block room;
    void *scratch;
} mlc_reader;

/* For up to `capacity` rows at a time. Check arena->failed afterwards. */
static inline mlc_reader mlc_reader_plan(const mlc_pipeline *inputs, size_t capacity,
                                         mlc_precision precision, mlc_arena *arena) {
    const size_t stride = mlc_round_up(inputs->width, MLC_PAD);
    return (mlc_reader){inputs,
                        precision,
                        {mlc_take(arena, capacity, stride * mlc_real_size(precision)), stride},
                        mlc_take(arena, mlc_pipeline_scratch(inputs), 1)};
}

/* Rows [first, first + count) of a chunk, as [count][inputs->width]: where they lie if they can be,
 * and otherwise in the reader's room. */
static inline mlc_block mlc_reader_read(const mlc_reader *reader, const mlc_rows *chunk,
                                        size_t first, size_t count) {
    const mlc_picks picks = mlc_rows_range(chunk, first, count);
    mlc_block block = reader->room;
    if (!mlc_pipeline_borrow(&block, reader->inputs, &chunk->data->x, picks, reader->precision))
        mlc_pipeline_read(reader->inputs, MLC_APPLY, block, &chunk->data->x, picks,
                          reader->precision, reader->scratch);
    return block;
}

/* Whether the rows reach the model still sparse, so that it may take chunk->data->x.sparse. */
static inline bool mlc_rows_stay_sparse(const mlc_rows *rows, const mlc_pipeline *inputs) {
    return !inputs->count && mlc_source_is_sparse(&rows->data->x);
}
