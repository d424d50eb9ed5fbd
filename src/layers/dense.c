/* The dense layer: y = x W + b, over all the values of a row, whatever its shape. */
#include "layers/affine.h"
#include "layers/pytorch.h"

typedef struct {
    int64_t units;
    bool bias;
} settings;

static const mlc_option options[] = {
    MLC_INTEGER(settings, units, "auto", "[1, 1e9] auto",
                "The number of outputs; a last layer can take it from the targets."),
    MLC_FLAG(settings, bias, "true", "Whether to add a bias."),
    {0},
};

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                       mlc_error *error) {
    const settings *self = (const settings *)&layer->settings;
    return mlc_affine_plan(layer, layers[layer->inputs[0]].shape.size, self->units, 1, self->bias,
                           targets, error);
}

static void forward(const mlc_layer *layer, const mlc_pass *pass, mlc_region region) {
    mlc_affine_forward(layer, pass, mlc_node_of(layer, pass)->value, region);
}

static bool postpone(const mlc_layer *layer, const mlc_pass *pass, mlc_share alone,
                     const mlc_sink *sink) {
    return mlc_affine_postpone(layer, pass, mlc_node_of(layer, pass)->gradient, alone, sink);
}

static void backward(const mlc_layer *layer, const mlc_pass *pass, mlc_share share,
                     const mlc_sink *sink) {
    mlc_affine_backward(layer, pass, mlc_node_of(layer, pass)->gradient, share, sink);
}

static const mlc_pytorch_module linear = {
    MLC_CHANNELS_LAST, {{"weights", .theirs = {"weight"}}, {"bias", .theirs = {"bias"}}}};

const mlc_layer_type MLC_VARIANT(mlc_layer_dense) = {
    .component = {"dense", "Connects every input to every unit.", options},
    .activates = true,
    .takes_sparse = true,
    .flattens = true,
    .absorbs_inputs = true,
    .absorbs_outputs = true,
    .pytorch = &linear,
    .plan = plan,
    .forward = forward,
    .postpone = postpone,
    .backward = backward,
};
