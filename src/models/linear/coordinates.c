/* Coordinate descent, with the Anderson extrapolation of Bertrand and Massias (2021).
 *
 * A sparse column of A is held without its shift, as entries - mean * roots. The residual is held
 * likewise, as values + offset * roots, so that a step costs the column's entries alone. */
#include "models/linear/coordinates.h"

#include "kernels/gram.h"
#include "models/least_squares/pass.h"
#include "optimizer/quadratic.h"

#include <string.h>

enum { BLOCK_ROWS = 32 };

/* The sweeps that one extrapolation draws on. */
enum { MEMORY = 6 };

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
    mlc_columns steps; /* [size][MEMORY]: those of the last sweeps */
    double *leap;      /* [size] */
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

static double objective(const solver *self, const double *v, const residual *r) {
    double sum = 0;
    for (size_t i = 0; i < self->rows; i++) {
        const double value = r->values[i] + r->offset * self->roots[i];
        sum += value * value;
    }
    for (size_t j = 1; j < self->frame->size; j++)
        sum += self->columns[j].l2 * v[j] * v[j] + self->columns[j].l1 * fabs(v[j]) * 2;
    return sum;
}

/* Returns the square of the largest move. */
static double sweep(solver *self, double *v, double *steps) {
    double largest = 0;
    for (size_t j = 1; j < self->frame->size; j++) {
        const column *own = &self->columns[j];
        const double old = v[j], curvature = own->squares + own->l2;
        const double pull = correlate(self, own, &self->present) + own->squares * old;
        v[j] = curvature > 0 ? mlc_shrink(pull, own->l1) / curvature : 0;
        const double step = steps[j] = v[j] - old, move = step * step * curvature;
        if (step != 0)
            subtract(&self->present, own, step);
        largest = move > largest ? move : largest;
    }
    return largest;
}

/* Finds the mean of the last sweeps' results whose steps, with the same shares, most nearly cancel.
 * It is taken if it is better. */
static void extrapolate(solver *self, double *v) {
    const size_t size = self->frame->size;
    double products[MEMORY * MEMORY] = {0}, shares[MEMORY], total = 0, earlier = 0;
    const mlc_columns gram = {products, MEMORY};
    mlc_add_gram(gram, self->steps, MLC_TRANSPOSED, MEMORY, size);
    if (!mlc_gram_factor_damped(gram, MEMORY, shares))
        return;
    for (size_t k = 0; k < MEMORY; k++)
        shares[k] = 1;
    mlc_cholesky_solve(gram, MEMORY, shares);
    for (size_t k = 0; k < MEMORY; k++)
        total += shares[k];

    memcpy(self->leap, v, size * sizeof *v);
    for (size_t k = 1; k < MEMORY; k++) {
        earlier += shares[k - 1] / total;
        mlc_add_multiple(self->leap, mlc_entry(self->steps, 0, k), -earlier, size);
    }
    for (size_t j = 1; j < size; j++) /* beyond a change of sign the steps say nothing */
        self->leap[j] = self->leap[j] * v[j] > 0 ? self->leap[j] : 0;
    find_residual(self, self->leap, &self->trial);
    if (objective(self, self->leap, &self->trial) <=
        objective(self, v, &self->present) * (1 + 1e-14)) {
        const residual old = self->present;
        self->present = self->trial;
        self->trial = old;
        memcpy(v, self->leap, size * sizeof *v);
    }
}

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
    self->steps = mlc_take_columns(arena, frame->size, MEMORY);
    self->leap = mlc_take_doubles(arena, frame->size);
    plan_columns(self, arena);
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    MLC_TRY(mlc_pass_run(&pass, copy_rows, self, error));
    finish_columns(self);
    return MLC_OK;
}

mlc_status mlc_descend_coordinates(const mlc_frame *frame, double tolerance, size_t most_sweeps,
                                   double *v, bool *converged, mlc_error *error) {
    mlc_arena arena = {0};
    solver self = {.frame = frame};
    const mlc_status status = prepare(&self, &arena, error);
    *converged = false;
    v[0] = 0;
    if (!status)
        find_residual(&self, v, &self.present);
    for (size_t i = 0; !status && !*converged && i < most_sweeps; i++) {
        if (i > 0 && i % MEMORY == 0)
            extrapolate(&self, v);
        *converged = sweep(&self, v, mlc_entry(self.steps, 0, i % MEMORY)) <= tolerance * tolerance;
    }
    mlc_arena_free(&arena);
    return status;
}
