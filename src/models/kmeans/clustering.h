/* A k-means fit in progress: the centres, and the passes that take rows to them. */
#pragma once

#include "kernels/distances.h"
#include "layers/reader.h"
#include "training/monitor.h"

#include <string.h>

/* Seeding weighs up to so many candidates for a centre. A survey covers up to so many rows. */
enum { MLC_CANDIDATES = 16, MLC_SURVEY_ROWS = 16384 };

/* What one thread works with. */
typedef struct {
    _Alignas(MLC_CACHE_LINE) mlc_reader reader;
    void *distances;
    /* What its rows add, in one pass, to the clustering's members of these names: */
    double *offsets, *weights, inertia;
    size_t moved;
} mlc_cluster_lane;

/* What spares a row from being measured while its centre is surely still the nearest (Hamerly,
 * 2010; by groups of centres as in Ding et al., 2015). A row's margin for a group is how much
 * farther it is from that group's other centres than from its own. It can shrink by no more than
 * its own centre and the group travel, so it is stored with their travels so far added, and holds
 * until their sum catches up with it. */
typedef struct {
    size_t groups, group_size; /* no groups if there are no bounds */
    uint32_t *labels;          /* [rows] */
    void *margins;             /* real[rows / LANES][groups][LANES] */
    void *travels;             /* real[clusters + groups]; each step of a group is its longest */
} mlc_cluster_bounds;

/* Some rows that stand for all. */
typedef struct {
    size_t count;
    mlc_block rows;
    void *weights; /* real[count], as shares of the whole */
} mlc_cluster_sample;

typedef struct mlc_cluster_loops mlc_cluster_loops;

typedef struct {
    const mlc_fit *fit;
    const mlc_cluster_loops *loops;
    mlc_precision precision;
    mlc_centres centres; /* the learner's own tensor */
    mlc_block spare;     /* as many rows again, for any function to use */

    /* Of the rows as they were last assigned. Sums are taken from the centres, so that they lose
     * nothing far from the origin. */
    double *offsets; /* [clusters][stride]: the sum of weight * (row - centre) */
    double *weights; /* [clusters] */
    double inertia;
    size_t moved; /* the rows that changed cluster; in a fresh pass, all */
    mlc_cluster_bounds bounds;

    /* The last survey: each row's centre, and its squared distance from it. */
    uint32_t *nearest;
    double *squares;

    size_t tile; /* the rows that a reader takes at once */
    size_t lane_count;
    mlc_cluster_lane *lanes;
} mlc_clustering;

/* ---- loops.c: one thread's share, in the working precision ---- */

struct mlc_cluster_loops {
    void (*prepare)(const mlc_centres *centres);
    /* Counts all these rows into the lane, or by the bounds only their changes. */
    void (*assign)(const mlc_clustering *self, mlc_cluster_lane *lane, const mlc_rows *chunk,
                   mlc_range rows);
    void (*reassign)(const mlc_clustering *self, mlc_cluster_lane *lane, const mlc_rows *chunk,
                     mlc_range rows);
    /* Fills places `rows` of the survey that begins at the chunk's row `first`. */
    void (*survey)(const mlc_clustering *self, const mlc_cluster_lane *lane, const mlc_rows *chunk,
                   size_t first, mlc_range rows);
    /* Lowers the sample's squared distances, `closest`, by each candidate in turn into that row of
     * `lowered`, and gives the weighted sums of those. Both are padded to whole tiles. */
    void (*try_candidates)(double *sums, mlc_block lowered, const void *closest,
                           const mlc_centres *candidates, const mlc_cluster_sample *sample,
                           const mlc_cluster_lane *lane, mlc_range rows);
    /* Moves each centre that has weight to the mean of its rows, and keeps up the offsets, the
     * inertia and the travels. */
    void (*move)(mlc_clustering *self);
    bool (*are_equal)(const void *x, const void *y, size_t width);
};

/* ---- clustering.c ---- */

mlc_status mlc_clustering_plan(mlc_clustering *self, const mlc_fit *fit, mlc_error *error);

/* Gives every row to its nearest centre: afresh, or by the bounds that the last pass left. */
mlc_status mlc_clustering_assign(mlc_clustering *self, bool afresh, mlc_error *error);

/* Measures a chunk's rows from `first` on against prepared centres, and returns how many. */
size_t mlc_clustering_survey(const mlc_clustering *self, const mlc_rows *chunk, size_t first);

/* Fails unless there are as many distinct rows as clusters. */
mlc_status mlc_clustering_check_rows(const mlc_clustering *self, mlc_error *error);

/* The threads that it repays to measure so many rows against so many centres. */
size_t mlc_clustering_threads(const mlc_clustering *self, size_t rows, size_t centres);

/* One row of a chunk, until the next is read. */
static inline const void *mlc_clustering_read(const mlc_clustering *self, const mlc_rows *chunk,
                                              size_t i) {
    return mlc_reader_read(&self->lanes[0].reader, chunk, i, 1).data;
}

static inline void *mlc_clustering_row(const mlc_clustering *self, mlc_block block, size_t i) {
    return mlc_block_from(block, i, self->precision).data;
}

static inline void mlc_clustering_put(const mlc_clustering *self, mlc_block block, size_t i,
                                      const void *row) {
    memcpy(mlc_clustering_row(self, block, i), row,
           self->centres.width * mlc_real_size(self->precision));
}

/* Room for rows that are laid out as the centres are. */
static inline mlc_block mlc_clustering_take(const mlc_clustering *self, size_t rows,
                                            mlc_arena *arena) {
    const size_t stride = self->centres.values.stride;
    return (mlc_block){mlc_take(arena, rows, stride * mlc_real_size(self->precision)), stride};
}

/* ---- sample.c ---- */

/* Draws `count` rows, or all if there are no more, each in proportion to its weight. If `spread` is
 * positive, that is multiplied by `spread` plus its squared distance from the centres. */
mlc_status mlc_clustering_sample(mlc_cluster_sample *sample, const mlc_clustering *self,
                                 size_t count, double spread, mlc_random random, mlc_arena *arena,
                                 mlc_error *error);

/* ---- seeding.c ---- */

/* Sets the centres to rows: by greedy k-means++ if `spread_out`, and otherwise at random. */
mlc_status mlc_clustering_seed(mlc_clustering *self, bool spread_out, mlc_random random,
                               mlc_error *error);

/* ---- lloyd.c ---- */

/* Improves the centres until they settle, and writes the report of that. */
mlc_status mlc_clustering_descend(mlc_clustering *self, mlc_error *error);
