/* Checks of one variant of the vector code against plain loops and the C library. */
#include "vector_checks.h"

#include "kernels/loops.h"
#include "kernels/vector_math.h"

#include <float.h>
#include <stdlib.h>

#define EPSILON BY_PRECISION(FLT_EPSILON, DBL_EPSILON)
#define TINY BY_PRECISION(FLT_MIN, DBL_MIN)

enum { LONGEST = 70, STRIDE = 80 };

static const mlc_loops *const loops = &MLC_VARIANT(mlc_loops);
static int first_failure;

#define expect(condition) expect_at(condition, __LINE__)
static void expect_at(bool condition, int line) {
    if (!condition && !first_failure)
        first_failure = line;
}

static bool close_to(double got, long double wanted, double ulps) {
    return fabsl(got - wanted) <= ulps * EPSILON * fabsl(wanted) + 4 * TINY;
}

static void fill(real *x, size_t count) {
    for (size_t i = 0; i < count; i++)
        x[i] = lrand48() % 4 ? (real)(4 * drand48() - 2) : 0;
}

static void check_functions(void) {
    for (int trial = 0; trial < 4000; trial++) {
        vec x;
        for (size_t lane = 0; lane < LANES; lane++)
            x[lane] = (real)((lane % 2 ? -1 : 1) * pow(10, 12 * drand48() - 9));
        const vec size = vec_abs(x), exps = vec_exp_negative(-size), logs = vec_log1p(size);
        const vec sigmoids = vec_sigmoid(x), tanhs = vec_tanh(x), roots = vec_sqrt(size);
        for (size_t lane = 0; lane < LANES; lane++) {
            expect(close_to(exps[lane], expl(-fabsl(x[lane])), 2));
            expect(close_to(logs[lane], log1pl(fabsl(x[lane])), 3));
            expect(close_to(sigmoids[lane], 1 / (1 + expl(-(long double)x[lane])), 3));
            expect(close_to(tanhs[lane], tanhl(x[lane]), 4));
            expect(close_to(roots[lane], sqrtl(fabsl(x[lane])), 1));
        }
    }
    expect(vec_exp_negative(vec_all(-INFINITY))[0] == 0 && vec_exp_negative(vec_all(0))[0] == 1);
    expect(vec_tanh(vec_all(INFINITY))[0] == 1 && vec_sigmoid(vec_all(-INFINITY))[0] == 0);
    expect(isnan(vec_tanh(vec_all(NAN))[0]) && isnan(vec_max(vec_all(0), vec_all(NAN))[0]));
}

static void check_across_lanes(void) {
    real x[LANES], largest = -INFINITY;
    uint32_t places[LANES];
    fill(x, LANES);
    const vec v = vec_load(x, LANES);
    const size_t listed = vec_list_nonzero(places, v, 100);
    size_t count = 0;
    double sum = 0;
    for (size_t lane = 0; lane < LANES; lane++) {
        sum += x[lane];
        largest = x[lane] > largest ? x[lane] : largest;
        if (x[lane] != 0)
            expect(places[count++] == 100 + lane);
    }
    expect(listed == count && vec_largest(v) == largest && fabs(vec_sum(v) - sum) < 64 * EPSILON);
}

static void check_loops(size_t n) {
    real x[STRIDE], y[STRIDE], sum[STRIDE], scaled[STRIDE], penalized[STRIDE];
    fill(x, STRIDE), fill(y, STRIDE);
    memcpy(sum, y, sizeof y), memcpy(scaled, y, sizeof y), memcpy(penalized, y, sizeof y);
    loops->add(sum, x, 0.5, n);
    loops->scale(scaled, x, -2, n);
    loops->penalize(penalized, x, 0.25, 8, n);
    double dot = 0, magnitudes = 0;
    for (size_t i = 0; i < STRIDE; i++) {
        expect(sum[i] == (i < n ? y[i] + x[i] / 2 : y[i]));
        expect(scaled[i] == (i < n ? -2 * x[i] : y[i]));
        const real sign = (real)((x[i] > 0) - (x[i] < 0));
        expect(penalized[i] == (i < n ? y[i] + (x[i] / 4 + 8 * sign) : y[i]));
        dot += i < n ? 9.0 * x[i] * y[i] : 0;
        magnitudes += i < n ? fabs(x[i]) : 0;
    }
    expect(fabs(loops->dot(x, y, 3, n) - dot) < 1e-11);
    expect(fabs(loops->sum_magnitudes(x, n) - magnitudes) < 1e-11);

    x[n] = NAN;
    expect(loops->find_nonfinite(x, n) == n);
    x[n / 2] = n % 2 ? -INFINITY : NAN;
    expect(loops->find_nonfinite(x, n) == n / 2);
}

static void check_transpose(size_t rows, size_t columns) {
    static real source[STRIDE][STRIDE], target[STRIDE][STRIDE];
    fill(*source, STRIDE * STRIDE);
    loops->transpose((mlc_block){target, STRIDE}, (mlc_block){source, STRIDE}, rows, columns);
    for (size_t j = 0; j < columns; j++)
        for (size_t i = 0; i < rows || i % LANES; i++)
            expect(target[j][i] == (i < rows ? source[i][j] : 0));
}

static void check_gather(size_t columns, ptrdiff_t step) {
    enum { ROW = 2 * STRIDE };
    struct {
        float f32[3 * ROW];
        double f64[3 * ROW];
        int32_t i32[3 * ROW];
        int64_t i64[3 * ROW];
        uint8_t u8[3 * ROW];
    } in;
    for (size_t i = 0; i < 3 * ROW; i++) {
        const uint8_t value = in.u8[i] = (uint8_t)lrand48();
        in.f32[i] = value, in.f64[i] = value, in.i32[i] = value, in.i64[i] = value;
    }
    const void *sources[] = {NULL, in.f32, in.f64, in.i32, in.i64, in.u8};
    const size_t index[] = {2, 0};
    for (mlc_type type = MLC_F32; type <= MLC_U8; type++) {
        real out[2][STRIDE] = {0};
        loops->gather((mlc_block){out, STRIDE},
                      &(mlc_gather){sources[type], type, ROW, step, index, 2, columns});
        for (size_t i = 0; i < 2; i++)
            for (size_t j = 0; j < STRIDE; j++)
                expect(out[i][j] ==
                       (real)(j < columns ? in.u8[index[i] * ROW + j * (size_t)step] : 0));
    }
}

static int run(void) {
    srand48(1);
    check_functions();
    for (size_t n = 1; n <= LONGEST; n++) {
        check_across_lanes();
        check_loops(n);
        check_transpose(n, 1 + (size_t)lrand48() % LONGEST);
        check_gather(n, 1);
        check_gather(n, 2);
    }
    return first_failure;
}

const vector_checks MLC_VARIANT(checks) = {run};
