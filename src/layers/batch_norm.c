/* Batch normalisation (Ioffe and Szegedy, 2015): y = scale (x - mean) / sqrt(variance + epsilon)
 * + shift, for each column. Training uses the batch's statistics and keeps running ones, which
 * serve for prediction and for a batch of one row.
 *
 * Each way has three stages: gather sums over the lines, settle what follows from them, and apply
 * it. Flat rows are cut by columns, and a share goes through all three by itself. A grid has many
 * lines and few channels, so it is cut by lines, and the runner calls the first two. */
#include "kernels/vector.h"
#include "layers/layer.h"
#include "layers/pytorch.h"

typedef struct {
    double momentum, epsilon;
} settings;

static const mlc_option options[] = {
    MLC_NUMBER(settings, momentum, "0.1", "(0, 1]",
               "A batch's share in the running statistics; the first batches are averaged evenly."),
    MLC_NUMBER(settings, epsilon, "1e-5", "[1e-30, inf)", "Added to the variance."),
    {0},
};

enum { SCALE, SHIFT, MEAN, VARIANCE };

/* Lines are summed in blocks of about BLOCK_SIZE values, which stay in the first-level cache and
 * keep rounding small. Up to FEW_ROWS flat rows go through the stages one vector at a time. */
enum { BLOCK_SIZE = 4096, FEWEST_LINES = 16, MOST_LINES = 256, FEW_ROWS = 256 };

/* What a share has gathered. Forward: the mean less a centre near it, so that a large mean costs no
 * accuracy, and the squared deviations. Backward: the sums of dy and dy (x - mean). */
typedef struct {
    vec first, second, centre;
} sums;

/* The memo has one of these for each vector of columns, and then each share's sums for them all. */
typedef struct {
    vec mean, inverse_deviation, gain;
} statistics;

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                       mlc_error *error) {
    (void)targets;
    layer->shape = layers[layer->inputs[0]].shape;
    if (layer->shape.rank > 1)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "its rows have %zu axes, but no layer takes them as sequences or images; "
                        "add flatten before it",
                        layer->shape.rank);
    const size_t width = layer->shape.size;
    layer->tensors[SCALE] = mlc_tensor_vector("scale", MLC_OFFSETS, width, 1);
    layer->tensors[SHIFT] = mlc_tensor_vector("shift", MLC_OFFSETS, width, 0);
    layer->tensors[MEAN] = mlc_tensor_vector("mean", MLC_STATE, width, 0);
    layer->tensors[VARIANCE] = mlc_tensor_vector("variance", MLC_STATE, width, 1);
    layer->tensors[VARIANCE].is_a_square = true;
    layer->tensor_count = 4;
    layer->memo_size =
        (sizeof(statistics) + (layer->grid.rank ? MLC_MAX_GATHERERS : 1) * sizeof(sums)) /
        sizeof(vec) * mlc_round_up(width, MLC_PAD);
    layer->cost = 32 * (layer->grid.rank ? mlc_max(width, MLC_PAD) : width);
    layer->cutting = layer->grid.rank ? MLC_CUT_ROWS : MLC_CUT_COLUMNS;
    return MLC_OK;
}

static real *tensor_at(const mlc_layer *layer, const mlc_pass *pass, int which, size_t column) {
    return (real *)pass->values + layer->tensors[which].offset + column;
}

/* A layer's buffers in a pass. */
typedef struct {
    const mlc_layer *layer;
    const mlc_pass *pass;
    mlc_block x, y, dx, dy;
    statistics *used;
    size_t vectors;
} work;

VEC_INLINE work work_on(const mlc_layer *layer, const mlc_pass *pass) {
    const mlc_node *input = &pass->nodes[layer->inputs[0]], *own = mlc_node_of(layer, pass);
    return (work){layer,           pass,
                  input->value,    own->value,
                  input->gradient, own->gradient,
                  own->memo,       mlc_round_up(layer->shape.size, MLC_PAD) / LANES};
}

VEC_INLINE sums *sums_at(const work *job, size_t share, size_t column) {
    return (sums *)(job->used + job->vectors) + share * job->vectors + column / LANES;
}

static bool uses_batch(const mlc_pass *pass) {
    return pass->training && pass->rows > 1;
}

/* Some lines of the vector of columns from j, which has `left` of them or more. */
typedef struct {
    size_t begin, end, j, left;
} strip;

VEC_INLINE vec at(mlc_block block, size_t line, strip part) {
    return vec_load(block_at(block, line, part.j), part.left);
}

/* Joins the moments of `count` more lines to those of `before` (Chan, Golub and LeVeque, 1979). */
VEC_INLINE sums merge(sums old, size_t before, sums more, size_t count) {
    if (!before)
        return more;
    const vec gap = (more.centre - old.centre) + (more.first - old.first);
    const vec move = gap * ((real)count / (real)(before + count));
    const vec offset = old.first + move, centre = old.centre + offset;
    return (sums){offset - (centre - old.centre),
                  old.second + vec_fma(gap * (real)before, move, more.second), centre};
}

/* Each sum has two halves, so that neither waits for the other. */
VEC_INLINE sums moments_of(mlc_block x, strip part) {
    const vec origin = at(x, part.begin, part);
    const size_t count = part.end - part.begin, odd = count % 2;
    const real per_line = 1 / (real)count;
    vec a = {0}, b = {0};
    for (size_t i = part.begin + odd; i < part.end; i += 2) {
        a += at(x, i, part) - origin;
        b += at(x, i + 1, part) - origin;
    }
    const vec centre = origin + (a + b) * per_line;
    vec rest = odd ? origin - centre : vec_all(0);
    a = rest * rest, b = vec_all(0);
    for (size_t i = part.begin + odd; i < part.end; i += 2) {
        const vec u = at(x, i, part) - centre, v = at(x, i + 1, part) - centre;
        rest += u + v;
        a = vec_fma(u, u, a);
        b = vec_fma(v, v, b);
    }
    const vec squares = a + b, exact = vec_max(vec_all(0), squares - rest * per_line * rest);
    return (sums){rest * per_line, vec_select(squares < INFINITY, exact, squares), centre};
}

VEC_INLINE sums slopes_of(const work *job, strip part) {
    const vec mean = job->used[part.j / LANES].mean;
    sums own = {0};
    for (size_t i = part.begin; i < part.end; i++) {
        const vec g = at(job->dy, i, part);
        own.first += g;
        own.second = vec_fma(g, at(job->x, i, part) - mean, own.second);
    }
    return own;
}

VEC_INLINE void normalize(const work *job, strip part) {
    const statistics used = job->used[part.j / LANES];
    const vec shift = vec_load(tensor_at(job->layer, job->pass, SHIFT, part.j), LANES);
    for (size_t i = part.begin; i < part.end; i++)
        vec_store(block_at(job->y, i, part.j), part.left,
                  vec_fma(at(job->x, i, part) - used.mean, used.gain, shift));
}

/* With z the normalised input: dx = gain (dy - mean(dy) - z mean(dy z)). The two means fall away
 * when the statistics were not the batch's. */
VEC_INLINE void pull_back(const work *job, strip part) {
    const statistics used = job->used[part.j / LANES];
    const sums all = *sums_at(job, 0, part.j);
    const real per_line = uses_batch(job->pass) ? 1 / (real)job->pass->rows : 0;
    const vec level = per_line * all.first, tilt = per_line * all.second * used.inverse_deviation;
    for (size_t i = part.begin; i < part.end; i++)
        vec_add_to(block_at(job->dx, i, part.j), part.left,
                   used.gain *
                       (at(job->dy, i, part) - level - tilt * (at(job->x, i, part) - used.mean)));
}

typedef enum { MEASURE, NORMALIZE, SUM_SLOPES, PULL_BACK } stage;

/* Takes a region through a stage, block by block. */
VEC_INLINE void sweep(stage task, const work *job, mlc_region region, size_t share) {
    const mlc_range lines = region.rows, columns = region.columns;
    const size_t step =
        mlc_clamp(BLOCK_SIZE / (columns.end - columns.begin), FEWEST_LINES, MOST_LINES);
    for (size_t i = lines.begin; i < lines.end; i += step)
        for (size_t j = columns.begin; j < columns.end; j += LANES) {
            const strip part = {i, mlc_min(i + step, lines.end), j, columns.end - j};
            sums *own = sums_at(job, share, j);
            if (task == MEASURE) {
                *own = merge(*own, i - lines.begin, moments_of(job->x, part), part.end - i);
            } else if (task == SUM_SLOPES) {
                const sums more = slopes_of(job, part);
                own->first = i == lines.begin ? more.first : own->first + more.first;
                own->second = i == lines.begin ? more.second : own->second + more.second;
            } else if (task == NORMALIZE) {
                normalize(job, part);
            } else {
                pull_back(job, part);
            }
        }
}

/* Sets the statistics to use for the vector of columns from j, and moves the running ones. */
VEC_INLINE void settle_forward(const work *job, size_t j, size_t shares) {
    const settings *self = (const settings *)&job->layer->settings;
    const mlc_pass *pass = job->pass;
    const size_t left = job->layer->shape.size - j;
    real *running_mean = tensor_at(job->layer, pass, MEAN, j);
    real *running_variance = tensor_at(job->layer, pass, VARIANCE, j);
    const vec old_mean = vec_load(running_mean, left),
              old_variance = vec_load(running_variance, left);
    vec mean = old_mean, variance = old_variance;
    if (uses_batch(pass)) {
        sums all = *sums_at(job, 0, j);
        for (size_t share = 1; share < shares; share++) {
            const mlc_range lines = mlc_cut(pass->rows, 1, share, shares);
            all = merge(all, lines.begin, *sums_at(job, share, j), lines.end - lines.begin);
        }
        mean = all.centre + all.first;
        variance = all.second / (real)pass->rows;
        const double even = pass->state_is_settled ? 0 : 1 / ((double)pass->batch + 1);
        const real take = (real)(even > self->momentum ? even : self->momentum);
        const vec unbiased = variance * ((real)pass->rows / (real)(pass->rows - 1));
        const vec_mask finite = unbiased < INFINITY; /* one overflow must not spoil them for good */
        vec_store(running_mean, left,
                  vec_select(finite, (1 - take) * old_mean + take * mean, old_mean));
        vec_store(running_variance, left,
                  vec_select(finite, (1 - take) * old_variance + take * unbiased, old_variance));
    }
    const vec inverse = 1 / vec_sqrt(variance + (real)self->epsilon);
    job->used[j / LANES] = (statistics){
        mean, inverse, vec_load(tensor_at(job->layer, pass, SCALE, j), left) * inverse};
}

/* Leaves the gradients of shift and scale as the first share's sums. */
VEC_INLINE void settle_backward(const work *job, size_t j, size_t shares) {
    sums *all = sums_at(job, 0, j);
    for (size_t share = 1; share < shares; share++) {
        all->first += sums_at(job, share, j)->first;
        all->second += sums_at(job, share, j)->second;
    }
    all->second *= job->used[j / LANES].inverse_deviation;
}

static void gather(const mlc_layer *layer, const mlc_pass *pass, mlc_share share,
                   bool is_backward) {
    const work job = work_on(layer, pass);
    const mlc_region region = mlc_region_of(layer, pass->rows, share);
    if (is_backward)
        sweep(SUM_SLOPES, &job, region, share.index);
    else
        sweep(MEASURE, &job, region, share.index);
}

static void settle(const mlc_layer *layer, const mlc_pass *pass, size_t shares, bool is_backward) {
    const work job = work_on(layer, pass);
    for (size_t j = 0; j < layer->shape.size; j += LANES)
        if (is_backward)
            settle_backward(&job, j, shares);
        else
            settle_forward(&job, j, shares);
}

/* The part of a region that goes through the stages together, from column j. */
static mlc_region piece_of(const mlc_layer *layer, mlc_region region, size_t j) {
    const bool is_short = !layer->grid.rank && region.rows.end <= FEW_ROWS;
    return (mlc_region){
        region.rows, {j, is_short ? mlc_min(j + LANES, region.columns.end) : region.columns.end}};
}

static void forward(const mlc_layer *layer, const mlc_pass *pass, mlc_region region) {
    const work job = work_on(layer, pass);
    for (size_t j = region.columns.begin; j < region.columns.end;) {
        const mlc_region piece = piece_of(layer, region, j);
        if (!layer->grid.rank && uses_batch(pass))
            sweep(MEASURE, &job, piece, 0);
        for (; j < piece.columns.end; j += LANES)
            if (!layer->grid.rank)
                settle_forward(&job, j, 1);
        sweep(NORMALIZE, &job, piece, 0);
    }
}

static double as_scaling(const mlc_layer *layer, const void *values, double *origin,
                         double *slope) {
    const mlc_tensor *tensors = layer->tensors;
    const real *column = values;
    double farthest = 0;
    for (size_t j = 0; j < layer->shape.size; j++, column++) {
        const double mean = column[tensors[MEAN].offset];
        const double deviation =
            sqrt(column[tensors[VARIANCE].offset] + ((const settings *)&layer->settings)->epsilon);
        slope[j] = column[tensors[SCALE].offset] / deviation;
        origin[j] = column[tensors[SHIFT].offset] - slope[j] * mean;
        farthest = fmax(farthest, fabs(mean) / deviation);
    }
    return farthest;
}

static void emit(const mlc_sink *sink, mlc_share share, size_t offset, vec gradient) {
    mlc_tile tile = {.offset = offset, .lines = 1, .length = LANES};
    mlc_sink_open(sink, &tile, share.scratch);
    mlc_tile_store(&tile, 0, gradient);
    mlc_sink_close(sink, &tile);
}

static void backward(const mlc_layer *layer, const mlc_pass *pass, mlc_share share,
                     const mlc_sink *sink) {
    const work job = work_on(layer, pass);
    const mlc_region region = mlc_region_of(layer, pass->rows, share);
    for (size_t j = region.columns.begin; j < region.columns.end;) {
        const mlc_region piece = piece_of(layer, region, j);
        if (!layer->grid.rank)
            sweep(SUM_SLOPES, &job, piece, 0);
        for (; j < piece.columns.end; j += LANES)
            if (!layer->grid.rank)
                settle_backward(&job, j, 1);
        if (job.dx.data)
            sweep(PULL_BACK, &job, piece, 0);
    }
    const mlc_range columns = mlc_cut(layer->shape.size, MLC_PAD, share.index, share.count);
    for (size_t j = columns.begin; j < columns.end; j += LANES) {
        emit(sink, share, layer->tensors[SCALE].offset + j, sums_at(&job, 0, j)->second);
        emit(sink, share, layer->tensors[SHIFT].offset + j, sums_at(&job, 0, j)->first);
    }
}

static const mlc_pytorch_module module = {
    MLC_EITHER_ORDER,
    {{"scale", {"weight"}, .is_optional = true},
     {"shift", {"bias"}, .is_optional = true},
     {"mean", .theirs = {"running_mean"}},
     {"variance", .theirs = {"running_var"}}},
};

const mlc_layer_type MLC_VARIANT(mlc_layer_batch_norm) = {
    .component = {"batch_norm", "Normalises each column over the batch, then scales and shifts it.",
                  options},
    .activates = true,
    .couples_rows = true,
    .pytorch = &module,
    .as_scaling = as_scaling,
    .plan = plan,
    .gather = gather,
    .settle = settle,
    .forward = forward,
    .backward = backward,
};
