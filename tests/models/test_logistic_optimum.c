/* The solvers of logistic regression, against the conditions of optimality. */
#include "support.h"

typedef struct {
    size_t rows, columns, classes;
    double l1, l2;
    bool no_intercept, one_vs_all;
    double *x, *y, *weights; /* the last may be NULL */
} problem;

/* Correlated columns, of which the share `density` is not zero, and classes drawn from a softmax.
 */
static problem draw(size_t rows, size_t columns, size_t classes, double density) {
    const problem self = {
        rows, columns, classes, .l2 = 1, .x = normals(rows * columns), .y = normals(rows)};
    const double *truth = normals(columns * classes);
    for (size_t i = 0; i < rows; i++) {
        double *row = self.x + i * columns, top = -INFINITY;
        const double shared = 2 * normal();
        for (size_t j = 0; j < columns; j++)
            row[j] = uniform() < density ? row[j] + shared : 0;
        for (size_t k = 0; k < classes; k++) {
            double score = -log(-log(uniform() + 1e-300));
            for (size_t j = 0; j < columns; j++)
                score += row[j] * truth[j * classes + k] / sqrt(5 * (double)columns);
            if (score > top)
                top = score, self.y[i] = (double)(i < classes ? i : k);
        }
    }
    return self;
}

static mlc_dataset *rows_of(const problem *self, bool sparse) {
    const mlc_array y = mlc_vector_f64(self->y, (int64_t)self->rows);
    mlc_dataset *data =
        sparse
            ? sparse_of(self->x, self->rows, self->columns, y)
            : dataset_of(mlc_matrix_f64(self->x, (int64_t)self->rows, (int64_t)self->columns), y);
    return self->weights ? with_weights(data, self->weights) : data;
}

static mlc_model *solved(const problem *self, const mlc_dataset *data, const char *more) {
    char options[200];
    snprintf(options, sizeof options, "l1=%g l2=%g intercept=%s multiclass=%s %s", self->l1,
             self->l2, self->no_intercept ? "false" : "true",
             self->one_vs_all ? "one_vs_all" : "softmax", more);
    return fitted_to(data, "logistic", options, "");
}

static size_t outputs_of(const problem *self) {
    return self->classes == 2 ? 1 : self->classes;
}

/* weight * (probability - target), as [rows][outputs]. */
static double *residuals_of(const problem *self, const double *w, const double *b) {
    const size_t outputs = outputs_of(self);
    double *residuals = zeros(self->rows * outputs, sizeof(double));
    for (size_t i = 0; i < self->rows; i++) {
        double *r = residuals + i * outputs, sum = 0;
        for (size_t k = 0; k < outputs; k++) {
            for (size_t j = 0; j < self->columns; j++)
                r[k] += self->x[i * self->columns + j] * w[j * outputs + k];
            sum += r[k] = exp(r[k] + (b ? b[k] : 0));
        }
        for (size_t k = 0; k < outputs; k++) {
            const double p = r[k] / (outputs == 1 || self->one_vs_all ? 1 + r[k] : sum);
            r[k] = (self->weights ? self->weights[i] : 1) *
                   (p - (self->y[i] == (double)(outputs == 1 ? 1 : k)));
        }
    }
    return residuals;
}

static double sum_of(const double *values, size_t count, size_t stride) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i * stride];
    return sum;
}

/* With g = x^T residuals + l2 w: g = -l1 sign(w), or |g| <= l1 where w is 0. Returns the zeros. */
static size_t check_optimal(const problem *self, const mlc_model *model) {
    const size_t outputs = outputs_of(self);
    const double *w = tensor_of(model, "weights");
    const double *b = self->no_intercept ? NULL : tensor_of(model, "intercept");
    const double *residuals = residuals_of(self, w, b), allowance = 1e-9 * (double)self->rows;
    assert_int_equal(mlc_model_stop(model), MLC_STOP_CONVERGED);
    size_t zero_count = 0;
    for (size_t at = 0; at < self->columns * outputs; at++) {
        double gradient = self->l2 * w[at], reach = 0;
        for (size_t i = 0; i < self->rows; i++) {
            const double x = self->x[i * self->columns + at / outputs];
            gradient += x * residuals[i * outputs + at % outputs];
            reach = fabs(x) > reach ? fabs(x) : reach;
        }
        near(gradient, w[at] == 0 ? 0 : -copysign(self->l1, w[at]),
             allowance * (reach + sqrt(self->l2)) + (w[at] == 0 ? self->l1 : 0));
        zero_count += w[at] == 0;
    }
    for (size_t k = 0; b && k < outputs; k++)
        near(sum_of(residuals + k, self->rows, outputs), 0, allowance);
    if (outputs > 1 && !self->one_vs_all) {
        near(b ? sum_of(b, outputs, 1) : 0, 0, 1e-9);
        for (size_t j = 0; self->l1 == 0 && j < self->columns; j++)
            near(sum_of(w + j * outputs, outputs, 1), 0, 1e-9 * (1 + fabs(w[j * outputs])));
    }
    return zero_count;
}

/* Any units and offsets, and where there is room a duplicate and a constant. */
static void spoil_columns(const problem *self) {
    for (size_t j = 0; j < self->columns; j++) {
        const double unit = pow(10, 8 * uniform() - 4), offset = j % 2 ? 50 : 0;
        for (double *x = self->x + j; x < self->x + self->rows * self->columns; x += self->columns)
            *x = j == 3 ? x[-1] : j == 4 ? 0.1 : (*x + offset) * unit;
    }
}

TEST(random_problems_reach_their_optimum) {
    const char *const optimizers[] = {"", "optimizer=newton", "optimizer=lbfgs"};
    seed_random(1);
    for (size_t trial = 0; trial < 120; trial++) {
        problem self =
            draw(between(150, 400), between(1, 11), between(0, 1) ? 2 : between(3, 9), 0.7);
        self.l1 = between(0, 2) ? 0 : 2;
        self.l2 = between(0, 2) ? 0.5 : 0;
        self.no_intercept = !between(0, 3);
        self.one_vs_all = !between(0, 2);
        self.weights = between(0, 1) ? zeros(self.rows, sizeof(double)) : NULL;
        for (size_t i = 0; self.weights && i < self.rows; i++)
            self.weights[i] = (double)between(i < self.classes, 3);
        spoil_columns(&self);
        const mlc_dataset *data = rows_of(&self, !between(0, 2));
        check_optimal(&self, solved(&self, between(0, 3) ? data : stream_of(data, 77),
                                    optimizers[trial % 3]));
    }
}

/* Samples of the rows cannot be relied on to hold the few that tell these columns apart. */
TEST(many_rows_with_rare_columns_converge_on_samples) {
    seed_random(2);
    for (size_t trial = 0; trial < 4; trial++) {
        problem self = draw(12000, 6, 2 + trial % 2, 1);
        self.l2 = 1e-3;
        self.l1 = trial < 2 ? 0 : 0.01;
        for (size_t i = 0; i < self.rows; i++) {
            self.x[6 * i] = i < 3;
            self.x[6 * i + 1] = self.x[6 * i + 2] + (i >= 100 && i < 110);
        }
        const mlc_dataset *data = rows_of(&self, trial % 3 == 0);
        const mlc_model *model = solved(&self, data, "threads=3");
        check_optimal(&self, model);
        near(mlc_model_report_number(model, "newton"), 0, 0);
        assert_in_range(mlc_model_report_number(model, "passes"), 2, 60);
        assert_true(same_bits(model, solved(&self, data, "threads=3")));
    }
}

TEST(a_softmax_of_many_classes_converges_on_diagonal_blocks) {
    seed_random(3);
    problem self = draw(400, 5, 40, 1);
    check_optimal(&self, solved(&self, rows_of(&self, false), ""));
    self.l1 = 1;
    assert_true(check_optimal(&self, solved(&self, rows_of(&self, false), "")) > 20);
}

TEST(more_columns_than_rows_converge_with_exact_zeros) {
    seed_random(4);
    problem self = draw(60, 5000, 2, 0.01);
    const mlc_dataset *data = rows_of(&self, true);
    check_optimal(&self, solved(&self, data, ""));
    self.l1 = 0.5;
    self.l2 = 0;
    assert_in_range(check_optimal(&self, solved(&self, data, "")), 5000 - 60, 4999);
    fails(mlc_model_fit(model_of("logistic", "optimizer=newton", ""), rows_of(&self, false), NULL,
                        &fault),
          MLC_ERROR_OPTION, "5000 columns and 1 outputs is too large");
}

TEST(few_rows_converge_in_many_columns_of_any_size) {
    seed_random(12);
    for (size_t trial = 0; trial < 3; trial++) {
        problem self = draw(30, 4200, trial ? 3 : 2, 1);
        self.one_vs_all = trial == 2;
        for (size_t i = 0; i < self.rows * self.columns; i++)
            self.x[i] = pow(self.x[i] / 2, (double)(1 + i % 5));
        const mlc_model *model = solved(&self, rows_of(&self, false), "");
        check_optimal(&self, model);
        assert_in_range(mlc_model_report_number(model, "passes"), 30, 150);
    }
}

/* By symmetry w = (-u, u), and then u = 1 / (1 + e^u). */
TEST(a_million_sparse_columns_fit) {
    const mlc_array starts = mlc_vector_i32((int32_t[]){0, 1, 2}, 3),
                    indices = mlc_vector_i32((int32_t[]){5, 999999}, 2),
                    values = mlc_vector_f64((double[]){1, 1}, 2),
                    y = mlc_vector_f64((double[]){0, 1}, 2);
    mlc_dataset *data;
    ok(mlc_dataset_new_sparse(&data, &starts, &indices, &values, 1000000, &y, &fault));
    const double *w = tensor_of(fitted_to(kept_dataset(data), "logistic", "", ""), "weights");
    near(w[999999], 1 / (1 + exp(w[999999])), 1e-9);
    near(w[5], -w[999999], 1e-9);
    near(w[6], 0, 0);
}

TEST(units_and_offsets_do_not_change_an_unpenalised_fit) {
    const double units[] = {1e-150, 1e150, 1}, offsets[] = {0, 0, 0x1p30};
    seed_random(5);
    problem self = draw(100, 3, 2, 1);
    self.l2 = 0;
    for (size_t i = 0; i < 300; i++)
        self.x[i] = round(64 * self.x[i]) / 64;
    const double *plain = tensor_of(solved(&self, rows_of(&self, false), ""), "weights");
    for (size_t i = 0; i < 300; i++)
        self.x[i] = self.x[i] * units[i % 3] + offsets[i % 3];
    for (int sparse = 0; sparse < 2; sparse++) {
        const double *w = tensor_of(solved(&self, rows_of(&self, sparse), ""), "weights");
        for (size_t j = 0; j < 3; j++)
            near(w[j] * units[j], plain[j], sparse ? 1e-6 : 1e-12);
    }
}

/* A row that is surely right adds nothing to the loss. */
TEST(a_far_outlier_that_is_right_changes_nothing) {
    seed_random(7);
    for (size_t trial = 0; trial < 16; trial++) {
        problem self = draw(trial % 8 < 6 ? 200 : 9000, 3, 2, 1);
        self.l2 = (double)(trial % 2);
        const bool sparse = trial % 3 == 0;
        const mlc_dataset *rest = range_of(rows_of(&self, false), 0, self.rows - 1);
        const double *w = tensor_of(solved(&self, rest, ""), "weights");
        self.x[3 * self.rows - 3] = pow(1e9, (double)between(1, 4));
        self.y[self.rows - 1] = w[0] > 0;
        const mlc_model *model = solved(&self, rows_of(&self, sparse), "");
        all_near(tensor_of(model, "weights"), w, 3, 1e-7);
        assert_false(mlc_model_report_number(model, "separated") == 1);
        const mlc_dataset *stream =
            stream_of(rows_of(&self, sparse), trial % 4 ? self.rows / 3 : 199);
        all_near(tensor_of(solved(&self, stream, ""), "weights"), w, 3, 1e-7);
    }
}

/* Their Hessian is singular to rounding. Any columns of the same span give the same loss. */
TEST(nearly_equal_columns_are_told_apart) {
    seed_random(8);
    problem self = draw(300, 3, 2, 1);
    self.l2 = 0;
    const double loss = mlc_model_report_number(solved(&self, rows_of(&self, false), ""), "loss");
    for (size_t i = 0; i < self.rows; i++)
        self.x[3 * i + 1] = self.x[3 * i] + 1e-8 * self.x[3 * i + 1];
    const mlc_model *model = solved(&self, rows_of(&self, false), "");
    assert_int_equal(mlc_model_stop(model), MLC_STOP_CONVERGED);
    near(mlc_model_report_number(model, "loss"), loss, 1e-7);
}

TEST(a_sparse_column_may_start_with_a_tiny_value) {
    seed_random(9);
    const problem self = draw(100, 2, 2, 1);
    self.x[0] = 1e-200;
    check_optimal(&self, solved(&self, rows_of(&self, true), ""));
}

TEST(mostly_idle_sparse_columns_get_weights_of_zero) {
    seed_random(10);
    for (size_t trial = 0; trial < 4; trial++) {
        problem self = draw(80, 30, 2 + trial % 2, 0.5);
        self.no_intercept = trial >= 2;
        for (size_t i = 0; i < self.rows * self.columns; i++)
            self.x[i] = i % 5 == 1 ? self.x[i] : i % 30 == 2 && !self.no_intercept;
        assert_int_equal(check_optimal(&self, solved(&self, rows_of(&self, true), "")),
                         24 * outputs_of(&self));
    }
}

TEST(soft_targets_give_back_the_weights_that_made_them) {
    const double truth[] = {1, -2, 0.5, 3, -1, 0.25}; /* weights[2][2], intercept[2] */
    double *x = normals(2 * 50), *y = normals(2 * 50);
    for (size_t i = 0; i < 100; i++)
        y[i] = 1 / (1 + exp(-(x[i / 2 * 2] * truth[i % 2] + x[i / 2 * 2 + 1] * truth[2 + i % 2] +
                              truth[4 + i % 2])));
    const mlc_dataset *data = dataset_of(mlc_matrix_f64(x, 50, 2), mlc_matrix_f64(y, 50, 2));
    size_t count;
    all_near(tensors_of(fitted_to(data, "logistic", "l2=0", ""), &count), truth, 6, 1e-8);
    all_near(tensors_of(fitted_to(data, "logistic", "l2=0 precision=float32", ""), &count), truth,
             6, 1e-6);
}

typedef struct {
    const mlc_model *model;
    const mlc_dataset *data;
} watch;

static int cancel_the_second(const mlc_progress *progress, void *user) {
    const watch *self = user;
    near(loss_of(self->model, self->data), progress->loss, 1e-12);
    return progress->epoch == 2;
}

TEST(a_fit_can_be_watched_validated_and_cut_short) {
    seed_random(6);
    problem self = draw(120, 30, 3, 1);
    self.l2 = 0;
    const mlc_dataset *data = rows_of(&self, false);
    mlc_model *model = model_of("logistic", "l2=0", "");
    ok(mlc_model_set_callback(model, cancel_the_second, &(watch){model, data}, &fault));
    ok(mlc_model_fit(model, data, NULL, &fault));
    assert_int_equal(mlc_model_stop(model), MLC_STOP_CANCELLED);
    const mlc_model *limited = solved(&self, data, "epochs=2");
    assert_int_equal(mlc_model_stop(limited), MLC_STOP_OUT_OF_EPOCHS);
    assert_true(same_bits(model, limited));

    const mlc_dataset *held = range_of(data, 80, 40);
    model = model_of("logistic", "l2=0 patience=2", "");
    ok(mlc_model_fit(model, range_of(data, 0, 80), held, &fault));
    assert_int_equal(mlc_model_stop(model), MLC_STOP_EARLY);
    const double *history;
    const int64_t epochs = mlc_model_history(model, "validation_loss", &history);
    near(loss_of(model, held), history[epochs - 3], 1e-12);
}

TEST(bad_values_and_idle_options_are_named) {
    const problem self = draw(20, 2, 2, 1);
    const mlc_dataset *data = rows_of(&self, false);
    near(mlc_model_report_number(solved(&self, data, ""), "newton"), 1, 0);
    fails(mlc_model_fit(model_of("logistic", "init=he", ""), data, NULL, &fault), MLC_ERROR_OPTION,
          "init has no effect");
    const double values[] = {NAN, INFINITY, 1e300};
    for (size_t i = 0; i < COUNT(values); i++) {
        self.x[15] = values[i];
        fails(mlc_model_fit(model_of("logistic", i == 2 ? "precision=float32" : "", ""), data, NULL,
                            &fault),
              MLC_ERROR_DATA, "row 7, column 1");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(random_problems_reach_their_optimum),
        TIDY(many_rows_with_rare_columns_converge_on_samples),
        TIDY(a_softmax_of_many_classes_converges_on_diagonal_blocks),
        TIDY(more_columns_than_rows_converge_with_exact_zeros),
        TIDY(few_rows_converge_in_many_columns_of_any_size),
        TIDY(a_million_sparse_columns_fit),
        TIDY(units_and_offsets_do_not_change_an_unpenalised_fit),
        TIDY(a_far_outlier_that_is_right_changes_nothing),
        TIDY(nearly_equal_columns_are_told_apart),
        TIDY(a_sparse_column_may_start_with_a_tiny_value),
        TIDY(mostly_idle_sparse_columns_get_weights_of_zero),
        TIDY(soft_targets_give_back_the_weights_that_made_them),
        TIDY(a_fit_can_be_watched_validated_and_cut_short),
        TIDY(bad_values_and_idle_options_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
