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
    const mlc_rows *rows = problem->fit->rows;
    const size_t count = mlc_min(rows->count, PROBED_ROWS);
    if (problem->is_sparse)
        return false;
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

/* No rows if none or all are in doubt. */
static mlc_rows rows_in_doubt(const mlc_logistic *problem, mlc_passes *passes, const double *v,
                              mlc_arena *arena) {
    const mlc_rows *all = problem->fit->rows;
    double *errors = mlc_take_doubles(arena, all->count);
    mlc_rows rows = *all;
    rows.index = mlc_take(arena, all->count, sizeof *rows.index);
    rows.count = 0;
    if (arena->failed)
        return rows;
    mlc_passes_errors(passes, v, errors);
    for (size_t i = 0; i < all->count; i++)
        if (errors[i] > sure)
            rows.index[rows.count++] = mlc_rows_at(all, i);
    rows.count = rows.count < all->count ? rows.count : 0;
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

mlc_status mlc_logistic_focus(bool *has_changed, const mlc_logistic *problem, mlc_passes *passes,
                              double *v, bool is_suspect, mlc_error *error) {
    mlc_arena arena = {0};
    mlc_rows rows = is_suspect || has_close_values(problem, &arena)
                        ? rows_in_doubt(problem, passes, v, &arena)
                        : (mlc_rows){0};
    mlc_fit fit = *problem->fit;
    fit.rows = &rows;
    fit.arena = &arena;
    mlc_whitening focused = {0};
    const mlc_status status = arena.failed ? MLC_OUT_OF_MEMORY(error, "the rows' errors")
                              : rows.count ? mlc_whitening_learn(&focused, &fit, error)
                                           : MLC_OK;
    *has_changed = !status && adopt(problem, &focused, v);
    mlc_arena_free(&arena);
    return status;
}
