/* Rows, solutions and penalties in a frame. */
#include "models/least_squares/frame.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* A thread is worth waking for this many multiply-adds. Beyond two, threads are added only while
 * their own buffers stay within a budget. */
enum { WORK_PER_THREAD = 1 << 20, BUDGET_DOUBLES = 1 << 25 };

double mlc_scale_for(double size) {
    return ldexp(1, -ilogb(fmin(size, 1 / DBL_MIN)));
}

size_t mlc_frame_parts(const mlc_frame *frame, double work, size_t doubles) {
    const size_t most = mlc_min(frame->threads, mlc_max(2, BUDGET_DOUBLES / doubles));
    return (size_t)fmax(1, fmin(work / WORK_PER_THREAD, (double)most));
}

double mlc_frame_row_length(const mlc_frame *frame) {
    return frame->is_sparse ? (double)frame->all_entries / (double)frame->problem->rows
                            : (double)frame->problem->columns;
}

mlc_frame mlc_frame_narrow(const mlc_frame *frame, size_t target, const size_t *chosen, size_t size,
                           mlc_arena *arena) {
    mlc_frame narrow = *frame;
    size_t *places = mlc_take(arena, frame->size, sizeof *places);
    narrow.first_target += target;
    narrow.targets = 1;
    narrow.size = size;
    narrow.width = size + 1;
    narrow.shift = mlc_take_doubles(arena, narrow.width);
    narrow.scale = mlc_take_doubles(arena, narrow.width);
    narrow.entries = mlc_take(arena, size, sizeof *narrow.entries);
    narrow.chosen = chosen;
    narrow.places = places;
    for (size_t k = 0; k <= size && !arena->failed; k++) {
        const size_t j = k < size ? chosen[k] : frame->size + target;
        narrow.shift[k] = frame->shift[j];
        narrow.scale[k] = frame->scale[j];
        if (k < size && frame->is_sparse) {
            narrow.entries[k] = frame->entries[j];
            places[j] = k;
        }
    }
    return narrow;
}

void mlc_frame_roots(const mlc_frame_rows *rows, double *roots) {
    for (size_t i = 0; i < rows->count; i++)
        roots[i] = rows->weights ? sqrt(rows->weights[i]) : 1;
}

static void pack_chosen(const mlc_frame *frame, mlc_row_view x, mlc_columns target,
                        const double *roots) {
    for (size_t i = 0; i < x.rows; i++) {
        const double *from = x.data + i * x.stride, root = roots[i];
        double *to = mlc_entry(target, 0, i);
        for (size_t k = 1; k < frame->size; k++)
            to[k] = (from[frame->chosen[k] - 1] - frame->shift[k]) * frame->scale[k] * root;
    }
}

void mlc_frame_pack(const mlc_frame *frame, const mlc_frame_rows *rows, mlc_columns target,
                    double *roots) {
    const mlc_row_view y = rows->y;
    const double ones = frame->scale[0];
    mlc_frame_roots(rows, roots);
    if (frame->chosen)
        pack_chosen(frame, rows->x, target, roots);
    else
        frame->loops->pack((mlc_block){target.data + 1, target.stride}, rows->x, frame->shift + 1,
                           frame->scale + 1, roots);
    for (size_t i = 0; i < y.rows; i++)
        *mlc_entry(target, 0, i) = ones * roots[i];
    for (size_t t = 0, j = frame->size; t < y.columns; t++, j++) {
        const double shift = frame->shift[j], scale = frame->scale[j];
        for (size_t i = 0; i < y.rows; i++)
            *mlc_entry(target, j, i) = (y.data[i * y.stride + t] - shift) * scale * roots[i];
    }
}

double mlc_frame_intercept(const mlc_frame *frame, const double *shifted) {
    double intercept = shifted[0];
    for (size_t j = 1; j < frame->size; j++)
        intercept -= frame->shift[j] * frame->scale[j] * shifted[j];
    return intercept;
}

void mlc_frame_unshift(const mlc_frame *frame, size_t target, const double *shifted, double *v) {
    const double intercept = mlc_frame_intercept(frame, shifted);
    memmove(v, shifted, frame->size * sizeof *v);
    v[0] = intercept + frame->shift[frame->size + target] * frame->scale[frame->size + target];
}

void mlc_frame_keep(const mlc_frame *frame, size_t target, const double *shifted, double misfit,
                    mlc_solution *solution) {
    mlc_frame_unshift(frame, target, shifted, solution->v + target * frame->size);
    solution->misfits[target] = misfit;
}

void mlc_frame_show(const mlc_frame *frame, const mlc_solution *latest) {
    mlc_onlooker *onlooker = frame->problem->onlooker;
    if (onlooker && !onlooker->has_cancelled)
        onlooker->has_cancelled = onlooker->show(onlooker->context, frame, latest);
}

double mlc_frame_penalty(const mlc_frame *frame, size_t column) {
    if (frame->scale[column] == 0)
        return 1;
    if (column == 0 || frame->problem->l2 == 0)
        return 0;
    const double scale = frame->scale[column] * frame->root_scale;
    return frame->problem->l2 * scale * scale;
}

double mlc_frame_l1(const mlc_frame *frame, size_t column, size_t target) {
    const double root_scale = frame->root_scale;
    const double penalty = frame->problem->l1 * root_scale * root_scale * frame->scale[column] *
                           frame->scale[frame->size + target];
    return column == 0 ? 0 : penalty < DBL_MAX ? penalty : DBL_MAX;
}

/* Dense rows are summed in blocks of 32 or more, and sparse ones singly. Errors need not cancel:
 * columns of zeros and ones round the same way block after block. */
double mlc_frame_rounding(const mlc_frame *frame) {
    const double sums = (double)frame->problem->rows / (frame->is_sparse ? 2 : 32);
    return DBL_EPSILON * (32 + (double)frame->size + sums);
}

double mlc_frame_ones_length(const mlc_frame *frame) {
    return sqrt(frame->problem->source->total_weight) * frame->root_scale;
}

double mlc_frame_offset(const mlc_frame *frame, size_t column) {
    if (column == 0)
        return 0;
    return mlc_rounded_at(frame->problem->origins, column - 1, frame->shift[column]) *
           frame->scale[column];
}

double mlc_offset_noise(double offset) {
    return 2 * DBL_EPSILON * offset;
}

double mlc_frame_noise(const mlc_frame *frame, size_t column, double length, double ones_length) {
    const double offset = mlc_frame_offset(frame, column) * ones_length;
    return mlc_frame_rounding(frame) * length + mlc_offset_noise(offset);
}
