/* The files in kept/ must load for ever, and are never written again. Beside each are its scores
 * for the first of its rows, and then those after one more partial fit. With the argument `add`
 * this program writes whichever of them are missing. */
#include "files.h"

#include <unistd.h>

enum { SCORED = 4 };

static const struct {
    const char *name, *kind, *options, *steps;
} kept[] = {
    {"1-linear", "linear", "", "one_hot columns=0 drop_first=true; min_max"},
    {"1-logistic", "logistic", "l2=0.5", "standardize; polynomial"},
    {"1-perceptron", "perceptron", "epochs=5", "mean_normalize"},
    {"1-adaline", "adaline", "epochs=5", "impute; standardize"},
    {"1-lda", "gaussian", "", ""},
    {"1-qda", "gaussian", "covariance=separate", ""},
    {"1-gaussian-bayes", "naive_bayes", "", ""},
    {"1-bernoulli-bayes", "naive_bayes", "distribution=bernoulli threshold=1.5", ""},
    {"1-multinomial-bayes", "naive_bayes", "distribution=multinomial", ""},
    {"1-kmeans", "kmeans", "clusters=3", ""},
    {"1-network", "network", "epochs=3",
     "dense units=17 activation=relu name=a; batch_norm; dropout; add from=a; maxout units=2; "
     "concat from=input; dense"},
    {"1-regressor", "network", "epochs=3 loss=huber delta=0.5 optimizer=momentum precision=float64",
     "standardize; dense units=4 activation=tanh; dense"},
    {"1-recurrent", "network", "epochs=3 precision=float64",
     "rnn units=2 output=all; rnn units=2 output=all activation=relu; gru units=2 output=all "
     "bidirectional=true truncate=2; lstm units=3; dense"},
    {"1-pools", "network", "epochs=3 precision=float64",
     "embedding tokens=6 size=3; max_pool stride=1 padding=1; batch_norm; average_pool "
     "padding=same size=3 stride=1; "
     "average_pool padding=1 count_padding=true; global_average_pool; dense"},
    {"1-frozen", "network", "epochs=3 precision=float64",
     "embedding tokens=6 size=2 frozen=true; global_max_pool; dense"},
    {"1-images", "network", "epochs=3 precision=float64",
     "standardize; conv2d filters=3 size=2,3 padding=same activation=relu; max_pool; conv2d "
     "filters=2 size=2 stride=2 dilation=1,2 padding=1 bias=false; flatten; dense"},
    {"1-ctc", "network", "epochs=3 precision=float64 loss=ctc",
     "conv1d filters=4 size=2 padding=causal activation=tanh; dense"},
};

static const char *path_of(size_t k, const char *ending) {
    char *path = zeros(sizeof KEPT + 64, 1);
    (void)sprintf(path, "%s/%s.%s", KEPT, kept[k].name, ending);
    return path;
}

static bool takes_images(size_t k) {
    return strstr(kept[k].steps, "conv2d");
}

static mlc_dataset *images(void) {
    const int64_t shape[] = {ROWS, 4, 5, 2};
    uint8_t *x = zeros(ROWS * 40, 1), *y = zeros(ROWS, 1);
    for (int i = 0; i < ROWS * 40; i++)
        x[i] = (uint8_t)(i * i / 7 % 200 + 20 * (y[i / 40] = (uint8_t)(i / 40 % 3)));
    return dataset_of(mlc_array_of(x, MLC_U8, 4, shape), mlc_vector_u8(y, ROWS));
}

static mlc_dataset *rows_of(size_t k) {
    if (takes_images(k))
        return images();
    if (!strstr(kept[k].steps, "embedding"))
        return plain_rows();
    int32_t *x = zeros(ROWS * COLUMNS, sizeof *x), *y = zeros(ROWS, sizeof *y);
    for (int32_t i = 0; i < ROWS * COLUMNS; i++)
        x[i] = i * i / 7 % 4 + (y[i / COLUMNS] = i / COLUMNS % 3);
    return dataset_of(mlc_matrix_i32(x, ROWS, COLUMNS), mlc_vector_i32(y, ROWS));
}

static double *record_of(size_t k, size_t *count) {
    mlc_model *model;
    ok(mlc_model_load(&model, path_of(k, "safetensors"), &fault));
    const mlc_dataset *rows = rows_of(k);
    const size_t half = SCORED * (size_t)mlc_model_outputs(kept_model(model));
    double *record = memcpy(zeros(*count = 2 * half, sizeof *record), scores_of(model, rows),
                            half * sizeof *record);
    if (strcmp(kept[k].kind, "linear") == 0 || strcmp(kept[k].kind, "logistic") == 0)
        ok(mlc_model_set(model, "optimizer=sgd", &fault));
    ok(mlc_model_partial_fit(model, range_of(rows, 0, 20), &fault));
    memcpy(record + half, scores_of(model, rows), half * sizeof *record);
    return record;
}

TEST(each_kept_file_gives_its_recorded_scores) {
    for (size_t k = 0, count; k < COUNT(kept); k++) {
        const double *found = record_of(k, &count);
        double *recorded = zeros(count, sizeof *recorded);
        FILE *file = fopen(path_of(k, "txt"), "r");
        assert_non_null(file);
        char line[64];
        for (size_t i = 0; i < count; i++)
            recorded[i] = fgets(line, sizeof line, file) ? strtod(line, NULL) : NAN;
        (void)fclose(file);
        all_near(found, recorded, count, strcmp(kept[k].name, "1-network") == 0 ? 1e-4 : 1e-9);
    }
}

static void add(size_t k) {
    mlc_dataset *rows = rows_of(k);
    const bool regresses = strcmp(kept[k].kind, "linear") == 0 || strstr(kept[k].options, "huber");
    if (!takes_images(k))
        ok(mlc_dataset_set_column_names(rows, (const char *[]){"level", "größe", "x"}, 3, &fault));
    if (!regresses)
        ok(mlc_dataset_set_class_names(rows, (const char *[]){"a", "b", "c"}, 3, &fault));
    mlc_model *model = fitted_to(rows, kept[k].kind, kept[k].options, kept[k].steps);
    if (regresses)
        ok(mlc_model_calibrate(model, range_of(rows, 0, 10), &fault));
    ok(mlc_model_save_checkpoint(model, path_of(k, "safetensors"), &fault));
    size_t count;
    const double *record = record_of(k, &count);
    FILE *file = fopen(path_of(k, "txt"), "w");
    assert_non_null(file);
    for (size_t i = 0; i < count; i++)
        (void)fprintf(file, "%.17g\n", record[i]);
    (void)fclose(file);
}

int main(int count, char **arguments) {
    for (size_t k = 0; count == 2 && strcmp(arguments[1], "add") == 0 && k < COUNT(kept); k++)
        if (access(path_of(k, "safetensors"), F_OK))
            add(k);
    const struct CMUnitTest tests[] = {
        TIDY(each_kept_file_gives_its_recorded_scores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
