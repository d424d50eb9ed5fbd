/* Adam (Kingma and Ba, 2015): with m and v the running means of g and g^2, each corrected for its
 * start at zero, w -= rate m / (sqrt v + epsilon). AdamW (Loshchilov and Hutter, 2019) first
 * shrinks every parameter by rate * weight_decay. */
#include "kernels/vector.h"
#include "optimizer/rule.h"

typedef struct {
    double weight_decay, beta1, beta2, epsilon;
} settings;

/* Adam has all but the first. */
static const mlc_option options[] = {
    MLC_NUMBER(settings, weight_decay, "0.01", "[0, inf)",
               "Each step shrinks every parameter by this times the rate."),
    MLC_NUMBER(settings, beta1, "0.9", "[0, 1)", "How much of the mean gradient each step keeps."),
    MLC_NUMBER(settings, beta2, "0.999", "[0, 1)", "How much of the mean square each step keeps."),
    MLC_NUMBER(settings, epsilon, "1e-8", "[1e-30, inf)",
               "Added to the root, so that it is never zero."),
    {0},
};

enum { CORRECTED_RATE, ROOT_CORRECTION };

static void prepare(const void *raw, mlc_step *step) {
    const settings *self = raw;
    step->factors[CORRECTED_RATE] = step->learning_rate / (1 - pow(self->beta1, step->number));
    step->factors[ROOT_CORRECTION] = 1 / sqrt(1 - pow(self->beta2, step->number));
}

static void update(const void *raw, const mlc_step *step, mlc_slice slice) {
    const settings *self = raw;
    const vec beta1 = vec_all((real)self->beta1), beta2 = vec_all((real)self->beta2);
    const real take1 = (real)(1 - self->beta1), take2 = (real)(1 - self->beta2);
    const vec rate = vec_all((real)step->factors[CORRECTED_RATE]);
    const vec correction = vec_all((real)step->factors[ROOT_CORRECTION]);
    const vec epsilon = vec_all((real)self->epsilon);
    const real shrink = (real)(1 - step->learning_rate * self->weight_decay);
    real *weights = slice.weights, *means = slice.moments[0], *squares = slice.moments[1];

    for (size_t i = 0, n = slice.count; i < n; i += LANES) {
        const vec g = vec_load((const real *)slice.gradient + i, n - i);
        const vec m = vec_fma(beta1, vec_load(means + i, n - i), take1 * g);
        const vec v = vec_fma(beta2, vec_load(squares + i, n - i), take2 * g * g);
        const vec direction = m / vec_fma(vec_sqrt(v), correction, epsilon);
        const vec w = vec_fma(-rate, direction, shrink * vec_load(weights + i, n - i));
        vec_store(means + i, n - i, m);
        vec_store(squares + i, n - i, v);
        vec_store(weights + i, n - i, w);
    }
}

const mlc_rule MLC_VARIANT(mlc_rule_adam) = {
    .component = {"adam", "Momentum divided by a running root mean square.", options + 1},
    .learning_rate = 0.001,
    .moment_count = 2,
    .prepare = prepare,
    .update = update,
};

const mlc_rule MLC_VARIANT(mlc_rule_adamw) = {
    .component = {"adamw", "Adam with weight decay apart from the gradient.", options},
    .learning_rate = 0.001,
    .moment_count = 2,
    .prepare = prepare,
    .update = update,
};
