/* Ridge regression from moments. With S the scatter of [x, y] about its mean m, the weights solve
 * (S_xx + l2 I) w = S_xy, and on rows of weight W the squared errors add up to
 *
 *     S_yy - 2 w.S_xy + w^T S_xx w + W (m_y - w.m_x - intercept)^2. */
#include "evaluation/ridge.h"

#include "models/least_squares/triangle.h"

#include <float.h>
#include <math.h>

/* On a bound of the relative error, which the true error seldom comes near. */
static const double tolerance = 1e-8;

enum { OFFSET_MARGIN = 16 };

mlc_ridge mlc_ridge_plan(size_t columns, size_t targets, mlc_arena *arena) {
    return (mlc_ridge){.columns = columns,
                       .targets = targets,
                       .factor = mlc_take_columns(arena, columns, columns),
                       .weights = mlc_take_columns(arena, columns, targets),
                       .units = mlc_take_doubles(arena, columns),
                       .work = mlc_take_doubles(arena, columns)};
}

/* Entry (i, j), for i <= j, of the training rows' products: about their mean if there is an
 * intercept, and otherwise about 0. */
static double product(const mlc_ridge *self, size_t i, size_t j) {
    const mlc_moments *train = self->train;
    return *mlc_entry(train->scatter, i, j) +
           (self->intercept ? 0 : train->weight * train->mean[i] * train->mean[j]);
}

bool mlc_ridge_solve(mlc_ridge *ridge, const mlc_moments *train, double l2, bool intercept) {
    const size_t columns = ridge->columns;
    double *scales = ridge->work;
    ridge->train = train;
    ridge->intercept = intercept;
    for (size_t j = 0; j < columns; j++) {
        scales[j] = 1 / (ridge->units[j] = sqrt(product(ridge, j, j) + l2));
        if (!(scales[j] > 0 && isfinite(scales[j])))
            return false;
        for (size_t i = 0; i < j; i++)
            *mlc_entry(ridge->factor, i, j) = product(ridge, i, j) * scales[i] * scales[j];
        *mlc_entry(ridge->factor, j, j) = 1;
    }
    if (!mlc_cholesky(ridge->factor, columns))
        return false;
    for (size_t t = 0; t < ridge->targets; t++) {
        double *w = mlc_entry(ridge->weights, 0, t);
        for (size_t j = 0; j < columns; j++)
            w[j] = product(ridge, j, columns + t) * scales[j];
        mlc_cholesky_solve(ridge->factor, columns, w);
        for (size_t j = 0; j < columns; j++)
            w[j] *= scales[j];
    }
    /* The norm of the inverse. The matrix's own enters the errors through `size` below. */
    const double least = mlc_smallest_singular_value(ridge->factor, columns, NULL, ridge->work);
    ridge->condition = 1 / (least * least);
    return true;
}

/* Whether `squares` stands clear of rounding. The terms that cancel in it are at most size^2, the
 * weights are off by about condition * epsilon of their scaled length, and the means by a few
 * epsilons of themselves. */
static bool is_trusted(const mlc_ridge *self, const mlc_moments *rows, size_t target,
                       double squares) {
    const double *w = mlc_entry(self->weights, 0, target);
    const size_t y = self->columns + target;
    double length = 0, reach = 0, offset = fabs(rows->mean[y]);
    for (size_t j = 0; j < self->columns; j++) {
        const double unit = self->units[j],
                     gap = rows->mean[j] - (self->intercept ? self->train->mean[j] : 0);
        length += w[j] * unit * w[j] * unit;
        reach += (*mlc_entry(rows->scatter, j, j) + rows->weight * gap * gap) / (unit * unit);
        offset += fabs(w[j] * rows->mean[j]);
    }
    const double size = sqrt(length * reach) + sqrt(*mlc_entry(rows->scatter, y, y)),
                 root = sqrt(squares);
    const double blur =
        size * (size / root + 2 * self->condition) + OFFSET_MARGIN * offset * sqrt(rows->weight);
    return isnormal(squares * DBL_EPSILON) && DBL_EPSILON * blur <= tolerance * root;
}

double mlc_ridge_error(const mlc_ridge *ridge, const mlc_moments *rows, size_t target) {
    const double *w = mlc_entry(ridge->weights, 0, target), *origin = ridge->train->mean;
    const size_t y = ridge->columns + target;
    double squares = *mlc_entry(rows->scatter, y, y),
           miss = rows->mean[y] - (ridge->intercept ? origin[y] : 0);
    for (size_t j = 0; j < ridge->columns; j++) {
        const double *column = mlc_entry(rows->scatter, 0, j);
        squares += w[j] * (column[j] * w[j] +
                           2 * (mlc_dot(column, w, j) - *mlc_entry(rows->scatter, j, y)));
        miss -= w[j] * (rows->mean[j] - (ridge->intercept ? origin[j] : 0));
    }
    squares += rows->weight * miss * miss;
    return is_trusted(ridge, rows, target, squares) ? squares : NAN;
}
