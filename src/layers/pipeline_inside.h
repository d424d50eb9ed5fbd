/* What the files of the pipeline share. */
#pragma once

#include "layers/pipeline.h"

enum { MLC_MOST_CHUNK_ROWS = 256 };

/* Of the rows that have been through `done` steps. */
static inline size_t mlc_pipeline_width_at(const mlc_pipeline *pipeline, size_t done) {
    return done ? pipeline->steps[done - 1].width : mlc_pipeline_channels(pipeline);
}

/* Plans the steps from `place` on, as far as their widths are known. */
mlc_status mlc_pipeline_plan_from(mlc_pipeline *pipeline, size_t place, mlc_arena *arena,
                                  mlc_error *error);

/* The first `count` steps. */
typedef struct {
    const mlc_pipeline *pipeline;
    size_t count;
    size_t settled;    /* the steps from here on keep each column in its place */
    size_t rows, size; /* of a piece, and the doubles in a buffer that holds it at its widest */
    bool by_position;
    size_t channels; /* at each position of the source */
} mlc_route;

mlc_route mlc_route_through(const mlc_pipeline *pipeline, size_t count);

/* What goes through the steps at a time: some flat rows, or some positions of one row. */
typedef struct {
    size_t first;    /* how many of the caller's rows come before it */
    mlc_picks picks; /* its own */
    size_t position; /* the first of those in its table */
    size_t lines;    /* the rows of its table */
    bool ends_row;
} mlc_piece;

/* Moves *piece on, from {0} to the first of these rows of `source`. False at the end. */
bool mlc_route_next(const mlc_route *route, const mlc_source *source, mlc_picks picks,
                    mlc_piece *piece);

/* Writes its table to an array of floats, in which the caller's rows begin at `first`. */
void mlc_piece_write(const mlc_route *route, const mlc_piece *piece, const mlc_array *array,
                     size_t first, mlc_table table);

/* Takes a piece through the steps, to `end` if that has data. Otherwise the result lies in one of
 * the two buffers of `scratch`, or without any steps perhaps in the source. */
mlc_table mlc_route_follow(const mlc_route *route, mlc_block end, const mlc_source *source,
                           const mlc_piece *piece, double *scratch);
