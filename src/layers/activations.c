/* The activations. Each derivative is written in terms of the output y, so no input is kept. */
#include "kernels/vector_math.h"
#include "layers/activation.h"

typedef struct {
    double slope;
} settings;

VEC_INLINE void map(vec (*function)(vec x, real slope), real slope, mlc_block values, size_t rows,
                    size_t n) {
    for (size_t i = 0; i < rows; i++) {
        real *x = block_at(values, i, 0);
        for (size_t j = 0; j < n; j += LANES)
            vec_store(x + j, n - j, function(vec_load(x + j, n - j), slope));
    }
}

VEC_INLINE void chain(vec (*rule)(vec y, vec g, real slope), real slope, mlc_block output,
                      mlc_block gradient, size_t rows, size_t n) {
    for (size_t i = 0; i < rows; i++) {
        const real *y = block_at(output, i, 0);
        real *g = block_at(gradient, i, 0);
        for (size_t j = 0; j < n; j += LANES)
            vec_store(g + j, n - j, rule(vec_load(y + j, n - j), vec_load(g + j, n - j), slope));
    }
}

static const mlc_activation identity = {.component = {"identity", "x", NULL}};

/* ---- sigmoid and tanh ---- */

static inline vec sigmoid_of(vec x, real unused) {
    (void)unused;
    return vec_sigmoid(x);
}

static inline vec sigmoid_rule(vec y, vec g, real unused) {
    (void)unused;
    return g * y * (1 - y);
}

static void sigmoid_forward(const void *self, mlc_block values, size_t rows, size_t n) {
    (void)self;
    map(sigmoid_of, 0, values, rows, n);
}

static void sigmoid_backward(const void *self, mlc_block y, mlc_block g, size_t rows, size_t n) {
    (void)self;
    chain(sigmoid_rule, 0, y, g, rows, n);
}

static const mlc_activation sigmoid = {
    .component = {"sigmoid", "1 / (1 + exp(-x))", NULL},
    .forward = sigmoid_forward,
    .backward = sigmoid_backward,
};

static inline vec tanh_of(vec x, real unused) {
    (void)unused;
    return vec_tanh(x);
}

static inline vec tanh_rule(vec y, vec g, real unused) {
    (void)unused;
    return g * vec_fma(-y, y, vec_all(1));
}

static void tanh_forward(const void *self, mlc_block values, size_t rows, size_t n) {
    (void)self;
    map(tanh_of, 0, values, rows, n);
}

static void tanh_backward(const void *self, mlc_block y, mlc_block g, size_t rows, size_t n) {
    (void)self;
    chain(tanh_rule, 0, y, g, rows, n);
}

static const mlc_activation hyperbolic_tangent = {
    .component = {"tanh", "The hyperbolic tangent.", NULL},
    .forward = tanh_forward,
    .backward = tanh_backward,
};

/* ---- Rectifiers. Plain ReLU has no settings, so its slope reads as 0. ---- */

static inline vec rectified(vec x, real slope) {
    return vec_max(vec_fma(vec_all(slope), x, vec_all(0)), x); /* adding 0 turns -0 into 0 */
}

static inline vec rectifier_rule(vec y, vec g, real slope) {
    return vec_select(y > 0, g, slope * g);
}

static void rectifier_forward(const void *self, mlc_block values, size_t rows, size_t n) {
    map(rectified, (real)((const settings *)self)->slope, values, rows, n);
}

static void rectifier_backward(const void *self, mlc_block y, mlc_block g, size_t rows, size_t n) {
    chain(rectifier_rule, (real)((const settings *)self)->slope, y, g, rows, n);
}

static const mlc_activation relu = {
    .component = {"relu", "max(0, x)", NULL},
    .rectifies = true,
    .forward = rectifier_forward,
    .backward = rectifier_backward,
};

static const mlc_option leaky_options[] = {
    MLC_NUMBER(settings, slope, "0.01", "[0, 1]", "The slope below zero."),
    {0},
};

static const mlc_activation leaky_relu = {
    .component = {"leaky_relu", "max(slope * x, x)", leaky_options},
    .rectifies = true,
    .forward = rectifier_forward,
    .backward = rectifier_backward,
};

/* ---- softmax ---- */

static void softmax_forward(const void *self, mlc_block values, size_t rows, size_t n) {
    (void)self;
    for (size_t i = 0; i < rows; i++) {
        real *x = block_at(values, i, 0);
        vec largest = vec_all(x[0]), sums = {0};
        for (size_t j = 0; j < n; j += LANES)
            largest =
                vec_max(largest, vec_select(vec_first(n - j), vec_load(x + j, n - j), largest));
        const real top = vec_largest(largest);
        for (size_t j = 0; j < n; j += LANES) {
            const vec power = vec_exp_negative(vec_load(x + j, n - j) - top);
            vec_store(x + j, n - j, power);
            sums += vec_select(vec_first(n - j), power, vec_all(0));
        }
        const real sum = vec_sum(sums);
        for (size_t j = 0; j < n; j += LANES)
            vec_store(x + j, n - j, vec_load(x + j, n - j) / sum);
    }
}

/* g = y (g - y . g) */
static void softmax_backward(const void *self, mlc_block output, mlc_block gradient, size_t rows,
                             size_t n) {
    (void)self;
    for (size_t i = 0; i < rows; i++) {
        const real *y = block_at(output, i, 0);
        real *g = block_at(gradient, i, 0);
        vec products = {0};
        for (size_t j = 0; j < n; j += LANES)
            products = vec_fma(vec_load(y + j, n - j), vec_load(g + j, n - j), products);
        const real dot = vec_sum(products);
        for (size_t j = 0; j < n; j += LANES)
            vec_store(g + j, n - j, vec_load(y + j, n - j) * (vec_load(g + j, n - j) - dot));
    }
}

static const mlc_activation softmax = {
    .component = {"softmax", "exp(x), divided by its sum over the row.", NULL},
    .needs_whole_rows = true,
    .forward = softmax_forward,
    .backward = softmax_backward,
};

const mlc_component *const MLC_VARIANT(mlc_activations)[] = {
    &identity.component,
    &sigmoid.component,
    &hyperbolic_tangent.component,
    &relu.component,
    &leaky_relu.component,
    &softmax.component,
    NULL,
};
