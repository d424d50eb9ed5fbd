/* A run of transforms, and the one way in which rows get from a user's array to a model.
 *
 * Before sequences and images the transforms work by position: each step or pixel is to them a row
 * of channels. Such a pipeline takes rows of any number of positions, and never reads padding. */
#pragma once

#include "data/rows.h"
#include "layers/transform.h"

enum { MLC_MAX_TRANSFORMS = 16 };

typedef struct {
    mlc_transform steps[MLC_MAX_TRANSFORMS];
    size_t count;
    size_t columns;     /* of the rows that go in */
    size_t width;       /* of those that come out; 0 while a step has yet to learn its own */
    bool feeds_float32; /* so those must be finite in it */
    size_t positions;   /* in a row of `columns`, if it works by position; otherwise 0 */
} mlc_pipeline;

/* The columns that the first transform takes. */
static inline size_t mlc_pipeline_channels(const mlc_pipeline *pipeline) {
    return pipeline->positions ? pipeline->columns / pipeline->positions : pipeline->columns;
}

/* What comes out for so many values of a row. */
static inline size_t mlc_pipeline_width_for(const mlc_pipeline *pipeline, size_t columns) {
    return pipeline->positions
               ? columns / mlc_pipeline_channels(pipeline) * (pipeline->width / pipeline->positions)
               : pipeline->width;
}

/* Appends a step with a user's options, named for its kind and number. */
mlc_status mlc_pipeline_add(mlc_pipeline *pipeline, const mlc_transform_type *type,
                            const char *options, mlc_error *error);

/* Gives each step state of its own: a copy of what it has, or else the initial one. */
mlc_status mlc_pipeline_plan(mlc_pipeline *pipeline, size_t columns, mlc_arena *arena,
                             mlc_error *error);

/* Checks a described step that was given tensors from a file, and sets its width. It allocates
 * nothing; mlc_pipeline_plan then copies them. */
mlc_status mlc_transform_restore(mlc_transform *step, size_t columns, mlc_error *error);

bool mlc_pipeline_is_learnt(const mlc_pipeline *pipeline);

/* Whether the rows that go in may hold NaN. */
bool mlc_pipeline_takes_missing(const mlc_pipeline *pipeline);

/* Teaches the steps that have not learnt yet, and fails if any of these rows overflows. `arena` is
 * the one that it was planned in. */
mlc_status mlc_pipeline_learn(mlc_pipeline *pipeline, const mlc_rows *rows, mlc_half which,
                              size_t threads, mlc_arena *arena, mlc_error *error);

/* Fails if any of these rows overflows on its way through a learnt pipeline. */
mlc_status mlc_pipeline_check(const mlc_pipeline *pipeline, const mlc_rows *rows, mlc_half which,
                              size_t threads, mlc_error *error);

/* The means, and after them the deviations, of the columns that come out of a learnt pipeline. A
 * constant column has deviation 0. */
mlc_status mlc_pipeline_survey(double **statistics, mlc_pipeline pipeline, const mlc_rows *rows,
                               mlc_half which, size_t threads, mlc_arena *arena, mlc_error *error);

/* Each column of coefficients[1 + width][count] is an intercept and then weights, for the rows that
 * come out. Turns them into those for the rows that would come out if no step shifted or scaled.
 * MLC_ERROR_STATE: there are none, because a step expands a polynomial of scaled columns. */
mlc_status mlc_pipeline_unscale(const mlc_pipeline *pipeline, mlc_columns coefficients,
                                size_t count, mlc_error *error);

/* Where the user's zero lies in each column that comes out, or NULL without steps. Centring takes
 * an offset away, but leaves the rounding that came with it. Check arena->failed afterwards. */
const double *mlc_pipeline_origins(const mlc_pipeline *pipeline, mlc_arena *arena);

/* The size at which a value in column j was rounded. */
static inline double mlc_rounded_at(const double *origins, size_t j, double value) {
    return fabs(value) + (origins ? fabs(origins[j]) : 0);
}

/* Writes what comes out, for rows that have been checked, into floats [rows][width], with zeros
 * for padding. Fails if one overflows. */
mlc_status mlc_pipeline_apply(const mlc_pipeline *pipeline, mlc_array output, const mlc_rows *rows,
                              size_t threads, mlc_error *error);

/* The bytes that the calls below need as `scratch`. */
size_t mlc_pipeline_scratch(const mlc_pipeline *pipeline);

/* Whether the rows need no change at all; if so, *block points at them. */
bool mlc_pipeline_borrow(mlc_block *block, const mlc_pipeline *pipeline, const mlc_source *source,
                         mlc_picks picks, mlc_precision precision);

/* What happens to rows between an array and a block. */
typedef enum {
    MLC_APPLY,
    MLC_INVERT,         /* back to the last step that expands columns; rows stay `width` wide */
    MLC_INVERT_GRADIENT /* from the gradient of the inverse's result to that of its argument */
} mlc_direction;

void mlc_pipeline_read(const mlc_pipeline *pipeline, mlc_direction direction, mlc_block target,
                       const mlc_source *source, mlc_picks picks, mlc_precision precision,
                       void *scratch);

/* Writes rows [first, first + count) of an array of floats, in any direction but MLC_APPLY. */
void mlc_pipeline_write(const mlc_pipeline *pipeline, mlc_direction direction,
                        const mlc_array *array, size_t first, size_t count, mlc_block source,
                        mlc_precision precision, void *scratch);

/* Writes the gradient of some rows of `inputs` into an array of floats, at row picks.first, from
 * that of what came out for them. That of padding is 0. It needs twice the usual scratch. */
void mlc_pipeline_pull_back(const mlc_pipeline *pipeline, const mlc_array *array,
                            const mlc_source *inputs, mlc_picks picks, mlc_block gradient,
                            mlc_precision precision, void *scratch);
