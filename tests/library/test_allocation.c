/* How much the library allocates, and what it does when it cannot. The linker sends its calls of
 * calloc here, and OpenBLAS's of malloc. */
#include "layers/specimens.h"

#include <stdatomic.h>

static atomic_size_t calls, bytes, largest, failing_call;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
void *__real_calloc(size_t count, size_t size);
void *__real_malloc(size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    bytes += count * size;
    if (count * size > largest)
        largest = count * size;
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

TEST(no_layer_allocates_in_a_training_step) {
    for (recipe how = {0}; next_layer(&how); tidy(NULL))
        for (how.width = 19; how.style < 2; how.style++) {
            const specimen sample = with_head(specimen_of(how), 0);
            mlc_model *model =
                model_of("network", "epochs=1 progress_every=1 threads=2", sample.steps);
            size_t seen[2] = {0, 1};
            ok(mlc_model_set_callback(model, note_calls, seen, &fault));
            ok(mlc_model_fit(model, rows_for(&sample, 100), NULL, &fault));
            assert_int_equal(seen[1], seen[0]);
        }
}

TEST(ctc_allocates_nothing_in_a_step_and_survives_each_failure) {
    int64_t labels[20 * 2];
    for (size_t i = 0; i < COUNT(labels); i++)
        labels[i] = (int64_t)between(0, 2);
    const mlc_dataset *data =
        dataset_of(mlc_matrix_f64(normals(20 * 6), 20, 6), mlc_matrix_i64(labels, 20, 2));
    mlc_model *model = model_of("network", "loss=ctc epochs=1 batch_size=4 progress_every=1",
                                "conv1d filters=3 size=2; dense");
    size_t seen[2] = {0, 1};
    ok(mlc_model_set_callback(model, note_calls, seen, &fault));
    for (size_t turn = 1, reached = true; reached; turn++) {
        calls = 0;
        failing_call = turn;
        mlc_status status = mlc_model_fit(model, data, NULL, &fault);
        if (!status)
            status = mlc_model_score(model, data, "edit_distance beam=3", &(double){0}, &fault);
        reached = calls >= turn;
        failing_call = 0;
        fails(status, reached ? MLC_ERROR_MEMORY : MLC_OK, "out of memory");
    }
    assert_int_equal(seen[1], seen[0]);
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

typedef struct {
    const char *kind, *options, *step;
    bool goes_on; /* by a partial fit */
} life;

/* The calls that only a regressor answers. */
static bool regress(mlc_model *model, const mlc_dataset *data, const mlc_array *output) {
    double upper[30];
    const mlc_array bound = mlc_vector_f64(upper, 30);
    return mlc_model_coefficients(model, NULL, NULL, &fault) ||
           mlc_model_calibrate(model, data, &fault) ||
           mlc_model_predict_interval(model, data, 0.9, output, &bound, &fault);
}

static mlc_status whole_life(const life *how, const mlc_dataset *data, const mlc_array *output) {
    mlc_model *model = NULL, *clone = NULL;
    char *report = NULL;
    double score;
    const bool layered = strcmp(how->kind, "network") == 0;
    const bool failed = mlc_model_new(&model, how->kind, how->options, &fault) ||
                        (how->step && mlc_model_add(model, how->step, "", &fault)) ||
                        (layered && mlc_model_add(model, "dense", "", &fault)) ||
                        mlc_model_fit(model, data, layered ? NULL : data, &fault) ||
                        mlc_model_clone(&clone, model, &fault) ||
                        (how->goes_on && mlc_model_partial_fit(clone, data, &fault)) ||
                        mlc_model_predict(clone, data, output, &fault) ||
                        mlc_model_row_losses(clone, data, output, &fault) ||
                        mlc_model_score(clone, data, NULL, &score, &fault) ||
                        (strcmp(how->kind, "linear") == 0 && regress(clone, data, output)) ||
                        mlc_model_report_json(clone, &report, &fault);
    mlc_free(report);
    mlc_model_free(clone);
    mlc_model_free(model);
    return failed ? (mlc_status)fault.status : MLC_OK;
}

TEST(each_allocation_may_fail) {
    double *x = normals(60), *y = normals(30), *weights = normals(30);
    for (size_t i = 0; i < 30; i++) {
        x[2 * i] = fabs(x[2 * i]);
        x[2 * i + 1] = (double)(i % 4);
        y[i] = (double)(i % 3);
        weights[i] = (double)(i % 5);
    }
    const mlc_array targets = mlc_vector_f64(y, 30), output = mlc_vector_f64(normals(30), 30);
    const mlc_dataset *forms[] = {dataset_of(mlc_matrix_f64(x, 30, 2), targets),
                                  with_weights(sparse_of(x, 30, 2, targets), weights)};
    static const life lives[] = {
        {"linear", "", "standardize", false},
        {"linear", "l1=1", NULL, false},
        {"linear", "loss=quantile", NULL, false},
        {"logistic", "class_weight=balanced", "standardize", false},
        {"logistic", "l2=0 multiclass=one_vs_all", NULL, false},
        {"perceptron", "epochs=2", NULL, true},
        {"adaline", "epochs=2", NULL, true},
        {"gaussian", "", "min_max", true},
        {"gaussian", "covariance=separate", "one_hot", true},
        {"naive_bayes", "", NULL, true},
        {"naive_bayes", "distribution=multinomial class_weight=1:2", NULL, true},
        {"kmeans", "clusters=3 restarts=2", NULL, true},
        {"network", "epochs=2 validation_fraction=0.2 patience=1", "standardize", true}};
    for (size_t c = 0; c < COUNT(lives) * 2; c++) {
        size_t turn = 1;
        for (bool reached = true; reached; turn++) {
            calls = 0;
            failing_call = turn;
            const mlc_status status = whole_life(&lives[c / 2], forms[c % 2], &output);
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

TEST(an_exact_median_copies_less_than_its_sparse_or_streamed_input) {
    enum { ROWS = 4000, COLUMNS = 200, ENTRIES = ROWS * COLUMNS / 10 };
    double *x = zeros(ROWS * COLUMNS, sizeof *x);
    for (size_t i = 0; i < ENTRIES; i++)
        x[10 * i + between(0, 9)] = normal();
    const mlc_dataset *sparse = sparse_of(x, ROWS, COLUMNS, (mlc_array){0});
    const mlc_dataset *forms[] = {sparse, stream_of(sparse, ROWS)};
    for (size_t c = 0; c < 2; c++) {
        mlc_model *model = model_of("linear", "threads=1", "impute strategy=median");
        largest = 0;
        ok(mlc_model_build_for(model, forms[c], &fault));
        assert_true(largest < ENTRIES * (sizeof(double) + sizeof(int32_t)));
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

/* `output` has room for 16 values of each row. */
static mlc_status look_inside(int verb, const mlc_model *model, const mlc_dataset *data,
                              double *output) {
    const mlc_array rows = mlc_matrix_f64(output, mlc_dataset_rows(data), verb ? 8 : 16);
    const mlc_array row = mlc_vector_f64(output, 8);
    return verb == 0 ? mlc_model_activations(model, "conv1d1", data, &rows, &fault)
           : verb == 1
               ? mlc_model_input_gradient(model, NULL, 0, data, &rows, &fault)
               : mlc_model_maximize(model, NULL, 0, data, "iterations=2", &row, NULL, &fault);
}

TEST(looking_inside_takes_bounded_memory_and_may_lack_it) {
    enum { ROWS = 20000 };
    const mlc_dataset *many = noise(ROWS, 8), *half = range_of(many, 0, ROWS / 2);
    const mlc_dataset *few = range_of(many, 0, 5);
    const mlc_model *model = fitted_to(few, "network", "epochs=1 threads=1",
                                       "standardize; conv1d filters=2 size=1; flatten; dense");
    double *output = zeros(ROWS * 16, sizeof *output);
    for (int verb = 0; verb < 3; verb++) {
        bytes = 0;
        ok(look_inside(verb, model, half, output));
        const size_t for_half = atomic_exchange(&bytes, 0);
        ok(look_inside(verb, model, many, output));
        assert_true(bytes <= for_half);
        for (size_t turn = 1, reached = true; reached; turn++) {
            calls = 0;
            failing_call = turn;
            const mlc_status status = look_inside(verb, model, few, output);
            reached = calls >= turn;
            failing_call = 0;
            fails(status, reached ? MLC_ERROR_MEMORY : MLC_OK, "out of memory");
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_training_step_allocates_nothing),
        TIDY(no_layer_allocates_in_a_training_step),
        TIDY(ctc_allocates_nothing_in_a_step_and_survives_each_failure),
        TIDY(a_loop_of_ones_own_allocates_only_at_its_first_forward_pass),
        TIDY(memory_does_not_grow_with_the_batch),
        TIDY(each_allocation_may_fail),
        TIDY(each_allocation_of_the_transforms_may_fail),
        TIDY(an_exact_median_copies_less_than_its_sparse_or_streamed_input),
        TIDY(a_fit_without_memory_leaves_the_model_as_it_was),
        TIDY(looking_inside_takes_bounded_memory_and_may_lack_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
