/* A model's tensors, by the names and in the plain layouts that users see. */
#include "models/tensors.h"

#include "models/model.h"

#include <math.h>
#include <string.h>

/* ---- Walking ---- */

static bool in_transform(mlc_named_tensor *found, mlc_transform *step, size_t t) {
    if (t >= step->type->statistic_count)
        return false;
    *found = (mlc_named_tensor){step->tensors[t].name,
                                mlc_tensor_vector(NULL, MLC_STATE, step->tensors[t].length, 0),
                                step->tensors[t].values,
                                MLC_FLOAT64,
                                step,
                                step->type->statistics[t].is_positive};
    found->layout.is_derived = step->type->statistics[t].is_derived;
    return true;
}

static bool in_layer(mlc_named_tensor *found, const mlc_graph *graph, size_t place, size_t t) {
    const mlc_layer *layer = &graph->layers[place];
    if (t >= layer->tensor_count)
        return false;
    *found = (mlc_named_tensor){
        layer->tensor_names[t], layer->tensors[t], graph->values, graph->precision, NULL, false};
    return true;
}

bool mlc_tensor_next(mlc_tensor_walk *walk, mlc_learner *learner) {
    const size_t first_layer = learner->inputs.count, end = first_layer + learner->graph.count;
    mlc_named_tensor *found = &walk->found;
    for (; walk->step < end + learner->targets.count; walk->step++, walk->tensor = 0) {
        const size_t step = walk->step, t = walk->tensor++;
        if (step < first_layer ? in_transform(found, &learner->inputs.steps[step], t)
            : step < end       ? in_layer(found, &learner->graph, step - first_layer, t)
                               : in_transform(found, &learner->targets.steps[step - end], t))
            return true;
    }
    return false;
}

mlc_array mlc_tensor_form(const mlc_named_tensor *tensor) {
    size_t extents[MLC_MAX_RANK] = {0};
    int64_t shape[MLC_MAX_RANK];
    mlc_tensor_extents(&tensor->layout, extents);
    for (size_t axis = 0; axis < MLC_MAX_RANK; axis++)
        shape[axis] = (int64_t)extents[axis];
    return mlc_array_of(NULL, mlc_real_type(tensor->precision), (int32_t)tensor->layout.rank,
                        shape);
}

/* ---- Copying ---- */

/* So many rows pass through all the panels at a time, while they are in the cache. */
enum { BAND = 64 };

/* Where an array has the tensor's element (i, j). One of its rows may hold several of the tensor's.
 */
typedef struct {
    size_t row, column;
} spot;

static spot spot_of(const mlc_array *array, const mlc_tensor *layout, size_t i, size_t j) {
    const size_t held = layout->rows / (size_t)array->shape[0];
    return (spot){i / held, i % held * layout->columns + j};
}

static double element(const mlc_array *array, const mlc_tensor *layout, size_t i, size_t j) {
    const spot at = spot_of(array, layout, i, j);
    return mlc_array_get(array, at.row, at.column);
}

static bool borrow(mlc_block *plain, const mlc_array *array, const mlc_tensor *layout,
                   mlc_precision precision) {
    return (size_t)array->shape[0] == layout->rows &&
           mlc_array_borrow(plain, array, (mlc_picks){NULL, 0, layout->rows}, precision);
}

/* A column-major tensor has panels of one column, which are gathered with a step. */
static void copy_piece(mlc_block target, mlc_precision to, mlc_block source, mlc_precision from,
                       size_t rows, size_t columns) {
    mlc_gather run = {source.data, mlc_real_type(from), (ptrdiff_t)source.stride, 1, NULL, rows,
                      columns};
    if (columns == 1 && target.stride == 1)
        run = (mlc_gather){source.data, run.type, 0, run.row_step, NULL, 1, rows};
    mlc_loops_for(to)->gather(target, &run);
}

/* False, and nothing is copied, unless the array's rows are runs of reals. */
static bool copy_panels(const mlc_named_tensor *tensor, const mlc_array *array, bool inwards) {
    const mlc_tensor *layout = &tensor->layout;
    const mlc_precision own = tensor->precision;
    const mlc_precision other = array->type == MLC_F32 ? MLC_FLOAT32 : MLC_FLOAT64;
    mlc_block plain;
    if (!borrow(&plain, array, layout, other))
        return false;
    for (size_t i = 0; i < layout->rows; i += BAND)
        for (size_t j = 0; j < layout->columns; j += layout->panel) {
            const size_t rows = mlc_min(BAND, layout->rows - i);
            const size_t columns = mlc_min(layout->panel, layout->columns - j);
            const mlc_block inner = {(char *)tensor->values +
                                         mlc_tensor_place(layout, i, j) * mlc_real_size(own),
                                     mlc_tensor_panel(layout, j).width};
            const mlc_block outer = {mlc_array_address(array, i, j), plain.stride};
            if (inwards)
                copy_piece(inner, own, outer, other, rows, columns);
            else
                copy_piece(outer, other, inner, own, rows, columns);
        }
    return true;
}

void mlc_tensor_copy_in(const mlc_named_tensor *tensor, const mlc_array *values) {
    if (copy_panels(tensor, values, true))
        return;
    for (size_t i = 0; i < tensor->layout.rows; i++)
        for (size_t j = 0; j < tensor->layout.columns; j++)
            mlc_real_set(tensor->values, mlc_tensor_place(&tensor->layout, i, j), tensor->precision,
                         element(values, &tensor->layout, i, j));
}

/* A tensor without values gives zeros. */
void mlc_tensor_copy_out(const mlc_named_tensor *tensor, const mlc_array *output) {
    const void *values = tensor->values;
    if (values && copy_panels(tensor, output, false))
        return;
    for (size_t i = 0; i < tensor->layout.rows; i++)
        for (size_t j = 0; j < tensor->layout.columns; j++) {
            const size_t place = mlc_tensor_place(&tensor->layout, i, j);
            const spot at = spot_of(output, &tensor->layout, i, j);
            mlc_array_set(output, at.row, at.column,
                          values ? mlc_real_get(values, place, tensor->precision) : 0);
        }
}

/* The quick test, for one run of reals that need only be finite. */
static bool is_plainly_fine(const mlc_named_tensor *tensor, const mlc_array *values) {
    const mlc_tensor *layout = &tensor->layout;
    const mlc_precision precision = values->type == MLC_F32 ? MLC_FLOAT32 : tensor->precision;
    const size_t count = layout->rows * layout->columns;
    mlc_block plain;
    return !tensor->is_positive && !layout->is_a_square &&
           borrow(&plain, values, layout, precision) && plain.stride == layout->columns &&
           mlc_loops_for(precision)->find_nonfinite(plain.data, count) == count;
}

mlc_status mlc_tensor_admit(const mlc_named_tensor *tensor, const mlc_array *values,
                            mlc_error *error) {
    if (is_plainly_fine(tensor, values))
        return MLC_OK;
    for (size_t i = 0; i < tensor->layout.rows; i++)
        for (size_t j = 0; j < tensor->layout.columns; j++) {
            const double value = element(values, &tensor->layout, i, j);
            if (!isfinite(tensor->precision == MLC_FLOAT32 ? (float)value : value) ||
                (tensor->is_positive && value <= 0) || (tensor->layout.is_a_square && value < 0))
                return MLC_FAIL(error, MLC_ERROR_DATA,
                                "tensor %s cannot hold %g, at row %zu, column %zu", tensor->name,
                                value, i, j);
        }
    return MLC_OK;
}

/* ---- The user's calls ---- */

/* Whether the array has the form's axes, less some of length 1. */
static bool has_axes(const mlc_array *array, const mlc_array *form) {
    int32_t matched = 0;
    for (int32_t axis = 0; axis < form->rank; axis++)
        if (matched < array->rank && array->shape[matched] == form->shape[axis])
            matched++;
        else if (form->shape[axis] != 1)
            return false;
    return matched == array->rank;
}

/* Gives the array of a tensor of rank 3 or 4 as its matrix, unless the strides forbid it. */
static mlc_status merge_axes(mlc_array *merged, const mlc_array *array,
                             const mlc_named_tensor *tensor, mlc_error *error) {
    const mlc_array form = mlc_tensor_form(tensor);
    MLC_TRY(mlc_array_check(array, "the array", error));
    if (!has_axes(array, &form))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the array has shape %s; expected %s",
                        mlc_array_shape(array).text, mlc_array_shape(&form).text);
    const int64_t rows = (int64_t)tensor->layout.rows, columns = (int64_t)tensor->layout.columns;
    mlc_array whole = {array->data, array->type, array->rank + 1, {1}, {0}};
    memcpy(whole.shape + 1, array->shape, (size_t)array->rank * sizeof *array->shape);
    memcpy(whole.strides + 1, array->strides, (size_t)array->rank * sizeof *array->strides);
    *merged = mlc_array_as_rows(&whole);
    const int64_t step = merged->strides[1];
    if (merged->rank == 2)
        *merged = (mlc_array){array->data, array->type, 2, {rows, columns}, {columns * step, step}};
    return MLC_OK;
}

static mlc_status expect(mlc_array *matrix, const mlc_array *array, const mlc_named_tensor *tensor,
                         bool is_output, mlc_error *error) {
    size_t rows = tensor->layout.rows, columns = tensor->layout.columns;
    mlc_array merged;
    if (tensor->layout.rank > 2) {
        MLC_TRY(merge_axes(&merged, array, tensor, error));
        array = &merged;
        rows = (size_t)merged.shape[0], columns = mlc_array_row_size(&merged);
    }
    return is_output ? mlc_array_expect_floats(matrix, array, "the array", rows, columns, error)
                     : mlc_array_expect(matrix, array, "the array", rows, columns, error);
}

/* Finds a tensor, and checks the user's array against it. */
static mlc_status find(mlc_named_tensor *found, mlc_array *matrix, const mlc_model *model,
                       const char *name, const mlc_array *array, bool is_output, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    if (!name)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the tensor's name is NULL");
    for (mlc_tensor_walk walk = {0}; mlc_tensor_next(&walk, model->learner);) {
        if (strcmp(walk.found.name, name) != 0)
            continue;
        *found = walk.found;
        return mlc_error_at(expect(matrix, array, found, is_output, error), error, "tensor %s",
                            name);
    }
    char names[sizeof error->message] = "";
    for (mlc_tensor_walk walk = {0}; mlc_tensor_next(&walk, model->learner);)
        mlc_append(names, sizeof names, " %s", walk.found.name);
    return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the model has no tensor \"%.80s\"; it has:%s", name,
                    names);
}

int64_t mlc_model_tensor_count(const mlc_model *model) {
    int64_t count = 0;
    mlc_tensor_walk walk = {0};
    while (model && model->learner && mlc_tensor_next(&walk, model->learner))
        count++;
    return count;
}

mlc_status mlc_model_tensor_info(const mlc_model *model, int64_t index, const char **name,
                                 mlc_array *layout, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    mlc_tensor_walk walk = {0};
    for (uint64_t passed = 0; passed <= (uint64_t)index; passed++)
        if (!mlc_tensor_next(&walk, model->learner))
            return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                            "there is no tensor %lld; the model has %lld", (long long)index,
                            (long long)passed);
    if (name)
        *name = walk.found.name;
    if (layout)
        *layout = mlc_tensor_form(&walk.found);
    return MLC_OK;
}

static void hand_over(const mlc_named_tensor *tensor, const mlc_array *output) {
    const mlc_float_mode host = mlc_float_mode_enter();
    mlc_tensor_copy_out(tensor, output);
    mlc_float_mode_leave(host);
}

mlc_status mlc_model_get_tensor(const mlc_model *model, const char *name, const mlc_array *output,
                                mlc_error *error) {
    mlc_named_tensor found;
    mlc_array matrix;
    MLC_TRY(find(&found, &matrix, model, name, output, true, error));
    hand_over(&found, &matrix);
    return MLC_OK;
}

mlc_status mlc_model_get_gradient(const mlc_model *model, const char *name, const mlc_array *output,
                                  mlc_error *error) {
    mlc_named_tensor found;
    mlc_array matrix;
    MLC_TRY(find(&found, &matrix, model, name, output, true, error));
    if (found.layout.role == MLC_STATE)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "tensor %s is not trained, and so has no gradient", name);
    found.values = model->loop.rows_waiting ? model->loop.gradient : NULL;
    hand_over(&found, &matrix);
    return MLC_OK;
}

/* A partial fit must not learn over what the user gave. Weights mean something only behind the
 * transforms as they now stand, so they freeze all of those. */
static void trust(mlc_learner *learner, const mlc_named_tensor *given) {
    mlc_learner_forget_uncertainty(learner);
    if (given->transform) {
        given->transform->is_learnt = true;
        return;
    }
    learner->weights_were_given = true;
    learner->state_was_given |= given->layout.role == MLC_STATE && !given->layout.is_frozen;
    for (size_t i = 0; i < learner->inputs.count; i++)
        learner->inputs.steps[i].is_learnt = true;
    for (size_t i = 0; i < learner->targets.count; i++)
        learner->targets.steps[i].is_learnt = true;
}

mlc_status mlc_model_set_tensor(mlc_model *model, const char *name, const mlc_array *values,
                                mlc_error *error) {
    mlc_named_tensor found;
    mlc_array matrix;
    MLC_TRY(mlc_model_check_changeable(model, error));
    MLC_TRY(find(&found, &matrix, model, name, values, false, error));
    if (found.layout.is_derived)
        return MLC_FAIL(error, MLC_ERROR_STATE, "tensor %s comes from fitting, and cannot be set",
                        name);
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = mlc_tensor_admit(&found, &matrix, error);
    if (!status)
        mlc_tensor_copy_in(&found, &matrix);
    mlc_float_mode_leave(host);
    if (!status)
        trust(model->learner, &found);
    return status;
}
