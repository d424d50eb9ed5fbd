/* Adaline, against least squares on targets of -1 and 1. */
#include "support.h"

typedef struct {
    size_t rows, columns, outputs;
    double *x, *y;
    mlc_dataset *data, *signs;
} problem;

/* Overlapping classes. Column j is in units of spread^j, and `offset` of them from zero. */
static problem problem_of(size_t rows, size_t columns, size_t classes, double spread,
                          double offset) {
    const size_t outputs = classes == 2 ? 1 : classes;
    double *x = normals(rows * columns), *y = normals(rows), *signs = normals(rows * outputs);
    const double *centres = normals(classes * columns);
    for (size_t i = 0; i < rows; i++) {
        const size_t class = i % classes;
        y[i] = (double)class;
        for (size_t j = 0; j < columns; j++)
            x[i * columns + j] = (x[i * columns + j] + centres[class * columns + j] + offset) *
                                 pow(spread, (double)j);
        for (size_t k = 0; k < outputs; k++)
            signs[i * outputs + k] = class == (outputs == 1 ? 1 : k) ? 1 : -1;
    }
    const mlc_array inputs = mlc_matrix_f64(x, (int64_t)rows, (int64_t)columns);
    return (problem){rows,
                     columns,
                     outputs,
                     x,
                     y,
                     dataset_of(inputs, mlc_vector_f64(y, (int64_t)rows)),
                     dataset_of(inputs, mlc_matrix_f64(signs, (int64_t)rows, (int64_t)outputs))};
}

static double least_loss(problem p) {
    return loss_of(fitted_to(p.signs, "linear", "", ""), p.signs);
}

static void expect_same_tensors(const mlc_model *a, const mlc_model *b, double tolerance) {
    size_t count;
    const double *wanted = tensors_of(b, &count);
    all_near(tensors_of(a, &count), wanted, count, tolerance);
}

TEST(lbfgs_and_batch_descent_reach_the_closed_form) {
    seed_random(1);
    for (size_t classes = 2; classes <= 4; classes++) {
        const problem p = problem_of(60, 3, classes, 1, 0);
        double *weights = normals(p.rows);
        for (size_t i = 0; i < p.rows; i++)
            weights[i] = p.y[i] == 1 ? 3 : 1;
        const mlc_model *exact = fitted_to(with_weights(p.signs, weights), "linear", "l2=2", "");
        expect_same_tensors(
            fitted_to(p.data, "adaline", "l2=2 class_weight=1:3 optimizer=lbfgs", ""), exact, 1e-7);
        expect_same_tensors(
            fitted_to(p.data, "adaline", "l2=2 class_weight=1:3 batch_size=all epochs=2000", ""),
            exact, 1e-9);
    }
}

TEST(an_explicit_rate_is_the_delta_rule_and_may_diverge) {
    seed_random(2);
    const problem p = problem_of(30, 2, 2, 1, 3);
    double w[3] = {0};
    for (size_t step = 0; step < 40 * p.rows; step++) {
        const double *x = p.x + 2 * (step % p.rows);
        const double miss = 2 * p.y[step % p.rows] - 1 - (w[0] * x[0] + w[1] * x[1] + w[2]);
        for (size_t j = 0; j < 3; j++)
            w[j] += 0.01 * miss * (j < 2 ? x[j] : 1);
    }
    size_t count;
    all_near(tensors_of(fitted_to(p.data, "adaline",
                                  "learning_rate=0.01 batch_size=1 epochs=40 shuffle=false", ""),
                        &count),
             w, 3, 1e-12);
    mlc_model *model = model_of("adaline", "learning_rate=0.5 batch_size=all", "");
    fails(mlc_model_fit(model, p.data, NULL, &fault), MLC_ERROR_DIVERGED, "learning_rate=0.5");
}

TEST(the_default_rate_comes_near_the_optimum_with_any_rule_and_batch) {
    static const char *const ways[] = {"",
                                       "batch_size=1",
                                       "batch_size=all",
                                       "optimizer=momentum",
                                       "optimizer=adam",
                                       "optimizer=rmsprop",
                                       "precision=float32"};
    seed_random(3);
    for (int round = 0; round < 6; round++) {
        const problem p = problem_of(between(60, 400), between(1, 8), between(2, 4), 1.1, 1);
        const double least = least_loss(p);
        for (size_t w = 0; w < COUNT(ways); w++)
            near(loss_of(fitted_to(p.data, "adaline", ways[w], ""), p.data), least, 0.02 * least);
    }
}

/* With batches of 32, the last has one row. */
TEST(an_easy_problem_is_solved_soon_despite_a_short_last_batch) {
    seed_random(7);
    for (int round = 0; round < 6; round++) {
        const problem p = problem_of(97, 6, 2, 1, 0);
        const mlc_model *model = fitted_to(p.data, "adaline", "", "standardize");
        near(loss_of(model, p.data), least_loss(p), 0.002 * least_loss(p));
        assert_in_range(mlc_model_report_number(model, "epochs"), 20, 200);
    }
}

TEST(on_unscaled_columns_it_is_good_or_names_the_rate) {
    seed_random(4);
    int refusals = 0;
    for (int round = 0; round < 24; round++) {
        const problem p =
            problem_of(between(50, 300), between(2, 4), between(2, 3), pow(10, 3 * uniform() - 1.5),
                       round % 2 ? 0 : pow(100, uniform()));
        const double least = least_loss(p);
        mlc_model *model = model_of("adaline", "", "");
        const mlc_status status = mlc_model_fit(model, p.data, NULL, &fault);
        if (status)
            fails(status, MLC_ERROR_DIVERGED,
                  "learning_rate=auto cannot suit all the columns; standardize them, or use "
                  "optimizer=lbfgs");
        else
            near(loss_of(model, p.data), least, 0.06 * least + 0.006 * (double)p.outputs);
        refusals += status != MLC_OK;
        near(loss_of(fitted_to(p.data, "adaline", "", "standardize"), p.data), least, 0.01 * least);
    }
    assert_in_range(refusals, 1, 23);
}

TEST(a_stall_is_not_taken_for_an_early_stop) {
    seed_random(5);
    const problem p = problem_of(400, 3, 2, 1, 1000);
    mlc_model *model = model_of("adaline", "validation_fraction=0.3", "");
    fails(mlc_model_fit(model, p.data, NULL, &fault), MLC_ERROR_DIVERGED, "learning_rate=auto");
}

TEST(sparse_rows_get_the_same_rate_and_partial_fits_go_on) {
    seed_random(6);
    const problem p = problem_of(200, 5, 3, 1, 0);
    const mlc_dataset *sparse = sparse_of(p.x, 200, 5, mlc_vector_f64(p.y, 200));
    expect_same_tensors(fitted_to(sparse, "adaline", "l2=1", ""),
                        fitted_to(p.data, "adaline", "l2=1", ""), 1e-9);
    mlc_model *model = model_of("adaline", "", "");
    for (size_t call = 0; call < 400; call++)
        ok(mlc_model_partial_fit(model, range_of(p.data, call % 10 * 20, 20), &fault));
    near(loss_of(model, p.data), least_loss(p), 0.02 * least_loss(p));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(lbfgs_and_batch_descent_reach_the_closed_form),
        TIDY(an_explicit_rate_is_the_delta_rule_and_may_diverge),
        TIDY(the_default_rate_comes_near_the_optimum_with_any_rule_and_batch),
        TIDY(an_easy_problem_is_solved_soon_despite_a_short_last_batch),
        TIDY(on_unscaled_columns_it_is_good_or_names_the_rate),
        TIDY(a_stall_is_not_taken_for_an_early_stop),
        TIDY(sparse_rows_get_the_same_rate_and_partial_fits_go_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
