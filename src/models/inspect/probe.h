/* A probe: a model that is cut off after one of its layers, with an engine to run it. */
#pragma once

#include "models/model.h"

/* False for those that a graph inserts, to give another form of a layer's output. */
bool mlc_layer_is_users(const mlc_graph *graph, size_t place);

/* Of a row of its output: the grid, and then a line. */
mlc_shape mlc_layer_row_shape(const mlc_layer *layer);

/* What a lane needs besides the engine's buffers. */
typedef struct {
    void *flat;     /* one row of activations with a grid */
    void *unwanted; /* real[graph.trained], for the parameters' gradients */
    void *scratch;  /* to take gradients back through the transforms */
    size_t fault;   /* its first row that overflowed, or SIZE_MAX */
} mlc_probe_lane;

/* Start from {0}, aim it, perhaps choose a unit, plan it, run it, and always close it. */
typedef struct {
    mlc_arena arena;
    const mlc_learner *whole; /* the model's, which says what rows are allowed */
    mlc_learner *learner;     /* cut off, and borrowing from that */
    size_t threads;
    bool is_before_activation;

    bool has_unit; /* whose gradient is wanted, and not the activations */
    size_t unit;
    double origin, slope; /* from that unit's value to the user's units */

    mlc_engine *engine;
    mlc_probe_lane *lanes;
    mlc_rows rows;
    mlc_shape shape; /* of a row of the activations */
    mlc_array output;
    double score; /* the unit's value for the first row */
} mlc_probe;

mlc_status mlc_probe_aim(mlc_probe *self, const mlc_model *model, const char *layer,
                         mlc_error *error);

/* Also aims it; without a layer, at the model's scores. */
mlc_status mlc_probe_choose(mlc_probe *self, const mlc_model *model, const char *layer,
                            int64_t unit, mlc_error *error);

mlc_status mlc_probe_plan(mlc_probe *self, mlc_load load, mlc_error *error);

/* Takes checked rows, and an output in the form of mlc_array_as_rows, in the library's float mode.
 * Fails if anything overflows. */
mlc_status mlc_probe_run(mlc_probe *self, const mlc_rows *rows, mlc_array output, mlc_error *error);

void mlc_probe_close(mlc_probe *self);
