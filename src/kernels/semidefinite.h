/* Factoring a matrix that may be singular. The conventions are those of lapack.h. */
#pragma once

#include "kernels/lapack.h"

/* Finds root[rank][size] with root^T root = a, from the triangle of a[size][size], which it
 * destroys. Cholesky's method takes the largest pivot until none exceeds `tolerance`. Returns the
 * rank. `order` has room for `size` numbers and `work` for twice as many. */
size_t mlc_semidefinite_root(mlc_columns root, mlc_columns a, size_t size, double tolerance,
                             int32_t *order, double *work);
