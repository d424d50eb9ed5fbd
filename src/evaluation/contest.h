/* A study in progress. Cell c * folds + f is candidate c on fold f. */
#pragma once

#include "evaluation/division.h"
#include "evaluation/study.h"
#include "models/model.h"

typedef struct {
    const mlc_model *model;
    mlc_watch *watch;
    mlc_selection options;
    mlc_classes classes; /* of a classifier; division.rows are classified by them */
    mlc_division division;
    mlc_study *study;
    mlc_arena arena;

    /* Of a learning curve, or NULL: */
    const double *sizes; /* [candidates] */
    size_t *order;       /* [rows]: in which they join the samples */

    size_t *rows; /* [cells] that were trained on; 0 until the cell is scored */
} mlc_contest;

/* What a candidate changes in the model. */
static inline const char *mlc_contest_changes(const mlc_contest *contest, size_t candidate) {
    return contest->sizes ? NULL : contest->study->candidates.options[candidate];
}

/* Scores those cells of linear models that the moments of the rows settle, and leaves the rest. */
mlc_status mlc_contest_shortcut(mlc_contest *contest, mlc_error *error);

/* Lets a study that has kept its models predict out of fold. */
mlc_status mlc_contest_remember(const mlc_contest *contest, mlc_error *error);
