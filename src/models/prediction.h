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

/* One thread's room for turned scores. */
typedef struct {
    mlc_block scores;  /* [max(outputs, 2)][rows] */
    uint32_t *classes; /* [rows] */
} mlc_tray;

/* An engine with its trays. Start from a `load`, and end by freeing the engine. */
typedef struct {
    mlc_load load;
    bool is_kept;       /* for later calls */
    mlc_engine *engine; /* NULL until it is planned */
    mlc_tray *trays;    /* one for each lane */
    size_t piece_rows;  /* that a tray holds */
    void *state; /* unless NULL, what the layers carry from one call to the next, for one row */
} mlc_workspace;

/* The bytes of a workspace's `state`, which are all zero at the start of a sequence. */
size_t mlc_state_bytes(const mlc_graph *graph);

mlc_status mlc_workspace_plan(mlc_workspace *workspace, const mlc_learner *learner, size_t threads,
                              mlc_error *error);

/* What answers: a model or a predictor. */
typedef struct {
    const mlc_kind *kind;
    const mlc_learner *learner;
    size_t threads;
    mlc_workspace *workspace; /* which is planned when it is first needed */
} mlc_oracle;

/* Checks the wish and `output`, and fills that from rows in memory. MLC_LABELS and MLC_SCORES give
 * way to values or answers where the loss calls for those. One dense row, in a workspace that is
 * kept, and planned for one thread, takes no lock or allocation. */
mlc_status mlc_predict(const mlc_oracle *oracle, const mlc_dataset *data, mlc_wish wish,
                       const mlc_array *output, mlc_error *error);

/* See mlc_model_positions. */
int64_t mlc_positions_for(const mlc_learner *learner, int64_t columns);

typedef struct {
    const mlc_learner *learner;
    const mlc_rows *rows;
    size_t threads;
    mlc_workspace *workspace;
    mlc_wish wish;
    mlc_array output;
    size_t columns;      /* of `output`, for each position of the last layer */
    bool is_checked;     /* otherwise each block of x is, while it is in cache */
    atomic_size_t fault; /* the first row that overflowed or whose block is in doubt, or SIZE_MAX */
} mlc_prediction;

/* Any thread may call this. */
void mlc_prediction_doubt(mlc_prediction *prediction, size_t row);

mlc_tray mlc_tray_plan(const mlc_graph *graph, size_t rows, mlc_arena *arena);

/* Writes what was wished for rows [first, first + count), whose scores it uses up. */
void mlc_tray_serve(mlc_tray tray, const mlc_prediction *prediction, size_t first, size_t count);

/* A model that is one dense layer with few outputs does so little for each row that an engine's
 * padded buffers would take most of the time. It is predicted directly. */
bool mlc_can_predict_directly(const mlc_prediction *prediction);
mlc_status mlc_predict_directly(mlc_prediction *prediction, mlc_arena *arena, mlc_error *error);
