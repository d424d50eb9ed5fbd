/* Runs rows forward and backward through a graph, in buffers that are planned once. */
#pragma once

#include "layers/graph.h"
#include "layers/lines.h"

/* How far back gradients go. */
typedef enum { MLC_NO_GRADIENTS, MLC_TO_PARAMETERS, MLC_TO_INPUT } mlc_reach;

/* Before a forward pass, fill in pass.rows and its like, and point pass.nodes[0].value at the
 * input: at `input`, or at any rows that will last until the backward pass is over. */
typedef struct {
    mlc_pass pass;
    const mlc_graph *graph;
    mlc_block input;
    size_t *lengths;  /* room for those of the pass, if the rows are sequences */
    size_t entries;   /* in a typical sparse row; 0 for dense rows */
    bool logits;      /* leave out the last layer's activation */
    bool leaves_head; /* to its `choose` */
    size_t threads;   /* that may share each layer */
    char *scratch;    /* scratch_bytes for each of them */
    size_t scratch_bytes;
} mlc_runner;

/* The least stride for rows of `width` reals: padded, and such that a column spreads over the
 * cache. */
size_t mlc_row_stride(size_t width);

/* Whether a layer will do the next one's work too, and so store no output of its own. A runner
 * whose gradients reach the input serves those who look inside, and merges nothing. */
bool mlc_merges_next(const mlc_graph *graph, size_t place, mlc_reach reach);

/* Makes room for `capacity` rows, and at least `scratch_bytes` for each thread. A sparse input,
 * with `entries` in a typical row, needs none. Check arena->failed afterwards. */
mlc_runner mlc_runner_plan(const mlc_graph *graph, size_t capacity, size_t entries, mlc_reach reach,
                           size_t threads, size_t scratch_bytes, mlc_arena *arena);

/* The multiplications for each row: graph->cost, unless the rows are sparse. */
size_t mlc_row_cost(const mlc_graph *graph, size_t entries);

/* How many threads are repaid by a job of `cost` multiplications for each of `rows` rows. */
size_t mlc_threads_for(size_t cost, size_t rows, size_t threads);

/* Like mlc_cut, into pieces of nearly equal total length, none of them empty: parts <= rows. */
mlc_range mlc_cut_ragged(size_t rows, size_t (*length)(const void *context, size_t row),
                         const void *context, size_t part, size_t parts);

static inline const mlc_node *mlc_runner_output(const mlc_runner *runner) {
    return &runner->pass.nodes[runner->graph->count - 1];
}

static inline mlc_lines mlc_runner_lines(const mlc_runner *runner, size_t place) {
    return mlc_lines_in(&runner->graph->layers[place], &runner->pass, runner->graph->precision);
}

/* Gives the pass the lengths of these rows of x, which has `channels` values at each step. They
 * have been checked, and none is longer than the graph's grid. */
void mlc_runner_take_lengths(mlc_runner *runner, const mlc_source *x, size_t channels,
                             mlc_picks picks);

/* Also clears the gradients of the layers' outputs. */
void mlc_runner_forward(const mlc_runner *runner);

/* The first row of the batch for which the value of layer `place` is not finite, or SIZE_MAX. */
size_t mlc_runner_find_nonfinite(const mlc_runner *runner, size_t place);

/* Starts from the gradient of the output, and uses it up. */
void mlc_runner_backward(const mlc_runner *runner, const mlc_sink *sink);
