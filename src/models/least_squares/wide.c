/* Least squares with fewer rows than unknowns.
 *
 * With X the centred columns of the frame's matrix, ridge regression is the shortest solution of
 *
 *     [ ones | X | sqrt(l2) I ] (intercept, v, e) = y,
 *
 * the intercept aside, and sqrt(l2) e is its residual. Where K = X X^T + l2 I is well conditioned,
 * (v, e) = [X | sqrt(l2) I]^T K^-1 y, and X is never copied. Otherwise the whole matrix goes to
 * pivoted QR. Either way, refinement solves the same system for what is left of y. */
#include "base/pool.h"
#include "base/size.h"
#include "kernels/gram.h"
#include "models/least_squares/basis.h"
#include "models/least_squares/pass.h"
#include "models/least_squares/refine.h"
#include "models/least_squares/solvers.h"
#include "models/least_squares/sparse.h"
#include "models/least_squares/triangle.h"

#include <math.h>
#include <string.h>

/* How many times its noise a ridge column is said to be. It then joins the basis only where the
 * data leave a gap. */
enum { RIDGE_STRENGTH = 1024 };

typedef struct {
    mlc_columns gram;  /* [rows][rows] */
    mlc_columns block; /* [rows][depth] */
    mlc_columns panel; /* [depth][rows] */
} gram_space;

typedef struct {
    double *left;    /* [rows + 1]: what is left of y */
    double *step;    /* [size + rows] */
    double *e;       /* [rows] */
    double *work;    /* [size + 2 * rows + 1] */
    mlc_pairs pairs; /* [rows + size] */
} target_space;

typedef struct {
    mlc_frame frame; /* for Cholesky, all columns share one scale */
    mlc_frame_rows rows;
    size_t count;         /* of rows */
    double *roots;        /* [rows] */
    double ridge;         /* the diagonal of sqrt(l2) I, scaled */
    double largest_value; /* about the largest singular value of X, in the user's units */
    mlc_trust trust;
    mlc_solution *solution;

    bool by_cholesky;
    mlc_columns cholesky; /* of K */
    double total_weight;
    double *drift; /* [rows]: X X^T roots / total_weight, which exact shifts would make zero */
    mlc_basis basis;

    gram_space *gram_spaces;
    target_space *target_spaces;
} solver;

static mlc_row_view some_columns(const solver *self, size_t first, size_t count) {
    return (mlc_row_view){self->rows.x.data + first, self->rows.x.stride, self->count, count};
}

/* target[rows][count] = the columns of X from `first` on, by way of panel[count][rows]. */
static void pack_columns(const solver *self, size_t first, size_t count, mlc_columns panel,
                         mlc_columns target) {
    const mlc_frame *frame = &self->frame;
    frame->loops->pack((mlc_block){panel.data, panel.stride}, some_columns(self, first, count),
                       frame->shift + 1 + first, frame->scale + 1 + first, self->roots);
    mlc_transpose(target, panel, count, self->count);
}

/* ---- Cholesky of K ---- */

static void gram_part(void *context, size_t part, size_t parts) {
    const solver *self = context;
    const gram_space *space = &self->gram_spaces[part];
    const mlc_range range = mlc_cut(self->rows.x.columns, MLC_LINE, part, parts);
    const size_t depth = mlc_gram_depth(self->count);
    for (size_t first = range.begin; first < range.end; first += depth) {
        const size_t count = mlc_min(depth, range.end - first), next = first + count;
        pack_columns(self, first, count, space->panel, space->block);
        mlc_gram_add_block(space->gram, space->block, self->count, count,
                           some_columns(self, next, mlc_min(depth, range.end - next)));
    }
}

/* Puts X X^T in self->cholesky. */
static mlc_status form_gram(solver *self, mlc_error *error) {
    const size_t rows = self->count, columns = self->rows.x.columns;
    const double work = (double)columns * (double)rows * (double)(rows + 2 * MLC_LINE) / 2;
    const size_t depth = mlc_min(columns, mlc_gram_depth(rows));
    const size_t parts = mlc_frame_parts(&self->frame, work, rows * (rows + 2 * depth));
    mlc_arena *arena = self->frame.arena;
    self->gram_spaces = mlc_take(arena, parts, sizeof(gram_space));
    for (size_t part = 0; part < parts && !arena->failed; part++)
        self->gram_spaces[part] =
            (gram_space){mlc_take_columns(arena, rows, rows), mlc_take_columns(arena, rows, depth),
                         mlc_take_columns(arena, depth, rows)};
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    mlc_parallel(parts, gram_part, self);
    self->cholesky = self->gram_spaces->gram;
    for (size_t part = 1; part < parts; part++)
        mlc_gram_merge(self->cholesky, self->gram_spaces[part].gram, rows);
    return MLC_OK;
}

static mlc_status form_sparse_gram(solver *self, mlc_error *error) {
    mlc_arena *arena = self->frame.arena;
    double *row = mlc_take_doubles(arena, self->frame.size);
    self->cholesky = mlc_take_columns(arena, self->count, self->count);
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    mlc_sparse_row_products(&self->frame, &self->rows, self->roots, self->cholesky, row);
    return MLC_OK;
}

/* Centres K exactly, as P K P with P = I - q q^T / q^T q for q = roots. That makes q a null vector,
 * so it is given the eigenvalue `typical`. */
static void centre_gram(const solver *self, double typical) {
    const mlc_columns k = self->cholesky;
    const double *q = self->roots;
    double *drift = self->drift;
    for (size_t j = 0; j < self->count; j++) {
        drift[j] = mlc_dot(mlc_entry(k, 0, j), q, j + 1) / self->total_weight;
        mlc_add_multiple(drift, mlc_entry(k, 0, j), q[j] / self->total_weight, j);
    }
    const double along = (mlc_dot(q, drift, self->count) + typical) / self->total_weight;
    for (size_t j = 0; j < self->count; j++) {
        mlc_add_multiple(mlc_entry(k, 0, j), q, along * q[j] - drift[j], j + 1);
        mlc_add_multiple(mlc_entry(k, 0, j), drift, -q[j], j + 1);
    }
}

/* Sets by_cholesky if that will do. The user's norm survives only a scale that all columns share,
 * so the smallest of their own goes into `scale`. */
static mlc_status factor_gram(solver *self, double *scale, mlc_error *error) {
    mlc_frame *frame = &self->frame;
    double common = INFINITY, offsets = 0, trace = 0;
    for (size_t j = 1; j < frame->size; j++)
        if (scale[j] > 0 && scale[j] < common)
            common = scale[j];
    if (isinf(common))
        return MLC_OK; /* every column is constant */
    frame->scale = scale;
    for (size_t j = 1; j < frame->size; j++) {
        scale[j] = scale[j] > 0 ? common : 0;
        const double offset = mlc_frame_offset(frame, j);
        offsets += offset * offset;
    }
    self->ridge = sqrt(frame->problem->l2) * frame->root_scale * common;
    MLC_TRY((frame->is_sparse ? form_sparse_gram : form_gram)(self, error));

    const mlc_columns k = self->cholesky;
    for (size_t i = 0; i < self->count; i++)
        trace += *mlc_entry(k, i, i);
    self->largest_value = sqrt(trace) / common;
    if (frame->problem->intercept)
        centre_gram(self, trace / (double)self->count);
    for (size_t i = 0; i < self->count; i++)
        *mlc_entry(k, i, i) += self->ridge * self->ridge;
    if (!mlc_gram_factor(k, self->count, self->count))
        return MLC_OK;

    double *work = mlc_take_doubles(frame->arena, self->count);
    if (!work)
        return MLC_NO_ROOM_TO_SOLVE(error);
    const double smallest = mlc_smallest_singular_value(k, self->count, NULL, work);
    const double largest = mlc_largest_singular_value(k, self->count, NULL, work);
    self->largest_value = largest / common;
    const double offset = sqrt(offsets * self->total_weight);
    self->trust = (mlc_trust){fmax(1, largest / smallest), offset / largest};
    self->by_cholesky = mlc_cholesky_will_do(frame, self->trust) &&
                        smallest > MLC_RANK_MARGIN * mlc_offset_noise(offset);
    return MLC_OK;
}

/* Takes the weighted mean out of x[rows], and returns it. */
static double take_mean(const solver *self, double *x) {
    if (!self->frame.problem->intercept)
        return 0;
    const double mean = mlc_dot(self->roots, x, self->count) / self->total_weight;
    mlc_add_multiple(x, self->roots, -mean, self->count);
    return mean;
}

static void solve_by_cholesky(const solver *self, const target_space *space) {
    const mlc_frame *frame = &self->frame;
    const size_t rows = self->count;
    double *dual = space->left;
    const double mean = take_mean(self, dual);
    mlc_cholesky_solve(self->cholesky, rows, dual);
    take_mean(self, dual);

    const mlc_pairs r = space->pairs, sums = mlc_pairs_from(r, rows);
    memset(r.high, 0, (rows + frame->size) * sizeof(double));
    memset(r.low, 0, (rows + frame->size) * sizeof(double));
    for (size_t i = 0; i < rows; i++) {
        r.high[i] = self->roots[i] * dual[i];
        space->step[frame->size + i] = self->ridge * dual[i];
    }
    mlc_correlate(frame, &self->rows, r, sums);
    mlc_shift_sums(frame, sums);
    memcpy(space->step, sums.high, frame->size * sizeof(double));
    space->step[0] = mean - mlc_dot(self->drift, dual, rows);
}

/* ---- Pivoted QR ---- */

/* One more row pins the intercept at zero if there is none. */
static mlc_status factor_by_qr(solver *self, mlc_error *error) {
    const mlc_frame *frame = &self->frame;
    const size_t rows = self->count, size = frame->size;
    const double ridge = sqrt(frame->problem->l2) * frame->root_scale;
    const size_t columns = size + (ridge > 0 ? rows : 0);
    const mlc_columns a = mlc_take_columns(frame->arena, rows + 1, columns);
    const mlc_columns panel = mlc_take_columns(frame->arena, MLC_LINE, rows);
    double *noise = mlc_take_doubles(frame->arena, columns);
    double *scale = mlc_take_doubles(frame->arena, columns);
    if (frame->arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);

    mlc_add_multiple(a.data, self->roots, frame->scale[0], rows);
    for (size_t j = 1; j < size; j += MLC_LINE)
        pack_columns(self, j - 1, mlc_min(MLC_LINE, size - j), panel, mlc_corner(a, 0, j));
    *mlc_entry(a, rows, 0) = mlc_frame_penalty(frame, 0);
    for (size_t j = 0; j < size; j++) {
        const double length = mlc_length(mlc_entry(a, 0, j), rows + 1);
        noise[j] = mlc_frame_noise(frame, j, length, sqrt(self->total_weight));
        scale[j] = frame->scale[j];
    }
    self->ridge = 0;
    for (size_t j = size; j < columns; j++) {
        scale[j] = mlc_scale_for(ridge);
        *mlc_entry(a, j - size, j) = self->ridge = ridge * scale[j];
        noise[j] = self->ridge / RIDGE_STRENGTH;
    }
    self->basis = (mlc_basis){.matrix = a,
                              .rows = rows + 1,
                              .columns = columns,
                              .noisy_columns = size,
                              .noise = noise,
                              .scale = scale};
    self->trust = (mlc_trust){.condition = INFINITY};
    return mlc_basis_find(&self->basis, frame->arena, error);
}

/* ---- The solver ---- */

/* Solves for space->left, into space->step. Returns the squares that no solution can fit. */
static double solve_left(const solver *self, const target_space *space) {
    if (self->by_cholesky) {
        solve_by_cholesky(self, space);
        return 0;
    }
    space->left[self->count] = 0;
    return mlc_basis_solve(&self->basis, space->left, space->step, space->work);
}

static void solve_target(const solver *self, size_t target, const target_space *space) {
    const mlc_frame *frame = &self->frame;
    const size_t rows = self->count, size = frame->size;
    double *v = self->solution->v + target * size, *e = space->e;
    for (size_t i = 0; i < rows; i++)
        space->left[i] = mlc_frame_target(frame, &self->rows, i, target) * self->roots[i];
    double unfitted = solve_left(self, space);
    mlc_frame_unshift(frame, target, space->step, v);
    memcpy(e, space->step + size, rows * sizeof *e);

    for (mlc_refinement state = {.done = !mlc_should_refine(frame, self->trust)}; !state.done;) {
        mlc_residuals(frame, &self->rows, target, v, space->pairs);
        for (size_t i = 0; i < rows; i++)
            space->left[i] = self->roots[i] * space->pairs.high[i] - self->ridge * e[i];
        unfitted = solve_left(self, space);
        if (mlc_refine(frame, self->trust, &state, space->step, v))
            mlc_add_multiple(e, space->step + size, 1, rows);
    }
    const double residual = self->ridge * mlc_length(e, rows);
    self->solution->misfits[target] = unfitted + residual * residual;
}

static void solve_part(void *context, size_t part, size_t parts) {
    const solver *self = context;
    const mlc_range range = mlc_cut(self->frame.targets, 1, part, parts);
    for (size_t target = range.begin; target < range.end; target++)
        solve_target(self, target, &self->target_spaces[part]);
}

static mlc_status solve_targets(solver *self, mlc_error *error) {
    const mlc_frame *frame = &self->frame;
    const size_t rows = self->count, both = rows + frame->size;
    const double work = (double)rows * (double)(frame->size * frame->targets) * MLC_REFINING_WORK;
    const size_t parts = mlc_min(frame->targets, mlc_frame_parts(frame, work, 4 * both));
    mlc_arena *arena = frame->arena;
    self->target_spaces = mlc_take(arena, parts, sizeof(target_space));
    for (size_t part = 0; part < parts && !arena->failed; part++)
        self->target_spaces[part] = (target_space){.left = mlc_take_doubles(arena, rows + 1),
                                                   .step = mlc_take_doubles(arena, both),
                                                   .e = mlc_take_doubles(arena, rows),
                                                   .work = mlc_take_doubles(arena, both + rows + 1),
                                                   .pairs = mlc_take_pairs(arena, both)};
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    mlc_parallel(parts, solve_part, self);
    return MLC_OK;
}

/* The condition of X stacked on sqrt(l2) I, in the user's units: X has a null space, where only the
 * ridge is left. */
static double ridge_condition(const solver *self) {
    const double root = sqrt(self->frame.problem->l2) * self->frame.root_scale;
    return fmax(1, self->largest_value / root);
}

static void keep_rows(void *context, size_t part, const mlc_frame_rows *rows) {
    (void)part;
    *(mlc_frame_rows *)context = *rows;
}

/* Makes self->rows all of them, in the form that self->frame asks for. */
static mlc_status read_rows(solver *self, mlc_error *error) {
    const mlc_pass pass = mlc_pass_plan(&self->frame, self->count, 0, 0, self->frame.arena);
    return self->frame.arena->failed ? MLC_NO_ROOM_TO_SOLVE(error)
                                     : mlc_pass_run(&pass, keep_rows, &self->rows, error);
}

/* Whether K is best summed from the entries. They cannot be shifted, so no column's mean may be
 * large beside its range. */
static bool stays_sparse(const mlc_frame *frame) {
    const mlc_regression *problem = frame->problem;
    for (size_t j = 1; j < frame->size; j++)
        if (fabs(frame->shift[j] * frame->scale[j]) > 2)
            return false;
    return frame->is_sparse && !problem->source->stream &&
           MLC_WORK_PER_ENTRY * frame->all_entries < problem->rows * problem->columns;
}

mlc_status mlc_solve_wide(mlc_frame *frame, mlc_solution *solution, mlc_error *error) {
    MLC_TRY(mlc_frame_survey(frame, false, error));
    if ((frame->is_sparse = stays_sparse(frame)))
        memset(frame->shift, 0, frame->size * sizeof(double));
    const mlc_regression *problem = frame->problem;
    const size_t rows = problem->rows;
    solver self = {.frame = *frame,
                   .count = rows,
                   .roots = mlc_take_doubles(frame->arena, rows),
                   .drift = mlc_take_doubles(frame->arena, rows),
                   .solution = solution};
    double *shared_scale = mlc_take_copy(frame->arena, frame->scale, frame->width, sizeof(double));
    if (frame->arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    MLC_TRY(read_rows(&self, error));
    mlc_frame_roots(&self.rows, self.roots);
    self.total_weight = mlc_dot(self.roots, self.roots, rows);

    MLC_TRY(factor_gram(&self, shared_scale, error));
    if (self.by_cholesky) {
        *frame = self.frame;
        solution->rank = rows - problem->intercept;
    } else {
        self.frame = *frame;
        self.frame.is_sparse = false;
        if (frame->is_sparse)
            MLC_TRY(read_rows(&self, error));
        MLC_TRY(factor_by_qr(&self, error));
        solution->rank = self.basis.rank - 1;
    }
    if (problem->l2 > 0)
        solution->rank = problem->columns;
    solution->condition = problem->l2 > 0 ? ridge_condition(&self) : INFINITY;
    return solve_targets(&self, error);
}
