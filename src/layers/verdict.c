/* From a classifier's scores to classes and probabilities. Each lane is a row. */
#include "kernels/vector_math.h"
#include "layers/catalog.h"

VEC_INLINE vec *lanes_at(mlc_block scores, size_t output, size_t row) {
    return (vec *)block_at(scores, output, row);
}

void MLC_VARIANT(mlc_choose)(uint32_t *classes, mlc_block scores, size_t rows, size_t outputs) {
    for (size_t i = 0; i < rows; i += LANES) {
        vec top = *lanes_at(scores, 0, i);
        vec_mask best = outputs == 1 ? (top > 0) & 1 : (vec_mask){0};
        for (size_t j = 1; j < outputs; j++) {
            const vec z = *lanes_at(scores, j, i);
            const vec_mask wins = z > top;
            best = (best & ~wins) | ((real_bits)j & wins);
            top = vec_max(z, top);
        }
        *(vec_i32 *)(classes + i) = __builtin_convertvector(best, vec_i32);
    }
}

/* z[j * step] is output j. Far below zero a sigmoid is an exponential, so rows whose sigmoids would
 * all vanish are lifted without a change in their ratios. */
static void normalize(vec *z, size_t step, size_t outputs, mlc_meaning meaning) {
    const size_t end = outputs * step;
    vec top = z[0], sum = {0};
    for (size_t j = step; j < end; j += step)
        top = vec_max(top, z[j]);
    const vec excess = vec_min(vec_all(0), top + 40);
    for (size_t j = 0; j < end; j += step)
        sum += z[j] =
            meaning == MLC_ONE_VS_ALL ? vec_sigmoid(z[j] - excess) : vec_exp_negative(z[j] - top);
    const vec scale = 1 / sum;
    for (size_t j = 0; j < end; j += step)
        z[j] *= scale;
}

void MLC_VARIANT(mlc_link)(mlc_meaning meaning, mlc_block scores, size_t rows, size_t outputs) {
    const size_t step = scores.stride / LANES;
    for (size_t i = 0; i < rows; i += LANES) {
        vec *z = lanes_at(scores, 0, i);
        if (outputs == 1) {
            const vec logit = z[0], small = vec_exp_negative(-vec_abs(logit));
            z[0] = vec_sigmoid_from(-logit, small);
            z[step] = vec_sigmoid_from(logit, small);
        } else if (meaning == MLC_YES_OR_NO) {
            for (size_t j = 0; j < outputs; j++)
                z[j * step] = vec_sigmoid(z[j * step]);
        } else {
            normalize(z, step, outputs, meaning);
        }
    }
}
