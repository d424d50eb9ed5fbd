/* Logistic regression, and what all classifiers make of labels. */
#include "pokemon.h"
#include "tables.h"

static mlc_model *fitted(const char *options, const mlc_dataset *data) {
    return fitted_to(data, "logistic", options, "");
}

static int count_right(const mlc_model *model, const mlc_dataset *data, const double *values,
                       size_t rows) {
    const double *labels = predictions_of(model, data, rows, 1);
    int right = 0;
    for (size_t i = 0; i < rows; i++)
        right += labels[i] == values[3 * i + 2];
    return right;
}

TEST(the_unscaled_exercise_is_reproduced) {
    double *values = read_data("ng-exercises/ex2data1.txt", 100 * 3);
    const mlc_dataset *data = dataset_of((mlc_array){values, MLC_F64, 2, {100, 2}, {3, 1}},
                                         (mlc_array){values + 2, MLC_F64, 1, {100}, {3}});
    const mlc_model *model = fitted("l2=0", data);
    size_t count;
    all_near(tensors_of(model, &count), ((double[]){0.2062317133, 0.2014716004, -25.1613335666}), 3,
             1e-7);
    near(mlc_model_report_number(model, "loss"), 0.2034977016, 1e-10);
    near(mlc_model_report_number(model, "separated"), 0, 0);
    assert_int_equal(count_right(model, data, values, 100), 89);
}

TEST(every_optimizer_reproduces_the_penalised_exercise) {
    double *values = read_data("ng-exercises/ex2data2.txt", 118 * 3);
    const mlc_dataset *data = dataset_of((mlc_array){values, MLC_F64, 2, {118, 2}, {3, 1}},
                                         (mlc_array){values + 2, MLC_F64, 1, {118}, {3}});
    const char *const ways[] = {"optimizer=newton", "optimizer=lbfgs memory=5",
                                "optimizer=nesterov learning_rate=1 batch_size=all epochs=500"};
    for (size_t way = 0; way < COUNT(ways); way++) {
        const mlc_model *model = fitted_to(data, "logistic", ways[way], "polynomial degree=6");
        near(mlc_model_report_number(model, "loss"), 0.5290027297, 1e-10);
        assert_int_equal(count_right(model, data, values, 118), 98);
    }
}

TEST(the_pokemon_results_are_reproduced) {
    const pokemon six = read_pokemon(POKEMON_HP, 6, 1), two = read_pokemon(POKEMON_DEFENSE, 2, 2);
    const mlc_model *model = fitted("l2=0", six.train);
    near(mlc_model_report_number(model, "loss"), 0.5361418152, 1e-10);
    assert_int_equal(pokemon_right(model, six), 55);
    assert_int_equal(pokemon_right(fitted("l2=0", two.train), two), 34);
}

TEST(the_adult_results_are_reproduced) {
    const table census = adult();
    const mlc_model *model = fitted_to(census.train.data, "logistic", "", ADULT_STEPS);
    near(mlc_model_report_number(model, "loss"), 0.3167206091, 1e-10);
    near(loss_of(model, census.test.data), 0.3175846616, 1e-9);
    const double *labels = predictions_of(model, census.test.data, census.test.rows, 1);
    int right = 0;
    for (size_t i = 0; i < census.test.rows; i++)
        right += labels[i] == census.test.y[i];
    assert_int_equal(right, 13890);
}

TEST(separable_rows_end_with_finite_weights_and_a_note) {
    const double y[] = {0, 0, 1, 1};
    const mlc_dataset *data =
        dataset_of(mlc_vector_f64((double[]){-2, -1, 1, 2}, 4), mlc_vector_f64(y, 4));
    const mlc_model *model = fitted("l2=0", data);
    assert_true(isfinite(*tensor_of(model, "weights")));
    all_near(predictions_of(model, data, 4, 1), y, 4, 0);
    near(mlc_model_report_number(model, "separated"), 1, 0);
}

static const double far[] = {0, 0, 0, 0, 1e6, 1e6, 1e6, 1e6};

TEST(an_unscaled_column_converges) {
    const mlc_dataset *data =
        dataset_of(mlc_vector_f64(far, 8), mlc_vector_u8((uint8_t[]){0, 0, 0, 1, 0, 1, 1, 1}, 8));
    const double *p = probabilities_of(fitted("l2=0", data), data);
    all_near(p + 6, ((double[]){0.75, 0.25, 0.25, 0.75}), 4, 1e-7);
}

TEST(class_weights_shift_the_odds) {
    const mlc_dataset *data =
        dataset_of(mlc_vector_f64(far, 4), mlc_vector_i32((int32_t[]){-3, -3, -3, 8}, 4));
    near(probabilities_of(fitted("", data), data)[1], 1.0 / 4, 1e-8);
    near(probabilities_of(fitted("class_weight=balanced", data), data)[1], 1.0 / 2, 1e-8);
    near(probabilities_of(fitted("class_weight=8:12,-3:2", data), data)[1], 12.0 / 18, 1e-8);
    fails(mlc_model_fit(model_of("logistic", "class_weight=5:2", ""), data, NULL, &fault),
          MLC_ERROR_OPTION, "names 5");
}

TEST(any_integers_are_labels) {
    const int64_t y[] = {7, -1, (INT64_C(1) << 40) + 1, INT64_MAX}, *labels;
    const mlc_dataset *data = dataset_of(mlc_matrix_f64((double[]){1, 0, 0, 1, -1, 0, 0, -1}, 4, 2),
                                         mlc_vector_i64(y, 4));
    const mlc_model *model = clone_of(fitted("l2=0.01", data));
    int64_t predicted[4];
    const mlc_array output = mlc_vector_i64(predicted, 4),
                    narrow = mlc_vector_i32((int32_t[4]){0}, 4);
    ok(mlc_model_predict(model, data, &output, &fault));
    assert_memory_equal(predicted, y, sizeof y);
    fails(mlc_model_predict(model, data, &narrow, &fault), MLC_ERROR_ARGUMENT,
          "cannot hold the label 1099511627777");
    assert_int_equal(mlc_model_classes(model, &labels), 4);
    assert_true(labels[0] == -1 && labels[1] == 7 && labels[2] == y[2]);
    assert_true(probabilities_of(model, data)[1] > 0.9);
}

static mlc_dataset *labelled(const double *y) {
    return dataset_of(mlc_vector_f64(far, 3), mlc_vector_f64(y, 3));
}

TEST(bad_labels_are_named) {
    mlc_model *model = model_of("logistic", "", "");
    fails(mlc_model_fit(model, labelled((double[]){4, 4, 4}), NULL, &fault), MLC_ERROR_DATA,
          "only one class, 4");
    fails(mlc_model_fit(model, labelled((double[]){0, 1, 0.5}), NULL, &fault), MLC_ERROR_DATA,
          "0.5 at row 2");
    fails(mlc_model_fit(model, labelled((double[]){0, NAN, 1}), NULL, &fault), MLC_ERROR_DATA,
          "at row 1");
    fails(
        mlc_model_fit(model, labelled((double[]){0, 1, 1}), labelled((double[]){0, 2, 1}), &fault),
        MLC_ERROR_DATA, "validation: y is 2 at row 1");
}

TEST(classes_can_be_declared_for_partial_fits) {
    mlc_model *model = model_of("logistic", "optimizer=sgd", "");
    mlc_dataset *first = labelled((double[]){20, 20, 20});
    fails(mlc_model_partial_fit(model, first, &fault), MLC_ERROR_ARGUMENT,
          "mlc_dataset_set_classes");
    const mlc_array classes = mlc_vector_i32((int32_t[]){30, 10, 20}, 3);
    ok(mlc_dataset_set_classes(first, &classes, &fault));
    ok(mlc_model_partial_fit(model, first, &fault));
    near(*predictions_of(model, first, 3, 1), 20, 0);
    ok(mlc_model_partial_fit(model, labelled((double[]){10, 30, 10}), &fault));
    fails(mlc_model_partial_fit(model, labelled((double[]){10, 40, 10}), &fault), MLC_ERROR_DATA,
          "y is 40 at row 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(the_unscaled_exercise_is_reproduced),
        TIDY(every_optimizer_reproduces_the_penalised_exercise),
        TIDY(the_pokemon_results_are_reproduced),
        TIDY(the_adult_results_are_reproduced),
        TIDY(separable_rows_end_with_finite_weights_and_a_note),
        TIDY(an_unscaled_column_converges),
        TIDY(class_weights_shift_the_odds),
        TIDY(any_integers_are_labels),
        TIDY(bad_labels_are_named),
        TIDY(classes_can_be_declared_for_partial_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
