/* Surveys the rows for a frame: the mean and the bounds of each column. */
#include "models/least_squares/pass.h"

#include <math.h>

/* A sample is so many evenly spaced runs of rows. */
enum { RUN_ROWS = 16, SAMPLE_RUNS = 16 };

/* Sparse rows with more than one entry in so many places are quicker to treat as dense. */
enum { SPARSEST_AS_DENSE = 6 };

typedef struct {
    _Alignas(MLC_CACHE_LINE) mlc_summary summary; /* each [width], without the ones */
    double weight;
} tally;

/* What the entries of a sparse column come to, side by side for the cache's sake. */
typedef struct {
    double sum, lowest, highest;
    size_t count;
} entries;

typedef struct {
    const mlc_frame *frame;
    tally *tallies;
    entries *columns; /* for sparse rows, which one thread surveys */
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

static void count_entries(const survey *job, const mlc_frame_rows *rows) {
    const mlc_sparse x = rows->sparse;
    for (size_t i = 0; i < rows->count; i++) {
        const mlc_range row = mlc_sparse_row(&x, mlc_pick(rows->picks, i));
        const double weight = mlc_frame_weight(rows, i);
        for (size_t k = row.begin; k < row.end; k++) {
            entries *seen = &job->columns[mlc_sparse_column(&x, k)];
            const double value = mlc_sparse_value(&x, k);
            seen->sum += weight * value;
            seen->lowest = value < seen->lowest ? value : seen->lowest;
            seen->highest = value > seen->highest ? value : seen->highest;
            seen->count++;
        }
    }
}

static void survey_rows(void *context, size_t part, const mlc_frame_rows *rows) {
    const survey *job = context;
    const mlc_frame *frame = job->frame;
    tally *seen = &job->tallies[part];
    double share[RUN_ROWS], weight = seen->weight;
    for (size_t i = 0; i < rows->count; i++)
        weight += share[i] = mlc_frame_weight(rows, i);
    for (size_t i = 0; i < rows->count; i++)
        share[i] /= weight;
    if (frame->is_sparse)
        count_entries(job, rows);
    else
        summarize(frame, seen, 1, rows->x, share);
    summarize(frame, seen, frame->size, rows->y, share);
    seen->weight = weight;
}

/* The other's mean and bounds count as three rows, the first with all of its weight. */
static void merge(const mlc_frame *frame, tally *all, const tally *other) {
    if (other->weight == 0)
        return;
    const double share[3] = {other->weight / (all->weight + other->weight)};
    summarize(frame, all, 0, (mlc_row_view){other->summary.mean, frame->width, 3, frame->width},
              share);
    all->weight += other->weight;
}

static void add_zeros(mlc_frame *frame, const entries *columns, const tally *all) {
    const size_t rows = frame->problem->rows;
    for (size_t j = 1; j < frame->size; j++) {
        const entries seen = columns[j - 1];
        all->summary.mean[j] = seen.sum / all->weight;
        all->summary.lowest[j] = seen.count < rows && seen.lowest > 0 ? 0 : seen.lowest;
        all->summary.highest[j] = seen.count < rows && seen.highest < 0 ? 0 : seen.highest;
        frame->all_entries += frame->entries[j] = seen.count;
    }
    frame->is_sparse =
        SPARSEST_AS_DENSE * frame->all_entries < mlc_product(rows, frame->problem->columns);
}

/* Sets the frame from a summary, and says whether every column and target varied in it. */
static mlc_status settle(mlc_frame *frame, mlc_summary seen, bool *all_vary, mlc_error *error) {
    const mlc_regression *problem = frame->problem;
    const double ridge = sqrt(problem->l2) * frame->root_scale;
    frame->scale[0] = problem->intercept;
    frame->constant_columns = 0;
    *all_vary = true;
    for (size_t j = 1; j < frame->width; j++) {
        const double lowest = seen.lowest[j], highest = seen.highest[j];
        const double magnitude = fmax(-lowest, highest);
        const double spread = problem->intercept ? highest - lowest : magnitude;
        if (!isfinite(seen.mean[j]) || !isfinite(spread))
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "%s %zu holds a value that is not finite, or too large to subtract",
                            j < frame->size ? "column" : "target",
                            j < frame->size ? j - 1 : frame->first_target + j - frame->size);
        frame->shift[j] = problem->intercept ? seen.mean[j] : 0;
        if (j >= frame->size) {
            *all_vary &= spread > 0;
            frame->scale[j] = mlc_scale_for(spread > 0 ? spread : fmax(magnitude, 1));
        } else {
            const bool is_constant =
                mlc_is_mere_rounding(spread, mlc_rounded_at(problem->origins, j - 1, magnitude));
            frame->scale[j] = is_constant ? 0 : mlc_scale_for(fmax(spread, ridge));
            frame->constant_columns += is_constant;
            *all_vary &= !is_constant;
        }
    }
    return MLC_OK;
}

static mlc_status survey_in(mlc_arena *arena, mlc_frame *frame, const mlc_rows *source,
                            bool *all_vary, mlc_error *error) {
    const size_t width = frame->width, columns = frame->problem->columns;
    const bool alone = frame->is_sparse || source != frame->problem->source;
    mlc_pass pass = mlc_pass_plan(frame, RUN_ROWS, alone ? 0 : (double)width * MLC_WORK_PER_VALUE,
                                  3 * width, arena);
    pass.source = source;
    survey job = {frame, mlc_take(arena, pass.parts, sizeof(tally)),
                  frame->is_sparse ? mlc_take(arena, columns, sizeof(entries)) : NULL};
    for (size_t part = 0; part < pass.parts && !arena->failed; part++) {
        double *values = mlc_take_doubles(arena, 3 * width);
        if (values)
            job.tallies[part].summary = (mlc_summary){values, values + width, values + 2 * width};
    }
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    for (size_t j = 0; job.columns && j < columns; j++)
        job.columns[j] = (entries){.lowest = INFINITY, .highest = -INFINITY};

    MLC_TRY(mlc_pass_run(&pass, survey_rows, &job, error));
    for (size_t part = 1; part < pass.parts; part++)
        merge(frame, job.tallies, &job.tallies[part]);
    if (job.columns)
        add_zeros(frame, job.columns, job.tallies);
    return settle(frame, job.tallies->summary, all_vary, error);
}

static mlc_status survey_of(mlc_frame *frame, const mlc_rows *source, bool *all_vary,
                            mlc_error *error) {
    mlc_arena arena = {0};
    const mlc_status status = survey_in(&arena, frame, source, all_vary, error);
    mlc_arena_free(&arena);
    return status;
}

mlc_status mlc_frame_survey(mlc_frame *frame, bool sample, mlc_error *error) {
    const mlc_rows *all = frame->problem->source;
    size_t index[SAMPLE_RUNS * RUN_ROWS];
    bool all_vary = false;
    if (frame->saw_all_rows)
        return MLC_OK;
    if (sample && !all->stream && !frame->is_sparse && all->count > 2 * SAMPLE_RUNS * RUN_ROWS) {
        mlc_rows some = *all;
        some.index = index;
        some.count = SAMPLE_RUNS * RUN_ROWS;
        for (size_t i = 0; i < some.count; i++)
            index[i] = mlc_rows_at(all, i / RUN_ROWS * (all->count / SAMPLE_RUNS) + i % RUN_ROWS);
        MLC_TRY(survey_of(frame, &some, &all_vary, error));
    }
    /* Only all of the rows can show that a column is constant. */
    if (all_vary)
        return MLC_OK;
    frame->saw_all_rows = true;
    return survey_of(frame, all, &all_vary, error);
}
