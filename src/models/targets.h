/* What a model makes of its targets: the loss, the classes and the width of the last layer. */
#pragma once

#include "models/model.h"

/* A reading of some targets, before the network's own width has had its say. */
typedef struct {
    mlc_criterion criterion;
    bool loss_is_open;   /* chosen here, for loss=auto */
    mlc_classes classes; /* none unless the targets are labels */
    size_t outputs;      /* the width that they call for */
    bool unrolls;        /* a row has many targets: for its steps or pixels, or to be spelled */
} mlc_reading;

/* `criterion` has a NULL loss for loss=auto. `partial` rows need not show two classes. */
mlc_status mlc_targets_read(mlc_reading *reading, const mlc_model *model, mlc_criterion criterion,
                            const mlc_rows *rows, bool partial, mlc_arena *arena, mlc_error *error);

/* Whether loss=auto can lead to this loss. */
bool mlc_targets_may_choose(const mlc_kind *kind, const mlc_loss *loss);

/* A reading for a model that is built without data. */
mlc_reading mlc_targets_presume(const mlc_model *model, size_t outputs);

/* Gives a planned learner its loss, its classes and the scaling of its targets. */
mlc_status mlc_targets_bind(mlc_learner *learner, const mlc_model *model, mlc_reading reading,
                            mlc_error *error);

/* Checks the targets of rows against a bound learner and numbers their classes, by
 * mlc_rows_prepare. */
mlc_status mlc_targets_guard(mlc_rows *rows, const mlc_learner *learner, size_t threads,
                             mlc_arena *arena, mlc_error *error);

/* The same, after their inputs. */
mlc_status mlc_model_guard_rows(const mlc_model *model, const mlc_learner *learner, mlc_rows *rows,
                                mlc_arena *arena, mlc_error *error);
