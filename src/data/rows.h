/* The rows of a dataset that take part in one call. Nothing here copies x or y.
 *
 * The rows of a stream cannot be reached at will. They have a `count` and a `total_weight`, their
 * `data` gives the shapes and types alone, and they are read in passes:
 *
 *     for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);) { ... }
 *     MLC_TRY(mlc_rows_status(rows, error));
 *
 * Rows in memory are their own single chunk, so code that is written this way serves both. */
#pragma once

#include "base/float_mode.h"
#include "base/memory.h"
#include "base/random.h"
#include "data/dataset.h"

typedef struct mlc_stream mlc_stream;

typedef struct mlc_rows {
    const mlc_dataset *data;
    size_t count;
    size_t *index; /* [count] rows of the arrays; NULL for all of them, in order */
    /* By row of the arrays, and set for these rows alone: */
    double *weights;   /* positive; NULL for all ones */
    uint32_t *classes; /* places in a model's class list; NULL unless the targets are labels */
    double total_weight;
    mlc_stream *stream; /* or NULL */

    /* Targets for each step or pixel are unrolled into rows of their own, which then hold the
     * classes. Each has the weight of the row that it came from. */
    struct mlc_rows *steps;
    mlc_range *spans;            /* by row of the arrays: which of `steps` are its own */
    const double *class_factors; /* a step's share of its row's weight, by class; or NULL */
} mlc_rows;

/* The rows of a chunk that have one target each. */
static inline mlc_rows *mlc_rows_of_targets(const mlc_rows *chunk) {
    return chunk->steps ? chunk->steps : (mlc_rows *)chunk;
}

/* Those of them that belong to a row of the arrays. */
static inline mlc_range mlc_rows_span(const mlc_rows *chunk, size_t row) {
    return chunk->steps ? chunk->spans[row] : (mlc_range){row, row + 1};
}

/* Where one of them lies in y: "row 3", or "row 3, step 5". */
typedef struct {
    char text[56];
} mlc_place_text;

mlc_place_text mlc_rows_place(const mlc_rows *chunk, size_t target);

static inline mlc_picks mlc_rows_range(const mlc_rows *rows, size_t first, size_t count) {
    return (mlc_picks){rows->index, first, count};
}

/* The arrays' row for the i-th of these. */
static inline size_t mlc_rows_at(const mlc_rows *rows, size_t i) {
    return rows->index ? rows->index[i] : i;
}

static inline double mlc_rows_weight(const mlc_rows *rows, size_t row) {
    return rows->weights ? rows->weights[row] : 1;
}

/* The inputs or the targets. */
typedef enum { MLC_X, MLC_Y } mlc_half;

static inline mlc_source mlc_rows_source(const mlc_rows *rows, mlc_half which) {
    return which == MLC_X ? rows->data->x : mlc_dense_source(&rows->data->y);
}

/* ---- In memory ---- */

/* Every row of a dataset, whatever its weight. */
mlc_rows mlc_rows_all(const mlc_dataset *data);

/* Those of positive weight, of which mlc_rows_present wants at least one. */
mlc_status mlc_rows_select(mlc_rows *rows, const mlc_dataset *data, mlc_arena *arena,
                           mlc_error *error);
mlc_status mlc_rows_present(mlc_rows *rows, const mlc_dataset *data, mlc_arena *arena,
                            mlc_error *error);

/* Sets total_weight. */
void mlc_rows_weigh(mlc_rows *rows);

/* Fails unless total_weight is positive and finite. */
mlc_status mlc_rows_check_weight(const mlc_rows *rows, mlc_error *error);

/* Gives the rows an index of their own, which can be reordered. */
mlc_status mlc_rows_list(mlc_rows *rows, mlc_arena *arena, mlc_error *error);

/* Puts them in a random order, and moves `random` on. */
mlc_status mlc_rows_shuffle(mlc_rows *rows, mlc_random *random, mlc_arena *arena, mlc_error *error);

/* Moves a random `fraction` of the rows, or of each class, to *held, as mlc_deal would. The
 * dataset's groups stay whole. */
mlc_status mlc_rows_hold_out(mlc_rows *rows, mlc_rows *held, double fraction, bool by_class,
                             mlc_random random, mlc_arena *arena, mlc_error *error);

/* What values must be. */
typedef struct {
    mlc_precision precision; /* in which they are finite */
    bool may_be_missing;     /* and so NaN */
} mlc_demand;

/* Fails, naming the first place, unless these rows of `source` are well formed and as demanded. */
mlc_status mlc_rows_check(const mlc_rows *rows, const mlc_source *source, const char *name,
                          mlc_demand demand, size_t threads, mlc_error *error);

/* A quick test that sparse rows are well formed, which only those with ascending columns pass. It
 * does not look at their values. */
bool mlc_sparse_is_orderly(const mlc_source *source, mlc_picks picks);

/* ---- In memory or streamed ---- */

/* The rows of positive weight; a stream's are counted in a first pass. `host` is the mode that the
 * calling thread had. Close them before the arena is freed, even after a failure. */
mlc_status mlc_rows_open(mlc_rows *rows, const mlc_dataset *data, mlc_float_mode *host,
                         mlc_arena *arena, mlc_error *error);
void mlc_rows_close(mlc_rows *rows);

/* Moves *chunk on, from NULL to the first. False at the end, and ever after a failure. Call it from
 * the thread that opened the rows. A chunk has at least one row, and lasts until the next call. */
bool mlc_rows_next(const mlc_rows *rows, mlc_rows **chunk);

/* The first failure in any pass. */
mlc_status mlc_rows_status(const mlc_rows *rows, mlc_error *error);

/* The most steps that count in any of the rows, were they sequences; or 0 if all steps count and
 * the chunks have one shape. Lengths that are not valid give some number of steps that x has. */
size_t mlc_rows_longest(const mlc_rows *rows);

/* Fails if a stream's chunks differ in the first axis of their rows, as only sequences may. */
mlc_status mlc_rows_check_even(const mlc_rows *rows, mlc_error *error);

/* The bytes that x takes for these rows; of a sparse subset, at the mean of all rows. */
size_t mlc_rows_bytes(const mlc_rows *rows);

/* Memory that lasts as long as the present chunk of a stream; for other rows, `otherwise`. */
mlc_arena *mlc_rows_arena(const mlc_rows *rows, mlc_arena *otherwise);

/* Checks a chunk, or adds to it from `arena`. */
typedef struct {
    mlc_status (*run)(const void *context, mlc_rows *chunk, size_t threads, mlc_arena *arena,
                      mlc_error *error);
    const void *context;
    size_t threads;
} mlc_preparation;

/* Applies it to rows in memory now, or to each chunk of a stream from now on, after those that were
 * given before: at most five. */
mlc_status mlc_rows_prepare(mlc_rows *rows, mlc_preparation preparation, mlc_arena *arena,
                            mlc_error *error);

/* If two rows have as many values and axes, the first axis of x along which they differ, or 0. */
static inline size_t mlc_clashing_axis(mlc_shape a, mlc_shape b) {
    for (size_t axis = 0; a.rank == b.rank && a.size == b.size && axis < a.rank; axis++)
        if (a.extent[axis] != b.extent[axis])
            return axis + 1;
    return 0;
}
