/* The Gram matrix of sparse rows, and their residuals in double-double. */
#include "models/least_squares/sparse.h"

#include <math.h>

mlc_sparse_list mlc_sparse_list_plan(const mlc_frame *frame, mlc_arena *arena) {
    mlc_sparse_list list = {.fixed = 1,
                            .slots = mlc_take(arena, frame->size, sizeof(size_t)),
                            .columns = mlc_take(arena, frame->width, sizeof(size_t)),
                            .values = mlc_take_doubles(arena, frame->width)};
    for (size_t j = 1; j < frame->width && !arena->failed; j++) {
        if (j < frame->size && !mlc_frame_is_full(frame, j))
            continue;
        if (j < frame->size)
            list.slots[j] = list.fixed;
        list.columns[list.fixed++] = j;
    }
    return list;
}

/* Lists row i, unweighted, and returns the length of the list. */
static size_t list_row(const mlc_frame *frame, const mlc_sparse_list *list,
                       const mlc_frame_rows *rows, size_t i) {
    const size_t first_target = list->fixed - frame->targets;
    list->values[0] = frame->scale[0];
    for (size_t a = 1; a < first_target; a++)
        list->values[a] = -frame->shift[list->columns[a]] * frame->scale[list->columns[a]];
    for (size_t t = 0; t < frame->targets; t++)
        list->values[first_target + t] = mlc_frame_target(frame, rows, i, t);

    const mlc_sparse x = rows->sparse;
    const mlc_range row = mlc_sparse_row(&x, mlc_pick(rows->picks, i));
    size_t count = list->fixed;
    for (size_t k = row.begin; k < row.end; k++) {
        const size_t column = 1 + mlc_sparse_column(&x, k);
        const size_t j = frame->places ? frame->places[column] : column;
        if (list->slots[j]) {
            list->values[list->slots[j]] =
                (mlc_sparse_value(&x, k) - frame->shift[j]) * frame->scale[j];
        } else if (j) {
            list->columns[count] = j;
            list->values[count++] = mlc_sparse_value(&x, k) * frame->scale[j];
        }
    }
    return count;
}

void mlc_sparse_add_gram(const mlc_frame *frame, const mlc_sparse_list *list,
                         const mlc_frame_rows *rows, mlc_columns square) {
    const size_t *columns = list->columns;
    const double *values = list->values;
    for (size_t i = 0; i < rows->count; i++) {
        const size_t count = list_row(frame, list, rows, i);
        for (size_t a = 0; a < count; a++) {
            double *sums = mlc_entry(square, 0, columns[a]);
            const double factor = mlc_frame_weight(rows, i) * values[a];
            for (size_t b = a; b < count; b++)
                sums[columns[b]] += factor * values[b];
        }
    }
}

/* A column of A is the listed one less m times the ones. So with h = G[0] - m G[0][0] / 2, the Gram
 * matrix is G - m h^T - h m^T. */
void mlc_sparse_finish_gram(const mlc_frame *frame, const mlc_sparse_list *list,
                            mlc_columns square) {
    for (size_t j = 0; j < frame->width; j++)
        for (size_t i = 0; i < j; i++)
            *mlc_entry(square, i, j) += *mlc_entry(square, j, i);
    double *m = list->values, *h = mlc_entry(square, 0, frame->width); /* the column to spare */
    for (size_t j = 0; j < frame->width; j++) {
        const bool put_off = j > 0 && j < frame->size && !list->slots[j];
        m[j] = put_off ? frame->shift[j] * frame->scale[j] : 0;
        h[j] = *mlc_entry(square, 0, j) - m[j] * *square.data / 2;
    }
    for (size_t j = 0; j < frame->width; j++) {
        mlc_add_multiple(mlc_entry(square, 0, j), m, -h[j], j + 1);
        mlc_add_multiple(mlc_entry(square, 0, j), h, -m[j], j + 1);
    }
}

void mlc_sparse_row_products(const mlc_frame *frame, const mlc_frame_rows *rows,
                             const double *roots, mlc_columns square, double *row) {
    const mlc_sparse x = rows->sparse;
    const double *scale = frame->scale + 1;
    for (size_t b = 0; b < rows->count; b++) {
        const mlc_range own = mlc_sparse_row(&x, mlc_pick(rows->picks, b));
        for (size_t k = own.begin; k < own.end; k++) {
            const size_t j = mlc_sparse_column(&x, k);
            row[j] = mlc_sparse_value(&x, k) * scale[j] * scale[j];
        }
        for (size_t a = 0; a <= b; a++) {
            const mlc_range other = mlc_sparse_row(&x, mlc_pick(rows->picks, a));
            double sum = 0;
            for (size_t k = other.begin; k < other.end; k++)
                sum += mlc_sparse_value(&x, k) * row[mlc_sparse_column(&x, k)];
            *mlc_entry(square, a, b) = sum * roots[a] * roots[b];
        }
        for (size_t k = own.begin; k < own.end; k++)
            row[mlc_sparse_column(&x, k)] = 0;
    }
}

/* sums[at] += (high + low) factor, keeping what is rounded away. */
static inline void add_product(mlc_pairs sums, size_t at, double high, double low, double factor) {
    const double product = high * factor, rest = fma(high, factor, -product) + low * factor;
    const double old = sums.high[at], sum = old + product, from_product = sum - old;
    const double lost = (old - (sum - from_product)) + (product - from_product);
    const double tail = sums.low[at] + (lost + rest);
    sums.high[at] = sum + tail;
    sums.low[at] = tail - (sums.high[at] - sum);
}

void mlc_sparse_subtract_fit(const mlc_frame *frame, const mlc_frame_rows *rows, const double *v,
                             mlc_pairs r) {
    const mlc_sparse x = rows->sparse;
    for (size_t i = 0; i < rows->count; i++) {
        const mlc_range row = mlc_sparse_row(&x, mlc_pick(rows->picks, i));
        add_product(r, i, v[0], 0, -1);
        for (size_t k = row.begin; k < row.end; k++) {
            const size_t j = 1 + mlc_sparse_column(&x, k);
            add_product(r, i, v[j], 0, -mlc_sparse_value(&x, k) * frame->scale[j]);
        }
    }
}

void mlc_sparse_correlate(const mlc_frame *frame, const mlc_frame_rows *rows, mlc_pairs r,
                          mlc_pairs sums) {
    const mlc_sparse x = rows->sparse;
    for (size_t i = 0; i < rows->count; i++) {
        const mlc_range row = mlc_sparse_row(&x, mlc_pick(rows->picks, i));
        for (size_t k = row.begin; k < row.end; k++) {
            const size_t j = 1 + mlc_sparse_column(&x, k);
            add_product(sums, j, r.high[i], r.low[i], mlc_sparse_value(&x, k) * frame->scale[j]);
        }
    }
}
