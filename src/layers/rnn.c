/* Elman's recurrent layer: h' = f(x W + h R + b). */
#include "layers/recurrent.h"

enum { TANH, RELU };

typedef struct {
    mlc_recurrence recurrence;
    int activation;
} settings;

static const mlc_option options[] = {
    MLC_RECURRENT_OPTIONS,
    MLC_CHOICE(settings, activation, "tanh", "tanh relu", "The function that gives the new state."),
    {0},
};

VEC_INLINE void forward(mlc_cell_step step, int activation) {
    for (; step.rows; next_row(&step))
        for (size_t j = 0; j < step.units; j += LANES) {
            const vec sum =
                gate_load(step.gates, 0, step.units, j) + gate_load(step.bias, 0, step.units, j);
            const vec h = activation == RELU ? vec_max(vec_all(0), sum) : cell_tanh(sum);
            gate_store(step.gates, 0, step.units, j, h);
            vec_store(step.state + j, LANES, h);
        }
}

VEC_INLINE void backward(mlc_cell_step step, int activation) {
    for (; step.rows; next_row(&step))
        for (size_t j = 0; j < step.units; j += LANES) {
            const vec h = gate_load(step.gates, 0, step.units, j),
                      dh = vec_load(step.state + j, LANES);
            gate_store(step.gates, 0, step.units, j,
                       activation == RELU ? vec_select(h > 0, dh, vec_all(0)) : dh * tanh_slope(h));
            vec_store(step.state + j, LANES, vec_all(0));
        }
}

static void tanh_forward(const mlc_cell_step *step) {
    forward(*step, TANH);
}

static void tanh_backward(const mlc_cell_step *step) {
    backward(*step, TANH);
}

static void relu_forward(const mlc_cell_step *step) {
    forward(*step, RELU);
}

static void relu_backward(const mlc_cell_step *step) {
    backward(*step, RELU);
}

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                       mlc_error *error) {
    (void)targets;
    static const mlc_cell cells[] = {
        [TANH] = {.gates = 1, .states = 1, .forward = tanh_forward, .backward = tanh_backward},
        [RELU] = {.gates = 1, .states = 1, .forward = relu_forward, .backward = relu_backward},
    };
    const settings *self = (const settings *)&layer->settings;
    return mlc_recurrent_plan(layer, layers, &cells[self->activation], error);
}

const mlc_layer_type MLC_VARIANT(mlc_layer_rnn) = {
    .component = {"rnn", "A plain recurrent layer over a sequence.", options},
    MLC_RECURRENT_MEMBERS,
    .pytorch = &mlc_recurrent_module,
    .plan = plan,
};
