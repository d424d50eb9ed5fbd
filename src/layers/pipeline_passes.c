/* Threaded passes over all rows: to teach the transforms, and to write out what they make. */
#include "base/pool.h"
#include "layers/pipeline_inside.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* PART_SIZE values repay a thread. A step may copy half as many bytes as x has: always SMALL_ROOM,
 * and no more than STREAM_ROOM of a stream, which may be larger than memory. */
enum { PART_SIZE = 1 << 16, SMALL_ROOM = 1 << 18, STREAM_ROOM = 1 << 27 };

typedef struct {
    mlc_teaching teaching; /* first, so that mlc_teaching_pass can find the rest */
    mlc_route route;
    const mlc_rows *rows;
    mlc_half which;
    bool checks;             /* that what comes out... */
    mlc_precision precision; /* ...is not infinite in this */
    const mlc_array *output; /* unless NULL, [rows][width] for what comes out... */
    mlc_block end;           /* ...which can go straight here, if this has data */
} course;

static course course_through(const mlc_pipeline *pipeline, size_t count, const mlc_rows *rows,
                             mlc_half which, size_t threads) {
    const mlc_route route = mlc_route_through(pipeline, count);
    const size_t lines = mlc_product(rows->count, mlc_max(pipeline->positions, 1));
    const size_t work = mlc_product(lines, route.size / route.rows);
    return (course){.teaching = {.rows = lines,
                                 .parts = mlc_clamp(work / PART_SIZE, 1, threads),
                                 .is_weighted = rows->weights || rows->stream,
                                 .room = mlc_clamp(mlc_rows_bytes(rows) / 2, SMALL_ROOM,
                                                   rows->stream ? STREAM_ROOM : SIZE_MAX)},
                    .route = route,
                    .rows = rows,
                    .which = which,
                    .precision = MLC_FLOAT64};
}

/* ---- One pass ---- */

typedef struct {
    const course *course;
    mlc_excerpt_visitor visit; /* or NULL */
    void *context;
    double *scratch; /* three buffers for each part */

    const mlc_rows *chunk;          /* of the stream, or all rows */
    size_t faults[MLC_MAX_THREADS]; /* row * width + column, or SIZE_MAX */
} pass;

/* The place of the first value that overflows, or SIZE_MAX. */
static size_t find_overflow(mlc_table table, mlc_precision precision, void *spare) {
    const void *values = table.values.data;
    if (precision != MLC_FLOAT64 || table.values.stride != table.columns) {
        mlc_block_convert((mlc_block){spare, table.columns}, precision, table.values, MLC_FLOAT64,
                          table.rows, table.columns);
        values = spare;
    }
    const size_t size = table.rows * table.columns;
    const size_t place = mlc_loops_for(precision)->find_infinite(values, size);
    return place < size ? place : SIZE_MAX;
}

static void visit_part(void *context, size_t part, size_t parts) {
    pass *job = context;
    const course *plan = job->course;
    const mlc_route *route = &plan->route;
    const mlc_source source = mlc_rows_source(job->chunk, plan->which);
    const mlc_range range = mlc_cut(job->chunk->count, 1, part, parts);
    double *scratch = job->scratch + part * 3 * route->size, weights[MLC_MOST_CHUNK_ROWS];
    job->faults[part] = SIZE_MAX;
    for (size_t k = 0; k < route->rows; k++)
        weights[k] = 1;
    const mlc_picks picks = mlc_rows_range(job->chunk, range.begin, range.end - range.begin);
    const size_t width = mlc_pipeline_width_at(route->pipeline, route->count);
    const size_t spread = !route->by_position; /* the rows from one line to the next */
    for (mlc_piece piece = {0}; mlc_route_next(route, &source, picks, &piece);) {
        const mlc_block end =
            plan->end.data ? mlc_block_from(plan->end, range.begin + piece.first, MLC_FLOAT64)
                           : plan->end;
        const mlc_table table = mlc_route_follow(route, end, &source, &piece, scratch);
        const size_t place = plan->checks
                                 ? find_overflow(table, plan->precision, scratch + 2 * route->size)
                                 : SIZE_MAX;
        if (place != SIZE_MAX) {
            job->faults[part] =
                mlc_pick(piece.picks, place / width * spread) * width + place % width;
            return;
        }
        for (size_t k = 0; job->chunk->weights && k < piece.lines; k++)
            weights[k] = mlc_rows_weight(job->chunk, mlc_pick(piece.picks, k * spread));
        if (job->visit)
            job->visit(job->context, &(mlc_excerpt){table, weights, part});
        if (plan->output && !end.data)
            mlc_piece_write(route, &piece, plan->output, range.begin, table);
    }
}

static mlc_status report_overflow(const pass *job, size_t fault, mlc_error *error) {
    const mlc_route *route = &job->course->route;
    const size_t width = mlc_pipeline_width_at(route->pipeline, route->count);
    return MLC_FAIL(error, MLC_ERROR_DATA, "row %zu%s overflows %s, in column %zu of %s%s",
                    fault / width, job->course->rows->stream ? " of a chunk" : "",
                    job->course->precision == MLC_FLOAT32 ? "float32" : "float64", fault % width,
                    route->count ? "what comes out of " : "x",
                    route->count ? route->pipeline->steps[route->count - 1].name : "");
}

static mlc_status visit_chunks(pass *job, mlc_error *error) {
    const mlc_rows *rows = job->course->rows;
    const size_t parts = job->course->teaching.parts;
    for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);) {
        job->chunk = job->course->which == MLC_Y ? mlc_rows_of_targets(chunk) : chunk;
        mlc_parallel(parts, visit_part, job);
        for (size_t part = 0; part < parts; part++)
            if (job->faults[part] != SIZE_MAX)
                return report_overflow(job, job->faults[part], error);
    }
    return mlc_rows_status(rows, error);
}

mlc_status mlc_teaching_pass(const mlc_teaching *teaching, mlc_excerpt_visitor visit, void *context,
                             mlc_error *error) {
    pass job = {.course = (const course *)teaching, .visit = visit, .context = context};
    job.scratch = mlc_allocate(teaching->parts * 3 * job.course->route.size, sizeof(double));
    if (!job.scratch)
        return MLC_OUT_OF_MEMORY(error, "the transforms");
    const mlc_status status = visit_chunks(&job, error);
    mlc_free(job.scratch);
    return status;
}

/* ---- Learning ---- */

static mlc_status check_tensors(const mlc_transform *step, mlc_error *error) {
    for (size_t t = 0; t < step->type->statistic_count; t++)
        for (size_t j = 0; j < step->tensors[t].length; j++)
            if (!isfinite(step->tensors[t].values[j]))
                return MLC_FAIL(error, MLC_ERROR_DATA, "the %s of column %zu overflows",
                                step->type->statistics[t].name, j);
    return MLC_OK;
}

static mlc_status teach(mlc_transform *step, course *plan, mlc_arena *arena, mlc_error *error) {
    mlc_arena temporary = {0};
    plan->teaching.lasting = arena;
    plan->teaching.temporary = &temporary;
    mlc_status status = step->type->learn(step, &plan->teaching, error);
    mlc_arena_free(&temporary);
    if (!status)
        status = check_tensors(step, error);
    step->is_learnt = !status;
    return mlc_error_at(status, error, "%s", step->name);
}

typedef struct {
    const mlc_transform *step;
    double limit;
    bool doubts[MLC_MAX_THREADS];
} screening;

/* The sum of the magnitudes stands in for the largest. */
static void screen(void *context, const mlc_excerpt *excerpt) {
    screening *job = context;
    const mlc_table table = excerpt->table;
    const size_t run = table.values.stride == table.columns ? table.rows : 1;
    double sum = 0;
    for (size_t i = 0; i < table.rows; i += run)
        sum += mlc_loops_for(MLC_FLOAT64)
                   ->sum_magnitudes(mlc_table_row(table, i), run * table.columns);
    if (!(job->step->type->largest_result(job->step, sum) <= job->limit))
        job->doubts[excerpt->part] = true;
}

/* The last step is run only if its inputs leave a doubt. */
mlc_status mlc_pipeline_check(const mlc_pipeline *pipeline, const mlc_rows *rows, mlc_half which,
                              size_t threads, mlc_error *error) {
    if (!pipeline->count)
        return MLC_OK;
    screening job = {.step = &pipeline->steps[pipeline->count - 1],
                     .limit = (pipeline->feeds_float32 ? FLT_MAX : DBL_MAX) / 2};
    if (job.step->type->largest_result) {
        const course before = course_through(pipeline, pipeline->count - 1, rows, which, threads);
        MLC_TRY(mlc_teaching_pass(&before.teaching, screen, &job, error));
        if (!memchr(job.doubts, true, sizeof job.doubts))
            return MLC_OK;
    }
    course plan = course_through(pipeline, pipeline->count, rows, which, threads);
    plan.checks = true;
    plan.precision = pipeline->feeds_float32 ? MLC_FLOAT32 : MLC_FLOAT64;
    return mlc_teaching_pass(&plan.teaching, NULL, NULL, error);
}

/* What is known of the values that have been through some steps. */
typedef enum { UNBOUNDED, FINITE, SMALL } bound;

mlc_status mlc_pipeline_learn(mlc_pipeline *pipeline, const mlc_rows *rows, mlc_half which,
                              size_t threads, mlc_arena *arena, mlc_error *error) {
    bound values = FINITE;
    for (size_t place = 0; place < pipeline->count; place++) {
        mlc_transform *step = &pipeline->steps[place];
        const bool learns = step->type->learn && !step->is_learnt, had_width = step->width;
        if (learns) {
            course plan = course_through(pipeline, place, rows, which, threads);
            plan.checks = values == UNBOUNDED;
            MLC_TRY(teach(step, &plan, arena, error));
        }
        if (!had_width)
            MLC_TRY(mlc_pipeline_plan_from(pipeline, place + 1, arena, error));
        if (step->type->can_overflow)
            values = learns && step->type->tames ? SMALL : UNBOUNDED;
        else if (values == SMALL && step->type->fills_missing)
            values = FINITE;
    }
    if (values >= (pipeline->feeds_float32 ? SMALL : FINITE))
        return MLC_OK;
    return mlc_pipeline_check(pipeline, rows, which, threads, error);
}

mlc_status mlc_pipeline_survey(double **statistics, mlc_pipeline pipeline, const mlc_rows *rows,
                               mlc_half which, size_t threads, mlc_arena *arena, mlc_error *error) {
    const size_t width = pipeline.width;
    double *means = *statistics = mlc_take_doubles(arena, 2 * width);
    if (!means)
        return MLC_OUT_OF_MEMORY(error, "the statistics of the columns");
    mlc_transform step = {.type = mlc_standardize(),
                          .name = {which == MLC_X ? 'x' : 'y'},
                          .columns = width,
                          .tensors = {{.values = means, width}, {.values = means + width, width}}};
    course plan = course_through(&pipeline, pipeline.count, rows, which, threads);
    return teach(&step, &plan, arena, error);
}

/* ---- Writing out ---- */

mlc_status mlc_pipeline_apply(const mlc_pipeline *pipeline, mlc_array output, const mlc_rows *rows,
                              size_t threads, mlc_error *error) {
    course plan = course_through(pipeline, pipeline->count, rows, MLC_X, threads);
    plan.checks = true;
    plan.precision = output.type == MLC_F32 ? MLC_FLOAT32 : MLC_FLOAT64;
    plan.output = &output;
    if (pipeline->count && !pipeline->positions)
        mlc_array_borrow(&plan.end, &output, (mlc_picks){NULL, 0, rows->count}, MLC_FLOAT64);
    return mlc_teaching_pass(&plan.teaching, NULL, NULL, error);
}
