/* Every layer, activation and loss, in one variant. */
#pragma once

#include "layers/layer.h"
#include "layers/loss.h"

typedef struct {
    const mlc_component *const *layers;      /* of mlc_layer_type */
    const mlc_component *const *activations; /* of mlc_activation; the identity is first */
    const mlc_component *const *losses;      /* of mlc_loss */
    /* The weighted sum of the rows' losses. */
    double (*measure)(const mlc_criterion *criterion, const mlc_measurement *job);
} mlc_catalog;

const mlc_catalog *mlc_catalog_for(mlc_precision precision);
