/* A network's layers, planned for one input shape, and the flat vector of their tensors. */
#pragma once

#include "base/memory.h"
#include "layers/catalog.h"

enum { MLC_MAX_LAYERS = 10000 };

/* The order of the option `init`. */
typedef enum {
    MLC_INIT_AUTO,
    MLC_INIT_HE,
    MLC_INIT_GLOROT,
    MLC_INIT_LECUN,
    MLC_INIT_ZEROS
} mlc_init;

typedef struct {
    mlc_precision precision;
    /* layers[0] stands for the input, always flat, and has a shape but no type. If the rows have a
     * grid, layers[1] unfolds them. An image is flattened for a layer that needs that. */
    mlc_layer *layers;
    size_t count;
    mlc_shape grid;   /* of the input */
    bool sees_grids;  /* some layer does, if only to flatten */
    size_t flattener; /* the place of a layer whose width depends on the size of the grid, or 0 */
    /* Lengths of the start of `values` that is penalised, that is trained, and of it all. */
    size_t penalized, trained, size;
    void *values;
    size_t cost;                                    /* the sum of the layers' */
    const mlc_layer_type *couples_rows, *is_random; /* a layer that does, or NULL */
} mlc_graph;

static inline const mlc_layer *mlc_graph_last(const mlc_graph *graph) {
    return &graph->layers[graph->count - 1];
}

/* At each position of the last layer's grid. */
static inline size_t mlc_graph_outputs(const mlc_graph *graph) {
    return mlc_graph_last(graph)->shape.size;
}

static inline size_t mlc_graph_bytes(const mlc_graph *graph) {
    return graph->size * mlc_real_size(graph->precision);
}

/* The table [tokens][size] of a first layer that takes tokens, or NULL. */
static inline const mlc_tensor *mlc_graph_table(const mlc_graph *graph) {
    return graph->count > 2 && graph->layers[2].type->count_tokens ? graph->layers[2].tensors
                                                                   : NULL;
}

/* How many of its values are trained. */
static inline size_t mlc_table_size(const mlc_graph *graph) {
    const mlc_tensor *table = mlc_graph_table(graph);
    return table && !table->is_frozen ? table->rows * table->columns : 0;
}

/* How described layers look at their input: the rank of the grid in a row is that which the first
 * layer to look for one wants. A row with just that many axes has one channel. */
typedef struct {
    mlc_shape grid;
    char reader[MLC_NAME_SIZE]; /* that layer */
    size_t tokens;              /* how many it knows, if it takes tokens; otherwise 0 */
} mlc_outlook;

mlc_outlook mlc_outlook_of(const mlc_layer *layers, size_t count, mlc_shape input);

/* `targets` is the width for a last layer without units, or 0. It leaves `values` NULL. */
mlc_status mlc_graph_plan(mlc_graph *graph, const mlc_layer *described, size_t count,
                          mlc_shape input, size_t targets, mlc_precision precision,
                          mlc_arena *arena, mlc_error *error);

/* The same layers and values, for rows with another grid. The graph has no flattener. */
mlc_status mlc_graph_resize(mlc_graph *resized, const mlc_graph *graph, mlc_shape grid,
                            mlc_arena *arena, mlc_error *error);

/* The tensors start as zeros. */
mlc_status mlc_graph_allocate(mlc_graph *graph, mlc_arena *arena, mlc_error *error);

void mlc_graph_initialize(const mlc_graph *graph, mlc_init init, uint64_t seed);

/* Fails unless a sequence of `steps`, at least 1, passes all the layers. Leaves the steps that each
 * gives in room[graph->count]. */
mlc_status mlc_graph_check_length(const mlc_graph *graph, size_t steps, size_t *room,
                                  mlc_error *error);

/* The steps that the last layer makes of a sequence of `steps`; 0 if those are too few. */
size_t mlc_graph_length(const mlc_graph *graph, size_t steps);

/* Check arena->failed afterwards. */
mlc_graph mlc_graph_copy(const mlc_graph *graph, mlc_arena *arena);
