/* Asking the host whether to stop, seldom enough that it costs nothing. */
#pragma once

#include "base/float_mode.h"

#include <mlcore/model.h>
#include <stdatomic.h>
#include <stdbool.h>

/* All fits of one public call share one. */
typedef struct {
    mlc_interrupt ask; /* or NULL */
    void *user;
    _Atomic int64_t due; /* in nanoseconds */
    atomic_bool has_stopped;
} mlc_watch;

mlc_watch mlc_watch_begin(mlc_interrupt ask, void *user);

/* Asks, in the mode `host`, if that is due. Once true, it stays so. `watch` may be NULL, and
 * threads may share it. */
bool mlc_watch_says_stop(mlc_watch *watch, mlc_float_mode *host);
