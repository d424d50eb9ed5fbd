/* Predicting: values, labels, probabilities, scores and losses. Nothing here writes to the model.
 */
#include "kernels/blas.h"
#include "layers/fold.h"
#include "models/prediction.h"
#include "models/targets.h"

#include <math.h>

/* An engine's outputs are turned in pieces of about this many, for the first-level cache. */
enum { PIECE_SIZE = 2048 };

/* Up to so many rows, an engine that is kept is quicker than setting up to predict directly. */
enum { FEW_ROWS = 16 };

/* So many rows repay a model for folding a copy of its weights. */
enum { ROWS_TO_FOLD = 4096 };

size_t mlc_state_bytes(const mlc_graph *graph) {
    size_t size = 0;
    for (size_t place = 1; place < graph->count; place++)
        size += mlc_round_up(graph->layers[place].state_size, MLC_PAD);
    return size * mlc_real_size(graph->precision);
}

static void lend_state(const mlc_runner *runner, char *state) {
    const mlc_graph *graph = runner->graph;
    for (size_t place = 1; place < graph->count; place++) {
        const size_t size = mlc_round_up(graph->layers[place].state_size, MLC_PAD);
        runner->pass.nodes[place].carried = (mlc_block){size ? state : NULL, size};
        state += size * mlc_real_size(graph->precision);
    }
}

mlc_status mlc_workspace_plan(mlc_workspace *workspace, const mlc_learner *learner, size_t threads,
                              mlc_error *error) {
    const mlc_graph *graph = &learner->graph;
    mlc_engine *engine;
    MLC_TRY(mlc_engine_new(&engine, learner, MLC_TO_PREDICT, workspace->load, threads, error));
    workspace->piece_rows =
        mlc_min(engine->block * mlc_graph_last(&engine->graph)->grid.size,
                mlc_round_up(1 + PIECE_SIZE / mlc_graph_outputs(graph), MLC_PAD));
    const size_t trays =
        learner->criterion.loss->meaning == MLC_QUANTITIES ? 0 : engine->lane_count;
    workspace->trays = mlc_take(&engine->arena, trays, sizeof *workspace->trays);
    for (size_t lane = 0; workspace->trays && lane < trays; lane++)
        workspace->trays[lane] = mlc_tray_plan(graph, workspace->piece_rows, &engine->arena);
    if (engine->arena.failed) {
        mlc_engine_free(engine);
        return MLC_OUT_OF_MEMORY(error, "the scores");
    }
    if (workspace->state)
        lend_state(&engine->lanes[0].runner, workspace->state);
    workspace->engine = engine;
    return MLC_OK;
}

/* Writes what was wished for some lines of the output, to rows from `first` on. */
static void serve(const mlc_prediction *self, const mlc_runner *runner, size_t part,
                  mlc_range lines, size_t first) {
    const mlc_graph *graph = runner->graph;
    const mlc_block outputs =
        mlc_block_from(mlc_runner_output(runner)->value, lines.begin, graph->precision);
    const size_t count = lines.end - lines.begin, step = self->workspace->piece_rows;
    if (self->wish == MLC_VALUES)
        mlc_pipeline_write(mlc_learner_output_scaling(self->learner), MLC_INVERT, &self->output,
                           first, count, outputs, graph->precision, runner->scratch);
    else if (self->wish == MLC_SCORES)
        mlc_array_write(&self->output, first, count, outputs, graph->precision);
    else
        for (size_t i = 0; i < count; i += step) {
            const mlc_tray tray = self->workspace->trays[part];
            mlc_loops_for(graph->precision)
                ->transpose(tray.scores, mlc_block_from(outputs, i, graph->precision),
                            mlc_min(step, count - i), mlc_graph_outputs(graph));
            mlc_tray_serve(tray, self, first + i, mlc_min(step, count - i));
        }
}

/* Each run of steps that lie evenly in the user's array is served as an array of rows. */
static void serve_steps(const mlc_prediction *self, const mlc_runner *runner, size_t part,
                        size_t i) {
    const mlc_array *output = &self->output;
    const mlc_range lines = mlc_lines_of(mlc_runner_output(runner), (mlc_range){i, i + 1});
    const size_t row = runner->pass.first_row + i, count = lines.end - lines.begin;
    const size_t width = self->columns;
    const size_t run = (size_t)output->shape[output->rank - 1] / width;
    const int64_t stride = output->strides[output->rank - 1];
    mlc_prediction piece = {self->learner, .workspace = self->workspace, .wish = self->wish};
    for (size_t k = 0; k < count; k += run) {
        piece.output = (mlc_array){mlc_array_address(output, row, k * width),
                                   output->type,
                                   2,
                                   {(int64_t)run, (int64_t)width},
                                   {(int64_t)width * stride, stride}};
        serve(&piece, runner, part,
              (mlc_range){lines.begin + k, lines.begin + mlc_min(k + run, count)}, 0);
    }
    mlc_array_clear(output, row, count * width);
}

static void visit(void *context, mlc_lane *lane, size_t part) {
    mlc_prediction *self = context;
    const mlc_learner *learner = self->learner;
    const mlc_runner *runner = &lane->runner;
    mlc_prediction_doubt(self, mlc_runner_find_nonfinite(runner, runner->graph->count - 1));
    if (!self->is_checked || learner->inputs.count)
        mlc_prediction_doubt(self, mlc_runner_find_nonfinite(runner, runner->graph->grid.rank > 0));

    const size_t first = runner->pass.first_row, count = runner->pass.rows;
    if (self->wish == MLC_LOSSES)
        mlc_array_write(&self->output, first, count, (mlc_block){lane->losses, 1},
                        learner->precision);
    else if (!mlc_runner_output(runner)->starts)
        serve(self, runner, part, (mlc_range){0, count}, first);
    else
        for (size_t i = 0; i < count; i++)
            serve_steps(self, runner, part, i);
}

/* For a head that finds the classes without writing its outputs. */
static void visit_to_choose(void *context, mlc_lane *lane, size_t part) {
    (void)part;
    mlc_prediction *self = context;
    const mlc_pass *pass = &lane->runner.pass;
    const mlc_layer *head = mlc_graph_last(lane->runner.graph);
    const size_t fault = head->type->choose(head, pass, lane->classes);
    if (fault < pass->rows)
        mlc_prediction_doubt(self, pass->first_row + fault);
    mlc_array_write_labels(&self->output, pass->first_row, pass->rows,
                           self->learner->classes.labels, lane->classes);
}

static mlc_status predict_by_engine(mlc_prediction *self, mlc_error *error) {
    if (!self->workspace->engine)
        MLC_TRY(mlc_workspace_plan(self->workspace, self->learner, self->threads, error));
    mlc_engine *engine = self->workspace->engine;
    const bool chooses =
        self->wish == MLC_LABELS && mlc_graph_last(&self->learner->graph)->type->choose;
    for (size_t lane = 0; lane < engine->lane_count; lane++)
        engine->lanes[lane].runner.leaves_head = chooses;
    const bool needs_blas = self->rows->count > 1;
    if (needs_blas)
        MLC_TRY(mlc_blas_reserve(mlc_engine_width(engine), error));
    mlc_engine_sweep(engine, self->rows, self->wish == MLC_LOSSES,
                     chooses ? visit_to_choose : visit, self);
    if (needs_blas)
        mlc_blas_release(mlc_engine_width(engine));
    return MLC_OK;
}

/* x is checked beforehand only if its blocks cannot be. A doubt about one of those leads here a
 * second time, with `must_check`. */
static mlc_status predict_rows(mlc_prediction *self, bool must_check, mlc_arena *arena,
                               mlc_error *error) {
    const mlc_learner *learner = self->learner;
    const bool is_ready = self->workspace->is_kept && self->rows->count <= FEW_ROWS;
    const bool directly = !is_ready && mlc_can_predict_directly(self);
    self->is_checked = must_check || learner->inputs.count || learner->outlook.tokens ||
                       (!directly && mlc_source_is_sparse(&self->rows->data->x));
    if (self->is_checked)
        MLC_TRY(mlc_learner_check_inputs(learner, self->rows, self->threads, error));
    atomic_init(&self->fault, SIZE_MAX);
    return directly ? mlc_predict_directly(self, arena, error) : predict_by_engine(self, error);
}

static mlc_status fill(mlc_prediction *self, mlc_rows *rows, mlc_arena *arena, mlc_error *error) {
    const mlc_learner *learner = self->learner;
    if (self->wish == MLC_LOSSES)
        MLC_TRY(mlc_targets_guard(rows, learner, self->threads, arena, error));
    MLC_TRY(predict_rows(self, self->workspace->state, arena, error));
    if (self->fault != SIZE_MAX && !self->is_checked)
        MLC_TRY(predict_rows(self, true, arena, error));
    if (self->fault != SIZE_MAX)
        return MLC_FAIL(error, MLC_ERROR_DATA, "the model's output overflows at row %zu",
                        mlc_rows_at(rows, self->fault));

    /* Measuring, unscaling or narrowing can overflow too. */
    const bool narrows = self->output.type == MLC_F32 && learner->precision == MLC_FLOAT64;
    if (self->wish != MLC_LOSSES && self->wish != MLC_VALUES &&
        !(self->wish == MLC_SCORES && narrows))
        return MLC_OK;
    const mlc_source written = mlc_dense_source(&self->output);
    return mlc_rows_check(&(mlc_rows){.count = rows->count}, &written, "the prediction",
                          (mlc_demand){MLC_FLOAT64, false}, self->threads, error);
}

/* Sets the wish that the learner's loss calls for. */
static mlc_status settle_wish(mlc_wish *wish, const mlc_oracle *oracle, mlc_error *error) {
    const mlc_learner *learner = oracle->learner;
    const mlc_loss *loss = learner->criterion.loss;
    if (*wish == MLC_PROBABILITIES && loss->meaning == MLC_QUANTITIES)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "the model predicts quantities, by the loss %s; for probabilities give a "
                        "network loss=cross_entropy or binary_cross_entropy",
                        loss->component.name);
    if (*wish == MLC_PROBABILITIES && !loss->link)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "a %s model gives no probabilities; see mlc_model_predict_scores",
                        oracle->kind->component.name);
    if (*wish == MLC_LABELS && loss->meaning == MLC_SPELLING)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "a model with loss=ctc answers with sequences of any length: use "
                        "mlc_model_decode, or mlc_decode on a predictor's scores");
    if (*wish == MLC_LABELS && !learner->classes.count)
        *wish = loss->meaning == MLC_QUANTITIES ? MLC_SCORES : MLC_ANSWERS;
    if (*wish == MLC_SCORES && loss->meaning == MLC_QUANTITIES &&
        mlc_learner_output_scaling(learner)->count)
        *wish = MLC_VALUES;
    return MLC_OK;
}

static mlc_status expect_output(mlc_prediction *self, const mlc_array *output, mlc_error *error) {
    const mlc_wish wish = self->wish;
    const size_t outputs = mlc_graph_outputs(&self->learner->graph);
    const size_t columns = self->columns = wish == MLC_LABELS || wish == MLC_LOSSES ? 1
                                           : wish == MLC_PROBABILITIES ? mlc_max(outputs, 2)
                                                                       : outputs;
    const size_t positions =
        wish == MLC_LOSSES ? 1
                           : mlc_learner_output_grid(self->learner, self->rows->data->shape).size;
    MLC_TRY(
        (wish == MLC_LABELS || wish == MLC_ANSWERS ? mlc_array_expect : mlc_array_expect_floats)(
            &self->output, output, "output", self->rows->count, positions * columns, error));
    if (positions > 1 && (size_t)self->output.shape[self->output.rank - 1] % columns)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the last axis of output must have length %zu",
                        columns);
    return wish == MLC_LABELS
               ? mlc_classes_check_type(&self->learner->classes, output, "output", error)
               : MLC_OK;
}

mlc_status mlc_predict(const mlc_oracle *oracle, const mlc_dataset *data, mlc_wish wish,
                       const mlc_array *output, mlc_error *error) {
    MLC_TRY(settle_wish(&wish, oracle, error));
    mlc_rows rows = mlc_rows_all(data);
    mlc_prediction self = {oracle->learner, &rows, oracle->threads, oracle->workspace,
                           .wish = wish};
    MLC_TRY(mlc_learner_check_shape(oracle->learner, &rows, error));
    MLC_TRY(mlc_learner_check_lengths(oracle->learner, &rows, error));
    MLC_TRY(expect_output(&self, output, error));
    mlc_arena arena = {0};
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = fill(&self, &rows, &arena, error);
    mlc_float_mode_leave(host);
    mlc_arena_free(&arena);
    return status;
}

static mlc_status ask(const mlc_model *model, const mlc_dataset *data, mlc_wish wish,
                      const mlc_array *output, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    MLC_TRY(mlc_dataset_require_memory(data, "predicted", error));
    const mlc_learner *learner = model->learner;
    const mlc_rows rows = mlc_rows_all(data);
    mlc_workspace workspace = {.load = mlc_load_of(&rows, rows.count)};
    mlc_snapshot *folded = NULL;
    if (rows.count >= ROWS_TO_FOLD && wish != MLC_LOSSES && !mlc_source_is_sparse(&data->x) &&
        mlc_may_fold(&learner->graph, &learner->inputs))
        MLC_TRY(mlc_snapshot_new(&folded, learner, error));
    const mlc_oracle oracle = {model->kind, folded ? folded->learner : learner,
                               mlc_model_threads(model), &workspace};
    const mlc_status status = mlc_predict(&oracle, data, wish, output, error);
    mlc_engine_free(workspace.engine);
    mlc_snapshot_release(folded);
    return status;
}

mlc_status mlc_model_predict(const mlc_model *model, const mlc_dataset *rows,
                             const mlc_array *output, mlc_error *error) {
    return ask(model, rows, MLC_LABELS, output, error);
}

mlc_status mlc_model_predict_proba(const mlc_model *model, const mlc_dataset *rows,
                                   const mlc_array *output, mlc_error *error) {
    return ask(model, rows, MLC_PROBABILITIES, output, error);
}

mlc_status mlc_model_predict_scores(const mlc_model *model, const mlc_dataset *rows,
                                    const mlc_array *output, mlc_error *error) {
    return ask(model, rows, MLC_SCORES, output, error);
}

mlc_status mlc_model_row_losses(const mlc_model *model, const mlc_dataset *rows,
                                const mlc_array *output, mlc_error *error) {
    return ask(model, rows, MLC_LOSSES, output, error);
}

static mlc_status measure(const mlc_model *model, mlc_rows *rows, double *loss, mlc_arena *arena,
                          mlc_error *error) {
    MLC_TRY(mlc_model_guard_rows(model, model->learner, rows, arena, error));
    mlc_engine *engine;
    MLC_TRY(mlc_engine_new(&engine, model->learner, MLC_TO_PREDICT, mlc_load_of(rows, rows->count),
                           mlc_model_threads(model), error));
    const mlc_status status = mlc_blas_reserve(mlc_engine_width(engine), error);
    if (!status) {
        *loss = mlc_engine_loss(engine, rows);
        mlc_blas_release(mlc_engine_width(engine));
    }
    mlc_engine_free(engine);
    MLC_TRY(status);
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

int64_t mlc_positions_for(const mlc_learner *learner, int64_t columns) {
    const size_t channels = mlc_learner_channels(learner);
    if (columns < (int64_t)channels || columns > MLC_MAX_WIDTH)
        return 1;
    const mlc_shape shape = {2, {(size_t)columns / channels, channels}, (size_t)columns};
    return (int64_t)mlc_max(mlc_learner_output_grid(learner, shape).size, 1);
}

int64_t mlc_model_outputs(const mlc_model *model) {
    return model && model->learner ? (int64_t)mlc_graph_outputs(&model->learner->graph) : 0;
}

int64_t mlc_model_positions(const mlc_model *model, int64_t columns) {
    return model && model->learner ? mlc_positions_for(model->learner, columns) : 0;
}

int64_t mlc_model_classes(const mlc_model *model, const int64_t **labels) {
    const mlc_classes classes =
        model && model->learner ? model->learner->classes : (mlc_classes){0};
    if (labels)
        *labels = classes.count ? classes.labels : NULL;
    return (int64_t)classes.count;
}
