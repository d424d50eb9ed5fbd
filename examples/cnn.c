/* Trains a convolutional network on Fashion-MNIST, and draws in the current folder its first
 * filters and the image that most excites each class.
 *
 *     cnn /usr/share/datasets/fashion-mnist [EPOCHS [SEARCHES]]
 */
#include "clothes.h"
#include "report/picture.h"
#include "report/progress.h"

#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 28, CLASSES = 10, FILTERS = 32, KERNEL = 5 };

static int describe(mlc_model **model, double epochs, mlc_error *error) {
    return mlc_model_new(model, "network",
                         "optimizer=adamw learning_rate=0.002 weight_decay=0.05 schedule=cosine "
                         "batch_size=64 progress_every=20",
                         error) ||
           mlc_model_add(*model, "standardize", "", error) ||
           mlc_model_add(*model, "conv2d", "filters=32 size=5 padding=same activation=relu",
                         error) ||
           mlc_model_add(*model, "max_pool", "", error) ||
           mlc_model_add(*model, "conv2d", "filters=64 size=3 padding=same activation=relu",
                         error) ||
           mlc_model_add(*model, "max_pool", "", error) ||
           mlc_model_add(*model, "dropout", "rate=0.3", error) ||
           mlc_model_add(*model, "dense", "units=128 activation=relu", error) ||
           mlc_model_add(*model, "dense", "units=10", error) ||
           mlc_model_set_number(*model, "epochs", epochs, error);
}

static int train(mlc_model *model, const clothes *training, const clothes *test, mlc_error *error) {
    double accuracy = 0;
    report_bar bar = report_bar_start(stdout);
    const int failed = mlc_model_set_callback(model, report_bar_callback, &bar, error) ||
                       mlc_model_fit(model, training->rows, NULL, error) ||
                       mlc_model_score(model, test->rows, "accuracy", &accuracy, error);
    report_bar_finish(&bar);
    if (!failed)
        printf("Test accuracy: %.2f%%\n", 100 * accuracy);
    return failed;
}

static int draw(const char *path, mlc_array images, int across, int zoom, mlc_error *error) {
    if (!report_picture(path, &images, across, zoom)) {
        snprintf(error->message, sizeof error->message, "cannot write %s", path);
        return 1;
    }
    printf("Drew %s\n", path);
    return 0;
}

static int draw_filters(const mlc_model *model, mlc_error *error) {
    float weights[KERNEL][KERNEL][FILTERS];
    const mlc_array tensor =
        mlc_array_of(weights, MLC_F32, 3, (int64_t[]){KERNEL, KERNEL, FILTERS});
    const mlc_array by_filter = {
        weights, MLC_F32, 3, {FILTERS, KERNEL, KERNEL}, {1, KERNEL * FILTERS, FILTERS}};
    return mlc_model_get_tensor(model, "conv2d1.weights", &tensor, error) ||
           draw("filters.png", by_filter, 16, 8, error);
}

/* Adds to `sum` the images that so many searches find for a class. */
static int imagine(float *sum, const mlc_model *model, int label, double l1, long searches,
                   mlc_error *error) {
    float image[SIDE * SIDE] = {0};
    const mlc_array x = mlc_vector_f32(image, SIDE * SIDE);
    for (long seed = 0; seed < searches; seed++) {
        char options[100];
        snprintf(options, sizeof options, "lower=0 upper=255 iterations=50 l1=%g seed=%ld", l1,
                 seed);
        if (mlc_model_maximize(model, NULL, label, NULL, options, &x, NULL, error))
            return 1;
        for (int i = 0; i < SIDE * SIDE; i++)
            sum[i] += image[i];
    }
    return 0;
}

/* Without a penalty the best image looks like noise. With one, a few strokes remain, and those of
 * many searches together outline the garment. */
static int draw_classes(const mlc_model *model, long searches, mlc_error *error) {
    static float images[3][CLASSES][SIDE * SIDE];
    for (int label = 0; label < CLASSES; label++)
        if (imagine(images[0][label], model, label, 0, 1, error) ||
            imagine(images[1][label], model, label, 0.3, 1, error) ||
            imagine(images[2][label], model, label, 0.3, searches, error))
            return 1;
    return draw("classes.png",
                mlc_array_of(images, MLC_F32, 3, (int64_t[]){3 * CLASSES, SIDE, SIDE}), CLASSES, 3,
                error);
}

int main(int argc, char **argv) {
    const double epochs = argc > 2 ? strtod(argv[2], NULL) : 12;
    const long searches = argc > 3 ? strtol(argv[3], NULL, 10) : 32;
    if (argc < 2 || argc > 4 || searches < 1) {
        fputs("Usage: cnn FOLDER [EPOCHS [SEARCHES]], with Fashion-MNIST in FOLDER\n", stderr);
        return EXIT_FAILURE;
    }
    clothes training = {0}, test = {0};
    mlc_model *model = NULL;
    mlc_error error;
    const int failed = read_clothes(&training, argv[1], "train", &error) ||
                       read_clothes(&test, argv[1], "t10k", &error) ||
                       describe(&model, epochs, &error) || train(model, &training, &test, &error) ||
                       draw_filters(model, &error) || draw_classes(model, searches, &error);
    if (failed)
        fprintf(stderr, "cnn: %s\n", error.message);

    mlc_model_free(model);
    free_clothes(&test);
    free_clothes(&training);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
