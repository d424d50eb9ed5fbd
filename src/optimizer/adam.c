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

/* Both corrections are moved out of the loop, into the rate and epsilon. */
enum { RATE, EPSILON };

static void prepare(const void *raw, mlc_step *step) {
    const settings *self = raw;
    const double root = sqrt(1 - pow(self->beta2, step->number));
    step->factors[RATE] = step->learning_rate * root / (1 - pow(self->beta1, step->number));
    step->factors[EPSILON] = self->epsilon * root;
}

static void update(const void *raw, const mlc_step *step, mlc_slice slice) {
    const settings *self = raw;
    const vec beta1 = vec_all((real)self->beta1), beta2 = vec_all((real)self->beta2);
    const real take1 = (real)(1 - self->beta1), take2 = (real)(1 - self->beta2);
    const real rate = (real)step->factors[RATE], epsilon = (real)step->factors[EPSILON];
    const real decay = (real)(step->learning_rate * self->weight_decay);
    real *weights = slice.weights, *means = slice.moments[0], *squares = slice.moments[1];

    for (size_t i = 0, n = slice.count; i < n; i += LANES) {
        const vec g = vec_load((const real *)slice.gradient + i, n - i);
        vec m = vec_load(means + i, n - i), v = vec_load(squares + i, n - i);
        vec w = vec_load(weights + i, n - i);
        m = vec_fma(beta1, m, take1 * g);
        v = vec_fma(take2 * g, g, beta2 * v);
        if (decay > 0)
            w -= decay * w;
        vec_store(means + i, n - i, m);
        vec_store(squares + i, n - i, v);
        vec_store(weights + i, n - i, vec_fma(-rate * m, vec_reciprocal(vec_sqrt(v) + epsilon), w));
    }
}

const mlc_rule MLC_VARIANT(mlc_rule_adam) = {
    .component = {"adam", "Momentum divided by a running root mean square.", options + 1},
    .learning_rate = 0.001,
    .normalizes = true,
    .moment_count = 2,
    .prepare = prepare,
    .update = update,
};

const mlc_rule MLC_VARIANT(mlc_rule_adamw) = {
    .component = {"adamw", "Adam with weight decay apart from the gradient.", options},
    .learning_rate = 0.001,
    .normalizes = true,
    .moment_count = 2,
    .prepare = prepare,
    .update = update,
};
