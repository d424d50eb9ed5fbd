/* Planning a run of transforms, and taking rows through it, a cache-sized piece at a time. */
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
    pipeline->width = mlc_product(width, mlc_max(pipeline->positions, 1));
    if (pipeline->width > MLC_MAX_WIDTH)
        return MLC_FAIL(error, MLC_ERROR_MEMORY,
                        "the transforms make %zu values of a row; the limit is %d", pipeline->width,
                        MLC_MAX_WIDTH);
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

/* ---- Pieces ---- */

/* A piece is about CHUNK_SIZE values, but has FEWEST_ROWS unless those would pass LARGEST_CHUNK. */
enum { CHUNK_SIZE = 4096, FEWEST_ROWS = 8, LARGEST_CHUNK = 1 << 20 };

mlc_route mlc_route_through(const mlc_pipeline *pipeline, size_t count) {
    mlc_route route = {.pipeline = pipeline,
                       .count = count,
                       .by_position = pipeline->positions,
                       .channels = mlc_pipeline_channels(pipeline)};
    size_t widest = route.channels;
    for (size_t i = 0; i < count; i++) {
        widest = mlc_max(widest, pipeline->steps[i].width);
        route.settled = pipeline->steps[i].type->plan ? i + 1 : route.settled;
    }
    route.rows = mlc_clamp(CHUNK_SIZE / widest, mlc_clamp(LARGEST_CHUNK / widest, 1, FEWEST_ROWS),
                           MLC_MOST_CHUNK_ROWS);
    route.size = mlc_round_up(route.rows * widest, MLC_PAD);
    return route;
}

bool mlc_route_next(const mlc_route *route, const mlc_source *source, mlc_picks picks,
                    mlc_piece *piece) {
    piece->first += piece->ends_row ? piece->picks.count : 0;
    piece->position = piece->ends_row ? 0 : piece->position + piece->lines;
    if (piece->first == picks.count)
        return false;
    const size_t left =
        route->by_position
            ? mlc_source_size(source, mlc_pick(picks, piece->first)) / route->channels -
                  piece->position
            : picks.count - piece->first;
    piece->lines = mlc_min(route->rows, left);
    piece->picks =
        (mlc_picks){picks.index, picks.first + piece->first, route->by_position ? 1 : piece->lines};
    piece->ends_row = !route->by_position || piece->lines == left;
    return true;
}

static mlc_range columns_of(const mlc_piece *piece, size_t width) {
    return (mlc_range){piece->position * width, (piece->position + piece->lines) * width};
}

/* Its place in a block of the caller's rows, for lines of `width` reals. */
static mlc_block within(const mlc_route *route, const mlc_piece *piece, mlc_block rows,
                        size_t width, mlc_precision precision) {
    rows = mlc_block_from(rows, piece->first, precision);
    return route->by_position
               ? mlc_block_from((mlc_block){rows.data, width}, piece->position, precision)
               : rows;
}

void mlc_piece_write(const mlc_route *route, const mlc_piece *piece, const mlc_array *array,
                     size_t first, mlc_table table) {
    const size_t row = first + piece->first;
    if (!route->by_position) {
        mlc_array_write(array, row, table.rows, table.values, MLC_FLOAT64);
        return;
    }
    const mlc_range columns = columns_of(piece, table.columns);
    mlc_array_write_part(array, row, columns, table.values.data);
    if (piece->ends_row)
        mlc_array_write_part(array, row, (mlc_range){columns.end, mlc_array_row_size(array)}, NULL);
}

static void read_piece(const mlc_route *route, const mlc_piece *piece, mlc_table table,
                       const mlc_source *source) {
    if (route->by_position)
        mlc_source_read_part(table.values.data, source, mlc_pick(piece->picks, 0),
                             columns_of(piece, table.columns), MLC_FLOAT64);
    else
        mlc_source_read(table.values, source, piece->picks, MLC_FLOAT64);
}

/* Lines that lie end to end are converted as one run, however narrow they are. */
static void convert(mlc_block target, mlc_precision to, mlc_block source, mlc_precision from,
                    mlc_table like) {
    const bool is_one_run = target.stride == like.columns && source.stride == like.columns;
    if (is_one_run)
        target.stride = source.stride = like.rows * like.columns;
    mlc_block_convert(target, to, source, from, is_one_run ? 1 : like.rows,
                      is_one_run ? target.stride : like.columns);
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
                           const mlc_piece *piece, double *scratch) {
    mlc_table table = {.rows = piece->lines, .columns = route->channels};
    if (route->by_position ||
        !mlc_source_borrow(&table.values, source, piece->picks, MLC_FLOAT64)) {
        table = stop_after(0, table, route, end, scratch);
        read_piece(route, piece, table, source);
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
    return pipeline->count || pipeline->positions
               ? 2 * mlc_route_through(pipeline, pipeline->count).size * sizeof(double)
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
                               const mlc_source *source, const mlc_piece *piece, double *scratch) {
    const mlc_table table =
        stop_after(route->count, (mlc_table){.rows = piece->lines}, route, end, scratch);
    read_piece(route, piece, table, source);
    invert(route, direction, table);
    return table;
}

/* All the steps. Rows that go backward through them are as wide as those that come out. */
static mlc_route route_for(const mlc_pipeline *pipeline, mlc_direction direction) {
    mlc_route route = mlc_route_through(pipeline, pipeline->count);
    if (direction != MLC_APPLY)
        route.channels = mlc_pipeline_width_at(pipeline, pipeline->count);
    return route;
}

void mlc_pipeline_read(const mlc_pipeline *pipeline, mlc_direction direction, mlc_block target,
                       const mlc_source *source, mlc_picks picks, mlc_precision precision,
                       void *scratch) {
    if (!pipeline->count) {
        mlc_source_read(target, source, picks, precision);
        return;
    }
    const mlc_route route = route_for(pipeline, direction);
    const size_t width = mlc_pipeline_width_at(pipeline, pipeline->count);
    for (mlc_piece piece = {0}; mlc_route_next(&route, source, picks, &piece);) {
        const mlc_block lines = within(&route, &piece, target, width, precision);
        const mlc_block end = precision == MLC_FLOAT64 ? lines : (mlc_block){0};
        const mlc_table table =
            direction == MLC_APPLY ? mlc_route_follow(&route, end, source, &piece, scratch)
                                   : read_inverted(&route, direction, end, source, &piece, scratch);
        if (!end.data)
            convert(lines, precision, table.values, MLC_FLOAT64, table);
    }
}

/* A piece of rows that have been through all the steps, in `room`. */
static mlc_table table_of(const mlc_route *route, const mlc_piece *piece, mlc_block rows,
                          mlc_precision precision, double *room) {
    const size_t width = mlc_pipeline_width_at(route->pipeline, route->count);
    const mlc_table table = {{room, width}, piece->lines, width};
    convert(table.values, MLC_FLOAT64, within(route, piece, rows, width, precision), precision,
            table);
    return table;
}

void mlc_pipeline_write(const mlc_pipeline *pipeline, mlc_direction direction,
                        const mlc_array *array, size_t first, size_t count, mlc_block source,
                        mlc_precision precision, void *scratch) {
    if (!pipeline->count) {
        mlc_array_write(array, first, count, source, precision);
        return;
    }
    mlc_route route = route_for(pipeline, direction);
    const mlc_source form = mlc_dense_source(array);
    route.by_position &= form.columns > route.channels;
    for (mlc_piece piece = {0};
         mlc_route_next(&route, &form, (mlc_picks){NULL, first, count}, &piece);) {
        const mlc_table table = table_of(&route, &piece, source, precision, scratch);
        invert(&route, direction, table);
        mlc_piece_write(&route, &piece, array, first, table);
    }
}

/* ---- Gradients ---- */

/* Each step's inputs and outputs are made again, in `scratch`. The gradient lies in `spare`. */
static mlc_table pull_back_piece(mlc_route route, mlc_table gradient, const mlc_source *source,
                                 const mlc_piece *piece, double *scratch, double *spare) {
    while (route.count--) {
        const mlc_transform *step = &route.pipeline->steps[route.count];
        const mlc_table inputs = mlc_route_follow(&route, (mlc_block){0}, source, piece, scratch);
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
    if (!pipeline->count && !pipeline->positions) {
        mlc_array_write(array, picks.first, picks.count, gradient, precision);
        return;
    }
    const mlc_route route = mlc_route_through(pipeline, pipeline->count);
    double *spare = (double *)scratch + 2 * route.size;
    for (mlc_piece piece = {0}; mlc_route_next(&route, inputs, picks, &piece);) {
        const mlc_table table = table_of(&route, &piece, gradient, precision, spare);
        mlc_piece_write(&route, &piece, array, picks.first,
                        pull_back_piece(route, table, inputs, &piece, scratch, spare));
    }
}
