/* Predicting while other threads predict and fit. ThreadSanitizer runs this too. */
#include "support.h"

#include <pthread.h>

enum { ROWS = 256, COLUMNS = 40, OUTPUTS = 3, READERS = 8, FITTERS = 2, ROUNDS = 12 };

/* Threads cannot use cmocka's checks, so they count their failures. */
typedef struct {
    mlc_model *model;
    const mlc_dataset *data;
    double *x, *wanted, *got;
    int failures;
} job;

/* The answers of a predictor for all rows, then for the first alone, then those of the model. */
enum { ANSWERS = (2 * ROWS + 1) * OUTPUTS };

static bool answer(const job *self, double *answers) {
    const mlc_array all = mlc_matrix_f64(self->x, ROWS, COLUMNS);
    const mlc_array one = mlc_matrix_f64(self->x, 1, COLUMNS);
    const mlc_array outputs[] = {mlc_matrix_f64(answers, ROWS, OUTPUTS),
                                 mlc_matrix_f64(answers + ROWS * OUTPUTS, 1, OUTPUTS),
                                 mlc_matrix_f64(answers + (ROWS + 1) * OUTPUTS, ROWS, OUTPUTS)};
    mlc_predictor *predictor, *clone = NULL;
    const bool failed = mlc_predictor_new(&predictor, self->model, NULL) ||
                        mlc_predictor_clone(&clone, predictor, NULL) ||
                        mlc_predictor_predict(predictor, &all, &outputs[0], NULL) ||
                        mlc_predictor_predict(clone, &one, &outputs[1], NULL) ||
                        mlc_model_predict(self->model, self->data, &outputs[2], NULL);
    mlc_predictor_free(predictor);
    mlc_predictor_free(clone);
    return !failed;
}

static void *predict(void *context) {
    job *self = context;
    for (int round = 0; round < ROUNDS; round++) {
        self->failures += !answer(self, self->got);
        for (size_t i = 0; i < ANSWERS; i++)
            self->failures += self->got[i] != self->wanted[i];
    }
    return NULL;
}

static void *fit(void *context) {
    job *self = context;
    for (int round = 0; round < ROUNDS / 4; round++)
        self->failures += mlc_model_fit(self->model, self->data, NULL, NULL) != MLC_OK;
    return NULL;
}

TEST(eight_threads_predict_from_one_model_while_two_fit_theirs) {
    double *x = normals(ROWS * COLUMNS);
    const mlc_dataset *data = dataset_of(mlc_matrix_f64(x, ROWS, COLUMNS),
                                         mlc_matrix_f64(normals(ROWS * OUTPUTS), ROWS, OUTPUTS));
    mlc_model *lone = fitted_to(data, "network", "epochs=1 threads=2 batch_size=128",
                                "standardize; dense units=96; batch_norm activation=relu; dropout; "
                                "dense units=32 activation=relu; dense");
    double *wanted = normals(ANSWERS);
    assert_true(answer(&(job){lone, data, .x = x}, wanted));

    mlc_model *shared = clone_of(lone); /* so that the threads race to make its snapshot */
    job jobs[READERS + FITTERS];
    pthread_t threads[COUNT(jobs)];
    for (size_t t = 0; t < COUNT(jobs); t++)
        jobs[t] =
            (job){t < READERS ? shared : clone_of(lone), data, x, wanted, normals(ANSWERS), 0};
    for (size_t t = 0; t < COUNT(jobs); t++)
        assert_int_equal(pthread_create(&threads[t], NULL, t < READERS ? predict : fit, &jobs[t]),
                         0);
    for (size_t t = 0; t < COUNT(jobs); t++)
        pthread_join(threads[t], NULL);
    for (size_t t = 0; t < COUNT(jobs); t++) {
        assert_int_equal(jobs[t].failures, 0);
        assert_true(same_bits(jobs[t].model, lone));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(eight_threads_predict_from_one_model_while_two_fit_theirs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
