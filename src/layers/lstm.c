/* Long short-term memory. The four parts of x W + h R + b give the gates
 *     i, f, o = sigmoid(...), g = tanh(...),
 * and then c' = f c + i g and h' = o tanh c'. */
#include "layers/recurrent.h"

enum { INPUT, FORGET, CANDIDATE, OUTPUT, GATES };

static const mlc_option options[] = {MLC_RECURRENT_OPTIONS, {0}};

/* h has a loop of its own, since short chains of operations overlap better than long ones. */
static void forward(const mlc_cell_step *step) {
    const size_t units = step->units, second = mlc_round_up(units, MLC_PAD);
    for (mlc_cell_step row = *step; row.rows; next_row(&row))
        for (size_t j = 0; j < units; j += LANES) {
            vec gate[GATES];
            UNROLL(4)
            for (size_t k = 0; k < GATES; k++) {
                const vec sum =
                    gate_load(row.gates, k, units, j) + gate_load(row.bias, k, units, j);
                gate[k] = k == CANDIDATE ? cell_tanh(sum) : cell_sigmoid(sum);
            }
            UNROLL(4)
            for (size_t k = 0; k < GATES; k++)
                gate_store(row.gates, k, units, j, gate[k]);
            real *c = row.state + second + j;
            vec_store(c, LANES,
                      vec_fma(gate[FORGET], vec_load(c, LANES), gate[INPUT] * gate[CANDIDATE]));
        }
    for (mlc_cell_step row = *step; row.rows; next_row(&row))
        for (size_t j = 0; j < units; j += LANES)
            vec_store(row.state + j, LANES,
                      gate_load(row.gates, OUTPUT, units, j) *
                          cell_tanh(vec_load(row.state + second + j, LANES)));
}

static void backward(const mlc_cell_step *step) {
    const size_t units = step->units, second = mlc_round_up(units, MLC_PAD);
    for (mlc_cell_step row = *step; row.rows; next_row(&row))
        for (size_t j = 0; j < units; j += LANES) {
            real *gates = row.gates, *gradient = row.state;
            const vec i = gate_load(gates, INPUT, units, j), f = gate_load(gates, FORGET, units, j);
            const vec g = gate_load(gates, CANDIDATE, units, j),
                      o = gate_load(gates, OUTPUT, units, j);
            const vec c = vec_load(row.before + second + j, LANES),
                      shown = cell_tanh(vec_fma(f, c, i * g));
            const vec dh = vec_load(gradient + j, LANES);
            const vec dc =
                vec_fma(dh * o, tanh_slope(shown), vec_load(gradient + second + j, LANES));
            gate_store(gates, INPUT, units, j, dc * g * sigmoid_slope(i));
            gate_store(gates, FORGET, units, j, dc * c * sigmoid_slope(f));
            gate_store(gates, CANDIDATE, units, j, dc * i * tanh_slope(g));
            gate_store(gates, OUTPUT, units, j, dh * shown * sigmoid_slope(o));
            vec_store(gradient + j, LANES, vec_all(0));
            vec_store(gradient + second + j, LANES, dc * f);
        }
}

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t targets,
                       mlc_error *error) {
    (void)targets;
    static const mlc_cell cell = {.gates = GATES,
                                  .states = 2,
                                  .keeping_gate = FORGET,
                                  .forward = forward,
                                  .backward = backward};
    return mlc_recurrent_plan(layer, layers, &cell, error);
}

const mlc_layer_type MLC_VARIANT(mlc_layer_lstm) = {
    .component = {"lstm", "Long short-term memory over a sequence.", options},
    MLC_RECURRENT_MEMBERS,
    .pytorch = &mlc_recurrent_module,
    .plan = plan,
    .initialize = mlc_recurrent_initialize,
};
