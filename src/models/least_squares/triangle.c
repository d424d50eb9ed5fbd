/* Reduces all rows to one triangle. Each thread packs its own rows, a block at a time, and folds
 * them into a triangle of its own; the triangles are then merged in order. */
#include "models/least_squares/triangle.h"

#include "base/random.h"
#include "kernels/gram.h"
#include "models/least_squares/sparse.h"
#include "models/least_squares/sweep.h"

#include <math.h>

enum { QR_BLOCK_ROWS = 512 };

/* The processor's prefetcher runs past the end of a buffer, and would steal a neighbour's lines. */
enum { GAP_BYTES = 8192 };

enum { POWER_STEPS = 4, PROBING_STEPS = 5 };

/* A Gram matrix shows every combination of columns that is this part of its terms. */
static const double plainly_visible = 1e-5;

/* A diagonal entry that is multiplied by this holds its column out of every solution. */
static const double pin = 0x1p200;

typedef struct {
    mlc_columns triangle;
    mlc_columns block;      /* [width][block_rows] */
    mlc_columns transposed; /* [block_rows][width], for QR */
    double *roots, *work;
    double *weights, *y;  /* [block_rows], for reweighing */
    mlc_sparse_list list; /* takes the place of `block` for sparse rows */
} workspace;

typedef struct {
    const mlc_frame *frame;
    bool by_qr;
    const mlc_reweighing *reweighing;
    workspace *spaces;
} reduction;

static void reduce_rows(void *context, size_t part, const mlc_frame_rows *given) {
    const reduction *job = context;
    const mlc_frame *frame = job->frame;
    const workspace *space = &job->spaces[part];
    mlc_frame_rows rows = *given;
    if (job->reweighing) {
        job->reweighing->run(job->reweighing->context, part, given, space->weights, space->y);
        rows.weights = space->weights;
        rows.y = (mlc_row_view){space->y, 1, rows.count, 1};
    }
    if (frame->is_sparse) {
        mlc_sparse_add_gram(frame, &space->list, &rows, space->triangle);
        return;
    }
    mlc_frame_pack(frame, &rows, space->block, space->roots);
    if (job->by_qr) {
        mlc_transpose(space->transposed, space->block, frame->width, rows.count);
        mlc_qr_append(space->triangle, frame->width, space->transposed, rows.count, space->work);
    } else {
        mlc_row_view coming = rows.x;
        coming.rows = frame->chosen ? 0 : mlc_min(rows.count, rows.following);
        coming.data += coming.rows ? rows.count * coming.stride : 0;
        mlc_gram_add_block(space->triangle, space->block, frame->width, rows.count, coming);
    }
}

static void plan_space(workspace *space, const reduction *job, size_t block_rows,
                       mlc_arena *arena) {
    const size_t width = job->frame->width;
    if (job->frame->is_sparse) {
        space->list = mlc_sparse_list_plan(job->frame, arena);
    } else {
        space->block = mlc_take_columns(arena, width, block_rows);
        space->roots = mlc_take_doubles(arena, block_rows);
    }
    if (job->reweighing) {
        space->weights = mlc_take_doubles(arena, block_rows);
        space->y = mlc_take_doubles(arena, block_rows);
    }
    if (job->by_qr) {
        space->transposed = mlc_take_columns(arena, block_rows, width);
        space->work = mlc_take_doubles(arena, mlc_qr_work(width));
    }
}

static double row_work(const reduction *job) {
    const mlc_frame *frame = job->frame;
    const double padded = (double)(frame->width + MLC_LINE);
    const double listed = fmin(mlc_frame_row_length(frame) + 2, padded);
    return (job->reweighing ? job->reweighing->row_work : 0) +
           (frame->is_sparse ? listed * listed * MLC_WORK_PER_ENTRY / 2
                             : padded * padded * (job->by_qr ? MLC_QR_WORK : 0.5));
}

static mlc_status reduce_in(mlc_arena *arena, reduction job, mlc_columns result, mlc_error *error) {
    const mlc_frame *frame = job.frame;
    const size_t width = frame->width, depth = job.by_qr ? QR_BLOCK_ROWS : mlc_gram_depth(width);
    const mlc_pass pass =
        mlc_pass_plan(frame, depth, row_work(&job), width * (width + depth), arena);
    job.spaces = mlc_take(arena, pass.parts, sizeof(workspace));
    for (size_t part = 0; part < pass.parts && !arena->failed; part++) {
        if (part > 0)
            mlc_take(arena, GAP_BYTES, 1);
        job.spaces[part].triangle = part > 0 ? mlc_take_columns(arena, width, width) : result;
        plan_space(&job.spaces[part], &job, pass.block_rows, arena);
    }
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);

    for (size_t j = 0; j < frame->size; j++) {
        const double penalty = mlc_frame_penalty(frame, j);
        *mlc_entry(result, j, j) = job.by_qr ? sqrt(penalty) : penalty;
    }
    MLC_TRY(mlc_pass_run(&pass, reduce_rows, &job, error));
    for (size_t part = 1; part < pass.parts; part++) {
        const mlc_columns other = job.spaces[part].triangle;
        if (job.by_qr)
            mlc_qr_append(result, width, other, width, job.spaces->work);
        else if (frame->is_sparse)
            mlc_add_multiple(result.data, other.data, 1, width * result.stride);
        else
            mlc_gram_merge(result, other, width);
    }
    if (frame->is_sparse)
        mlc_sparse_finish_gram(frame, &job.spaces->list, result);
    return MLC_OK;
}

static mlc_status reduce(reduction job, mlc_columns result, mlc_error *error) {
    mlc_arena arena = {0};
    const mlc_status status = reduce_in(&arena, job, result, error);
    mlc_arena_free(&arena);
    return status;
}

mlc_status mlc_reduce_to_gram(const mlc_frame *frame, const mlc_reweighing *reweighing,
                              mlc_columns result, mlc_error *error) {
    return reduce((reduction){.frame = frame, .reweighing = reweighing}, result, error);
}

mlc_status mlc_reduce_by_qr(const mlc_frame *frame, const mlc_reweighing *reweighing,
                            mlc_columns result, mlc_error *error) {
    return reduce((reduction){.frame = frame, .by_qr = true, .reweighing = reweighing}, result,
                  error);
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

double mlc_smallest_singular_value(mlc_columns r, size_t size, const double *lengths,
                                   double *work) {
    return 1 / largest_value(r, size, lengths, true, work);
}

double mlc_largest_singular_value(mlc_columns r, size_t size, const double *lengths, double *work) {
    return largest_value(r, size, lengths, false, work);
}

/* ---- What a Gram matrix hides ---- */

/* Refines a random u towards the solution of A u = 0, with residuals from the rows themselves. That
 * takes away all that the factor can see, and A u is then noise unless something is hidden. */
static mlc_status probe(bool *hides, const mlc_frame *frame, const mlc_frame *part,
                        mlc_columns factor, const double *lengths, double *step, mlc_arena *arena,
                        mlc_error *error) {
    const mlc_sweep sweep = mlc_sweep_plan(frame, 1, 0, arena);
    double *u = mlc_take_doubles(arena, frame->size),
           *slopes = mlc_take_doubles(arena, frame->size);
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);
    mlc_random random = {0};
    const double ones_length = mlc_frame_ones_length(frame);
    double noise = 0, squares;
    for (size_t k = 0; k < part->size; k++) {
        const size_t j = mlc_frame_whole_place(part, k);
        u[j] = (mlc_random_uniform(&random) - 0.5) / lengths[k];
        noise = hypot(noise, u[j] * mlc_frame_noise(frame, j, lengths[k], ones_length));
    }
    for (int i = 0; i < PROBING_STEPS; i++) {
        MLC_TRY(mlc_sweep_slopes(&sweep, MLC_TARGET_OF_ZEROS, u, slopes, &squares, error));
        if (squares <= noise * noise)
            return MLC_OK;
        for (size_t k = 0; k < part->size; k++)
            step[k] = slopes[mlc_frame_whole_place(part, k)];
        mlc_cholesky_solve(factor, part->size, step);
        for (size_t k = 0; k < part->size; k++)
            u[mlc_frame_whole_place(part, k)] += step[k];
    }
    *hides = true;
    return MLC_OK;
}

mlc_status mlc_gram_hides(bool *hides, const mlc_frame *frame, const mlc_frame *part,
                          mlc_columns gram, const bool *is_loose, mlc_error *error) {
    const size_t size = part->size;
    size_t loose = 0;
    for (size_t k = 1; k < size; k++) {
        *mlc_entry(gram, k, k) *= is_loose[k] ? 1 : pin;
        loose += is_loose[k];
    }
    if (!loose)
        return MLC_OK;
    mlc_arena arena = {0};
    double *lengths = mlc_take_doubles(&arena, size), *work = mlc_take_doubles(&arena, size);
    mlc_status status = arena.failed ? MLC_NO_ROOM_TO_SOLVE(error) : MLC_OK;
    for (size_t k = 0; !status && k < size; k++)
        lengths[k] = sqrt(*mlc_entry(gram, k, k));
    if (!status && mlc_gram_factor_damped(gram, size, work) &&
        mlc_smallest_singular_value(gram, size, lengths, work) < plainly_visible)
        status = probe(hides, frame, part, gram, lengths, work, &arena, error);
    mlc_arena_free(&arena);
    return status;
}
