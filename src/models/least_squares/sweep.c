/* Products with the frame's matrix. Scales are applied to the vectors instead of the rows, and for
 * sparse rows so are the shifts. */
#include "models/least_squares/sweep.h"

#include "base/pool.h"

#include <math.h>

/* A block is read twice, so it should stay in the cache. */
enum { BLOCK_VALUES = 1 << 15, FEWEST_ROWS = 4 };

/* A vector of more columns than this outgrows the cache. */
enum { CACHED_COLUMNS = 1 << 17, ROWS_AHEAD = 4 };

typedef struct {
    const mlc_sweep *sweep;
    mlc_respond respond;
    void *context;
    size_t count;
} job;

mlc_sweep mlc_sweep_plan(const mlc_frame *frame, size_t most_sums, double row_work,
                         mlc_arena *arena) {
    const double length = 1 + mlc_frame_row_length(frame);
    const size_t rows = mlc_clamp((size_t)(BLOCK_VALUES / length), FEWEST_ROWS, MLC_SWEEP_ROWS);
    const double work =
        (length + MLC_LINE) * (frame->is_sparse ? MLC_WORK_PER_ENTRY : MLC_WORK_PER_VALUE);
    const mlc_pass pass =
        mlc_pass_plan(frame, rows, 2 * work + row_work, most_sums * frame->size, arena);
    return (mlc_sweep){pass, mlc_take_doubles(arena, frame->size),
                       mlc_take_columns(arena, frame->size, pass.parts * most_sums)};
}

/* Fetches what row i will need, in an order that the processor could not foresee. */
static void fetch(const mlc_frame_rows *rows, size_t i, const double *by_column) {
    if (rows->x.columns < CACHED_COLUMNS || i >= rows->count)
        return;
    const mlc_range row = mlc_sparse_row(&rows->sparse, mlc_pick(rows->picks, i));
    for (size_t k = row.begin; k < row.end; k++)
        __builtin_prefetch(by_column + mlc_sparse_column(&rows->sparse, k), 0, 2);
}

static void project_sparse(const mlc_frame_rows *rows, const double *weights, double *values) {
    const mlc_sparse x = rows->sparse;
    for (size_t i = 0; i < rows->count; i++) {
        const mlc_range row = mlc_sparse_row(&x, mlc_pick(rows->picks, i));
        double sum = 0;
        fetch(rows, i + ROWS_AHEAD, weights);
        for (size_t k = row.begin; k < row.end; k++)
            sum += mlc_sparse_value(&x, k) * weights[mlc_sparse_column(&x, k)];
        values[i] = sum;
    }
}

static void accumulate_sparse(const mlc_frame_rows *rows, const double *values, double *sums) {
    const mlc_sparse x = rows->sparse;
    for (size_t i = 0; i < rows->count; i++) {
        const mlc_range row = mlc_sparse_row(&x, mlc_pick(rows->picks, i));
        const double factor = values[i];
        fetch(rows, i + ROWS_AHEAD, sums);
        for (size_t k = row.begin; k < row.end; k++)
            sums[mlc_sparse_column(&x, k)] += mlc_sparse_value(&x, k) * factor;
    }
}

static void sweep_rows(void *context, size_t part, const mlc_frame_rows *rows) {
    const job *self = context;
    const mlc_sweep *sweep = self->sweep;
    const mlc_frame *frame = sweep->pass.frame;
    double values[MLC_MOST_SUMS][MLC_SWEEP_ROWS];
    if (frame->is_sparse)
        project_sparse(rows, sweep->weights + 1, values[0]);
    else
        frame->loops->project(values[0], rows->x, frame->shift + 1, sweep->weights + 1);
    for (size_t i = 0; i < rows->count; i++)
        values[0][i] += sweep->weights[0];

    self->respond(self->context, part, rows, values);
    for (size_t k = 0; k < self->count; k++) {
        double *sums = mlc_entry(sweep->sums, 0, part * self->count + k), total = 0;
        for (size_t i = 0; i < rows->count; i++)
            total += values[k][i];
        sums[0] += total;
        if (frame->is_sparse)
            accumulate_sparse(rows, values[k], sums + 1);
        else
            frame->loops->accumulate(sums + 1, rows->x, frame->shift + 1, values[k]);
    }
}

/* Merges the parts' k-th sums into `result`, and clears them. */
static void collect(const job *self, size_t k, double *result) {
    const mlc_sweep *sweep = self->sweep;
    const mlc_frame *frame = sweep->pass.frame;
    double *sums = mlc_entry(sweep->sums, 0, k);
    for (size_t part = 1; part < sweep->pass.parts; part++) {
        double *other = mlc_entry(sweep->sums, 0, part * self->count + k);
        for (size_t j = 0; j < frame->size; j++) {
            sums[j] += other[j];
            other[j] = 0;
        }
    }
    const double unshifted = frame->is_sparse ? sums[0] : 0;
    for (size_t j = 0; j < frame->size; j++) {
        result[j] = (sums[j] - frame->shift[j] * unshifted) * frame->scale[j];
        sums[j] = 0;
    }
}

mlc_status mlc_sweep_run(const mlc_sweep *sweep, const double *v, mlc_respond respond,
                         void *context, double *sums, size_t count, mlc_error *error) {
    const mlc_frame *frame = sweep->pass.frame;
    for (size_t j = 0; j < frame->size; j++)
        sweep->weights[j] = v[j] * frame->scale[j];
    if (frame->is_sparse)
        sweep->weights[0] -= mlc_dot(frame->shift, sweep->weights, frame->size);
    job self = {sweep, respond, context, count};
    MLC_TRY(mlc_pass_run(&sweep->pass, sweep_rows, &self, error));
    for (size_t k = 0; k < count; k++)
        collect(&self, k, sums + k * frame->size);
    return MLC_OK;
}

typedef struct {
    const mlc_frame *frame;
    size_t target;
    double misfits[MLC_MAX_THREADS];
} residuals;

static void weigh_residuals(void *context, size_t part, const mlc_frame_rows *rows,
                            double values[MLC_MOST_SUMS][MLC_SWEEP_ROWS]) {
    residuals *self = context;
    double misfit = 0;
    for (size_t i = 0; i < rows->count; i++) {
        const double y = self->target == MLC_TARGET_OF_ZEROS
                             ? 0
                             : mlc_frame_target(self->frame, rows, i, self->target);
        const double residual = y - values[0][i];
        values[0][i] = mlc_frame_weight(rows, i) * residual;
        misfit += values[0][i] * residual;
    }
    self->misfits[part] += misfit;
}

mlc_status mlc_sweep_slopes(const mlc_sweep *sweep, size_t target, const double *v, double *slopes,
                            double *misfit, mlc_error *error) {
    const mlc_frame *frame = sweep->pass.frame;
    residuals self = {.frame = frame, .target = target};
    MLC_TRY(mlc_sweep_run(sweep, v, weigh_residuals, &self, slopes, 1, error));
    const double root = sqrt(frame->problem->l2) * frame->root_scale;
    for (size_t j = 1; root > 0 && j < frame->size; j++)
        slopes[j] -= (root * frame->scale[j]) * (root * frame->scale[j]) * v[j];
    *misfit = 0;
    for (size_t part = 0; part < sweep->pass.parts; part++)
        *misfit += self.misfits[part];
    return MLC_OK;
}
