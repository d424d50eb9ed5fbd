/* Winograd's minimal filtering (Lavin and Gray, 2016), along the width. A tile is 6 inputs d side
 * by side, from which a filter g of 3, 4 or 5 taps gives 4, 3 or 2 outputs
 *
 *     y = A ((G g) * (B d))
 *
 * with 6 multiplications in place of 12, 12 or 10. Each of the 6 is summed over the filter's height
 * and channels, which makes it a matrix product. Gradients go back through the transposed maps.
 *
 * A and G evaluate polynomials at the points 0, a, -a, b, -b and infinity. Row p of B holds the
 * coefficients of the polynomial whose roots are the other finite points, and G divides by its
 * value at p. Points that are nearly reciprocal keep the rounding close to that of a plain sum. */
#include "layers/conv.h"

/* Their products below are exact. */
#define A 0.625F
#define B 1.5F
#define AA (A * A)
#define BB (B * B)

enum { POINTS = MLC_TILE_POINTS, FINITE = POINTS - 1 };

static const real powers[FINITE][FINITE] = {
    {1, 1, 1, 1, 1},
    {0, A, -A, B, -B},
    {0, AA, AA, BB, BB},
    {0, (A * AA), -(A *AA), (B * BB), -(B *BB)},
    {0, (AA * AA), (AA * AA), (BB * BB), (BB * BB)},
};

static const real scales[POINTS] = {(real)(1.0 / (AA * BB)),        (real)(0.5 / (AA * (AA - BB))),
                                    (real)(0.5 / (AA * (AA - BB))), (real)(0.5 / (BB * (BB - AA))),
                                    (real)(0.5 / (BB * (BB - AA))), 1};

static const real roots[POINTS][POINTS] = {
    {(AA * BB), 0, -(AA + BB), 0, 1, 0}, {0, -(A *BB), -BB, A, 1, 0},
    {0, (A * BB), -BB, -A, 1, 0},        {0, -(B *AA), -AA, B, 1, 0},
    {0, (B * AA), -AA, -B, 1, 0},        {0, (AA * BB), 0, -(AA + BB), 0, 1},
};

/* Tiles are repaid by products that are deep enough, and by an image's width that mostly fills
 * them. Their rounding depends on all of a tile's inputs, which a causal layer must not show. */
size_t mlc_tile_outputs(const mlc_layer *layer) {
    const mlc_geometry window = mlc_window_over(layer, &layer->grid);
    const size_t taps = window.across.size, dilation = window.across.dilation;
    const size_t depth = layer->tensors[WEIGHTS].rows / taps;
    if (taps < 3 || taps > FINITE || window.across.stride > 1 || dilation > MLC_SHORTEST_STRIP ||
        depth < mlc_max(MLC_PAD, window.down.size * MLC_PAD / 2) || mlc_window_is_causal(layer))
        return 1;
    const size_t outputs = POINTS + 1 - taps, width = layer->grid.extent[layer->grid.rank - 1];
    const size_t products = POINTS * mlc_round_up(width, outputs * dilation) / outputs;
    return layer->grid.rank == MLC_SEQUENCES || 4 * products <= 3 * taps * width ? outputs : 1;
}

/* Element i of B v, or of B^T v. */
VEC_INLINE vec mix(const vec v[POINTS], size_t i, bool is_transposed) {
    vec sum = -(vec){0}; /* which the compiler may drop from a sum */
    UNROLL(6)
    for (size_t j = POINTS; j-- > 0;) {
        const real factor = is_transposed ? roots[j][i] : roots[i][j];
        if (factor != 0)
            sum = factor == 1 ? sum + v[j] : vec_fma(vec_all(factor), v[j], sum);
    }
    return sum;
}

/* Adds term i of a polynomial with `count` terms to its values at the points. */
VEC_INLINE void evaluate(vec values[POINTS], vec term, size_t i, size_t count) {
    UNROLL(5)
    for (size_t p = 0; p < FINITE; p++)
        values[p] = vec_fma(vec_all(powers[i][p]), term, values[p]);
    if (i + 1 == count)
        values[FINITE] = term;
}

/* Term i of the transposed map. */
VEC_INLINE vec combine(const vec values[POINTS], size_t i, size_t count) {
    vec sum = i + 1 == count ? values[FINITE] : vec_all(0);
    UNROLL(5)
    for (size_t p = 0; p < FINITE; p++)
        sum = vec_fma(vec_all(powers[i][p]), values[p], sum);
    return sum;
}

void mlc_tiles_filter(const mlc_conv *conv, real *weights, real *by_point, bool is_back) {
    const mlc_tensor *tensor = conv->weights;
    const size_t taps = POINTS + 1 - conv->tile, apart = conv->depth * tensor->padded_columns;
    for (size_t first = 0; first < tensor->padded_columns; first += PANEL) {
        const size_t run = conv->channels * mlc_tensor_panel(tensor, first).width;
        for (size_t y = 0; y < conv->depth / conv->channels; y++) {
            real *g = weights + first * tensor->depth + y * taps * run;
            real *u = by_point + first * conv->depth + y * run;
            for (size_t j = 0; j < run; j += LANES) {
                vec values[POINTS] = {0};
                for (size_t t = 0; !is_back && t < taps; t++)
                    evaluate(values, vec_load(g + t * run + j, LANES), t, taps);
                UNROLL(6)
                for (size_t p = 0; p < POINTS; p++)
                    if (is_back)
                        values[p] = scales[p] * vec_load(u + p * apart + j, LANES);
                    else
                        vec_store(u + p * apart + j, LANES, scales[p] * values[p]);
                for (size_t t = 0; is_back && t < taps; t++)
                    vec_store(g + t * run + j, LANES, combine(values, t, taps));
            }
        }
    }
}

/* One tile. Its six vectors lie `apart` from each other, and its positions `step` apart. */
typedef struct {
    real *points, *positions;
    size_t apart, step;
    mlc_range taps; /* the positions that exist */
} tile;

/* The last vector's zeros spill over into what comes next. */
VEC_INLINE void gather(tile at, size_t channels) {
    for (size_t c = 0; c < channels; c += LANES) {
        vec d[POINTS] = {0};
        UNROLL(6)
        for (size_t j = 0; j < POINTS; j++)
            if (j >= at.taps.begin && j < at.taps.end)
                d[j] = vec_load(at.positions + (j - at.taps.begin) * at.step + c, channels - c);
        UNROLL(6)
        for (size_t p = 0; p < POINTS; p++)
            vec_store(at.points + p * at.apart + c, LANES, mix(d, p, false));
    }
}

VEC_INLINE void scatter(tile at, size_t channels) {
    for (size_t c = 0; c < channels; c += LANES) {
        vec v[POINTS];
        UNROLL(6)
        for (size_t p = 0; p < POINTS; p++)
            v[p] = vec_load(at.points + p * at.apart + c, channels - c);
        UNROLL(6)
        for (size_t j = 0; j < POINTS; j++)
            if (j >= at.taps.begin && j < at.taps.end)
                vec_add_to(at.positions + (j - at.taps.begin) * at.step + c, LANES,
                           mix(v, j, true));
    }
}

VEC_INLINE void finish(tile at, size_t outputs, size_t filters, const real *bias) {
    for (size_t j = 0; j < filters; j += LANES) {
        vec values[POINTS];
        UNROLL(6)
        for (size_t p = 0; p < POINTS; p++)
            values[p] = vec_load(at.points + p * at.apart + j, LANES);
        const vec shift = bias ? vec_load(bias + j, LANES) : vec_all(0);
        for (size_t i = 0; i < at.taps.end; i++)
            vec_store(at.positions + i * at.step + j, LANES, combine(values, i, outputs) + shift);
    }
}

VEC_INLINE void spread(tile at, size_t outputs, size_t filters) {
    for (size_t j = 0; j < filters; j += LANES) {
        vec values[POINTS] = {0};
        for (size_t i = 0; i < at.taps.end; i++)
            evaluate(values, vec_load(at.positions + i * at.step + j, LANES), i, outputs);
        UNROLL(6)
        for (size_t p = 0; p < POINTS; p++)
            vec_store(at.points + p * at.apart + j, LANES, values[p]);
    }
}

/* The inputs of the tile whose first output is (y, x). */
VEC_INLINE void move_inputs(const mlc_strip *strip, const mlc_piece *piece, tile at, size_t y,
                            size_t x, bool scatters) {
    const mlc_conv *conv = strip->conv;
    const mlc_block lines = scatters ? conv->input->gradient : conv->input->value;
    const mlc_axis *down = &strip->geometry.down;
    mlc_axis across = piece->across;
    across.size = POINTS;
    at.taps = mlc_axis_taps(&across, x);
    at.step = across.dilation * lines.stride;
    const mlc_range high = at.taps.begin < at.taps.end ? mlc_axis_taps(down, y) : (mlc_range){0};
    if (!scatters && high.end - high.begin < down->size)
        memset(at.points, 0, POINTS * at.apart * sizeof(real));
    const size_t first = piece->line + mlc_axis_input(&across, x, at.taps.begin);
    at.points += high.begin * conv->channels;
    for (size_t i = high.begin; i < high.end; i++, at.points += conv->channels) {
        at.positions = block_at(lines, first + mlc_axis_input(down, y, i) * across.inputs, 0);
        if (scatters)
            scatter(at, conv->channels);
        else
            gather(at, conv->channels);
    }
}

typedef enum { GATHER, SCATTER, FINISH, SPREAD } task;

/* With a dilation of n, a tile has every n-th output, and n tiles are interleaved. */
VEC_INLINE size_t visit_tiles(task job, const mlc_strip *strip, mlc_stack stack, mlc_block sums,
                              const real *bias) {
    const mlc_conv *conv = strip->conv;
    const size_t n = strip->geometry.across.dilation, filters = conv->weights->padded_columns;
    size_t count = 0, position = 0;
    for (size_t k = 0; k < strip->piece_count; k++) {
        const mlc_piece *piece = &strip->pieces[k];
        const size_t width = piece->count * conv->wide;
        for (size_t y = 0; y < conv->tall; y++, position += width)
            for (size_t first = 0; first < width; first += n * conv->tile)
                for (size_t x = first; x < mlc_min(first + n, width); x++) {
                    tile at = {block_at(stack.first, count++, 0), .apart = stack.apart};
                    if (job == GATHER || job == SCATTER) {
                        move_inputs(strip, piece, at, piece->y * conv->tall + y,
                                    piece->x * conv->wide + x, job == SCATTER);
                        continue;
                    }
                    at.positions = block_at(sums, position + x, 0);
                    at.step = n * sums.stride;
                    at.taps.end =
                        width - x >= n * conv->tile ? conv->tile : mlc_divide_up(width - x, n);
                    if (job == FINISH)
                        finish(at, conv->tile, filters, bias);
                    else
                        spread(at, conv->tile, filters);
                }
    }
    return count;
}

size_t mlc_tiles_gather(const mlc_strip *strip, mlc_stack patches) {
    return visit_tiles(GATHER, strip, patches, (mlc_block){0}, NULL);
}

void mlc_tiles_scatter(const mlc_strip *strip, mlc_stack patches) {
    visit_tiles(SCATTER, strip, patches, (mlc_block){0}, NULL);
}

void mlc_tiles_finish(const mlc_strip *strip, mlc_block sums, mlc_stack products,
                      const real *bias) {
    visit_tiles(FINISH, strip, products, sums, bias);
}

void mlc_tiles_spread(const mlc_strip *strip, mlc_stack products, mlc_block sums) {
    visit_tiles(SPREAD, strip, products, sums, NULL);
}
