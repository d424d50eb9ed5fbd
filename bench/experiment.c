/* A fair comparison of methods on one problem. */
#include "experiment.h"

#include "report/clock.h"

#include <math.h>
#include <stdlib.h>

/* Rates are tuned over the powers of the square root of 2; a rung is the exponent. */
enum { LOWEST_RUNG = -60, FIRST_RUNG = -12, HIGHEST_RUNG = 12 };
enum { TUNING_SEED = 0, MOST_EPOCHS = 100000, TIMINGS = 3 };

static const double as_good = 1.005;      /* losses within this factor are a tie */
static const double common_margin = 1.01; /* the common loss, over the lowest that all can reach */

static double rate_at(int rung) {
    return exp2(rung / 2.0);
}

trial design_trial(const design *plan, size_t index, const problem *task) {
    return (trial){.task = task,
                   .how = &plan->methods[index],
                   .start = plan->start,
                   .options = plan->options,
                   .rate = plan->rate > 0 ? plan->rate : rate_at(FIRST_RUNG),
                   .epochs = plan->epochs,
                   .seed = TUNING_SEED,
                   .threads = plan->threads};
}

/* Seconds an epoch, from fits of a fair part of `seconds`, at a rate too low to diverge. The
 * fastest of a few, so that a busy moment does not cost a method its share of epochs. */
static double measure_pace(trial run, double seconds) {
    run.rate = rate_at(LOWEST_RUNG);
    run.epochs = 1;
    while (run.epochs < MOST_EPOCHS && trial_time(&run).seconds < seconds / 8)
        run.epochs *= 2;
    double pace = INFINITY;
    for (int i = 0; i < TIMINGS; i++) {
        const timing time = trial_time(&run);
        pace = fmin(pace, time.seconds / fmax(time.epochs, 1));
    }
    return pace;
}

typedef struct {
    trial run;
    double first_loss, best_loss;
    double losses[HIGHEST_RUNG - LOWEST_RUNG + 1];
    bool tried[HIGHEST_RUNG - LOWEST_RUNG + 1];
} ladder;

/* Infinity if the rung does not exist, or if its run ends above its start. */
static double loss_at(ladder *search, int rung) {
    if (rung < LOWEST_RUNG || rung > HIGHEST_RUNG)
        return INFINITY;
    const int place = rung - LOWEST_RUNG;
    if (!search->tried[place]) {
        search->run.rate = rate_at(rung);
        const double loss = trial_time(&search->run).loss;
        search->losses[place] = loss <= as_good * search->first_loss ? loss : INFINITY;
        search->tried[place] = true;
        search->best_loss = fmin(search->best_loss, search->losses[place]);
    }
    return search->losses[place];
}

/* Finds the rate that ends at the lowest loss, in long strides and then short ones. A tie goes to
 * the higher rate, which gets there sooner. */
static int tune(const trial *run) {
    ladder search = {.run = *run, .first_loss = trial_first_loss(run), .best_loss = INFINITY};
    int rung = FIRST_RUNG;
    for (int stride = 4; stride > 0; stride /= 2) {
        while (rung - stride >= LOWEST_RUNG &&
               (isinf(loss_at(&search, rung)) ||
                as_good * loss_at(&search, rung - stride) < loss_at(&search, rung)))
            rung -= stride;
        while (isfinite(loss_at(&search, rung + stride)) &&
               loss_at(&search, rung + stride) <= as_good * search.best_loss)
            rung += stride;
    }
    return rung;
}

static void trace_seeds(outcome *result, size_t seed_count) {
    result->diverged_count = 0;
    for (size_t i = 0; i < seed_count; i++) {
        result->run.seed = (int64_t)i + 1;
        result->curves[i] = trial_trace(&result->run);
        result->diverged_count += result->curves[i].diverged;
    }
}

/* A run that diverges is cut short and cannot be timed, so `pace` stands in for it. */
static void time_seeds(outcome *result, size_t seed_count, double pace) {
    double paces[MAX_SEEDS];
    for (size_t i = 0; i < seed_count; i++) {
        paces[i] = pace;
        if (!result->curves[i].diverged) {
            result->run.seed = (int64_t)i + 1;
            const timing time = trial_time(&result->run);
            paces[i] = time.seconds / fmax(time.epochs, 1);
        }
    }
    result->seconds_per_epoch = spread_of(paces, seed_count);
}

static outcome run_method(const experiment *whole, size_t index) {
    const design *plan = whole->plan;
    outcome result = {.run = design_trial(plan, index, whole->task),
                      .curves = allocate(plan->seed_count, sizeof(curve))};
    const double pace = measure_pace(result.run, plan->epochs ? 0 : whole->seconds);
    if (!plan->epochs)
        result.run.epochs = llround(fmin(fmax(whole->seconds / pace, 1), MOST_EPOCHS));

    if (plan->rate > 0 || !method_has_rate(result.run.how)) {
        trace_seeds(&result, plan->seed_count);
    } else {
        /* The best rate is near the edge, and another seed may fall over it. */
        int rung = tune(&result.run);
        do {
            result.run.rate = rate_at(rung--);
            trace_seeds(&result, plan->seed_count);
        } while (result.diverged_count && rung >= LOWEST_RUNG);
    }
    time_seeds(&result, plan->seed_count, pace);
    return result;
}

static void solve_exactly(experiment *whole) {
    const problem *task = whole->task;
    char *options = text_of("%s %s threads=%lld", task->options, task->exact_options,
                            (long long)whole->plan->threads);
    mlc_model *model = model_new(task->kind, options, &task->layers);
    double seconds[TIMINGS];
    for (int i = 0; i < TIMINGS; i++) {
        const double started = report_now();
        MUST(mlc_model_fit(model, task->train.dataset, NULL, &error));
        seconds[i] = report_now() - started;
    }
    whole->exact.seconds = spread_of(seconds, TIMINGS).median;
    whole->exact.loss = model_loss(model, &task->train);
    whole->exact.test_score = model_score(model, &task->test);
    mlc_model_free(model);
    free(options);
}

/* The lowest loss that every run reached, those that diverged aside. */
static double lowest_shared_loss(const experiment *whole) {
    double shared = 0;
    for (size_t i = 0; i < whole->plan->method_count; i++) {
        for (size_t seed = 0; seed < whole->plan->seed_count; seed++) {
            const curve *points = &whole->outcomes[i].curves[seed];
            double lowest = INFINITY;
            for (size_t j = 0; j < points->count; j++)
                lowest = fmin(lowest, points->loss[j]);
            if (!points->diverged)
                shared = fmax(shared, lowest);
        }
    }
    return shared;
}

experiment experiment_run(const design *plan, const problem *task, report_bar *bar) {
    experiment whole = {.plan = plan,
                        .task = task,
                        .seconds = plan->seconds > 0 ? plan->seconds : task->seconds,
                        .common_loss = plan->common_loss};
    if (task->exact_name)
        solve_exactly(&whole);
    for (size_t i = 0; i < plan->method_count; i++) {
        report_bar_show(bar, (double)i / (double)plan->method_count, plan->methods[i].name);
        whole.outcomes[i] = run_method(&whole, i);
    }
    report_bar_erase(bar);
    if (whole.common_loss == 0)
        whole.common_loss =
            common_margin * (task->exact_name ? whole.exact.loss : lowest_shared_loss(&whole));
    return whole;
}

void experiment_free(experiment *done) {
    for (size_t i = 0; i < done->plan->method_count; i++)
        free(done->outcomes[i].curves);
}

double outcome_convert(const outcome *result, double updates, unit to) {
    if (to == IN_UPDATES)
        return updates;
    const double epochs = updates / (double)updates_per_epoch(&result->run);
    return to == IN_EPOCHS ? epochs : epochs * result->seconds_per_epoch.median;
}
