/* Where a layer's tensors lie in the network's flat vector. */
#pragma once

#include "base/size.h"

#include <stdbool.h>

/* Rows of reals are padded to a multiple of MLC_PAD, which is whole cache lines and whole vectors.
 */
enum { MLC_PAD = 16, MLC_NAME_SIZE = 48, MLC_TENSOR_NAME_SIZE = 80 };

/* The flat vector holds the tensors in this order. Gradients cover the first two roles. */
typedef enum {
    MLC_WEIGHTS, /* trained and penalised, from a random start */
    MLC_OFFSETS, /* trained, from `initial` */
    MLC_STATE    /* kept up by the layer itself, from `initial` */
} mlc_role;

/* A matrix [rows][columns], or a vector [columns] with rows = 1. It is stored as a run of panels,
 * each `panel` columns wide (the last may be narrower) and `depth` rows deep, and row-major inside.
 * So with panel = 1 it is column-major. Padding holds zeros.
 *
 * With a rank of 3 or 4, the rows stand for all axes but the last, in row-major order. */
typedef struct {
    const char *name;
    mlc_role role;
    double initial;
    double spread;    /* unless 0, the half-width of its random start, whatever its role */
    bool is_frozen;   /* state that only the user changes, so a new fit keeps it */
    bool is_a_square; /* and so never negative */
    bool is_derived;  /* from other state, and so not the user's to set */
    size_t rank, rows, columns;
    size_t outer[2]; /* the extents of the axes before the last two */
    size_t panel, depth, padded_columns;
    size_t offset; /* in the flat vector, a multiple of MLC_PAD */
} mlc_tensor;

static inline mlc_tensor mlc_tensor_vector(const char *name, mlc_role role, size_t length,
                                           double initial) {
    const size_t padded = mlc_round_up(length, MLC_PAD);
    return (mlc_tensor){.name = name,
                        .role = role,
                        .initial = initial,
                        .rank = 1,
                        .rows = 1,
                        .columns = length,
                        .panel = padded,
                        .depth = 1,
                        .padded_columns = padded};
}

/* Untrained and row-major, with rows of `padded_columns`. */
static inline mlc_tensor mlc_tensor_table(const char *name, size_t rows, size_t columns) {
    mlc_tensor tensor = mlc_tensor_vector(name, MLC_STATE, columns, 0);
    tensor.rank = 2;
    tensor.rows = tensor.depth = rows;
    return tensor;
}

/* A table that is laid out by someone else. */
static inline mlc_tensor mlc_tensor_view(const char *name, size_t rows, size_t columns,
                                         size_t stride, size_t offset) {
    mlc_tensor tensor = mlc_tensor_table(name, rows, columns);
    tensor.panel = tensor.padded_columns = stride;
    tensor.offset = offset;
    return tensor;
}

/* Fills extents[rank] with the shape that users see. */
static inline void mlc_tensor_extents(const mlc_tensor *tensor, size_t *extents) {
    size_t axis = 0, rows = tensor->rows;
    for (; axis + 2 < tensor->rank; axis++)
        rows /= extents[axis] = tensor->outer[axis];
    if (tensor->rank > 1)
        extents[axis++] = rows;
    if (tensor->rank)
        extents[axis] = tensor->columns;
}

/* The panel that holds a column. Element (i, j) lies at offset + i * width + j - first. */
typedef struct {
    size_t first, width, offset;
} mlc_panel;

static inline mlc_panel mlc_tensor_panel(const mlc_tensor *tensor, size_t column) {
    const size_t first = column / tensor->panel * tensor->panel;
    return (mlc_panel){first, mlc_min(tensor->panel, tensor->padded_columns - first),
                       tensor->offset + first * tensor->depth};
}

static inline size_t mlc_tensor_place(const mlc_tensor *tensor, size_t row, size_t column) {
    const mlc_panel panel = mlc_tensor_panel(tensor, column);
    return panel.offset + row * panel.width + column - panel.first;
}
