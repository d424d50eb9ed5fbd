/* What survives saving and loading. It walks the lists of kinds, layers, transforms, losses and
 * rules, so that each new entry is covered. */
#include "files.h"
#include "layers/specimens.h"
#include "models/kind.h"

#include <locale.h>

static void same_text(mlc_status (*write)(const mlc_model *, char **, mlc_error *),
                      const mlc_model *a, const mlc_model *b) {
    char *first, *second;
    ok(write(a, &first, &fault));
    ok(write(b, &second, &fault));
    assert_string_equal(first, second);
    mlc_free(first);
    mlc_free(second);
}

/* Checks the loaded model against the original, and returns it. */
static mlc_model *reloaded_for(const mlc_dataset *rows, const mlc_model *model,
                               bool is_checkpoint) {
    const image file = image_of(model, is_checkpoint);
    mlc_model *loaded = model_in(file);
    assert_true(same_bytes(image_of(loaded, is_checkpoint), file));
    same_text(mlc_model_description_json, loaded, model);
    same_text(mlc_model_report_json, loaded, model);
    if (mlc_model_outputs(model)) {
        assert_true(same_bits(loaded, model));
        all_near(scores_of(loaded, rows), scores_of(model, rows),
                 ROWS * (size_t)mlc_model_outputs(model), 0);
    }
    return loaded;
}

static mlc_model *reloaded(const mlc_model *model, bool is_checkpoint) {
    return reloaded_for(plain_rows(), model, is_checkpoint);
}

/* One model goes on in memory, and the other through a file before each partial fit. */
static void check_resuming_on(const mlc_dataset *rows, mlc_model *model, bool is_checkpoint,
                              int fits) {
    mlc_model *resumed = model;
    for (int i = 0; i < fits; i++) {
        const mlc_dataset *some = range_of(rows, (size_t)i, ROWS - 10);
        resumed = reloaded_for(rows, resumed, is_checkpoint);
        ok(mlc_model_partial_fit(resumed, some, &fault));
        ok(mlc_model_partial_fit(model, some, &fault));
        assert_true(same_bits(resumed, model));
    }
    assert_true(same_bytes(image_of(resumed, true), image_of(model, true)));
}

static void check_resuming(mlc_model *model, bool is_checkpoint, int fits) {
    check_resuming_on(plain_rows(), model, is_checkpoint, fits);
}

TEST(every_kind_survives_unfitted_built_fitted_and_resumed) {
    for (const mlc_component *const *entry = mlc_kinds; *entry; entry++)
        for (int wide = 0; wide < 2; wide++) {
            const mlc_kind *kind = (const mlc_kind *)*entry;
            mlc_model *model =
                model_of((*entry)->name, wide ? "precision=float64" : "precision=float32",
                         kind->takes_layers ? "standardize; dense units=3" : "standardize");
            if (!kind->method)
                ok(mlc_model_set(model, "optimizer=adam epochs=3", &fault));
            check_resuming(clone_of(model), true, 3);
            mlc_model *built = clone_of(model);
            ok(mlc_model_build(built, 1, &(int64_t){COLUMNS}, &fault));
            reloaded(built, false);
            ok(mlc_model_build_for(built, plain_rows(), &fault));
            check_resuming(built, true, 1);
            ok(mlc_model_fit(model, plain_rows(), NULL, &fault));
            check_resuming(model, !kind->method, 2); /* without a rule a plain file is enough */
        }
}

TEST(every_head_keeps_its_statistics_in_a_plain_file) {
    const char *const cases[][2] = {{"gaussian", "covariance=separate"},
                                    {"naive_bayes", "distribution=bernoulli threshold=1.1"},
                                    {"naive_bayes", "distribution=multinomial"},
                                    {"kmeans", "clusters=1"},
                                    {"kmeans", "clusters=19 precision=float32"}};
    for (size_t c = 0; c < COUNT(cases); c++)
        check_resuming(model_of(cases[c][0], cases[c][1], "polynomial degree=3"), false, 3);
}

static void check_layer_resuming(recipe how) {
    for (how.width = how.grid_rank ? 5 : 70; how.style < STYLES; how.style++) {
        const specimen network = with_head(specimen_of(how), 0);
        check_resuming_on(rows_for(&network, ROWS), model_of("network", "", network.steps), true,
                          3);
        if (!how.type->sees)
            break;
    }
}

TEST(every_layer_and_transform_survives) {
    char steps[256];
    for (recipe how = {0}; next_layer(&how);)
        check_layer_resuming(how);
    for (const mlc_component *const *type = mlc_transform_types(); *type; type++) {
        (void)sprintf(steps, "%s; min_max; dense", (*type)->name);
        check_resuming(model_of("network", "loss=mse", steps), true, 2);
    }
}

TEST(every_rule_and_loss_resumes_to_the_same_bits) {
    char options[128];
    for (const mlc_component *const *rule = mlc_rules(MLC_FLOAT64); *rule; rule++) {
        (void)sprintf(options, "optimizer=%s l2=0.1 warmup_steps=5 batch_size=7", (*rule)->name);
        check_resuming(model_of("network", options, "dense units=17; dropout; dense"), true, 3);
        check_resuming(model_of("linear", options, "standardize"), true, 3);
    }
    for (const mlc_component *const *loss = mlc_catalog_for(MLC_FLOAT64)->losses; *loss; loss++) {
        (void)sprintf(options, "loss=%s", (*loss)->name);
        mlc_model *model = model_of("network", options,
                                    ((const mlc_loss *)*loss)->meaning == MLC_SPELLING
                                        ? "conv1d filters=2 size=1; dense units=2"
                                        : "dense units=2");
        ok(mlc_model_build(model, 2, (int64_t[]){1, COLUMNS}, &fault));
        reloaded(model, false);
    }
}

TEST(five_partial_fits_a_checkpoint_and_five_more_are_ten) {
    const mlc_dataset *rows = plain_rows();
    mlc_model *whole = model_of("network", "optimizer=adam", "dense units=9; dropout; dense");
    mlc_model *parted = clone_of(whole);
    for (int i = 0; i < 10; i++) {
        parted = i == 5 ? model_in(image_of(parted, true)) : parted;
        ok(mlc_model_partial_fit(whole, rows, &fault));
        ok(mlc_model_partial_fit(parted, rows, &fault));
    }
    assert_true(same_bits(parted, whole));
}

/* Adam's first step moves every weight by the learning rate. */
TEST(after_a_plain_file_the_rule_starts_afresh_from_the_saved_weights) {
    const mlc_dataset *rows = plain_rows();
    mlc_model *model = model_in(image_of(
        fitted_to(rows, "network", "epochs=20 batch_size=all precision=float64", "dense"), false));
    const double *before = tensor_of(model, "dense1.weights");
    ok(mlc_model_partial_fit(model, rows, &fault));
    for (size_t i = 0; i < COLUMNS * 3; i++)
        near(fabs(tensor_of(model, "dense1.weights")[i] - before[i]), 0.001, 1e-7);
}

static void go_there_and_back(mlc_model *model, const mlc_array *x) {
    const mlc_array y = mlc_matrix_f64(zeros(8 * 2, sizeof(double)), 8, 2);
    ok(mlc_model_forward(model, x, true, &y, &fault));
    ok(mlc_model_backward(model, &y, NULL, &fault));
}

TEST(a_loop_of_ones_own_resumes_with_its_waiting_gradient) {
    mlc_model *model =
        model_of("network", "l2=1", "dense units=20; batch_norm; dropout; dense units=2");
    ok(mlc_model_build(model, 1, &(int64_t){COLUMNS}, &fault));
    mlc_model *resumed = clone_of(model);
    for (int i = 0; i < 6; i++) {
        const mlc_array x = mlc_matrix_f64(normals(8 * COLUMNS), 8, COLUMNS);
        go_there_and_back(model, &x);
        go_there_and_back(resumed, &x);
        fails(mlc_model_step(reloaded(resumed, false), &fault), MLC_ERROR_STATE, "no gradient");
        resumed = reloaded(resumed, true);
        if (i % 2) {
            ok(mlc_model_step(model, &fault));
            ok(mlc_model_step(resumed, &fault));
        }
    }
    assert_true(same_bits(resumed, model));
}

TEST(options_that_wait_for_the_next_fit_still_wait) {
    const char *const cases[][4] = {
        {"linear", "", "", "intercept=false precision=float32"},
        {"linear", "loss=huber delta=0.3", "", "loss=mse delta=default"},
        {"linear", "loss=quantile quantile=0.3", "", "quantile=0.7"},
        {"logistic", "intercept=false", "", "intercept=true"},
        {"gaussian", "", "", "covariance=separate"},
        {"naive_bayes", "distribution=bernoulli threshold=1", "", "threshold=2"},
        {"kmeans", "clusters=4", "", "clusters=2"},
        {"network", "epochs=2", "dense", "loss=mae optimizer=sgd"},
        {"network", "epochs=2 autoencoder=true", "standardize; dense", "autoencoder=false"}};
    const mlc_dataset *rows = plain_rows();
    for (size_t c = 0; c < COUNT(cases); c++) {
        mlc_model *model = fitted_to(rows, cases[c][0], cases[c][1], cases[c][2]);
        ok(mlc_model_set(model, cases[c][3], &fault));
        mlc_model *loaded = reloaded(clone_of(model), true);
        near(loss_of(loaded, rows), loss_of(model, rows), 0);
        ok(mlc_model_fit(model, rows, NULL, &fault));
        ok(mlc_model_fit(loaded, rows, NULL, &fault));
        assert_true(same_bits(loaded, model));
    }
}

TEST(given_weights_and_unlearnt_transforms_stay_so) {
    for (int given = 0; given < 2; given++) {
        mlc_model *model =
            model_of("network", "loss=mse", "standardize; batch_norm; dense units=1");
        ok(mlc_model_build(model, 1, &(int64_t){COLUMNS}, &fault));
        if (given)
            set_tensor(model, "batch_norm1.mean", normals(COLUMNS));
        check_resuming(model, true, 1);
    }
}

TEST(labels_and_names_come_back_exactly) {
    const int64_t labels[] = {7, -1, (INT64_C(1) << 40) + 1, INT64_MIN, INT64_MAX};
    const mlc_array x = mlc_matrix_f64((double[]){0, 10, 20, 30, 40}, 5, 1);
    mlc_dataset *rows = dataset_of(x, mlc_vector_i64(labels, 5));
    int64_t answers[5];
    const mlc_array output = mlc_vector_i64(answers, 5);
    ok(mlc_model_predict(model_in(image_of(fitted_to(rows, "naive_bayes", "", ""), false)), rows,
                         &output, &fault));
    assert_memory_equal(answers, labels, sizeof labels);

    const char *const names[] = {"\"checksum\":\"00000000\"", "größe\n\\", ""};
    rows = plain_rows();
    ok(mlc_dataset_set_column_names(rows, names, 3, &fault));
    ok(mlc_dataset_set_class_names(rows, names, 3, &fault));
    const mlc_model *model = reloaded(fitted_to(rows, "gaussian", "", ""), false);
    for (int64_t i = 0; i < 3; i++) {
        assert_string_equal(mlc_model_column_name(model, i), names[i]);
        assert_string_equal(mlc_model_class_name(model, i), names[i]);
    }
}

TEST(standard_errors_and_intervals_survive) {
    const mlc_dataset *rows = dataset_of(mlc_matrix_f64(normals(ROWS * COLUMNS), ROWS, COLUMNS),
                                         mlc_matrix_f64(normals(ROWS * 2), ROWS, 2));
    mlc_model *models[2] = {fitted_to(rows, "linear", "", "standardize")};
    ok(mlc_model_calibrate(models[0], rows, &fault));
    models[1] = reloaded(models[0], false);
    double found[2][3][ROWS * 2] = {0};
    for (size_t m = 0; m < 2; m++) {
        const mlc_array errors = mlc_matrix_f64(found[m][0], COLUMNS, 2),
                        lower = mlc_matrix_f64(found[m][1], ROWS, 2),
                        upper = mlc_matrix_f64(found[m][2], ROWS, 2);
        ok(mlc_model_standard_errors(models[m], &errors, NULL, &fault));
        ok(mlc_model_predict_interval(models[m], rows, 0.8, &lower, &upper, &fault));
    }
    assert_memory_equal(found[0], found[1], sizeof found[0]);
}

static int save_midway(const mlc_progress *progress, void *model) {
    (void)progress;
    reloaded(model, true);
    return 0;
}

TEST(a_callback_can_save_the_model_that_is_being_fitted) {
    const char *const cases[][3] = {{"network", "epochs=2 optimizer=sgd l2=1", "dense"},
                                    {"kmeans", "restarts=1 epochs=2", ""},
                                    {"perceptron", "epochs=2", ""}};
    for (size_t c = 0; c < COUNT(cases); c++) {
        mlc_model *model = model_of(cases[c][0], cases[c][1], cases[c][2]);
        ok(mlc_model_set_callback(model, save_midway, model, &fault));
        ok(mlc_model_fit(model, plain_rows(), NULL, &fault));
    }
}

TEST(bytes_load_from_any_address_and_name_no_threads) {
    const image file = image_of(fitted_to(plain_rows(), "logistic", "", "standardize"), false);
    const image shifted = {memcpy((char *)zeros(file.size + 1, 1) + 1, file.bytes, file.size),
                           file.size};
    assert_true(same_bytes(image_of(model_in(shifted), false), file));
    assert_null(memmem(file.bytes, file.size, "threads", 7));
}

TEST(a_decimal_comma_locale_gives_the_same_bytes) {
    const char *const options = "l2=0.5 loss=huber delta=0.25";
    const image plain = image_of(fitted_to(plain_rows(), "linear", options, ""), true);
    if (!setlocale(LC_ALL, "de_DE.UTF-8"))
        skip();
    const image foreign =
        image_of(reloaded(fitted_to(plain_rows(), "linear", options, ""), true), true);
    assert_non_null(setlocale(LC_ALL, "C"));
    assert_true(same_bytes(foreign, plain));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(every_kind_survives_unfitted_built_fitted_and_resumed),
        TIDY(every_head_keeps_its_statistics_in_a_plain_file),
        TIDY(every_layer_and_transform_survives),
        TIDY(every_rule_and_loss_resumes_to_the_same_bits),
        TIDY(five_partial_fits_a_checkpoint_and_five_more_are_ten),
        TIDY(after_a_plain_file_the_rule_starts_afresh_from_the_saved_weights),
        TIDY(a_loop_of_ones_own_resumes_with_its_waiting_gradient),
        TIDY(options_that_wait_for_the_next_fit_still_wait),
        TIDY(given_weights_and_unlearnt_transforms_stay_so),
        TIDY(labels_and_names_come_back_exactly),
        TIDY(standard_errors_and_intervals_survive),
        TIDY(a_callback_can_save_the_model_that_is_being_fitted),
        TIDY(bytes_load_from_any_address_and_name_no_threads),
        TIDY(a_decimal_comma_locale_gives_the_same_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
