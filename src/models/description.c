/* What a model is, without its numbers. */
#include "models/description.h"

static json_t *steps_of(const mlc_model *model) {
    json_t *steps = json_array();
    for (size_t i = 0; i < model->addition_count; i++)
        mlc_json_append(&steps, json_pack("{ssssss}", "type", model->additions[i].type, "name",
                                          mlc_model_step_name(model, i), "options",
                                          model->additions[i].options));
    return steps;
}

static json_t *list_of(mlc_names names) {
    json_t *list = json_array();
    for (size_t i = 0; i < names.count; i++)
        mlc_json_append(&list, json_string(names.items[i]));
    return list;
}

json_t *mlc_shape_json(mlc_shape shape) {
    json_t *list = json_array();
    for (size_t axis = 0; axis < shape.rank; axis++)
        mlc_json_append(&list, json_integer((json_int_t)shape.extent[axis]));
    return list;
}

static json_t *describe_learner(const mlc_learner *learner) {
    json_t *classes = json_array();
    for (size_t i = 0; i < learner->classes.count; i++)
        mlc_json_append(&classes, json_integer(learner->classes.labels[i]));
    const mlc_loss *loss = learner->criterion.loss;
    const char *predicts = loss->meaning == MLC_SPELLING     ? "sequences"
                           : learner->classes.count          ? "labels"
                           : loss->meaning == MLC_QUANTITIES ? "quantities"
                                                             : "answers";
    return json_pack("{so ss ss sI so ss so so so}", "shape", mlc_shape_json(learner->shape),
                     "precision", learner->precision == MLC_FLOAT32 ? "float32" : "float64", "loss",
                     loss->component.name, "outputs",
                     (json_int_t)mlc_graph_outputs(&learner->graph), "output_grid",
                     mlc_shape_json(mlc_graph_last(&learner->graph)->grid), "predicts", predicts,
                     "classes", classes, "class_names", list_of(learner->class_names),
                     "column_names", list_of(learner->column_names));
}

json_t *mlc_model_description(const mlc_model *model) {
    json_t *root = json_pack("{ssssso}", "kind", model->kind->component.name, "options",
                             model->option_text, "steps", steps_of(model));
    if (model->learner && json_object_update_new(root, describe_learner(model->learner))) {
        json_decref(root);
        return NULL;
    }
    return root;
}

mlc_status mlc_model_description_json(const mlc_model *model, char **json, mlc_error *error) {
    MLC_REQUIRE(json, error);
    *json = NULL;
    MLC_REQUIRE(model, error);
    return mlc_json_hand_over(json, mlc_model_description(model), error);
}

static const char *name_at(mlc_names names, int64_t index) {
    return (uint64_t)index < names.count ? names.items[index] : NULL;
}

const char *mlc_model_class_name(const mlc_model *model, int64_t label) {
    return model && model->learner ? name_at(model->learner->class_names, label) : NULL;
}

const char *mlc_model_column_name(const mlc_model *model, int64_t column) {
    return model && model->learner ? name_at(model->learner->column_names, column) : NULL;
}
