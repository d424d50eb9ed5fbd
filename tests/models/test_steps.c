/* Targets and predictions for each step or pixel. */
#include "support.h"

enum { ROWS = 24, STEPS = 7, FEATURES = 3, MOST = ROWS * STEPS };

/* A pool of one step changes nothing, but makes the dense layers work on each step. They must then
 * agree with the same layers on flat rows, one for each real step. */
#define DENSE "dense units=5 activation=tanh; dense"
#define BY_STEP "max_pool size=1; " DENSE
#define SEQUENCE "dense units=4; lstm units=5 output=all bidirectional=true; dense"
#define ONE_STEP "precision=float64 optimizer=sgd learning_rate=1 batch_size=all epochs=1 "

typedef struct {
    double *x, *y, *weights;
    int64_t *lengths;
    size_t width, count;        /* of a step's target, and of the real steps */
    mlc_dataset *padded, *flat; /* a flat row weighs its sequence's weight over its length */
} sample;

static mlc_array cube(const void *data, mlc_type type, int64_t rows, size_t width) {
    return mlc_array_of(data, type, 3, (int64_t[]){rows, STEPS, (int64_t)width});
}

static mlc_dataset *with_lengths(mlc_dataset *data, const int64_t *lengths) {
    const mlc_array array = mlc_vector_i64(lengths, ROWS);
    ok(mlc_dataset_set_lengths(data, &array, &fault));
    return data;
}

static bool is_real(const sample *data, size_t step) {
    return (int64_t)(step % STEPS) < data->lengths[step / STEPS];
}

/* values[ROWS][STEPS][width], without the padding. */
static double *real_steps(const sample *data, const double *values, size_t width) {
    double *kept = zeros(MOST * width, sizeof *kept), *end = kept;
    for (size_t i = 0; i < MOST * width; i++)
        if (is_real(data, i / width))
            *end++ = values[i];
    return kept;
}

/* The weight of each real step's row, which with `shared` is divided among its steps. */
static double *step_weights(const sample *data, bool shared) {
    double *weights = zeros(MOST, sizeof *weights);
    for (size_t i = 0; i < MOST; i++) {
        const size_t row = i / STEPS;
        weights[i] = data->weights[row] / (shared ? (double)data->lengths[row] : 1);
    }
    return real_steps(data, weights, 1);
}

/* The labels are 10, 20 and so on; without `classes` there are quantities. Padding holds NaN. */
static sample sample_of(size_t width, size_t classes) {
    seed_random(width + classes);
    sample data = {normals((size_t)MOST * FEATURES), normals(MOST * width), normals(ROWS),
                   zeros(ROWS, sizeof(int64_t)), .width = width};
    for (size_t i = 0; i < ROWS; i++) {
        data.lengths[i] = (int64_t)between(1, STEPS);
        data.weights[i] = (double)between(1, 3);
    }
    for (size_t i = 0; i < MOST; i++) {
        for (size_t j = 0; j < width; j++)
            data.y[i * width + j] = !is_real(&data, i) ? NAN
                                    : classes          ? (double)(10 + data.count % classes * 10)
                                                       : 100 + 50 * data.y[i * width + j];
        data.count += is_real(&data, i);
    }
    data.padded =
        dataset_of(cube(data.x, MLC_F64, ROWS, FEATURES), cube(data.y, MLC_F64, ROWS, width));
    with_lengths(with_weights(data.padded, data.weights), data.lengths);
    data.flat = dataset_of(
        mlc_matrix_f64(real_steps(&data, data.x, FEATURES), (int64_t)data.count, FEATURES),
        mlc_matrix_f64(real_steps(&data, data.y, width), (int64_t)data.count, (int64_t)width));
    with_weights(data.flat, step_weights(&data, true));
    return data;
}

static const char *const tensors[] = {"dense1.weights", "dense1.bias", "dense2.weights",
                                      "dense2.bias"};

/* Two new models with the same weights. */
static void build_twins(mlc_model **by_step, mlc_model **flat, const sample *data,
                        const char *options) {
    *by_step = model_of("network", options, BY_STEP);
    *flat = model_of("network", options, DENSE);
    ok(mlc_model_build_for(*by_step, data->padded, &fault));
    ok(mlc_model_build_for(*flat, data->flat, &fault));
    for (size_t t = 0; t < COUNT(tensors); t++)
        set_tensor(*flat, tensors[t], tensor_of(*by_step, tensors[t]));
}

static void check_same_weights(const mlc_model *got, const mlc_model *wanted) {
    size_t count;
    const double *values = tensors_of(wanted, &count);
    all_near(tensors_of(got, &count), values, count, 1e-11);
}

TEST(a_step_of_descent_is_that_of_the_unrolled_rows) {
    static const struct {
        size_t width, classes;
        const char *options;
    } cases[] = {{1, 0, ONE_STEP "loss=mae"},
                 {3, 0, ONE_STEP "loss=huber"},
                 {1, 2, ONE_STEP "loss=binary_cross_entropy"},
                 {1, 3, ONE_STEP "loss=cross_entropy class_weight=10:4,30:0.5"},
                 {1, 5, ONE_STEP "loss=cross_entropy threads=2"},
                 {1, 37, ONE_STEP "loss=cross_entropy"}};
    for (size_t c = 0; c < COUNT(cases); c++) {
        const sample data = sample_of(cases[c].width, cases[c].classes);
        mlc_model *by_step, *flat, *streamed;
        build_twins(&by_step, &flat, &data, cases[c].options);
        streamed = clone_of(by_step);
        near(loss_of(by_step, data.padded), loss_of(flat, data.flat), 1e-11);
        near(loss_of(by_step, stream_of(data.padded, 5)), loss_of(flat, data.flat), 1e-11);
        ok(mlc_model_partial_fit(by_step, data.padded, &fault));
        ok(mlc_model_partial_fit(streamed, stream_of(data.padded, 5), &fault));
        ok(mlc_model_partial_fit(flat, data.flat, &fault));
        check_same_weights(by_step, flat);
        check_same_weights(streamed, flat);
    }
}

TEST(balanced_classes_weigh_the_same_in_the_loss) {
    const sample data = sample_of(1, 4);
    const char *options = ONE_STEP "loss=cross_entropy class_weight=balanced init=zeros";
    const mlc_model *model = fitted_to(data.padded, "network", options, BY_STEP);
    all_near(tensor_of(model, "dense2.bias"), zeros(4, sizeof(double)), 4, 1e-15);
}

/* One-hot rows take another path than labels of many classes. */
TEST(many_labels_are_measured_as_one_hot_rows_are) {
    enum { CLASSES = 45 };
    const sample data = sample_of(1, CLASSES);
    double *hot = zeros((size_t)MOST * CLASSES, sizeof *hot);
    for (size_t i = 0; i < MOST; i++)
        if (is_real(&data, i))
            hot[i * CLASSES + (size_t)data.y[i] / 10 - 1] = 1;
    mlc_dataset *spread =
        dataset_of(cube(data.x, MLC_F64, ROWS, FEATURES), cube(hot, MLC_F64, ROWS, CLASSES));
    with_lengths(with_weights(spread, data.weights), data.lengths);
    const char *options = ONE_STEP "loss=cross_entropy";
    const mlc_model *labelled = fitted_to(data.padded, "network", options, BY_STEP);
    const mlc_model *one_hot = fitted_to(spread, "network", options, BY_STEP);
    check_same_weights(labelled, one_hot);
    near(loss_of(labelled, data.padded), loss_of(one_hot, spread), 1e-13);
}

TEST(a_fit_descends_the_central_differences_of_its_loss) {
    const sample data = sample_of(1, 33);
    mlc_model *model = model_of("network", ONE_STEP "loss=cross_entropy", SEQUENCE);
    ok(mlc_model_build_for(model, data.padded, &fault));
    mlc_model *moved = clone_of(model);
    ok(mlc_model_partial_fit(moved, data.padded, &fault));
    double *weights = tensor_of(model, "dense1.weights");
    const double *after = tensor_of(moved, "dense1.weights");
    for (size_t i = 0; i < 12; i++) {
        const double before = weights[i];
        double slope = 0;
        for (int side = -1; side <= 1; side += 2) {
            weights[i] = before + side * 1e-5;
            set_tensor(model, "dense1.weights", weights);
            slope += side * loss_of(model, data.padded) / 2e-5;
        }
        weights[i] = before;
        near(before - after[i], slope, 1e-8);
    }
}

TEST(padding_changes_no_bit) {
    for (size_t classes = 0; classes <= 3; classes += 3) {
        const sample data = sample_of(1, classes);
        char options[99];
        snprintf(options, sizeof options, "loss=%s epochs=3 batch_size=5 validation_fraction=0.25",
                 classes ? "cross_entropy" : "mse");
        const mlc_model *first =
            fitted_to(data.padded, "network", options, "standardize; " SEQUENCE);
        for (size_t i = 0; i < MOST; i++)
            if (!is_real(&data, i))
                data.y[i] = 77, data.x[i * FEATURES] = INFINITY;
        assert_true(
            same_bits(first, fitted_to(data.padded, "network", options, "standardize; " SEQUENCE)));
    }
}

typedef mlc_status (*verb)(const mlc_model *, const mlc_dataset *, const mlc_array *, mlc_error *);

static void check_prediction(verb ask, const mlc_model *by_step, const mlc_model *flat,
                             const sample *data, size_t width) {
    double *got = normals(MOST * width), *turned = normals(MOST * width),
           *wanted = normals(MOST * width);
    const mlc_array rows = mlc_matrix_f64(wanted, (int64_t)data->count, (int64_t)width);
    const mlc_array steps = cube(got, MLC_F64, ROWS, width);
    const mlc_array column_major = {
        turned, MLC_F64, 3, {ROWS, STEPS, (int64_t)width}, {1, ROWS, MOST}};
    ok(ask(flat, data->flat, &rows, &fault));
    ok(ask(by_step, data->padded, &steps, &fault));
    ok(ask(by_step, data->padded, &column_major, &fault));
    all_near(real_steps(data, got, width), wanted, data->count * width, 1e-13);
    for (size_t i = 0; i < MOST; i++)
        for (size_t j = 0; j < width; j++) {
            assert_true(is_real(data, i) || got[i * width + j] == 0);
            assert_true(got[i * width + j] == turned[i / STEPS + i % STEPS * ROWS + j * MOST]);
        }
}

TEST(predictions_and_metrics_are_those_of_the_real_steps) {
    static const char *const of_labels[] = {"accuracy", "f1 average=macro", "log_loss", "roc_auc"};
    static const char *const of_values[] = {"r2", "mse", "mae", "rmse"};
    static const char *const options[] = {"precision=float64",
                                          "precision=float64 loss=binary_cross_entropy",
                                          "precision=float64 loss=cross_entropy"};
    for (size_t c = 0; c < COUNT(options); c++) {
        const size_t classes = c ? c + 1 : 0, outputs = c == 1 ? 1 : 3;
        const sample data = sample_of(classes ? 1 : outputs, classes);
        mlc_model *by_step, *flat;
        build_twins(&by_step, &flat, &data, options[c]);
        check_prediction(mlc_model_predict, by_step, flat, &data, data.width);
        check_prediction(mlc_model_predict_scores, by_step, flat, &data, outputs);
        if (classes)
            check_prediction(mlc_model_predict_proba, by_step, flat, &data, classes);
        with_weights(data.flat, step_weights(&data, false));
        for (size_t m = 0; m < COUNT(of_labels); m++) {
            double got, wanted;
            const char *metric = (classes ? of_labels : of_values)[m];
            ok(mlc_model_score(by_step, data.padded, metric, &got, &fault));
            ok(mlc_model_score(flat, data.flat, metric, &wanted, &fault));
            near(got, wanted, 1e-9);
        }
    }
}

TEST(a_rows_loss_is_the_mean_over_its_steps) {
    const sample data = sample_of(1, 4);
    mlc_model *by_step, *flat;
    build_twins(&by_step, &flat, &data, "precision=float64 loss=cross_entropy");
    double got[ROWS] = {0}, each[MOST] = {0};
    const mlc_array rows = mlc_vector_f64(got, ROWS),
                    steps = mlc_vector_f64(each, (int64_t)data.count);
    ok(mlc_model_row_losses(by_step, data.padded, &rows, &fault));
    ok(mlc_model_row_losses(flat, data.flat, &steps, &fault));
    for (size_t i = 0, k = 0; i < ROWS; i++) {
        double sum = 0;
        for (int64_t t = 0; t < data.lengths[i]; t++)
            sum += each[k++];
        near(got[i], sum / (double)data.lengths[i], 1e-13);
    }
    near(loss_of(by_step, subset_of(data.padded, (int64_t[]){9, 2, 9}, 3)),
         (2 * data.weights[9] * got[9] + data.weights[2] * got[2]) /
             (2 * data.weights[9] + data.weights[2]),
         1e-13);
}

TEST(targets_are_scaled_by_output_and_survive_files_and_predictors) {
    const sample data = sample_of(2, 0);
    const mlc_model *model =
        fitted_to(data.padded, "network", "precision=float64 epochs=2", "standardize; " BY_STEP);
    const double *y = real_steps(&data, data.y, 2), *weights = step_weights(&data, false);
    double sums[2] = {0}, total = 0;
    for (size_t i = 0; i < data.count; total += weights[i++])
        for (size_t j = 0; j < 2; j++)
            sums[j] += weights[i] * y[2 * i + j];
    all_near(tensor_of(model, "targets.mean"), ((double[]){sums[0] / total, sums[1] / total}), 2,
             1e-13);

    const mlc_array x = cube(data.x, MLC_F64, ROWS, FEATURES);
    const double *wanted =
        predictions_of(model, dataset_of(x, (mlc_array){0}), ROWS, (size_t)STEPS * 2);
    near(wanted[0], 100, 99);
    void *bytes;
    int64_t size;
    mlc_model *loaded;
    mlc_predictor *predictor;
    ok(mlc_model_save_memory(model, 0, &bytes, &size, &fault));
    ok(mlc_model_load_memory(&loaded, bytes, size, &fault));
    mlc_free(bytes);
    ok(mlc_predictor_new(&predictor, kept_model(loaded), &fault));
    assert_int_equal(mlc_predictor_positions(predictor, (int64_t)STEPS * FEATURES), STEPS);
    for (int64_t rows = 1; rows <= ROWS; rows += ROWS - 1) {
        const mlc_array some = cube(data.x, MLC_F64, rows, FEATURES);
        const mlc_array output = cube(normals((size_t)MOST * 2), MLC_F64, rows, 2);
        ok(mlc_predictor_predict(predictor, &some, &output, &fault));
        all_near(output.data, wanted, (size_t)rows * STEPS * 2, 1e-12);
    }
    mlc_predictor_free(predictor);
}

TEST(an_autoencoder_learns_its_real_steps) {
    const sample data = sample_of(FEATURES, 0);
    const mlc_model *model =
        fitted_to(data.padded, "network", "precision=float64 autoencoder=true epochs=2", BY_STEP);
    const double *got = real_steps(
        &data, predictions_of(model, data.padded, ROWS, (size_t)STEPS * FEATURES), FEATURES);
    const double *x = real_steps(&data, data.x, FEATURES), *weights = step_weights(&data, true);
    double sum = 0, total = 0;
    for (size_t i = 0; i < data.count * FEATURES; total += weights[i++ / FEATURES])
        sum += weights[i / FEATURES] * pow(got[i] - x[i], 2);
    near(loss_of(model, data.padded), sum / total, 1e-13);

    for (size_t i = 0; i < (size_t)MOST * FEATURES; i++)
        data.x[i] = 1000 + data.x[i];
    model = fitted_to(data.padded, "network", "autoencoder=true epochs=2", "standardize; " BY_STEP);
    near(predictions_of(model, data.padded, ROWS, (size_t)STEPS * FEATURES)[0], 1000, 5);
    fails(mlc_model_fit(model_of("network", "autoencoder=true", "max_pool size=1 stride=2; dense"),
                        data.padded, NULL, &fault),
          MLC_ERROR_OPTION, "must keep the input's [7, 3]");
    fails(mlc_model_fit(model_of("network", "autoencoder=true", "global_max_pool; dense"),
                        data.padded, NULL, &fault),
          MLC_ERROR_ARGUMENT, "would learn the padding");
}

TEST(integers_are_labels_of_pixels_too) {
    seed_random(1);
    const double *x = normals((size_t)ROWS * 4 * 5);
    uint8_t y[ROWS * 4 * 5];
    for (size_t i = 0; i < COUNT(y); i++)
        y[i] = x[i] > 0 ? 9 : 4;
    const int64_t shape[] = {ROWS, 4, 5, 1};
    const mlc_dataset *data =
        dataset_of(mlc_array_of(x, MLC_F64, 4, shape), mlc_array_of(y, MLC_U8, 3, shape));
    const mlc_model *model =
        fitted_to(data, "network", "learning_rate=0.1 epochs=60", "conv2d filters=1 size=1");
    const double *labels = predictions_of(model, data, ROWS, 20);
    for (size_t i = 0; i < COUNT(y); i++)
        assert_true(labels[i] == y[i] || fabs(x[i]) < 0.2);
    char *json;
    ok(mlc_model_description_json(model, &json, &fault));
    assert_non_null(strstr(json, "\"output_grid\": [\n    4,\n    5\n  ]"));
    mlc_free(json);
}

TEST(a_layer_that_shortens_rows_shortens_their_targets) {
    const sample data = sample_of(1, 0);
    double y[ROWS][STEPS / 2];
    for (size_t i = 0; i < ROWS; i++) {
        data.lengths[i] = (int64_t)between(2, STEPS);
        for (int64_t t = 0; t < STEPS / 2; t++)
            y[i][t] = t < data.lengths[i] / 2 ? 3 : NAN;
    }
    const mlc_dataset *halved = with_lengths(
        dataset_of(cube(data.x, MLC_F64, ROWS, FEATURES), mlc_matrix_f64(*y, ROWS, STEPS / 2)),
        data.lengths);
    mlc_model *model = model_of("network", "init=zeros", "max_pool; dense");
    ok(mlc_model_build_for(model, halved, &fault));
    near(loss_of(model, halved), 9, 1e-5);
    fails(mlc_model_fit(model, data.padded, NULL, &fault), MLC_ERROR_ARGUMENT, "use padding=same");
}

TEST(cross_validation_scores_the_steps_of_whole_rows) {
    const sample data = sample_of(1, 3);
    const char *options = "loss=cross_entropy epochs=2";
    mlc_study *study;
    ok(mlc_model_cross_validate(&study, model_of("network", options, BY_STEP), data.padded,
                                "folds=3 keep_models=true", &fault));
    mlc_dataset *train, *held;
    ok(mlc_dataset_fold(&train, &held, data.padded, 0, "folds=3", &fault));
    double wanted;
    ok(mlc_model_score(fitted_to(kept_dataset(train), "network", options, BY_STEP),
                       kept_dataset(held), NULL, &wanted, &fault));
    const double *scores;
    assert_int_equal(mlc_study_values(study, "scores", &scores), 3);
    near(scores[0], wanted, 1e-12);
    const mlc_array output = cube(data.x, MLC_F64, ROWS, 1);
    fails(mlc_study_predict(study, data.padded, &output, &fault), MLC_ERROR_STATE,
          "one prediction a row");
    mlc_study_free(study);
}

static mlc_status fit(const char *options, const char *steps, const mlc_dataset *data) {
    return mlc_model_fit(model_of("network", options, steps), data, NULL, &fault);
}

TEST(errors_name_the_place_and_the_remedy) {
    const sample data = sample_of(1, 3);
    const mlc_array x = cube(data.x, MLC_F64, ROWS, FEATURES);
    int32_t labels[MOST];
    for (int32_t i = 0; i < MOST; i++)
        labels[i] = i % 3;
    fails(fit("", BY_STEP, dataset_of(x, mlc_vector_i32(labels, ROWS))), MLC_ERROR_ARGUMENT,
          "needs y to begin [rows, 7]; for one answer a row, put global_max_pool");
    const mlc_dataset *tagged = dataset_of(x, mlc_matrix_i32(labels, ROWS, STEPS));
    fails(fit("", "global_max_pool; dense", tagged), MLC_ERROR_OPTION, "use output=all");
    fails(fit("loss=cross_entropy", "global_max_pool; dense", tagged), MLC_ERROR_DATA,
          "use output=all");
    fails(fit("loss=mse", "global_max_pool; dense units=1", tagged), MLC_ERROR_ARGUMENT,
          "use output=all");
    fails(fit("", BY_STEP " units=2", data.padded), MLC_ERROR_ARGUMENT, "1 values at each step");

    mlc_model *model = fitted_to(data.padded, "network", "epochs=1", BY_STEP);
    double number;
    fails(mlc_model_calibrate(model, data.padded, &fault), MLC_ERROR_STATE, "one prediction a row");
    fails(mlc_model_bias_variance(model, data.padded, data.padded, NULL, &number, &number, &number,
                                  &fault),
          MLC_ERROR_STATE, "one prediction a row");
    const mlc_array flat = mlc_vector_f64(data.x, ROWS);
    fails(mlc_model_predict(model, data.padded, &flat, &fault), MLC_ERROR_ARGUMENT,
          "expected [24, 7]");

    data.lengths[0] = 0;
    fails(fit("loss=cross_entropy", BY_STEP, data.padded), MLC_ERROR_DATA, "row 0 has length 0");
    data.lengths[0] = 1;
    data.lengths[5] = 2;
    data.y[5 * STEPS + 1] = NAN;
    fails(fit("", BY_STEP, data.padded), MLC_ERROR_DATA, "y is nan at row 5, step 1");
    fails(fit("loss=cross_entropy", BY_STEP, data.padded), MLC_ERROR_DATA, "at row 5, step 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_step_of_descent_is_that_of_the_unrolled_rows),
        TIDY(balanced_classes_weigh_the_same_in_the_loss),
        TIDY(many_labels_are_measured_as_one_hot_rows_are),
        TIDY(a_fit_descends_the_central_differences_of_its_loss),
        TIDY(padding_changes_no_bit),
        TIDY(predictions_and_metrics_are_those_of_the_real_steps),
        TIDY(a_rows_loss_is_the_mean_over_its_steps),
        TIDY(targets_are_scaled_by_output_and_survive_files_and_predictors),
        TIDY(an_autoencoder_learns_its_real_steps),
        TIDY(integers_are_labels_of_pixels_too),
        TIDY(a_layer_that_shortens_rows_shortens_their_targets),
        TIDY(cross_validation_scores_the_steps_of_whole_rows),
        TIDY(errors_name_the_place_and_the_remedy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
