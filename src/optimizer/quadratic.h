/* Minimises v^T H v / 2 - g^T v + sum_j penalty_j |v_j|, to rounding and with exact zeros. */
#pragma once

#include "kernels/lapack.h"

#include <math.h>

/* All values are finite, and the minimum is too. */
typedef struct {
    size_t size;
    /* The triangle of H[size][size], which is positive semidefinite and may be singular. What lies
     * below the triangle is overwritten by its mirror image. */
    mlc_columns hessian;
    const double *linear;    /* g[size] */
    const double *penalties; /* [size], none negative; 0 leaves a variable free */
} mlc_quadratic;

/* Starts from v[size], and never raises the objective by more than rounding. A variable whose
 * diagonal entry is 0 becomes 0. The variables' units do not matter. *converged, unless NULL, says
 * whether the conditions of optimality were met. Needs a buffer from mlc_blas_reserve, and fails
 * only for want of memory. */
mlc_status mlc_quadratic_minimize(const mlc_quadratic *problem, double *v, bool *converged,
                                  mlc_error *error);

/* The number nearest to 0 within `amount` of `value`. */
static inline double mlc_shrink(double value, double amount) {
    return fabs(value) > amount ? value - copysign(amount, value) : 0;
}

/* By how much a variable breaks its condition of optimality, given its entry of g - H v. */
static inline double mlc_violation(double v, double slope, double penalty) {
    return fabs(v == 0 ? mlc_shrink(slope, penalty) : slope - copysign(penalty, v));
}
