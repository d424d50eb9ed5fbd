/* A window that slides over a grid: the options and the geometry of convolutions and pools. */
#pragma once

#include "layers/layer.h"

/* The first member of such a layer's settings. Pairs are height, then width. A stride that is a
 * word equals the size, and a dilation that the layer's table leaves out is 1. */
typedef struct {
    mlc_pair size, stride, dilation, padding;
} mlc_window;

/* For the tables. The padding's words stand in the order valid, same, causal. */
#define MLC_WINDOW_EXTENTS "[1, 1e6]"
#define MLC_WINDOW_PADDINGS "[0, 1e6] valid same"

/* Along one axis, tap t of output o reads input o * stride + t * dilation - before. */
typedef struct {
    size_t inputs, outputs, size, stride, dilation, before;
} mlc_axis;

/* A sequence is an image of height 1. */
typedef struct {
    mlc_axis down, across;
} mlc_geometry;

/* Turns layer->grid from the input's into the output's, or fails if the window does not fit. */
mlc_status mlc_window_plan(mlc_layer *layer, mlc_error *error);

/* Serves as a layer type's `length`. */
size_t mlc_window_length(const mlc_layer *layer, size_t steps);

bool mlc_window_is_unpadded(const mlc_layer *layer);
bool mlc_window_is_causal(const mlc_layer *layer);

/* Over an input with that grid: an image, or the longest sequence. */
mlc_geometry mlc_window_over(const mlc_layer *layer, const mlc_shape *grid);

/* Over one row of a pass. All images give the same. */
mlc_geometry mlc_window_in_row(const mlc_layer *layer, const mlc_pass *pass, size_t row);

/* The taps of an output that fall on the input and not on padding. There may be none. */
static inline mlc_range mlc_axis_taps(const mlc_axis *axis, size_t output) {
    const size_t start = output * axis->stride, end = axis->before + axis->inputs;
    mlc_range taps = {0, axis->size};
    if (start + (axis->size - 1) * axis->dilation >= end)
        taps.end = start < end ? mlc_divide_up(end - start, axis->dilation) : 0;
    if (start < axis->before)
        taps.begin = mlc_min(mlc_divide_up(axis->before - start, axis->dilation), taps.end);
    return taps;
}

/* The input under one of those taps. */
static inline size_t mlc_axis_input(const mlc_axis *axis, size_t output, size_t tap) {
    return output * axis->stride + tap * axis->dilation - axis->before;
}
