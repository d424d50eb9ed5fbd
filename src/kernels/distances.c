/* Squared distances from rows to centres. Each lane of a vector is a row.
 *
 * Wide rows go through GEMM, as |x|^2 - 2 x.c + |c|^2 with x and c taken from the mean of the
 * centres. That still cancels where a row is much nearer to a centre than to the mean, as in tight
 * clusters that lie far apart, so just those distances are measured again from the differences. */
#include "kernels/distances.h"

#include "kernels/blas.h"
#include "kernels/loops.h"

/* A product saves half the operations. That does not repay the work on its results in the first
 * NARROW columns, nor that on its factors unless the other columns have SMALL_PRODUCT terms. */
enum { NARROW = 16, SMALL_PRODUCT = 384 };

/* The vectors of rows that go past the centres together. */
enum { RUN = 4 };

/* A distance below this share of |x|^2 has lost too many digits. */
static const real least_share = BY_PRECISION(0x1p-5F, 0x1p-10);

/* The parts of centres->prepared. */
typedef struct {
    mlc_block shifted; /* the centres less the origin */
    real *origin, *norms;
} frame;

static frame frame_of(const mlc_centres *centres) {
    const mlc_block shifted = {centres->prepared, centres->values.stride};
    return (frame){shifted, block_at(shifted, centres->count, 0),
                   block_at(shifted, centres->count + 1, 0)};
}

static bool goes_by_differences(const mlc_centres *centres) {
    return centres->width <= mlc_min(MLC_SLAB_COLUMNS, NARROW + SMALL_PRODUCT / centres->count);
}

real MLC_VARIANT(mlc_distance)(const real *x, const real *y, size_t width) {
    vec sum = {0};
    for (size_t p = 0; p < width; p += LANES) {
        const vec difference = vec_load(x + p, width - p) - vec_load(y + p, width - p);
        sum = vec_fma(difference, difference, sum);
    }
    return vec_sum(sum);
}

void MLC_VARIANT(mlc_centres_prepare)(const mlc_centres *centres) {
    if (goes_by_differences(centres))
        return;
    const frame at = frame_of(centres);
    const size_t width = centres->width;
    memset(at.origin, 0, at.shifted.stride * sizeof(real));
    for (size_t j = 0; j < centres->count; j++)
        MLC_VARIANT(mlc_loops).add(at.origin, block_at(centres->values, j, 0),
                                   1 / (double)centres->count, width);
    for (size_t j = 0; j < centres->count; j++) {
        const real *centre = block_at(centres->values, j, 0);
        for (size_t p = 0; p < width; p += LANES)
            vec_store(block_at(at.shifted, j, p), LANES,
                      vec_load(centre + p, LANES) - vec_load(at.origin + p, LANES));
        at.norms[j] = MLC_VARIANT(mlc_distance)(centre, at.origin, width);
    }
}

/* Transposes up to LANES rows and columns of x. Unless `norms` is NULL, it takes the origin from
 * them and adds their squares to that. Meanwhile it asks for the bytes that lie `ahead` of them.
 * `kept` is a constant that bounds `columns`, so that the compiler can drop the other shuffles. */
VEC_INLINE void turn_square(real *slab, vec *norms, mlc_block x, const real *origin, size_t rows,
                            size_t columns, size_t kept, size_t ahead) {
    vec square[LANES];
    const real *row = x.data;
    UNROLL(16)
    for (size_t i = 0; i < LANES; i++) {
        __asm__ volatile("" : "+r"(row)); /* or GCC keeps a pointer for each row, on the stack */
        if (kept == LANES || x.stride > kept || i % 4 == 0)
            __builtin_prefetch((const char *)row + ahead, 0, 2);
        square[i] = vec_load(row, columns);
        row += i + 1 < rows ? x.stride : 0;
    }
    vec_transpose(square);
    UNROLL(16)
    for (size_t p = 0; p < kept; p++) {
        if (norms) {
            square[p] -= origin[p];
            *norms = vec_fma(square[p], square[p], *norms);
        }
        vec_store(slab + p * MLC_TILE_ROWS, LANES, square[p]);
    }
}

/* The same for a slab of `depth` columns, into slab[depth][MLC_TILE_ROWS]. */
VEC_INLINE void turn(real *slab, vec *norms, mlc_block x, const real *origin, size_t rows,
                     size_t depth, size_t ahead) {
    for (size_t i = 0; i < rows; i += LANES) {
        vec sum = {0}, *squares = norms ? &sum : NULL;
        for (size_t p = 0; p < depth; p += LANES) {
            const mlc_block from = {block_at(x, i, p), x.stride};
            const real *part = norms ? origin + p : NULL;
            real *to = slab + p * MLC_TILE_ROWS + i;
            if (rows - i < LANES)
                turn_square(to, squares, from, part, rows - i, depth - p, LANES, ahead);
            else if (4 * (depth - p) <= LANES)
                turn_square(to, squares, from, part, LANES, depth - p, LANES / 4, ahead);
            else if (depth - p < LANES)
                turn_square(to, squares, from, part, LANES, depth - p, LANES, ahead);
            else
                turn_square(to, squares, from, part, LANES, LANES, LANES, ahead);
        }
        if (norms)
            norms[i / LANES] += sum;
    }
}

/* The bytes from a slab of x to the next, which is in these rows or in the next tile. */
static size_t step_from(size_t column, size_t width, size_t stride) {
    const bool is_last = column + MLC_SLAB_COLUMNS >= width;
    return (is_last ? MLC_TILE_ROWS * stride - column : MLC_SLAB_COLUMNS) * sizeof(real);
}

/* From RUN vectors of rows to one centre. */
VEC_INLINE void sum_differences(real *distances, const real *slab, const real *centre,
                                size_t width) {
    vec sums[RUN] = {0};
    for (size_t p = 0; p < width; p++) {
        UNROLL(4)
        for (size_t v = 0; v < RUN; v++) {
            const vec difference =
                vec_load(slab + p * MLC_TILE_ROWS + v * LANES, LANES) - centre[p];
            sums[v] = vec_fma(difference, difference, sums[v]);
        }
    }
    UNROLL(4)
    for (size_t v = 0; v < RUN; v++)
        vec_store(distances + v * LANES, LANES, sums[v]);
}

static void by_differences(real *distances, const mlc_centres *centres, real *slab, mlc_block x,
                           size_t rows) {
    const size_t count = centres->count, width = centres->width;
    const mlc_block values = centres->values;
    turn(slab, NULL, x, NULL, rows, width, step_from(0, width, x.stride));
    for (size_t i = 0; i < rows; i += RUN * LANES)
        for (size_t j = 0; j < count; j++)
            sum_differences(distances + j * MLC_TILE_ROWS + i, slab + i, block_at(values, j, 0),
                            width);
}

/* Measures again whatever is below `least` in LANES rows, of which `rows` are real. */
static void remeasure(real *distances, vec least, const mlc_centres *centres, mlc_block x,
                      size_t rows) {
    for (size_t j = 0; j < centres->count; j++) {
        real *to = distances + j * MLC_TILE_ROWS;
        uint32_t lanes[LANES];
        const size_t count =
            mlc_list_lanes(lanes, vec_first(rows) & ~(vec_load(to, LANES) >= least));
        for (size_t n = 0; n < count; n++)
            to[lanes[n]] = MLC_VARIANT(mlc_distance)(
                block_at(x, lanes[n], 0), block_at(centres->values, j, 0), centres->width);
    }
}

/* Turns the products -2 x.c of such rows into distances. */
static void complete(real *distances, vec norms, const mlc_centres *centres, mlc_block x,
                     size_t rows) {
    const real *centre_norms = frame_of(centres).norms;
    const size_t count = centres->count;
    const vec least = least_share * norms;
    vec_mask sound = ~(vec_mask){0};
    for (size_t j = 0; j < count; j++) {
        real *to = distances + j * MLC_TILE_ROWS;
        const vec distance = vec_load(to, LANES) + (norms + centre_norms[j]);
        vec_store(to, LANES, distance);
        sound &= distance >= least;
    }
    uint32_t lanes[LANES];
    if (mlc_list_lanes(lanes, ~sound))
        remeasure(distances, least, centres, x, rows);
}

static void by_products(real *distances, const mlc_centres *centres, real *slab, mlc_block x,
                        size_t rows) {
    const frame at = frame_of(centres);
    vec norms[MLC_TILE_ROWS / LANES] = {0};
    for (size_t p = 0; p < centres->width; p += MLC_SLAB_COLUMNS) {
        const size_t depth = mlc_min(MLC_SLAB_COLUMNS, centres->width - p);
        turn(slab, norms, (mlc_block){block_at(x, 0, p), x.stride}, at.origin + p, rows, depth,
             step_from(p, centres->width, x.stride));
        mlc_gemm(&(mlc_gemm_call){.precision = REAL_PRECISION,
                                  .form = MLC_AB,
                                  .m = centres->count,
                                  .n = mlc_round_up(rows, 64 / sizeof(real)),
                                  .k = depth,
                                  .alpha = -2,
                                  .a = {block_at(at.shifted, 0, p), at.shifted.stride},
                                  .b = {slab, MLC_TILE_ROWS},
                                  .c = {distances, MLC_TILE_ROWS},
                                  .add = p > 0});
    }
    for (size_t i = 0; i < rows; i += LANES)
        complete(distances + i, norms[i / LANES], centres, mlc_block_from(x, i, REAL_PRECISION),
                 rows - i);
}

void MLC_VARIANT(mlc_distances)(real *distances, const mlc_centres *centres, mlc_block x,
                                size_t rows) {
    real *slab = distances + centres->count * MLC_TILE_ROWS;
    if (goes_by_differences(centres))
        by_differences(distances, centres, slab, x, rows);
    else
        by_products(distances, centres, slab, x, rows);
}

void MLC_VARIANT(mlc_nearest)(uint32_t *nearest, real *least, const real *distances, size_t count,
                              size_t rows) {
    for (size_t i = 0; i < rows; i += RUN * LANES) {
        vec lowest[RUN];
        vec_mask labels[RUN] = {0}, label = {0};
        UNROLL(4)
        for (size_t v = 0; v < RUN; v++)
            lowest[v] = vec_load(distances + i + v * LANES, LANES);
        for (size_t j = 1; j < count; j++) {
            label += 1;
            UNROLL(4)
            for (size_t v = 0; v < RUN; v++) {
                const vec distance = vec_load(distances + j * MLC_TILE_ROWS + i + v * LANES, LANES);
                labels[v] = (vec_mask)vec_select(distance < lowest[v], (vec)label, (vec)labels[v]);
                lowest[v] = vec_min(distance, lowest[v]);
            }
        }
        UNROLL(4)
        for (size_t v = 0; v < RUN; v++) {
            const vec_u32 narrow = __builtin_convertvector(labels[v], vec_u32);
            memcpy(nearest + i + v * LANES, &narrow, sizeof narrow);
            vec_store(least + i + v * LANES, LANES, lowest[v]);
        }
    }
}
