/* Puts a fit's rows in a frame, and brings the answer back to the user's units. */
#include "models/linear/regression.h"

#include "base/pool.h"
#include "layers/reader.h"
#include "models/coefficients.h"
#include "training/monitor.h"

#include <math.h>
#include <string.h>

/* A triangle holds the products of targets with one another too. So that these never dominate,
 * targets are solved in groups of this many, or of as many as there are columns. */
enum { TARGET_GROUP = 64 };

typedef struct {
    const mlc_fit *fit;
    double *weights, *intercepts; /* [columns][targets] and [targets] */
    double *noises; /* [targets]: the root of each one's misfit; NaN before it is begun */
    size_t iterations;
    mlc_monitor monitor;
} answer;

/* value * numerator / denominator for powers of two, whose own ratio might overflow. */
static double rescaled(double value, double numerator, double denominator) {
    return numerator == 0 || value == 0 ? 0 : ldexp(value, ilogb(numerator) - ilogb(denominator));
}

static void to_users_units(const mlc_frame *frame, const mlc_solution *solution, answer *self) {
    for (size_t t = 0; t < frame->targets; t++) {
        const size_t target = frame->first_target + t;
        const double target_scale = frame->scale[frame->size + t],
                     *v = solution->v + t * frame->size;
        self->intercepts[target] = rescaled(v[0], frame->scale[0], target_scale);
        for (size_t j = 1; j < frame->size; j++)
            self->weights[(j - 1) * frame->problem->targets + target] =
                rescaled(v[j], frame->scale[j], target_scale);
        self->noises[target] =
            ldexp(sqrt(solution->misfits[t]), -ilogb(target_scale) - ilogb(frame->root_scale));
    }
}

static double objective(const mlc_regression *problem, const answer *self) {
    const size_t count = problem->columns * problem->targets;
    double sum = mlc_dot(self->noises, self->noises, problem->targets) / 2;
    if (problem->l2 > 0)
        sum += problem->l2 / 2 * mlc_dot(self->weights, self->weights, count);
    for (size_t j = 0; problem->l1 > 0 && j < count; j++)
        sum += problem->l1 * fabs(self->weights[j]);
    return sum / problem->source->total_weight;
}

static bool show(void *context, const mlc_frame *frame, const mlc_solution *latest) {
    answer *self = context;
    mlc_progress *progress = &self->monitor.progress;
    if (latest && frame->problem->onlooker->wants_solutions) {
        to_users_units(frame, latest, self);
        mlc_coefficients_write(&self->fit->learner->graph, self->weights, self->intercepts);
        progress->updates = (int64_t)(self->iterations + latest->iterations);
        progress->epochs = (int64_t)(latest->most_iterations * frame->problem->targets);
        progress->loss = objective(frame->problem, self);
    }
    const bool is_between = latest && latest->iterations;
    progress->epoch = progress->updates + !is_between;
    progress->rows_done = is_between ? progress->rows : 0;
    mlc_monitor_notify(&self->monitor);
    return self->fit->report->stop == MLC_STOP_CANCELLED;
}

static void report_on(const mlc_frame *frame, const mlc_solution *solution, answer *self) {
    mlc_report *report = self->fit->report;
    if (solution->iterations) {
        mlc_report_set(report, "iterations", (double)(self->iterations += solution->iterations));
    } else if (!isnan(solution->condition)) {
        mlc_report_set(report, "rank", (double)solution->rank);
        mlc_report_set(report, "condition",
                       solution->rank < frame->problem->columns ? INFINITY : solution->condition);
    }
    if (solution->gave_up && !report->stop)
        report->stop = MLC_STOP_OUT_OF_EPOCHS;
}

/* The covariance of a shifted solution is sigma^2 R^-1 R^-T, so each column of R^-1 goes back to
 * the user's units as a solution does. Only sigma differs between targets. */
static mlc_status keep_standard_errors(const mlc_frame *frame, mlc_columns r, const answer *self,
                                       mlc_error *error) {
    const mlc_regression *problem = frame->problem;
    const size_t size = frame->size;
    const double freedom =
        problem->source->total_weight - (double)(problem->columns + problem->intercept);
    if (!(freedom > 0))
        return MLC_OK;
    mlc_triangle_invert(r, size);
    for (size_t k = 0; k < size; k++) {
        double *column = mlc_entry(r, 0, k);
        memset(column + k + 1, 0, (size - k - 1) * sizeof *column);
        for (size_t j = 0; j <= k; j++)
            column[j] *= frame->scale[j];
        column[0] -= mlc_dot(frame->shift, column, k + 1);
    }
    mlc_learner *learner = self->fit->learner;
    MLC_TRY(mlc_standard_errors_keep(learner, 0, r, size, frame->root_scale, error));
    double *errors = learner->stores[MLC_STANDARD_ERRORS].values;
    for (size_t t = problem->targets; t-- > 0;)
        for (size_t j = 0; j < size; j++)
            errors[t * size + j] = errors[j] * (self->noises[t] / sqrt(freedom));
    return MLC_OK;
}

static mlc_status solve_group(mlc_frame frame, mlc_regression_method method, answer *self,
                              mlc_error *error) {
    const mlc_regression *problem = frame.problem;
    frame.size = 1 + problem->columns;
    frame.width = frame.size + frame.targets;
    frame.shift = mlc_take_doubles(frame.arena, frame.width);
    frame.scale = mlc_take_doubles(frame.arena, frame.width);
    frame.entries = frame.is_sparse ? mlc_take(frame.arena, frame.size, sizeof(size_t)) : NULL;
    mlc_solution solution = {
        .v = mlc_take_doubles(frame.arena, mlc_product(frame.targets, frame.size)),
        .misfits = mlc_take_doubles(frame.arena, frame.targets),
        .condition = NAN};
    if (frame.arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    for (size_t t = 0; t < frame.targets; t++)
        solution.misfits[t] = NAN;
    MLC_TRY(method(&frame, &solution, error));
    to_users_units(&frame, &solution, self);
    report_on(&frame, &solution, self);
    const bool is_last = frame.first_target + frame.targets == problem->targets;
    return is_last && problem->l2 == 0 && solution.triangle.data
               ? keep_standard_errors(&frame, solution.triangle, self, error)
               : MLC_OK;
}

static mlc_status solve_groups(const mlc_regression *problem, mlc_regression_method method,
                               answer *self, mlc_error *error) {
    const double total_weight = problem->source->total_weight;
    mlc_arena arena = {0};
    mlc_frame frame = {
        .problem = problem,
        .loops = mlc_row_loops_here(),
        .arena = &arena,
        .threads = mlc_clamp((size_t)self->fit->training->threads, 1, MLC_MAX_THREADS),
        .root_scale = total_weight == (double)problem->rows ? 1 : mlc_scale_for(sqrt(total_weight)),
        .is_sparse = mlc_rows_stay_sparse(problem->source, problem->inputs)};
    /* No pass does more work than this, so a small problem reserves one buffer alone. */
    const double width = (double)problem->columns + (double)problem->targets + 2 * MLC_LINE;
    frame.threads = mlc_frame_parts(&frame, 4 * (double)problem->rows * width * width, 1);
    MLC_TRY(mlc_blas_reserve(frame.threads, error));

    const size_t group = mlc_even_step(problem->targets, mlc_max(TARGET_GROUP, problem->columns));
    mlc_status status = MLC_OK;
    for (; frame.first_target < problem->targets && !status && !mlc_frame_is_cancelled(&frame);
         frame.first_target += group) {
        frame.targets = mlc_min(group, problem->targets - frame.first_target);
        status = solve_group(frame, method, self, error);
        mlc_arena_free(&arena);
    }
    mlc_blas_release(frame.threads);
    return status;
}

mlc_status mlc_regress(const mlc_fit *fit, mlc_regression_method method, mlc_error *error) {
    const mlc_learner *learner = fit->learner;
    answer self;
    mlc_onlooker onlooker = {show, &self, fit->callback != NULL, false};
    const mlc_regression problem = {.source = fit->rows,
                                    .inputs = &learner->inputs,
                                    .origins = mlc_pipeline_origins(&learner->inputs, fit->arena),
                                    .rows = fit->rows->count,
                                    .columns = learner->inputs.width,
                                    .targets = mlc_graph_outputs(&learner->graph),
                                    .criterion = &learner->criterion,
                                    .intercept = fit->training->intercept,
                                    .l1 = fit->training->l1,
                                    .l2 = fit->training->l2,
                                    .onlooker = mlc_fit_can_be_cancelled(fit) ? &onlooker : NULL};
    self = (answer){.fit = fit,
                    .weights = mlc_take_doubles(fit->arena, problem.columns * problem.targets),
                    .intercepts = mlc_take_doubles(fit->arena, problem.targets),
                    .noises = mlc_take_doubles(fit->arena, problem.targets)};
    if (fit->arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the solution");
    for (size_t t = 0; t < problem.targets; t++)
        self.noises[t] = NAN;
    MLC_TRY(mlc_monitor_begin(&self.monitor, fit, 0, 0, error));
    MLC_TRY(solve_groups(&problem, method, &self, error));
    mlc_coefficients_write(&learner->graph, self.weights, self.intercepts);
    mlc_report_set(fit->report, "loss", objective(&problem, &self));
    return MLC_OK;
}
