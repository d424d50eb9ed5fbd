/* The first centres, by greedy k-means++ (Arthur and Vassilvitskii, 2007): of a few candidates,
 * drawn by weight times squared distance from the centres so far, the next centre is the one that
 * leaves the least inertia.
 *
 * That takes a pass for each centre, so it works on a sample. A plain sample would miss small,
 * remote clusters. It therefore only gives rough centres, and the sample that counts favours the
 * rows that lie far from those. */
#include "base/pool.h"
#include "models/kmeans/clustering.h"

#include <math.h>

/* The rows of a sample: so many for each cluster and some more, fewer if they are large. The rough
 * centres get a part of that. */
enum {
    ROWS_PER_CLUSTER = 48,
    FEWEST_ROWS_PER_CLUSTER = 4,
    MORE_ROWS = 1024,
    SAMPLE_BYTES = 32 << 20,
    ROUGH_PART = 4
};

typedef struct {
    size_t rows;       /* in the sample */
    double spread;     /* as for mlc_clustering_sample */
    size_t candidates; /* for each centre */
    bool by_distance;  /* otherwise any row that is not yet a centre is as good as another */
} recipe;

typedef struct {
    const mlc_clustering *self;
    mlc_cluster_sample sample;
    mlc_centres candidates;
    void *closest;      /* real[rows]: squared distances from the centres so far */
    mlc_block lowered;  /* [candidates][rows]: the same with each candidate */
    double *cumulative; /* [rows]: of the chances */
    double *sums;       /* [lanes][MLC_CANDIDATES] */
} seeding;

static void draw_candidates(seeding *work, bool by_distance, mlc_random *random) {
    const mlc_clustering *self = work->self;
    const size_t count = work->sample.count;
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        const double square = mlc_real_get(work->closest, i, self->precision);
        work->cumulative[i] = total += mlc_real_get(work->sample.weights, i, self->precision) *
                                       (by_distance ? square : square > 0);
    }
    /* If no row has a chance, the first is repeated, and its empty cluster relocated later. */
    for (size_t j = 0; j < work->candidates.count; j++) {
        const double mark = total * (1 - mlc_random_uniform(random));
        size_t pick = 0;
        for (size_t left = count; left > 1; left -= left / 2)
            pick += work->cumulative[pick + left / 2 - 1] < mark ? left / 2 : 0;
        mlc_clustering_put(self, work->candidates.values, j,
                           mlc_clustering_row(self, work->sample.rows, pick));
    }
}

static void try_part(void *context, size_t part, size_t parts) {
    const seeding *work = context;
    work->self->loops->try_candidates(work->sums + part * MLC_CANDIDATES, work->lowered,
                                      work->closest, &work->candidates, &work->sample,
                                      &work->self->lanes[part],
                                      mlc_cut(work->sample.count, MLC_TILE_ROWS, part, parts));
}

/* Makes the best candidate the centre of `cluster`, and returns the mean squared distance. */
static double adopt_best(seeding *work, size_t cluster) {
    const mlc_clustering *self = work->self;
    const size_t parts = mlc_clustering_threads(self, work->sample.count, work->candidates.count);
    self->loops->prepare(&work->candidates);
    mlc_parallel(parts, try_part, work);
    size_t best = 0;
    for (size_t j = 0; j < work->candidates.count; j++) {
        for (size_t part = 1; part < parts; part++)
            work->sums[j] += work->sums[part * MLC_CANDIDATES + j];
        best = work->sums[j] < work->sums[best] ? j : best;
    }
    mlc_clustering_put(self, self->centres.values, cluster,
                       mlc_clustering_row(self, work->candidates.values, best));
    memcpy(work->closest, mlc_clustering_row(self, work->lowered, best),
           work->sample.count * mlc_real_size(self->precision));
    return work->sums[best];
}

/* *loss receives the mean squared distance of the sample from the centres. */
static mlc_status choose(double *loss, const mlc_clustering *self, recipe how, mlc_random random,
                         mlc_arena *arena, mlc_error *error) {
    seeding work = {.self = self};
    MLC_TRY(mlc_clustering_sample(&work.sample, self, how.rows, how.spread,
                                  mlc_random_branch(random, 0), arena, error));
    const size_t size = mlc_real_size(self->precision);
    const size_t rows = mlc_round_up(work.sample.count, MLC_TILE_ROWS) + MLC_PAD;
    work.candidates = (mlc_centres){
        mlc_clustering_take(self, how.candidates, arena), 1, self->centres.width,
        mlc_take(arena, mlc_centres_room(how.candidates, self->centres.values.stride), size)};
    work.closest = mlc_take(arena, rows, size);
    work.lowered = (mlc_block){mlc_take(arena, how.candidates, rows * size), rows};
    work.cumulative = mlc_take(arena, rows, sizeof(double));
    work.sums = mlc_take(arena, self->lane_count, MLC_CANDIDATES * sizeof(double));
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the choice of the first centres");

    for (size_t i = 0; i < rows; i++)
        mlc_real_set(work.closest, i, self->precision, INFINITY);
    for (size_t cluster = 0; cluster < self->centres.count; cluster++) {
        draw_candidates(&work, how.by_distance && cluster > 0, &random);
        *loss = adopt_best(&work, cluster);
        work.candidates.count = how.candidates;
    }
    return MLC_OK;
}

static mlc_status follow(double *loss, const mlc_clustering *self, recipe how, mlc_random random,
                         mlc_error *error) {
    mlc_arena arena = {0};
    const mlc_status status = choose(loss, self, how, random, &arena, error);
    mlc_arena_free(&arena);
    return status;
}

mlc_status mlc_clustering_seed(mlc_clustering *self, bool spread_out, mlc_random random,
                               mlc_error *error) {
    const size_t clusters = self->centres.count;
    const size_t row_bytes = self->centres.values.stride * mlc_real_size(self->precision);
    const size_t rows = mlc_clamp(SAMPLE_BYTES / row_bytes, FEWEST_ROWS_PER_CLUSTER * clusters,
                                  ROWS_PER_CLUSTER * clusters + MORE_ROWS);
    const recipe rough = {rows / ROUGH_PART, 0, 1, spread_out};
    /* Candidates are cheap on a sample. On all rows, it takes two more than the usual number. */
    recipe fine = {rows, 0, mlc_min(4 + (size_t)log((double)clusters), MLC_CANDIDATES), true};
    double loss = 0;
    if (!spread_out || clusters == 1)
        return follow(&loss, self, rough, random, error);
    if (rows < self->fit->rows->count) {
        MLC_TRY(follow(&loss, self, rough, mlc_random_branch(random, 1), error));
        fine.candidates = MLC_CANDIDATES;
        fine.spread = fmax(loss, 0x1p-900); /* a sample of few distinct rows may leave none */
    }
    return follow(&loss, self, fine, random, error);
}
