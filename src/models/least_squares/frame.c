/* Surveys the rows for a frame, and reads them in it. */
#include "models/least_squares/frame.h"

#include "base/pool.h"
#include "base/size.h"

#include <float.h>
#include <math.h>

/* A sample is so many evenly spaced runs of rows. */
enum { RUN_ROWS = 16, SAMPLE_RUNS = 16 };

/* A thread is worth waking for this many multiply-adds. Beyond two, threads are added only while
 * their own buffers stay within a budget. */
enum { WORK_PER_THREAD = 1 << 20, BUDGET_DOUBLES = 1 << 25 };

/* The multiply-adds that take as long as fetching one value from memory. */
enum { WORK_PER_VALUE = 8 };

double mlc_scale_for(double size) {
    return ldexp(1, -ilogb(fmin(size, 1 / DBL_MIN)));
}

size_t mlc_frame_parts(const mlc_frame *frame, double work, size_t doubles) {
    const size_t most = mlc_min(frame->threads, mlc_max(2, BUDGET_DOUBLES / doubles));
    return (size_t)fmax(1, fmin(work / WORK_PER_THREAD, (double)most));
}

void *mlc_frame_scratch(const mlc_frame *frame, mlc_arena *arena, size_t count) {
    return mlc_take(arena, count, frame->problem->scratch_per_row);
}

mlc_frame_rows mlc_frame_read(const mlc_frame *frame, size_t first, size_t count, void *scratch) {
    const mlc_regression *problem = frame->problem;
    const mlc_regression_rows rows = problem->read(problem->source, first, count, scratch);
    return (mlc_frame_rows){
        .x = {rows.x, rows.x_stride, count, problem->columns},
        .y = {rows.y + frame->first_target, rows.y_stride, count, frame->targets},
        .weights = rows.weights,
        .in_place = rows.in_place};
}

void mlc_frame_roots(const mlc_frame *frame, const mlc_frame_rows *rows, double *roots) {
    const double root_scale = frame->root_scale;
    for (size_t i = 0; i < rows->x.rows; i++)
        roots[i] = rows->weights ? sqrt(rows->weights[i]) * root_scale : 1;
}

void mlc_frame_pack(const mlc_frame *frame, const mlc_frame_rows *rows, mlc_columns target,
                    double *roots) {
    const mlc_row_view y = rows->y;
    const double ones = frame->scale[0];
    mlc_frame_roots(frame, rows, roots);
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

double mlc_frame_penalty(const mlc_frame *frame, size_t column) {
    if (frame->scale[column] == 0)
        return 1;
    if (column == 0 || frame->problem->l2 == 0)
        return 0;
    const double scale = frame->scale[column] * frame->root_scale;
    return frame->problem->l2 * scale * scale;
}

/* Rows are summed in blocks of 32 or more. Errors need not cancel: columns of zeros and ones round
 * the same way block after block. */
double mlc_frame_rounding(const mlc_frame *frame) {
    return DBL_EPSILON * (32 + (double)frame->size + (double)frame->problem->rows / 32);
}

double mlc_offset_noise(double offset) {
    return 2 * DBL_EPSILON * offset;
}

double mlc_frame_noise(const mlc_frame *frame, size_t column, double length, double ones_length) {
    const double offset = fabs(frame->shift[column] * frame->scale[column]) * ones_length;
    return mlc_frame_rounding(frame) * length + mlc_offset_noise(offset);
}

/* ---- The survey ---- */

typedef struct {
    mlc_summary summary; /* each [width], without the ones */
    double weight;
    bool weighted;
    void *scratch;
} tally;

typedef struct {
    const mlc_frame *frame;
    size_t runs, spacing;
    tally *tallies;
} survey;

/* Adds rows to the summary of the columns that begin at `at`. The mean starts from the first row
 * and moves by differences, so it is exact for a constant column. */
static void summarize(const mlc_frame *frame, const tally *seen, size_t at, mlc_row_view rows,
                      const double *share) {
    const mlc_summary all = seen->summary;
    const mlc_summary summary = {all.mean + at, all.lowest + at, all.highest + at};
    if (seen->weight == 0)
        for (size_t j = 0; j < rows.columns; j++)
            summary.mean[j] = summary.lowest[j] = summary.highest[j] = rows.data[j];
    frame->loops->summarize(summary, rows, share);
}

static void survey_part(void *context, size_t part, size_t parts) {
    const survey *job = context;
    const mlc_frame *frame = job->frame;
    tally seen = job->tallies[part];
    const mlc_range runs = mlc_cut(job->runs, 1, part, parts);
    for (size_t run = runs.begin; run < runs.end; run++) {
        const size_t first = run * job->spacing;
        const size_t count = mlc_min(RUN_ROWS, frame->problem->rows - first);
        const mlc_frame_rows rows = mlc_frame_read(frame, first, count, seen.scratch);
        double share[RUN_ROWS], weight = seen.weight;
        for (size_t i = 0; i < count; i++)
            weight += share[i] = rows.weights ? rows.weights[i] : 1;
        for (size_t i = 0; i < count; i++)
            share[i] /= weight;
        summarize(frame, &seen, 1, rows.x, share);
        summarize(frame, &seen, frame->size, rows.y, share);
        seen.weight = weight;
        seen.weighted |= rows.weights != NULL;
    }
    job->tallies[part] = seen;
}

/* The other's mean and bounds count as three rows, the first with all of its weight. */
static void merge(const mlc_frame *frame, tally *all, const tally *other) {
    const double share[3] = {other->weight / (all->weight + other->weight)};
    summarize(frame, all, 0, (mlc_row_view){other->summary.mean, frame->width, 3, frame->width},
              share);
    all->weight += other->weight;
    all->weighted |= other->weighted;
}

/* Sets the frame from a summary, and says whether every column and target varied in it. */
static mlc_status settle(mlc_frame *frame, const tally *seen, bool *all_vary, mlc_error *error) {
    const mlc_regression *problem = frame->problem;
    if (!isfinite(seen->weight) || seen->weight == 0)
        return MLC_FAIL(error, MLC_ERROR_DATA, "the sum of the rows' weights is out of range");
    frame->root_scale = seen->weighted ? mlc_scale_for(sqrt(seen->weight)) : 1;
    const double ridge = sqrt(problem->l2) * frame->root_scale;
    frame->scale[0] = problem->intercept;
    frame->constant_columns = 0;
    *all_vary = true;
    for (size_t j = 1; j < frame->width; j++) {
        const double lowest = seen->summary.lowest[j], highest = seen->summary.highest[j];
        const double magnitude = fmax(-lowest, highest);
        const double spread = problem->intercept ? highest - lowest : magnitude;
        if (!isfinite(seen->summary.mean[j]) || !isfinite(spread))
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "%s %zu holds a value that is not finite, or too large to subtract",
                            j < frame->size ? "column" : "target",
                            j < frame->size ? j - 1 : frame->first_target + j - frame->size);
        frame->shift[j] = problem->intercept ? seen->summary.mean[j] : 0;
        *all_vary &= spread > 0;
        if (j >= frame->size) {
            frame->scale[j] = mlc_scale_for(spread > 0 ? spread : fmax(magnitude, 1));
        } else {
            frame->scale[j] = spread > 0 ? mlc_scale_for(fmax(spread, ridge)) : 0;
            frame->constant_columns += spread == 0;
        }
    }
    return MLC_OK;
}

static mlc_status survey_runs(mlc_frame *frame, size_t runs, size_t spacing, bool *all_vary,
                              mlc_error *error) {
    const size_t width = frame->width;
    const double work = (double)runs * RUN_ROWS * (double)width * WORK_PER_VALUE;
    const size_t parts = mlc_min(runs, mlc_frame_parts(frame, work, RUN_ROWS * width));
    mlc_arena arena = {0};
    survey job = {frame, runs, spacing, mlc_take(&arena, parts, sizeof(tally))};
    for (size_t part = 0; part < parts && !arena.failed; part++) {
        double *values = mlc_take_doubles(&arena, 3 * width);
        if (values)
            job.tallies[part] = (tally){.summary = {values, values + width, values + 2 * width},
                                        .scratch = mlc_frame_scratch(frame, &arena, RUN_ROWS)};
    }
    mlc_status status;
    if (arena.failed) {
        status = MLC_NO_ROOM_TO_SOLVE(error);
    } else {
        mlc_parallel(parts, survey_part, &job);
        for (size_t part = 1; part < parts; part++)
            merge(frame, job.tallies, &job.tallies[part]);
        status = settle(frame, job.tallies, all_vary, error);
    }
    mlc_arena_free(&arena);
    return status;
}

mlc_status mlc_frame_survey(mlc_frame *frame, bool sample, mlc_error *error) {
    const size_t rows = frame->problem->rows, runs = mlc_divide_up(rows, RUN_ROWS);
    bool all_vary = false;
    if (sample && runs > 2 * SAMPLE_RUNS)
        MLC_TRY(survey_runs(frame, SAMPLE_RUNS, rows / SAMPLE_RUNS, &all_vary, error));
    /* Only all of the rows can show that a column is constant. */
    if (all_vary || frame->saw_all_rows)
        return MLC_OK;
    frame->saw_all_rows = true;
    return survey_runs(frame, runs, RUN_ROWS, &all_vary, error);
}
