/* Sparse rows into a first layer: the answers of dense rows, at the cost of the non-zeros. */
#include "support.h"

typedef struct {
    size_t rows, columns;
    double *x;
    mlc_array y;
    mlc_dataset *dense, *sparse;
} problem;

static problem problem_of(size_t rows, size_t columns, double density, size_t classes) {
    double *x = normals(rows * columns), *y = normals(rows);
    for (size_t i = 0; i < rows * columns; i++)
        x[i] = uniform() < density && i / columns != 3 ? x[i] : 0;
    for (size_t i = 0; i < rows; i++)
        y[i] = (double)(i % classes);
    const mlc_array labels = mlc_vector_f64(y, (int64_t)rows);
    return (problem){rows,
                     columns,
                     x,
                     labels,
                     dataset_of(mlc_matrix_f64(x, (int64_t)rows, (int64_t)columns), labels),
                     sparse_of(x, rows, columns, labels)};
}

static void expect_same_tensors(const mlc_model *a, const mlc_model *b, double tolerance) {
    size_t count;
    const double *wanted = tensors_of(b, &count);
    all_near(tensors_of(a, &count), wanted, count, tolerance);
}

static void expect_same_fit(problem p, const char *options, const char *steps, double tolerance) {
    const mlc_model *dense = fitted_to(p.dense, "network", options, steps);
    const mlc_model *sparse = fitted_to(p.sparse, "network", options, steps);
    expect_same_tensors(sparse, dense, tolerance);
    near(mlc_model_report_number(sparse, "loss"), mlc_model_report_number(dense, "loss"),
         tolerance);
    all_near(probabilities_of(dense, p.sparse), probabilities_of(dense, p.dense),
             p.rows * (size_t)mlc_model_classes(dense, NULL), tolerance);
}

static const char *const networks[] = {
    "dense",
    "dense units=5 activation=tanh bias=false; dense",
    "dense units=83 activation=tanh; dense",
    "maxout units=9; dense",
    "dropout rate=0.2; dense",
    "dense units=30; add from=input; dense",
};

TEST(every_way_to_train_gives_what_dense_rows_give) {
    static const char *const ways[] = {
        "optimizer=sgd batch_size=1",        "optimizer=sgd batch_size=1 l2=3 schedule=cosine",
        "optimizer=sgd batch_size=7 l2=3",   "optimizer=sgd batch_size=all l2=3",
        "optimizer=sgd batch_size=7 l1=0.1", "optimizer=sgd batch_size=7 l2=1 clip_norm=0.1",
        "optimizer=nesterov batch_size=7",   "optimizer=adagrad batch_size=7",
        "optimizer=adamw batch_size=1 l2=1",
    };
    seed_random(1);
    const problem p = problem_of(40, 30, 0.2, 3);
    for (size_t n = 0; n < COUNT(networks); n++)
        for (size_t w = 0; w < COUNT(ways); w++) {
            char options[200];
            snprintf(options, sizeof options, "%s epochs=2 loss=cross_entropy precision=float64",
                     ways[w]);
            expect_same_fit(p, options, networks[n], 1e-9);
        }
    for (size_t n = 0; n < 4; n++) {
        expect_same_fit(p, "optimizer=lbfgs l2=1 epochs=4 loss=cross_entropy precision=float64",
                        networks[n], 1e-9);
        expect_same_fit(p, "optimizer=sgd l2=1 batch_size=4 epochs=2 loss=cross_entropy",
                        networks[n], 1e-5);
    }
}

/* The weights' factor in each step is 1 - rate l2 / rows. */
TEST(a_postponed_decay_may_be_steep_total_or_negative) {
    seed_random(2);
    const problem p = problem_of(128, 20, 0.2, 2);
    static const int penalties[] = {128, 256, 384};
    for (size_t i = 0; i < COUNT(penalties); i++) {
        char options[200];
        snprintf(options, sizeof options,
                 "optimizer=sgd learning_rate=0.5 l2=%d batch_size=1 epochs=2 loss=cross_entropy "
                 "init=zeros precision=float64",
                 penalties[i]);
        expect_same_fit(p, options, "dense", 1e-9);
    }
}

TEST(threads_and_blocks_change_only_the_rounding) {
    static const char *const ways[] = {"optimizer=sgd l2=5 batch_size=24",
                                       "optimizer=sgd l2=5 batch_size=all",
                                       "optimizer=momentum batch_size=24"};
    seed_random(3);
    const problem wide = problem_of(60, 900, 0.03, 3), tall = problem_of(5000, 20, 0.3, 3);
    for (size_t w = 0; w < COUNT(ways); w++)
        for (int threads = 1; threads <= 3; threads += 2) {
            char options[200];
            snprintf(options, sizeof options,
                     "%s threads=%d epochs=1 loss=cross_entropy precision=float64", ways[w],
                     threads);
            expect_same_fit(wide, options, "dense units=150 activation=tanh; dense", 1e-9);
            expect_same_fit(tall, options, "dense", 1e-9);
        }
}

typedef struct {
    const mlc_model *model;
    const mlc_dataset *data;
    double sum;
} watch;

static int add_loss(const mlc_progress *progress, void *user) {
    (void)progress;
    watch *self = user;
    self->sum += loss_of(self->model, self->data);
    return 0;
}

TEST(callbacks_streams_and_partial_fits_see_settled_weights) {
    seed_random(4);
    const problem p = problem_of(50, 25, 0.2, 2);
    const char *options = "optimizer=sgd l2=20 batch_size=2 epochs=2 progress_every=7";
    mlc_model *models[2];
    watch watches[2];
    for (int k = 0; k < 2; k++) {
        const mlc_dataset *data = k ? p.sparse : p.dense;
        models[k] = model_of("logistic", options, "");
        watches[k] = (watch){models[k], p.dense, 0};
        ok(mlc_model_set_callback(models[k], add_loss, &watches[k], &fault));
        ok(mlc_model_fit(models[k], stream_of(data, 20), data, &fault));
        ok(mlc_model_partial_fit(models[k], range_of(data, 5, 30), &fault));
        ok(mlc_model_partial_fit(models[k], range_of(data, 15, 30), &fault));
    }
    near(watches[1].sum, watches[0].sum, 1e-10);
    expect_same_tensors(models[1], models[0], 1e-12);
}

static mlc_dataset *compressed(mlc_array starts, mlc_array indices, mlc_array values,
                               int64_t columns, const mlc_array *y) {
    mlc_dataset *data;
    ok(mlc_dataset_new_sparse(&data, &starts, &indices, &values, columns, y, &fault));
    return kept_dataset(data);
}

TEST(indices_and_values_may_be_of_any_type_and_order) {
    mlc_model *model = model_of("linear", "", "");
    ok(mlc_model_build(model, 1, (int64_t[]){4}, &fault));
    set_tensor(model, "weights", (double[]){1, 10, 100, 1000});
    const mlc_array starts[] = {mlc_vector_i32((int32_t[]){0, 3, 3, 4}, 4),
                                mlc_vector_i64((int64_t[]){0, 3, 3, 4}, 4)};
    const mlc_array indices[] = {mlc_vector_i32((int32_t[]){3, 0, 1, 2}, 4),
                                 mlc_vector_i64((int64_t[]){3, 0, 1, 2}, 4)};
    const mlc_array values[] = {mlc_vector_f64((double[]){1, 2, 3, 4}, 4),
                                mlc_vector_f32((float[]){1, 2, 3, 4}, 4),
                                mlc_vector_i32((int32_t[]){1, 2, 3, 4}, 4)};
    for (size_t k = 0; k < 12; k++) {
        const mlc_dataset *data =
            compressed(starts[k % 2], indices[k / 2 % 2], values[k / 4], 4, NULL);
        all_near(predictions_of(model, data, 3, 1), ((double[]){1032, 0, 400}), 3, 0);
    }
}

/* Made dense, or with a pass over the weights in each step, this would take minutes. */
TEST(a_million_columns_cost_only_their_non_zeros) {
    enum { ROWS = 20000, COLUMNS = 1000000 };
    int32_t *starts = zeros(ROWS + 1, sizeof *starts), *indices = zeros(ROWS, sizeof *indices);
    double *values = normals(ROWS), *y = normals(ROWS);
    for (int32_t i = 0; i < ROWS; i++) {
        starts[i + 1] = i + 1;
        indices[i] = i * (COLUMNS / ROWS);
        values[i] = 1;
    }
    const mlc_array targets = mlc_vector_f64(y, ROWS);
    const mlc_dataset *data =
        compressed(mlc_vector_i32(starts, ROWS + 1), mlc_vector_i32(indices, ROWS),
                   mlc_vector_f64(values, ROWS), COLUMNS, &targets);
    const mlc_model *model = fitted_to(
        data, "linear",
        "optimizer=sgd learning_rate=1 l2=2 batch_size=1 epochs=1 shuffle=false intercept=false",
        "");
    /* A row's step sets its own weight to its target, and each later step decays that. */
    for (size_t i = 0; i < ROWS; i++)
        y[i] *= pow(1 - 2.0 / ROWS, (double)(ROWS - 1 - i));
    all_near(predictions_of(model, data, ROWS, 1), y, ROWS, 1e-10);
}

TEST(a_fault_is_named_wherever_it_lies) {
    enum { ROWS = 70000, EACH = 8, SIZE = ROWS * EACH };
    int32_t *starts = zeros(ROWS + 1, sizeof *starts), *indices = zeros(SIZE, sizeof *indices);
    double *values = zeros(SIZE, sizeof *values);
    for (int32_t k = 0; k < SIZE; k++) {
        starts[k / EACH + 1] = k + 1;
        indices[k] = k % EACH;
    }
    const mlc_dataset *data =
        compressed(mlc_vector_i32(starts, ROWS + 1), mlc_vector_i32(indices, SIZE),
                   mlc_vector_f64(values, SIZE), 10, NULL);
    mlc_model *model = model_of("network", "threads=2", "dense units=1");
    ok(mlc_model_build(model, 1, (int64_t[]){10}, &fault));
    const mlc_array output = mlc_vector_f64(normals(ROWS), ROWS);
    static const size_t places[] = {0, 511, 512, 40001, ROWS - 1};
    for (size_t p = 0; p < COUNT(places); p++) {
        const size_t row = places[p], first = row * EACH, last = first + EACH - 1;
        const struct {
            int32_t *place, value;
            const char *words;
        } faults[] = {
            {&indices[last], 10, "row %zu has the column index 10"},
            {&indices[first], -1, "row %zu has the column index -1"},
            {&indices[last], 6, "row %zu has column 6 twice"},
            {&indices[last], 2, "row %zu has column 2 twice"},
            {&starts[row + 1], -5, "row %zu runs from"},
            {&starts[row + 1], SIZE + 1, "row %zu runs from"},
        };
        char words[100];
        for (size_t f = 0; f < COUNT(faults); f++) {
            const int32_t sound = *faults[f].place;
            *faults[f].place = faults[f].value;
            snprintf(words, sizeof words, faults[f].words, row);
            fails(mlc_model_predict(model, data, &output, &fault), MLC_ERROR_DATA, words);
            *faults[f].place = sound;
        }
        snprintf(words, sizeof words, "at row %zu, column 7", row);
        values[last] = p % 2 ? NAN : 1e300;
        fails(mlc_model_predict(model, data, &output, &fault), MLC_ERROR_DATA, words);
        values[last] = 0;
    }
    ok(mlc_model_predict(model, data, &output, &fault));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(every_way_to_train_gives_what_dense_rows_give),
        TIDY(a_postponed_decay_may_be_steep_total_or_negative),
        TIDY(threads_and_blocks_change_only_the_rounding),
        TIDY(callbacks_streams_and_partial_fits_see_settled_weights),
        TIDY(indices_and_values_may_be_of_any_type_and_order),
        TIDY(a_million_columns_cost_only_their_non_zeros),
        TIDY(a_fault_is_named_wherever_it_lies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
