/* Learning and applying a run of transforms, a cache-sized chunk of rows at a time. */
#include "layers/pipeline.h"

#include "base/pool.h"
#include "kernels/loops.h"

MLC_DISPATCH_F64(mlc_transform_list, mlc_transform_list);

/* A chunk is about CHUNK_SIZE values, within these numbers of rows. PART_SIZE values repay a
 * thread. */
enum { CHUNK_SIZE = 4096, FEWEST_ROWS = 8, MOST_ROWS = 256, PART_SIZE = 1 << 17 };

const mlc_component *const *mlc_transform_types(void) {
    return mlc_transform_list_variants[mlc_isa()]->transforms;
}

const mlc_transform_type *mlc_standardize(void) {
    return (const mlc_transform_type *)mlc_component_find(mlc_transform_types(),
                                                          mlc_text_of("standardize"));
}

mlc_status mlc_pipeline_add(mlc_pipeline *pipeline, const mlc_transform_type *type,
                            const char *options, mlc_error *error) {
    mlc_options given;
    MLC_TRY(mlc_options_parse(&given, options, NULL, error));
    MLC_TRY(mlc_options_finish(&given, error));
    if (pipeline->count == MLC_MAX_TRANSFORMS)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "a model has at most %d transforms",
                        MLC_MAX_TRANSFORMS);
    size_t number = 1;
    for (size_t i = 0; i < pipeline->count; i++)
        number += pipeline->steps[i].type == type;
    mlc_transform *step = &pipeline->steps[pipeline->count++];
    *step = (mlc_transform){.type = type};
    mlc_format(step->name, sizeof step->name, "%s%zu", type->component.name, number);
    return MLC_OK;
}

mlc_status mlc_pipeline_plan(mlc_pipeline *pipeline, size_t columns, mlc_arena *arena,
                             mlc_error *error) {
    pipeline->columns = pipeline->width = columns;
    for (mlc_transform *step = pipeline->steps; step < pipeline->steps + pipeline->count; step++) {
        const size_t size = step->type->statistic_count * columns;
        const double *old = step->state;
        for (size_t t = 0; t < step->type->statistic_count; t++)
            mlc_format(step->tensor_names[t], MLC_TENSOR_NAME_SIZE, "%s.%s", step->name,
                       step->type->statistics[t].name);
        step->state = mlc_take(arena, size, sizeof *step->state);
        for (size_t i = 0; step->state && i < size; i++)
            step->state[i] = old ? old[i] : step->type->statistics[i / columns].initial;
    }
    return arena->failed ? MLC_OUT_OF_MEMORY(error, "the transforms") : MLC_OK;
}

bool mlc_pipeline_takes_missing(const mlc_pipeline *pipeline) {
    (void)pipeline;
    return false;
}

bool mlc_pipeline_is_learnt(const mlc_pipeline *pipeline) {
    for (size_t i = 0; i < pipeline->count; i++)
        if (!pipeline->steps[i].is_learnt)
            return false;
    return true;
}

static size_t chunk_rows(const mlc_pipeline *pipeline) {
    return mlc_clamp(CHUNK_SIZE / pipeline->columns, FEWEST_ROWS, MOST_ROWS);
}

size_t mlc_pipeline_scratch(const mlc_pipeline *pipeline) {
    return pipeline->count ? chunk_rows(pipeline) * pipeline->columns * sizeof(double) : 0;
}

/* Runs the first `count` steps. */
static void run(const mlc_pipeline *pipeline, size_t count, mlc_direction direction,
                mlc_table table) {
    const bool slope_only = direction == MLC_APPLY_GRADIENT || direction == MLC_INVERT_GRADIENT;
    const bool inverse = direction == MLC_INVERT || direction == MLC_INVERT_GRADIENT;
    for (size_t i = 0; i < count; i++) {
        const mlc_transform *step = &pipeline->steps[inverse == slope_only ? i : count - 1 - i];
        (inverse ? step->type->invert : step->type->apply)(step->state, table, slope_only);
    }
}

static void convert(mlc_block target, mlc_precision to, mlc_block source, mlc_precision from,
                    mlc_table size) {
    mlc_loops_for(to)->gather(target, &(mlc_gather){source.data, mlc_real_type(from),
                                                    (ptrdiff_t)source.stride, 1, NULL, size.rows,
                                                    size.columns});
}

static mlc_table chunk_at(const mlc_pipeline *pipeline, void *scratch, size_t left) {
    return (mlc_table){
        {scratch, pipeline->columns}, mlc_min(chunk_rows(pipeline), left), pipeline->columns};
}

bool mlc_pipeline_borrow(mlc_block *block, const mlc_pipeline *pipeline, const mlc_source *source,
                         mlc_picks picks, mlc_precision precision) {
    return !pipeline->count && mlc_source_borrow(block, source, picks, precision);
}

void mlc_pipeline_read(const mlc_pipeline *pipeline, mlc_direction direction, mlc_block target,
                       const mlc_source *source, mlc_picks picks, mlc_precision precision,
                       void *scratch) {
    if (!pipeline->count) {
        mlc_source_read(target, source, picks, precision);
        return;
    }
    for (size_t i = 0; i < picks.count; i += chunk_rows(pipeline)) {
        mlc_table chunk = chunk_at(pipeline, scratch, picks.count - i);
        if (precision == MLC_FLOAT64)
            chunk.values = mlc_block_from(target, i, precision);
        mlc_source_read(chunk.values, source, (mlc_picks){picks.index, picks.first + i, chunk.rows},
                        MLC_FLOAT64);
        run(pipeline, pipeline->count, direction, chunk);
        if (precision != MLC_FLOAT64)
            convert(mlc_block_from(target, i, precision), precision, chunk.values, MLC_FLOAT64,
                    chunk);
    }
}

void mlc_pipeline_write(const mlc_pipeline *pipeline, mlc_direction direction,
                        const mlc_array *array, size_t first, size_t count, mlc_block source,
                        mlc_precision precision, void *scratch) {
    if (!pipeline->count) {
        mlc_array_write(array, first, count, source, precision);
        return;
    }
    for (size_t i = 0; i < count; i += chunk_rows(pipeline)) {
        const mlc_table chunk = chunk_at(pipeline, scratch, count - i);
        convert(chunk.values, MLC_FLOAT64, mlc_block_from(source, i, precision), precision, chunk);
        run(pipeline, pipeline->count, direction, chunk);
        mlc_array_write(array, first + i, chunk.rows, chunk.values, MLC_FLOAT64);
    }
}

/* One step's pass over the rows. Each part has two summaries and a chunk in `memory`. */
typedef struct {
    const mlc_pipeline *pipeline;
    size_t step;
    const mlc_rows *rows;
    mlc_source source;
    double *memory;
    size_t summary_size, part_size;
} lesson;

static void summarize_part(void *context, size_t part, size_t parts) {
    const lesson *job = context;
    const mlc_pipeline *pipeline = job->pipeline;
    const mlc_transform_type *type = pipeline->steps[job->step].type;
    double *total = job->memory + part * job->part_size, *latest = total + job->summary_size;
    const mlc_range range = mlc_cut(job->rows->count, 1, part, parts);
    for (size_t i = range.begin; i < range.end; i += chunk_rows(pipeline)) {
        const mlc_table chunk = chunk_at(pipeline, latest + job->summary_size, range.end - i);
        const mlc_picks picks = mlc_rows_range(job->rows, i, chunk.rows);
        double weights[MOST_ROWS];
        for (size_t k = 0; k < chunk.rows; k++)
            weights[k] = mlc_rows_weight(job->rows, mlc_pick(picks, k));
        mlc_source_read(chunk.values, &job->source, picks, MLC_FLOAT64);
        run(pipeline, job->step, MLC_APPLY, chunk);
        type->summarize(latest, chunk, weights);
        type->merge(total, latest, chunk.columns);
    }
}

static mlc_status learn_step(mlc_pipeline *pipeline, size_t place, const mlc_rows *rows,
                             mlc_half which, size_t threads, mlc_error *error) {
    mlc_transform *step = &pipeline->steps[place];
    const size_t columns = pipeline->columns, size = step->type->statistic_count * columns;
    const size_t parts = mlc_clamp(rows->count * columns / PART_SIZE, 1, threads);
    lesson job = {.pipeline = pipeline,
                  .step = place,
                  .summary_size = mlc_round_up(1 + step->type->summary_width * columns, MLC_PAD)};
    job.part_size = 2 * job.summary_size + mlc_round_up(chunk_rows(pipeline) * columns, MLC_PAD);
    job.memory = mlc_allocate(parts * job.part_size, sizeof(double));
    if (!job.memory)
        return MLC_OUT_OF_MEMORY(error, step->name);
    for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);) {
        job.rows = chunk;
        job.source = mlc_rows_source(chunk, which);
        mlc_parallel(parts, summarize_part, &job);
    }
    for (size_t part = 1; part < parts; part++)
        step->type->merge(job.memory, job.memory + part * job.part_size, columns);
    step->type->conclude(step->state, job.memory, columns);
    mlc_free(job.memory);
    MLC_TRY(mlc_rows_status(rows, error));

    const size_t fault = mlc_loops_for(MLC_FLOAT64)->find_nonfinite(step->state, size);
    if (fault < size)
        return MLC_FAIL(error, MLC_ERROR_DATA, "%s: the %s of column %zu overflows", step->name,
                        step->type->statistics[fault / columns].name, fault % columns);
    step->is_learnt = true;
    return MLC_OK;
}

mlc_status mlc_pipeline_learn(mlc_pipeline *pipeline, const mlc_rows *rows, mlc_half which,
                              size_t threads, mlc_arena *arena, mlc_error *error) {
    (void)arena;
    for (size_t place = 0; place < pipeline->count; place++)
        if (!pipeline->steps[place].is_learnt)
            MLC_TRY(learn_step(pipeline, place, rows, which, threads, error));
    return MLC_OK;
}

mlc_status mlc_pipeline_survey(double **statistics, mlc_pipeline pipeline, const mlc_rows *rows,
                               mlc_half which, size_t threads, mlc_arena *arena, mlc_error *error) {
    mlc_transform *last = &pipeline.steps[pipeline.count++];
    *last = (mlc_transform){.type = mlc_standardize()};
    mlc_format(last->name, sizeof last->name, "%s", which == MLC_X ? "x" : "y");
    MLC_TRY(mlc_pipeline_plan(&pipeline, pipeline.columns, arena, error));
    *statistics = last->state;
    return mlc_pipeline_learn(&pipeline, rows, which, threads, arena, error);
}

mlc_status mlc_pipeline_unscale(const mlc_pipeline *pipeline, mlc_columns coefficients,
                                size_t count, mlc_error *error) {
    const size_t width = pipeline->width;
    double *origin = mlc_allocate(width, sizeof *origin);
    if (!origin)
        return MLC_OUT_OF_MEMORY(error, "the coefficients");
    run(pipeline, pipeline->count, MLC_APPLY, (mlc_table){{origin, width}, 1, width});
    for (size_t k = 0; k < count; k++)
        *mlc_entry(coefficients, 0, k) += mlc_dot(origin, mlc_entry(coefficients, 1, k), width);
    run(pipeline, pipeline->count, MLC_APPLY_GRADIENT,
        (mlc_table){{coefficients.data + 1, coefficients.stride}, count, width});
    mlc_free(origin);
    return MLC_OK;
}
