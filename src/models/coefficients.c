/* Coefficients and standard errors, in the user's units. */
#include "models/coefficients.h"

#include "models/model.h"

#include <math.h>

void mlc_coefficients_read(const mlc_graph *graph, double *weights, double *intercepts) {
    const mlc_layer *layer = mlc_graph_last(graph);
    const mlc_tensor *tensor = &layer->tensors[0];
    for (size_t j = 0; j < tensor->columns; j++) {
        const mlc_panel panel = mlc_tensor_panel(tensor, j);
        for (size_t i = 0; i < tensor->rows; i++)
            weights[i * tensor->columns + j] = mlc_real_get(
                graph->values, panel.offset + i * panel.width + j - panel.first, graph->precision);
        intercepts[j] =
            layer->tensor_count > 1
                ? mlc_real_get(graph->values, layer->tensors[1].offset + j, graph->precision)
                : 0;
    }
}

void mlc_coefficients_write(const mlc_graph *graph, const double *weights,
                            const double *intercepts) {
    const mlc_layer *layer = mlc_graph_last(graph);
    const mlc_tensor *tensor = &layer->tensors[0];
    for (size_t j = 0; j < tensor->columns; j++) {
        const mlc_panel panel = mlc_tensor_panel(tensor, j);
        for (size_t i = 0; i < tensor->rows; i++)
            mlc_real_set(graph->values, panel.offset + i * panel.width + j - panel.first,
                         graph->precision, weights[i * tensor->columns + j]);
        if (layer->tensor_count > 1)
            mlc_real_set(graph->values, layer->tensors[1].offset + j, graph->precision,
                         intercepts[j]);
    }
}

mlc_status mlc_standard_errors_keep(mlc_learner *learner, size_t output, mlc_columns factor,
                                    size_t count, double noise, mlc_error *error) {
    const size_t size = 1 + learner->inputs.width;
    mlc_store *errors = &learner->stores[MLC_STANDARD_ERRORS];
    if (!errors->count)
        MLC_TRY(mlc_store_make(errors, mlc_graph_outputs(&learner->graph) * size, error));
    MLC_TRY(mlc_pipeline_unscale(&learner->inputs, factor, count, error));
    for (size_t j = 0; j < size; j++) {
        double reach = 0, squares = 0;
        for (size_t k = 0; k < count; k++)
            reach = fabs(*mlc_entry(factor, j, k)) > reach ? fabs(*mlc_entry(factor, j, k)) : reach;
        const double unit = reach > 0 ? 1 / reach : 0;
        for (size_t k = 0; k < count; k++)
            squares += (*mlc_entry(factor, j, k) * unit) * (*mlc_entry(factor, j, k) * unit);
        errors->values[output * size + j] = noise * reach * sqrt(squares);
    }
    return MLC_OK;
}

/* Writes values[outputs][1 + width], intercept first, to whichever arrays the user wants. */
static mlc_status hand_over(const mlc_learner *learner, const double *values,
                            const mlc_array *weights, const mlc_array *intercepts,
                            mlc_error *error) {
    const size_t width = learner->inputs.width, outputs = mlc_graph_outputs(&learner->graph);
    mlc_array matrix, vector;
    if (weights)
        MLC_TRY(mlc_array_expect_floats(&matrix, weights, "weights", width, outputs, error));
    if (intercepts)
        MLC_TRY(mlc_array_expect_floats(&vector, intercepts, "intercepts", outputs, 1, error));
    for (size_t j = 0; j < outputs; j++, values += 1 + width) {
        if (intercepts)
            mlc_array_set(&vector, j, 0, values[0]);
        for (size_t i = 0; weights && i < width; i++)
            mlc_array_set(&matrix, i, j, values[1 + i]);
    }
    return MLC_OK;
}

static mlc_status give_coefficients(const mlc_learner *learner, const mlc_array *weights,
                                    const mlc_array *intercepts, mlc_arena *arena,
                                    mlc_error *error) {
    const size_t width = learner->inputs.width, outputs = mlc_graph_outputs(&learner->graph);
    double *plain = mlc_take_doubles(arena, (1 + width) * outputs);
    const mlc_columns turned = {mlc_take_doubles(arena, (1 + width) * outputs), 1 + width};
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the coefficients");
    mlc_coefficients_read(&learner->graph, plain + outputs, plain);
    for (size_t j = 0; j < outputs; j++)
        for (size_t i = 0; i <= width; i++)
            *mlc_entry(turned, i, j) = plain[i * outputs + j];
    MLC_TRY(mlc_pipeline_unscale(&learner->inputs, turned, outputs, error));
    return hand_over(learner, turned.data, weights, intercepts, error);
}

mlc_status mlc_model_coefficients(const mlc_model *model, const mlc_array *weights,
                                  const mlc_array *intercepts, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    if (model->kind->takes_layers || model->kind->head)
        return MLC_FAIL(error, MLC_ERROR_STATE, "a %s model has no coefficients; see its tensors",
                        model->kind->component.name);
    mlc_arena arena = {0};
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = give_coefficients(model->learner, weights, intercepts, &arena, error);
    mlc_float_mode_leave(host);
    mlc_arena_free(&arena);
    return status;
}

static const char *why_no_errors(const mlc_model *model) {
    const mlc_training *training = &model->settings.training;
    const double width = (double)model->learner->inputs.width;
    if (!model->kind->solvers)
        return "only linear and logistic give them";
    if (training->l1 > 0 || training->l2 > 0)
        return "they need a fit without penalties; set l1=0 l2=0";
    if (!training->solver)
        return "they need an exact fit; set optimizer=auto";
    if (model->learner->criterion.loss->meaning == MLC_QUANTITIES &&
        !mlc_text_is(training->loss, "mse"))
        return "linear gives them for loss=mse alone";
    if (mlc_report_get(&model->report, "separated") == 1)
        return "the classes are separated, so no finite weights are best";
    if (mlc_report_get(&model->report, "rank") < width)
        return "some columns are constant, or combinations of others";
    if (model->report.stop && model->learner->weight_seen <= width + training->intercept)
        return "a weight counts as so many rows, and the rows must outnumber the coefficients";
    return "the weights have changed since the fit, or it did not converge, or there are too many "
           "columns, or some are combinations of others";
}

mlc_status mlc_model_standard_errors(const mlc_model *model, const mlc_array *weights,
                                     const mlc_array *intercepts, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    const mlc_store *errors = &model->learner->stores[MLC_STANDARD_ERRORS];
    if (!errors->count)
        return MLC_FAIL(error, MLC_ERROR_STATE, "the model has no standard errors: %s",
                        why_no_errors(model));
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = hand_over(model->learner, errors->values, weights, intercepts, error);
    mlc_float_mode_leave(host);
    return status;
}
