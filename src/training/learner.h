/* Everything that a model has learnt, and all that it needs in order to go on learning. */
#pragma once

#include "data/classes.h"
#include "layers/graph.h"
#include "layers/pipeline.h"

typedef struct {
    mlc_arena arena;
    mlc_pipeline inputs, targets; /* the second scales a regressing network's targets */
    mlc_graph graph;

    mlc_criterion criterion;
    mlc_classes classes;   /* none for quantities, or for several yes/no targets */
    bool loss_is_open;     /* built with loss=auto, and no targets seen yet */
    bool has_seen_targets; /* otherwise the classes are only presumed */
    bool state_was_given;  /* the user has set a layer's running statistics */

    mlc_stepper stepper;
    uint64_t batches, epochs; /* in training, since the weights were initialised */
    double weight_seen;       /* the total weight of the rows so far */
    double starting_loss;     /* the measure of divergence */
    double rate_unit;         /* if not 0, multiplies learning_rate=auto in rules that divide by the
                                 gradient's size */
} mlc_learner;

/* Whether the last layer's activation is the loss's own link. The loss then gets the logits, from
 * which it is computed stably. */
bool mlc_learner_ends_in_link(const mlc_learner *learner);

/* Checks that the rows have as many values as the learner takes, and that those are finite. */
mlc_status mlc_learner_check_inputs(const mlc_learner *learner, const mlc_rows *rows,
                                    size_t threads, mlc_error *error);

mlc_status mlc_learner_clone(mlc_learner **clone, const mlc_learner *learner, mlc_error *error);
void mlc_learner_free(mlc_learner *learner);
