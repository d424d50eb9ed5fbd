/* Priority sampling (Duffield, Lund and Thorup, 2007), in one pass. A row of importance m has the
 * priority m / u, for a uniform u, and the highest are kept. If t is the highest that is not, then
 * a kept row stands for max(1, t / m) like itself, which makes weighted sums unbiased. */
#include "models/kmeans/clustering.h"

#include <math.h>

typedef struct {
    double priority, importance, weight;
    size_t slot;    /* its row of the sample */
    size_t waiting; /* 1 + its row of the present chunk until that is copied, and then 0 */
} entry;

typedef struct {
    entry *heap; /* the lowest priority first; unused entries have -1 */
    size_t count;
    double threshold;
    mlc_random random;
} reservoir;

static void replace_lowest(reservoir *self, entry new) {
    entry *heap = self->heap;
    size_t place = 0;
    for (size_t child = 1; child < self->count; child = 2 * place + 1) {
        child += child + 1 < self->count && heap[child + 1].priority < heap[child].priority;
        if (heap[child].priority >= new.priority)
            break;
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = new;
}

static void offer(reservoir *self, size_t row, double weight, double importance) {
    const double u = 1 - mlc_random_uniform(&self->random);
    if (importance < self->threshold * u)
        return;
    const double priority = importance > 0 ? importance / u : 0, lowest = self->heap[0].priority;
    self->threshold = fmax(self->threshold, fmin(priority, lowest));
    if (priority > lowest)
        replace_lowest(self, (entry){priority, importance, weight, self->heap[0].slot, row + 1});
}

static void offer_chunk(reservoir *kept, const mlc_clustering *self, const mlc_rows *chunk,
                        double spread) {
    const double scale = 1 / self->fit->rows->total_weight;
    for (size_t first = 0, count; first < chunk->count; first += count) {
        count = spread > 0 ? mlc_clustering_survey(self, chunk, first) : chunk->count;
        for (size_t i = 0; i < count; i++) {
            const double weight = scale * mlc_rows_weight(chunk, mlc_rows_at(chunk, first + i));
            offer(kept, first + i, weight,
                  spread > 0 ? weight * (spread + self->squares[i]) : weight);
        }
    }
}

/* Rows that lie as they are needed are not copied. */
static mlc_status take_all(mlc_cluster_sample *sample, const mlc_clustering *self, mlc_arena *arena,
                           mlc_error *error) {
    const mlc_rows *rows = self->fit->rows;
    const bool in_place =
        !rows->stream &&
        mlc_pipeline_borrow(&sample->rows, &self->fit->learner->inputs, &rows->data->x,
                            mlc_rows_range(rows, 0, rows->count), self->precision);
    if (!in_place)
        sample->rows = mlc_clustering_take(self, rows->count, arena);
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "a sample of the rows");
    size_t slot = 0;
    for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);)
        for (size_t i = 0; i < chunk->count && slot < rows->count; i++, slot++) {
            mlc_real_set(sample->weights, slot, self->precision,
                         mlc_rows_weight(chunk, mlc_rows_at(chunk, i)) / rows->total_weight);
            if (!in_place)
                mlc_clustering_put(self, sample->rows, slot, mlc_clustering_read(self, chunk, i));
        }
    return mlc_rows_status(rows, error);
}

mlc_status mlc_clustering_sample(mlc_cluster_sample *sample, const mlc_clustering *self,
                                 size_t count, double spread, mlc_random random, mlc_arena *arena,
                                 mlc_error *error) {
    const mlc_rows *rows = self->fit->rows;
    sample->count = mlc_min(count, rows->count);
    sample->weights = mlc_take(arena, sample->count, mlc_real_size(self->precision));
    if (count >= rows->count)
        return take_all(sample, self, arena, error);
    sample->rows = mlc_clustering_take(self, count, arena);
    reservoir kept = {mlc_take(arena, count, sizeof(entry)), count, 0, random};
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "a sample of the rows");
    for (size_t i = 0; i < count; i++)
        kept.heap[i] = (entry){.priority = -1, .slot = i};
    if (spread > 0)
        self->loops->prepare(&self->centres);

    for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);) {
        offer_chunk(&kept, self, chunk, spread);
        for (entry *at = kept.heap; at < kept.heap + count; at++)
            if (at->waiting) {
                mlc_clustering_put(self, sample->rows, at->slot,
                                   mlc_clustering_read(self, chunk, at->waiting - 1));
                at->waiting = 0;
            }
    }
    for (const entry *at = kept.heap; at < kept.heap + count; at++)
        mlc_real_set(sample->weights, at->slot, self->precision,
                     at->weight * fmax(1, kept.threshold / at->importance));
    return mlc_rows_status(rows, error);
}
