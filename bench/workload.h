/* Timing one fit, in a process of its own. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include "models.h"
#include "support.h"

enum { MAX_REPEATS = 1000 };

/* A network, or without layers a least-squares problem of rows by columns. */
typedef struct {
    const char *name, *data; /* `data` names the source of the rows */
    layer_widths layers;
    const char *optimizer;
    double learning_rate;
    int64_t batch_size, epochs, rows, columns, threads;
    const char *options; /* more of the library's, or NULL */
} workload;

typedef struct {
    spread seconds;
    double peak_bytes;  /* resident, beyond the data */
    double loss, score; /* on the training rows */
} measurement;

/* One fit, in this process. The caller frees the model. */
mlc_model *workload_fit(const workload *work, const samples *rows);

/* One fit for the memory and the answer, which also warms up; then `repeats` on the clock. */
measurement workload_measure(const workload *work, const samples *rows, size_t repeats);

/* The multiplications and additions of one fit's matrix products, zeros included. */
double workload_operations(const workload *work);

#endif
