/* Least squares by conjugate gradients on the normal equations, with one pass a step.
 *
 * Plain steps, taken in the user's units, never leave the span of the rows, and so lead to the
 * shortest solution. Steps that are divided by the diagonal (Jacobi) converge far sooner on columns
 * of unequal length, but lead to the shortest in other units. So they are taken where a ridge
 * leaves no choice, and otherwise only if plain steps have failed.
 *
 * With fewer rows than columns, Jacobi's steps would also scatter the many equal eigenvalues of the
 * null space. So columns up to some length are all treated as being of that length. */
#include "models/least_squares/solvers.h"
#include "models/least_squares/sweep.h"

#include <math.h>
#include <string.h>

enum { PLAIN_STEPS = 4000, JACOBI_STEPS = 20000 };

/* Showing the solution costs a pass, to find its misfit. */
enum { SHOWN_EVERY = 16 };

/* Slopes are measured for columns of length 1, beside their first size or the target's. Where the
 * columns are dependent, rounding may keep them from `exact`, and they then grow again. The best
 * solution is kept from `good` on, until they have grown by `relapse`. */
static const double exact = 1e-14, good = 1e-9, relapse = 1e3;

/* A ridge below this part of the typical eigenvalue is too weak to steer Jacobi's steps. */
static const double weak_ridge = 1e-6;

typedef struct {
    const mlc_frame *frame;
    mlc_sweep sweep;
    /* Each [size]. */
    double *jacobi;  /* 1 / the diagonal */
    double *factors; /* by which slopes are multiplied to make a step */
    double *v, *best, *slopes, *direction, *change;

    /* Base-2 logarithms of diagonal entries in the user's units. */
    double longest, typical;

    mlc_solution *solution;
    size_t target;
    double reference; /* the squared size beside which slopes are small, or 0 at first */
    bool has_converged;
} solver;

/* The squares of a column are those of its entries, and those of its zeros, whose weight is
 * gathered in `change`. */
static void add_squares(void *context, size_t part, const mlc_frame_rows *rows) {
    const solver *self = context;
    const mlc_frame *frame = self->frame;
    const mlc_sparse x = rows->sparse;
    (void)part;
    for (size_t i = 0; i < rows->count; i++) {
        const mlc_range row = mlc_sparse_row(&x, mlc_pick(rows->picks, i));
        const double weight = mlc_frame_weight(rows, i);
        self->jacobi[0] += weight;
        for (size_t k = row.begin; k < row.end; k++) {
            const size_t j = 1 + mlc_sparse_column(&x, k);
            const double value = (mlc_sparse_value(&x, k) - frame->shift[j]) * frame->scale[j];
            self->jacobi[j] += weight * value * value;
            self->change[j] += weight;
        }
    }
}

static double varying_columns(const mlc_frame *frame) {
    return (double)mlc_max(1, frame->size - 1 - frame->constant_columns);
}

static mlc_status measure_columns(solver *self, mlc_error *error) {
    mlc_frame entries = *self->frame;
    const mlc_frame *frame = self->frame;
    entries.is_sparse = true;
    const mlc_pass pass = mlc_pass_plan(&entries, MLC_SWEEP_ROWS, 0, 0, frame->arena);
    if (frame->arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    MLC_TRY(mlc_pass_run(&pass, add_squares, self, error));

    const double total = self->jacobi[0];
    double sum = 0;
    self->longest = -INFINITY;
    for (size_t j = 1; j < frame->size; j++) {
        if (frame->scale[j] == 0)
            continue;
        const double zero = frame->shift[j] * frame->scale[j];
        const double squares = self->jacobi[j] + fmax(0, total - self->change[j]) * zero * zero;
        const double diagonal = squares + mlc_frame_penalty(frame, j);
        const double length = logb(diagonal) + 0.5 - 2 * logb(frame->scale[j]);
        self->jacobi[j] = 1 / diagonal;
        self->longest = fmax(self->longest, length + 1);
        sum += length;
    }
    self->typical = sum / varying_columns(frame);
    self->jacobi[0] = frame->scale[0] / total;
    return MLC_OK;
}

/* Jacobi's factors, as if no diagonal entry were below 2^level in the user's units. */
static void set_factors(const solver *self, double level) {
    const double *scale = self->frame->scale, root = exp2(level / 2);
    self->factors[0] = self->jacobi[0];
    for (size_t j = 1; j < self->frame->size; j++) {
        const double least = root * scale[j] * root * scale[j];
        self->factors[j] = least * self->jacobi[j] > 1 ? 1 / least : self->jacobi[j];
    }
}

static double weighted_squares(const double *x, const double *weights, size_t count) {
    double sums[MLC_LINE] = {0}, sum = 0;
    size_t j = 0;
    for (; j + MLC_LINE <= count; j += MLC_LINE)
        for (size_t k = 0; k < MLC_LINE; k++)
            sums[k] += weights[j + k] * x[j + k] * x[j + k];
    for (; j < count; j++)
        sum += weights[j] * x[j] * x[j];
    for (size_t k = 0; k < MLC_LINE; k++)
        sum += sums[k];
    return sum;
}

static mlc_status keep(const solver *self, mlc_error *error) {
    double misfit;
    MLC_TRY(mlc_sweep_slopes(&self->sweep, self->target, self->v, self->change, &misfit, error));
    mlc_frame_keep(self->frame, self->target, self->v, misfit, self->solution);
    return MLC_OK;
}

/* Goes on from v, with the factors of that `level`. */
static mlc_status descend(solver *self, double level, size_t most_steps, mlc_error *error) {
    const size_t size = self->frame->size;
    const double *factors = self->factors;
    set_factors(self, level);
    double misfit, least = INFINITY, last_pull = INFINITY;
    MLC_TRY(mlc_sweep_slopes(&self->sweep, self->target, self->v, self->slopes, &misfit, error));
    for (size_t step = 0; step < most_steps && !mlc_frame_is_cancelled(self->frame); step++) {
        const double left = weighted_squares(self->slopes, self->jacobi, size);
        self->reference = self->reference > 0 ? self->reference : fmax(left, misfit);
        if (left <= good * good * self->reference && left < least) {
            least = left;
            memcpy(self->best, self->v, size * sizeof(double));
        }
        if (left <= exact * exact * self->reference || !(left <= relapse * relapse * least))
            break;
        const double pull = weighted_squares(self->slopes, factors, size);
        const double kept = pull / last_pull;
        for (size_t j = 0; j < size; j++)
            self->direction[j] = factors[j] * self->slopes[j] + kept * self->direction[j];
        MLC_TRY(mlc_sweep_slopes(&self->sweep, MLC_TARGET_OF_ZEROS, self->direction, self->change,
                                 &misfit, error));
        const double length = -pull / mlc_dot(self->direction, self->change, size);
        if (!(length > 0 && isfinite(length)))
            break;
        mlc_add_multiple(self->v, self->direction, length, size);
        mlc_add_multiple(self->slopes, self->change, length, size);
        last_pull = pull;
        const mlc_onlooker *onlooker = self->frame->problem->onlooker;
        if (++self->solution->iterations % SHOWN_EVERY == 0 && onlooker) {
            if (onlooker->wants_solutions)
                MLC_TRY(keep(self, error));
            mlc_frame_show(self->frame, self->solution);
        }
    }
    if ((self->has_converged = isfinite(least)))
        memcpy(self->v, self->best, size * sizeof(double));
    return MLC_OK;
}

static mlc_status solve_target(solver *self, size_t most_steps, mlc_error *error) {
    const mlc_frame *frame = self->frame;
    const double level =
        self->typical + log2(varying_columns(frame) / (double)frame->problem->rows);
    const double ridge = frame->problem->l2 * frame->root_scale * frame->root_scale;
    const bool starts_plain = !(log2(ridge / weak_ridge) > fmax(level, self->typical));
    self->reference = 0;
    self->has_converged = false;
    memset(self->v, 0, frame->size * sizeof(double));
    if (starts_plain)
        MLC_TRY(descend(self, self->longest, most_steps ? most_steps : PLAIN_STEPS, error));
    if (!starts_plain || (!self->has_converged && most_steps == MLC_UNTIL_DONE))
        MLC_TRY(descend(self, level, most_steps ? most_steps : JACOBI_STEPS, error));
    self->solution->gave_up |= !self->has_converged;
    return keep(self, error);
}

mlc_status mlc_solve_iteratively(mlc_frame *frame, size_t most_steps, mlc_solution *solution,
                                 mlc_error *error) {
    MLC_TRY(mlc_frame_survey(frame, false, error));
    mlc_arena *arena = frame->arena;
    solver self = {.frame = frame,
                   .sweep = mlc_sweep_plan(frame, 1, 0, arena),
                   .jacobi = mlc_take_doubles(arena, frame->size),
                   .factors = mlc_take_doubles(arena, frame->size),
                   .v = mlc_take_doubles(arena, frame->size),
                   .best = mlc_take_doubles(arena, frame->size),
                   .slopes = mlc_take_doubles(arena, frame->size),
                   .direction = mlc_take_doubles(arena, frame->size),
                   .change = mlc_take_doubles(arena, frame->size),
                   .solution = solution};
    solution->most_iterations = most_steps ? most_steps : PLAIN_STEPS + JACOBI_STEPS;
    MLC_TRY(measure_columns(&self, error));
    for (; self.target < frame->targets && !mlc_frame_is_cancelled(frame); self.target++)
        MLC_TRY(solve_target(&self, most_steps, error));
    return MLC_OK;
}
