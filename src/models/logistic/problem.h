/* A logistic fit as its solvers see it.
 *
 * The unknowns are v[size][outputs], in the coordinates of training/whitening.h: a row for each
 * column, and then one of intercepts if there are any. A whitened row of x ends in a 1 to match.
 * Everything is float64, whatever the model's precision. */
#pragma once

#include "training/whitening.h"

typedef struct {
    const mlc_fit *fit;
    size_t width, size, outputs;
    bool is_softmax; /* otherwise each output is a sigmoid, and a problem of its own */
    bool is_sparse;
    mlc_whitening whitening;
    /* If most sparse columns are idle, each column's row in v; all idle ones share the first, whose
     * scale is 0. Otherwise NULL. */
    const uint32_t *places;
    double l1, l2;    /* per unit of row weight */
    double restraint; /* a further L2 penalty, on the whitened weights */
} mlc_logistic;

static inline size_t mlc_logistic_place(const uint32_t *places, size_t column) {
    return places ? places[column] : column;
}

/* Whether the unknowns in row j have no effect, as their column is constant. */
static inline bool mlc_logistic_is_idle(const mlc_logistic *problem, size_t j) {
    return j < problem->width && problem->whitening.scale[j] == 0;
}

static inline size_t mlc_logistic_unknowns(const mlc_logistic *problem) {
    return problem->size * problem->outputs;
}

/* A softmax is the same if every class's entry in a row of v changes alike. Only the penalties can
 * tell: L2 wants a sum of 0, and L1 a median of 0. So from this row on, rows sum to 0. */
static inline size_t mlc_logistic_first_balanced(const mlc_logistic *problem) {
    return !problem->is_softmax ? problem->size : problem->l1 > 0 ? problem->width : 0;
}

/* Subtracts the mean of values[count], which are `stride` apart. */
static inline void mlc_balance(double *values, size_t count, size_t stride) {
    double sum = 0;
    for (size_t k = 0; k < count; k++)
        sum += values[k * stride];
    for (size_t k = 0; k < count; k++)
        values[k * stride] -= sum / (double)count;
}

/* The slope that the L1 penalty gives to the unknowns in row j. */
static inline double mlc_logistic_kink(const mlc_logistic *problem, size_t j) {
    return j < problem->width ? problem->l1 * problem->whitening.scale[j] : 0;
}

/* The curvature that the L2 penalties give them. */
static inline double mlc_logistic_ridge(const mlc_logistic *problem, size_t j) {
    const double *scale = problem->whitening.scale;
    return j < problem->width ? problem->l2 * scale[j] * scale[j] + problem->restraint : 0;
}
