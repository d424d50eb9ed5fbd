/* Describing a model: its kind, options, transforms and layers. */
#include "models/model.h"

#include <string.h>

extern const mlc_kind mlc_kind_linear, mlc_kind_logistic, mlc_kind_perceptron, mlc_kind_adaline,
    mlc_kind_gaussian, mlc_kind_naive_bayes, mlc_kind_kmeans, mlc_kind_network;

const mlc_component *const mlc_kinds[] = {
    &mlc_kind_linear.component,  &mlc_kind_logistic.component, &mlc_kind_perceptron.component,
    &mlc_kind_adaline.component, &mlc_kind_gaussian.component, &mlc_kind_naive_bayes.component,
    &mlc_kind_kmeans.component,  &mlc_kind_network.component,  NULL,
};

static mlc_status read_loss(mlc_criterion *criterion, mlc_options *options, const mlc_kind *kind,
                            mlc_text name, mlc_error *error) {
    const mlc_component *const *losses = mlc_catalog_for(MLC_FLOAT64)->losses, *loss = NULL;
    if (!mlc_text_is(name, "auto"))
        MLC_TRY(
            mlc_options_choose(options, "loss", name, losses, &loss, &criterion->settings, error));
    else if (kind->takes_layers)
        mlc_options_pass_over_list(options, losses, "loss", "auto");
    criterion->loss = (const mlc_loss *)loss;
    return MLC_OK;
}

static mlc_status read_settings(mlc_model_settings *settings, const mlc_kind *kind,
                                const char *text, mlc_error *error) {
    *settings = (mlc_model_settings){.training = {.loss = mlc_text_of("auto"),
                                                  .class_weight = mlc_text_of("none"),
                                                  .inner_loss = kind->loss}};
    mlc_training *training = &settings->training;
    mlc_options options;
    MLC_TRY(mlc_options_parse(&options, text, kind->defaults, error));
    MLC_TRY(mlc_options_read(&options, kind->component.options, training, error));
    MLC_TRY(mlc_class_weight_check(training->class_weight, error));
    MLC_TRY(mlc_training_read(training, &options, !kind->method, error));
    MLC_TRY(read_loss(&settings->criterion, &options, kind, training->loss, error));
    if (kind->settle)
        MLC_TRY(kind->settle(training, settings->criterion.loss, error));
    if (training->inner_loss)
        settings->criterion.loss = mlc_loss_named(training->inner_loss, MLC_FLOAT64);
    mlc_options_pass_over_list(&options, mlc_kinds, "kind", kind->component.name);
    MLC_TRY(mlc_training_choose(training, &options, kind->method, kind->solvers, error));
    return mlc_options_finish(&options, error);
}

mlc_status mlc_model_check_changeable(const mlc_model *model, mlc_error *error) {
    if (!model)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the model is NULL");
    if (model->is_fitting)
        return MLC_FAIL(error, MLC_ERROR_STATE, "the model cannot be changed during its own fit");
    return MLC_OK;
}

mlc_status mlc_model_check_built(const mlc_model *model, mlc_error *error) {
    if (!model)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the model is NULL");
    if (!model->learner)
        return MLC_FAIL(
            error, MLC_ERROR_STATE,
            "the model has no weights yet: call mlc_model_fit or mlc_model_build first");
    return MLC_OK;
}

static mlc_status set_own_options(mlc_model *model, const char *base, const char *changes,
                                  mlc_error *error) {
    char *text;
    mlc_model_settings settings;
    MLC_TRY(mlc_options_merge(&text, base, changes, error));
    const mlc_status status = read_settings(&settings, model->kind, text, error);
    mlc_free(status ? text : model->option_text);
    MLC_TRY(status);
    model->option_text = text;
    model->settings = settings;
    mlc_criterion *in_use = model->learner ? &model->learner->criterion : NULL;
    if (in_use && mlc_text_is(settings.training.loss, in_use->loss->component.name))
        in_use->settings = settings.criterion.settings;
    return MLC_OK;
}

mlc_status mlc_model_set_callback(mlc_model *model, mlc_callback callback, void *user,
                                  mlc_error *error) {
    MLC_TRY(mlc_model_check_changeable(model, error));
    model->callback = callback;
    model->user = user;
    return MLC_OK;
}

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

static mlc_status hand_over(mlc_model **result, mlc_model *model, mlc_status status) {
    if (status)
        mlc_model_free(model);
    else
        *result = model;
    return status;
}

/* With the options `base`, overridden by `changes`. The caller frees *model, even on failure. */
static mlc_status start(mlc_model **model, const mlc_kind *kind, const char *base,
                        const char *changes, mlc_error *error) {
    mlc_model *self = *model = mlc_allocate(1, sizeof *self);
    if (!self)
        return MLC_OUT_OF_MEMORY(error, "the model");
    self->kind = kind;
    MLC_TRY(set_own_options(self, base, changes, error));
    MLC_TRY(make_room(self, error));
    self->layers[self->layer_count++] = (mlc_layer){.name = "input"};
    return MLC_OK;
}

mlc_status mlc_model_new(mlc_model **model, const char *kind, const char *options,
                         mlc_error *error) {
    MLC_REQUIRE(model, error);
    *model = NULL;
    MLC_REQUIRE(kind, error);
    const mlc_component *found = mlc_component_find(mlc_kinds, mlc_text_of(kind));
    if (!found)
        return mlc_component_unknown("model kind", mlc_text_of(kind), mlc_kinds, NULL, error);
    mlc_model *self;
    const mlc_status status = start(&self, (const mlc_kind *)found, NULL, options, error);
    return hand_over(model, self, status);
}

void mlc_model_adopt(mlc_model *model, mlc_learner *learner) {
    mlc_engine_free(model->partial_engine);
    mlc_engine_free(model->loop.engine);
    mlc_free(model->loop.gradient);
    mlc_learner_free(model->learner);
    model->partial_engine = NULL;
    model->loop = (mlc_own_loop){0};
    model->learner = learner;
}

void mlc_model_free(mlc_model *model) {
    if (!model)
        return;
    mlc_model_adopt(model, NULL);
    mlc_report_free(&model->report);
    for (size_t i = 0; i < model->addition_count; i++)
        mlc_free(model->additions[i].options);
    mlc_free(model->additions);
    mlc_free(model->layers);
    mlc_free(model->option_text);
    mlc_free(model);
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

static const char *step_name(const mlc_model *model, size_t step) {
    const size_t transforms = model->transforms.count;
    return step < transforms ? model->transforms.steps[step].name
                             : model->layers[1 + step - transforms].name;
}

/* The step in "step.option", which is cut from *key; empty for one of the model's own options. */
static mlc_text cut_step(mlc_text *key) {
    return memchr(key->start + 1, '.', key->length - 1) ? mlc_text_cut(key, '.') : mlc_text_of("");
}

/* Writes the changes that are meant for a step, without its name, and marks them as read. */
static const char *changes_for(const char *step, mlc_options *changes, char *text) {
    char *end = text;
    for (mlc_given *given = changes->given; given < changes->given + changes->count; given++) {
        mlc_text key = given->key;
        if (!mlc_text_is(cut_step(&key), step))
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
        mlc_append(names, sizeof names, " %s", step_name(model, i));
    return MLC_FAIL(error, MLC_ERROR_OPTION, "%.*s names no transform or layer; the model has%s",
                    MLC_SHOW(key), *names ? names : " none");
}

/* Makes the model's additions again. `text` has room for all the changes. */
static mlc_status replay(mlc_model **variant, const mlc_model *model, mlc_options *changes,
                         char *text, mlc_error *error) {
    MLC_TRY(start(variant, model->kind, model->option_text, changes_for("", changes, text), error));
    for (size_t i = 0; i < model->addition_count; i++)
        MLC_TRY(add(*variant, model->additions[i].type, model->additions[i].options,
                    changes_for(step_name(model, i), changes, text), error));
    for (size_t i = 0; i < changes->count; i++)
        if (!changes->given[i].read)
            return unknown_step(model, changes->given[i].key, error);
    return MLC_OK;
}

mlc_status mlc_model_vary(mlc_model **variant, const mlc_model *model, const char *changes,
                          mlc_error *error) {
    mlc_options parsed;
    mlc_model *self = *variant = NULL;
    MLC_TRY(mlc_options_parse(&parsed, changes, NULL, error));
    char *text = mlc_allocate((changes ? strlen(changes) : 0) + 2, 1);
    if (!text)
        return MLC_OUT_OF_MEMORY(error, "the options");
    const mlc_status status = replay(&self, model, &parsed, text, error);
    mlc_free(text);
    return hand_over(variant, self, status);
}

static mlc_status copy_state(mlc_model *self, const mlc_model *model, mlc_error *error) {
    self->callback = model->callback;
    self->user = model->user;
    MLC_TRY(mlc_report_copy(&self->report, &model->report, error));
    return model->learner ? mlc_learner_clone(&self->learner, model->learner, error) : MLC_OK;
}

mlc_status mlc_model_clone(mlc_model **clone, const mlc_model *model, mlc_error *error) {
    MLC_REQUIRE(clone, error);
    *clone = NULL;
    MLC_REQUIRE(model, error);
    mlc_model *self;
    MLC_TRY(mlc_model_vary(&self, model, NULL, error));
    return hand_over(clone, self, copy_state(self, model, error));
}

static mlc_status set_with_steps(mlc_model *model, const char *options, mlc_error *error) {
    if (model->learner)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "the transforms and layers of a model that has weights cannot be changed");
    mlc_model *variant;
    MLC_TRY(mlc_model_vary(&variant, model, options, error));
    variant->callback = model->callback;
    variant->user = model->user;
    const mlc_model old = *model;
    *model = *variant;
    *variant = old;
    mlc_model_free(variant);
    return MLC_OK;
}

mlc_status mlc_model_set(mlc_model *model, const char *options, mlc_error *error) {
    MLC_TRY(mlc_model_check_changeable(model, error));
    mlc_options changes;
    MLC_TRY(mlc_options_parse(&changes, options, NULL, error));
    for (size_t i = 0; i < changes.count; i++)
        if (cut_step(&changes.given[i].key).length)
            return set_with_steps(model, options, error);
    return set_own_options(model, model->option_text, options, error);
}

mlc_status mlc_model_set_number(mlc_model *model, const char *key, double value, mlc_error *error) {
    MLC_REQUIRE(key, error);
    char assignment[MLC_ASSIGNMENT_SIZE];
    MLC_TRY(mlc_options_assign(assignment, key, value, error));
    return mlc_model_set(model, assignment, error);
}
