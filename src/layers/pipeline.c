/* Planning a run of transforms, and taking rows through it, a cache-sized chunk at a time. */
#include "layers/pipeline_inside.h"

MLC_DISPATCH_F64(mlc_transform_list, mlc_transform_list);

const mlc_component *const *mlc_transform_types(void) {
    return mlc_transform_list_variants[mlc_isa()]->transforms;
}

const mlc_transform_type *mlc_standardize(void) {
    return (const mlc_transform_type *)mlc_component_find(mlc_transform_types(),
                                                          mlc_text_of("standardize"));
}

/* ---- Describing and planning ---- */

mlc_status mlc_pipeline_add(mlc_pipeline *pipeline, const mlc_transform_type *type,
                            const char *options, mlc_error *error) {
    mlc_transform step = {.type = type};
    mlc_options given;
    MLC_TRY(mlc_options_parse(&given, options, NULL, error));
    MLC_TRY(type->configure
                ? type->configure(&step, &given, error)
                : mlc_options_read(&given, type->component.options, &step.settings, error));
    MLC_TRY(mlc_options_finish(&given, error));
    if (pipeline->count == MLC_MAX_TRANSFORMS)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "a model has at most %d transforms",
                        MLC_MAX_TRANSFORMS);
    size_t number = 1;
    for (size_t i = 0; i < pipeline->count; i++)
        number += pipeline->steps[i].type == type;
    mlc_format(step.name, sizeof step.name, "%s%zu", type->component.name, number);
    pipeline->steps[pipeline->count++] = step;
    return MLC_OK;
}

static mlc_status plan_width(mlc_transform *step, size_t columns, mlc_error *error) {
    step->columns = columns;
    if (step->type->plan)
        return mlc_error_at(step->type->plan(step, error), error, "%s", step->name);
    step->width = columns;
    return MLC_OK;
}

mlc_status mlc_transform_restore(mlc_transform *step, size_t columns, mlc_error *error) {
    MLC_TRY(plan_width(step, columns, error));
    if (step->type->restore)
        return mlc_error_at(step->type->restore(step, error), error, "%s", step->name);
    for (size_t t = 0; t < step->type->statistic_count; t++)
        if (step->tensors[t].length != columns)
            return MLC_FAIL(error, MLC_ERROR_FILE, "tensor %s has %zu values for %zu columns",
                            step->tensors[t].name, step->tensors[t].length, columns);
    return MLC_OK;
}

static mlc_status plan_step(mlc_transform *step, size_t columns, mlc_arena *arena,
                            mlc_error *error) {
    const mlc_transform_type *type = step->type;
    MLC_TRY(plan_width(step, columns, error));
    for (size_t t = 0; t < type->statistic_count; t++) {
        const double *old = step->tensors[t].values;
        const size_t length = step->tensors[t].length = old ? step->tensors[t].length : columns;
        double *values = step->tensors[t].values = mlc_take_doubles(arena, length);
        if (!values)
            return MLC_OUT_OF_MEMORY(error, "the transforms");
        for (size_t i = 0; i < length; i++)
            values[i] = old ? old[i] : step->is_learnt ? step->preset : type->statistics[t].initial;
        if (!old)
            mlc_format(step->tensors[t].name, MLC_TENSOR_NAME_SIZE, "%s.%s", step->name,
                       type->statistics[t].name);
    }
    return MLC_OK;
}

mlc_status mlc_pipeline_plan_from(mlc_pipeline *pipeline, size_t place, mlc_arena *arena,
                                  mlc_error *error) {
    size_t width = mlc_pipeline_width_at(pipeline, place);
    for (; place < pipeline->count && width; width = pipeline->steps[place++].width)
        MLC_TRY(plan_step(&pipeline->steps[place], width, arena, error));
    pipeline->width = width;
    return MLC_OK;
}

mlc_status mlc_pipeline_plan(mlc_pipeline *pipeline, size_t columns, mlc_arena *arena,
                             mlc_error *error) {
    pipeline->columns = columns;
    return mlc_pipeline_plan_from(pipeline, 0, arena, error);
}

bool mlc_pipeline_takes_missing(const mlc_pipeline *pipeline) {
    for (size_t i = 0; i < pipeline->count; i++)
        if (pipeline->steps[i].type->fills_missing)
            return true;
    return false;
}

bool mlc_pipeline_is_learnt(const mlc_pipeline *pipeline) {
    for (size_t i = 0; i < pipeline->count; i++)
        if (pipeline->steps[i].type->learn && !pipeline->steps[i].is_learnt)
            return false;
    return true;
}

/* ---- Chunks ---- */

/* A chunk is about CHUNK_SIZE values, but has FEWEST_ROWS unless those would pass LARGEST_CHUNK. */
enum { CHUNK_SIZE = 4096, FEWEST_ROWS = 8, LARGEST_CHUNK = 1 << 20 };

mlc_route mlc_route_through(const mlc_pipeline *pipeline, size_t count) {
    mlc_route route = {.pipeline = pipeline, .count = count};
    size_t widest = pipeline->columns;
    for (size_t i = 0; i < count; i++) {
        widest = mlc_max(widest, pipeline->steps[i].width);
        route.settled = pipeline->steps[i].type->plan ? i + 1 : route.settled;
    }
    route.rows = mlc_clamp(CHUNK_SIZE / widest, mlc_clamp(LARGEST_CHUNK / widest, 1, FEWEST_ROWS),
                           MLC_MOST_CHUNK_ROWS);
    route.size = mlc_round_up(route.rows * widest, MLC_PAD);
    return route;
}

/* A table in whichever of the two buffers in `scratch` does not hold `other`. */
static mlc_table beside(mlc_table other, size_t columns, const mlc_route *route, double *scratch) {
    double *values = other.values.data == scratch ? scratch + route->size : scratch;
    return (mlc_table){{values, columns}, other.rows, columns};
}

/* Where the rows go once they have been through `done` steps. */
static mlc_table stop_after(size_t done, mlc_table last, const mlc_route *route, mlc_block end,
                            double *scratch) {
    const size_t width = mlc_pipeline_width_at(route->pipeline, done);
    return end.data && done >= route->settled ? (mlc_table){end, last.rows, width}
                                              : beside(last, width, route, scratch);
}

mlc_table mlc_route_follow(const mlc_route *route, mlc_block end, const mlc_source *source,
                           mlc_picks picks, double *scratch) {
    mlc_table table = {.rows = picks.count, .columns = route->pipeline->columns};
    if (!mlc_source_borrow(&table.values, source, picks, MLC_FLOAT64)) {
        table = stop_after(0, table, route, end, scratch);
        mlc_source_read(table.values, source, picks, MLC_FLOAT64);
    }
    for (size_t i = 0; i < route->count; i++) {
        const mlc_transform *step = &route->pipeline->steps[i];
        const mlc_table result = stop_after(i + 1, table, route, end, scratch);
        step->type->apply(step, result, table);
        table = result;
    }
    return table;
}

/* ---- Reading and writing ---- */

size_t mlc_pipeline_scratch(const mlc_pipeline *pipeline) {
    return pipeline->count ? 2 * mlc_route_through(pipeline, pipeline->count).size * sizeof(double)
                           : 0;
}

bool mlc_pipeline_borrow(mlc_block *block, const mlc_pipeline *pipeline, const mlc_source *source,
                         mlc_picks picks, mlc_precision precision) {
    return !pipeline->count && mlc_source_borrow(block, source, picks, precision);
}

/* Slopes are applied column by column, so their order does not matter. */
static void invert(const mlc_route *route, mlc_direction direction, mlc_table table) {
    for (size_t i = route->count; i-- > route->settled;) {
        const mlc_transform *step = &route->pipeline->steps[i];
        if (step->type->invert)
            step->type->invert(step, table, direction == MLC_INVERT_GRADIENT);
    }
}

static mlc_table read_inverted(const mlc_route *route, mlc_direction direction, mlc_block end,
                               const mlc_source *source, mlc_picks picks, double *scratch) {
    const mlc_table table =
        stop_after(route->count, (mlc_table){.rows = picks.count}, route, end, scratch);
    mlc_source_read(table.values, source, picks, MLC_FLOAT64);
    invert(route, direction, table);
    return table;
}

void mlc_pipeline_read(const mlc_pipeline *pipeline, mlc_direction direction, mlc_block target,
                       const mlc_source *source, mlc_picks picks, mlc_precision precision,
                       void *scratch) {
    if (!pipeline->count) {
        mlc_source_read(target, source, picks, precision);
        return;
    }
    const mlc_route route = mlc_route_through(pipeline, pipeline->count);
    for (size_t i = 0; i < picks.count; i += route.rows) {
        const mlc_picks some = {picks.index, picks.first + i, mlc_min(route.rows, picks.count - i)};
        const mlc_block rows = mlc_block_from(target, i, precision);
        const mlc_block end = precision == MLC_FLOAT64 ? rows : (mlc_block){0};
        const mlc_table table = direction == MLC_APPLY
                                    ? mlc_route_follow(&route, end, source, some, scratch)
                                    : read_inverted(&route, direction, end, source, some, scratch);
        if (!end.data)
            mlc_block_convert(rows, precision, table.values, MLC_FLOAT64, table.rows,
                              table.columns);
    }
}

void mlc_pipeline_write(const mlc_pipeline *pipeline, mlc_direction direction,
                        const mlc_array *array, size_t first, size_t count, mlc_block source,
                        mlc_precision precision, void *scratch) {
    if (!pipeline->count) {
        mlc_array_write(array, first, count, source, precision);
        return;
    }
    const mlc_route route = mlc_route_through(pipeline, pipeline->count);
    for (size_t i = 0; i < count; i += route.rows) {
        const mlc_table table = {
            {scratch, pipeline->width}, mlc_min(route.rows, count - i), pipeline->width};
        mlc_block_convert(table.values, MLC_FLOAT64, mlc_block_from(source, i, precision),
                          precision, table.rows, table.columns);
        invert(&route, direction, table);
        mlc_array_write(array, first + i, table.rows, table.values, MLC_FLOAT64);
    }
}

/* ---- Gradients ---- */

/* Each step's inputs and outputs are made again, in `scratch`. The gradient lies in `spare`. */
static mlc_table pull_back_chunk(mlc_route route, mlc_table gradient, const mlc_source *source,
                                 mlc_picks picks, double *scratch, double *spare) {
    while (route.count--) {
        const mlc_transform *step = &route.pipeline->steps[route.count];
        const mlc_table inputs = mlc_route_follow(&route, (mlc_block){0}, source, picks, scratch);
        const mlc_table outputs = beside(inputs, step->width, &route, scratch);
        const mlc_table earlier = beside(gradient, step->columns, &route, spare);
        step->type->apply(step, outputs, inputs);
        step->type->pull_back(step, earlier, gradient, inputs, outputs);
        gradient = earlier;
    }
    return gradient;
}

void mlc_pipeline_pull_back(const mlc_pipeline *pipeline, const mlc_array *array,
                            const mlc_source *inputs, mlc_picks picks, mlc_block gradient,
                            mlc_precision precision, void *scratch) {
    if (!pipeline->count) {
        mlc_array_write(array, picks.first, picks.count, gradient, precision);
        return;
    }
    const mlc_route route = mlc_route_through(pipeline, pipeline->count);
    double *spare = (double *)scratch + 2 * route.size;
    for (size_t i = 0; i < picks.count; i += route.rows) {
        const mlc_picks some = {picks.index, picks.first + i, mlc_min(route.rows, picks.count - i)};
        mlc_table table = {{spare, pipeline->width}, some.count, pipeline->width};
        mlc_block_convert(table.values, MLC_FLOAT64, mlc_block_from(gradient, i, precision),
                          precision, table.rows, table.columns);
        table = pull_back_chunk(route, table, inputs, some, scratch, spare);
        mlc_array_write(array, some.first, table.rows, table.values, MLC_FLOAT64);
    }
}
