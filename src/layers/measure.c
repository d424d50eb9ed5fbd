/* Takes a loss over a block of rows, LANES of them at a time, turned so that each lane is a row. */
#include "kernels/loops.h"
#include "layers/catalog.h"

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

double MLC_VARIANT(mlc_measure)(const mlc_criterion *criterion, const mlc_measurement *job) {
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
