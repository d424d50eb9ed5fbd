/* Timing a network's predictions. The contestants take turns, and each lives only for its turn, so
 * that its threads may spin as they like without taking a core from the next. */
#include "prediction.h"

#include "report/clock.h"
#include "report/table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Small batches cycle through CYCLED_ROWS: too many for a branch predictor to learn, and few enough
 * to come from the cache, as a row that has just arrived does. */
enum { CYCLED_ROWS = 1024, CHECKED_ROWS = 100, SETTLING_MICROSECONDS = 5000 };

#define STINT_SECONDS 0.02
#define TOLERANCE 1e-4

static void *mlcore_open(const prediction_job *job) {
    mlc_predictor *predictor = NULL;
    MUST(mlc_predictor_new(&predictor, job->model, &error));
    return predictor;
}

static void mlcore_pass(void *predictor, const prediction_job *job) {
    mlc_array x = mlc_matrix_f32(job->x, job->batch, job->inputs);
    mlc_array scores = mlc_matrix_f32(job->scores, job->batch, job->outputs);
    for (int64_t row = 0; row < job->rows; row += job->batch) {
        x.data = job->x + row * job->inputs;
        scores.data = job->scores + row * job->outputs;
        MUST(mlc_predictor_predict_scores(predictor, &x, &scores, &error));
    }
}

static void mlcore_close(void *predictor) {
    mlc_predictor_free(predictor);
}

static const contestant mlcore = {"mlcore", mlcore_open, mlcore_pass, mlcore_close};

static const contestant *const contestants[] = {
    &mlcore,
#ifdef BENCH_PEERS
    &onnxruntime_serial,
    &onnxruntime_parallel,
    &onnxruntime_sliced,
    &fann_serial,
#endif
};

enum { CONTESTANTS = sizeof contestants / sizeof(contestant *) };

static float *copy_tensor(const mlc_model *model, size_t layer, const char *part, int64_t rows,
                          int64_t columns) {
    float *values = allocate((size_t)(rows * columns), sizeof *values);
    char *name = text_of("dense%zu.%s", layer + 1, part);
    const mlc_array output = mlc_matrix_f32(values, rows, columns);
    MUST(mlc_model_get_tensor(model, name, &output, &error));
    free(name);
    return values;
}

static prediction_job job_new(const workload *work, const mlc_model *model, const samples *rows,
                              int64_t batch) {
    const int64_t cycled = work->rows < CYCLED_ROWS ? work->rows : CYCLED_ROWS;
    prediction_job job = {
        .model = model,
        .depth = work->layers.count - 1,
        .rows = batch < cycled ? cycled / batch * batch : batch,
        .inputs = work->columns,
        .outputs = classes_of(&work->layers),
        .batch = batch,
        .threads = work->threads,
        .x = rows->x.data,
    };
    job.scores = allocate((size_t)(job.rows * job.outputs), sizeof *job.scores);
    for (size_t i = 0; i < job.depth; i++) {
        const int64_t inputs = work->layers.width[i], outputs = work->layers.width[i + 1];
        job.layers[i] =
            (dense_layer){inputs, outputs, copy_tensor(model, i, "weights", inputs, outputs),
                          copy_tensor(model, i, "bias", 1, outputs)};
    }
    return job;
}

static void job_free(prediction_job *job) {
    for (size_t i = 0; i < job->depth; i++) {
        free(job->layers[i].weights);
        free(job->layers[i].bias);
    }
    free(job->scores);
}

/* One row's logits, by plain loops in float64. The caller frees them. */
static double *exact_scores(const prediction_job *job, int64_t row) {
    double *values = allocate((size_t)job->inputs, sizeof *values);
    for (int64_t i = 0; i < job->inputs; i++)
        values[i] = job->x[row * job->inputs + i];
    for (size_t depth = 0; depth < job->depth; depth++) {
        const dense_layer layer = job->layers[depth];
        double *sums = allocate((size_t)layer.outputs, sizeof *sums);
        for (int64_t i = 0; i < layer.inputs; i++) {
            const double value = depth ? fmax(values[i], 0) : values[i];
            for (int64_t j = 0; j < layer.outputs; j++)
                sums[j] += value * layer.weights[i * layer.outputs + j];
        }
        for (int64_t j = 0; j < layer.outputs; j++)
            sums[j] += layer.bias[j];
        free(values);
        values = sums;
    }
    return values;
}

/* The largest error in rows from all over the job, as a share of their largest logit. */
static double error_of(const prediction_job *job) {
    double error = 0, largest = 0;
    for (int64_t i = 0; i < CHECKED_ROWS; i++) {
        const int64_t row = i * (job->rows - 1) / (CHECKED_ROWS - 1);
        double *exact = exact_scores(job, row);
        for (int64_t j = 0; j < job->outputs; j++) {
            const double gap = fabs(job->scores[row * job->outputs + j] - exact[j]);
            error = isnan(gap) ? INFINITY : fmax(error, gap);
            largest = fmax(largest, fabs(exact[j]));
        }
        free(exact);
    }
    return error / largest;
}

/* Seconds for each batch, after a pass to warm up; 0 if the contestant sits this job out. */
static double take_turn(const contestant *who, const prediction_job *job) {
    usleep(SETTLING_MICROSECONDS); /* mlcore's workers outlive its predictor, and spin briefly */
    void *state = who->open(job);
    if (!state)
        return 0;
    who->pass(state, job);
    memset(job->scores, 0, (size_t)(job->rows * job->outputs) * sizeof *job->scores);
    const double started = report_now();
    double seconds = 0;
    int64_t calls = 0;
    for (; seconds < STINT_SECONDS; calls += job->rows / job->batch) {
        who->pass(state, job);
        seconds = report_now() - started;
    }
    who->close(state);
    return seconds / (double)calls;
}

static json_t *describe(const workload *work, int64_t batch, const contestant *who, double *seconds,
                        size_t repeats, double error) {
    json_t *turns = json_array();
    for (size_t i = 0; i < repeats; i++)
        json_array_append_new(turns, json_real(seconds[i]));
    const spread time = spread_of(seconds, repeats);
    /* clang-format off */
    return json_pack("{ss ss sI ss sf sf sf sf sf so}",
        "name", work->name,
        "data", work->data,
        "batch_size", (json_int_t)batch,
        "contestant", who->name,
        "seconds", time.median,
        "seconds_low", time.low,
        "seconds_high", time.high,
        "rows_per_second", (double)batch / time.median,
        "error", error,
        "turns", turns);
    /* clang-format on */
}

void prediction_measure(json_t *results, const workload *work, const mlc_model *model,
                        const samples *rows, int64_t batch, size_t repeats) {
    prediction_job job = job_new(work, model, rows, batch);
    double seconds[CONTESTANTS][MAX_REPEATS] = {{0}}, errors[CONTESTANTS] = {0};
    for (size_t turn = 0; turn < repeats; turn++) {
        for (size_t i = 0; i < CONTESTANTS; i++) {
            seconds[i][turn] = take_turn(contestants[i], &job);
            if (turn == 0 && seconds[i][turn] > 0)
                errors[i] = error_of(&job);
            if (errors[i] > TOLERANCE)
                die("%s: %s is wrong by %g", work->name, contestants[i]->name, errors[i]);
        }
    }
    for (size_t i = 0; i < CONTESTANTS; i++)
        if (seconds[i][0] > 0)
            json_array_append_new(
                results, describe(work, batch, contestants[i], seconds[i], repeats, errors[i]));
    job_free(&job);
}
