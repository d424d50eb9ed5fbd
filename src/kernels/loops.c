/* Loops over flat arrays of reals. */
#include "kernels/loops.h"

#include "kernels/vector.h"

VEC_INLINE void convert_by(real *restrict target, const void *restrict source, mlc_type type,
                           ptrdiff_t step, ptrdiff_t count) {
    switch (type) {
    case MLC_F32:
        for (ptrdiff_t i = 0; i < count; i++)
            target[i] = (real)((const float *)source)[i * step];
        break;
    case MLC_F64:
        for (ptrdiff_t i = 0; i < count; i++)
            target[i] = (real)((const double *)source)[i * step];
        break;
    case MLC_I32:
        for (ptrdiff_t i = 0; i < count; i++)
            target[i] = (real)((const int32_t *)source)[i * step];
        break;
    case MLC_I64:
        for (ptrdiff_t i = 0; i < count; i++)
            target[i] = (real)((const int64_t *)source)[i * step];
        break;
    case MLC_U8:
        for (ptrdiff_t i = 0; i < count; i++)
            target[i] = (real)((const uint8_t *)source)[i * step];
        break;
    }
}

static void convert(void *target, const void *source, mlc_type type, ptrdiff_t step, size_t count) {
    if (step == 1) /* a constant step lets the compiler vectorise */
        convert_by(target, source, type, 1, (ptrdiff_t)count);
    else
        convert_by(target, source, type, step, (ptrdiff_t)count);
}

static size_t find_nonfinite(const void *raw, size_t count) {
    const real *x = raw;
    vec_mask seen = {0};
    for (size_t i = 0; i < count; i += LANES)
        seen |= (vec_mask)(vec_load(x + i, count - i) * 0); /* a zero, or NaN */
    if (!isnan(vec_sum((vec)seen)))
        return count;
    size_t place = 0;
    while (isfinite(x[place]))
        place++;
    return place;
}

typedef double wide __attribute__((vector_size(LANES * sizeof(double))));

VEC_INLINE double wide_sum(const wide *sums) {
    double sum = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        sum += (*sums)[lane];
    return sum;
}

static double sum_squares(const void *x, double scale, size_t count) {
    wide sums = {0};
    for (size_t i = 0; i < count; i += LANES) {
        const wide v =
            __builtin_convertvector(vec_load((const real *)x + i, count - i), wide) * scale;
        sums += v * v;
    }
    return wide_sum(&sums);
}

static double sum_magnitudes(const void *x, size_t count) {
    wide sums = {0};
    for (size_t i = 0; i < count; i += LANES)
        sums += __builtin_convertvector(vec_abs(vec_load((const real *)x + i, count - i)), wide);
    return wide_sum(&sums);
}

static void add(void *y, const void *x, double factor, size_t count) {
    for (size_t i = 0; i < count; i += LANES)
        vec_add_to((real *)y + i, count - i,
                   (real)factor * vec_load((const real *)x + i, count - i));
}

static void scale(void *y, const void *x, double factor, size_t count) {
    for (size_t i = 0; i < count; i += LANES)
        vec_store((real *)y + i, count - i,
                  (real)factor * vec_load((const real *)x + i, count - i));
}

static void penalize(void *gradient, const void *weights, double l2, double l1, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        const vec w = vec_load((const real *)weights + i, count - i);
        vec_add_to((real *)gradient + i, count - i, (real)l2 * w + (real)l1 * vec_sign(w));
    }
}

VEC_INLINE void transpose_square(mlc_block target, mlc_block source, size_t rows, size_t columns) {
    vec square[LANES];
#pragma GCC unroll 16
    for (size_t i = 0; i < LANES; i++)
        square[i] = i < rows ? vec_load(block_at(source, i, 0), columns) : vec_all(0);
    vec_transpose(square);
#pragma GCC unroll 16
    for (size_t j = 0; j < LANES; j++)
        if (j < columns)
            vec_store(block_at(target, j, 0), LANES, square[j]);
}

static void transpose(mlc_block target, mlc_block source, size_t rows, size_t columns) {
    for (size_t i = 0; i < rows; i += LANES)
        for (size_t j = 0; j < columns; j += LANES) {
            const mlc_block to = {block_at(target, j, i), target.stride};
            const mlc_block from = {block_at(source, i, j), source.stride};
            if (rows - i >= LANES && columns - j >= LANES)
                transpose_square(to, from, LANES, LANES);
            else
                transpose_square(to, from, rows - i, columns - j);
        }
}

const mlc_loops MLC_VARIANT(mlc_loops) = {
    .convert = convert,
    .find_nonfinite = find_nonfinite,
    .sum_squares = sum_squares,
    .sum_magnitudes = sum_magnitudes,
    .add = add,
    .scale = scale,
    .penalize = penalize,
    .transpose = transpose,
};
