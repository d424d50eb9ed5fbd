/* An L1-penalised quadratic, by two methods in turn. Coordinate descent finds which variables are
 * not zero, and their signs. With those fixed the objective is a plain quadratic, whose minimum
 * Newton's method reaches at once however correlated the variables are. Both only descend, so no
 * pattern of signs comes twice. */
#include "optimizer/quadratic.h"

#include "kernels/gram.h"

#include <float.h>
#include <string.h>

enum { MOST_ROUNDS = 500 };

/* A factorisation takes as long as one sweep for every so many variables in it. */
enum { VARIABLES_PER_SWEEP = 24, FEWEST_SWEEPS = 3 };

/* A slope is known to this part of the terms that it sums. */
static const double rounding = 16 * DBL_EPSILON;

typedef struct {
    mlc_quadratic problem;
    double *v;
    double *slopes; /* [size]: g - H v */
    double *roots;  /* [size]: of the diagonal */

    /* The face: the variables that are free or not zero. */
    size_t *members, count;
    mlc_columns factor; /* [count][count]: Cholesky of their part of H */
    double *pull;       /* [count]: minus the gradient on the face */
    double *step;       /* [2 * count]: Newton's, and room to work */
} solver;

static const double *column_of(const solver *self, size_t j) {
    return mlc_entry(self->problem.hessian, 0, j);
}

static void find_slopes(const solver *self) {
    const size_t size = self->problem.size;
    memcpy(self->slopes, self->problem.linear, size * sizeof(double));
    for (size_t j = 0; j < size; j++)
        if (self->v[j] != 0)
            mlc_add_multiple(self->slopes, column_of(self, j), -self->v[j], size);
}

/* |H_jk| <= root_j root_k bounds the terms of a slope. */
static bool is_optimal(const solver *self) {
    const mlc_quadratic *problem = &self->problem;
    double reach = 0;
    for (size_t j = 0; j < problem->size; j++)
        reach += self->roots[j] * fabs(self->v[j]);
    for (size_t j = 0; j < problem->size; j++)
        if (self->roots[j] > 0 &&
            mlc_violation(self->v[j], self->slopes[j], problem->penalties[j]) >
                rounding * (fabs(problem->linear[j]) + self->roots[j] * reach))
            return false;
    return true;
}

/* Minimises over each variable in turn, and lists the face. */
static void sweep(solver *self) {
    const mlc_quadratic *problem = &self->problem;
    self->count = 0;
    for (size_t j = 0; j < problem->size; j++) {
        const double curvature = column_of(self, j)[j], old = self->v[j];
        if (self->roots[j] == 0)
            continue;
        self->v[j] =
            mlc_shrink(self->slopes[j] + curvature * old, problem->penalties[j]) / curvature;
        if (self->v[j] != old)
            mlc_add_multiple(self->slopes, column_of(self, j), old - self->v[j], problem->size);
        if (self->v[j] != 0 || problem->penalties[j] == 0)
            self->members[self->count++] = j;
    }
}

/* ---- Newton's method on a face ---- */

/* A little is added to the diagonal. Where the face is singular, the step then runs far along a
 * direction in which only the penalty changes, until a variable reaches zero and leaves. */
static bool factor_face(const solver *self) {
    for (size_t b = 0; b < self->count; b++) {
        const double *from = column_of(self, self->members[b]);
        double *to = mlc_entry(self->factor, 0, b);
        for (size_t a = 0; a <= b; a++)
            to[a] = from[self->members[a]];
    }
    return mlc_gram_factor_damped(self->factor, self->count, self->step);
}

static void drop(solver *self, size_t place) {
    self->v[self->members[place]] = 0;
    mlc_triangle_drop(self->factor, self->count--, place, self->step);
    const size_t later = self->count - place;
    memmove(self->members + place, self->members + place + 1, later * sizeof *self->members);
    memmove(self->pull + place, self->pull + place + 1, later * sizeof *self->pull);
}

/* Takes Newton's step, or the part of it that brings a first variable to zero. Returns the place of
 * that variable, or `count`. */
static size_t advance(const solver *self) {
    memcpy(self->step, self->pull, self->count * sizeof(double));
    mlc_cholesky_solve(self->factor, self->count, self->step);
    double share = 1;
    size_t blocker = self->count;
    for (size_t a = 0; a < self->count; a++) {
        const size_t j = self->members[a];
        const double value = self->v[j];
        if (self->problem.penalties[j] > 0 && signbit(value) != signbit(self->step[a]) &&
            fabs(value) < share * fabs(self->step[a])) {
            share = fabs(value / self->step[a]);
            blocker = a;
        }
    }
    for (size_t a = 0; a < self->count; a++) {
        self->v[self->members[a]] += share * self->step[a];
        self->pull[a] *= 1 - share;
    }
    return blocker;
}

static mlc_status minimize_on_face(solver *self, mlc_error *error) {
    mlc_arena arena = {0};
    self->factor = mlc_take_columns(&arena, self->count, self->count);
    if (arena.failed)
        return MLC_OUT_OF_MEMORY(error, "the weights that are not zero");
    for (size_t a = 0; a < self->count; a++) {
        const size_t j = self->members[a];
        self->pull[a] = self->slopes[j] - copysign(self->problem.penalties[j], self->v[j]);
    }
    if (self->count && factor_face(self))
        for (size_t blocker; self->count && (blocker = advance(self)) < self->count;)
            drop(self, blocker);
    mlc_arena_free(&arena);
    return MLC_OK;
}

/* ---- The solver ---- */

static mlc_status descend(solver *self, bool *converged, mlc_error *error) {
    const mlc_columns hessian = self->problem.hessian;
    for (size_t j = 0; j < self->problem.size; j++) {
        for (size_t i = 0; i < j; i++)
            *mlc_entry(hessian, j, i) = *mlc_entry(hessian, i, j);
        self->roots[j] = sqrt(fmax(0, *mlc_entry(hessian, j, j)));
        self->v[j] = self->roots[j] > 0 ? self->v[j] : 0;
    }
    for (int round = 0; round < MOST_ROUNDS; round++) {
        find_slopes(self);
        if ((*converged = is_optimal(self)))
            break;
        bool done = false;
        for (size_t i = 0; !done && i < FEWEST_SWEEPS + self->count / VARIABLES_PER_SWEEP; i++) {
            sweep(self);
            done = is_optimal(self);
        }
        if (!done)
            MLC_TRY(minimize_on_face(self, error));
    }
    return MLC_OK;
}

mlc_status mlc_quadratic_minimize(const mlc_quadratic *problem, double *v, bool *converged,
                                  mlc_error *error) {
    mlc_arena arena = {0};
    solver self = {.problem = *problem,
                   .slopes = mlc_take_doubles(&arena, problem->size),
                   .roots = mlc_take_doubles(&arena, problem->size),
                   .members = mlc_take(&arena, problem->size, sizeof(size_t)),
                   .pull = mlc_take_doubles(&arena, problem->size),
                   .step = mlc_take_doubles(&arena, 2 * problem->size)};
    self.v = v;
    const mlc_status status = arena.failed
                                  ? MLC_OUT_OF_MEMORY(error, "the L1 solver")
                                  : descend(&self, converged ? converged : &(bool){0}, error);
    mlc_arena_free(&arena);
    return status;
}
