/* What the files of the pipeline share. */
#pragma once

#include "layers/pipeline.h"

enum { MLC_MOST_CHUNK_ROWS = 256 };

/* Of the rows that have been through `done` steps. */
static inline size_t mlc_pipeline_width_at(const mlc_pipeline *pipeline, size_t done) {
    return done ? pipeline->steps[done - 1].width : pipeline->columns;
}

/* Plans the steps from `place` on, as far as their widths are known. */
mlc_status mlc_pipeline_plan_from(mlc_pipeline *pipeline, size_t place, mlc_arena *arena,
                                  mlc_error *error);

/* The first `count` steps. */
typedef struct {
    const mlc_pipeline *pipeline;
    size_t count;
    size_t settled;    /* the steps from here on keep each column in its place */
    size_t rows, size; /* of a chunk, and the doubles in a buffer that holds it at its widest */
} mlc_route;

mlc_route mlc_route_through(const mlc_pipeline *pipeline, size_t count);

/* Takes a chunk through the steps, to `end` if that has data. Otherwise the result lies in one of
 * the two buffers of `scratch`, or without any steps perhaps in the source. */
mlc_table mlc_route_follow(const mlc_route *route, mlc_block end, const mlc_source *source,
                           mlc_picks picks, double *scratch);
