/* What a transform is: a step before the layers that learns from the training rows. Transforms work
 * in float64, so that a large offset is gone before anything is rounded to float32. */
#pragma once

#include "base/options.h"
#include "kernels/variant.h"

/* Some rows in float64. */
typedef struct {
    mlc_block values;
    size_t rows, columns;
} mlc_table;

enum { MLC_MAX_STATISTICS = 2 };

/* `state` is double[statistics][columns]. A summary is double[1 + summary_width * columns], and
 * zeros summarise no rows. */
typedef struct {
    mlc_component component;
    struct {
        const char *name;
        double initial; /* which leaves the rows as they are */
        bool is_positive;
    } statistics[MLC_MAX_STATISTICS];
    size_t statistic_count, summary_width;
    bool scales_targets; /* of a network that regresses, too */

    void (*summarize)(double *summary, mlc_table table, const double *weights);
    void (*merge)(double *summary, const double *other, size_t columns);
    void (*conclude)(double *state, const double *summary, size_t columns);

    /* Each in place. With `slope_only` they map gradients instead, in the opposite direction. */
    void (*apply)(const double *state, mlc_table table, bool slope_only);
    void (*invert)(const double *state, mlc_table table, bool slope_only);
} mlc_transform_type;

typedef struct {
    const mlc_component *const *transforms;
} mlc_transform_list;

const mlc_component *const *mlc_transform_types(void);

/* The one that centres columns and scales them to deviation 1. */
const mlc_transform_type *mlc_standardize(void);
