/* What every transform in the list must do. */
#include "layers/transform.h"
#include "layers/transformed.h"

enum { ROWS = 600, COLUMNS = 5 };

/* Each transform alone, with other options, and with others. */
static const char *const *all_steps(void) {
    static const char *const more[] = {
        "impute strategy=median",
        "impute strategy=most_frequent",
        "polynomial degree=3 interaction_only=true; standardize",
        "one_hot columns=0,3-4 drop_first=true; min_max; polynomial; impute strategy=median",
    };
    const char **steps = zeros(64, sizeof *steps);
    size_t count = 0;
    for (const mlc_component *const *type = mlc_transform_types(); *type; type++)
        steps[count++] = (*type)->name;
    memcpy(steps + count, more, sizeof more);
    return steps;
}

/* Few levels, many zeros, and gaps if the steps fill them. */
static double *rows_for(const char *steps) {
    double *x = normals(ROWS * COLUMNS);
    for (size_t i = 0; i < ROWS * COLUMNS; i++)
        x[i] = strstr(steps, "impute") && uniform() < 0.1
                   ? NAN
                   : round(x[i] * x[i] * (double)(1 + i % COLUMNS % 3)) / 4;
    return x;
}

static void agree(const mlc_model *a, const mlc_model *b, const mlc_dataset *data,
                  double tolerance) {
    assert_int_equal(features_of(a), features_of(b));
    all_near(transformed(a, data), transformed(b, data), ROWS * features_of(a), tolerance);
}

TEST(a_weight_of_2_is_a_repeated_row_and_of_0_an_absent_one) {
    for (const char *const *steps = all_steps(); *steps; steps++) {
        double *x = rows_for(*steps), weights[ROWS];
        double *repeated = zeros(2 * ROWS * COLUMNS, sizeof *x);
        size_t count = 0;
        for (size_t i = 0; i < ROWS; i++) {
            weights[i] = (double)between(0, 2);
            x[i * COLUMNS] += weights[i] > 0 ? 0 : 77;
            for (size_t k = 0; k < (size_t)weights[i]; k++)
                memcpy(repeated + count++ * COLUMNS, x + i * COLUMNS, COLUMNS * sizeof *x);
        }
        const mlc_dataset *data = with_weights(rows_of(x, ROWS, COLUMNS), weights);
        const mlc_model *wanted = prepared(*steps, rows_of(repeated, count, COLUMNS));
        agree(prepared(*steps, data), wanted, data, 1e-13);
        agree(prepared(*steps, stream_of(data, 50)), wanted, data, 1e-13);
    }
}

TEST(sparse_and_streamed_rows_are_like_dense_ones_in_memory) {
    for (const char *const *steps = all_steps(); *steps; steps++) {
        const double *x = rows_for(*steps);
        const mlc_dataset *dense = rows_of(x, ROWS, COLUMNS);
        const mlc_dataset *sparse = sparse_of(x, ROWS, COLUMNS, (mlc_array){0});
        const mlc_model *model = prepared(*steps, dense);
        assert_true(same_bits(prepared(*steps, sparse), model));
        all_near(transformed(model, sparse), transformed(model, dense), ROWS * features_of(model),
                 0);
        agree(prepared(*steps, stream_of(dense, 7)), model, dense, 1e-13);
    }
}

TEST(a_clone_outlives_its_model_and_learns_the_same_again) {
    for (const char *const *steps = all_steps(); *steps; steps++) {
        const mlc_dataset *data = rows_of(rows_for(*steps), ROWS, COLUMNS);
        const mlc_model *model = prepared(*steps, data);
        mlc_model *first;
        ok(mlc_model_clone(&first, model, &fault));
        mlc_model *second = clone_of(first);
        mlc_model_free(first);
        assert_true(same_bits(second, model));
        agree(second, model, data, 0);
        ok(mlc_model_build_for(second, data, &fault));
        assert_true(same_bits(second, model));
    }
}

static mlc_dataset *with_targets(const double *x, size_t columns, const double *y) {
    return dataset_of(mlc_matrix_f64(x, ROWS, (int64_t)columns), mlc_vector_f64(y, ROWS));
}

TEST(a_model_of_either_precision_is_one_fitted_to_the_transformed_rows) {
    static const char *const options[] = {
        "optimizer=sgd epochs=2 learning_rate=1e-5 precision=float32",
        "optimizer=sgd epochs=2 learning_rate=1e-5 precision=float64", "l2=1"};
    for (const char *const *steps = all_steps(); *steps; steps++)
        for (size_t k = 0; k < COUNT(options); k++) {
            const double *y = normals(ROWS);
            const mlc_dataset *data = with_targets(rows_for(*steps), COLUMNS, y);
            const mlc_model *model = fitted_to(data, "linear", options[k], *steps);
            const mlc_dataset *ready =
                with_targets(transformed(model, data), features_of(model), y);
            const mlc_model *plain = fitted_to(ready, "linear", options[k], "");
            all_near(predictions_of(model, data, ROWS, 1), predictions_of(plain, ready, ROWS, 1),
                     ROWS, 1e-9);
        }
}

/* With so small a rate the weights stay harmless, whatever the rows. */
#define IDLE "optimizer=sgd epochs=1 learning_rate=1e-30"

TEST(no_transform_sees_a_validation_dataset) {
    for (const char *const *steps = all_steps(); *steps; steps++) {
        double *x = rows_for(*steps), *held = rows_for(*steps);
        for (size_t i = 0; i < ROWS * COLUMNS; i++)
            held[i] += 50;
        const mlc_dataset *train = with_targets(x, COLUMNS, normals(ROWS));
        mlc_model *model = model_of("linear", IDLE, *steps);
        ok(mlc_model_fit(model, train, with_targets(held, COLUMNS, normals(ROWS)), &fault));
        agree(model, prepared(*steps, train), train, 0);
    }
}

/* The split depends on the seed alone, so one_hot on the rows' numbers shows which of them train.
 */
TEST(no_transform_sees_a_row_that_validation_fraction_holds_out) {
    const char *options = IDLE " validation_fraction=0.4";
    const double *y = normals(ROWS);
    double numbers[ROWS], trains[ROWS] = {0};
    for (size_t i = 0; i < ROWS; i++)
        numbers[i] = (double)i;
    const mlc_model *spy = fitted_to(with_targets(numbers, 1, y), "linear", options, "one_hot");
    assert_int_equal(features_of(spy), 360);
    const double *levels = tensor_of(spy, "one_hot1.levels");
    for (size_t k = 0; k < features_of(spy); k++)
        trains[(size_t)levels[k]] = 1;

    for (const char *const *steps = all_steps(); *steps; steps++) {
        double *x = rows_for(*steps);
        for (size_t i = 0; i < ROWS * COLUMNS; i++)
            x[i] = trains[i / COLUMNS] > 0 ? x[i] : 50;
        const mlc_dataset *data = with_targets(x, COLUMNS, y);
        agree(fitted_to(data, "linear", options, *steps),
              prepared(*steps, with_weights(rows_of(x, ROWS, COLUMNS), trains)), data, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_weight_of_2_is_a_repeated_row_and_of_0_an_absent_one),
        TIDY(sparse_and_streamed_rows_are_like_dense_ones_in_memory),
        TIDY(a_clone_outlives_its_model_and_learns_the_same_again),
        TIDY(a_model_of_either_precision_is_one_fitted_to_the_transformed_rows),
        TIDY(no_transform_sees_a_validation_dataset),
        TIDY(no_transform_sees_a_row_that_validation_fraction_holds_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
