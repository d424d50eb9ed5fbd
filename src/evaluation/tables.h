/* The options of model selection. */
#pragma once

#include "base/options.h"

/* The orders of the options' words. */
enum { MLC_SHUFFLED, MLC_CONSECUTIVE, MLC_FORWARD };
enum { MLC_IF_SUITED, MLC_NEVER, MLC_ALWAYS };

/* A call fills the members of its own tables. Texts are borrowed. */
typedef struct {
    int split, grouped, stratify;
    int64_t gap, seed;
    double validation, test;
    int64_t folds;
    mlc_text metric;
    const mlc_component *metric_type; /* NULL for auto */
    mlc_settings metric_settings;
    bool training_scores, keep_models;
    int64_t draws;
    mlc_text sizes;
    int64_t rounds;
} mlc_selection;

/* Bit i stands for mlc_selection_tables[i]. */
enum {
    MLC_SPLIT_TABLE = 1 << 0,
    MLC_SHARES_TABLE = 1 << 1,
    MLC_FOLDS_TABLE = 1 << 2,
    MLC_STUDY_TABLE = 1 << 3,
    MLC_KEEP_TABLE = 1 << 4,
    MLC_DRAWS_TABLE = 1 << 5,
    MLC_SIZES_TABLE = 1 << 6,
    MLC_ROUNDS_TABLE = 1 << 7
};

enum { MLC_MAX_FOLDS = 10000, MLC_MAX_CANDIDATES = 10000, MLC_MAX_FITS = 1000000 };

extern const mlc_component *const mlc_selection_tables[];

/* Reads those `tables`, and the others that their values call for, for the public function `call`.
 */
mlc_status mlc_selection_read(mlc_selection *selection, const char *text, const char *defaults,
                              unsigned tables, const char *call, mlc_error *error);
