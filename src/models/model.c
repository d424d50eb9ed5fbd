/* A model's kind, options and life cycle. */
#include "models/model.h"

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

static void drop_snapshot(mlc_model *model) {
    if (model->snapshot)
        mlc_snapshot_release(atomic_exchange(&model->snapshot, NULL));
}

mlc_status mlc_model_check_changeable(mlc_model *model, mlc_error *error) {
    if (!model)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the model is NULL");
    if (model->is_fitting)
        return MLC_FAIL(error, MLC_ERROR_STATE, "the model cannot be changed during its own fit");
    drop_snapshot(model);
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

mlc_status mlc_model_take_options(mlc_model *model, const char *base, const char *changes,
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

mlc_status mlc_model_set_interrupt(mlc_model *model, mlc_interrupt interrupt, void *user,
                                   mlc_error *error) {
    MLC_TRY(mlc_model_check_changeable(model, error));
    model->interrupt = interrupt;
    model->interrupt_user = user;
    return MLC_OK;
}

static mlc_status hand_over(mlc_model **result, mlc_model *model, mlc_status status) {
    if (status)
        mlc_model_free(model);
    else
        *result = model;
    return status;
}

mlc_status mlc_model_create(mlc_model **model, const mlc_kind *kind, const char *base,
                            const char *changes, mlc_error *error) {
    mlc_model *self = mlc_allocate(1, sizeof *self);
    if (!self || !(self->layers = mlc_allocate(1, sizeof *self->layers)))
        return hand_over(model, self, MLC_OUT_OF_MEMORY(error, "the model"));
    self->kind = kind;
    self->layers[self->layer_count++] = (mlc_layer){.name = "input"};
    return hand_over(model, self, mlc_model_take_options(self, base, changes, error));
}

mlc_status mlc_model_new(mlc_model **model, const char *kind, const char *options,
                         mlc_error *error) {
    MLC_REQUIRE(model, error);
    *model = NULL;
    MLC_REQUIRE(kind, error);
    const mlc_component *found = mlc_component_find(mlc_kinds, mlc_text_of(kind));
    if (!found)
        return mlc_component_unknown("model kind", mlc_text_of(kind), mlc_kinds, NULL, error);
    return mlc_model_create(model, (const mlc_kind *)found, NULL, options, error);
}

void mlc_model_adopt(mlc_model *model, mlc_learner *learner) {
    mlc_engine_free(model->partial_engine);
    mlc_engine_free(model->loop.engine);
    mlc_free(model->loop.gradient);
    mlc_learner_free(model->learner);
    drop_snapshot(model);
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
    variant->interrupt = model->interrupt;
    variant->interrupt_user = model->interrupt_user;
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
        if (mlc_cut_step(&changes.given[i].key).length)
            return set_with_steps(model, options, error);
    return mlc_model_take_options(model, model->option_text, options, error);
}

mlc_status mlc_model_set_number(mlc_model *model, const char *key, double value, mlc_error *error) {
    MLC_REQUIRE(key, error);
    char assignment[MLC_ASSIGNMENT_SIZE];
    MLC_TRY(mlc_options_assign(assignment, key, value, error));
    return mlc_model_set(model, assignment, error);
}
