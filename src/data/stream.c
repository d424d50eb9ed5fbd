/* Passes over rows, which for a stream come from the user chunk by chunk. */
#include "data/rows.h"

#include <math.h>
#include <string.h>

enum { MOST_PREPARATIONS = 5 };

struct mlc_stream {
    const mlc_dataset *data;
    mlc_float_mode *host;
    mlc_arena *lasting;
    mlc_preparation preparations[MOST_PREPARATIONS];
    size_t preparation_count;
    mlc_dataset outline;  /* the first chunk's shapes, types and names */
    size_t length, bytes; /* the rows in a pass, and the size of their x, once known */
    size_t longest;       /* the most steps that count in a row */
    bool has_lengths;
    mlc_error
        unevenness; /* tells of the first chunk with other steps or labels than the first, if any */

    /* The pass under way. */
    int64_t next;
    size_t seen;
    mlc_dataset *held;
    mlc_rows chunk;
    mlc_arena arena;
    mlc_error fault; /* its status is MLC_OK until something fails */
};

static void let_go(mlc_stream *self) {
    mlc_dataset_free(self->held);
    mlc_arena_free(&self->arena);
    self->held = NULL;
}

static mlc_status ask(mlc_stream *self, mlc_error *error) {
    mlc_error_write(error, MLC_OK, "the source of chunks failed");
    mlc_float_mode_leave(*self->host);
    const mlc_status status =
        self->data->source(&self->held, self->next++, self->data->user, error);
    *self->host = mlc_float_mode_enter();
    error->message[sizeof error->message - 1] = 0;
    return status;
}

static bool differ_only_in_steps(mlc_shape a, mlc_shape b) {
    return a.rank == b.rank && a.extent[0] != b.extent[0] &&
           memcmp(a.extent + 1, b.extent + 1, sizeof a.extent - sizeof *a.extent) == 0;
}

static mlc_status compare_with_first(mlc_stream *self, mlc_error *error) {
    const mlc_dataset *chunk = self->held;
    mlc_dataset *first = &self->outline;
    if (chunk->source)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "a chunk cannot itself be a stream");
    if (!first->shape.size) {
        *first = (mlc_dataset){.x = {.columns = chunk->x.columns},
                               .y = {.type = chunk->y.type},
                               .classes = self->data->classes,
                               .targets = chunk->targets,
                               .target_shape = chunk->target_shape,
                               .shape = chunk->shape};
        /* Any address will do to say that they are sparse, or that y has lengths. */
        first->x.sparse.starts = mlc_source_is_sparse(&chunk->x) ? first : NULL;
        first->target_lengths.data = chunk->target_lengths.data ? first : NULL;
        MLC_TRY(mlc_names_copy(&first->column_names, chunk->column_names, self->lasting, error));
        MLC_TRY(mlc_names_copy(&first->class_names, chunk->class_names, self->lasting, error));
    }
    const size_t axis = mlc_clashing_axis(chunk->shape, first->shape);
    if (axis)
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "x has length %zu along axis %zu, but in the first it had %zu",
                        chunk->shape.extent[axis - 1], axis, first->shape.extent[axis - 1]);
    /* Sequences may differ in their steps, and for loss=ctc in their labels alone. */
    const bool is_uneven =
        differ_only_in_steps(chunk->shape, first->shape) || chunk->shape.size == first->shape.size;
    const bool may_be_sequences = is_uneven && !self->length;
    if (chunk->shape.size != first->shape.size || chunk->targets != first->targets) {
        mlc_error_write(error, MLC_ERROR_DATA,
                        "it has %zu columns and %zu targets, but the first had %zu and %zu",
                        chunk->shape.size, chunk->targets, first->shape.size, first->targets);
        if (may_be_sequences && !self->unevenness.status) {
            self->unevenness = *error;
            mlc_error_at(MLC_ERROR_DATA, &self->unevenness, "chunk %lld",
                         (long long)self->next - 1);
        }
        if (!is_uneven || !self->unevenness.status || !chunk->targets != !first->targets)
            return MLC_ERROR_DATA;
    }
    if (mlc_source_is_sparse(&chunk->x) != mlc_source_is_sparse(&first->x))
        return MLC_FAIL(error, MLC_ERROR_DATA, "chunks must be all dense or all sparse");
    return MLC_OK;
}

static size_t longest_in(const mlc_rows *chunk) {
    const mlc_array *lengths = &chunk->data->x.lengths;
    const size_t steps = chunk->data->shape.extent[0];
    double longest = 1;
    for (size_t i = 0; lengths->data && i < chunk->count; i++)
        longest = fmax(longest, mlc_array_get(lengths, mlc_rows_at(chunk, i), 0));
    return lengths->data && longest < (double)steps ? (size_t)longest : steps;
}

/* Buffers are planned for the longest row of the first pass. */
static mlc_status note_lengths(mlc_stream *self, mlc_error *error) {
    const size_t longest = longest_in(&self->chunk);
    if (self->length && mlc_rows_longest(&(mlc_rows){.stream = self}) && longest > self->longest)
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "it has a row of %zu steps, but in the first pass none had more than %zu",
                        longest, self->longest);
    if (!self->length) {
        self->longest = mlc_max(self->longest, longest);
        self->has_lengths |= self->held->x.lengths.data != NULL;
    }
    return MLC_OK;
}

/* Leaves `held` NULL at the end. */
static mlc_status fetch(mlc_stream *self, mlc_error *error) {
    do {
        let_go(self);
        MLC_TRY(ask(self, error));
        if (!self->held)
            break;
        MLC_TRY(compare_with_first(self, error));
        MLC_TRY(mlc_rows_select(&self->chunk, self->held, &self->arena, error));
    } while (!self->chunk.count);
    if (self->held)
        MLC_TRY(note_lengths(self, error));

    self->seen += self->held ? self->chunk.count : 0;
    if (self->length && (self->held ? self->seen > self->length : self->seen < self->length))
        return MLC_FAIL(
            error, MLC_ERROR_DATA,
            "this pass has brought %zu rows, but the first brought %zu; the source must "
            "start again at index 0",
            self->seen, self->length);
    for (size_t i = 0; self->held && i < self->preparation_count; i++) {
        const mlc_preparation *step = &self->preparations[i];
        MLC_TRY(step->run(step->context, &self->chunk, step->threads, &self->arena, error));
    }
    return MLC_OK;
}

bool mlc_rows_next(const mlc_rows *rows, mlc_rows **chunk) {
    mlc_stream *self = rows->stream;
    if (!self) {
        *chunk = *chunk ? NULL : (mlc_rows *)rows;
        return *chunk;
    }
    if (self->fault.status)
        return false;
    if (!*chunk) {
        self->next = 0;
        self->seen = 0;
    }
    const mlc_status status = fetch(self, &self->fault);
    self->fault.status =
        (int32_t)mlc_error_at(status, &self->fault, "chunk %lld", (long long)self->next - 1);
    *chunk = &self->chunk;
    return !status && self->held;
}

static mlc_status pass_on(const mlc_error *kept, mlc_error *error) {
    if (error && kept->status)
        *error = *kept;
    return (mlc_status)kept->status;
}

mlc_status mlc_rows_status(const mlc_rows *rows, mlc_error *error) {
    return rows->stream ? pass_on(&rows->stream->fault, error) : MLC_OK;
}

mlc_status mlc_rows_open(mlc_rows *rows, const mlc_dataset *data, mlc_float_mode *host,
                         mlc_arena *arena, mlc_error *error) {
    if (!data->source)
        return mlc_rows_present(rows, data, arena, error);
    mlc_stream *self = mlc_take(arena, 1, sizeof *self);
    *rows = (mlc_rows){.stream = self};
    if (!self)
        return MLC_OUT_OF_MEMORY(error, "the stream");
    self->data = data;
    self->host = host;
    self->lasting = arena;
    rows->data = &self->outline;
    for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);) {
        rows->total_weight += chunk->total_weight;
        self->bytes += mlc_rows_bytes(chunk);
    }
    MLC_TRY(mlc_rows_status(rows, error));
    rows->count = self->length = self->seen;
    return self->outline.shape.size ? mlc_rows_check_weight(rows, error)
                                    : MLC_FAIL(error, MLC_ERROR_DATA, "the stream has no rows");
}

void mlc_rows_close(mlc_rows *rows) {
    if (rows->stream)
        let_go(rows->stream);
}

size_t mlc_rows_longest(const mlc_rows *rows) {
    const mlc_stream *self = rows->stream;
    if (self)
        return self->has_lengths || self->unevenness.status ? self->longest : 0;
    return rows->data->x.lengths.data ? longest_in(rows) : 0;
}

mlc_status mlc_rows_check_even(const mlc_rows *rows, mlc_error *error) {
    return rows->stream ? pass_on(&rows->stream->unevenness, error) : MLC_OK;
}

size_t mlc_rows_bytes(const mlc_rows *rows) {
    if (rows->stream)
        return rows->stream->bytes;
    const mlc_source *x = &rows->data->x;
    if (!mlc_source_is_sparse(x))
        return mlc_product(rows->count, x->columns * mlc_type_size((mlc_type)x->dense.type));
    const size_t entry = mlc_type_size(x->sparse.type) + (x->sparse.indices_are_long ? 8 : 4);
    return mlc_product(rows->count, x->sparse.size * entry / rows->data->rows);
}

mlc_arena *mlc_rows_arena(const mlc_rows *rows, mlc_arena *otherwise) {
    return rows->stream ? &rows->stream->arena : otherwise;
}

mlc_status mlc_rows_prepare(mlc_rows *rows, mlc_preparation preparation, mlc_arena *arena,
                            mlc_error *error) {
    if (!rows->stream)
        return preparation.run(preparation.context, rows, preparation.threads, arena, error);
    rows->stream->preparations[rows->stream->preparation_count++] = preparation;
    return MLC_OK;
}
