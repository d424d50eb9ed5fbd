/* The Hessian of a few dense rows in many columns, under an L2 penalty alone. It is inverted
 * through a system with one unknown for each row and output. */
#pragma once

#include "models/logistic/problem.h"

/* Whether the problem is of that kind, with at most 2^24 values and 2^11 such unknowns. */
bool mlc_dual_fits(const mlc_logistic *problem);

/* About what mlc_dual_update costs, in the units of mlc_passes_cost. */
double mlc_dual_cost(const mlc_logistic *problem);

typedef struct mlc_dual mlc_dual;

/* In the fit's arena. */
mlc_status mlc_dual_plan(mlc_dual **dual, const mlc_logistic *problem, mlc_error *error);

/* Reads the rows, as they are now whitened. */
void mlc_dual_read(mlc_dual *dual);

/* Factors the Hessian at v. False if it is of no use. */
bool mlc_dual_update(mlc_dual *dual, const double *v);

/* x = H^-1 x, for x shaped like v. */
void mlc_dual_solve(const mlc_dual *dual, double *x);
