/* Coordinate descent in a random order, which correlated columns slow far less than a fixed one.
 * Between sweeps, conjugate gradients work on the weights that are not zero, with their signs
 * fixed.
 *
 * A sparse column of A is held without its shift, as entries - mean * roots. The residual is held
 * likewise, as values + offset * roots, so that a step costs the column's entries alone. */
#include "models/linear/coordinates.h"

#include "base/random.h"
#include "models/least_squares/pass.h"
#include "optimizer/quadratic.h"

#include <string.h>

enum { BLOCK_ROWS = 32 };

/* After each so many sweeps, conjugate gradients take some steps, which grow in number while they
 * prove useful. They stop once the squared slopes have fallen to `enough`. */
enum { SWEEPS_IN_TURN = 5, FEWEST_STEPS = 5, MOST_STEPS = 320, MOST_HALVINGS = 6 };
static const double enough = 1e-4;

typedef struct {
    double *values;
    uint32_t *rows; /* NULL if it has a value in each row, and then `mean` is 0 */
    size_t count;
    double mean, squares, l1, l2;
} column;

typedef struct {
    double *values, offset;
} residual;

typedef struct {
    const mlc_frame *frame;
    size_t rows;
    column *columns;   /* [size], but for the first */
    double *y, *roots; /* [rows] */
    double total_weight;
    residual present, trial;
    /* Each [size]. */
    size_t *order;
    double *pulls, *slopes; /* before the leap, and after it */
    double *direction, *leap;
} solver;

/* ---- The copy ---- */

static void copy_entries(const solver *self, const mlc_frame_rows *rows, size_t i) {
    const mlc_frame *frame = self->frame;
    const mlc_sparse x = rows->sparse;
    const mlc_range entries = mlc_sparse_row(&x, mlc_pick(rows->picks, i));
    const size_t row = rows->first + i;
    for (size_t k = entries.begin; k < entries.end; k++) {
        const size_t j = frame->places[1 + mlc_sparse_column(&x, k)];
        column *own = &self->columns[j];
        /* The count can be reached early only by a stream that changes between passes. */
        if (own->rows && own->count < frame->entries[j]) {
            own->rows[own->count] = (uint32_t)row;
            own->values[own->count++] =
                mlc_sparse_value(&x, k) * frame->scale[j] * self->roots[row];
        } else if (j && !own->rows) {
            own->values[row] = mlc_sparse_value(&x, k);
        }
    }
}

/* Full columns are left in the user's units. */
static void copy_rows(void *context, size_t part, const mlc_frame_rows *rows) {
    const solver *self = context;
    const mlc_frame *frame = self->frame;
    (void)part;
    mlc_frame_roots(rows, self->roots + rows->first);
    for (size_t i = 0, row = rows->first; i < rows->count; i++, row++) {
        self->y[row] = mlc_frame_target(frame, rows, i, 0) * self->roots[row];
        if (frame->is_sparse)
            copy_entries(self, rows, i);
    }
    for (size_t j = 1; !frame->is_sparse && j < frame->size; j++)
        for (size_t i = 0; i < rows->count; i++)
            self->columns[j].values[rows->first + i] =
                rows->x.data[i * rows->x.stride + frame->chosen[j] - 1];
}

static void plan_columns(const solver *self, mlc_arena *arena) {
    const mlc_frame *frame = self->frame;
    size_t full = 0, entries = 0;
    for (size_t j = 1; j < frame->size; j++)
        if (mlc_frame_is_full(frame, j))
            full++;
        else
            entries += frame->entries[j];
    double *values = mlc_take_doubles(arena, full * self->rows + entries);
    uint32_t *rows = mlc_take(arena, entries, sizeof *rows);
    for (size_t j = 1; j < frame->size && !arena->failed; j++)
        if (mlc_frame_is_full(frame, j)) {
            self->columns[j] = (column){.values = values, .count = self->rows};
            values += self->rows;
        } else {
            self->columns[j] = (column){values, rows, .mean = frame->shift[j] * frame->scale[j]};
            values += frame->entries[j];
            rows += frame->entries[j];
        }
}

static void finish_columns(solver *self) {
    const mlc_frame *frame = self->frame;
    self->total_weight = mlc_dot(self->roots, self->roots, self->rows);
    for (size_t j = 1; j < frame->size; j++) {
        column *own = &self->columns[j];
        for (size_t i = 0; !own->rows && i < self->rows; i++)
            own->values[i] = (own->values[i] - frame->shift[j]) * frame->scale[j] * self->roots[i];
        own->squares = mlc_dot(own->values, own->values, own->count) -
                       own->mean * own->mean * self->total_weight;
        own->l1 = mlc_frame_l1(frame, j, 0);
        own->l2 = mlc_frame_penalty(frame, j);
    }
}

/* ---- The descent ---- */

/* The residual is centred, like the columns. */
static double correlate(const solver *self, const column *own, const residual *r) {
    if (!own->rows)
        return mlc_dot(own->values, r->values, own->count);
    double sum = r->offset * own->mean * self->total_weight;
    for (size_t k = 0; k < own->count; k++)
        sum += own->values[k] * r->values[own->rows[k]];
    return sum;
}

static void subtract(residual *r, const column *own, double amount) {
    if (!own->rows)
        mlc_add_multiple(r->values, own->values, -amount, own->count);
    for (size_t k = 0; own->rows && k < own->count; k++)
        r->values[own->rows[k]] -= amount * own->values[k];
    r->offset += amount * own->mean;
}

static void find_residual(const solver *self, const double *v, residual *r) {
    memcpy(r->values, self->y, self->rows * sizeof(double));
    r->offset = 0;
    for (size_t j = 1; j < self->frame->size; j++)
        if (v[j] != 0)
            subtract(r, &self->columns[j], v[j]);
}

/* Returns the square of the largest move. */
static double sweep(solver *self, double *v) {
    double largest = 0;
    for (size_t k = 0; k + 1 < self->frame->size; k++) {
        const size_t j = self->order[k];
        const column *own = &self->columns[j];
        const double old = v[j], curvature = own->squares + own->l2;
        const double pull = correlate(self, own, &self->present) + own->squares * old;
        v[j] = curvature > 0 ? mlc_shrink(pull, own->l1) / curvature : 0;
        const double step = v[j] - old, move = step * step * curvature;
        if (step != 0)
            subtract(&self->present, own, step);
        largest = move > largest ? move : largest;
    }
    return largest;
}

/* ---- Conjugate gradients ---- */

/* Makes `trial` the change in the residual that a step brings, and returns step^T H step. */
static double try_step(solver *self, const double *step) {
    residual *r = &self->trial;
    double sum = 0;
    memset(r->values, 0, self->rows * sizeof(double));
    r->offset = 0;
    for (size_t j = 1; j < self->frame->size; j++)
        if (step[j] != 0) {
            subtract(r, &self->columns[j], step[j]);
            sum += self->columns[j].l2 * step[j] * step[j];
        }
    return sum + mlc_dot(r->values, r->values, self->rows) -
           r->offset * r->offset * self->total_weight;
}

/* Sets `leap` to about the step to the minimum for these signs. */
static void find_leap(solver *self, const double *v, size_t most_steps) {
    const size_t size = self->frame->size;
    double pull = 0, first_pull = 0, last_pull = INFINITY, length = 0;
    memset(self->leap, 0, size * sizeof(double));
    for (size_t step = 0; step < most_steps; step++, last_pull = pull) {
        pull = 0;
        for (size_t j = 1; j < size; j++) {
            const column *own = &self->columns[j];
            if (v[j] == 0)
                continue;
            if (step == 0)
                self->slopes[j] = self->pulls[j] =
                    correlate(self, own, &self->present) - own->l2 * v[j] - copysign(own->l1, v[j]);
            else
                self->slopes[j] +=
                    length * (correlate(self, own, &self->trial) - own->l2 * self->direction[j]);
            pull += self->slopes[j] * self->slopes[j] / (own->squares + own->l2);
        }
        first_pull = step == 0 ? pull : first_pull;
        if (pull <= enough * first_pull)
            break;
        const double kept = pull / last_pull;
        for (size_t j = 1; j < size; j++)
            self->direction[j] =
                v[j] == 0 ? 0
                          : self->slopes[j] / (self->columns[j].squares + self->columns[j].l2) +
                                kept * self->direction[j];
        length = pull / try_step(self, self->direction);
        if (!(length > 0 && isfinite(length)))
            break;
        mlc_add_multiple(self->leap, self->direction, length, size);
    }
}

/* Takes the largest share of the leap that lowers the objective, when weights stop at zero. Returns
 * whether that was all of it. */
static bool take_leap(solver *self, double *v) {
    const size_t size = self->frame->size;
    double *step = self->direction;
    for (int halvings = 0; halvings < MOST_HALVINGS; halvings++) {
        const double share = ldexp(1, -halvings);
        for (size_t j = 1; j < size; j++)
            step[j] = (v[j] + share * self->leap[j]) * v[j] > 0 ? share * self->leap[j] : -v[j];
        if (try_step(self, step) < 2 * mlc_dot(self->pulls, step, size)) {
            mlc_add_multiple(v, step, 1, size);
            mlc_add_multiple(self->present.values, self->trial.values, 1, self->rows);
            self->present.offset += self->trial.offset;
            return halvings == 0;
        }
    }
    return false;
}

/* ---- The solver ---- */

static mlc_status prepare(solver *self, mlc_arena *arena, mlc_error *error) {
    const mlc_frame *frame = self->frame;
    const size_t rows = self->rows = frame->problem->rows;
    if (rows > INT32_MAX)
        return MLC_FAIL(error, MLC_ERROR_MEMORY,
                        "with l1 and so many columns, the most rows are %d, not %zu", INT32_MAX,
                        rows);
    const mlc_pass pass = mlc_pass_plan(frame, BLOCK_ROWS, 0, 0, arena);
    self->columns = mlc_take(arena, frame->size, sizeof(column));
    self->y = mlc_take_doubles(arena, rows);
    self->roots = mlc_take_doubles(arena, rows);
    self->present.values = mlc_take_doubles(arena, rows);
    self->trial.values = mlc_take_doubles(arena, rows);
    self->order = mlc_take(arena, frame->size, sizeof(size_t));
    self->pulls = mlc_take_doubles(arena, frame->size);
    self->slopes = mlc_take_doubles(arena, frame->size);
    self->direction = mlc_take_doubles(arena, frame->size);
    self->leap = mlc_take_doubles(arena, frame->size);
    plan_columns(self, arena);
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    MLC_TRY(mlc_pass_run(&pass, copy_rows, self, error));
    finish_columns(self);
    return MLC_OK;
}

static bool descend(solver *self, double tolerance, size_t most_sweeps, double *v) {
    const size_t count = self->frame->size - 1;
    size_t steps = FEWEST_STEPS;
    for (size_t k = 0; k < count; k++)
        self->order[k] = 1 + k;
    v[0] = 0;
    find_residual(self, v, &self->present);
    for (size_t done = 0; done < most_sweeps; done += SWEEPS_IN_TURN) {
        if (done > 0) {
            mlc_frame_show(self->frame, NULL);
            if (mlc_frame_is_cancelled(self->frame))
                break;
            find_leap(self, v, steps);
            done += steps;
            steps = take_leap(self, v) ? mlc_min(2 * steps, MOST_STEPS)
                                       : mlc_max(steps / 2, FEWEST_STEPS);
        }
        for (size_t i = 0; i < SWEEPS_IN_TURN; i++) {
            mlc_shuffle(self->order, count, mlc_random_branch((mlc_random){0}, done + i));
            if (sweep(self, v) <= tolerance * tolerance)
                return true;
        }
    }
    return false;
}

mlc_status mlc_descend_coordinates(const mlc_frame *frame, double tolerance, size_t most_sweeps,
                                   double *v, bool *converged, mlc_error *error) {
    mlc_arena arena = {0};
    solver self = {.frame = frame};
    const mlc_status status = prepare(&self, &arena, error);
    *converged = !status && descend(&self, tolerance, most_sweeps, v);
    mlc_arena_free(&arena);
    return status;
}
