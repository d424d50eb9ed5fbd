/* Least squares with at least as many rows as unknowns.
 *
 * The frame's matrix is reduced to a triangle [R Z], where R^T R is the Gram matrix of the design
 * and R v = Z solves the problem. Cholesky does that if refinement can repair its errors, and QR
 * otherwise. Because the ones come first, R without its first row and column is the triangle of
 * the exactly centred columns, however rough the shifts were. */
#include "kernels/gram.h"
#include "models/least_squares/basis.h"
#include "models/least_squares/pass.h"
#include "models/least_squares/refine.h"
#include "models/least_squares/solvers.h"
#include "models/least_squares/triangle.h"

#include <math.h>
#include <string.h>

enum { BLOCK_ROWS = 64 };

/* The Gram matrix gives the squared error as a difference. Below this part of the targets' own sum
 * of squares, too few of its digits are left. */
static const double least_visible_error = 1e-9;

/* The multiply-adds of some hundredths of a second. */
static const double slow_work = 2e9;

typedef struct {
    mlc_frame *frame;
    mlc_columns triangle; /* [width][width] */
    double *lengths;      /* [size]: of the centred columns */
    double *noise;        /* [size] */
    double *step;         /* [size] */
    double *work;         /* [2 * size] */
    double condition;
    mlc_trust trust;
    bool rank_in_doubt; /* then `basis` has taken the place of R */
    mlc_basis basis;
} solver;

/* ---- Factorisation ---- */

static void assess(solver *self) {
    const mlc_frame *frame = self->frame;
    const mlc_columns r = self->triangle;
    const double ones_length = fabs(*r.data);
    double worst_noise = 0, worst_shift = 1, offsets = 0;
    self->noise[0] = mlc_frame_noise(frame, 0, ones_length, 0);
    for (size_t j = 1; j < frame->size; j++) {
        const double centred = mlc_length(mlc_entry(r, 1, j), j);
        const double length = hypot(centred, *mlc_entry(r, 0, j));
        const double offset = frame->shift[j] * frame->scale[j] * ones_length / centred;
        self->lengths[j] = centred;
        self->noise[j] = mlc_frame_noise(frame, j, length, ones_length);
        worst_noise = fmax(worst_noise, self->noise[j] / centred);
        worst_shift = fmax(worst_shift, length / centred);
        offsets += offset * offset;
    }
    const mlc_columns inner = mlc_corner(r, 1, 1);
    const double smallest =
        mlc_smallest_singular_value(inner, frame->size - 1, self->lengths + 1, self->work);
    const double largest =
        mlc_largest_singular_value(inner, frame->size - 1, self->lengths + 1, self->work);
    self->condition = fmax(1, largest / smallest);
    self->trust = (mlc_trust){self->condition * worst_shift, sqrt(offsets)};
    self->rank_in_doubt = smallest <= MLC_RANK_MARGIN * worst_noise;
}

/* Turns the Gram matrix into [R Z], if that will do. The targets' sums of squares stay on the
 * diagonal. */
static bool factor_gram(solver *self) {
    const mlc_frame *frame = self->frame;
    if (!mlc_gram_factor(self->triangle, frame->size, frame->width))
        return false;
    assess(self);
    if (self->rank_in_doubt || !mlc_cholesky_will_do(frame, self->trust))
        return false;
    mlc_triangle_solve_all(self->triangle, MLC_TRANSPOSED, frame->size,
                           mlc_corner(self->triangle, 0, frame->size), frame->targets);
    return true;
}

static mlc_status factor_by_qr(solver *self, mlc_error *error) {
    mlc_frame *frame = self->frame;
    frame->is_sparse = false;
    MLC_TRY(mlc_frame_survey(frame, false, error));
    memset(self->triangle.data, 0, frame->width * self->triangle.stride * sizeof(double));
    MLC_TRY(mlc_reduce_by_qr(frame, NULL, self->triangle, error));
    assess(self);
    if (!self->rank_in_doubt)
        return MLC_OK;
    self->basis = (mlc_basis){.matrix = self->triangle,
                              .rows = frame->size,
                              .columns = frame->size,
                              .noisy_columns = frame->size,
                              .noise = self->noise,
                              .scale = frame->scale};
    return mlc_basis_find(&self->basis, frame->arena, error);
}

/* ---- Refinement, by the corrected seminormal equations: R^T R step = A^T r - penalty v ---- */

typedef struct {
    mlc_pairs sums;         /* [targets][size] */
    double *squared_errors; /* [targets] */
} tally;

typedef struct {
    const mlc_frame *frame;
    const double *v;
    mlc_refinement *states; /* [targets] */
    tally *tallies;
} measurement;

static void measure(void *context, size_t part, const mlc_frame_rows *rows) {
    const measurement *job = context;
    const mlc_frame *frame = job->frame;
    const tally *own = &job->tallies[part];
    double high[BLOCK_ROWS], low[BLOCK_ROWS], plain[BLOCK_ROWS];
    const mlc_pairs r = {high, low};
    for (size_t t = 0; t < frame->targets; t++) {
        if (job->states[t].done)
            continue;
        mlc_residuals(frame, rows, t, job->v + t * frame->size, r);
        memcpy(plain, high, rows->count * sizeof *high);
        if (rows->weights)
            frame->loops->multiply(r, rows->weights, rows->count);
        own->squared_errors[t] += mlc_dot(plain, high, rows->count);
        mlc_correlate(frame, rows, r, mlc_pairs_from(own->sums, t * frame->size));
    }
}

static void clear(const mlc_frame *frame, const tally *own) {
    memset(own->sums.high, 0, frame->targets * frame->size * sizeof(double));
    memset(own->sums.low, 0, frame->targets * frame->size * sizeof(double));
    memset(own->squared_errors, 0, frame->targets * sizeof(double));
}

/* Adds one target's sums of every part to those of the first. */
static void merge(const measurement *job, size_t parts, size_t target) {
    const mlc_frame *frame = job->frame;
    const size_t at = target * frame->size;
    const mlc_pairs sums = mlc_pairs_from(job->tallies->sums, at);
    double one = 1;
    for (const tally *other = job->tallies + 1; other < job->tallies + parts; other++) {
        job->tallies->squared_errors[target] += other->squared_errors[target];
        const double *halves[] = {other->sums.high + at, other->sums.low + at};
        for (size_t half = 0; half < 2; half++)
            frame->loops->correlate(sums, (mlc_row_view){halves[half], 0, 1, frame->size}, NULL,
                                    (mlc_pairs){&one, &(double){0}});
    }
}

/* Corrects v, given A^T r in `gradient`, and returns by how much the squared error falls. */
static double correct(const solver *self, mlc_refinement *state, double *gradient, double *v) {
    const mlc_frame *frame = self->frame;
    double *step = self->step;
    for (size_t j = 0; j < frame->size; j++)
        step[j] = gradient[j] -= mlc_frame_penalty(frame, j) * v[j];
    if (self->rank_in_doubt)
        mlc_basis_solve_normal(&self->basis, step, self->work);
    else
        mlc_cholesky_solve(self->triangle, frame->size, step);

    /* The whole objective falls by gradient . step, and the penalty rises. */
    double fall = 0;
    for (size_t j = 0; j < frame->size; j++)
        fall += step[j] * (gradient[j] + mlc_frame_penalty(frame, j) * (2 * v[j] + step[j]));
    return mlc_refine(frame, self->trust, state, step, v) ? fall : 0;
}

static mlc_status refine(const solver *self, mlc_solution *solution, mlc_error *error) {
    const mlc_frame *frame = self->frame;
    const size_t size = frame->size, targets = frame->targets;
    const double work = (1 + mlc_frame_row_length(frame)) * (double)targets * MLC_REFINING_WORK;
    mlc_arena *arena = frame->arena;
    const mlc_pass pass = mlc_pass_plan(frame, BLOCK_ROWS, work, 2 * size * targets, arena);
    const size_t parts = pass.parts;
    measurement job = {frame, solution->v, mlc_take(arena, targets, sizeof(mlc_refinement)),
                       mlc_take(arena, parts, sizeof(tally))};
    for (size_t part = 0; part < parts && !arena->failed; part++)
        job.tallies[part] =
            (tally){mlc_take_pairs(arena, targets * size), mlc_take_doubles(arena, targets)};
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);

    for (size_t left = targets; left > 0;) {
        for (size_t part = 0; part < parts; part++)
            clear(frame, &job.tallies[part]);
        MLC_TRY(mlc_pass_run(&pass, measure, &job, error));
        for (size_t t = 0; t < targets; t++) {
            if (job.states[t].done)
                continue;
            const mlc_pairs sums = mlc_pairs_from(job.tallies->sums, t * size);
            merge(&job, parts, t);
            mlc_shift_sums(frame, sums);
            const double fall = correct(self, &job.states[t], sums.high, solution->v + t * size);
            solution->misfits[t] = fmax(0, job.tallies->squared_errors[t] - fall);
            left -= job.states[t].done;
        }
    }
    return MLC_OK;
}

/* ---- The solver ---- */

/* Solves R v = Z for one target. After Cholesky this also gives the squared error; the result says
 * whether that can be believed. */
static bool solve_target(const solver *self, size_t target, mlc_solution *solution) {
    const mlc_frame *frame = self->frame;
    const size_t size = frame->size;
    double *z = mlc_entry(self->triangle, 0, size + target), *step = self->step;
    const double total = z[size + target];
    double squared_error = total - mlc_dot(z, z, size);
    if (self->rank_in_doubt) {
        mlc_basis_solve(&self->basis, z, step, self->work);
    } else {
        memcpy(step, z, size * sizeof *z);
        mlc_triangle_solve(self->triangle, MLC_PLAIN, size, step);
    }
    for (size_t j = 0; j < size; j++)
        squared_error -= mlc_frame_penalty(frame, j) * step[j] * step[j];
    mlc_frame_keep(frame, target, step, squared_error, solution);
    return squared_error >= least_visible_error * total;
}

/* QR would treat sparse rows as dense. Where that is slow, iteration gets as much time first. */
static mlc_status try_to_iterate(mlc_frame *frame, mlc_solution *solution, bool *done,
                                 mlc_error *error) {
    const double row_work = MLC_QR_WORK * (double)frame->width * (double)frame->width;
    if (!frame->is_sparse || row_work * (double)frame->problem->rows < slow_work)
        return MLC_OK;
    const double step_work = (1 + mlc_frame_row_length(frame)) * MLC_WORK_PER_ENTRY;
    const size_t steps = 1 + (size_t)(row_work / step_work) / frame->targets;
    mlc_solution trial = *solution;
    MLC_TRY(mlc_solve_iteratively(frame, steps, &trial, error));
    if ((*done = !trial.gave_up || mlc_frame_is_cancelled(frame)))
        *solution = trial;
    return MLC_OK;
}

mlc_status mlc_solve_tall(mlc_frame *frame, mlc_solution *solution, mlc_error *error) {
    mlc_arena *arena = frame->arena;
    const size_t size = frame->size;
    solver self = {.frame = frame,
                   .lengths = mlc_take_doubles(arena, size),
                   .noise = mlc_take_doubles(arena, size),
                   .step = mlc_take_doubles(arena, size),
                   .work = mlc_take_doubles(arena, 2 * size),
                   .triangle = mlc_take_columns(arena, frame->width, frame->width)};
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);

    MLC_TRY(mlc_frame_survey(frame, true, error));
    MLC_TRY(mlc_reduce_to_gram(frame, NULL, self.triangle, error));
    const bool by_cholesky = factor_gram(&self);
    if (!by_cholesky) {
        bool done = false;
        MLC_TRY(try_to_iterate(frame, solution, &done, error));
        if (done)
            return MLC_OK;
        MLC_TRY(factor_by_qr(&self, error));
    }

    /* The penalty that pins a constant column makes it look independent. */
    const size_t pinned = frame->problem->l2 > 0 ? 0 : frame->constant_columns;
    solution->rank = (self.rank_in_doubt ? self.basis.rank : size) - 1 - pinned;
    solution->condition = self.condition;
    if (!self.rank_in_doubt && !pinned)
        solution->triangle = self.triangle;

    bool finished = by_cholesky && !mlc_should_refine(frame, self.trust);
    for (size_t t = 0; t < frame->targets; t++)
        finished &= solve_target(&self, t, solution);
    return finished ? MLC_OK : refine(&self, solution, error);
}
