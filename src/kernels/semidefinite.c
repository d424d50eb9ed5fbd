/* Cholesky's method with pivoting, through LAPACKE. */
#include "kernels/semidefinite.h"

#include <lapacke.h>

size_t mlc_semidefinite_root(mlc_columns root, mlc_columns a, size_t size, double tolerance,
                             int32_t *order, double *work) {
    lapack_int rank = 0;
    LAPACKE_dpstrf_work(LAPACK_COL_MAJOR, 'U', (lapack_int)size, a.data, (lapack_int)a.stride,
                        order, &rank, tolerance, work);
    for (size_t j = 0; j < size; j++)
        for (size_t i = 0; i < (size_t)rank; i++)
            *mlc_entry(root, i, (size_t)order[j] - 1) = i <= j ? *mlc_entry(a, i, j) : 0;
    return (size_t)rank;
}
