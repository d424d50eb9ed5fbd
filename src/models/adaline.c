/* Adaline (Widrow and Hoff, 1960): descent on half the squared distance of the score from -1 or 1,
 * and for more than two classes on that of each against the rest. */
#include "kernels/blas.h"
#include "layers/reader.h"
#include "models/kind.h"
#include "optimizer/search.h"

#include <math.h>
#include <string.h>

static const mlc_option options[] = {MLC_INTERCEPT_OPTION, MLC_CLASS_WEIGHT_OPTION, {0}};

enum { BLOCK_SIZE = 4096, PROBING_ITERATIONS = 20 };

/* An answer is poor if its loss could fall by `poor_share` of itself plus `poor_gap` for each
 * output, whose loss is 1/2 when the weights are zeros. */
static const double poor_share = 0.05, poor_gap = 0.005;

static double sparse_squares(const mlc_sparse *x, size_t row) {
    const mlc_range entries = mlc_sparse_row(x, row);
    double sum = 0;
    for (size_t k = entries.begin; k < entries.end; k++)
        sum += mlc_sparse_value(x, k) * mlc_sparse_value(x, k);
    return sum;
}

/* A row curves the loss by its weight times |x|^2 + 1. A batch curves it by no more than about the
 * mean of that, plus the share of the batch that the largest row has. */
static mlc_status measure_curvature(const mlc_fit *fit, mlc_error *error) {
    const mlc_rows *rows = fit->rows;
    const mlc_pipeline *inputs = &fit->learner->inputs;
    if (!fit->training->update.rate_is_auto)
        return MLC_OK;
    const bool sparse = mlc_rows_stay_sparse(rows, inputs);
    const size_t step = mlc_clamp(BLOCK_SIZE / inputs->width, 1, rows->count);
    const mlc_reader reader = mlc_reader_plan(inputs, sparse ? 0 : step, MLC_FLOAT64, fit->arena);
    if (fit->arena->failed)
        return MLC_OUT_OF_MEMORY(error, "measuring the rows");

    const mlc_loops *loops = mlc_loops_for(MLC_FLOAT64);
    double sum = 0, largest = 0;
    for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);)
        for (size_t first = 0; first < chunk->count; first += step) {
            const size_t count = mlc_min(step, chunk->count - first);
            const mlc_block x =
                sparse ? reader.room : mlc_reader_read(&reader, chunk, first, count);
            for (size_t i = 0; i < count; i++) {
                const size_t row = mlc_rows_at(chunk, first + i);
                const double *values = sparse ? NULL : (const double *)x.data + i * x.stride;
                const double squares = sparse ? sparse_squares(&chunk->data->x.sparse, row)
                                              : loops->dot(values, values, 1, inputs->width);
                const double own =
                    mlc_rows_weight(chunk, row) * (squares + fit->training->intercept);
                sum += own;
                largest = own > largest ? own : largest;
            }
        }
    const double batches = (double)rows->count / (double)mlc_batch_size(fit->training, rows->count);
    fit->learner->curvature = (sum + batches * largest + fit->training->l2) / rows->total_weight;
    MLC_TRY(mlc_rows_status(rows, error));
    return isfinite(fit->learner->curvature)
               ? MLC_OK
               : MLC_FAIL(error, MLC_ERROR_DATA,
                          "the rows' squares overflow, so no learning_rate suits them; "
                          "standardize the columns");
}

static double judged_loss(const mlc_fit *fit) {
    const mlc_penalty penalty =
        mlc_training_penalty(fit->training, &fit->learner->graph, fit->rows->total_weight, false);
    return fit->validation ? mlc_engine_loss(fit->judge, fit->validation)
                           : mlc_engine_objective(fit->engine, fit->rows, penalty);
}

/* Takes the loss before and after some steps of L-BFGS, whose progress does not depend on the
 * columns' units. The weights stay as they are. */
static mlc_status probe(double *before, double *after, mlc_fit trial, mlc_error *error) {
    const mlc_graph *graph = &trial.learner->graph;
    mlc_training training = *trial.training;
    training.epochs = PROBING_ITERATIONS;
    training.tolerance = 1e-3;
    MLC_TRY(mlc_options_read(&(mlc_options){0}, mlc_lbfgs.options, &training.lbfgs, error));
    const void *kept = mlc_take_copy(trial.arena, graph->values, mlc_graph_bytes(graph), 1);
    if (!kept)
        return MLC_OUT_OF_MEMORY(error, "a copy of the weights");

    const mlc_fit judged = trial;
    mlc_report report = {0};
    trial.training = &training, trial.report = &report;
    trial.validation = NULL, trial.callback = NULL;
    *before = judged_loss(&judged);
    const mlc_status status = mlc_fit_by_lbfgs(&trial, true, error);
    *after = judged.validation ? judged_loss(&judged) : mlc_report_get(&report, "loss");
    mlc_report_free(&report);
    memcpy(graph->values, kept, mlc_graph_bytes(graph));
    return status;
}

/* Whole passes are much quicker in large blocks, and with the rows in their own order. */
static mlc_status probe_in_order(double *before, double *after, mlc_fit trial, mlc_error *error) {
    mlc_rows rows = *trial.rows;
    if (!rows.stream && rows.count == rows.data->count)
        rows.index = rows.data->index;
    trial.rows = &rows;
    MLC_TRY(mlc_engine_new(&trial.engine, trial.learner, MLC_TO_TRAIN,
                           mlc_load_of(&rows, rows.count), (size_t)trial.training->threads, error));
    mlc_status status = mlc_blas_reserve(mlc_engine_width(trial.engine), error);
    if (!status) {
        status = probe(before, after, trial, error);
        mlc_blas_release(mlc_engine_width(trial.engine));
    }
    mlc_engine_free(trial.engine);
    return status;
}

/* A rate that is safe for the widest column may leave the others unlearnt, and from within descent
 * that looks like convergence. */
static mlc_status refuse_a_stall(const mlc_fit *fit, mlc_error *error) {
    const mlc_training *training = fit->training;
    if (training->method != MLC_BY_DESCENT || !training->update.rate_is_auto ||
        training->epochs != MLC_WORD || fit->is_partial || fit->report->stop == MLC_STOP_CANCELLED)
        return MLC_OK;
    const double outputs = (double)mlc_graph_outputs(&fit->learner->graph);
    double loss = 0, within_reach = 0;
    MLC_TRY(probe_in_order(&loss, &within_reach, *fit, error));
    if (!(loss - within_reach > poor_share * loss + poor_gap * outputs))
        return MLC_OK;
    fit->report->stop = MLC_STOP_DIVERGED;
    return MLC_FAIL(error, MLC_ERROR_DIVERGED,
                    "training stalled at a loss of %.3g, though %.3g is within reach: "
                    "learning_rate=auto cannot suit all the columns; standardize them, or use "
                    "optimizer=lbfgs",
                    loss, within_reach);
}

const mlc_kind mlc_kind_adaline = {
    .component = {"adaline", "Least squares on targets of -1 and 1, trained by descent.", options},
    .defaults = "optimizer=sgd precision=float64 init=zeros",
    .loss = "adaline",
    .classifies = true,
    .prime = measure_curvature,
    .review = refuse_a_stall,
};
