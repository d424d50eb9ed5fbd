/* A run of transforms, and the one way in which rows get from a user's array to a model. */
#pragma once

#include "data/rows.h"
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
    size_t count, columns;
} mlc_pipeline;

/* Appends a step, named for its kind and number. */
mlc_status mlc_pipeline_add(mlc_pipeline *pipeline, const mlc_transform_type *type,
                            mlc_error *error);

/* Gives each step state of its own: a copy of what it has, or else the initial one. Check
 * arena->failed afterwards. */
void mlc_pipeline_plan(mlc_pipeline *pipeline, size_t columns, mlc_arena *arena);

bool mlc_pipeline_is_learnt(const mlc_pipeline *pipeline);

/* Teaches the steps that have not learnt yet, from these rows of `array`. */
mlc_status mlc_pipeline_learn(mlc_pipeline *pipeline, const mlc_rows *rows, const mlc_array *array,
                              size_t threads, mlc_error *error);

/* The means, and after them the deviations, of the columns that come out of a learnt pipeline. A
 * constant column has deviation 1. `name` is the array's. */
mlc_status mlc_pipeline_survey(double **statistics, mlc_pipeline pipeline, const mlc_rows *rows,
                               const mlc_array *array, const char *name, size_t threads,
                               mlc_arena *arena, mlc_error *error);

/* The bytes that the calls below need as `scratch`. Reading into float64 needs none. */
size_t mlc_pipeline_scratch(const mlc_pipeline *pipeline);

/* Whether the rows need no change at all; if so, *block points at them. */
bool mlc_pipeline_borrow(mlc_block *block, const mlc_pipeline *pipeline, const mlc_array *array,
                         mlc_picks picks, mlc_precision precision);

/* What happens to rows between an array and a block. */
typedef enum {
    MLC_APPLY,
    MLC_INVERT,
    MLC_APPLY_GRADIENT, /* from the gradient of apply's result to that of its argument */
    MLC_INVERT_GRADIENT
} mlc_direction;

void mlc_pipeline_read(const mlc_pipeline *pipeline, mlc_direction direction, mlc_block target,
                       const mlc_array *array, mlc_picks picks, mlc_precision precision,
                       void *scratch);

/* Writes rows [first, first + count) of an array of floats. */
void mlc_pipeline_write(const mlc_pipeline *pipeline, mlc_direction direction,
                        const mlc_array *array, size_t first, size_t count, mlc_block source,
                        mlc_precision precision, void *scratch);
