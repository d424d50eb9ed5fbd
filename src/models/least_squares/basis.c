/* Rank and the shortest solution.
 *
 * Each column is divided by its noise, so that 1 is the threshold for all of them, whatever their
 * units. Pivoted QR then gives Q [R S] on the first `rank` rows, and the rows of [I | R^-1 S] span
 * the row space. Going back to the user's units can stretch columns by any factor, which would
 * turn noise into signal and make those rows parallel. So entries within the noise are first made
 * exact zeros, and the rows are brought to an echelon form whose pivots are their largest entries
 * in the user's units. That form is well conditioned. */
#include "models/least_squares/basis.h"

#include "base/size.h"
#include "models/least_squares/gram.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Units are kept within a factor of 2^this of their middle, so that their ratios are finite. */
enum { UNIT_RANGE = 450 };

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
    mlc_triangle_solve_all(basis->matrix, MLC_PLAIN, rank, mlc_corner(basis->matrix, 0, rank),
                           basis->columns - rank);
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

/* Row i is e^T [I | R^-1 S] for some e, which its first entries show, so noise of size 1 in a
 * column moves its entry by up to |e^T R^-1|. Zeroes the entries that are no larger. */
static void flush_noise(const mlc_basis *basis, size_t i, mlc_columns inverse, double *work) {
    double *row = mlc_entry(basis->span, 0, i);
    memset(work, 0, basis->rank * sizeof *work);
    for (size_t k = 1; k <= i; k++)
        for (size_t j = k; row[k] != 0 && j < basis->rank; j++)
            work[j] += row[k] * *mlc_entry(inverse, k, j);
    const double doubt = mlc_length(work, basis->rank);
    for (size_t j = 1; j < basis->columns; j++)
        if (fabs(row[j]) <= doubt && j != i && source_of(basis, j) < basis->noisy_columns)
            row[j] = 0;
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
        if (k != i && other[pivot] != 0)
            mlc_add_multiple(other, row, -other[pivot], basis->columns);
    }
    return basis->units[pivot];
}

/* Fills `span`. `work` holds 2 * rank doubles. */
static void find_row_space(const mlc_basis *basis, double *work) {
    const size_t rank = basis->rank;
    const mlc_columns inverse = basis->cholesky; /* not yet in use */
    for (size_t j = 0; j < rank; j++)
        memcpy(mlc_entry(inverse, 0, j), mlc_entry(basis->matrix, 0, j), (j + 1) * sizeof(double));
    mlc_triangle_invert(inverse, rank);

    for (size_t i = 1; i < rank; i++) {
        *mlc_entry(basis->span, i, i) = 1;
        for (size_t j = rank; j < basis->columns; j++)
            *mlc_entry(basis->span, j, i) = *mlc_entry(basis->matrix, i, j);
        flush_noise(basis, i, inverse, work);
    }
    double *pivot_units = work + rank;
    for (size_t i = 1; i < rank; i++) {
        flush_noise(basis, i, inverse, work);
        pivot_units[i] = eliminate(basis, i);
    }
    for (size_t i = 1; i < rank; i++)
        for (size_t j = 1; j < basis->columns; j++)
            *mlc_entry(basis->span, j, i) *= pivot_units[i] / basis->units[j];
    *mlc_entry(basis->span, 0, 0) = 1;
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
    find_row_space(basis, work);
    memset(basis->cholesky.data, 0, basis->rank * basis->cholesky.stride * sizeof(double));
    mlc_add_gram(basis->cholesky, basis->span, MLC_TRANSPOSED, basis->rank, columns);
    if (!mlc_gram_factor(basis->cholesky, basis->rank, basis->rank))
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "the columns depend on one another in a way that float64 cannot resolve");
    return MLC_OK;
}

/* Finishes a solution, given the first `rank` entries of Q^T b at the start of `work`. */
static void shortest(const mlc_basis *basis, double *v, double *work) {
    const size_t rank = basis->rank, columns = basis->columns;
    double *w = work, *multipliers = work + columns;
    mlc_triangle_solve(basis->matrix, MLC_PLAIN, rank, w);
    for (size_t j = 0; j < rank; j++)
        w[j] *= basis->units[j];

    /* w = span (span^T span)^-1 span^T w */
    for (size_t i = 0; i < rank; i++)
        multipliers[i] = mlc_dot(mlc_entry(basis->span, 0, i), w, rank);
    mlc_cholesky_solve(basis->cholesky, rank, multipliers);
    memset(w, 0, columns * sizeof *w);
    for (size_t i = 0; i < rank; i++)
        mlc_add_multiple(w, mlc_entry(basis->span, 0, i), multipliers[i], columns);

    /* The intercept gives up what the columns outside the basis now supply of it. */
    for (size_t j = rank; j < columns; j++)
        w[0] -= *mlc_entry(basis->matrix, 0, j) * (w[j] / basis->units[j]);
    for (size_t j = 0; j < columns; j++)
        v[source_of(basis, j)] = w[j] / basis->units[j] / basis->noise[source_of(basis, j)];
}

double mlc_basis_solve(const mlc_basis *basis, double *b, double *v, double *work) {
    const size_t rank = basis->rank;
    mlc_qr_reflect(basis->matrix, basis->tau, basis->rows, rank, b);
    memcpy(work, b, rank * sizeof *b);
    shortest(basis, v, work);
    return mlc_dot(b + rank, b + rank, basis->rows - rank);
}

void mlc_basis_solve_normal(const mlc_basis *basis, double *v, double *work) {
    for (size_t j = 0; j < basis->rank; j++)
        work[j] = v[source_of(basis, j)] / basis->noise[source_of(basis, j)];
    mlc_triangle_solve(basis->matrix, MLC_TRANSPOSED, basis->rank, work);
    shortest(basis, v, work);
}
