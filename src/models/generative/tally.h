/* The sums over each class's rows from which a generative classifier is derived. */
#pragma once

#include "training/training.h"

typedef enum {
    MLC_TALLY_COUNTS,     /* sums of x, which may not be negative */
    MLC_TALLY_PRESENCES,  /* sums of [x > threshold] */
    MLC_TALLY_VARIANCES,  /* means, and the diagonal of each class's scatter */
    MLC_TALLY_POOLED,     /* means, and the sum of the classes' scatters */
    MLC_TALLY_COVARIANCES /* means, and each class's scatter */
} mlc_tally_kind;

/* A mean is an origin near it plus sums / weight, and so keeps its digits however far it is from
 * zero. A scatter is the sum of weight (x - mean) (x - mean)^T. The first two kinds have neither
 * origins nor scatters. */
typedef struct {
    mlc_tally_kind kind;
    double threshold;
    size_t classes, columns;
    const double *zeros; /* from mlc_pipeline_origins */

    /* Set by mlc_tally_place. The arrays follow one another in this order. */
    size_t stride;
    double *weights; /* [classes] */
    double *sums;    /* [classes][stride], of weight (x - origin) */
    double *scatter; /* [classes][stride], or triangles [columns][stride] */
    double *origins; /* [classes][stride] */
} mlc_tally;

/* The doubles that it needs. Zeros are the tally of no rows. */
size_t mlc_tally_size(const mlc_tally *tally);
mlc_tally mlc_tally_place(mlc_tally tally, double *values);

/* How the tally that a learner keeps lies in its store. */
mlc_store_plan mlc_tally_plan(mlc_tally_kind kind, const mlc_learner *learner);

static inline bool mlc_tally_has_means(const mlc_tally *tally) {
    return tally->kind >= MLC_TALLY_VARIANCES;
}

static inline size_t mlc_tally_triangles(const mlc_tally *tally) {
    return tally->kind == MLC_TALLY_COVARIANCES ? tally->classes : tally->kind == MLC_TALLY_POOLED;
}

/* Which of the triangles holds the scatter of class k. */
static inline size_t mlc_tally_owner(const mlc_tally *tally, size_t k) {
    return tally->kind == MLC_TALLY_POOLED ? 0 : k;
}

static inline mlc_columns mlc_tally_triangle(const mlc_tally *tally, size_t k) {
    const mlc_columns all = {tally->scatter, tally->stride};
    return mlc_corner(all, 0, mlc_tally_owner(tally, k) * tally->columns);
}

/* Entry j of the diagonal of that scatter. */
static inline double mlc_tally_squares(const mlc_tally *tally, size_t k, size_t j) {
    return tally->kind == MLC_TALLY_VARIANCES ? tally->scatter[k * tally->stride + j]
                                              : *mlc_entry(mlc_tally_triangle(tally, k), j, j);
}

/* The mean of column j in a class that has rows, less `origin`. */
static inline double mlc_tally_mean(const mlc_tally *tally, size_t k, size_t j, double origin) {
    const size_t place = k * tally->stride + j;
    return tally->origins[place] - origin + tally->sums[place] / tally->weights[k];
}

/* The scatter of class k += factor gap gap^T. */
void mlc_tally_add_outer(const mlc_tally *tally, size_t k, const double *gap, double factor);

/* Adds the weights, sums and scatters of one with the same origins. */
void mlc_tally_add(const mlc_tally *tally, const mlc_tally *other);

/* Fails unless all of it is finite. */
mlc_status mlc_tally_check(const mlc_tally *tally, mlc_error *error);

/* ---- Gathering ---- */

/* Fills an empty tally from classified rows, as they come out of `inputs`. MLC_ERROR_DATA: a value
 * is not finite, or too large, or a negative count. */
mlc_status mlc_tally_gather(const mlc_tally *tally, const mlc_rows *rows,
                            const mlc_pipeline *inputs, size_t threads, mlc_error *error);

/* Adds a fit's rows to the tally that its learner keeps. Give the kind and the threshold.
 * MLC_ERROR_DATA: as above, or a column varies too little for its variance to be held. */
mlc_status mlc_tally_update(mlc_tally *tally, const mlc_fit *fit, mlc_error *error);

static inline mlc_status mlc_tally_refuse_change(const char *option, mlc_error *error) {
    return MLC_FAIL(error, MLC_ERROR_OPTION,
                    "option %s has changed since the model was built, so a partial fit cannot go "
                    "on; set it back, or fit afresh",
                    option);
}

/* ---- Deriving ---- */

double mlc_tally_total(const mlc_tally *tally);

/* One column over all classes. Its mean is origin + shift, and its variance within + between, or 0
 * if that is mere rounding. */
typedef struct {
    double origin, shift, within, between;
} mlc_spread;

mlc_spread mlc_tally_spread(const mlc_tally *tally, size_t j);

/* A value as the graph's tensors would hold it. */
static inline double mlc_head_round(const mlc_graph *graph, double value) {
    return graph->precision == MLC_FLOAT32 ? (float)value : value;
}

/* Sets one entry of a tensor of the graph's head. */
static inline void mlc_head_set(const mlc_graph *graph, size_t tensor, size_t row, size_t column,
                                double value) {
    const size_t place = mlc_tensor_place(&mlc_graph_last(graph)->tensors[tensor], row, column);
    mlc_real_set(graph->values, place, graph->precision, value);
}

/* Sets the weights of class k for `count` columns from `first`. */
void mlc_head_set_weights(const mlc_graph *graph, size_t k, size_t first, const double *values,
                          size_t count);

/* Sets the priors, any means, and the constants of the classes without rows. */
void mlc_tally_publish(const mlc_tally *tally, const mlc_graph *graph);
