/* Sharing threads between fits that do not depend on one another. */
#pragma once

#include "models/model.h"

/* Does job `index` on at most `threads` threads. */
typedef void (*mlc_job)(void *context, size_t index, size_t threads);

/* Runs jobs side by side, on one thread each, which is the most efficient. If the last round would
 * leave half of the threads idle, and there is enough `data`, its jobs run in turn on all of them
 * instead. So a job's threads depend on the counts alone, and its bits repeat. */
void mlc_run_jobs(size_t count, size_t threads, const mlc_dataset *data, mlc_job job,
                  void *context);

/* Fits a variant of the model on so many threads. The caller frees *fitted, even on failure. A
 * clone of it has the model's own `threads` again. */
mlc_status mlc_fit_variant(mlc_model **fitted, const mlc_model *model, const char *changes,
                           const mlc_dataset *train, size_t threads, mlc_watch *watch,
                           mlc_error *error);
