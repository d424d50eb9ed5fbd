/* conv1d and conv2d, against a plain loop. */
#include "support.h"

enum { VALID = -1, SAME = -2, CAUSAL = -3 };

typedef struct {
    int inputs, size, stride, dilation, padding;
} axis;

static int span_of(axis a) {
    return (a.size - 1) * a.dilation + 1;
}

static int zeros_in_all(axis a) {
    if (a.padding == SAME)
        return (int)fmax(0, span_of(a) - 1 - (a.inputs - 1) % a.stride);
    return a.padding == VALID ? 0 : a.padding == CAUSAL ? span_of(a) - 1 : 2 * a.padding;
}

static int outputs_of(axis a) {
    return (a.inputs + zeros_in_all(a) - span_of(a)) / a.stride + 1;
}

/* -1 on the padding. */
static int input_under(axis a, int output, int tap) {
    const int before = zeros_in_all(a) / (a.padding == CAUSAL ? 1 : 2);
    const int input = output * a.stride + tap * a.dilation - before;
    return input >= 0 && input < a.inputs ? input : -1;
}

/* One layer on some rows. A sequence is an image of height 1. */
typedef struct {
    bool is_image;
    axis down, across;
    int rows, channels, filters;
    int32_t *lengths; /* or NULL */
    char step[160];
} problem;

/* It gives at least `outputs`. */
static axis random_axis(int padding, size_t most, int outputs) {
    axis a = {0, (int)between(1, 6), between(0, 2) ? 1 : (int)between(2, 3),
              between(0, 2) ? 1 : (int)between(2, 3), padding < 0 ? padding : (int)between(0, 4)};
    a.inputs = (int)between(1, most);
    while (a.inputs + zeros_in_all(a) < span_of(a) || outputs_of(a) < outputs)
        a.inputs++;
    return a;
}

static void describe(problem *p) {
    const axis *a = &p->down, *b = &p->across;
    char *end =
        p->step + sprintf(p->step, "conv%dd name=it filters=%d ", 1 + p->is_image, p->filters);
    if (p->is_image)
        end += sprintf(end, "size=%d,%d stride=%d,%d dilation=%d,%d", a->size, b->size, a->stride,
                       b->stride, a->dilation, b->dilation);
    else
        end += sprintf(end, "size=%d stride=%d dilation=%d", b->size, b->stride, b->dilation);
    if (b->padding < 0)
        (void)sprintf(end, " padding=%s",
                      (const char *[]){"valid", "same", "causal"}[-1 - b->padding]);
    else if (p->is_image)
        (void)sprintf(end, " padding=%d,%d", a->padding, b->padding);
    else
        (void)sprintf(end, " padding=%d", b->padding);
}

/* Few channels meet many filters, or the other way round, to keep the plain loop short. */
static problem random_problem(int trial, int outputs) {
    static const int many[] = {16, 20, 32, 50, 70, 128};
    problem p = {.is_image = trial % 2, .down = {1, 1, 1, 1, 0}, .rows = (int)between(1, 4)};
    const int padding = -(int)between(0, p.is_image ? 2 : 3);
    if (p.is_image)
        p.down = random_axis(padding, 10, outputs);
    p.across = random_axis(padding, p.is_image ? 14 : trial % 8 ? 30 : 500, outputs);
    p.channels = trial % 3 ? many[between(0, COUNT(many) - 1)] : (int)between(1, 5);
    p.filters = trial % 3 ? (int)between(1, 6) : many[between(0, COUNT(many) - 1)];
    if (trial % 15 == 14)
        p.channels = 17, p.filters = 67;
    if (trial % 4 == 2) {
        p.lengths = zeros((size_t)p.rows, sizeof *p.lengths);
        for (int i = 0; i < p.rows; i++) {
            axis row = p.across;
            row.inputs = (int)between(1, (size_t)row.inputs);
            while (row.inputs + zeros_in_all(row) < span_of(row) || outputs_of(row) < outputs)
                row.inputs++;
            p.lengths[i] = row.inputs;
        }
    }
    describe(&p);
    return p;
}

static mlc_array inputs_of(const problem *p, const double *x) {
    const int64_t image[] = {p->rows, p->down.inputs, p->across.inputs, p->channels};
    const int64_t sequence[] = {p->rows, p->across.inputs, p->channels};
    return mlc_array_of(x, MLC_F64, 3 + p->is_image, p->is_image ? image : sequence);
}

static size_t count_inputs(const problem *p) {
    return (size_t)p->rows * (size_t)(p->down.inputs * p->across.inputs * p->channels);
}

static mlc_model *built_for(const mlc_array *x, const char *options, const char *steps) {
    mlc_model *model = model_of("network", options, steps);
    ok(mlc_model_build(model, x->rank - 1, x->shape + 1, &fault));
    return model;
}

static double *forward(mlc_model *model, const mlc_array *x, const int32_t *lengths, size_t count) {
    const int64_t rows = x->shape[0];
    const mlc_array y = mlc_matrix_f64(normals(count), rows, (int64_t)count / rows);
    const mlc_array steps = mlc_vector_i32(lengths, rows);
    ok(mlc_model_forward_ragged(model, x, lengths ? &steps : NULL, true, &y, &fault));
    return y.data;
}

/* Returns the input's gradient. */
static double *backward(mlc_model *model, const mlc_array *x, const double *dy, size_t count) {
    const mlc_array gradient = mlc_matrix_f64(dy, x->shape[0], (int64_t)count / x->shape[0]);
    mlc_array dx = *x;
    dx.data = normals((size_t)(x->shape[0] * x->strides[0]));
    ok(mlc_model_backward(model, &gradient, &dx, &fault));
    return dx.data;
}

static double *gradient_of(const mlc_model *model, const char *wanted) {
    const char *name = "";
    mlc_array layout;
    for (int64_t i = 0; strcmp(name, wanted) != 0; i++)
        ok(mlc_model_tensor_info(model, i, &name, &layout, &fault));
    const mlc_array view = mlc_array_of(tensor_of(model, name), MLC_F64, layout.rank, layout.shape);
    ok(mlc_model_get_gradient(model, name, &view, &fault));
    return view.data;
}

typedef struct {
    const double *x, *w, *b, *dy;
    double *y, *dx, *dw, *db;
} arrays;

static void plain_position(const problem *p, axis across, int row, int down, int right, arrays a) {
    const int at =
        ((row * outputs_of(p->down) + down) * outputs_of(p->across) + right) * p->filters;
    for (int f = 0; f < p->filters; f++) {
        a.y[at + f] = a.b[f];
        a.db[f] += a.dy[at + f];
    }
    for (int tap = 0; tap < p->down.size * across.size; tap++) {
        const int i = input_under(p->down, down, tap / across.size);
        const int j = input_under(across, right, tap % across.size);
        for (int c = 0; i >= 0 && j >= 0 && c < p->channels; c++) {
            const int input = ((row * p->down.inputs + i) * p->across.inputs + j) * p->channels + c;
            for (int f = 0, k = (tap * p->channels + c) * p->filters; f < p->filters; f++, k++) {
                a.y[at + f] += a.x[input] * a.w[k];
                a.dx[input] += a.dy[at + f] * a.w[k];
                a.dw[k] += a.dy[at + f] * a.x[input];
            }
        }
    }
}

static void plain_loop(const problem *p, arrays a) {
    for (int row = 0; row < p->rows; row++) {
        axis across = p->across;
        across.inputs = p->lengths ? p->lengths[row] : across.inputs;
        for (int down = 0; down < outputs_of(p->down); down++)
            for (int right = 0; right < outputs_of(across); right++)
                plain_position(p, across, row, down, right, a);
    }
}

TEST(outputs_and_gradients_match_a_plain_loop) {
    for (int trial = 0; trial < 120; trial++) {
        const problem p = random_problem(trial, 1);
        const bool is_double = between(0, 1);
        const size_t inputs = count_inputs(&p), filters = (size_t)p.filters;
        const size_t outputs =
            filters * (size_t)(p.rows * outputs_of(p.down) * outputs_of(p.across));
        const size_t weights = filters * (size_t)(p.down.size * p.across.size * p.channels);
        const mlc_array x = inputs_of(&p, normals(inputs));
        mlc_model *model =
            built_for(&x, is_double ? "precision=float64 threads=3" : "threads=2", p.step);
        set_tensor(model, "it.bias", normals(filters));
        const arrays wanted = {x.data,
                               tensor_of(model, "it.weights"),
                               tensor_of(model, "it.bias"),
                               normals(outputs),
                               zeros(outputs, sizeof(double)),
                               zeros(inputs, sizeof(double)),
                               zeros(weights, sizeof(double)),
                               zeros(filters, sizeof(double))};
        plain_loop(&p, wanted);
        const double tolerance = is_double ? 1e-12 : 1e-4;
        all_near(forward(model, &x, p.lengths, outputs), wanted.y, outputs, tolerance);
        all_near(backward(model, &x, wanted.dy, outputs), wanted.dx, inputs, tolerance);
        all_near(gradient_of(model, "it.weights"), wanted.dw, weights, tolerance);
        all_near(gradient_of(model, "it.bias"), wanted.db, filters, tolerance);
        tidy(NULL);
    }
}

/* The own loop runs every layer by itself, while a fit and a prediction merge the two. The first
 * convolution passes on the second's gradient, and the zeros in x make ties. */
TEST(merging_with_a_pool_changes_neither_outputs_nor_gradients) {
    static const char *const activations[] = {"relu", "identity", "tanh", "leaky_relu"};
    for (int trial = 0; trial < 90; trial++) {
        const int tall = (int)between(1, 3), wide = (int)between(1, 3);
        const problem p = random_problem(trial, 3);
        const bool is_double = between(0, 2);
        char steps[400], pool[16], options[120];
        (void)sprintf(pool, p.is_image ? "%d,%d" : "%d", wide, tall);
        (void)sprintf(steps,
                      "conv%dd filters=%d size=1; %s activation=%s; max_pool size=%s; "
                      "flatten; dense units=1",
                      1 + p.is_image, p.channels, p.step, activations[between(0, 3)], pool);
        (void)sprintf(
            options,
            "precision=float%d threads=%zu loss=mse optimizer=sgd learning_rate=0.5 batch_size=all",
            is_double ? 64 : 32, between(1, 3));
        double *values = normals(count_inputs(&p));
        memset(values, 0, count_inputs(&p) / 3 * sizeof *values);
        const mlc_array x = inputs_of(&p, values), lengths = mlc_vector_i32(p.lengths, p.rows);
        const size_t rows = (size_t)p.rows;
        mlc_model *apart = built_for(&x, options, steps);
        set_tensor(apart, "it.bias", normals((size_t)p.filters));
        mlc_model *merged = clone_of(apart);
        double *targets = normals(rows), *y = forward(apart, &x, p.lengths, rows);
        mlc_dataset *data = dataset_of(x, mlc_vector_f64(targets, p.rows));
        if (p.lengths)
            ok(mlc_dataset_set_lengths(data, &lengths, &fault));
        const double tolerance = is_double ? 1e-12 : 1e-4;
        all_near(predictions_of(merged, data, rows, 1), y, rows, tolerance);

        for (size_t i = 0; i < rows; i++)
            y[i] = 2 * (y[i] - targets[i]) / p.rows;
        backward(apart, &x, y, rows);
        ok(mlc_model_step(apart, &fault));
        ok(mlc_model_partial_fit(merged, data, &fault));
        size_t count;
        const double *wanted = tensors_of(apart, &count);
        all_near(tensors_of(merged, &count), wanted, count, tolerance);
        tidy(NULL);
    }
}

/* Strips span rows, and one row does without the BLAS. */
TEST(a_ragged_row_gives_what_it_would_give_alone) {
    enum { ROWS = 90, STEPS = 12, CHANNELS = 40, FILTERS = 33 };
    const char *steps = "conv1d filters=33 size=4 stride=2 padding=same";
    double *values = normals((size_t)ROWS * STEPS * CHANNELS);
    int32_t lengths[ROWS];
    for (size_t i = 0; i < ROWS; i++)
        lengths[i] = (int32_t)between(1, i < 80 ? 2 : STEPS);
    const mlc_array x = mlc_array_of(values, MLC_F64, 3, (int64_t[]){ROWS, STEPS, CHANNELS});
    const size_t width = (size_t)STEPS / 2 * FILTERS;
    const double *y = forward(built_for(&x, "threads=1", steps), &x, lengths, ROWS * width);
    for (size_t i = 0; i < ROWS; i++) {
        const mlc_array row = mlc_array_of(values + i * STEPS * CHANNELS, MLC_F64, 3,
                                           (int64_t[]){1, lengths[i], CHANNELS});
        const size_t count = (size_t)(lengths[i] + 1) / 2 * FILTERS;
        all_near(forward(built_for(&row, "", steps), &row, NULL, count), y + i * width, count,
                 1e-6);
    }
}

TEST(a_causal_output_does_not_depend_on_later_steps) {
    enum { STEPS = 9, CHANNELS = 16 };
    double *values = normals((size_t)STEPS * CHANNELS);
    const mlc_array x = mlc_array_of(values, MLC_F64, 3, (int64_t[]){1, STEPS, CHANNELS});
    mlc_model *model = built_for(&x, "", "conv1d filters=1 padding=causal");
    const double *before = forward(model, &x, NULL, STEPS);
    for (size_t step = STEPS - 1; step > 0; step--) {
        values[step * CHANNELS] = 1e30;
        all_near(forward(model, &x, NULL, STEPS), before, step, 0);
    }
}

/* With batch_norm the threads share each layer, and without it each has its own rows. */
TEST(fits_repeat_their_bits_and_agree_across_threads) {
    const char *const networks[] = {"conv2d filters=20 activation=relu; max_pool; conv2d filters=9 "
                                    "padding=same; max_pool; dense",
                                    "conv2d filters=20 bias=false; batch_norm activation=relu; "
                                    "max_pool; conv2d filters=9; dense"};
    uint8_t *pixels = zeros((size_t)24 * 18 * 19, 1);
    for (size_t i = 0; i < (size_t)24 * 18 * 19; i++)
        pixels[i] = (uint8_t)between(0, 3);
    const mlc_array x = mlc_array_of(pixels, MLC_U8, 3, (int64_t[]){24, 18, 19});
    const mlc_dataset *data = dataset_of(x, mlc_vector_f64(normals(24), 24));
    for (size_t i = 0; i < COUNT(networks); i++) {
        mlc_model *models[3];
        for (size_t k = 0; k < 3; k++) {
            char options[100];
            (void)sprintf(options, "precision=float64 epochs=1 batch_size=13 threads=%d",
                          k ? 3 : 1);
            models[k] = fitted_to(data, "network", options, networks[i]);
        }
        assert_true(same_bits(models[1], models[2]));
        all_near(predictions_of(models[1], data, 24, 1), predictions_of(models[0], data, 24, 1), 24,
                 1e-8);

        mlc_predictor *folded;
        const mlc_array y = mlc_vector_f64(normals(24), 24);
        ok(mlc_predictor_new(&folded, models[1], &fault));
        ok(mlc_predictor_predict(folded, &x, &y, &fault));
        mlc_predictor_free(folded);
        all_near(y.data, predictions_of(models[1], data, 24, 1), 24, 1e-12);
    }
}

TEST(same_padding_with_a_long_stride_starts_at_the_first_step) {
    const mlc_array x = mlc_matrix_f64((double[]){5, 6, 7}, 1, 3);
    mlc_model *model = built_for(&x, "", "conv1d filters=1 size=1 stride=3 padding=same");
    set_tensor(model, "conv1d1.weights", &(double){1});
    near(*forward(model, &x, NULL, 1), 5, 0);
}

TEST(pixels_that_a_stride_skips_get_no_gradient) {
    double *pixels = normals(35);
    const double dy[] = {1, -2, 3, 0.5};
    const mlc_array x = mlc_array_of(pixels, MLC_F64, 3, (int64_t[]){1, 5, 7});
    mlc_model *model = built_for(&x, "precision=float64", "conv2d filters=1 size=2 stride=3");
    forward(model, &x, NULL, 4);
    const double *dx = backward(model, &x, dy, 4);
    for (size_t i = 0; i < 35; i++) {
        pixels[i] += 0.5;
        const double *above = forward(model, &x, NULL, 4);
        pixels[i] -= 1;
        const double *below = forward(model, &x, NULL, 4);
        double slope = 0;
        for (size_t j = 0; j < 4; j++)
            slope += dy[j] * (above[j] - below[j]);
        near(dx[i], slope, 1e-14);
        assert_true((dx[i] == 0) == (i / 7 == 2 || i % 7 == 2 || i % 7 > 4));
    }
}

TEST(first_weights_count_every_tap) {
    const mlc_array x = mlc_array_of(NULL, MLC_F64, 4, (int64_t[]){1, 6, 6, 10});
    const char *steps[] = {"conv2d filters=20 size=3,5 activation=relu",
                           "conv2d filters=20 size=3,5"};
    const double bounds[] = {sqrt(6. / (15 * 10)), sqrt(6. / (15 * (10 + 20)))};
    for (size_t i = 0; i < COUNT(steps); i++) {
        const double *w = tensor_of(built_for(&x, "", steps[i]), "conv2d1.weights");
        double largest = 0;
        for (size_t k = 0; k < 3000; k++)
            largest = fmax(largest, fabs(w[k]));
        near(largest / bounds[i], 0.995, 0.005);
    }
}

static void unbuildable(const char *steps, int32_t rank, mlc_status status, const char *words) {
    fails(mlc_model_build(model_of("network", "", steps), rank, (int64_t[]){4, 6, 3}, &fault),
          status, words);
}

TEST(windows_that_do_not_fit_are_named) {
    unbuildable("conv2d filters=1 size=5,2", 3, MLC_ERROR_OPTION,
                "layer conv2d1: its window spans 5 x 2, which is larger than its input of 4 x 6");
    unbuildable(
        "conv1d filters=1 dilation=3 padding=1", 2, MLC_ERROR_OPTION,
        "layer conv1d1: its window spans 7 steps, which is larger than its input of 6 with");
    unbuildable("conv1d filters=1 size=2,2", 2, MLC_ERROR_OPTION, "a sequence takes one number");
    unbuildable("conv2d", 3, MLC_ERROR_OPTION, "option filters is needed");
    unbuildable("conv2d filters=1 size=1e6 padding=same", 3, MLC_ERROR_MEMORY, "past the limit");
    unbuildable("conv2d filters=1 padding=1e6", 3, MLC_ERROR_MEMORY, "past the limit");
    mlc_model *model = model_of("network", "", "");
    const char *const slips[] = {"size=0", "size=3,", "size=1,2,3", "stride=1.5", "padding=causal"};
    for (size_t i = 0; i < COUNT(slips); i++)
        fails(mlc_model_add(model, "conv2d", slips[i], &fault), MLC_ERROR_OPTION,
              "or two with a comma between");

    const mlc_array x = mlc_matrix_f64(normals(8), 2, 4), y = mlc_matrix_f64(normals(4), 2, 2);
    const mlc_array lengths = mlc_vector_i32((int32_t[]){3, 2}, 2);
    fails(mlc_model_forward_ragged(built_for(&x, "", "conv1d filters=1"), &x, &lengths, false, &y,
                                   &fault),
          MLC_ERROR_DATA, "row 1 has length 2: layer conv1d1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(outputs_and_gradients_match_a_plain_loop),
        TIDY(merging_with_a_pool_changes_neither_outputs_nor_gradients),
        TIDY(a_ragged_row_gives_what_it_would_give_alone),
        TIDY(a_causal_output_does_not_depend_on_later_steps),
        TIDY(fits_repeat_their_bits_and_agree_across_threads),
        TIDY(same_padding_with_a_long_stride_starts_at_the_first_step),
        TIDY(pixels_that_a_stride_skips_get_no_gradient),
        TIDY(first_weights_count_every_tap),
        TIDY(windows_that_do_not_fit_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
