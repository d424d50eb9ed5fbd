/* Trains a network to tell ten kinds of clothing apart, and scores it on images it has not seen.
 *
 *     fashion /usr/share/datasets/fashion-mnist
 */
#include "clothes.h"
#include "report/progress.h"

#include <stdio.h>
#include <stdlib.h>

/* Here and below, as in the library, 0 is success and a failure fills `error`. */
static int describe(mlc_model **model, mlc_error *error) {
    return mlc_model_new(model, "network",
                         "optimizer=adamw learning_rate=0.003 weight_decay=0.05 schedule=cosine "
                         "batch_size=250 epochs=14 progress_every=10",
                         error) ||
           mlc_model_add(*model, "standardize", "", error) ||
           mlc_model_add(*model, "dense", "units=256 activation=relu", error) ||
           mlc_model_add(*model, "dropout", "rate=0.1", error) ||
           mlc_model_add(*model, "dense", "units=128 activation=relu", error) ||
           mlc_model_add(*model, "dense", "units=10", error);
}

static int train(mlc_model *model, const clothes *data, mlc_error *error) {
    printf("Training on %lld images\n", (long long)data->images.shape[0]);
    report_bar bar = report_bar_start(stdout);
    const int failed = mlc_model_set_callback(model, report_bar_callback, &bar, error) ||
                       mlc_model_fit(model, data->rows, NULL, error);
    report_bar_finish(&bar);
    return failed;
}

static mlc_status score(const mlc_model *model, const clothes *data, mlc_error *error) {
    const int64_t count = data->images.shape[0];
    uint8_t *guesses = calloc((size_t)count, 1);
    const mlc_array output = mlc_vector_u8(guesses, count);
    const mlc_status status = mlc_model_predict(model, data->rows, &output, error);
    if (guesses && status == MLC_OK) {
        const uint8_t *labels = data->labels.data;
        int64_t right = 0;
        for (int64_t i = 0; i < count; i++)
            right += guesses[i] == labels[i];
        printf("Test accuracy: %.2f%% of %lld images\n", 100.0 * (double)right / (double)count,
               (long long)count);
    }
    free(guesses);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("Usage: fashion FOLDER, where FOLDER holds Fashion-MNIST's four IDX files\n", stderr);
        return EXIT_FAILURE;
    }
    clothes training = {0}, test = {0};
    mlc_model *model = NULL;
    mlc_error error;
    const int failed = read_clothes(&training, argv[1], "train", &error) ||
                       read_clothes(&test, argv[1], "t10k", &error) || describe(&model, &error) ||
                       train(model, &training, &error) || score(model, &test, &error);
    if (failed)
        fprintf(stderr, "fashion: %s\n", error.message);

    mlc_model_free(model);
    free_clothes(&test);
    free_clothes(&training);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
