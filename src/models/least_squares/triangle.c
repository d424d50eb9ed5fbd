/* Reduces all rows to one triangle. Each thread packs its own rows, a block at a time, and folds
 * them into a triangle of its own; the triangles are then merged in order. */
#include "models/least_squares/triangle.h"

#include "base/pool.h"
#include "base/random.h"
#include "base/size.h"
#include "kernels/gram.h"

#include <math.h>

enum { QR_BLOCK_ROWS = 512 };

/* The processor's prefetcher runs past the end of a buffer, and would steal a neighbour's lines. */
enum { GAP_BYTES = 8192 };

enum { POWER_STEPS = 4 };

typedef struct {
    mlc_columns triangle;
    mlc_columns block;      /* [width][block_rows] */
    mlc_columns transposed; /* [block_rows][width], for QR */
    double *roots, *work;
    void *scratch;
} workspace;

typedef struct {
    const mlc_frame *frame;
    bool by_qr;
    size_t block_rows;
    workspace *spaces;
} reduction;

static void reduce_part(void *context, size_t part, size_t parts) {
    const reduction *job = context;
    const mlc_frame *frame = job->frame;
    const workspace *space = &job->spaces[part];
    const mlc_range range = mlc_cut(frame->problem->rows, 1, part, parts);
    for (size_t first = range.begin; first < range.end; first += job->block_rows) {
        const size_t count = mlc_min(job->block_rows, range.end - first);
        const mlc_frame_rows rows = mlc_frame_read(frame, first, count, space->scratch);
        mlc_frame_pack(frame, &rows, space->block, space->roots);
        if (job->by_qr) {
            mlc_transpose(space->transposed, space->block, frame->width, count);
            mlc_qr_append(space->triangle, frame->width, space->transposed, count, space->work);
        } else {
            mlc_row_view coming = rows.x;
            coming.rows = rows.in_place ? mlc_min(count, range.end - first - count) : 0;
            coming.data += coming.rows ? count * coming.stride : 0;
            mlc_gram_add_block(space->triangle, space->block, frame->width, count, coming);
        }
    }
}

static mlc_status reduce(const mlc_frame *frame, bool by_qr, mlc_columns result, mlc_error *error) {
    const size_t width = frame->width, rows = frame->problem->rows;
    const size_t block_rows = mlc_min(rows, by_qr ? QR_BLOCK_ROWS : mlc_gram_depth(width));
    const double padded = (double)(width + MLC_LINE);
    const double work = (double)rows * padded * padded * (by_qr ? 4 : 0.5);
    const size_t parts = mlc_frame_parts(frame, work, width * (width + 2 * block_rows));

    mlc_arena arena = {0};
    reduction job = {frame, by_qr, block_rows, mlc_take(&arena, parts, sizeof(workspace))};
    for (size_t part = 0; part < parts && !arena.failed; part++) {
        workspace *space = &job.spaces[part];
        if (part > 0)
            mlc_take(&arena, GAP_BYTES, 1);
        space->triangle = part > 0 ? mlc_take_columns(&arena, width, width) : result;
        space->block = mlc_take_columns(&arena, width, block_rows);
        space->roots = mlc_take_doubles(&arena, block_rows);
        space->scratch = mlc_frame_scratch(frame, &arena, block_rows);
        if (by_qr) {
            space->transposed = mlc_take_columns(&arena, block_rows, width);
            space->work = mlc_take_doubles(&arena, mlc_qr_work(width));
        }
    }
    const bool failed = arena.failed;
    if (!failed) {
        for (size_t j = 0; j < frame->size; j++) {
            const double penalty = mlc_frame_penalty(frame, j);
            *mlc_entry(result, j, j) = by_qr ? sqrt(penalty) : penalty;
        }
        mlc_parallel(parts, reduce_part, &job);
        for (size_t part = 1; part < parts; part++)
            if (by_qr)
                mlc_qr_append(result, width, job.spaces[part].triangle, width, job.spaces->work);
            else
                mlc_gram_merge(result, job.spaces[part].triangle, width);
    }
    mlc_arena_free(&arena);
    return failed ? MLC_NO_ROOM_TO_SOLVE(error) : MLC_OK;
}

mlc_status mlc_reduce_to_gram(const mlc_frame *frame, mlc_columns result, mlc_error *error) {
    return reduce(frame, false, result, error);
}

mlc_status mlc_reduce_by_qr(const mlc_frame *frame, mlc_columns result, mlc_error *error) {
    return reduce(frame, true, result, error);
}

/* ---- Condition ---- */

static void rescale(double *x, size_t size, const double *lengths, bool divide) {
    for (size_t j = 0; lengths && j < size; j++)
        x[j] = divide ? x[j] / lengths[j] : x[j] * lengths[j];
}

/* The largest singular value of the scaled triangle or of its inverse, by the power method. */
static double largest_value(mlc_columns r, size_t size, const double *lengths, bool inverse,
                            double *x) {
    mlc_random random = {0};
    for (size_t j = 0; j < size; j++)
        x[j] = mlc_random_uniform(&random) - 0.5;
    double growth = sqrt(mlc_dot(x, x, size));
    for (int step = 0; step < POWER_STEPS; step++) {
        for (size_t j = 0; j < size; j++)
            x[j] /= growth;
        rescale(x, size, lengths, !inverse);
        if (inverse) {
            mlc_cholesky_solve(r, size, x);
        } else {
            mlc_triangle_multiply(r, MLC_PLAIN, size, x);
            mlc_triangle_multiply(r, MLC_TRANSPOSED, size, x);
        }
        rescale(x, size, lengths, !inverse);
        growth = sqrt(mlc_dot(x, x, size));
        if (!isfinite(growth) || growth == 0)
            return INFINITY;
    }
    return sqrt(growth);
}

mlc_extremes mlc_singular_extremes(mlc_columns r, size_t size, const double *lengths,
                                   double *work) {
    return (mlc_extremes){.smallest = 1 / largest_value(r, size, lengths, true, work),
                          .largest = largest_value(r, size, lengths, false, work)};
}
