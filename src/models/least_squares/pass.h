/* A pass over all rows of a frame, block by block and by several threads. */
#pragma once

#include "layers/reader.h"
#include "models/least_squares/frame.h"

/* Rows last until the same part's next visit, and those of a pass of one block until its arena is
 * freed. */
typedef void (*mlc_visit)(void *context, size_t part, const mlc_frame_rows *rows);

typedef struct {
    mlc_reader x;
    double *y, *weights;
} mlc_pass_room;

typedef struct {
    const mlc_frame *frame;
    const mlc_rows *source; /* the problem's; may be replaced by some of them */
    size_t block_rows, parts;
    double row_work;
    mlc_pass_room *rooms; /* [parts] */
} mlc_pass;

/* For visits that do `row_work` multiply-adds a row, with `doubles` for each part. Check
 * arena->failed afterwards. */
mlc_pass mlc_pass_plan(const mlc_frame *frame, size_t block_rows, double row_work, size_t doubles,
                       mlc_arena *arena);

/* Part 0 gets the first rows; others may get none. Fails only if a stream does. */
mlc_status mlc_pass_run(const mlc_pass *pass, mlc_visit visit, void *context, mlc_error *error);
