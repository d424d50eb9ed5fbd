/* Cuts a convolution's output into strips, and moves values between a strip and the layers. */
#include "layers/conv.h"

bool mlc_strip_next(mlc_strip *strip) {
    const mlc_conv *conv = strip->conv;
    const size_t cell = conv->tall * conv->wide;
    strip->line += strip->positions / cell;
    strip->positions = strip->piece_count = 0;
    for (size_t room = strip->capacity / cell;
         room && strip->rows.begin < strip->rows.end && strip->piece_count < MLC_MOST_PIECES;) {
        const size_t row = strip->rows.begin;
        if (!strip->y && !strip->x)
            strip->geometry = mlc_window_in_row(conv->layer, conv->pass, row);
        const size_t width = strip->geometry.across.outputs / conv->wide;
        const size_t grain = conv->tile > 1 ? conv->tile * strip->geometry.across.dilation : 1;
        const size_t count = mlc_min(room / grain * grain, width - strip->x);
        if (!count)
            break;
        strip->pieces[strip->piece_count++] = (mlc_piece){conv->input->starts[row], strip->y,
                                                          strip->x, count, strip->geometry.across};
        strip->positions += count * cell;
        room -= mlc_round_up(count, grain);
        if ((strip->x += count) < width)
            break;
        strip->x = 0;
        if ((++strip->y + 1) * conv->tall > strip->geometry.down.outputs) {
            strip->y = 0;
            strip->rows.begin++;
        }
    }
    return strip->positions;
}

/* ---- Patches ---- */

/* Copies `count` runs as two parts of `size` reals, which overlap unless `length` is twice that. */
VEC_INLINE void copy_ends(mlc_block target, mlc_block source, size_t count, size_t length,
                          size_t size) {
    for (size_t i = 0; i < count; i++) {
        memcpy(block_at(target, i, 0), block_at(source, i, 0), size * sizeof(real));
        memcpy(block_at(target, i, length - size), block_at(source, i, length - size),
               size * sizeof(real));
    }
}

/* Stores of part of a vector are slow, and a first layer's runs are all that short. */
VEC_INLINE void copy_runs(mlc_block target, mlc_block source, size_t count, size_t length) {
    if (length >= LANES)
        for (size_t next = 0; next < length; next += LANES)
            for (size_t i = 0, j = mlc_min(next, length - LANES); i < count; i++)
                vec_store(block_at(target, i, j), LANES, vec_load(block_at(source, i, j), LANES));
    else if (length >= 8)
        copy_ends(target, source, count, length, 8);
    else if (length >= 4)
        copy_ends(target, source, count, length, 4);
    else if (length >= 2)
        copy_ends(target, source, count, length, 2);
    else
        copy_ends(target, source, count, 1, 1);
}

/* The target is a gradient, whose lines are padded. */
VEC_INLINE void add_runs(mlc_block target, mlc_block source, size_t count, size_t length) {
    for (size_t j = 0; j < length; j += LANES)
        for (size_t i = 0; i < count; i++)
            vec_add_to(block_at(target, i, j), LANES, vec_load(block_at(source, i, j), length - j));
}

/* The patches of outputs (y, x) to (y, x + count - 1), which all have the same taps. */
VEC_INLINE void move_patches(const mlc_strip *strip, const mlc_piece *piece, mlc_block patches,
                             size_t y, size_t x, size_t count, bool scatters) {
    const mlc_conv *conv = strip->conv;
    const mlc_axis *down = &strip->geometry.down, *across = &piece->across;
    const mlc_block lines = scatters ? conv->input->gradient : conv->input->value;
    const mlc_range high = mlc_axis_taps(down, y), wide = mlc_axis_taps(across, x);
    const size_t channels = conv->channels, width = wide.end - wide.begin;
    if (!scatters && (high.end - high.begin < down->size || width < across->size))
        memset(patches.data, 0, count * patches.stride * sizeof(real));
    const size_t adjacent = across->dilation == 1 && lines.stride == channels ? width : 1;
    for (size_t i = high.begin; i < high.end; i++)
        for (size_t j = wide.begin; j < wide.end; j += adjacent) {
            const size_t line = piece->line + mlc_axis_input(down, y, i) * across->inputs +
                                mlc_axis_input(across, x, j);
            const mlc_block runs = block_corner(patches, 0, (i * across->size + j) * channels);
            const mlc_block inputs = {block_at(lines, line, 0), across->stride * lines.stride};
            if (scatters)
                add_runs(inputs, runs, count, adjacent * channels);
            else
                copy_runs(runs, inputs, count, adjacent * channels);
        }
}

/* The first output after `output` whose taps may be others: one enters, or the last leaves. */
static size_t next_change(const mlc_axis *axis, size_t output) {
    const mlc_range taps = mlc_axis_taps(axis, output);
    if (taps.begin == taps.end)
        return output + 1;
    size_t start = axis->before + axis->inputs - (taps.end - 1) * axis->dilation;
    if (taps.begin)
        start = mlc_min(start, axis->before - (taps.begin - 1) * axis->dilation);
    return mlc_divide_up(start, axis->stride);
}

VEC_INLINE void move(const mlc_strip *strip, mlc_block patches, bool scatters) {
    const size_t tall = strip->conv->tall, wide = strip->conv->wide;
    for (const mlc_piece *piece = strip->pieces; piece < strip->pieces + strip->piece_count;
         piece++) {
        const size_t first = piece->x * wide, width = piece->count * wide;
        for (size_t x = first, count; x < first + width; x += count) {
            count = mlc_min(next_change(&piece->across, x), first + width) - x;
            for (size_t i = 0; i < tall; i++)
                move_patches(strip, piece,
                             mlc_block_from(patches, i * width + x - first, REAL_PRECISION),
                             piece->y * tall + i, x, count, scatters);
        }
        patches = mlc_block_from(patches, tall * width, REAL_PRECISION);
    }
}

void mlc_strip_gather(const mlc_strip *strip, mlc_block patches) {
    move(strip, patches, false);
}

void mlc_strip_scatter(const mlc_strip *strip, mlc_block patches) {
    move(strip, patches, true);
}

/* ---- Cells ---- */

/* One vector of filters in one cell, whose positions lie at `offsets` from `sums`. */
typedef struct {
    real *sums;
    const size_t *offsets;
    size_t size;
} cell;

/* The first of the largest wins. A sum that is not finite makes the result NaN. */
VEC_INLINE vec largest_in(cell self, real *winners) {
    vec best = vec_load(self.sums, LANES), winner = {0}, spoilt = 0 * best;
    for (size_t t = 1; t < self.size; t++) {
        const vec sum = vec_load(self.sums + self.offsets[t], LANES);
        winner = vec_select(sum > best, (vec)((vec_mask){0} + (real_bits)t), winner);
        best = vec_max(sum, best);
        spoilt = vec_fma(sum, vec_all(0), spoilt);
    }
    if (winners)
        vec_store(winners, LANES, winner);
    return best + spoilt;
}

VEC_INLINE void give_to_winners(cell self, vec gradient, const real *winners) {
    const vec_mask winner = (vec_mask)vec_load(winners, LANES);
    for (size_t t = 0; t < self.size; t++)
        vec_store(self.sums + self.offsets[t], LANES,
                  vec_select(winner == (real_bits)t, gradient, vec_all(0)));
}

VEC_INLINE void visit_cells(const mlc_strip *strip, mlc_block sums, const real *bias, size_t size,
                            bool is_backward) {
    const mlc_conv *conv = strip->conv;
    const mlc_block y = is_backward ? conv->output->gradient : conv->output->value;
    const mlc_block winners = conv->output->scratch;
    const size_t wide = conv->wide, filters = conv->weights->padded_columns;
    size_t line = strip->line, offsets[MLC_LARGEST_CELL];
    for (const mlc_piece *piece = strip->pieces; piece < strip->pieces + strip->piece_count;
         piece++) {
        const size_t count = piece->count;
        for (size_t t = 0; t < size; t++)
            offsets[t] = (t / wide * count * wide + t % wide) * sums.stride;
        for (size_t j = 0; j < filters; j += LANES) {
            const vec shift = bias ? vec_load(bias + j, LANES) : vec_all(0);
            for (size_t i = 0; i < count; i++) {
                const cell here = {block_at(sums, i * wide, j), offsets, size};
                real *output = block_at(y, line + i, j);
                real *winner = winners.data ? block_at(winners, line + i, j) : NULL;
                if (is_backward)
                    give_to_winners(here, vec_load(output, LANES), block_at(winners, line + i, j));
                else
                    vec_store(output, LANES, largest_in(here, winner) + shift);
            }
        }
        line += count;
        sums = mlc_block_from(sums, count * size, REAL_PRECISION);
    }
}

void mlc_strip_pool(const mlc_strip *strip, mlc_block sums, const real *bias) {
    const size_t size = strip->conv->tall * strip->conv->wide;
    if (size == 4) /* the usual one is compiled for its own case */
        visit_cells(strip, sums, bias, 4, false);
    else
        visit_cells(strip, sums, bias, size, false);
}

void mlc_strip_unpool(const mlc_strip *strip, mlc_block sums) {
    const size_t size = strip->conv->tall * strip->conv->wide;
    if (size == 4)
        visit_cells(strip, sums, NULL, 4, true);
    else
        visit_cells(strip, sums, NULL, size, true);
}
