/* What rnn, lstm and gru share. Each of them holds a cell, which takes one row one step further;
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
#define mlc_recurrent_forward MLC_VARIANT(mlc_recurrent_forward)
#define mlc_recurrent_backward MLC_VARIANT(mlc_recurrent_backward)
#define mlc_recurrent_gradients MLC_VARIANT(mlc_recurrent_gradients)

/* One step of one row. A state is h[units], and for some cells a second vector, which begins at the
 * next multiple of MLC_PAD. */
typedef struct {
    size_t units;
    real *gates;     /* x W + h R, or x W alone if the cell keeps them apart */
    real *recurrent; /* h R, if it does */
    real *state;
    const real *bias, *recurrent_bias;
    const real *before; /* for the backward pass: the state that the step began with */
} mlc_cell_step;

typedef struct {
    size_t gates, states;
    bool keeps_apart; /* the two products, each with a bias of its own */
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

/* The slopes of the two functions, from their outputs. */
VEC_INLINE vec sigmoid_slope(vec y) {
    return vec_fma(-y, y, y);
}

VEC_INLINE vec tanh_slope(vec y) {
    return vec_fma(-y, y, vec_all(1));
}
