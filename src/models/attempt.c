/* Preparing a fit. */
#include "models/attempt.h"

#include "models/unroll.h"

/* Transforms freeze after the first partial fit, so it must show them something. */
enum { FEWEST_ROWS_TO_LEARN_FROM = 10 };

void mlc_attempt_begin(mlc_attempt *attempt, const mlc_model *model, bool partial) {
    *attempt = (mlc_attempt){.model = model, .host = mlc_float_mode_enter()};
    attempt->fit = (mlc_fit){.training = &model->settings.training,
                             .previous = model->learner,
                             .rows = &attempt->rows,
                             .is_partial = partial,
                             .arena = &attempt->arena,
                             .callback = model->callback,
                             .user = model->user,
                             .host = &attempt->host};
}

void mlc_attempt_end(mlc_attempt *attempt) {
    mlc_rows_close(&attempt->rows);
    mlc_rows_close(&attempt->validation);
    mlc_engine_free(attempt->fit.engine);
    mlc_engine_free(attempt->fit.judge);
    mlc_learner_free(attempt->fresh);
    mlc_arena_free(&attempt->arena);
    mlc_float_mode_leave(attempt->host);
}

/* Chooses the learner to train: a new one, or for a partial fit the model's own. That is copied if
 * a failure could leave it half changed: by its first targets, by priming, or by a solver. */
static mlc_status choose_learner(mlc_attempt *self, mlc_reading *reading, mlc_error *error) {
    const mlc_model *model = self->model;
    mlc_learner *old = self->fit.learner = self->fit.is_partial ? model->learner : NULL;
    if (!old || !old->has_seen_targets) {
        mlc_criterion criterion = old ? old->criterion : model->settings.criterion;
        if (old && old->loss_is_open)
            criterion.loss = NULL;
        MLC_TRY(mlc_targets_read(reading, model, criterion, &self->rows, self->fit.is_partial,
                                 &self->arena, error));
    } else if (!self->fit.training->solver && !mlc_learner_is_new(old)) {
        return MLC_OK;
    }
    const mlc_status status =
        old ? mlc_learner_clone(&self->fresh, old, error)
            : mlc_model_begin_learner(&self->fresh, model, self->rows.data->shape, error);
    self->fit.learner = self->fresh;
    return status;
}

/* A solver may meet a value that is not finite in its own pass, and is then spared this one. */
static mlc_status check_inputs(mlc_attempt *self, mlc_error *error) {
    const mlc_solver *solver = self->fit.training->solver;
    const mlc_rows *rows = &self->rows;
    const bool spared = solver && solver->finds_bad_values && !self->fit.learner->inputs.count &&
                        !rows->stream && !rows->data->x.lengths.data &&
                        !mlc_source_is_sparse(&rows->data->x) &&
                        self->fit.training->validation_fraction == 0;
    return spared ? mlc_learner_check_shape(self->fit.learner, rows, error)
                  : mlc_learner_guard_inputs(self->fit.learner, &self->rows,
                                             mlc_model_threads(self->model), &self->arena, error);
}

static mlc_status hold_out(mlc_attempt *self, const mlc_reading *reading, mlc_error *error) {
    const mlc_training *training = self->fit.training;
    if (self->rows.stream)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "validation_fraction cannot split a stream; give a validation dataset");
    return mlc_rows_hold_out(&self->rows, &self->validation, training->validation_fraction,
                             reading->classes.count && !reading->unrolls,
                             mlc_random_stream((uint64_t)training->seed, MLC_FOR_SPLIT, 0),
                             &self->arena, error);
}

static mlc_status learn_transforms(mlc_attempt *self, mlc_error *error) {
    mlc_pipeline *inputs = &self->fit.learner->inputs;
    if (self->fit.is_partial && self->rows.count < FEWEST_ROWS_TO_LEARN_FROM &&
        !mlc_pipeline_is_learnt(inputs))
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "the transforms learn from the first partial fit, which needs at least %d "
                        "rows, not %zu",
                        FEWEST_ROWS_TO_LEARN_FROM, self->rows.count);
    return mlc_pipeline_learn(inputs, &self->rows, MLC_X, mlc_model_threads(self->model),
                              &self->fit.learner->arena, error);
}

/* `data` is NULL for rows that were held out, whose inputs have been checked with the others. */
static mlc_status prepare_validation(mlc_attempt *self, const mlc_dataset *data, mlc_error *error) {
    const mlc_learner *learner = self->fit.learner;
    const size_t threads = mlc_model_threads(self->model);
    mlc_rows *rows = &self->validation;
    self->fit.validation = rows;
    if (data) {
        MLC_TRY(mlc_rows_open(rows, data, &self->host, &self->arena, error));
        MLC_TRY(mlc_learner_guard_inputs(learner, rows, threads, &self->arena, error));
    } else {
        MLC_TRY(mlc_learner_check_lengths(learner, rows, error));
    }
    MLC_TRY(mlc_targets_guard(rows, learner, threads, &self->arena, error));
    MLC_TRY(mlc_pipeline_check(&learner->inputs, rows, MLC_X, threads, error));
    return mlc_pipeline_check(&learner->targets, rows, MLC_Y, threads, error);
}

mlc_status mlc_attempt_take_column_names(mlc_attempt *attempt, mlc_error *error) {
    mlc_learner *learner = attempt->fit.learner;
    return learner->column_names.count
               ? MLC_OK
               : mlc_names_copy(&learner->column_names, attempt->rows.data->column_names,
                                &learner->arena, error);
}

static mlc_status take_class_names(mlc_learner *learner, mlc_names names, mlc_error *error) {
    const mlc_classes classes = learner->classes;
    if (!names.count || !mlc_learner_takes_targets(learner))
        return MLC_OK;
    if (!classes.count)
        return MLC_FAIL(
            error, MLC_ERROR_DATA,
            "y holds named classes, but the model does not predict one class for a row");
    if (names.count == 1 && classes.count > 1)
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "y names only one class, \"%s\": declare the other classes too",
                        names.items[0]);
    for (size_t i = 0; i < classes.count; i++)
        if ((uint64_t)classes.labels[i] >= names.count)
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "the model has the class %lld, but only 0 to %zu have names",
                            (long long)classes.labels[i], names.count - 1);
    return mlc_names_copy(&learner->class_names, names, &learner->arena, error);
}

mlc_status mlc_attempt_take_targets(mlc_attempt *attempt, mlc_reading reading, mlc_error *error) {
    const mlc_model *model = attempt->model;
    const size_t threads = mlc_model_threads(model);
    mlc_learner *learner = attempt->fit.learner;
    if (!learner->graph.layers) {
        MLC_TRY(mlc_model_finish_learner(learner, model, reading.outputs, error));
        MLC_TRY(mlc_learner_check_lengths(learner, &attempt->rows, error));
    }
    if (!learner->has_seen_targets) {
        MLC_TRY(mlc_unrolling_hint(mlc_targets_bind(learner, model, reading, error),
                                   &learner->graph, attempt->rows.data, error));
        MLC_TRY(mlc_attempt_take_column_names(attempt, error));
        MLC_TRY(take_class_names(learner, attempt->rows.data->class_names, error));
    }
    learner->has_seen_targets = true;
    MLC_TRY(mlc_targets_guard(&attempt->rows, learner, threads, &attempt->arena, error));
    return mlc_pipeline_learn(&learner->targets, &attempt->rows, MLC_Y, threads, &learner->arena,
                              error);
}

mlc_status mlc_attempt_prepare(mlc_attempt *attempt, const mlc_dataset *train,
                               const mlc_dataset *validation, mlc_error *error) {
    const mlc_training *training = attempt->fit.training;
    mlc_arena *arena = &attempt->arena;
    mlc_rows *rows = &attempt->rows;
    mlc_reading reading = {0};
    MLC_TRY(mlc_rows_open(rows, train, &attempt->host, arena, error));
    MLC_TRY(choose_learner(attempt, &reading, error));
    MLC_TRY(check_inputs(attempt, error));
    if (training->validation_fraction > 0 && !attempt->fit.is_partial)
        MLC_TRY(hold_out(attempt, &reading, error));
    MLC_TRY(learn_transforms(attempt, error));
    MLC_TRY(mlc_attempt_take_targets(attempt, reading, error));
    if (validation || attempt->validation.count)
        MLC_TRY(mlc_error_at(prepare_validation(attempt, validation, error), error, "validation"));
    if (mlc_learner_spells(attempt->fit.learner) && !mlc_text_is(training->class_weight, "none"))
        return MLC_FAIL(error, MLC_ERROR_OPTION, "option class_weight has no effect with loss=ctc");
    return mlc_rows_weigh_classes(rows, &attempt->fit.learner->classes, training->class_weight,
                                  arena, error);
}
