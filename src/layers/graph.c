/* Planning a network: shapes, the places of tensors, and their first values. */
#include "layers/graph.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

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

mlc_outlook mlc_outlook_of(const mlc_layer *layers, size_t count, mlc_shape input) {
    mlc_outlook outlook = {.grid = mlc_no_grid};
    const mlc_layer *reader = NULL;
    for (const mlc_layer *layer = layers + 1; layer < layers + count; layer++) {
        const mlc_sight sees = layer->type->sees;
        if (!sees)
            continue;
        if (sees == MLC_ANY_GRID && !layer->type->needs_grid) /* it flattens */
            break;
        reader = reader ? reader : layer;
        outlook.grid.rank = sees != MLC_ANY_GRID && input.rank == sees
                                ? input.rank
                                : mlc_clamp(input.rank - 1, 1, MLC_IMAGES);
        if (sees != MLC_ANY_GRID)
            break;
    }
    outlook.grid = mlc_first_axes(input, outlook.grid.rank);
    if (reader)
        memcpy(outlook.reader, reader->name, sizeof outlook.reader);
    if (reader == layers + 1 && reader->type->count_tokens)
        outlook.tokens = reader->type->count_tokens(reader);
    return outlook;
}

/* The recurrent layer whose last step is all that reaches `layer` of a sequence, or NULL. */
static const mlc_layer *end_of_sequence(const mlc_layer *layer, const mlc_layer *layers) {
    while (layer > layers && !layer->grid.rank && !layer->state_size)
        layer = &layers[layer->inputs[0]];
    return layer->state_size && !layer->grid.rank ? layer : NULL;
}

static mlc_status check_grids(const mlc_layer *layer, const mlc_layer *layers, mlc_error *error) {
    static const char *const nouns[] = {"flat rows", "sequences", "images", "sequences or images"};
    const mlc_layer *first = &layers[layer->inputs[0]];
    const mlc_sight sees = layer->type->sees;
    const bool is_wrong = sees == MLC_ANY_GRID ? !first->grid.rank && layer->type->needs_grid
                                               : sees != first->grid.rank;
    const mlc_layer *end =
        sees && sees != MLC_IMAGES && is_wrong ? end_of_sequence(first, layers) : NULL;
    if (end)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "it takes %s, but %s gives only its last step; give that layer output=all",
                        nouns[sees], end->name);
    const bool is_flat_x = layer->inputs[0] == 1 && first->grid.rank && layers->shape.rank == 1;
    if (sees && is_wrong)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "it takes %s, but %s gives %s%s", nouns[sees],
                        first->name, nouns[is_flat_x ? 0 : first->grid.rank],
                        layer->inputs[0] > 1 ? ""
                        : sees == MLC_IMAGES ? "; x must be [rows, height, width, channels]"
                                             : "; x must be [rows, steps, features]");
    for (size_t k = 1; k < layer->input_count; k++) {
        const mlc_layer *other = &layers[layer->inputs[k]];
        if (memcmp(&first->grid, &other->grid, sizeof first->grid) != 0)
            return MLC_FAIL(error, MLC_ERROR_OPTION, "%s gives %s, but %s gives %s", first->name,
                            mlc_layer_form(first).text, other->name, mlc_layer_form(other).text);
    }
    return MLC_OK;
}

static mlc_status plan_layer(mlc_graph *graph, mlc_layer *layer, size_t targets, mlc_error *error) {
    MLC_TRY(check_grids(layer, graph->layers, error));
    MLC_TRY(layer->type->plan(layer, graph->layers, targets, error));
    if (mlc_product(layer->grid.size, layer->shape.size) > MLC_MAX_WIDTH)
        return MLC_FAIL(error, MLC_ERROR_MEMORY, "its output, %s, is past the limit of %d values",
                        mlc_layer_form(layer).text, MLC_MAX_WIDTH);
    if (layer->activation->needs_whole_rows && layer->shape.size == 1)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "%s of a single output is a constant; use sigmoid",
                        layer->activation->component.name);
    for (size_t t = 0; t < layer->tensor_count; t++)
        mlc_format(layer->tensor_names[t], MLC_TENSOR_NAME_SIZE, "%s.%s", layer->name,
                   layer->tensors[t].name);
    if (!layer->type->sees)
        layer->cost = mlc_product(layer->cost, layer->grid.size);
    graph->cost += layer->cost;
    graph->sees_grids |= layer->type->sees != MLC_BLIND;
    if (graph->layers[layer->inputs[0]].grid.rank &&
        layer->type == mlc_layer_named("flatten", graph->precision))
        graph->flattener = (size_t)(layer - graph->layers);
    if (layer->type->couples_rows)
        graph->couples_rows = layer->type;
    if (layer->type->is_random)
        graph->is_random = layer->type;
    return MLC_OK;
}

/* `layer` has its inputs, and the grid that its plan starts from. */
static mlc_status append(mlc_graph *graph, mlc_layer layer, size_t targets, mlc_error *error) {
    const mlc_component *const *activations = mlc_catalog_for(graph->precision)->activations;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the catalog has every inserted type */
    layer.type = mlc_layer_named(layer.type->component.name, graph->precision);
    layer.activation = find_in(
        activations, NULL, (layer.activation ? &layer.activation->component : *activations)->name);
    graph->layers[graph->count] = layer;
    return mlc_error_at(plan_layer(graph, &graph->layers[graph->count++], targets, error), error,
                        "layer %s", layer.name);
}

/* Another form of an earlier layer's output, under the same name. */
static mlc_status append_form(mlc_graph *graph, const char *type, size_t input, mlc_shape grid,
                              mlc_error *error) {
    mlc_layer layer = {.type = mlc_layer_named(type, graph->precision),
                       .inputs = {input},
                       .input_count = 1,
                       .grid = grid};
    memcpy(layer.name, graph->layers[input].name, sizeof layer.name);
    return append(graph, layer, 0, error);
}

/* places[i] becomes that of described[i] in the graph. */
static mlc_status append_all(mlc_graph *graph, const mlc_layer *described, size_t count,
                             size_t *places, size_t targets, mlc_error *error) {
    for (size_t i = 1; i < count; i++) {
        mlc_layer layer = described[i];
        for (size_t k = 0; k < layer.input_count; k++)
            layer.inputs[k] = places[layer.inputs[k]];
        const mlc_shape grid = graph->layers[layer.inputs[0]].grid;
        if (layer.type->flattens && grid.rank == MLC_IMAGES) {
            MLC_TRY(append_form(graph, "flatten", layer.inputs[0], grid, error));
            layer.inputs[0] = graph->count - 1;
        }
        layer.grid = graph->layers[layer.inputs[0]].grid;
        places[i] = graph->count;
        MLC_TRY(append(graph, layer, i + 1 == count ? targets : 0, error));
    }
    return MLC_OK;
}

mlc_status mlc_graph_plan(mlc_graph *graph, const mlc_layer *described, size_t count,
                          mlc_shape input, size_t targets, mlc_precision precision,
                          mlc_arena *arena, mlc_error *error) {
    const mlc_shape grid = mlc_outlook_of(described, count, input).grid;
    mlc_layer *layers = mlc_take(arena, grid.rank ? 2 * count : count, sizeof *layers);
    size_t *places = mlc_take(arena, count, sizeof *places);
    if (!layers || !places)
        return MLC_OUT_OF_MEMORY(error, "the layers");
    *graph = (mlc_graph){.precision = precision, .layers = layers, .count = 1, .grid = grid};
    layers[0] = described[0];
    layers[0].shape = input;
    layers[0].grid = mlc_no_grid;
    if (grid.rank)
        MLC_TRY(append_form(graph, "unfold", 0, grid, error));
    places[0] = graph->count - 1;
    MLC_TRY(append_all(graph, described, count, places, targets, error));
    graph->penalized = place_tensors(graph, MLC_WEIGHTS, 0);
    graph->trained = place_tensors(graph, MLC_OFFSETS, graph->penalized);
    graph->size = place_tensors(graph, MLC_STATE, graph->trained);
    if (!graph->size)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "the network has no layer with weights; add one with mlc_model_add");
    return MLC_OK;
}

/* The tensors stay as they were, since folding may have changed them. */
static mlc_status plan_again(mlc_graph *graph, const mlc_layer *old, bool is_last,
                             mlc_error *error) {
    mlc_layer *layer = &graph->layers[graph->count];
    *layer = *old;
    memset(&layer->grid, 0, sizeof *layer - offsetof(mlc_layer, grid));
    layer->grid = graph->count++ == 1 ? graph->grid : graph->layers[layer->inputs[0]].grid;
    MLC_TRY(plan_layer(graph, layer, is_last ? old->shape.size : 0, error));
    memcpy(layer->tensors, old->tensors, sizeof layer->tensors);
    layer->tensor_count = old->tensor_count;
    return MLC_OK;
}

mlc_status mlc_graph_resize(mlc_graph *resized, const mlc_graph *graph, mlc_shape grid,
                            mlc_arena *arena, mlc_error *error) {
    *resized = *graph;
    if (memcmp(&grid, &graph->grid, sizeof grid) == 0)
        return MLC_OK;
    if (!(resized->layers = mlc_take(arena, graph->count, sizeof *resized->layers)))
        return MLC_OUT_OF_MEMORY(error, "the layers");
    resized->layers[0] = graph->layers[0];
    resized->layers[0].shape = mlc_flat_shape(grid.size * graph->layers[1].shape.size);
    resized->grid = grid;
    resized->cost = 0;
    for (resized->count = 1; resized->count < graph->count;) {
        const mlc_layer *old = &graph->layers[resized->count];
        MLC_TRY(mlc_error_at(plan_again(resized, old, old == mlc_graph_last(graph), error), error,
                             "layer %s", old->name));
    }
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
 * Glorot and Bengio (2010), or LeCun et al. (1998). An input reaches a filter's outputs through
 * each of its taps. */
static double spread_of(const mlc_layer *layer, const mlc_tensor *weights, mlc_init init) {
    const size_t taps = mlc_max(weights->outer[0], 1) * mlc_max(weights->outer[1], 1);
    const double in = (double)weights->rows, out = (double)(taps * layer->shape.size);
    if (weights->spread > 0 || weights->role != MLC_WEIGHTS)
        return init == MLC_INIT_ZEROS ? 0 : weights->spread;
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
            fill(graph, tensor, spread_of(layer, tensor, init),
                 mlc_random_branch(mlc_random_stream(seed, MLC_FOR_WEIGHTS, place), t));
        }
        if (layer->type->initialize && init != MLC_INIT_ZEROS)
            layer->type->initialize(layer, graph->values);
    }
}

mlc_status mlc_graph_check_length(const mlc_graph *graph, size_t steps, size_t *room,
                                  mlc_error *error) {
    for (size_t place = 1; place < graph->count; place++) {
        const mlc_layer *layer = &graph->layers[place];
        const size_t given = place == 1 ? steps : room[layer->inputs[0]];
        const bool is_shortened = layer->grid.rank == MLC_SEQUENCES && layer->type->length;
        if (!(room[place] = is_shortened ? layer->type->length(layer, given) : given))
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "layer %s is left with %zu steps, which are too few", layer->name,
                            given);
        for (size_t k = 1; layer->grid.rank && k < layer->input_count; k++)
            if (room[layer->inputs[k]] != given)
                return MLC_FAIL(error, MLC_ERROR_DATA, "layer %s would join %zu steps with %zu",
                                layer->name, given, room[layer->inputs[k]]);
    }
    return MLC_OK;
}

/* Each layer's first input is the one before it. */
size_t mlc_graph_length(const mlc_graph *graph, size_t steps) {
    for (size_t place = 1; steps && place < graph->count; place++) {
        const mlc_layer *layer = &graph->layers[place];
        if (layer->grid.rank == MLC_SEQUENCES && layer->type->length)
            steps = layer->type->length(layer, steps);
    }
    return steps;
}

mlc_graph mlc_graph_copy(const mlc_graph *graph, mlc_arena *arena) {
    mlc_graph copy = *graph;
    copy.layers = mlc_take_copy(arena, graph->layers, graph->count, sizeof *graph->layers);
    copy.values = mlc_take_copy(arena, graph->values, graph->size, mlc_real_size(graph->precision));
    return copy;
}
