/* Squared distances from rows to centres, with a small relative error wherever the points lie. */
#pragma once

#include "base/size.h"
#include "kernels/variant.h"

/* Rows are measured a tile at a time, a slab of their columns after another. */
enum { MLC_TILE_ROWS = 64, MLC_SLAB_COLUMNS = 64 };

typedef struct {
    mlc_block values; /* [count][width], padded with zeros to whole cache lines */
    size_t count, width;
    void *prepared; /* mlc_centres_room reals, which follow from the values */
} mlc_centres;

static inline size_t mlc_centres_room(size_t count, size_t stride) {
    return (count + 1) * stride + mlc_round_up(count, MLC_TILE_ROWS);
}

static inline size_t mlc_distances_room(size_t count) {
    return (count + MLC_SLAB_COLUMNS) * MLC_TILE_ROWS;
}

#ifdef MLC_VARIANT_SUFFIX
#include "kernels/vector.h"

/* As vec_list_nonzero, for the lanes of a mask. */
VEC_INLINE size_t mlc_list_lanes(uint32_t *lanes, vec_mask mask) {
    return vec_list_nonzero(lanes, vec_select(mask, vec_all(1), vec_all(0)), 0);
}

/* Between two points, from their differences. */
real MLC_VARIANT(mlc_distance)(const real *x, const real *y, size_t width);

/* Call it whenever the values have changed. */
void MLC_VARIANT(mlc_centres_prepare)(const mlc_centres *centres);

/* From up to MLC_TILE_ROWS rows of x. `distances` has mlc_distances_room reals, and the result is
 * at its start, as [centres->count][MLC_TILE_ROWS]. Needs a buffer from mlc_blas_reserve. */
void MLC_VARIANT(mlc_distances)(real *distances, const mlc_centres *centres, mlc_block x,
                                size_t rows);

/* Each row's nearest of `count` centres, the first in a tie, and its squared distance. Both have
 * room for a whole tile. */
void MLC_VARIANT(mlc_nearest)(uint32_t *nearest, real *least, const real *distances, size_t count,
                              size_t rows);
#endif
