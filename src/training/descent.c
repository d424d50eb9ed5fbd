/* The one descent loop. Batch, mini-batch and stochastic descent differ in batch_size alone. */
#include "base/pacer.h"
#include "training/monitor.h"

#include <math.h>
#include <string.h>

/* With epochs=auto a fit may run for this many epochs or updates, whichever is longer, and it has
 * converged when this many epochs or updates bring no gain. */
enum { AUTO_EPOCHS = 200, AUTO_UPDATES = 20000, IDLE_EPOCHS = 10, AUTO_IDLE_UPDATES = 1000 };
static const double auto_tolerance = 1e-4;

/* A finite loss has diverged too, once it is `runaway` times that of the starting weights, or if a
 * fit would end at `ruined` times it. */
static const double runaway = 1e8, ruined = 100;

/* A rate that follows from the curvature is the fastest that is safe, and so a noisy one. When the
 * loss stops falling, or the run is about to end, it cools to this share in COOLING_UPDATES.
 * A fit that made all its gains early neither waits nor cools for so long. */
enum { COOLING_UPDATES = 1000 };
static const double coolest = 1.0 / 64;
static const double calm = 0.05; /* how far a quiet loss strays above its lowest */

/* The multiplications between two calls of the callback, and in a stint of the pacer. Steps so
 * large that a stint has fewer than FEWEST_PACED of them always repay their threads. */
enum { PROGRESS_COST = 1000000000, STINT_COST = 100000000, FEWEST_PACED = 16 };

typedef struct {
    const mlc_fit *fit;
    mlc_monitor monitor;
    mlc_pacer pacer;
    size_t batch_size, per_epoch, progress_every;
    mlc_penalty penalty;
    void *start, *checkpoint;       /* the values as this call and this epoch began */
    double loss_sum, penalty_value; /* over this epoch's rows so far, and as it began */
    bool is_first_call;
    double lowest_loss, idle_peak, tolerance; /* the second is the highest loss since the first */
    int64_t idle_epochs, most_idle_epochs, cooling_epochs, last_epoch;
    bool is_idle, follows_curvature;
} descent;

static int64_t epochs_for(size_t updates, size_t per_epoch, int64_t at_least) {
    return (int64_t)mlc_max(mlc_divide_up(updates, per_epoch), (size_t)at_least);
}

/* Batches do not cross from one chunk to the next, unless there is only one batch. */
static size_t count_batches(const mlc_rows *rows, size_t batch_size) {
    size_t count = 0;
    for (mlc_rows *chunk = NULL; batch_size < rows->count && mlc_rows_next(rows, &chunk);)
        count += mlc_divide_up(chunk->count, batch_size);
    return mlc_max(count, 1);
}

/* Momentum lengthens steps about tenfold. Partial fits have no end at which to calm down, so they
 * keep the noise low throughout: it adds rate * curvature / (2 * batch_size) of the loss. */
static double rate_for_curvature(const descent *self) {
    const mlc_learner *learner = self->fit->learner;
    const mlc_rule *rule = learner->stepper.rule;
    if (rule->normalizes)
        return 10 * rule->learning_rate / sqrt(learner->curvature);
    const double share = self->fit->is_partial ? fmin(0.5, (double)self->batch_size / 32) : 1;
    return share * (rule->is_plain ? 1 : 0.1) / learner->curvature;
}

static void set_rate(descent *self) {
    const mlc_fit *fit = self->fit;
    mlc_learner *learner = fit->learner;
    mlc_update *update = &learner->stepper.update;
    const double unit =
        learner->stepper.rule->normalizes ? learner->rate_unit : learner->plain_rate_unit;
    if (update->rate_is_auto && unit > 0)
        update->learning_rate *= unit;
    self->follows_curvature = update->rate_is_auto && learner->curvature > 0;
    if (!self->follows_curvature)
        return;
    update->learning_rate = rate_for_curvature(self);
    if (fit->is_partial || !mlc_text_is(update->schedule, "constant"))
        return;
    /* Cooling takes at most a quarter of the run, unless one epoch is enough for it. */
    const int64_t wanted = epochs_for(COOLING_UPDATES, self->per_epoch, 1);
    self->cooling_epochs =
        wanted == 1 || wanted < self->last_epoch / 4 ? wanted : self->last_epoch / 4;
    self->most_idle_epochs = epochs_for(AUTO_IDLE_UPDATES, self->per_epoch, 1);
}

static void set_pace(descent *self) {
    const mlc_fit *fit = self->fit;
    const int64_t every = fit->training->progress_every;
    const size_t cost = mlc_engine_step_cost(fit->engine, self->penalty), stint = STINT_COST / cost;
    self->pacer.stint = mlc_engine_width(fit->engine) > 1 && stint >= FEWEST_PACED ? stint : 0;
    self->progress_every = every != MLC_WORD ? (size_t)every : 1 + PROGRESS_COST / cost;
}

static mlc_status begin(descent *self, const mlc_fit *fit, mlc_error *error) {
    const mlc_training *training = fit->training;
    mlc_learner *learner = fit->learner;
    const mlc_graph *graph = &learner->graph;
    const size_t batch_size = mlc_batch_size(training, fit->rows->count);
    const size_t per_epoch = count_batches(fit->rows, batch_size);
    const bool automatic = training->epochs == MLC_WORD;
    const int64_t epochs = fit->is_partial ? 1
                           : automatic     ? epochs_for(AUTO_UPDATES, per_epoch, AUTO_EPOCHS)
                                           : training->epochs;
    *self = (descent){
        .fit = fit,
        .batch_size = batch_size,
        .per_epoch = per_epoch,
        .checkpoint = mlc_take(fit->arena, graph->size, mlc_real_size(graph->precision)),
        .last_epoch = epochs,
        .is_first_call = learner->epochs == 0,
        .lowest_loss = INFINITY,
        .tolerance = training->tolerance != MLC_WORD ? training->tolerance
                     : automatic                     ? auto_tolerance
                                                     : 0,
        .most_idle_epochs =
            automatic ? epochs_for(AUTO_IDLE_UPDATES, per_epoch, IDLE_EPOCHS) : IDLE_EPOCHS,
    };
    self->start = epochs == 1 ? self->checkpoint
                              : mlc_take_copy(fit->arena, graph->values, graph->size,
                                              mlc_real_size(graph->precision));
    if (fit->arena->failed)
        return MLC_OUT_OF_MEMORY(error, "a copy of the weights");
    MLC_TRY(mlc_monitor_begin(&self->monitor, fit, epochs, automatic ? self->most_idle_epochs : 0,
                              error));
    MLC_TRY(mlc_stepper_configure(&learner->stepper, &training->update, graph->trained,
                                  graph->precision, error));

    set_rate(self);
    learner->stepper.horizon = mlc_product((size_t)epochs, per_epoch);
    learner->weight_seen += fit->rows->total_weight;
    self->penalty = mlc_training_penalty(training, graph, learner->weight_seen, fit->is_partial);
    set_pace(self);
    return MLC_OK;
}

/* An epoch ends early if the loss stops being finite, or the callback cancels. */
static bool goes_on(const descent *self) {
    return isfinite(self->loss_sum) && !self->fit->report->stop;
}

/* The factor on the rate after each of this epoch's updates. */
static double cooling_factor(const descent *self) {
    if (self->last_epoch - self->monitor.progress.epoch >= self->cooling_epochs)
        return 1;
    return pow(coolest, 1 / ((double)self->cooling_epochs * (double)self->per_epoch));
}

/* A rate that follows the curvature is safe for a whole batch. A short one takes its share of the
 * step, so that its rows count no more than the others. */
static double step_share(const descent *self, size_t count) {
    return self->follows_curvature ? (double)count / (double)self->batch_size : 1;
}

static void run_batches(descent *self, const mlc_rows *chunk) {
    const mlc_fit *fit = self->fit;
    mlc_learner *learner = fit->learner;
    mlc_progress *progress = &self->monitor.progress;
    mlc_batch batch = {.rows = chunk,
                       .mean_weight = fit->rows->total_weight / (double)fit->rows->count,
                       .seed = (uint64_t)fit->training->seed};
    const double cooling = cooling_factor(self);
    /* The pauses come whether or not anyone watches, because they change the rounding. */
    size_t until_pause = self->progress_every - learner->batches % self->progress_every;
    for (; batch.first < chunk->count && goes_on(self); batch.first += batch.count) {
        batch.count = mlc_min(self->batch_size, chunk->count - batch.first);
        const bool is_shown = --until_pause == 0;
        if (is_shown)
            until_pause = self->progress_every;
        batch.is_followed = batch.first + batch.count < chunk->count && !is_shown;
        const double rate = learner->stepper.update.learning_rate;
        learner->stepper.update.learning_rate *= step_share(self, batch.count);
        self->loss_sum +=
            (double)batch.count * mlc_engine_descend(fit->engine, batch, self->penalty);
        learner->stepper.update.learning_rate = rate * cooling;
        mlc_pacer_step(&self->pacer);
        const bool is_first = learner->epochs == 1 && progress->rows_done == 0;
        progress->rows_done += (int64_t)batch.count;
        progress->updates = (int64_t)learner->batches;
        progress->loss = self->loss_sum / (double)progress->rows_done + self->penalty_value;
        if (is_first)
            learner->starting_loss = progress->loss;
        progress->learning_rate = learner->stepper.step.learning_rate;
        if (is_shown && progress->rows_done < progress->rows && isfinite(self->loss_sum))
            mlc_monitor_notify(&self->monitor);
    }
}

static mlc_status run_epoch(descent *self, mlc_error *error) {
    const mlc_fit *fit = self->fit;
    mlc_learner *learner = fit->learner;
    mlc_random order =
        mlc_random_stream((uint64_t)fit->training->seed, MLC_FOR_ORDER, learner->epochs++);
    self->monitor.progress.epoch++;
    self->monitor.progress.rows_done = 0;
    self->loss_sum = 0;
    self->penalty_value =
        mlc_penalty_value(self->penalty, learner->graph.values, learner->graph.precision);
    if (self->batch_size == fit->rows->count) {
        run_batches(self, fit->rows);
        return mlc_rows_status(fit->rows, error);
    }
    for (mlc_rows *chunk = NULL; goes_on(self) && mlc_rows_next(fit->rows, &chunk);) {
        if (fit->training->shuffle)
            MLC_TRY(mlc_rows_shuffle(chunk, &order, mlc_rows_arena(fit->rows, fit->arena), error));
        run_batches(self, chunk);
    }
    return mlc_rows_status(fit->rows, error);
}

static double objective(const descent *self) {
    return mlc_engine_objective(self->fit->engine, self->fit->rows, self->penalty);
}

static void swap_with_start(const descent *self) {
    const mlc_graph *graph = &self->fit->learner->graph;
    char *values = graph->values, *start = self->start;
    for (size_t i = 0; i < mlc_graph_bytes(graph); i++) {
        const char byte = values[i];
        values[i] = start[i];
        start[i] = byte;
    }
}

/* The starting loss is at first that of one batch, and later calls may bring unlike rows. So a
 * suspicion is checked on all these rows, against the weights with which this call began. */
static bool has_grown(const descent *self, double factor, double floor) {
    double *starting_loss = &self->fit->learner->starting_loss;
    if (self->monitor.progress.loss <= factor * fmax(floor, *starting_loss))
        return false;
    swap_with_start(self);
    const double before = objective(self);
    swap_with_start(self);
    const double now = objective(self);
    if (self->is_first_call || now <= 2 * before)
        *starting_loss = before;
    return !(now <= factor * fmax(floor, *starting_loss));
}

static bool has_diverged(const descent *self) {
    const mlc_graph *graph = &self->fit->learner->graph;
    return !isfinite(self->monitor.progress.loss) ||
           mlc_loops_for(graph->precision)->find_nonfinite(graph->values, graph->size) <
               graph->size ||
           has_grown(self, runaway, 1);
}

/* For a fit that cools: `most`, or half of the epochs up to the last gain if that is less. But
 * noise can hide slow gains, so the loss must have been calm since then. */
static int64_t in_proportion(const descent *self, int64_t most) {
    const int64_t half = (self->monitor.progress.epoch - self->idle_epochs) / 2;
    const int64_t enough = half > IDLE_EPOCHS ? half : IDLE_EPOCHS;
    const bool is_calm = self->idle_peak <= (1 + calm) * self->lowest_loss;
    return self->cooling_epochs && is_calm && enough < most ? enough : most;
}

static bool has_converged(descent *self) {
    const double loss = self->monitor.progress.loss;
    if (loss < self->lowest_loss * (1 - self->tolerance) || self->monitor.progress.epoch == 1) {
        self->lowest_loss = self->idle_peak = loss;
        self->idle_epochs = 0;
        return false;
    }
    self->idle_epochs++;
    self->idle_peak = fmax(self->idle_peak, loss);
    return self->tolerance > 0 && self->idle_epochs >= in_proportion(self, self->most_idle_epochs);
}

static mlc_stop decide(descent *self) {
    const int64_t epoch = self->monitor.progress.epoch;
    if (!self->is_idle && has_converged(self)) {
        self->is_idle = true;
        if (self->last_epoch - epoch > self->cooling_epochs) {
            self->cooling_epochs = in_proportion(self, self->cooling_epochs);
            self->last_epoch = epoch + self->cooling_epochs;
        }
    }
    if (epoch < self->last_epoch)
        return MLC_STOP_NONE;
    return self->is_idle ? MLC_STOP_CONVERGED : MLC_STOP_OUT_OF_EPOCHS;
}

static mlc_status give_up(const descent *self, mlc_error *error) {
    mlc_learner *learner = self->fit->learner;
    memcpy(learner->graph.values, self->checkpoint, mlc_graph_bytes(&learner->graph));
    mlc_stepper_restart(&learner->stepper);
    self->fit->report->stop = MLC_STOP_DIVERGED;
    return MLC_FAIL(error, MLC_ERROR_DIVERGED,
                    "training diverged in epoch %lld: lower learning_rate=%g, standardize the "
                    "columns, or set clip_norm",
                    (long long)self->monitor.progress.epoch, learner->stepper.update.learning_rate);
}

static mlc_status run(descent *self, mlc_error *error) {
    const mlc_fit *fit = self->fit;
    mlc_stop *stop = &fit->report->stop;
    while (!*stop) {
        memcpy(self->checkpoint, fit->learner->graph.values, mlc_graph_bytes(&fit->learner->graph));
        MLC_TRY(run_epoch(self, error));
        if (has_diverged(self))
            return give_up(self, error);
        if (!*stop)
            MLC_TRY(mlc_monitor_end_epoch(&self->monitor, error));
        if (!*stop)
            *stop = decide(self);
    }
    const bool is_final =
        !fit->is_partial && !self->monitor.patience && *stop != MLC_STOP_CANCELLED;
    return is_final && has_grown(self, ruined, 0) ? give_up(self, error) : MLC_OK;
}

mlc_status mlc_descend(const mlc_fit *fit, mlc_error *error) {
    descent self;
    MLC_TRY(begin(&self, fit, error));
    const mlc_status status = run(&self, error);
    mlc_pacer_end(&self.pacer);
    mlc_monitor_end(&self.monitor);
    return status;
}
