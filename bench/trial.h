/* One fit of one problem by one method. The same trial always takes the same steps, so it can be
 * run once on the clock and once more to be watched, and watching costs no time. */
#ifndef BENCH_TRIAL_H
#define BENCH_TRIAL_H

#include "problem.h"

#include <stdbool.h>

enum { ALL_ROWS = 0, MAX_POINTS = 256 };

typedef struct {
    char name[2 * WORD_SIZE], optimizer[WORD_SIZE];
    int64_t batch_size; /* or ALL_ROWS */
} method;

/* Where a linear or logistic model starts: this intercept, and this value for every weight. */
typedef struct {
    double intercept, weight;
} start_point;

typedef struct {
    const problem *task;
    const method *how;
    const start_point *start; /* or NULL for the library's own */
    const char *options;      /* more of the library's, or NULL */
    double rate;
    int64_t epochs, seed, threads;
} trial;

/* The training loss at the start and then after ever wider spans of updates, which are the same
 * for every seed. */
typedef struct {
    size_t count;
    double updates[MAX_POINTS], loss[MAX_POINTS];
    double test_score;
    bool diverged;
} curve;

typedef struct {
    double seconds, epochs; /* of the whole fit; lbfgs may need fewer epochs than it is given */
    double loss;            /* the objective over the last epoch, or infinity if it diverged */
} timing;

/* Called at the start and after every update. Returns whether to go on. */
typedef bool (*watcher)(const mlc_model *model, int64_t updates, void *user);

bool method_has_rate(const method *how);
int64_t updates_per_epoch(const trial *run);

/* Whether a loss has grown so far beyond that at the start that it will not come back. */
bool has_diverged(double loss, double first_loss);

double trial_first_loss(const trial *run);
timing trial_time(const trial *run);
curve trial_trace(const trial *run);

/* The caller frees the model, which may have diverged. */
mlc_model *trial_watch(const trial *run, watcher watch, void *user);

#endif
