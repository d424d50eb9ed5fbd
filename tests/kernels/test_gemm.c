/* Matrix products against a plain loop, at sizes on both sides of the tiling. */
#include "kernels/blas.h"
#include "kernels/loops.h"
#include "support.h"

static mlc_block random_block(size_t rows, size_t columns, mlc_precision precision) {
    const size_t stride = columns + between(0, 5);
    const mlc_block block = {zeros(rows * stride, mlc_real_size(precision)), stride};
    for (size_t i = 0; i < rows * stride; i++)
        mlc_real_set(block.data, i, precision, (double)between(0, 8) - 4);
    return block;
}

static double at(mlc_block block, size_t i, size_t j, bool transposed, mlc_precision precision) {
    return mlc_real_get(block.data, transposed ? j * block.stride + i : i * block.stride + j,
                        precision);
}

/* Small whole numbers, so that every order of summation gives the same exact answer. */
TEST(products_match_a_plain_loop) {
    ok(mlc_blas_reserve(1, &fault));
    for (int trial = 0; trial < 36; trial++) {
        const mlc_precision p = (mlc_precision)(trial % 2);
        const mlc_form form = (mlc_form)(trial / 2 % 3);
        const size_t m = between(1, 260), n = between(1, trial < 12 ? 15 : 70), k = between(1, 400);
        const bool at_ = form == MLC_AT_B, bt = form == MLC_A_BT;
        const mlc_gemm_call call = {p,
                                    form,
                                    m,
                                    n,
                                    k,
                                    -2,
                                    random_block(at_ ? k : m, at_ ? m : k, p),
                                    random_block(bt ? n : k, bt ? k : n, p),
                                    random_block(m, n, p),
                                    uniform() < 0.5};
        double *wanted = zeros(m * n, sizeof *wanted);
        for (size_t i = 0; i < m * n; i++) {
            wanted[i] = call.add ? at(call.c, i / n, i % n, false, p) : 0;
            for (size_t t = 0; t < k; t++)
                wanted[i] -= 2 * at(call.a, i / n, t, at_, p) * at(call.b, t, i % n, bt, p);
        }
        mlc_gemm(&call);
        for (size_t i = 0; i < m * n; i++)
            near(at(call.c, i / n, i % n, false, p), wanted[i], 0);
    }
    mlc_blas_release(1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(products_match_a_plain_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
