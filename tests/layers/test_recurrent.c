/* rnn, lstm and gru against plain loops. These run in complex numbers: moving the arguments by
 * i * tiny * d leaves the derivative along d in the imaginary part, with no cancellation. */
#include "support.h"

#include <complex.h>

typedef double complex number;
static const double tiny = 1e-30;

typedef enum { TANH, RELU, LSTM, GRU } cell;
static const char *const cell_names[] = {"rnn", "rnn activation=relu", "lstm", "gru"};
static const size_t gate_counts[] = {1, 1, 4, 3};

enum { W, R, BIAS, RECURRENT_BIAS, TENSORS, X = 2 * TENSORS, ARGUMENTS, MOST_UNITS = 80 };

static const char *const tensor_names[] = {
    "r.input_weights",  "r.recurrent_weights",     "r.bias",
    "r.recurrent_bias", "r.reverse_input_weights", "r.reverse_recurrent_weights",
    "r.reverse_bias",   "r.reverse_recurrent_bias"};

typedef struct {
    cell cell;
    size_t rows, steps, features, units, directions, truncate;
    bool all;
    int64_t *lengths;
    size_t sizes[ARGUMENTS]; /* 0 for a tensor that the layer lacks */
    number *arguments[ARGUMENTS];
} trial;

static number sigmoid(number x) {
    return 1 / (1 + cexp(-x));
}

/* y = x w + bias */
static void map(number *y, const number *x, const number *w, const number *bias, size_t inputs,
                size_t outputs) {
    for (size_t j = 0; j < outputs; j++)
        y[j] = bias[j];
    for (size_t k = 0; k < inputs; k++)
        for (size_t j = 0; j < outputs; j++)
            y[j] += x[k] * w[k * outputs + j];
}

static void advance(const trial *self, number *const *tensors, const number *x, number *h,
                    number *c) {
    const size_t n = self->units, columns = gate_counts[self->cell] * n;
    number a[4 * MOST_UNITS] = {0}, p[4 * MOST_UNITS] = {0};
    map(a, x, tensors[W], tensors[BIAS], self->features, columns);
    map(p, h, tensors[R], self->cell == GRU ? tensors[RECURRENT_BIAS] : a, n, columns);
    for (size_t j = 0; j < n; j++)
        if (self->cell == GRU) {
            const number r = sigmoid(a[j] + p[j]), z = sigmoid(a[n + j] + p[n + j]);
            h[j] = (1 - z) * ctanh(a[2 * n + j] + r * p[2 * n + j]) + z * h[j];
        } else if (self->cell == LSTM) {
            c[j] = sigmoid(p[n + j]) * c[j] + sigmoid(p[j]) * ctanh(p[2 * n + j]);
            h[j] = sigmoid(p[3 * n + j]) * ctanh(c[j]);
        } else {
            h[j] = self->cell == TANH ? ctanh(p[j]) : creal(p[j]) > 0 ? p[j] : 0;
        }
}

static size_t output_size(const trial *self) {
    return self->rows * (self->all ? self->steps : 1) * self->directions * self->units;
}

static void run_row(const trial *self, size_t row, size_t direction, number *y) {
    const size_t length = (size_t)self->lengths[row], n = self->units;
    number h[MOST_UNITS] = {0}, c[MOST_UNITS] = {0};
    for (size_t turn = 0, last = 0; turn < length; turn++) {
        const size_t t = direction ? length - 1 - turn : turn, line = row * self->steps + t;
        const bool is_cut = self->truncate && t / self->truncate != last / self->truncate;
        for (size_t j = 0; is_cut && j < n; j++)
            h[j] = creal(h[j]), c[j] = creal(c[j]);
        advance(self, self->arguments + direction * TENSORS,
                self->arguments[X] + line * self->features, h, c);
        memcpy(y + ((self->all ? line : row) * self->directions + direction) * n, h, n * sizeof *h);
        last = t;
    }
}

static number *plain_outputs(const trial *self) {
    number *y = zeros(output_size(self), sizeof *y);
    for (size_t row = 0; row < self->rows; row++)
        for (size_t direction = 0; direction < self->directions; direction++)
            run_row(self, row, direction, y);
    return y;
}

static double *real_parts(const number *values, size_t count) {
    double *parts = zeros(count, sizeof *parts);
    for (size_t i = 0; i < count; i++)
        parts[i] = creal(values[i]);
    return parts;
}

static mlc_array sequences(double *values, size_t rows, size_t steps, size_t features) {
    return mlc_array_of(values, MLC_F64, 3,
                        (int64_t[]){(int64_t)rows, (int64_t)steps, (int64_t)features});
}

static mlc_array outputs_in(const trial *self, double *values) {
    const size_t width = self->directions * self->units;
    return self->all ? sequences(values, self->rows, self->steps, width)
                     : mlc_matrix_f64(values, (int64_t)self->rows, (int64_t)width);
}

static void draw(trial *self, bool ragged) {
    const size_t columns = gate_counts[self->cell] * self->units;
    const size_t sizes[] = {self->features * columns, self->units * columns, columns,
                            self->cell == GRU ? columns : 0};
    for (size_t a = 0; a < self->directions * TENSORS; a++)
        self->sizes[a] = sizes[a % TENSORS];
    self->sizes[X] = self->rows * self->steps * self->features;
    for (size_t a = 0; a < ARGUMENTS; a++) {
        self->arguments[a] = zeros(self->sizes[a] + 1, sizeof(number));
        for (size_t i = 0; i < self->sizes[a]; i++)
            self->arguments[a][i] =
                normal() / (a == X ? 1 : sqrt((double)(self->features + self->units)));
    }
    self->lengths = zeros(self->rows, sizeof *self->lengths);
    for (size_t row = 0; row < self->rows; row++)
        self->lengths[row] = (int64_t)(ragged ? between(1, self->steps) : self->steps);
}

static mlc_model *model_for(const trial *self, const char *options) {
    char layer[200], run[32] = "none";
    if (self->truncate)
        (void)sprintf(run, "%zu", self->truncate);
    (void)sprintf(layer, "%s name=r units=%zu output=%s bidirectional=%s truncate=%s",
                  cell_names[self->cell], self->units, self->all ? "all" : "last",
                  self->directions == 2 ? "true" : "false", run);
    mlc_model *model = model_of("network", options, layer);
    ok(mlc_model_build(model, 2, (int64_t[]){(int64_t)self->steps, (int64_t)self->features},
                       &fault));
    for (size_t a = 0; a < X; a++)
        if (self->sizes[a])
            set_tensor(model, tensor_names[a], real_parts(self->arguments[a], self->sizes[a]));
    return model;
}

/* The gradients of dy . y in all the arguments, after a check of y. */
static void run_model(const trial *self, const char *options, double tolerance, const double *y,
                      double *dy, double *gradients[ARGUMENTS]) {
    mlc_model *model = model_for(self, options);
    const mlc_array x = sequences(real_parts(self->arguments[X], self->sizes[X]), self->rows,
                                  self->steps, self->features);
    const mlc_array lengths = mlc_vector_i64(self->lengths, (int64_t)self->rows);
    const mlc_array got = outputs_in(self, normals(output_size(self))), back = outputs_in(self, dy);
    ok(mlc_model_forward_ragged(model, &x, &lengths, true, &got, &fault));
    all_near(got.data, y, output_size(self), tolerance);
    const mlc_array dx =
        sequences(gradients[X] = normals(self->sizes[X]), self->rows, self->steps, self->features);
    ok(mlc_model_backward(model, &back, &dx, &fault));
    const int64_t columns = (int64_t)(gate_counts[self->cell] * self->units);
    for (size_t a = 0; a < X; a++) {
        if (!self->sizes[a])
            continue;
        gradients[a] = normals(self->sizes[a]);
        const mlc_array room =
            a % TENSORS < BIAS
                ? mlc_matrix_f64(gradients[a], (int64_t)self->sizes[a] / columns, columns)
                : mlc_vector_f64(gradients[a], columns);
        ok(mlc_model_get_gradient(model, tensor_names[a], &room, &fault));
    }
}

/* Each gradient is checked along a random direction. */
static void check(trial self, bool ragged) {
    draw(&self, ragged);
    const size_t count = output_size(&self);
    const double *y = real_parts(plain_outputs(&self), count);
    double *dy = normals(count), *exact[ARGUMENTS] = {0}, *single[ARGUMENTS] = {0};
    run_model(&self, "precision=float64 threads=3", 1e-13, y, dy, exact);
    run_model(&self, "precision=float32 threads=1", 5e-6, y, dy, single);
    double got = 0, wanted = 0;
    for (size_t a = 0; a < ARGUMENTS; a++) {
        all_near(single[a], exact[a], self.sizes[a], 1e-4);
        for (size_t i = 0; i < self.sizes[a]; i++) {
            const double d = normal();
            self.arguments[a][i] += I * (tiny * d);
            got += d * exact[a][i];
        }
    }
    const number *moved = plain_outputs(&self);
    for (size_t i = 0; i < count; i++)
        wanted += dy[i] * cimag(moved[i]) / tiny;
    near(got, wanted, 1e-10 * fmax(1, fabs(wanted)));
    tidy(NULL);
}

TEST(small_layers_of_every_kind_match_plain_loops) {
    seed_random(1);
    for (size_t n = 0; n < 64; n++)
        check((trial){(cell)(n % 4), between(1, 6), between(1, 9), between(1, 20), between(1, 20),
                      .directions = 1 + n / 4 % 2, .all = n / 8 % 2,
                      .truncate = n / 16 % 2 ? between(1, 4) : 0},
              n / 32);
}

TEST(many_rows_and_wide_layers_match_plain_loops) {
    seed_random(2);
    for (cell kind = TANH; kind <= GRU; kind++) {
        check((trial){kind, 140, 4, 3, 17, .directions = 1 + kind % 2, .all = kind < LSTM}, true);
        check((trial){kind, 9, 3, 135, 70, .directions = 2 - kind % 2, .all = kind >= LSTM}, true);
        check((trial){kind, 1, 3, 16, 64, .directions = 1}, false);
    }
}

TEST(ten_thousand_steps_match_plain_loops) {
    seed_random(3);
    check((trial){LSTM, 2, 10000, 1, 2, .directions = 1}, true);
}

TEST(predictions_match_plain_loops) {
    seed_random(4);
    for (size_t n = 0; n < 16; n++) {
        trial self = {(cell)(n % 4),   n < 8 ? 1 : 150,
                      n < 8 ? 140 : 3, 5,
                      between(1, 35),  .directions = 1 + n / 4 % 2};
        draw(&self, false);
        const mlc_array x = sequences(real_parts(self.arguments[X], self.sizes[X]), self.rows,
                                      self.steps, self.features);
        all_near(predictions_of(model_for(&self, "precision=float64"),
                                dataset_of(x, (mlc_array){0}), self.rows,
                                self.directions * self.units),
                 real_parts(plain_outputs(&self), output_size(&self)), output_size(&self), 1e-12);
    }
}

/* The label is the sign of the first of `steps` values. */
static mlc_dataset *first_signs(size_t rows, size_t steps) {
    double *x = normals(rows * steps);
    int32_t *labels = zeros(rows, sizeof *labels);
    for (size_t row = 0; row < rows; row++) {
        labels[row] = x[row * steps] > 0;
        x[row * steps] = labels[row] ? 3 : -3;
    }
    return dataset_of(sequences(x, rows, steps, 1), mlc_vector_i32(labels, (int64_t)rows));
}

TEST(every_cell_learns_to_remember) {
    seed_random(5);
    const mlc_dataset *data = first_signs(256, 12);
    for (cell kind = TANH; kind <= GRU; kind++) {
        char layers[64];
        (void)sprintf(layers, "%s units=12; dense", cell_names[kind]);
        const char *options = "epochs=15 learning_rate=0.01 clip_norm=1";
        assert_true(loss_of(fitted_to(data, "network", options, layers), data) < 0.1);
    }
}

/* With batch_norm the threads share each layer, and without it each has its own rows. */
TEST(threads_repeat_their_bits_and_agree_with_one_thread) {
    seed_random(6);
    const mlc_dataset *data = first_signs(70, 5);
    const char *const networks[] = {
        "gru units=21 output=all bidirectional=true; lstm units=35; dense",
        "gru units=21 output=all; batch_norm; lstm units=35 bidirectional=true; dense"};
    for (size_t n = 0; n < 2 * COUNT(networks); n++) {
        mlc_model *models[3];
        for (size_t m = 0; m < 3; m++) {
            char options[128];
            (void)sprintf(options,
                          "precision=float64 epochs=1 batch_size=35 optimizer=%s threads=%d",
                          n % 2 ? "sgd" : "momentum l2=1", m ? 3 : 1);
            models[m] = fitted_to(data, "network", options, networks[n / 2]);
        }
        assert_true(same_bits(models[1], models[2]));
        size_t count = 0;
        const double *alone = tensors_of(models[0], &count);
        all_near(tensors_of(models[1], &count), alone, count, 1e-12);
    }
}

TEST(padding_changes_nothing_after_batch_norm) {
    seed_random(7);
    double *x = normals(2 * 5 * 3), *dy = normals(2 * 4), *results[2][4];
    const mlc_array lengths = mlc_vector_i64((int64_t[]){2, 5}, 2), input = sequences(x, 2, 5, 3);
    const mlc_array back = mlc_matrix_f64(dy, 2, 4);
    for (size_t n = 0; n < 2; n++) {
        for (size_t i = 2 * 3; i < 5 * 3; i++)
            x[i] = n ? 1e6 : 0;
        mlc_model *model = model_of("network", "", "batch_norm; lstm units=4");
        ok(mlc_model_build(model, 2, (int64_t[]){5, 3}, &fault));
        const mlc_array y = mlc_matrix_f64(results[n][0] = zeros(48, sizeof *x), 2, 4);
        const mlc_array dx = sequences(results[n][1] = zeros(48, sizeof *x), 2, 5, 3);
        const mlc_array dw = mlc_matrix_f64(results[n][2] = zeros(48, sizeof *x), 3, 16);
        const mlc_array spread = mlc_vector_f64(results[n][3] = zeros(48, sizeof *x), 3);
        ok(mlc_model_forward_ragged(model, &input, &lengths, true, &y, &fault));
        ok(mlc_model_backward(model, &back, &dx, &fault));
        ok(mlc_model_get_gradient(model, "lstm1.input_weights", &dw, &fault));
        ok(mlc_model_get_tensor(model, "batch_norm1.variance", &spread, &fault));
    }
    for (size_t k = 0; k < 4; k++)
        assert_memory_equal(results[0][k], results[1][k], 48 * sizeof *x);
}

/* One step from zeros, with a weight of 1, gives the function itself. */
TEST(tanh_is_accurate_in_float32_and_saturates_exactly) {
    enum { ROWS = 20000 };
    double *x = zeros(ROWS, sizeof *x);
    for (size_t i = 0; i < ROWS; i++)
        x[i] = (float)((i % 2 ? 1 : -1) * (i % 4 < 2 ? 10 * uniform() : exp(10 * normal())));
    mlc_model *model = model_of("network", "", "rnn units=1");
    ok(mlc_model_build(model, 2, (int64_t[]){1, 1}, &fault));
    set_tensor(model, "rnn1.input_weights", (double[]){1});
    const double *y =
        predictions_of(model, dataset_of(sequences(x, ROWS, 1, 1), (mlc_array){0}), ROWS, 1);
    for (size_t i = 0; i < ROWS; i++) {
        near(y[i], tanh(x[i]), fabs(x[i]) > 20 ? 0 : 4e-7 * fabs(y[i]));
        assert_true(fabs(y[i]) <= 1);
    }
}

/* A few long rows come first, so lanes of equal length have very different numbers of rows. */
TEST(lanes_take_each_ragged_row_once) {
    seed_random(8);
    enum { ROWS = 40, STEPS = 60 };
    int64_t lengths[ROWS];
    for (size_t row = 0; row < ROWS; row++)
        lengths[row] = row < 2 ? STEPS : 1 + (row % 8 == 0);
    mlc_dataset *data = first_signs(ROWS, STEPS);
    const mlc_array given = mlc_vector_i64(lengths, ROWS);
    ok(mlc_dataset_set_lengths(data, &given, &fault));
    const double *alone = NULL;
    for (int threads = 1; threads <= 7; threads += 2) {
        char options[128];
        (void)sprintf(options, "precision=float64 optimizer=sgd epochs=2 batch_size=all threads=%d",
                      threads);
        size_t count = 0;
        const double *values =
            tensors_of(fitted_to(data, "network", options, "lstm units=20; dense"), &count);
        alone = alone ? alone : values;
        all_near(values, alone, count, 1e-13);
    }
}

TEST(the_gates_that_keep_the_state_start_open) {
    mlc_model *model =
        model_of("network", "", "gru units=2 output=all; lstm name=r units=2 bidirectional=true");
    ok(mlc_model_build(model, 2, (int64_t[]){5, 3}, &fault));
    const double wanted[] = {0, 0, 1, 1, 0, 0, 0, 0};
    all_near(tensor_of(model, "gru1.bias"), wanted, 6, 0);
    all_near(tensor_of(model, "r.bias"), wanted, COUNT(wanted), 0);
    all_near(tensor_of(model, "r.reverse_bias"), wanted, COUNT(wanted), 0);
}

TEST(errors_name_the_remedy) {
    fails(mlc_model_build(model_of("network", "", "lstm; dropout; gru"), 2, (int64_t[]){5, 3},
                          &fault),
          MLC_ERROR_OPTION,
          "layer gru1: it takes sequences, but lstm1 gives only its last step; give that layer "
          "output=all");
    fails(mlc_model_build(model_of("network", "", "lstm"), 3, (int64_t[]){5, 5, 3}, &fault),
          MLC_ERROR_OPTION, "x must be [rows, steps, features]");
    fails(mlc_model_add(model_of("network", "", ""), "gru", "activation=relu", &fault),
          MLC_ERROR_OPTION, "activation");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(small_layers_of_every_kind_match_plain_loops),
        TIDY(many_rows_and_wide_layers_match_plain_loops),
        TIDY(ten_thousand_steps_match_plain_loops),
        TIDY(predictions_match_plain_loops),
        TIDY(every_cell_learns_to_remember),
        TIDY(threads_repeat_their_bits_and_agree_with_one_thread),
        TIDY(padding_changes_nothing_after_batch_norm),
        TIDY(tanh_is_accurate_in_float32_and_saturates_exactly),
        TIDY(lanes_take_each_ragged_row_once),
        TIDY(the_gates_that_keep_the_state_start_open),
        TIDY(errors_name_the_remedy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
