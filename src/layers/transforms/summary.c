/* Statistics of each column. Spread is kept as the root of the sum of squared deviations, which
 * neither overflows nor vanishes whatever the units, and two sets of rows are merged as by Chan,
 * Golub and LeVeque (1979). */
#include "layers/transforms/summary.h"

#include <float.h>

/* Of LANES columns. */
typedef struct {
    vec lowest, highest, weight, mean, root;
} moments;

typedef struct {
    moments *totals; /* [parts][stride] */
    size_t stride;
    mlc_depth depth;
} survey;

VEC_INLINE moments of_nothing(void) {
    return (moments){.lowest = vec_all(INFINITY), .highest = vec_all(-INFINITY)};
}

/* The nearest value that is positive and has a normal reciprocal. */
VEC_INLINE vec as_unit(vec x) {
    return vec_min(vec_all(1 / DBL_MIN), vec_max(vec_all(DBL_MIN), x));
}

/* Keeps the lanes in which x is not NaN. */
VEC_INLINE vec where_present(vec x, vec value) {
    return vec_select(x <= INFINITY, value, vec_all(0));
}

VEC_INLINE moments measure(const mlc_excerpt *excerpt, size_t column, mlc_depth depth) {
    const mlc_table table = excerpt->table;
    const size_t left = table.columns - column;
    moments m = of_nothing();
    for (size_t i = 0; i < table.rows; i++) {
        const vec x = vec_load(block_at(table.values, i, column), left);
        m.lowest = vec_min(x, m.lowest);
        m.highest = vec_max(x, m.highest);
    }
    if (depth == MLC_TO_RANGE)
        return m;

    /* Summing from the lowest value makes a constant column's mean exact. */
    vec sum = {0}, squares = {0};
    for (size_t i = 0; i < table.rows; i++) {
        const vec x = vec_load(block_at(table.values, i, column), left);
        m.weight += where_present(x, vec_all(excerpt->weights[i]));
        sum += where_present(x, excerpt->weights[i] * (x - m.lowest));
    }
    m.mean = vec_select(m.weight > 0, m.lowest + sum / m.weight, vec_all(0));
    if (depth == MLC_TO_MEAN)
        return m;

    const vec unit = as_unit(m.highest - m.lowest), reciprocal = 1 / unit;
    for (size_t i = 0; i < table.rows; i++) {
        const vec x = vec_load(block_at(table.values, i, column), left);
        const vec deviation = (x - m.mean) * reciprocal;
        squares += where_present(x, excerpt->weights[i] * deviation * deviation);
    }
    m.root = unit * vec_sqrt(squares);
    return m;
}

/* sqrt(a^2 + b^2 + c^2), for values that are not negative. */
VEC_INLINE vec length_of(vec a, vec b, vec c) {
    const vec unit = as_unit(vec_max(a, vec_max(b, c))), reciprocal = 1 / unit;
    a *= reciprocal, b *= reciprocal, c *= reciprocal;
    return unit * vec_sqrt(a * a + b * b + c * c);
}

VEC_INLINE void merge(moments *total, moments other, mlc_depth depth) {
    total->lowest = vec_min(other.lowest, total->lowest);
    total->highest = vec_max(other.highest, total->highest);
    if (depth == MLC_TO_RANGE)
        return;
    const vec weight = total->weight + other.weight, gap = other.mean - total->mean;
    const vec share = vec_select(weight > 0, other.weight / weight, vec_all(0));
    if (depth == MLC_TO_DEVIATION)
        total->root =
            length_of(total->root, other.root, vec_sqrt(total->weight * share) * vec_abs(gap));
    total->mean += share * gap;
    total->weight = weight;
}

static void visit(void *context, const mlc_excerpt *excerpt) {
    const survey *job = context;
    moments *total = job->totals + excerpt->part * job->stride;
    for (size_t j = 0; j < excerpt->table.columns; j += LANES)
        merge(total++, measure(excerpt, j, job->depth), job->depth);
}

static void conclude(const mlc_column_summary *summary, size_t column, size_t left,
                     const moments *m) {
    const vec_mask has_values = m->lowest <= m->highest;
    const vec none = {0};
    vec_store(summary->lowest + column, left, vec_select(has_values, m->lowest, none));
    vec_store(summary->range + column, left, vec_select(has_values, m->highest - m->lowest, none));
    vec_store(summary->mean + column, left, m->mean);
    vec_store(summary->deviation + column, left,
              vec_select(m->weight > 0, m->root / vec_sqrt(m->weight), none));
}

mlc_status MLC_VARIANT(mlc_summarize_columns)(mlc_column_summary *summary,
                                              const mlc_teaching *teaching, size_t columns,
                                              mlc_depth depth, mlc_error *error) {
    /* Whole cache lines for each part. */
    const size_t stride = mlc_round_up(columns, MLC_PAD) / LANES;
    survey job = {mlc_take(teaching->temporary, teaching->parts * stride, sizeof(moments)), stride,
                  depth};
    double *values = mlc_take_doubles(teaching->temporary, 4 * columns);
    if (!values)
        return MLC_OUT_OF_MEMORY(error, "the statistics of the columns");
    *summary =
        (mlc_column_summary){values, values + columns, values + 2 * columns, values + 3 * columns};
    for (size_t k = 0; k < teaching->parts * stride; k++)
        job.totals[k] = of_nothing();
    MLC_TRY(mlc_teaching_pass(teaching, visit, &job, error));

    moments *total = job.totals;
    for (size_t j = 0; j < columns; j += LANES, total++) {
        for (size_t part = 1; part < teaching->parts; part++)
            merge(total, total[part * stride], depth);
        conclude(summary, j, columns - j, total);
    }
    return MLC_OK;
}
