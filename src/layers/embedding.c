/* Embedding: each token picks its row of a table, weights[tokens][size]. The tokens were checked
 * when they came in (mlc_learner_check_tokens). */
#include "kernels/vector.h"
#include "layers/layer.h"
#include "layers/pytorch.h"

typedef struct {
    int64_t tokens, size;
    bool frozen;
} settings;

/* A row of the table fits a tile. */
static const mlc_option options[] = {
    MLC_INTEGER(settings, tokens, "none", "[1, 1e9] none",
                "How many different tokens there are; they count from 0. It must be given."),
    MLC_INTEGER(settings, size, "64", "[1, 8192]", "The length of each token's vector."),
    MLC_FLAG(settings, frozen, "false",
             "Whether training, and a new fit, leave the table as it is."),
    {0},
};

/* float32 holds every whole number up to EXACT. A gradient is made in pieces of about PIECE_BYTES,
 * which stay in the first-level cache. */
enum { EXACT = 1 << 24, PIECE_BYTES = 8192, COPYING_COST = 16 };

static size_t piece_rows(const mlc_tensor *table) {
    return mlc_max(PIECE_BYTES / sizeof(real) / table->columns, 1);
}

static size_t count_pieces(const mlc_tensor *table) {
    return mlc_divide_up(table->depth, piece_rows(table));
}

static size_t count_tokens(const mlc_layer *layer) {
    const int64_t tokens = ((const settings *)&layer->settings)->tokens;
    return tokens == MLC_WORD ? 0 : (size_t)tokens;
}

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                       mlc_error *error) {
    (void)targets;
    const settings *self = (const settings *)&layer->settings;
    if (layer->inputs[0] != 1)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "it takes tokens, so it must be the first layer");
    if (layers[1].shape.size != 1)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "it takes one token in each step, not %zu; x must be [rows, steps]",
                        layers[1].shape.size);
    if (self->tokens == MLC_WORD)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "option tokens must say how many there are");
    if (self->tokens > BY_PRECISION(EXACT, INT32_MAX))
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "tokens=%lld: float32 tells only %d tokens apart; use precision=float64",
                        (long long)self->tokens, EXACT);
    layer->shape = mlc_flat_shape((size_t)self->size);

    /* Rows lie tight, since most rules visit them all. Spare ones round off the whole. */
    mlc_tensor *table = layer->tensors;
    *table =
        mlc_tensor_view("weights", count_tokens(layer), layer->shape.size, layer->shape.size, 0);
    table->role = self->frozen ? MLC_STATE : MLC_WEIGHTS;
    table->depth = mlc_round_up(table->rows, MLC_PAD);
    table->is_frozen = self->frozen;
    table->spread = sqrt(3 / (double)self->size); /* vectors about 1 long */
    layer->tensor_count = 1;
    layer->scratch_width = 1;
    layer->backward_bytes = MLC_TILE_BYTES + count_pieces(table) * sizeof(size_t);
    layer->cost = COPYING_COST * layer->grid.size * layer->shape.size;
    return MLC_OK;
}

/* Whatever the input holds, the result is a row of the table. */
static size_t token_at(const mlc_layer *layer, const mlc_pass *pass, size_t line) {
    const real token = *block_at(pass->nodes[1].value, line, 0);
    return token >= 0 && token < (real)layer->tensors->rows ? (size_t)token : 0;
}

static void forward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows, mlc_share share) {
    (void)share;
    const mlc_node *node = mlc_node_of(layer, pass);
    const mlc_range lines = mlc_lines_of(node, rows);
    const size_t n = layer->shape.size;
    const mlc_block table = {(real *)pass->values + layer->tensors->offset, n};
    for (size_t i = lines.begin; i < lines.end; i++)
        memcpy(block_at(node->value, i, 0), block_at(table, token_at(layer, pass, i), 0),
               n * sizeof(real));
}

static size_t *link_at(const mlc_node *node, size_t line) {
    return (size_t *)block_at(node->scratch, line, 0);
}

/* Lists the lines whose tokens lie in each of these pieces. A list starts at heads[piece], goes on
 * through link_at, and ends with SIZE_MAX. */
static void list_lines(size_t *heads, const mlc_layer *layer, const mlc_pass *pass,
                       mlc_range pieces) {
    const mlc_node *node = mlc_node_of(layer, pass);
    const size_t rows = piece_rows(layer->tensors);
    memset(heads + pieces.begin, 0xff, (pieces.end - pieces.begin) * sizeof *heads);
    for (size_t i = node->starts[pass->rows]; i--;) {
        const size_t piece = token_at(layer, pass, i) / rows;
        if (piece >= pieces.begin && piece < pieces.end) {
            *link_at(node, i) = heads[piece];
            heads[piece] = i;
        }
    }
}

/* Each share has its own part of the table. A piece that is added to its target, as in plain
 * descent, costs nothing unless a token lies in it; any other is visited once. */
static void backward(const mlc_layer *layer, const mlc_pass *pass, mlc_share share,
                     const mlc_sink *sink) {
    const mlc_tensor *table = layer->tensors;
    const mlc_node *node = mlc_node_of(layer, pass);
    if (table->is_frozen)
        return;
    const size_t n = table->columns, rows = piece_rows(table);
    const mlc_range pieces = mlc_cut(count_pieces(table), 1, share.index, share.count);
    size_t *heads = (size_t *)((char *)share.scratch + MLC_TILE_BYTES);
    list_lines(heads, layer, pass, pieces);
    bool is_added = false;
    for (size_t piece = pieces.begin; piece < pieces.end; piece++) {
        if (is_added && heads[piece] == SIZE_MAX)
            continue;
        const size_t first = piece * rows, length = mlc_min(rows, table->depth - first) * n;
        mlc_tile tile = {.offset = table->offset + first * n, .lines = 1, .length = length};
        mlc_sink_open(sink, &tile, share.scratch);
        if (!(is_added = tile.add))
            memset(tile.target.data, 0, length * sizeof(real));
        for (size_t i = heads[piece]; i != SIZE_MAX; i = *link_at(node, i))
            MLC_VARIANT(mlc_loops).add((real *)tile.target.data +
                                           (token_at(layer, pass, i) - first) * n,
                                       block_at(node->gradient, i, 0), tile.scale, n);
        mlc_sink_close(sink, &tile);
    }
}

static const mlc_pytorch_module module = {MLC_CHANNELS_LAST,
                                          {{"weights", {"weight"}, .is_a_table = true}}};

const mlc_layer_type MLC_VARIANT(mlc_layer_embedding) = {
    .component = {"embedding", "Turns each token of a sequence into a vector that is learnt.",
                  options},
    .scratch_is_for_backward = true,
    .sees = MLC_SEQUENCES,
    .pytorch = &module,
    .count_tokens = count_tokens,
    .plan = plan,
    .forward_rows = forward,
    .backward = backward,
};
