/* Simplifying a network that will only predict. */
#pragma once

#include "layers/graph.h"
#include "layers/pipeline.h"

/* Whether mlc_fold might find anything to do. */
bool mlc_may_fold(const mlc_graph *graph, const mlc_pipeline *inputs);

/* A copy of `graph` without the layers that only train. Whatever merely shifts and scales columns
 * goes into the weights beside it, where that costs no accuracy. Scalers that went this way are cut
 * from the ends of the two pipelines. Check arena->failed afterwards. */
mlc_graph mlc_fold(const mlc_graph *graph, mlc_pipeline *inputs, mlc_pipeline *targets,
                   mlc_arena *arena);
