/* Loops over flat arrays of reals. */
#include "kernels/loops.h"

#include "kernels/vector.h"

/* Inlined with a constant type, so that the compiler vectorises the conversion. */
VEC_INLINE void gather_type(mlc_block target, mlc_gather source, mlc_type type) {
    const size_t columns = source.columns;
    for (size_t i = 0; i < source.rows; i++) {
        const ptrdiff_t start = (ptrdiff_t)(source.index ? source.index[i] : i) * source.row_step;
        real *restrict row = block_at(target, i, 0);
        if (source.column_step != 1)
            for (size_t j = 0; j < columns; j++)
                row[j] =
                    (real)mlc_element(source.data, type, start + (ptrdiff_t)j * source.column_step);
        else if (type == mlc_real_type(REAL_PRECISION))
            for (size_t j = 0; j < columns; j += LANES)
                vec_store(row + j, columns - j,
                          vec_load((const real *)source.data + start + j, columns - j));
        else
            for (size_t j = 0; j < columns; j++)
                row[j] = (real)mlc_element(source.data, type, start + (ptrdiff_t)j);
    }
}

/* Writes only the first `length` reals of each target row. */
VEC_INLINE void transpose_square(mlc_block target, mlc_block source, size_t rows, size_t columns,
                                 size_t length) {
    vec square[LANES];
    UNROLL(16)
    for (size_t i = 0; i < LANES; i++)
        square[i] = i < rows ? vec_load(block_at(source, i, 0), columns) : vec_all(0);
    vec_transpose(square);
    UNROLL(16)
    for (size_t j = 0; j < LANES; j++)
        if (j < columns)
            vec_store(block_at(target, j, 0), length, square[j]);
}

VEC_INLINE void transpose_squares(mlc_block target, mlc_block source, size_t rows, size_t columns,
                                  bool pads) {
    for (size_t i = 0; i < rows; i += LANES)
        for (size_t j = 0; j < columns; j += LANES) {
            const mlc_block to = {block_at(target, j, i), target.stride};
            const mlc_block from = {block_at(source, i, j), source.stride};
            if (rows - i >= LANES && columns - j >= LANES)
                transpose_square(to, from, LANES, LANES, LANES);
            else if (columns - j >= LANES)
                transpose_square(to, from, rows - i, LANES, pads ? LANES : rows - i);
            else if (rows - i >= LANES)
                transpose_square(to, from, LANES, columns - j, LANES);
            else
                transpose_square(to, from, rows - i, columns - j, pads ? LANES : rows - i);
        }
}

static void transpose(mlc_block target, mlc_block source, size_t rows, size_t columns) {
    transpose_squares(target, source, rows, columns, true);
}

/* From consecutive rows of a column-major array of reals. */
static void gather_columns(mlc_block target, mlc_block source, size_t rows, size_t columns) {
    real *to = target.data;
    const real *from = source.data;
    if (columns == 1 && target.stride == 1)
        memcpy(to, from, rows * sizeof *to);
    else if (columns == 2 && target.stride == 2)
        for (size_t i = 0; i < rows; i++)
            to[2 * i] = from[i], to[2 * i + 1] = from[source.stride + i];
    else
        transpose_squares(target, source, columns, rows, false);
}

static void gather(mlc_block target, const mlc_gather *source) {
    if (source->type == mlc_real_type(REAL_PRECISION) && source->row_step == 1 &&
        source->column_step > 0 && !source->index)
        gather_columns(target, (mlc_block){(void *)source->data, (size_t)source->column_step},
                       source->rows, source->columns);
    else if (source->type == MLC_F32)
        gather_type(target, *source, MLC_F32);
    else if (source->type == MLC_F64)
        gather_type(target, *source, MLC_F64);
    else if (source->type == MLC_I32)
        gather_type(target, *source, MLC_I32);
    else if (source->type == MLC_I64)
        gather_type(target, *source, MLC_I64);
    else
        gather_type(target, *source, MLC_U8);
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

static size_t find_infinite(const void *raw, size_t count) {
    const real *x = raw;
    vec top = {0};
    for (size_t i = 0; i < count; i += LANES)
        top = vec_max(vec_abs(vec_load(x + i, count - i)), top); /* passes over NaN */
    if (isfinite(vec_largest(top)))
        return count;
    size_t place = 0;
    while (!isinf(x[place]))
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

static double dot(const void *x, const void *y, double scale, size_t count) {
    wide sums = {0};
    for (size_t i = 0; i < count; i += LANES) {
        const wide a = __builtin_convertvector(vec_load((const real *)x + i, count - i), wide);
        const wide b = __builtin_convertvector(vec_load((const real *)y + i, count - i), wide);
        sums += (scale * a) * (scale * b);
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

const mlc_loops MLC_VARIANT(mlc_loops) = {
    .gather = gather,
    .find_nonfinite = find_nonfinite,
    .find_infinite = find_infinite,
    .dot = dot,
    .sum_magnitudes = sum_magnitudes,
    .add = add,
    .scale = scale,
    .penalize = penalize,
    .transpose = transpose,
};
