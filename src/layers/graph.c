/* Planning a network: shapes, the places of tensors, and their first values. */
#include "layers/graph.h"

#include <math.h>

MLC_DISPATCH(mlc_catalog, mlc_catalog);

const mlc_catalog *mlc_catalog_for(mlc_precision precision) {
    return mlc_catalog_variants[precision][mlc_isa()];
}

static const void *find_in(const mlc_component *const *list, const mlc_component *const *more,
                           const char *name) {
    const mlc_component *found = mlc_component_find(list, mlc_text_of(name));
    return found || !more ? found : mlc_component_find(more, mlc_text_of(name));
}

const mlc_layer_type *mlc_layer_named(const char *name, mlc_precision precision) {
    return find_in(mlc_catalog_for(precision)->layers, mlc_catalog_for(precision)->heads, name);
}

const mlc_loss *mlc_loss_named(const char *name, mlc_precision precision) {
    return find_in(mlc_catalog_for(precision)->losses, mlc_catalog_for(precision)->inner_losses,
                   name);
}

/* Returns the new length of the flat vector, or SIZE_MAX if it overflows. */
static size_t place_tensors(const mlc_graph *graph, mlc_role role, size_t offset) {
    for (mlc_layer *layer = graph->layers; layer < graph->layers + graph->count; layer++)
        for (mlc_tensor *tensor = layer->tensors; tensor < layer->tensors + layer->tensor_count;
             tensor++) {
            if (tensor->role != role)
                continue;
            tensor->offset = offset;
            if (__builtin_add_overflow(offset, tensor->depth * tensor->padded_columns, &offset))
                return SIZE_MAX;
        }
    return offset;
}

mlc_status mlc_graph_plan(mlc_graph *graph, const mlc_layer *described, size_t count,
                          mlc_shape input, size_t targets, mlc_precision precision,
                          mlc_arena *arena, mlc_error *error) {
    const mlc_catalog *catalog = mlc_catalog_for(precision);
    mlc_layer *layers = mlc_take_copy(arena, described, count, sizeof *layers);
    if (!layers)
        return MLC_OUT_OF_MEMORY(error, "the layers");
    *graph = (mlc_graph){.precision = precision, .layers = layers, .count = count};
    layers[0].shape = input;
    for (mlc_layer *layer = layers + 1; layer < layers + count; layer++) {
        layer->type = mlc_layer_named(layer->type->component.name, precision);
        layer->activation = find_in(catalog->activations, NULL, layer->activation->component.name);
        const size_t wanted = layer == mlc_graph_last(graph) ? targets : 0;
        MLC_TRY(mlc_error_at(layer->type->plan(layer, layers, wanted, error), error, "layer %s",
                             layer->name));
        if (layer->activation->needs_whole_rows && layer->shape.size == 1)
            return MLC_FAIL(error, MLC_ERROR_OPTION,
                            "layer %s: %s of a single output is a constant; use sigmoid",
                            layer->name, layer->activation->component.name);
        for (size_t t = 0; t < layer->tensor_count; t++)
            mlc_format(layer->tensor_names[t], MLC_TENSOR_NAME_SIZE, "%s.%s", layer->name,
                       layer->tensors[t].name);
        graph->cost += layer->cost;
        if (layer->type->couples_rows)
            graph->couples_rows = layer->type;
        if (layer->type->is_random)
            graph->is_random = layer->type;
    }
    graph->penalized = place_tensors(graph, MLC_WEIGHTS, 0);
    graph->trained = place_tensors(graph, MLC_OFFSETS, graph->penalized);
    graph->size = place_tensors(graph, MLC_STATE, graph->trained);
    if (!graph->size)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "the network has no layer with weights; add one with mlc_model_add");
    return MLC_OK;
}

mlc_status mlc_graph_allocate(mlc_graph *graph, mlc_arena *arena, mlc_error *error) {
    graph->values = mlc_take(arena, graph->size, mlc_real_size(graph->precision));
    if (!graph->values)
        return MLC_FAIL(error, MLC_ERROR_MEMORY, "out of memory for %.3g weights",
                        (double)graph->size);
    return MLC_OK;
}

/* The half-width of the uniform distribution that keeps the signal's variance, by He et al. (2015),
 * Glorot and Bengio (2010), or LeCun et al. (1998). */
static double spread_of(const mlc_layer *layer, const mlc_tensor *weights, mlc_init init) {
    const double in = (double)weights->rows, out = (double)layer->shape.size;
    if (init == MLC_INIT_AUTO)
        init = layer->activation->rectifies ? MLC_INIT_HE : MLC_INIT_GLOROT;
    return init == MLC_INIT_HE       ? sqrt(6 / in)
           : init == MLC_INIT_GLOROT ? sqrt(6 / (in + out))
           : init == MLC_INIT_LECUN  ? sqrt(3 / in)
                                     : 0;
}

/* Each row draws from a stream of its own, so the values do not depend on the layout. */
static void fill(const mlc_graph *graph, const mlc_tensor *tensor, double spread,
                 mlc_random stream) {
    if (spread == 0 && tensor->initial == 0)
        return;
    for (size_t i = 0; i < tensor->rows; i++) {
        mlc_random random = mlc_random_branch(stream, i);
        for (size_t first = 0; first < tensor->columns; first += tensor->panel) {
            const size_t start = mlc_tensor_place(tensor, i, first);
            for (size_t j = 0; j < mlc_min(tensor->panel, tensor->columns - first); j++)
                mlc_real_set(graph->values, start + j, graph->precision,
                             tensor->initial + spread * (2 * mlc_random_uniform(&random) - 1));
        }
    }
}

void mlc_graph_initialize(const mlc_graph *graph, mlc_init init, uint64_t seed) {
    for (size_t place = 1; place < graph->count; place++) {
        const mlc_layer *layer = &graph->layers[place];
        for (size_t t = 0; t < layer->tensor_count; t++) {
            const mlc_tensor *tensor = &layer->tensors[t];
            fill(graph, tensor, tensor->role == MLC_WEIGHTS ? spread_of(layer, tensor, init) : 0,
                 mlc_random_branch(mlc_random_stream(seed, MLC_FOR_WEIGHTS, place), t));
        }
    }
}

mlc_graph mlc_graph_copy(const mlc_graph *graph, mlc_arena *arena) {
    mlc_graph copy = *graph;
    copy.layers = mlc_take_copy(arena, graph->layers, graph->count, sizeof *graph->layers);
    copy.values = mlc_take_copy(arena, graph->values, graph->size, mlc_real_size(graph->precision));
    return copy;
}
