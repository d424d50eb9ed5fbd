/* How much the library allocates, and what it does when it cannot. The linker sends its calls of
 * calloc here, and OpenBLAS's of malloc. */
#include "support.h"

#include <stdatomic.h>

static atomic_size_t calls, bytes, failing_call;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
void *__real_calloc(size_t count, size_t size);
void *__real_malloc(size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    bytes += count * size;
    return ++calls == failing_call ? NULL : __real_calloc(count, size);
}

void *__wrap_malloc(size_t size) {
    calls += !failing_call;
    return __real_malloc(size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static const char *const network =
    "standardize; dense units=300 activation=relu name=a; dropout; dense units=300; batch_norm; "
    "add from=a; maxout units=19; concat from=input; dense units=3";

static mlc_dataset *noise(int64_t rows, int64_t columns) {
    return dataset_of(mlc_matrix_f64(normals((size_t)(rows * columns)), rows, columns),
                      mlc_matrix_f64(normals((size_t)rows * 3), rows, 3));
}

static int note_calls(const mlc_progress *progress, void *user) {
    if (progress->updates == 1)
        ((size_t *)user)[0] = calls;
    if (progress->rows_done < progress->rows)
        ((size_t *)user)[1] = calls;
    return 0;
}

TEST(a_training_step_allocates_nothing) {
    const char *const options[] = {"batch_size=50",
                                   "batch_size=7 clip_norm=1 l2=1 precision=float64",
                                   "batch_size=1", "batch_size=600"};
    for (size_t c = 0; c < COUNT(options); c++) {
        mlc_model *model = model_of("network", "epochs=1 progress_every=1 threads=2",
                                    c < 2 ? network : "dense units=40; dense");
        size_t seen[2] = {0, 1};
        ok(mlc_model_set(model, options[c], &fault));
        ok(mlc_model_set_callback(model, note_calls, seen, &fault));
        ok(mlc_model_fit(model, noise(c < 3 ? 200 : 2400, 37), NULL, &fault));
        assert_true(seen[0] > 0);
        assert_int_equal(seen[1], seen[0]);
    }
}

TEST(a_loop_of_ones_own_allocates_only_at_its_first_forward_pass) {
    mlc_model *model = model_of("network", "threads=2", network);
    ok(mlc_model_build(model, 1, &(int64_t){37}, &fault));
    mlc_array x = mlc_matrix_f64(normals(40 * 37), 40, 37),
              y = mlc_matrix_f64(normals(40 * 3), 40, 3);
    mlc_optimizer *optimizer;
    ok(mlc_optimizer_new(&optimizer, "adam", "clip_norm=1", 120, &fault));
    ok(mlc_model_forward(model, &x, true, &y, &fault));
    const size_t before = calls;
    for (int64_t rows = 40; rows > 0; rows -= 13) {
        x.shape[0] = y.shape[0] = rows;
        ok(mlc_model_forward(model, &x, true, &y, &fault));
        ok(mlc_model_backward(model, &y, &x, &fault));
        ok(mlc_model_step(model, &fault));
        ok(mlc_optimizer_step_f64(optimizer, x.data, y.data, &fault));
    }
    assert_int_equal(calls, before);
    mlc_optimizer_free(optimizer);
}

TEST(memory_does_not_grow_with_the_batch) {
    size_t taken[2];
    for (size_t c = 0; c < 2; c++) {
        const mlc_dataset *data = noise(c ? 150000 : 30000, 20);
        mlc_model *model =
            model_of("network", "epochs=1 batch_size=all threads=2", "dense units=64; dense");
        const size_t before = bytes;
        ok(mlc_model_fit(model, data, NULL, &fault));
        taken[c] = bytes - before;
    }
    assert_int_equal(taken[1], taken[0]);
}

static mlc_status whole_life(const char *kind, const char *options, const mlc_dataset *data,
                             const mlc_array *output) {
    mlc_model *model = NULL, *clone = NULL;
    char *report = NULL;
    const bool layered = strcmp(kind, "network") == 0;
    const bool failed = mlc_model_new(&model, kind, options, &fault) ||
                        mlc_model_add(model, "standardize", "", &fault) ||
                        (layered && mlc_model_add(model, "dense", "", &fault)) ||
                        mlc_model_fit(model, data, NULL, &fault) ||
                        mlc_model_clone(&clone, model, &fault) ||
                        (layered && mlc_model_partial_fit(clone, data, &fault)) ||
                        mlc_model_predict(clone, data, output, &fault) ||
                        mlc_model_report_json(clone, &report, &fault);
    mlc_free(report);
    mlc_model_free(clone);
    mlc_model_free(model);
    return failed ? (mlc_status)fault.status : MLC_OK;
}

TEST(each_allocation_may_fail) {
    double *y = normals(30);
    for (size_t i = 0; i < 30; i++)
        y[i] = (double)(i % 3);
    const mlc_dataset *data = dataset_of(mlc_matrix_f64(normals(60), 30, 2), mlc_vector_f64(y, 30));
    const mlc_array output = mlc_vector_f64(normals(30), 30);
    const char *const cases[][2] = {{"linear", ""},
                                    {"logistic", "class_weight=balanced"},
                                    {"network", "epochs=2 validation_fraction=0.2 patience=1"}};
    for (size_t c = 0; c < COUNT(cases); c++) {
        size_t turn = 1;
        for (bool reached = true; reached; turn++) {
            calls = 0;
            failing_call = turn;
            const mlc_status status = whole_life(cases[c][0], cases[c][1], data, &output);
            reached = calls >= turn;
            failing_call = 0;
            fails(status, reached ? MLC_ERROR_MEMORY : MLC_OK, "out of memory");
        }
        assert_true(turn > 20);
    }
}

TEST(each_allocation_of_the_transforms_may_fail) {
    const mlc_dataset *data = noise(20, 2);
    mlc_model *model = model_of(
        "linear", "", "impute strategy=median; one_hot columns=1; standardize; polynomial");
    const mlc_array output = mlc_matrix_f64(normals(20 * 252), 20, 252);
    bool reached = true;
    for (size_t turn = 1; reached; turn++) {
        calls = 0;
        failing_call = turn;
        const bool failed = mlc_model_build_for(model, data, &fault) ||
                            mlc_model_transform(model, data, &output, &fault) ||
                            mlc_model_coefficients(model, NULL, NULL, &fault);
        reached = calls >= turn;
        failing_call = 0;
        fails(failed ? (mlc_status)fault.status : MLC_OK, reached ? MLC_ERROR_MEMORY : MLC_OK,
              "out of memory");
    }
}

TEST(a_fit_without_memory_leaves_the_model_as_it_was) {
    const mlc_dataset *first = noise(20, 2), *second = noise(20, 2);
    const char *const options[] = {"", "optimizer=lbfgs", "optimizer=adam epochs=2"};
    for (size_t c = 0; c < COUNT(options); c++) {
        mlc_model *model = model_of("linear", options[c], "standardize");
        ok(mlc_model_fit(model, first, NULL, &fault));
        const mlc_model *before = clone_of(model);
        mlc_status status = MLC_ERROR_MEMORY;
        for (size_t turn = 1; status; turn++) {
            calls = 0;
            failing_call = turn;
            status = mlc_model_fit(model, second, NULL, &fault);
            failing_call = 0;
            assert_int_equal(same_bits(model, before), status == MLC_ERROR_MEMORY);
            assert_int_equal(mlc_model_report_number(model, "loss") ==
                                 mlc_model_report_number(before, "loss"),
                             status == MLC_ERROR_MEMORY);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_training_step_allocates_nothing),
        TIDY(a_loop_of_ones_own_allocates_only_at_its_first_forward_pass),
        TIDY(memory_does_not_grow_with_the_batch),
        TIDY(each_allocation_may_fail),
        TIDY(each_allocation_of_the_transforms_may_fail),
        TIDY(a_fit_without_memory_leaves_the_model_as_it_was),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
