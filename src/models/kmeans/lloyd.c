/* Lloyd's algorithm: in each epoch the centres move to the means of their rows, and the rows to
 * their nearest centres. With bounds, an epoch measures only the rows that may have moved, and
 * corrects the sums by those that did. */
#include "models/kmeans/clustering.h"

#include <math.h>

/* A margin costs about as much to keep as so many columns do to read. */
enum { COLUMNS_PER_GROUP = 4 };

/* Corrected sums keep the rounding errors of their larger past. So they are counted afresh when the
 * inertia, or the weight of a cluster, has fallen to this share of what it was. */
static const double least_inertia = 0x1p-4, least_weight = 0x1p-20;

/* A row that may become the centre of an empty cluster. */
typedef struct {
    double square, weight; /* its squared distance, and the weight of all its copies */
    size_t cluster, slot;  /* where it is now, and its place among the spare rows */
} outlier;

typedef struct {
    outlier *outliers;   /* [clusters] */
    double *old_weights; /* [clusters] */
    double counted;      /* the inertia at the last fresh pass */
} run;

/* ---- Empty clusters ---- */

static size_t count_empty(const mlc_clustering *self) {
    size_t count = 0;
    for (size_t j = 0; j < self->centres.count; j++)
        count += self->weights[j] == 0;
    return count;
}

/* Enters a row in a list of `wanted` distinct ones, the farthest first. */
static void enter(outlier *list, size_t wanted, const mlc_clustering *self, outlier new,
                  const void *row) {
    for (outlier *old = list; old < list + wanted && old->square > 0; old++)
        if (self->loops->are_equal(row, mlc_clustering_row(self, self->spare, old->slot),
                                   self->centres.width)) {
            old->weight += new.weight;
            return;
        }
    size_t place = wanted - 1;
    if (new.square == list[place].square)
        return;
    new.slot = list[place].slot;
    mlc_clustering_put(self, self->spare, new.slot, row);
    for (; place > 0 && list[place - 1].square < new.square; place--)
        list[place] = list[place - 1];
    list[place] = new;
}

/* Places in the list that no row fills have the square 0. */
static mlc_status find_outliers(outlier *list, size_t wanted, const mlc_clustering *self,
                                mlc_error *error) {
    const mlc_rows *rows = self->fit->rows;
    for (size_t n = 0; n < wanted; n++)
        list[n] = (outlier){.slot = n};
    for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);)
        for (size_t first = 0, count; first < chunk->count; first += count) {
            count = mlc_clustering_survey(self, chunk, first);
            for (size_t i = 0; i < count; i++) {
                const outlier new = {self->squares[i],
                                     mlc_rows_weight(chunk, mlc_rows_at(chunk, first + i)),
                                     self->nearest[i], 0};
                if (new.square > 0 && new.square >= list[wanted - 1].square)
                    enter(list, wanted, self, new, mlc_clustering_read(self, chunk, first + i));
            }
        }
    MLC_TRY(mlc_rows_status(rows, error));
    if (list[0].square == 0)
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "the squared distances between the rows underflow; scale x up, or add the "
                        "transform standardize");
    return MLC_OK;
}

/* Takes a row out of its cluster. If it was all but alone there, that centre stays where it is. */
static void withdraw(mlc_clustering *self, const outlier *row) {
    const size_t stride = self->centres.values.stride;
    const void *centre = mlc_clustering_row(self, self->centres.values, row->cluster);
    const void *x = mlc_clustering_row(self, self->spare, row->slot);
    double *offsets = self->offsets + row->cluster * stride, *weight = &self->weights[row->cluster];
    *weight = *weight - row->weight > least_weight * *weight ? *weight - row->weight : 0;
    for (size_t p = 0; p < self->centres.width; p++)
        offsets[p] -= row->weight * (mlc_real_get(x, p, self->precision) -
                                     mlc_real_get(centre, p, self->precision));
}

/* Gives the empty clusters the rows that lie farthest from their centres. */
static mlc_status relocate(mlc_clustering *self, outlier *list, size_t empty, mlc_error *error) {
    MLC_TRY(find_outliers(list, empty, self, error));
    size_t found = 0;
    for (size_t j = 0; found < empty && list[found].square > 0; j++)
        if (self->weights[j] == 0)
            mlc_clustering_put(self, self->centres.values, j,
                               mlc_clustering_row(self, self->spare, list[found++].slot));
    for (size_t n = 0; n < found; n++)
        withdraw(self, &list[n]);
    return MLC_OK;
}

/* ---- Epochs ---- */

/* The bounds never take more memory than the input does, and a stream has none. */
static mlc_cluster_bounds plan_bounds(const mlc_clustering *self, mlc_arena *arena) {
    const mlc_rows *rows = self->fit->rows;
    const size_t clusters = self->centres.count, size = mlc_real_size(self->precision);
    const size_t row_bytes = mlc_rows_bytes(rows) / rows->count;
    if (rows->stream || row_bytes < sizeof(uint32_t) + size)
        return (mlc_cluster_bounds){0};
    const size_t most = mlc_clamp(self->centres.width / COLUMNS_PER_GROUP, 1,
                                  (row_bytes - sizeof(uint32_t)) / size);
    const size_t group_size = mlc_divide_up(clusters, most);
    const size_t groups = mlc_divide_up(clusters, group_size);
    const size_t padded = mlc_round_up(rows->count, MLC_PAD);
    return (mlc_cluster_bounds){groups, group_size, mlc_take(arena, padded, sizeof(uint32_t)),
                                mlc_take(arena, padded, groups * size),
                                mlc_take(arena, clusters + groups, size)};
}

static mlc_status count_afresh(mlc_clustering *self, run *state, mlc_error *error) {
    MLC_TRY(mlc_clustering_assign(self, true, error));
    state->counted = self->inertia;
    return MLC_OK;
}

static bool sums_are_sound(const mlc_clustering *self, const run *state) {
    for (size_t j = 0; j < self->centres.count; j++)
        if (self->weights[j] <= least_weight * state->old_weights[j])
            return false;
    return self->inertia >= least_inertia * state->counted;
}

static mlc_status run_epoch(mlc_clustering *self, run *state, mlc_error *error) {
    const size_t empty = count_empty(self);
    if (empty)
        MLC_TRY(relocate(self, state->outliers, empty, error));
    self->loops->move(self);
    if (empty || !self->bounds.groups)
        return count_afresh(self, state, error);
    memcpy(state->old_weights, self->weights, self->centres.count * sizeof(double));
    MLC_TRY(mlc_clustering_assign(self, false, error));
    return sums_are_sound(self, state) ? MLC_OK : count_afresh(self, state, error);
}

static mlc_status iterate(mlc_clustering *self, run *state, mlc_error *error) {
    const mlc_fit *fit = self->fit;
    mlc_monitor monitor;
    MLC_TRY(mlc_monitor_begin(&monitor, fit, fit->training->epochs, 0, error));
    MLC_TRY(count_afresh(self, state, error));
    while (!fit->report->stop) {
        const double before = self->inertia;
        MLC_TRY(run_epoch(self, state, error));
        MLC_TRY(
            mlc_monitor_end_iteration(&monitor, self->inertia / fit->rows->total_weight, error));
        const bool settled =
            !self->moved || before - self->inertia <= fit->training->tolerance * before;
        if (!fit->report->stop && settled && !count_empty(self))
            fit->report->stop = MLC_STOP_CONVERGED;
        else if (!fit->report->stop && monitor.progress.epoch == fit->training->epochs)
            fit->report->stop = MLC_STOP_OUT_OF_EPOCHS;
    }
    mlc_monitor_end(&monitor);
    mlc_report_set(fit->report, "inertia", self->inertia);
    return MLC_OK;
}

mlc_status mlc_clustering_descend(mlc_clustering *self, mlc_error *error) {
    mlc_arena arena = {0};
    run state = {.outliers = mlc_take(&arena, self->centres.count, sizeof(outlier)),
                 .old_weights = mlc_take(&arena, self->centres.count, sizeof(double))};
    self->bounds = plan_bounds(self, &arena);
    const mlc_status status =
        arena.failed ? MLC_OUT_OF_MEMORY(error, "the rows' bounds") : iterate(self, &state, error);
    self->bounds = (mlc_cluster_bounds){0};
    mlc_arena_free(&arena);
    return status;
}
