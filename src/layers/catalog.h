/* Every layer, activation and loss, in one variant. */
#pragma once

#include "layers/ctc.h"
#include "layers/layer.h"
#include "layers/loss.h"

/* GEMM is slow at the dot products of rows shorter than this. */
enum { MLC_SHORT_ROW = 32 };

/* Some rows for a dense layer with fewer than MLC_PAD outputs. */
typedef struct {
    const mlc_layer *layer;
    void *values;
    mlc_picks picks;
    const mlc_sparse *sparse; /* or NULL, and then the rows are in x */
    mlc_block x;
    bool is_turned; /* x is [inputs][rows], with a multiple of MLC_PAD rows */
    mlc_block scores;
    void *scratch; /* real[inputs][scores.stride], for short rows */
} mlc_scoring;

typedef struct {
    const mlc_component *const *layers;      /* of mlc_layer_type */
    const mlc_component *const *activations; /* of mlc_activation; the identity is first */
    const mlc_component *const *losses;      /* of mlc_loss */
    /* The layers and losses that model kinds and graphs use, and users cannot name. */
    const mlc_component *const *heads, *const *inner_losses;

    /* The weighted sum of the rows' losses. */
    double (*measure)(const mlc_criterion *criterion, const mlc_measurement *job);
    const mlc_ctc *ctc;

    /* These work on turned scores, [outputs][rows], whose rows are aligned and padded to MLC_PAD.
     */
    void (*score)(const mlc_scoring *job);
    /* Each row's largest output; with one output, whether it is positive. `classes` is padded too.
     */
    void (*choose)(uint32_t *classes, mlc_block scores, size_t rows, size_t outputs);
    /* Turns logits into probabilities, and one logit into two. */
    void (*link)(mlc_meaning meaning, mlc_block scores, size_t rows, size_t outputs);
} mlc_catalog;

const mlc_catalog *mlc_catalog_for(mlc_precision precision);

/* By name, from either of their two lists. */
const mlc_layer_type *mlc_layer_named(const char *name, mlc_precision precision);
const mlc_loss *mlc_loss_named(const char *name, mlc_precision precision);
