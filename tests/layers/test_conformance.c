/* Walks the lists of layers, activations and losses, so that each new entry is checked against
 * central differences in float64, against itself in float32, and under misuse. */
#include "layers/catalog.h"
#include "support.h"

enum { ROWS = 5, PROBES = 12 };
static const double step = 1e-6, tolerance = 2e-7;

typedef struct {
    mlc_model *model;
    size_t rows, inputs, outputs;
    double *x, *direction; /* the objective is direction . output */
    int training;
} trial;

/* On a copy, so that dropout draws the same mask each time. */
static double forward(const trial *self, mlc_model *model) {
    const mlc_array x = mlc_matrix_f64(self->x, (int64_t)self->rows, (int64_t)self->inputs);
    const mlc_array y = mlc_matrix_f64(zeros(self->rows * self->outputs, sizeof(double)),
                                       (int64_t)self->rows, (int64_t)self->outputs);
    ok(mlc_model_forward(model, &x, self->training, &y, &fault));
    double sum = 0;
    for (size_t i = 0; i < self->rows * self->outputs; i++)
        sum += self->direction[i] * ((double *)y.data)[i];
    return sum;
}

/* `values` are those of the tensor `name`, or the input itself if that is NULL. */
static void compare(const trial *self, const char *name, double *values, const double *gradient,
                    size_t count) {
    for (size_t probe = 0; probe < PROBES; probe++) {
        const size_t i = probe == 0 ? count - 1 : between(0, count - 1);
        const double centre = values[i];
        double sides[2];
        for (int side = 0; side < 2; side++) {
            mlc_model *copy = clone_of(self->model);
            values[i] = centre + (side ? step : -step);
            if (name)
                set_tensor(copy, name, values);
            sides[side] = forward(self, copy);
        }
        values[i] = centre;
        near(gradient[i], (sides[1] - sides[0]) / (2 * step),
             tolerance * fmax(1, fabs(gradient[i])));
    }
}

static void check_network(const char *steps, size_t rows, size_t inputs, int training) {
    mlc_model *model = model_of("network", "precision=float64 threads=3", steps);
    mlc_model *single = model_of("network", "precision=float32 threads=2", steps);
    ok(mlc_model_build(model, 1, &(int64_t){(int64_t)inputs}, &fault));
    ok(mlc_model_build(single, 1, &(int64_t){(int64_t)inputs}, &fault));
    const char *name;
    mlc_array layout;
    for (int64_t t = 0; !mlc_model_tensor_info(model, t, &name, &layout, NULL); t++) {
        double *values = tensor_of(model, name); /* no bias stays 0, and no scale 1 */
        for (int64_t i = 0; layout.rank == 1 && i < layout.shape[0]; i++)
            values[i] += 0.1 + 0.4 * uniform();
        set_tensor(model, name, values);
        set_tensor(single, name, values);
    }
    const size_t outputs = (size_t)mlc_model_outputs(model);
    const trial self = {
        model, rows, inputs, outputs, normals(rows * inputs), normals(rows * outputs), training};

    mlc_model *worked = clone_of(model);
    const double value = forward(&self, worked);
    near(forward(&self, single), value, 2e-5 * sqrt((double)(rows * outputs)) + 1e-5 * fabs(value));
    const mlc_array dy = mlc_matrix_f64(self.direction, (int64_t)rows, (int64_t)outputs);
    const mlc_array dx = mlc_matrix_f64(normals(rows * inputs), (int64_t)rows, (int64_t)inputs);
    const mlc_array dx_single =
        mlc_matrix_f64(normals(rows * inputs), (int64_t)rows, (int64_t)inputs);
    ok(mlc_model_backward(worked, &dy, &dx, &fault));
    ok(mlc_model_backward(single, &dy, &dx_single, &fault));
    all_near(dx_single.data, dx.data, rows * inputs, 2e-3);
    compare(&self, NULL, self.x, dx.data, rows * inputs);

    for (int64_t t = 0; !mlc_model_tensor_info(model, t, &name, &layout, NULL); t++) {
        const size_t count = (size_t)(layout.shape[0] * layout.strides[0]);
        const mlc_array gradient = mlc_array_of(normals(count), MLC_F64, layout.rank, layout.shape);
        const mlc_array other = mlc_array_of(normals(count), MLC_F64, layout.rank, layout.shape);
        if (mlc_model_get_gradient(worked, name, &gradient, &fault)) {
            assert_non_null(strstr(fault.message, "not trained"));
            continue;
        }
        compare(&self, name, tensor_of(model, name), gradient.data, count);
        ok(mlc_model_get_gradient(single, name, &other, &fault));
        all_near(other.data, gradient.data, count, 2e-3);
    }
    tidy(NULL);
}

static bool has_option(const mlc_component *component, const char *name) {
    for (const mlc_option *option = component->options; option && option->name; option++)
        if (strcmp(option->name, name) == 0)
            return true;
    return false;
}

/* Between two dense layers; with widths that are narrow, odd, and more than one panel. */
static void check_layer(const mlc_layer_type *type, const char *more) {
    static const struct {
        size_t rows, width;
    } sizes[] = {{ROWS, 3}, {1, 7}, {ROWS, 21}, {1, 70}, {37, 150}};
    for (size_t s = 0; s < COUNT(sizes); s++) {
        char steps[400], units[32] = "";
        if (has_option(&type->component, "units"))
            (void)sprintf(units, "units=%zu", sizes[s].width + 2);
        (void)sprintf(steps,
                      "dense units=%zu name=first; dense units=%zu activation=tanh; %s %s %s %s; "
                      "dense units=%zu",
                      sizes[s].width, sizes[s].width, type->component.name, units,
                      type->joins ? "from=first" : "", more, 1 + 5 * s);
        check_network(steps, sizes[s].rows, 4 + 30 * s, true);
        if (type->couples_rows || type->is_random)
            check_network(steps, sizes[s].rows, 4 + 30 * s, false);
    }
}

TEST(every_layer_matches_central_differences) {
    for (const mlc_component *const *layer = mlc_catalog_for(MLC_FLOAT64)->layers; *layer;
         layer++) {
        const mlc_layer_type *type = (const mlc_layer_type *)*layer;
        check_layer(type, "");
        if (type->activates)
            check_layer(type, "activation=softmax");
    }
}

TEST(every_activation_matches_central_differences) {
    const mlc_catalog *catalog = mlc_catalog_for(MLC_FLOAT64);
    for (const mlc_component *const *activation = catalog->activations; *activation; activation++) {
        char option[64];
        (void)sprintf(option, "activation=%s", (*activation)->name);
        check_layer(
            (const mlc_layer_type *)mlc_component_find(catalog->layers, mlc_text_of("dense")),
            option);
    }
}

TEST(branches_transforms_and_shared_layers_match_central_differences) {
    check_network(
        "standardize; dense units=6 name=a; dropout; add from=a,input,a activation=sigmoid; "
        "concat from=input,a; batch_norm; maxout units=2 pieces=3",
        ROWS, 6, true);
    check_network("dense units=400 activation=tanh; batch_norm; dense units=130 bias=false "
                  "activation=softmax; "
                  "maxout units=40; dense units=9",
                  48, 300, true);
    check_network("dense units=300 activation=tanh; dense units=520", 1, 1100, true);
}

/* One step of plain descent at rate 1 on the whole batch moves the weights by minus the gradient.
 */
static void check_loss(const mlc_loss *loss, size_t rows, size_t outputs) {
    char options[160], steps[32];
    (void)sprintf(options, "loss=%s precision=float64 optimizer=sgd learning_rate=1 batch_size=all",
                  loss->component.name);
    (void)sprintf(steps, "dense units=%zu", outputs);
    double *y = normals(rows * outputs), *weights = normals(rows);
    for (size_t i = 0; i < rows; i++) {
        double sum = 0, *row = y + i * outputs;
        for (size_t j = 0; loss->meaning != MLC_QUANTITIES && j < outputs; j++)
            sum += row[j] = uniform();
        for (size_t j = 0; loss->meaning == MLC_ONE_OF && j < outputs; j++)
            row[j] /= sum;
        weights[i] = 0.5 + uniform();
    }
    mlc_dataset *data = dataset_of(mlc_matrix_f64(normals(rows * 3), (int64_t)rows, 3),
                                   mlc_matrix_f64(y, (int64_t)rows, (int64_t)outputs));
    const mlc_array row_weights = mlc_vector_f64(weights, (int64_t)rows);
    ok(mlc_dataset_set_weights(data, &row_weights, &fault));
    mlc_model *model = model_of("network", options, steps);
    ok(mlc_model_build(model, 1, &(int64_t){3}, &fault));
    mlc_model *stepped = clone_of(model);
    ok(mlc_model_partial_fit(stepped, data, &fault));

    double *w = tensor_of(model, "dense1.weights");
    const double *moved = tensor_of(stepped, "dense1.weights");
    for (size_t i = 0; i < 3 * outputs; i++) {
        const double centre = w[i];
        double sides[3];
        for (int side = 0; side < 3; side++) {
            w[i] = centre + (double[]){-step, step, 0}[side];
            set_tensor(model, "dense1.weights", w);
            sides[side] = loss_of(model, data);
        }
        near(centre - moved[i], (sides[1] - sides[0]) / (2 * step), tolerance);
    }
}

TEST(every_loss_matches_central_differences) {
    for (const mlc_component *const *item = mlc_catalog_for(MLC_FLOAT64)->losses; *item; item++) {
        const mlc_loss *loss = (const mlc_loss *)*item;
        check_loss(loss, 37, loss->meaning == MLC_ONE_OF ? 2 : 1);
        check_loss(loss, 1, 3);
        check_loss(loss, 19, 21);
    }
}

TEST(every_layer_refuses_misuse) {
    for (const mlc_component *const *layer = mlc_catalog_for(MLC_FLOAT64)->layers; *layer;
         layer++) {
        const char *name = (*layer)->name;
        mlc_model *model = model_of("network", "", "dense units=2 name=first");
        fails(mlc_model_add(model, name, "nonsense=1", &fault), MLC_ERROR_OPTION, "layer 2");
        fails(mlc_model_add(model, name, "name=first", &fault), MLC_ERROR_OPTION, "taken");
        fails(mlc_model_add(model, name, "name=a.b", &fault), MLC_ERROR_OPTION, "letters");
        fails(mlc_model_add(model_of("linear", "", ""), name, "", &fault), MLC_ERROR_OPTION,
              "no layers");
        for (const mlc_option *option = (*layer)->options; option && option->name; option++) {
            char text[64];
            (void)sprintf(text, "%s=-7", option->name);
            fails(mlc_model_add(model, name, text, &fault), MLC_ERROR_OPTION, text);
        }
        ok(mlc_model_build(model, 1, &(int64_t){3}, &fault));
        assert_int_equal(mlc_model_tensor_count(model), 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(every_layer_matches_central_differences),
        TIDY(every_activation_matches_central_differences),
        TIDY(branches_transforms_and_shared_layers_match_central_differences),
        TIDY(every_loss_matches_central_differences),
        TIDY(every_layer_refuses_misuse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
