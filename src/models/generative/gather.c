/* Gathering a tally. Threads sum their own rows about common origins, which are each class's first
 * row. Should that prove far from the mean, a second pass starts from the means. */
#include "base/pool.h"
#include "kernels/gram.h"
#include "layers/reader.h"
#include "models/generative/tally_loops.h"

#include <string.h>

MLC_DISPATCH_F64(mlc_tally_loops, mlc_tally_loops);

const mlc_tally_loops *mlc_tally_loops_here(void) {
    return mlc_tally_loops_variants[mlc_isa()];
}

/* Rows that are read at a time: about READ_SIZE values, within these bounds. */
enum { READ_SIZE = 2048, FEWEST_ROWS = 8, MOST_ROWS = 256 };

/* In variances. Taking a sum of squares from so far away to the mean costs three digits. */
static const double farthest_origin = 1e3;

/* One thread's part. */
typedef struct {
    _Alignas(MLC_CACHE_LINE) mlc_tally tally;
    mlc_tally seen; /* see add_sparse */
    mlc_reader reader;
    double *blocks;  /* [triangles][depth][stride]: deviations that wait for their product */
    size_t *waiting; /* [triangles] */
    bool met_negative;
} lane;

typedef struct {
    const mlc_tally *tally;
    const mlc_rows *rows, *chunk;
    const mlc_pipeline *inputs;
    lane *lanes;
    size_t lane_count, step, depth;
    size_t cost; /* of a row, in multiplications */
    bool keeps_sparse;
    bool *has_origin; /* [classes] */
    size_t origins_wanted;
} gathering;

static void plan_lane(const gathering *self, lane *own, mlc_arena *arena) {
    const mlc_tally *tally = self->tally;
    const size_t triangles = mlc_tally_triangles(tally);
    const mlc_tally seen = {.classes = tally->classes, .columns = tally->columns};
    const bool needs_seen = self->keeps_sparse && tally->kind == MLC_TALLY_VARIANCES;
    double *values =
        own == self->lanes ? tally->weights : mlc_take_doubles(arena, mlc_tally_size(tally));
    double *seen_values = needs_seen ? mlc_take_doubles(arena, mlc_tally_size(&seen)) : NULL;
    own->reader = mlc_reader_plan(self->inputs, self->step, MLC_FLOAT64, arena);
    own->blocks = mlc_take_doubles(arena, triangles * self->depth * tally->stride);
    own->waiting = mlc_take(arena, triangles, sizeof *own->waiting);
    if (arena->failed)
        return;
    own->tally = mlc_tally_place(*tally, values);
    own->tally.origins = tally->origins;
    if (needs_seen)
        own->seen = mlc_tally_place(seen, seen_values);
}

/* A lane must read at least as many values as its own tally holds. */
static void plan(gathering *self, size_t threads, mlc_arena *arena) {
    const mlc_tally *tally = self->tally;
    const mlc_rows *rows = self->rows;
    const size_t columns = tally->columns, triangles = mlc_tally_triangles(tally);
    self->keeps_sparse = !triangles && mlc_rows_stay_sparse(rows, self->inputs);
    const size_t values = self->keeps_sparse && !rows->stream
                              ? rows->data->x.sparse.size / rows->data->rows + 1
                              : columns;
    self->cost = 32 * (values + MLC_LINE) + (triangles ? columns * columns / 2 : 0);
    self->lane_count = mlc_clamp(mlc_product(rows->count, values) / mlc_tally_size(tally), 1,
                                 mlc_threads_for(self->cost, rows->count, threads));
    self->step = triangles ? mlc_min(mlc_gram_depth(columns), MOST_ROWS)
                           : mlc_clamp(READ_SIZE / columns, FEWEST_ROWS, MOST_ROWS);
    self->step = mlc_min(self->step, rows->count);
    self->depth = triangles ? mlc_min(self->step, mlc_divide_up(rows->count, triangles)) : 0;
    self->origins_wanted = mlc_tally_has_means(tally) ? tally->classes : 0;
    self->has_origin = mlc_take(arena, tally->classes, sizeof *self->has_origin);
    self->lanes = mlc_take(arena, self->lane_count, sizeof *self->lanes);
    for (size_t i = 0; !arena->failed && i < self->lane_count; i++)
        plan_lane(self, &self->lanes[i], arena);
}

static size_t class_at(const mlc_rows *chunk, size_t i) {
    return chunk->classes[mlc_rows_at(chunk, i)];
}

static void choose_origins(gathering *self) {
    const mlc_tally *tally = self->tally;
    for (size_t i = 0; self->origins_wanted && i < self->chunk->count; i++) {
        const size_t k = class_at(self->chunk, i);
        if (self->has_origin[k])
            continue;
        const mlc_block row = mlc_reader_read(&self->lanes->reader, self->chunk, i, 1);
        memcpy(tally->origins + k * tally->stride, row.data, tally->columns * sizeof(double));
        self->has_origin[k] = true;
        self->origins_wanted--;
    }
}

static mlc_columns block_of(const gathering *self, const lane *own, size_t triangle) {
    const mlc_columns all = {own->blocks, own->tally.stride};
    return mlc_corner(all, 0, triangle * self->depth);
}

static void flush(const gathering *self, const lane *own, size_t triangle, mlc_row_view coming) {
    if (own->waiting[triangle])
        mlc_gram_add_block(mlc_tally_triangle(&own->tally, triangle), block_of(self, own, triangle),
                           own->tally.columns, own->waiting[triangle], coming);
    own->waiting[triangle] = 0;
}

/* Deals the rows out to their triangles' blocks, and multiplies each block as it fills. */
static void add_products(const gathering *self, const lane *own, mlc_run run, mlc_block x,
                         mlc_row_view coming) {
    for (size_t done = 0, count; done < run.count; done += count) {
        double *deviations[MOST_ROWS];
        size_t triangle;
        count = 0;
        do {
            triangle = mlc_tally_owner(&own->tally, class_at(run.chunk, run.first + done + count));
            deviations[count++] =
                mlc_entry(block_of(self, own, triangle), 0, own->waiting[triangle]++);
        } while (done + count < run.count && own->waiting[triangle] < self->depth);
        mlc_tally_loops_here()->add_dense(&own->tally,
                                          (mlc_run){run.chunk, run.first + done, count},
                                          mlc_block_from(x, done, MLC_FLOAT64), deviations);
        if (own->waiting[triangle] == self->depth)
            flush(self, own, triangle, coming);
    }
}

/* Up to a step of the rows before `end`, if they lie ready in memory. */
static mlc_row_view rows_ahead(const gathering *self, size_t first, size_t end) {
    const mlc_picks picks = mlc_rows_range(self->chunk, first, mlc_min(self->step, end - first));
    mlc_block x;
    if (!picks.count || picks.index ||
        !mlc_pipeline_borrow(&x, self->inputs, &self->chunk->data->x, picks, MLC_FLOAT64))
        return (mlc_row_view){0};
    return (mlc_row_view){x.data, x.stride, picks.count, self->tally->columns};
}

static void add_part(void *context, size_t part, size_t parts) {
    const gathering *self = context;
    const mlc_tally_loops *loops = mlc_tally_loops_here();
    const mlc_rows *chunk = self->chunk;
    const mlc_range range = mlc_cut(chunk->count, 1, part, parts);
    lane *own = &self->lanes[part];
    if (self->keeps_sparse && mlc_rows_stay_sparse(chunk, self->inputs)) {
        const mlc_run run = {chunk, range.begin, range.end - range.begin};
        own->met_negative = !loops->add_sparse(&own->tally, run, &own->seen);
        return;
    }
    for (size_t first = range.begin; first < range.end; first += self->step) {
        const mlc_run run = {chunk, first, mlc_min(self->step, range.end - first)};
        const mlc_block x = mlc_reader_read(&own->reader, chunk, first, run.count);
        if (self->depth)
            add_products(self, own, run, x, rows_ahead(self, first + run.count, range.end));
        else
            own->met_negative |= !loops->add_dense(&own->tally, run, x, NULL);
    }
}

/* Gives the variances the zeros that sparse rows left out, and empties `seen`. */
static void add_zeros(const mlc_tally *tally, const mlc_tally *seen) {
    for (size_t k = 0; k < tally->classes; k++)
        for (size_t j = 0; j < tally->columns; j++) {
            const size_t place = k * tally->stride + j;
            const double sum = (seen->weights[k] - seen->sums[place]) * tally->origins[place];
            tally->sums[place] -= sum;
            tally->scatter[place] += sum * tally->origins[place];
        }
    memset(seen->weights, 0, mlc_tally_size(seen) * sizeof(double));
}

static void finish_part(void *context, size_t part, size_t parts) {
    (void)parts;
    const gathering *self = context;
    const lane *own = &self->lanes[part];
    for (size_t triangle = 0; triangle < mlc_tally_triangles(self->tally); triangle++)
        flush(self, own, triangle, (mlc_row_view){0});
    if (own->seen.weights)
        add_zeros(&own->tally, &own->seen);
}

/* The first column of the chunk's i-th row that is negative, or SIZE_MAX. */
static size_t find_negative(const gathering *self, size_t i, double *value) {
    if (mlc_rows_stay_sparse(self->chunk, self->inputs)) {
        const mlc_sparse *x = &self->chunk->data->x.sparse;
        const mlc_range entries = mlc_sparse_row(x, mlc_rows_at(self->chunk, i));
        for (size_t entry = entries.begin; entry < entries.end; entry++)
            if ((*value = mlc_sparse_value(x, entry)) < 0)
                return mlc_sparse_column(x, entry);
        return SIZE_MAX;
    }
    const double *row = mlc_reader_read(&self->lanes->reader, self->chunk, i, 1).data;
    for (size_t j = 0; j < self->tally->columns; j++)
        if ((*value = row[j]) < 0)
            return j;
    return SIZE_MAX;
}

static mlc_status check_counts(const gathering *self, mlc_error *error) {
    bool met_negative = false;
    for (size_t part = 0; part < self->lane_count; part++)
        met_negative |= self->lanes[part].met_negative;
    for (size_t i = 0; met_negative && i < self->chunk->count; i++) {
        double value;
        const size_t column = find_negative(self, i, &value);
        if (column != SIZE_MAX)
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "x is %g at row %zu, column %zu%s; distribution=multinomial takes "
                            "counts, 0 or more",
                            value, mlc_rows_at(self->chunk, i), column,
                            self->inputs->count ? " after the transforms" : "");
    }
    return MLC_OK;
}

static mlc_status pass(gathering *self, mlc_error *error) {
    const mlc_tally *tally = self->tally;
    size_t number = 0;
    for (mlc_rows *chunk = NULL; mlc_rows_next(self->rows, &chunk); number++) {
        self->chunk = chunk;
        choose_origins(self);
        mlc_parallel(mlc_threads_for(self->cost, chunk->count, self->lane_count), add_part, self);
        const mlc_status status = check_counts(self, error);
        MLC_TRY(self->rows->stream ? mlc_error_at(status, error, "chunk %zu", number) : status);
    }
    MLC_TRY(mlc_rows_status(self->rows, error));
    mlc_parallel(self->lane_count, finish_part, self);
    for (size_t part = 1; part < self->lane_count; part++)
        mlc_tally_add(tally, &self->lanes[part].tally);

    /* From scatters about the origins to those about the means. */
    for (size_t k = 0; mlc_tally_has_means(tally) && k < tally->classes; k++)
        if (tally->weights[k] > 0)
            mlc_tally_add_outer(tally, k, tally->sums + k * tally->stride, -1 / tally->weights[k]);
    return mlc_tally_check(tally, error);
}

static bool origins_are_near(const mlc_tally *tally) {
    for (size_t k = 0; mlc_tally_has_means(tally) && k < tally->classes; k++)
        for (size_t j = 0; tally->weights[k] > 0 && j < tally->columns; j++) {
            const double sum = tally->sums[k * tally->stride + j];
            if (sum / tally->weights[k] * sum > farthest_origin * mlc_tally_squares(tally, k, j))
                return false;
        }
    return true;
}

static void start_from_means(const gathering *self) {
    const mlc_tally *tally = self->tally;
    for (size_t k = 0; k < tally->classes; k++)
        for (size_t j = 0; tally->weights[k] > 0 && j < tally->columns; j++)
            tally->origins[k * tally->stride + j] = mlc_tally_mean(tally, k, j, 0);
    for (size_t part = 0; part < self->lane_count; part++)
        memset(self->lanes[part].tally.weights, 0,
               (size_t)(tally->origins - tally->weights) * sizeof(double));
}

static mlc_status run_passes(gathering *self, mlc_error *error) {
    const size_t buffers = self->depth ? self->lane_count : 0;
    MLC_TRY(mlc_blas_reserve(buffers, error));
    mlc_status status = pass(self, error);
    if (!status && !origins_are_near(self->tally)) {
        start_from_means(self);
        status = pass(self, error);
    }
    mlc_blas_release(buffers);
    return status;
}

mlc_status mlc_tally_gather(const mlc_tally *tally, const mlc_rows *rows,
                            const mlc_pipeline *inputs, size_t threads, mlc_error *error) {
    mlc_arena arena = {0};
    gathering self = {.tally = tally, .rows = rows, .inputs = inputs};
    plan(&self, threads, &arena);
    const mlc_status status = arena.failed ? MLC_OUT_OF_MEMORY(error, "the classes' statistics")
                                           : run_passes(&self, error);
    mlc_arena_free(&arena);
    return status;
}
