/* Predicting: values, labels, probabilities, scores and losses. Nothing here writes to the model.
 */
#include "kernels/blas.h"
#include "models/prediction.h"
#include "models/targets.h"

#include <math.h>
#include <string.h>

/* An engine's outputs are turned in pieces of about this many, for the first-level cache. */
enum { PIECE_SIZE = 2048 };

typedef struct {
    mlc_prediction *prediction;
    mlc_tray *trays; /* one for each lane; NULL if the outputs are written as they lie */
    size_t piece_rows;
} sweep;

static void serve_in_pieces(const sweep *self, const mlc_runner *runner, mlc_tray tray) {
    const mlc_graph *graph = runner->graph;
    const mlc_block outputs = mlc_runner_output(runner)->value;
    for (size_t i = 0; i < runner->pass.rows; i += self->piece_rows) {
        const size_t count = mlc_min(self->piece_rows, runner->pass.rows - i);
        mlc_loops_for(graph->precision)
            ->transpose(tray.scores, mlc_block_from(outputs, i, graph->precision), count,
                        mlc_graph_outputs(graph));
        mlc_tray_serve(tray, self->prediction, runner->pass.first_row + i, count);
    }
}

static void visit(void *context, mlc_lane *lane, size_t part) {
    const sweep *self = context;
    mlc_prediction *prediction = self->prediction;
    const mlc_learner *learner = prediction->learner;
    const mlc_runner *runner = &lane->runner;
    size_t *fault = &prediction->faults[part];
    if (!*fault)
        *fault = mlc_runner_find_nonfinite(runner, runner->graph->count - 1) + 1;
    if (!*fault && (!prediction->is_checked || learner->inputs.count))
        *fault = mlc_runner_find_nonfinite(runner, 0) + 1;

    const size_t first = runner->pass.first_row, count = runner->pass.rows;
    const mlc_block outputs = prediction->wish == MLC_LOSSES ? (mlc_block){lane->losses, 1}
                                                             : mlc_runner_output(runner)->value;
    if (self->trays)
        serve_in_pieces(self, runner, self->trays[part]);
    else if (prediction->wish == MLC_VALUES)
        mlc_pipeline_write(mlc_learner_output_scaling(learner), MLC_INVERT, &prediction->output,
                           first, count, outputs, learner->precision, runner->scratch);
    else
        mlc_array_write(&prediction->output, first, count, outputs, learner->precision);
}

/* For a head that finds the classes without writing its outputs. */
static void visit_to_choose(void *context, mlc_lane *lane, size_t part) {
    mlc_prediction *prediction = context;
    const mlc_pass *pass = &lane->runner.pass;
    const mlc_layer *head = mlc_graph_last(lane->runner.graph);
    const size_t fault = head->type->choose(head, pass, lane->classes);
    if (!prediction->faults[part] && fault < pass->rows)
        prediction->faults[part] = pass->first_row + fault + 1;
    mlc_array_write_labels(&prediction->output, pass->first_row, pass->rows,
                           prediction->learner->classes.labels, lane->classes);
}

static mlc_status sweep_with(mlc_engine *engine, mlc_prediction *prediction, mlc_arena *arena,
                             mlc_error *error) {
    const mlc_graph *graph = &prediction->learner->graph;
    const mlc_wish wish = prediction->wish;
    if (wish == MLC_LABELS && mlc_graph_last(graph)->type->choose) {
        for (size_t lane = 0; lane < engine->lane_count; lane++)
            engine->lanes[lane].runner.leaves_head = true;
        mlc_engine_sweep(engine, prediction->rows, false, visit_to_choose, prediction);
        return MLC_OK;
    }
    sweep self = {prediction,
                  .piece_rows =
                      mlc_min(engine->block,
                              mlc_round_up(1 + PIECE_SIZE / mlc_graph_outputs(graph), MLC_PAD))};
    if (wish == MLC_LABELS || wish == MLC_ANSWERS || wish == MLC_PROBABILITIES)
        self.trays = mlc_take(arena, engine->lane_count, sizeof *self.trays);
    for (size_t lane = 0; self.trays && lane < engine->lane_count; lane++)
        self.trays[lane] = mlc_tray_plan(graph, self.piece_rows, arena);
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the scores");
    mlc_engine_sweep(engine, prediction->rows, wish == MLC_LOSSES, visit, &self);
    return MLC_OK;
}

/* Takes the rows through an engine: for `prediction` if there is one, and otherwise for their loss.
 */
static mlc_status run(const mlc_model *model, const mlc_rows *rows, mlc_prediction *prediction,
                      double *loss, mlc_arena *arena, mlc_error *error) {
    mlc_engine *engine;
    MLC_TRY(mlc_engine_new(&engine, model->learner, MLC_TO_PREDICT, mlc_load_of(rows, rows->count),
                           mlc_model_threads(model), error));
    mlc_status status = mlc_blas_reserve(mlc_engine_width(engine), error);
    if (!status) {
        if (prediction)
            status = sweep_with(engine, prediction, arena, error);
        else
            *loss = mlc_engine_loss(engine, rows);
        mlc_blas_release(mlc_engine_width(engine));
    }
    mlc_engine_free(engine);
    return status;
}

/* x is checked beforehand only if its blocks cannot be. A doubt about one of those leads here a
 * second time, with `must_check`. */
static mlc_status predict_rows(const mlc_model *model, mlc_prediction *self, bool must_check,
                               size_t *fault, mlc_arena *arena, mlc_error *error) {
    const mlc_learner *learner = self->learner;
    const bool directly = mlc_can_predict_directly(self);
    self->is_checked = must_check || learner->inputs.count ||
                       (!directly && mlc_source_is_sparse(&self->rows->data->x));
    if (self->is_checked)
        MLC_TRY(mlc_learner_check_inputs(learner, self->rows, self->threads, error));
    memset(self->faults, 0, self->threads * sizeof *self->faults);
    MLC_TRY(directly ? mlc_predict_directly(self, arena, error)
                     : run(model, self->rows, self, NULL, arena, error));
    *fault = 0;
    for (size_t part = 0; part < self->threads && !*fault; part++)
        *fault = self->faults[part];
    return MLC_OK;
}

static mlc_status fill(const mlc_model *model, mlc_prediction *self, mlc_rows *rows,
                       mlc_arena *arena, mlc_error *error) {
    const mlc_learner *learner = self->learner;
    MLC_TRY(mlc_learner_check_shape(learner, rows, error));
    if (self->wish == MLC_LOSSES)
        MLC_TRY(mlc_targets_guard(rows, learner, self->threads, arena, error));
    size_t fault;
    MLC_TRY(predict_rows(model, self, false, &fault, arena, error));
    if (fault && !self->is_checked)
        MLC_TRY(predict_rows(model, self, true, &fault, arena, error));
    if (fault)
        return MLC_FAIL(error, MLC_ERROR_DATA, "the model's output overflows at row %zu",
                        mlc_rows_at(rows, fault - 1));

    /* Measuring, unscaling or narrowing can overflow too. */
    if (self->wish != MLC_LOSSES && self->wish != MLC_VALUES &&
        !(self->wish == MLC_SCORES && self->output.type == MLC_F32))
        return MLC_OK;
    const mlc_source written = mlc_dense_source(&self->output);
    return mlc_rows_check(&(mlc_rows){.count = rows->count}, &written, "the prediction",
                          (mlc_demand){MLC_FLOAT64, false}, self->threads, error);
}

/* `output` has `columns` values for each row, which are floats unless they are answers or labels.
 */
static mlc_status predict(const mlc_model *model, const mlc_dataset *data, mlc_wish wish,
                          const mlc_array *output, size_t columns, mlc_error *error) {
    MLC_TRY(mlc_dataset_require_memory(data, "predicted", error));
    mlc_rows rows = mlc_rows_all(data);
    mlc_prediction self = {model->learner, &rows, mlc_model_threads(model), .wish = wish};
    if (wish == MLC_VALUES && !mlc_learner_output_scaling(self.learner)->count)
        self.wish = MLC_SCORES;
    MLC_TRY(
        (wish == MLC_LABELS || wish == MLC_ANSWERS ? mlc_array_expect : mlc_array_expect_floats)(
            &self.output, output, "output", data->count, columns, error));
    const mlc_classes *classes = &model->learner->classes;
    for (size_t i = 0; wish == MLC_LABELS && i < classes->count; i++)
        if (!mlc_type_holds((mlc_type)output->type, classes->labels[i]))
            return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                            "the type of output cannot hold the label %lld; use i64",
                            (long long)classes->labels[i]);
    mlc_arena arena = {0};
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = fill(model, &self, &rows, &arena, error);
    mlc_float_mode_leave(host);
    mlc_arena_free(&arena);
    return status;
}

mlc_status mlc_model_predict(const mlc_model *model, const mlc_dataset *rows,
                             const mlc_array *output, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    const mlc_learner *learner = model->learner;
    if (learner->classes.count)
        return predict(model, rows, MLC_LABELS, output, 1, error);
    return predict(model, rows,
                   learner->criterion.loss->meaning == MLC_QUANTITIES ? MLC_VALUES : MLC_ANSWERS,
                   output, mlc_graph_outputs(&learner->graph), error);
}

mlc_status mlc_model_predict_proba(const mlc_model *model, const mlc_dataset *rows,
                                   const mlc_array *output, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    const mlc_loss *loss = model->learner->criterion.loss;
    if (loss->meaning == MLC_QUANTITIES)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "the model predicts quantities, by the loss %s; for probabilities give a "
                        "network loss=cross_entropy or binary_cross_entropy",
                        loss->component.name);
    if (!loss->link)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "a %s model gives no probabilities; see mlc_model_predict_scores",
                        model->kind->component.name);
    return predict(model, rows, MLC_PROBABILITIES, output,
                   mlc_max(mlc_graph_outputs(&model->learner->graph), 2), error);
}

mlc_status mlc_model_predict_scores(const mlc_model *model, const mlc_dataset *rows,
                                    const mlc_array *output, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    const mlc_learner *learner = model->learner;
    return predict(model, rows,
                   learner->criterion.loss->meaning == MLC_QUANTITIES ? MLC_VALUES : MLC_SCORES,
                   output, mlc_graph_outputs(&learner->graph), error);
}

mlc_status mlc_model_row_losses(const mlc_model *model, const mlc_dataset *rows,
                                const mlc_array *output, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    return predict(model, rows, MLC_LOSSES, output, 1, error);
}

static mlc_status measure(const mlc_model *model, mlc_rows *rows, double *loss, mlc_arena *arena,
                          mlc_error *error) {
    MLC_TRY(mlc_model_guard_rows(model, model->learner, rows, arena, error));
    MLC_TRY(run(model, rows, NULL, loss, arena, error));
    MLC_TRY(mlc_rows_status(rows, error));
    return isfinite(*loss) ? MLC_OK
                           : MLC_FAIL(error, MLC_ERROR_DATA, "the loss of these rows overflows");
}

mlc_status mlc_model_loss(const mlc_model *model, const mlc_dataset *rows, double *loss,
                          mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    MLC_REQUIRE(rows, error);
    MLC_REQUIRE(loss, error);
    mlc_arena arena = {0};
    mlc_rows present;
    mlc_float_mode host = mlc_float_mode_enter();
    mlc_status status = mlc_rows_open(&present, rows, &host, &arena, error);
    if (!status)
        status = measure(model, &present, loss, &arena, error);
    mlc_rows_close(&present);
    mlc_float_mode_leave(host);
    mlc_arena_free(&arena);
    return status;
}

int64_t mlc_model_outputs(const mlc_model *model) {
    return model && model->learner ? (int64_t)mlc_graph_outputs(&model->learner->graph) : 0;
}

int64_t mlc_model_classes(const mlc_model *model, const int64_t **labels) {
    const mlc_classes classes =
        model && model->learner ? model->learner->classes : (mlc_classes){0};
    if (labels)
        *labels = classes.count ? classes.labels : NULL;
    return (int64_t)classes.count;
}
