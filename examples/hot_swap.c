/* Eight threads go on predicting while the model is refitted and swapped in under them. */
#include <math.h>
#include <mlcore/mlcore.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 8, VERSIONS = 5, ROWS = 100 };

/* The lock is taken only to swap. A prediction costs one look at `version`. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mlc_predictor *latest;
static atomic_int version, swaps;

static void check(mlc_status status, const mlc_error *error) {
    if (status) {
        fprintf(stderr, "%s\n", error->message);
        exit(EXIT_FAILURE);
    }
}

/* Version v learns y = v x. The same model is fitted each time: predictors do not notice. */
static void publish(mlc_model *model, int next) {
    double x[ROWS], y[ROWS];
    for (int i = 0; i < ROWS; i++)
        x[i] = i, y[i] = next * i;
    const mlc_array inputs = mlc_vector_f64(x, ROWS), targets = mlc_vector_f64(y, ROWS);
    mlc_error error;
    mlc_dataset *rows;
    mlc_predictor *fresh;
    check(mlc_dataset_new(&rows, &inputs, &targets, &error), &error);
    check(mlc_model_fit(model, rows, NULL, &error), &error);
    check(mlc_predictor_new(&fresh, model, &error), &error);
    mlc_dataset_free(rows);

    pthread_mutex_lock(&lock);
    mlc_predictor_free(latest); /* its weights last until its last clone is freed */
    latest = fresh;
    version = next;
    pthread_mutex_unlock(&lock);
}

static void *serve(void *wrong) {
    double x = 1, y = 0;
    const mlc_array row = mlc_matrix_f64(&x, 1, 1), answer = mlc_vector_f64(&y, 1);
    mlc_error error;
    mlc_predictor *own = NULL;
    for (int held = 0; held < VERSIONS; sched_yield()) { /* a server would await a request */
        if (held != version) {
            mlc_predictor_free(own);
            pthread_mutex_lock(&lock);
            check(mlc_predictor_clone(&own, latest, &error), &error);
            held = version;
            pthread_mutex_unlock(&lock);
            swaps++;
        }
        check(mlc_predictor_predict(own, &row, &answer, &error), &error);
        *(int *)wrong += fabs(y - held) > 1e-9;
    }
    mlc_predictor_free(own);
    return NULL;
}

int main(void) {
    mlc_error error;
    mlc_model *model;
    check(mlc_model_new(&model, "linear", "", &error), &error);
    publish(model, 1);

    pthread_t threads[THREADS];
    int wrong[THREADS] = {0}, all_wrong = 0;
    for (int t = 0; t < THREADS; t++)
        if (pthread_create(&threads[t], NULL, serve, &wrong[t]))
            return EXIT_FAILURE;
    for (int next = 2; next <= VERSIONS; next++) {
        while (swaps < THREADS * (next - 1)) /* only so that every thread sees every version */
            sched_yield();
        publish(model, next);
    }
    for (int t = 0; t < THREADS; t++) {
        pthread_join(threads[t], NULL);
        all_wrong += wrong[t];
    }
    printf("%d swaps, %d wrong answers\n", swaps, all_wrong);
    mlc_predictor_free(latest);
    mlc_model_free(model);
    return all_wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
