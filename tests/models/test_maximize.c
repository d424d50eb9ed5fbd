/* Activation maximisation, on models whose best input is known. */
#include "support.h"

static const mlc_array none = {0};

static mlc_model *network(const char *steps, int32_t rank, const int64_t *shape) {
    mlc_model *model = model_of("network", "precision=float64", steps);
    ok(mlc_model_build(model, rank, shape, &fault));
    return model;
}

static double maximize(const mlc_model *model, const char *layer, const mlc_dataset *examples,
                       const char *options, double *x, int64_t count) {
    const mlc_array row = mlc_vector_f64(x, count);
    double score;
    ok(mlc_model_maximize(model, layer, 0, examples, options, &row, &score, &fault));
    return score;
}

/* A value goes to a bound if w range exceeds l1, and otherwise as near to 0 as it may. */
TEST(a_linear_score_ends_at_its_bounds_or_exactly_at_zero) {
    enum { COLUMNS = 60 };
    double corners[2][COLUMNS], w[COLUMNS], x[COLUMNS] = {0};
    for (size_t j = 0; j < COLUMNS; j++) {
        const double range = pow(10, 12 * uniform() - 6);
        corners[0][j] = range * (2 * uniform() - 1.5);
        corners[1][j] = corners[0][j] + range;
        w[j] = normal() / range;
    }
    mlc_model *model = network("dense units=1", 1, &(int64_t){COLUMNS});
    set_tensor(model, "dense1.weights", w);
    const mlc_dataset *examples = dataset_of(mlc_matrix_f64(*corners, 2, COLUMNS), none);
    static const struct {
        const char *options;
        double l1, sign;
    } cases[] = {{"", 0, 1}, {"l1=0.7", 0.7, 1}, {"l1=0.7 minimize=true", 0.7, -1}};
    for (size_t c = 0; c < COUNT(cases); c++) {
        double score = maximize(model, NULL, examples, cases[c].options, x, COLUMNS);
        for (size_t j = 0; j < COLUMNS; j++) {
            const double gain = cases[c].sign * w[j] * (corners[1][j] - corners[0][j]);
            const double free = fabs(gain) > cases[c].l1 ? copysign(INFINITY, gain) : 0;
            near(x[j], fmin(fmax(free, corners[0][j]), corners[1][j]), 0);
            score -= w[j] * x[j];
        }
        near(score, 0, 1e-10);
    }
}

/* y = 1000 - (a - 30)^2 - (b - 1)^2, which under the penalty k |x| peaks k / 2 nearer to 0. */
TEST(a_peak_is_found_and_shrunk_whatever_the_units) {
    for (int power = -6; power <= 6; power += 6) {
        const double unit = pow(10, power);
        double rows[30][2], y[30], x[2] = {0};
        for (size_t i = 0; i < 30; i++) {
            const double a = i < 2 ? 100 * (double)i - 50 : 100 * uniform() - 50;
            const double b = i < 2 ? 100 * (double)i - 50 : 100 * uniform() - 50;
            rows[i][0] = a * unit, rows[i][1] = b / unit;
            y[i] = 1000 - pow(a - 30, 2) - pow(b - 1, 2);
        }
        const mlc_dataset *data = dataset_of(mlc_matrix_f64(*rows, 30, 2), mlc_vector_f64(y, 30));
        const mlc_model *model =
            fitted_to(data, "network", "optimizer=lbfgs precision=float64 tolerance=1e-12",
                      "standardize; polynomial degree=2; dense");
        near(maximize(model, NULL, data, "", x, 2), 1000, 1e-3);
        near(x[0] / unit, 30, 1e-2);
        near(x[1] * unit, 1, 1e-2);
        maximize(model, NULL, data, "l1=400 lower=-inf upper=inf", x, 2);
        near(x[0] / unit, 28, 1e-2);
        near(x[1], 0, 0);
    }
}

TEST(a_filter_is_most_excited_by_its_own_signs) {
    const double w[] = {1, -2, -0.5, 3};
    mlc_model *model =
        network("conv2d filters=1 size=2 stride=2 activation=relu; max_pool", 2, (int64_t[]){4, 4});
    set_tensor(model, "conv2d1.weights", w);
    set_tensor(model, "conv2d1.bias", &(double){-2000}); /* so that the rectifier passes nothing */
    uint8_t image[16] = {255};
    const mlc_dataset *examples =
        dataset_of(mlc_array_of(image, MLC_U8, 3, (int64_t[]){1, 4, 4}), none);
    double x[16] = {0};
    near(maximize(model, "conv2d1", examples, "", x, 16), 4 * 255 - 2000, 1e-9);
    for (size_t i = 0; i < 16; i++)
        near(x[i], w[i / 4 % 2 * 2 + i % 2] > 0 ? 255 : 0, 0);
}

TEST(a_start_is_sought_where_the_unit_is_alive) {
    mlc_model *model = network("dense units=1 activation=relu; dense units=1", 1, &(int64_t){2});
    set_tensor(model, "dense1.weights", (double[]){1, 1});
    set_tensor(model, "dense1.bias", &(double){-1.5});
    set_tensor(model, "dense2.weights", &(double){1});
    double x[2] = {0.9, 7};
    const mlc_array row = mlc_vector_f64(x, 2);
    near(maximize(model, NULL, NULL, "lower=0 upper=1 start=given", x, 2), 0.5, 0);
    near(maximize(model, NULL, NULL, "lower=0 upper=1", x, 2), 0.5, 0);
    x[0] = 0;
    fails(
        mlc_model_maximize(model, NULL, 0, NULL, "lower=0 upper=1 start=given", &row, NULL, &fault),
        MLC_ERROR_STATE, "no gradient at the start");
    fails(mlc_model_maximize(model, NULL, 0, NULL, "lower=0 upper=0.7", &row, NULL, &fault),
          MLC_ERROR_STATE, "dead within these bounds");
    assert_true(x[0] == 0 && x[1] == 1);
}

TEST(the_seed_fixes_the_result) {
    const mlc_model *model =
        network("dense units=8 activation=tanh; dense units=1", 1, &(int64_t){4});
    double x[3][4];
    for (size_t i = 0; i < 3; i++)
        maximize(model, NULL, NULL,
                 i ? "lower=-1 upper=1 iterations=2 seed=1" : "lower=-1 upper=1 iterations=2", x[i],
                 4);
    assert_memory_equal(x[1], x[2], sizeof *x);
    assert_memory_not_equal(x[0], x[1], sizeof *x);
}

TEST(absent_rows_missing_values_and_padding_set_no_bounds) {
    double rows[] = {1, 2, NAN, 50, 3, 60}, x[2] = {0};
    mlc_dataset *data = dataset_of(mlc_matrix_f64(rows, 3, 2), none);
    mlc_model *model = model_of("network", "", "impute; dense units=1");
    ok(mlc_model_build_for(model, data, &fault));
    set_tensor(model, "dense1.weights", (double[]){1, 1});
    maximize(model, NULL, with_weights(data, (double[]){1, 1, 0}), "", x, 2);
    assert_true(x[0] == 1 && x[1] == 50);

    rows[2] = 4;
    data = dataset_of(mlc_array_of(rows, MLC_F64, 3, (int64_t[]){3, 2, 1}), none);
    const mlc_array lengths = mlc_vector_i32((int32_t[]){2, 1, 1}, 3);
    ok(mlc_dataset_set_lengths(data, &lengths, &fault));
    model = network("conv1d filters=1 size=1", 2, (int64_t[]){2, 1});
    set_tensor(model, "conv1d1.weights", &(double){1});
    maximize(model, NULL, data, "", x, 2);
    assert_true(x[0] == 4 && x[1] == 4);
}

TEST(misuse_is_named) {
    const mlc_model *model = network("dense units=1", 1, &(int64_t){2});
    const mlc_dataset *data = dataset_of(mlc_matrix_f64((double[]){0, 1, 2, 3}, 2, 2), none);
    const mlc_array x = mlc_vector_f64((double[]){0, NAN}, 2), narrow = mlc_vector_f64(x.data, 1);
    static const struct {
        const char *options, *words;
        mlc_status status;
    } cases[] = {
        {"iteration=3", "iterations", MLC_ERROR_OPTION},
        {"lower=low", "lower=low: expected a number", MLC_ERROR_OPTION},
        {"upper=-inf", "upper=-inf", MLC_ERROR_OPTION},
        {"upper=0.5", "column 1: its lower bound, 1, is above", MLC_ERROR_OPTION},
        {"start=given seed=1", "seed has no effect", MLC_ERROR_OPTION},
        {"start=given", "nan in column 1", MLC_ERROR_DATA},
        {"lower=-1e308 upper=1e308", "range overflows", MLC_ERROR_DATA},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        fails(mlc_model_maximize(model, NULL, 0, data, cases[i].options, &x, NULL, &fault),
              cases[i].status, cases[i].words);
    fails(mlc_model_maximize(model, NULL, 0, NULL, "lower=0", &x, NULL, &fault), MLC_ERROR_ARGUMENT,
          "give examples");
    fails(mlc_model_maximize(model, NULL, 0, data, "", &narrow, NULL, &fault), MLC_ERROR_ARGUMENT,
          "x");
    mlc_model *encoder = model_of("network", "", "one_hot columns=0; dense units=1");
    ok(mlc_model_build_for(encoder, data, &fault));
    fails(mlc_model_maximize(encoder, NULL, 0, data, "", &x, NULL, &fault), MLC_ERROR_STATE,
          "one_hot1 takes categories");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_linear_score_ends_at_its_bounds_or_exactly_at_zero),
        TIDY(a_peak_is_found_and_shrunk_whatever_the_units),
        TIDY(a_filter_is_most_excited_by_its_own_signs),
        TIDY(a_start_is_sought_where_the_unit_is_alive),
        TIDY(the_seed_fixes_the_result),
        TIDY(absent_rows_missing_values_and_padding_set_no_bounds),
        TIDY(misuse_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
