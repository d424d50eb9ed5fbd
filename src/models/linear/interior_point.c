/* Quantile, absolute-error and Huber regression, by a primal-dual interior-point method: the
 * Frisch-Newton method of Portnoy and Koenker (1997), with the predictor and corrector of Mehrotra
 * (1992). Each step is a weighted least-squares problem, and takes three passes. An L1 penalty is
 * the absolute error of one more row for each column. */
#include "base/sort.h"
#include "kernels/gram.h"
#include "models/least_squares/sweep.h"
#include "models/least_squares/triangle.h"
#include "models/linear/interior_row.h"
#include "models/linear/methods.h"

#include <float.h>
#include <string.h>

enum { MOST_COLUMNS = 8192, MOST_SPARSE_FOR_QR = 640, MOST_STEPS = 500 };

/* The multiply-adds that take as long as the formulas for one row. */
enum { ROW_WORK = 256 };

/* A step goes so much of the way to the nearest bound. The earlier it is cut short, the further it
 * keeps off, because a row at its bound would cut the next steps short too. */
static const double cautious = 0.9, bold = 0.9995;

/* The gap bounds how far the loss is above its minimum. Far outliers can swamp the loss, so below a
 * `small_gap` the steps go on while they still move v, down to the `least_gap`. */
static const double small_gap = 1e-11, least_gap = 1e-18, still = 1e-11;

static const double beyond_any_residual = 0x1p40; /* in the frame */
static const double clear_of_bounds = 1e-6;       /* as a part of the bounds */

static const double damping = 4; /* of QR, in a column's noise */

/* The part of the objective that rounding may blur in a fit that has converged. */
static const double most_drift = 1e-3;

/* An L1 penalty is firm unless the rows can pull on its column so many times harder. */
static const double firm = 1e6;

/* Residuals below `faint` in the frame have few digits left. Targets are then clipped at `far`
 * times their usual distance from the middle. */
static const double faint = 0x1p-32, far = 0x1p20;

typedef struct {
    const mlc_frame *frame;
    mlc_frame gram_frame; /* the same, but for one target that is taken as it comes */
    size_t target;
    double reach; /* targets are clipped to this size, in the frame */
    course course;
    bool has_converged;
    row_state *states; /* [rows + size]: the penalty's come last */
    double *l1;        /* [size]: the weights of those */
    mlc_sweep sweep;
    tally *tallies; /* [threads] */
    mlc_columns gram;
    mlc_columns diagonal;    /* [size][size], if steps are solved by QR */
    double *work;            /* for that */
    double *v, *step, *sums; /* [size], [size] and [2][size] */
} solver;

/* ---- The passes ---- */

static void renew_rows(void *context, size_t part, const mlc_frame_rows *rows, double *weights,
                       double *y) {
    const solver *self = context;
    tally seen = self->tallies[part];
    for (size_t i = 0; i < rows->count; i++) {
        const double target = mlc_frame_target(self->frame, rows, i, self->target);
        renew(&self->course, &self->states[rows->first + i],
              within(target, -self->reach, self->reach), mlc_frame_weight(rows, i), &seen,
              &weights[i], &y[i]);
    }
    self->tallies[part] = seen;
}

static void weigh_rows(void *context, size_t part, const mlc_frame_rows *rows, double *weights,
                       double *y) {
    const solver *self = context;
    (void)part;
    for (size_t i = 0; i < rows->count; i++) {
        weights[i] =
            mlc_frame_weight(rows, i) * compliance(&self->course, &self->states[rows->first + i]);
        y[i] = 0;
    }
}

static void predict_rows(void *context, size_t part, const mlc_frame_rows *rows,
                         double values[MLC_MOST_SUMS][MLC_SWEEP_ROWS]) {
    const solver *self = context;
    tally seen = self->tallies[part];
    for (size_t i = 0; i < rows->count; i++)
        predict(&self->course, &self->states[rows->first + i], values[0][i],
                mlc_frame_weight(rows, i), &seen, &values[0][i], &values[1][i]);
    self->tallies[part] = seen;
}

static void correct_rows(void *context, size_t part, const mlc_frame_rows *rows,
                         double values[MLC_MOST_SUMS][MLC_SWEEP_ROWS]) {
    const solver *self = context;
    tally seen = self->tallies[part];
    for (size_t i = 0; i < rows->count; i++)
        correct(&self->course, &self->states[rows->first + i], values[0][i], &seen);
    self->tallies[part] = seen;
}

/* Tallies the loss of v itself, and as the gap how far the rows' states have drifted from it. */
static void measure_rows(void *context, size_t part, const mlc_frame_rows *rows,
                         double values[MLC_MOST_SUMS][MLC_SWEEP_ROWS]) {
    const solver *self = context;
    tally seen = self->tallies[part];
    for (size_t i = 0; i < rows->count; i++) {
        const double target = mlc_frame_target(self->frame, rows, i, self->target);
        const double loss =
            loss_of(&self->course, within(target, -self->reach, self->reach) - values[0][i]);
        const double tracked = residual_of(&self->course, &self->states[rows->first + i]);
        seen.loss += mlc_frame_weight(rows, i) * loss;
        seen.gap += mlc_frame_weight(rows, i) * fabs(loss - loss_of(&self->course, tracked));
    }
    self->tallies[part] = seen;
}

/* Adds up the threads' tallies, and clears them. */
static tally collect(const solver *self) {
    tally all = {0};
    for (tally *one = self->tallies; one < self->tallies + self->frame->threads; one++) {
        all = (tally){all.weight + one->weight,
                      all.gap + one->gap,
                      all.loss + one->loss,
                      larger(all.dual_rate, one->dual_rate),
                      larger(all.primal_rate, one->primal_rate),
                      all.by_dual + one->by_dual,
                      all.by_primal + one->by_primal,
                      all.by_both + one->by_both};
        *one = (tally){0};
    }
    return all;
}

/* ---- One step ---- */

/* The penalty's rows have the same width of bounds as the others, so that their products start out
 * alike. Row j is 1 in column j, and its target is 0. */
static course penalty_course(const solver *self) {
    course own = self->course;
    own.high = (own.high - own.low) / 2;
    own.low = -own.high;
    own.c = 0;
    return own;
}

static row_state *penalty_row(const solver *self, size_t j) {
    return &self->states[self->frame->problem->rows + j];
}

static double *right_side(const solver *self) {
    return mlc_entry(self->gram, 0, self->frame->size);
}

static void clear(mlc_columns matrix, size_t columns) {
    memset(matrix.data, 0, columns * matrix.stride * sizeof(double));
}

/* Sets up the predictor's equations. *loss is that of the data alone. */
static mlc_status form_equations(solver *self, tally *state, double *loss, mlc_error *error) {
    const size_t size = self->frame->size;
    const course own = penalty_course(self);
    clear(self->gram, size + 1);
    MLC_TRY(mlc_reduce_to_gram(&self->gram_frame, &(mlc_reweighing){renew_rows, self, ROW_WORK},
                               self->gram, error));
    *state = collect(self);
    *loss = state->loss;
    for (size_t j = 0; j < size; j++) {
        double weight = 0, y = 0;
        if (self->l1[j] > 0)
            renew(&own, penalty_row(self, j), 0, self->l1[j], state, &weight, &y);
        const double ridge = mlc_frame_penalty(self->frame, j) * self->v[j];
        *mlc_entry(self->gram, j, j) += weight;
        right_side(self)[j] += weight * y - ridge;
        state->loss += ridge * self->v[j] / 2;
    }
    self->course.has_started = true;
    return MLC_OK;
}

/* Replaces the equations' matrix by its Cholesky factor, but finds that from the rows. Damping
 * keeps the steps short where columns are dependent. */
static mlc_status factor_by_qr(solver *self, mlc_error *error) {
    const size_t size = self->frame->size;
    const course own = penalty_course(self);
    mlc_frame dense = self->gram_frame;
    dense.is_sparse = false;
    memcpy(self->step, right_side(self), size * sizeof(double));
    clear(self->gram, size + 1);
    MLC_TRY(mlc_reduce_by_qr(&dense, &(mlc_reweighing){weigh_rows, self, 0}, self->gram, error));
    memcpy(right_side(self), self->step, size * sizeof(double));
    clear(self->diagonal, size);
    for (size_t j = 0; j < size; j++) {
        const double noise = mlc_frame_noise(
            self->frame, j, mlc_length(mlc_entry(self->gram, 0, j), j + 1), fabs(*self->gram.data));
        const double weight =
            self->l1[j] > 0 ? self->l1[j] * compliance(&own, penalty_row(self, j)) : 0;
        *mlc_entry(self->diagonal, j, j) = hypot(damping * noise, sqrt(weight));
    }
    mlc_qr_append(self->gram, size, self->diagonal, size, self->work);
    return MLC_OK;
}

/* The two halves of a step can have lengths of their own only in a linear programme. */
static void set_lengths(solver *self, tally seen, double share) {
    if (self->course.c > 0 || self->frame->problem->l2 > 0)
        seen.dual_rate = seen.primal_rate = larger(seen.dual_rate, seen.primal_rate);
    self->course.dual_length = share / larger(share, seen.dual_rate);
    self->course.primal_length = share / larger(share, seen.primal_rate);
}

/* The further the predictor gets, the lower the corrector aims. Leaves its right side in `step`. */
static mlc_status run_predictor(solver *self, tally state, mlc_error *error) {
    const size_t size = self->frame->size;
    const course own = penalty_course(self);
    double *fixed = self->sums, *per_goal = self->sums + size;
    memcpy(self->step, right_side(self), size * sizeof(double));
    mlc_cholesky_solve(self->gram, size, self->step);
    MLC_TRY(mlc_sweep_run(&self->sweep, self->step, predict_rows, self, self->sums, 2, error));
    tally seen = collect(self);
    for (size_t j = 0; j < size; j++) {
        double more[2] = {0};
        if (self->l1[j] > 0)
            predict(&own, penalty_row(self, j), self->step[j], self->l1[j], &seen, more, more + 1);
        fixed[j] += more[0];
        per_goal[j] += more[1];
    }
    set_lengths(self, seen, 1);
    const double dual = self->course.dual_length, primal = self->course.primal_length;
    const double left =
        1 + (dual * seen.by_dual + primal * (seen.by_primal + dual * seen.by_both)) / state.gap;
    self->course.goal = pow(fmin(fabs(left), 1), 3) * state.gap / (2 * state.weight);
    for (size_t j = 0; j < size; j++)
        self->step[j] = right_side(self)[j] + fixed[j] + self->course.goal * per_goal[j];
    return MLC_OK;
}

static mlc_status run_corrector(solver *self, mlc_error *error) {
    const size_t size = self->frame->size;
    const course own = penalty_course(self);
    mlc_cholesky_solve(self->gram, size, self->step);
    MLC_TRY(mlc_sweep_run(&self->sweep, self->step, correct_rows, self, NULL, 0, error));
    tally seen = collect(self);
    for (size_t j = 0; j < size; j++)
        if (self->l1[j] > 0)
            correct(&own, penalty_row(self, j), self->step[j], &seen);
    const double rate = larger(1, larger(seen.dual_rate, seen.primal_rate));
    set_lengths(self, seen, cautious + (bold - cautious) / rate);
    return MLC_OK;
}

/* ---- The steps for one target ---- */

/* The objective is scaled as a squared error would be. */
static course course_for(const mlc_frame *frame, size_t target) {
    const mlc_criterion *criterion = frame->problem->criterion;
    const mlc_loss_settings *settings = (const mlc_loss_settings *)&criterion->settings;
    const char *name = criterion->loss->component.name;
    const double scale = frame->scale[frame->size + target];
    if (strcmp(name, "mse") == 0)
        return (course){.low = -beyond_any_residual, .high = beyond_any_residual, .c = 1};
    if (strcmp(name, "huber") == 0) {
        const double delta = fmin(settings->delta * scale, beyond_any_residual);
        return (course){.low = -delta, .high = delta, .c = 1};
    }
    if (strcmp(name, "quantile") == 0)
        return (course){.low = (settings->quantile - 1) * scale,
                        .high = settings->quantile * scale};
    return (course){.low = -scale, .high = scale};
}

/* The gap beside the objective, or beside that of residuals which are mere rounding. */
static double relative_gap(const course *self, tally state) {
    const double width = self->high - self->low;
    const double slope = self->c > 0 ? fmin(width, DBL_EPSILON) : width;
    return state.gap / fmax(state.loss, state.weight * slope * DBL_EPSILON);
}

/* A weight is zero where its penalty's slope stays clear of both bounds. */
static void make_zeros_exact(const solver *self) {
    const double clear = clear_of_bounds * penalty_course(self).high;
    for (size_t j = 0; j < self->frame->size; j++)
        if (self->l1[j] > 0 && fmin(penalty_row(self, j)->s, penalty_row(self, j)->t) > clear)
            self->v[j] = 0;
}

static mlc_status descend(solver *self, mlc_solution *solution, mlc_error *error) {
    const mlc_frame *frame = self->frame;
    const size_t size = frame->size;
    self->course = course_for(frame, self->target);
    for (size_t j = 0; j < size; j++) {
        self->l1[j] = mlc_frame_l1(frame, j, self->target) / penalty_course(self).high;
        self->v[j] = 0;
    }
    tally state;
    double loss, gap, moved = INFINITY;
    for (int steps = 0;; steps++, solution->iterations++) {
        MLC_TRY(form_equations(self, &state, &loss, error));
        mlc_frame_keep(frame, self->target, self->v, 2 * loss, solution);
        mlc_frame_show(frame, solution);
        gap = relative_gap(&self->course, state);
        if (gap <= least_gap || (gap <= small_gap && moved <= still * mlc_length(self->v, size)) ||
            steps == MOST_STEPS || mlc_frame_is_cancelled(frame) ||
            (!self->work && !mlc_gram_factor_damped(self->gram, size, self->step)))
            break;
        if (self->work)
            MLC_TRY(factor_by_qr(self, error));
        MLC_TRY(run_predictor(self, state, error));
        MLC_TRY(run_corrector(self, error));
        if (!isfinite(moved = mlc_length(self->step, size)))
            break;
        mlc_add_multiple(self->v, self->step, self->course.primal_length, size);
    }
    if ((self->has_converged = gap <= small_gap))
        make_zeros_exact(self);
    if (self->work) { /* the weights may be so large that their rounding shows */
        MLC_TRY(mlc_sweep_run(&self->sweep, self->v, measure_rows, self, NULL, 0, error));
        const tally found = collect(self);
        loss = found.loss;
        self->has_converged &=
            found.gap <= most_drift * state.loss + state.weight * loss_of(&self->course, faint);
    }
    mlc_frame_keep(frame, self->target, self->v, 2 * loss, solution);
    return MLC_OK;
}

/* ---- Far outliers ----
 * The frame is as wide as the furthest target, so a stand-in such as 1e30 rounds all the others to
 * one value. But where the loss is straight, a target can be brought nearer to the fit without
 * moving the optimum. */

static bool most_residuals_are_faint(const solver *self) {
    const size_t rows = self->frame->problem->rows;
    size_t count = 0;
    for (size_t i = 0; i < rows; i++)
        count += fabs(residual_of(&self->course, &self->states[i])) < faint;
    return 2 * count > rows;
}

typedef struct {
    size_t target;
    double *y, *weights; /* [rows], the first as the user gave them */
    double *work;        /* [2 * rows] */
} targets;

static void read_targets(void *context, size_t part, const mlc_frame_rows *rows) {
    const targets *all = context;
    (void)part;
    for (size_t i = 0; i < rows->count; i++) {
        all->y[rows->first + i] = rows->y.data[i * rows->y.stride + all->target];
        all->weights[rows->first + i] = mlc_frame_weight(rows, i);
    }
}

/* 0 for no values. They are followed by room for as many. */
static double median_of(double *values, size_t count) {
    if (!count)
        return 0;
    mlc_sort(values, NULL, count, values + count);
    return values[(count - 1) / 2];
}

/* The median distance from *middle of the targets that are not there. */
static double usual_distance(const mlc_regression *problem, targets all, double *middle) {
    memcpy(all.work, all.y, problem->rows * sizeof(double));
    *middle = problem->intercept ? median_of(all.work, problem->rows) : 0;
    size_t count = 0;
    for (size_t i = 0; i < problem->rows; i++)
        if (all.y[i] != *middle)
            all.work[count++] = fabs(all.y[i] - *middle);
    return median_of(all.work, count);
}

/* Adds to *misfit what clipping took away. False if the fit has come near a clipped target. */
static bool unclip(const solver *self, targets all, double *misfit) {
    const size_t j = self->frame->size + self->target;
    for (size_t i = 0; i < self->frame->problem->rows; i++) {
        const double y = (all.y[i] - self->frame->shift[j]) * self->frame->scale[j];
        if (fabs(y) <= self->reach)
            continue;
        const double slope = y > 0 ? self->course.high : -self->course.low;
        const double residual = copysign(1, y) * residual_of(&self->course, &self->states[i]);
        if (residual < self->course.c * slope + self->reach / far)
            return false;
        *misfit += 2 * all.weights[i] * slope * (fabs(y) - self->reach);
    }
    return true;
}

static mlc_status descend_clipped(solver *self, mlc_arena *arena, mlc_solution *solution,
                                  mlc_error *error) {
    const mlc_frame *frame = self->frame;
    const size_t rows = frame->problem->rows, j = frame->size + self->target;
    targets all = {self->target, mlc_take_doubles(arena, rows), mlc_take_doubles(arena, rows),
                   mlc_take_doubles(arena, 2 * rows)};
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    MLC_TRY(mlc_pass_run(&self->sweep.pass, read_targets, &all, error));
    double middle;
    const double reach = far * usual_distance(frame->problem, all, &middle);
    const double shift = frame->shift[j], scale = frame->scale[j];
    if (reach == 0 || reach * scale >= 1)
        return MLC_OK;

    frame->shift[j] = middle;
    frame->scale[j] = mlc_scale_for(reach);
    self->reach = 1;
    MLC_TRY(descend(self, solution, error));
    if (unclip(self, all, &solution->misfits[self->target]) || mlc_frame_is_cancelled(frame))
        return MLC_OK;
    frame->shift[j] = shift;
    frame->scale[j] = scale;
    self->reach = INFINITY;
    return descend(self, solution, error);
}

/* ---- The solver ---- */

static mlc_status solve_target(solver *self, mlc_solution *solution, mlc_error *error) {
    self->reach = INFINITY;
    MLC_TRY(descend(self, solution, error));
    mlc_arena arena = {0};
    const mlc_status status = most_residuals_are_faint(self) && !mlc_frame_is_cancelled(self->frame)
                                  ? descend_clipped(self, &arena, solution, error)
                                  : MLC_OK;
    mlc_arena_free(&arena);
    solution->gave_up |= !self->has_converged;
    return status;
}

/* Turns to QR if a Gram matrix would hide something from the steps, in columns that no L1 penalty
 * holds back. No row pulls harder than its bounds, or huber's than its target. */
static mlc_status choose_factor(solver *self, mlc_solution *solution, mlc_error *error) {
    const mlc_frame *frame = self->frame;
    const size_t size = frame->size;
    bool *is_loose = mlc_take(frame->arena, size, sizeof *is_loose);
    if (!is_loose)
        return MLC_NO_ROOM_TO_SOLVE(error);
    MLC_TRY(mlc_reduce_to_gram(&self->gram_frame, NULL, self->gram, error));
    for (size_t t = 0; t < frame->targets; t++) {
        const course bounds = course_for(frame, t);
        const double pull = fmin(bounds.high - bounds.low, bounds.c > 0 ? 1 : INFINITY) *
                            mlc_frame_ones_length(frame);
        for (size_t j = 1; j < size; j++)
            is_loose[j] |=
                sqrt(*mlc_entry(self->gram, j, j)) * pull >= firm * mlc_frame_l1(frame, j, t);
    }
    MLC_TRY(mlc_gram_hides(&solution->gave_up, frame, frame, self->gram, is_loose, error));
    if (!solution->gave_up || (frame->is_sparse && frame->problem->columns > MOST_SPARSE_FOR_QR))
        return MLC_OK;
    solution->gave_up = false;
    self->diagonal = mlc_take_columns(frame->arena, size, size);
    self->work = mlc_take_doubles(frame->arena, mlc_qr_work(size));
    return frame->arena->failed ? MLC_NO_ROOM_TO_SOLVE(error) : MLC_OK;
}

mlc_status mlc_interior_point(mlc_frame *frame, mlc_solution *solution, mlc_error *error) {
    const size_t size = frame->size;
    if (frame->problem->columns > MOST_COLUMNS)
        return MLC_FAIL(error, MLC_ERROR_MEMORY,
                        "optimizer=interior_point takes at most %d columns, not %zu; choose an "
                        "update rule such as optimizer=adam",
                        MOST_COLUMNS, frame->problem->columns);
    MLC_TRY(mlc_frame_survey(frame, false, error));
    mlc_arena *arena = frame->arena;
    solver self = {.frame = frame,
                   .gram_frame = *frame,
                   .states = mlc_take(arena, frame->problem->rows + size, sizeof(row_state)),
                   .l1 = mlc_take_doubles(arena, size),
                   .sweep = mlc_sweep_plan(frame, 2, ROW_WORK, arena),
                   .tallies = mlc_take(arena, frame->threads, sizeof(tally)),
                   .gram = mlc_take_columns(arena, size + 1, size + 1),
                   .v = mlc_take_doubles(arena, size),
                   .step = mlc_take_doubles(arena, size),
                   .sums = mlc_take_doubles(arena, 2 * size)};
    mlc_frame *own = &self.gram_frame;
    own->targets = 1;
    own->width = size + 1;
    own->shift = mlc_take_copy(arena, frame->shift, own->width, sizeof(double));
    own->scale = mlc_take_copy(arena, frame->scale, own->width, sizeof(double));
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    own->shift[size] = 0;
    own->scale[size] = 1;
    MLC_TRY(choose_factor(&self, solution, error));
    solution->most_iterations = 3 * MOST_STEPS;
    for (; self.target < frame->targets && !mlc_frame_is_cancelled(frame); self.target++)
        MLC_TRY(solve_target(&self, solution, error));
    return MLC_OK;
}
