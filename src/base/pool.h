/* The library's private threads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { MLC_MAX_THREADS = 256 };

typedef void (*mlc_task)(void *context, size_t part, size_t parts);

/* Runs task(context, part, parts) for each part below parts <= MLC_MAX_THREADS and returns when all
 * are done. A part goes to the same thread each time, for its cache's sake, but any part may fall
 * to the caller, so parts must not wait for one another. Workers run in the library's
 * floating-point mode, which the caller must have entered. */
void mlc_parallel(size_t parts, mlc_task task, void *context);

/* A hint that this thread should run all its parts itself. The last thread to ask has its way. */
void mlc_work_alone(bool alone);

/* The cores that the process may use, by affinity and cgroup quota, when first asked. */
size_t mlc_cores(void);
