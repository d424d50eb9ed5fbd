/* Reads strips of clothing: several Fashion-MNIST images side by side, with nothing to say where
 * one ends. A strip is a sequence of columns of pixels, and its target the list of its labels.
 *
 *     strips /usr/share/datasets/fashion-mnist ["epochs=3 ..."]
 */
#include "clothes.h"
#include "report/progress.h"

#include <mlcore/mlcore.h>

#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 28, MOST_IMAGES = 6, WIDEST_GAP = 8, WIDTH = MOST_IMAGES * (SIDE + WIDEST_GAP) };

typedef struct {
    uint8_t pixels[WIDTH][SIDE], labels[MOST_IMAGES];
    uint8_t width, count;
} strip;

typedef struct {
    strip *strips;
    mlc_dataset *rows;
} part;

static int draw_below(int limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int)((state >> 33) % (uint64_t)limit);
}

/* Uses each image once, and returns the number of strips. */
static int64_t paste(strip *strips, const uint8_t *images, const uint8_t *labels, int64_t total) {
    strip *one = strips;
    for (int64_t next = 0; next < total; one++)
        for (int wanted = 2 + draw_below(MOST_IMAGES - 1); one->count < wanted && next < total;) {
            const int left = one->width + draw_below(WIDEST_GAP + 1);
            for (int i = 0; i < SIDE * SIDE; i++)
                one->pixels[left + i % SIDE][i / SIDE] = *images++;
            one->width = (uint8_t)(left + SIDE);
            one->labels[one->count++] = labels[next++];
        }
    return one - strips;
}

/* One member of every strip, as an array whose first axis steps from strip to strip. */
static mlc_array member(const uint8_t *first, int32_t rank, const int64_t *shape) {
    mlc_array array = mlc_array_of(first, MLC_U8, rank, shape);
    array.strides[0] = sizeof(strip);
    return array;
}

static int view(part *data, int64_t count, mlc_error *error) {
    const strip *first = data->strips;
    const mlc_array x = member(first->pixels[0], 3, (int64_t[]){count, WIDTH, SIDE});
    const mlc_array y = member(first->labels, 2, (int64_t[]){count, MOST_IMAGES});
    const mlc_array widths = member(&first->width, 1, &count);
    const mlc_array counts = member(&first->count, 1, &count);
    return mlc_dataset_new(&data->rows, &x, &y, error) ||
           mlc_dataset_set_lengths(data->rows, &widths, error) ||
           mlc_dataset_set_target_lengths(data->rows, &counts, error);
}

static int refuse(const char *why, mlc_error *error) {
    snprintf(error->message, sizeof error->message, "%s", why);
    return 1;
}

static int make_strips(part *data, const clothes *from, mlc_error *error) {
    const int64_t total = mlc_dataset_rows(from->rows);
    if (mlc_dataset_columns(from->rows) != (int64_t)SIDE * SIDE)
        return refuse("the images must have 28 x 28 pixels", error);
    data->strips = calloc((size_t)total / 2 + 1, sizeof *data->strips);
    if (!data->strips)
        return refuse("out of memory", error);
    return view(data, paste(data->strips, from->images.data, from->labels.data, total), error);
}

static int read_part(part *data, const char *folder, const char *name, mlc_error *error) {
    clothes from = {0};
    const int failed = read_clothes(&from, folder, name, error) || make_strips(data, &from, error);
    free_clothes(&from);
    return failed;
}

/* The strides leave one step for every eight columns, and each step sees 38 of them. */
static int describe(mlc_model **model, const char *changes, mlc_error *error) {
    static const char *const layers[][2] = {
        {"standardize", ""},
        {"conv1d", "filters=64 size=4 stride=2 padding=1 activation=relu"},
        {"conv1d", "filters=128 size=4 stride=2 padding=1 activation=relu"},
        {"conv1d", "filters=128 size=4 stride=2 padding=1 activation=relu"},
        {"dropout", "rate=0.1"},
        {"conv1d", "filters=128 size=3 padding=same activation=relu"},
        {"dense", ""},
    };
    int failed = mlc_model_new(model, "network",
                               "loss=ctc optimizer=adamw learning_rate=0.003 weight_decay=0.1 "
                               "schedule=cosine batch_size=32 epochs=14 progress_every=10",
                               error) ||
                 mlc_model_set(*model, changes, error);
    for (size_t i = 0; !failed && i < sizeof layers / sizeof *layers; i++)
        failed = mlc_model_add(*model, layers[i][0], layers[i][1], error) != MLC_OK;
    return failed;
}

static int train(mlc_model *model, const part *data, mlc_error *error) {
    printf("Training on %lld strips\n", (long long)mlc_dataset_rows(data->rows));
    report_bar bar = report_bar_start(stdout);
    const int failed = mlc_model_set_callback(model, report_bar_callback, &bar, error) ||
                       mlc_model_fit(model, data->rows, NULL, error);
    report_bar_finish(&bar);
    return failed;
}

static void print_labels(const char *title, const uint8_t *labels, int count) {
    printf("%s", title);
    for (int i = 0; i < count; i++)
        printf(" %d", labels[i]);
    putchar('\n');
}

static int show_first(const mlc_model *model, const part *data, mlc_error *error) {
    part first = {.strips = data->strips};
    uint8_t read[WIDTH];
    int32_t count = 0;
    const mlc_array labels = mlc_matrix_u8(read, 1, WIDTH), lengths = mlc_vector_i32(&count, 1);
    const int failed = view(&first, 1, error) ||
                       mlc_model_decode(model, first.rows, NULL, &labels, &lengths, error);
    print_labels("The first test strip holds", first.strips->labels, first.strips->count);
    print_labels("            and is read as", read, count);
    mlc_dataset_free(first.rows);
    return failed;
}

int main(int argc, char **argv) {
    if (argc != 2 && argc != 3) {
        fputs("Usage: strips FOLDER [OPTIONS], where FOLDER holds Fashion-MNIST's four IDX files\n",
              stderr);
        return EXIT_FAILURE;
    }
    part training = {0}, test = {0};
    mlc_model *model = NULL;
    mlc_error error;
    double greedy, searched;
    const int failed =
        read_part(&training, argv[1], "train", &error) ||
        read_part(&test, argv[1], "t10k", &error) ||
        describe(&model, argc == 3 ? argv[2] : "", &error) || train(model, &training, &error) ||
        show_first(model, &test, &error) ||
        mlc_model_score(model, test.rows, "label_error_rate", &greedy, &error) ||
        mlc_model_score(model, test.rows, "label_error_rate beam=8", &searched, &error);
    if (failed)
        fprintf(stderr, "strips: %s\n", error.message);
    else
        printf("Label errors: %.2f%% greedily, %.2f%% with a beam of 8\n", 100 * greedy,
               100 * searched);

    mlc_model_free(model);
    mlc_dataset_free(test.rows);
    mlc_dataset_free(training.rows);
    free(test.strips);
    free(training.strips);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
