/* The backward pass of a convolution that is merged with a pool. Only a cell's winner has a
 * gradient, and after a rectifier most of those are zero too. So each filter lists its survivors,
 * and for one with gradient g at position p
 *
 *     dW[filter] += g patch(p)        d patch(p) += g W[filter]
 *
 * No patch is copied. A row's input is laid on a canvas that includes the padding, with a plane for
 * each vector of channels, so that the vectors of any patch lie at the same offsets from its
 * corner. */
#include "layers/conv.h"

/* Vectors of a filter that are kept in registers, and cells that are listed at a time. */
enum { CHUNK = 9, GROUP = 64 };

/* A canvas may have this many times the input's positions. */
enum { MOST_GROWTH = 4 };

/* What it costs to look at one filter in one cell, in multiplications. */
enum { LISTING_COST = 64 };

typedef struct {
    real gradient;
    uint32_t corner; /* of its patch, in reals */
} survivor;

/* The sizes, for the largest row. Vector v of a filter is plane v / taps of tap v % taps. */
typedef struct {
    mlc_geometry geometry;
    size_t filters, taps, planes, chunks;
    size_t pitch, plane; /* the positions in a line of the canvas, and the reals in a plane */
} layout;

typedef struct {
    const mlc_conv *conv;
    layout sizes;
    real *w, *dw;    /* [chunks][filters][CHUNK][LANES] */
    real *x, *dx;    /* canvases; the second is NULL if it is not wanted */
    size_t *offsets; /* [chunks][CHUNK] */
    size_t *ends;    /* of each filter's list */
    survivor *list;
} workspace;

static size_t extent_of(const mlc_axis *axis) {
    return (axis->outputs - 1) * axis->stride + (axis->size - 1) * axis->dilation + 1;
}

static layout layout_of(const mlc_layer *layer, const mlc_layer *input) {
    layout sizes = {mlc_window_over(layer, &input->grid), .filters = layer->shape.size};
    sizes.taps = sizes.geometry.down.size * sizes.geometry.across.size;
    sizes.planes = mlc_divide_up(input->shape.size, LANES);
    sizes.chunks = mlc_divide_up(sizes.planes * sizes.taps, CHUNK);
    sizes.pitch = extent_of(&sizes.geometry.across);
    sizes.plane = mlc_product(extent_of(&sizes.geometry.down), sizes.pitch * LANES);
    return sizes;
}

static size_t chunked_size(const layout *sizes) {
    return sizes->chunks * sizes->filters * CHUNK * LANES;
}

/* Costs are for one position, in multiplications of a product. A survivor's stores make its part of
 * the input's gradient cost twice as much as a product's. A rectifier passes about half. */
static bool pays(const layout *sizes, const mlc_layer *layer, size_t cell, bool to_input) {
    const mlc_tensor *weights = &layer->tensors[WEIGHTS];
    const size_t each = (to_input ? 3 : 1) * sizes->chunks * CHUNK * LANES;
    const size_t survivors =
        (LISTING_COST + (layer->activation->rectifies ? each / 2 : each)) * sizes->filters / cell;
    const size_t products = (to_input ? 2 : 1) * weights->rows * weights->padded_columns;
    return survivors < (mlc_tile_outputs(layer) > 1 ? products * 3 / 4 : products);
}

size_t mlc_survivors_room(const mlc_layer *layer, const mlc_layer *input) {
    const layout sizes = layout_of(layer, input);
    if (sizes.plane / LANES > MOST_GROWTH * input->grid.size || sizes.plane > MLC_MAX_WIDTH ||
        !pays(&sizes, layer, MLC_LARGEST_CELL, false))
        return 0;
    const size_t lists = (sizes.chunks * CHUNK + sizes.filters) * sizeof(size_t) +
                         sizes.filters * GROUP * sizeof(survivor);
    return 2 * (chunked_size(&sizes) + sizes.planes * sizes.plane) + lists / sizeof(real);
}

static const mlc_layer *input_of(const mlc_conv *conv) {
    return &conv->pass->layers[conv->layer->inputs[0]];
}

bool mlc_survivors_pay(const mlc_conv *conv) {
    const layout sizes = layout_of(conv->layer, input_of(conv));
    return conv->output->is_merged && mlc_survivors_room(conv->layer, input_of(conv)) &&
           pays(&sizes, conv->layer, conv->tall * conv->wide, conv->input->gradient.data);
}

/* Copies from the layout of the weights to that of the chunks, or back. */
static void rearrange(const workspace *work, real *chunked, real *weights, bool is_back) {
    const mlc_tensor *tensor = work->conv->weights;
    const layout *sizes = &work->sizes;
    for (size_t v = 0; v < sizes->planes * sizes->taps; v++)
        for (size_t j = 0; j < sizes->filters; j += PANEL) {
            const size_t channel = v / sizes->taps * LANES;
            const size_t row = v % sizes->taps * work->conv->channels + channel;
            const size_t channels = mlc_min(LANES, work->conv->channels - channel);
            const size_t filters = mlc_min(PANEL, sizes->filters - j);
            const mlc_block tile = {weights + mlc_tensor_place(tensor, row, j) - tensor->offset,
                                    mlc_tensor_panel(tensor, j).width};
            const mlc_block vectors = {
                chunked + ((v / CHUNK * sizes->filters + j) * CHUNK + v % CHUNK) * LANES,
                CHUNK * LANES};
            if (is_back)
                MLC_VARIANT(mlc_loops).transpose(tile, vectors, filters, channels);
            else
                MLC_VARIANT(mlc_loops).transpose(vectors, tile, channels, filters);
        }
}

/* The last chunk is filled up with vectors that have no weights, and whose sums are dropped. */
static workspace begin(const mlc_conv *conv, real *room) {
    workspace work = {conv, layout_of(conv->layer, input_of(conv)), .w = room};
    const layout *sizes = &work.sizes;
    const mlc_axis *down = &sizes->geometry.down, *across = &sizes->geometry.across;
    const size_t canvas = sizes->planes * sizes->plane;
    work.dw = work.w + chunked_size(sizes);
    work.x = work.dw + chunked_size(sizes);
    work.dx = conv->input->gradient.data ? work.x + canvas : NULL;
    work.offsets = (size_t *)(work.x + 2 * canvas);
    work.ends = work.offsets + sizes->chunks * CHUNK;
    work.list = (survivor *)(work.ends + sizes->filters);
    memset(room, 0, 2 * chunked_size(sizes) * sizeof(real));
    if (work.dx)
        rearrange(&work, work.w, (real *)conv->pass->values + conv->weights->offset, false);
    for (size_t v = 0; v < sizes->chunks * CHUNK; v++) {
        const size_t i = v % sizes->taps / across->size, j = v % across->size;
        work.offsets[v] = v / sizes->taps % sizes->planes * sizes->plane +
                          (i * down->dilation * sizes->pitch + j * across->dilation) * LANES;
    }
    return work;
}

/* The inputs that some patch reaches. */
static size_t reached(const mlc_axis *axis) {
    return mlc_clamp(extent_of(axis), axis->before, axis->before + axis->inputs) - axis->before;
}

/* Lays a row's input on its canvas, or adds the other canvas to the input's gradient. */
VEC_INLINE void exchange(const workspace *work, const mlc_geometry *geometry, size_t row,
                         bool is_back) {
    const mlc_axis *down = &geometry->down, *across = &geometry->across;
    const mlc_node *input = work->conv->input;
    const mlc_block lines = is_back ? input->gradient : input->value;
    const size_t height = reached(down), width = reached(across), pitch = work->sizes.pitch;
    for (size_t plane = 0; plane < work->sizes.planes; plane++) {
        const size_t channel = plane * LANES, left = work->conv->channels - channel;
        for (size_t y = 0; y < height; y++) {
            real *canvas = (is_back ? work->dx : work->x) + plane * work->sizes.plane +
                           ((down->before + y) * pitch + across->before) * LANES;
            real *line = block_at(lines, input->starts[row] + y * across->inputs, channel);
            for (size_t x = 0; x < width; x++, canvas += LANES, line += lines.stride)
                if (is_back)
                    vec_add_to(line, left, vec_load(canvas, LANES));
                else
                    vec_store(canvas, LANES, vec_load(line, left));
        }
    }
}

static void clear(const workspace *work, real *canvas, const mlc_geometry *geometry) {
    const size_t used = extent_of(&geometry->down) * extent_of(&geometry->across) * LANES;
    for (size_t plane = 0; plane < work->sizes.planes; plane++)
        memset(canvas + plane * work->sizes.plane, 0, used * sizeof(real));
}

/* For some cells of a row that has `width` of them side by side, and begins at `line`. */
static void list_survivors(const workspace *work, size_t line, mlc_range cells, size_t width) {
    const mlc_conv *conv = work->conv;
    const mlc_block dy = conv->output->gradient, winners = conv->output->scratch;
    const size_t below = work->sizes.geometry.down.stride * work->sizes.pitch * LANES;
    const size_t beside = work->sizes.geometry.across.stride * LANES;
    const size_t count = cells.end - cells.begin;
    uint32_t corners[GROUP], within[MLC_LARGEST_CELL];
    for (size_t i = 0, y = cells.begin / width, x = cells.begin % width; i < count; i++) {
        corners[i] = (uint32_t)(y * conv->tall * below + x * conv->wide * beside);
        if (++x == width)
            x = 0, y++;
    }
    for (size_t t = 0; t < conv->tall * conv->wide; t++)
        within[t] = (uint32_t)(t / conv->wide * below + t % conv->wide * beside);
    survivor *next = work->list;
    for (size_t filter = 0; filter < work->sizes.filters; filter++) {
        const real *gradient = block_at(dy, line + cells.begin, filter);
        const real *winner = block_at(winners, line + cells.begin, filter);
        for (size_t i = 0; i < count; i++, gradient += dy.stride, winner += winners.stride) {
            real_bits bits, place;
            memcpy(&bits, gradient, sizeof bits);
            memcpy(&place, winner, sizeof place);
            *next = (survivor){*gradient, corners[i] + within[place]};
            next += (bits & BY_PRECISION(INT32_MAX, INT64_MAX)) != 0;
        }
        work->ends[filter] = (size_t)(next - work->list);
    }
}

/* One chunk of every filter, for the weights' gradient or for the input's. */
VEC_INLINE void visit_survivors(const workspace *work, size_t chunk, bool to_input) {
    const size_t filters = work->sizes.filters;
    real *vectors = (to_input ? work->w : work->dw) + chunk * filters * CHUNK * LANES;
    real *canvas[CHUNK];
    for (size_t v = 0; v < CHUNK; v++)
        canvas[v] = (to_input ? work->dx : work->x) + work->offsets[chunk * CHUNK + v];
    const survivor *at = work->list;
    for (size_t filter = 0; filter < filters; filter++, vectors += CHUNK * LANES) {
        vec kept[CHUNK];
        UNROLL(9)
        for (size_t v = 0; v < CHUNK; v++)
            kept[v] = vec_load(vectors + v * LANES, LANES);
        for (const survivor *end = work->list + work->ends[filter]; at < end; at++) {
            const vec gradient = vec_all(at->gradient);
            const size_t corner = at->corner;
            UNROLL(9)
            for (size_t v = 0; v < CHUNK; v++) {
                const vec under = vec_load(canvas[v] + corner, LANES);
                if (to_input)
                    vec_store(canvas[v] + corner, LANES, vec_fma(gradient, kept[v], under));
                else
                    kept[v] = vec_fma(gradient, under, kept[v]);
            }
        }
        if (to_input)
            continue;
        UNROLL(9)
        for (size_t v = 0; v < CHUNK; v++)
            vec_store(vectors + v * LANES, LANES, kept[v]);
    }
}

/* Apart from their caller, they have registers for all their pointers. */
__attribute__((noinline)) static void add_to_weights(const workspace *work, size_t chunk) {
    visit_survivors(work, chunk, false);
}

__attribute__((noinline)) static void add_to_input(const workspace *work, size_t chunk) {
    visit_survivors(work, chunk, true);
}

static void backward_row(const workspace *work, size_t row) {
    const mlc_conv *conv = work->conv;
    const mlc_geometry geometry = mlc_window_in_row(conv->layer, conv->pass, row);
    const mlc_range lines = mlc_lines_of(conv->output, (mlc_range){row, row + 1});
    const size_t cells = lines.end - lines.begin, step = mlc_even_step(cells, GROUP);
    clear(work, work->x, &geometry);
    exchange(work, &geometry, row, false);
    if (work->dx)
        clear(work, work->dx, &geometry);
    for (size_t first = 0; first < cells; first += step) {
        list_survivors(work, lines.begin, (mlc_range){first, mlc_min(first + step, cells)},
                       geometry.across.outputs / conv->wide);
        for (size_t chunk = 0; chunk < work->sizes.chunks; chunk++)
            add_to_weights(work, chunk);
        for (size_t chunk = 0; work->dx && chunk < work->sizes.chunks; chunk++)
            add_to_input(work, chunk);
    }
    if (work->dx)
        exchange(work, &geometry, row, true);
}

void mlc_survivors_backward(const mlc_conv *conv, mlc_range rows, real *weight_gradient,
                            real *room) {
    const workspace work = begin(conv, room);
    for (size_t row = rows.begin; row < rows.end; row++)
        backward_row(&work, row);
    rearrange(&work, work.dw, weight_gradient, true);
}
