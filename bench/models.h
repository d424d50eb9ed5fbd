/* Making and scoring the models that benchmarks fit. */
#ifndef BENCH_MODELS_H
#define BENCH_MODELS_H

#include "arguments.h"
#include "data.h"

#include <mlcore/model.h>

/* Layers that take each row as an image or a sequence. */
typedef struct {
    int32_t rank;
    int64_t shape[3];
    const char *layers[MAX_WORDS][2]; /* a type and its options; the list ends with NULL */
    double operations;                /* of training them on one row */
    int64_t outputs;
} front_layers;

/* The widths of a classifier with ReLU between its dense layers, from the inputs to the classes. */
typedef struct {
    size_t count;
    int64_t width[MAX_WORDS];
    const front_layers *front; /* between the inputs and the dense layers; or NULL */
} layer_widths;

/* Reads text such as "784-128-10". */
layer_widths parse_layers(const char *text);

int64_t classes_of(const layer_widths *layers);

/* `layers` is empty unless the kind is "network". */
mlc_model *model_new(const char *kind, const char *options, const layer_widths *layers);

double model_loss(const mlc_model *model, const samples *rows);

/* Accuracy where the targets are classes, otherwise R squared; and the name of that. */
double model_score(const mlc_model *model, const samples *rows);
const char *score_name(const samples *rows);

#endif
