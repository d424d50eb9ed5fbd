/* Targets for each step or pixel, when a network's last layer has a grid. They are unrolled into
 * rows of their own, without the padding, which can then be treated as any other targets are. */
#pragma once

#include "training/learner.h"

/* The values that y has for each position of the last layer. Fails unless y has that grid. */
mlc_status mlc_unrolled_width(size_t *width, const mlc_learner *learner, const mlc_dataset *data,
                              mlc_error *error);

/* Sets rows->steps and rows->spans, by mlc_rows_prepare. The learner must last as long as the rows.
 */
mlc_status mlc_rows_unroll(mlc_rows *rows, const mlc_learner *learner, mlc_arena *arena,
                           mlc_error *error);

/* Sets the `steps` of a chunk whose spans are set, and cover `count` targets of `width` values. */
mlc_status mlc_rows_unroll_spans(mlc_rows *rows, size_t count, size_t width, mlc_arena *arena,
                                 mlc_error *error);

/* Returns `status`. If that is a failure, and y looks like targets for each step although the last
 * layer gives one output for a row, it adds the remedy to the message. */
mlc_status mlc_unrolling_hint(mlc_status status, const mlc_graph *graph, const mlc_dataset *data,
                              mlc_error *error);
