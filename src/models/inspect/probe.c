/* A layer's activations, and the gradient of one of them with respect to the input. */
#include "models/inspect/probe.h"

#include "kernels/blas.h"

#include <mlcore/inspect.h>
#include <string.h>

/* ---- Aiming ---- */

bool mlc_layer_is_users(const mlc_graph *graph, size_t place) {
    const mlc_layer *layer = &graph->layers[place];
    return strcmp(layer->name, graph->layers[layer->inputs[0]].name) != 0;
}

mlc_shape mlc_layer_row_shape(const mlc_layer *layer) {
    mlc_shape shape = layer->grid;
    for (size_t axis = 0; axis < layer->shape.rank; axis++)
        shape.size *= shape.extent[shape.rank++] = layer->shape.extent[axis];
    return shape;
}

static mlc_status find_layer(size_t *found, const mlc_graph *graph, const char *name,
                             mlc_error *error) {
    char names[sizeof error->message] = "";
    for (size_t place = 1; place < graph->count; place++) {
        if (!mlc_layer_is_users(graph, place))
            continue;
        if (strcmp(graph->layers[place].name, name) == 0) {
            *found = place;
            return MLC_OK;
        }
        mlc_append(names, sizeof names, " %s", graph->layers[place].name);
    }
    return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "there is no layer %.80s; expected one of:%s", name,
                    names);
}

mlc_status mlc_probe_aim(mlc_probe *self, const mlc_model *model, const char *layer,
                         mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    size_t place = model->learner->graph.count - 1;
    if (layer)
        MLC_TRY(find_layer(&place, &model->learner->graph, layer, error));
    if (!(self->learner = mlc_take_copy(&self->arena, model->learner, 1, sizeof *self->learner)))
        return MLC_OUT_OF_MEMORY(error, "the layers");
    for (mlc_graph *graph = &self->learner->graph; graph->count > place + 1; graph->count--)
        graph->cost -= mlc_graph_last(graph)->cost;
    self->whole = model->learner;
    self->threads = mlc_model_threads(model);
    self->is_before_activation = !layer && mlc_learner_ends_in_link(model->learner);
    return MLC_OK;
}

/* The scaling of predicted quantities is affine, so its images of 0 and of a gradient of 1 say all.
 */
static mlc_status unscale(mlc_probe *self, const mlc_pipeline *scaling, mlc_error *error) {
    const size_t width = scaling->width;
    double *given = mlc_take_doubles(&self->arena, 2 * width);
    void *scratch = mlc_take(&self->arena, 1, mlc_pipeline_scratch(scaling));
    if (self->arena.failed)
        return MLC_OUT_OF_MEMORY(error, "the scaling of the targets");
    const mlc_array result = mlc_matrix_f64(given + width, 1, (int64_t)width);
    const mlc_block row = {given, width};
    mlc_pipeline_write(scaling, MLC_INVERT, &result, 0, 1, row, MLC_FLOAT64, scratch);
    self->origin = given[width + self->unit];
    given[self->unit] = 1;
    mlc_pipeline_write(scaling, MLC_INVERT_GRADIENT, &result, 0, 1, row, MLC_FLOAT64, scratch);
    self->slope = given[width + self->unit];
    return MLC_OK;
}

mlc_status mlc_probe_choose(mlc_probe *self, const mlc_model *model, const char *layer,
                            int64_t unit, mlc_error *error) {
    MLC_TRY(mlc_probe_aim(self, model, layer, error));
    const mlc_graph *graph = &self->learner->graph;
    if (model->kind->head)
        return MLC_FAIL(error, MLC_ERROR_STATE, "a %s model has no gradients",
                        model->kind->component.name);
    if (self->whole->outlook.tokens)
        return MLC_FAIL(error, MLC_ERROR_STATE, "layer %s takes tokens, which have no gradient",
                        self->whole->outlook.reader);
    if ((uint64_t)unit >= mlc_graph_outputs(graph))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "layer %s has no unit %lld; expected 0 to %zu",
                        mlc_graph_last(graph)->name, (long long)unit, mlc_graph_outputs(graph) - 1);
    self->has_unit = true;
    self->unit = (size_t)unit;
    self->slope = 1;
    const mlc_pipeline *scaling = mlc_learner_output_scaling(self->learner);
    const bool is_scaled =
        !layer && scaling->count && self->learner->criterion.loss->meaning == MLC_QUANTITIES;
    return is_scaled ? unscale(self, scaling, error) : MLC_OK;
}

/* ---- Running ---- */

mlc_status mlc_probe_plan(mlc_probe *self, mlc_load load, mlc_error *error) {
    const mlc_learner *learner = self->learner;
    load.entries = 0; /* sparse rows are made dense, block by block */
    MLC_TRY(mlc_engine_new(&self->engine, learner, self->has_unit ? MLC_TO_INSPECT : MLC_TO_PREDICT,
                           load, self->threads, error));
    mlc_engine *engine = self->engine;
    const size_t size = mlc_real_size(learner->precision);
    mlc_arena *arena = &self->arena;
    self->lanes = mlc_take(arena, engine->lane_count, sizeof *self->lanes);
    for (size_t i = 0; self->lanes && i < engine->lane_count; i++) {
        engine->lanes[i].runner.logits = self->is_before_activation;
        if (self->has_unit) {
            self->lanes[i].unwanted = mlc_take(arena, learner->graph.trained, size);
            self->lanes[i].scratch = mlc_take(arena, 2, mlc_pipeline_scratch(&learner->inputs));
        } else {
            self->lanes[i].flat = mlc_take(arena, self->shape.size, size);
        }
    }
    return arena->failed ? MLC_OUT_OF_MEMORY(error, "the layers' buffers") : MLC_OK;
}

static void write_activations(const mlc_probe *self, const mlc_runner *runner, void *room) {
    const mlc_pass *pass = &runner->pass;
    mlc_lines lines = mlc_runner_lines(runner, runner->graph->count - 1);
    if (!lines.node->starts) {
        mlc_array_write(&self->output, pass->first_row, pass->rows, lines.node->value,
                        lines.precision);
        return;
    }
    const mlc_block flat = {room, 0}; /* every row takes the same room */
    lines.positions = self->shape.size / lines.width;
    for (size_t i = 0; i < pass->rows; i++) {
        mlc_lines_flatten(flat, lines.node->value, lines, (mlc_range){i, i + 1});
        mlc_array_write(&self->output, pass->first_row + i, 1, flat, lines.precision);
    }
}

/* Returns the unit's mean over a row's lines, and sets the gradient of that. */
static double excite(const mlc_probe *self, const mlc_node *node, size_t row) {
    const mlc_precision precision = self->learner->precision;
    const mlc_range lines = mlc_lines_of(node, (mlc_range){row, row + 1});
    const double share = self->slope / (double)(lines.end - lines.begin);
    double sum = 0;
    for (size_t line = lines.begin; line < lines.end; line++) {
        sum += mlc_real_get(node->value.data, line * node->value.stride + self->unit, precision);
        mlc_real_set(node->gradient.data, line * node->gradient.stride + self->unit, precision,
                     share);
    }
    return self->origin + share * sum;
}

static void write_gradients(mlc_probe *self, const mlc_runner *runner, const mlc_probe_lane *own) {
    const mlc_pass *pass = &runner->pass;
    const mlc_precision precision = runner->graph->precision;
    for (size_t i = 0; i < pass->rows; i++) {
        const double score = excite(self, mlc_runner_output(runner), i);
        if (pass->first_row + i == 0)
            self->score = score;
    }
    mlc_runner_backward(runner, &(mlc_sink){.precision = precision, .gradient = own->unwanted});
    mlc_pipeline_pull_back(&self->learner->inputs, &self->output, &self->rows.data->x,
                           mlc_rows_range(&self->rows, pass->first_row, pass->rows),
                           pass->nodes[0].gradient, precision, own->scratch);
}

static void visit(void *context, mlc_lane *lane, size_t part) {
    mlc_probe *self = context;
    const mlc_runner *runner = &lane->runner;
    mlc_probe_lane *own = &self->lanes[part];
    own->fault = mlc_min(own->fault, mlc_runner_find_nonfinite(runner, runner->graph->count - 1));
    if (self->has_unit)
        write_gradients(self, runner, own);
    else
        write_activations(self, runner, own->flat);
}

mlc_status mlc_probe_run(mlc_probe *self, const mlc_rows *rows, mlc_array output,
                         mlc_error *error) {
    mlc_engine *engine = self->engine;
    self->rows = *rows;
    self->output = output;
    for (size_t i = 0; i < engine->lane_count; i++)
        self->lanes[i].fault = SIZE_MAX;
    MLC_TRY(mlc_blas_reserve(mlc_engine_width(engine), error));
    mlc_engine_sweep(engine, rows, false, visit, self);
    mlc_blas_release(mlc_engine_width(engine));
    for (size_t i = 0; i < engine->lane_count; i++)
        if (self->lanes[i].fault != SIZE_MAX)
            return MLC_FAIL(error, MLC_ERROR_DATA, "layer %s overflows at row %zu",
                            mlc_graph_last(&self->learner->graph)->name,
                            mlc_rows_at(rows, self->lanes[i].fault));
    const mlc_source written = mlc_dense_source(&output);
    return mlc_rows_check(&(mlc_rows){.count = rows->count}, &written,
                          self->has_unit ? "the gradient" : "the activation",
                          (mlc_demand){MLC_FLOAT64, false}, self->threads, error);
}

void mlc_probe_close(mlc_probe *self) {
    mlc_engine_free(self->engine);
    mlc_arena_free(&self->arena);
}

/* ---- The public verbs ---- */

/* Checks the shape of the rows, and finds that of their activations. */
static mlc_status find_shape(mlc_probe *self, const mlc_dataset *data, mlc_error *error) {
    MLC_TRY(mlc_dataset_require_memory(data, "inspected", error));
    const mlc_rows rows = mlc_rows_all(data);
    MLC_TRY(mlc_learner_check_shape(self->whole, &rows, error));
    mlc_graph graph;
    MLC_TRY(mlc_graph_resize(&graph, &self->learner->graph,
                             mlc_learner_grid(self->whole, data->shape), &self->arena, error));
    self->shape = mlc_layer_row_shape(mlc_graph_last(&graph));
    return MLC_OK;
}

static mlc_status fill(mlc_probe *self, const mlc_dataset *data, const mlc_array *output,
                       mlc_error *error) {
    MLC_TRY(find_shape(self, data, error));
    const mlc_learner *learner = self->whole;
    const mlc_rows rows = mlc_rows_all(data);
    MLC_TRY(mlc_learner_check_inputs(learner, &rows, self->threads, error));
    const size_t width = self->has_unit ? data->shape.size : self->shape.size;
    mlc_array matrix;
    MLC_TRY(mlc_array_expect_floats(&matrix, output, "output", rows.count, width, error));
    MLC_TRY(mlc_pipeline_check(&learner->inputs, &rows, MLC_X, self->threads, error));
    MLC_TRY(mlc_probe_plan(self, mlc_load_of(&rows, rows.count), error));
    return mlc_probe_run(self, &rows, matrix, error);
}

/* Without a unit, it writes the activations. */
static mlc_status look(const mlc_model *model, const char *layer, const int64_t *unit,
                       const mlc_dataset *rows, const mlc_array *output, mlc_error *error) {
    mlc_probe probe = {0};
    const mlc_float_mode host = mlc_float_mode_enter();
    mlc_status status = unit ? mlc_probe_choose(&probe, model, layer, *unit, error)
                             : mlc_probe_aim(&probe, model, layer, error);
    if (!status)
        status = fill(&probe, rows, output, error);
    mlc_float_mode_leave(host);
    mlc_probe_close(&probe);
    return status;
}

mlc_status mlc_model_activations(const mlc_model *model, const char *layer, const mlc_dataset *rows,
                                 const mlc_array *output, mlc_error *error) {
    MLC_REQUIRE(layer, error);
    return look(model, layer, NULL, rows, output, error);
}

mlc_status mlc_model_input_gradient(const mlc_model *model, const char *layer, int64_t unit,
                                    const mlc_dataset *rows, const mlc_array *output,
                                    mlc_error *error) {
    return look(model, layer, &unit, rows, output, error);
}

mlc_status mlc_model_layer_info(const mlc_model *model, const char *layer, const mlc_dataset *rows,
                                mlc_array *layout, mlc_error *error) {
    MLC_REQUIRE(layer, error);
    MLC_REQUIRE(layout, error);
    mlc_probe probe = {0};
    mlc_status status = mlc_probe_aim(&probe, model, layer, error);
    if (!status)
        status = find_shape(&probe, rows, error);
    mlc_probe_close(&probe);
    MLC_TRY(status);
    int64_t extents[MLC_MAX_RANK] = {(int64_t)rows->count};
    for (size_t axis = 0; axis < probe.shape.rank; axis++)
        extents[axis + 1] = (int64_t)probe.shape.extent[axis];
    *layout = mlc_array_of(NULL, mlc_real_type(model->learner->precision),
                           (int32_t)probe.shape.rank + 1, extents);
    return MLC_OK;
}
