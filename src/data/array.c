/* Moving values between users' arrays and blocks of reals. */
#include "data/array.h"

#include "kernels/loops.h"

#include <math.h>
#include <string.h>

static ptrdiff_t place_of(const mlc_array *array, size_t row, size_t column) {
    int64_t place = (int64_t)row * array->strides[0], rest = (int64_t)column;
    for (int32_t axis = array->rank - 1; axis > 1; axis--) {
        place += rest % array->shape[axis] * array->strides[axis];
        rest /= array->shape[axis];
    }
    return place + rest * array->strides[1];
}

void *mlc_array_address(const mlc_array *array, size_t row, size_t column) {
    return (char *)array->data +
           place_of(array, row, column) * (ptrdiff_t)mlc_type_size((mlc_type)array->type);
}

static bool are_consecutive(mlc_picks picks) {
    for (size_t i = 1; picks.index && i < picks.count; i++)
        if (mlc_pick(picks, i) != mlc_pick(picks, 0) + i)
            return false;
    return true;
}

bool mlc_array_borrow(mlc_block *block, const mlc_array *array, mlc_picks picks,
                      mlc_precision precision) {
    const int64_t stride = picks.count == 1 ? array->shape[1] : array->strides[0];
    if (array->type != (int32_t)mlc_real_type(precision) || array->rank != 2 ||
        array->strides[1] != 1 || stride < array->shape[1] || stride > MLC_MAX_WIDTH ||
        !are_consecutive(picks))
        return false;
    *block = (mlc_block){mlc_array_address(array, mlc_pick(picks, 0), 0), (size_t)stride};
    return true;
}

void mlc_array_read_columns(mlc_block target, const mlc_array *array, mlc_picks picks,
                            mlc_range columns, mlc_precision precision) {
    const size_t longest = (size_t)array->shape[array->rank - 1];
    mlc_gather run = {.type = (mlc_type)array->type,
                      .row_step = array->strides[0],
                      .column_step = array->strides[array->rank - 1],
                      .index = picks.index ? picks.index + picks.first : NULL,
                      .rows = picks.count};
    for (size_t column = columns.begin; column < columns.end; column += run.columns) {
        run.data = mlc_array_address(array, picks.index ? 0 : picks.first, column);
        run.columns = mlc_min(longest - (column ? column % longest : 0), columns.end - column);
        mlc_loops_for(precision)->gather(target, &run);
        target.data = (char *)target.data + run.columns * mlc_real_size(precision);
    }
}

void mlc_array_read(mlc_block target, const mlc_array *array, mlc_picks picks,
                    mlc_precision precision) {
    mlc_array_read_columns(target, array, picks, (mlc_range){0, mlc_array_row_size(array)},
                           precision);
}

void mlc_block_convert(mlc_block target, mlc_precision to, mlc_block source, mlc_precision from,
                       size_t rows, size_t columns) {
    mlc_loops_for(to)->gather(target,
                              &(mlc_gather){source.data, mlc_real_type(from),
                                            (ptrdiff_t)source.stride, 1, NULL, rows, columns});
}

void mlc_array_write(const mlc_array *array, size_t first, size_t count, mlc_block source,
                     mlc_precision precision) {
    const size_t width = mlc_array_row_size(array);
    const mlc_precision wanted = array->type == MLC_F32 ? MLC_FLOAT32 : MLC_FLOAT64;
    mlc_block target;
    if (mlc_array_borrow(&target, array, (mlc_picks){NULL, first, count}, wanted)) {
        mlc_block_convert(target, wanted, source, precision, count, width);
        return;
    }
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < width; j++)
            mlc_array_set(array, first + i, j,
                          mlc_real_get(source.data, i * source.stride + j, precision));
}

void mlc_array_write_part(const mlc_array *array, size_t row, mlc_range columns,
                          const double *source) {
    const size_t count = columns.end - columns.begin;
    const mlc_precision wanted = array->type == MLC_F32 ? MLC_FLOAT32 : MLC_FLOAT64;
    mlc_block target;
    if (!mlc_array_borrow(&target, array, (mlc_picks){NULL, row, 1}, wanted)) {
        for (size_t j = 0; j < count; j++)
            mlc_array_set(array, row, columns.begin + j, source ? source[j] : 0);
        return;
    }
    target.data = (char *)target.data + columns.begin * mlc_real_size(wanted);
    if (source)
        mlc_block_convert(target, wanted, (mlc_block){(void *)source, count}, MLC_FLOAT64, 1,
                          count);
    else
        memset(target.data, 0, count * mlc_real_size(wanted));
}

void mlc_array_clear(const mlc_array *array, size_t row, size_t first) {
    const size_t end = mlc_array_row_size(array);
    const size_t run = array->rank == 2 && array->strides[1] == 1 ? end - first : 1;
    for (size_t j = first; j < end; j += run)
        memset(mlc_array_address(array, row, j), 0, run * mlc_type_size((mlc_type)array->type));
}

double mlc_array_get(const mlc_array *array, size_t row, size_t column) {
    return mlc_element(array->data, (mlc_type)array->type, place_of(array, row, column));
}

void mlc_array_set(const mlc_array *array, size_t row, size_t column, double value) {
    const ptrdiff_t place = place_of(array, row, column);
    switch (array->type) {
    case MLC_F32:
        ((float *)array->data)[place] = (float)value;
        break;
    case MLC_F64:
        ((double *)array->data)[place] = value;
        break;
    case MLC_I32:
        ((int32_t *)array->data)[place] = (int32_t)value;
        break;
    case MLC_I64:
        ((int64_t *)array->data)[place] = (int64_t)value;
        break;
    default:
        ((uint8_t *)array->data)[place] = (uint8_t)value;
    }
}

void mlc_array_copy_element(const mlc_array *target, size_t to_row, const mlc_array *source,
                            size_t from_row, size_t column) {
    if (target->type == source->type)
        memcpy(mlc_array_address(target, to_row, column),
               mlc_array_address(source, from_row, column), mlc_type_size((mlc_type)source->type));
    else
        mlc_array_set(target, to_row, column, mlc_array_get(source, from_row, column));
}

bool mlc_array_get_label(const mlc_array *array, size_t row, int64_t *label) {
    const ptrdiff_t place = (ptrdiff_t)row * array->strides[0];
    if (array->type == MLC_I64) {
        *label = ((const int64_t *)array->data)[place];
        return true;
    }
    const double value = mlc_element(array->data, (mlc_type)array->type, place);
    *label = fabs(value) < 0x1p63 ? (int64_t)value : 0;
    return (double)*label == value;
}

bool mlc_type_holds(mlc_type type, int64_t label) {
    const int64_t most = type == MLC_F32   ? INT64_C(1) << 24
                         : type == MLC_F64 ? INT64_C(1) << 53
                         : type == MLC_I32 ? INT32_MAX
                         : type == MLC_I64 ? INT64_MAX
                                           : UINT8_MAX;
    const int64_t least = type == MLC_U8                       ? 0
                          : type == MLC_I32 || type == MLC_I64 ? -most - 1
                                                               : -most;
    return label >= least && label <= most;
}

void mlc_array_set_label(const mlc_array *array, size_t row, int64_t label) {
    if (array->type == MLC_I64)
        ((int64_t *)array->data)[place_of(array, row, 0)] = label;
    else
        mlc_array_set(array, row, 0, (double)label);
}

void mlc_array_write_labels(const mlc_array *array, size_t first, size_t count,
                            const int64_t *labels, const uint32_t *places) {
    const ptrdiff_t step = array->strides[0];
    void *start = mlc_array_address(array, first, 0);
    for (size_t i = 0; i < count; i++)
        if (array->type == MLC_I64)
            ((int64_t *)start)[(ptrdiff_t)i * step] = labels[places[i]];
        else if (array->type == MLC_I32)
            ((int32_t *)start)[(ptrdiff_t)i * step] = (int32_t)labels[places[i]];
        else
            mlc_array_set(array, first + i, 0, (double)labels[places[i]]);
}
