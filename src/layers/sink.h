/* Where the gradients of parameters go, one tile at a time. */
#pragma once

#include "kernels/loops.h"
#include "optimizer/stepper.h"

/* No tile is larger. */
enum { MLC_TILE_BYTES = 65536 };

/* What the penalties add to the gradient of the first `count` parameters: l2 w + l1 sign w. */
typedef struct {
    double l2, l1;
    size_t count;
} mlc_penalty;

/* With a stepper, whose step has begun, each tile updates `values` while it is still in cache.
 * Without one, tiles collect in `gradient`, on top of what is there if `add`. */
typedef struct {
    mlc_precision precision;
    const mlc_stepper *stepper;
    mlc_penalty penalty;
    void *values, *gradient;
    bool add;
    bool is_followed; /* by another update of as many rows, before anyone looks at the values */
} mlc_sink;

/* `lines` runs of `length` parameters, `stride` apart, from `offset` in the flat vector. */
typedef struct {
    size_t offset, lines, length, stride;
    /* Set by mlc_sink_open. The layer writes target = scale * gradient + (add ? target : 0). */
    mlc_block target;
    double scale;
    bool add;
} mlc_tile;

/* `scratch` has MLC_TILE_BYTES, which the tile may use until it is closed. */
void mlc_sink_open(const mlc_sink *sink, mlc_tile *tile, void *scratch);
void mlc_sink_close(const mlc_sink *sink, const mlc_tile *tile);

/* A layer that reads sparse rows scatters its gradient instead, into a target that is laid out like
 * the whole flat vector and needs no closing. It first multiplies its weights by mlc_sink_decay. If
 * the sink has a stepper, mlc_sink_can_scatter must hold. */
mlc_tile mlc_sink_open_all(const mlc_sink *sink);
double mlc_sink_decay(const mlc_sink *sink);

static inline bool mlc_sink_can_scatter(const mlc_stepper *stepper, mlc_penalty penalty) {
    return stepper->rule->is_plain && penalty.l1 == 0;
}

/* Whether a tile would be added straight to the values, and may be added as late as the next
 * forward pass. */
bool mlc_sink_can_wait(const mlc_sink *sink, size_t offset);

/* Adds the penalties for parameters [offset, offset + count) to their own `gradient`. */
void mlc_penalize(mlc_penalty penalty, void *gradient, const void *values, size_t offset,
                  size_t count, mlc_precision precision);

/* (l2 / 2) |w|^2 + l1 |w|_1 */
double mlc_penalty_value(mlc_penalty penalty, const void *values, mlc_precision precision);

#ifdef MLC_VARIANT_SUFFIX
/* Writes one vector of the gradient, at `place` in a tile of one line. */
VEC_INLINE void mlc_tile_store(const mlc_tile *tile, size_t place, vec gradient) {
    real *target = (real *)tile->target.data + place;
    const size_t left = tile->length - place;
    const vec scaled = (real)tile->scale * gradient;
    vec_store(target, left, tile->add ? vec_load(target, left) + scaled : scaled);
}
#endif
