/* Everything that a model has learnt, and all that it needs in order to go on learning. */
#pragma once

#include "data/classes.h"
#include "layers/graph.h"
#include "layers/pipeline.h"

/* Numbers that a learner keeps beside its tensors. Start from {0}. */
typedef struct {
    double *values;
    size_t count;
} mlc_store;

enum {
    MLC_STATISTICS,      /* a solver's own, from which it goes on */
    MLC_STANDARD_ERRORS, /* [outputs][1 + width], in the user's units */
    MLC_CALIBRATION,     /* for prediction intervals */
    MLC_STORES
};

/* The tensors that a store holds, for a model file. `count` is the store's own. */
enum { MLC_MOST_STORE_TENSORS = 4 };
typedef struct {
    mlc_tensor tensors[MLC_MOST_STORE_TENSORS]; /* those that it lacks have no name */
    size_t count;
} mlc_store_plan;

/* Replaces the values by `count` zeros. Unchanged on failure. */
mlc_status mlc_store_make(mlc_store *store, size_t count, mlc_error *error);

typedef struct {
    mlc_arena arena;
    const char *option_text; /* the model's when this was planned; they may have changed since */
    mlc_shape shape;         /* of the rows that it takes */
    mlc_outlook outlook;
    mlc_names column_names, class_names; /* the second by label, not by place among the classes */
    mlc_precision precision;
    mlc_pipeline inputs, targets; /* the second scales a regressing network's targets */
    mlc_graph graph;
    mlc_store stores[MLC_STORES];

    mlc_criterion criterion;
    mlc_classes classes;     /* none for quantities, or for several yes/no targets */
    bool is_autoencoder;     /* its targets are its transformed inputs */
    bool loss_is_open;       /* built with loss=auto, and no targets seen yet */
    bool has_seen_targets;   /* otherwise the classes are only presumed */
    bool weights_were_given; /* the user has set some tensor of a layer */
    bool state_was_given;    /* the user has set a layer's running statistics */

    mlc_stepper stepper;
    uint64_t batches, epochs; /* in training, since the weights were initialised */
    double weight_seen;       /* the total weight of the rows so far */
    double starting_loss;     /* the measure of divergence */
    /* If not 0, they multiply learning_rate=auto: in rules that divide by the gradient's size, and
     * in the others. */
    double rate_unit, plain_rate_unit;
    double curvature; /* if not 0, a bound on that of a batch's objective, from which
 learning_rate=auto follows */
} mlc_learner;

/* Whether the last layer's activation is the loss's own link. The loss then gets the logits, from
 * which it is computed stably. */
bool mlc_learner_ends_in_link(const mlc_learner *learner);

/* The transforms whose inverse takes predicted quantities to the user's units. */
static inline const mlc_pipeline *mlc_learner_output_scaling(const mlc_learner *learner) {
    return learner->is_autoencoder ? &learner->inputs : &learner->targets;
}

/* Whether its weights are still the initial ones. */
static inline bool mlc_learner_is_new(const mlc_learner *learner) {
    return learner->weight_seen == 0 && !learner->batches && !learner->weights_were_given;
}

static inline bool mlc_learner_takes_targets(const mlc_learner *learner) {
    return !learner->is_autoencoder && learner->criterion.loss->meaning != MLC_CLUSTERS;
}

/* Whether its targets are sequences of labels, with lengths of their own. */
static inline bool mlc_learner_spells(const mlc_learner *learner) {
    return learner->criterion.loss && learner->criterion.loss->meaning == MLC_SPELLING;
}

/* Whether it has a target and a prediction for each step or pixel of its last layer. */
static inline bool mlc_learner_unrolls(const mlc_learner *learner) {
    return mlc_graph_last(&learner->graph)->grid.rank && !mlc_learner_spells(learner);
}

/* The values at each position of a row of x. */
static inline size_t mlc_learner_channels(const mlc_learner *learner) {
    return learner->shape.size / learner->outlook.grid.size;
}

/* The grid of rows of x whose shape has been checked, and that which the last layer makes of it. */
mlc_shape mlc_learner_grid(const mlc_learner *learner, mlc_shape shape);
mlc_shape mlc_learner_output_grid(const mlc_learner *learner, mlc_shape shape);

/* Checks that the rows have as many values as the learner takes, or another grid that suits its
 * layers, and no other names for them. */
mlc_status mlc_learner_check_shape(const mlc_learner *learner, const mlc_rows *rows,
                                   mlc_error *error);

/* Checks the steps of sequences in memory, whose shape has been checked: against the array, and
 * against the layers once those are planned. */
mlc_status mlc_learner_check_lengths(const mlc_learner *learner, const mlc_rows *rows,
                                     mlc_error *error);

/* If the learner takes tokens, fails unless x holds only those. The lengths have been checked. */
mlc_status mlc_learner_check_tokens(const mlc_learner *learner, const mlc_rows *rows,
                                    mlc_error *error);

/* Checks both, and their values: of rows in memory, or for any rows by mlc_rows_prepare. */
mlc_status mlc_learner_check_inputs(const mlc_learner *learner, const mlc_rows *rows,
                                    size_t threads, mlc_error *error);
mlc_status mlc_learner_guard_inputs(const mlc_learner *learner, mlc_rows *rows, size_t threads,
                                    mlc_arena *arena, mlc_error *error);

/* Drops the standard errors and the calibration, which hold only for the present weights. */
void mlc_learner_forget_uncertainty(mlc_learner *learner);

mlc_status mlc_learner_clone(mlc_learner **clone, const mlc_learner *learner, mlc_error *error);
void mlc_learner_free(mlc_learner *learner);
