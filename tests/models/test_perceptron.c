/* The perceptron, against a plain loop and the mistake bound. */
#include "support.h"

typedef struct {
    size_t rows, columns, classes;
    double *x, *y;
    mlc_dataset *data;
} problem;

static problem problem_from(double *x, double *y, size_t rows, size_t columns, size_t classes) {
    return (problem){rows,
                     columns,
                     classes,
                     x,
                     y,
                     dataset_of(mlc_matrix_f64(x, (int64_t)rows, (int64_t)columns),
                                mlc_vector_f64(y, (int64_t)rows))};
}

/* Values in tenths, so that many margins are zero but for rounding. */
static problem tenths(size_t rows, size_t columns, size_t classes) {
    double *x = normals(rows * columns), *y = normals(rows);
    for (size_t i = 0; i < rows * columns; i++)
        x[i] = round(1.5 * x[i]) / 10;
    for (size_t i = 0; i < rows; i++)
        y[i] = (double)(i < classes ? i : between(0, classes - 1));
    return problem_from(x, y, rows, columns, classes);
}

/* The sign of the first column is the class, and `gap` the least margin. */
static problem separable(size_t rows, size_t columns, double gap) {
    double *x = normals(rows * columns), *y = normals(rows);
    for (size_t i = 0; i < rows; i++) {
        y[i] = x[i * columns] > 0;
        x[i * columns] += y[i] > 0 ? gap : -gap;
    }
    return problem_from(x, y, rows, columns, 2);
}

static double accuracy(const mlc_model *model, problem p) {
    const double *labels = predictions_of(model, p.data, p.rows, 1);
    double right = 0;
    for (size_t i = 0; i < p.rows; i++)
        right += labels[i] == p.y[i];
    return right / (double)p.rows;
}

/* w[columns + 1][planes], with the intercepts last. Returns the mistakes. */
static double plain_epoch(double *w, problem p, const double *weights, double rate,
                          bool intercept) {
    const size_t planes = p.classes == 2 ? 1 : p.classes;
    double mistakes = 0;
    for (size_t i = 0; i < p.rows; i++)
        for (size_t k = 0; k < planes; k++) {
            const double *x = p.x + i * p.columns,
                         sign = p.y[i] == (double)(planes == 1 ? 1 : k) ? 1 : -1;
            double *b = w + p.columns * planes + k, score = 0;
            for (size_t j = 0; j < p.columns; j++) {
                const volatile double term = w[j * planes + k] * x[j]; /* never fused */
                score += term;
            }
            if (sign * (score + *b) > 0)
                continue;
            const double step = sign * rate * weights[i];
            for (size_t j = 0; j < p.columns; j++) {
                const volatile double change = step * x[j];
                w[j * planes + k] += change;
            }
            *b += intercept ? step : 0;
            mistakes++;
        }
    return mistakes;
}

TEST(it_follows_the_plain_rule_to_the_bit_from_any_form_of_rows) {
    seed_random(1);
    for (int round = 0; round < 40; round++) {
        const problem p = tenths(between(20, 600), between(1, 40), round % 2 ? 2 : between(3, 20));
        const bool intercept = round % 3;
        double *weights = normals(p.rows), *w = zeros((p.columns + 1) * p.classes, sizeof *w);
        for (size_t i = 0; i < p.rows; i++)
            weights[i] = round % 4 ? 1 : (double)between(1, 3);
        char options[100];
        snprintf(options, sizeof options,
                 "shuffle=false epochs=3 learning_rate=0.5 threads=3 intercept=%s",
                 intercept ? "true" : "false");
        const mlc_model *model =
            fitted_to(with_weights(p.data, weights), "perceptron", options, "");
        const double *history;
        const int64_t epochs = mlc_model_history(model, "mistakes", &history);
        for (int epoch = 0; epoch < 3; epoch++)
            near(plain_epoch(w, p, weights, 0.5, intercept), epoch < epochs ? history[epoch] : 0,
                 0);
        size_t count;
        const double *got = tensors_of(model, &count);
        all_near(got, w, count, 0);

        mlc_dataset *sparse = with_weights(
            sparse_of(p.x, p.rows, p.columns, mlc_vector_f64(p.y, (int64_t)p.rows)), weights);
        assert_true(same_bits(model, fitted_to(sparse, "perceptron", options, "")));
        assert_true(same_bits(model, fitted_to(stream_of(p.data, 77), "perceptron", options, "")));
        mlc_model *partial = model_of("perceptron", options, "");
        for (int epoch = 0; epoch < 3; epoch++) {
            ok(mlc_model_partial_fit(partial, range_of(p.data, 0, p.rows - 1), &fault));
            ok(mlc_model_partial_fit(partial, range_of(sparse, p.rows - 1, 1), &fault));
        }
        assert_true(same_bits(model, partial));
    }
}

/* From scikit-learn 1.9's Perceptron(shuffle=False, tol=None). */
TEST(it_learns_the_and_gate_and_a_margin_of_zero_is_a_mistake) {
    const problem p =
        problem_from((double[]){0, 0, 0, 1, 1, 0, 1, 1}, (double[]){0, 0, 0, 1}, 4, 2, 2);
    const mlc_model *model = fitted_to(p.data, "perceptron", "shuffle=false", "");
    size_t count;
    all_near(tensors_of(model, &count), ((double[]){3, 2, -4}), 3, 0);
    assert_int_equal(mlc_model_stop(model), MLC_STOP_CONVERGED);
    near(accuracy(model, p), 1, 0);
}

/* Novikoff: at most (radius / margin)^2 mistakes. */
TEST(it_stops_at_the_first_clean_epoch_within_the_mistake_bound) {
    seed_random(2);
    for (int round = 0; round < 20; round++) {
        const problem p = separable(between(20, 300), between(2, 12), 0.3);
        const mlc_model *model = fitted_to(p.data, "perceptron", "", "");
        double squared_radius = 0, total = 0;
        for (size_t i = 0; i < p.rows; i++) {
            double squares = 1;
            for (size_t j = 0; j < p.columns; j++)
                squares += pow(p.x[i * p.columns + j], 2);
            squared_radius = fmax(squared_radius, squares);
        }
        const double *history;
        const int64_t epochs = mlc_model_history(model, "mistakes", &history);
        for (int64_t epoch = 0; epoch < epochs; epoch++) {
            assert_true((history[epoch] == 0) == (epoch == epochs - 1));
            total += history[epoch];
        }
        assert_true(total <= squared_radius / (0.3 * 0.3));
        near(mlc_model_report_number(model, "updates"), total, 0);
        assert_int_equal(mlc_model_stop(model), MLC_STOP_CONVERGED);
        near(accuracy(model, p), 1, 0);
    }
}

TEST(with_noisy_labels_the_default_ends_soon_and_near_the_true_plane) {
    seed_random(3);
    for (int round = 0; round < 5; round++) {
        const problem clean = separable(5000, 5, 0);
        double *y = normals(clean.rows);
        for (size_t i = 0; i < clean.rows; i++)
            y[i] = uniform() < 0.15 ? 1 - clean.y[i] : clean.y[i];
        const mlc_model *model =
            fitted_to(problem_from(clean.x, y, clean.rows, 5, 2).data, "perceptron", "", "");
        assert_int_equal(mlc_model_stop(model), MLC_STOP_OUT_OF_EPOCHS);
        assert_true(mlc_model_report_number(model, "epochs") < 100);
        assert_true(accuracy(model, clean) > 0.95);
    }
}

TEST(class_weights_multiply_the_steps) {
    seed_random(4);
    const problem p = tenths(300, 4, 3);
    const mlc_model *model = fitted_to(p.data, "perceptron", "epochs=2 class_weight=1:4", "");
    double *weights = normals(p.rows);
    for (size_t i = 0; i < p.rows; i++)
        weights[i] = p.y[i] == 1 ? 4 : 1;
    assert_true(
        same_bits(model, fitted_to(with_weights(p.data, weights), "perceptron", "epochs=2", "")));
}

TEST(standardized_columns_are_separated_whatever_their_units) {
    seed_random(7);
    const problem p = separable(700, 3, 0.3);
    for (size_t i = 0; i < p.rows; i++)
        p.x[3 * i] = 5 + 1e-6 * p.x[3 * i];
    const mlc_model *model = fitted_to(p.data, "perceptron", "", "standardize");
    assert_int_equal(mlc_model_stop(model), MLC_STOP_CONVERGED);
    near(accuracy(model, p), 1, 0);
}

static int cancel_in_third(const mlc_progress *progress, void *user) {
    *(double *)user = progress->validation_loss;
    return progress->epoch == 3;
}

TEST(a_callback_sees_each_epoch_and_can_cancel) {
    seed_random(5);
    const problem p = tenths(100, 3, 2);
    mlc_model *model = model_of("perceptron", "", "");
    double seen = 0;
    ok(mlc_model_set_callback(model, cancel_in_third, &seen, &fault));
    ok(mlc_model_fit(model, p.data, p.data, &fault));
    assert_int_equal(mlc_model_stop(model), MLC_STOP_CANCELLED);
    assert_true(same_bits(model, fitted_to(p.data, "perceptron", "epochs=3", "")));
    near(seen, loss_of(model, p.data), 1e-12);
}

TEST(bad_values_and_idle_options_are_refused) {
    seed_random(6);
    const problem p = separable(50, 3, 1);
    mlc_model *model = model_of("perceptron", "shuffle=false", ""), *other;
    p.x[3 * 40] *= INFINITY; /* on its own side of the plane */
    fails(mlc_model_fit(model, p.data, NULL, &fault), MLC_ERROR_DATA, "row 40, column 0");
    p.x[3 * 40] = NAN;
    fails(mlc_model_fit(model, p.data, NULL, &fault), MLC_ERROR_DATA, "row 40, column 0");
    p.x[0] = p.x[3 * 40] = 1e300;
    fails(mlc_model_fit(model, p.data, NULL, &fault), MLC_ERROR_DATA, "learning_rate=1");
    static const char *const idle[] = {"l2=1", "tolerance=0.1", "init=he", "batch_size=2"};
    for (size_t i = 0; i < COUNT(idle); i++)
        fails(mlc_model_new(&other, "perceptron", idle[i], &fault), MLC_ERROR_OPTION, "no effect");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(it_follows_the_plain_rule_to_the_bit_from_any_form_of_rows),
        TIDY(it_learns_the_and_gate_and_a_margin_of_zero_is_a_mistake),
        TIDY(it_stops_at_the_first_clean_epoch_within_the_mistake_bound),
        TIDY(with_noisy_labels_the_default_ends_soon_and_near_the_true_plane),
        TIDY(class_weights_multiply_the_steps),
        TIDY(standardized_columns_are_separated_whatever_their_units),
        TIDY(a_callback_sees_each_epoch_and_can_cancel),
        TIDY(bad_values_and_idle_options_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
