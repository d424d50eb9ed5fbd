/* Fits a learner by L-BFGS, which sees the flat parameters as a float64 vector v.
 *
 * When whitening, a dense layer's weights are w_ij = scale_i v_ij and its bias is
 * b_j = v_j - sum_i mean_i w_ij. That is the same objective, in far better conditioned coordinates.
 */
#include "optimizer/search.h"
#include "training/monitor.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { AUTO_ITERATIONS = 1000 };

typedef struct {
    const mlc_fit *fit;
    const mlc_graph *graph;
    mlc_monitor monitor;
    mlc_penalty penalty;
    double *mean, *scale; /* [inputs] when whitening, else NULL */
    double *plain;        /* the parameters in float64 */
    mlc_status status;
    mlc_error *error;
} problem;

typedef enum { TO_PARAMETERS, FROM_PARAMETERS, FROM_GRADIENT } mapping;

static void whiten(const problem *self, double *v, mapping map) {
    if (!self->scale)
        return;
    const mlc_layer *layer = mlc_graph_last(self->graph);
    const mlc_tensor *weights = &layer->tensors[0];
    for (size_t j = 0; j < weights->columns; j++) {
        const mlc_panel panel = mlc_tensor_panel(weights, j);
        double no_bias = 0,
               *bias = layer->tensor_count > 1 ? v + layer->tensors[1].offset + j : &no_bias;
        for (size_t i = 0; i < weights->rows; i++) {
            double *w = v + panel.offset + i * panel.width + j - panel.first;
            if (map == TO_PARAMETERS) {
                *w *= self->scale[i];
                *bias -= self->mean[i] * *w;
            } else if (map == FROM_PARAMETERS) {
                *bias += self->mean[i] * *w;
                *w /= self->scale[i];
            } else {
                *w = self->scale[i] * (*w - self->mean[i] * *bias);
            }
        }
    }
}

/* The penalty adds to each weight's curvature, where the loss's is at most about the column's mean
 * square. */
static mlc_status prepare_whitening(problem *self, mlc_error *error) {
    const mlc_fit *fit = self->fit;
    const size_t columns = fit->learner->inputs.width;
    MLC_TRY(mlc_pipeline_survey(&self->mean, fit->learner->inputs, fit->rows, MLC_X,
                                (size_t)fit->training->threads, fit->arena, error));
    self->scale = self->mean + columns;
    for (size_t i = 0; i < columns; i++) {
        if (mlc_graph_last(self->graph)->tensor_count == 1) { /* no bias can absorb the mean */
            self->scale[i] = hypot(self->scale[i], self->mean[i]);
            self->mean[i] = 0;
        }
        self->scale[i] = 1 / hypot(self->scale[i], 2 * sqrt(self->penalty.l2));
    }
    return MLC_OK;
}

static void convert(void *target, mlc_precision to, const void *source, mlc_precision from,
                    size_t count) {
    mlc_loops_for(to)->gather((mlc_block){target, 0},
                              &(mlc_gather){source, mlc_real_type(from), 0, 1, NULL, 1, count});
}

static void install(const problem *self, const double *v) {
    memcpy(self->plain, v, self->graph->trained * sizeof *v);
    whiten(self, self->plain, TO_PARAMETERS);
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
    whiten(self, point->gradient, FROM_GRADIENT);
    return true;
}

static mlc_stop observe(void *context, const mlc_point *point) {
    problem *self = context;
    mlc_progress *progress = &self->monitor.progress;
    progress->updates = ++progress->epoch;
    progress->rows_done = progress->rows;
    progress->loss = point->value;
    self->status = mlc_monitor_end_epoch(&self->monitor, self->error);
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
        MLC_TRY(prepare_whitening(&self, error));
    convert(v, MLC_FLOAT64, graph->values, graph->precision, graph->trained);
    whiten(&self, v, FROM_PARAMETERS);

    const mlc_function function = {graph->trained, 16 * (single ? FLT_EPSILON : DBL_EPSILON), &self,
                                   evaluate, observe};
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
