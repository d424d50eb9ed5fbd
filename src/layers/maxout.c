/* Maxout (Goodfellow et al., 2013): each unit is the largest of several affine pieces. Piece p of
 * unit j is column p * units + j of the weights. The scratch holds the pieces, and then their
 * gradient. */
#include "layers/affine.h"

typedef struct {
    int64_t units, pieces;
} settings;

static const mlc_option options[] = {
    MLC_INTEGER(settings, units, "auto", "[1, 1e9] auto",
                "The number of outputs; a last layer can take it from the targets."),
    MLC_INTEGER(settings, pieces, "2", "[2, 1000]", "The affine pieces of each unit."),
    {0},
};

static size_t pieces_of(const mlc_layer *layer) {
    return (size_t)((const settings *)&layer->settings)->pieces;
}

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                       mlc_error *error) {
    MLC_TRY(mlc_affine_plan(layer, layers[layer->inputs[0]].shape.size,
                            ((const settings *)&layer->settings)->units, pieces_of(layer), true,
                            targets, error));
    layer->scratch_width = layer->shape.size * pieces_of(layer);
    layer->cutting = MLC_CUT_ROWS;
    return MLC_OK;
}

static void forward(const mlc_layer *layer, const mlc_pass *pass, mlc_region region) {
    const mlc_node *node = mlc_node_of(layer, pass);
    const size_t n = layer->shape.size;
    mlc_affine_forward(layer, pass, node->scratch,
                       (mlc_region){region.rows, {0, layer->scratch_width}});
    for (size_t i = region.rows.begin; i < region.rows.end; i++)
        for (size_t j = 0; j < n; j += LANES) {
            vec best = vec_load(block_at(node->scratch, i, j), n - j);
            for (size_t p = 1; p < pieces_of(layer); p++)
                best = vec_max(best, vec_load(block_at(node->scratch, i, p * n + j), n - j));
            vec_store(block_at(node->value, i, j), n - j, best);
        }
}

/* The first piece that equals the output takes the whole gradient. */
static void route_gradient(const mlc_layer *layer, const mlc_pass *pass, mlc_region region) {
    const mlc_node *node = mlc_node_of(layer, pass);
    const size_t n = layer->shape.size;
    for (size_t i = region.rows.begin; i < region.rows.end; i++)
        for (size_t j = 0; j < n; j += LANES) {
            const vec best = vec_load(block_at(node->value, i, j), n - j);
            vec left = vec_load(block_at(node->gradient, i, j), n - j);
            for (size_t p = 0; p < pieces_of(layer); p++) {
                real *piece = block_at(node->scratch, i, p * n + j);
                const vec_mask won = vec_load(piece, n - j) == best;
                vec_store(piece, n - j, vec_select(won, left, vec_all(0)));
                left = vec_select(won, vec_all(0), left);
            }
        }
}

static bool postpone(const mlc_layer *layer, const mlc_pass *pass, mlc_share alone,
                     const mlc_sink *sink) {
    return mlc_affine_postpone(layer, pass, mlc_node_of(layer, pass)->scratch, alone, sink);
}

static void backward(const mlc_layer *layer, const mlc_pass *pass, mlc_share share,
                     const mlc_sink *sink) {
    mlc_affine_backward(layer, pass, mlc_node_of(layer, pass)->scratch, share, sink);
}

const mlc_layer_type MLC_VARIANT(mlc_layer_maxout) = {
    .component = {"maxout", "Each unit is the largest of several dense ones.", options},
    .takes_sparse = true,
    .flattens = true,
    .absorbs_inputs = true,
    .plan = plan,
    .forward = forward,
    .postpone = postpone,
    .prepare_backward = route_gradient,
    .backward = backward,
};
