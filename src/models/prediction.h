/* A prediction under way, and the two ways to make one. */
#pragma once

#include "base/pool.h"
#include "models/model.h"

typedef enum {
    MLC_SCORES,
    MLC_VALUES, /* scores that still have to be unscaled */
    MLC_LABELS,
    MLC_ANSWERS, /* whether each score is positive */
    MLC_PROBABILITIES,
    MLC_LOSSES
} mlc_wish;

typedef struct {
    const mlc_learner *learner;
    const mlc_rows *rows;
    size_t threads;
    mlc_wish wish;
    mlc_array output;
    bool is_checked; /* otherwise each block of x is, while it is in cache */
    /* For each thread, 1 + its first row that overflowed or whose block is in doubt, or 0. */
    size_t faults[MLC_MAX_THREADS];
} mlc_prediction;

/* One thread's room for turned scores. */
typedef struct {
    mlc_block scores;  /* [max(outputs, 2)][rows] */
    uint32_t *classes; /* [rows] */
} mlc_tray;

mlc_tray mlc_tray_plan(const mlc_graph *graph, size_t rows, mlc_arena *arena);

/* Writes what was wished for rows [first, first + count), whose scores it uses up. */
void mlc_tray_serve(mlc_tray tray, const mlc_prediction *prediction, size_t first, size_t count);

/* A model that is one dense layer with few outputs does so little for each row that an engine's
 * padded buffers would take most of the time. It is predicted directly. */
bool mlc_can_predict_directly(const mlc_prediction *prediction);
mlc_status mlc_predict_directly(mlc_prediction *prediction, mlc_arena *arena, mlc_error *error);
