/* From a classifier's outputs to classes and probabilities. */
#include "kernels/loops.h"
#include "kernels/vector_math.h"
#include "layers/catalog.h"

void MLC_VARIANT(mlc_choose)(uint32_t *classes, mlc_block outputs, size_t rows, size_t columns) {
    for (size_t i = 0; i < rows; i++) {
        const real *z = block_at(outputs, i, 0);
        uint32_t best = columns == 1 && z[0] > 0;
        real top = z[0];
        for (uint32_t j = 1; j < columns; j++) {
            best += (j - best) & -(uint32_t)(z[j] > top); /* a branch would be guessed wrong */
            top = z[j] > top ? z[j] : top;
        }
        classes[i] = best;
    }
}

/* Each lane is a row. Far below zero a sigmoid is an exponential, so rows whose sigmoids would all
 * vanish are lifted without a change in their ratios. */
static void normalize(vec *z, size_t count, mlc_meaning meaning) {
    vec top = z[0], sum = {0};
    for (size_t j = 1; j < count; j++)
        top = vec_max(top, z[j]);
    const vec excess = vec_min(vec_all(0), top + 40);
    for (size_t j = 0; j < count; j++)
        sum += z[j] =
            meaning == MLC_ONE_OF ? vec_exp_negative(z[j] - top) : vec_sigmoid(z[j] - excess);
    const vec scale = 1 / sum;
    for (size_t j = 0; j < count; j++)
        z[j] *= scale;
}

void MLC_VARIANT(mlc_link)(mlc_meaning meaning, mlc_block outputs, size_t rows, size_t columns,
                           void *scratch) {
    vec *z = scratch;
    for (size_t i = 0; i < rows; i += LANES) {
        const mlc_block block = mlc_block_from(outputs, i, REAL_PRECISION);
        const size_t count = mlc_min(LANES, rows - i);
        MLC_VARIANT(mlc_loops).transpose((mlc_block){z, LANES}, block, count, columns);
        if (columns == 1) {
            const vec logit = z[0], small = vec_exp_negative(-vec_abs(logit));
            z[0] = vec_sigmoid_from(-logit, small);
            z[1] = vec_sigmoid_from(logit, small);
        } else if (meaning == MLC_YES_OR_NO) {
            for (size_t j = 0; j < columns; j++)
                z[j] = vec_sigmoid(z[j]);
        } else {
            normalize(z, columns, meaning);
        }
        MLC_VARIANT(mlc_loops).transpose(block, (mlc_block){z, LANES}, mlc_max(columns, 2), count);
    }
}
