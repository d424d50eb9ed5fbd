/* Rules that divide each step by the size of past gradients: s = keep s + take g^2, then
 * w -= rate g / (sqrt s + epsilon). AdaGrad sums all the squares; RMSProp takes a running mean. */
#include "kernels/vector.h"
#include "optimizer/rule.h"

typedef struct {
    double decay, epsilon;
} settings;

#define EPSILON(initial)                                                                           \
    MLC_NUMBER(settings, epsilon, initial, "[1e-30, inf)",                                         \
               "Added to the root, so that it is never zero.")

static const mlc_option adagrad_options[] = {EPSILON("1e-10"), {0}};

static const mlc_option rmsprop_options[] = {
    MLC_NUMBER(settings, decay, "0.99", "[0, 1)", "How much of the running mean each step keeps."),
    EPSILON("1e-8"),
    {0},
};

static void move(const settings *self, const mlc_step *step, mlc_slice slice, real keep,
                 real take) {
    const real rate = (real)step->learning_rate, epsilon = (real)self->epsilon;
    real *weights = slice.weights, *squares = slice.moments[0];
    for (size_t i = 0, n = slice.count; i < n; i += LANES) {
        const vec g = vec_load((const real *)slice.gradient + i, n - i);
        const vec s = vec_fma(take * g, g, keep * vec_load(squares + i, n - i));
        vec_store(squares + i, n - i, s);
        vec_add_to(weights + i, n - i, -rate * g / (vec_sqrt(s) + epsilon));
    }
}

static void update_adagrad(const void *self, const mlc_step *step, mlc_slice slice) {
    move(self, step, slice, 1, 1);
}

static void update_rmsprop(const void *raw, const mlc_step *step, mlc_slice slice) {
    const settings *self = raw;
    move(self, step, slice, (real)self->decay, (real)(1 - self->decay));
}

const mlc_rule MLC_VARIANT(mlc_rule_adagrad) = {
    .component = {"adagrad", "Divides by the root of the sum of all squared gradients.",
                  adagrad_options},
    .learning_rate = 0.01,
    .normalizes = true,
    .moment_count = 1,
    .update = update_adagrad,
};

const mlc_rule MLC_VARIANT(mlc_rule_rmsprop) = {
    .component = {"rmsprop", "Divides by a running root mean square of the gradient.",
                  rmsprop_options},
    .learning_rate = 0.001,
    .normalizes = true,
    .moment_count = 1,
    .update = update_rmsprop,
};
