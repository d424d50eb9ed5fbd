/* Schedules: the share of the learning rate that each update gets. */
#pragma once

#include "base/options.h"

typedef struct {
    const mlc_component *curve;
    mlc_settings settings;
    int64_t warmup_steps;
} mlc_schedule;

extern const mlc_component *const mlc_schedules[];

/* Whether it takes its pace from the length of the run, which must then be known. */
bool mlc_schedule_needs_horizon(const mlc_schedule *schedule);

/* For the update that follows `done` others, in a run of `horizon` in all. */
double mlc_schedule_share(const mlc_schedule *schedule, uint64_t done, uint64_t horizon);
