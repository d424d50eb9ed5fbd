/* What predictors take. One row takes no lock, allocation, thread or system call. The linker sends
 * the first three here, and also products, which take them on some of OpenBLAS's kernels. The
 * operating system watches for the last. */
#include "models/predictors.h"

#include <cblas.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_size_t calls, callocs, failing_calloc, largest_calloc;

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names */
#define COUNTED(result, name, parameters, arguments)                                               \
    __typeof__(name) __real_##name;                                                                \
    result __wrap_##name parameters {                                                              \
        calls++;                                                                                   \
        return __real_##name arguments;                                                            \
    }
#define COUNTED_PRODUCT(name, real)                                                                \
    COUNTED(void, name,                                                                            \
            (CBLAS_ORDER order, CBLAS_TRANSPOSE ta, CBLAS_TRANSPOSE tb, int m, int n, int k,       \
             real alpha, const real *a, int lda, const real *b, int ldb, real beta, real *c,       \
             int ldc),                                                                             \
            (order, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc))

COUNTED(void *, malloc, (size_t size), (size))
COUNTED(int, pthread_mutex_lock, (pthread_mutex_t * mutex), (mutex))
COUNTED(int, pthread_create,
        (pthread_t * thread, const pthread_attr_t *how, void *(*run)(void *), void *user),
        (thread, how, run, user))
COUNTED_PRODUCT(cblas_sgemm, float)
COUNTED_PRODUCT(cblas_dgemm, double)

void *__real_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    calls++;
    largest_calloc = mlc_max(largest_calloc, count * size);
    return ++callocs == failing_calloc ? NULL : __real_calloc(count, size);
}
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

enum { WIDEST = 1500, STEP = 2 };

/* Whole numbers, in every type. */
static struct {
    float f32[STEP * WIDEST];
    double f64[STEP * WIDEST];
    int32_t i32[STEP * WIDEST];
    int64_t i64[STEP * WIDEST];
    uint8_t u8[STEP * WIDEST];
} row;

/* Forms 0 to 14 are each type, with its values adjacent, apart and backwards. */
static mlc_array row_in(size_t form, int64_t columns) {
    void *const starts[] = {row.f32, row.f64, row.i32, row.i64, row.u8};
    const int64_t steps[] = {1, STEP, -1}, step = steps[form / 5];
    const mlc_type type = (mlc_type)(MLC_F32 + form % 5);
    const size_t size = mlc_type_size(type);
    char *first = (char *)starts[form % 5] + (step < 0 ? (size_t)columns - 1 : 0) * size;
    for (int64_t j = 0; j < columns; j++) {
        const int64_t place = step < 0 ? columns - 1 - j : j * step;
        row.i64[place] = row.i32[place] = row.u8[place] = (uint8_t)(j % 3);
        row.f64[place] = row.f32[place] = (float)(j % 3);
    }
    return (mlc_array){first, (int32_t)type, 2, {1, columns}, {0, step}};
}

/* Whether every form of the row gets the same answers, in either float type and with gaps. */
static bool asks_in_every_form(mlc_predictor *predictor, const mlc_model *model, int64_t columns) {
    static double wanted[WIDEST], got[STEP * WIDEST];
    bool same = true;
    for (size_t v = 0; v < COUNT(verbs); v++) {
        const int64_t width = (int64_t)columns_of(model, verbs[v]);
        const mlc_array plain = row_in(0, columns), first = mlc_vector_f64(wanted, width);
        const mlc_status status = verbs[v].of_predictor(predictor, &plain, &first, NULL);
        same &= !status || (status == MLC_ERROR_STATE && v == 1);
        for (size_t form = 0; !status && form < 15; form++) {
            const mlc_array x = row_in(form, columns);
            const mlc_array output = {
                got, form % 2 ? MLC_F32 : MLC_F64, 2, {1, width}, {0, form % 4 < 2 ? 1 : STEP}};
            same &= !verbs[v].of_predictor(predictor, &x, &output, NULL);
            for (size_t j = 0; j < (size_t)width; j++)
                same &= mlc_array_get(&output, 0, j) == (form % 2 ? (float)wanted[j] : wanted[j]);
        }
    }
    return same;
}

/* In seccomp's strict mode any call but read, write and exit kills the child. The sanitizers make
 * calls of their own, and some containers do not offer the mode. */
static void check_in_silence(mlc_predictor *predictor, const mlc_model *model, int64_t columns) {
    const pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        const bool is_strict = prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0;
        syscall(SYS_exit, !is_strict ? 2 : !asks_in_every_form(predictor, model, columns));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    if (WEXITSTATUS(status) == 2) {
        mlc_predictor_free(predictor);
        skip();
    }
    assert_int_equal(WEXITSTATUS(status), 0);
}

static bool watches_system;

static void check_model(const mlc_model *model, int64_t columns) {
    mlc_predictor *predictor = predictor_of(model);
    if (watches_system)
        check_in_silence(predictor, model, columns);
    const size_t before = calls;
    assert_true(asks_in_every_form(predictor, model, columns));
    assert_int_equal(calls, before);
    mlc_predictor_free(predictor);
}

static void check_subject_row(const subject *self) {
    check_model(self->model, COLUMNS);
}

/* One row of these has many lines, which dense layers take as their rows. */
static void check_grids(void) {
    static const struct {
        const char *steps;
        int32_t rank;
        int64_t shape[3];
    } networks[] = {
        {"standardize; gru units=40 output=all; dense units=70; dense units=3; lstm", 2, {300, 5}},
        {"conv1d filters=20 size=3; maxout units=40; global_max_pool", 2, {300, 5}},
        {"min_max; conv2d filters=20 size=3; batch_norm; max_pool; dense units=2", 3, {20, 25, 3}},
    };
    for (size_t n = 0; n < COUNT(networks); n++) {
        mlc_model *model = model_of("network", "threads=4", networks[n].steps);
        ok(mlc_model_build(model, networks[n].rank, networks[n].shape, &fault));
        check_model(model, WIDEST);
    }
}

/* The last model is large enough that its own calls share one row among threads. */
static void check_all(void) {
    for_each_subject(check_subject_row);
    check_grids();
    mlc_model *model = model_of("network", "threads=4", "dense units=300; dense units=20");
    ok(mlc_model_build(model, 1, &(int64_t){WIDEST}, &fault));
    check_model(model, WIDEST);
    assert_true(calls > 0);
}

TEST(one_row_takes_no_lock_allocation_or_thread) {
    check_all();
}

TEST(one_row_makes_no_system_call) {
    if (MLC_SANITIZED)
        skip();
    watches_system = true;
    check_all();
}

TEST(stepping_and_shorter_sequences_take_none_either) {
    mlc_model *model = model_of("network", "", "standardize; lstm output=all; dense units=20");
    ok(mlc_model_build(model, 2, (int64_t[]){10, 4}, &fault));
    mlc_predictor *both[2] = {predictor_of(model)};
    ok(mlc_predictor_new_stepping(&both[1], model, &fault));
    double *values = normals(40), *answers = normals(200);
    const size_t before = calls;
    for (int64_t call = 0; call < 20; call++) {
        const mlc_array x = mlc_array_of(values, MLC_F64, 3, (int64_t[]){1, 1 + call / 2, 4});
        const mlc_array output = mlc_matrix_f64(answers, 1, 20 * x.shape[1]);
        ok(mlc_predictor_predict(both[call % 2], &x, &output, &fault));
    }
    mlc_predictor_reset(both[1]);
    assert_int_equal(calls, before);
    mlc_predictor_free(both[0]);
    mlc_predictor_free(both[1]);
}

TEST(each_allocation_may_fail) {
    const subject self =
        subject_of("network", "loss=mse epochs=1",
                   "standardize; dense units=20 bias=false; batch_norm activation=relu; dense", 1);
    const mlc_array x = mlc_matrix_f64(self.x, ROWS, COLUMNS), y = matrix_of(ROWS, 1);
    const double *wanted = predictions_of(self.model, self.data, ROWS, 1);
    mlc_status status = MLC_ERROR_MEMORY;
    for (size_t failing = 1; status; failing++) {
        assert_int_equal(status, MLC_ERROR_MEMORY);
        const mlc_model *model = clone_of(self.model);
        mlc_predictor *predictor, *clone = NULL;
        failing_calloc = callocs + failing;
        status = mlc_predictor_new(&predictor, model, &fault);
        status = status ? status : mlc_predictor_clone(&clone, predictor, &fault);
        status = status ? status : mlc_predictor_predict(clone, &x, &y, &fault);
        assert_int_equal(status != MLC_OK, callocs >= failing_calloc);
        failing_calloc = 0;
        if (clone) {
            ok(mlc_predictor_predict(clone, &x, &y, &fault));
            all_near(y.data, wanted, ROWS, self.tolerance);
        }
        mlc_predictor_free(predictor);
        mlc_predictor_free(clone);
    }
}

TEST(buffers_do_not_grow_with_the_batch) {
    const subject self = subject_of("network", "loss=mse epochs=1 threads=2",
                                    "impute; dense units=64 activation=relu; dense", 1);
    mlc_predictor *predictor = predictor_of(self.model);
    size_t largest[2];
    for (size_t c = 0; c < 2; c++) {
        const int64_t rows = c ? 80000 : 10000;
        const mlc_array x = {self.x, MLC_F64, 2, {rows, COLUMNS}, {0, 1}};
        const mlc_array y = matrix_of((size_t)rows, 1);
        largest_calloc = 0;
        ok(mlc_predictor_predict(predictor, &x, &y, &fault));
        largest[c] = largest_calloc;
    }
    assert_int_equal(largest[1], largest[0]);
    mlc_predictor_free(predictor);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(one_row_takes_no_lock_allocation_or_thread),
        TIDY(one_row_makes_no_system_call),
        TIDY(stepping_and_shorter_sequences_take_none_either),
        TIDY(each_allocation_may_fail),
        TIDY(buffers_do_not_grow_with_the_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
