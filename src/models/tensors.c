/* A model's tensors, by the names and in the plain layouts that users see. */
#include "models/model.h"

#include <math.h>
#include <string.h>

/* One tensor, of a layer or of a transform. */
typedef struct {
    const char *name;
    mlc_tensor tensor;
    void *values;
    mlc_precision precision;
    mlc_transform *transform; /* or NULL */
    bool is_positive;
} entry;

static bool in_pipeline(entry *found, mlc_pipeline *pipeline, size_t *index) {
    for (mlc_transform *step = pipeline->steps; step < pipeline->steps + pipeline->count; step++) {
        if (*index < step->type->statistic_count) {
            *found = (entry){step->tensors[*index].name,
                             mlc_tensor_vector(NULL, MLC_STATE, step->tensors[*index].length, 0),
                             step->tensors[*index].values,
                             MLC_FLOAT64,
                             step,
                             step->type->statistics[*index].is_positive};
            found->tensor.is_derived = step->type->statistics[*index].is_derived;
            return true;
        }
        *index -= step->type->statistic_count;
    }
    return false;
}

static bool in_graph(entry *found, const mlc_graph *graph, size_t *index) {
    for (const mlc_layer *layer = graph->layers; layer < graph->layers + graph->count; layer++) {
        if (*index < layer->tensor_count) {
            *found = (entry){layer->tensor_names[*index],
                             layer->tensors[*index],
                             graph->values,
                             graph->precision,
                             NULL,
                             false};
            return true;
        }
        *index -= layer->tensor_count;
    }
    return false;
}

static bool entry_at(entry *found, mlc_learner *learner, size_t index) {
    return in_pipeline(found, &learner->inputs, &index) ||
           in_graph(found, &learner->graph, &index) ||
           in_pipeline(found, &learner->targets, &index);
}

/* Finds a tensor, and checks the user's array against it. */
static mlc_status find(entry *found, mlc_array *matrix, const mlc_model *model, const char *name,
                       const mlc_array *array, bool is_output, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    if (!name)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the tensor's name is NULL");
    for (size_t index = 0; entry_at(found, model->learner, index); index++) {
        if (strcmp(found->name, name) != 0)
            continue;
        const size_t rows = found->tensor.rows, columns = found->tensor.columns;
        return mlc_error_at(
            is_output ? mlc_array_expect_floats(matrix, array, "the array", rows, columns, error)
                      : mlc_array_expect(matrix, array, "the array", rows, columns, error),
            error, "tensor %s", name);
    }
    char names[sizeof error->message] = "";
    for (size_t index = 0; entry_at(found, model->learner, index); index++)
        mlc_append(names, sizeof names, " %s", found->name);
    return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the model has no tensor \"%.80s\"; it has:%s", name,
                    names);
}

int64_t mlc_model_tensor_count(const mlc_model *model) {
    entry none;
    size_t index = SIZE_MAX; /* counts down past every tensor */
    if (model && model->learner) {
        in_pipeline(&none, &model->learner->inputs, &index);
        in_graph(&none, &model->learner->graph, &index);
        in_pipeline(&none, &model->learner->targets, &index);
    }
    return (int64_t)(SIZE_MAX - index);
}

mlc_status mlc_model_tensor_info(const mlc_model *model, int64_t index, const char **name,
                                 mlc_array *layout, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    entry found;
    if (index < 0 || !entry_at(&found, model->learner, (size_t)index))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "there is no tensor %lld; the model has %lld",
                        (long long)index, (long long)mlc_model_tensor_count(model));
    const int64_t shape[] = {(int64_t)found.tensor.rows, (int64_t)found.tensor.columns};
    if (name)
        *name = found.name;
    if (layout)
        *layout = mlc_array_of(NULL, mlc_real_type(found.precision), (int32_t)found.tensor.rank,
                               shape + 2 - found.tensor.rank);
    return MLC_OK;
}

/* `values` may be NULL for zeros. */
static void copy_out(const mlc_array *output, const entry *from, const void *values) {
    const mlc_float_mode host = mlc_float_mode_enter();
    for (size_t i = 0; i < from->tensor.rows; i++)
        for (size_t j = 0; j < from->tensor.columns; j++)
            mlc_array_set(output, i, j,
                          values ? mlc_real_get(values, mlc_tensor_place(&from->tensor, i, j),
                                                from->precision)
                                 : 0);
    mlc_float_mode_leave(host);
}

mlc_status mlc_model_get_tensor(const mlc_model *model, const char *name, const mlc_array *output,
                                mlc_error *error) {
    entry found;
    mlc_array matrix;
    MLC_TRY(find(&found, &matrix, model, name, output, true, error));
    copy_out(&matrix, &found, found.values);
    return MLC_OK;
}

mlc_status mlc_model_get_gradient(const mlc_model *model, const char *name, const mlc_array *output,
                                  mlc_error *error) {
    entry found;
    mlc_array matrix;
    MLC_TRY(find(&found, &matrix, model, name, output, true, error));
    if (found.tensor.role == MLC_STATE)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "tensor %s is not trained, and so has no gradient", name);
    copy_out(&matrix, &found, model->loop.rows_waiting ? model->loop.gradient : NULL);
    return MLC_OK;
}

static mlc_status copy_in(const entry *to, const mlc_array *values, mlc_error *error) {
    const mlc_tensor *tensor = &to->tensor;
    if (tensor->is_derived)
        return MLC_FAIL(error, MLC_ERROR_STATE, "tensor %s comes from fitting, and cannot be set",
                        to->name);
    for (size_t i = 0; i < tensor->rows; i++)
        for (size_t j = 0; j < tensor->columns; j++) {
            const double value = mlc_array_get(values, i, j);
            if (!isfinite(to->precision == MLC_FLOAT32 ? (float)value : value) ||
                (to->is_positive && value <= 0) || (tensor->is_a_square && value < 0))
                return MLC_FAIL(error, MLC_ERROR_DATA,
                                "tensor %s cannot hold %g, at row %zu, column %zu", to->name, value,
                                i, j);
        }
    for (size_t i = 0; i < tensor->rows; i++)
        for (size_t j = 0; j < tensor->columns; j++)
            mlc_real_set(to->values, mlc_tensor_place(tensor, i, j), to->precision,
                         mlc_array_get(values, i, j));
    return MLC_OK;
}

/* A partial fit must not learn over what the user gave. Weights mean something only behind the
 * transforms as they now stand, so they freeze all of those. */
static void trust(mlc_learner *learner, const entry *given) {
    mlc_learner_forget_uncertainty(learner);
    if (given->transform) {
        given->transform->is_learnt = true;
        return;
    }
    learner->weights_were_given = true;
    learner->state_was_given |= given->tensor.role == MLC_STATE;
    for (size_t i = 0; i < learner->inputs.count; i++)
        learner->inputs.steps[i].is_learnt = true;
    for (size_t i = 0; i < learner->targets.count; i++)
        learner->targets.steps[i].is_learnt = true;
}

mlc_status mlc_model_set_tensor(mlc_model *model, const char *name, const mlc_array *values,
                                mlc_error *error) {
    entry found;
    mlc_array matrix;
    MLC_TRY(mlc_model_check_changeable(model, error));
    MLC_TRY(find(&found, &matrix, model, name, values, false, error));
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = copy_in(&found, &matrix, error);
    mlc_float_mode_leave(host);
    if (!status)
        trust(model->learner, &found);
    return status;
}
