/* Takes a network's weights from a PyTorch state_dict, whose tensors are named "module.tensor". */
#include "io/safetensors.h"
#include "models/model.h"

#include <math.h>
#include <mlcore/file.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    mlc_safetensors file;
    mlc_model *copy;   /* takes the tensors, so that a failure changes nothing */
    mlc_text *modules; /* for each layer; NULL text until it has one */
    mlc_arena arena;
} importer;

/* A tensor of the top module has no dot, and an empty module. */
static mlc_text module_of(const mlc_stored *tensor) {
    const char *dot = strrchr(tensor->name, '.');
    return (mlc_text){tensor->name, dot ? (size_t)(dot - tensor->name) : 0};
}

/* Marks a module's tensors as used. False if the file has none. */
static bool claim(importer *self, size_t place, mlc_text module) {
    for (size_t i = 0; i < self->file.count; i++)
        if (mlc_text_equal(module_of(&self->file.tensors[i]), module)) {
            self->file.tensors[i].is_used = true;
            self->modules[place] = module;
        }
    return self->modules[place].start;
}

static mlc_status claim_given(importer *self, const mlc_graph *graph, mlc_text pair,
                              mlc_error *error) {
    const mlc_text name = mlc_text_cut(&pair, '=');
    for (size_t place = 1; place < graph->count; place++)
        if (graph->layers[place].tensor_count && mlc_text_is(name, graph->layers[place].name))
            return claim(self, place, pair)
                       ? MLC_OK
                       : MLC_FAIL(error, MLC_ERROR_FILE, "it has no module \"%.*s\", for %.*s",
                                  MLC_SHOW(pair), MLC_SHOW(name));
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

static mlc_status match(importer *self, const mlc_graph *graph, mlc_text given, mlc_error *error) {
    while (given.length) {
        const mlc_text pair = mlc_text_cut(&given, ' ');
        if (pair.length)
            MLC_TRY(claim_given(self, graph, pair, error));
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

/* PyTorch keeps a matrix as [outputs][inputs]. */
static mlc_status take_tensor(importer *self, const mlc_layer *layer, size_t t,
                              const mlc_stored *stored, mlc_error *error) {
    const mlc_tensor *tensor = &layer->tensors[t];
    const mlc_stored wanted = {.rank = tensor->rank, .shape = {tensor->columns, tensor->rows}};
    if (stored->rank != wanted.rank ||
        memcmp(stored->shape, wanted.shape, wanted.rank * sizeof *wanted.shape) != 0)
        return MLC_FAIL(error, MLC_ERROR_FILE, "its shape is %s, but %s needs %s",
                        mlc_stored_shape(stored).text, layer->tensor_names[t],
                        mlc_stored_shape(&wanted).text);
    mlc_array values;
    MLC_TRY(as_floats(&values, stored, &self->arena, error));
    const int64_t rows = (int64_t)tensor->rows, columns = (int64_t)tensor->columns;
    values = (mlc_array){values.data, values.type, 2, {rows, columns}, {1, rows}};
    return mlc_model_set_tensor(self->copy, layer->tensor_names[t], &values, error);
}

static mlc_stored *use(importer *self, mlc_text module, const char *name) {
    for (mlc_stored *one = self->file.tensors; one < self->file.tensors + self->file.count; one++)
        if (mlc_text_equal(module_of(one), module) &&
            strcmp(one->name + module.length + (module.length > 0), name) == 0) {
            one->is_used = true;
            return one;
        }
    return NULL;
}

static mlc_status take_layer(importer *self, const mlc_layer *layer, mlc_text module,
                             mlc_error *error) {
    if (!layer->type->pytorch_names)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "PyTorch has no module like layer %s",
                        layer->name);
    for (size_t t = 0; t < layer->tensor_count; t++) {
        const char *name = layer->type->pytorch_names[t];
        const mlc_stored *stored = use(self, module, name);
        if (!stored)
            return MLC_FAIL(error, MLC_ERROR_FILE, "module \"%.*s\" has no %s, which %s needs",
                            MLC_SHOW(module), name, layer->tensor_names[t]);
        MLC_TRY(mlc_error_at(take_tensor(self, layer, t, stored, error), error, "tensor %.80s",
                             stored->name));
    }
    use(self, module, "num_batches_tracked");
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
    const mlc_graph *graph = &model->learner->graph;
    if (!(self->modules = mlc_take(&self->arena, graph->count, sizeof *self->modules)))
        return MLC_OUT_OF_MEMORY(error, "the modules");
    MLC_TRY(mlc_safetensors_read(&self->file, path, error));
    MLC_TRY(match(self, graph, mlc_text_of(modules ? modules : ""), error));
    MLC_TRY(mlc_model_clone(&self->copy, model, error));
    for (size_t place = 1; place < graph->count; place++)
        if (self->modules[place].start)
            MLC_TRY(take_layer(self, &graph->layers[place], self->modules[place], error));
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
    const mlc_status status = take_all(&self, model, path, modules, error);
    if (!status) {
        mlc_model_adopt(model, self.copy->learner);
        self.copy->learner = NULL;
    }
    mlc_model_free(self.copy);
    mlc_safetensors_free(&self.file);
    mlc_arena_free(&self.arena);
    return mlc_error_at(status, error, "%s", path);
}
