/* What a model kind is. To add one, write its file and list it in model.c. */
#pragma once

#include "training/training.h"

typedef struct {
    mlc_component component; /* its options are members of mlc_training */
    const char *defaults;    /* for options in any table */
    bool takes_layers;       /* otherwise it is one layer: `head`, or dense with an intercept */
    const char *head;        /* one of the catalog's heads, whose settings are training->own */
    const char *loss;        /* one of its inner losses or losses; NULL to follow options and y */
    bool classifies;         /* always, whatever the type of the targets */

    /* Its one way to be fitted, or NULL if it takes mlc_objective_options. The option `optimizer`
     * can then name its `solvers` too: a list of mlc_solver, or NULL. */
    const mlc_solver *method;
    const mlc_component *const *solvers;

    /* Optional: sees its own options, the objective's and the loss (NULL for auto) before the
     * optimizer is looked up. It may refuse them, or set training->optimizer and inner_loss. */
    mlc_status (*settle)(mlc_training *training, const mlc_loss *loss, mlc_error *error);
    /* Optional: prepares a new learner for descent. */
    mlc_status (*prime)(const mlc_fit *fit, mlc_error *error);
    /* Optional: sees a fit that went well, and may add to its report or refuse it. */
    mlc_status (*review)(const mlc_fit *fit, mlc_error *error);
    /* For a kind that keeps MLC_STATISTICS: how they lie in that store. */
    mlc_store_plan (*plan_statistics)(const mlc_learner *learner);
} mlc_kind;

extern const mlc_component *const mlc_kinds[];

/* An option that is a member of the kind's own settings, of type `owner`, in training->own. */
/* clang-format off */
#define MLC_OWN(type, owner, name, ...) \
    {#name, MLC_OPTION_##type, offsetof(mlc_training, own) + offsetof(owner, name), __VA_ARGS__}
/* clang-format on */

#define MLC_INTERCEPT_OPTION                                                                       \
    MLC_FLAG(mlc_training, intercept, "true",                                                      \
             "Whether to fit an intercept, which is not penalised.")
#define MLC_CLASS_WEIGHT_OPTION                                                                    \
    MLC_TEXT(                                                                                      \
        mlc_training, class_weight, "none",                                                        \
        "Multiplies the training rows' weights: balanced, or label:weight pairs like 0:1,1:5.")
