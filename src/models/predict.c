/* Predicting: values, labels, probabilities, scores and losses. Nothing here writes to the model.
 */
#include "base/pool.h"
#include "kernels/blas.h"
#include "models/targets.h"

#include <math.h>

typedef struct prediction prediction;

/* Puts the results for a lane's block of rows into the output. */
typedef void (*writer)(const prediction *self, const mlc_lane *lane);

struct prediction {
    const mlc_learner *learner;
    mlc_array output;
    writer write;
    bool checks_blocks;             /* of the inputs, while they are in cache */
    size_t faults[MLC_MAX_THREADS]; /* for each lane, 1 + its first row that overflowed, or 0 */
};

static mlc_block outputs_of(const mlc_lane *lane) {
    return mlc_runner_output(&lane->runner)->value;
}

static void write_block(const prediction *self, const mlc_lane *lane, mlc_block block) {
    mlc_array_write(&self->output, lane->runner.pass.first_row, lane->runner.pass.rows, block,
                    self->learner->graph.precision);
}

static void write_scores(const prediction *self, const mlc_lane *lane) {
    write_block(self, lane, outputs_of(lane));
}

static void write_losses(const prediction *self, const mlc_lane *lane) {
    write_block(self, lane, (mlc_block){lane->losses, 1});
}

static void write_values(const prediction *self, const mlc_lane *lane) {
    const mlc_learner *learner = self->learner;
    mlc_pipeline_write(mlc_learner_output_scaling(learner), MLC_INVERT, &self->output,
                       lane->runner.pass.first_row, lane->runner.pass.rows, outputs_of(lane),
                       learner->graph.precision, lane->runner.scratch);
}

static void write_labels(const prediction *self, const mlc_lane *lane) {
    const mlc_graph *graph = &self->learner->graph;
    const mlc_pass *pass = &lane->runner.pass;
    mlc_catalog_for(graph->precision)
        ->choose(lane->classes, outputs_of(lane), pass->rows, mlc_graph_outputs(graph));
    mlc_array_write_labels(&self->output, pass->first_row, pass->rows,
                           self->learner->classes.labels, lane->classes);
}

static void write_answers(const prediction *self, const mlc_lane *lane) {
    const mlc_graph *graph = &self->learner->graph;
    const mlc_block outputs = outputs_of(lane);
    for (size_t i = 0; i < lane->runner.pass.rows; i++)
        for (size_t j = 0; j < mlc_graph_outputs(graph); j++)
            mlc_array_set(&self->output, lane->runner.pass.first_row + i, j,
                          mlc_real_get(outputs.data, i * outputs.stride + j, graph->precision) > 0);
}

static void write_probabilities(const prediction *self, const mlc_lane *lane) {
    const mlc_graph *graph = &self->learner->graph;
    mlc_catalog_for(graph->precision)
        ->link(self->learner->criterion.loss->meaning, outputs_of(lane), lane->runner.pass.rows,
               mlc_graph_outputs(graph), lane->runner.scratch);
    write_scores(self, lane);
}

static void visit(void *context, mlc_lane *lane, size_t part) {
    prediction *self = context;
    const mlc_runner *runner = &lane->runner;
    if (!self->faults[part])
        self->faults[part] = mlc_runner_find_nonfinite(runner, runner->graph->count - 1) + 1;
    if (!self->faults[part] && self->checks_blocks)
        self->faults[part] = mlc_runner_find_nonfinite(runner, 0) + 1;
    self->write(self, lane);
}

/* Sweeps the rows for `self` if there is one, and otherwise measures their loss. */
static mlc_status run(const mlc_model *model, const mlc_rows *rows, prediction *self, double *loss,
                      mlc_error *error) {
    mlc_engine *engine;
    MLC_TRY(mlc_engine_new(&engine, model->learner, MLC_TO_PREDICT, mlc_load_of(rows, rows->count),
                           mlc_model_threads(model), error));
    const mlc_status status = mlc_blas_reserve(mlc_engine_width(engine), error);
    if (!status) {
        if (self)
            mlc_engine_sweep(engine, rows, self->write == write_losses, visit, self);
        else
            *loss = mlc_engine_loss(engine, rows);
        mlc_blas_release(mlc_engine_width(engine));
    }
    mlc_engine_free(engine);
    return status;
}

static mlc_status sweep(const mlc_model *model, mlc_rows *rows, prediction *self, mlc_arena *arena,
                        mlc_error *error) {
    const mlc_learner *learner = self->learner = model->learner;
    const size_t threads = mlc_model_threads(model);
    self->checks_blocks = !learner->inputs.count && !mlc_source_is_sparse(&rows->data->x);
    MLC_TRY(self->checks_blocks ? mlc_learner_check_shape(learner, rows, error)
                                : mlc_learner_check_inputs(learner, rows, threads, error));
    if (self->write == write_losses)
        MLC_TRY(mlc_targets_guard(rows, learner, threads, arena, error));
    MLC_TRY(run(model, rows, self, NULL, error));
    for (size_t part = 0; part < threads; part++)
        if (self->faults[part]) {
            MLC_TRY(mlc_learner_check_inputs(learner, rows, threads, error));
            return MLC_FAIL(error, MLC_ERROR_DATA, "the model's output overflows at row %zu",
                            mlc_rows_at(rows, self->faults[part] - 1));
        }
    if (self->write != write_values && self->write != write_losses && self->write != write_scores)
        return MLC_OK;
    /* Unscaling or narrowing can overflow too. */
    const mlc_source written = mlc_dense_source(&self->output);
    return mlc_rows_check(&(mlc_rows){.count = rows->count}, &written, "the prediction",
                          (mlc_demand){MLC_FLOAT64, false}, threads, error);
}

/* `output` has `columns` values for each row, which are floats unless they are answers or labels.
 */
static mlc_status predict(const mlc_model *model, const mlc_dataset *data, writer write,
                          const mlc_array *output, size_t columns, mlc_error *error) {
    MLC_TRY(mlc_dataset_require_memory(data, "predicted", error));
    prediction self = {.write = write};
    MLC_TRY((write == write_labels || write == write_answers ? mlc_array_expect
                                                             : mlc_array_expect_floats)(
        &self.output, output, "output", data->count, columns, error));
    const mlc_classes *classes = &model->learner->classes;
    for (size_t i = 0; write == write_labels && i < classes->count; i++)
        if (!mlc_type_holds((mlc_type)output->type, classes->labels[i]))
            return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                            "the type of output cannot hold the label %lld; use i64",
                            (long long)classes->labels[i]);
    mlc_rows rows = mlc_rows_all(data);
    mlc_arena arena = {0};
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = sweep(model, &rows, &self, &arena, error);
    mlc_float_mode_leave(host);
    mlc_arena_free(&arena);
    return status;
}

mlc_status mlc_model_predict(const mlc_model *model, const mlc_dataset *rows,
                             const mlc_array *output, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    const mlc_learner *learner = model->learner;
    if (learner->classes.count)
        return predict(model, rows, write_labels, output, 1, error);
    return predict(model, rows,
                   learner->criterion.loss->meaning == MLC_QUANTITIES ? write_values
                                                                      : write_answers,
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
    return predict(model, rows, write_probabilities, output,
                   mlc_max(mlc_graph_outputs(&model->learner->graph), 2), error);
}

mlc_status mlc_model_predict_scores(const mlc_model *model, const mlc_dataset *rows,
                                    const mlc_array *output, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    const mlc_learner *learner = model->learner;
    return predict(model, rows,
                   learner->criterion.loss->meaning == MLC_QUANTITIES ? write_values : write_scores,
                   output, mlc_graph_outputs(&learner->graph), error);
}

mlc_status mlc_model_row_losses(const mlc_model *model, const mlc_dataset *rows,
                                const mlc_array *output, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    return predict(model, rows, write_losses, output, 1, error);
}

static mlc_status measure(const mlc_model *model, mlc_rows *rows, double *loss, mlc_arena *arena,
                          mlc_error *error) {
    MLC_TRY(mlc_model_guard_rows(model, model->learner, rows, arena, error));
    MLC_TRY(run(model, rows, NULL, loss, error));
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
