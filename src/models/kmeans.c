/* k-means: the best of some runs of Lloyd's algorithm, or one step for each partial fit. */
#include "kernels/blas.h"
#include "layers/centres.h"
#include "models/kind.h"
#include "models/kmeans/clustering.h"

enum { PLUS_PLUS, RANDOM, GIVEN };

/* restarts=auto makes as many runs as keep rows * clusters * padded columns * runs within this. */
enum { RESTART_BUDGET = 200000, MOST_RESTARTS = 10 };

typedef struct {
    mlc_centres_settings head;
    int64_t restarts;
    int init;
} settings;

static const mlc_option options[] = {
    MLC_OWN(INTEGER, mlc_centres_settings, clusters, "8", "[1, 1e6]", "The number of centres."),
    MLC_OWN(INTEGER, settings, restarts, "auto", "[1, 1e6] auto",
            "The runs from different starts, of which the best is kept; auto is 1, or up to 10 on "
            "very small data."),
    MLC_OWN(CHOICE, settings, init, "plus_plus", "plus_plus random given",
            "The first centres: by greedy k-means++, random rows, or those that the model has."),
    MLC_INTEGER(mlc_training, epochs, "300", "[1, 1e12]", "The most epochs in each run."),
    MLC_NUMBER(mlc_training, tolerance, "1e-6", "[0, inf)",
               "A run ends when an epoch lowers the inertia by no more than this share."),
    {0},
};

static const settings *settings_of(const mlc_training *training) {
    return (const settings *)&training->own;
}

static mlc_status settle(mlc_training *training, const mlc_loss *loss, mlc_error *error) {
    (void)loss;
    if (settings_of(training)->init == GIVEN && settings_of(training)->restarts > 1)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "option restarts has no effect with init=given");
    return MLC_OK;
}

static bool has_centres(const mlc_learner *learner) {
    return learner && (learner->state_was_given || learner->stores[MLC_STATISTICS].count);
}

static mlc_status copy_given(const mlc_clustering *self, mlc_error *error) {
    const mlc_centres *centres = &self->centres;
    if (!has_centres(self->fit->previous))
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "init=given, but the model has no centres yet: call mlc_model_build and "
                        "mlc_model_set_tensor first");
    const mlc_graph *graph = &self->fit->previous->graph;
    const mlc_tensor *given = &mlc_graph_last(graph)->tensors[0];
    if (given->rows != centres->count || given->columns != centres->width)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "init=given, but the model's centres are [%zu, %zu] and this fit needs "
                        "[%zu, %zu]",
                        given->rows, given->columns, centres->count, centres->width);
    mlc_block_convert(centres->values, self->precision,
                      (mlc_block){graph->values, given->padded_columns}, graph->precision,
                      given->rows, given->columns);
    return MLC_OK;
}

static mlc_status start(mlc_clustering *self, size_t run, mlc_error *error) {
    const mlc_training *training = self->fit->training;
    const int init = settings_of(training)->init;
    if (init == GIVEN)
        return copy_given(self, error);
    return mlc_clustering_seed(self, init == PLUS_PLUS,
                               mlc_random_stream((uint64_t)training->seed, MLC_FOR_WEIGHTS, run),
                               error);
}

/* The statistics are the clusters' weights and then their offsets, which hold what the centres
 * have lost to rounding. */
static mlc_store_plan plan_statistics(const mlc_learner *learner) {
    const mlc_tensor *centres = &mlc_graph_last(&learner->graph)->tensors[0];
    const size_t clusters = centres->rows, stride = centres->padded_columns;
    mlc_store_plan plan = {
        {mlc_tensor_vector("weights", MLC_STATE, clusters, 0),
         mlc_tensor_view("offsets", clusters, centres->columns, stride, clusters)},
        clusters * (1 + stride)};
    plan.tensors[0].is_a_square = true;
    return plan;
}

static mlc_status make_statistics(const mlc_clustering *self, mlc_error *error) {
    mlc_learner *learner = self->fit->learner;
    return mlc_store_make(&learner->stores[MLC_STATISTICS], plan_statistics(learner).count, error);
}

static size_t count_runs(const mlc_clustering *self) {
    const settings *own = settings_of(self->fit->training);
    if (own->restarts != MLC_WORD)
        return (size_t)own->restarts;
    if (own->init == GIVEN || self->centres.count == 1)
        return 1;
    const size_t work = mlc_product(self->fit->rows->count, self->fit->learner->graph.size);
    return mlc_clamp(RESTART_BUDGET / work, 1, MOST_RESTARTS);
}

/* Leaves the best run's centres in `centres`, and its report in `best`. */
static mlc_status find_best(mlc_clustering *self, void *centres, mlc_report *best,
                            mlc_error *error) {
    mlc_learner *learner = self->fit->learner;
    mlc_report *report = self->fit->report;
    for (size_t run = 0; run < count_runs(self) && best->stop != MLC_STOP_CANCELLED; run++) {
        MLC_TRY(start(self, run, error));
        MLC_TRY(mlc_clustering_descend(self, error));
        if (report->stop == MLC_STOP_CANCELLED)
            best->stop = MLC_STOP_CANCELLED;
        /* Runs that reach the same clusters differ by rounding, which should not choose. */
        if (!run || self->inertia < (1 - 1e-6) * mlc_report_get(best, "inertia")) {
            const mlc_report worse = *best;
            *best = *report;
            *report = worse;
            memcpy(centres, learner->graph.values, mlc_graph_bytes(&learner->graph));
            memcpy(learner->stores[MLC_STATISTICS].values, self->weights,
                   self->centres.count * sizeof(double));
        }
        mlc_report_free(report);
        mlc_report_set(best, "restarts", (double)run + 1);
    }
    return MLC_OK;
}

static mlc_status fit_afresh(mlc_clustering *self, mlc_error *error) {
    const mlc_graph *graph = &self->fit->learner->graph;
    MLC_TRY(mlc_clustering_check_rows(self, error));
    MLC_TRY(make_statistics(self, error));
    void *centres = mlc_take(self->fit->arena, mlc_graph_bytes(graph), 1);
    if (!centres)
        return MLC_OUT_OF_MEMORY(error, "the best centres");
    mlc_report best = {0};
    const mlc_status status = find_best(self, centres, &best, error);
    mlc_report_free(self->fit->report);
    *self->fit->report = best;
    memcpy(graph->values, centres, mlc_graph_bytes(graph));
    return status;
}

static mlc_status prepare_to_go_on(mlc_clustering *self, mlc_error *error) {
    const mlc_learner *learner = self->fit->learner;
    const settings *own = settings_of(self->fit->training);
    if (own->restarts > 1 && !has_centres(learner))
        return MLC_FAIL(error, MLC_ERROR_OPTION, "option restarts has no effect in a partial fit");
    if ((size_t)own->head.clusters != self->centres.count)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "clusters=%lld, but a partial fit goes on from the model's %zu centres",
                        (long long)own->head.clusters, self->centres.count);
    if (!has_centres(learner)) {
        MLC_TRY(mlc_clustering_check_rows(self, error));
        MLC_TRY(start(self, 0, error));
    }
    return learner->stores[MLC_STATISTICS].count ? MLC_OK : make_statistics(self, error);
}

/* Mini-batch k-means (Sculley, 2010): a centre is the mean of all the rows that it was given. */
static mlc_status go_on(mlc_clustering *self, mlc_error *error) {
    const mlc_fit *fit = self->fit;
    mlc_monitor monitor;
    MLC_TRY(prepare_to_go_on(self, error));
    MLC_TRY(mlc_monitor_begin(&monitor, fit, 1, 0, error));
    MLC_TRY(mlc_clustering_assign(self, true, error));
    mlc_report_set(fit->report, "inertia", self->inertia);
    monitor.progress.loss = self->inertia / fit->rows->total_weight;

    const mlc_loops *loops = mlc_loops_for(MLC_FLOAT64);
    const size_t clusters = self->centres.count, size = clusters * self->centres.values.stride;
    double *weights = fit->learner->stores[MLC_STATISTICS].values, *offsets = weights + clusters;
    loops->add(weights, self->weights, 1, clusters);
    loops->add(offsets, self->offsets, 1, size);
    self->weights = weights;
    self->offsets = offsets;
    self->loops->move(self);

    fit->report->stop = MLC_STOP_OUT_OF_EPOCHS;
    monitor.progress.epoch = 1;
    monitor.progress.rows_done = monitor.progress.rows;
    monitor.progress.updates = (int64_t)++fit->learner->batches;
    MLC_TRY(mlc_monitor_end_epoch(&monitor, error));
    mlc_monitor_end(&monitor);
    return MLC_OK;
}

static mlc_status solve(const mlc_fit *fit, mlc_error *error) {
    mlc_clustering self;
    MLC_TRY(mlc_clustering_plan(&self, fit, error));
    MLC_TRY(mlc_blas_reserve(self.lane_count, error));
    const mlc_status status = fit->is_partial ? go_on(&self, error) : fit_afresh(&self, error);
    mlc_blas_release(self.lane_count);
    return status;
}

static const mlc_solver lloyd = {
    .component = {.name = "kmeans"},
    .goes_on = true,
    .finds_bad_values = true,
    .solve = solve,
};

const mlc_kind mlc_kind_kmeans = {
    .component = {"kmeans", "Clusters rows about the centres that they are nearest to.", options},
    .defaults = "precision=float64",
    .head = "centres",
    .loss = "distance",
    .method = &lloyd,
    .settle = settle,
    .plan_statistics = plan_statistics,
};
