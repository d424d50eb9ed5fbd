/* Newton's method and L-BFGS for the logistic objective, which differ only in how much of the
 * Hessian they gather, and how often.
 *
 * Newton's method takes all of it at every point. L-BFGS starts from a guess at the diagonal, and
 * gathers the Hessian of a sample when progress is slow and the passes since the last one have cost
 * as much as a new one will. So Hessians never take much more than half of the time, and problems
 * that are easy without them never pay for one. */
#include "models/logistic/solver.h"

#include "models/coefficients.h"
#include "models/logistic/dual.h"
#include "models/logistic/focus.h"
#include "optimizer/quadratic.h"
#include "optimizer/search.h"
#include "training/monitor.h"

#include <float.h>
#include <string.h>

enum { AUTO_ITERATIONS = 10000, AUTO_MEMORY = 10, EASY_PASSES = 30 };

/* With tolerance=auto a fit ends at a `small_gradient`. A weak penalty can leave weights far from
 * their optimum even then, so a penalised fit also waits for a `small_step`, relative to the
 * largest weight, or a `tiny_gradient`. */
static const double small_gradient = 1e-10, small_step = 1e-7, tiny_gradient = 1e-13;

/* A last step or a weight above these may be the work of outliers (see focus.c). */
static const double long_step = 1e-5, large_weight = 1e3;

/* A softmax is pictured whole up to so many classes and unknowns. */
enum { MOST_COUPLED_CLASSES = 32, MOST_COUPLED_UNKNOWNS = 1500 };

/* A Hessian that costs no more passes than this is gathered from the start. */
static const double low_price = 3;

/* A Hessian is out of date once the objective has fallen by this share, or while iterations leave
 * more than this share of the gradient. */
static const double stale_fall = 2e-2, slow_rate = 0.3;

typedef struct {
    const mlc_logistic *problem;
    mlc_passes *passes;
    mlc_monitor monitor;
    mlc_function function;
    mlc_minimum minimum;
    double *previous; /* the point that the last iteration reached */
    double offset;    /* the largest mean, in deviations, of the columns that are not centred */
    double *gradient; /* at the last point evaluated, without L1 */
    double loss;      /* there, without penalties */
    double *plain;    /* [width + 1][outputs] */
    double *spread;   /* the weights of all columns, if idle ones have been dropped */

    bool is_suspect;     /* of outliers, by the last step */
    double last_stall;   /* the gradient at which the last descent ended */
    int64_t evaluations; /* of all descents */

    bool is_newton, may_gather;
    mlc_hessian_form form;
    mlc_hessian *hessian; /* NULL until one is first wanted */
    double sample;        /* rows for each of its terms */
    bool is_gathering, is_ready, is_fresh;
    mlc_minimum gathered; /* how things stood when it was */

    bool prefers_dual, is_dual_ready;
    mlc_dual *dual;  /* NULL until it is first wanted */
    double dual_due; /* the evaluation after which it is next updated */

    mlc_status status;
    mlc_error *error;
} solver;

/* ---- The objective ---- */

static void add_penalties(const solver *self, mlc_point *point) {
    const mlc_logistic *problem = self->problem;
    double penalty = 0;
    for (size_t j = 0, i = 0; j < problem->size; j++) {
        const double ridge = mlc_logistic_ridge(problem, j), kink = mlc_logistic_kink(problem, j);
        for (size_t k = 0; k < problem->outputs; k++, i++) {
            const double v = point->x[i], slope = self->gradient[i] += ridge * v;
            penalty += ridge * v * v / 2 + kink * fabs(v);
            point->gradient[i] = v == 0 ? mlc_shrink(slope, kink) : slope + copysign(kink, v);
        }
    }
    point->value = self->loss + penalty;
}

static bool evaluate(void *context, mlc_point *point) {
    solver *self = context;
    mlc_hessian *hessian = self->is_gathering ? self->hessian : NULL;
    if (self->status)
        return false;
    if (hessian) {
        mlc_hessian_begin(hessian, self->sample);
        self->is_ready = self->is_fresh = false;
    }
    self->loss = mlc_passes_evaluate(self->passes, point->x, self->gradient, hessian);
    add_penalties(self, point);
    self->status = mlc_rows_status(self->problem->fit->rows, self->error);
    return !self->status;
}

static void install(const solver *self, const double *v) {
    const mlc_logistic *problem = self->problem;
    const size_t outputs = problem->outputs;
    double *intercepts = self->plain + problem->width * outputs;
    memcpy(self->plain, v, mlc_logistic_unknowns(problem) * sizeof *v);
    for (size_t k = 0; k < outputs; k++)
        mlc_whiten(&problem->whitening, MLC_UNWHITEN, self->plain + k, outputs, intercepts + k);
    if (problem->is_softmax)
        mlc_balance(intercepts, outputs, 1);
    for (size_t j = 0; problem->places && j < problem->fit->learner->inputs.width; j++)
        memcpy(self->spread + j * outputs, self->plain + problem->places[j] * outputs,
               outputs * sizeof *v);
    mlc_coefficients_write(&problem->fit->learner->graph,
                           problem->places ? self->spread : self->plain, intercepts);
}

/* ---- When to gather the Hessian ---- */

/* In passes. */
static double price(const solver *self, double sample) {
    return mlc_hessian_cost(self->problem, self->form, sample) / mlc_passes_cost(self->passes);
}

static mlc_status start_gathering(solver *self) {
    self->is_gathering = true;
    return self->hessian ? MLC_OK
                         : mlc_hessian_plan(&self->hessian, self->problem, self->form,
                                            mlc_passes_threads(self->passes), self->error);
}

static void finish_gathering(solver *self) {
    self->is_fresh = self->is_ready = mlc_hessian_finish(self->hessian);
    self->is_gathering = self->is_newton;
    self->gathered = self->minimum;
}

/* Slow progress under a Hessian that is up to date shows that its sample is too small. */
static mlc_status consider_gathering(solver *self) {
    const mlc_minimum *now = &self->minimum, *then = &self->gathered;
    const double passes = (double)(now->evaluations - then->evaluations);
    if (!self->may_gather || self->is_gathering || passes == 0)
        return MLC_OK;
    const bool is_stale = !self->is_ready || then->value - now->value > stale_fall * now->value;
    const bool is_slow = now->gradient_norm > then->gradient_norm * pow(slow_rate, passes);
    const double sample = is_stale ? self->sample : 2 * self->sample;
    if (!(is_stale || is_slow) || passes + 1 < price(self, sample))
        return MLC_OK;
    self->sample = sample;
    return start_gathering(self);
}

/* The dual form waits until the fit has proved hard, as it holds the rows. */
static mlc_status consider_dual(solver *self, const double *v) {
    const double now = (double)(self->evaluations + self->minimum.evaluations);
    if (now < self->dual_due)
        return MLC_OK;
    if (!self->dual) {
        MLC_TRY(mlc_dual_plan(&self->dual, self->problem, self->error));
        mlc_dual_read(self->dual);
    }
    self->is_fresh = self->is_dual_ready = mlc_dual_update(self->dual, v);
    self->dual_due = now + mlc_dual_cost(self->problem) / mlc_passes_cost(self->passes) / 4;
    return MLC_OK;
}

/* ---- Directions ---- */

/* Without a Hessian: for the usual probabilities, the mean of p (1 - p) is near a third of the
 * loss. A whitened column's variance is 1 - 4 ridge. */
static void precondition(void *context, double *x) {
    const solver *self = context;
    const mlc_logistic *problem = self->problem;
    if (self->is_dual_ready) {
        mlc_dual_solve(self->dual, x);
        return;
    }
    if (self->is_ready && problem->l1 == 0) {
        mlc_hessian_solve(self->hessian, x);
        return;
    }
    const double mean = fmin(fmax(self->loss / (3 * (double)problem->outputs), DBL_EPSILON), 0.25);
    for (size_t j = 0; j < problem->size; j++) {
        const double inverse = 1 / (mean + mlc_logistic_ridge(problem, j) * (1 - 4 * mean));
        for (size_t k = 0; k < problem->outputs; k++)
            *x++ *= inverse;
    }
}

/* A whole Hessian that is new knows better than the past steps, unless it is singular and they have
 * seen the curvature that it lost to rounding. Under L1 it cannot be combined with them, so it
 * gives every step: a proximal Newton method (Lee, Sun and Saunders, 2014). */
static bool propose(void *context, const mlc_point *point, double *step) {
    solver *self = context;
    if (self->is_gathering && !self->minimum.iterations)
        finish_gathering(self);
    const bool is_fresh = self->is_fresh;
    self->is_fresh = false;
    if (self->is_ready && self->problem->l1 > 0) {
        self->status = mlc_hessian_step(self->hessian, point->x, self->gradient, step, self->error);
        return true;
    }
    if (!is_fresh ||
        (!self->is_dual_ready && (!self->form.is_whole || mlc_hessian_is_singular(self->hessian))))
        return false;
    mlc_loops_for(MLC_FLOAT64)
        ->scale(step, point->gradient, -1, mlc_logistic_unknowns(self->problem));
    precondition(self, step);
    return true;
}

/* ---- After each iteration ---- */

static bool waits_for_small_step(const mlc_training *training) {
    return training->tolerance == MLC_WORD && (training->l1 > 0 || training->l2 > 0);
}

/* Returns the relative size of the step to v. Large weights or offsets cancel in the scores, and so
 * add to the objective's rounding error. */
static double note_step(solver *self, const double *v) {
    const double largest = fmax(1, mlc_largest_magnitude(v, self->function.count));
    double step = 0;
    for (size_t i = 0; i < self->function.count; i++) {
        const double change = fabs(v[i] - self->previous[i]);
        step = change > step ? change : step;
        self->previous[i] = v[i];
    }
    self->function.noise = DBL_EPSILON * (256 + 4 * largest * (1 + self->offset));
    self->is_suspect = step > long_step || largest > large_weight;
    return step / largest;
}

static mlc_stop observe(void *context, const mlc_point *point) {
    solver *self = context;
    const mlc_fit *fit = self->problem->fit;
    if (fit->callback || fit->validation)
        install(self, point->x);
    if (self->is_gathering)
        finish_gathering(self);
    self->status = mlc_monitor_end_iteration(&self->monitor, point->value, self->error);
    if (!self->status)
        self->status =
            self->prefers_dual ? consider_dual(self, point->x) : consider_gathering(self);
    if (self->status || fit->report->stop)
        return self->status ? MLC_STOP_CANCELLED : fit->report->stop;
    const bool has_settled =
        note_step(self, point->x) <= small_step && self->minimum.gradient_norm <= small_gradient;
    return has_settled && waits_for_small_step(fit->training) ? MLC_STOP_CONVERGED : MLC_STOP_NONE;
}

/* ---- The fit ---- */

/* A step leaves about sqrt(size / sample) of the error, so more rows are taken while they cost less
 * than a pass. Under L1 no past steps make up for a small sample. */
static double first_sample(const solver *self) {
    const double size = (double)self->problem->size;
    const double cheap = mlc_passes_cost(self->passes) / ((double)self->form.terms * size * size);
    return fmin(fmax(cheap, (self->problem->l1 > 0 ? 30 : 6) * size), 1000 * size);
}

static mlc_status choose_method(solver *self, mlc_logistic_method method) {
    const mlc_logistic *problem = self->problem;
    const size_t unknowns = mlc_logistic_unknowns(problem);
    const bool is_small =
        problem->outputs <= MOST_COUPLED_CLASSES && unknowns <= MOST_COUPLED_UNKNOWNS;
    self->form = mlc_hessian_form_of(problem, is_small || method == MLC_LOGISTIC_NEWTON);
    self->may_gather = mlc_hessian_fits(self->form) && (self->form.is_whole || problem->l1 == 0);
    if (method == MLC_LOGISTIC_NEWTON && !self->may_gather)
        return MLC_FAIL(self->error, MLC_ERROR_OPTION,
                        "the Hessian of %zu columns and %zu outputs is too large for "
                        "optimizer=newton; use optimizer=auto or lbfgs",
                        problem->width, problem->outputs);
    self->prefers_dual = !(self->may_gather && self->form.is_whole) && mlc_dual_fits(problem);
    self->dual_due = EASY_PASSES;
    self->may_gather &= !self->prefers_dual;
    self->sample = first_sample(self);
    const bool is_cheap = self->may_gather && price(self, self->sample) <= low_price;
    self->is_newton = method == MLC_LOGISTIC_NEWTON ||
                      (method == MLC_LOGISTIC_AUTO && is_cheap && self->form.is_whole &&
                       self->sample >= (double)problem->fit->rows->count);
    if (self->is_newton)
        self->sample = INFINITY;
    mlc_report_set(problem->fit->report, "newton", self->is_newton);
    return self->is_newton || is_cheap ? start_gathering(self) : MLC_OK;
}

static double offset_of(const mlc_logistic *problem) {
    double offset = 0;
    for (size_t j = 0; problem->is_sparse && j < problem->width; j++)
        offset = fmax(offset, fabs(problem->whitening.mean[j] * problem->whitening.scale[j]));
    return offset;
}

static mlc_limits limits_of(const mlc_training *training) {
    return (mlc_limits){training->epochs == MLC_WORD ? AUTO_ITERATIONS : training->epochs,
                        training->tolerance != MLC_WORD  ? training->tolerance
                        : waits_for_small_step(training) ? tiny_gradient
                                                         : small_gradient};
}

static mlc_status descend(solver *self, const mlc_settings *settings, double *v) {
    mlc_limits limits = limits_of(self->problem->fit->training);
    limits.iterations -= self->monitor.progress.epoch;
    self->offset = offset_of(self->problem);
    note_step(self, v);
    self->is_suspect = false;
    const mlc_status status =
        mlc_lbfgs_minimize(settings, &self->function, limits, v, &self->minimum, self->error);
    if (status == MLC_ERROR_DIVERGED) /* at the start, and so by the rows' fault */
        return MLC_FAIL(self->error, MLC_ERROR_DATA, "the values of x are too large to be summed");
    self->evaluations += self->minimum.evaluations;
    return status ? status : self->status;
}

/* A descent may have ended too soon: outliers can hide a column's gradient, and a Hessian that is
 * out of date can stall the steps. Either way the next one starts with a new Hessian. */
static mlc_status reconsider(solver *self, bool *goes_on, double *v) {
    const mlc_fit *fit = self->problem->fit;
    const double gradient = self->minimum.gradient_norm;
    const bool has_stalled = gradient > small_gradient;
    *goes_on = false;
    if (self->minimum.stop != MLC_STOP_CONVERGED || fit->training->tolerance != MLC_WORD ||
        self->monitor.progress.epoch >= self->monitor.progress.epochs)
        return MLC_OK;
    MLC_TRY(mlc_logistic_focus(goes_on, self->problem, self->passes, v,
                               self->is_suspect || has_stalled, self->error));
    if (*goes_on && self->dual) {
        mlc_dual_read(self->dual);
        self->is_fresh = self->is_dual_ready = mlc_dual_update(self->dual, v);
    } else if (has_stalled && self->is_dual_ready) { /* rounding may have spoilt its steps */
        self->prefers_dual = self->is_fresh = self->is_dual_ready = false;
        self->dual = NULL;
        *goes_on = true;
    }
    const double last_stall = self->last_stall;
    self->last_stall = *goes_on ? INFINITY : gradient;
    *goes_on |= has_stalled && self->may_gather && gradient < last_stall / 2;
    return *goes_on && self->may_gather ? start_gathering(self) : MLC_OK;
}

static mlc_status minimize(solver *self, mlc_logistic_method method, double *v) {
    const mlc_logistic *problem = self->problem;
    const mlc_fit *fit = problem->fit;
    const mlc_training *training = fit->training;
    mlc_settings settings = training->lbfgs;
    if (method != MLC_LOGISTIC_LBFGS)
        ((mlc_lbfgs_settings *)&settings)->memory = AUTO_MEMORY;
    self->function =
        (mlc_function){.count = mlc_logistic_unknowns(problem),
                       .context = self,
                       .evaluate = evaluate,
                       .observe = observe,
                       .is_normalized = true,
                       .kinked = problem->l1 > 0 ? problem->width * problem->outputs : 0,
                       .precondition = precondition,
                       .propose = propose};
    MLC_TRY(choose_method(self, method));
    MLC_TRY(mlc_monitor_begin(&self->monitor, fit, limits_of(training).iterations, 0, self->error));
    for (bool goes_on = true; goes_on;) {
        MLC_TRY(descend(self, &settings, v));
        MLC_TRY(reconsider(self, &goes_on, v));
    }
    install(self, v);
    fit->report->stop = (mlc_stop)self->minimum.stop;
    mlc_report_set(fit->report, "loss", self->minimum.value);
    mlc_report_set(fit->report, "passes", (double)self->evaluations);
    mlc_monitor_end(&self->monitor);
    return MLC_OK;
}

mlc_status mlc_logistic_minimize(const mlc_logistic *problem, mlc_passes *passes,
                                 mlc_logistic_method method, double *v, mlc_error *error) {
    mlc_arena *arena = problem->fit->arena;
    const size_t row_size = problem->outputs * sizeof(double);
    solver self = {.problem = problem,
                   .passes = passes,
                   .previous = mlc_take(arena, problem->size, row_size),
                   .gradient = mlc_take(arena, problem->size, row_size),
                   .plain = mlc_take(arena, problem->width + 1, row_size),
                   .last_stall = INFINITY,
                   .error = error};
    if (problem->places)
        self.spread = mlc_take(arena, problem->fit->learner->inputs.width, row_size);
    return arena->failed ? MLC_OUT_OF_MEMORY(error, "a copy of the weights")
                         : minimize(&self, method, v);
}
