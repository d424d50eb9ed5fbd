/* Plans a k-means fit, and shares its passes over the rows among threads. */
#include "models/kmeans/clustering.h"

#include "base/pool.h"

#include <math.h>

MLC_DISPATCH(mlc_cluster_loops, mlc_cluster_loops);

/* A lane has sums for every cluster, so it should have several rows for each. Enormous rows are
 * read MLC_PAD at a time. */
enum { LANE_ROWS_PER_CLUSTER = 4, MOST_TILE_BYTES = 4 << 20 };

/* What reading a value costs, in multiplications of a matrix product. */
enum { READING_COST = 16 };

static size_t cost_of_row(size_t width, size_t centres) {
    return (centres + READING_COST) * (width + MLC_PAD);
}

size_t mlc_clustering_threads(const mlc_clustering *self, size_t rows, size_t centres) {
    return mlc_threads_for(cost_of_row(self->centres.width, centres), rows,
                           mlc_min(self->lane_count, mlc_divide_up(rows, MLC_TILE_ROWS)));
}

static mlc_cluster_lane plan_lane(const mlc_clustering *self, mlc_arena *arena) {
    const size_t clusters = self->centres.count;
    return (mlc_cluster_lane){
        .reader = mlc_reader_plan(&self->fit->learner->inputs, self->tile, self->precision, arena),
        .distances = mlc_take(arena, mlc_distances_room(mlc_max(clusters, MLC_CANDIDATES)),
                              mlc_real_size(self->precision)),
        .offsets = mlc_take(arena, clusters, self->centres.values.stride * sizeof(double)),
        .weights = mlc_take(arena, clusters, sizeof(double)),
    };
}

mlc_status mlc_clustering_plan(mlc_clustering *self, const mlc_fit *fit, mlc_error *error) {
    const mlc_graph *graph = &fit->learner->graph;
    const mlc_tensor *tensor = &mlc_graph_last(graph)->tensors[0];
    const size_t clusters = tensor->rows, stride = tensor->padded_columns, rows = fit->rows->count;
    const size_t size = mlc_real_size(graph->precision), surveyed = mlc_min(rows, MLC_SURVEY_ROWS);
    mlc_arena *arena = fit->arena;
    *self = (mlc_clustering){
        .fit = fit,
        .loops = mlc_cluster_loops_variants[graph->precision][mlc_isa()],
        .precision = graph->precision,
        .centres = {{graph->values, stride},
                    clusters,
                    tensor->columns,
                    mlc_take(arena, mlc_centres_room(clusters, stride), size)},
        .offsets = mlc_take(arena, clusters, stride * sizeof(double)),
        .weights = mlc_take(arena, clusters, sizeof(double)),
        .nearest = mlc_take(arena, surveyed, sizeof(uint32_t)),
        .squares = mlc_take(arena, surveyed, sizeof(double)),
        .tile = mlc_clamp(MOST_TILE_BYTES / (stride * size), MLC_PAD, MLC_TILE_ROWS),
        .lane_count =
            mlc_clamp(rows / (LANE_ROWS_PER_CLUSTER * clusters), 1, (size_t)fit->training->threads),
    };
    self->spare = mlc_clustering_take(self, clusters, arena);
    self->lane_count = mlc_clustering_threads(self, rows, clusters);
    self->lanes = mlc_take(arena, self->lane_count, sizeof *self->lanes);
    for (size_t i = 0; self->lanes && i < self->lane_count; i++)
        self->lanes[i] = plan_lane(self, arena);
    return arena->failed ? MLC_OUT_OF_MEMORY(error, "the clusters' sums") : MLC_OK;
}

/* Some rows of a chunk, to be shared among the lanes. */
typedef struct {
    const mlc_clustering *self;
    const mlc_rows *chunk;
    size_t first, count;
    bool afresh;
} job;

static void assign_part(void *context, size_t part, size_t parts) {
    const job *work = context;
    const mlc_clustering *self = work->self;
    (work->afresh ? self->loops->assign : self->loops->reassign)(
        self, &self->lanes[part], work->chunk, mlc_cut(work->count, MLC_TILE_ROWS, part, parts));
}

/* Adds what a lane has counted, and clears it for the next pass. */
static void collect(mlc_clustering *self, mlc_cluster_lane *lane) {
    const size_t clusters = self->centres.count, size = clusters * self->centres.values.stride;
    const mlc_loops *loops = mlc_loops_for(MLC_FLOAT64);
    loops->add(self->offsets, lane->offsets, 1, size);
    loops->add(self->weights, lane->weights, 1, clusters);
    self->inertia += lane->inertia;
    self->moved += lane->moved;
    memset(lane->offsets, 0, size * sizeof(double));
    memset(lane->weights, 0, clusters * sizeof(double));
    lane->inertia = 0;
    lane->moved = 0;
}

mlc_status mlc_clustering_assign(mlc_clustering *self, bool afresh, mlc_error *error) {
    const mlc_rows *rows = self->fit->rows;
    const size_t clusters = self->centres.count;
    self->moved = 0;
    if (afresh) {
        memset(self->offsets, 0, clusters * self->centres.values.stride * sizeof(double));
        memset(self->weights, 0, clusters * sizeof(double));
        self->inertia = 0;
    }
    if (afresh && self->bounds.groups)
        memset(self->bounds.travels, 0,
               (clusters + self->bounds.groups) * mlc_real_size(self->precision));
    self->loops->prepare(&self->centres);
    for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);)
        mlc_parallel(mlc_clustering_threads(self, chunk->count, clusters), assign_part,
                     &(job){self, chunk, 0, chunk->count, afresh});
    MLC_TRY(mlc_rows_status(rows, error));
    for (size_t i = 0; i < self->lane_count; i++)
        collect(self, &self->lanes[i]);
    if (!isfinite(self->inertia))
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "the squared distances between the rows overflow; scale x down, or add "
                        "the transform standardize");
    return MLC_OK;
}

static void survey_part(void *context, size_t part, size_t parts) {
    const job *work = context;
    work->self->loops->survey(work->self, &work->self->lanes[part], work->chunk, work->first,
                              mlc_cut(work->count, MLC_TILE_ROWS, part, parts));
}

size_t mlc_clustering_survey(const mlc_clustering *self, const mlc_rows *chunk, size_t first) {
    const size_t count = mlc_min(MLC_SURVEY_ROWS, chunk->count - first);
    mlc_parallel(mlc_clustering_threads(self, count, self->centres.count), survey_part,
                 &(job){self, chunk, first, count, false});
    return count;
}

mlc_status mlc_clustering_check_rows(const mlc_clustering *self, mlc_error *error) {
    const mlc_rows *rows = self->fit->rows;
    const size_t clusters = self->centres.count;
    size_t found = 0;
    for (mlc_rows *chunk = NULL; found < clusters && mlc_rows_next(rows, &chunk);)
        for (size_t i = 0; found < clusters && i < chunk->count; i++) {
            const void *row = mlc_clustering_read(self, chunk, i);
            size_t same = 0;
            while (same < found &&
                   !self->loops->are_equal(row, mlc_clustering_row(self, self->spare, same),
                                           self->centres.width))
                same++;
            if (same == found)
                mlc_clustering_put(self, self->spare, found++, row);
        }
    MLC_TRY(mlc_rows_status(rows, error));
    if (found < clusters)
        return MLC_FAIL(error, MLC_ERROR_DATA, "clusters=%zu, but x has only %zu distinct row%s%s",
                        clusters, found, found == 1 ? "" : "s",
                        self->precision == MLC_FLOAT32 ? " in float32" : "");
    return MLC_OK;
}
