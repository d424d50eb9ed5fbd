/* The values of rows, dense or sparse. Any of them can be read as dense blocks. */
#pragma once

#include "base/memory.h"
#include "base/size.h"
#include "data/array.h"
#include "kernels/loops.h"

/* Compressed rows in the user's own vectors. Only rows that mlc_rows_check has passed may be
 * read. Their columns are in any order, each at most once. */
typedef struct {
    const void *starts, *indices, *values;
    bool starts_are_long, indices_are_long;
    mlc_type type;
    size_t size; /* of `indices` and `values` */
} mlc_sparse;

/* The places of a row's entries. */
static inline mlc_range mlc_sparse_row(const mlc_sparse *x, size_t row) {
    const int64_t *wide = x->starts;
    const int32_t *narrow = x->starts;
    return x->starts_are_long ? (mlc_range){(size_t)wide[row], (size_t)wide[row + 1]}
                              : (mlc_range){(size_t)narrow[row], (size_t)narrow[row + 1]};
}

static inline size_t mlc_sparse_column(const mlc_sparse *x, size_t place) {
    return (size_t)(x->indices_are_long ? ((const int64_t *)x->indices)[place]
                                        : ((const int32_t *)x->indices)[place]);
}

static inline double mlc_sparse_value(const mlc_sparse *x, size_t place) {
    return x->type == MLC_F64 ? ((const double *)x->values)[place]
                              : mlc_element(x->values, x->type, (ptrdiff_t)place);
}

/* Fetches the start of a row that is not the next in memory. The processor follows from there. */
static inline void mlc_sparse_prefetch(const mlc_sparse *x, mlc_range entries) {
    const size_t count = mlc_min(entries.end - entries.begin, 64);
    const size_t index = x->indices_are_long ? sizeof(int64_t) : sizeof(int32_t);
    const size_t value = x->type == MLC_F64 ? sizeof(double) : mlc_type_size(x->type);
    mlc_prefetch((const char *)x->indices + entries.begin * index, count * index);
    mlc_prefetch((const char *)x->values + entries.begin * value, count * value);
}

typedef struct {
    mlc_array dense;   /* in the form of mlc_array_as_rows, unless... */
    mlc_sparse sparse; /* ...this has `starts` */
    size_t columns;
    /* Unless its data is NULL, a dense row ends after so many steps of `channels` values. What
     * follows is padding. It may be read only once the lengths have been checked. */
    mlc_array lengths;
    size_t channels;
} mlc_source;

static inline size_t mlc_source_length(const mlc_source *source, size_t row) {
    return (size_t)mlc_array_get(&source->lengths, row, 0);
}

/* The values of a row that are not padding. */
static inline size_t mlc_source_size(const mlc_source *source, size_t row) {
    return source->lengths.data ? mlc_source_length(source, row) * source->channels
                                : source->columns;
}

static inline mlc_source mlc_dense_source(const mlc_array *array) {
    return (mlc_source){.dense = *array, .columns = mlc_array_row_size(array)};
}

static inline bool mlc_source_is_sparse(const mlc_source *source) {
    return source->sparse.starts;
}

/* As mlc_array_borrow and mlc_array_read. The second leaves the place of padding as it was. */
bool mlc_source_borrow(mlc_block *block, const mlc_source *source, mlc_picks picks,
                       mlc_precision precision);
void mlc_source_read(mlc_block target, const mlc_source *source, mlc_picks picks,
                     mlc_precision precision);

/* Some columns of one row. */
void mlc_source_read_part(void *target, const mlc_source *source, size_t row, mlc_range columns,
                          mlc_precision precision);
