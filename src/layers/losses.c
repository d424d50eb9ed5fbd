/* The losses, as PyTorch defines them: per row, the mean over the outputs, except that
 * cross-entropy sums over the classes. Vectors run across rows, so one output is as quick as many.
 */
#include "kernels/vector_math.h"
#include "layers/loss.h"

typedef mlc_loss_settings settings;

typedef struct {
    vec loss, slope;
} term;

typedef term (*pointwise)(const settings *self, vec output, vec target);

VEC_INLINE void average(pointwise function, const settings *self, vec *outputs, const vec *targets,
                        size_t count, vec *losses) {
    const real share = 1 / (real)count;
    vec sum = {0};
    for (size_t j = 0; j < count; j++) {
        const term one = function(self, outputs[j], targets[j]);
        sum += one.loss;
        outputs[j] = share * one.slope;
    }
    *losses = share * sum;
}

static inline term squared(const settings *self, vec output, vec target) {
    (void)self;
    const vec e = output - target;
    return (term){e * e, 2 * e};
}

static void mse(const void *self, void *outputs, const void *targets, size_t count, void *losses) {
    average(squared, self, outputs, targets, count, losses);
}

static inline term absolute(const settings *self, vec output, vec target) {
    (void)self;
    return (term){vec_abs(output - target), vec_sign(output - target)};
}

static void mae(const void *self, void *outputs, const void *targets, size_t count, void *losses) {
    average(absolute, self, outputs, targets, count, losses);
}

static inline term huber_term(const settings *self, vec output, vec target) {
    const vec e = output - target, delta = vec_all((real)self->delta);
    const vec clipped = vec_min(delta, vec_max(-delta, e));
    return (term){clipped * (e - clipped / 2), clipped};
}

static void huber(const void *self, void *outputs, const void *targets, size_t count,
                  void *losses) {
    average(huber_term, self, outputs, targets, count, losses);
}

static inline term pinball(const settings *self, vec output, vec target) {
    const vec e = output - target;
    const vec slope = vec_select(e > 0, vec_all((real)(1 - self->quantile)),
                                 vec_select(e < 0, vec_all((real)-self->quantile), vec_all(0)));
    return (term){slope * e, slope};
}

static void quantile(const void *self, void *outputs, const void *targets, size_t count,
                     void *losses) {
    average(pinball, self, outputs, targets, count, losses);
}

/* max(z, 0) - z t + ln(1 + e^-|z|) */
static inline term logistic(const settings *self, vec z, vec t) {
    (void)self;
    const vec small = vec_exp_negative(-vec_abs(z));
    return (term){vec_max(vec_all(0), z) - z * t + vec_log1p(small),
                  vec_sigmoid_from(z, small) - t};
}

static void binary_cross_entropy(const void *self, void *outputs, const void *targets, size_t count,
                                 void *losses) {
    average(logistic, self, outputs, targets, count, losses);
}

/* With z less its largest, the sum over j of t_j (ln(sum of e^z) - z_j). */
static void cross_entropy(const void *self, void *outputs, const void *targets, size_t count,
                          void *losses) {
    (void)self;
    vec *z = outputs;
    const vec *t = targets;
    vec top = z[0], sum = {0}, mass = {0}, agreement = {0};
    for (size_t j = 1; j < count; j++)
        top = vec_max(top, z[j]);
    for (size_t j = 0; j < count; j++) {
        mass += t[j];
        agreement = vec_fma(t[j], z[j] - top, agreement);
        z[j] = vec_exp_negative(z[j] - top);
        sum += z[j];
    }
    const vec scale = mass / sum;
    for (size_t j = 0; j < count; j++)
        z[j] = vec_fma(z[j], scale, -t[j]);
    *(vec *)losses = mass * vec_log1p(sum - 1) - agreement;
}

/* A class's target of 1 and the others' of 0 become 1 and -1 in these two. */
static inline term half_squared_margin(const settings *self, vec z, vec t) {
    (void)self;
    const vec e = z - (2 * t - 1);
    return (term){e * e / 2, e};
}

static void adaline(const void *self, void *outputs, const void *targets, size_t count,
                    void *losses) {
    average(half_squared_margin, self, outputs, targets, count, losses);
}

static inline term wrong_side(const settings *self, vec z, vec t) {
    (void)self;
    const vec slope = vec_select(z * (2 * t - 1) > 0, vec_all(0), 1 - 2 * t);
    return (term){vec_abs(slope * z), slope};
}

static void perceptron(const void *self, void *outputs, const void *targets, size_t count,
                       void *losses) {
    average(wrong_side, self, outputs, targets, count, losses);
}

/* Nothing descends on it, so it leaves no gradient. */
static void distance(const void *self, void *outputs, const void *targets, size_t count,
                     void *losses) {
    (void)self, (void)targets;
    const vec *z = outputs;
    vec top = z[0];
    for (size_t j = 1; j < count; j++)
        top = vec_max(top, z[j]);
    *(vec *)losses = 0 - top;
}

static const mlc_option huber_options[] = {
    MLC_NUMBER(settings, delta, "1", "(0, inf)", "The error at which the loss turns linear."),
    {0},
};

static const mlc_option quantile_options[] = {
    MLC_NUMBER(settings, quantile, "0.5", "(0, 1)",
               "The share of targets to lie below the output."),
    {0},
};

static const mlc_loss losses[] = {
    {{"mse", "The squared error.", NULL}, MLC_QUANTITIES, NULL, mse},
    {{"mae", "The absolute error.", NULL}, MLC_QUANTITIES, NULL, mae},
    {{"huber", "Half the squared error near zero, and linear beyond.", huber_options},
     MLC_QUANTITIES,
     NULL,
     huber},
    {{"quantile", "The pinball loss, whose minimum is a quantile.", quantile_options},
     MLC_QUANTITIES,
     NULL,
     quantile},
    {{"cross_entropy", "For one of several classes, through a softmax.", NULL},
     MLC_ONE_OF,
     "softmax",
     cross_entropy},
    {{"binary_cross_entropy", "For two classes or several yes/no targets, through a sigmoid.",
      NULL},
     MLC_YES_OR_NO,
     "sigmoid",
     binary_cross_entropy},
    {{"ctc", "For a sequence of labels that is not aligned with the steps.", NULL},
     MLC_SPELLING,
     "softmax",
     NULL},
};

const mlc_component *const MLC_VARIANT(mlc_losses)[] = {
    &losses[0].component, &losses[1].component, &losses[2].component, &losses[3].component,
    &losses[4].component, &losses[5].component, &losses[6].component, NULL,
};

static const mlc_loss inner_losses[] = {
    {{.name = "one_vs_all"}, MLC_ONE_VS_ALL, "sigmoid", binary_cross_entropy},
    {{.name = "adaline"}, MLC_ONE_VS_ALL, NULL, adaline},
    {{.name = "perceptron"}, MLC_ONE_VS_ALL, NULL, perceptron},
    {{.name = "distance"}, MLC_CLUSTERS, NULL, distance},
};

const mlc_component *const MLC_VARIANT(mlc_inner_losses)[] = {
    &inner_losses[0].component,
    &inner_losses[1].component,
    &inner_losses[2].component,
    &inner_losses[3].component,
    NULL,
};
