/* Making and scoring the models that benchmarks fit. */
#include "models.h"

#include "support.h"

#include <stdlib.h>

enum { MAX_WIDTH = 1000000 };

layer_widths parse_layers(const char *text) {
    const word_list words = parse_list("--layers", text, '-', NULL);
    layer_widths layers = {.count = words.count};
    for (size_t i = 0; i < words.count; i++)
        layers.width[i] = parse_integer("--layers", words.word[i], 1, MAX_WIDTH, 0);
    if (layers.count < 2 || classes_of(&layers) < 2)
        die("--layers %s: expected widths from the inputs to 2 or more classes, such as 784-128-10",
            text);
    return layers;
}

int64_t classes_of(const layer_widths *layers) {
    return layers->width[layers->count - 1];
}

mlc_model *model_new(const char *kind, const char *options, const layer_widths *layers) {
    mlc_model *model = NULL;
    MUST(mlc_model_new(&model, kind, options, &error));
    for (size_t i = 0; layers->front && layers->front->layers[i][0]; i++)
        MUST(
            mlc_model_add(model, layers->front->layers[i][0], layers->front->layers[i][1], &error));
    for (size_t i = 1; i < layers->count; i++) {
        char *layer = text_of("units=%lld %s", (long long)layers->width[i],
                              i + 1 < layers->count ? "activation=relu" : "");
        MUST(mlc_model_add(model, "dense", layer, &error));
        free(layer);
    }
    return model;
}

double model_loss(const mlc_model *model, const samples *rows) {
    double loss = 0;
    MUST(mlc_model_loss(model, rows->dataset, &loss, &error));
    return loss;
}

static double accuracy(const double *predicted, const int32_t *labels, int64_t count) {
    int64_t right = 0;
    for (int64_t i = 0; i < count; i++)
        right += predicted[i] == labels[i];
    return (double)right / (double)count;
}

static double r_squared(const double *predicted, const double *targets, int64_t count) {
    double mean = 0, unexplained = 0, total = 0;
    for (int64_t i = 0; i < count; i++)
        mean += targets[i] / (double)count;
    for (int64_t i = 0; i < count; i++) {
        unexplained += (targets[i] - predicted[i]) * (targets[i] - predicted[i]);
        total += (targets[i] - mean) * (targets[i] - mean);
    }
    return 1 - unexplained / total;
}

double model_score(const mlc_model *model, const samples *rows) {
    const int64_t count = rows->y.shape[0];
    double *predicted = allocate((size_t)count, sizeof *predicted);
    const mlc_array output = mlc_vector_f64(predicted, count);
    MUST(mlc_model_predict(model, rows->dataset, &output, &error));
    const double score = rows->y.type == MLC_I32 ? accuracy(predicted, rows->y.data, count)
                                                 : r_squared(predicted, rows->y.data, count);
    free(predicted);
    return score;
}

const char *score_name(const samples *rows) {
    return rows->y.type == MLC_I32 ? "accuracy" : "R2";
}
