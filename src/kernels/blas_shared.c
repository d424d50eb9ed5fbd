/* With the system's shared OpenBLAS, its threads and buffers are the host's business. */
#include "kernels/blas.h"

bool mlc_blas_is_private(void) {
    return false;
}

mlc_status mlc_blas_reserve(size_t threads, mlc_error *error) {
    (void)threads, (void)error;
    return MLC_OK;
}

void mlc_blas_release(size_t threads) {
    (void)threads;
}
