/* The lasso and the elastic net.
 *
 * With few columns, one pass gives the Gram matrix, and the rest is a small quadratic problem. With
 * many, that is done for a working set alone: the columns whose weights are not zero, and those
 * that most want to join them. A pass then shows whether any others do.
 *
 * Few columns that are too nearly dependent for a Gram matrix go to the interior-point method. */
#include "base/sort.h"
#include "models/least_squares/sweep.h"
#include "models/least_squares/triangle.h"
#include "models/linear/coordinates.h"
#include "models/linear/methods.h"
#include "optimizer/quadratic.h"

#include <float.h>
#include <string.h>

/* All columns are taken at once if they are few, or if they are not many and the rows are more. */
enum { FEW_COLUMNS = 128, MANY_COLUMNS = 640 };

/* Coordinate descent on more columns than this is never cut short for their Gram matrix. */
enum { LARGEST_GRAM = 4096 };

enum { FEWEST_NEWCOMERS = 64, MOST_ROUNDS = 200, MOST_SWEEPS = 10000 };

/* Beside the length of the target, the slope of a column of length 1 is nil below this. */
static const double negligible = 1e-12;

/* While others wait to join, a working set is solved to this part of their largest slope. */
static const double roughly = 0.02;

/* A column may join the working set once its slope is this part of its penalty. */
static const double nearly = 0.95;

/* The Gram matrix gives the misfit as a difference, which must be this part of its terms. */
static const double least_visible_misfit = 1e-6;

/* A penalty is firm unless the terms of its column's slope are so many times larger. */
static const double firm = 1e10;

/* ---- By the Gram matrix ---- */

/* At the optimum, v^T H v = g^T v - sum_j penalty_j |v_j|. NaN if too few digits are left. */
static double misfit_from_gram(const mlc_frame *frame, mlc_columns gram, size_t target,
                               const double *v) {
    const double *linear = mlc_entry(gram, 0, frame->size + target);
    double misfit = linear[frame->size + target], reach = sqrt(misfit);
    for (size_t j = 0; j < frame->size; j++) {
        misfit -= (linear[j] + mlc_frame_penalty(frame, j) * v[j]) * v[j] +
                  mlc_frame_l1(frame, j, target) * fabs(v[j]);
        reach += sqrt(fabs(*mlc_entry(gram, j, j))) * fabs(v[j]);
    }
    return misfit >= least_visible_misfit * reach * reach ? misfit : NAN;
}

/* The objective is above its minimum by at most the part that slopes err by, beside penalties. */
static void mark_loose(bool *is_loose, const mlc_quadratic *problem, const double *v) {
    double reach = 0;
    for (size_t j = 0; j < problem->size; j++)
        reach += sqrt(fabs(*mlc_entry(problem->hessian, j, j))) * fabs(v[j]);
    for (size_t j = 0; j < problem->size; j++)
        is_loose[j] |=
            sqrt(fabs(*mlc_entry(problem->hessian, j, j))) * reach > firm * problem->penalties[j];
}

/* Moves v[targets][size] to the optimum, which is shifted. `frame` is `whole`, or a part of it. */
static mlc_status solve_by_gram(const mlc_frame *whole, const mlc_frame *frame, mlc_arena *arena,
                                mlc_solution *solution, mlc_error *error) {
    const size_t size = frame->size;
    const mlc_columns gram = mlc_take_columns(arena, frame->width, frame->width);
    double *penalties = mlc_take_doubles(arena, size), trace = 0;
    bool *is_loose = mlc_take(arena, size, sizeof *is_loose);
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    MLC_TRY(mlc_reduce_to_gram(frame, NULL, gram, error));
    for (size_t j = 0; j < frame->width; j++)
        trace += *mlc_entry(gram, j, j);
    if (!isfinite(trace))
        return MLC_FAIL(error, MLC_ERROR_DATA, "a value is not finite, or too large to square");

    for (size_t t = 0; t < frame->targets; t++) {
        const double *linear = mlc_entry(gram, 0, size + t);
        double *v = solution->v + t * size;
        bool converged;
        for (size_t j = 0; j < size; j++)
            penalties[j] = mlc_frame_l1(frame, j, t);
        const mlc_quadratic problem = {size, gram, linear, penalties};
        MLC_TRY(mlc_quadratic_minimize(&problem, v, &converged, error));
        mark_loose(is_loose, &problem, v);
        solution->misfits[t] = misfit_from_gram(frame, gram, t, v);
        solution->gave_up |= !converged;
    }
    return mlc_gram_hides(&solution->gave_up, whole, frame, gram, is_loose, error);
}

static mlc_status measure_misfit(const mlc_frame *frame, size_t target, mlc_solution *solution,
                                 mlc_error *error) {
    mlc_arena arena = {0};
    const mlc_sweep sweep = mlc_sweep_plan(frame, 1, 0, &arena);
    double *slopes = mlc_take_doubles(&arena, frame->size);
    const mlc_status status =
        arena.failed ? MLC_NO_ROOM_TO_SOLVE(error)
                     : mlc_sweep_slopes(&sweep, target, solution->v + target * frame->size, slopes,
                                        &solution->misfits[target], error);
    mlc_arena_free(&arena);
    return status;
}

static mlc_status solve_at_once(mlc_frame *frame, mlc_solution *solution, mlc_error *error) {
    MLC_TRY(mlc_frame_survey(frame, true, error));
    mlc_status status = solve_by_gram(frame, frame, frame->arena, solution, error);
    if (status == MLC_ERROR_DATA && !frame->saw_all_rows) { /* the sample may have misled */
        MLC_TRY(mlc_frame_survey(frame, false, error));
        status = solve_by_gram(frame, frame, frame->arena, solution, error);
    }
    for (size_t t = 0; t < frame->targets && !status; t++)
        if (isnan(solution->misfits[t]))
            status = measure_misfit(frame, t, solution, error);
    for (size_t t = 0; t < frame->targets; t++)
        mlc_frame_unshift(frame, t, solution->v + t * frame->size, solution->v + t * frame->size);
    return status;
}

/* ---- By working sets ---- */

typedef struct {
    const mlc_frame *frame;
    mlc_sweep sweep;
    /* Each [size]. */
    double *v, *slopes;
    double *urges;   /* by how much the slope of a column of length 1 exceeds its penalty */
    double *ranking; /* and as much again for sorting */
    size_t *chosen, count;

    size_t target;
    bool is_exact; /* on the last working set */
} solver;

/* As if its values were all 1. */
static double rough_length(const mlc_frame *frame, size_t j) {
    const size_t entries = frame->is_sparse ? frame->entries[j] : frame->problem->rows;
    const double weight = frame->problem->source->total_weight / (double)frame->problem->rows;
    return sqrt((double)entries * weight) * frame->root_scale;
}

/* Lists the working set, and returns the largest urge in it. Once it would hold most columns of
 * tall, dense rows, it takes them all, and so is the last. */
static double choose(solver *self) {
    const mlc_frame *frame = self->frame;
    size_t active = 0, candidates = 0;
    double largest = 0;
    for (size_t j = 1; j < frame->size; j++) {
        const double slope = fabs(self->slopes[j]), penalty = mlc_frame_l1(frame, j, self->target);
        self->urges[j] = self->v[j] != 0 ? INFINITY : -INFINITY;
        active += self->v[j] != 0;
        if (self->v[j] == 0 && slope > nearly * penalty) {
            self->ranking[candidates++] = self->urges[j] =
                (slope - penalty) / rough_length(frame, j);
            largest = fmax(largest, self->urges[j]);
        }
    }
    /* Sparse columns cost so little that the set may grow faster. */
    size_t room = mlc_max(active, FEWEST_NEWCOMERS) * (frame->is_sparse ? 4 : 1);
    const bool all = !frame->is_sparse && frame->size <= frame->problem->rows &&
                     2 * (active + mlc_min(candidates, room)) > frame->size;
    double bar = -DBL_MAX;
    if (candidates > room) {
        mlc_sort(self->ranking, NULL, candidates, self->ranking + candidates);
        bar = self->ranking[candidates - room];
    }
    self->count = 1;
    for (size_t j = 1; j < frame->size; j++) {
        if (self->urges[j] == bar && room > 0)
            room--;
        else if (!all && self->urges[j] <= bar)
            continue;
        self->chosen[self->count++] = j;
    }
    return largest;
}

/* How many sweeps of coordinate descent to try: as many as take the time of the Gram matrix's
 * factorisations. Dense columns are not copied if that matrix would be smaller. */
static size_t sweeps_for(const mlc_frame *narrow) {
    const double rows = (double)narrow->problem->rows, size = (double)narrow->size;
    if (!narrow->is_sparse && size <= 2 * rows + FEW_COLUMNS)
        return 0;
    if (narrow->size > LARGEST_GRAM)
        return MOST_SWEEPS;
    double entries = 0;
    for (size_t j = 1; j < narrow->size; j++)
        entries += 1 + (narrow->is_sparse ? (double)narrow->entries[j] : rows / MLC_LINE);
    const double work = size * size * size / MLC_WORK_PER_ENTRY + (double)narrow->all_entries;
    return 1 + (size_t)fmin(work / (1 + entries), MOST_SWEEPS);
}

static mlc_status solve_working_set(solver *self, double tolerance, mlc_arena *arena,
                                    bool *converged, mlc_error *error) {
    const mlc_frame narrow =
        mlc_frame_narrow(self->frame, self->target, self->chosen, self->count, arena);
    mlc_solution part = {.v = mlc_take_doubles(arena, self->count), .misfits = &(double){0}};
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    for (size_t k = 1; k < self->count; k++)
        part.v[k] = self->v[self->chosen[k]];

    const size_t sweeps = sweeps_for(&narrow);
    *converged = false;
    if (sweeps)
        MLC_TRY(mlc_descend_coordinates(&narrow, tolerance, sweeps, part.v, converged, error));
    if (!*converged && !mlc_frame_is_cancelled(&narrow) &&
        (!sweeps || narrow.size <= LARGEST_GRAM)) {
        MLC_TRY(solve_by_gram(self->frame, &narrow, arena, &part, error));
        self->is_exact = true;
        *converged = !part.gave_up;
    }
    for (size_t k = 0; k < self->count; k++)
        self->v[self->chosen[k]] = part.v[k];
    return MLC_OK;
}

static double penalties_of(const solver *self) {
    double sum = 0;
    for (size_t k = 0; k < self->count; k++) {
        const size_t j = self->chosen[k];
        const double size = fabs(self->v[j]);
        sum += size * mlc_frame_penalty(self->frame, j) * size +
               size * mlc_frame_l1(self->frame, j, self->target) * 2;
    }
    return sum;
}

static mlc_status solve_target(solver *self, mlc_solution *solution, mlc_error *error) {
    const mlc_frame *frame = self->frame;
    double misfit, nil = 0, last_objective = INFINITY;
    bool converged = true;
    self->is_exact = true;
    self->count = 0;
    memset(self->v, 0, frame->size * sizeof(double));
    for (int round = 0;; round++, solution->iterations++) {
        MLC_TRY(
            mlc_sweep_slopes(&self->sweep, self->target, self->v, self->slopes, &misfit, error));
        mlc_frame_keep(frame, self->target, self->v, misfit, solution);
        mlc_frame_show(frame, solution);
        nil = round ? nil : negligible * sqrt(misfit);
        const double objective = misfit + penalties_of(self), urge = choose(self);
        const bool stalled = objective >= last_objective;
        if (self->is_exact && (urge <= nil || stalled))
            break;
        if (round == MOST_ROUNDS || mlc_frame_is_cancelled(frame) ||
            (!converged && self->count > LARGEST_GRAM)) {
            converged = false;
            break;
        }
        last_objective = self->is_exact ? objective : INFINITY;
        self->is_exact = stalled || roughly * urge <= nil;
        mlc_arena arena = {0};
        const mlc_status status = solve_working_set(self, self->is_exact ? nil : roughly * urge,
                                                    &arena, &converged, error);
        mlc_arena_free(&arena);
        MLC_TRY(status);
    }
    solution->gave_up |= !converged;
    return MLC_OK;
}

static mlc_status solve_by_working_sets(mlc_frame *frame, mlc_solution *solution,
                                        mlc_error *error) {
    MLC_TRY(mlc_frame_survey(frame, false, error));
    mlc_arena *arena = frame->arena;
    solver self = {.frame = frame,
                   .sweep = mlc_sweep_plan(frame, 1, 0, arena),
                   .v = mlc_take_doubles(arena, frame->size),
                   .slopes = mlc_take_doubles(arena, frame->size),
                   .urges = mlc_take_doubles(arena, frame->size),
                   .ranking = mlc_take_doubles(arena, 2 * frame->size),
                   .chosen = mlc_take(arena, frame->size, sizeof(size_t))};
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    solution->most_iterations = MOST_ROUNDS;
    for (; self.target < frame->targets && !mlc_frame_is_cancelled(frame); self.target++)
        MLC_TRY(solve_target(&self, solution, error));
    return MLC_OK;
}

mlc_status mlc_lasso(mlc_frame *frame, mlc_solution *solution, mlc_error *error) {
    const size_t columns = frame->problem->columns;
    const bool at_once =
        columns <= FEW_COLUMNS || (columns <= MANY_COLUMNS && columns <= frame->problem->rows);
    MLC_TRY((at_once ? solve_at_once : solve_by_working_sets)(frame, solution, error));
    return at_once && solution->gave_up ? mlc_interior_point(frame, solution, error) : MLC_OK;
}
