/* The shapes and sizes of a model's steps. */
#include "models/description.h"
#include "models/inspect/probe.h"

#include <mlcore/inspect.h>

typedef struct {
    size_t parameters, fixed;
} counts;

static json_t *step_json(const char *name, const char *type, mlc_shape shape, counts values) {
    return json_pack("{ss ss so sI sI}", "name", name, "type", type, "shape", mlc_shape_json(shape),
                     "parameters", (json_int_t)values.parameters, "fixed",
                     (json_int_t)values.fixed);
}

static counts count_in_transform(const mlc_transform *step) {
    counts values = {0};
    for (size_t t = 0; t < step->type->statistic_count; t++)
        values.fixed += step->tensors[t].length;
    return values;
}

static counts count_in_layer(const mlc_layer *layer) {
    counts values = {0};
    for (const mlc_tensor *tensor = layer->tensors; tensor < layer->tensors + layer->tensor_count;
         tensor++)
        *(tensor->role == MLC_STATE ? &values.fixed : &values.parameters) +=
            tensor->rows * tensor->columns;
    return values;
}

/* Transforms before sequences and images work on the channels of each position. */
static mlc_shape shape_after(const mlc_transform *step, const mlc_learner *learner) {
    if (step->width == mlc_pipeline_channels(&learner->inputs))
        return learner->shape;
    mlc_shape shape = learner->outlook.grid;
    shape.size *= shape.extent[shape.rank++] = step->width;
    return shape;
}

static json_t *summarize(const mlc_learner *learner) {
    json_t *steps = json_array();
    for (size_t i = 0; i < learner->inputs.count; i++) {
        const mlc_transform *step = &learner->inputs.steps[i];
        mlc_json_append(&steps, step_json(step->name, step->type->component.name,
                                          shape_after(step, learner), count_in_transform(step)));
    }
    size_t parameters = 0;
    for (size_t place = 1; place < learner->graph.count; place++) {
        const mlc_layer *layer = &learner->graph.layers[place];
        const counts values = count_in_layer(layer);
        parameters += values.parameters;
        if (mlc_layer_is_users(&learner->graph, place))
            mlc_json_append(&steps, step_json(layer->name, layer->type->component.name,
                                              mlc_layer_row_shape(layer), values));
    }
    return json_pack("{so so sI}", "shape", mlc_shape_json(learner->shape), "steps", steps,
                     "parameters", (json_int_t)parameters);
}

mlc_status mlc_model_summary_json(const mlc_model *model, char **json, mlc_error *error) {
    MLC_REQUIRE(json, error);
    *json = NULL;
    MLC_TRY(mlc_model_check_built(model, error));
    return mlc_json_hand_over(json, summarize(model->learner), error);
}
