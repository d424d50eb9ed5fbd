/* Passes over the rows, which find scores, loss and gradient while each block is in cache. */
#pragma once

#include "models/logistic/hessian.h"

typedef struct mlc_passes mlc_passes;

/* In the fit's arena. */
mlc_status mlc_passes_plan(mlc_passes **passes, const mlc_logistic *problem, mlc_error *error);

/* The most threads that a pass uses, each of which needs a buffer from mlc_blas_reserve. */
size_t mlc_passes_threads(const mlc_passes *passes);

/* About what a pass costs, counted in the operations of a matrix product. */
double mlc_passes_cost(const mlc_passes *passes);

/* Returns the mean loss at v and sets its gradient, both without penalties. It also shows the rows
 * to `hessian`, unless that is NULL. If a stream fails, the results mean nothing. */
double mlc_passes_evaluate(mlc_passes *passes, const double *v, double *gradient,
                           mlc_hessian *hessian);

/* The largest magnitude of any row's scores at v. */
double mlc_passes_reach(mlc_passes *passes, const double *v);

/* Raises errors[chunk->count] to each row's largest |probability - target| at v. */
void mlc_passes_errors(mlc_passes *passes, const double *v, const mlc_rows *chunk, double *errors);
