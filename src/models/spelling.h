/* Targets that are sequences of labels, for loss=ctc. These stand in for their namesakes in
 * targets.h. The labels are unrolled as those of steps are (unroll.h). */
#pragma once

#include "models/targets.h"

mlc_status mlc_spelling_read(mlc_reading *reading, const mlc_rows *rows, mlc_arena *arena,
                             mlc_error *error);

/* Gives the learner its classes, once it has its loss. */
mlc_status mlc_spelling_bind(mlc_learner *learner, mlc_classes found, mlc_error *error);

/* Also checks that each target fits the steps that the last layer gives its row. */
mlc_status mlc_spelling_guard(mlc_rows *rows, const mlc_learner *learner, mlc_arena *arena,
                              mlc_error *error);
