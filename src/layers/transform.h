/* What a transform is: a step before the layers that learns from the training rows. Transforms work
 * in float64, so that a large offset is gone before anything is rounded to float32.
 *
 * NaN is a missing value, which every step passes on until one fills it. Infinity is an overflow,
 * which every step passes on, so that it can be found at the end. */
#pragma once

#include "base/memory.h"
#include "base/options.h"
#include "kernels/lapack.h"
#include "layers/tensor.h"

#include <float.h>
#include <math.h>

/* MLC_MAX_FEATURES limits the steps that widen rows: a row of so many takes 32 MB. */
enum { MLC_MAX_STATISTICS = 2, MLC_MAX_FEATURES = 1 << 22, MLC_SELECTION_SIZE = 512 };

/* Some rows in float64. */
typedef struct {
    mlc_block values;
    size_t rows, columns;
} mlc_table;

static inline double *mlc_table_row(mlc_table table, size_t row) {
    return (double *)table.values.data + row * table.values.stride;
}

typedef struct mlc_transform_type mlc_transform_type;

/* A step of a model. Until it is planned it owns nothing, and can be copied. */
typedef struct {
    const mlc_transform_type *type;
    char name[MLC_NAME_SIZE];
    mlc_settings settings;
    char selection[MLC_SELECTION_SIZE]; /* a list of columns, which settings could only borrow */
    double preset; /* if its options leave nothing to learn, what its tensors hold */

    size_t columns, width; /* of the rows that go in and come out; 0 while unknown */
    struct {
        char name[MLC_TENSOR_NAME_SIZE];
        double *values;
        size_t length;
    } tensors[MLC_MAX_STATISTICS];
    bool is_learnt;
} mlc_transform;

/* Whether a spread is no more than a few roundings of values of that magnitude, as in a sum of
 * shares. Such a column counts as constant. */
static inline bool mlc_is_mere_rounding(double spread, double magnitude) {
    return spread <= 8 * DBL_EPSILON * fabs(magnitude);
}

/* ---- Learning ---- */

/* A few rows, as they leave the earlier steps. */
typedef struct {
    mlc_table table;
    const double *weights; /* [table.rows], positive */
    size_t part;           /* no two threads have the same */
} mlc_excerpt;

typedef void (*mlc_excerpt_visitor)(void *context, const mlc_excerpt *excerpt);

/* The training rows, as one step may see them. */
typedef struct {
    size_t rows, parts;
    bool is_weighted;
    size_t room;          /* the bytes that a copy of some columns should stay within */
    mlc_arena *lasting;   /* for tensors */
    mlc_arena *temporary; /* for what is needed only while learning */
} mlc_teaching;

/* Shows every row once. */
mlc_status mlc_teaching_pass(const mlc_teaching *teaching, mlc_excerpt_visitor visit, void *context,
                             mlc_error *error);

/* ---- The descriptor ---- */

/* How columns z depend on those, u, that would be there if no step shifted or scaled:
 * z[j] = origin[j] + slope[j] * u[j]. */
typedef struct {
    double *origin, *slope;
} mlc_scaling;

/* Origins of 0 and slopes of 1. Check arena->failed afterwards. */
mlc_scaling mlc_no_scaling(size_t width, mlc_arena *arena);

/* Only `apply` and `pull_back` are required. */
struct mlc_transform_type {
    mlc_component component;

    /* Its tensors. Each starts with one value for each column. */
    struct {
        const char *name;
        double initial; /* which leaves the rows as they are */
        bool is_positive, is_derived;
    } statistics[MLC_MAX_STATISTICS];
    size_t statistic_count;

    bool fills_missing;
    bool can_overflow;   /* although its input is finite... */
    bool tames;          /* ...but the rows that it learnt from come out small */
    bool is_by_range;    /* it scales by a range, which may be many deviations */
    bool scales_targets; /* of a network that regresses, too */

    /* Reads the options, where reading the table is not enough. */
    mlc_status (*configure)(mlc_transform *step, mlc_options *options, mlc_error *error);
    /* Sets the width, or leaves that to `learn`. A step without `plan` keeps each column in its
     * place, and the target of its functions below may be their source. */
    mlc_status (*plan)(mlc_transform *step, mlc_error *error);
    mlc_status (*learn)(mlc_transform *step, const mlc_teaching *teaching, mlc_error *error);
    /* For a step that learns its width or its tensors' lengths: checks tensors that come from a
     * file, and sets the width. */
    mlc_status (*restore)(mlc_transform *step, mlc_error *error);

    /* Bounds the magnitudes that come out by those that go in, to spare a search for overflow. */
    double (*largest_result)(const mlc_transform *step, double largest_input);
    void (*apply)(const mlc_transform *step, mlc_table target, mlc_table source);
    /* In place. With `slope_only`, turns the gradient of the inverse's result into that of its
     * argument. */
    void (*invert)(const mlc_transform *step, mlc_table table, bool slope_only);
    /* Sets `target` to the gradient of `inputs`, from that of the result, which it may destroy.
     * `outputs` is that result. */
    void (*pull_back)(const mlc_transform *step, mlc_table target, mlc_table gradient,
                      mlc_table inputs, mlc_table outputs);

    /* Sets the scaling of the result, where it is not that of the input. `target` starts as none.
     * A step that mixes columns can only give origins of the right size. */
    void (*carry)(const mlc_transform *step, mlc_scaling target, mlc_scaling source);
    /* For a step that mixes columns. Each of the `count` columns of `given` is an
     * intercept and weights for its result from z. Adds to `target` those for its result from u. */
    void (*substitute)(const mlc_transform *step, mlc_columns target, mlc_columns given,
                       size_t count, mlc_scaling scaling);
};

typedef struct {
    const mlc_component *const *transforms;
} mlc_transform_list;

const mlc_component *const *mlc_transform_types(void);

/* The one that centres columns and scales them to deviation 1. */
const mlc_transform_type *mlc_standardize(void);
