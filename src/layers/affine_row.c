/* The products of one row with a matrix: stochastic descent, and single predictions. */
#include "layers/affine.h"

/* Inputs that are searched for zeros at a time, and vectors that are kept in registers. */
enum { CHUNK = 1024, STRIP = 4 };

typedef struct {
    uint32_t places[CHUNK + LANES];
    size_t count;
} nonzeros;

static void list_nonzeros(nonzeros *list, const real *x, size_t count) {
    size_t listed = 0;
    for (size_t k = 0; k < count; k += LANES)
        listed += vec_list_nonzero(list->places + listed, vec_load(x + k, count - k), (uint32_t)k);
    list->count = listed;
}

/* Two sets of sums take the listed rows in turn, to hide the latency of the additions. */
VEC_INLINE void forward_strip(real *y, const real *x, const real *w, size_t stride,
                              const nonzeros *list, size_t vectors) {
    vec even[STRIP] = {0}, odd[STRIP] = {0};
    for (size_t n = 0; n < list->count; n += 2) {
        const bool paired = n + 1 < list->count;
        const size_t a = list->places[n], b = list->places[n + paired];
        const vec xa = vec_all(x[a]), xb = vec_all(paired ? x[b] : 0);
        for (size_t v = 0; v < vectors; v++) {
            even[v] = vec_fma(xa, vec_load(w + a * stride + v * LANES, LANES), even[v]);
            odd[v] = vec_fma(xb, vec_load(w + b * stride + v * LANES, LANES), odd[v]);
        }
    }
    for (size_t v = 0; v < vectors; v++)
        vec_add_to(y + v * LANES, LANES, even[v] + odd[v]);
}

void mlc_row_forward(real *y, const real *x, mlc_block w, size_t depth, size_t width) {
    nonzeros list;
    for (size_t k = 0; k < depth; k += CHUNK) {
        list_nonzeros(&list, x + k, mlc_min(CHUNK, depth - k));
        size_t j = 0;
        for (; j + STRIP * LANES <= width; j += STRIP * LANES)
            forward_strip(y + j, x + k, block_at(w, k, j), w.stride, &list, STRIP);
        for (; j < width; j += LANES)
            forward_strip(y + j, x + k, block_at(w, k, j), w.stride, &list, 1);
    }
}

void mlc_row_input_gradient(real *x, const real *y, mlc_block w, size_t depth, size_t width) {
    for (size_t k = 0; k < depth; k++) {
        const real *row = block_at(w, k, 0);
        vec sums = {0};
        for (size_t j = 0; j < width; j += LANES)
            sums = vec_fma(vec_load(row + j, width - j), vec_load(y + j, width - j), sums);
        x[k] += vec_sum(sums);
    }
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
        list_nonzeros(&list, x + k, mlc_min(CHUNK, depth - k));
        size_t j = 0;
        for (; j + STRIP * LANES <= width; j += STRIP * LANES)
            update_strip(block_at(w, k, j), w.stride, scale, x + k, y + j, &list, STRIP, LANES);
        for (; j < width; j += LANES)
            update_strip(block_at(w, k, j), w.stride, scale, x + k, y + j, &list, 1, width - j);
    }
}
