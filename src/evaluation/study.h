/* The inside of a study. */
#pragma once

#include "data/classes.h"
#include "evaluation/space.h"

#include <mlcore/selection.h>

/* The rows on which a fold's model is scored. */
typedef enum { MLC_HELD, MLC_TRAINING, MLC_FOLD_SIDES } mlc_fold_side;

typedef struct {
    double *scores;             /* [candidates][folds], or NULL if this side is not scored */
    double *means, *deviations; /* [candidates] */
} mlc_scores;

/* An option that some candidates set. */
typedef struct mlc_varied {
    const char *name;
    double *values; /* [candidates] */
    struct mlc_varied *next;
} mlc_varied;

struct mlc_study {
    mlc_arena arena;
    mlc_candidates candidates;
    mlc_varied *varied;
    size_t folds, best;
    const char *metric;
    bool higher_is_better;
    mlc_scores sides[MLC_FOLD_SIDES];
    /* [candidates]: */
    double *rows, *fits;
    mlc_error *failures; /* with status 0 for those that did not fail */

    /* With keep_models: */
    mlc_model **models; /* [folds] */
    mlc_classes classes;
    size_t row_count;
    uint64_t row_digest; /* of the dataset's row numbers */
    uint32_t *holders;   /* [row_count]: 1 + the fold that held the row out, or 0 */
};

/* For a study that has its candidates and folds: makes room for the results. */
mlc_status mlc_study_plan(mlc_study *study, bool scores_training, mlc_error *error);

/* Works out the means and the best from the scores. Fails if every candidate did. */
mlc_status mlc_study_conclude(mlc_study *study, mlc_error *error);
