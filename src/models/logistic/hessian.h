/* The Hessian of the objective, from all rows or a sample, and the steps that it gives.
 *
 * It is made of Gram matrices sum_i c_i x_i x_i^T, its "terms". Sigmoids have one for each output,
 * with c = p_k (1 - p_k), and these are the blocks on the diagonal. A softmax has one for each pair
 * of classes, with c = p_k p_l, which is subtracted from the blocks (k, l) and (l, k) and added to
 * (k, k) and (l, l). A softmax that is too large for that is pictured by its diagonal blocks. */
#pragma once

#include "kernels/row_loops.h"
#include "models/logistic/problem.h"

typedef struct {
    size_t terms;
    size_t blocks, order; /* the matrices to be factored, and the unknowns in each */
    bool is_whole;        /* it leaves out no block */
} mlc_hessian_form;

static inline mlc_hessian_form mlc_hessian_form_of(const mlc_logistic *problem, bool whole) {
    const size_t k = problem->outputs;
    return problem->is_softmax && whole
               ? (mlc_hessian_form){k * (k - 1) / 2, 1, k * problem->size, true}
               : (mlc_hessian_form){k, k, problem->size, !problem->is_softmax};
}

/* Whether it has at most 2^24 entries, and at most 2^13 terms. */
bool mlc_hessian_fits(mlc_hessian_form form);

/* About what it costs with so many rows in each term, in the units of mlc_passes_cost. */
double mlc_hessian_cost(const mlc_logistic *problem, mlc_hessian_form form, double sample);

typedef struct mlc_hessian mlc_hessian;

/* In the fit's arena, for at most `threads`. */
mlc_status mlc_hessian_plan(mlc_hessian **hessian, const mlc_logistic *problem,
                            mlc_hessian_form form, size_t threads, mlc_error *error);

/* ---- Gathering ---- */

/* Starts afresh, to take about `sample` rows for each term; all, if there are no more than that.
 * It cannot be used again until it is finished. */
void mlc_hessian_begin(mlc_hessian *hessian, double sample);
bool mlc_hessian_is_exact(const mlc_hessian *hessian);
size_t mlc_hessian_threads(const mlc_hessian *hessian);

enum { MLC_MOST_CURVED_ROWS = 128 };

typedef struct {
    mlc_picks picks;
    const mlc_sparse *sparse; /* or NULL if the rows are... */
    mlc_row_view dense;       /* ...these */
    mlc_block probabilities;  /* [count][outputs] */
    const double *weights;    /* [count] */
    const double *squares;    /* [count]: about each whitened row's squared length */
} mlc_curved_rows;

void mlc_hessian_add(mlc_hessian *hessian, size_t thread, const mlc_curved_rows *rows);

/* ---- Using it. Vectors are shaped like v. ---- */

/* Adds the L2 penalty to what was gathered, and without L1 factors it. False if it is of no use. */
bool mlc_hessian_finish(mlc_hessian *hessian);

/* x = H^-1 x, without L1. */
void mlc_hessian_solve(const mlc_hessian *hessian, double *x);

/* The step from v to the minimum of the quadratic model plus the L1 penalty, given the gradient of
 * the rest. */
mlc_status mlc_hessian_step(const mlc_hessian *hessian, const double *v, const double *gradient,
                            double *step, mlc_error *error);

/* Whether it was singular to rounding, but for idle columns and what a softmax always is. */
bool mlc_hessian_is_singular(const mlc_hessian *hessian);

/* The triangle R, with R^T R = H, of a block whose unknowns are in the order [outputs][size]. */
mlc_columns mlc_hessian_root(const mlc_hessian *hessian, size_t block);
