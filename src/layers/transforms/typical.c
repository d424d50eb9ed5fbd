/* Exact weighted medians and modes. Both split a column around random pivots, in place, and follow
 * only the sides that can hold the answer. */
#include "layers/transforms/typical.h"

#include "base/pool.h"
#include "base/random.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef struct {
    double *values, *weights; /* the second is NULL for all ones */
    size_t count;
} sample;

static double weight_of(sample s) {
    double sum = s.weights ? 0 : (double)s.count;
    for (size_t i = 0; s.weights && i < s.count; i++)
        sum += s.weights[i];
    return sum;
}

static double least_of(const double *values, size_t count, double least) {
    for (size_t i = 0; i < count; i++)
        least = values[i] < least ? values[i] : least;
    return least;
}

/* Moves the values below `bound` to the front, and takes them out of *s. No branch depends on the
 * values. */
static sample take_below(sample *s, double bound) {
    double *values = s->values, *weights = s->weights;
    size_t taken = 0;
    for (size_t i = 0, count = s->count; i < count; i++) {
        const double value = values[i];
        values[i] = values[taken];
        values[taken] = value;
        if (weights) {
            const double weight = weights[i];
            weights[i] = weights[taken];
            weights[taken] = weight;
        }
        taken += value < bound;
    }
    *s = (sample){values + taken, weights ? weights + taken : NULL, s->count - taken};
    return (sample){values, weights, taken};
}

/* The least number above x, in a mode without subnormals. */
static double just_above(double x) {
    return x == 0 ? DBL_MIN : nextafter(x, INFINITY);
}

typedef struct {
    sample below, above;
    double pivot, weight; /* of the values that equal it */
} split;

/* Around the middle one of three random values. */
static split split_up(sample s, mlc_random *random) {
    double picks[3];
    for (size_t k = 0; k < 3; k++)
        picks[k] = s.values[(size_t)(mlc_random_uniform(random) * (double)s.count)];
    const double pivot = fmax(fmin(picks[0], picks[1]), fmin(fmax(picks[0], picks[1]), picks[2]));
    const sample below = take_below(&s, pivot), equal = take_below(&s, just_above(pivot));
    return (split){below, s, pivot, weight_of(equal)};
}

static double median_of(sample s) {
    /* Weights such as 0.1 split evenly only up to the rounding of their sums. */
    const double total = weight_of(s);
    const double slack = s.weights ? fmin(DBL_EPSILON * (double)s.count * total,
                                          least_of(s.weights, s.count, INFINITY) / 4)
                                   : 0;
    double wanted = total / 2, next = INFINITY; /* the least value above those in s */
    for (mlc_random random = {0};;) {
        const split sides = split_up(s, &random);
        const double below = weight_of(sides.below);
        if (sides.below.count && below >= wanted - slack) {
            s = sides.below;
            next = sides.pivot;
            continue;
        }
        wanted -= below + sides.weight;
        s = sides.above;
        if (wanted < -slack)
            return sides.pivot;
        if (wanted <= slack || !s.count) {
            next = least_of(s.values, s.count, next);
            return isinf(next) ? sides.pivot : sides.pivot / 2 + next / 2;
        }
    }
}

typedef struct {
    double value, weight;
    mlc_random random;
} mode;

// NOLINTNEXTLINE(misc-no-recursion): into the smaller side, so at most log2(count) deep
static void improve_mode(mode *best, sample s) {
    while (s.count && weight_of(s) >= best->weight) {
        const split sides = s.count > 1 ? split_up(s, &best->random)
                                        : (split){.pivot = s.values[0], .weight = weight_of(s)};
        if (sides.weight > best->weight ||
            (sides.weight == best->weight && sides.pivot < best->value))
            best->value = sides.pivot, best->weight = sides.weight;
        const bool lower_is_smaller = sides.below.count < sides.above.count;
        improve_mode(best, lower_is_smaller ? sides.below : sides.above);
        s = lower_is_smaller ? sides.above : sides.below;
    }
}

static double mode_of(sample s) {
    mode best = {0};
    improve_mode(&best, s);
    return best.value;
}

/* The columns that are copied in one pass. */
typedef struct {
    size_t first, count, rows;
    mlc_columns copy;    /* [rows][count] */
    mlc_columns weights; /* [rows][1 + parts]: those of the rows, and each part's copy; or NULL */
    mlc_typical kind;
    double *results;
} group;

static void copy_rows(void *context, const mlc_excerpt *excerpt) {
    const group *job = context;
    const mlc_table table = excerpt->table;
    for (size_t j = 0; j < job->count; j++) {
        double *column = mlc_entry(job->copy, excerpt->first, j);
        for (size_t i = 0; i < table.rows; i++)
            column[i] = mlc_table_row(table, i)[job->first + j];
    }
    if (job->weights.data)
        memcpy(job->weights.data + excerpt->first, excerpt->weights, table.rows * sizeof(double));
}

static void settle_part(void *context, size_t part, size_t parts) {
    const group *job = context;
    const mlc_range range = mlc_cut(job->count, 1, part, parts);
    for (size_t j = range.begin; j < range.end; j++) {
        sample all = {mlc_entry(job->copy, 0, j), NULL, job->rows};
        if (job->weights.data)
            all.weights = memcpy(mlc_entry(job->weights, 0, 1 + part), job->weights.data,
                                 job->rows * sizeof(double));
        const sample present = take_below(&all, INFINITY);
        job->results[job->first + j] = !present.count            ? 0
                                       : job->kind == MLC_MEDIAN ? median_of(present)
                                                                 : mode_of(present);
    }
}

mlc_status mlc_find_typical(double *values, const mlc_teaching *teaching, size_t columns,
                            mlc_typical kind, mlc_error *error) {
    const size_t rows = teaching->rows;
    const size_t fitting = teaching->room / sizeof(double) / rows / (teaching->is_weighted ? 2 : 1);
    const size_t step = mlc_even_step(columns, mlc_max(fitting, 1));
    const size_t parts = mlc_min(teaching->parts, step);
    group job = {.rows = rows, .kind = kind, .results = values};
    job.copy = mlc_take_columns(teaching->temporary, rows, step);
    if (teaching->is_weighted)
        job.weights = mlc_take_columns(teaching->temporary, rows, 1 + parts);
    if (teaching->temporary->failed)
        return MLC_OUT_OF_MEMORY(error, "a copy of the columns");
    for (; job.first < columns; job.first += step) {
        job.count = mlc_min(step, columns - job.first);
        MLC_TRY(mlc_teaching_pass(teaching, copy_rows, &job, error));
        mlc_parallel(parts, settle_part, &job);
    }
    return MLC_OK;
}
