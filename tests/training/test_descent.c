/* The descent loop. */
#include "support.h"

static mlc_dataset *noise(int64_t rows, int64_t columns, int64_t targets) {
    return dataset_of(mlc_matrix_f64(normals((size_t)(rows * columns)), rows, columns),
                      mlc_matrix_f64(normals((size_t)(rows * targets)), rows, targets));
}

static mlc_model *fitted(const char *kind, const char *options, const char *more, const char *steps,
                         const mlc_dataset *data) {
    mlc_model *model = model_of(kind, options, steps);
    ok(mlc_model_set(model, more, &fault));
    ok(mlc_model_fit(model, data, NULL, &fault));
    return model;
}

static void models_near(const mlc_model *a, const mlc_model *b, double tolerance) {
    size_t count;
    const double *wanted = tensors_of(b, &count), *got = tensors_of(a, &count);
    all_near(got, wanted, count, tolerance);
}

TEST(batch_descent_reproduces_the_first_exercise) {
    const double *table = read_data("ng-exercises/ex1data1.txt", 97 * 2);
    const mlc_dataset *data = dataset_of((mlc_array){(void *)table, MLC_F64, 1, {97}, {2}},
                                         (mlc_array){(void *)(table + 1), MLC_F64, 1, {97}, {2}});
    const mlc_model *model = fitted(
        "linear", "optimizer=sgd learning_rate=0.01 batch_size=all epochs=1500", "", "", data);
    near(*tensor_of(model, "intercept"), -3.6302914394, 1e-10);
    near(*tensor_of(model, "weights"), 1.1663623503, 1e-10);
    near(loss_of(model, data), 4.4833882566, 1e-10);
}

/* Mini-batches in order, with weights, both penalties and a short last batch, as a textbook has it.
 */
TEST(mini_batches_match_a_plain_loop) {
    enum { ROWS = 23, COLUMNS = 3, EPOCHS = 4 };
    const double *x = normals(ROWS * COLUMNS), *y = normals(ROWS), rate = 0.05, l1 = 0.7, l2 = 3;
    double weights[ROWS], total = 0;
    for (size_t i = 0; i < ROWS; i++)
        total += weights[i] = 0.5 + 2 * uniform();
    mlc_dataset *data = dataset_of(mlc_matrix_f64(x, ROWS, COLUMNS), mlc_vector_f64(y, ROWS));
    const mlc_array view = mlc_vector_f64(weights, ROWS);
    ok(mlc_dataset_set_weights(data, &view, &fault));

    for (size_t batch = 1; batch < 30; batch += 4) {
        double w[COLUMNS + 1] = {0};
        for (size_t first = 0, epoch = 0; epoch < EPOCHS; first += batch) {
            const size_t end = first + batch < ROWS ? first + batch : ROWS;
            double gradient[COLUMNS + 1] = {0};
            for (size_t i = first; i < end; i++) {
                double e = w[COLUMNS] - y[i];
                for (size_t j = 0; j < COLUMNS; j++)
                    e += w[j] * x[i * COLUMNS + j];
                for (size_t j = 0; j <= COLUMNS; j++)
                    gradient[j] += weights[i] * e * (j < COLUMNS ? x[i * COLUMNS + j] : 1) * ROWS /
                                   (double)(end - first);
            }
            for (size_t j = 0; j <= COLUMNS; j++)
                w[j] -=
                    rate *
                    (gradient[j] + (j < COLUMNS ? l2 * w[j] + l1 * ((w[j] > 0) - (w[j] < 0)) : 0)) /
                    total;
            if (end == ROWS)
                first = 0 - batch, epoch++;
        }
        char more[32];
        (void)sprintf(more, "batch_size=%zu", batch);
        size_t count;
        all_near(
            tensors_of(fitted("linear",
                              "optimizer=sgd learning_rate=0.05 l1=0.7 l2=3 epochs=4 shuffle=false",
                              more, "", data),
                       &count),
            w, COLUMNS + 1, 1e-13);
    }
}

/* A clip that never bites makes the loop collect the whole gradient; threads and large batches
 * bring in lanes and blocks. Every way must reach what one thread reaches tile by tile. */
TEST(all_ways_of_updating_agree) {
    static const struct {
        const char *options, *steps;
        int64_t rows, columns;
    } cases[] = {
        {"optimizer=sgd batch_size=1", "dense units=200 activation=relu; dense units=20; dense", 6,
         700},
        {"optimizer=adam batch_size=1 l2=1", "dense units=70 activation=tanh; dense", 6, 300},
        {"optimizer=sgd batch_size=50",
         "dense units=330 activation=relu; dropout; dense units=90; dense", 120, 210},
        {"optimizer=adamw batch_size=64 l1=0.1",
         "dense units=75 activation=tanh; dropout; maxout units=150; dense", 130, 107},
        {"optimizer=nesterov batch_size=100", "dense units=300; batch_norm activation=relu; dense",
         200, 90},
        {"optimizer=momentum batch_size=all l2=5",
         "dense units=40 activation=sigmoid; dropout; dense", 9000, 20},
    };
    for (size_t c = 0; c < COUNT(cases); c++) {
        const mlc_dataset *data = noise(cases[c].rows, cases[c].columns, 2);
        char options[160];
        (void)sprintf(options, "%s precision=float64 epochs=2 learning_rate=0.001",
                      cases[c].options);
        const mlc_model *plain = fitted("network", options, "threads=1", cases[c].steps, data);
        const char *const ways[] = {"threads=1 clip_norm=1e30", "threads=2",
                                    "threads=3 clip_norm=1e30", "threads=5"};
        for (size_t way = 0; way < COUNT(ways); way++)
            models_near(fitted("network", options, ways[way], cases[c].steps, data), plain, 1e-11);
        tidy(NULL);
    }
}

TEST(blocks_of_a_large_batch_sum_to_its_gradient) {
    enum { ROWS = 20011 };
    const double *x = normals(ROWS), *y = normals(ROWS);
    double xy = 0;
    for (size_t i = 0; i < ROWS; i++)
        xy += x[i] * y[i];
    const mlc_dataset *data = dataset_of(mlc_vector_f64(x, ROWS), mlc_vector_f64(y, ROWS));
    const mlc_model *model = fitted(
        "linear", "optimizer=sgd learning_rate=1 batch_size=all epochs=1", "threads=3", "", data);
    near(*tensor_of(model, "weights"), xy / ROWS, 1e-15);
}

TEST(the_same_seed_and_threads_give_the_same_bits) {
    const mlc_dataset *data = noise(400, 300, 3);
    const char *steps = "standardize; dense units=260 activation=relu; dropout; dense";
    for (int lanes = 0; lanes < 2; lanes++) {
        const char *options = lanes ? "epochs=2 threads=4 batch_size=all"
                                    : "epochs=2 threads=4 validation_fraction=0.1";
        const mlc_model *first = fitted("network", options, "", steps, data);
        for (int again = 0; again < 3; again++)
            assert_true(same_bits(first, fitted("network", options, "seed=0", steps, data)));
        assert_false(same_bits(first, fitted("network", options, "seed=1", steps, data)));
    }
}

/* At rate 1, a step on a one-hot row sets that row's weight to its target. */
TEST(shuffling_visits_each_row_once_in_a_new_order) {
    enum { ROWS = 50 };
    double *x = zeros(ROWS * ROWS, sizeof *x), *y = normals(ROWS);
    for (size_t i = 0; i < ROWS; i++)
        x[i * ROWS + i] = 1;
    const mlc_dataset *data = dataset_of(mlc_matrix_f64(x, ROWS, ROWS), mlc_vector_f64(y, ROWS));
    const char *options = "optimizer=sgd learning_rate=0.5 batch_size=1 epochs=1";
    const double *w = tensor_of(fitted("linear", options, "intercept=false", "", data), "weights");
    for (size_t i = 0; i < ROWS; i++)
        near(w[i], y[i] / 2, 0);
    assert_false(same_bits(fitted("linear", options, "", "", data),
                           fitted("linear", options, "shuffle=false", "", data)));
}

TEST(partial_fits_go_on_through_a_clone) {
    const mlc_dataset *data = noise(70, 6, 1);
    mlc_model *whole = model_of(
        "network", "", "standardize; dense units=9; batch_norm activation=relu; dropout; dense");
    mlc_model *resumed = clone_of(whole);
    for (int call = 0; call < 10; call++) {
        ok(mlc_model_partial_fit(whole, data, &fault));
        resumed = call == 5 ? clone_of(resumed) : resumed;
        ok(mlc_model_partial_fit(resumed, data, &fault));
    }
    assert_true(same_bits(whole, resumed));
    near(mlc_model_report_number(resumed, "updates"), 30, 0);
}

TEST(partial_fits_of_pieces_equal_one_fit) {
    const double *x = normals(60 * 2), *y = normals(60);
    const char *options = "optimizer=adam learning_rate=0.01 batch_size=10 shuffle=false l2=4 "
                          "total_rows=60 schedule=inverse_sqrt";
    mlc_model *model = model_of("linear", options, "");
    for (int64_t first = 0; first < 60; first += 20)
        ok(mlc_model_partial_fit(
            model, dataset_of(mlc_matrix_f64(x + 2 * first, 20, 2), mlc_vector_f64(y + first, 20)),
            &fault));
    assert_true(
        same_bits(model, fitted("linear", options, "epochs=1", "",
                                dataset_of(mlc_matrix_f64(x, 60, 2), mlc_vector_f64(y, 60)))));

    const mlc_dataset *few = noise(3, 2, 1);
    fails(mlc_model_partial_fit(model_of("network", "", "standardize; dense"), few, &fault),
          MLC_ERROR_DATA, "at least 10 rows");
    fails(mlc_model_partial_fit(model_of("linear", "", ""), few, &fault), MLC_ERROR_OPTION,
          "optimizer=sgd");
    fails(mlc_model_partial_fit(model_of("network", "schedule=cosine", "dense"), few, &fault),
          MLC_ERROR_OPTION, "decay_steps");
}

TEST(divergence_names_the_rate_and_leaves_finite_weights) {
    const mlc_array x = mlc_vector_f64((double[]){1, 2, 3, 4, 5, 6, 7, 8}, 8);
    const char *const cases[] = {"learning_rate=1e6 epochs=100",
                                 "learning_rate=1e6 epochs=100 batch_size=1",
                                 "learning_rate=0.05 epochs=100"};
    for (size_t c = 0; c < COUNT(cases); c++) {
        mlc_model *model = model_of("network", "optimizer=sgd loss=mse", "dense");
        ok(mlc_model_set(model, cases[c], &fault));
        fails(mlc_model_fit(model, dataset_of(x, x), NULL, &fault), MLC_ERROR_DIVERGED,
              c < 2 ? "learning_rate=1e+06" : "learning_rate=0.05");
        assert_int_equal(mlc_model_stop(model), MLC_STOP_DIVERGED);
        assert_true(isfinite(*tensor_of(model, "dense1.weights")));
        assert_true(c == 1 || mlc_model_history(model, "loss", NULL) > 0);
    }
}

TEST(a_tolerance_ends_the_fit_near_the_exact_answer) {
    const mlc_dataset *data = noise(50, 3, 2);
    const mlc_model *exact = fitted("linear", "l2=5", "", "", data);
    const mlc_model *model = fitted("linear", "l2=5 optimizer=sgd learning_rate=0.3 batch_size=all",
                                    "epochs=5000 tolerance=1e-14", "", data);
    assert_int_equal(mlc_model_stop(model), MLC_STOP_CONVERGED);
    assert_in_range(mlc_model_history(model, "loss", NULL), 20, 500);
    models_near(model, exact, 1e-6);
    near(mlc_model_report_number(model, "loss"), mlc_model_report_number(exact, "loss"), 1e-12);
    models_near(fitted("linear", "l2=5 optimizer=lbfgs", "", "", data), exact, 1e-8);
}

TEST(a_row_of_weight_zero_is_absent) {
    double *x = normals(41 * 2), *y = normals(41), weights[41] = {0};
    for (size_t i = 1; i < 41; i++)
        weights[i] = 1;
    x[0] = y[0] = NAN;
    mlc_dataset *with = dataset_of(mlc_matrix_f64(x, 41, 2), mlc_vector_f64(y, 41));
    const mlc_array view = mlc_vector_f64(weights, 41);
    ok(mlc_dataset_set_weights(with, &view, &fault));
    const char *options = "epochs=3 batch_size=8 validation_fraction=0.2 l2=1",
               *steps = "standardize; dense units=4; batch_norm; dropout; dense";
    assert_true(
        same_bits(fitted("network", options, "", steps, with),
                  fitted("network", options, "", steps,
                         dataset_of(mlc_matrix_f64(x + 2, 40, 2), mlc_vector_f64(y + 1, 40)))));
}

TEST(slow_or_brief_divergence_is_not_called_success) {
    const mlc_array x = mlc_vector_f64((double[]){1, 2, 3, 4, 5, 6, 7, 8}, 8);
    const char *const cases[] = {"optimizer=sgd learning_rate=0.0762",
                                 "optimizer=sgd learning_rate=0.1 epochs=100 tolerance=1e-4",
                                 "optimizer=sgd learning_rate=1e6 epochs=1 batch_size=1"};
    for (size_t c = 0; c < COUNT(cases); c++)
        fails(mlc_model_fit(model_of("linear", cases[c], ""), dataset_of(x, x), NULL, &fault),
              MLC_ERROR_DIVERGED, "learning_rate");
    fails(mlc_model_partial_fit(model_of("linear", cases[2], ""), dataset_of(x, x), &fault),
          MLC_ERROR_DIVERGED, "learning_rate");

    mlc_model *model = model_of("linear", "optimizer=sgd learning_rate=0.2", "");
    mlc_status status = MLC_OK;
    for (int call = 0; call < 20 && !status; call++)
        status = mlc_model_partial_fit(model, dataset_of(x, x), &fault);
    fails(status, MLC_ERROR_DIVERGED, "learning_rate=0.2");

    /* A first batch of no loss, before a rare large target, is no divergence. */
    const mlc_dataset *rare =
        dataset_of(x, mlc_vector_f64((double[]){0, 0, 0, 1e9, 0, 0, 0, 0}, 8));
    fitted("linear", "optimizer=sgd learning_rate=1e-4 epochs=3 batch_size=1 shuffle=false", "", "",
           rare);
}

TEST(adam_reaches_targets_in_any_units_by_default) {
    const double *x = normals(200);
    for (int power = -3; power <= 6; power += 9) {
        const double unit = pow(10, power);
        double *y = normals(200);
        for (size_t i = 0; i < 200; i++)
            y[i] = unit * (500 + 2 * x[i]);
        const mlc_model *model = fitted("linear", "optimizer=adam", "", "",
                                        dataset_of(mlc_vector_f64(x, 200), mlc_vector_f64(y, 200)));
        near(*tensor_of(model, "weights") / unit, 2, 0.01);
        near(*tensor_of(model, "intercept") / unit, 500, 0.01);
    }
}

TEST(a_default_rate_reaches_large_targets_or_says_that_it_stalled) {
    enum { MANY = 300 };
    double *x = normals(2 * MANY), *y = normals(MANY);
    for (size_t i = 0; i < MANY; i++)
        y[i] = 2e5 + 1e5 * (x[2 * i] - x[2 * i + 1]) + 1e4 * y[i];
    const mlc_dataset *data = dataset_of(mlc_matrix_f64(x, MANY, 2), mlc_vector_f64(y, MANY));
    const char *const options[] = {"optimizer=sgd loss=mae", "optimizer=sgd loss=huber",
                                   "optimizer=momentum loss=quantile", "optimizer=adam loss=mae"};
    for (size_t i = 0; i < COUNT(options); i++) {
        double r2;
        ok(mlc_model_score(fitted_to(data, "linear", options[i], ""), data, "r2", &r2, &fault));
        near(r2, 0.995, 0.005);
    }
    for (size_t i = 0; i < MANY; i++)
        x[2 * i] *= 1e-6;
    fails(mlc_model_fit(model_of("linear", "optimizer=adam", ""), data, NULL, &fault),
          MLC_ERROR_DIVERGED, "stalled");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_default_rate_reaches_large_targets_or_says_that_it_stalled),
        TIDY(batch_descent_reproduces_the_first_exercise),
        TIDY(mini_batches_match_a_plain_loop),
        TIDY(all_ways_of_updating_agree),
        TIDY(blocks_of_a_large_batch_sum_to_its_gradient),
        TIDY(the_same_seed_and_threads_give_the_same_bits),
        TIDY(shuffling_visits_each_row_once_in_a_new_order),
        TIDY(partial_fits_go_on_through_a_clone),
        TIDY(partial_fits_of_pieces_equal_one_fit),
        TIDY(divergence_names_the_rate_and_leaves_finite_weights),
        TIDY(a_tolerance_ends_the_fit_near_the_exact_answer),
        TIDY(a_row_of_weight_zero_is_absent),
        TIDY(slow_or_brief_divergence_is_not_called_success),
        TIDY(adam_reaches_targets_in_any_units_by_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
