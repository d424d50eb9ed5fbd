/* A fit as it is prepared: its rows checked and classified, and a learner beside the model's own.
 */
#pragma once

#include "models/model.h"

typedef struct {
    const mlc_model *model;
    mlc_fit fit;
    mlc_arena arena;
    mlc_rows rows, validation;
    mlc_learner *fresh; /* fit.learner, unless that is the model's own */
    mlc_float_mode host;
} mlc_attempt;

/* Enters the library's floating-point mode, which mlc_attempt_end leaves. */
void mlc_attempt_begin(mlc_attempt *attempt, const mlc_model *model, bool partial);

/* Fills in fit.learner, with its transforms learnt, and fit.rows and fit.validation. */
mlc_status mlc_attempt_prepare(mlc_attempt *attempt, const mlc_dataset *train,
                               const mlc_dataset *validation, mlc_error *error);

/* Frees all that it still holds. */
void mlc_attempt_end(mlc_attempt *attempt);
