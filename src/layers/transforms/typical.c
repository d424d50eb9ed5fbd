/* Exact weighted medians and modes. Both split a column around random pivots, in place, and follow
 * only the sides that can hold the answer. Zeros are weighed instead of copied, so that sparse rows
 * take little room, and are the first pivot. */
#include "layers/transforms/typical.h"

#include "base/pool.h"
#include "base/random.h"

#include <float.h>
#include <math.h>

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

/* The values of `s`, of which none is zero, and zeros that weigh `weight`. */
static split split_at_zero(sample s, double weight) {
    const sample below = take_below(&s, 0);
    return (split){below, s, 0, weight};
}

/* `s` and `zeros`, a weight, come of at most so many rows. */
static double median_of(sample s, double zeros, size_t rows) {
    /* Weights such as 0.1 split evenly only up to the rounding of their sums. */
    const double total = weight_of(s) + zeros;
    const double slack = s.weights
                             ? fmin(DBL_EPSILON * (double)rows * total,
                                    least_of(s.weights, s.count, zeros > 0 ? zeros : INFINITY) / 4)
                             : 0;
    double wanted = total / 2, next = INFINITY; /* the least value above those in s */
    mlc_random random = {0};
    for (split sides = zeros > 0 ? split_at_zero(s, zeros) : split_up(s, &random);;
         sides = split_up(s, &random)) {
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

static double mode_of(sample s, double zeros) {
    mode best = {.weight = zeros};
    improve_mode(&best, s);
    return best.value;
}

/* What one thread meets of one column. */
typedef struct {
    double zeros;      /* their weight */
    size_t others;     /* how many values are not zero */
    size_t begin, end; /* where those are in the copy so far */
} share;

typedef struct {
    const mlc_teaching *teaching;
    size_t columns;
    share *shares;   /* [parts][columns] */
    mlc_range group; /* the columns that are copied in this pass */
    sample copy;     /* column after column, and in each part after part */
    mlc_typical kind;
    double *results;
} census;

static share *share_of(const census *job, size_t part, size_t column) {
    return job->shares + part * job->columns + column;
}

static void count_rows(void *context, const mlc_excerpt *excerpt) {
    const mlc_table table = excerpt->table;
    share *shares = share_of(context, excerpt->part, 0);
    for (size_t j = 0; j < table.columns; j++) {
        share own = shares[j];
        for (size_t i = 0; i < table.rows; i++) {
            const bool is_zero = mlc_table_row(table, i)[j] == 0;
            own.zeros += is_zero * excerpt->weights[i];
            own.others += !is_zero;
        }
        shares[j] = own;
    }
}

/* A stream may bring other values than were counted, so each share is held to its room. */
static void copy_rows(void *context, const mlc_excerpt *excerpt) {
    const census *job = context;
    const mlc_table table = excerpt->table;
    for (size_t j = job->group.begin; j < job->group.end; j++) {
        share *own = share_of(job, excerpt->part, j);
        size_t place = own->end;
        for (size_t i = 0, limit = own->begin + own->others; i < table.rows && place < limit; i++) {
            const double value = job->copy.values[place] = mlc_table_row(table, i)[j];
            if (job->copy.weights)
                job->copy.weights[place] = excerpt->weights[i];
            place += value != 0;
        }
        own->end = place;
    }
}

/* The whole of a column. */
static share total_of(const census *job, size_t column) {
    share total = {.begin = share_of(job, 0, column)->begin};
    for (size_t part = 0; part < job->teaching->parts; part++) {
        total.zeros += share_of(job, part, column)->zeros;
        total.others += share_of(job, part, column)->others;
    }
    return total;
}

static void settle_part(void *context, size_t part, size_t parts) {
    const census *job = context;
    for (size_t j = job->group.begin + part; j < job->group.end; j += parts) {
        const share total = total_of(job, j);
        sample all = {job->copy.values + total.begin,
                      job->copy.weights ? job->copy.weights + total.begin : NULL, total.others};
        const sample present = take_below(&all, INFINITY);
        job->results[j] = !present.count ? 0
                          : job->kind == MLC_MEDIAN
                              ? median_of(present, total.zeros, job->teaching->rows)
                              : mode_of(present, total.zeros);
    }
}

/* Moves on to as many columns as the copy has room for. */
static void place_next_group(census *job) {
    size_t j = job->group.begin = job->group.end, place = 0;
    for (; j < job->columns && place + total_of(job, j).others <= job->copy.count; j++)
        for (size_t part = 0; part < job->teaching->parts; part++) {
            share *own = share_of(job, part, j);
            own->begin = own->end = place;
            place += own->others;
        }
    job->group.end = j;
}

/* What fits the room, but at least the longest column and at most all. */
static size_t size_of_copy(const census *job) {
    size_t all = 1, longest = 0;
    for (size_t j = 0; j < job->columns; j++) {
        all += total_of(job, j).others;
        longest = mlc_max(longest, total_of(job, j).others);
    }
    const size_t fitting =
        job->teaching->room / sizeof(double) / (job->teaching->is_weighted ? 2 : 1);
    return mlc_clamp(fitting, longest, all);
}

mlc_status mlc_find_typical(double *values, const mlc_teaching *teaching, size_t columns,
                            mlc_typical kind, mlc_error *error) {
    mlc_arena *arena = teaching->temporary;
    census job = {teaching, columns, mlc_take(arena, teaching->parts * columns, sizeof(share)),
                  .kind = kind, .results = values};
    if (!job.shares)
        return MLC_OUT_OF_MEMORY(error, "the counts of the columns");
    MLC_TRY(mlc_teaching_pass(teaching, count_rows, &job, error));
    job.copy.count = size_of_copy(&job);
    job.copy.values = mlc_take_doubles(arena, job.copy.count);
    job.copy.weights = teaching->is_weighted ? mlc_take_doubles(arena, job.copy.count) : NULL;
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "a copy of the columns");
    while (job.group.end < columns) {
        place_next_group(&job);
        MLC_TRY(mlc_teaching_pass(teaching, copy_rows, &job, error));
        mlc_parallel(mlc_min(teaching->parts, job.group.end - job.group.begin), settle_part, &job);
    }
    return MLC_OK;
}
