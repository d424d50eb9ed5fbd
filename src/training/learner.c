/* The life of a learner. */
#include "training/learner.h"

#include <math.h>
#include <string.h>

/* The lengths for a graph of up to so many layers are checked without allocating. */
enum { FEW_LAYERS = 512 };

mlc_status mlc_store_make(mlc_store *store, size_t count, mlc_error *error) {
    double *values = count ? mlc_allocate(count, sizeof *values) : NULL;
    if (count && !values)
        return MLC_OUT_OF_MEMORY(error, "the model's statistics");
    mlc_free(store->values);
    *store = (mlc_store){values, count};
    return MLC_OK;
}

void mlc_learner_forget_uncertainty(mlc_learner *learner) {
    mlc_store_make(&learner->stores[MLC_STANDARD_ERRORS], 0, NULL);
    mlc_store_make(&learner->stores[MLC_CALIBRATION], 0, NULL);
}

bool mlc_learner_ends_in_link(const mlc_learner *learner) {
    const char *link = learner->criterion.loss->link;
    return link && strcmp(link, mlc_graph_last(&learner->graph)->activation->component.name) == 0;
}

mlc_shape mlc_learner_output_grid(const mlc_learner *learner, mlc_shape shape) {
    const mlc_shape own = mlc_graph_last(&learner->graph)->grid;
    if (own.rank != MLC_SEQUENCES || shape.size == learner->shape.size)
        return own;
    return mlc_flat_shape(mlc_graph_length(&learner->graph, shape.extent[0]));
}

/* Whether such rows differ from the learner's in their grid alone. */
static bool has_other_grid(const mlc_learner *learner, const mlc_shape *given) {
    const mlc_shape own = learner->outlook.grid;
    if (!own.rank || given->rank < own.rank || given->rank > own.rank + 1)
        return false;
    const mlc_shape grid = mlc_first_axes(*given, own.rank);
    return given->size / grid.size == mlc_learner_channels(learner) &&
           memcmp(&grid, &own, sizeof grid) != 0;
}

mlc_shape mlc_learner_grid(const mlc_learner *learner, mlc_shape shape) {
    const mlc_shape own = learner->outlook.grid;
    return has_other_grid(learner, &shape) ? mlc_first_axes(shape, own.rank) : own;
}

static mlc_status check_other_grid(const mlc_learner *learner, const mlc_shape *given,
                                   mlc_error *error) {
    const mlc_graph *graph = &learner->graph;
    const mlc_shape own = learner->outlook.grid;
    const bool ends_flat = graph->layers && !mlc_graph_last(graph)->grid.rank;
    const bool is_image = own.rank == MLC_IMAGES;
    const char *reason = graph->flattener                       ? "it flattens them"
                         : learner->is_autoencoder && ends_flat ? "it gives them back as flat rows"
                         : is_image && graph->layers && !ends_flat ? "it gives images"
                                                                   : NULL;
    if (!reason)
        return MLC_OK;
    const char *name = graph->layers[graph->flattener ? graph->flattener : graph->count - 1].name;
    if (is_image)
        return MLC_FAIL(
            error, MLC_ERROR_ARGUMENT,
            "x has images of %zu by %zu, but the model takes only %zu by %zu, as %s at %s",
            given->extent[0], given->extent[1], own.extent[0], own.extent[1], reason, name);
    return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                    "x has %zu steps, but the model takes only %zu, as %s at %s", given->extent[0],
                    own.size, reason, name);
}

mlc_status mlc_learner_check_shape(const mlc_learner *learner, const mlc_rows *rows,
                                   mlc_error *error) {
    const mlc_shape *given = &rows->data->shape, *wanted = &learner->shape;
    if (has_other_grid(learner, given))
        return check_other_grid(learner, given, error);
    const mlc_shape grid = learner->outlook.grid;
    if (grid.rank == MLC_SEQUENCES && given->rank == 2 &&
        given->extent[1] != mlc_learner_channels(learner))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "x is [rows, %zu, %zu], but the model takes [rows, steps, %zu]",
                        given->extent[0], given->extent[1], mlc_learner_channels(learner));
    if (given->size != wanted->size)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "x has %zu values in each row, but the model takes %zu", given->size,
                        wanted->size);
    /* Rows may be given flat, but the first of several axes are always the grid's. */
    const size_t axes = given->rank == wanted->rank ? given->rank : given->rank > 1 ? grid.rank : 0;
    for (size_t axis = 0; axis < axes; axis++)
        if (given->extent[axis] != wanted->extent[axis])
            return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                            "x has length %zu along axis %zu, but the model takes %zu",
                            given->extent[axis], axis + 1, wanted->extent[axis]);
    return mlc_names_match(rows->data->column_names, learner->column_names, "column", error);
}

static mlc_status check_each_length(const mlc_learner *learner, const mlc_rows *rows, size_t *room,
                                    mlc_error *error) {
    const mlc_array *lengths = &rows->data->x.lengths;
    const size_t steps = rows->data->shape.extent[0];
    if (!lengths->data)
        return mlc_error_at(mlc_graph_check_length(&learner->graph, steps, room, error), error,
                            "x has %zu steps", steps);
    for (size_t i = 0; i < rows->count; i++) {
        const size_t row = mlc_rows_at(rows, i);
        int64_t length;
        if (!mlc_array_get_label(lengths, row, &length) || length < 1 || (size_t)length > steps)
            return MLC_FAIL(
                error, MLC_ERROR_DATA,
                "row %zu has length %g, but layer %s takes from 1 to the %zu steps of x", row,
                mlc_array_get(lengths, row, 0), learner->outlook.reader, steps);
        MLC_TRY(mlc_error_at(mlc_graph_check_length(&learner->graph, (size_t)length, room, error),
                             error, "row %zu has length %lld", row, (long long)length));
    }
    return MLC_OK;
}

mlc_status mlc_learner_check_lengths(const mlc_learner *learner, const mlc_rows *rows,
                                     mlc_error *error) {
    const mlc_dataset *data = rows->data;
    const bool reads_sequences = learner->outlook.grid.rank == MLC_SEQUENCES;
    if (!data->x.lengths.data && (!reads_sequences || data->shape.size == learner->shape.size))
        return MLC_OK;
    if (!reads_sequences)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "there are lengths, but no layer reads sequences");
    if (data->x.lengths.data && data->x.channels != mlc_learner_channels(learner))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "there are lengths, so x must be [rows, steps, features]");
    size_t few[FEW_LAYERS];
    const size_t count = learner->graph.count;
    size_t *room = count <= FEW_LAYERS ? few : mlc_allocate(count, sizeof *room);
    if (!room)
        return MLC_OUT_OF_MEMORY(error, "checking the lengths");
    const mlc_status status = check_each_length(learner, rows, room, error);
    if (room != few)
        mlc_free(room);
    return status;
}

mlc_status mlc_learner_check_tokens(const mlc_learner *learner, const mlc_rows *rows,
                                    mlc_error *error) {
    const mlc_outlook *outlook = &learner->outlook;
    const mlc_source *x = &rows->data->x;
    if (outlook->tokens && mlc_source_is_sparse(x))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "layer %s takes tokens, so x cannot be sparse",
                        outlook->reader);
    for (size_t i = 0; outlook->tokens && i < rows->count; i++) {
        const size_t row = mlc_rows_at(rows, i), steps = mlc_source_size(x, row);
        for (size_t step = 0; step < steps; step++) {
            const double token = mlc_array_get(&x->dense, row, step);
            if (!(token >= 0 && token < (double)outlook->tokens) || (double)(int64_t)token != token)
                return MLC_FAIL(error, MLC_ERROR_DATA,
                                "x is %.16g at row %zu, step %zu, but layer %s takes whole tokens "
                                "from 0 to %zu",
                                isnan(token) ? NAN : token, row, step, outlook->reader,
                                outlook->tokens - 1);
        }
    }
    return MLC_OK;
}

mlc_status mlc_learner_check_inputs(const mlc_learner *learner, const mlc_rows *rows,
                                    size_t threads, mlc_error *error) {
    const mlc_demand demand = {learner->inputs.count ? MLC_FLOAT64 : learner->precision,
                               mlc_pipeline_takes_missing(&learner->inputs)};
    MLC_TRY(mlc_learner_check_shape(learner, rows, error));
    MLC_TRY(mlc_learner_check_lengths(learner, rows, error));
    if (learner->outlook.tokens)
        return mlc_learner_check_tokens(learner, rows, error);
    return mlc_rows_check(rows, &rows->data->x, "x", demand, threads, error);
}

static mlc_status check_chunk(const void *learner, mlc_rows *chunk, size_t threads,
                              mlc_arena *arena, mlc_error *error) {
    (void)arena;
    return mlc_learner_check_inputs(learner, chunk, threads, error);
}

mlc_status mlc_learner_guard_inputs(const mlc_learner *learner, mlc_rows *rows, size_t threads,
                                    mlc_arena *arena, mlc_error *error) {
    if (learner->outlook.grid.rank != MLC_SEQUENCES)
        MLC_TRY(mlc_rows_check_even(rows, error));
    MLC_TRY(mlc_learner_check_shape(learner, rows, error));
    return mlc_rows_prepare(rows, (mlc_preparation){check_chunk, learner, threads}, arena, error);
}

/* `self` starts as a shallow copy that owns nothing. */
static mlc_status deepen(mlc_learner *self, const mlc_learner *learner, mlc_error *error) {
    MLC_TRY(mlc_stepper_copy(&self->stepper, &learner->stepper, error));
    for (size_t i = 0; i < MLC_STORES; i++) {
        const mlc_store *store = &learner->stores[i];
        MLC_TRY(mlc_store_make(&self->stores[i], store->count, error));
        if (store->count)
            memcpy(self->stores[i].values, store->values, store->count * sizeof(double));
    }
    MLC_TRY(mlc_pipeline_plan(&self->inputs, self->inputs.columns, &self->arena, error));
    MLC_TRY(mlc_pipeline_plan(&self->targets, self->targets.columns, &self->arena, error));
    MLC_TRY(mlc_names_copy(&self->column_names, learner->column_names, &self->arena, error));
    MLC_TRY(mlc_names_copy(&self->class_names, learner->class_names, &self->arena, error));
    self->option_text = mlc_take_text(&self->arena, learner->option_text);
    self->graph = mlc_graph_copy(&learner->graph, &self->arena);
    self->classes.labels = mlc_take_copy(&self->arena, learner->classes.labels,
                                         learner->classes.count, sizeof(int64_t));
    return self->arena.failed ? MLC_OUT_OF_MEMORY(error, "a copy of the weights") : MLC_OK;
}

mlc_status mlc_learner_clone(mlc_learner **clone, const mlc_learner *learner, mlc_error *error) {
    mlc_learner *self = *clone = mlc_allocate(1, sizeof *self);
    if (!self)
        return MLC_OUT_OF_MEMORY(error, "a copy of the weights");
    *self = *learner;
    self->arena = (mlc_arena){0};
    self->stepper = (mlc_stepper){0};
    memset(self->stores, 0, sizeof self->stores);
    const mlc_status status = deepen(self, learner, error);
    if (status) {
        mlc_learner_free(self);
        *clone = NULL;
    }
    return status;
}

void mlc_learner_free(mlc_learner *learner) {
    if (!learner)
        return;
    for (size_t i = 0; i < MLC_STORES; i++)
        mlc_free(learner->stores[i].values);
    mlc_stepper_free(&learner->stepper);
    mlc_arena_free(&learner->arena);
    mlc_free(learner);
}
