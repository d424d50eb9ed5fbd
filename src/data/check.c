/* Checking the values of rows, and the form of sparse ones. */
#include "base/pool.h"
#include "data/rows.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* The values that are checked at a time, and the fewest that repay a thread. */
enum { SCAN_SIZE = 4096, PART_SIZE = 1 << 18 };

typedef struct {
    const mlc_rows *rows;
    const mlc_source *source;
    mlc_demand demand;
    size_t step;
    mlc_block scratch;              /* `step` rows for each part */
    size_t faults[MLC_MAX_THREADS]; /* row * columns + column, or SIZE_MAX; if sparse, a status */
} scan;

static mlc_status refuse(const char *name, double value, size_t row, size_t column,
                         mlc_error *error) {
    const bool is_missing = isnan(value) && strcmp(name, "x") == 0;
    return MLC_FAIL(error, MLC_ERROR_DATA, "%s is %g at row %zu, column %zu%s", name,
                    isnan(value) ? NAN : value, row, column,
                    isfinite(value) ? ", too large for precision=float32"
                    : is_missing    ? "; to fill in each NaN, make impute the first transform"
                                    : "; expected a finite number");
}

static void scan_part(void *context, size_t part, size_t parts) {
    scan *job = context;
    const mlc_precision precision = job->demand.precision;
    const mlc_loops *loops = mlc_loops_for(precision);
    const size_t columns = job->source->columns;
    const mlc_range range = mlc_cut(job->rows->count, 1, part, parts);
    job->faults[part] = SIZE_MAX;
    for (size_t i = range.begin; i < range.end; i += job->step) {
        const mlc_picks picks = mlc_rows_range(job->rows, i, mlc_min(job->step, range.end - i));
        mlc_block block;
        if (!mlc_source_borrow(&block, job->source, picks, precision) || block.stride != columns) {
            block = mlc_block_from(job->scratch, part * job->step, precision);
            mlc_source_read(block, job->source, picks, precision);
        }
        const size_t size = picks.count * mlc_source_size(job->source, mlc_pick(picks, 0));
        const size_t place = (job->demand.may_be_missing ? loops->find_infinite
                                                         : loops->find_nonfinite)(block.data, size);
        if (place < size) {
            job->faults[part] = mlc_pick(picks, place / columns) * columns + place % columns;
            return;
        }
    }
}

/* One row needs no scratch. */
static mlc_status check_row(size_t row, const mlc_source *source, const char *name,
                            mlc_demand demand, mlc_error *error) {
    const mlc_loops *loops = mlc_loops_for(demand.precision);
    const size_t size = mlc_source_size(source, row);
    size_t column = 0;
    mlc_block block;
    if (mlc_source_borrow(&block, source, (mlc_picks){NULL, row, 1}, demand.precision))
        column = (demand.may_be_missing ? loops->find_infinite : loops->find_nonfinite)(block.data,
                                                                                        size);
    for (; column < size; column++) {
        const double value = mlc_array_get(&source->dense, row, column);
        const double rounded = demand.precision == MLC_FLOAT32 ? (float)value : value;
        if (isinf(rounded) || (isnan(value) && !demand.may_be_missing))
            return refuse(name, value, row, column, error);
    }
    return MLC_OK;
}

static mlc_status check_dense(const mlc_rows *rows, const mlc_source *source, const char *name,
                              mlc_demand demand, size_t threads, mlc_error *error) {
    const size_t columns = source->columns;
    if (source->dense.type == MLC_F32)
        demand.precision = MLC_FLOAT32;
    if (rows->count == 1)
        return check_row(mlc_rows_at(rows, 0), source, name, demand, error);
    scan job;
    job.rows = rows, job.source = source, job.demand = demand;
    job.step = source->lengths.data ? 1 : mlc_clamp(SCAN_SIZE / columns, 1, rows->count);
    const size_t parts = mlc_clamp(rows->count * columns / PART_SIZE, 1, threads);
    job.scratch = (mlc_block){
        mlc_allocate(parts * job.step * columns, mlc_real_size(demand.precision)), columns};
    if (!job.scratch.data)
        return MLC_OUT_OF_MEMORY(error, "checking the rows");
    mlc_parallel(parts, scan_part, &job);
    mlc_free(job.scratch.data);

    for (size_t part = 0; part < parts; part++) {
        const size_t row = job.faults[part] / columns, column = job.faults[part] % columns;
        if (job.faults[part] != SIZE_MAX)
            return refuse(name, mlc_array_get(&source->dense, row, column), row, column, error);
    }
    return MLC_OK;
}

/* *marks is a clear bit for each column, made when a row is first found out of order. */
static mlc_status check_repeats(const mlc_source *source, size_t row, uint8_t **marks,
                                mlc_error *error) {
    if (!*marks && !(*marks = mlc_allocate(source->columns / 8 + 1, 1)))
        return MLC_OUT_OF_MEMORY(error, "checking the rows");
    const mlc_range entries = mlc_sparse_row(&source->sparse, row);
    for (size_t k = entries.begin; k < entries.end; k++) {
        const size_t column = mlc_sparse_column(&source->sparse, k);
        if ((*marks)[column / 8] >> column % 8 & 1)
            return MLC_FAIL(error, MLC_ERROR_DATA, "sparse row %zu has column %zu twice", row,
                            column);
        (*marks)[column / 8] |= (uint8_t)(1U << column % 8);
    }
    for (size_t k = entries.begin; k < entries.end; k++)
        (*marks)[mlc_sparse_column(&source->sparse, k) / 8] = 0;
    return MLC_OK;
}

static mlc_status check_entries(mlc_picks picks, const mlc_source *source, const char *name,
                                mlc_demand demand, uint8_t **marks, mlc_error *error) {
    const mlc_sparse x = source->sparse;
    const double largest = demand.precision == MLC_FLOAT32 ? FLT_MAX : DBL_MAX;
    for (size_t i = 0; i < picks.count; i++) {
        const size_t row = mlc_pick(picks, i);
        const mlc_range entries = mlc_sparse_row(&x, row);
        if (entries.begin > entries.end || entries.end > x.size)
            return MLC_FAIL(
                error, MLC_ERROR_DATA,
                "sparse row %zu runs from %lld to %lld; starts must ascend from 0 to at "
                "most the %zu values",
                row, (long long)entries.begin, (long long)entries.end, x.size);
        bool ascends = true;
        for (size_t k = entries.begin, least = 0; k < entries.end; k++) {
            const size_t column = mlc_sparse_column(&x, k);
            const double value = mlc_sparse_value(&x, k);
            if (column >= source->columns)
                return MLC_FAIL(error, MLC_ERROR_DATA,
                                "sparse row %zu has the column index %lld; expected 0 to %zu", row,
                                (long long)column, source->columns - 1);
            if (!(fabs(value) <= largest) && !(demand.may_be_missing && isnan(value)))
                return refuse(name, value, row, column, error);
            ascends &= column >= least;
            least = column + 1;
        }
        if (!ascends)
            MLC_TRY(check_repeats(source, row, marks, error));
    }
    return MLC_OK;
}

/* The places in a span, but its first, where the column does not rise. These loops vectorise. */
static size_t count_falls(const mlc_sparse *x, mlc_range span) {
    const int64_t *wide = x->indices;
    const int32_t *narrow = x->indices;
    size_t falls = 0;
    for (size_t first = span.begin + 1; first < span.end; first += SCAN_SIZE) {
        const size_t end = mlc_min(first + SCAN_SIZE, span.end);
        uint32_t count = 0;
        if (x->indices_are_long)
            for (size_t k = first; k < end; k++)
                count += wide[k] <= wide[k - 1];
        else
            for (size_t k = first; k < end; k++)
                count += narrow[k] <= narrow[k - 1];
        falls += count;
    }
    return falls;
}

/* The entries of `count` rows that follow one another in the arrays. */
static mlc_range span_of(const mlc_sparse *x, size_t first, size_t count) {
    return (mlc_range){mlc_sparse_row(x, first).begin, mlc_sparse_row(x, first + count - 1).end};
}

/* In such rows the column may fall only where a row begins, and then each row's ends bound it. */
static bool run_is_orderly(const mlc_source *source, size_t first, size_t count) {
    const mlc_sparse x = source->sparse;
    const mlc_range span = span_of(&x, first, count);
    if (span.begin > span.end || span.end > x.size)
        return false;
    size_t falls = count_falls(&x, span), before = 0; /* 1 + the last column of the row before */
    for (size_t row = first; row < first + count; row++) {
        const mlc_range entries = mlc_sparse_row(&x, row);
        if (entries.begin > entries.end || entries.end > span.end)
            return false;
        if (entries.begin == entries.end)
            continue;
        const size_t least = mlc_sparse_column(&x, entries.begin),
                     most = mlc_sparse_column(&x, entries.end - 1);
        if (mlc_max(least, most) >= source->columns)
            return false;
        falls -= least < before;
        before = most + 1;
    }
    return !falls;
}

bool mlc_sparse_is_orderly(const mlc_source *source, mlc_picks picks) {
    const size_t run = picks.index ? 1 : picks.count;
    for (size_t i = 0; i < picks.count; i += run)
        if (!run_is_orderly(source, mlc_pick(picks, i), run))
            return false;
    return true;
}

/* A quick test of orderly rows, which is sure only when it says yes. */
static bool has_sound_values(const mlc_sparse *x, mlc_picks picks, mlc_precision wanted) {
    if (x->type != MLC_F32 && x->type != MLC_F64)
        return true;
    const mlc_precision own = x->type == MLC_F32 ? MLC_FLOAT32 : MLC_FLOAT64;
    const double largest = wanted == MLC_FLOAT32 ? FLT_MAX : DBL_MAX;
    const size_t run = picks.index ? 1 : picks.count;
    for (size_t i = 0; i < picks.count; i += run) {
        const mlc_range span = span_of(x, mlc_pick(picks, i), run);
        const char *values = (const char *)x->values + span.begin * mlc_real_size(own);
        if (!(mlc_loops_for(own)->sum_magnitudes(values, span.end - span.begin) <= largest))
            return false;
    }
    return true;
}

/* Pieces that fail the quick tests are gone through entry by entry. */
static mlc_status check_range(const scan *job, mlc_range range, const char *name,
                              mlc_error *error) {
    uint8_t *marks = NULL;
    mlc_status status = MLC_OK;
    for (size_t i = range.begin; i < range.end && !status; i += job->step) {
        const mlc_picks picks = mlc_rows_range(job->rows, i, mlc_min(job->step, range.end - i));
        if (!mlc_sparse_is_orderly(job->source, picks) ||
            !has_sound_values(&job->source->sparse, picks, job->demand.precision))
            status = check_entries(picks, job->source, name, job->demand, &marks, error);
    }
    mlc_free(marks);
    return status;
}

static void scan_sparse_part(void *context, size_t part, size_t parts) {
    scan *job = context;
    job->faults[part] = check_range(job, mlc_cut(job->rows->count, 1, part, parts), "", NULL);
}

static mlc_status check_sparse(const mlc_rows *rows, const mlc_source *source, const char *name,
                               mlc_demand demand, size_t threads, mlc_error *error) {
    const size_t entries = 1 + source->sparse.size / rows->data->rows;
    const size_t parts = mlc_clamp(mlc_product(rows->count, entries) / PART_SIZE, 1, threads);
    scan job;
    job.rows = rows, job.source = source, job.demand = demand;
    job.step = mlc_max(SCAN_SIZE / entries, 1);
    mlc_parallel(parts, scan_sparse_part, &job);
    for (size_t part = 0; part < parts; part++) {
        if (job.faults[part] == MLC_ERROR_MEMORY)
            return MLC_OUT_OF_MEMORY(error, "checking the rows");
        if (job.faults[part]) /* once more, for the message */
            return check_range(&job, mlc_cut(rows->count, 1, part, parts), name, error);
    }
    return MLC_OK;
}

mlc_status mlc_rows_check(const mlc_rows *rows, const mlc_source *source, const char *name,
                          mlc_demand demand, size_t threads, mlc_error *error) {
    if (mlc_source_is_sparse(source))
        return check_sparse(rows, source, name, demand, threads, error);
    return mlc_array_is_float(&source->dense)
               ? check_dense(rows, source, name, demand, threads, error)
               : MLC_OK;
}
