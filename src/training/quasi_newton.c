/* Fits a learner by L-BFGS, which sees its parameters as a float64 vector v, perhaps whitened. */
#include "optimizer/search.h"
#include "training/monitor.h"
#include "training/whitening.h"

#include <float.h>
#include <string.h>

enum { AUTO_ITERATIONS = 1000 };

typedef struct {
    const mlc_fit *fit;
    const mlc_graph *graph;
    mlc_monitor monitor;
    mlc_penalty penalty;
    mlc_whitening whitening; /* or {0} */
    double *plain;           /* the parameters in float64 */
    mlc_status status;
    mlc_error *error;
} problem;

static void whiten(const problem *self, double *v, mlc_mapping mapping) {
    if (!self->whitening.scale)
        return;
    const mlc_layer *layer = mlc_graph_last(self->graph);
    const mlc_tensor *weights = &layer->tensors[0];
    for (size_t j = 0; j < weights->columns; j++) {
        const mlc_panel panel = mlc_tensor_panel(weights, j);
        mlc_whiten(&self->whitening, mapping, v + panel.offset + j - panel.first, panel.width,
                   layer->tensor_count > 1 ? v + layer->tensors[1].offset + j : &(double){0});
    }
}

static void convert(void *target, mlc_precision to, const void *source, mlc_precision from,
                    size_t count) {
    mlc_loops_for(to)->gather((mlc_block){target, 0},
                              &(mlc_gather){source, mlc_real_type(from), 0, 1, NULL, 1, count});
}

static void install(const problem *self, const double *v) {
    memcpy(self->plain, v, self->graph->trained * sizeof *v);
    whiten(self, self->plain, MLC_UNWHITEN);
    convert(self->graph->values, self->graph->precision, self->plain, MLC_FLOAT64,
            self->graph->trained);
}

/* Every evaluation counts as the first batch, so running statistics are those of the last point. */
static double objective_here(const problem *self) {
    return mlc_engine_objective(self->fit->engine, self->fit->rows, self->penalty);
}

static bool evaluate(void *context, mlc_point *point) {
    const problem *self = context;
    install(self, point->x);
    point->value = objective_here(self);
    convert(point->gradient, MLC_FLOAT64, self->fit->engine->lanes[0].gradient,
            self->graph->precision, self->graph->trained);
    whiten(self, point->gradient, MLC_WHITEN_GRADIENT);
    return true;
}

static mlc_stop observe(void *context, const mlc_point *point) {
    problem *self = context;
    self->status = mlc_monitor_end_iteration(&self->monitor, point->value, self->error);
    return self->status ? MLC_STOP_CANCELLED : self->fit->report->stop;
}

mlc_status mlc_fit_by_lbfgs(const mlc_fit *fit, bool whitening, mlc_error *error) {
    const mlc_training *training = fit->training;
    const mlc_graph *graph = &fit->learner->graph;
    const bool single = graph->precision == MLC_FLOAT32;
    const mlc_limits limits = {training->epochs == MLC_WORD ? AUTO_ITERATIONS : training->epochs,
                               training->tolerance != MLC_WORD ? training->tolerance
                               : single                        ? 1e-5
                                                               : 1e-9};
    problem self = {.fit = fit,
                    .graph = graph,
                    .error = error,
                    .penalty =
                        mlc_training_penalty(training, graph, fit->rows->total_weight, false),
                    .plain = mlc_take(fit->arena, graph->trained, sizeof(double))};
    double *v = mlc_take(fit->arena, graph->trained, sizeof *v);
    if (!v)
        return MLC_OUT_OF_MEMORY(error, "a copy of the weights");
    MLC_TRY(mlc_monitor_begin(&self.monitor, fit, limits.iterations, 0, error));
    if (whitening)
        MLC_TRY(mlc_whitening_learn(&self.whitening, fit, error));
    convert(v, MLC_FLOAT64, graph->values, graph->precision, graph->trained);
    whiten(&self, v, MLC_WHITEN);

    const mlc_function function = {.count = graph->trained,
                                   .noise = 16 * (single ? FLT_EPSILON : DBL_EPSILON),
                                   .context = &self,
                                   .evaluate = evaluate,
                                   .observe = observe};
    mlc_minimum minimum = {0};
    const mlc_status status =
        mlc_lbfgs_minimize(&training->lbfgs, &function, limits, v, &minimum, error);
    fit->report->stop = (mlc_stop)minimum.stop;
    install(&self, v);
    MLC_TRY(status);
    if (graph->couples_rows)
        objective_here(&self);
    mlc_report_set(fit->report, "loss", minimum.value);
    mlc_monitor_end(&self.monitor);
    fit->learner->weight_seen = fit->rows->total_weight;
    return self.status;
}
