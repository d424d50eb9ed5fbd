/* Momentum: v = momentum v + g, then w -= rate v. Nesterov's form looks one step further ahead,
 * with w -= rate (g + momentum v). */
#include "kernels/vector.h"
#include "optimizer/rule.h"

typedef struct {
    double momentum;
} settings;

static const mlc_option options[] = {
    MLC_NUMBER(settings, momentum, "0.9", "[0, 1)", "How much of the velocity each step keeps."),
    {0},
};

VEC_INLINE void move(const settings *self, const mlc_step *step, mlc_slice slice, bool look_ahead) {
    const vec momentum = vec_all((real)self->momentum);
    const real rate = (real)step->learning_rate;
    real *weights = slice.weights, *velocity = slice.moments[0];
    for (size_t i = 0, n = slice.count; i < n; i += LANES) {
        const vec g = vec_load((const real *)slice.gradient + i, n - i);
        const vec v = vec_fma(momentum, vec_load(velocity + i, n - i), g);
        vec_store(velocity + i, n - i, v);
        vec_add_to(weights + i, n - i, -rate * (look_ahead ? vec_fma(momentum, v, g) : v));
    }
}

static void update_momentum(const void *self, const mlc_step *step, mlc_slice slice) {
    move(self, step, slice, false);
}

static void update_nesterov(const void *self, const mlc_step *step, mlc_slice slice) {
    move(self, step, slice, true);
}

const mlc_rule MLC_VARIANT(mlc_rule_momentum) = {
    .component = {"momentum", "Steps along a decaying sum of the gradients.", options},
    .learning_rate = 0.01,
    .moment_count = 1,
    .update = update_momentum,
};

const mlc_rule MLC_VARIANT(mlc_rule_nesterov) = {
    .component = {"nesterov", "Momentum that looks one step ahead.", options},
    .learning_rate = 0.01,
    .moment_count = 1,
    .update = update_nesterov,
};
