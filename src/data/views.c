/* Making and checking views of arrays. */
#include "base/size.h"
#include "base/text.h"
#include "data/array.h"

mlc_array mlc_array_of(const void *data, mlc_type type, int32_t rank, const int64_t *shape) {
    mlc_array array = {.data = (void *)data, .type = (int32_t)type, .rank = shape ? rank : 0};
    if (rank < 1 || array.rank > MLC_MAX_RANK)
        return array;
    uint64_t stride = 1; /* wraps for absurd shapes, which mlc_array_check refuses */
    for (int32_t axis = array.rank; axis-- > 0;) {
        array.shape[axis] = shape[axis];
        array.strides[axis] = (int64_t)stride;
        stride *= (uint64_t)shape[axis];
    }
    return array;
}

mlc_array mlc_vector_f32(const float *data, int64_t length) {
    return mlc_array_of(data, MLC_F32, 1, &length);
}

mlc_array mlc_matrix_f32(const float *data, int64_t rows, int64_t columns) {
    return mlc_array_of(data, MLC_F32, 2, (int64_t[]){rows, columns});
}

mlc_array mlc_vector_f64(const double *data, int64_t length) {
    return mlc_array_of(data, MLC_F64, 1, &length);
}

mlc_array mlc_matrix_f64(const double *data, int64_t rows, int64_t columns) {
    return mlc_array_of(data, MLC_F64, 2, (int64_t[]){rows, columns});
}

mlc_array mlc_vector_i32(const int32_t *data, int64_t length) {
    return mlc_array_of(data, MLC_I32, 1, &length);
}

mlc_array mlc_matrix_i32(const int32_t *data, int64_t rows, int64_t columns) {
    return mlc_array_of(data, MLC_I32, 2, (int64_t[]){rows, columns});
}

mlc_array mlc_vector_i64(const int64_t *data, int64_t length) {
    return mlc_array_of(data, MLC_I64, 1, &length);
}

mlc_array mlc_matrix_i64(const int64_t *data, int64_t rows, int64_t columns) {
    return mlc_array_of(data, MLC_I64, 2, (int64_t[]){rows, columns});
}

mlc_array mlc_vector_u8(const uint8_t *data, int64_t length) {
    return mlc_array_of(data, MLC_U8, 1, &length);
}

mlc_array mlc_matrix_u8(const uint8_t *data, int64_t rows, int64_t columns) {
    return mlc_array_of(data, MLC_U8, 2, (int64_t[]){rows, columns});
}

size_t mlc_type_size(mlc_type type) {
    return type == MLC_U8 ? 1 : type == MLC_F32 || type == MLC_I32 ? 4 : 8;
}

mlc_status mlc_array_check(const mlc_array *array, const char *name, mlc_error *error) {
    if (!array)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "%s is NULL", name);
    if (array->type < MLC_F32 || array->type > MLC_U8)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "%s has the unknown element type %d", name,
                        (int)array->type);
    if (array->rank < 1 || array->rank > MLC_MAX_RANK)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "%s has %d axes; expected 1 to %d", name,
                        (int)array->rank, MLC_MAX_RANK);

    /* Small enough that no sum over the axes, in bytes, overflows. */
    const size_t reach = PTRDIFF_MAX / 8 / MLC_MAX_RANK;
    size_t size = 1;
    for (int32_t axis = 0; axis < array->rank; axis++) {
        const int64_t extent = array->shape[axis], stride = array->strides[axis];
        if (extent == 0 && axis == 0)
            return MLC_FAIL(error, MLC_ERROR_DATA, "%s has no rows", name);
        if (extent < 1)
            return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "%s has length %lld along axis %d", name,
                            (long long)extent, (int)axis);
        size = mlc_product(size, (size_t)extent);
        const size_t step = stride < 0 ? 0 - (size_t)stride : (size_t)stride;
        if (size > reach || mlc_product((size_t)extent, step) > reach)
            return MLC_FAIL(error, MLC_ERROR_MEMORY, "the size of %s overflows at axis %d", name,
                            (int)axis);
    }
    if (size / (size_t)array->shape[0] > MLC_MAX_WIDTH)
        return MLC_FAIL(error, MLC_ERROR_MEMORY, "%s has %zu values in a row; the limit is %d",
                        name, size / (size_t)array->shape[0], MLC_MAX_WIDTH);
    if (!array->data)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the data of %s is NULL", name);
    if ((uintptr_t)array->data % mlc_type_size((mlc_type)array->type))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the data of %s is not aligned for its type",
                        name);
    return MLC_OK;
}

mlc_array_text mlc_array_shape(const mlc_array *array) {
    mlc_array_text shape = {"["};
    for (int32_t axis = 0; axis < array->rank; axis++)
        mlc_append(shape.text, sizeof shape.text, "%lld%s", (long long)array->shape[axis],
                   axis + 1 < array->rank ? ", " : "]");
    return shape;
}

mlc_shape mlc_array_row_shape(const mlc_array *array) {
    if (array->rank == 2)
        return mlc_flat_shape((size_t)array->shape[1]);
    mlc_shape shape = mlc_flat_shape(1);
    for (size_t axis = 1; axis < (size_t)array->rank; axis++) {
        shape.rank = axis;
        shape.extent[axis - 1] = (size_t)array->shape[axis];
    }
    shape.size = mlc_array_row_size(array);
    return shape;
}

mlc_array mlc_array_as_rows(const mlc_array *array) {
    if (array->rank == 2 && (array->shape[1] > 1 || array->strides[1] == 1))
        return *array;
    mlc_array rows = {array->data, array->type, 2, {array->shape[0], 1}, {array->strides[0], 1}};
    for (int32_t axis = 1; axis < array->rank; axis++) {
        const int64_t extent = array->shape[axis], stride = array->strides[axis];
        int32_t last = rows.rank - 1;
        if (extent == 1)
            continue;
        if (rows.shape[last] > 1 && rows.strides[last] != extent * stride)
            rows.shape[last = rows.rank++] = 1;
        rows.shape[last] *= extent;
        rows.strides[last] = stride;
    }
    return rows;
}

mlc_status mlc_array_expect(mlc_array *matrix, const mlc_array *array, const char *name,
                            size_t rows, size_t columns, mlc_error *error) {
    MLC_TRY(mlc_array_check(array, name, error));
    const size_t length = (size_t)array->shape[0], width = mlc_array_row_size(array);
    if (length == rows && width == columns) {
        *matrix = mlc_array_as_rows(array);
        return MLC_OK;
    }
    if (rows == 1 && array->rank == 1 && length == columns) {
        *matrix =
            (mlc_array){array->data, array->type, 2, {1, array->shape[0]}, {0, array->strides[0]}};
        return MLC_OK;
    }
    return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "%s has shape %s; expected [%zu, %zu]", name,
                    mlc_array_shape(array).text, rows, columns);
}

mlc_status mlc_array_expect_floats(mlc_array *matrix, const mlc_array *array, const char *name,
                                   size_t rows, size_t columns, mlc_error *error) {
    MLC_TRY(mlc_array_expect(matrix, array, name, rows, columns, error));
    if (!mlc_array_is_float(array))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "%s must be of type f32 or f64", name);
    return MLC_OK;
}
