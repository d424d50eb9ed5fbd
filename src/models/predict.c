/* Predicting: values, labels, probabilities and the loss. Nothing here writes to the model. */
#include "base/pool.h"
#include "kernels/blas.h"
#include "models/targets.h"

#include <math.h>

typedef struct {
    const mlc_learner *learner;
    mlc_array output;
    void (*write)(const void *self, mlc_block outputs, size_t first, size_t rows, void *scratch);
    size_t faults[MLC_MAX_THREADS]; /* for each lane, 1 + its first row that overflowed, or 0 */
} prediction;

static double output_at(const prediction *self, mlc_block outputs, size_t row, size_t column) {
    return mlc_real_get(outputs.data, row * outputs.stride + column,
                        self->learner->graph.precision);
}

static void write_values(const void *raw, mlc_block outputs, size_t first, size_t rows,
                         void *scratch) {
    const prediction *self = raw;
    mlc_pipeline_write(&self->learner->targets, MLC_INVERT, &self->output, first, rows, outputs,
                       self->learner->graph.precision, scratch);
}

static void write_labels(const void *raw, mlc_block outputs, size_t first, size_t rows,
                         void *scratch) {
    (void)scratch;
    const prediction *self = raw;
    const size_t width = mlc_graph_outputs(&self->learner->graph);
    for (size_t i = 0; i < rows; i++) {
        size_t best = width == 1 && output_at(self, outputs, i, 0) > 0;
        for (size_t j = 1; j < width; j++)
            best = output_at(self, outputs, i, j) > output_at(self, outputs, i, best) ? j : best;
        mlc_array_set_label(&self->output, first + i, self->learner->classes.labels[best]);
    }
}

static void write_answers(const void *raw, mlc_block outputs, size_t first, size_t rows,
                          void *scratch) {
    (void)scratch;
    const prediction *self = raw;
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < mlc_graph_outputs(&self->learner->graph); j++)
            mlc_array_set(&self->output, first + i, j, output_at(self, outputs, i, j) > 0);
}

static void write_probabilities(const void *raw, mlc_block outputs, size_t first, size_t rows,
                                void *scratch) {
    (void)scratch;
    const prediction *self = raw;
    const mlc_precision precision = self->learner->graph.precision;
    size_t width = mlc_graph_outputs(&self->learner->graph);
    /* One logit z stands for two classes, whose probabilities are the sigmoids of -z and z. */
    for (size_t i = 0; width == 1 && i < rows; i++) {
        const double z = output_at(self, outputs, i, 0);
        mlc_real_set(outputs.data, i * outputs.stride, precision, -z);
        mlc_real_set(outputs.data, i * outputs.stride + 1, precision, z);
    }
    const mlc_activation *link = (const mlc_activation *)mlc_component_find(
        mlc_catalog_for(precision)->activations, mlc_text_of(self->learner->criterion.loss->link));
    link->forward(NULL, outputs, rows, mlc_max(width, 2));
    mlc_array_write(&self->output, first, rows, outputs, precision);
}

static void visit(void *context, mlc_lane *lane, size_t part) {
    prediction *self = context;
    const mlc_pass *pass = &lane->runner.pass;
    const mlc_block outputs = mlc_runner_output(&lane->runner)->value;
    if (!self->faults[part])
        self->faults[part] = mlc_runner_find_overflow(&lane->runner) + 1;
    self->write(self, outputs, pass->first_row, pass->rows, lane->runner.scratch);
}

/* Sweeps the rows for `self` if there is one, and otherwise measures their loss. */
static mlc_status run(const mlc_model *model, const mlc_rows *rows, prediction *self, double *loss,
                      mlc_error *error) {
    const size_t threads = mlc_model_threads(model);
    mlc_engine *engine;
    MLC_TRY(mlc_learner_check_inputs(model->learner, rows, threads, error));
    MLC_TRY(mlc_engine_new(&engine, model->learner, MLC_TO_PREDICT, rows->count, threads, error));
    const mlc_status status = mlc_blas_reserve(mlc_engine_width(engine), error);
    if (!status) {
        if (self)
            mlc_engine_sweep(engine, rows, visit, self);
        else
            *loss = mlc_engine_loss(engine, rows);
        mlc_blas_release(mlc_engine_width(engine));
    }
    mlc_engine_free(engine);
    for (size_t part = 0; self && part < threads; part++)
        if (self->faults[part])
            return MLC_FAIL(error, MLC_ERROR_DATA, "the model's output overflows at row %zu",
                            self->faults[part] - 1);
    return status;
}

static mlc_status predict(const mlc_model *model, const mlc_dataset *data, prediction *self,
                          mlc_error *error) {
    const mlc_rows rows = mlc_rows_all(data);
    const mlc_float_mode host = mlc_float_mode_enter();
    mlc_status status = run(model, &rows, self, NULL, error);
    if (!status && self->write == write_values) /* unscaling or narrowing can overflow too */
        status = mlc_rows_check_finite(&rows, &self->output, "the prediction", MLC_FLOAT64,
                                       mlc_model_threads(model), error);
    mlc_float_mode_leave(host);
    return status;
}

mlc_status mlc_model_predict(const mlc_model *model, const mlc_dataset *rows,
                             const mlc_array *output, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    MLC_REQUIRE(rows, error);
    const mlc_learner *learner = model->learner;
    const size_t width = mlc_graph_outputs(&learner->graph);
    prediction self = {.learner = learner};
    if (learner->criterion.loss->meaning == MLC_QUANTITIES) {
        self.write = write_values;
        MLC_TRY(mlc_array_expect_floats(&self.output, output, "output", rows->rows, width, error));
    } else {
        self.write = learner->classes.count ? write_labels : write_answers;
        MLC_TRY(mlc_array_expect(&self.output, output, "output", rows->rows,
                                 learner->classes.count ? 1 : width, error));
    }
    for (size_t i = 0; i < learner->classes.count; i++)
        if (!mlc_type_holds((mlc_type)output->type, learner->classes.labels[i]))
            return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                            "the type of output cannot hold the label %lld; use i64",
                            (long long)learner->classes.labels[i]);
    return predict(model, rows, &self, error);
}

mlc_status mlc_model_predict_proba(const mlc_model *model, const mlc_dataset *rows,
                                   const mlc_array *output, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    MLC_REQUIRE(rows, error);
    const mlc_learner *learner = model->learner;
    if (!learner->criterion.loss->link)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "the model predicts quantities, by the loss %s; for probabilities give a "
                        "network loss=cross_entropy or binary_cross_entropy",
                        learner->criterion.loss->component.name);
    prediction self = {.learner = learner, .write = write_probabilities};
    MLC_TRY(mlc_array_expect_floats(&self.output, output, "output", rows->rows,
                                    mlc_max(mlc_graph_outputs(&learner->graph), 2), error));
    return predict(model, rows, &self, error);
}

static mlc_status measure(const mlc_model *model, const mlc_dataset *data, double *loss,
                          mlc_arena *arena, mlc_error *error) {
    mlc_rows rows;
    MLC_TRY(mlc_rows_present(&rows, data, arena, error));
    MLC_TRY(mlc_targets_prepare(&rows, model->learner, mlc_model_threads(model), arena, error));
    MLC_TRY(run(model, &rows, NULL, loss, error));
    return isfinite(*loss) ? MLC_OK
                           : MLC_FAIL(error, MLC_ERROR_DATA, "the loss of these rows overflows");
}

mlc_status mlc_model_loss(const mlc_model *model, const mlc_dataset *rows, double *loss,
                          mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    MLC_REQUIRE(rows, error);
    MLC_REQUIRE(loss, error);
    mlc_arena arena = {0};
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = measure(model, rows, loss, &arena, error);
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
