/* Each transform, against worked examples and plain loops. */
#include "layers/transformed.h"

#define VALUES(...) (const double[]){__VA_ARGS__}, COUNT(((const double[]){__VA_ARGS__}))

static void gives(const mlc_model *model, size_t columns, const double *x, size_t count,
                  const double *wanted, size_t wanted_count) {
    assert_int_equal(count / columns * features_of(model), wanted_count);
    all_near(transformed(model, rows_of(x, count / columns, columns)), wanted, wanted_count, 1e-15);
}

static mlc_model *taught(const char *steps, size_t columns, const double *x, size_t count) {
    return prepared(steps, rows_of(x, count / columns, columns));
}

static mlc_status try_to_teach(const char *steps, size_t columns, const double *x, size_t count) {
    return mlc_model_build_for(model_of("linear", "threads=3", steps),
                               rows_of(x, count / columns, columns), &fault);
}

static mlc_status try_to_add(const char *name, const char *options) {
    return mlc_model_add(model_of("linear", "", ""), name, options, &fault);
}

static const char *const scalers[] = {"standardize", "min_max", "mean_normalize"};

TEST(scalers_only_centre_a_constant_column) {
    for (size_t s = 0; s < COUNT(scalers); s++) {
        const mlc_model *model = taught(scalers[s], 1, VALUES(0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1));
        const double *result = transformed(model, rows_of((double[]){0.1, 0.2}, 2, 1));
        all_near(result, ((double[]){0, 0.1}), 2, 0);
    }
}

TEST(scalers_mind_no_unit) {
    static const double units[] = {1e-290, 1, 1e290};
    const double root = sqrt(14.0 / 3);
    const double wanted[][3] = {{-2 / root, -1 / root, 3 / root}, {0, 0.2, 1}, {-0.4, -0.2, 0.6}};
    for (size_t s = 0; s < COUNT(scalers); s++)
        for (size_t u = 0; u < COUNT(units); u++) {
            const double x[] = {units[u], 2 * units[u], 6 * units[u]};
            gives(taught(scalers[s], 1, x, 3), 1, x, 3, wanted[s], 3);
        }
    near(transformed(taught("min_max", 1, VALUES(0, 49)), rows_of((double[]){49}, 1, 1))[0], 1, 0);
}

TEST(narrow_rows_keep_their_columns_apart) {
    enum { ROWS = 11 };
    for (size_t columns = 1; columns <= 5; columns++) {
        double x[ROWS * 5], wanted[ROWS * 5];
        for (size_t i = 0; i < ROWS; i++)
            for (size_t j = 0; j < columns; j++) {
                x[i * columns + j] = (double)((i + 1) * (j + 1));
                wanted[i * columns + j] = (double)i / (ROWS - 1);
            }
        const size_t size = ROWS * columns;
        gives(taught("min_max", columns, x, size), columns, x, size, wanted, size);
    }
}

TEST(scalers_match_a_plain_loop_over_the_values_that_are_present) {
    enum { ROWS = 9001, COLUMNS = 23 };
    double *x = normals(ROWS * COLUMNS), *weights = zeros(ROWS, sizeof *weights);
    for (size_t i = 0; i < ROWS * COLUMNS; i++) {
        x[i] = uniform() < 0.2 || (i % COLUMNS == 4 && i < 7000 * COLUMNS) ? NAN : x[i] + 100;
        weights[i / COLUMNS] = uniform();
    }
    const mlc_dataset *data = with_weights(rows_of(x, ROWS, COLUMNS), weights);
    const mlc_model *standard = prepared("standardize; impute", data);
    const mlc_model *ranged = prepared("min_max; impute", data);
    for (size_t j = 0; j < COLUMNS; j++) {
        double total = 0, sum = 0, squares = 0, lowest = INFINITY, highest = -INFINITY;
        for (size_t i = 0; i < ROWS; i++) {
            const double value = x[i * COLUMNS + j];
            if (isnan(value))
                continue;
            total += weights[i], sum += weights[i] * (value - 100);
            squares += weights[i] * pow(value - 100, 2);
            lowest = fmin(lowest, value), highest = fmax(highest, value);
        }
        near(tensor_of(standard, "standardize1.mean")[j], 100 + sum / total, 1e-12);
        near(tensor_of(standard, "standardize1.deviation")[j],
             sqrt(squares / total - pow(sum / total, 2)), 1e-12);
        near(tensor_of(standard, "impute1.fill")[j], 0, 1e-12);
        near(tensor_of(ranged, "min_max1.minimum")[j], lowest, 0);
        near(tensor_of(ranged, "min_max1.range")[j], highest - lowest, 0);
    }
}

TEST(polynomial_orders_terms_as_scikit_learn_does) {
    gives(taught("polynomial degree=3", 2, VALUES(2, 3)), 2, VALUES(2, 3),
          VALUES(2, 3, 4, 6, 9, 8, 12, 18, 27));
    gives(taught("polynomial degree=9 interaction_only=true", 3, VALUES(2, 3, 5)), 3,
          VALUES(2, 3, 5), VALUES(2, 3, 5, 6, 10, 15, 30));
}

/* Counts through all lists of `degree` factors, and keeps those that ascend by `rise` or more. */
static const double *check_terms(const double *terms, const double *x, size_t columns,
                                 size_t degree, size_t rise) {
    for (size_t code = 0; code < (size_t)pow((double)columns, (double)degree); code++) {
        double product = 1;
        size_t left = degree;
        for (size_t rest = code, next = SIZE_MAX; left && rest % columns + rise <= next; left--) {
            next = rest % columns;
            product *= x[next];
            rest /= columns;
        }
        if (!left)
            near(*terms++, product, 1e-14 * fabs(product));
    }
    return terms;
}

TEST(polynomial_matches_a_plain_enumeration) {
    for (size_t trial = 0; trial < 40; trial++) {
        const size_t rows = between(1, 12), columns = between(1, 11), top = between(1, 4);
        char steps[64];
        (void)snprintf(steps, sizeof steps, "polynomial degree=%zu interaction_only=%s", top,
                       trial % 2 ? "true" : "false");
        const double *x = normals(rows * columns);
        const mlc_model *model = taught(steps, columns, x, rows * columns);
        const double *all = transformed(model, rows_of(x, rows, columns)), *terms = all;
        for (size_t i = 0; i < rows; i++)
            for (size_t degree = 1; degree <= top; degree++)
                terms = check_terms(terms, x + i * columns, columns, degree, trial % 2);
        assert_ptr_equal(terms, all + rows * features_of(model));
    }
}

TEST(polynomial_refuses_what_would_not_fit) {
    fails(try_to_teach("polynomial degree=8", 10000, normals(10000), 10000), MLC_ERROR_MEMORY,
          "polynomial1: too many columns: degree=8 makes 2.4891008");
    fails(try_to_teach("polynomial", 3000, normals(3000), 3000), MLC_ERROR_MEMORY, "4504500 of");
    fails(try_to_add("polynomial", "degree=0"), MLC_ERROR_OPTION, "degree=0");
}

TEST(impute_fills_by_each_strategy_and_keeps_an_empty_column) {
    static const double x[] = {NAN, 9, NAN, 1, NAN, NAN, NAN, 9, NAN, 1, NAN, 0, NAN, 10};
    gives(taught("impute", 2, x, COUNT(x)), 2, VALUES(NAN, NAN, 3, 4), VALUES(0, 5, 3, 4));
    gives(taught("impute strategy=median", 2, x, COUNT(x)), 2, VALUES(NAN, NAN), VALUES(0, 5));
    gives(taught("impute strategy=median", 2, x, 12), 2, VALUES(NAN, NAN), VALUES(0, 1));
    gives(taught("impute strategy=most_frequent", 2, x, COUNT(x)), 2, VALUES(NAN, NAN),
          VALUES(0, 1));
    gives(taught("impute strategy=constant value=-1", 2, x, COUNT(x)), 2, VALUES(NAN, NAN),
          VALUES(-1, -1));
    fails(try_to_add("impute", "value=3"), MLC_ERROR_OPTION, "no effect with strategy=mean");
    fails(try_to_teach("impute", 1, VALUES(1, INFINITY)), MLC_ERROR_DATA, "inf at row 1");
    fails(try_to_teach("min_max", 1, VALUES(1, NAN)), MLC_ERROR_DATA, "nan at row 1");
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Of a column whose rows are repeated counts[i] times. */
static void check_typical(double median, double mode, const double *x, const double *counts,
                          size_t rows, size_t columns) {
    double *sorted = zeros(3 * rows + 1, sizeof *sorted), commonest = 0;
    size_t n = 0;
    for (size_t i = 0; i < rows; i++)
        for (size_t k = 0; k < (size_t)counts[i] && !isnan(x[i * columns]); k++)
            sorted[n++] = x[i * columns];
    qsort(sorted, n, sizeof *sorted, ascending);
    for (size_t i = 0, length = 0, longest = 0; i < n; i++) {
        length = i && sorted[i] == sorted[i - 1] ? length + 1 : 1;
        if (length > longest)
            longest = length, commonest = sorted[i];
    }
    near(median, n ? (sorted[(n - 1) / 2] + sorted[n / 2]) / 2 : 0, 0);
    near(mode, commonest, 0);
}

TEST(medians_and_modes_are_those_of_sorted_and_repeated_rows) {
    for (size_t trial = 0; trial < 200; trial++) {
        const size_t rows = trial < 2 ? 20000 : between(1, 30), columns = trial < 2 ? 7 : 3;
        double *x = normals(rows * columns);
        double *counts = zeros(rows, sizeof *counts), *tenths = zeros(rows, sizeof *tenths);
        for (size_t i = 0; i < rows * columns; i++) {
            x[i] = uniform() < 0.2 ? NAN : round(x[i] * pow(9, (double)(i % columns)));
            counts[i / columns] = trial % 2 ? (double)between(i < columns, 3) : 1;
            tenths[i / columns] = counts[i / columns] / 10;
        }
        const mlc_dataset *data =
            trial % 2 ? with_weights(rows_of(x, rows, columns), counts) : rows_of(x, rows, columns);
        const mlc_dataset *light = with_weights(rows_of(x, rows, columns), tenths);
        const double *medians = tensor_of(prepared("impute strategy=median", data), "impute1.fill");
        const double *modes =
            tensor_of(prepared("impute strategy=most_frequent", data), "impute1.fill");
        for (size_t j = 0; j < columns; j++)
            check_typical(medians[j], modes[j], x + j, counts, rows, columns);
        all_near(tensor_of(prepared("impute strategy=median", light), "impute1.fill"), medians,
                 columns, 0);
    }
}

TEST(one_hot_expands_in_place_and_gives_an_unseen_level_zeros) {
    static const double x[] = {7, 0.5, 1, -2, 0.6, -0.0, 2.5, 0.7, 0};
    const mlc_model *model = taught("one_hot columns=2,0", 3, x, COUNT(x));
    gives(model, 3, VALUES(2.5, 9, 1, 3, 8, 0), VALUES(0, 1, 0, 9, 0, 1, 0, 0, 0, 8, 1, 0));
    all_near(tensor_of(model, "one_hot1.counts"), ((double[]){3, 0, 2}), 3, 0);
    all_near(tensor_of(model, "one_hot1.levels"), ((double[]){-2, 2.5, 7, 0, 1}), 5, 0);
    gives(taught("one_hot columns=0-1 drop_first=true", 3, x, COUNT(x)), 3,
          VALUES(-2, 0.7, 4, 7, 0.5, 5), VALUES(0, 0, 0, 1, 4, 0, 1, 0, 0, 5));
    gives(taught("one_hot drop_first=true", 2, VALUES(0, 4, 1, 4)), 2, VALUES(1, 4, 0, 4),
          VALUES(1, 0));
}

TEST(one_hot_finds_levels_that_only_one_thread_meets) {
    enum { ROWS = 200000, LEVELS = 20 };
    double *x = zeros(ROWS, sizeof *x);
    for (size_t i = 0; i < ROWS; i++)
        x[i] = -pow(floor((double)i * LEVELS / ROWS), 2);
    const mlc_model *model = taught("one_hot", 1, x, ROWS);
    assert_int_equal(features_of(model), LEVELS);
    for (size_t k = 0; k < LEVELS; k++)
        near(tensor_of(model, "one_hot1.levels")[k], -pow((double)(LEVELS - 1 - k), 2), 0);
}

TEST(one_hot_works_on_either_side_of_impute) {
    static const double x[] = {4, 4, 4, 8, NAN};
    gives(taught("impute strategy=most_frequent; one_hot", 1, x, 5), 1, VALUES(NAN), VALUES(1, 0));
    gives(taught("one_hot; impute", 1, x, 5), 1, VALUES(NAN), VALUES(0.75, 0.25));
    gives(taught("one_hot; impute strategy=constant", 1, x, 5), 1, VALUES(NAN), VALUES(0, 0));
    gives(taught("one_hot; impute", 2, VALUES(NAN, 1)), 2, VALUES(NAN, 1), VALUES(0, 1));
    fails(try_to_teach("one_hot", 1, x, 5), MLC_ERROR_DATA, "nan at row 4");
}

TEST(one_hot_names_what_it_cannot_do) {
    static const char *const lists[] = {"columns=a",    "columns=3-1", "columns=-1",
                                        "columns=1,,2", "columns=1-",  "columns=1.5"};
    for (size_t k = 0; k < COUNT(lists); k++)
        fails(try_to_add("one_hot", lists[k]), MLC_ERROR_OPTION, "a list such as 0,3-5");
    fails(try_to_teach("one_hot columns=1-2", 2, VALUES(1, 2)), MLC_ERROR_OPTION, "column 2");
    fails(try_to_teach("one_hot columns=1", 2, normals(20002), 20002), MLC_ERROR_DATA,
          "one_hot1: column 1 has more than 10000 levels");
    fails(try_to_teach("one_hot drop_first=true", 1, VALUES(1, 1)), MLC_ERROR_DATA,
          "leaves nothing");
    fails(mlc_model_build(model_of("linear", "", "one_hot"), 1, (int64_t[]){2}, &fault),
          MLC_ERROR_STATE, "mlc_model_build_for");
    const mlc_array counts = mlc_vector_f64((double[]){9}, 1);
    fails(mlc_model_set_tensor(taught("one_hot", 1, VALUES(1, 2)), "one_hot1.counts", &counts,
                               &fault),
          MLC_ERROR_STATE, "cannot be set");
}

TEST(overflow_is_an_error) {
    static const char *const steps[] = {"polynomial degree=3", "polynomial degree=3; min_max",
                                        "polynomial degree=3; impute strategy=constant",
                                        "polynomial degree=3; one_hot"};
    for (size_t s = 0; s < COUNT(steps); s++) {
        fails(try_to_teach(steps[s], 2, VALUES(1, 2, 1e200, 0)), MLC_ERROR_DATA,
              "row 1 overflows float64, in column 2 of what comes out of");
        const mlc_model *model = taught(steps[s], 2, VALUES(1, 2, 3, 4));
        const mlc_array output = mlc_matrix_f64(normals(18), 1, mlc_model_features(model));
        fails(mlc_model_transform(model, rows_of((double[]){1e200, 0}, 1, 2), &output, &fault),
              MLC_ERROR_DATA, "row 0 overflows");
    }
    for (size_t s = 0; s < COUNT(scalers); s++)
        fails(try_to_teach(scalers[s], 1, VALUES(-1e308, 1e308)), MLC_ERROR_DATA,
              "of column 0 overflows");
}

TEST(transform_writes_floats_of_any_strides_and_checks_its_arguments) {
    const mlc_dataset *data = rows_of((double[]){2, 3}, 2, 1);
    const mlc_model *model = prepared("polynomial", data);
    float values[4];
    mlc_array output = mlc_matrix_f32(values, 2, 2);
    output.strides[0] = 1, output.strides[1] = 2;
    ok(mlc_model_transform(model, data, &output, &fault));
    assert_memory_equal(values, ((float[]){2, 3, 4, 9}), sizeof values);
    fails(mlc_model_transform(model, rows_of((double[]){2, 1e30}, 2, 1), &output, &fault),
          MLC_ERROR_DATA, "row 1 overflows float32");
    fails(mlc_model_transform(model, rows_of(normals(3), 3, 1), &output, &fault),
          MLC_ERROR_ARGUMENT, "output");
    fails(mlc_model_transform(model, stream_of(data, 1), &output, &fault), MLC_ERROR_ARGUMENT,
          "stream");
    fails(mlc_model_transform(model_of("linear", "", ""), data, &output, &fault), MLC_ERROR_STATE,
          "");
    assert_int_equal(mlc_model_features(NULL), 0);
    gives(prepared("", data), 1, VALUES(5), VALUES(5));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(scalers_only_centre_a_constant_column),
        TIDY(scalers_mind_no_unit),
        TIDY(narrow_rows_keep_their_columns_apart),
        TIDY(scalers_match_a_plain_loop_over_the_values_that_are_present),
        TIDY(polynomial_orders_terms_as_scikit_learn_does),
        TIDY(polynomial_matches_a_plain_enumeration),
        TIDY(polynomial_refuses_what_would_not_fit),
        TIDY(impute_fills_by_each_strategy_and_keeps_an_empty_column),
        TIDY(medians_and_modes_are_those_of_sorted_and_repeated_rows),
        TIDY(one_hot_expands_in_place_and_gives_an_unseen_level_zeros),
        TIDY(one_hot_finds_levels_that_only_one_thread_meets),
        TIDY(one_hot_works_on_either_side_of_impute),
        TIDY(one_hot_names_what_it_cannot_do),
        TIDY(overflow_is_an_error),
        TIDY(transform_writes_floats_of_any_strides_and_checks_its_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
