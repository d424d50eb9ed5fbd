/* The products of one row with a matrix: stochastic descent, and single predictions. */
#include "layers/affine.h"

/* Inputs that are searched for zeros at a time, and vectors that are kept in registers. */
enum { CHUNK = 1024, STRIP = 4 };

typedef struct {
    uint32_t places[CHUNK + LANES];
    size_t count;
} nonzeros;

/* The places where x is not zero, or `other` if there is one. */
static void list_nonzeros(nonzeros *list, const real *x, const real *other, size_t count) {
    size_t listed = 0;
    for (size_t k = 0; k < count; k += LANES) {
        vec v = vec_load(x + k, count - k);
        if (other)
            v = (vec)((vec_mask)v | (vec_mask)vec_load(other + k, count - k));
        listed += vec_list_nonzero(list->places + listed, v, (uint32_t)k);
    }
    list->count = listed;
}

VEC_INLINE void forward_strip(real *y, const real *x, mlc_block w, mlc_row_update owed,
                              const nonzeros *list, size_t vectors) {
    vec sums[STRIP] = {0}, change[STRIP] = {0};
    for (size_t v = 0; owed.x && v < vectors; v++)
        change[v] = vec_load(owed.y + v * LANES, LANES);
    for (size_t n = 0, count = list->count; n < count; n++) {
        const size_t k = list->places[n];
        const vec now = vec_all(x[k]), before = vec_all(owed.x ? owed.x[k] : 0);
        if (owed.x)
            __builtin_prefetch(owed.upcoming + k);
        for (size_t v = 0; v < vectors; v++) {
            real *place = block_at(w, k, v * LANES);
            vec weights = vec_load(place, LANES);
            if (owed.x)
                vec_store(place, LANES, weights = vec_fma(before, change[v], weights));
            sums[v] = vec_fma(now, weights, sums[v]);
        }
    }
    for (size_t v = 0; v < vectors; v++)
        vec_add_to(y + v * LANES, LANES, sums[v]);
}

VEC_INLINE void forward(real *y, const real *x, mlc_block w, size_t depth, size_t width,
                        mlc_row_update owed) {
    nonzeros list;
    for (size_t k = 0; k < depth; k += CHUNK) {
        list_nonzeros(&list, x + k, owed.x ? owed.x + k : NULL, mlc_min(CHUNK, depth - k));
        for (size_t j = 0, vectors; j < width; j += vectors * LANES) {
            const mlc_block strip = {block_at(w, k, j), w.stride};
            const mlc_row_update part =
                owed.x ? (mlc_row_update){owed.x + k, owed.y + j, owed.upcoming + k} : owed;
            vectors = j + STRIP * LANES <= width ? STRIP : 1;
            if (vectors == STRIP)
                forward_strip(y + j, x + k, strip, part, &list, STRIP);
            else
                forward_strip(y + j, x + k, strip, part, &list, 1);
        }
    }
}

void mlc_row_forward(real *y, const real *x, mlc_block w, size_t depth, size_t width,
                     mlc_row_update owed) {
    if (owed.x) /* each call is compiled for its own case */
        forward(y, x, w, depth, width, owed);
    else
        forward(y, x, w, depth, width, (mlc_row_update){0});
}

VEC_INLINE real dot(const real *a, const real *b, size_t count) {
    vec sums = {0};
    for (size_t j = 0; j < count; j += LANES)
        sums = vec_fma(vec_load(a + j, count - j), vec_load(b + j, count - j), sums);
    return vec_sum(sums);
}

void mlc_row_input_gradient(real *x, const real *y, mlc_block w, size_t depth, size_t width) {
    for (size_t k = 0; k < depth; k++)
        x[k] += dot(block_at(w, k, 0), y, width);
}

void mlc_column_forward(mlc_block y, mlc_block x, const real *w, size_t rows, size_t depth) {
    for (size_t i = 0; i < rows; i++)
        *block_at(y, i, 0) += dot(block_at(x, i, 0), w, depth);
}

/* `tail` is how many reals the last vector holds. */
VEC_INLINE void update_strip(real *w, size_t stride, real scale, const real *x, const real *y,
                             const nonzeros *list, size_t vectors, size_t tail) {
    vec scaled[STRIP];
    for (size_t v = 0; v < vectors; v++)
        scaled[v] = scale * vec_load(y + v * LANES, tail);
    for (size_t n = 0, count = list->count; n < count; n++) {
        const size_t k = list->places[n];
        const vec factor = vec_all(x[k]);
        for (size_t v = 0; v < vectors; v++) {
            real *target = w + k * stride + v * LANES;
            vec_store(target, tail, vec_fma(factor, scaled[v], vec_load(target, tail)));
        }
    }
}

void mlc_row_weight_gradient(mlc_block w, real scale, const real *x, const real *y, size_t depth,
                             size_t width) {
    nonzeros list;
    for (size_t k = 0; k < depth; k += CHUNK) {
        list_nonzeros(&list, x + k, NULL, mlc_min(CHUNK, depth - k));
        size_t j = 0;
        for (; j + STRIP * LANES <= width; j += STRIP * LANES)
            update_strip(block_at(w, k, j), w.stride, scale, x + k, y + j, &list, STRIP, LANES);
        for (; j < width; j += LANES)
            update_strip(block_at(w, k, j), w.stride, scale, x + k, y + j, &list, 1, width - j);
    }
}
