/* Copying between lines and flat rows. */
#include "layers/lines.h"

#include <string.h>

static void copy(mlc_block target, mlc_block source, size_t count, mlc_lines form) {
    const bool is_one_run = target.stride == form.width && source.stride == form.width;
    const size_t length = is_one_run ? count * form.width : form.width;
    for (size_t i = 0; i < (is_one_run ? 1 : count); i++) {
        void *to = mlc_block_from(target, i, form.precision).data;
        const void *from = mlc_block_from(source, i, form.precision).data;
        if (form.adds)
            mlc_loops_for(form.precision)->add(to, from, 1, length);
        else
            memcpy(to, from, length * mlc_real_size(form.precision));
    }
}

/* One flat row, as a block of its positions. */
static mlc_block positions_of(mlc_block flat, size_t row, mlc_lines form) {
    return (mlc_block){mlc_block_from(flat, row, form.precision).data, form.width};
}

void mlc_lines_flatten(mlc_block flat, mlc_block lines, mlc_lines form, mlc_range rows) {
    for (size_t i = rows.begin; i < rows.end; i++) {
        const mlc_range own = mlc_lines_of(form.node, (mlc_range){i, i + 1});
        const size_t count = own.end - own.begin;
        const mlc_block row = positions_of(flat, i, form);
        copy(row, mlc_block_from(lines, own.begin, form.precision), count, form);
        if (!form.adds)
            memset(mlc_block_from(row, count, form.precision).data, 0,
                   (form.positions - count) * form.width * mlc_real_size(form.precision));
    }
}

void mlc_lines_unfold(mlc_block lines, mlc_block flat, mlc_lines form, mlc_range rows) {
    for (size_t i = rows.begin; i < rows.end; i++) {
        const mlc_range own = mlc_lines_of(form.node, (mlc_range){i, i + 1});
        copy(mlc_block_from(lines, own.begin, form.precision), positions_of(flat, i, form),
             own.end - own.begin, form);
    }
}
