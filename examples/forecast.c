/* Forecasts the next value of a time series with conv1d and with an LSTM, beside the guess that it
 * equals the last. They learn from the early years and are tested on the latest.
 *
 *     forecast FILE
 *
 * The file has a header, and then lines that end in a comma and a number.
 */
#include <mlcore/mlcore.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_STEPS = 1 << 20, WINDOW = 24, FEWEST_STEPS = 3 * WINDOW };

/* The networks see and predict changes from step to step, so a trend does not take them outside
 * what they have learnt from. The last value's error is then the change itself. */
static double changes[MOST_STEPS];

/* Returns how many changes there are, or 0. */
static int64_t read_changes(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file)
        return 0;
    char line[1024];
    int64_t count = -2; /* the header and the first value give none */
    for (double last = 0; count < MOST_STEPS && fgets(line, sizeof line, file); count++) {
        char *comma = strrchr(line, ','), *end = NULL;
        const double value = comma ? strtod(comma + 1, &end) : 0;
        if (count > -2 && (!comma || end == comma + 1)) {
            count = 0;
            break;
        }
        if (count >= 0)
            changes[count] = value - last;
        last = value;
    }
    fclose(file);
    return count;
}

/* Windows whose targets are changes [first, end). */
static mlc_status windows(mlc_dataset **rows, int64_t first, int64_t end, mlc_error *error) {
    char options[32];
    snprintf(options, sizeof options, "length=%d", WINDOW);
    const mlc_array series = mlc_vector_f64(changes + first - WINDOW, end - first + WINDOW);
    return mlc_dataset_new_windows(rows, &series, NULL, options, error);
}

enum { TRAIN, VALIDATION, TEST, PARTS };

/* `layers` has a type and its options in turn, and then NULL. */
static int try_network(const char *const *layers, mlc_dataset *const *parts, mlc_error *error) {
    mlc_model *model = NULL;
    double rmse = 0;
    int failed = mlc_model_new(&model, "network",
                               "learning_rate=0.003 batch_size=32 epochs=300 patience=20", error) ||
                 mlc_model_add(model, "standardize", "", error);
    for (const char *const *layer = layers; *layer; layer += 2)
        failed = failed || mlc_model_add(model, layer[0], layer[1], error);
    failed = failed || mlc_model_add(model, "dense", "", error) ||
             mlc_model_fit(model, parts[TRAIN], parts[VALIDATION], error) ||
             mlc_model_score(model, parts[TEST], "rmse", &rmse, error);
    if (!failed)
        printf("%-12s%.3f\n", layers[0], rmse);
    mlc_model_free(model);
    return failed;
}

int main(int argc, char **argv) {
    const int64_t count = argc == 2 ? read_changes(argv[1]) : 0;
    if (count < FEWEST_STEPS) {
        fprintf(stderr, "usage: forecast FILE, with a header and over %d lines like 1949-01,112\n",
                FEWEST_STEPS);
        return 1;
    }
    const int64_t cuts[] = {WINDOW, count * 70 / 100, count * 85 / 100, count};
    double squares = 0;
    for (int64_t i = cuts[TEST]; i < count; i++)
        squares += changes[i] * changes[i];
    printf("Root mean squared error over the last %lld steps\n%-12s%.3f\n",
           (long long)(count - cuts[TEST]), "last value",
           sqrt(squares / (double)(count - cuts[TEST])));

    static const char *const convolution[] = {"conv1d", "filters=16 size=3 activation=relu",
                                              "flatten", "", NULL};
    static const char *const recurrent[] = {"lstm", "units=32", NULL};
    mlc_error error;
    mlc_dataset *parts[PARTS] = {NULL};
    int failed = 0;
    for (int part = 0; part < PARTS; part++)
        failed = failed || windows(&parts[part], cuts[part], cuts[part + 1], &error);
    failed =
        failed || try_network(convolution, parts, &error) || try_network(recurrent, parts, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    for (int part = 0; part < PARTS; part++)
        mlc_dataset_free(parts[part]);
    return failed;
}
