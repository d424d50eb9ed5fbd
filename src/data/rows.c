/* Choosing, splitting and checking the rows of a dataset. */
#include "data/rows.h"

#include "base/pool.h"
#include "base/size.h"
#include "kernels/loops.h"

#include <math.h>

mlc_rows mlc_rows_all(const mlc_dataset *data) {
    return (mlc_rows){.data = data, .count = data->rows, .total_weight = (double)data->rows};
}

void mlc_rows_weigh(mlc_rows *rows) {
    rows->total_weight = rows->weights ? 0 : (double)rows->count;
    for (size_t i = 0; rows->weights && i < rows->count; i++)
        rows->total_weight += rows->weights[mlc_rows_at(rows, i)];
}

mlc_status mlc_rows_list(mlc_rows *rows, mlc_arena *arena, mlc_error *error) {
    if (rows->index)
        return MLC_OK;
    rows->index = mlc_take(arena, rows->count, sizeof *rows->index);
    if (!rows->index)
        return MLC_OUT_OF_MEMORY(error, "the order of the rows");
    for (size_t i = 0; i < rows->count; i++)
        rows->index[i] = i;
    return MLC_OK;
}

mlc_status mlc_rows_present(mlc_rows *rows, const mlc_dataset *data, mlc_arena *arena,
                            mlc_error *error) {
    *rows = mlc_rows_all(data);
    if (!data->weights.data)
        return MLC_OK;
    double *weights = rows->weights = mlc_take(arena, data->rows, sizeof *weights);
    if (!weights)
        return MLC_OUT_OF_MEMORY(error, "the weights of the rows");
    mlc_array_read((mlc_block){weights, 1}, &data->weights, mlc_rows_range(rows, 0, data->rows),
                   MLC_FLOAT64);

    size_t present = 0;
    for (size_t row = 0; row < data->rows; row++) {
        if (!(weights[row] >= 0 && isfinite(weights[row])))
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "the weight of row %zu is %g; expected a finite number, 0 or more", row,
                            weights[row]);
        present += weights[row] > 0;
    }
    if (!present)
        return MLC_FAIL(error, MLC_ERROR_DATA, "every row has weight 0");
    if (present < data->rows) {
        MLC_TRY(mlc_rows_list(rows, arena, error));
        rows->count = 0;
        for (size_t row = 0; row < data->rows; row++)
            if (weights[row] > 0)
                rows->index[rows->count++] = row;
    }
    mlc_rows_weigh(rows);
    if (!isfinite(rows->total_weight))
        return MLC_FAIL(error, MLC_ERROR_DATA, "the sum of the rows' weights overflows");
    return MLC_OK;
}

mlc_status mlc_rows_hold_out(mlc_rows *rows, mlc_rows *held, double fraction, size_t class_count,
                             mlc_random random, mlc_arena *arena, mlc_error *error) {
    MLC_TRY(mlc_rows_list(rows, arena, error));
    const size_t count = rows->count, groups = mlc_max(class_count, 1);
    size_t *left = mlc_take(arena, groups, sizeof *left);
    size_t *wanted = mlc_take(arena, groups, sizeof *wanted);
    *held = *rows;
    held->index = mlc_take(arena, count, sizeof *held->index);
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the validation rows");

    for (size_t i = 0; i < count; i++)
        left[class_count ? rows->classes[rows->index[i]] : 0]++;
    for (size_t group = 0; group < groups; group++)
        if (left[group] > 1)
            wanted[group] =
                mlc_clamp((size_t)round(fraction * (double)left[group]), 1, left[group] - 1);

    /* Selection sampling: each row is held with the chance wanted / left, and both keep their
     * order. */
    rows->count = held->count = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t row = rows->index[i], group = class_count ? rows->classes[row] : 0;
        const bool hold =
            mlc_random_uniform(&random) * (double)left[group]-- < (double)wanted[group];
        mlc_rows *side = hold ? held : rows;
        side->index[side->count++] = row;
        wanted[group] -= hold;
    }
    if (!held->count)
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "validation_fraction=%g: %zu rows are too few to hold any out", fraction,
                        count);
    mlc_rows_weigh(rows);
    mlc_rows_weigh(held);
    return MLC_OK;
}

/* The values that are checked at a time, and the fewest that repay a thread. */
enum { SCAN_SIZE = 4096, PART_SIZE = 1 << 18 };

typedef struct {
    const mlc_rows *rows;
    const mlc_array *array;
    mlc_precision precision;
    size_t width, step;
    mlc_block scratch;              /* `step` rows for each part */
    size_t faults[MLC_MAX_THREADS]; /* row * width + column, or SIZE_MAX */
} scan;

static void scan_part(void *context, size_t part, size_t parts) {
    scan *job = context;
    const mlc_range range = mlc_cut(job->rows->count, 1, part, parts);
    job->faults[part] = SIZE_MAX;
    for (size_t i = range.begin; i < range.end; i += job->step) {
        const mlc_picks picks = mlc_rows_range(job->rows, i, mlc_min(job->step, range.end - i));
        mlc_block block;
        if (!mlc_array_borrow(&block, job->array, picks, job->precision) ||
            block.stride != job->width) {
            block = mlc_block_from(job->scratch, part * job->step, job->precision);
            mlc_array_read(block, job->array, picks, job->precision);
        }
        const size_t size = picks.count * job->width;
        const size_t place = mlc_loops_for(job->precision)->find_nonfinite(block.data, size);
        if (place < size) {
            job->faults[part] =
                mlc_pick(picks, place / job->width) * job->width + place % job->width;
            return;
        }
    }
}

mlc_status mlc_rows_check_finite(const mlc_rows *rows, const mlc_array *array, const char *name,
                                 mlc_precision precision, size_t threads, mlc_error *error) {
    if (!mlc_array_is_float(array))
        return MLC_OK;
    scan job;
    job.rows = rows, job.array = array;
    job.precision = array->type == MLC_F32 ? MLC_FLOAT32 : precision;
    job.width = mlc_array_row_shape(array).size;
    job.step = mlc_clamp(SCAN_SIZE / job.width, 1, rows->count);
    const size_t parts = mlc_clamp(rows->count * job.width / PART_SIZE, 1, threads);
    job.scratch = (mlc_block){
        mlc_allocate(parts * job.step * job.width, mlc_real_size(job.precision)), job.width};
    if (!job.scratch.data)
        return MLC_OUT_OF_MEMORY(error, "checking the rows");
    mlc_parallel(parts, scan_part, &job);
    mlc_free(job.scratch.data);

    for (size_t part = 0; part < parts; part++) {
        if (job.faults[part] == SIZE_MAX)
            continue;
        const size_t row = job.faults[part] / job.width, column = job.faults[part] % job.width;
        const double value = mlc_array_get(array, row, column);
        return MLC_FAIL(error, MLC_ERROR_DATA, "%s is %g at row %zu, column %zu%s", name,
                        isnan(value) ? NAN : value, row, column,
                        isfinite(value) ? ", too large for precision=float32"
                                        : "; expected a finite number");
    }
    return MLC_OK;
}
