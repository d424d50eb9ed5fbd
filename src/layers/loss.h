/* What a loss is. */
#pragma once

#include "base/options.h"
#include "kernels/variant.h"

typedef enum {
    MLC_QUANTITIES, /* the outputs are the predictions */
    MLC_ONE_OF,     /* they are the logits of exclusive classes */
    MLC_YES_OR_NO,  /* each is the logit of a question of its own */
    MLC_ONE_VS_ALL, /* each scores a class against the rest; one alone serves two classes */
    MLC_CLUSTERS,   /* each is minus the squared distance to a centre; there are no targets */
    MLC_SPELLING    /* their steps spell a sequence of labels: ctc.h stands in for `evaluate` */
} mlc_meaning;

typedef struct {
    mlc_component component;
    mlc_meaning meaning;
    const char *link; /* the activation that turns logits into probabilities, or NULL */
    /* Each lane is a row. Replaces outputs, vec[count], by the gradient of the rows' losses with
     * respect to them, and stores those losses in the one vec `losses`. */
    void (*evaluate)(const void *settings, void *outputs, const void *targets, size_t count,
                     void *losses);
} mlc_loss;

/* Of any loss. */
typedef struct {
    double delta, quantile;
} mlc_loss_settings;

/* A loss as a model uses it. */
typedef struct {
    const mlc_loss *loss;
    mlc_settings settings;
    double factor; /* on the loss as PyTorch defines it */
} mlc_criterion;

/* Some rows to be measured. */
typedef struct {
    size_t rows, columns;
    mlc_block outputs;
    const void *weights;     /* real[rows] */
    mlc_block targets;       /* [rows][columns], unless there are none or... */
    const uint32_t *classes; /* ...each row has a class: 0 or 1 for one column, else its column */
    mlc_block gradient;      /* receives that of the result, unless its data is NULL */
    void *losses;            /* real[rows], unweighted, unless NULL */
    void *scratch;           /* mlc_measure_scratch(columns) bytes */
} mlc_measurement;

static inline size_t mlc_measure_scratch(size_t columns) {
    return 2 * columns * 64; /* two of the widest vectors for each column */
}
