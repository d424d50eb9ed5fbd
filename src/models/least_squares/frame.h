/* The frame in which a regression is solved. The solvers see the matrix
 *
 *     A = sqrt(weight) * [ 1 | x - shift | y - shift ] * scale,
 *
 * whose columns are near 1 in size and nearly centred, whatever the user's units. Scales are powers
 * of two, so they round nothing. A column that cannot matter (one that is constant but for
 * rounding, or the ones without an intercept) has scale 0.
 *
 * A solution v[size] is scaled but not shifted: y scale = v[0] + sum_j x[j] scale[j] v[j]. */
#pragma once

#include "kernels/row_loops.h"
#include "layers/loss.h"
#include "layers/pipeline.h"

typedef struct mlc_frame mlc_frame;
typedef struct mlc_solution mlc_solution;

/* Stands for the fit's callback and its interrupt. */
typedef struct {
    /* `latest` is NULL within an iteration. Returns whether the callback has cancelled. */
    bool (*show)(void *context, const mlc_frame *frame, const mlc_solution *latest);
    void *context;
    bool wants_solutions; /* false for an interrupt alone, which should cost nothing */
    bool has_cancelled;
} mlc_onlooker;

typedef struct {
    const mlc_rows *source;
    const mlc_pipeline *inputs;
    const double *origins;         /* from mlc_pipeline_origins */
    size_t rows, columns, targets; /* none is 0; `columns` are those after the transforms */
    const mlc_criterion *criterion;
    bool intercept;
    double l1, l2;
    mlc_onlooker *onlooker; /* or NULL */
} mlc_regression;

struct mlc_frame {
    const mlc_regression *problem;
    const mlc_row_loops *loops;
    mlc_arena *arena;
    size_t threads;
    size_t first_target, targets; /* those being solved for */
    size_t size, width;           /* 1 + columns, and that + targets */
    double root_scale;            /* multiplies every sqrt(weight), and sqrt(l2) */
    bool is_sparse;               /* passes bring the rows' entries; may be turned off */

    /* From the survey. */
    double *shift, *scale; /* [width] */
    size_t *entries;       /* [size], for sparse rows: how many each column has */
    size_t all_entries, constant_columns;
    bool saw_all_rows;

    /* In a frame that is narrowed to some columns, and otherwise NULL. */
    const size_t *chosen; /* [size]: each one's place in the whole frame */
    const size_t *places; /* the other way round; 0 for those left out */
};

/* What a solver yields, in the frame's units. Targets that it never came to, being cancelled, keep
 * the zeros in v and the NaN in `misfits` that they start from. */
struct mlc_solution {
    double *v;       /* [targets][size] */
    double *misfits; /* [targets]: the weighted squared errors, or twice the sum of another loss */

    /* From a direct solver. */
    size_t rank; /* of the centred columns (with the ridge rows, if l2 > 0) */
    /* An estimate for the same columns, scaled to length 1 unless there are fewer rows than
     * unknowns. */
    double condition;
    mlc_columns triangle; /* R[size][size], with R^T R the Gram matrix, if that is regular */

    /* From the others. */
    size_t iterations, most_iterations; /* over all targets, and for each */
    bool gave_up;
};

/* Some consecutive rows. */
typedef struct {
    size_t first, count;   /* among all rows */
    mlc_row_view x, y;     /* as the user gave them; the rows of x are absent if they are... */
    mlc_sparse sparse;     /* ...these, */
    mlc_picks picks;       /* at these places */
    const double *weights; /* times root_scale^2; NULL for all ones */
    size_t following;      /* the rows that lie next after x, and are worth fetching */
} mlc_frame_rows;

static inline double mlc_frame_weight(const mlc_frame_rows *rows, size_t i) {
    return rows->weights ? rows->weights[i] : 1;
}

/* An entry of A, but for the weight. */
static inline double mlc_frame_target(const mlc_frame *frame, const mlc_frame_rows *rows, size_t i,
                                      size_t target) {
    const size_t j = frame->size + target;
    return (rows->y.data[i * rows->y.stride + target] - frame->shift[j]) * frame->scale[j];
}

/* Sets the shifts and scales, from a sample of the rows if that may do. MLC_ERROR_DATA: a value in
 * those rows is not finite. */
mlc_status mlc_frame_survey(mlc_frame *frame, bool sample, mlc_error *error);

/* The frame of one target and of the columns chosen[size], of which the first is 0. It serves
 * mlc_frame_pack and triangle.h. Check arena->failed afterwards. */
mlc_frame mlc_frame_narrow(const mlc_frame *frame, size_t target, const size_t *chosen, size_t size,
                           mlc_arena *arena);

static inline size_t mlc_frame_whole_place(const mlc_frame *frame, size_t column) {
    return frame->chosen ? frame->chosen[column] : column;
}

/* Whether a column has entries in most rows. Shifting it then costs little. Shifting the others can
 * be put off: their means are small beside their spreads, so no digits are lost. */
static inline bool mlc_frame_is_full(const mlc_frame *frame, size_t column) {
    return !frame->is_sparse || 2 * frame->entries[column] > frame->problem->rows;
}

/* roots[rows] = sqrt(weight), scaled. */
void mlc_frame_roots(const mlc_frame_rows *rows, double *roots);

/* Writes these dense rows of A as the columns of target[width][rows], which needs a cache line to
 * spare at its end, and their roots too. */
void mlc_frame_pack(const mlc_frame *frame, const mlc_frame_rows *rows, mlc_columns target,
                    double *roots);

/* What shifted[size], which is for the columns of A, makes of a row of zeros. */
double mlc_frame_intercept(const mlc_frame *frame, const double *shifted);

/* v[size] = the solution that `shifted` is for a target. They may be the same array. */
void mlc_frame_unshift(const mlc_frame *frame, size_t target, const double *shifted, double *v);

/* Makes shifted[size] a target's solution. */
void mlc_frame_keep(const mlc_frame *frame, size_t target, const double *shifted, double misfit,
                    mlc_solution *solution);

/* Gives the onlooker, if there is one, a turn. An iterative method shows the solution so far after
 * an iteration, or NULL within one, and leaves what it has once the fit is cancelled. */
void mlc_frame_show(const mlc_frame *frame, const mlc_solution *latest);

static inline bool mlc_frame_is_cancelled(const mlc_frame *frame) {
    return frame->problem->onlooker && frame->problem->onlooker->has_cancelled;
}

/* Twice the objective is the misfit + sum_j (penalty v[j]^2 + 2 l1 |v[j]|). The first also holds
 * v[j] at 0 where the scale is. */
double mlc_frame_penalty(const mlc_frame *frame, size_t column);
double mlc_frame_l1(const mlc_frame *frame, size_t column, size_t target);

/* The relative error that rounding can leave in a column of a factorisation. */
double mlc_frame_rounding(const mlc_frame *frame);

double mlc_frame_ones_length(const mlc_frame *frame);

/* How far from zero a column's data stood when they were rounded, in the units of A. */
double mlc_frame_offset(const mlc_frame *frame, size_t column);

/* The error in data that were rounded a few times while they stood this far from zero. */
double mlc_offset_noise(double offset);

/* How far a column of A of this length may lie from what was meant, for both of those reasons.
 * `ones_length` is the length of column 0. */
double mlc_frame_noise(const mlc_frame *frame, size_t column, double length, double ones_length);

/* How many threads should share `work` multiply-adds, if each needs `doubles` of its own. */
size_t mlc_frame_parts(const mlc_frame *frame, double work, size_t doubles);

/* The values of x in a row, on average. */
double mlc_frame_row_length(const mlc_frame *frame);

/* The multiply-adds that take as long as fetching one value from memory, and as following one entry
 * of a sparse row. */
enum { MLC_WORK_PER_VALUE = 8, MLC_WORK_PER_ENTRY = 48 };

/* The power of two that brings a positive `size` into [1, 2). */
double mlc_scale_for(double size);

#define MLC_NO_ROOM_TO_SOLVE(error) MLC_OUT_OF_MEMORY(error, "the linear solver")
