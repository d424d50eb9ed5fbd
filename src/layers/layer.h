/* What a layer is. To add one, write its file and list it in catalog.c.
 *
 * A layer knows neither update rules nor threads. It is asked for a region of its output or a share
 * of its backward work, and hands the gradients of its parameters to a sink.
 *
 * A row of a sequence or an image has a grid of positions, its steps or pixels. Buffers hold one
 * line for each position, row after row, and none for padding. Most layers know nothing of this:
 * they are given the lines as their rows, and so work on each position alike. */
#pragma once

#include "base/options.h"
#include "base/random.h"
#include "base/size.h"
#include "data/source.h"
#include "layers/activation.h"
#include "layers/sink.h"
#include "layers/tensor.h"

enum { MLC_MAX_INPUTS = 8, MLC_MAX_TENSORS = 8, MLC_MAX_GATHERERS = 32 };

typedef struct mlc_layer_type mlc_layer_type;

/* The grids that a layer looks at, by their rank. */
typedef enum { MLC_BLIND, MLC_SEQUENCES, MLC_IMAGES, MLC_ANY_GRID } mlc_sight;

static const mlc_shape mlc_no_grid = {.size = 1};

/* How its output may be cut among threads. */
typedef enum { MLC_CUT_ANYWHERE, MLC_CUT_ROWS, MLC_CUT_COLUMNS } mlc_cutting;

/* One layer of one network. Plain data: it points only at descriptors. */
typedef struct {
    const mlc_layer_type *type;
    char name[MLC_NAME_SIZE];
    mlc_settings settings;
    const mlc_activation *activation;
    mlc_settings activation_settings;
    size_t inputs[MLC_MAX_INPUTS], input_count; /* earlier layers; 0 is the network's input */

    /* Set by `plan`, which finds the grid of its input here: */
    mlc_shape grid;  /* of rank 0 for flat rows; a sequence's is the longest */
    mlc_shape shape; /* of one line */
    mlc_tensor tensors[MLC_MAX_TENSORS];
    size_t tensor_count;
    char tensor_names[MLC_MAX_TENSORS][MLC_TENSOR_NAME_SIZE]; /* in full; set by the graph */
    /* Reals that forward leaves for backward. The scratch has a line for each of the input's. */
    size_t scratch_width, memo_size;
    size_t work_bytes;     /* that it needs in a share's scratch, which lasts for one call */
    size_t backward_bytes; /* the same, from `backward_rows` to the end of `backward` */
    size_t state_size;     /* reals that a row carries from each of its steps to the next */
    bool looks_ahead;      /* it also runs from a row's end, so its state cannot be carried on */
    size_t cost;           /* multiplications per row, roughly; a blind layer sets those per line */
    mlc_cutting cutting;
    bool is_tight; /* the lines of its value are not padded */
} mlc_layer;

/* A layer's buffers, with rows padded to MLC_PAD. The padding of a gradient is always zero. */
typedef struct {
    mlc_block value;
    mlc_block gradient; /* NULL data if nothing needs it */
    mlc_block scratch;
    void *memo;
    /* NULL data, unless the runner's owner provides [rows][state_size]. A prediction then starts
     * from this state, in place of zeros, and leaves its last one here. */
    mlc_block carried;
    size_t *starts; /* row i has the lines from starts[i] to starts[i + 1]; NULL without a grid */
    bool is_merged; /* see `merges`; the buffers are then those of the next layer */
} mlc_node;

/* The lines of some rows. */
static inline mlc_range mlc_lines_of(const mlc_node *node, mlc_range rows) {
    return node->starts ? (mlc_range){node->starts[rows.begin], node->starts[rows.end]} : rows;
}

/* Some rows on their way through a network. */
typedef struct {
    const mlc_layer *layers;
    mlc_node *nodes;        /* one for each layer */
    void *values;           /* the flat vector that holds all tensors */
    size_t rows, first_row; /* how many, and where the first stands in its batch */
    const size_t *lengths;  /* [rows]: the input's steps that are not padding; NULL for all */
    /* Unless NULL, the input is these rows of a sparse matrix, and nodes[0] has no value. */
    const mlc_sparse *sparse;
    mlc_picks picks;
    const void *upcoming; /* a single input row that will come next, to prefetch; or NULL */
    bool is_one_row; /* the rows are the lines of a single one, so forward must not call the BLAS */
    bool training;
    bool state_is_settled; /* running statistics hold more than this run's batches */
    uint64_t seed, batch;  /* `batch` counts the training batches before this one */
} mlc_pass;

static inline const mlc_node *mlc_node_of(const mlc_layer *layer, const mlc_pass *pass) {
    return &pass->nodes[layer - pass->layers];
}

typedef struct {
    mlc_range rows, columns;
} mlc_region;

/* One of `count` pieces of work that may run at once, with scratch of its own: the layer's
 * work_bytes, and in training at least MLC_SCRATCH_BYTES. */
typedef struct {
    size_t index, count;
    void *scratch;
} mlc_share;

enum { MLC_SCRATCH_BYTES = 2 * MLC_TILE_BYTES };

/* The part of the output that falls to a share. Columns are cut on multiples of MLC_PAD. */
mlc_region mlc_region_of(const mlc_layer *layer, size_t rows, mlc_share share);

struct mlc_layer_type {
    mlc_component component;
    bool activates;    /* takes the option `activation`, which the network applies for it */
    bool joins;        /* takes the option `from`, which names more inputs */
    bool couples_rows; /* in training, a row's output depends on the whole batch */
    bool is_random;    /* in training */
    bool takes_sparse; /* as the network's input: see mlc_pass */
    bool flattens;     /* takes an image as one line */
    bool scratch_is_for_backward; /* and is absent where its output has no gradient */
    mlc_sight sees;
    bool needs_grid; /* with MLC_ANY_GRID: flat rows will not do */

    /* For folding (fold.h). A layer that absorbs has one input, and begins or ends with x W + b. W
     * and b are its first two tensors, and b is described even where it is not counted. */
    bool only_trains; /* and in prediction passes its input on */
    bool absorbs_inputs, absorbs_outputs;
    /* Optional: in prediction, output j is origin[j] + slope[j] * input j. Sets those, and returns
     * how many spreads from zero the farthest of the inputs' centres lies. */
    double (*as_scaling)(const mlc_layer *layer, const void *values, double *origin, double *slope);
    const struct mlc_pytorch_module *pytorch; /* see pytorch.h; NULL if it has no match */

    /* `layers` holds those before it, already planned. `targets` is the width that the targets
     * call for, if this is the last layer and they are known, and otherwise 0. It may be called
     * again for another grid, so it leaves the settings as they are. */
    mlc_status (*plan)(mlc_layer *layer, const mlc_layer *layers, size_t targets, mlc_error *error);
    /* Optional: amends its tensors in the flat vector, once they have their first values. */
    void (*initialize)(const mlc_layer *layer, void *values);
    /* To predict one row, however many lines it has, neither this nor `forward_rows` may call the
     * BLAS, which may lock and allocate. */
    void (*forward)(const mlc_layer *layer, const mlc_pass *pass, mlc_region region);
    /* A layer that sees grids has these in place of `forward` and `prepare_backward`. A share gets
     * the same rows in both, and the second adds to their lines of the input's gradient. */
    void (*forward_rows)(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                         mlc_share share);
    void (*backward_rows)(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                          mlc_share share);
    /* For a first layer whose input is tokens, and has no gradient: how many there are. */
    size_t (*count_tokens)(const mlc_layer *layer);
    /* Optional: the steps that it makes of a sequence of `steps`; 0 if those are too few. */
    size_t (*length)(const mlc_layer *layer, size_t steps);
    /* Optional: whether it can also do the work of the next layer, which alone reads it. Its node
     * then has a scratch like its value, if it has a gradient, and its activation comes last. */
    bool (*merges)(const mlc_layer *layer, const mlc_layer *next);
    /* Optional, for a head: stands in for `forward` when only each row's class is wanted. Returns
     * the first row whose input or best output is not finite, or pass->rows. */
    size_t (*choose)(const mlc_layer *layer, const mlc_pass *pass, uint32_t *classes);
    /* Optional, for a head: whether its outputs are at present those of a dense layer with its
     * first two tensors, plus what add_offsets adds to turned scores[outputs][rows]. */
    bool (*is_affine)(const mlc_layer *layer, const void *values);
    void (*add_offsets)(const mlc_layer *layer, const void *values, mlc_block scores, size_t rows);
    /* Optional, and tried before `backward`: returns true if it has left the layer's whole update
     * for the next forward pass to apply. See mlc_sink_can_wait. */
    bool (*postpone)(const mlc_layer *layer, const mlc_pass *pass, mlc_share alone,
                     const mlc_sink *sink);
    /* Optional, for a blind layer on a grid that needs sums over all lines. Before `forward`, and
     * again before `backward`, up to MLC_MAX_GATHERERS shares each gather their own lines, as cut
     * by mlc_cut, and then one thread settles. In prediction nothing is gathered before `forward`.
     */
    void (*gather)(const mlc_layer *layer, const mlc_pass *pass, mlc_share share, bool is_backward);
    void (*settle)(const mlc_layer *layer, const mlc_pass *pass, size_t shares, bool is_backward);
    /* Optional: runs over all regions before any share of `backward` begins. */
    void (*prepare_backward)(const mlc_layer *layer, const mlc_pass *pass, mlc_region region);
    /* Adds to its inputs' gradients, and covers each of its parameters with one tile. The sink may
     * change a parameter as soon as its tile is closed. Optional beside `backward_rows`. */
    void (*backward)(const mlc_layer *layer, const mlc_pass *pass, mlc_share share,
                     const mlc_sink *sink);
};

/* The options that every layer has, and those of layers that activate or join. */
extern const mlc_option mlc_layer_options[], mlc_activation_options[], mlc_join_options[];

/* Describes layers[count] from a user's options, given the layers before it. */
mlc_status mlc_layer_describe(mlc_layer *layers, size_t count, const mlc_layer_type *type,
                              const char *text, mlc_error *error);

/* The shape of a row of its output, such as "[28, 28, 3]". */
typedef struct {
    char text[MLC_MAX_RANK * 22];
} mlc_form_text;

mlc_form_text mlc_layer_form(const mlc_layer *layer);
