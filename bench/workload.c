/* Timing one fit, in a process of its own so that its peak memory is its own. */
#include "workload.h"

#include "report/clock.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

static double peak_resident_bytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
    return (double)usage.ru_maxrss;
#else
    return (double)usage.ru_maxrss * 1024;
#endif
}

mlc_model *workload_fit(const workload *work, const samples *rows) {
    char descent[256] = "";
    if (work->layers.count)
        append(descent, sizeof descent,
               "loss=cross_entropy optimizer=%s learning_rate=%.17g batch_size=%lld epochs=%lld",
               work->optimizer, work->learning_rate, (long long)work->batch_size,
               (long long)work->epochs);
    char *options = text_of("%s threads=%lld %s", descent, (long long)work->threads,
                            work->options ? work->options : "");
    mlc_model *model = model_new(work->layers.count ? "network" : "linear", options, &work->layers);
    MUST(mlc_model_fit(model, rows->dataset, NULL, &error));
    free(options);
    return model;
}

static measurement measure_here(const workload *work, const samples *rows, size_t repeats) {
    const double bytes_before = peak_resident_bytes();
    mlc_model *model = workload_fit(work, rows);
    measurement result = {.peak_bytes = peak_resident_bytes() - bytes_before};
    result.loss = model_loss(model, rows);
    result.score = model_score(model, rows);
    mlc_model_free(model);

    double seconds[MAX_REPEATS];
    for (size_t i = 0; i < repeats; i++) {
        const double started = report_now();
        mlc_model_free(workload_fit(work, rows));
        seconds[i] = report_now() - started;
    }
    result.seconds = spread_of(seconds, repeats);
    return result;
}

measurement workload_measure(const workload *work, const samples *rows, size_t repeats) {
#ifdef __GLIBC__
    malloc_trim(0); /* freed pages that stayed resident would hide the child's growth */
#endif
    fflush(NULL);
    int channel[2];
    const pid_t child = pipe(channel) == 0 ? fork() : -1;
    if (child < 0)
        die("cannot start a process for %s: %s", work->name, strerror(errno));
    measurement result;
    if (child == 0) {
        result = measure_here(work, rows, repeats);
        _exit(write(channel[1], &result, sizeof result) != sizeof result);
    }
    close(channel[1]);
    const ssize_t received = read(channel[0], &result, sizeof result);
    close(channel[0]);
    int status = 0;
    waitpid(child, &status, 0);
    if (received != sizeof result)
        die("%s did not finish%s%s", work->name, WIFSIGNALED(status) ? ": " : "",
            WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "");
    return result;
}

double workload_operations(const workload *work) {
    /* One triangle of the Gram matrix of the columns and the target. */
    if (!work->layers.count)
        return (double)work->rows * (double)(work->columns + 1) * (double)(work->columns + 2);
    /* Forward, the weights' gradient and, after the first layer, the inputs' gradient. */
    const int64_t *width = work->layers.width;
    const front_layers *front = work->layers.front;
    double per_row = front ? front->operations + 6 * (double)(front->outputs * width[1])
                           : 4 * (double)(width[0] * width[1]);
    for (size_t i = 2; i < work->layers.count; i++)
        per_row += 6 * (double)(width[i - 1] * width[i]);
    return per_row * (double)work->rows * (double)work->epochs;
}
