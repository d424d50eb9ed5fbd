/* Asking the host whether to stop. */
#include "training/watch.h"

#include <time.h>

enum { INTERVAL = 100 * 1000 * 1000 }; /* in nanoseconds */

/* The coarse clock is read in a few nanoseconds, which even the shortest epoch can spare. */
#ifndef CLOCK_MONOTONIC_COARSE
#define CLOCK_MONOTONIC_COARSE CLOCK_MONOTONIC
#endif

static int64_t nanoseconds(void) {
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &clock);
    return (int64_t)clock.tv_sec * 1000000000 + clock.tv_nsec;
}

mlc_watch mlc_watch_begin(mlc_interrupt ask, void *user) {
    return (mlc_watch){.ask = ask, .user = user, .due = ask ? nanoseconds() + INTERVAL : 0};
}

bool mlc_watch_says_stop(mlc_watch *watch, mlc_float_mode *host) {
    if (!watch || !watch->ask)
        return false;
    const int64_t now = nanoseconds();
    int64_t due = watch->due;
    if (now >= due && !watch->has_stopped &&
        atomic_compare_exchange_strong(&watch->due, &due, now + INTERVAL)) {
        mlc_float_mode_leave(*host);
        if (watch->ask(watch->user))
            watch->has_stopped = true;
        *host = mlc_float_mode_enter();
    }
    return watch->has_stopped;
}
