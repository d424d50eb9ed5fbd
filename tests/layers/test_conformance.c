/* Walks the lists of layers, activations and losses, so that each new entry is checked against
 * central differences in float64, against itself in float32 and on threads, and under misuse. */
#include "specimens.h"

enum { ROWS = 5, PROBES = 4 };
static const double step = 1e-6, tolerance = 2e-7;

typedef struct {
    specimen network;
    size_t rows;
    bool is_ragged, training;
    mlc_array x, lengths;
    double *direction; /* the objective is direction . output */
} trial;

static mlc_model *built(const specimen *network, const char *options) {
    mlc_model *model = model_of("network", options, network->steps);
    if (mlc_model_build(model, network->rank, network->shape, &fault))
        fail_msg("%s: %s", network->steps, fault.message);
    return model;
}

static size_t row_outputs(const mlc_model *model) {
    const mlc_layer *last = mlc_graph_last(&model->learner->graph);
    return last->grid.size * last->shape.size;
}

/* A model with the tensors of `source`. */
static mlc_model *twin_of(const mlc_model *source, const specimen *network, const char *options) {
    mlc_model *model = built(network, options);
    const char *name;
    mlc_array layout;
    for (int64_t t = 0; !mlc_model_tensor_info(source, t, &name, &layout, NULL); t++)
        set_tensor(model, name, tensor_of(source, name));
    return model;
}

/* However small its layers are, its threads will share them. */
static mlc_model *shared(mlc_model *model) {
    mlc_graph *graph = &model->learner->graph;
    for (size_t place = 1; place < graph->count; place++)
        graph->cost += graph->layers[place].cost = 1 << 20;
    return model;
}

/* In float64, on one thread. No bias is 0, and no scale 1. */
static mlc_model *stirred(const specimen *network) {
    mlc_model *model = built(network, "precision=float64 threads=1");
    const char *name;
    mlc_array layout;
    for (int64_t t = 0; !mlc_model_tensor_info(model, t, &name, &layout, NULL); t++) {
        double *values = tensor_of(model, name);
        for (int64_t i = 0; layout.rank == 1 && i < layout.shape[0]; i++)
            values[i] += 0.1 + 0.4 * uniform();
        set_tensor(model, name, values);
    }
    return model;
}

/* The first row is as short as the layers allow, and the second is full. */
static void draw_rows(trial *self, const mlc_model *model) {
    const mlc_graph *graph = &model->learner->graph;
    int64_t *lengths = zeros(self->rows, sizeof *lengths);
    size_t least = 1, *room = zeros(graph->count, sizeof *room);
    while (self->is_ragged && mlc_graph_check_length(graph, least, room, NULL))
        least++;
    for (size_t i = 0; i < self->rows; i++)
        lengths[i] =
            (int64_t)between(i == 1 ? graph->grid.size : least, i ? graph->grid.size : least);
    self->lengths = mlc_vector_i64(lengths, (int64_t)self->rows);
    self->x = inputs_for(&self->network, self->rows);
    self->direction = normals(self->rows * row_outputs(model));
}

/* Always as the first batch, so that dropout draws the same mask. */
static double *outputs_of(const trial *self, mlc_model *model) {
    const mlc_array y = mlc_matrix_f64(zeros(self->rows * row_outputs(model), sizeof(double)),
                                       (int64_t)self->rows, (int64_t)row_outputs(model));
    model->learner->batches = 0;
    ok(mlc_model_forward_ragged(model, &self->x, self->is_ragged ? &self->lengths : NULL,
                                self->training, &y, &fault));
    return y.data;
}

static double dot(const double *a, const double *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* An output, or the gradient of the tensor `name`, or of the input if that is NULL. */
typedef struct {
    const char *name;
    double *values;
    size_t count;
} result;

/* The outputs, the input's gradient and those of the trained tensors; then one with no values. */
static result *there_and_back(const trial *self, mlc_model *model) {
    result *all = zeros((size_t)mlc_model_tensor_count(model) + 3, sizeof *all), *next = all;
    const size_t inputs = self->rows * row_size(&self->network);
    *next++ = (result){NULL, outputs_of(self, model), self->rows * row_outputs(model)};
    *next++ = (result){NULL, normals(inputs), inputs};
    const mlc_array dx = view_of(&self->network, all[1].values, self->rows);
    const mlc_array dy =
        mlc_matrix_f64(self->direction, (int64_t)self->rows, (int64_t)row_outputs(model));
    ok(mlc_model_backward(model, &dy, &dx, &fault));
    const char *name;
    mlc_array layout;
    for (int64_t t = 0; !mlc_model_tensor_info(model, t, &name, &layout, NULL); t++) {
        const size_t count = (size_t)(layout.shape[0] * layout.strides[0]);
        const mlc_array gradient =
            mlc_array_of(zeros(count, sizeof(double)), MLC_F64, layout.rank, layout.shape);
        if (mlc_model_get_gradient(model, name, &gradient, &fault))
            assert_non_null(strstr(fault.message, "not trained"));
        else
            *next++ = (result){name, gradient.data, count};
    }
    return all;
}

static void expect(const trial *self, const char *what, const char *name, double got, double wanted,
                   double within) {
    if (!(fabs(got - wanted) <= within * fmax(1, fabs(wanted))))
        fail_msg("%s, %s: %.17g, not %.17g, for %zu%s rows of rank %d through %s", what,
                 name ? name : "x or y", got, wanted, self->rows, self->is_ragged ? " ragged" : "",
                 (int)self->network.rank, self->network.steps);
}

static void results_agree(const trial *self, const char *what, const result *got,
                          const result *wanted, double within) {
    for (; wanted->values; got++, wanted++)
        for (size_t i = 0; i < wanted->count; i++)
            expect(self, what, wanted->name, got->values[i], wanted->values[i], within);
}

/* A unit vector: along the last value, along any other, or of random signs, which tries them all.
 */
static double *probe_of(size_t probe, size_t count) {
    double *along = zeros(count, sizeof *along);
    if (probe < 2)
        along[probe ? between(0, count - 1) : count - 1] = 1;
    for (size_t i = 0; probe >= 2 && i < count; i++)
        along[i] = copysign(1 / sqrt((double)count), uniform() - 0.5);
    return along;
}

static void check_gradient(trial self, mlc_model *model, result gradient) {
    const double *centre = gradient.name ? tensor_of(model, gradient.name) : self.x.data;
    double *moved = zeros(gradient.count, sizeof *moved);
    if (!gradient.name)
        self.x.data = moved;
    for (size_t probe = 0; probe < PROBES; probe++) {
        const double *along = probe_of(probe, gradient.count);
        double slope = 0;
        for (int side = -1; side <= 1; side += 2) {
            for (size_t i = 0; i < gradient.count; i++)
                moved[i] = centre[i] + side * step * along[i];
            if (gradient.name)
                set_tensor(model, gradient.name, moved);
            slope += side *
                     dot(self.direction, outputs_of(&self, model), self.rows * row_outputs(model));
        }
        expect(&self, "central differences", gradient.name,
               dot(gradient.values, along, gradient.count), slope / (2 * step), tolerance);
    }
    if (gradient.name)
        set_tensor(model, gradient.name, centre);
}

/* Other padding changes no bit, nor does what longer rows have left in the buffers. */
static void check_padding(trial self, mlc_model *model, const result *wanted) {
    const size_t size = row_size(&self.network), width = size / (size_t)self.network.shape[0];
    const double *given = self.x.data;
    self.x = inputs_for(&self.network, self.rows);
    trial longer = self;
    longer.is_ragged = longer.training = false;
    there_and_back(&longer, model);
    ok(mlc_model_clear_gradients(model, &fault));
    for (size_t i = 0; i < self.rows * size; i++) {
        const bool is_padding =
            i % size / width >= (size_t)((int64_t *)self.lengths.data)[i / size];
        ((double *)self.x.data)[i] = is_padding ? -1e6 - 0.5 : given[i];
    }
    results_agree(&self, "other padding", there_and_back(&self, model), wanted, 0);
}

static void check_network(trial self) {
    mlc_model *model = stirred(&self.network);
    mlc_model *single = twin_of(model, &self.network, "precision=float32 threads=2");
    mlc_model *threaded = shared(twin_of(model, &self.network, "precision=float64 threads=3"));
    draw_rows(&self, model);
    const result *wanted = there_and_back(&self, model), *rough = there_and_back(&self, single);
    results_agree(&self, "shared layers", there_and_back(&self, threaded), wanted, 1e-10);
    results_agree(&self, "float32", rough, wanted, 2e-3);
    const double value = dot(self.direction, wanted->values, wanted->count);
    near(dot(self.direction, rough->values, rough->count), value,
         2e-5 * sqrt((double)wanted->count) + 1e-5 * fabs(value));
    for (const result *gradient = wanted + 1 + self.network.has_tokens; gradient->values;
         gradient++)
        check_gradient(self, model, *gradient);
    if (self.is_ragged)
        check_padding(self, model, wanted);
    tidy(NULL);
}

/* Where the layer keeps its grid, its input gets a second reader, whose gradient it must add to. */
static specimen with_second_reader(specimen network) {
    specimen joined = network;
    mlc_append(joined.steps, sizeof joined.steps, "; concat from=%s",
               strstr(network.steps, "name=first") ? "first" : "input");
    mlc_model *model = model_of("network", "", with_head(joined, 1).steps);
    return mlc_model_build(model, joined.rank, joined.shape, NULL) ? network : joined;
}

/* With widths that are narrow, odd, and more than one panel. */
static void check_layer(recipe how) {
    static const struct {
        size_t rows, width;
    } sizes[][5] = {{{ROWS, 3}, {1, 7}, {ROWS, 21}, {1, 70}, {37, 150}},
                    {{ROWS, 2}, {ROWS, 21}, {1, 7}, {2, 70}, {19, 16}}};
    for (size_t s = 0; s < COUNT(*sizes); s++, how.style = s % STYLES) {
        how.width = sizes[how.grid_rank > 0][s].width;
        trial self = {with_head(with_second_reader(specimen_of(how)), 1 + 5 * s),
                      sizes[how.grid_rank > 0][s].rows, .training = true};
        check_network(self);
        self.is_ragged = how.grid_rank == MLC_SEQUENCES;
        if (self.is_ragged)
            check_network(self);
        self.training = false;
        if (how.type->couples_rows || how.type->is_random)
            check_network(self);
    }
}

static void check_with_and_without_softmax(recipe how) {
    check_layer(how);
    how.more = "activation=softmax";
    if (how.type->activates)
        check_layer(how);
}

TEST(every_layer_matches_central_differences) {
    for (recipe how = {0}; next_layer(&how);)
        check_with_and_without_softmax(how);
}

/* Alone, a row goes through a model that is built for just its length. */
static void check_rows_alone(recipe how) {
    for (; how.grid_rank == MLC_SEQUENCES && how.style < STYLES; how.style++, how.width += 7) {
        trial self = {specimen_of(how), ROWS, .is_ragged = true};
        mlc_append(self.network.steps, sizeof self.network.steps, "; dense units=3");
        mlc_model *model = stirred(&self.network);
        if (how.type->sees && takes_flat_rows(how.type)) /* flatten keeps the padding */
            return;
        draw_rows(&self, model);
        const double *together = outputs_of(&self, model);
        for (size_t i = 0; i < ROWS; i++) {
            trial alone = {.network = self.network, .rows = 1};
            alone.network.shape[0] = ((int64_t *)self.lengths.data)[i];
            alone.x =
                view_of(&alone.network, (double *)self.x.data + i * row_size(&self.network), 1);
            mlc_model *own = twin_of(model, &alone.network, "precision=float64");
            const double *wanted = outputs_of(&alone, own);
            for (size_t j = 0; j < row_outputs(model); j++)
                expect(&self, "a row alone", NULL, together[i * row_outputs(model) + j],
                       j < row_outputs(own) ? wanted[j] : 0, 1e-12);
        }
    }
}

TEST(each_ragged_row_gives_what_it_gives_alone) {
    for (recipe how = {0}; next_layer(&how);)
        check_rows_alone(how);
}

static mlc_model *trained(const specimen *network, const mlc_dataset *data, const char *options,
                          const char *way) {
    mlc_model *model = built(network, "precision=float64 loss=mse batch_size=48");
    ok(mlc_model_set(model, options, &fault));
    ok(mlc_model_set(model, way, &fault));
    ok(mlc_model_partial_fit(shared(model), data, &fault));
    return model;
}

/* One thread updates tile by tile, a clip that never bites has the gradient collected first, and
 * threads take a lane each, or share the layers where rows are coupled. The last batch is one row.
 */
static void check_ways_of_updating(recipe how) {
    static const char *const rules[STYLES] = {"optimizer=sgd", "optimizer=adam epsilon=1e-3",
                                              "optimizer=sgd l2=1", "optimizer=momentum l1=0.1"};
    static const char *const ways[] = {"threads=1 clip_norm=1e30", "threads=3"};
    for (; how.style < STYLES; how.style++, how.width += 5) {
        const trial self = {.network = with_head(specimen_of(how), 2), .rows = 97};
        mlc_dataset *data = rows_for(&self.network, self.rows);
        int64_t *counts = zeros(self.rows, sizeof *counts);
        for (size_t i = 0; i < self.rows; i++)
            counts[i] = self.network.shape[0] - (int64_t)between(0, 4);
        const mlc_array lengths = mlc_vector_i64(counts, (int64_t)self.rows);
        if (how.grid_rank == MLC_SEQUENCES && how.style > 0)
            ok(mlc_dataset_set_lengths(data, &lengths, &fault));
        result wanted[2] = {{.name = rules[how.style]}}, got[2] = {0};
        wanted->values =
            tensors_of(trained(&self.network, data, wanted->name, "threads=1"), &wanted->count);
        for (size_t way = 0; way < COUNT(ways); way++) {
            got->values =
                tensors_of(trained(&self.network, data, wanted->name, ways[way]), &got->count);
            results_agree(&self, ways[way], got, wanted, 1e-11);
        }
        tidy(NULL);
    }
}

TEST(every_layer_trains_alike_by_tiles_by_accumulation_and_by_lanes) {
    for (recipe how = {0}; next_layer(&how);)
        check_ways_of_updating(how);
}

TEST(every_activation_matches_central_differences) {
    for (const mlc_component *const *activation = mlc_catalog_for(MLC_FLOAT64)->activations;
         *activation; activation++) {
        char option[64];
        (void)sprintf(option, "activation=%s", (*activation)->name);
        check_layer((recipe){.type = mlc_layer_named("dense", MLC_FLOAT64), .more = option});
    }
}

static void check_flat_network(const char *steps, size_t rows, int64_t inputs) {
    trial self = {{.rank = 1, .shape = {inputs}}, rows, .training = true};
    mlc_append(self.network.steps, sizeof self.network.steps, "%s", steps);
    check_network(self);
}

TEST(branches_transforms_and_wide_layers_match_central_differences) {
    check_flat_network(
        "standardize; dense units=6 name=a; dropout; add from=a,input,a activation=sigmoid; "
        "concat from=input,a; batch_norm; maxout units=2 pieces=3",
        ROWS, 6);
    check_flat_network("dense units=400 activation=tanh; batch_norm; dense units=130 bias=false "
                       "activation=softmax; "
                       "maxout units=40; dense units=9",
                       48, 300);
    check_flat_network("dense units=300 activation=tanh; dense units=520", 1, 1100);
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
        if (!loss->evaluate) /* test_ctc.c has it */
            continue;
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
        TIDY(each_ragged_row_gives_what_it_gives_alone),
        TIDY(every_layer_trains_alike_by_tiles_by_accumulation_and_by_lanes),
        TIDY(branches_transforms_and_wide_layers_match_central_differences),
        TIDY(every_loss_matches_central_differences),
        TIDY(every_layer_refuses_misuse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
