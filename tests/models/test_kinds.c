/* Walks the list of model kinds, so that each answers the same verbs and refuses the same misuse.
 */
#include "models/kind.h"
#include "support.h"

enum { ROWS = 40, COLUMNS = 3 };

typedef struct {
    mlc_model *model;
    double *x, *y, *weights;
    mlc_dataset *data;
    bool clusters;
} subject;

/* The target is 1 where the first column is positive, which every kind can learn. */
static void for_each_kind(void (*check)(subject)) {
    for (const mlc_component *const *kind = mlc_kinds; *kind; kind++) {
        const bool layered = ((const mlc_kind *)*kind)->takes_layers;
        const bool clusters = strcmp((*kind)->name, "kmeans") == 0;
        subject self = {model_of((*kind)->name, clusters ? "clusters=2" : "",
                                 layered ? "dense units=16 activation=relu; dense" : ""),
                        normals(ROWS * COLUMNS),
                        normals(ROWS),
                        normals(ROWS),
                        NULL,
                        clusters};
        for (size_t i = 0; i < ROWS; i++) {
            self.y[i] = (double)(i % 2);
            self.x[i * COLUMNS] = self.x[i * COLUMNS] / 10 + (i % 2 ? 4 : -4);
            self.weights[i] = 1;
        }
        self.data = dataset_of(mlc_matrix_f64(self.x, ROWS, COLUMNS), mlc_vector_f64(self.y, ROWS));
        const mlc_array weights = mlc_vector_f64(self.weights, ROWS);
        ok(mlc_dataset_set_weights(self.data, &weights, &fault));
        check(self);
    }
}

static void learn_and_clone(subject self) {
    mlc_model *unfitted = clone_of(self.model);
    ok(mlc_model_fit(self.model, self.data, self.data, &fault));
    double *answers = predictions_of(self.model, self.data, ROWS, 1);
    for (size_t i = ROWS; self.clusters && i-- > 0;) /* either may be cluster 0 */
        answers[i] = answers[i] != answers[0];
    all_near(answers, self.y, ROWS, 0.3);
    near(mlc_model_report_number(self.model, "validation_loss"), loss_of(self.model, self.data),
         1e-12);

    mlc_model *clone = clone_of(self.model);
    assert_int_equal(mlc_model_stop(clone), mlc_model_stop(self.model));
    assert_int_equal(mlc_model_history(clone, "loss", NULL),
                     mlc_model_history(self.model, "loss", NULL));
    all_near(predictions_of(clone, self.data, ROWS, 1),
             predictions_of(self.model, self.data, ROWS, 1), ROWS, 0);
    ok(mlc_model_fit(clone, self.data, self.data, &fault));
    ok(mlc_model_fit(unfitted, self.data, self.data, &fault));
    assert_true(same_bits(clone, self.model) && same_bits(unfitted, self.model));
}

TEST(each_kind_learns_clones_and_fits_afresh) {
    for_each_kind(learn_and_clone);
}

static void spoil(subject self, double *place, double value, const char *words) {
    const mlc_model *before = clone_of(self.model);
    const double kept = *place;
    *place = value;
    fails(mlc_model_fit(self.model, self.data, NULL, &fault), MLC_ERROR_DATA, words);
    *place = kept;
    assert_true(same_bits(self.model, before));
    assert_int_equal(mlc_model_stop(self.model), mlc_model_stop(before));
}

static void refuse_bad_values(subject self) {
    ok(mlc_model_fit(self.model, self.data, NULL, &fault));
    spoil(self, &self.x[17 * COLUMNS + 2], NAN, "x is nan at row 17, column 2");
    spoil(self, &self.x[39 * COLUMNS], -INFINITY, "x is -inf at row 39, column 0");
    if (!self.clusters)
        spoil(self, &self.y[5], INFINITY, "y is inf at row 5");
    spoil(self, &self.weights[6], -1, "weight of row 6");
    spoil(self, &self.weights[7], NAN, "weight of row 7");

    const mlc_array output = mlc_vector_f64(normals(ROWS), ROWS);
    self.x[4] = NAN;
    fails(mlc_model_predict(self.model, self.data, &output, &fault), MLC_ERROR_DATA,
          "row 1, column 1");
    memset(self.weights, 0, ROWS * sizeof(double));
    fails(mlc_model_fit(self.model, self.data, NULL, &fault), MLC_ERROR_DATA,
          "every row has weight 0");
}

TEST(each_kind_names_a_bad_value_and_stays_as_it_was) {
    for_each_kind(refuse_bad_values);
}

static void refuse_misuse(subject self) {
    const mlc_array output = mlc_vector_f64(normals(ROWS), ROWS),
                    shorter = mlc_vector_f64(output.data, ROWS - 1);
    const mlc_dataset *narrow =
        dataset_of(mlc_matrix_f64(self.x, ROWS, 2), mlc_vector_f64(self.y, ROWS));
    const mlc_dataset *bare = dataset_of(mlc_matrix_f64(self.x, ROWS, COLUMNS), (mlc_array){0});
    double loss;
    fails(mlc_model_predict(self.model, self.data, &output, &fault), MLC_ERROR_STATE,
          "no weights yet");
    fails(mlc_model_get_tensor(self.model, "weights", &output, &fault), MLC_ERROR_STATE,
          "no weights yet");
    fails(mlc_model_fit(self.model, NULL, NULL, &fault), MLC_ERROR_ARGUMENT, "dataset is NULL");
    if (!self.clusters)
        fails(mlc_model_fit(self.model, bare, NULL, &fault), MLC_ERROR_ARGUMENT, "no targets");
    fails(mlc_model_fit(self.model, self.data, narrow, &fault), MLC_ERROR_ARGUMENT,
          "validation: x has 2 values");
    assert_int_equal(mlc_model_tensor_count(self.model), 0);

    ok(mlc_model_fit(self.model, self.data, NULL, NULL));
    fails(mlc_model_predict(self.model, narrow, &output, &fault), MLC_ERROR_ARGUMENT,
          "the model takes 3");
    fails(mlc_model_predict(self.model, bare, &shorter, &fault), MLC_ERROR_ARGUMENT,
          "expected [40, 1]");
    fails(mlc_model_predict(self.model, bare, NULL, &fault), MLC_ERROR_ARGUMENT, "output is NULL");
    if (!self.clusters)
        fails(mlc_model_loss(self.model, bare, &loss, &fault), MLC_ERROR_ARGUMENT, "no targets");
    fails(mlc_model_add(self.model, "standardize", "", &fault), MLC_ERROR_STATE, "has weights");
    fails(mlc_model_predict(self.model, stream_of(self.data, 7), &output, &fault),
          MLC_ERROR_ARGUMENT, "a stream cannot be predicted");
    for (int64_t i = 0; i < mlc_model_tensor_count(self.model); i++) {
        const char *name;
        mlc_array layout;
        ok(mlc_model_tensor_info(self.model, i, &name, &layout, &fault));
        fails(mlc_model_get_tensor(self.model, "nothing", &output, &fault), MLC_ERROR_ARGUMENT,
              name);
        fails(mlc_model_set_tensor(self.model, name, &output, &fault), MLC_ERROR_ARGUMENT,
              "shape [40]");
        mlc_array infinite = mlc_array_of(&(double){INFINITY}, MLC_F64, layout.rank, layout.shape);
        memset(infinite.strides, 0, sizeof infinite.strides);
        assert_int_not_equal(mlc_model_set_tensor(self.model, name, &infinite, &fault), MLC_OK);
        assert_true(strstr(fault.message, "cannot hold inf") ||
                    strstr(fault.message, "cannot be set"));
    }
}

TEST(each_kind_refuses_misuse) {
    for_each_kind(refuse_misuse);
}

static void average_row_losses(subject self) {
    double *losses = zeros(ROWS, sizeof *losses), sum = 0, total = 0;
    const mlc_array output = mlc_vector_f64(losses, ROWS);
    ok(mlc_model_fit(self.model, self.data, NULL, &fault));
    /* Row 3 moves far away, to the other class's side. */
    self.x[3 * COLUMNS] = -12;
    for (size_t i = 0; i < ROWS; i++)
        total += self.weights[i] = (double)(i % 3);
    ok(mlc_model_row_losses(self.model, self.data, &output, &fault));
    for (size_t i = 0; i < ROWS; i++) {
        assert_true(losses[i] >= 0 && (i == 3 || losses[i] < losses[3]));
        sum += self.weights[i] * losses[i];
    }
    near(sum / total, loss_of(self.model, self.data), 1e-6 * sum / total);
}

TEST(each_kind_gives_row_losses_that_flag_an_anomaly_and_average_to_its_loss) {
    for_each_kind(average_row_losses);
}

static void refuse_one_class(subject self) {
    ok(mlc_model_fit(self.model, self.data, NULL, &fault));
    if (self.clusters || !mlc_model_classes(self.model, NULL))
        return;
    int64_t labels[ROWS], answers[ROWS];
    const mlc_dataset *data =
        dataset_of(mlc_matrix_f64(self.x, ROWS, COLUMNS), mlc_vector_i64(labels, ROWS));
    for (size_t i = 0; i < ROWS; i++)
        labels[i] = 4;
    fails(mlc_model_fit(self.model, data, NULL, &fault), MLC_ERROR_DATA, "only one class, 4");

    const int64_t odd[] = {7, -1, (INT64_C(1) << 40) + 1};
    for (size_t i = 0; i < ROWS; i++) {
        labels[i] = odd[i % 3];
        for (size_t j = 0; j < COLUMNS; j++)
            self.x[i * COLUMNS + j] = normal() / 10 + (i % 3 == j ? 4 : 0);
    }
    const mlc_array output = mlc_vector_i64(answers, ROWS);
    ok(mlc_model_fit(self.model, data, NULL, &fault));
    ok(mlc_model_predict(self.model, data, &output, &fault));
    assert_memory_equal(answers, labels, sizeof labels);
}

TEST(each_classifier_refuses_one_class_and_keeps_any_labels) {
    for_each_kind(refuse_one_class);
}

/* The normal equation meets the bad value only once the new learner is on trial. */
TEST(a_failed_fit_keeps_the_gradient_that_waits) {
    double *x = normals(ROWS), result = 0, gradient = 0;
    const mlc_dataset *data =
        dataset_of(mlc_vector_f64(x, ROWS), mlc_vector_f64(normals(ROWS), ROWS));
    mlc_model *model = fitted_to(data, "linear", "", "");
    const mlc_array row = mlc_vector_f64(&(double){3}, 1), output = mlc_vector_f64(&result, 1);
    const mlc_array slope = mlc_vector_f64(&(double){2}, 1), got = mlc_vector_f64(&gradient, 1);
    ok(mlc_model_forward(model, &row, 0, &output, &fault));
    ok(mlc_model_backward(model, &slope, NULL, &fault));
    x[5] = NAN;
    fails(mlc_model_fit(model, data, NULL, &fault), MLC_ERROR_DATA, "row 5");
    ok(mlc_model_get_gradient(model, "weights", &got, &fault));
    near(gradient, 6, 0);
}

TEST(a_null_model_is_refused_by_every_verb) {
    mlc_model *none;
    char *text;
    const mlc_array one = mlc_vector_f64(normals(1), 1);
    const mlc_dataset *data = dataset_of(one, one);
    const mlc_status results[] = {
        mlc_model_new(NULL, "linear", "", NULL),
        mlc_model_new(&none, NULL, "", NULL),
        mlc_model_clone(&none, NULL, NULL),
        mlc_model_set(NULL, "", NULL),
        mlc_model_set_number(NULL, "l2", 1, NULL),
        mlc_model_add(NULL, "dense", "", NULL),
        mlc_model_build(NULL, 1, one.shape, NULL),
        mlc_model_set_callback(NULL, NULL, NULL, NULL),
        mlc_model_fit(NULL, data, NULL, NULL),
        mlc_model_partial_fit(NULL, data, NULL),
        mlc_model_predict(NULL, data, &one, NULL),
        mlc_model_predict_proba(NULL, data, &one, NULL),
        mlc_model_predict_scores(NULL, data, &one, NULL),
        mlc_model_row_losses(NULL, data, &one, NULL),
        mlc_model_build_for(NULL, data, NULL),
        mlc_model_coefficients(NULL, &one, &one, NULL),
        mlc_model_standard_errors(NULL, &one, &one, NULL),
        mlc_model_calibrate(NULL, data, NULL),
        mlc_model_predict_interval(NULL, data, 0.9, &one, &one, NULL),
        mlc_model_loss(NULL, data, one.data, NULL),
        mlc_model_tensor_info(NULL, 0, NULL, NULL, NULL),
        mlc_model_get_tensor(NULL, "", &one, NULL),
        mlc_model_set_tensor(NULL, "", &one, NULL),
        mlc_model_report_json(NULL, &text, NULL),
        mlc_model_forward(NULL, &one, 0, &one, NULL),
        mlc_model_backward(NULL, &one, NULL, NULL),
        mlc_model_get_gradient(NULL, "", &one, NULL),
        mlc_model_step(NULL, NULL),
        mlc_model_clear_gradients(NULL, NULL),
    };
    for (size_t i = 0; i < COUNT(results); i++)
        assert_int_equal(results[i], MLC_ERROR_ARGUMENT);
    assert_int_equal(mlc_model_outputs(NULL) + mlc_model_classes(NULL, NULL) +
                         mlc_model_tensor_count(NULL) + mlc_model_history(NULL, "loss", NULL) +
                         mlc_model_stop(NULL),
                     0);
    mlc_model_free(NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(each_kind_learns_clones_and_fits_afresh),
        TIDY(each_kind_names_a_bad_value_and_stays_as_it_was),
        TIDY(each_kind_refuses_misuse),
        TIDY(each_kind_gives_row_losses_that_flag_an_anomaly_and_average_to_its_loss),
        TIDY(each_classifier_refuses_one_class_and_keeps_any_labels),
        TIDY(a_failed_fit_keeps_the_gradient_that_waits),
        TIDY(a_null_model_is_refused_by_every_verb),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
