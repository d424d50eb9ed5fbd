/* Passes. Threads share each large chunk. A stream's small dense chunks are gathered into whole
 * blocks, so that sums round no worse, and run little slower, than they do in memory. */
#include "models/least_squares/pass.h"

#include "base/pool.h"

#include <float.h>
#include <math.h>

typedef struct {
    const mlc_pass *pass;
    mlc_visit visit;
    void *context;
    const mlc_rows *chunk;
    size_t done, waiting; /* rows that were visited, and that lie gathered in the first room */
} progress;

mlc_pass mlc_pass_plan(const mlc_frame *frame, size_t block_rows, double row_work, size_t doubles,
                       mlc_arena *arena) {
    const mlc_regression *problem = frame->problem;
    block_rows = mlc_min(block_rows, problem->rows);
    const size_t dense_rows = frame->is_sparse ? 0 : block_rows;
    const size_t parts = mlc_frame_parts(frame, (double)problem->rows * row_work,
                                         1 + doubles + dense_rows * problem->columns);
    mlc_pass_room *rooms = mlc_take(arena, parts, sizeof *rooms);
    for (size_t part = 0; part < parts && !arena->failed; part++)
        rooms[part] =
            (mlc_pass_room){mlc_reader_plan(problem->inputs, dense_rows, MLC_FLOAT64, arena),
                            mlc_take_doubles(arena, block_rows * problem->targets),
                            mlc_take_doubles(arena, block_rows)};
    return (mlc_pass){frame, problem->source, block_rows, parts, row_work, rooms};
}

static void read_weights(const progress *self, mlc_picks picks, double *weights) {
    const double root_scale = self->pass->frame->root_scale;
    for (size_t i = 0; i < picks.count; i++) {
        const double weight =
            mlc_rows_weight(self->chunk, mlc_pick(picks, i)) * root_scale * root_scale;
        weights[i] = weight > DBL_MIN ? weight : DBL_MIN;
    }
}

static mlc_frame_rows rows_of(const mlc_frame *frame, size_t first, size_t count, mlc_block x,
                              mlc_block y) {
    return (mlc_frame_rows){
        .first = first,
        .count = count,
        .x = {x.data, x.stride, count, frame->problem->columns},
        .y = {(double *)y.data + frame->first_target, y.stride, count, frame->targets}};
}

static void visit_part(void *context, size_t part, size_t parts) {
    const progress *self = context;
    const mlc_frame *frame = self->pass->frame;
    const mlc_pass_room *room = &self->pass->rooms[part];
    const mlc_rows *chunk = self->chunk;
    const mlc_range range = mlc_cut(chunk->count, 1, part, parts);
    for (size_t first = range.begin, count; first < range.end; first += count) {
        count = mlc_min(self->pass->block_rows, range.end - first);
        const mlc_picks picks = mlc_rows_range(chunk, first, count);
        const mlc_block x =
            frame->is_sparse ? room->x.room : mlc_reader_read(&room->x, chunk, first, count);
        mlc_block y = {room->y, frame->problem->targets};
        if (!mlc_array_borrow(&y, &chunk->data->y, picks, MLC_FLOAT64))
            mlc_array_read(y, &chunk->data->y, picks, MLC_FLOAT64);

        mlc_frame_rows rows = rows_of(frame, self->done + first, count, x, y);
        rows.sparse = chunk->data->x.sparse;
        rows.picks = picks;
        if (x.data != room->x.room.data && !picks.index)
            rows.following = range.end - first - count;
        if (chunk->weights || frame->root_scale != 1) {
            read_weights(self, picks, room->weights);
            rows.weights = room->weights;
        }
        self->visit(self->context, part, &rows);
    }
}

static void visit_gathered(progress *self) {
    const mlc_frame *frame = self->pass->frame;
    const mlc_pass_room *room = self->pass->rooms;
    if (!self->waiting)
        return;
    mlc_frame_rows rows = rows_of(frame, self->done, self->waiting, room->x.room,
                                  (mlc_block){room->y, frame->problem->targets});
    rows.weights = room->weights;
    self->visit(self->context, 0, &rows);
    self->done += self->waiting;
    self->waiting = 0;
}

static void gather(progress *self) {
    const mlc_regression *problem = self->pass->frame->problem;
    const mlc_pass_room *room = self->pass->rooms;
    const mlc_rows *chunk = self->chunk;
    for (size_t first = 0, count; first < chunk->count; first += count) {
        const size_t at = self->waiting, stride = room->x.room.stride;
        count = mlc_min(chunk->count - first, self->pass->block_rows - at);
        const mlc_picks picks = mlc_rows_range(chunk, first, count);
        mlc_pipeline_read(problem->inputs, MLC_APPLY,
                          (mlc_block){(double *)room->x.room.data + at * stride, stride},
                          &chunk->data->x, picks, MLC_FLOAT64, room->x.scratch);
        mlc_array_read((mlc_block){room->y + at * problem->targets, problem->targets},
                       &chunk->data->y, picks, MLC_FLOAT64);
        read_weights(self, picks, room->weights + at);
        if ((self->waiting += count) == self->pass->block_rows)
            visit_gathered(self);
    }
}

mlc_status mlc_pass_run(const mlc_pass *pass, mlc_visit visit, void *context, mlc_error *error) {
    progress self = {.pass = pass, .visit = visit, .context = context};
    for (mlc_rows *chunk = NULL; mlc_rows_next(pass->source, &chunk);) {
        self.chunk = chunk;
        if (pass->source->stream && !pass->frame->is_sparse && chunk->count <= pass->block_rows) {
            gather(&self);
            continue;
        }
        visit_gathered(&self);
        const size_t worth = mlc_frame_parts(pass->frame, (double)chunk->count * pass->row_work, 1);
        mlc_parallel(mlc_min(pass->parts, worth), visit_part, &self);
        self.done += chunk->count;
    }
    visit_gathered(&self);
    return mlc_rows_status(pass->source, error);
}
