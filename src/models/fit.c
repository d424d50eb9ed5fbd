/* Fitting: hands a prepared learner to a method, and keeps it if that goes well. A fit that fails,
 * other than by diverging, leaves the model as it was. */
#include "kernels/blas.h"
#include "models/attempt.h"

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
    if (training->method != MLC_BY_DESCENT && !(training->solver && training->solver->goes_on))
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "optimizer=%.*s needs all rows at once; fit from a stream, or for partial "
                        "fits choose an update rule such as optimizer=sgd or adam",
                        MLC_SHOW(training->optimizer));
    if (mlc_text_is(training->class_weight, "balanced"))
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "class_weight=balanced would differ between partial fits; give the "
                        "weights, as in 0:1,1:5");
    return training->solver ? MLC_OK : mlc_update_check_endless(&training->update, error);
}

static mlc_status check_layers(const mlc_fit *fit, size_t batch, mlc_error *error) {
    const mlc_graph *graph = &fit->learner->graph;
    if (fit->training->method == MLC_BY_LBFGS && graph->is_random)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "optimizer=lbfgs needs a fixed objective, but %s is random",
                        graph->is_random->component.name);
    const bool is_lone = batch == 1 && (!fit->is_partial || fit->training->batch_size == 1);
    for (const mlc_layer *layer = graph->layers + 1; is_lone && layer <= mlc_graph_last(graph);
         layer++)
        if (layer->type->couples_rows && layer->grid.size == 1)
            return MLC_FAIL(error, MLC_ERROR_OPTION, "%s needs batches of more than one row",
                            layer->type->component.name);
    if (graph->couples_rows && fit->rows->stream && batch == fit->rows->count)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "%s needs each batch in memory, so a batch cannot be the whole of a stream",
                        graph->couples_rows->component.name);
    return MLC_OK;
}

static mlc_status prepare_engines(mlc_model *model, mlc_attempt *attempt, mlc_error *error) {
    mlc_fit *fit = &attempt->fit;
    const size_t threads = mlc_model_threads(model);
    const mlc_load load = mlc_load_of(fit->rows, mlc_batch_size(fit->training, fit->rows->count));
    MLC_TRY(check_layers(fit, load.batch, error));
    if (fit->validation)
        MLC_TRY(mlc_engine_new(&fit->judge, fit->learner, MLC_TO_PREDICT,
                               mlc_load_of(fit->validation, fit->validation->count), threads,
                               error));
    mlc_engine *kept = model->partial_engine;
    if (kept && !attempt->fresh && mlc_load_is(&kept->load, &load) && kept->threads == threads) {
        fit->engine = kept;
        model->partial_engine = NULL;
    } else if (!fit->training->solver) {
        MLC_TRY(mlc_engine_new(&fit->engine, fit->learner, MLC_TO_TRAIN, load, threads, error));
    }
    return MLC_OK;
}

static mlc_status solve(const mlc_fit *fit, mlc_error *error) {
    mlc_learner *learner = fit->learner;
    const mlc_graph *graph = &learner->graph;
    const mlc_status status = fit->training->solver->solve(fit, error);
    if (status == MLC_ERROR_DATA &&
        !fit->rows->stream) /* name the place, if an input is at fault */
        MLC_TRY(
            mlc_learner_check_inputs(learner, fit->rows, (size_t)fit->training->threads, error));
    MLC_TRY(status);
    if (mlc_loops_for(graph->precision)->find_nonfinite(graph->values, graph->size) < graph->size)
        return MLC_FAIL(error, MLC_ERROR_DATA, "the solution is too large for precision=%s",
                        graph->precision == MLC_FLOAT32 ? "float32" : "float64");
    if (fit->validation)
        mlc_report_set(fit->report, "validation_loss",
                       mlc_engine_loss(fit->judge, fit->validation));
    if (!fit->report->stop)
        fit->report->stop = MLC_STOP_CONVERGED;
    learner->weight_seen += fit->rows->total_weight;
    return MLC_OK;
}

static mlc_status train(const mlc_kind *kind, const mlc_fit *fit, mlc_error *error) {
    const size_t width = mlc_max(fit->engine ? mlc_engine_width(fit->engine) : 0,
                                 fit->judge ? mlc_engine_width(fit->judge) : 0);
    MLC_TRY(mlc_blas_reserve(width, error));
    mlc_status status = fit->training->solver ? solve(fit, error)
                        : fit->training->method == MLC_BY_DESCENT
                            ? mlc_descend(fit, error)
                            : mlc_fit_by_lbfgs(fit, !kind->takes_layers, error);
    if (!status && kind->review)
        status = kind->review(fit, error);
    mlc_blas_release(width);
    /* If a stream has failed, that is the cause of whatever else did. */
    MLC_TRY(mlc_rows_status(fit->rows, error));
    if (fit->validation)
        MLC_TRY(mlc_error_at(mlc_rows_status(fit->validation, error), error, "validation"));
    return status;
}

/* The callback must see the new learner, so that takes the old one's place on trial. */
static mlc_status try_out(mlc_model *model, mlc_attempt *attempt, mlc_error *error) {
    mlc_learner *old = model->learner;
    mlc_report old_report = model->report;
    const mlc_own_loop old_loop = model->loop;
    model->learner = attempt->fit.learner;
    model->report = (mlc_report){0};
    model->loop.can_go_backward = false;
    if (attempt->fresh)
        model->loop.rows_waiting = 0;
    mlc_learner_forget_uncertainty(model->learner);
    attempt->fit.report = &model->report;

    const mlc_status status = train(model->kind, &attempt->fit, error);
    const bool stands = !status || status == MLC_ERROR_DIVERGED;
    model->learner = old;
    mlc_report_free(stands ? &old_report : &model->report);
    if (!stands) {
        model->report = old_report;
        if (attempt->fresh)
            model->loop = old_loop;
    } else if (attempt->fresh) {
        mlc_model_adopt(model, attempt->fresh);
        attempt->fresh = NULL;
    }
    return status;
}

static mlc_status run(mlc_model *model, mlc_attempt *attempt, const mlc_dataset *data,
                      const mlc_dataset *validation, mlc_error *error) {
    mlc_fit *fit = &attempt->fit;
    MLC_TRY(check_options(model, fit->is_partial, validation, error));
    MLC_TRY(mlc_attempt_prepare(attempt, data, validation, error));
    if (model->kind->prime && fit->training->method == MLC_BY_DESCENT &&
        mlc_learner_is_new(fit->learner))
        MLC_TRY(model->kind->prime(fit, error));
    MLC_TRY(prepare_engines(model, attempt, error));
    MLC_TRY(try_out(model, attempt, error));
    if (fit->is_partial) {
        mlc_engine_free(model->partial_engine);
        model->partial_engine = fit->engine;
        fit->engine = NULL;
    }
    return MLC_OK;
}

static mlc_status fit_model(mlc_model *model, const mlc_dataset *data,
                            const mlc_dataset *validation, bool partial, mlc_watch *shared,
                            mlc_error *error) {
    MLC_TRY(mlc_model_check_changeable(model, error));
    if (!data)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the training dataset is NULL");
    mlc_attempt attempt;
    mlc_attempt_begin(&attempt, model, partial);
    mlc_watch own = mlc_model_watch(model);
    attempt.fit.watch = shared ? shared : &own;
    model->is_fitting = true;
    const mlc_status status = run(model, &attempt, data, validation, error);
    model->is_fitting = false;
    mlc_attempt_end(&attempt);
    return status;
}

mlc_status mlc_model_fit(mlc_model *model, const mlc_dataset *train, const mlc_dataset *validation,
                         mlc_error *error) {
    return fit_model(model, train, validation, false, NULL, error);
}

mlc_status mlc_model_partial_fit(mlc_model *model, const mlc_dataset *train, mlc_error *error) {
    return fit_model(model, train, NULL, true, NULL, error);
}

mlc_status mlc_model_fit_under(mlc_watch *watch, mlc_model *model, const mlc_model *original,
                               const mlc_dataset *train, mlc_error *error) {
    mlc_float_mode host = mlc_float_mode_enter();
    const bool may_begin = !mlc_watch_says_stop(watch, &host);
    mlc_float_mode_leave(host);
    model->original = original->learner;
    const mlc_status status =
        may_begin ? fit_model(model, train, NULL, false, watch, error) : MLC_OK;
    model->original = NULL;
    return watch->has_stopped ? MLC_FAIL(error, MLC_ERROR_STATE, "interrupted") : status;
}
