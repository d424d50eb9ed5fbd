/* Running many fits. */
#include "evaluation/jobs.h"

#include "base/pool.h"

/* The values of x for each thread with which a single fit keeps all of them busy. */
enum { VALUES_PER_THREAD = 1 << 17 };

typedef struct {
    mlc_job job;
    void *context;
    size_t count;
    atomic_size_t next;
} queue;

static void work(void *context, size_t part, size_t parts) {
    (void)part, (void)parts;
    queue *self = context;
    for (size_t index; (index = atomic_fetch_add(&self->next, 1)) < self->count;)
        self->job(self->context, index, 1);
}

void mlc_run_jobs(size_t count, size_t threads, const mlc_dataset *data, mlc_job job,
                  void *context) {
    const size_t last = count % threads;
    const bool is_large = mlc_product(data->count, data->shape.size) >= threads * VALUES_PER_THREAD;
    queue self = {job, context, is_large && 2 * last <= threads ? count - last : count, 0};
    mlc_parallel(mlc_min(self.count, threads), work, &self);
    for (size_t index = self.count; index < count; index++)
        job(context, index, threads);
}

mlc_status mlc_fit_variant(mlc_model **fitted, const mlc_model *model, const char *changes,
                           const mlc_dataset *train, size_t threads, mlc_watch *watch,
                           mlc_error *error) {
    MLC_TRY(mlc_model_vary(fitted, model, changes, error));
    (*fitted)->settings.training.threads = (int64_t)threads;
    return mlc_model_fit_under(watch, *fitted, model, train, error);
}
