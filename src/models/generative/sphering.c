/* Sphering. It works on correlations, so that no decision depends on a column's units. */
#include "models/generative/sphering.h"

#include "base/size.h"
#include "kernels/semidefinite.h"

#include <math.h>
#include <string.h>

/* A column depends on the others if they leave less than this share of its variance unexplained.
 * Rounding in a scatter stays well below it. */
static const double least_share = 1e-11;

mlc_sphering mlc_sphering_plan(size_t size, mlc_arena *arena) {
    return (mlc_sphering){.size = size,
                          .covariance = mlc_take_columns(arena, size, size),
                          .triangle = mlc_take_columns(arena, size, size),
                          .root = mlc_take_columns(arena, size, size),
                          .deviations = mlc_take_doubles(arena, size),
                          .work = mlc_take_doubles(arena, mlc_qr_work(size)),
                          .order = mlc_take(arena, size, sizeof(int32_t))};
}

/* Writes the correlations. A column without variance is measured in its unit instead. */
static void correlate(const mlc_sphering *self, mlc_columns target, const double *units) {
    double *scales = self->work;
    for (size_t j = 0; j < self->size; j++) {
        const double variance = *mlc_entry(self->covariance, j, j);
        self->deviations[j] = sqrt(variance > 0 ? variance : units[j] > 0 ? units[j] : 1);
        scales[j] = 1 / self->deviations[j];
        for (size_t i = 0; i <= j; i++)
            *mlc_entry(target, i, j) = *mlc_entry(self->covariance, i, j) * scales[i] * scales[j];
    }
}

/* From the sphering of the correlations to that of the covariance. */
static void restore_units(mlc_sphering *self, const double *units) {
    double *scales = self->work;
    self->log_determinant = 0;
    for (size_t j = 0; j < self->size; j++) {
        scales[j] = units[j] > 0 ? 1 / self->deviations[j] : 0;
        for (size_t i = 0; i <= j; i++)
            *mlc_entry(self->triangle, i, j) *= scales[i];
        if (units[j] > 0)
            self->log_determinant += log(fabs(*mlc_entry(self->triangle, j, j)));
    }
}

/* The diagonal of the correlations' inverse holds 1 / each column's unexplained share. */
static bool has_full_rank(const mlc_sphering *self) {
    double *diagonal = memset(self->work, 0, self->size * sizeof *diagonal);
    for (size_t j = 0; j < self->size; j++)
        for (size_t i = 0; i <= j; i++)
            diagonal[i] += *mlc_entry(self->triangle, i, j) * *mlc_entry(self->triangle, i, j);
    for (size_t j = 0; j < self->size; j++)
        if (!(diagonal[j] * least_share < 1))
            return false;
    return true;
}

bool mlc_sphere(mlc_sphering *sphering, const double *units) {
    correlate(sphering, sphering->triangle, units);
    sphering->rank = sphering->size;
    for (size_t j = 0; j < sphering->size; j++)
        if (units[j] == 0) {
            *mlc_entry(sphering->triangle, j, j) = 1;
            sphering->rank--;
        }
    if (!mlc_cholesky(sphering->triangle, sphering->size))
        return false;
    mlc_triangle_invert(sphering->triangle, sphering->size);
    if (!has_full_rank(sphering))
        return false;
    restore_units(sphering, units);
    return true;
}

/* Rounding leaves noise where a singular matrix should have zeros, which would disturb a floor that
 * was simply added. A root of the right rank has none, and QR joins it to the floor's root. */
void mlc_sphere_above(mlc_sphering *sphering, const double *units, double floor) {
    const size_t size = sphering->size;
    correlate(sphering, sphering->covariance, units);
    sphering->rank = mlc_semidefinite_root(sphering->root, sphering->covariance, size, least_share,
                                           sphering->order, sphering->work);
    for (size_t j = 0; j < size; j++) {
        double *column = memset(mlc_entry(sphering->triangle, 0, j), 0, j * sizeof *column);
        column[j] = units[j] > 0 ? sqrt(floor) * sqrt(units[j]) / sphering->deviations[j] : 1;
    }
    if (sphering->rank)
        mlc_qr_append(sphering->triangle, size, sphering->root, sphering->rank, sphering->work);
    mlc_triangle_invert(sphering->triangle, size);
    restore_units(sphering, units);
}
