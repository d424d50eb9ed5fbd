/* Checking users' arrays, and moving rows between them and blocks of reals. */
#pragma once

#include "base/error.h"
#include "base/size.h"
#include "kernels/variant.h"

#include <mlcore/array.h>

/* The shape of one row. */
typedef struct {
    size_t rank, extent[MLC_MAX_RANK - 1];
    size_t size; /* the product of the extents */
} mlc_shape;

/* The most values in a row or a layer's output, so that strides fit the BLAS's 32 bits. */
enum { MLC_MAX_WIDTH = 1 << 30 };

static inline mlc_shape mlc_flat_shape(size_t size) {
    return (mlc_shape){1, {size}, size};
}

static inline mlc_shape mlc_first_axes(mlc_shape shape, size_t rank) {
    mlc_shape first = {.rank = rank, .size = 1};
    for (size_t axis = 0; axis < rank; axis++)
        first.size *= first.extent[axis] = shape.extent[axis];
    return first;
}

size_t mlc_type_size(mlc_type type);

static inline bool mlc_array_is_float(const mlc_array *array) {
    return array->type == MLC_F32 || array->type == MLC_F64;
}

/* Checks everything but the values. `name` is what the user calls the array. */
mlc_status mlc_array_check(const mlc_array *array, const char *name, mlc_error *error);

/* Checks that, and that it holds `rows` rows of `columns` values. Axes of length 1 may be missing.
 * *matrix receives it as mlc_array_as_rows gives it. */
mlc_status mlc_array_expect(mlc_array *matrix, const mlc_array *array, const char *name,
                            size_t rows, size_t columns, mlc_error *error);

/* The same for an array that is to receive reals. */
mlc_status mlc_array_expect_floats(mlc_array *matrix, const mlc_array *array, const char *name,
                                   size_t rows, size_t columns, mlc_error *error);

/* The functions below take checked arrays. */

/* Such as "[3, 4]". */
typedef struct {
    char text[MLC_MAX_RANK * 22 + 1];
} mlc_array_text;

mlc_array_text mlc_array_shape(const mlc_array *array);

mlc_shape mlc_array_row_shape(const mlc_array *array);

static inline size_t mlc_array_row_size(const mlc_array *array) {
    size_t size = 1;
    for (int32_t axis = 1; axis < array->rank; axis++)
        size *= (size_t)array->shape[axis];
    return size;
}

/* The same elements with at least two axes, and as few as the strides allow. Those that follow take
 * their arrays in this form. */
mlc_array mlc_array_as_rows(const mlc_array *array);

/* `count` rows, which are index[first...], or first... itself if `index` is NULL. */
typedef struct {
    const size_t *index;
    size_t first, count;
} mlc_picks;

static inline size_t mlc_pick(mlc_picks picks, size_t i) {
    return picks.index ? picks.index[picks.first + i] : picks.first + i;
}

/* Whether those rows can be used where they lie; if so, *block points at them. */
bool mlc_array_borrow(mlc_block *block, const mlc_array *array, mlc_picks picks,
                      mlc_precision precision);

void mlc_array_read(mlc_block target, const mlc_array *array, mlc_picks picks,
                    mlc_precision precision);

/* The same for some of the columns, of which the first goes to the start of the target's rows. */
void mlc_array_read_columns(mlc_block target, const mlc_array *array, mlc_picks picks,
                            mlc_range columns, mlc_precision precision);

void mlc_block_convert(mlc_block target, mlc_precision to, mlc_block source, mlc_precision from,
                       size_t rows, size_t columns);

/* Writes rows [first, first + count) of an array of floats. */
void mlc_array_write(const mlc_array *array, size_t first, size_t count, mlc_block source,
                     mlc_precision precision);

/* Writes some columns of one row of an array of floats; zeros if `source` is NULL. */
void mlc_array_write_part(const mlc_array *array, size_t row, mlc_range columns,
                          const double *source);

/* Zeroes a row from column `first` on. */
void mlc_array_clear(const mlc_array *array, size_t row, size_t first);

/* One element, with `column` counted through the whole row. */
void *mlc_array_address(const mlc_array *array, size_t row, size_t column);
double mlc_array_get(const mlc_array *array, size_t row, size_t column);
void mlc_array_set(const mlc_array *array, size_t row, size_t column, double value);

/* Copies within a column, exactly if the types are the same. */
void mlc_array_copy_element(const mlc_array *target, size_t to_row, const mlc_array *source,
                            size_t from_row, size_t column);

/* Get and set for labels, which a double cannot always hold. False if the element is not a whole
 * number, or the type cannot hold the label exactly. */
bool mlc_array_get_label(const mlc_array *array, size_t row, int64_t *label);
bool mlc_type_holds(mlc_type type, int64_t label);
void mlc_array_set_label(const mlc_array *array, size_t row, int64_t label);

/* Writes labels[places[i]] to row first + i. */
void mlc_array_write_labels(const mlc_array *array, size_t first, size_t count,
                            const int64_t *labels, const uint32_t *places);
