/* Every layer, activation and loss, in one variant. */
#pragma once

#include "layers/layer.h"
#include "layers/loss.h"

typedef struct {
    const mlc_component *const *layers;      /* of mlc_layer_type */
    const mlc_component *const *activations; /* of mlc_activation; the identity is first */
    const mlc_component *const *losses;      /* of mlc_loss */
    /* The layers and losses that model kinds use, and users cannot name. */
    const mlc_component *const *heads, *const *inner_losses;

    /* The weighted sum of the rows' losses. */
    double (*measure)(const mlc_criterion *criterion, const mlc_measurement *job);
    /* The column of each row's largest output; with one column, whether it is positive. */
    void (*choose)(uint32_t *classes, mlc_block outputs, size_t rows, size_t columns);
    /* Turns logits into probabilities, and one logit into two. `scratch` is as for `measure`. */
    void (*link)(mlc_meaning meaning, mlc_block outputs, size_t rows, size_t columns,
                 void *scratch);
} mlc_catalog;

const mlc_catalog *mlc_catalog_for(mlc_precision precision);

/* By name, from either of their two lists. */
const mlc_layer_type *mlc_layer_named(const char *name, mlc_precision precision);
const mlc_loss *mlc_loss_named(const char *name, mlc_precision precision);
