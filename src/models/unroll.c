/* Unrolling the targets of steps and pixels. */
#include "models/unroll.h"

#include <string.h>

static bool begins_with(mlc_shape shape, mlc_shape grid) {
    return shape.rank >= grid.rank &&
           memcmp(shape.extent, grid.extent, grid.rank * sizeof *grid.extent) == 0;
}

static mlc_form_text axes_of(mlc_shape shape) {
    mlc_form_text axes = {""};
    for (size_t axis = 0; shape.size > 1 && axis < shape.rank; axis++)
        mlc_append(axes.text, sizeof axes.text, ", %zu", shape.extent[axis]);
    return axes;
}

mlc_status mlc_unrolled_width(size_t *width, const mlc_learner *learner, const mlc_dataset *data,
                              mlc_error *error) {
    const mlc_layer *last = mlc_graph_last(&learner->graph);
    const mlc_shape given = data->target_shape,
                    grid = mlc_learner_output_grid(learner, data->shape);
    *width = given.size / mlc_max(grid.size, 1);
    if (begins_with(given, grid))
        return MLC_OK;
    const bool is_sequence = last->grid.rank == MLC_SEQUENCES;
    return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                    "y is [rows%s], but the last layer, %s, answers for each %s and needs y to "
                    "begin [rows%s]; %s",
                    axes_of(given).text, last->name, is_sequence ? "step" : "pixel",
                    axes_of(grid).text,
                    begins_with(given, mlc_learner_grid(learner, data->shape))
                        ? "to keep the size of x, use padding=same and no stride or pooling"
                    : is_sequence ? "for one answer a row, put global_max_pool or flatten before "
                                    "it, or give a recurrent layer output=last"
                                  : "for one answer a row, add a dense layer");
}

mlc_status mlc_unrolling_hint(mlc_status status, const mlc_graph *graph, const mlc_dataset *data,
                              mlc_error *error) {
    if (status && status != MLC_ERROR_MEMORY && error && graph->grid.size > 1 &&
        !mlc_graph_last(graph)->grid.rank && begins_with(data->target_shape, graph->grid))
        mlc_append(error->message, sizeof error->message, "; %s",
                   graph->grid.rank == MLC_SEQUENCES
                       ? "for a target at each step, use output=all and no flatten or global pool"
                       : "for a target at each pixel, end with conv2d");
    return status;
}

/* Returns how many steps there are in all. A row that is repeated keeps the last of its spans. */
static size_t find_spans(const mlc_rows *rows, const mlc_learner *learner) {
    const size_t most = mlc_learner_output_grid(learner, rows->data->shape).size;
    size_t count = 0;
    for (size_t i = 0; i < rows->count; i++) {
        const size_t row = mlc_rows_at(rows, i), first = count;
        count += rows->data->x.lengths.data
                     ? mlc_graph_length(&learner->graph, mlc_dataset_length(rows->data, row))
                     : most;
        rows->spans[row] = (mlc_range){first, count};
    }
    return count;
}

static void copy_start_of_row(char *target, const mlc_array *y, size_t row, size_t count) {
    const size_t size = mlc_type_size((mlc_type)y->type);
    const size_t run = y->rank == 2 && y->strides[1] == 1 ? count : 1;
    for (size_t j = 0; j < count; j += run)
        memcpy(target + j * size, mlc_array_address(y, row, j), run * size);
}

/* [count][width]: y itself if that has neither gaps nor padding. Check arena->failed afterwards. */
static mlc_array pack(const mlc_rows *rows, size_t count, size_t width, mlc_arena *arena) {
    const mlc_array *y = &rows->data->y;
    const size_t bytes = width * mlc_type_size((mlc_type)y->type), targets = rows->data->targets;
    const bool is_packed = !rows->index && count * width == rows->count * targets && y->rank == 2 &&
                           y->strides[1] == 1 && y->strides[0] == (int64_t)targets;
    char *values = is_packed ? y->data : mlc_take_uncleared(arena, count, bytes);
    for (size_t i = 0, step = 0; values && !is_packed && i < rows->count; i++) {
        const size_t row = mlc_rows_at(rows, i);
        const size_t length = rows->spans[row].end - rows->spans[row].begin;
        copy_start_of_row(values + step * bytes, y, row, length * width);
        step += length;
    }
    return mlc_array_of(values, (mlc_type)y->type, 2, (int64_t[]){(int64_t)count, (int64_t)width});
}

mlc_status mlc_rows_unroll_spans(mlc_rows *rows, size_t count, size_t width, mlc_arena *arena,
                                 mlc_error *error) {
    mlc_dataset *data = mlc_take(arena, 1, sizeof *data);
    mlc_rows *steps = rows->steps = mlc_take(arena, 1, sizeof *steps);
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the targets of the steps");
    *data = (mlc_dataset){
        .y = pack(rows, count, width, arena), .rows = count, .targets = width, .count = count};
    *steps = mlc_rows_all(data);
    if (rows->weights)
        steps->weights = mlc_take_uncleared(arena, count, sizeof *steps->weights);
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the targets of the steps");
    for (size_t i = 0, step = 0; rows->weights && i < rows->count; i++) {
        const size_t row = mlc_rows_at(rows, i);
        for (size_t k = rows->spans[row].begin; k < rows->spans[row].end; k++)
            steps->weights[step++] = rows->weights[row];
    }
    mlc_rows_weigh(steps);
    if (rows->weights)
        data->weights = mlc_matrix_f64(steps->weights, (int64_t)count, 1);
    return MLC_OK;
}

static mlc_status unroll(const void *context, mlc_rows *rows, size_t threads, mlc_arena *arena,
                         mlc_error *error) {
    (void)threads;
    const mlc_learner *learner = context;
    size_t width;
    MLC_TRY(mlc_learner_check_lengths(learner, rows, error));
    MLC_TRY(mlc_unrolled_width(&width, learner, rows->data, error));
    rows->spans = mlc_take_uncleared(arena, rows->data->rows, sizeof *rows->spans);
    if (!rows->spans)
        return MLC_OUT_OF_MEMORY(error, "the targets of the steps");
    return mlc_rows_unroll_spans(rows, find_spans(rows, learner), width, arena, error);
}

mlc_status mlc_rows_unroll(mlc_rows *rows, const mlc_learner *learner, mlc_arena *arena,
                           mlc_error *error) {
    return mlc_rows_prepare(rows, (mlc_preparation){unroll, learner, 1}, arena, error);
}
