/* Follows the order of PyTorch's values through a network. It flattens the output of a convolution
 * channel by channel, and so the layers after that see our columns shuffled. */
#include "layers/pytorch.h"

#include <string.h>

mlc_axis_order mlc_pytorch_order(const mlc_layer *layer) {
    return layer->type->pytorch ? layer->type->pytorch->order : MLC_AS_ITS_INPUT;
}

const mlc_pytorch_tensor *mlc_pytorch_tensor_of(const mlc_layer *layer, size_t t) {
    const mlc_pytorch_module *module = layer->type->pytorch;
    for (size_t i = 0; module && i < MLC_MAX_TENSORS && module->tensors[i].own; i++)
        if (strcmp(module->tensors[i].own, layer->tensors[t].name) == 0)
            return &module->tensors[i];
    return NULL;
}

typedef struct {
    mlc_arrangement *all;
    const mlc_layer *layers;
    mlc_arena *arena;
} survey;

static mlc_axis_order order_of_grid(const survey *self, const mlc_layer *layer) {
    const mlc_axis_order own = mlc_pytorch_order(layer), given = self->all[layer->inputs[0]].order;
    if (layer->grid.rank == MLC_IMAGES)
        return MLC_CHANNELS_FIRST;
    if (own == MLC_CHANNELS_FIRST || own == MLC_CHANNELS_LAST)
        return own;
    for (size_t k = 1; k < layer->input_count; k++)
        if (self->all[layer->inputs[k]].order != given)
            return MLC_EITHER_ORDER;
    return own == MLC_EITHER_ORDER && given != MLC_CHANNELS_FIRST ? own : given;
}

static mlc_status flatten(const survey *self, const mlc_layer *layer, mlc_arrangement *own,
                          mlc_error *error) {
    const mlc_layer *input = &self->layers[layer->inputs[0]];
    const mlc_arrangement *given = &self->all[layer->inputs[0]];
    const mlc_axis_order usual = input->grid.rank ? given->order : MLC_CHANNELS_LAST;
    const mlc_axis_order order = own->order ? own->order : usual;
    const size_t channels = input->shape.extent[input->shape.rank - 1];
    const size_t positions = layer->shape.size / channels;
    own->columns = given->columns;
    if (order == MLC_CHANNELS_FIRST && !input->grid.rank && input->shape.rank == 1)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "%s=channels_first has no effect, as %s gives flat rows", layer->name,
                        input->name);
    if (order == MLC_CHANNELS_LAST || positions == 1 || channels == 1)
        return MLC_OK;
    if (order != MLC_CHANNELS_FIRST)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "PyTorch may have flattened the output of %s in either order; give "
                        "%s=channels_first or %s=channels_last among the modules",
                        input->name, layer->name, layer->name);
    size_t *columns = mlc_take(self->arena, layer->shape.size, sizeof *columns);
    if (!(own->columns = columns))
        return MLC_OUT_OF_MEMORY(error, "the order of the columns");
    for (size_t j = 0; j < layer->shape.size; j++)
        columns[j] = mlc_channels_first(j, positions, channels);
    return MLC_OK;
}

static mlc_status concatenate(const survey *self, const mlc_layer *layer, mlc_arrangement *own,
                              mlc_error *error) {
    size_t *columns = mlc_take(self->arena, layer->shape.size, sizeof *columns);
    if (!(own->columns = columns))
        return MLC_OUT_OF_MEMORY(error, "the order of the columns");
    for (size_t k = 0, first = 0; k < layer->input_count; k++) {
        const size_t width = self->layers[layer->inputs[k]].shape.size;
        for (size_t j = 0; j < width; j++)
            columns[first + j] = first + mlc_their_column(&self->all[layer->inputs[k]], j);
        first += width;
    }
    return MLC_OK;
}

/* A layer that works column by column passes their order on. */
static mlc_status pass_on(const survey *self, const mlc_layer *layer, mlc_arrangement *own,
                          mlc_error *error) {
    own->columns = self->all[layer->inputs[0]].columns;
    for (size_t k = 1; k < layer->input_count; k++)
        for (size_t j = 0; j < layer->shape.size; j++)
            if (mlc_their_column(&self->all[layer->inputs[k]], j) != mlc_their_column(own, j))
                return MLC_FAIL(
                    error, MLC_ERROR_OPTION,
                    "layer %s joins %s and %s, whose columns PyTorch orders differently",
                    layer->name, self->layers[layer->inputs[0]].name,
                    self->layers[layer->inputs[k]].name);
    return MLC_OK;
}

mlc_status mlc_pytorch_arrange(mlc_arrangement *arrangements, const mlc_graph *graph,
                               mlc_arena *arena, mlc_error *error) {
    const survey self = {arrangements, graph->layers, arena};
    arrangements[0].order = MLC_CHANNELS_LAST;
    for (size_t place = 1; place < graph->count; place++) {
        const mlc_layer *layer = &graph->layers[place];
        mlc_arrangement *own = &arrangements[place];
        const bool is_wider = layer->shape.size > graph->layers[layer->inputs[0]].shape.size;
        if (layer->grid.rank)
            own->order = order_of_grid(&self, layer);
        else if (mlc_pytorch_order(layer) == MLC_FLATTENED)
            MLC_TRY(flatten(&self, layer, own, error));
        else if (layer->type->joins && is_wider)
            MLC_TRY(concatenate(&self, layer, own, error));
        else if (!layer->tensor_count || layer->tensors[0].rank == 1)
            MLC_TRY(pass_on(&self, layer, own, error));
    }
    return MLC_OK;
}
