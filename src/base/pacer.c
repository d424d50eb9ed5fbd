/* Finds out whether the workers are helping. */
#include "base/pacer.h"

#include "base/pool.h"

#include <time.h>

/* In each cycle of stints, these are the one to beat and the trial. The stint between them lets the
 * data move to its new cores. */
enum { CYCLE = 64, INCUMBENT = 3, TRIAL = 5 };

static void switch_over(mlc_pacer *pacer) {
    pacer->is_alone = !pacer->is_alone;
    mlc_work_alone(pacer->is_alone);
}

void mlc_pacer_step(mlc_pacer *pacer) {
    if (++pacer->steps != pacer->stint)
        return;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    const double now = (double)clock.tv_sec + 1e-9 * (double)clock.tv_nsec;
    const double seconds = now - pacer->began;
    const size_t turn = pacer->stints++ % CYCLE;
    pacer->steps = 0;
    pacer->began = now;
    if (turn == INCUMBENT - 1 || (turn == INCUMBENT && seconds < pacer->seconds_to_beat))
        pacer->seconds_to_beat = seconds; /* the better of two, in case one was interrupted */
    if (turn == INCUMBENT || (turn == TRIAL && seconds >= pacer->seconds_to_beat))
        switch_over(pacer);
}

void mlc_pacer_end(mlc_pacer *pacer) {
    if (pacer->is_alone)
        switch_over(pacer);
}
