/* The linear model's answer does not depend on the form of the rows. Also its standard errors, and
 * a result on a real table. */
#include "models/regressions.h"

static void assert_same(line got, line wanted, size_t columns, double tolerance) {
    all_near(got.w, wanted.w, columns, tolerance);
    all_near(&got.b, &wanted.b, 1, tolerance);
    near(reported(got, "loss"), reported(wanted, "loss"), tolerance);
}

static mlc_dataset *repeated(sample s) {
    int64_t *rows = zeros(3 * s.rows, sizeof *rows);
    size_t count = 0;
    for (size_t i = 0; i < s.rows; i++)
        for (int copy = 0; copy < (int)s.weights[i]; copy++)
            rows[count++] = (int64_t)i;
    s.weights = NULL;
    return subset_of(as_dense(s), rows, count);
}

static void check_forms(sample s, const char *options) {
    const line wanted = fit_line(as_dense(s), options);
    const mlc_dataset *forms[] = {as_sparse(s),
                                  stream_of(as_dense(s), 1),
                                  stream_of(as_dense(s), 300),
                                  stream_of(as_sparse(s), 17),
                                  repeated(s),
                                  NULL};
    for (size_t i = 0; forms[i]; i++)
        assert_same(fit_line(forms[i], options), wanted, s.columns, 1e-8);
    assert_true(same_bits(fit_line(as_dense(s), options).model, wanted.model));
}

TEST(streams_sparse_rows_and_repeats_give_the_same_fit) {
    const char *const options[] = {"",
                                   "l2=2 intercept=false",
                                   "l1=3",
                                   "l1=1 l2=1 intercept=false",
                                   "loss=huber l1=2",
                                   "loss=quantile quantile=0.7312 l2=0.1"};
    seed_random(1);
    for (size_t i = 0; i < COUNT(options); i++) {
        check_forms(weighed(draw_sample(700, 4, 0.7, 0.5)), options[i]);
        sample s = weighed(draw_sample(500, 40, 0.08, 0));
        for (size_t row = 0; row < s.rows; row++) /* a full column, an empty and a constant one */
            memcpy(s.x + row * s.columns + 7, (double[]){100 + normal(), 0, 2}, sizeof(double[3]));
        check_forms(s, options[i]);
        if (i < 4)
            check_forms(weighed(draw_sample(60, 400, 0.1, 0.3)), options[i]);
    }
}

TEST(chunks_with_and_without_much_work_are_summed_alike) {
    seed_random(2);
    const sample s = draw_sample(20010, 12, 1, 0.9);
    assert_same(fit_line(stream_of(as_dense(s), 20000), ""), fit_line(as_dense(s), ""), 12, 1e-11);
}

TEST(each_target_is_a_problem_of_its_own) {
    const char *const options[] = {"l1=4", "loss=mae l1=1"};
    seed_random(3);
    for (size_t c = 0; c < 3; c++) {
        sample s = draw_sample(41, c == 2 ? 300 : 6, 1, 0);
        double *both = normals(2 * s.rows);
        for (size_t i = 0; i < s.rows; i++)
            both[2 * i + 1] = s.y[i] *= 100;
        const mlc_model *model = fitted_to(
            dataset_of(mlc_matrix_f64(s.x, 41, (int64_t)s.columns), mlc_matrix_f64(both, 41, 2)),
            "linear", options[c % 2], NULL);
        const double *w = tensor_of(model, "weights"),
                     *alone = fit_line(as_dense(s), options[c % 2]).w;
        for (size_t j = 0; j < s.columns; j++)
            near(w[2 * j + 1], alone[j], 1e-7);
    }
}

/* ---- Sparse rows that are too many to factorise ---- */

/* The columns of `s`, spread out among so many that are empty. */
static mlc_dataset *spread_out(sample s, size_t spacing) {
    int64_t *starts = zeros(s.rows + 1, sizeof *starts), count = 0;
    int64_t *indices = zeros(s.rows * s.columns, sizeof *indices);
    double *values = zeros(s.rows * s.columns, sizeof *values);
    for (size_t i = 0; i < s.rows; starts[++i] = count)
        for (size_t j = s.columns; j-- > 0;)
            if ((values[count] = s.x[i * s.columns + j]) != 0)
                indices[count++] = (int64_t)(j * spacing);
    const mlc_array a = mlc_vector_i64(starts, (int64_t)s.rows + 1),
                    b = mlc_vector_i64(indices, count), c = mlc_vector_f64(values, count),
                    y = mlc_vector_f64(s.y, (int64_t)s.rows);
    mlc_dataset *data;
    ok(mlc_dataset_new_sparse(&data, &a, &b, &c, (int64_t)(s.columns * spacing), &y, &fault));
    return with_weights(kept_dataset(data), s.weights);
}

TEST(iteration_reaches_the_shortest_solution) {
    const char *const options[] = {"", "l2=1", "l2=1e-9", "intercept=false"};
    seed_random(4);
    for (size_t c = 0; c < 2 * COUNT(options); c++) {
        const bool wide = c % 2;
        const sample s =
            weighed(wide ? draw_sample(300, 1000, 0.02, 0) : draw_sample(2000, 50, 0.1, 0));
        for (size_t i = 0; i < s.rows; i++) {
            double *x = s.x + i * s.columns;
            x[1] = 8 * x[0];
            x[2] = 50 + normal();
        }
        const size_t spacing = wide ? 25 : 70;
        const mlc_dataset *data = spread_out(s, spacing);
        const line got = fit_line(c < 2 ? stream_of(data, 99) : data, options[c / 2]);
        assert_true(reported(got, "iterations") > 0);
        for (size_t j = 0; j < s.columns; j++)
            got.w[j] = got.w[j * spacing];
        /* A ridge this weak only picks the shortest. */
        assert_same(got, fit_line(as_dense(s), c / 2 == 2 ? "" : options[c / 2]), s.columns, 1e-7);
    }
}

/* With one factor, the shortest weights are the levels' means less the mean of those. */
TEST(a_large_one_hot_code_gets_the_shortest_weights) {
    enum { LEVELS = 400, ROWS = 4000 };
    seed_random(5);
    const sample s = {ROWS, LEVELS, zeros(ROWS * LEVELS, sizeof(double)), normals(ROWS), NULL};
    double sums[LEVELS] = {0}, counts[LEVELS] = {0}, mean = 0;
    for (size_t i = 0; i < ROWS; i++) {
        const size_t level = i < LEVELS ? i : between(0, between(0, LEVELS - 1));
        s.x[i * LEVELS + level] = 1;
        sums[level] += s.y[i];
        counts[level]++;
    }
    for (size_t j = 0; j < LEVELS; j++)
        mean += sums[j] / counts[j] / LEVELS;
    const line fit = fit_line(as_sparse(s), "");
    assert_true(reported(fit, "iterations") > 0);
    near(fit.b, mean, 1e-10);
    for (size_t j = 0; j < LEVELS; j++)
        near(fit.w[j], sums[j] / counts[j] - mean, 1e-10);
}

/* ---- Standard errors ---- */

/* [1 + columns][targets] */
static double *errors_of(const mlc_model *model, int64_t columns, int64_t targets) {
    double *errors = zeros((size_t)((1 + columns) * targets), sizeof *errors);
    const mlc_array intercepts = mlc_vector_f64(errors, targets);
    const mlc_array weights = mlc_matrix_f64(errors + targets, columns, targets);
    ok(mlc_model_standard_errors(model, &weights, &intercepts, &fault));
    return errors;
}

/* For x = 0..3 and y = 0, 2, 1, 5, the residuals' squares sum to 4.2 and those of x about its mean
 * to
 * 5. The second target is ten times the first. */
TEST(standard_errors_follow_the_textbook_in_the_users_units) {
    const mlc_dataset *data =
        dataset_of(mlc_matrix_f64((double[]){0, 1, 2, 3}, 4, 1),
                   mlc_matrix_f64((double[]){0, 0, 2, 20, 1, 10, 5, 50}, 4, 2));
    const double slope = sqrt(2.1 / 5), intercept = sqrt(2.1 * (1.0 / 4 + 1.5 * 1.5 / 5));
    const double wanted[] = {intercept, 10 * intercept, slope, 10 * slope};
    all_near(errors_of(fitted_to(data, "linear", "", NULL), 1, 2), wanted, 4, 1e-14);
    all_near(errors_of(fitted_to(data, "linear", "", "standardize"), 1, 2), wanted, 4, 1e-14);
}

TEST(standard_errors_count_weights_as_repeated_rows) {
    seed_random(6);
    const sample s = weighed(draw_sample(200, 20, 0.12, 0.5));
    const double *wanted = errors_of(fit_line(repeated(s), "").model, 20, 1);
    all_near(errors_of(fit_line(as_dense(s), "").model, 20, 1), wanted, 21, 1e-12);
    all_near(errors_of(fit_line(as_sparse(s), "").model, 20, 1), wanted, 21, 1e-12);
}

static void assert_no_errors(sample s, const char *options) {
    const mlc_array intercept = mlc_vector_f64(&(double){0}, 1);
    fails(mlc_model_standard_errors(fit_line(as_dense(s), options).model, NULL, &intercept, &fault),
          MLC_ERROR_STATE, "no standard errors");
}

TEST(there_are_no_standard_errors_without_rank_or_freedom) {
    seed_random(7);
    const sample s = draw_sample(20, 3, 1, 0);
    assert_no_errors(s, "l2=1");
    assert_no_errors(s, "l1=1");
    assert_no_errors(s, "loss=mae");
    assert_no_errors(draw_sample(4, 3, 1, 0), "");
    for (size_t i = 0; i < s.rows; i++)
        s.x[3 * i] = 2 * s.x[3 * i + 1];
    assert_no_errors(s, "");
    for (size_t i = 0; i < s.rows; i++)
        s.x[3 * i] = 7;
    assert_no_errors(s, "");
}

/* ---- The callback ---- */

typedef struct {
    int64_t epoch;
    double loss;
} watch;

static int cancel_after_an_iteration(const mlc_progress *progress, void *user) {
    watch *seen = user;
    assert_int_equal(seen->epoch, 0);
    assert_in_range(progress->epoch, 1, progress->epochs);
    if (progress->rows_done < progress->rows)
        return 0;
    seen->epoch = progress->epoch;
    seen->loss = progress->loss;
    return 1;
}

static double objective_of(const mlc_model *model, const mlc_dataset *data, sample s, double l1) {
    const double *w = tensor_of(model, "weights");
    double sum = loss_of(model, data);
    for (size_t j = 0; j < s.columns; j++)
        sum += l1 * fabs(w[j]) / (double)s.rows;
    return sum;
}

TEST(a_callback_can_cancel_each_iterative_method) {
    seed_random(31);
    const sample tall = draw_sample(80, 4, 1, 0.5), wide = draw_sample(60, 700, 1, 0.5),
                 large = draw_sample(600, 7200, 0.002, 0.5);
    const struct {
        sample s;
        const mlc_dataset *data;
        const char *options;
        double l1;
    } cases[] = {{tall, as_dense(tall), "loss=mae", 0},
                 {tall, as_dense(tall), "loss=huber l1=2", 2},
                 {wide, as_dense(wide), "l1=2", 2},
                 {large, as_sparse(large), "l1=0.01", 0.01},
                 {large, as_sparse(large), "", 0}};
    for (size_t k = 0; k < COUNT(cases); k++) {
        mlc_model *model = model_of("linear", cases[k].options, "");
        watch seen = {0};
        ok(mlc_model_set_callback(model, cancel_after_an_iteration, &seen, &fault));
        ok(mlc_model_fit(model, cases[k].data, NULL, &fault));
        assert_int_equal(mlc_model_stop(model), MLC_STOP_CANCELLED);
        near(mlc_model_report_number(model, "iterations"), (double)seen.epoch, 0);
        near(mlc_model_report_number(model, "loss"), seen.loss, 1e-12);
        near(objective_of(model, cases[k].data, cases[k].s, cases[k].l1), seen.loss, 1e-10);
    }
}

static int never_cancel(const mlc_progress *progress, void *last_loss) {
    *(double *)last_loss = progress->loss;
    return 0;
}

TEST(a_callback_that_only_looks_changes_no_bit) {
    static const char *const ways[] = {"l1=0.1", "l2=1"};
    seed_random(32);
    const sample s = draw_sample(600, 7200, 0.002, 0.5);
    const mlc_dataset *data = as_sparse(s);
    for (size_t k = 0; k < COUNT(ways); k++) {
        const line alone = fit_line(data, ways[k]);
        double last_loss = NAN;
        ok(mlc_model_set_callback(alone.model, never_cancel, &last_loss, &fault));
        ok(mlc_model_fit(alone.model, data, NULL, &fault));
        all_near(tensor_of(alone.model, "weights"), alone.w, s.columns, 0);
        near(last_loss, reported(alone, "loss"), 1e-6);
    }
}

/* ---- Reference results, computed with NumPy ---- */

static double field(const char *text, int commas) {
    for (; commas > 0; text++)
        commas -= *text == ',';
    return strtod(text, NULL);
}

TEST(predicts_combat_power_after_evolution) {
    FILE *file = open_data("pokemon/evolutions75.csv");
    const sample s = {75, 1, normals(75), normals(75), NULL};
    char text[1024];
    assert_non_null(fgets(text, sizeof text, file));
    for (size_t i = 0; i < s.rows; i++) {
        assert_non_null(fgets(text, sizeof text, file));
        s.x[i] = field(text, 2);
        s.y[i] = field(text, 14);
    }
    const line fit = fit_line(as_dense(s), "");
    near(fit.b, -119.345508565, 1e-9);
    near(fit.w[0], 2.413505081, 1e-9);
    near(sqrt(2 * reported(fit, "loss")), 99.595118, 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(streams_sparse_rows_and_repeats_give_the_same_fit),
        TIDY(chunks_with_and_without_much_work_are_summed_alike),
        TIDY(each_target_is_a_problem_of_its_own),
        TIDY(iteration_reaches_the_shortest_solution),
        TIDY(a_large_one_hot_code_gets_the_shortest_weights),
        TIDY(standard_errors_follow_the_textbook_in_the_users_units),
        TIDY(standard_errors_count_weights_as_repeated_rows),
        TIDY(there_are_no_standard_errors_without_rank_or_freedom),
        TIDY(a_callback_can_cancel_each_iterative_method),
        TIDY(a_callback_that_only_looks_changes_no_bit),
        TIDY(predicts_combat_power_after_evolution),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
