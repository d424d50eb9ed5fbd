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
static void forward(const mlc_cell_step *step) {
    const size_t units = step->units;
    for (mlc_cell_step row = *step; row.rows; next_row(&row))
        for (size_t j = 0; j < units; j += LANES) {
            const vec r = cell_sigmoid(input_part(&row, RESET, j) + recurrent_part(&row, RESET, j));
            const vec z =
                cell_sigmoid(input_part(&row, UPDATE, j) + recurrent_part(&row, UPDATE, j));
            gate_store(row.gates, RESET, units, j, r);
            gate_store(row.gates, UPDATE, units, j, z);
        }
    for (mlc_cell_step row = *step; row.rows; next_row(&row))
        for (size_t j = 0; j < units; j += LANES) {
            const vec r = gate_load(row.gates, RESET, units, j), p = recurrent_part(&row, NEW, j);
            const vec z = gate_load(row.gates, UPDATE, units, j);
            const vec n = cell_tanh(vec_fma(r, p, input_part(&row, NEW, j)));
            gate_store(row.gates, NEW, units, j, n);
            gate_store(row.recurrent, NEW, units, j, p);
            vec_store(row.state + j, LANES, vec_fma(z, vec_load(row.state + j, LANES) - n, n));
        }
}

static void backward(const mlc_cell_step *step) {
    const size_t units = step->units;
    for (mlc_cell_step row = *step; row.rows; next_row(&row))
        for (size_t j = 0; j < units; j += LANES) {
            const vec r = gate_load(row.gates, RESET, units, j);
            const vec z = gate_load(row.gates, UPDATE, units, j);
            const vec n = gate_load(row.gates, NEW, units, j);
            const vec p = gate_load(row.recurrent, NEW, units, j);
            const vec h = vec_load(row.before + j, LANES), dh = vec_load(row.state + j, LANES);
            const vec dn = dh * (1 - z) * tanh_slope(n);
            const vec sums[] = {dn * p * sigmoid_slope(r), dh * (h - n) * sigmoid_slope(z), dn};
            UNROLL(3)
            for (size_t k = 0; k < GATES; k++) {
                gate_store(row.gates, k, units, j, sums[k]);
                gate_store(row.recurrent, k, units, j, k == NEW ? dn * r : sums[k]);
            }
            vec_store(row.state + j, LANES, dh * z);
        }
}

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                       mlc_error *error) {
    (void)targets;
    static const mlc_cell cell = {.gates = GATES,
                                  .states = 1,
                                  .keeping_gate = UPDATE,
                                  .keeps_apart = true,
                                  .forward = forward,
                                  .backward = backward};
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
    .initialize = mlc_recurrent_initialize,
};
