/* A model's steps, which are its transforms and layers: adding them, and making them again with
 * other options. */
#include "models/model.h"

#include <string.h>

/* For one more addition, and so perhaps one more layer. */
static mlc_status make_room(mlc_model *model, mlc_error *error) {
    if (model->addition_count + 1 < model->capacity)
        return MLC_OK;
    const size_t capacity = 2 * model->capacity + 2;
    mlc_layer *layers = mlc_reallocate(model->layers, model->layer_count * sizeof *layers, capacity,
                                       sizeof *layers);
    if (!layers)
        return MLC_OUT_OF_MEMORY(error, "the layers");
    model->layers = layers;
    mlc_addition *additions = mlc_reallocate(
        model->additions, model->addition_count * sizeof *additions, capacity, sizeof *additions);
    if (!additions)
        return MLC_OUT_OF_MEMORY(error, "the layers");
    model->additions = additions;
    model->capacity = capacity;
    return MLC_OK;
}

static mlc_status add_transform(mlc_model *model, const mlc_transform_type *type, const char *text,
                                mlc_error *error) {
    if (model->layer_count > 1)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "a transform must come before the first layer");
    return mlc_pipeline_add(&model->transforms, type, text, error);
}

static mlc_status add_layer(mlc_model *model, const mlc_layer_type *type, const char *text,
                            mlc_error *error) {
    if (!model->kind->takes_layers)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "a %s model takes transforms but no layers; use the kind network",
                        model->kind->component.name);
    if (model->layer_count > MLC_MAX_LAYERS)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "a network has at most %d layers", MLC_MAX_LAYERS);
    MLC_TRY(mlc_layer_describe(model->layers, model->layer_count, type, text, error));
    const char *name = model->layers[model->layer_count].name;
    for (size_t i = 0; i < model->transforms.count; i++)
        if (strcmp(name, model->transforms.steps[i].name) == 0 || strcmp(name, "targets") == 0)
            return MLC_FAIL(error, MLC_ERROR_OPTION, "the name %s is taken", name);
    model->layer_count++;
    return MLC_OK;
}

static mlc_status add_step(mlc_model *model, const char *name, const char *options,
                           mlc_error *error) {
    const mlc_component *const *layers = mlc_catalog_for(MLC_FLOAT64)->layers;
    const mlc_component *transform = mlc_component_find(mlc_transform_types(), mlc_text_of(name));
    const mlc_component *layer = mlc_component_find(layers, mlc_text_of(name));
    if (transform)
        return mlc_error_at(
            add_transform(model, (const mlc_transform_type *)transform, options, error), error,
            "%s", name);
    if (layer)
        return mlc_error_at(add_layer(model, (const mlc_layer_type *)layer, options, error), error,
                            "layer %zu (%s)", model->layer_count, name);
    return mlc_component_unknown("transform or layer", mlc_text_of(name), mlc_transform_types(),
                                 layers, error);
}

/* Adds a step with the options `base`, overridden by `changes`, and remembers them. */
static mlc_status add(mlc_model *model, const char *name, const char *base, const char *changes,
                      mlc_error *error) {
    MLC_TRY(make_room(model, error));
    mlc_addition *addition = &model->additions[model->addition_count];
    MLC_TRY(mlc_error_at(mlc_options_merge(&addition->options, base, changes, error), error, "%s",
                         name));
    const mlc_status status = add_step(model, name, addition->options, error);
    if (status) {
        mlc_free(addition->options);
        return status;
    }
    mlc_format(addition->type, sizeof addition->type, "%s", name);
    model->addition_count++;
    return MLC_OK;
}

mlc_status mlc_model_add(mlc_model *model, const char *name, const char *options,
                         mlc_error *error) {
    MLC_TRY(mlc_model_check_changeable(model, error));
    MLC_REQUIRE(name, error);
    if (model->learner)
        return MLC_FAIL(error, MLC_ERROR_STATE, "nothing can be added to a model that has weights");
    return add(model, name, NULL, options, error);
}

const char *mlc_model_step_name(const mlc_model *model, size_t step) {
    const size_t transforms = model->transforms.count;
    return step < transforms ? model->transforms.steps[step].name
                             : model->layers[1 + step - transforms].name;
}

mlc_text mlc_cut_step(mlc_text *key) {
    return memchr(key->start + 1, '.', key->length - 1) ? mlc_text_cut(key, '.') : mlc_text_of("");
}

/* Writes the changes that are meant for a step, without its name, and marks them as read. */
static const char *changes_for(const char *step, mlc_options *changes, char *text) {
    char *end = text;
    for (mlc_given *given = changes->given; given < changes->given + changes->count; given++) {
        mlc_text key = given->key;
        if (!mlc_text_is(mlc_cut_step(&key), step))
            continue;
        const size_t length = key.length + 1 + given->value.length;
        memcpy(end, key.start, length);
        end += length;
        *end++ = ' ';
        given->read = true;
    }
    *end = 0;
    return text;
}

static mlc_status unknown_step(const mlc_model *model, mlc_text key, mlc_error *error) {
    char names[sizeof error->message] = "";
    for (size_t i = 0; i < model->addition_count; i++)
        mlc_append(names, sizeof names, " %s", mlc_model_step_name(model, i));
    return MLC_FAIL(error, MLC_ERROR_OPTION, "%.*s names no transform or layer; the model has%s",
                    MLC_SHOW(key), *names ? names : " none");
}

/* Makes the model's additions again. `text` has room for all the changes. */
static mlc_status replay(mlc_model **variant, const mlc_model *model, mlc_options *changes,
                         char *text, mlc_error *error) {
    MLC_TRY(mlc_model_create(variant, model->kind, model->option_text,
                             changes_for("", changes, text), error));
    for (size_t i = 0; i < model->addition_count; i++)
        MLC_TRY(add(*variant, model->additions[i].type, model->additions[i].options,
                    changes_for(mlc_model_step_name(model, i), changes, text), error));
    for (size_t i = 0; i < changes->count; i++)
        if (!changes->given[i].read)
            return unknown_step(model, changes->given[i].key, error);
    return MLC_OK;
}

mlc_status mlc_model_vary(mlc_model **variant, const mlc_model *model, const char *changes,
                          mlc_error *error) {
    mlc_options parsed;
    *variant = NULL;
    MLC_TRY(mlc_options_parse(&parsed, changes, NULL, error));
    char *text = mlc_allocate((changes ? strlen(changes) : 0) + 2, 1);
    if (!text)
        return MLC_OUT_OF_MEMORY(error, "the options");
    const mlc_status status = replay(variant, model, &parsed, text, error);
    mlc_free(text);
    if (status) {
        mlc_model_free(*variant);
        *variant = NULL;
    }
    return status;
}
