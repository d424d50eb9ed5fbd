/* Finds out whether the workers are helping a long run of small, equal steps.
 *
 * Where cores share no cache, or other programs want them, handing a few microseconds' work to a
 * worker can cost more than it saves, and that changes from second to second. So now and then the
 * pacer tries a stint the other way, and keeps the faster. The parts are the same whoever runs
 * them, so no result depends on it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Start from {.stint = the steps in about a millisecond}; 0 turns it off. */
typedef struct {
    size_t stint, steps;
    size_t stints; /* finished so far */
    double began, seconds_to_beat;
    bool is_alone;
} mlc_pacer;

/* Call after each step. */
void mlc_pacer_step(mlc_pacer *pacer);

/* Gives the thread its workers back. */
void mlc_pacer_end(mlc_pacer *pacer);
