/* Predictions beside the truth, read in batches of the rows that have weight:
 *
 *     for (const mlc_compared_rows *batch = NULL; mlc_comparison_next(comparison, &batch);) { ... }
 *     MLC_TRY(mlc_comparison_status(comparison, error));
 *
 * A batch's columns come as doubles or as labels, whatever the arrays' types and strides. */
#pragma once

#include "data/dataset.h"
#include "evaluation/label_table.h"

enum { MLC_BATCH = 512 };

/* A sum that keeps what each addition rounds away. Start from {0}. */
typedef struct {
    double sum, lost;
} mlc_total;

static inline void mlc_total_add(mlc_total *total, double term) {
    const double sum = total->sum + term, taken = sum - total->sum;
    total->lost += (total->sum - (sum - taken)) + (term - taken);
    total->sum = sum;
}

static inline double mlc_total_of(mlc_total total) {
    return total.sum + total.lost;
}

typedef enum { MLC_TRUTH, MLC_PREDICTED, MLC_SIDES } mlc_pair_side;

typedef struct {
    size_t count;
    mlc_picks picks[MLC_SIDES];
    const double *weights; /* [count], all positive */
    double weight;         /* their sum */
} mlc_compared_rows;

typedef struct {
    const mlc_dataset *data;
    mlc_array sides[MLC_SIDES];   /* in the form of mlc_array_as_rows */
    mlc_array lengths[MLC_SIDES]; /* of rows that are sequences; NULL data for whole rows */
    size_t columns;               /* of the predictions */
    size_t targets;               /* of the truth, of which one-hot rows are one */
    bool is_one_hot;
    mlc_label_table classes; /* first those that the caller listed, then any that are met */
    size_t listed;
    size_t batch_rows; /* MLC_BATCH, unless a metric wants fewer */
    mlc_arena arena;

    /* The pass under way. */
    size_t next;
    mlc_total weight; /* so far; NaN after a weight that cannot be used */
    mlc_compared_rows batch;
    struct mlc_pairs_room *room;
} mlc_comparison;

/* `classes` may be NULL. The caller frees comparison->arena, even after a failure. */
mlc_status mlc_comparison_open(mlc_comparison *self, const mlc_dataset *data,
                               const mlc_array *predicted, const mlc_array *classes,
                               mlc_error *error);

/* Fails unless there is a predicted column for each target. */
mlc_status mlc_comparison_check_columns(const mlc_comparison *self, mlc_error *error);

/* Moves *batch on, from NULL to the first. A batch has at least one row. */
bool mlc_comparison_next(mlc_comparison *self, const mlc_compared_rows **batch);

/* Fails if the last pass met a bad weight, or no row. */
mlc_status mlc_comparison_status(mlc_comparison *self, mlc_error *error);

/* These read a column of the present batch, which lasts until that side is next read. */

/* Unchecked. */
const double *mlc_pairs_values(const mlc_comparison *self, mlc_pair_side side, size_t column);
mlc_status mlc_pairs_check_finite(const mlc_comparison *self, mlc_pair_side side, size_t column,
                                  mlc_error *error);

/* Whole numbers; of several targets, 0 or 1. */
mlc_status mlc_pairs_labels(const int64_t **labels, const mlc_comparison *self, mlc_pair_side side,
                            size_t column, mlc_error *error);

/* The places of one target's labels in comparison->classes, which gains those that are new. */
mlc_status mlc_pairs_classes(const uint32_t **places, mlc_comparison *self, mlc_pair_side side,
                             mlc_error *error);

/* Refuses the i-th value of that column. */
mlc_status mlc_pairs_refuse(const mlc_comparison *self, mlc_pair_side side, size_t i, size_t column,
                            const char *expected, mlc_error *error);

/* Unless the caller listed classes, lists the labels of the sides up to `last`, ascending. */
mlc_status mlc_comparison_list_classes(mlc_comparison *self, mlc_pair_side last, mlc_error *error);

/* The sum of weights[i] * terms[i] over a batch. */
double mlc_pairs_sum(const mlc_compared_rows *batch, const double *terms);

/* After a pass, the weighted mean of terms whose weighted sum is `total`. */
static inline double mlc_comparison_mean(const mlc_comparison *comparison, mlc_total total) {
    return mlc_total_of(total) / mlc_total_of(comparison->weight);
}
