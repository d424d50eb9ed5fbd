/* Fitting: checks the rows, prepares a learner beside the model's own, and hands it to a method.
 * A fit that fails, other than by diverging, leaves the model as it was. */
#include "kernels/blas.h"
#include "models/targets.h"

/* Transforms freeze after the first partial fit, so it must show them something. */
enum { FEWEST_ROWS_TO_LEARN_FROM = 10 };

typedef struct {
    mlc_model *model;
    mlc_fit fit;
    mlc_arena arena;
    mlc_rows rows, validation;
    mlc_learner *fresh; /* not yet the model's */
    mlc_float_mode host;
} attempt;

static mlc_status check_options(const mlc_model *model, bool partial, bool validated,
                                mlc_error *error) {
    const mlc_training *training = &model->settings.training;
    const bool holds_out = training->validation_fraction > 0;
    if (!partial && holds_out && validated)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "option validation_fraction has no effect with a validation dataset");
    if (!partial && training->patience > 0 && !holds_out && !validated)
        return MLC_FAIL(
            error, MLC_ERROR_OPTION,
            "option patience has no effect without a validation dataset or validation_fraction");
    if (!partial)
        return MLC_OK;
    if (training->method != MLC_BY_DESCENT)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "optimizer=%.*s needs all rows at once; for partial fits choose an update "
                        "rule such as optimizer=sgd or adam",
                        MLC_SHOW(training->optimizer));
    if (mlc_text_is(training->class_weight, "balanced"))
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "class_weight=balanced would differ between partial fits; give the "
                        "weights, as in 0:1,1:5");
    return mlc_update_check_endless(&training->update, error);
}

/* Chooses the learner to train: a new one, the model's own, or a copy of that which is yet to see
 * its first targets. */
static mlc_status choose_learner(attempt *self, mlc_error *error) {
    const mlc_model *model = self->model;
    mlc_learner *old = self->fit.is_partial ? model->learner : NULL;
    self->fit.learner = old;
    if (old && old->has_seen_targets)
        return MLC_OK;

    mlc_criterion criterion = old ? old->criterion : model->settings.criterion;
    if (old && old->loss_is_open)
        criterion.loss = NULL;
    mlc_reading reading;
    MLC_TRY(mlc_targets_read(&reading, model, criterion, &self->rows, self->fit.is_partial,
                             &self->arena, error));
    MLC_TRY(old ? mlc_learner_clone(&self->fresh, old, error)
                : mlc_model_make_learner(&self->fresh, model, self->rows.data->shape,
                                         reading.outputs, error));
    self->fit.learner = self->fresh;
    self->fresh->has_seen_targets = true;
    return mlc_targets_bind(self->fresh, model, reading, error);
}

static mlc_status prepare_validation(attempt *self, const mlc_dataset *data, mlc_error *error) {
    const size_t threads = mlc_model_threads(self->model);
    MLC_TRY(mlc_rows_present(&self->validation, data, &self->arena, error));
    MLC_TRY(mlc_learner_check_inputs(self->fit.learner, &self->validation, threads, error));
    return mlc_targets_prepare(&self->validation, self->fit.learner, threads, &self->arena, error);
}

static mlc_status prepare_rows(attempt *self, const mlc_dataset *validation, mlc_error *error) {
    const mlc_training *training = self->fit.training;
    mlc_learner *learner = self->fit.learner;
    mlc_rows *rows = &self->rows;
    const size_t threads = mlc_model_threads(self->model);
    /* A solver meets any value that is not finite in its own pass, and is spared this one. */
    if (training->method != MLC_BY_SOLVER || learner->inputs.count)
        MLC_TRY(mlc_learner_check_inputs(learner, rows, threads, error));
    MLC_TRY(mlc_targets_prepare(rows, learner, threads, &self->arena, error));

    if (validation)
        MLC_TRY(mlc_error_at(prepare_validation(self, validation, error), error, "validation"));
    else if (training->validation_fraction > 0 && !self->fit.is_partial)
        MLC_TRY(mlc_rows_hold_out(rows, &self->validation, training->validation_fraction,
                                  rows->classes ? learner->classes.count : 0,
                                  mlc_random_stream((uint64_t)training->seed, MLC_FOR_SPLIT, 0),
                                  &self->arena, error));
    self->fit.validation = self->validation.count ? &self->validation : NULL;

    if (self->fit.is_partial && rows->count < FEWEST_ROWS_TO_LEARN_FROM &&
        !mlc_pipeline_is_learnt(&learner->inputs))
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "the transforms learn from the first partial fit, which needs at least %d "
                        "rows, not %zu",
                        FEWEST_ROWS_TO_LEARN_FROM, rows->count);
    MLC_TRY(mlc_pipeline_learn(&learner->inputs, rows, &rows->data->x, threads, error));
    MLC_TRY(mlc_pipeline_learn(&learner->targets, rows, &rows->data->y, threads, error));
    return mlc_rows_weigh_classes(rows, &learner->classes, training->class_weight, &self->arena,
                                  error);
}

static mlc_status prepare_engines(attempt *self, mlc_error *error) {
    mlc_model *model = self->model;
    mlc_fit *fit = &self->fit;
    const mlc_graph *graph = &fit->learner->graph;
    const size_t threads = mlc_model_threads(model),
                 batch = mlc_batch_size(fit->training, self->rows.count);
    if (fit->training->method == MLC_BY_LBFGS && graph->is_random)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "optimizer=lbfgs needs a fixed objective, but %s is random",
                        graph->is_random->component.name);
    if (graph->couples_rows && batch == 1 && (!fit->is_partial || fit->training->batch_size == 1))
        return MLC_FAIL(error, MLC_ERROR_OPTION, "%s needs batches of more than one row",
                        graph->couples_rows->component.name);

    if (fit->validation)
        MLC_TRY(mlc_engine_new(&fit->judge, fit->learner, MLC_TO_PREDICT, fit->validation->count,
                               threads, error));
    mlc_engine *kept = model->partial_engine;
    if (kept && !self->fresh && kept->batch == batch && kept->threads == threads) {
        fit->engine = kept;
        model->partial_engine = NULL;
    } else if (fit->training->method != MLC_BY_SOLVER) {
        MLC_TRY(mlc_engine_new(&fit->engine, fit->learner, MLC_TO_TRAIN, batch, threads, error));
    }
    return MLC_OK;
}

static void commit(attempt *self) {
    if (self->fresh)
        mlc_model_adopt(self->model, self->fresh);
    self->fresh = NULL;
    self->model->loop.can_go_backward = false;
}

static mlc_status solve(attempt *self, mlc_error *error) {
    mlc_fit *fit = &self->fit;
    mlc_report report = {.stop = MLC_STOP_CONVERGED};
    fit->report = &report;
    const mlc_status status = self->model->kind->solve(fit, error);
    fit->report = &self->model->report;
    if (status == MLC_ERROR_DATA) /* name the place, if an input is at fault */
        MLC_TRY(mlc_learner_check_inputs(fit->learner, fit->rows, mlc_model_threads(self->model),
                                         error));
    MLC_TRY(status);
    if (fit->validation)
        mlc_report_set(&report, "validation_loss", mlc_engine_loss(fit->judge, fit->validation));
    fit->learner->weight_seen = fit->rows->total_weight;
    commit(self);
    mlc_report_free(fit->report);
    *fit->report = report;
    return MLC_OK;
}

/* The callback must see the new learner, so that takes the old one's place on trial. */
static mlc_status iterate(attempt *self, mlc_error *error) {
    mlc_model *model = self->model;
    mlc_learner *old = NULL;
    mlc_report old_report = model->report;
    model->report = (mlc_report){0};
    if (self->fresh) {
        old = model->learner;
        model->learner = NULL;
    }
    const bool on_trial = self->fresh;
    commit(self);

    model->is_fitting = true;
    const mlc_status status = self->fit.training->method == MLC_BY_DESCENT
                                  ? mlc_descend(&self->fit, error)
                                  : mlc_fit_by_lbfgs(&self->fit, !model->kind->takes_layers, error);
    model->is_fitting = false;
    const bool stands = !status || status == MLC_ERROR_DIVERGED;
    if (on_trial && !stands)
        mlc_model_adopt(model, old);
    else
        mlc_learner_free(old);
    mlc_report_free(stands ? &old_report : &model->report);
    if (!stands)
        model->report = old_report;
    return status;
}

static mlc_status run(attempt *self, const mlc_dataset *train, const mlc_dataset *validation,
                      mlc_error *error) {
    const mlc_fit *fit = &self->fit;
    MLC_TRY(check_options(self->model, fit->is_partial, validation, error));
    MLC_TRY(mlc_rows_present(&self->rows, train, &self->arena, error));
    MLC_TRY(choose_learner(self, error));
    MLC_TRY(prepare_rows(self, validation, error));
    if (self->model->kind->prime && fit->training->method == MLC_BY_DESCENT &&
        (!fit->is_partial || !self->model->learner))
        MLC_TRY(self->model->kind->prime(fit, error));
    MLC_TRY(prepare_engines(self, error));

    const size_t width = mlc_max(fit->engine ? mlc_engine_width(fit->engine) : 0,
                                 fit->judge ? mlc_engine_width(fit->judge) : 0);
    MLC_TRY(mlc_blas_reserve(width, error));
    const mlc_status status = fit->engine ? iterate(self, error) : solve(self, error);
    mlc_blas_release(width);
    if (!status && self->model->kind->conclude)
        self->model->kind->conclude(fit);
    return status;
}

static mlc_status fit_model(mlc_model *model, const mlc_dataset *train,
                            const mlc_dataset *validation, bool partial, mlc_error *error) {
    MLC_TRY(mlc_model_check_changeable(model, error));
    if (!train)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the training dataset is NULL");
    attempt self = {.model = model, .host = mlc_float_mode_enter()};
    self.fit = (mlc_fit){.training = &model->settings.training,
                         .rows = &self.rows,
                         .is_partial = partial,
                         .arena = &self.arena,
                         .report = &model->report,
                         .callback = model->callback,
                         .user = model->user,
                         .host = &self.host};
    const mlc_status status = run(&self, train, validation, error);
    if (partial && !status) {
        mlc_engine_free(model->partial_engine);
        model->partial_engine = self.fit.engine;
    } else {
        mlc_engine_free(self.fit.engine);
    }
    mlc_engine_free(self.fit.judge);
    mlc_learner_free(self.fresh);
    mlc_arena_free(&self.arena);
    mlc_float_mode_leave(self.host);
    return status;
}

mlc_status mlc_model_fit(mlc_model *model, const mlc_dataset *train, const mlc_dataset *validation,
                         mlc_error *error) {
    return fit_model(model, train, validation, false, error);
}

mlc_status mlc_model_partial_fit(mlc_model *model, const mlc_dataset *train, mlc_error *error) {
    return fit_model(model, train, NULL, true, error);
}
