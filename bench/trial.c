/* One fit of one problem by one method. */
#include "trial.h"

#include "report/clock.h"
#include "support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* From one point of a curve to the next the updates grow by this factor: 17 points a decade. */
static const double point_spacing = 1.15;

bool method_has_rate(const method *how) {
    return strcmp(how->optimizer, "lbfgs") != 0;
}

int64_t updates_per_epoch(const trial *run) {
    const int64_t rows = run->task->train.x.shape[0], size = run->how->batch_size;
    return size == ALL_ROWS ? 1 : (rows + size - 1) / size;
}

bool has_diverged(double loss, double first_loss) {
    return !(loss <= 1e4 * first_loss);
}

static void place_at_start(mlc_model *model, const trial *run) {
    const int64_t columns = run->task->train.x.shape[1];
    MUST(mlc_model_build(model, 1, &columns, &error));
    if (!run->start)
        return;
    mlc_array weights = mlc_vector_f64(&run->start->weight, columns);
    weights.strides[0] = 0; /* the one value serves for all */
    const mlc_array intercept = mlc_vector_f64(&run->start->intercept, 1);
    MUST(mlc_model_set_tensor(model, "weights", &weights, &error) ||
         mlc_model_set_tensor(model, "intercept", &intercept, &error));
}

static mlc_model *new_model(const trial *run, bool is_watched) {
    char steps[128] = "";
    if (method_has_rate(run->how)) {
        const int64_t size = run->how->batch_size;
        append(steps, sizeof steps, "learning_rate=%.17g %s ", run->rate,
               is_watched ? "progress_every=1" : "");
        append(steps, sizeof steps, size == ALL_ROWS ? "batch_size=all" : "batch_size=%lld",
               (long long)size);
    }
    char *options =
        text_of("%s optimizer=%s %s epochs=%lld seed=%lld threads=%lld %s", run->task->options,
                run->how->optimizer, steps, (long long)run->epochs, (long long)run->seed,
                (long long)run->threads, run->options ? run->options : "");
    mlc_model *model = model_new(run->task->kind, options, &run->task->layers);
    free(options);
    return model;
}

/* Divergence is a result here, not a failure. A fit starts afresh, so a chosen start takes partial
 * fits instead. */
static void fit(mlc_model *model, const trial *run) {
    const mlc_dataset *rows = run->task->train.dataset;
    mlc_error error;
    mlc_status status = MLC_OK;
    if (run->start) {
        place_at_start(model, run);
        for (int64_t epoch = 0; epoch < run->epochs; epoch++) {
            status = mlc_model_partial_fit(model, rows, &error);
            if (status != MLC_OK || mlc_model_stop(model) == MLC_STOP_CANCELLED)
                break;
        }
    } else {
        status = mlc_model_fit(model, rows, NULL, &error);
    }
    if (status != MLC_OK && status != MLC_ERROR_DIVERGED)
        die("%s on %s: %s", run->how->name, run->task->kind, error.message);
}

static double training_loss(const mlc_model *model, const trial *run) {
    double loss = 0;
    mlc_error error;
    const mlc_status status = mlc_model_loss(model, run->task->train.dataset, &loss, &error);
    /* The rows are finite, so a fault in the data is a loss that overflows. */
    if (status != MLC_OK && status != MLC_ERROR_DATA)
        die("%s", error.message);
    return status == MLC_OK ? loss : INFINITY;
}

double trial_first_loss(const trial *run) {
    mlc_model *model = new_model(run, false);
    place_at_start(model, run);
    const double loss = training_loss(model, run);
    mlc_model_free(model);
    return loss;
}

timing trial_time(const trial *run) {
    const double started = report_now();
    mlc_model *model = new_model(run, false);
    fit(model, run);
    const timing result = {
        .seconds = report_now() - started,
        .epochs = run->start ? (double)run->epochs : mlc_model_report_number(model, "epochs"),
        .loss = mlc_model_stop(model) == MLC_STOP_DIVERGED ? INFINITY
                                                           : mlc_model_report_number(model, "loss"),
    };
    mlc_model_free(model);
    return result;
}

typedef struct {
    const mlc_model *model;
    watcher watch;
    void *user;
    int64_t updates;
} relay;

static int pass_on(const mlc_progress *progress, void *user) {
    relay *to = user;
    if (progress->updates == to->updates) /* the end of an epoch may repeat its last update */
        return 0;
    to->updates = progress->updates;
    return !to->watch(to->model, to->updates, to->user);
}

mlc_model *trial_watch(const trial *run, watcher watch, void *user) {
    mlc_model *model = new_model(run, true);
    place_at_start(model, run);
    relay to = {model, watch, user, 0};
    watch(model, 0, user);
    MUST(mlc_model_set_callback(model, pass_on, &to, &error));
    fit(model, run);
    MUST(mlc_model_set_callback(model, NULL, NULL, &error));
    return model;
}

typedef struct {
    const trial *run;
    curve points;
    int64_t updates;
} tracer;

static void add_point(tracer *trace, const mlc_model *model) {
    curve *points = &trace->points;
    const double loss = training_loss(model, trace->run);
    points->updates[points->count] = (double)trace->updates;
    points->loss[points->count++] = loss;
    points->diverged = has_diverged(loss, points->loss[0]);
}

static bool trace_update(const mlc_model *model, int64_t updates, void *user) {
    tracer *trace = user;
    const size_t count = trace->points.count;
    trace->updates = updates;
    if (count == 0 || (count + 1 < MAX_POINTS &&
                       (double)updates >= point_spacing * trace->points.updates[count - 1]))
        add_point(trace, model);
    return !trace->points.diverged;
}

curve trial_trace(const trial *run) {
    tracer trace = {.run = run};
    curve *points = &trace.points;
    mlc_model *model = trial_watch(run, trace_update, &trace);
    if (points->updates[points->count - 1] < (double)trace.updates)
        add_point(&trace, model);
    points->diverged |= mlc_model_stop(model) == MLC_STOP_DIVERGED;
    points->test_score = points->diverged ? NAN : model_score(model, &run->task->test);
    mlc_model_free(model);
    return *points;
}
