/* Pools, and batch_norm over channels, against plain loops. */
#include "support.h"

typedef struct {
    double *y, *dx;
} passed;

static size_t size_of(mlc_array x) {
    return (size_t)(x.shape[0] * x.strides[0]);
}

/* Through `steps`, and a batch_norm that changes nothing, since a network needs some tensor. */
static passed pass(const char *options, const char *steps, mlc_array x, const double *dy,
                   size_t outputs) {
    char all[200];
    (void)sprintf(all, "%s; batch_norm epsilon=1e-30", steps);
    mlc_model *model = model_of("network", options, all);
    ok(mlc_model_build(model, x.rank - 1, x.shape + 1, &fault));
    const int64_t rows = x.shape[0], width = (int64_t)outputs / rows;
    const mlc_array y = mlc_matrix_f64(normals(outputs), rows, width);
    const mlc_array gradient = mlc_matrix_f64(dy, rows, width);
    const mlc_array dx = mlc_array_of(normals(size_of(x)), MLC_F64, x.rank, x.shape);
    ok(mlc_model_forward(model, &x, false, &y, &fault));
    ok(mlc_model_backward(model, &gradient, &dx, &fault));
    return (passed){y.data, dx.data};
}

typedef struct {
    int64_t inputs, size, stride, padding, outputs;
} axis;

static axis random_axis(void) {
    axis self = {.size = (int64_t)between(1, 4), .stride = (int64_t)between(1, 4)};
    self.padding = (int64_t)between(0, (size_t)self.size - 1);
    self.inputs = (int64_t)between((size_t)fmax(1, (double)(self.size - 2 * self.padding)), 9);
    self.outputs = (self.inputs + 2 * self.padding - self.size) / self.stride + 1;
    return self;
}

enum { MAXIMUM, MEAN, MEAN_WITH_PADDING };

/* Lists the places in x under output i of [rows][down][across][channels], in row-major order. */
static size_t list_window(int64_t *places, axis down, axis across, int64_t channels, int64_t i) {
    const int64_t pixel = i / channels, line = pixel / across.outputs, row = line / down.outputs;
    size_t count = 0;
    for (int64_t tap = 0; tap < down.size * across.size; tap++) {
        const int64_t a = line % down.outputs * down.stride + tap / across.size - down.padding;
        const int64_t b =
            pixel % across.outputs * across.stride + tap % across.size - across.padding;
        if (a >= 0 && a < down.inputs && b >= 0 && b < across.inputs)
            places[count++] =
                ((row * down.inputs + a) * across.inputs + b) * channels + i % channels;
    }
    return count;
}

/* x holds few different values, all negative, so there are ties and a padding of 0 would win. */
static void check_pool(const char *steps, int kind, axis down, axis across, const char *options) {
    const int64_t shape[] = {(int64_t)between(1, 3), down.inputs, across.inputs,
                             (int64_t)between(1, 40)};
    const size_t inputs = (size_t)(shape[0] * shape[1] * shape[2] * shape[3]);
    const size_t outputs = (size_t)(shape[0] * down.outputs * across.outputs * shape[3]);
    double *x = normals(inputs), *dy = normals(outputs);
    double *y = zeros(outputs, sizeof *y), *dx = zeros(inputs, sizeof *dx);
    for (size_t i = 0; i < inputs; i++)
        x[i] = -(double)between(1, 4);
    for (size_t i = 0; i < outputs; i++) {
        int64_t places[81] = {0};
        size_t count = list_window(places, down, across, shape[3], (int64_t)i);
        for (; kind == MAXIMUM && count > 1; count--)
            if (x[places[count - 1]] > x[places[count - 2]])
                places[count - 2] = places[count - 1];
        const double divisor =
            kind == MEAN_WITH_PADDING ? (double)(down.size * across.size) : (double)count;
        for (size_t k = 0; k < count; k++) {
            y[i] += x[places[k]] / divisor;
            dx[places[k]] += dy[i] / divisor;
        }
    }
    const passed got = pass(options, steps, mlc_array_of(x, MLC_F64, 4, shape), dy, outputs);
    all_near(got.y, y, outputs, *options ? 1e-14 : 1e-6);
    all_near(got.dx, dx, inputs, *options ? 1e-14 : 1e-6);
}

TEST(pools_match_a_plain_loop_and_the_first_maximum_takes_the_gradient) {
    static const char *const names[] = {"max_pool", "average_pool",
                                        "average_pool count_padding=true"};
    for (int trial = 0; trial < 90; trial++) {
        const axis down = random_axis(), across = random_axis();
        const char *options = trial % 2 ? "precision=float64" : "";
        char steps[120];
        (void)sprintf(steps, "%s size=%d,%d stride=%d,%d padding=%d,%d", names[trial % 3],
                      (int)down.size, (int)across.size, (int)down.stride, (int)across.stride,
                      (int)down.padding, (int)across.padding);
        check_pool(steps, trial % 3, down, across, options);
        if (trial % 3 != MEAN_WITH_PADDING)
            check_pool(trial % 3 ? "global_average_pool" : "global_max_pool", trial % 3,
                       (axis){down.inputs, down.inputs, 1, 0, 1},
                       (axis){across.inputs, across.inputs, 1, 0, 1}, options);
    }
}

TEST(padding_never_wins_and_counts_only_if_asked) {
    const double values[] = {-3, -2, -1};
    const mlc_array x = mlc_matrix_f64(values, 1, 3);
    all_near(pass("", "max_pool size=3 stride=1 padding=1", x, values, 3).y,
             ((double[]){-2, -1, -1}), 3, 0);
    all_near(pass("", "average_pool padding=same", x, values, 2).y, ((double[]){-2.5, -1}), 2, 0);
    all_near(pass("", "average_pool padding=same count_padding=true", x, values, 2).y,
             ((double[]){-2.5, -0.5}), 2, 0);
    all_near(pass("", "max_pool", x, values, 1).y, ((double[]){-2}), 1, 0);
}

/* The first batch_norm makes an infinity of the one value that is not 0, and the second NaN. */
TEST(a_maximum_does_not_swallow_nan) {
    for (size_t place = 0; place < 3; place++) {
        mlc_model *model = model_of("network", "", "batch_norm; batch_norm; global_max_pool");
        ok(mlc_model_build(model, 2, (int64_t[]){3, 1}, &fault));
        set_tensor(model, "batch_norm1.scale", &(double){1e30});
        set_tensor(model, "batch_norm2.scale", &(double){0});
        double values[3] = {0};
        values[place] = 1e30;
        const mlc_array x = mlc_matrix_f64(values, 1, 3), y = mlc_vector_f64(normals(1), 1);
        fails(mlc_model_forward(model, &x, false, &y, &fault), MLC_ERROR_DATA,
              "overflows at row 0");
    }
}

TEST(a_long_mean_is_accurate_in_float32) {
    enum { STEPS = 100000 };
    double *x = zeros(STEPS, sizeof *x);
    for (size_t i = 0; i < STEPS; i++)
        x[i] = 0.1;
    near(*pass("", "global_average_pool", mlc_matrix_f64(x, 1, STEPS), x, 1).y, 0.1, 1e-6);
}

TEST(pools_refuse_what_makes_no_sense) {
    static const char *const cases[][2] = {
        {"max_pool size=6; dense units=1", "layer max_pool1: its window spans 6 steps"},
        {"max_pool padding=2; dense units=1", "padding must be less than size"},
        {"average_pool count_padding=true; dense units=1", "no effect"},
        {"global_max_pool; max_pool; dense units=1", "gives flat rows"}};
    for (size_t c = 0; c < COUNT(cases); c++)
        fails(mlc_model_build(model_of("network", "", cases[c][0]), 2, (int64_t[]){5, 2}, &fault),
              MLC_ERROR_OPTION, cases[c][1]);
}

/* One channel of x[lines][3], whose scale is 1. */
static void check_channel(const mlc_model *model, const double *x, const double *dy, passed got,
                          size_t lines, size_t j) {
    const double n = (double)lines;
    double mean = 0, variance = 0, level = 0, tilt = 0;
    for (size_t i = j; i < 3 * lines; i += 3)
        mean += x[i] / n, level += dy[i] / n;
    for (size_t i = j; i < 3 * lines; i += 3)
        variance += (x[i] - mean) * (x[i] - mean) / n, tilt += dy[i] * (x[i] - mean) / n;
    const double deviation = sqrt(variance + 1e-5), within = 1e-5 + 2e-7 * fabs(mean) / deviation;
    near(tensor_of(model, "it.mean")[j], mean, 2e-7 * (fabs(mean) + deviation));
    near(tensor_of(model, "it.variance")[j], variance * n / (n - 1), 2e-6 * variance);
    for (size_t i = j; i < 3 * lines; i += 3) {
        const double z = (x[i] - mean) / deviation;
        near(got.y[i], z, within * fmax(1, fabs(z)));
        near(got.dx[i] * deviation, dy[i] - level - z * tilt / deviation, 5 * within);
    }
}

/* The channels are far from zero, drift, and begin with an outlier. */
TEST(batch_norm_is_accurate_in_float32_over_many_lines) {
    enum { LINES = 120000 };
    double *x = normals(3 * LINES), *dy = normals(3 * LINES);
    for (size_t i = 0; i < 3 * LINES; i++) {
        x[i] = (float)(x[i] + (i % 3 == 0   ? 1000
                               : i % 3 == 1 ? (double)i / LINES
                               : i == 2     ? 300
                                            : 0));
        dy[i] += 3;
    }
    for (int form = 0; form < 3; form++) {
        const int64_t shape[] = {form ? 12 : LINES, form ? 100 : 1, form ? 100 : 1, 3};
        mlc_model *model =
            model_of("network", form == 2 ? "threads=3" : "threads=1",
                     form ? "max_pool size=1; batch_norm name=it" : "flatten; batch_norm name=it");
        ok(mlc_model_build(model, 3, shape + 1, &fault));
        const passed got = {zeros(3 * LINES, sizeof(double)), zeros(3 * LINES, sizeof(double))};
        const mlc_array in = mlc_array_of(x, MLC_F64, 4, shape),
                        out = mlc_array_of(got.y, MLC_F64, 4, shape);
        const mlc_array from = mlc_array_of(dy, MLC_F64, 4, shape),
                        to = mlc_array_of(got.dx, MLC_F64, 4, shape);
        ok(mlc_model_forward(model, &in, true, &out, &fault));
        ok(mlc_model_backward(model, &from, &to, &fault));
        for (size_t j = 0; j < 3; j++)
            check_channel(model, x, dy, got, LINES, j);
    }
}

TEST(batch_norm_over_steps_takes_batches_of_one_row) {
    const mlc_dataset *data = dataset_of(mlc_matrix_f64((double[]){1, 2, 6, 3, 5, 7}, 2, 3),
                                         mlc_vector_f64(normals(2), 2));
    const mlc_model *model =
        fitted_to(data, "network", "epochs=1 batch_size=1", "batch_norm; global_max_pool; dense");
    near(*tensor_of(model, "batch_norm1.mean"), 4, 1e-6);
    near(*tensor_of(model, "batch_norm1.variance"), (7.0 + 4) / 2, 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(pools_match_a_plain_loop_and_the_first_maximum_takes_the_gradient),
        TIDY(padding_never_wins_and_counts_only_if_asked),
        TIDY(a_maximum_does_not_swallow_nan),
        TIDY(a_long_mean_is_accurate_in_float32),
        TIDY(pools_refuse_what_makes_no_sense),
        TIDY(batch_norm_is_accurate_in_float32_over_many_lines),
        TIDY(batch_norm_over_steps_takes_batches_of_one_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
