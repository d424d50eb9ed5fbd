/* The names of columns and classes, and a model's description. */
#include "support.h"

static const double x[] = {0, 1, 1, 0, 5, 6, 6, 5};
static const int32_t y[] = {0, 0, 2, 2};
static const char *const columns[] = {"länge", "width"}, *const classes[] = {"cat", "dog", "猫"};

static mlc_dataset *named(const char *const *column_names, const char *const *class_names) {
    mlc_dataset *data = dataset_of(mlc_matrix_f64(x, 4, 2), mlc_vector_i32(y, 4));
    ok(mlc_dataset_set_column_names(data, column_names, 2, &fault));
    ok(mlc_dataset_set_class_names(data, class_names, 3, &fault));
    return data;
}

static mlc_status one_named_chunk(mlc_dataset **chunk, int64_t index, void *user,
                                  mlc_error *error) {
    const mlc_array all = mlc_vector_i32((int32_t[]){0, 1, 2, 3}, 4);
    return index ? MLC_OK : mlc_dataset_new_subset(chunk, user, &all, error);
}

TEST(a_model_keeps_the_names_of_rows_in_any_form) {
    mlc_dataset *data = named(columns, classes), *stream;
    ok(mlc_dataset_new_stream(&stream, one_named_chunk, data, &fault));
    const mlc_dataset *forms[] = {data, range_of(data, 1, 3), kept_dataset(stream)};
    for (size_t i = 0; i < 3; i++) {
        const mlc_model *model = clone_of(fitted_to(forms[i], "logistic", "", ""));
        assert_string_equal(mlc_model_column_name(model, 0), "länge");
        assert_string_equal(mlc_model_class_name(model, 2), "猫");
        assert_null(mlc_model_column_name(model, 2));
        assert_null(mlc_model_class_name(model, -1));
    }
}

TEST(rows_that_are_named_otherwise_are_refused) {
    mlc_model *model = fitted_to(named(columns, classes), "gaussian", "", "");
    double number;
    const mlc_array output = mlc_vector_f64(zeros(4, sizeof(double)), 4);
    ok(mlc_model_predict(model, named(NULL, NULL), &output, &fault));
    const mlc_dataset *swapped = named((const char *[]){"width", "länge"}, NULL);
    fails(mlc_model_predict(model, swapped, &output, &fault), MLC_ERROR_DATA,
          "column 0 is named \"width\", but the model knows it as \"länge\"");
    fails(mlc_model_partial_fit(model, swapped, &fault), MLC_ERROR_DATA, "column 0");
    const mlc_dataset *recoded = named(NULL, (const char *[]){"cat", "猫", "dog"});
    fails(mlc_model_partial_fit(model, recoded, &fault), MLC_ERROR_DATA, "class 1");
    fails(mlc_model_loss(model, recoded, &number, &fault), MLC_ERROR_DATA, "class 1");
    fails(mlc_model_score(model, recoded, "accuracy", &number, &fault), MLC_ERROR_DATA, "class 1");
    ok(mlc_model_fit(model, swapped, NULL, &fault));
    assert_null(mlc_model_class_name(model, 0));
}

TEST(bad_names_are_refused_with_their_place) {
    mlc_dataset *data = named(NULL, NULL);
    fails(mlc_dataset_set_column_names(data, columns, 1, &fault), MLC_ERROR_ARGUMENT, "2 columns");
    fails(mlc_dataset_set_column_names(data, (const char *[]){"a", "a"}, 2, &fault), MLC_ERROR_DATA,
          "column 0 and column 1");
    fails(mlc_dataset_set_class_names(data, (const char *[]){"a", "\xff"}, 2, &fault),
          MLC_ERROR_DATA, "class 1 is not UTF-8");
    fails(mlc_dataset_set_class_names(data, (const char *[]){NULL}, 1, &fault), MLC_ERROR_ARGUMENT,
          "NULL");
    ok(mlc_dataset_set_class_names(data, classes, 2, &fault));
    fails(mlc_model_fit(model_of("logistic", "", ""), data, NULL, &fault), MLC_ERROR_DATA,
          "class 2, but only 0 to 1");
    fails(mlc_model_fit(model_of("linear", "", ""), data, NULL, &fault), MLC_ERROR_DATA,
          "named classes");
}

TEST(the_description_says_what_a_model_is) {
    const mlc_model *model = fitted_to(named(columns, classes), "network", "epochs=1",
                                       "standardize; dense units=3 name=hidden; dense");
    char *json;
    ok(mlc_model_description_json(model, &json, &fault));
    const char *const wanted[] = {"\"kind\": \"network\"",    "epochs=1",
                                  "\"name\": \"hidden\"",     "\"precision\": \"float32\"",
                                  "\"predicts\": \"labels\"", "\"猫\""};
    for (size_t i = 0; i < COUNT(wanted); i++)
        assert_non_null(strstr(json, wanted[i]));
    mlc_free(json);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_model_keeps_the_names_of_rows_in_any_form),
        TIDY(rows_that_are_named_otherwise_are_refused),
        TIDY(bad_names_are_refused_with_their_place),
        TIDY(the_description_says_what_a_model_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
