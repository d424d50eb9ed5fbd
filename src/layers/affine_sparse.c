/* The products of sparse rows with a first layer's weights, at the cost of their non-zeros. */
#include "layers/affine.h"

/* Vectors of outputs that are kept in registers. */
enum { STRIP = 4 };

/* Rows in order are fetched this far ahead, so that the next block can be checked in cache. */
enum { ENTRIES_AHEAD = 2048 };

VEC_INLINE real value_at(mlc_sparse x, size_t place) {
    return (real)mlc_sparse_value(&x, place);
}

/* Two sums, so that neither waits for the other. */
VEC_INLINE real dot(mlc_sparse x, mlc_range entries, const real *w) {
    real even = 0, odd = 0;
    size_t k = entries.begin;
    for (; k + 1 < entries.end; k += 2) {
        even += value_at(x, k) * w[mlc_sparse_column(&x, k)];
        odd += value_at(x, k + 1) * w[mlc_sparse_column(&x, k + 1)];
    }
    if (k < entries.end)
        even += value_at(x, k) * w[mlc_sparse_column(&x, k)];
    return even + odd;
}

VEC_INLINE void forward_strip(real *y, real scale, mlc_sparse x, mlc_range entries, mlc_block w,
                              size_t vectors) {
    vec sums[STRIP] = {0};
    for (size_t k = entries.begin; k < entries.end; k++) {
        const real *row = block_at(w, mlc_sparse_column(&x, k), 0);
        for (size_t v = 0; v < vectors; v++)
            sums[v] = vec_fma(vec_all(value_at(x, k)), vec_load(row + v * LANES, LANES), sums[v]);
    }
    for (size_t v = 0; v < vectors; v++)
        vec_add_to(y + v * LANES, LANES, scale * sums[v]);
}

VEC_INLINE void backward_strip(mlc_block w, real scale, mlc_sparse x, mlc_range entries,
                               const real *y, size_t vectors) {
    vec scaled[STRIP];
    for (size_t v = 0; v < vectors; v++)
        scaled[v] = scale * vec_load(y + v * LANES, LANES);
    for (size_t k = entries.begin; k < entries.end; k++) {
        real *row = block_at(w, mlc_sparse_column(&x, k), 0);
        const vec value = vec_all(value_at(x, k));
        for (size_t j = 0; j < vectors * LANES; j += LANES)
            vec_store(row + j, LANES, vec_fma(value, scaled[j / LANES], vec_load(row + j, LANES)));
    }
}

VEC_INLINE void multiply_row(real *y, real scale, mlc_sparse x, mlc_range entries, mlc_block w,
                             size_t width, bool is_backward) {
    if (width == 1 && is_backward) {
        const real factor = scale * *y;
        for (size_t k = entries.begin; k < entries.end; k++)
            ((real *)w.data)[mlc_sparse_column(&x, k)] += factor * value_at(x, k);
    } else if (width == 1) {
        *y += scale * dot(x, entries, w.data);
    }
    for (size_t j = 0, vectors; j + LANES <= width; j += vectors * LANES) {
        const mlc_block strip = {block_at(w, 0, j), w.stride};
        vectors = j + STRIP * LANES <= width ? STRIP : 1;
        if (is_backward && vectors == STRIP)
            backward_strip(strip, scale, x, entries, y + j, STRIP);
        else if (is_backward)
            backward_strip(strip, scale, x, entries, y + j, 1);
        else if (vectors == STRIP)
            forward_strip(y + j, scale, x, entries, strip, STRIP);
        else
            forward_strip(y + j, scale, x, entries, strip, 1);
    }
}

VEC_INLINE void multiply_rows(const mlc_sparse_product *job, mlc_type type, bool indices_are_long) {
    const mlc_sparse_product own = *job;
    mlc_sparse x = *own.x;
    x.type = type, x.indices_are_long = indices_are_long;
    for (size_t i = 0; i < own.picks.count; i++) {
        const mlc_range entries = mlc_sparse_row(&x, mlc_pick(own.picks, i));
        if (!own.picks.index && entries.end + ENTRIES_AHEAD <= x.size)
            mlc_sparse_prefetch(
                &x, (mlc_range){entries.begin + ENTRIES_AHEAD, entries.end + ENTRIES_AHEAD});
        multiply_row(block_at(own.y, i, 0), own.scale, x, entries, own.w, own.width,
                     own.is_backward);
    }
}

/* The usual types get loops of their own. */
void mlc_sparse_multiply(const mlc_sparse_product *job) {
    const mlc_sparse *x = job->x;
    if (x->type == MLC_F64 && !x->indices_are_long)
        multiply_rows(job, MLC_F64, false);
    else if (x->type == MLC_F32 && !x->indices_are_long)
        multiply_rows(job, MLC_F32, false);
    else
        multiply_rows(job, x->type, x->indices_are_long);
}
