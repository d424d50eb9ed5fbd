/* Takes batches of a dataset through a learner: reads them, measures the loss, gathers the gradient
 * and updates, in blocks and on threads. Once it is made, it allocates nothing.
 *
 * Threads work in one of two ways. With one lane, they share each layer, every thread keeping to
 * its own weights, and updates are applied tile by tile. With several, each takes its own rows
 * through the whole network and the gradients are summed, which suits small networks and large
 * batches. */
#pragma once

#include "layers/runner.h"
#include "training/learner.h"

#include <string.h>

typedef enum {
    MLC_TO_PREDICT,
    MLC_TO_TRAIN,
    MLC_TO_INSPECT,     /* as to predict, with room for a visitor to take gradients to the input */
    MLC_TO_SERVE_A_LOOP /* the user's own: one lane, the whole batch at once, gradients to the input
                         */
} mlc_duty;

typedef struct {
    _Alignas(MLC_CACHE_LINE) mlc_runner runner;
    mlc_block targets;
    void *weights, *losses; /* a real for each line of the output; the second only to predict */
    uint32_t *classes;
    void *gradient; /* real[graph.trained], to train */
    double loss;
} mlc_lane;

/* What an engine is planned for. */
typedef struct {
    size_t batch;    /* the most rows */
    size_t entries;  /* in a typical sparse row; 0 for dense rows */
    mlc_shape shape; /* of a row of x; all zeros for the learner's own */
    size_t longest;  /* the most steps that count in a sequence; 0 for all */
    size_t labels;   /* the most in a target, for loss=ctc */
} mlc_load;

mlc_load mlc_load_of(const mlc_rows *rows, size_t batch);

static inline bool mlc_load_is(const mlc_load *load, const mlc_load *other) {
    return memcmp(load, other, sizeof *load) == 0;
}

typedef struct {
    mlc_arena arena;
    mlc_learner *learner; /* not changed by an engine that predicts */
    mlc_graph graph;      /* the learner's, with the grid that the load needs */
    mlc_load load;
    size_t threads;
    bool keeps_sparse; /* otherwise sparse rows are made dense, block by block */
    size_t cost;       /* multiplications for each row */
    size_t block;      /* the most rows in a lane at a time */
    size_t lane_count;
    mlc_lane *lanes;
} mlc_engine;

/* Reserve the BLAS for mlc_engine_width threads while the
 * engine runs. */
mlc_status mlc_engine_new(mlc_engine **engine, const mlc_learner *learner, mlc_duty duty,
                          mlc_load load, size_t threads, mlc_error *error);
void mlc_engine_free(mlc_engine *engine);

static inline size_t mlc_engine_width(const mlc_engine *engine) {
    return engine->lane_count * engine->lanes[0].runner.threads;
}

/* Rows [first, first + count) of a chunk, or all of a stream. */
typedef struct {
    const mlc_rows *rows;
    size_t first, count;
    double mean_weight; /* of all the rows that are being fitted */
    uint64_t seed;
    bool is_followed; /* at once, by the update of another batch */
} mlc_batch;

/* Runs rows in memory forward for prediction, and with `measures` fills lane->losses. Each lane
 * then calls `visit` for each of its blocks, whose place among the rows is in lane->runner.pass. */
typedef void (*mlc_visitor)(void *context, mlc_lane *lane, size_t part);
void mlc_engine_sweep(mlc_engine *engine, const mlc_rows *rows, bool measures, mlc_visitor visit,
                      void *context);

/* The weighted mean loss, in prediction. This and the next are NaN if a stream fails. */
double mlc_engine_loss(mlc_engine *engine, const mlc_rows *rows);

/* The mean loss in training plus the penalty. Leaves its gradient in engine->lanes[0].gradient. */
double mlc_engine_objective(mlc_engine *engine, const mlc_rows *rows, mlc_penalty penalty);

/* Roughly the multiplications in one update. */
size_t mlc_engine_step_cost(const mlc_engine *engine, mlc_penalty penalty);

/* One update by the learner's stepper. Returns the batch's estimate of the mean loss of all its
 * `rows`, or NaN if the gradient was found not to be finite. */
double mlc_engine_descend(mlc_engine *engine, mlc_batch batch, mlc_penalty penalty);
