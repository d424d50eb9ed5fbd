/* Checks where descent on a single dense layer has ended. A rate that is safe for the widest column
 * may leave the others unlearnt, and from within descent that looks like convergence. */
#include "kernels/blas.h"
#include "optimizer/search.h"
#include "training/training.h"

#include <string.h>

enum { PROBING_ITERATIONS = 20 };

/* An answer is poor if its loss could fall by this share. */
static const double poor_share = 0.05;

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

mlc_status mlc_refuse_a_stall(const mlc_fit *fit, double negligible, mlc_error *error) {
    const mlc_training *training = fit->training;
    if (training->method != MLC_BY_DESCENT || !training->update.rate_is_auto ||
        training->epochs != MLC_WORD || fit->is_partial || fit->report->stop == MLC_STOP_CANCELLED)
        return MLC_OK;
    double loss = 0, within_reach = 0;
    MLC_TRY(probe_in_order(&loss, &within_reach, *fit, error));
    if (!(loss - within_reach > poor_share * loss + negligible))
        return MLC_OK;
    fit->report->stop = MLC_STOP_DIVERGED;
    return MLC_FAIL(error, MLC_ERROR_DIVERGED,
                    "training stalled at a loss of %.3g, though %.3g is within reach: "
                    "learning_rate=auto cannot suit all the columns; standardize them, or use "
                    "optimizer=lbfgs",
                    loss, within_reach);
}
