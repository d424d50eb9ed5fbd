/* Moments of rows. Sums are taken about one of them, which makes a constant column exact, and two
 * sets are merged as by Chan, Golub and LeVeque (1979). */
#include "kernels/moments.h"

#include "base/size.h"

#include <math.h>
#include <string.h>

enum { DEEPEST = 256 };

mlc_moments mlc_moments_plan(size_t size, mlc_arena *arena) {
    const size_t depth = mlc_min(mlc_gram_depth(size + 1), DEEPEST);
    const mlc_moments self = {.size = size,
                              .mean = mlc_take_doubles(arena, size),
                              .scatter = mlc_take_columns(arena, size + 1, size + 1),
                              .block = mlc_take_columns(arena, size + 1, depth),
                              .depth = depth,
                              .ones = mlc_take_doubles(arena, mlc_max(size, depth))};
    for (size_t j = 0; self.ones && j < mlc_max(size, depth); j++)
        self.ones[j] = 1;
    return self;
}

void mlc_moments_clear(mlc_moments *moments) {
    memset(moments->mean, 0, moments->size * sizeof(double));
    memset(moments->scatter.data, 0,
           (moments->size + 1) * moments->scatter.stride * sizeof(double));
    moments->weight = 0;
    moments->waiting = 0;
    moments->has_origin = false;
}

static void flush(mlc_moments *self, mlc_row_view coming) {
    if (self->waiting)
        mlc_gram_add_block(self->scatter, self->block, self->size + 1, self->waiting, coming);
    self->waiting = 0;
}

static mlc_row_view rows_of(mlc_row_view view, size_t first, size_t count) {
    return (mlc_row_view){view.columns ? view.data + first * view.stride : NULL, view.stride, count,
                          view.columns};
}

static void pack(mlc_moments *self, mlc_row_view x, mlc_row_view y, const double *weights) {
    const mlc_columns target = mlc_corner(self->block, 0, self->waiting);
    double taken[DEEPEST];
    for (size_t i = 0; weights && i < x.rows; i++)
        taken[i] = sqrt(weights[i]);
    const double *roots = weights ? taken : self->ones;
    mlc_row_loops_here()->pack((mlc_block){target.data, target.stride}, x, self->mean, self->ones,
                               roots);
    for (size_t i = 0; i < x.rows; i++) {
        double *rest = mlc_entry(target, x.columns, i);
        for (size_t j = 0; j < y.columns; j++)
            rest[j] = (y.data[i * y.stride + j] - self->mean[x.columns + j]) * roots[i];
        rest[y.columns] = roots[i];
    }
    self->waiting += x.rows;
}

/* The heaviest row, because a light one may lie any number of deviations from the mean. */
static void choose_origin(mlc_moments *self, mlc_row_view x, mlc_row_view y,
                          const double *weights) {
    size_t row = 0;
    for (size_t i = 1; weights && i < x.rows; i++)
        if (weights[i] > weights[row])
            row = i;
    for (size_t j = 0; j < self->size; j++)
        self->mean[j] =
            j < x.columns ? x.data[row * x.stride + j] : y.data[row * y.stride + j - x.columns];
    self->has_origin = true;
}

void mlc_moments_add(mlc_moments *moments, mlc_row_view x, mlc_row_view y, const double *weights,
                     bool more_follow) {
    if (!moments->has_origin && x.rows)
        choose_origin(moments, x, y, weights);
    for (size_t i = 0, count; i < x.rows; i += count) {
        count = mlc_min(x.rows - i, moments->depth - moments->waiting);
        pack(moments, rows_of(x, i, count), rows_of(y, i, count), weights ? weights + i : NULL);
        const size_t ahead = more_follow ? moments->depth : x.rows - i - count;
        if (moments->waiting == moments->depth)
            flush(moments, rows_of(x, ahead ? i + count : 0, mlc_min(ahead, moments->depth)));
    }
}

/* The triangle of scatter += factor gap gap^T. */
static void add_outer(const mlc_moments *self, const double *gap, double factor) {
    for (size_t j = 0; j < self->size; j++)
        mlc_add_multiple(mlc_entry(self->scatter, 0, j), gap, factor * gap[j], j + 1);
}

/* The column of the appended ones holds the sums about `mean`, and then the weight. */
static double *sums_of(const mlc_moments *self) {
    return mlc_entry(self->scatter, 0, self->size);
}

void mlc_moments_settle(mlc_moments *moments) {
    flush(moments, (mlc_row_view){0});
    double *gap = sums_of(moments);
    moments->weight = gap[moments->size];
    if (moments->weight == 0)
        return;
    for (size_t j = 0; j < moments->size; j++)
        moments->mean[j] += gap[j] /= moments->weight;
    add_outer(moments, gap, -moments->weight);
    memset(gap, 0, moments->size * sizeof *gap);
}

void mlc_moments_merge(mlc_moments *moments, const mlc_moments *other) {
    if (other->weight == 0)
        return;
    const double share = other->weight / (moments->weight + other->weight);
    double *gap = sums_of(moments);
    for (size_t j = 0; j < moments->size; j++) {
        gap[j] = other->mean[j] - moments->mean[j];
        moments->mean[j] += share * gap[j];
    }
    mlc_gram_merge(moments->scatter, other->scatter, moments->size);
    add_outer(moments, gap, moments->weight * share);
    memset(gap, 0, moments->size * sizeof *gap);
    gap[moments->size] = moments->weight += other->weight;
    moments->has_origin = true;
}
