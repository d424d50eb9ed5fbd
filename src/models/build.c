/* Turning a model's description into a learner with fresh weights. */
#include "models/targets.h"

static mlc_status plan_graph(mlc_learner *self, const mlc_model *model, mlc_shape input,
                             size_t outputs, mlc_error *error) {
    const mlc_training *training = &model->settings.training;
    const mlc_precision precision = (mlc_precision)training->precision;
    if (model->kind->takes_layers)
        return mlc_graph_plan(&self->graph, model->layers, model->layer_count, input, outputs,
                              precision, &self->arena, error);

    mlc_layer layers[2] = {model->layers[0]};
    const mlc_component *dense =
        mlc_component_find(mlc_catalog_for(precision)->layers, mlc_text_of("dense"));
    MLC_TRY(mlc_layer_describe(layers, 1, (const mlc_layer_type *)dense,
                               training->intercept ? NULL : "bias=false", error));
    mlc_format(layers[1].name, sizeof layers[1].name, "%s", model->kind->component.name);
    MLC_TRY(mlc_graph_plan(&self->graph, layers, 2, input, mlc_max(outputs, 1), precision,
                           &self->arena, error));
    mlc_format(self->graph.layers[1].tensor_names[0], MLC_TENSOR_NAME_SIZE, "weights");
    mlc_format(self->graph.layers[1].tensor_names[1], MLC_TENSOR_NAME_SIZE, "intercept");
    return MLC_OK;
}

mlc_status mlc_model_make_learner(mlc_learner **learner, const mlc_model *model, mlc_shape input,
                                  size_t outputs, mlc_error *error) {
    mlc_learner *self = *learner = mlc_allocate(1, sizeof *self);
    if (!self)
        return MLC_OUT_OF_MEMORY(error, "the weights");
    MLC_TRY(plan_graph(self, model, input, outputs, error));
    self->inputs = model->transforms;
    mlc_pipeline_plan(&self->inputs, input.size, &self->arena);
    if (self->arena.failed)
        return MLC_OUT_OF_MEMORY(error, "the transforms");
    const mlc_training *training = &model->settings.training;
    mlc_graph_initialize(
        &self->graph, training->method == MLC_BY_SOLVER ? MLC_INIT_ZEROS : (mlc_init)training->init,
        (uint64_t)training->seed);
    return MLC_OK;
}

static mlc_status read_shape(mlc_shape *input, int32_t rank, const int64_t *shape,
                             mlc_error *error) {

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

static mlc_status build(mlc_learner **learner, const mlc_model *model, mlc_shape input,
                        mlc_error *error) {
    MLC_TRY(mlc_model_make_learner(learner, model, input, 0, error));
    const mlc_reading reading = mlc_targets_presume(model, mlc_graph_outputs(&(*learner)->graph));
    (*learner)->loss_is_open = reading.loss_is_open;
    return mlc_targets_bind(*learner, model, reading, error);
}

mlc_status mlc_model_build(mlc_model *model, int32_t rank, const int64_t *shape, mlc_error *error) {
    mlc_shape input;
    MLC_TRY(mlc_model_check_changeable(model, error));
    MLC_REQUIRE(shape, error);
    MLC_TRY(read_shape(&input, rank, shape, error));
    mlc_learner *learner = NULL;
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = build(&learner, model, input, error);
    mlc_float_mode_leave(host);
    if (status) {
        mlc_learner_free(learner);
        return status;
    }
    mlc_model_adopt(model, learner);
    mlc_report_free(&model->report);
    return MLC_OK;
}
