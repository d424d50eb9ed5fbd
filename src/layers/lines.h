/* Copying between the two forms of rows that have a grid: lines, and flat rows that are padded. */
#pragma once

#include "layers/layer.h"

/* How a layer's lines make up its rows. */
typedef struct {
    const mlc_node *node;
    size_t positions, width; /* the most lines in a row, and the reals in each */
    mlc_precision precision;
    bool adds; /* to the target, whose padding is then left alone */
} mlc_lines;

static inline mlc_lines mlc_lines_in(const mlc_layer *layer, const mlc_pass *pass,
                                     mlc_precision precision) {
    return (mlc_lines){mlc_node_of(layer, pass), layer->grid.size, layer->shape.size, precision,
                       false};
}

/* The first writes zeros for padding, and the second never reads it. */
void mlc_lines_flatten(mlc_block flat, mlc_block lines, mlc_lines form, mlc_range rows);
void mlc_lines_unfold(mlc_block lines, mlc_block flat, mlc_lines form, mlc_range rows);
