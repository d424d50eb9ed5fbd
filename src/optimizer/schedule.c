/* Schedules. Each is a curve in t, the updates since warm-up divided by decay_steps. */
#include "optimizer/schedule.h"

#include <math.h>

typedef struct {
    double decay_steps, decay_factor, final_share;
} settings;

typedef struct {
    mlc_component component;
    double (*share)(const settings *self, double t);
    double periods; /* how many times decay_steps=auto goes into the run */
} curve;

#define DECAY_STEPS(help) MLC_NUMBER(settings, decay_steps, "auto", "(0, inf) auto", help)
#define DECAY_FACTOR(initial)                                                                      \
    MLC_NUMBER(settings, decay_factor, initial, "(0, 1]",                                          \
               "What each period multiplies the rate by.")

static double constant_share(const settings *self, double t) {
    (void)self, (void)t;
    return 1;
}

static const curve constant = {{"constant", "Keeps the rate.", NULL}, constant_share, 0};

static double inverse_time_share(const settings *self, double t) {
    (void)self;
    return 1 / (1 + t);
}

static const curve inverse_time = {
    {"inverse_time",
     "c1 / (updates + c2), where c2 is decay_steps and c1 is learning_rate times c2.",
     (const mlc_option[]){
         DECAY_STEPS("Updates until the rate has halved; auto is a tenth of the run."), {0}}},
    inverse_time_share,
    10};

static double inverse_sqrt_share(const settings *self, double t) {
    (void)self;
    return 1 / sqrt(1 + t);
}

static const curve inverse_sqrt = {
    {"inverse_sqrt", "Divides the rate by the root of 1 + updates / decay_steps.",
     (const mlc_option[]){
         MLC_NUMBER(settings, decay_steps, "1", "(0, inf)", "Updates that count as one."), {0}}},
    inverse_sqrt_share,
    0};

static double step_share(const settings *self, double t) {
    return pow(self->decay_factor, floor(t));
}

static const curve step = {
    {"step", "Cuts the rate at the end of each period.",
     (const mlc_option[]){DECAY_STEPS("Updates in a period; auto is a third of the run."),
                          DECAY_FACTOR("0.1"),
                          {0}}},
    step_share,
    3};

static double exponential_share(const settings *self, double t) {
    return pow(self->decay_factor, t);
}

static const curve exponential = {
    {"exponential", "Lowers the rate smoothly, by the same factor in each period.",
     (const mlc_option[]){
         DECAY_STEPS("Updates in a period; auto is the whole run."), DECAY_FACTOR("0.01"), {0}}},
    exponential_share,
    1};

static double cosine_share(const settings *self, double t) {
    return self->final_share + (1 - self->final_share) * (1 + cos(M_PI * fmin(t, 1))) / 2;
}

static const curve cosine = {
    {"cosine", "Follows half a cosine down, and stays there.",
     (const mlc_option[]){
         DECAY_STEPS("Updates to the bottom; auto is the whole run."),
         MLC_NUMBER(settings, final_share, "0", "[0, 1]", "The share of the rate at the bottom."),
         {0}}},
    cosine_share,
    1};

const mlc_component *const mlc_schedules[] = {
    &constant.component,
    &inverse_time.component,
    &inverse_sqrt.component,
    &step.component,
    &exponential.component,
    &cosine.component,
    NULL,
};

bool mlc_schedule_needs_horizon(const mlc_schedule *schedule) {
    return ((const settings *)&schedule->settings)->decay_steps == MLC_WORD;
}

double mlc_schedule_share(const mlc_schedule *schedule, uint64_t done, uint64_t horizon) {
    const curve *shape = (const curve *)schedule->curve;
    const settings *self = (const settings *)&schedule->settings;
    const double warmup = (double)schedule->warmup_steps, since = (double)done - warmup;
    if (since < 0)
        return ((double)done + 1) / warmup;
    const double period = mlc_schedule_needs_horizon(schedule)
                              ? ((double)horizon - warmup) / shape->periods
                              : self->decay_steps;
    return shape->share(self, period > 0 ? since / period : 0);
}
