/* A run of transforms, and the one way in which rows get from a user's array to a model. */
#pragma once

#include "data/rows.h"
#include "kernels/lapack.h"
#include "layers/tensor.h"
#include "layers/transform.h"

enum { MLC_MAX_TRANSFORMS = 16 };

typedef struct {
    const mlc_transform_type *type;
    char name[MLC_NAME_SIZE];
    char tensor_names[MLC_MAX_STATISTICS][MLC_TENSOR_NAME_SIZE];
    double *state;
    bool is_learnt;
} mlc_transform;

typedef struct {
    mlc_transform steps[MLC_MAX_TRANSFORMS + 1]; /* the last is for mlc_pipeline_survey */
    size_t count;
    size_t columns,
        width; /* of the rows that go in, and once it is learnt of those that come out */
} mlc_pipeline;

/* Appends a step with a user's options, named for its kind and number. */
mlc_status mlc_pipeline_add(mlc_pipeline *pipeline, const mlc_transform_type *type,
                            const char *options, mlc_error *error);

/* Gives each step state of its own: a copy of what it has, or else the initial one. */
mlc_status mlc_pipeline_plan(mlc_pipeline *pipeline, size_t columns, mlc_arena *arena,
                             mlc_error *error);

bool mlc_pipeline_is_learnt(const mlc_pipeline *pipeline);

/* Whether the rows that go in may hold NaN. */
bool mlc_pipeline_takes_missing(const mlc_pipeline *pipeline);

/* Teaches the steps that have not learnt yet. `arena` is the one that it was planned in. */
mlc_status mlc_pipeline_learn(mlc_pipeline *pipeline, const mlc_rows *rows, mlc_half which,
                              size_t threads, mlc_arena *arena, mlc_error *error);

/* The means, and after them the deviations, of the columns that come out of a learnt pipeline. A
 * constant column has deviation 1. */
mlc_status mlc_pipeline_survey(double **statistics, mlc_pipeline pipeline, const mlc_rows *rows,
                               mlc_half which, size_t threads, mlc_arena *arena, mlc_error *error);

/* Each column of coefficients[1 + width][count] is an intercept and then weights, for the rows that
 * come out. Turns them into those for the rows that would come out if no step shifted or scaled. */
mlc_status mlc_pipeline_unscale(const mlc_pipeline *pipeline, mlc_columns coefficients,
                                size_t count, mlc_error *error);

/* The bytes that the calls below need as `scratch`. */
size_t mlc_pipeline_scratch(const mlc_pipeline *pipeline);

/* Whether the rows need no change at all; if so, *block points at them. */
bool mlc_pipeline_borrow(mlc_block *block, const mlc_pipeline *pipeline, const mlc_source *source,
                         mlc_picks picks, mlc_precision precision);

/* What happens to rows between an array and a block. */
typedef enum {
    MLC_APPLY,
    MLC_INVERT,         /* as far back as the steps can be undone without a change of width */
    MLC_APPLY_GRADIENT, /* from the gradient of apply's result to that of its argument */
    MLC_INVERT_GRADIENT
} mlc_direction;

void mlc_pipeline_read(const mlc_pipeline *pipeline, mlc_direction direction, mlc_block target,
                       const mlc_source *source, mlc_picks picks, mlc_precision precision,
                       void *scratch);

/* Writes rows [first, first + count) of an array of floats. */
void mlc_pipeline_write(const mlc_pipeline *pipeline, mlc_direction direction,
                        const mlc_array *array, size_t first, size_t count, mlc_block source,
                        mlc_precision precision, void *scratch);
