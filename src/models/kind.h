/* What a model kind is. To add one, write its file and list it in model.c. */
#pragma once

#include "training/training.h"

typedef struct {
    mlc_component component; /* its options are members of mlc_training */
    const char *defaults;    /* for options in any table */
    bool takes_layers;       /* otherwise it is one dense layer, with an intercept */
    bool classifies;         /* always, whatever the type of the targets */
    bool halves_squares;     /* its loss is half the sum of the squared errors */

    /* Optional: a method of its own, which the option `optimizer` can name. */
    const mlc_component *solver;
    mlc_status (*solve)(const mlc_fit *fit, mlc_error *error);
    /* Optional: prepares a new learner for descent. */
    mlc_status (*prime)(const mlc_fit *fit, mlc_error *error);
    /* Optional: adds to the report of a fit that went well. */
    void (*conclude)(const mlc_fit *fit);
} mlc_kind;

extern const mlc_component *const mlc_kinds[];

#define MLC_INTERCEPT_OPTION                                                                       \
    MLC_FLAG(mlc_training, intercept, "true",                                                      \
             "Whether to fit an intercept, which is not penalised.")
#define MLC_CLASS_WEIGHT_OPTION                                                                    \
    MLC_TEXT(                                                                                      \
        mlc_training, class_weight, "none",                                                        \
        "Multiplies the training rows' weights: balanced, or label:weight pairs like 0:1,1:5.")
