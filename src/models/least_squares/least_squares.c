/* Chooses a solver, and brings its answer back to the user's units. */
#include "models/least_squares/least_squares.h"

#include "base/pool.h"
#include "base/size.h"
#include "models/least_squares/solvers.h"

#include <math.h>

/* The triangle holds the products of targets with one another too. So that these never dominate,
 * targets are solved in groups of this many, or of as many as there are columns. */
enum { TARGET_GROUP = 64 };

/* The workspace of pivoted QR, some dozens of doubles a column, must be counted in 31 bits. */
enum { MOST_COLUMNS = 1 << 23 };

/* value * numerator / denominator for powers of two, whose own ratio might overflow. */
static double rescaled(double value, double numerator, double denominator) {
    return numerator == 0 ? 0 : ldexp(value, ilogb(numerator) - ilogb(denominator));
}

static mlc_status deliver(const mlc_frame *frame, const mlc_solution *solution,
                          mlc_regression_fit *fit, mlc_error *error) {
    const mlc_regression *problem = frame->problem;
    for (size_t t = 0; t < frame->targets; t++) {
        const size_t target = frame->first_target + t;
        const double target_scale = frame->scale[frame->size + t];
        for (size_t j = 0; j < frame->size; j++) {
            const double value =
                rescaled(solution->v[t * frame->size + j], frame->scale[j], target_scale);
            if (!isfinite(value))
                return MLC_FAIL(error, MLC_ERROR_DATA,
                                "the weights that fit target %zu are too large for float64",
                                target);
            if (j == 0)
                fit->intercepts[target] = value;
            else
                fit->weights[(j - 1) * problem->targets + target] = value;
        }
        fit->squared_error += ldexp(solution->squared_errors[t],
                                    -2 * (ilogb(target_scale) + ilogb(frame->root_scale)));
    }
    fit->rank = solution->rank;
    fit->condition = solution->rank < problem->columns ? INFINITY : solution->condition;
    return MLC_OK;
}

static mlc_status solve_group(mlc_frame frame, mlc_regression_fit *fit, mlc_error *error) {
    const mlc_regression *problem = frame.problem;
    frame.size = 1 + problem->columns;
    frame.width = frame.size + frame.targets;
    frame.shift = mlc_take_doubles(frame.arena, frame.width);
    frame.scale = mlc_take_doubles(frame.arena, frame.width);
    mlc_solution solution = {
        .v = mlc_take_doubles(frame.arena, mlc_product(frame.targets, frame.size)),
        .squared_errors = mlc_take_doubles(frame.arena, frame.targets)};
    if (frame.arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    const bool wide = problem->rows < problem->columns + problem->intercept;
    MLC_TRY((wide ? mlc_solve_wide : mlc_solve_tall)(&frame, &solution, error));
    return deliver(&frame, &solution, fit, error);
}

mlc_status mlc_least_squares(const mlc_regression *problem, mlc_regression_fit *fit,
                             mlc_error *error) {
    if (problem->columns > MOST_COLUMNS)
        return MLC_FAIL(error, MLC_ERROR_MEMORY,
                        "%zu columns are too many for LAPACK's 32-bit sizes; the most is %d",
                        problem->columns, MOST_COLUMNS);
    mlc_arena arena = {0};
    mlc_frame frame = {.problem = problem,
                       .loops = mlc_row_loops_here(),
                       .arena = &arena,
                       .threads = mlc_clamp(problem->threads, 1, MLC_MAX_THREADS)};
    /* No pass does more work than this, so a small problem reserves one buffer alone. */
    const double width = (double)problem->columns + (double)problem->targets + 2 * MLC_LINE;
    frame.threads = mlc_frame_parts(&frame, 4 * (double)problem->rows * width * width, 1);
    MLC_TRY(mlc_blas_reserve(frame.threads, error));

    const size_t group = mlc_even_step(problem->targets, mlc_max(TARGET_GROUP, problem->columns));
    mlc_status status = MLC_OK;
    fit->squared_error = 0;
    for (; frame.first_target < problem->targets && !status; frame.first_target += group) {
        frame.targets = mlc_min(group, problem->targets - frame.first_target);
        status = solve_group(frame, fit, error);
        mlc_arena_free(&arena);
    }
    mlc_blas_release(frame.threads);
    return status;
}
