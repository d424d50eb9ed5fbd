/* How layers correspond to PyTorch's modules. */
#pragma once

#include "layers/graph.h"

/* The order of the axes in a module's output, if it has a grid. Here it is always channels-last. */
typedef enum {
    MLC_AS_ITS_INPUT,
    MLC_CHANNELS_FIRST,
    MLC_CHANNELS_LAST,
    MLC_EITHER_ORDER, /* it needs the channels first, so one who had them last may turn them back */
    MLC_FLATTENED
} mlc_axis_order;

/* One of a layer's tensors is the sum of one or two in the state_dict. A # in their names stands
 * for the layer's level in a module that holds several. */
typedef struct {
    const char *own, *theirs[2];
    bool is_optional; /* a module may lack it, and then it has its `initial` */
    bool is_a_table;  /* [rows, columns] there too, and not [columns, channels, window...] */
} mlc_pytorch_tensor;

typedef struct mlc_pytorch_module {
    mlc_axis_order order;
    mlc_pytorch_tensor tensors[MLC_MAX_TENSORS];
} mlc_pytorch_module;

mlc_axis_order mlc_pytorch_order(const mlc_layer *layer);

/* NULL if PyTorch has nothing like the layer's tensor t. */
const mlc_pytorch_tensor *mlc_pytorch_tensor_of(const mlc_layer *layer, size_t t);

/* Where element i of [positions][channels] lies in [channels][positions]. */
static inline size_t mlc_channels_first(size_t i, size_t positions, size_t channels) {
    return i % channels * positions + i / channels;
}

/* How PyTorch arranges one layer's output. */
typedef struct {
    mlc_axis_order order;
    const size_t *columns; /* of flat rows: its column for each of ours; NULL if they agree */
} mlc_arrangement;

static inline size_t mlc_their_column(const mlc_arrangement *arrangement, size_t column) {
    return arrangement->columns ? arrangement->columns[column] : column;
}

/* Fills arrangements[graph->count], which start as zeros, but for the order of any flatten that the
 * user has given. Fails if PyTorch's order is in doubt. */
mlc_status mlc_pytorch_arrange(mlc_arrangement *arrangements, const mlc_graph *graph,
                               mlc_arena *arena, mlc_error *error);
