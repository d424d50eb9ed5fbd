/* A dataset's rows, divided into folds or into parts of given shares.
 *
 * Each row has a key: its part if the split is shuffled, and otherwise its own place or that of its
 * group. Either side of a fold is then the rows whose keys lie in one or two ranges. */
#pragma once

#include "data/deal.h"
#include "data/rows.h"
#include "evaluation/tables.h"

typedef struct {
    mlc_rows rows; /* those that are present */
    mlc_numbering classes;
    size_t *keys; /* [rows.count] */
    size_t parts;
    size_t *cuts; /* [parts + 1]: part p has the keys from cuts[p] to before cuts[p + 1] */
    bool is_forward;
    size_t gap;
} mlc_division;

typedef struct {
    mlc_range first, second;
} mlc_span;

static inline bool mlc_span_holds(mlc_span span, size_t key) {
    return (key - span.first.begin < span.first.end - span.first.begin) |
           (key - span.second.begin < span.second.end - span.second.begin);
}

/* Into options->folds. With stratify=auto, the targets decide. */
mlc_status mlc_divide_folds(mlc_division *division, const mlc_rows *rows,
                            const mlc_selection *options, mlc_arena *arena, mlc_error *error);

/* The first part of a forward split is never held out. */
static inline size_t mlc_fold_count(const mlc_division *division) {
    return division->parts - division->is_forward;
}

/* The part that has this key. */
size_t mlc_division_part(const mlc_division *division, size_t key);

mlc_span mlc_fold_held(const mlc_division *division, size_t fold);
mlc_span mlc_fold_training(const mlc_division *division, size_t fold);

size_t mlc_span_rows(const mlc_division *division, mlc_span span);

/* The caller frees *subset. */
mlc_status mlc_span_subset(mlc_dataset **subset, const mlc_division *division, mlc_span span,
                           mlc_error *error);

/* About `count` of those rows: the first of each class in order[rows.count], and at least one. */
mlc_status mlc_span_sample(mlc_dataset **subset, const mlc_division *division, mlc_span span,
                           size_t count, const size_t *order, mlc_error *error);
