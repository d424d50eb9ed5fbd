/* What the tests share. */
#include "support.h"

mlc_error fault;

void check_status(mlc_status got, mlc_status wanted, const char *words, const char *file,
                  int line) {
    if (got == wanted && (!got || (fault.status == (int32_t)got && strstr(fault.message, words))))
        return;
    print_error("expected status %d with \"%s\", but got %d: %s\n", wanted, words, got,
                got ? fault.message : "");
    _fail(file, line);
}

void check_near(double got, double wanted, double tolerance, const char *text, const char *file,
                int line) {
    if (fabs(got - wanted) <= tolerance)
        return;
    print_error("%s is %.17g, not %.17g within %g\n", text, got, wanted, tolerance);
    _fail(file, line);
}

void check_all_near(const double *got, const double *wanted, size_t count, double tolerance,
                    const char *text, const char *file, int line) {
    for (size_t i = 0; i < count; i++)
        if (!(fabs(got[i] - wanted[i]) <= tolerance * fmax(1, fabs(wanted[i])))) {
            print_error("%s[%zu] is %.17g, not %.17g within %g\n", text, i, got[i], wanted[i],
                        tolerance);
            _fail(file, line);
        }
}

static unsigned short generator[3];

void seed_random(uint64_t seed) {
    seed = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15);
    memcpy(generator, &seed, sizeof generator);
}

double uniform(void) {
    return erand48(generator);
}

double normal(void) {
    const double radius = sqrt(-2 * log(1 - uniform()));
    return radius * cos(2 * M_PI * uniform());
}

size_t between(size_t lowest, size_t highest) {
    return lowest + (size_t)(uniform() * (double)(highest - lowest + 1));
}

typedef struct owned {
    struct owned *older;
    void *thing;
    void (*release)(void *);
} owned;

static owned *newest;

static void *own(void *thing, void (*release)(void *)) {
    owned *entry = malloc(sizeof *entry);
    if (!thing || !entry)
        abort();
    *entry = (owned){newest, thing, release};
    newest = entry;
    return thing;
}

int tidy(void **state) {
    (void)state;
    while (newest) {
        owned *entry = newest;
        newest = entry->older;
        entry->release(entry->thing);
        free(entry);
    }
    seed_random(0);
    return 0;
}

void *zeros(size_t count, size_t size) {
    return own(calloc(count ? count : 1, size), free);
}

double *normals(size_t count) {
    double *values = zeros(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = normal();
    return values;
}

static void free_dataset(void *dataset) {
    mlc_dataset_free(dataset);
}

static void free_model(void *model) {
    mlc_model_free(model);
}

mlc_dataset *dataset_of(mlc_array x, mlc_array y) {
    mlc_dataset *dataset;
    ok(mlc_dataset_new(&dataset, &x, y.data ? &y : NULL, &fault));
    return own(dataset, free_dataset);
}

mlc_dataset *kept_dataset(mlc_dataset *dataset) {
    return own(dataset, free_dataset);
}

mlc_dataset *sparse_of(const double *x, size_t rows, size_t columns, mlc_array y) {
    int64_t *starts = zeros(rows + 1, sizeof *starts), count = 0;
    int32_t *indices = zeros(rows * columns, sizeof *indices);
    double *values = zeros(rows * columns, sizeof *values);
    for (size_t i = 0; i < rows; starts[++i] = count)
        for (size_t j = 0; j < columns; j++)
            if (x[i * columns + j] != 0) {
                indices[count] = (int32_t)j;
                values[count++] = x[i * columns + j];
            }
    const mlc_array parts[] = {mlc_vector_i64(starts, (int64_t)rows + 1),
                               mlc_vector_i32(indices, count), mlc_vector_f64(values, count)};
    mlc_dataset *dataset;
    ok(mlc_dataset_new_sparse(&dataset, &parts[0], &parts[1], &parts[2], (int64_t)columns,
                              y.data ? &y : NULL, &fault));
    return kept_dataset(dataset);
}

mlc_dataset *subset_of(const mlc_dataset *data, const int64_t *rows, size_t count) {
    const mlc_array numbers = mlc_vector_i64(rows, (int64_t)count);
    mlc_dataset *subset;
    ok(mlc_dataset_new_subset(&subset, data, &numbers, &fault));
    return kept_dataset(subset);
}

static int64_t *numbers_from(size_t first, size_t count) {
    int64_t *numbers = zeros(count, sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = (int64_t)(first + i);
    return numbers;
}

mlc_dataset *range_of(const mlc_dataset *data, size_t first, size_t count) {
    return subset_of(data, numbers_from(first, count), count);
}

typedef struct {
    const mlc_dataset *data;
    const int64_t *numbers;
    int64_t chunk_rows;
} chunking;

static mlc_status next_chunk(mlc_dataset **chunk, int64_t index, void *user, mlc_error *error) {
    const chunking *self = user;
    const int64_t first = index * self->chunk_rows, left = mlc_dataset_rows(self->data) - first;
    if (left <= 0)
        return MLC_OK;
    const mlc_array rows =
        mlc_vector_i64(self->numbers + first, left < self->chunk_rows ? left : self->chunk_rows);
    return mlc_dataset_new_subset(chunk, self->data, &rows, error);
}

mlc_dataset *stream_of(const mlc_dataset *data, size_t chunk_rows) {
    chunking *plan = zeros(1, sizeof *plan);
    *plan = (chunking){data, numbers_from(0, (size_t)mlc_dataset_rows(data)), (int64_t)chunk_rows};
    mlc_dataset *stream;
    ok(mlc_dataset_new_stream(&stream, next_chunk, plan, &fault));
    return kept_dataset(stream);
}

mlc_dataset *with_weights(mlc_dataset *data, const double *weights) {
    const mlc_array vector = mlc_vector_f64(weights, mlc_dataset_rows(data));
    ok(mlc_dataset_set_weights(data, &vector, &fault));
    return data;
}

mlc_model *kept_model(mlc_model *model) {
    return own(model, free_model);
}

mlc_model *fitted_to(const mlc_dataset *data, const char *kind, const char *options,
                     const char *steps) {
    mlc_model *model = model_of(kind, options, steps);
    ok(mlc_model_fit(model, data, NULL, &fault));
    return model;
}

mlc_model *model_of(const char *kind, const char *options, const char *steps) {
    mlc_model *model;
    ok(mlc_model_new(&model, kind, options, &fault));
    own(model, free_model);
    char *rest = own(strdup(steps ? steps : ""), free);
    for (char *step; (step = strsep(&rest, ";")) && *step;) {
        step += strspn(step, " ");
        const char *name = strsep(&step, " ");
        ok(mlc_model_add(model, name, step, &fault));
    }
    return model;
}

mlc_model *clone_of(const mlc_model *model) {
    mlc_model *clone;
    ok(mlc_model_clone(&clone, model, &fault));
    return own(clone, free_model);
}

/* A float64 view in the shape of a tensor. */
static mlc_array layout_of(const mlc_model *model, const char *name, const double *values) {
    mlc_array layout = {0};
    const char *found = "";
    for (int64_t i = 0; strcmp(found, name) != 0; i++)
        ok(mlc_model_tensor_info(model, i, &found, &layout, &fault));
    return mlc_array_of(values, MLC_F64, layout.rank, layout.shape);
}

static size_t size_of(mlc_array layout) {
    return (size_t)(layout.shape[0] * layout.strides[0]);
}

double *tensor_of(const mlc_model *model, const char *name) {
    mlc_array view = layout_of(model, name, NULL);
    view.data = zeros(size_of(view), sizeof(double));
    ok(mlc_model_get_tensor(model, name, &view, &fault));
    return view.data;
}

void set_tensor(mlc_model *model, const char *name, const double *values) {
    const mlc_array view = layout_of(model, name, values);
    ok(mlc_model_set_tensor(model, name, &view, &fault));
}

double *tensors_of(const mlc_model *model, size_t *count) {
    double *all = zeros(0, sizeof *all);
    *count = 0;
    for (int64_t i = 0; i < mlc_model_tensor_count(model); i++) {
        const char *name;
        mlc_array layout;
        ok(mlc_model_tensor_info(model, i, &name, &layout, &fault));
        all = memcpy(zeros(*count + size_of(layout), sizeof *all), all, *count * sizeof *all);
        memcpy(all + *count, tensor_of(model, name), size_of(layout) * sizeof *all);
        *count += size_of(layout);
    }
    return all;
}

bool same_bits(const mlc_model *a, const mlc_model *b) {
    size_t count, other;
    const void *first = tensors_of(a, &count), *second = tensors_of(b, &other);
    return count > 0 && count == other && memcmp(first, second, count * sizeof(double)) == 0;
}

double *predictions_of(const mlc_model *model, const mlc_dataset *data, size_t rows,
                       size_t columns) {
    const mlc_array output =
        mlc_matrix_f64(zeros(rows * columns, sizeof(double)), (int64_t)rows, (int64_t)columns);
    ok(mlc_model_predict(model, data, &output, &fault));
    return output.data;
}

double *probabilities_of(const mlc_model *model, const mlc_dataset *data) {
    const int64_t rows = mlc_dataset_rows(data);
    const int64_t columns = mlc_model_outputs(model) > 1 ? mlc_model_outputs(model) : 2;
    const mlc_array output =
        mlc_matrix_f64(zeros((size_t)(rows * columns), sizeof(double)), rows, columns);
    ok(mlc_model_predict_proba(model, data, &output, &fault));
    return output.data;
}

double loss_of(const mlc_model *model, const mlc_dataset *data) {
    double loss = NAN;
    ok(mlc_model_loss(model, data, &loss, &fault));
    return loss;
}

static void close_file(void *file) {
    (void)fclose(file);
}

FILE *open_data(const char *name) {
    const char *folder = getenv("MLCORE_TEST_DATA");
    if (!folder || !*folder) {
        print_message("MLCORE_TEST_DATA is not set, so there is no %s\n", name);
        skip();
    }
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "r");
    if (!file)
        fail_msg("cannot open %s", path);
    return own(file, close_file);
}

double *read_data(const char *name, size_t count) {
    FILE *file = open_data(name);
    double *values = zeros(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(fscanf(file, "%lf ,", &values[i]), 1);
    return values;
}
