/* Reading dense or sparse rows as dense blocks. */
#include "data/source.h"

#include <string.h>

bool mlc_source_borrow(mlc_block *block, const mlc_source *source, mlc_picks picks,
                       mlc_precision precision) {
    return !mlc_source_is_sparse(source) &&
           mlc_array_borrow(block, &source->dense, picks, precision);
}

void mlc_source_read(mlc_block target, const mlc_source *source, mlc_picks picks,
                     mlc_precision precision) {
    if (source->lengths.data) {
        for (size_t i = 0; i < picks.count; i++) {
            const size_t row = mlc_pick(picks, i);
            mlc_array_read_columns(mlc_block_from(target, i, precision), &source->dense,
                                   (mlc_picks){NULL, row, 1},
                                   (mlc_range){0, mlc_source_size(source, row)}, precision);
        }
        return;
    }
    if (!mlc_source_is_sparse(source)) {
        mlc_array_read(target, &source->dense, picks, precision);
        return;
    }
    const mlc_sparse x = source->sparse;
    for (size_t i = 0; i < picks.count; i++) {
        void *row = mlc_block_from(target, i, precision).data;
        memset(row, 0, source->columns * mlc_real_size(precision));
        const mlc_range entries = mlc_sparse_row(&x, mlc_pick(picks, i));
        for (size_t k = entries.begin; k < entries.end; k++)
            mlc_real_set(row, mlc_sparse_column(&x, k), precision, mlc_sparse_value(&x, k));
    }
}
