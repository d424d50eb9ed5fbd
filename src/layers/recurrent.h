/* What rnn, lstm and gru share. Each of them holds a cell, which takes some rows one step further;
 * time, direction, lengths and all the products are dealt with here. Include it from a variant
 * source.
 *
 * W is [features][gates * units] and R is [units][gates * units], with one gate after another. */
#pragma once

#include "kernels/vector_math.h"
#include "layers/affine.h"
#include "layers/pytorch.h"

#define mlc_recurrent_plan MLC_VARIANT(mlc_recurrent_plan)
#define mlc_recurrent_module MLC_VARIANT(mlc_recurrent_module)
#define mlc_recurrent_initialize MLC_VARIANT(mlc_recurrent_initialize)
#define mlc_recurrent_forward MLC_VARIANT(mlc_recurrent_forward)
#define mlc_recurrent_backward MLC_VARIANT(mlc_recurrent_backward)
#define mlc_recurrent_gradients MLC_VARIANT(mlc_recurrent_gradients)

/* One step of some rows, with pointers for the first. A state is h[units], and for some cells a
 * second vector, which begins at the next multiple of MLC_PAD. */
typedef struct {
    size_t rows, units;
    real *gates;        /* x W + h R, or x W alone if the cell keeps them apart */
    real *recurrent;    /* h R, if it does */
    const real *before; /* for the backward pass: the state that the step began with */
    size_t stride;      /* of those three */
    real *state;
    size_t state_stride;
    const real *bias, *recurrent_bias;
} mlc_cell_step;

VEC_INLINE void next_row(mlc_cell_step *step) {
    step->rows--;
    step->gates += step->stride;
    step->recurrent += step->stride;
    step->before += step->stride;
    step->state += step->state_stride;
}

typedef struct {
    size_t gates, states;
    size_t keeping_gate; /* which lets the old state through, if the layer has one to initialize */
    bool keeps_apart;    /* the two products, each with a bias of its own */
    /* Moves the state on, and leaves in place of the products what `backward` will need. */
    void (*forward)(const mlc_cell_step *step);
    /* Puts the products' gradients in their place. `state` holds the gradient of the new state, and
     * receives that of the old, but for what comes by way of h R. */
    void (*backward)(const mlc_cell_step *step);
} mlc_cell;

enum { MLC_LAST_STEP, MLC_ALL_STEPS };

/* The head of a recurrent layer's settings. */
typedef struct {
    int64_t units, truncate;
    int output;
    bool bidirectional;
    const mlc_cell *cell; /* set by the plan */
} mlc_recurrence;

#define MLC_RECURRENT_OPTIONS                                                                      \
    MLC_INTEGER(mlc_recurrence, units, "64", "[1, 1e6]",                                           \
                "The size of the state, and of each direction's output."),                         \
        MLC_CHOICE(mlc_recurrence, output, "last", "last all",                                     \
                   "A flat row of the final state, or a sequence of every step's."),               \
        MLC_FLAG(mlc_recurrence, bidirectional, "false",                                           \
                 "Whether a second set of weights reads each row from its end."),                  \
        MLC_INTEGER(mlc_recurrence, truncate, "none", "[1, 1e9] none",                             \
                    "Gradients stay within runs of this many steps; the state flows on.")

/* The order of a direction's tensors. */
enum { MLC_INPUT_WEIGHTS, MLC_RECURRENT_WEIGHTS, MLC_INPUT_BIAS, MLC_RECURRENT_BIAS };

mlc_status mlc_recurrent_plan(mlc_layer *layer, const mlc_layer *layers, const mlc_cell *cell,
                              mlc_error *error);
void mlc_recurrent_initialize(const mlc_layer *layer, void *values);
void mlc_recurrent_forward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                           mlc_share share);
void mlc_recurrent_backward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                            mlc_share share);
void mlc_recurrent_gradients(const mlc_layer *layer, const mlc_pass *pass, mlc_share share,
                             const mlc_sink *sink);

#define MLC_RECURRENT_MEMBERS                                                                      \
    .sees = MLC_SEQUENCES, .scratch_is_for_backward = true, .forward_rows = mlc_recurrent_forward, \
    .backward_rows = mlc_recurrent_backward, .backward = mlc_recurrent_gradients

/* PyTorch's module, for a cell that has one bias for its two. */
extern const mlc_pytorch_module mlc_recurrent_module;

/* clang-format off */
#define MLC_RECURRENT_PYTORCH_WEIGHTS                                                              \
    {"input_weights", .theirs = {"weight_ih_l#"}},                                                 \
    {"recurrent_weights", .theirs = {"weight_hh_l#"}},                                             \
    {"reverse_input_weights", .theirs = {"weight_ih_l#_reverse"}},                                 \
    {"reverse_recurrent_weights", .theirs = {"weight_hh_l#_reverse"}}
/* clang-format on */

/* A vector of the units from j on, in one of several gates that lie end to end. */
VEC_INLINE vec gate_load(const real *gates, size_t gate, size_t units, size_t j) {
    return vec_load(gates + gate * units + j, units - j);
}

VEC_INLINE void gate_store(real *gates, size_t gate, size_t units, size_t j, vec value) {
    vec_store(gates + gate * units + j, units - j, value);
}

/* Cells take as long as their products unless these two are cheap. So in float32, tanh x is
 * x p(x^2) / q(x^2), a minimax fit on [0, 9] that is within 4e-7 of it after rounding, and first
 * gives exactly 1 at `last`. The sigmoid is as good, but absolutely and not relatively. */
#if MLC_REAL_BITS == 32 && VEC_FMA_IS_FUSED
VEC_INLINE vec cell_tanh(vec x) {
    static const real p[] = {1, 1.338398e-1F, 3.4989964e-3F, 2.0661266e-5F, 1.3419828e-8F};
    static const real q[] = {1, 4.67173e-1F, 2.5890207e-2F, 3.2910387e-4F, 7.8047316e-7F};
    const real last = 8.034554F;
    x = vec_min(vec_all(last), vec_max(vec_all(-last), x));
    vec above = vec_all(p[4]), below = vec_all(q[4]);
    UNROLL(4)
    for (int term = 3; term >= 0; term--) {
        above = vec_fma(above, x * x, vec_all(p[term]));
        below = vec_fma(below, x * x, vec_all(q[term]));
    }
    return x * above / below;
}

VEC_INLINE vec cell_sigmoid(vec x) {
    return vec_fma(cell_tanh(x / 2), vec_all(0.5F), vec_all(0.5F));
}
#else
#define cell_tanh vec_tanh
#define cell_sigmoid vec_sigmoid
#endif

/* The slopes of the two functions, from their outputs. */
VEC_INLINE vec sigmoid_slope(vec y) {
    return vec_fma(-y, y, y);
}

VEC_INLINE vec tanh_slope(vec y) {
    return vec_fma(-y, y, vec_all(1));
}
