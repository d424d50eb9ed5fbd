/* Polynomial terms: every product of up to `degree` columns, in order of degree and then of their
 * factors: a, b, aa, ab, bb, aaa, ...
 *
 * The terms of one degree are a run for each column: that column times those terms of the degree
 * before that have no earlier factor, which are the last ones. So each term takes one product. */
#include "kernels/vector.h"
#include "layers/transform.h"

enum { HIGHEST_DEGREE = 100, SHORT_RUN = 3 };

typedef struct {
    int64_t degree;
    bool interaction_only;
} settings;

static const mlc_option options[] = {
    MLC_INTEGER(settings, degree, "2", "[1, 100]", "The most factors in a term."),
    MLC_FLAG(settings, interaction_only, "false", "Leaves out the terms that repeat a factor."),
    {0},
};

static const settings *settings_of(const mlc_transform *step) {
    return (const settings *)&step->settings;
}

static size_t top_degree(const mlc_transform *step) {
    const size_t degree = (size_t)settings_of(step)->degree;
    return settings_of(step)->interaction_only ? mlc_min(degree, step->columns) : degree;
}

/* How many terms of just this degree there are in so many columns: a binomial coefficient. */
static double count_terms(const mlc_transform *step, size_t columns, size_t degree) {
    const double direction = settings_of(step)->interaction_only ? -1 : 1;
    double count = 1;
    for (size_t k = 0; k < degree; k++)
        count = count * ((double)columns + direction * (double)k) / (double)(k + 1);
    return count;
}

static mlc_status plan(mlc_transform *step, mlc_error *error) {
    double width = 0;
    for (size_t degree = 1; degree <= top_degree(step); degree++)
        width += count_terms(step, step->columns, degree);
    if (width > MLC_MAX_FEATURES)
        return MLC_FAIL(error, MLC_ERROR_MEMORY,
                        "too many columns: degree=%zu makes %.12g of %zu, and the limit is %d",
                        (size_t)settings_of(step)->degree, width, step->columns, MLC_MAX_FEATURES);
    step->width = (size_t)width;
    return MLC_OK;
}

/* terms[to + k] = x[column] * terms[from + k], for k below `length`. */
typedef struct {
    size_t column, from, to, length;
} run;

/* The first run of a degree from 2 up. The others come from next_run, until one is empty. */
static run first_run(const mlc_transform *step, size_t degree) {
    size_t to = 0;
    for (size_t lower = 1; lower < degree; lower++)
        to += (size_t)count_terms(step, step->columns, lower);
    const size_t length =
        (size_t)count_terms(step, step->columns - settings_of(step)->interaction_only, degree - 1);
    return (run){0, to - length, to, length};
}

static run next_run(const mlc_transform *step, size_t degree, run last) {
    /* C(n - 1, k) = C(n, k) (n - k) / n */
    const size_t k = degree - 1, left = step->columns - last.column - 1;
    const size_t n = settings_of(step)->interaction_only ? left : left + k;
    const size_t length = last.length * (n - k) / n;
    return (run){last.column + 1, last.from + last.length - length, last.to + last.length, length};
}

/* target[i][k] = factors[i] * source[i][k], for k below `length`; without factors, a copy. Short
 * runs go down the columns, since a vector would reach into the row that was just written. */
VEC_INLINE void multiply(mlc_block target, mlc_block factors, mlc_block source, size_t rows,
                         size_t length) {
    for (size_t k = 0; length <= SHORT_RUN && k < length; k++)
        for (size_t i = 0; i < rows; i++)
            *block_at(target, i, k) =
                (factors.data ? *block_at(factors, i, 0) : 1) * *block_at(source, i, k);
    for (size_t i = 0; length > SHORT_RUN && i < rows; i++) {
        const double factor = factors.data ? *block_at(factors, i, 0) : 1;
        for (size_t k = 0; k < length; k += LANES)
            vec_store(block_at(target, i, k), length - k,
                      factor * vec_load(block_at(source, i, k), length - k));
    }
}

static mlc_block from_column(mlc_table table, size_t column) {
    return (mlc_block){block_at(table.values, 0, column), table.values.stride};
}

static void apply(const mlc_transform *step, mlc_table target, mlc_table source) {
    multiply(target.values, (mlc_block){0}, source.values, source.rows, step->columns);
    for (size_t degree = 2; degree <= top_degree(step); degree++)
        for (run r = first_run(step, degree); r.length; r = next_run(step, degree, r))
            multiply(from_column(target, r.to), from_column(source, r.column),
                     from_column(target, r.from), source.rows, r.length);
}

static double largest_result(const mlc_transform *step, double largest_input) {
    return largest_input <= 1 ? 1 : pow(largest_input, (double)top_degree(step));
}

/* A term that a later step fills in has gradient 0, and must not hand its NaN to a factor. */
static void pull_back_run(run r, double *gradient, const double *terms) {
    for (size_t k = 0; k < r.length; k++) {
        const double slope = gradient[r.to + k];
        if (slope != 0) {
            gradient[r.from + k] += slope * terms[r.column];
            gradient[r.column] += slope * terms[r.from + k];
        }
    }
}

static void pull_back(const mlc_transform *step, mlc_table target, mlc_table gradient,
                      mlc_table inputs, mlc_table outputs) {
    for (size_t degree = top_degree(step); degree >= 2; degree--)
        for (run r = first_run(step, degree); r.length; r = next_run(step, degree, r))
            for (size_t i = 0; i < inputs.rows; i++)
                pull_back_run(r, mlc_table_row(gradient, i), mlc_table_row(outputs, i));
    for (size_t i = 0; i < inputs.rows; i++)
        memcpy(mlc_table_row(target, i), mlc_table_row(gradient, i),
               step->columns * sizeof(double));
}

/* ---- Coefficients of the terms in unscaled columns ---- */

/* Factors that have been scaled are near 1 in size, so their errors add up in a product. */
static void carry(const mlc_transform *step, mlc_scaling target, mlc_scaling source) {
    memcpy(target.origin, source.origin, step->columns * sizeof(double));
    for (size_t degree = 2; degree <= top_degree(step); degree++)
        for (run r = first_run(step, degree); r.length; r = next_run(step, degree, r))
            for (size_t k = 0; k < r.length; k++)
                target.origin[r.to + k] =
                    -fabs(target.origin[r.column]) - fabs(target.origin[r.from + k]);
}

/* The constant has place 0. */
typedef struct {
    size_t place, degree;
} term;

/* `column` must not come after any of the term's factors. */
static term times(const mlc_transform *step, term t, size_t column) {
    const size_t degree = t.degree + 1;
    const double runs = count_terms(step, step->columns, degree) -
                        count_terms(step, step->columns - column - 1, degree);
    return (term){t.place + (size_t)runs, degree};
}

typedef struct {
    const mlc_transform *step;
    mlc_columns target, given;
    size_t count;
    mlc_scaling scaling;
} substitution;

/* The term `z`, multiplied out, holds `share` times the term `u`. Credits that, and goes on to the
 * multiples of `z` by the first few `columns`. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than the degree
static void expand(const substitution *job, term z, term u, double share, size_t columns) {
    const mlc_transform *step = job->step;
    for (size_t k = 0; k < job->count; k++)
        *mlc_entry(job->target, u.place, k) += share * *mlc_entry(job->given, z.place, k);
    const size_t most =
        mlc_min(top_degree(step) - z.degree, settings_of(step)->interaction_only ? 1 : SIZE_MAX);
    for (size_t j = 0; most && j < columns; j++) {
        double shares[1 + HIGHEST_DEGREE]; /* of u^k in share * (origin + slope * u)^power */
        shares[0] = share;
        term whole = z;
        for (size_t power = 1; power <= most; power++) {
            shares[power] = 0;
            for (size_t k = power; k > 0; k--)
                shares[k] =
                    job->scaling.origin[j] * shares[k] + job->scaling.slope[j] * shares[k - 1];
            shares[0] *= job->scaling.origin[j];
            whole = times(step, whole, j);
            term part = u;
            for (size_t k = 0; k <= power; k++) {
                part = k ? times(step, part, j) : part;
                expand(job, whole, part, shares[k], j);
            }
        }
    }
}

static void substitute(const mlc_transform *step, mlc_columns target, mlc_columns given,
                       size_t count, mlc_scaling scaling) {
    expand(&(substitution){step, target, given, count, scaling}, (term){0}, (term){0}, 1,
           step->columns);
}

const mlc_transform_type MLC_VARIANT(mlc_transform_polynomial) = {
    .component = {"polynomial", "Appends the products of the columns, up to a degree.", options},
    .can_overflow = true,
    .plan = plan,
    .largest_result = largest_result,
    .apply = apply,
    .pull_back = pull_back,
    .carry = carry,
    .substitute = substitute,
};
