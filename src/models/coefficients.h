/* The weights of a model that is one dense layer, as plain float64, and their standard errors. */
#pragma once

#include "kernels/lapack.h"
#include "training/training.h"

/* weights[width][outputs] and intercepts[outputs], where `width` is that of the transformed rows.
 * Without an intercept, those are read as zeros and ignored when written. */
void mlc_coefficients_read(const mlc_graph *graph, double *weights, double *intercepts);
void mlc_coefficients_write(const mlc_graph *graph, const double *weights,
                            const double *intercepts);

/* Keeps the standard errors of one output's coefficients. Their covariance, in the order
 * (intercept, weights...), is noise^2 F F^T for F = factor[1 + width][count], which is destroyed.
 */
mlc_status mlc_standard_errors_keep(mlc_learner *learner, size_t output, mlc_columns factor,
                                    size_t count, double noise, mlc_error *error);
