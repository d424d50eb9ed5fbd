/* A fair comparison of methods on one problem. Each gets the same time, its own best learning rate,
 * and the same seeds, hence the same starts. */
#ifndef BENCH_EXPERIMENT_H
#define BENCH_EXPERIMENT_H

#include "report/progress.h"
#include "support.h"
#include "trial.h"

enum { MAX_METHODS = 16, MAX_SEEDS = 100 };

/* Where a number is 0, the experiment finds it. */
typedef struct {
    method methods[MAX_METHODS];
    size_t method_count, seed_count;
    double seconds; /* for one run */
    int64_t epochs; /* for one run, in place of `seconds` */
    double rate, common_loss;
    const start_point *start;
    const char *options;
    int64_t threads;
} design;

/* What became of one method. */
typedef struct {
    trial run;     /* with the rate and epochs that it got; the seeds count from 1 */
    curve *curves; /* one for each seed */
    size_t diverged_count;
    spread seconds_per_epoch;
} outcome;

typedef struct {
    const design *plan;
    const problem *task;
    outcome outcomes[MAX_METHODS];
    double seconds, common_loss;
    struct {
        double loss, test_score, seconds;
    } exact; /* if the problem has such a solver */
} experiment;

/* The result borrows `plan` and `task`. */
experiment experiment_run(const design *plan, const problem *task, report_bar *bar);
void experiment_free(experiment *done);

/* A trial of the design's method `index`, with the design's rate and epochs. */
trial design_trial(const design *plan, size_t index, const problem *task);

/* The three ways to say how far a run has come. */
typedef enum { IN_EPOCHS, IN_UPDATES, IN_SECONDS, UNIT_COUNT } unit;

double outcome_convert(const outcome *result, double updates, unit to);

#endif
