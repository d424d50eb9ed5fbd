/* A fit as it is prepared: its checked and classified rows, and the learner that it trains. */
#pragma once

#include "models/targets.h"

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

/* The part of that which follows the transforms: gives fit.learner its layers and its loss, unless
 * it has seen targets before, and checks and scales those of the rows. */
mlc_status mlc_attempt_take_targets(mlc_attempt *attempt, mlc_reading reading, mlc_error *error);

/* Frees all that it still holds. */
void mlc_attempt_end(mlc_attempt *attempt);

/* Gives the learner the rows' column names, unless it has some. */
mlc_status mlc_attempt_take_column_names(mlc_attempt *attempt, mlc_error *error);
