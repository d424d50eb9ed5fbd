/* Folding shifts and scales into weights. With z = origin + slope x, column by column,
 *
 *     z W + b = x (slope W) + (origin W + b)
 *
 * The right side rounds at the size of x, and the left at that of z. So a scaling goes forward only
 * if its columns' centres lie within a few deviations of zero. One that follows x W + b can always
 * go back, since that sum has been rounded at its own size already. */
#include "layers/fold.h"

#include <string.h>

enum { WEIGHTS, BIAS };

static const double farthest_centre = 4; /* in deviations; or one range */
static const double steepest = 0x1p32;   /* keeps the new weights far from the ends of float32 */

typedef struct {
    size_t all, absorbing; /* the layers that read an output, and those that absorb their input */
} readership;

typedef struct {
    mlc_graph graph;
    readership *readers; /* by place */
    size_t *places;      /* where each layer's output will be found */
    mlc_arena temporary;
} folding;

static bool is_tame(mlc_scaling scaling, size_t width) {
    for (size_t j = 0; j < width; j++) {
        const double slope = fabs(scaling.slope[j]);
        if (!isfinite(scaling.origin[j]) || !(slope <= steepest) ||
            (slope != 0 && slope < 1 / steepest))
            return false;
    }
    return true;
}

/* Multiplies each weight by its row's and its column's factor, of which either list may be NULL. */
static void scale_weights(const mlc_graph *graph, const mlc_tensor *weights, const double *by_row,
                          const double *by_column) {
    for (size_t first = 0; first < weights->columns; first += weights->panel) {
        const mlc_panel panel = mlc_tensor_panel(weights, first);
        const size_t width = mlc_min(panel.width, weights->columns - first);
        for (size_t i = 0; i < weights->rows; i++)
            for (size_t j = 0, place = panel.offset + i * panel.width; j < width; j++, place++)
                mlc_real_set(graph->values, place, graph->precision,
                             mlc_real_get(graph->values, place, graph->precision) *
                                 (by_row ? by_row[i] : by_column[first + j]));
    }
}

static void absorb_inputs(folding *self, mlc_layer *layer, mlc_scaling scaling) {
    const mlc_graph *graph = &self->graph;
    const mlc_tensor *weights = &layer->tensors[WEIGHTS];
    double *sums = mlc_take_doubles(&self->temporary, weights->columns);
    if (!sums)
        return;
    for (size_t first = 0; first < weights->columns; first += weights->panel) {
        const mlc_panel panel = mlc_tensor_panel(weights, first);
        const size_t width = mlc_min(panel.width, weights->columns - first);
        for (size_t i = 0; i < weights->rows; i++)
            for (size_t j = 0, place = panel.offset + i * panel.width; j < width; j++, place++)
                sums[first + j] +=
                    scaling.origin[i] * mlc_real_get(graph->values, place, graph->precision);
    }
    for (size_t j = 0, place = layer->tensors[BIAS].offset; j < weights->columns; j++, place++)
        mlc_real_set(graph->values, place, graph->precision,
                     mlc_real_get(graph->values, place, graph->precision) + sums[j]);
    scale_weights(graph, weights, scaling.slope, NULL);
    layer->tensor_count = BIAS + 1;
}

static void absorb_outputs(const mlc_graph *graph, mlc_layer *layer, mlc_scaling scaling) {
    const mlc_tensor *bias = &layer->tensors[BIAS];
    for (size_t j = 0, place = bias->offset; j < bias->columns; j++, place++)
        mlc_real_set(graph->values, place, graph->precision,
                     scaling.origin[j] +
                         scaling.slope[j] * mlc_real_get(graph->values, place, graph->precision));
    scale_weights(graph, &layer->tensors[WEIGHTS], NULL, scaling.slope);
    layer->tensor_count = BIAS + 1;
}

static bool can_absorb_outputs(const mlc_layer *layer) {
    return layer->type && layer->type->absorbs_outputs && !layer->activation->forward;
}

/* Gives the scaling of an output to all who read it, if they can all take it. */
static bool pass_forward(folding *self, size_t place, mlc_scaling scaling) {
    size_t left = self->readers[place].all;
    if (!left || self->readers[place].absorbing < left)
        return false;
    for (mlc_layer *layer = &self->graph.layers[place + 1]; left; layer++)
        if (layer->inputs[0] == place) {
            absorb_inputs(self, layer, scaling);
            left--;
        }
    return true;
}

/* ---- Layers ---- */

/* Closes the gaps that layers without a type leave, whose readers then read their inputs. */
static void close_ranks(folding *self) {
    mlc_graph *graph = &self->graph;
    size_t count = 1;
    memset(self->readers, 0, graph->count * sizeof *self->readers);
    for (size_t place = 1; place < graph->count; place++) {
        mlc_layer layer = graph->layers[place];
        if (!layer.type) {
            self->places[place] = self->places[layer.inputs[0]];
            graph->cost -= layer.cost;
            continue;
        }
        for (size_t k = 0; k < layer.input_count; k++) {
            layer.inputs[k] = self->places[layer.inputs[k]];
            self->readers[layer.inputs[k]].all++;
            self->readers[layer.inputs[k]].absorbing += layer.type->absorbs_inputs;
        }
        graph->layers[self->places[place] = count++] = layer;
    }
    graph->count = count;
    graph->flattener = self->places[graph->flattener];
}

/* Whether the layer's work has gone to its neighbours. */
static bool fold_layer(folding *self, size_t place) {
    const mlc_layer *layer = &self->graph.layers[place];
    mlc_layer *before = &self->graph.layers[layer->inputs[0]];
    const mlc_scaling scaling = mlc_no_scaling(layer->shape.size, &self->temporary);
    if (self->temporary.failed)
        return false;
    const double farthest =
        layer->type->as_scaling(layer, self->graph.values, scaling.origin, scaling.slope);
    if (!is_tame(scaling, layer->shape.size))
        return false;
    if (can_absorb_outputs(before) && self->readers[layer->inputs[0]].all == 1) {
        absorb_outputs(&self->graph, before, scaling);
        before->activation = layer->activation;
        before->activation_settings = layer->activation_settings;
        return true;
    }
    return !layer->activation->forward && farthest <= farthest_centre &&
           pass_forward(self, place, scaling);
}

/* ---- Transforms ---- */

static bool is_scaler(const mlc_transform *step) {
    return step->type->carry && !step->type->plan;
}

/* The scaling of the scalers that end a pipeline. Returns how many there are, or 0 if they are not
 * fit to fold. What a scaler gives has a deviation, or a range, of 1. */
static size_t last_scalers(mlc_scaling *scaling, const mlc_pipeline *pipeline, mlc_arena *arena) {
    size_t first = pipeline->count;
    while (first && is_scaler(&pipeline->steps[first - 1]))
        first--;
    if (first == pipeline->count || pipeline->positions)
        return 0;
    *scaling = mlc_no_scaling(pipeline->width, arena);
    if (arena->failed)
        return 0;
    for (size_t i = first; i < pipeline->count; i++)
        pipeline->steps[i].type->carry(&pipeline->steps[i], *scaling, *scaling);
    const bool is_by_range = pipeline->steps[pipeline->count - 1].type->is_by_range;
    for (size_t j = 0; j < pipeline->width; j++)
        if (fabs(scaling->origin[j]) > (is_by_range ? 1 : farthest_centre) ||
            scaling->slope[j] == 0)
            return 0;
    return is_tame(*scaling, pipeline->width) ? pipeline->count - first : 0;
}

static void fold_transforms(folding *self, mlc_pipeline *inputs, mlc_pipeline *targets) {
    mlc_scaling scaling;
    const size_t scalers = last_scalers(&scaling, inputs, &self->temporary);
    if (scalers && pass_forward(self, 0, scaling))
        inputs->count -= scalers;

    mlc_layer *last = &self->graph.layers[self->graph.count - 1];
    if (!targets->count || !can_absorb_outputs(last) ||
        last_scalers(&scaling, targets, &self->temporary) < targets->count)
        return;
    for (size_t j = 0; j < targets->width; j++) { /* the inverse */
        scaling.slope[j] = 1 / scaling.slope[j];
        scaling.origin[j] *= -scaling.slope[j];
    }
    absorb_outputs(&self->graph, last, scaling);
    targets->count = 0;
}

/* ---- The whole ---- */

bool mlc_may_fold(const mlc_graph *graph, const mlc_pipeline *inputs) {
    for (size_t place = 1; place < graph->count; place++)
        if (graph->layers[place].type->only_trains || graph->layers[place].type->as_scaling)
            return true;
    return inputs->count && is_scaler(&inputs->steps[inputs->count - 1]) &&
           graph->layers[1].type->absorbs_inputs;
}

/* A layer without a bias gets room for one. */
static mlc_graph copy_with_biases(const mlc_graph *graph, mlc_arena *arena) {
    mlc_graph copy = *graph;
    copy.layers = mlc_take_copy(arena, graph->layers, graph->count, sizeof *graph->layers);
    for (size_t place = 1; copy.layers && place < copy.count; place++) {
        mlc_layer *layer = &copy.layers[place];
        if ((layer->type->absorbs_inputs || layer->type->absorbs_outputs) &&
            layer->tensor_count == BIAS) {
            layer->tensors[BIAS].offset = copy.size;
            copy.size += layer->tensors[BIAS].padded_columns;
        }
    }
    copy.values = mlc_take(arena, copy.size, mlc_real_size(copy.precision));
    if (copy.values)
        memcpy(copy.values, graph->values, mlc_graph_bytes(graph));
    return copy;
}

static void fold(folding *self, mlc_pipeline *inputs, mlc_pipeline *targets) {
    mlc_layer *layers = self->graph.layers;
    /* Without its last layer, a network's loss might take the activation before for its link. */
    for (size_t place = 1; place + 1 < self->graph.count; place++)
        if (layers[place].type->only_trains)
            layers[place].type = NULL;
    close_ranks(self);
    for (size_t place = 1; place < self->graph.count; place++)
        if (layers[place].type && layers[place].type->as_scaling && fold_layer(self, place))
            layers[place].type = NULL;
    close_ranks(self);
    fold_transforms(self, inputs, targets);
}

mlc_graph mlc_fold(const mlc_graph *graph, mlc_pipeline *inputs, mlc_pipeline *targets,
                   mlc_arena *arena) {
    folding self = {.graph = copy_with_biases(graph, arena)};
    self.readers = mlc_take(&self.temporary, graph->count, sizeof *self.readers);
    self.places = mlc_take(&self.temporary, graph->count, sizeof *self.places);
    if (!arena->failed && !self.temporary.failed)
        fold(&self, inputs, targets);
    arena->failed |= self.temporary.failed;
    mlc_arena_free(&self.temporary);
    return self.graph;
}
