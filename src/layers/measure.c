/* Takes a loss over a block of rows, LANES of them at a time, turned so that each lane is a row. */
#include "kernels/loops.h"
#include "kernels/vector_math.h"
#include "layers/catalog.h"

/* From so many classes on, a row fills enough vectors to be measured where it lies. */
enum { MANY_CLASSES = 32 };

/* One column whose values are side by side is a vector already. */
VEC_INLINE void transpose(mlc_block target, mlc_block source, size_t rows, size_t columns) {
    if (columns == 1 && source.stride == 1)
        vec_store(target.data, LANES, vec_load(source.data, rows));
    else if (rows == 1 && target.stride == 1)
        vec_store(target.data, columns, vec_load(source.data, LANES));
    else
        MLC_VARIANT(mlc_loops).transpose(target, source, rows, columns);
}

static void spread_classes(vec *targets, size_t columns, const uint32_t *classes, size_t rows) {
    vec_i32 whole = {0};
    if (rows == LANES)
        memcpy(&whole, classes, sizeof whole);
    else
        for (size_t lane = 0; lane < rows; lane++)
            whole[lane] = (int32_t)classes[lane];
    const vec places = __builtin_convertvector(whole, vec);
    for (size_t j = 0; j < columns; j++)
        targets[j] = vec_select(places == (real)(columns == 1 ? 1 : j), vec_all(1), vec_all(0));
}

/* Lanes past `count` get `filler`. */
VEC_INLINE vec load_or(const real *source, size_t count, real filler) {
    const vec some = vec_load(source, count);
    return count < LANES ? vec_select(vec_first(count), some, vec_all(filler)) : some;
}

/* ln(sum of e^z) - z[class]. Unless NULL, `gradient` gets `weight` times its gradient. */
static real cross_entropy_of(real *gradient, const real *z, size_t count, size_t class,
                             real weight) {
    vec tops = vec_all(z[0]), sums = {0};
    for (size_t j = 0; j < count; j += LANES)
        tops = vec_max(tops, load_or(z + j, mlc_min(LANES, count - j), z[0]));
    const real top = vec_largest(tops);
    for (size_t j = 0; j < count; j += LANES) {
        const size_t lanes = mlc_min(LANES, count - j);
        const vec powers = vec_exp_negative(load_or(z + j, lanes, top) - top);
        sums += lanes < LANES ? vec_select(vec_first(lanes), powers, vec_all(0)) : powers;
        if (gradient)
            vec_store(gradient + j, lanes, powers);
    }
    const real sum = vec_sum(sums);
    for (size_t j = 0; gradient && j < count; j += LANES) {
        const size_t lanes = mlc_min(LANES, count - j);
        vec_store(gradient + j, lanes, weight / sum * vec_load(gradient + j, lanes));
    }
    if (gradient)
        gradient[class] -= weight;
    return vec_log1p(vec_all(sum - 1))[0] + (top - z[class]);
}

/* Many classes are neither turned nor spread into one-hot rows. */
static double measure_labels(const mlc_criterion *criterion, const mlc_measurement *job) {
    const real factor = (real)criterion->factor, *weights = job->weights;
    double sum = 0;
    for (size_t i = 0; i < job->rows; i++) {
        const real loss =
            factor * cross_entropy_of(job->gradient.data ? block_at(job->gradient, i, 0) : NULL,
                                      block_at(job->outputs, i, 0), job->columns, job->classes[i],
                                      factor * weights[i]);
        if (job->losses)
            ((real *)job->losses)[i] = loss;
        sum += weights[i] * loss;
    }
    return sum;
}

double MLC_VARIANT(mlc_measure)(const mlc_criterion *criterion, const mlc_measurement *job) {
    if (job->classes && job->columns >= MANY_CLASSES && criterion->loss->meaning == MLC_ONE_OF)
        return measure_labels(criterion, job);
    const size_t columns = job->columns;
    vec *outputs = job->scratch, *targets = outputs + columns;
    const mlc_block turned = {outputs, LANES};
    double sum = 0;
    for (size_t i = 0; i < job->rows; i += LANES) {
        const size_t rows = mlc_min(LANES, job->rows - i);
        transpose(turned, mlc_block_from(job->outputs, i, REAL_PRECISION), rows, columns);
        if (job->classes)
            spread_classes(targets, columns, job->classes + i, rows);
        else if (job->targets.data)
            transpose((mlc_block){targets, LANES}, mlc_block_from(job->targets, i, REAL_PRECISION),
                      rows, columns);

        vec losses;
        criterion->loss->evaluate(&criterion->settings, outputs, targets, columns, &losses);
        if (job->losses)
            vec_store((real *)job->losses + i, rows, (real)criterion->factor * losses);
        const vec weights =
            (real)criterion->factor * vec_load((const real *)job->weights + i, rows);
        sum += vec_sum(weights * losses);
        if (!job->gradient.data)
            continue;
        for (size_t j = 0; j < columns; j++)
            outputs[j] *= weights;
        transpose(mlc_block_from(job->gradient, i, REAL_PRECISION), turned, columns, rows);
    }
    return sum;
}
