/* Turning a model's description into a learner with fresh weights. */
#include "models/attempt.h"

/* The one layer of a kind that takes no others. Its tensors go by their own short names. */
static mlc_status plan_single_layer(mlc_learner *self, const mlc_model *model, mlc_shape input,
                                    size_t outputs, mlc_error *error) {
    const mlc_training *training = &model->settings.training;
    const char *head = model->kind->head;
    mlc_layer layers[2] = {model->layers[0]};
    MLC_TRY(mlc_layer_describe(layers, 1, mlc_layer_named(head ? head : "dense", self->precision),
                               head || training->intercept ? NULL : "bias=false", error));
    if (head)
        layers[1].settings = training->own;
    mlc_format(layers[1].name, sizeof layers[1].name, "%s", model->kind->component.name);
    MLC_TRY(mlc_graph_plan(&self->graph, layers, 2, input, mlc_max(outputs, head ? 2 : 1),
                           self->precision, &self->arena, error));
    mlc_layer *layer = &self->graph.layers[1];
    for (size_t t = 0; t < layer->tensor_count; t++)
        mlc_format(layer->tensor_names[t], MLC_TENSOR_NAME_SIZE, "%s",
                   !head && t == 1 ? "intercept" : layer->tensors[t].name);
    return MLC_OK;
}

mlc_status mlc_model_begin_learner(mlc_learner **learner, const mlc_model *model, mlc_shape input,
                                   mlc_error *error) {
    mlc_learner *self = *learner = mlc_allocate(1, sizeof *self);
    if (!self || !(self->option_text = mlc_take_text(&self->arena, model->option_text)))
        return MLC_OUT_OF_MEMORY(error, "the weights");
    self->shape = input;
    self->outlook = mlc_outlook_of(model->layers, model->layer_count, input);
    if (self->outlook.tokens && model->transforms.count)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "layer %s takes tokens, which transform %s would change",
                        self->outlook.reader, model->transforms.steps->name);
    self->precision = (mlc_precision)model->settings.training.precision;
    self->is_autoencoder = model->settings.training.autoencoder;
    self->inputs = model->transforms;
    self->inputs.positions = self->outlook.grid.rank ? self->outlook.grid.size : 0;
    self->inputs.feeds_float32 = self->precision == MLC_FLOAT32;
    return mlc_pipeline_plan(&self->inputs, input.size, &self->arena, error);
}

mlc_status mlc_model_sketch(const mlc_learner **sketch, const mlc_model *model, mlc_shape input,
                            mlc_arena *arena, mlc_error *error) {
    *sketch = NULL;
    const mlc_outlook outlook = mlc_outlook_of(model->layers, model->layer_count, input);
    if (!outlook.grid.rank)
        return MLC_OK;
    mlc_learner *self = mlc_take(arena, 1, sizeof *self);
    mlc_layer *layers = mlc_take(arena, model->layer_count, sizeof *layers);
    if (!self || !layers)
        return MLC_OUT_OF_MEMORY(error, "the layers");
    const mlc_precision precision = (mlc_precision)model->settings.training.precision;
    /* Transforms may yet change the input's width. A concat has the grid of a sum, at any widths.
     */
    for (size_t i = 0; i < model->layer_count; i++) {
        layers[i] = model->layers[i];
        if (i && layers[i].type->joins && model->transforms.count)
            layers[i].type = mlc_layer_named("concat", precision);
    }
    self->shape = input;
    self->outlook = outlook;
    *sketch = self;
    return mlc_graph_plan(&self->graph, layers, model->layer_count, input, 2, precision, arena,
                          error);
}

/* Of a row that comes out of the transforms. */
static mlc_shape transformed_shape(const mlc_learner *learner) {
    const size_t width = learner->inputs.width;
    if (width == learner->shape.size)
        return learner->shape;
    mlc_shape shape = learner->outlook.grid;
    shape.extent[shape.rank++] = width / shape.size;
    shape.size = width;
    return shape;
}

mlc_status mlc_model_plan_layers(mlc_learner *learner, const mlc_model *model, size_t outputs,
                                 mlc_error *error) {
    const size_t width = learner->inputs.width;
    if (!width)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "the transforms learn their width from rows; use mlc_model_build_for");
    const mlc_shape input = transformed_shape(learner);
    if (learner->is_autoencoder) {
        const mlc_learner *sketch;
        MLC_TRY(mlc_model_sketch(&sketch, model, input, &learner->arena, error));
        outputs = sketch && mlc_graph_last(&sketch->graph)->grid.rank
                      ? sketch->graph.layers[1].shape.size
                      : input.size;
    }
    return model->kind->takes_layers
               ? mlc_graph_plan(&learner->graph, model->layers, model->layer_count, input, outputs,
                                learner->precision, &learner->arena, error)
               : plan_single_layer(learner, model, input, outputs, error);
}

/* A frozen table cannot be learnt again, so a new learner takes it from the model's old one. */
static void keep_frozen(const mlc_graph *graph, const mlc_graph *old) {
    const mlc_tensor *table = mlc_graph_table(graph), *given = mlc_graph_table(old);
    if (!table || !given || !table->is_frozen || table->rows != given->rows ||
        table->columns != given->columns)
        return;
    for (size_t i = 0; i < table->rows * table->columns; i++)
        mlc_real_set(graph->values, table->offset + i, graph->precision,
                     mlc_real_get(old->values, given->offset + i, old->precision));
}

mlc_status mlc_model_finish_learner(mlc_learner *learner, const mlc_model *model, size_t outputs,
                                    mlc_error *error) {
    const mlc_training *training = &model->settings.training;
    MLC_TRY(mlc_model_plan_layers(learner, model, outputs, error));
    MLC_TRY(mlc_graph_allocate(&learner->graph, &learner->arena, error));
    mlc_graph_initialize(&learner->graph,
                         training->solver ? MLC_INIT_ZEROS : (mlc_init)training->init,
                         (uint64_t)training->seed);
    const mlc_learner *old = model->learner ? model->learner : model->original;
    if (old)
        keep_frozen(&learner->graph, &old->graph);
    return MLC_OK;
}

mlc_status mlc_shape_read(mlc_shape *input, int32_t rank, const int64_t *shape, mlc_error *error) {
    if (rank < 1 || rank >= MLC_MAX_RANK)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "a row has 1 to %d axes, not %d",
                        MLC_MAX_RANK - 1, (int)rank);
    *input = (mlc_shape){.rank = (size_t)rank, .size = 1};
    for (size_t axis = 0; axis < input->rank; axis++) {
        if (shape[axis] < 1)
            return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the shape has length %lld along axis %zu",
                            (long long)shape[axis], axis);
        input->size = mlc_product(input->size, input->extent[axis] = (size_t)shape[axis]);
    }
    if (input->size > MLC_MAX_WIDTH)
        return MLC_FAIL(error, MLC_ERROR_MEMORY,
                        "the shape is past the limit of %d values in a row", MLC_MAX_WIDTH);
    return MLC_OK;
}

/* Gives a begun learner its layers, and a loss that the first targets may still change. */
static mlc_status presume(mlc_learner *learner, const mlc_model *model, mlc_error *error) {
    MLC_TRY(mlc_model_finish_learner(learner, model, 0, error));
    const mlc_reading reading = mlc_targets_presume(model, mlc_graph_outputs(&learner->graph));
    learner->loss_is_open = reading.loss_is_open;
    return mlc_targets_bind(learner, model, reading, error);
}

static mlc_status build(mlc_attempt *attempt, mlc_shape input, mlc_error *error) {
    MLC_TRY(mlc_model_begin_learner(&attempt->fresh, attempt->model, input, error));
    return presume(attempt->fresh, attempt->model, error);
}

static mlc_status build_for(mlc_attempt *attempt, const mlc_dataset *data, mlc_error *error) {
    const mlc_model *model = attempt->model;
    const size_t threads = mlc_model_threads(model);
    mlc_rows *rows = &attempt->rows;
    MLC_TRY(mlc_rows_open(rows, data, &attempt->host, &attempt->arena, error));
    MLC_TRY(mlc_model_begin_learner(&attempt->fresh, model, rows->data->shape, error));
    mlc_learner *learner = attempt->fit.learner = attempt->fresh;
    MLC_TRY(mlc_learner_guard_inputs(learner, rows, threads, &attempt->arena, error));
    MLC_TRY(mlc_pipeline_learn(&learner->inputs, rows, MLC_X, threads, &learner->arena, error));
    MLC_TRY(mlc_attempt_take_column_names(attempt, error));
    if (!rows->data->targets)
        return presume(learner, model, error);

    mlc_reading reading;
    MLC_TRY(mlc_targets_read(&reading, model, model->settings.criterion, rows, true,
                             &attempt->arena, error));
    return mlc_attempt_take_targets(attempt, reading, error);
}

static mlc_status conclude(mlc_model *model, mlc_attempt *attempt, mlc_status status) {
    if (!status) {
        mlc_model_adopt(model, attempt->fresh);
        mlc_report_free(&model->report);
        attempt->fresh = NULL;
    }
    mlc_attempt_end(attempt);
    return status;
}

mlc_status mlc_model_build(mlc_model *model, int32_t rank, const int64_t *shape, mlc_error *error) {
    mlc_shape input;
    MLC_TRY(mlc_model_check_changeable(model, error));
    MLC_REQUIRE(shape, error);
    MLC_TRY(mlc_shape_read(&input, rank, shape, error));
    mlc_attempt attempt;
    mlc_attempt_begin(&attempt, model, false);
    return conclude(model, &attempt, build(&attempt, input, error));
}

mlc_status mlc_model_build_for(mlc_model *model, const mlc_dataset *rows, mlc_error *error) {
    MLC_TRY(mlc_model_check_changeable(model, error));
    MLC_REQUIRE(rows, error);
    mlc_attempt attempt;
    mlc_attempt_begin(&attempt, model, false);
    model->is_fitting = true;
    const mlc_status status = build_for(&attempt, rows, error);
    model->is_fitting = false;
    return conclude(model, &attempt, status);
}
