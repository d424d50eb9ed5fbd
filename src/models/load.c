/* Loading a model. A checksum proves nothing about a file's author, so the model is made by the
 * calls that check a user's options, and nothing large is allocated until the file is seen to hold
 * the numbers for it. */
#include "models/contents.h"
#include "models/description.h"
#include "models/targets.h"

#include <mlcore/file.h>
#include <string.h>

#define REFUSE(error, ...) MLC_FAIL(error, MLC_ERROR_FILE, __VA_ARGS__)

/* Outputs take memory even if no weights lead to them. A file may have so many, or one for each of
 * its bytes. */
enum { FREE_OUTPUTS = 1 << 20 };

typedef struct {
    mlc_safetensors file;
    json_t *description, *state;
    mlc_model *model;
    mlc_learner *learner; /* until the model adopts it */
} loader;

/* ---- Reading JSON ---- */

static mlc_status expect(bool is_right, const char *key, const char *wanted, mlc_error *error) {
    return is_right ? MLC_OK : REFUSE(error, "its \"%s\" is not %s", key, wanted);
}

static mlc_status get_text(const char **text, const json_t *object, const char *key,
                           mlc_error *error) {
    *text = json_string_value(json_object_get(object, key));
    return expect(*text, key, "a text", error);
}

static mlc_status get_count(uint64_t *count, const json_t *object, const char *key,
                            mlc_error *error) {
    const json_t *value = json_object_get(object, key);
    *count = (uint64_t)json_integer_value(value);
    return expect(json_is_integer(value) && *count < UINT64_C(1) << 62, key, "a count", error);
}

static mlc_status get_integers(int64_t **values, size_t *count, loader *self, const char *key,
                               mlc_error *error) {
    const json_t *list = json_object_get(self->description, key);
    *count = json_array_size(list);
    if (!(*values = mlc_take(&self->file.arena, *count, sizeof **values)))
        return MLC_OUT_OF_MEMORY(error, "the description");
    for (size_t i = 0; i < *count; i++) {
        MLC_TRY(expect(json_is_integer(json_array_get(list, i)), key, "whole numbers", error));
        (*values)[i] = json_integer_value(json_array_get(list, i));
    }
    return MLC_OK;
}

static mlc_status get_names(mlc_names *names, loader *self, const char *key, const char *noun,
                            mlc_error *error) {
    const json_t *list = json_object_get(self->description, key);
    const size_t count = json_array_size(list);
    const char **items = (const char **)mlc_take(&self->file.arena, count, sizeof *items);
    if (!items)
        return MLC_OUT_OF_MEMORY(error, "the names");
    for (size_t i = 0; i < count; i++)
        items[i] = json_string_value(json_array_get(list, i));
    MLC_TRY(mlc_names_check((mlc_names){items, count}, noun, error));
    return mlc_names_copy(names, (mlc_names){items, count}, &self->learner->arena, error);
}

static mlc_status get_object(json_t **object, const loader *self, const char *key,
                             mlc_error *error) {
    const char *text;
    MLC_TRY(get_text(&text, self->file.metadata, key, error));
    return mlc_error_at(mlc_json_parse(object, text, strlen(text), error), error, "its %s", key);
}

/* The format comes first, because a later one may have another checksum. */
static mlc_status read_metadata(loader *self, mlc_error *error) {
    const char *text = json_string_value(json_object_get(self->file.metadata, "mlcore_format"));
    int64_t format;
    if (!text || !mlc_parse_integer(mlc_text_of(text), &format) || format < 1)
        return REFUSE(error, "it holds tensors, but no mlcore model; mlc_model_import_pytorch "
                             "reads a state_dict");
    if (format > MLC_FORMAT)
        return REFUSE(error, "it has format %lld, but mlcore %s reads up to format %d",
                      (long long)format, MLC_VERSION, MLC_FORMAT);
    char digits[MLC_CHECKSUM_DIGITS + 1];
    const char *written = mlc_checksum(digits, &self->file);
    if (!written || memcmp(written, digits, MLC_CHECKSUM_DIGITS) != 0)
        return REFUSE(error, "it is damaged or altered: its checksum does not match");
    MLC_TRY(get_object(&self->description, self, "description", error));
    return get_object(&self->state, self, "state", error);
}

/* ---- Reading tensors ---- */

static mlc_status find_match(mlc_stored **stored, const loader *self,
                             const mlc_named_tensor *tensor, mlc_error *error) {
    const mlc_stored wanted = mlc_stored_form(tensor);
    const mlc_stored *found = *stored = mlc_safetensors_find(&self->file, tensor->name);
    if (!found)
        return REFUSE(error, "it has no tensor %s", tensor->name);
    if (strcmp(found->type, wanted.type) != 0 || found->rank != wanted.rank ||
        memcmp(found->shape, wanted.shape, sizeof wanted.shape) != 0)
        return REFUSE(error, "tensor %s is %.20s %s, but the model needs %s %s", tensor->name,
                      found->type, mlc_stored_shape(found).text, wanted.type,
                      mlc_stored_shape(&wanted).text);
    return MLC_OK;
}

static mlc_status copy_item(void *self, const mlc_item *item, mlc_error *error) {
    mlc_stored *stored;
    MLC_TRY(find_match(&stored, self, &item->tensor, error));
    stored->is_used = true;
    const mlc_array rows = mlc_stored_rows(stored, &item->tensor);
    if (!item->is_unchecked)
        MLC_TRY(mlc_tensor_admit(&item->tensor, &rows, error));
    mlc_tensor_copy_in(&item->tensor, &rows);
    return MLC_OK;
}

/* The values in a tensor of doubles that is there; otherwise 0. */
static size_t count_doubles(const loader *self, const char *name) {
    const mlc_stored *stored = mlc_safetensors_find(&self->file, name);
    return stored && strcmp(stored->type, "F64") == 0 ? stored->count : 0;
}

/* ---- Making the learner ---- */

static bool is_learnt(const loader *self, const mlc_transform *step) {
    const json_t *names = json_object_get(self->state, "learnt");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (name && strcmp(name, step->name) == 0)
            return true;
    }
    return false;
}

/* The steps borrow the file's tensors, on which their widths may depend. */
static mlc_status lend_tensors(mlc_pipeline *pipeline, const loader *self, size_t columns,
                               mlc_error *error) {
    for (mlc_transform *step = pipeline->steps; step < pipeline->steps + pipeline->count; step++) {
        step->is_learnt = is_learnt(self, step);
        for (size_t t = 0; t < step->type->statistic_count; t++) {
            char *name = step->tensors[t].name;
            mlc_format(name, MLC_TENSOR_NAME_SIZE, "%s.%s", step->name,
                       step->type->statistics[t].name);
            if (!(step->tensors[t].length = count_doubles(self, name)))
                return REFUSE(error, "it has no tensor %s of type F64", name);
            step->tensors[t].values = mlc_safetensors_find(&self->file, name)->data;
        }
        MLC_TRY(mlc_transform_restore(step, columns, error));
        columns = step->width;
    }
    return MLC_OK;
}

static mlc_status plan_learner(loader *self, mlc_error *error) {
    int64_t *extents;
    size_t rank;
    uint64_t outputs;
    mlc_shape shape;
    MLC_TRY(get_integers(&extents, &rank, self, "shape", error));
    MLC_TRY(mlc_shape_read(&shape, (int32_t)rank, extents, error));
    MLC_TRY(get_count(&outputs, self->description, "outputs", error));
    if (!outputs || outputs > mlc_clamp(self->file.size, FREE_OUTPUTS, MLC_MAX_WIDTH))
        return REFUSE(error, "it cannot have %llu outputs", (unsigned long long)outputs);

    mlc_model lender = *self->model;
    const mlc_shape grid = mlc_outlook_of(lender.layers, lender.layer_count, shape).grid;
    MLC_TRY(lend_tensors(&lender.transforms, self, shape.size / grid.size, error));
    MLC_TRY(mlc_model_begin_learner(&self->learner, &lender, shape, error));
    mlc_learner *learner = self->learner;
    MLC_TRY(mlc_model_plan_layers(learner, self->model, (size_t)outputs, error));
    mlc_stored *stored;
    for (mlc_tensor_walk walk = {0}; mlc_tensor_next(&walk, learner);)
        MLC_TRY(find_match(&stored, self, &walk.found, error));
    MLC_TRY(expect(mlc_graph_outputs(&learner->graph) == outputs, "outputs",
                   "the width of its last layer", error));
    return mlc_graph_allocate(&learner->graph, &learner->arena, error);
}

/* The options fix the loss, or else the targets chose one that the kind allows. */
static mlc_status read_criterion(mlc_criterion *criterion, const loader *self, mlc_error *error) {
    const mlc_loss *fixed = self->model->settings.criterion.loss;
    const char *name, *text;
    MLC_TRY(get_text(&name, self->description, "loss", error));
    const mlc_loss *loss = criterion->loss = mlc_loss_named(name, MLC_FLOAT64);
    if (!loss || (fixed ? loss != fixed : !mlc_targets_may_choose(self->model->kind, loss)))
        return REFUSE(error, "the loss %.80s does not suit its options", name);
    mlc_options options;
    MLC_TRY(get_text(&text, self->state, "loss_options", error));
    MLC_TRY(mlc_options_parse(&options, text, NULL, error));
    MLC_TRY(mlc_options_read(&options, loss->component.options, &criterion->settings, error));
    return mlc_options_finish(&options, error);
}

static mlc_status bind_targets(loader *self, mlc_error *error) {
    mlc_learner *learner = self->learner;
    mlc_reading reading = {.outputs = mlc_graph_outputs(&learner->graph)};
    mlc_classes *classes = &reading.classes;
    MLC_TRY(read_criterion(&reading.criterion, self, error));
    MLC_TRY(get_integers(&classes->labels, &classes->count, self, "classes", error));
    for (size_t i = 1; i < classes->count; i++)
        MLC_TRY(expect(classes->labels[i - 1] < classes->labels[i], "classes", "ascending", error));
    if (reading.criterion.loss->meaning == MLC_CLUSTERS)
        classes->count = 0;
    MLC_TRY(mlc_targets_bind(learner, self->model, reading, error));
    for (size_t i = 0; i < learner->targets.count; i++)
        learner->targets.steps[i].is_learnt = is_learnt(self, &learner->targets.steps[i]);
    return MLC_OK;
}

static mlc_status read_names(loader *self, mlc_error *error) {
    mlc_learner *learner = self->learner;
    MLC_TRY(get_names(&learner->column_names, self, "column_names", "column", error));
    MLC_TRY(get_names(&learner->class_names, self, "class_names", "class", error));
    const size_t labelled = learner->class_names.count, named = learner->column_names.count;
    for (size_t i = 0; labelled && i < learner->classes.count; i++)
        MLC_TRY(expect((uint64_t)learner->classes.labels[i] < labelled, "class_names",
                       "one for each label", error));
    return expect(!named || named == learner->shape.size, "column_names", "one for each column",
                  error);
}

/* Each store is made if the file has it. Its shape is checked when it is copied. */
static mlc_status make_stores(const loader *self, mlc_error *error) {
    const mlc_kind *kind = self->model->kind;
    const mlc_learner *learner = self->learner;
    const size_t coefficients = mlc_graph_outputs(&learner->graph) * (1 + learner->inputs.width);
    const size_t counts[MLC_STORES] = {
        [MLC_STATISTICS] = kind->plan_statistics && count_doubles(self, "statistics/weights")
                               ? kind->plan_statistics(learner).count
                               : 0,
        [MLC_STANDARD_ERRORS] = count_doubles(self, "uncertainty/standard_errors"),
        [MLC_CALIBRATION] = count_doubles(self, "uncertainty/calibration")};
    if (counts[MLC_STANDARD_ERRORS] && counts[MLC_STANDARD_ERRORS] != coefficients)
        return REFUSE(error, "it has %zu standard errors for %zu coefficients",
                      counts[MLC_STANDARD_ERRORS], coefficients);
    for (size_t i = 0; i < MLC_STORES; i++)
        MLC_TRY(mlc_store_make(&self->learner->stores[i], counts[i], error));
    return MLC_OK;
}

static mlc_status read_progress(const loader *self, mlc_error *error) {
    mlc_learner *learner = self->learner;
    for (const mlc_flag *flag = mlc_learner_flags; flag->key; flag++) {
        const json_t *value = json_object_get(self->state, flag->key);
        MLC_TRY(expect(json_is_boolean(value), flag->key, "true or false", error));
        *((bool *)learner + flag->offset) = json_is_true(value);
    }
    MLC_TRY(get_count(&learner->batches, self->state, "batches", error));
    return get_count(&learner->epochs, self->state, "epochs", error);
}

static mlc_status make_stepper(const loader *self, mlc_error *error) {
    mlc_learner *learner = self->learner;
    const char *name;
    MLC_TRY(get_text(&name, self->state, "rule", error));
    const mlc_update update = {.rule =
                                   mlc_component_find(mlc_rules(MLC_FLOAT64), mlc_text_of(name))};
    if (!update.rule)
        return mlc_component_unknown("rule", mlc_text_of(name), mlc_rules(MLC_FLOAT64), NULL,
                                     error);
    MLC_TRY(mlc_stepper_configure(&learner->stepper, &update, learner->graph.trained,
                                  learner->precision, error));
    return get_count(&learner->stepper.steps, self->state, "steps", error);
}

static mlc_status make_gradient(const loader *self, mlc_error *error) {
    const mlc_graph *graph = &self->model->learner->graph;
    mlc_own_loop *loop = &self->model->loop;
    uint64_t rows;
    MLC_TRY(get_count(&rows, self->state, "rows_waiting", error));
    loop->rows_waiting = (size_t)rows;
    loop->gradient = mlc_allocate(graph->trained, mlc_real_size(graph->precision));
    return loop->gradient ? MLC_OK : MLC_OUT_OF_MEMORY(error, "the gradient");
}

/* The model has the options that the learner was built with, and ends with its present ones. */
static mlc_status make_learner(loader *self, const char *options, mlc_error *error) {
    MLC_TRY(plan_learner(self, error));
    MLC_TRY(bind_targets(self, error));
    MLC_TRY(read_names(self, error));
    MLC_TRY(make_stores(self, error));
    MLC_TRY(read_progress(self, error));
    if (json_object_get(self->state, "rule"))
        MLC_TRY(make_stepper(self, error));
    MLC_TRY(mlc_model_take_options(self->model, options, NULL, error));
    mlc_model_adopt(self->model, self->learner);
    self->learner = NULL;
    return json_object_get(self->state, "rows_waiting") ? make_gradient(self, error) : MLC_OK;
}

/* ---- Making the model ---- */

static mlc_status describe_model(loader *self, const char *options, mlc_error *error) {
    const char *type;
    MLC_TRY(get_text(&type, self->description, "kind", error));
    MLC_TRY(mlc_model_new(&self->model, type, options, error));
    const json_t *steps = json_object_get(self->description, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        MLC_TRY(get_text(&type, json_array_get(steps, i), "type", error));
        MLC_TRY(get_text(&options, json_array_get(steps, i), "options", error));
        MLC_TRY(mlc_model_add(self->model, type, options, error));
    }
    return MLC_OK;
}

static mlc_status make_report(const loader *self, mlc_error *error) {
    static const char folder[] = "report/";
    mlc_report *report = &self->model->report;
    const char *stop;
    MLC_TRY(get_text(&stop, self->state, "stop", error));
    while (strcmp(stop, mlc_stop_name(report->stop)) != 0)
        MLC_TRY(expect(report->stop++ < MLC_STOP_DIVERGED, "stop", "a known reason", error));
    for (size_t i = 0; i < self->file.count && report->fact_count < MLC_MAX_FACTS; i++) {
        const char *name = self->file.tensors[i].name;
        if (strncmp(name, folder, strlen(folder)) == 0 &&
            strlen(name) < strlen(folder) + MLC_FACT_KEY_SIZE)
            mlc_report_set(report, name + strlen(folder), 0);
    }
    for (size_t i = 0; i < MLC_HISTORIES; i++) {
        char name[MLC_TENSOR_NAME_SIZE];
        mlc_format(name, sizeof name, "history/%s", mlc_history_names[i]);
        const size_t count = count_doubles(self, name);
        report->histories[i] = (mlc_history){mlc_allocate(count, sizeof(double)), count, count};
        if (!report->histories[i].values)
            return MLC_OUT_OF_MEMORY(error, "the loss history");
    }
    return MLC_OK;
}

/* All that the file says must be true of the model, and all that it holds must have been used. */
static mlc_status check_agreement(const loader *self, mlc_error *error) {
    for (size_t i = 0; i < self->file.count; i++)
        if (!self->file.tensors[i].is_used)
            return REFUSE(error, "the model has no place for tensor %.80s",
                          self->file.tensors[i].name);
    json_t *made = mlc_model_description(self->model), *value;
    mlc_status status = made ? MLC_OK : MLC_OUT_OF_MEMORY(error, "the description");
    const char *key;
    json_object_foreach(self->description, key, value) {
        if (!status && !json_equal(value, json_object_get(made, key)))
            status = REFUSE(error, "its \"%.80s\" does not agree with the rest of it", key);
    }
    json_decref(made);
    return status;
}

static mlc_status make_model(loader *self, mlc_error *error) {
    MLC_TRY(read_metadata(self, error));
    const bool has_weights = json_object_get(self->description, "shape");
    const char *options, *built_with = NULL;
    MLC_TRY(get_text(&options, self->description, "options", error));
    if (has_weights)
        MLC_TRY(get_text(&built_with, self->state, "built_with", error));
    MLC_TRY(describe_model(self, has_weights ? built_with : options, error));
    if (has_weights)
        MLC_TRY(make_learner(self, options, error));
    MLC_TRY(make_report(self, error));
    MLC_TRY(mlc_contents_visit(self->model, true, copy_item, self, error));
    return check_agreement(self, error);
}

/* `status` is that of opening the file. Whatever is wrong with a model is its file's fault. */
static mlc_status load(mlc_model **model, loader *self, mlc_status status, const char *place,
                       mlc_error *error) {
    const mlc_float_mode host = mlc_float_mode_enter();
    if (!status)
        status = make_model(self, error);
    mlc_float_mode_leave(host);
    json_decref(self->description);
    json_decref(self->state);
    mlc_learner_free(self->learner);
    mlc_safetensors_free(&self->file);
    if (!status) {
        *model = self->model;
        return MLC_OK;
    }
    mlc_model_free(self->model);
    status = status == MLC_ERROR_MEMORY ? status : MLC_ERROR_FILE;
    if (error)
        error->status = (int32_t)status;
    return mlc_error_at(status, error, "%.300s", place);
}

mlc_status mlc_model_load(mlc_model **model, const char *path, mlc_error *error) {
    MLC_REQUIRE(model, error);
    *model = NULL;
    MLC_REQUIRE(path, error);
    loader self = {0};
    return load(model, &self, mlc_safetensors_read(&self.file, path, error), path, error);
}

mlc_status mlc_model_load_memory(mlc_model **model, const void *bytes, int64_t size,
                                 mlc_error *error) {
    MLC_REQUIRE(model, error);
    *model = NULL;
    MLC_REQUIRE(bytes, error);
    if (size < 0)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the size is %lld", (long long)size);
    loader self = {0};
    return load(model, &self, mlc_safetensors_parse(&self.file, bytes, (size_t)size, error),
                "the model in memory", error);
}
