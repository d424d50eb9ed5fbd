/* The embedding: its rows, its updates, a frozen table, and tokens that are not tokens. */
#include "support.h"

static const char *const small = "embedding tokens=9 size=2; global_average_pool; dense units=1";

static mlc_model *built(const char *options, const char *steps, int64_t length) {
    mlc_model *model = model_of("network", options, steps);
    ok(mlc_model_build(model, 1, &length, &fault));
    return model;
}

TEST(tokens_of_any_type_pick_their_rows) {
    const mlc_array forms[] = {
        mlc_matrix_u8((uint8_t[]){200, 0, 7}, 1, 3), mlc_matrix_i32((int32_t[]){200, 0, 7}, 1, 3),
        mlc_matrix_i64((int64_t[]){200, 0, 7}, 1, 3), mlc_matrix_f32((float[]){200, 0, 7}, 1, 3),
        mlc_matrix_f64((double[]){200, 0, 7}, 1, 3)};
    mlc_model *model = built("", "embedding tokens=201 size=5", 3);
    const double *table = tensor_of(model, "embedding1.weights");
    for (size_t c = 0; c < COUNT(forms); c++) {
        double *y = normals(15);
        const mlc_array output = mlc_matrix_f64(y, 1, 15);
        ok(mlc_model_forward(model, &forms[c], false, &output, &fault));
        all_near(y, table + 200 * 5, 5, 0);
        all_near(y + 5, table, 5, 0);
        all_near(y + 10, table + 7 * 5, 5, 0);
    }
}

enum { TOKENS = 3001, SIZE = 37, ROWS = 8, STEPS = 3, VALUES = TOKENS * SIZE };

/* Of the squared error of each row's mean vector, as a mean over the rows and columns. */
static double *gradient_of(const double *table, const int32_t *x, const double *y) {
    double *gradient = zeros(VALUES, sizeof *gradient);
    for (size_t i = 0; i < ROWS * SIZE; i++) {
        const int32_t *tokens = x + i / SIZE * STEPS;
        double error = -y[i];
        for (size_t t = 0; t < STEPS; t++)
            error += table[(size_t)tokens[t] * SIZE + i % SIZE] / STEPS;
        for (size_t t = 0; t < STEPS; t++)
            gradient[(size_t)tokens[t] * SIZE + i % SIZE] += 2 * error / (STEPS * ROWS * SIZE);
    }
    return gradient;
}

/* Adam goes on moving the rows of earlier batches, as PyTorch's does with a dense gradient. */
static void check_updates(const char *options, bool is_adam) {
    mlc_model *model = built("precision=float64 loss=mse learning_rate=0.1",
                             "embedding tokens=3001 size=37; global_average_pool", STEPS);
    ok(mlc_model_set(model, options, &fault));
    double *w = tensor_of(model, "embedding1.weights");
    double *m = zeros(VALUES, sizeof *m), *v = zeros(VALUES, sizeof *v);
    for (int step = 1; step <= 3; step++) {
        int32_t x[ROWS * STEPS] = {0, TOKENS - 1, 0, 0};
        for (size_t i = 4; i < COUNT(x); i++)
            x[i] = (int32_t)between(0, TOKENS - 1);
        const double *y = normals(ROWS * SIZE), *g = gradient_of(w, x, y);
        const double first = 1 - pow(0.9, step), second = 1 - pow(0.999, step);
        for (size_t i = 0; i < VALUES; i++) {
            m[i] = 0.9 * m[i] + 0.1 * g[i];
            v[i] = 0.999 * v[i] + 0.001 * g[i] * g[i];
            w[i] -= 0.1 * (is_adam ? m[i] / first / (sqrt(v[i] / second) + 1e-8) : g[i]);
        }
        ok(mlc_model_partial_fit(
            model, dataset_of(mlc_matrix_i32(x, ROWS, STEPS), mlc_matrix_f64(y, ROWS, SIZE)),
            &fault));
    }
    all_near(tensor_of(model, "embedding1.weights"), w, VALUES, 1e-10);
}

TEST(a_large_table_is_updated_by_the_dense_formulas) {
    check_updates("optimizer=sgd threads=1", false);
    check_updates("optimizer=sgd threads=3", false);
    check_updates("optimizer=adam threads=3", true);
    check_updates("optimizer=adam threads=2 clip_norm=1e30", true);
}

static mlc_model *through_a_file(const mlc_model *model, int64_t *size) {
    void *bytes;
    mlc_model *loaded;
    ok(mlc_model_save_memory(model, true, &bytes, size, &fault));
    ok(mlc_model_load_memory(&loaded, bytes, *size, &fault));
    mlc_free(bytes);
    return kept_model(loaded);
}

TEST(a_frozen_table_outlasts_fits_and_files_and_has_no_moments) {
    const mlc_dataset *data = dataset_of(mlc_matrix_i32((int32_t[]){1, 2, 3, 4, 5, 999}, 3, 2),
                                         mlc_vector_f64(normals(3), 3));
    mlc_model *model =
        built("precision=float64 loss=mse optimizer=adamw l2=1 epochs=3",
              "embedding tokens=1000 size=10 frozen=true; global_max_pool; dense units=1", 2);
    const double *table = normals(10000), *head = tensor_of(model, "dense1.weights");
    set_tensor(model, "embedding1.weights", table);
    ok(mlc_model_fit(model, data, NULL, &fault));
    int64_t size;
    model = through_a_file(model, &size);
    ok(mlc_model_partial_fit(model, data, &fault));
    ok(mlc_model_fit(model, data, NULL, &fault));
    all_near(tensor_of(model, "embedding1.weights"), table, 10000, 0);
    assert_true(*tensor_of(model, "dense1.weights") != *head);
    assert_true(size < 90000);

    model =
        built("loss=mse epochs=2", "embedding tokens=1000 size=1 frozen=true; global_max_pool", 2);
    ok(mlc_model_fit(model, data, NULL, &fault));
}

TEST(a_search_keeps_a_frozen_table) {
    const mlc_dataset *data =
        dataset_of(mlc_matrix_i32((int32_t[]){1, 2, 3, 0}, 4, 1), mlc_vector_f64(normals(4), 4));
    mlc_model *model =
        built("precision=float64 loss=mse",
              "embedding tokens=4 size=3 frozen=true; global_max_pool; dense units=1", 1);
    const double *table = normals(12);
    set_tensor(model, "embedding1.weights", table);
    mlc_model *best, *fold;
    mlc_study *study;
    ok(mlc_model_search(NULL, &best, model, data, "epochs=1,2", "folds=2 metric=mse", &fault));
    all_near(tensor_of(kept_model(best), "embedding1.weights"), table, 12, 0);
    ok(mlc_model_cross_validate(&study, model, data, "folds=2 metric=mse keep_models=true",
                                &fault));
    ok(mlc_study_model(&fold, study, 1, &fault));
    mlc_study_free(study);
    all_near(tensor_of(kept_model(fold), "embedding1.weights"), table, 12, 0);
}

/* Row 1 holds the token at its last step. */
static void check_token(double token, bool is_padding) {
    const double values[] = {0, 8, 3, token};
    const int64_t counts[] = {2, is_padding ? 1 : 2};
    const mlc_array x = mlc_matrix_f64(values, 2, 2), y = mlc_vector_f64(normals(2), 2);
    const mlc_array lengths = mlc_vector_i64(counts, 2), output = mlc_vector_f64(normals(2), 2);
    const mlc_status status = is_padding ? MLC_OK : MLC_ERROR_DATA;
    const char *words = "at row 1, step 1, but layer embedding1 takes whole tokens from 0 to 8";
    mlc_dataset *data = dataset_of(x, y);
    ok(mlc_dataset_set_lengths(data, &lengths, &fault));
    mlc_model *model = built("loss=mse epochs=1", small, 2);
    fails(mlc_model_fit(model_of("network", "loss=mse epochs=1", small), data, NULL, &fault),
          status, words);
    fails(mlc_model_partial_fit(model, data, &fault), status, words);
    fails(mlc_model_predict(model, data, &output, &fault), status, words);
    fails(mlc_model_loss(model, data, &(double){0}, &fault), status, words);
    fails(mlc_model_forward_ragged(model, &x, &lengths, true, &output, &fault), status, words);

    mlc_predictor *predictor;
    const mlc_array row = mlc_matrix_f64(values + 2, 1, 2), answer = mlc_vector_f64(normals(1), 1);
    ok(mlc_predictor_new(&predictor, model, &fault));
    fails(mlc_predictor_predict(predictor, &row, &answer, &fault), MLC_ERROR_DATA,
          "row 0, step 1, but layer embedding1");
    mlc_predictor_free(predictor);
}

TEST(a_bad_token_is_an_error_unless_it_is_padding) {
    const double bad[] = {-1, 9, 0.5, 3 + 1e-12, 1e300, NAN, -INFINITY};
    for (size_t c = 0; c < 2 * COUNT(bad); c++)
        check_token(bad[c / 2], c % 2);
}

TEST(an_embedding_refuses_what_would_change_its_tokens) {
    static const char *const cases[][2] = {
        {"standardize; embedding tokens=9",
         "layer embedding1 takes tokens, which transform standardize"},
        {"dropout; embedding tokens=9", "must be the first layer"},
        {"embedding tokens=16777217 size=1", "use precision=float64"},
        {"embedding", "option tokens"}};
    for (size_t c = 0; c < COUNT(cases); c++)
        fails(mlc_model_build(model_of("network", "", cases[c][0]), 1, &(int64_t){4}, &fault),
              MLC_ERROR_OPTION, cases[c][1]);
    fails(mlc_model_build(model_of("network", "", small), 2, (int64_t[]){4, 2}, &fault),
          MLC_ERROR_OPTION, "x must be [rows, steps]");
    fails(mlc_model_fit(model_of("network", "loss=mse", small),
                        sparse_of((double[]){0, 1}, 1, 2, mlc_vector_f64(normals(1), 1)), NULL,
                        &fault),
          MLC_ERROR_ARGUMENT, "cannot be sparse");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(tokens_of_any_type_pick_their_rows),
        TIDY(a_large_table_is_updated_by_the_dense_formulas),
        TIDY(a_frozen_table_outlasts_fits_and_files_and_has_no_moments),
        TIDY(a_search_keeps_a_frozen_table),
        TIDY(a_bad_token_is_an_error_unless_it_is_padding),
        TIDY(an_embedding_refuses_what_would_change_its_tokens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
