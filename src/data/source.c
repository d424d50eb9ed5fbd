/* Reading dense or sparse rows as dense blocks. */
#include "data/source.h"

#include <string.h>

bool mlc_source_borrow(mlc_block *block, const mlc_source *source, mlc_picks picks,
                       mlc_precision precision) {
    return !mlc_source_is_sparse(source) &&
           mlc_array_borrow(block, &source->dense, picks, precision);
}

void mlc_source_read_part(void *target, const mlc_source *source, size_t row, mlc_range columns,
                          mlc_precision precision) {
    const size_t count = columns.end - columns.begin;
    if (!mlc_source_is_sparse(source)) {
        mlc_array_read_columns((mlc_block){target, count}, &source->dense,
                               (mlc_picks){NULL, row, 1}, columns, precision);
        return;
    }
    const mlc_sparse x = source->sparse;
    memset(target, 0, count * mlc_real_size(precision));
    const mlc_range entries = mlc_sparse_row(&x, row);
    for (size_t k = entries.begin; k < entries.end; k++) {
        const size_t place = mlc_sparse_column(&x, k) - columns.begin;
        if (place < count)
            mlc_real_set(target, place, precision, mlc_sparse_value(&x, k));
    }
}

void mlc_source_read(mlc_block target, const mlc_source *source, mlc_picks picks,
                     mlc_precision precision) {
    if (!mlc_source_is_sparse(source) && !source->lengths.data) {
        mlc_array_read(target, &source->dense, picks, precision);
        return;
    }
    for (size_t i = 0; i < picks.count; i++) {
        const size_t row = mlc_pick(picks, i);
        mlc_source_read_part(mlc_block_from(target, i, precision).data, source, row,
                             (mlc_range){0, mlc_source_size(source, row)}, precision);
    }
}
