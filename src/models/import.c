/* Takes a network's weights from a PyTorch state_dict, whose tensors are named "module.tensor". */
#include "io/safetensors.h"
#include "layers/pytorch.h"
#include "models/model.h"
#include "models/tensors.h"

#include <math.h>
#include <mlcore/file.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    mlc_safetensors file;
    const mlc_graph *graph;
    mlc_model *copy;               /* takes the tensors, so that a failure changes nothing */
    mlc_text *modules;             /* for each layer; NULL text until it has one */
    mlc_arrangement *arrangements; /* for each layer */
    mlc_arena arena;
} importer;

/* A tensor of the top module has no dot, and an empty module. */
static mlc_text module_of(const mlc_stored *tensor) {
    const char *dot = strrchr(tensor->name, '.');
    return (mlc_text){tensor->name, dot ? (size_t)(dot - tensor->name) : 0};
}

typedef struct {
    char text[MLC_NAME_SIZE];
} tensor_name;

/* The name that a tensor has for the layer at `place`. Layers that share a module are its levels.
 */
static tensor_name name_for(const importer *self, size_t place, const char *pattern) {
    mlc_text rest = mlc_text_of(pattern);
    const mlc_text start = mlc_text_cut(&rest, '#');
    size_t level = 0;
    for (size_t below = 1; below < place; below++)
        level += self->modules[below].start &&
                 mlc_text_equal(self->modules[below], self->modules[place]);
    tensor_name name;
    mlc_format(name.text, sizeof name.text, "%.*s", MLC_SHOW(start));
    if (strchr(pattern, '#'))
        mlc_append(name.text, sizeof name.text, "%zu%.*s", level, MLC_SHOW(rest));
    return name;
}

static mlc_stored *find(const importer *self, size_t place, const char *pattern) {
    const mlc_text module = self->modules[place];
    const tensor_name name = name_for(self, place, pattern);
    for (mlc_stored *one = self->file.tensors; one < self->file.tensors + self->file.count; one++)
        if (mlc_text_equal(module_of(one), module) &&
            strcmp(one->name + module.length + (module.length > 0), name.text) == 0)
            return one;
    return NULL;
}

/* ---- Giving each layer a module ---- */

/* Hands a module's further levels to the next layers with weights. */
static void share_levels(importer *self, size_t place) {
    const mlc_layer *layers = self->graph->layers;
    const mlc_layer_type *type = layers[place].type;
    const char *pattern = type->pytorch ? type->pytorch->tensors[0].theirs[0] : "";
    for (size_t next = place + 1; strchr(pattern, '#') && next < self->graph->count; next++) {
        if (!layers[next].tensor_count)
            continue;
        if (layers[next].type != type || self->modules[next].start)
            return;
        self->modules[next] = self->modules[place];
        if (!find(self, next, pattern)) {
            self->modules[next] = (mlc_text){0};
            return;
        }
    }
}

/* Marks a module's tensors as used. False if the file has none. */
static bool claim(importer *self, size_t place, mlc_text module) {
    bool is_there = false;
    for (size_t i = 0; i < self->file.count; i++)
        if (mlc_text_equal(module_of(&self->file.tensors[i]), module))
            is_there = self->file.tensors[i].is_used = true;
    if (is_there) {
        self->modules[place] = module;
        share_levels(self, place);
    }
    return is_there;
}

static mlc_status give_order(mlc_arrangement *arrangement, mlc_text name, mlc_text order,
                             mlc_error *error) {
    const bool is_first = mlc_text_is(order, "channels_first");
    arrangement->order = is_first ? MLC_CHANNELS_FIRST : MLC_CHANNELS_LAST;
    if (!is_first && !mlc_text_is(order, "channels_last"))
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "%.*s=%.*s: expected channels_first or channels_last", MLC_SHOW(name),
                        MLC_SHOW(order));
    return MLC_OK;
}

static mlc_status claim_given(importer *self, mlc_text pair, mlc_error *error) {
    const mlc_text name = mlc_text_cut(&pair, '=');
    for (size_t place = 1; place < self->graph->count; place++) {
        const mlc_layer *layer = &self->graph->layers[place];
        if (!mlc_text_is(name, layer->name))
            continue;
        if (layer->tensor_count)
            return claim(self, place, pair)
                       ? MLC_OK
                       : MLC_FAIL(error, MLC_ERROR_FILE, "it has no module \"%.*s\", for %.*s",
                                  MLC_SHOW(pair), MLC_SHOW(name));
        if (mlc_pytorch_order(layer) == MLC_FLATTENED)
            return give_order(&self->arrangements[place], name, pair, error);
    }
    return MLC_FAIL(error, MLC_ERROR_OPTION, "the network has no layer \"%.*s\" with weights",
                    MLC_SHOW(name));
}

/* What comes before the module's numbers: "net." in "net.2.0", and "fc" in "fc1". */
static mlc_text stem_of(mlc_text module) {
    while (module.length && strchr("0123456789.", module.start[module.length - 1]))
        module.length--;
    return module;
}

static mlc_status unknown_order(mlc_text a, mlc_text b, const mlc_layer *layer, mlc_error *error) {
    return MLC_FAIL(error, MLC_ERROR_FILE,
                    "the order of modules such as \"%.*s\" and \"%.*s\" is unknown; name the one "
                    "for layer %s, as in %s=%.*s",
                    MLC_SHOW(a), MLC_SHOW(b), layer->name, layer->name, MLC_SHOW(a));
}

/* A safetensors file does not keep the order of the modules, so only numbers can give it. They must
 * rise with the layers: modules dense0 and dense1 would otherwise go to dense2 and dense1. */
static mlc_status claim_next(importer *self, const mlc_layer *layer, size_t place,
                             mlc_error *error) {
    const mlc_stored *const first = self->file.tensors, *const end = first + self->file.count;
    const mlc_stored *next = NULL;
    for (const mlc_stored *one = first; one < end; one++)
        if (!one->is_used && (!next || strverscmp(one->name, next->name) < 0))
            next = one;
    if (!next)
        return MLC_FAIL(error, MLC_ERROR_FILE, "it has no module left for layer %s", layer->name);
    const mlc_text module = module_of(next);
    size_t last = place - 1;
    while (last && !self->modules[last].start)
        last--;
    for (const mlc_stored *one = first; one < end; one++) {
        const bool is_akin = mlc_text_equal(stem_of(module_of(one)), stem_of(module));
        const bool was_last = last && mlc_text_equal(module_of(one), self->modules[last]);
        if (one->is_used ? was_last && is_akin && strverscmp(one->name, next->name) > 0 : !is_akin)
            return unknown_order(module, module_of(one), layer, error);
    }
    claim(self, place, module);
    return MLC_OK;
}

static mlc_status match(importer *self, mlc_text given, mlc_error *error) {
    const mlc_graph *graph = self->graph;
    while (given.length) {
        const mlc_text pair = mlc_text_cut(&given, ' ');
        if (pair.length)
            MLC_TRY(claim_given(self, pair, error));
    }
    for (size_t place = 1; place < graph->count; place++)
        if (graph->layers[place].tensor_count && !self->modules[place].start)
            claim(self, place, mlc_text_of(graph->layers[place].name));
    for (size_t place = 1; place < graph->count; place++)
        if (graph->layers[place].tensor_count && !self->modules[place].start)
            MLC_TRY(claim_next(self, &graph->layers[place], place, error));
    for (size_t i = 0; i < self->file.count; i++)
        self->file.tensors[i].is_used = false;
    return MLC_OK;
}

/* ---- Taking the tensors ---- */

/* Has a sign, `exponent_bits`, and a fraction in the rest of its 16. */
static float widen(uint16_t bits, int exponent_bits) {
    const int fraction_bits = 15 - exponent_bits, top = (1 << exponent_bits) - 1;
    const int exponent = (bits >> fraction_bits) & top;
    const int digits = (bits & ((1 << fraction_bits) - 1)) + (exponent ? 1 << fraction_bits : 0);
    const double size =
        exponent == top ? INFINITY : ldexp(digits, exponent + !exponent - top / 2 - fraction_bits);
    return (float)(bits >> 15 ? -size : size);
}

static mlc_status as_floats(mlc_array *values, const mlc_stored *stored, mlc_arena *arena,
                            mlc_error *error) {
    const bool is_f64 = strcmp(stored->type, "F64") == 0, is_f16 = strcmp(stored->type, "F16") == 0;
    *values = (mlc_array){.data = stored->data, .type = is_f64 ? MLC_F64 : MLC_F32};
    if (is_f64 || strcmp(stored->type, "F32") == 0)
        return MLC_OK;
    if (!is_f16 && strcmp(stored->type, "BF16") != 0)
        return MLC_FAIL(error, MLC_ERROR_FILE, "it is of type %s; expected F16, BF16, F32 or F64",
                        stored->type);
    float *wide = values->data = mlc_take(arena, stored->count, sizeof *wide);
    if (!wide)
        return MLC_OUT_OF_MEMORY(error, "the weights");
    for (size_t i = 0; i < stored->count; i++)
        wide[i] = widen(((const uint16_t *)stored->data)[i], is_f16 ? 5 : 8);
    return MLC_OK;
}

/* PyTorch has the outputs first, then the inputs, and then any window. */
static mlc_stored form_of(const mlc_tensor *tensor, bool is_a_table) {
    mlc_stored form = {.rank = tensor->rank};
    mlc_tensor_extents(tensor, form.shape);
    if (is_a_table || form.rank == 1)
        return form;
    const size_t inputs = form.shape[form.rank - 2];
    memmove(form.shape + 2, form.shape, (form.rank - 2) * sizeof *form.shape);
    form.shape[0] = tensor->columns, form.shape[1] = inputs;
    return form;
}

/* Adds a stored tensor to sums[rows][columns]. */
static mlc_status add_stored(double *sums, importer *self, size_t place, size_t t,
                             const mlc_stored *stored, mlc_error *error) {
    const mlc_layer *layer = &self->graph->layers[place];
    const mlc_tensor *tensor = &layer->tensors[t];
    const bool is_a_table = mlc_pytorch_tensor_of(layer, t)->is_a_table;
    const mlc_stored wanted = form_of(tensor, is_a_table);
    if (stored->rank != wanted.rank ||
        memcmp(stored->shape, wanted.shape, wanted.rank * sizeof *wanted.shape) != 0)
        return MLC_FAIL(error, MLC_ERROR_FILE, "its shape is %s, but %s needs %s",
                        mlc_stored_shape(stored).text, layer->tensor_names[t],
                        mlc_stored_shape(&wanted).text);
    mlc_array values;
    MLC_TRY(as_floats(&values, stored, &self->arena, error));
    const mlc_arrangement *inputs = &self->arrangements[layer->inputs[0]];
    const size_t rows = tensor->rows, columns = tensor->columns;
    const size_t channels = tensor->rank > 2 ? wanted.shape[1] : rows;
    for (size_t i = 0; i < rows; i++) {
        const size_t row = tensor->rank == 2 ? mlc_their_column(inputs, i)
                                             : mlc_channels_first(i, rows / channels, channels);
        for (size_t j = 0; j < columns; j++) {
            const size_t column = mlc_their_column(&self->arrangements[place], j);
            const size_t at = is_a_table ? i * columns + j : column * rows + row;
            sums[i * columns + j] += mlc_element(values.data, (mlc_type)values.type, (ptrdiff_t)at);
        }
    }
    return MLC_OK;
}

static mlc_status take_tensor(double *sums, importer *self, size_t place, size_t t,
                              mlc_error *error) {
    const mlc_layer *layer = &self->graph->layers[place];
    const mlc_pytorch_tensor *source = mlc_pytorch_tensor_of(layer, t);
    if (!source)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "PyTorch has no module like layer %s",
                        layer->name);
    const mlc_stored *stored = NULL;
    for (size_t k = 0; k < 2 && source->theirs[k]; k++) {
        mlc_stored *part = find(self, place, source->theirs[k]);
        if (!part && !stored && source->is_optional)
            break;
        if (!part)
            return MLC_FAIL(error, MLC_ERROR_FILE, "module \"%.*s\" has no %s, which %s needs",
                            MLC_SHOW(self->modules[place]),
                            name_for(self, place, source->theirs[k]).text, layer->tensor_names[t]);
        part->is_used = true;
        stored = part;
        MLC_TRY(mlc_error_at(add_stored(sums, self, place, t, stored, error), error, "tensor %.80s",
                             stored->name));
    }
    for (size_t j = 0; !stored && j < layer->tensors[t].columns; j++)
        sums[j] = layer->tensors[t].initial;
    mlc_array values =
        mlc_tensor_form(&(mlc_named_tensor){.layout = layer->tensors[t], .precision = MLC_FLOAT64});
    values.data = sums;
    return mlc_error_at(mlc_model_set_tensor(self->copy, layer->tensor_names[t], &values, error),
                        error, "tensor %.80s", stored ? stored->name : source->own);
}

static mlc_status take_layer(importer *self, size_t place, mlc_error *error) {
    const mlc_layer *layer = &self->graph->layers[place];
    for (size_t t = 0; t < layer->tensor_count; t++) {
        double *sums =
            mlc_allocate(layer->tensors[t].rows * layer->tensors[t].columns, sizeof *sums);
        const mlc_status status = sums ? take_tensor(sums, self, place, t, error)
                                       : MLC_OUT_OF_MEMORY(error, "the weights");
        mlc_free(sums);
        MLC_TRY(status);
    }
    mlc_stored *counter = find(self, place, "num_batches_tracked");
    if (counter)
        counter->is_used = true;
    return MLC_OK;
}

/* Rows may have taught the model to rescale its outputs, which PyTorch's network does not. */
static mlc_status forget_targets(mlc_model *model, mlc_error *error) {
    const mlc_pipeline *targets = &model->learner->targets;
    for (size_t t = 0; targets->count && t < targets->steps->type->statistic_count; t++) {
        double initial = targets->steps->type->statistics[t].initial;
        const mlc_array repeated = {&initial, MLC_F64, 2, {1, (int64_t)targets->columns}, {0, 0}};
        MLC_TRY(mlc_model_set_tensor(model, targets->steps->tensors[t].name, &repeated, error));
    }
    return MLC_OK;
}

static mlc_status take_all(importer *self, const mlc_model *model, const char *path,
                           const char *modules, mlc_error *error) {
    const mlc_graph *graph = self->graph = &model->learner->graph;
    self->modules = mlc_take(&self->arena, graph->count, sizeof *self->modules);
    self->arrangements = mlc_take(&self->arena, graph->count, sizeof *self->arrangements);
    if (!self->modules || !self->arrangements)
        return MLC_OUT_OF_MEMORY(error, "the modules");
    MLC_TRY(mlc_safetensors_read(&self->file, path, error));
    MLC_TRY(match(self, mlc_text_of(modules ? modules : ""), error));
    MLC_TRY(mlc_pytorch_arrange(self->arrangements, graph, &self->arena, error));
    MLC_TRY(mlc_model_clone(&self->copy, model, error));
    for (size_t place = 1; place < graph->count; place++)
        if (self->modules[place].start)
            MLC_TRY(take_layer(self, place, error));
    for (const mlc_stored *one = self->file.tensors; one < self->file.tensors + self->file.count;
         one++)
        if (!one->is_used)
            return MLC_FAIL(error, MLC_ERROR_FILE,
                            "tensor %.80s, of shape %s, has no place in the network", one->name,
                            mlc_stored_shape(one).text);
    return forget_targets(self->copy, error);
}

mlc_status mlc_model_import_pytorch(mlc_model *model, const char *path, const char *modules,
                                    mlc_error *error) {
    MLC_TRY(mlc_model_check_changeable(model, error));
    MLC_TRY(mlc_model_check_built(model, error));
    MLC_REQUIRE(path, error);
    importer self = {0};
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = take_all(&self, model, path, modules, error);
    mlc_float_mode_leave(host);
    if (!status) {
        mlc_model_adopt(model, self.copy->learner);
        self.copy->learner = NULL;
    }
    mlc_model_free(self.copy);
    mlc_safetensors_free(&self.file);
    mlc_arena_free(&self.arena);
    return mlc_error_at(status, error, "%s", path);
}
