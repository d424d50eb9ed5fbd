/* Coefficients as they would be if no transform had shifted or scaled. The scaling of each column
 * is carried through the steps. Where a polynomial meets scaled columns its terms are multiplied
 * out, and the scaling starts afresh. */
#include "layers/pipeline.h"

#include <string.h>

typedef struct {
    const mlc_transform *mixer; /* the step that mixes scaled columns, or NULL */
    mlc_scaling mixed, last;    /* of its input, and of the pipeline's output since */
} trace;

mlc_scaling mlc_no_scaling(size_t width, mlc_arena *arena) {
    const mlc_scaling scaling = {mlc_take_doubles(arena, width), mlc_take_doubles(arena, width)};
    for (size_t j = 0; scaling.slope && j < width; j++)
        scaling.slope[j] = 1;
    return scaling;
}

static bool is_scaled(mlc_scaling scaling, size_t width) {
    for (size_t j = 0; j < width; j++)
        if (scaling.origin[j] != 0 || scaling.slope[j] != 1)
            return true;
    return false;
}

const double *mlc_pipeline_origins(const mlc_pipeline *pipeline, mlc_arena *arena) {
    if (!pipeline->count)
        return NULL;
    mlc_scaling last = mlc_no_scaling(pipeline->columns, arena);
    for (const mlc_transform *step = pipeline->steps; step < pipeline->steps + pipeline->count;
         step++) {
        const mlc_scaling next = step->type->carry ? mlc_no_scaling(step->width, arena) : last;
        if (step->type->carry && !arena->failed)
            step->type->carry(step, next, last);
        last = next;
    }
    return last.origin;
}

static mlc_status follow(trace *path, const mlc_transform *step, mlc_arena *arena,
                         mlc_error *error) {
    const mlc_transform_type *type = step->type;
    if (type->plan && path->mixer)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "there are no coefficients in unscaled units, because %s expands the terms "
                        "that %s makes of scaled columns; scale after %s instead",
                        step->name, path->mixer->name, path->mixer->name);
    if (!type->carry)
        return MLC_OK;
    const mlc_scaling before = path->last;
    path->last = mlc_no_scaling(step->width, arena);
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the coefficients");
    if (!type->substitute) {
        type->carry(step, path->last, before);
    } else if (is_scaled(before, step->columns)) {
        path->mixer = step;
        path->mixed = before;
    }
    return MLC_OK;
}

static mlc_status unmix(const trace *path, mlc_columns coefficients, size_t count, mlc_arena *arena,
                        mlc_error *error) {
    const size_t size = 1 + path->mixer->width;
    const mlc_columns given = mlc_take_columns(arena, size, count);
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the coefficients");
    for (size_t k = 0; k < count; k++) {
        memcpy(mlc_entry(given, 0, k), mlc_entry(coefficients, 0, k), size * sizeof(double));
        memset(mlc_entry(coefficients, 0, k), 0, size * sizeof(double));
    }
    path->mixer->type->substitute(path->mixer, coefficients, given, count, path->mixed);
    return MLC_OK;
}

static mlc_status unscale(const mlc_pipeline *pipeline, mlc_columns coefficients, size_t count,
                          mlc_arena *arena, mlc_error *error) {
    trace path = {.last = mlc_no_scaling(pipeline->columns, arena)};
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the coefficients");
    for (size_t i = 0; i < pipeline->count; i++)
        MLC_TRY(follow(&path, &pipeline->steps[i], arena, error));
    for (size_t k = 0; k < count; k++) {
        double *weights = mlc_entry(coefficients, 1, k);
        *mlc_entry(coefficients, 0, k) += mlc_dot(path.last.origin, weights, pipeline->width);
        for (size_t j = 0; j < pipeline->width; j++)
            weights[j] *= path.last.slope[j];
    }
    return path.mixer ? unmix(&path, coefficients, count, arena, error) : MLC_OK;
}

mlc_status mlc_pipeline_unscale(const mlc_pipeline *pipeline, mlc_columns coefficients,
                                size_t count, mlc_error *error) {
    if (!pipeline->count)
        return MLC_OK;
    mlc_arena arena = {0};
    const mlc_status status = unscale(pipeline, coefficients, count, &arena, error);
    mlc_arena_free(&arena);
    return status;
}
