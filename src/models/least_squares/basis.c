/* Rank and the shortest solution.
 *
 * Each column is divided by its noise, so that 1 is the threshold for all of them, whatever their
 * units. Pivoted QR then gives Q [R S] on the first `rank` rows, and the rows of [I | R^-1 S] span
 * the row space. Going back to the user's units can stretch columns by any factor, which would
 * turn noise into signal and make those rows parallel. So entries within the noise are first made
 * exact zeros, and the rows are brought to an echelon form whose pivots are their largest entries
 * in the user's units. That form is well conditioned.
 *
 * Where the singular values fade into the noise without a gap, as with high powers of one variable,
 * there is no telling what the row space is, and projecting onto a guess would spoil the fit. So
 * each guess is tried out first, and the last resort is the basis alone. */
#include "models/least_squares/basis.h"

#include "base/random.h"
#include "base/size.h"
#include "kernels/gram.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Units are kept within a factor of 2^this of their middle, so that their ratios are finite. */
enum { UNIT_RANGE = 450 };

/* A difference this small beside its terms is taken for zero. */
static const double cancelled = 0x1p-36;

/* How far a projection may move the fit of a right side whose entries are about 1. Refinement takes
 * away what is left. */
static const double tolerated_miss = 0x1p-8;

typedef enum { WITHOUT_NOISE, AS_COMPUTED, BASIS_ALONE } guess;

static size_t source_of(const mlc_basis *basis, size_t j) {
    return (size_t)basis->order[j];
}

static void factor(mlc_basis *basis, double *work) {
    for (size_t j = 0; j < basis->columns; j++) {
        basis->noise[j] = fmax(basis->noise[j], DBL_MIN / DBL_EPSILON);
        for (size_t i = 0; i < basis->rows; i++)
            *mlc_entry(basis->matrix, i, j) /= basis->noise[j];
    }
    mlc_qr_pivoted(basis->matrix, basis->rows, basis->columns, basis->order, basis->tau, work);
    size_t rank = 1;
    while (rank < mlc_min(basis->rows, basis->columns) &&
           fabs(*mlc_entry(basis->matrix, rank, rank)) > 1)
        rank++;
    basis->rank = rank;
}

/* units = scale / noise, up to a common factor. */
static void find_units(const mlc_basis *basis) {
    double lowest = INFINITY, highest = -INFINITY;
    for (size_t j = 1; j < basis->columns; j++)
        if (basis->scale[j] > 0) {
            const double exponent = logb(basis->scale[j]) - logb(basis->noise[j]);
            lowest = fmin(lowest, exponent);
            highest = fmax(highest, exponent);
        }
    const double middle = floor((lowest + highest) / 2);
    for (size_t j = 0; j < basis->columns; j++) {
        const double scale = basis->scale[source_of(basis, j)];
        const double noise = basis->noise[source_of(basis, j)];
        basis->units[j] = 1;
        if (j > 0 && scale > 0) {
            const double exponent = logb(scale) - logb(noise) - middle;
            basis->units[j] = ldexp(1 / (noise * mlc_scale_for(noise)),
                                    (int)fmax(-UNIT_RANGE, fmin(exponent, UNIT_RANGE)));
        }
    }
}

/* Puts column j of R^-1 S in `span`, by back substitution. A remainder of at most `negligible`
 * counts as zero, which moves the column of S by no more than that. */
static void express(const mlc_basis *basis, size_t j, double negligible, double *left) {
    memcpy(left, mlc_entry(basis->matrix, 0, j), basis->rank * sizeof *left);
    for (size_t i = basis->rank - 1; i > 0; i--)
        if (fabs(left[i]) > negligible) {
            const double *column = mlc_entry(basis->matrix, 0, i), multiple = left[i] / column[i];
            *mlc_entry(basis->span, j, i) = multiple;
            mlc_add_multiple(left, column, -multiple, i);
        }
}

/* One step of Gauss and Jordan, on the entry of row i that is largest in the user's units. Returns
 * that entry's unit. */
static double eliminate(const mlc_basis *basis, size_t i) {
    double *row = mlc_entry(basis->span, 0, i);
    size_t pivot = i;
    for (size_t j = 1; j < basis->columns; j++)
        if (fabs(row[j]) * basis->units[pivot] > 2 * fabs(row[pivot]) * basis->units[j])
            pivot = j;
    const double divisor = row[pivot];
    for (size_t j = 1; j < basis->columns; j++)
        row[j] /= divisor;
    for (size_t k = 1; k < basis->rank; k++) {
        double *other = mlc_entry(basis->span, 0, k);
        const double multiple = other[pivot];
        if (k == i || multiple == 0)
            continue;
        for (size_t j = 1; j < basis->columns; j++) {
            const double rest = other[j] - multiple * row[j];
            other[j] = fabs(rest) > cancelled * fabs(other[j]) ? rest : 0;
        }
    }
    return basis->units[pivot];
}

/* Fills `span` and `cholesky`. False if the first is singular after all. */
static bool find_row_space(const mlc_basis *basis, guess how, double *work) {
    const size_t rank = basis->rank, columns = basis->columns;
    memset(basis->span.data, 0, rank * basis->span.stride * sizeof(double));
    memset(basis->cholesky.data, 0, rank * basis->cholesky.stride * sizeof(double));
    for (size_t i = 0; i < rank; i++)
        *mlc_entry(basis->span, i, i) = 1;
    for (size_t j = rank; j < columns && how != BASIS_ALONE; j++)
        express(basis, j, how == WITHOUT_NOISE && source_of(basis, j) < basis->noisy_columns, work);

    double *pivot_units = work;
    for (size_t i = 1; i < rank; i++)
        pivot_units[i] = eliminate(basis, i);
    for (size_t i = 1; i < rank; i++)
        for (size_t j = 1; j < columns; j++)
            *mlc_entry(basis->span, j, i) *= pivot_units[i] / basis->units[j];
    mlc_add_gram(basis->cholesky, basis->span, MLC_TRANSPOSED, rank, columns);
    return mlc_gram_factor(basis->cholesky, rank, rank);
}

/* Turns the first `rank` entries of u into the shortest u[columns] that [R S] maps to them.
 * `multipliers` is room for `rank` more. */
static void shortest(const mlc_basis *basis, double *u, double *multipliers) {
    const size_t rank = basis->rank, columns = basis->columns;
    double intercept = u[0];
    mlc_triangle_solve(basis->matrix, MLC_PLAIN, rank, u);

    /* In the user's units, u = span (span^T span)^-1 span^T u. */
    for (size_t j = 0; j < rank; j++)
        u[j] *= basis->units[j];
    for (size_t i = 0; i < rank; i++)
        multipliers[i] = mlc_dot(mlc_entry(basis->span, 0, i), u, rank);
    mlc_cholesky_solve(basis->cholesky, rank, multipliers);
    memset(u, 0, columns * sizeof *u);
    for (size_t i = 1; i < rank; i++)
        mlc_add_multiple(u, mlc_entry(basis->span, 0, i), multipliers[i], columns);

    for (size_t j = 1; j < columns; j++) {
        u[j] /= basis->units[j];
        intercept -= *mlc_entry(basis->matrix, 0, j) * u[j];
    }
    u[0] = intercept / *basis->matrix.data;
}

/* Whether the shortest solution for a random right side fits it, by the whole of the triangular
 * factor, the rows beyond the rank included. `work` holds 3 * columns doubles. */
static bool keeps_the_fit(const mlc_basis *basis, double *work) {
    const size_t depth = mlc_min(basis->rows, basis->columns);
    double *u = work, *miss = u + basis->columns;
    mlc_random random = {0};
    for (size_t i = 0; i < depth; i++)
        u[i] = miss[i] = i < basis->rank ? 1 + mlc_random_uniform(&random) : 0;
    shortest(basis, u, miss + depth);
    for (size_t j = 0; j < basis->columns; j++)
        mlc_add_multiple(miss, mlc_entry(basis->matrix, 0, j), -u[j], mlc_min(j + 1, depth));
    return mlc_length(miss, depth) <= tolerated_miss;
}

mlc_status mlc_basis_find(mlc_basis *basis, mlc_arena *arena, mlc_error *error) {
    const size_t columns = basis->columns, most = mlc_min(basis->rows, columns);
    double *work = mlc_take_doubles(arena, mlc_qr_work(columns));
    basis->order = mlc_take(arena, columns, sizeof *basis->order);
    basis->tau = mlc_take_doubles(arena, most);
    basis->units = mlc_take_doubles(arena, columns);
    basis->span = mlc_take_columns(arena, columns, most);
    basis->cholesky = mlc_take_columns(arena, most, most);
    if (arena->failed)
        return MLC_NO_ROOM_TO_SOLVE(error);

    factor(basis, work);
    find_units(basis);
    for (guess how = WITHOUT_NOISE; how < BASIS_ALONE; how++)
        if (find_row_space(basis, how, work) && keeps_the_fit(basis, work))
            return MLC_OK;
    find_row_space(basis, BASIS_ALONE, work);
    return MLC_OK;
}

/* Finishes a solution, given the first `rank` entries of Q^T b at the start of `work`. */
static void finish(const mlc_basis *basis, double *v, double *work) {
    shortest(basis, work, work + basis->columns);
    for (size_t j = 0; j < basis->columns; j++)
        v[source_of(basis, j)] = work[j] / basis->noise[source_of(basis, j)];
}

double mlc_basis_solve(const mlc_basis *basis, double *b, double *v, double *work) {
    const size_t rank = basis->rank;
    mlc_qr_reflect(basis->matrix, basis->tau, basis->rows, rank, b);
    memcpy(work, b, rank * sizeof *b);
    finish(basis, v, work);
    return mlc_dot(b + rank, b + rank, basis->rows - rank);
}

void mlc_basis_solve_normal(const mlc_basis *basis, double *v, double *work) {
    for (size_t j = 0; j < basis->rank; j++)
        work[j] = v[source_of(basis, j)] / basis->noise[source_of(basis, j)];
    mlc_triangle_solve(basis->matrix, MLC_TRANSPOSED, basis->rank, work);
    finish(basis, v, work);
}
