/* Timing a network's predictions, by mlcore and by any peers that were linked in. */
#ifndef BENCH_PREDICTION_H
#define BENCH_PREDICTION_H

#include "workload.h"

#include <jansson.h>

/* weights [inputs, outputs], bias [outputs]. ReLU follows every layer but the last. */
typedef struct {
    int64_t inputs, outputs;
    float *weights, *bias;
} dense_layer;

/* One pass takes x [rows, inputs] to the logits in scores [rows, outputs], `batch` rows a call. */
typedef struct {
    const mlc_model *model;
    size_t depth;
    dense_layer layers[MAX_WORDS]; /* the model's */
    int64_t rows, inputs, outputs, batch, threads;
    float *x, *scores;
} prediction_job;

typedef struct {
    const char *name;
    void *(*open)(const prediction_job *job); /* NULL if the job does not suit it */
    void (*pass)(void *state, const prediction_job *job);
    void (*close)(void *state);
} contestant;

/* In peers/, and linked into mlcore-bench-peers alone. */
extern const contestant onnxruntime_serial, onnxruntime_parallel, onnxruntime_sliced, fann_serial;

/* Times the workload's fitted model on its rows, `batch` a call, and appends an object for each
 * contestant to `results`. A wrong answer ends the program. */
void prediction_measure(json_t *results, const workload *work, const mlc_model *model,
                        const samples *rows, int64_t batch, size_t repeats);

#endif
