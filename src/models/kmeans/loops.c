/* The inner loops of k-means. Rows go a tile at a time, and each lane of a vector is a row. */
#include "models/kmeans/clustering.h"

typedef double wide __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double))));

/* So many are summed faster one by one. */
enum { FEW_COLUMNS = 3 };

/* Shrinks the margins and stretches the travels by more than their rounding. */
static const real caution = BY_PRECISION(0x1p-16F, 0x1p-36);

/* Some rows, measured. */
typedef struct {
    size_t count;
    mlc_block x;
    real *distances; /* [clusters][MLC_TILE_ROWS] */
    uint32_t nearest[MLC_TILE_ROWS];
    real least[MLC_TILE_ROWS];
} tile;

static void measure(tile *rows, const mlc_clustering *self, const mlc_cluster_lane *lane,
                    const mlc_rows *chunk, size_t first, size_t count) {
    rows->count = count;
    rows->x = mlc_reader_read(&lane->reader, chunk, first, count);
    rows->distances = lane->distances;
    MLC_VARIANT(mlc_distances)(rows->distances, &self->centres, rows->x, count);
    const size_t clusters = self->centres.count;
    MLC_VARIANT(mlc_nearest)(rows->nearest, rows->least, rows->distances, clusters, count);
}

/* Adds a row to a cluster, or with a negative weight takes it away. */
VEC_INLINE void count_row(const mlc_centres *centres, mlc_cluster_lane *lane, size_t cluster,
                          const real *x, double weight) {
    const size_t width = centres->width;
    const real *centre = block_at(centres->values, cluster, 0);
    double *offsets = lane->offsets + cluster * centres->values.stride;
    lane->weights[cluster] += weight;
    if (width <= FEW_COLUMNS)
        for (size_t p = 0; p < width; p++)
            offsets[p] += weight * (x[p] - centre[p]);
    else
        for (size_t p = 0; p < width; p += LANES)
            *(wide *)(offsets + p) +=
                weight * __builtin_convertvector(
                             vec_load(x + p, width - p) - vec_load(centre + p, LANES), wide);
}

/* ---- Bounds ---- */

static real *margins_of(const mlc_cluster_bounds *bounds, size_t row) {
    return (real *)bounds->margins + row / LANES * bounds->groups * LANES + row % LANES;
}

/* Notes the labels and margins of a tile, whose rows are the `picks`. Spoils its distances. */
static void set_bounds(const mlc_clustering *self, const tile *rows, mlc_picks picks) {
    const mlc_cluster_bounds bounds = self->bounds;
    const size_t clusters = self->centres.count;
    const real *travels = bounds.travels;
    real own_travels[MLC_TILE_ROWS], *margins[MLC_TILE_ROWS];
    for (size_t i = 0; i < rows->count; i++) {
        const size_t label = rows->nearest[i], row = mlc_pick(picks, i);
        bounds.labels[row] = (uint32_t)label;
        rows->distances[label * MLC_TILE_ROWS + i] = INFINITY;
        own_travels[i] = travels[label];
        margins[i] = margins_of(&bounds, row);
    }
    for (size_t i = 0; i < rows->count; i += LANES) {
        const size_t count = mlc_min(LANES, rows->count - i);
        const vec own = vec_sqrt(vec_load(rows->least + i, LANES));
        const vec own_travel = vec_load(own_travels + i, count);
        for (size_t g = 0, j = 0; g < bounds.groups; g++) {
            vec other = vec_all(INFINITY);
            for (const size_t end = mlc_min(clusters, j + bounds.group_size); j < end; j++)
                other = vec_min(other, vec_load(rows->distances + j * MLC_TILE_ROWS + i, LANES));
            const vec margin =
                (vec_sqrt(other) + own_travel + travels[clusters + g]) * (1 - caution) - own;
            for (size_t n = 0; n < count; n++)
                margins[i + n][g * LANES] = margin[n];
        }
    }
}

/* Lists the lanes, of `count` rows from `first` on, in which a margin has run out. */
static size_t list_due(uint32_t *lanes, const mlc_clustering *self, size_t first, size_t count) {
    const mlc_cluster_bounds *bounds = &self->bounds;
    const real *travels = bounds->travels, *margins = margins_of(bounds, first);
    vec least = vec_all(INFINITY), own_travel = {0};
    for (size_t g = 0; g < bounds->groups; g++)
        least =
            vec_min(least, vec_load(margins + g * LANES, LANES) - travels[self->centres.count + g]);
    UNROLL(16)
    for (size_t n = 0; n < LANES; n++)
        own_travel[n] = travels[bounds->labels[first + n]];
    return mlc_list_lanes(lanes, vec_first(count) & ~(least > own_travel));
}

static void travel(real *so_far, double step) {
    if (step > 0)
        *so_far = (real)((*so_far + step) * (1 + caution / 64));
}

/* ---- Passes ---- */

static void assign(const mlc_clustering *self, mlc_cluster_lane *lane, const mlc_rows *chunk,
                   mlc_range range) {
    const mlc_centres centres = self->centres;
    tile rows;
    for (size_t first = range.begin; first < range.end; first += self->tile) {
        measure(&rows, self, lane, chunk, first, mlc_min(self->tile, range.end - first));
        double inertia = 0;
        for (size_t i = 0; i < rows.count; i++) {
            const double weight = mlc_rows_weight(chunk, mlc_rows_at(chunk, first + i));
            count_row(&centres, lane, rows.nearest[i], block_at(rows.x, i, 0), weight);
            inertia += weight * rows.least[i];
        }
        lane->inertia += inertia;
        lane->moved += rows.count;
        if (self->bounds.groups)
            set_bounds(self, &rows, (mlc_picks){NULL, first, rows.count});
    }
}

/* Measures the rows that are `due` again, and counts those that change cluster. */
static void revisit(const mlc_clustering *self, mlc_cluster_lane *lane, const mlc_rows *chunk,
                    const size_t *due, size_t count) {
    size_t index[MLC_TILE_ROWS];
    for (size_t i = 0; i < count; i++)
        index[i] = mlc_rows_at(chunk, due[i]);
    tile rows;
    measure(&rows, self, lane, &(mlc_rows){.data = chunk->data, .count = count, .index = index}, 0,
            count);
    for (size_t i = 0; i < count; i++) {
        const size_t from = self->bounds.labels[due[i]], to = rows.nearest[i];
        if (from == to)
            continue;
        const double weight = mlc_rows_weight(chunk, index[i]);
        count_row(&self->centres, lane, from, block_at(rows.x, i, 0), -weight);
        count_row(&self->centres, lane, to, block_at(rows.x, i, 0), weight);
        lane->inertia += weight * (rows.least[i] - rows.distances[from * MLC_TILE_ROWS + i]);
        lane->moved++;
    }
    set_bounds(self, &rows, (mlc_picks){due, 0, count});
}

static void reassign(const mlc_clustering *self, mlc_cluster_lane *lane, const mlc_rows *chunk,
                     mlc_range range) {
    size_t due[MLC_TILE_ROWS + LANES] = {0}, waiting = 0;
    for (size_t first = range.begin; first < range.end; first += LANES) {
        uint32_t lanes[LANES] = {0};
        const size_t count = list_due(lanes, self, first, range.end - first);
        for (size_t n = 0; n < LANES; n++) /* a loop to `count` would be guessed wrong */
            due[waiting + n] = first + lanes[n];
        waiting += count;
        if (waiting >= self->tile) {
            revisit(self, lane, chunk, due, self->tile);
            waiting -= self->tile;
            memmove(due, due + self->tile, waiting * sizeof *due);
        }
    }
    if (waiting)
        revisit(self, lane, chunk, due, waiting);
}

static void survey(const mlc_clustering *self, const mlc_cluster_lane *lane, const mlc_rows *chunk,
                   size_t first, mlc_range range) {
    tile rows;
    for (size_t place = range.begin; place < range.end; place += self->tile) {
        measure(&rows, self, lane, chunk, first + place, mlc_min(self->tile, range.end - place));
        for (size_t i = 0; i < rows.count; i++) {
            self->nearest[place + i] = rows.nearest[i];
            self->squares[place + i] = rows.least[i];
        }
    }
}

static void try_candidates(double *sums, mlc_block lowered, const void *closest,
                           const mlc_centres *candidates, const mlc_cluster_sample *sample,
                           const mlc_cluster_lane *lane, mlc_range range) {
    real *distances = lane->distances;
    vec totals[MLC_CANDIDATES] = {0};
    for (size_t first = range.begin; first < range.end; first += MLC_TILE_ROWS) {
        const size_t count = mlc_min(MLC_TILE_ROWS, range.end - first);
        const mlc_block x = mlc_block_from(sample->rows, first, REAL_PRECISION);
        MLC_VARIANT(mlc_distances)(distances, candidates, x, count);
        for (size_t i = 0; i < count; i += LANES) {
            const vec before = vec_load((const real *)closest + first + i, count - i);
            const vec weights = vec_load((const real *)sample->weights + first + i, count - i);
            for (size_t j = 0; j < candidates->count; j++) {
                const vec after =
                    vec_min(vec_load(distances + j * MLC_TILE_ROWS + i, count - i), before);
                vec_store(block_at(lowered, j, first + i), LANES, after);
                totals[j] = vec_fma(weights, after, totals[j]);
            }
        }
    }
    for (size_t j = 0; j < candidates->count; j++)
        sums[j] = vec_sum(totals[j]);
}

/* A step s lowers the inertia by s.(2 offsets - weight s). Returns its length. */
static double move_centre(mlc_clustering *self, size_t cluster) {
    const size_t width = self->centres.width;
    const double weight = self->weights[cluster];
    real *centre = block_at(self->centres.values, cluster, 0);
    double *offsets = self->offsets + cluster * self->centres.values.stride;
    double square = 0, gain = 0;
    for (size_t p = 0; weight > 0 && p < width; p++) {
        const real mean = (real)(centre[p] + offsets[p] / weight);
        const double step = (double)mean - centre[p], left = offsets[p] - weight * step;
        square += step * step;
        gain += step * (offsets[p] + left);
        centre[p] = mean;
        offsets[p] = left;
    }
    self->inertia -= gain;
    return sqrt(square);
}

static void move(mlc_clustering *self) {
    const mlc_cluster_bounds *bounds = &self->bounds;
    const size_t clusters = self->centres.count;
    real *travels = bounds->travels;
    double longest = 0;
    for (size_t j = 0; j < clusters; j++) {
        const double step = move_centre(self, j);
        if (!bounds->groups)
            continue;
        travel(&travels[j], step);
        longest = fmax(longest, step);
        if ((j + 1) % bounds->group_size == 0 || j + 1 == clusters) {
            travel(&travels[clusters + j / bounds->group_size], longest);
            longest = 0;
        }
    }
}

static bool are_equal(const void *x, const void *y, size_t width) {
    size_t p = 0;
    while (p < width && ((const real *)x)[p] == ((const real *)y)[p])
        p++;
    return p == width;
}

const mlc_cluster_loops MLC_VARIANT(mlc_cluster_loops) = {
    .prepare = MLC_VARIANT(mlc_centres_prepare),
    .assign = assign,
    .reassign = reassign,
    .survey = survey,
    .try_candidates = try_candidates,
    .move = move,
    .are_equal = are_equal,
};
