/* Coordinates in which a single dense layer converges alike whatever the columns' units.
 *
 * An output's weights are w_j = scale_j v_j and its intercept is b = v_b - sum_j mean_j w_j, so
 * that v is what the layer would hold for the inputs (x_j - mean_j) scale_j. The objective is the
 * same. */
#pragma once

#include "training/training.h"

typedef struct {
    size_t width;
    double *mean, *scale; /* [width]; a column that can do nothing may have the scale 0 */
} mlc_whitening;

/* From the training rows. */
mlc_status mlc_whitening_learn(mlc_whitening *whitening, const mlc_fit *fit, mlc_error *error);

typedef enum { MLC_UNWHITEN, MLC_WHITEN, MLC_WHITEN_GRADIENT } mlc_mapping;

/* Maps one output's weights[width], which are `stride` apart, and its intercept. */
void mlc_whiten(const mlc_whitening *whitening, mlc_mapping mapping, double *weights, size_t stride,
                double *intercept);
