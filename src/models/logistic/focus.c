/* A few far values, such as a code for "missing", can make up all of a column's deviation. Once
 * their rows are surely right, the column looks like a constant to the others, and its gradient is
 * small however far its weight is from the optimum. */
#include "models/logistic/focus.h"

#include "layers/reader.h"

#include <math.h>

/* A row is in doubt if a probability is wrong by more than `sure`. A column is whitened again if
 * its scale would grow by `least_growth`. */
static const double sure = 1e-5, least_growth = 1e3;

enum { PROBED_ROWS = 8 };
static const double close_gap = 1e-6;

/* Whether some of a few dense rows differ in a column, but by less than `close_gap` deviations. */
static bool has_close_values(const mlc_logistic *problem, mlc_arena *arena) {
    mlc_rows *rows = NULL;
    if (problem->is_sparse || !mlc_rows_next(problem->fit->rows, &rows))
        return false;
    const size_t count = mlc_min(rows->count, PROBED_ROWS);
    mlc_reader reader = mlc_reader_plan(&problem->fit->learner->inputs, count, MLC_FLOAT64, arena);
    if (arena->failed)
        return false;
    const mlc_block block = mlc_reader_read(&reader, rows, 0, count);
    const double *x = block.data;
    bool is_close = false;
    for (size_t i = 1; i < count; i++, x += block.stride)
        for (size_t j = 0; j < problem->width; j++) {
            const double gap = fabs(x[block.stride + j] - x[j]) * problem->whitening.scale[j];
            is_close |= gap > 0 && gap < close_gap;
        }
    return is_close;
}

/* Of one chunk. No rows if all of the fit's are in doubt. */
static mlc_rows rows_in_doubt(const mlc_logistic *problem, mlc_passes *passes, const double *v,
                              const mlc_rows *all, mlc_arena *arena) {
    double *errors = mlc_take_doubles(arena, all->count);
    mlc_rows rows = *all;
    rows.index = mlc_take(arena, all->count, sizeof *rows.index);
    rows.count = 0;
    if (arena->failed)
        return rows;
    mlc_passes_errors(passes, v, all, errors);
    for (size_t i = 0; i < all->count; i++)
        if (errors[i] > sure)
            rows.index[rows.count++] = mlc_rows_at(all, i);
    rows.count = rows.count < problem->fit->rows->count ? rows.count : 0;
    mlc_rows_weigh(&rows);
    return rows;
}

static bool adopt(const mlc_logistic *problem, const mlc_whitening *focused, double *v) {
    const size_t outputs = problem->outputs;
    double *mean = problem->whitening.mean, *scale = problem->whitening.scale;
    bool has_changed = false;
    for (size_t column = 0; column < focused->width; column++) {
        const size_t j = mlc_logistic_place(problem->places, column);
        if (scale[j] == 0 || focused->scale[column] < least_growth * scale[j])
            continue;
        for (size_t k = 0; k < outputs; k++) {
            const double weight = v[j * outputs + k] * scale[j];
            v[j * outputs + k] = weight / focused->scale[column];
            if (problem->size > problem->width)
                v[problem->width * outputs + k] += (focused->mean[column] - mean[j]) * weight;
        }
        mean[j] = focused->mean[column];
        scale[j] = focused->scale[column];
        has_changed = true;
    }
    return has_changed;
}

/* Widens `focused` until one unit to either side of each mean covers the same of `other`. */
static void cover(const mlc_whitening *focused, const mlc_whitening *other, bool is_first) {
    for (size_t j = 0; j < focused->width; j++) {
        const double own = focused->scale[j] > 0 ? 1 / focused->scale[j] : 0;
        const double reach = other->scale[j] > 0 ? 1 / other->scale[j] : 0;
        const double gap = focused->mean[j] - other->mean[j];
        const double low = is_first ? -reach : fmin(-reach, gap - own);
        const double high = is_first ? reach : fmax(reach, gap + own);
        focused->mean[j] = other->mean[j] + (low + high) / 2;
        focused->scale[j] = high > low ? 2 / (high - low) : 0;
    }
}

/* *count is of the rows in doubt so far. */
static mlc_status focus_on(const mlc_whitening *focused, size_t *count, const mlc_logistic *problem,
                           mlc_passes *passes, const double *v, const mlc_rows *chunk,
                           mlc_error *error) {
    mlc_arena arena = {0};
    mlc_rows rows = rows_in_doubt(problem, passes, v, chunk, &arena);
    mlc_fit fit = *problem->fit;
    fit.rows = &rows;
    fit.arena = &arena;
    mlc_whitening own = {0};
    const mlc_status status = arena.failed ? MLC_OUT_OF_MEMORY(error, "the rows' errors")
                              : rows.count ? mlc_whitening_learn(&own, &fit, error)
                                           : MLC_OK;
    if (!status && own.width)
        cover(focused, &own, *count == 0);
    *count += rows.count;
    mlc_arena_free(&arena);
    return status;
}

static mlc_status focus(bool *has_changed, const mlc_logistic *problem, mlc_passes *passes,
                        double *v, mlc_arena *arena, mlc_error *error) {
    const size_t width = problem->fit->learner->inputs.width;
    const mlc_whitening focused = {width, mlc_take_doubles(arena, width),
                                   mlc_take_doubles(arena, width)};
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the columns' means");
    size_t count = 0;
    for (mlc_rows *chunk = NULL; mlc_rows_next(problem->fit->rows, &chunk);)
        MLC_TRY(focus_on(&focused, &count, problem, passes, v, chunk, error));
    MLC_TRY(mlc_rows_status(problem->fit->rows, error));
    *has_changed = adopt(problem, &focused, v);
    return MLC_OK;
}

mlc_status mlc_logistic_focus(bool *has_changed, const mlc_logistic *problem, mlc_passes *passes,
                              double *v, bool is_suspect, mlc_error *error) {
    mlc_arena arena = {0};
    *has_changed = false;
    const bool is_wanted = is_suspect || has_close_values(problem, &arena) || arena.failed;
    const mlc_status status =
        is_wanted ? focus(has_changed, problem, passes, v, &arena, error) : MLC_OK;
    mlc_arena_free(&arena);
    return status;
}
