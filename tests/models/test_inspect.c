/* Summaries, activations and input gradients. */
#include "support.h"

#include <pthread.h>

static const mlc_array none = {0};

static mlc_model *built(const char *options, const char *steps, const mlc_dataset *data) {
    mlc_model *model = model_of("network", options, steps);
    ok(mlc_model_build_for(model, data, &fault));
    return model;
}

static double *activations_of(const mlc_model *model, const char *layer, const mlc_dataset *data,
                              mlc_array *layout) {
    ok(mlc_model_layer_info(model, layer, data, layout, &fault));
    layout->type = MLC_F64;
    layout->data = zeros((size_t)(layout->shape[0] * layout->strides[0]), sizeof(double));
    ok(mlc_model_activations(model, layer, data, layout, &fault));
    return layout->data;
}

static double *gradient_of(const mlc_model *model, const char *layer, int64_t unit,
                           const mlc_dataset *data) {
    const int64_t rows = mlc_dataset_rows(data), columns = mlc_dataset_columns(data);
    const mlc_array output = mlc_matrix_f64(normals((size_t)(rows * columns)), rows, columns);
    ok(mlc_model_input_gradient(model, layer, unit, data, &output, &fault));
    return output.data;
}

static void assert_summary(const mlc_model *model, const char *wanted) {
    char *json, *end;
    ok(mlc_model_summary_json(model, &json, &fault));
    end = json;
    for (const char *letter = json; *letter; letter++)
        if (!strchr("\" \n", *letter))
            *end++ = *letter;
    *end = '\0';
    assert_string_equal(json, wanted);
    mlc_free(json);
}

TEST(a_summary_counts_each_step) {
    const mlc_dataset *data = dataset_of(mlc_matrix_f64(normals(20), 10, 2), none);
    assert_summary(built("", "polynomial degree=2; standardize; dense units=3; batch_norm", data),
                   "{shape:[2],steps:["
                   "{name:polynomial1,type:polynomial,shape:[5],parameters:0,fixed:0},"
                   "{name:standardize1,type:standardize,shape:[5],parameters:0,fixed:10},"
                   "{name:dense1,type:dense,shape:[3],parameters:18,fixed:0},"
                   "{name:batch_norm1,type:batch_norm,shape:[3],parameters:6,fixed:6}],"
                   "parameters:24}");
}

TEST(a_summary_shows_only_the_users_layers) {
    mlc_model *model =
        model_of("network", "", "conv2d filters=4 size=3,2; max_pool; dense units=5");
    ok(mlc_model_build(model, 3, (int64_t[]){8, 5, 3}, &fault));
    assert_summary(model, "{shape:[8,5,3],steps:["
                          "{name:conv2d1,type:conv2d,shape:[6,4,4],parameters:76,fixed:0},"
                          "{name:max_pool1,type:max_pool,shape:[3,2,4],parameters:0,fixed:0},"
                          "{name:dense1,type:dense,shape:[5],parameters:125,fixed:0}],"
                          "parameters:201}");
}

/* There are rows enough for several blocks on each thread. */
TEST(activations_and_gradients_are_those_of_a_plain_loop) {
    enum { ROWS = 3000, COLUMNS = 5, UNITS = 40, UNIT = 17 };
    const double *x = normals(ROWS * COLUMNS);
    const mlc_dataset *dense = dataset_of(mlc_matrix_f64(x, ROWS, COLUMNS), none);
    const mlc_model *model =
        built("precision=float64 threads=2",
              "standardize; dropout; dense units=40 activation=tanh; dense units=2", dense);
    const double *w = tensor_of(model, "dense1.weights");
    const double *mean = tensor_of(model, "standardize1.mean");
    const double *deviation = tensor_of(model, "standardize1.deviation");
    const mlc_dataset *forms[] = {dense, sparse_of(x, ROWS, COLUMNS, none),
                                  range_of(dense, 700, ROWS - 700)};
    for (size_t form = 0; form < 3; form++) {
        mlc_array layout;
        const double *y = activations_of(model, "dense1", forms[form], &layout);
        const double *gradient = gradient_of(model, "dense1", UNIT, forms[form]);
        const size_t first = ROWS - (size_t)layout.shape[0];
        for (size_t i = 0; first + i < ROWS; i++) {
            double sum = 0;
            for (size_t j = 0; j < COLUMNS; j++)
                sum +=
                    (x[(first + i) * COLUMNS + j] - mean[j]) / deviation[j] * w[j * UNITS + UNIT];
            near(y[i * UNITS + UNIT], tanh(sum), 1e-13);
            for (size_t j = 0; j < COLUMNS; j++)
                near(gradient[i * COLUMNS + j],
                     (1 - pow(tanh(sum), 2)) * w[j * UNITS + UNIT] / deviation[j], 1e-13);
        }
    }
}

TEST(a_linear_models_gradient_is_its_coefficients_in_the_users_units) {
    double x[20][2], y[20];
    for (size_t i = 0; i < 20; i++)
        y[i] = 7 + 3e-3 * (x[i][0] = 1e3 * normal()) - 50 * (x[i][1] = 4 + normal() / 10);
    const mlc_dataset *data = dataset_of(mlc_matrix_f64(*x, 20, 2), mlc_vector_f64(y, 20));
    const mlc_model *models[] = {
        fitted_to(data, "linear", "", "standardize"),
        fitted_to(data, "network", "optimizer=lbfgs precision=float64", "standardize; dense")};
    for (size_t i = 0; i < 2; i++) {
        const double *gradient = gradient_of(models[i], NULL, 0, data);
        near(gradient[38], 3e-3, 1e-7);
        near(gradient[39], -50, 1e-3);
    }
}

/* The mean of a unit over the positions of the first row; without a layer, its score. */
static double unit_of(const mlc_model *model, const char *layer, size_t unit,
                      const mlc_dataset *data) {
    if (!layer) {
        double scores[2][3];
        const mlc_array output = mlc_matrix_f64(*scores, 2, 3);
        ok(mlc_model_predict_scores(model, data, &output, &fault));
        return scores[0][unit];
    }
    mlc_array layout;
    const double *values = activations_of(model, layer, data, &layout);
    const size_t channels = (size_t)layout.shape[layout.rank - 1];
    const size_t positions = (size_t)layout.strides[0] / channels;
    double sum = 0;
    for (size_t i = 0; i < positions; i++)
        sum += values[i * channels + unit];
    return sum / (double)positions;
}

TEST(gradients_agree_with_central_differences) {
    static const struct {
        int32_t rank;
        const char *steps, *layers[4];
    } cases[] = {
        {2,
         "polynomial degree=2; min_max; dense units=3 activation=tanh; dense units=3; batch_norm; "
         "add from=dense1 activation=softmax",
         {"dense2", "add1", NULL, "batch_norm1"}},
        {4,
         "standardize; conv2d filters=3 size=2 padding=same activation=relu; max_pool; dense "
         "units=3",
         {"conv2d1", "max_pool1", "dense1", NULL}},
        {3,
         "conv1d filters=3 size=2; lstm units=2 output=all bidirectional=true; gru units=3",
         {"conv1d1", "lstm1", "gru1", NULL}},
    };
    for (size_t c = 0; c < COUNT(cases); c++) {
        double *x = normals(2 * 4 * 5 * 2);
        const mlc_array array = mlc_array_of(x, MLC_F64, cases[c].rank, (int64_t[]){2, 4, 5, 2});
        const mlc_dataset *data = dataset_of(array, none);
        const mlc_model *model =
            built("precision=float64 loss=cross_entropy", cases[c].steps, data);
        for (size_t k = 0; k < COUNT(cases[c].layers); k++) {
            const char *layer = cases[c].layers[k];
            const double *gradient = gradient_of(model, layer, 2, data);
            for (int64_t j = 0; j < array.strides[0]; j++) {
                const double middle = x[j], step = 1e-6;
                x[j] = middle + step;
                const double above = unit_of(model, layer, 2, data);
                x[j] = middle - step;
                const double slope = (above - unit_of(model, layer, 2, data)) / (2 * step);
                x[j] = middle;
                near(gradient[j], slope, 1e-6 * fmax(1, fabs(slope)));
            }
        }
    }
}

TEST(a_convolution_before_a_pool_shows_all_its_pixels) {
    const double *x = normals(3 * 4 * 6);
    const mlc_dataset *data = dataset_of(mlc_array_of(x, MLC_F64, 3, (int64_t[]){3, 4, 6}), none);
    mlc_model *model =
        built("", "conv2d filters=2 size=1 activation=relu; max_pool; dense units=1", data);
    set_tensor(model, "conv2d1.weights", (double[]){2, -1});
    mlc_array layout;
    const double *y = activations_of(model, "conv2d1", data, &layout);
    assert_int_equal(layout.rank, 4);
    assert_memory_equal(layout.shape, ((int64_t[]){3, 4, 6, 2}), 4 * sizeof(int64_t));
    for (size_t i = 0; i < 3 * 4 * 6; i++)
        all_near(y + 2 * i, ((double[]){fmax(2 * x[i], 0), fmax(-x[i], 0)}), 2, 1e-6);
}

TEST(a_ragged_row_gives_what_it_would_alone) {
    enum { STEPS = 6, SHORT = 4 };
    double *x = normals(2 * STEPS * 2);
    const mlc_dataset *alone =
        dataset_of(mlc_array_of(x + STEPS * 2, MLC_F64, 3, (int64_t[]){1, SHORT, 2}), none);
    mlc_dataset *both = dataset_of(mlc_array_of(x, MLC_F64, 3, (int64_t[]){2, STEPS, 2}), none);
    const mlc_array lengths = mlc_vector_i32((int32_t[]){STEPS, SHORT}, 2);
    ok(mlc_dataset_set_lengths(both, &lengths, &fault));
    x[2 * STEPS * 2 - 1] = NAN;
    const mlc_model *model =
        built("precision=float64", "standardize; conv1d filters=3 size=2; gru units=2", both);
    const mlc_dataset *second = range_of(both, 1, 1);
    mlc_array layout;
    const double *wanted = activations_of(model, "conv1d1", alone, &layout);
    assert_int_equal(layout.shape[1], SHORT - 1);
    const double *got = activations_of(model, "conv1d1", second, &layout);
    for (size_t i = 0; i < (STEPS - 1) * 3; i++)
        near(got[i], i < (SHORT - 1) * 3 ? wanted[i] : 0, 1e-13);
    wanted = gradient_of(model, "conv1d1", 1, alone);
    got = gradient_of(model, "conv1d1", 1, both) + STEPS * 2;
    for (size_t i = 0; i < STEPS * 2; i++)
        near(got[i], i < SHORT * 2 ? wanted[i] : 0, 1e-13);
    all_near(gradient_of(model, "conv1d1", 1, second), got, STEPS * 2, 1e-13);
}

typedef struct {
    const mlc_model *model;
    const mlc_dataset *data;
    double gradient[8 * 3], best[3];
    bool failed;
} onlooker;

static void *look(void *context) {
    onlooker *self = context;
    const mlc_array gradient = mlc_matrix_f64(self->gradient, 8, 3);
    const mlc_array best = mlc_vector_f64(self->best, 3);
    self->failed = mlc_model_activations(self->model, "batch_norm1", self->data, &gradient, NULL) ||
                   mlc_model_input_gradient(self->model, NULL, 0, self->data, &gradient, NULL) ||
                   mlc_model_maximize(self->model, NULL, 0, self->data, NULL, &best, NULL, NULL);
    return NULL;
}

TEST(threads_may_look_between_the_calls_of_a_training_step) {
    const mlc_array x = mlc_matrix_f64(normals(8 * 3), 8, 3), y = mlc_vector_f64(normals(8), 8);
    const mlc_dataset *data = dataset_of(x, none);
    mlc_model *models[2];
    for (size_t i = 0; i < 2; i++) {
        models[i] = built("", "dense units=3; batch_norm; dropout; dense units=1", data);
        for (size_t pass = 0; pass < 2; pass++) {
            const mlc_array output = mlc_vector_f64(zeros(8, sizeof(double)), 8);
            ok(mlc_model_forward(models[i], &x, 1, &output, &fault));
            onlooker own = {.model = models[0], .data = data}, other = own;
            pthread_t thread;
            assert_int_equal(pthread_create(&thread, NULL, look, &other), 0);
            look(&own);
            pthread_join(thread, NULL);
            assert_false(own.failed || other.failed);
            assert_memory_equal(own.gradient, other.gradient, sizeof own.gradient);
            assert_memory_equal(own.best, other.best, sizeof own.best);
            ok(mlc_model_backward(models[i], &y, NULL, &fault));
        }
        ok(mlc_model_step(models[i], &fault));
    }
    assert_true(same_bits(models[0], models[1]));
}

TEST(misuse_is_named) {
    double x[] = {0, 1, 2, 1};
    const mlc_dataset *data = dataset_of(mlc_matrix_f64(x, 2, 2), none);
    const mlc_array output = mlc_matrix_f64(zeros(4, sizeof(double)), 2, 2);
    char *json;
    fails(mlc_model_summary_json(model_of("linear", "", ""), &json, &fault), MLC_ERROR_STATE, "");
    fails(mlc_model_activations(NULL, "a", data, &output, &fault), MLC_ERROR_ARGUMENT, "NULL");
    mlc_model *model = built("", "dense units=2; dense units=3", data);
    fails(mlc_model_activations(model, "dense3", data, &output, &fault), MLC_ERROR_ARGUMENT,
          "no layer dense3; expected one of: dense1 dense2");
    fails(mlc_model_activations(model, "dense2", data, &output, &fault), MLC_ERROR_ARGUMENT,
          "output");
    fails(mlc_model_activations(model, "dense1", stream_of(data, 1), &output, &fault),
          MLC_ERROR_ARGUMENT, "stream");
    fails(mlc_model_input_gradient(model, NULL, 3, data, &output, &fault), MLC_ERROR_ARGUMENT,
          "dense2 has no unit 3; expected 0 to 2");
    fails(mlc_model_input_gradient(model, "dense1", -1, data, &output, &fault), MLC_ERROR_ARGUMENT,
          "no unit -1");
    fails(mlc_model_input_gradient(built("", "embedding tokens=3 size=2; global_max_pool", data),
                                   NULL, 0, data, &output, &fault),
          MLC_ERROR_STATE, "embedding1 takes tokens");
    fails(mlc_model_input_gradient(fitted_to(data, "kmeans", "clusters=2", ""), NULL, 0, data,
                                   &output, &fault),
          MLC_ERROR_STATE, "kmeans model has no gradients");

    set_tensor(model, "dense1.weights", (double[]){3e38, 0, 0, 0});
    fails(mlc_model_activations(model, "dense1", data, &output, &fault), MLC_ERROR_DATA,
          "dense1 overflows at row 1");
    x[3] = NAN;
    fails(mlc_model_input_gradient(model, NULL, 0, data, &output, &fault), MLC_ERROR_DATA, "row 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_summary_counts_each_step),
        TIDY(a_summary_shows_only_the_users_layers),
        TIDY(activations_and_gradients_are_those_of_a_plain_loop),
        TIDY(a_linear_models_gradient_is_its_coefficients_in_the_users_units),
        TIDY(gradients_agree_with_central_differences),
        TIDY(a_convolution_before_a_pool_shows_all_its_pixels),
        TIDY(a_ragged_row_gives_what_it_would_alone),
        TIDY(threads_may_look_between_the_calls_of_a_training_step),
        TIDY(misuse_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
