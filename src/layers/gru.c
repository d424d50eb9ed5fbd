/* The gated recurrent unit. With the three parts of a = x W + b and of p = h R + b',
 *     r = sigmoid(a_r + p_r), z = sigmoid(a_z + p_z), n = tanh(a_n + r p_n),
 * and then h' = n + z (h - n). */
#include "layers/recurrent.h"

enum { RESET, UPDATE, NEW, GATES };

static const mlc_option options[] = {MLC_RECURRENT_OPTIONS, {0}};

VEC_INLINE vec input_part(const mlc_cell_step *step, size_t gate, size_t j) {
    return gate_load(step->gates, gate, step->units, j) +
           gate_load(step->bias, gate, step->units, j);
}

VEC_INLINE vec recurrent_part(const mlc_cell_step *step, size_t gate, size_t j) {
    return gate_load(step->recurrent, gate, step->units, j) +
           gate_load(step->recurrent_bias, gate, step->units, j);
}

/* Leaves r, z and n in the gates, and p_n in its own place. */
static void forward(const mlc_cell_step *given) {
    const mlc_cell_step step = *given;
    const size_t units = step.units;
    for (size_t j = 0; j < units; j += LANES) {
        const vec r = vec_sigmoid(input_part(&step, RESET, j) + recurrent_part(&step, RESET, j));
        const vec z = vec_sigmoid(input_part(&step, UPDATE, j) + recurrent_part(&step, UPDATE, j));
        gate_store(step.gates, RESET, units, j, r);
        gate_store(step.gates, UPDATE, units, j, z);
    }
    for (size_t j = 0; j < units; j += LANES) {
        const vec r = gate_load(step.gates, RESET, units, j), p = recurrent_part(&step, NEW, j);
        const vec z = gate_load(step.gates, UPDATE, units, j);
        const vec n = vec_tanh(vec_fma(r, p, input_part(&step, NEW, j)));
        gate_store(step.gates, NEW, units, j, n);
        gate_store(step.recurrent, NEW, units, j, p);
        vec_store(step.state + j, LANES, vec_fma(z, vec_load(step.state + j, LANES) - n, n));
    }
}

static void backward(const mlc_cell_step *given) {
    const mlc_cell_step step = *given;
    const size_t units = step.units;
    for (size_t j = 0; j < units; j += LANES) {
        const vec r = gate_load(step.gates, RESET, units, j);
        const vec z = gate_load(step.gates, UPDATE, units, j);
        const vec n = gate_load(step.gates, NEW, units, j);
        const vec p = gate_load(step.recurrent, NEW, units, j);
        const vec h = vec_load(step.before + j, LANES), dh = vec_load(step.state + j, LANES);
        const vec dn = dh * (1 - z) * tanh_slope(n);
        const vec sums[] = {dn * p * sigmoid_slope(r), dh * (h - n) * sigmoid_slope(z), dn};
        UNROLL(3)
        for (size_t k = 0; k < GATES; k++) {
            gate_store(step.gates, k, units, j, sums[k]);
            gate_store(step.recurrent, k, units, j, k == NEW ? dn * r : sums[k]);
        }
        vec_store(step.state + j, LANES, dh * z);
    }
}

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                       mlc_error *error) {
    (void)targets;
    static const mlc_cell cell = {
        .gates = GATES, .states = 1, .keeps_apart = true, .forward = forward, .backward = backward};
    return mlc_recurrent_plan(layer, layers, &cell, error);
}

static const mlc_pytorch_module module = {
    MLC_CHANNELS_LAST,
    {MLC_RECURRENT_PYTORCH_WEIGHTS,
     {"bias", {"bias_ih_l#"}, .is_optional = true},
     {"recurrent_bias", {"bias_hh_l#"}, .is_optional = true},
     {"reverse_bias", {"bias_ih_l#_reverse"}, .is_optional = true},
     {"reverse_recurrent_bias", {"bias_hh_l#_reverse"}, .is_optional = true}},
};

const mlc_layer_type MLC_VARIANT(mlc_layer_gru) = {
    .component = {"gru", "Gated recurrent units over a sequence.", options},
    MLC_RECURRENT_MEMBERS,
    .pytorch = &module,
    .plan = plan,
};
