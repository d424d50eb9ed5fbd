/* Squared distances from rows to centres. Each lane of a vector is a row.
 *
 * Wide rows go through GEMM, as |x|^2 - 2 x.c + |c|^2 with x and c taken from the mean of the
 * centres. That still cancels where a row is much nearer to a centre than to the mean, as in tight
 * clusters that lie far apart, so just those distances are measured again from the differences. */
#include "kernels/distances.h"

#include "kernels/blas.h"
#include "kernels/loops.h"

/* Up to so many columns, or so many centres, the differences cost less than preparing a product. */
enum { NARROW = 16, FEW_CENTRES = 8 };

/* The vectors of rows that go through the differences together. */
enum { RUN = 4 };

/* A distance below this share of |x|^2 has lost too many digits. */
static const real least_share = BY_PRECISION(0x1p-4F, 0x1p-10);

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
    return centres->width <= (centres->count <= FEW_CENTRES ? MLC_SLAB_COLUMNS : NARROW);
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
    memset(at.origin, 0, width * sizeof(real));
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

/* slab: [width][MLC_TILE_ROWS] */
static void by_differences(real *distances, const mlc_centres *centres, const real *slab,
                           size_t rows) {
    const size_t count = centres->count, width = centres->width;
    const mlc_block values = centres->values;
    for (size_t i = 0; i < rows; i += RUN * LANES)
        for (size_t j = 0; j < count; j++) {
            const real *centre = block_at(values, j, 0);
            vec sums[RUN] = {0};
            for (size_t p = 0; p < width; p++)
#pragma GCC unroll 4
                for (size_t v = 0; v < RUN; v++) {
                    const vec difference =
                        vec_load(slab + p * MLC_TILE_ROWS + i + v * LANES, LANES) - centre[p];
                    sums[v] = vec_fma(difference, difference, sums[v]);
                }
#pragma GCC unroll 4
            for (size_t v = 0; v < RUN; v++)
                vec_store(distances + j * MLC_TILE_ROWS + i + v * LANES, LANES, sums[v]);
        }
}

/* Takes the origin from a slab of `depth` columns, and adds its squares to the rows' norms. */
static void shift(real *slab, real *norms, const real *origin, size_t depth, size_t rows) {
    for (size_t i = 0; i < rows; i += LANES) {
        vec sum = {0};
        for (size_t p = 0; p < depth; p++) {
            const vec x = vec_load(slab + p * MLC_TILE_ROWS + i, LANES) - origin[p];
            vec_store(slab + p * MLC_TILE_ROWS + i, LANES, x);
            sum = vec_fma(x, x, sum);
        }
        vec_add_to(norms + i, LANES, sum);
    }
}

/* Turns the products -2 x.c of LANES rows, of which `rows` are real, into distances. */
static void complete(real *distances, vec norms, const mlc_centres *centres, mlc_block x,
                     size_t rows) {
    const real *centre_norms = frame_of(centres).norms;
    const vec least = least_share * norms;
    const vec_mask present = vec_first(rows);
    for (size_t j = 0; j < centres->count; j++) {
        real *to = distances + j * MLC_TILE_ROWS;
        const vec distance = vec_load(to, LANES) + (norms + centre_norms[j]);
        vec_store(to, LANES, distance);
        uint32_t doubtful[LANES];
        const size_t count = vec_list_nonzero(
            doubtful, vec_select(present & ~(distance >= least), vec_all(1), vec_all(0)), 0);
        for (size_t n = 0; n < count; n++)
            to[doubtful[n]] = MLC_VARIANT(mlc_distance)(
                block_at(x, doubtful[n], 0), block_at(centres->values, j, 0), centres->width);
    }
}

static void by_products(real *distances, const mlc_centres *centres, real *slab, mlc_block x,
                        size_t rows) {
    const frame at = frame_of(centres);
    const mlc_block transposed = {slab, MLC_TILE_ROWS};
    real norms[MLC_TILE_ROWS] = {0};
    for (size_t p = 0; p < centres->width; p += MLC_SLAB_COLUMNS) {
        const size_t depth = mlc_min(MLC_SLAB_COLUMNS, centres->width - p);
        MLC_VARIANT(mlc_loops).transpose(transposed, (mlc_block){block_at(x, 0, p), x.stride}, rows,
                                         depth);
        shift(slab, norms, at.origin + p, depth, rows);
        mlc_gemm(&(mlc_gemm_call){.precision = REAL_PRECISION,
                                  .form = MLC_AB,
                                  .m = centres->count,
                                  .n = mlc_round_up(rows, 64 / sizeof(real)),
                                  .k = depth,
                                  .alpha = -2,
                                  .a = {block_at(at.shifted, 0, p), at.shifted.stride},
                                  .b = transposed,
                                  .c = {distances, MLC_TILE_ROWS},
                                  .add = p > 0});
    }
    for (size_t i = 0; i < rows; i += LANES)
        complete(distances + i, vec_load(norms + i, LANES), centres,
                 mlc_block_from(x, i, REAL_PRECISION), rows - i);
}

void MLC_VARIANT(mlc_distances)(real *distances, const mlc_centres *centres, mlc_block x,
                                size_t rows) {
    real *slab = distances + centres->count * MLC_TILE_ROWS;
    if (goes_by_differences(centres)) {
        MLC_VARIANT(mlc_loops).transpose((mlc_block){slab, MLC_TILE_ROWS}, x, rows, centres->width);
        by_differences(distances, centres, slab, rows);
    } else {
        by_products(distances, centres, slab, x, rows);
    }
}
