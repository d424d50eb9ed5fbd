/* Plans an engine from the shapes and the number of threads alone, so that results repeat. */
#include "training/engine.h"

/* A block of rows should fit the second-level cache, but a matrix product needs some rows to be
 * efficient; only when rows are enormous does memory come first. */
enum {
    BLOCK_BYTES = 256 << 10,
    MOST_BLOCK_BYTES = 32 << 20,
    LANE_ROWS = 256,
    SHARED_ROWS = 512,
    MOST_ROWS = 4096
};

/* A recurrence's products have only the block's rows, however long those are. So it may take up to
 * this many times the memory, to have this many rows. */
enum { RECURRENT_ROWS = 6 };

/* Otherwise an image or a sequence is itself many rows of a product, and a block need only outweigh
 * the parameters, which it reads and writes, by this factor. */
enum { GRID_TO_PARAMETERS = 16, FEWEST_GRIDS = 4 };

/* Up to this many parameters, summing the lanes' gradients costs less than sharing each layer, if
 * a lane gets FEWEST_LANE_ROWS. All their gradients together stay within MOST_GRADIENT_BYTES. */
enum { SMALL_NETWORK = 65536, FEWEST_LANE_ROWS = 16, MOST_GRADIENT_BYTES = 64 << 20 };

/* A stream's rows are not at hand, so they are presumed to have this many entries. */
enum { STREAMED_ENTRIES = 64 };

/* The entries are a power of two, so that like batches can share an engine. */
mlc_load mlc_load_of(const mlc_rows *rows, size_t batch) {
    const mlc_source *x = &rows->data->x;
    mlc_load load = {batch, 0, rows->data->shape, mlc_rows_longest(rows),
                     rows->stream ? SIZE_MAX : rows->data->targets};
    if (!mlc_source_is_sparse(x))
        return load;
    const size_t mean = rows->stream ? STREAMED_ENTRIES : x->sparse.size / rows->data->rows;
    for (load.entries = 1; load.entries < mlc_min(mean, x->columns);)
        load.entries *= 2;
    return load;
}

/* Sequences are planned for as if they had no more padding than they must. */
static mlc_shape grid_for(const mlc_learner *learner, mlc_load load) {
    const mlc_shape own = learner->outlook.grid;
    if (!own.rank || learner->graph.flattener || !load.shape.rank)
        return own;
    const mlc_shape grid = mlc_learner_grid(learner, load.shape);
    return own.rank == MLC_SEQUENCES && load.longest ? mlc_flat_shape(load.longest) : grid;
}

static bool can_keep_sparse(const mlc_learner *learner) {
    const mlc_graph *graph = &learner->graph;
    for (const mlc_layer *layer = graph->layers; layer < graph->layers + graph->count; layer++)
        for (size_t k = 0; k < layer->input_count; k++)
            if (layer->inputs[k] == 0 && !layer->type->takes_sparse)
                return false;
    return !learner->inputs.count && !learner->is_autoencoder;
}

static mlc_reach reach_for(mlc_duty duty) {
    return duty == MLC_TO_PREDICT ? MLC_NO_GRADIENTS
           : duty == MLC_TO_TRAIN ? MLC_TO_PARAMETERS
                                  : MLC_TO_INPUT;
}

static size_t block_rows(const mlc_graph *graph, mlc_duty duty, bool sparse, size_t efficient) {
    size_t bytes = 0, fewest = 1;
    for (const mlc_layer *layer = graph->layers + sparse; layer < graph->layers + graph->count;
         layer++) {
        if (mlc_merges_next(graph, (size_t)(layer - graph->layers), reach_for(duty)))
            continue;
        const bool is_spared =
            duty == MLC_TO_PREDICT && layer->scratch_width && layer->type->scratch_is_for_backward;
        bytes +=
            (2 * mlc_row_stride(layer->shape.size) * layer->grid.size +
             (is_spared ? 0 : layer->scratch_width) * graph->layers[layer->inputs[0]].grid.size) *
            mlc_real_size(graph->precision);
        if (layer->state_size)
            fewest = RECURRENT_ROWS;
    }
    bytes = mlc_max(bytes, 1);
    if (graph->grid.rank && fewest == 1)
        efficient = mlc_min(
            efficient, mlc_max(GRID_TO_PARAMETERS * mlc_graph_bytes(graph) / bytes, FEWEST_GRIDS));
    return mlc_clamp(MOST_BLOCK_BYTES / bytes,
                     mlc_clamp(fewest * MOST_BLOCK_BYTES / bytes, 1, fewest),
                     mlc_clamp(BLOCK_BYTES / bytes, efficient, MOST_ROWS));
}

/* Whether a training batch has fewer entries than there are columns, or tokens. Going over a whole
 * gradient would then outweigh the rows, so the batch is best taken at once, by one lane. */
static bool is_thin(const mlc_graph *graph, mlc_duty duty, mlc_load load) {
    if (duty == MLC_TO_TRAIN && mlc_table_size(graph))
        return mlc_product(load.batch, graph->grid.size) < mlc_graph_table(graph)->rows;
    return duty == MLC_TO_TRAIN && load.entries &&
           mlc_product(load.batch, load.entries) < graph->layers[0].shape.size;
}

/* A weight that serves a whole grid costs little to sum over the lanes, beside its work. This
 * counts the others, which a row uses once. */
static size_t count_single_uses(const mlc_graph *graph) {
    if (!graph->grid.rank)
        return graph->trained;
    size_t count = 0;
    for (const mlc_layer *layer = graph->layers + 1; layer < graph->layers + graph->count; layer++)
        if (layer->tensor_count && !graph->layers[layer->inputs[0]].grid.rank)
            count += layer->cost;
    return count;
}

static size_t count_lanes(const mlc_graph *graph, mlc_duty duty, mlc_load load, size_t threads) {
    /* Reading a value from memory costs about as much as 32 multiplications. */
    const size_t values = load.entries ? load.entries : graph->layers[0].shape.size;
    const size_t cost = mlc_row_cost(graph, load.entries) + 32 * (values + MLC_PAD);
    const size_t batch = load.batch, lanes = mlc_min(mlc_threads_for(cost, batch, threads), batch);
    const size_t lines = batch / lanes * graph->grid.size;
    if (lines < FEWEST_LANE_ROWS || duty == MLC_TO_SERVE_A_LOOP || is_thin(graph, duty, load))
        return 1;
    if (duty == MLC_TO_PREDICT)
        return lanes;
    const bool affordable =
        lanes * graph->trained * mlc_real_size(graph->precision) <= MOST_GRADIENT_BYTES;
    const bool worthwhile = count_single_uses(graph) <= SMALL_NETWORK || batch > SHARED_ROWS;
    return affordable && worthwhile && !graph->couples_rows ? lanes : 1;
}

static size_t scratch_to_measure(const mlc_engine *engine, const mlc_graph *graph) {
    if (!mlc_learner_spells(engine->learner) || !engine->load.labels)
        return mlc_measure_scratch(mlc_graph_outputs(graph));
    const size_t steps = mlc_graph_last(graph)->grid.size;
    return mlc_catalog_for(graph->precision)
        ->ctc->scratch(steps, mlc_min(engine->load.labels, steps));
}

static void plan_lane(mlc_engine *engine, mlc_lane *lane, mlc_duty duty, size_t threads) {
    const mlc_learner *learner = engine->learner;
    const mlc_graph *graph = &engine->graph;
    const size_t outputs = mlc_graph_outputs(graph), size = mlc_real_size(graph->precision);
    const size_t scratch = mlc_max(
        scratch_to_measure(engine, graph),
        mlc_max(mlc_pipeline_scratch(&learner->inputs), mlc_pipeline_scratch(&learner->targets)));
    const mlc_reach reach = reach_for(duty);
    mlc_arena *arena = &engine->arena;
    lane->runner =
        mlc_runner_plan(graph, engine->block, engine->keeps_sparse ? engine->load.entries : 0,
                        reach, threads, scratch, arena);
    if (duty == MLC_TO_SERVE_A_LOOP)
        return;
    lane->runner.logits = mlc_learner_ends_in_link(learner);
    const size_t lines = mlc_product(engine->block, mlc_graph_last(graph)->grid.size);
    lane->targets = (mlc_block){mlc_take_uncleared(arena, lines, outputs * size), outputs};
    lane->weights = mlc_take(arena, lines, size);
    lane->classes = mlc_take(arena, lines, sizeof *lane->classes);
    if (duty == MLC_TO_TRAIN)
        lane->gradient = mlc_take(arena, graph->trained, size);
    else
        lane->losses = mlc_take(arena, lines, size);
}

static mlc_status plan(mlc_engine *self, mlc_duty duty, mlc_error *error) {
    const mlc_learner *learner = self->learner;
    const mlc_graph *graph = &self->graph;
    const mlc_load load = self->load;
    const size_t threads = self->threads;
    MLC_TRY(mlc_graph_resize(&self->graph, &learner->graph, grid_for(learner, load), &self->arena,
                             error));
    const size_t batch = load.batch;
    const bool sparse = load.entries && can_keep_sparse(learner);
    const mlc_load taken = {batch, .entries = sparse ? load.entries : 0};
    const size_t lanes = count_lanes(graph, duty, taken, threads);
    const bool whole = duty == MLC_TO_SERVE_A_LOOP || (duty == MLC_TO_TRAIN && graph->couples_rows);
    const size_t efficient = lanes > 1 || duty == MLC_TO_PREDICT ? LANE_ROWS : SHARED_ROWS;
    const size_t limit =
        block_rows(graph, duty, sparse, is_thin(graph, duty, taken) ? batch : efficient);
    if (whole && batch > MLC_MAX_WIDTH)
        return MLC_FAIL(error, MLC_ERROR_MEMORY, "a batch of %zu rows is past the limit of %d",
                        batch, MLC_MAX_WIDTH);

    self->keeps_sparse = sparse;
    self->cost = mlc_row_cost(graph, taken.entries);
    /* The lane that gets the shorter sequences gets more of them. */
    const size_t even = mlc_divide_up(batch, lanes), most = load.longest ? even + even / 2 : even;
    self->block = whole ? batch : mlc_min(mlc_min(most, batch), limit);
    self->lane_count = lanes;
    self->lanes = mlc_take(&self->arena, lanes, sizeof *self->lanes);
    /* An update may have to visit every weight, however sparse the rows. */
    const size_t shared = duty == MLC_TO_PREDICT
                              ? self->cost
                              : mlc_max(self->cost, graph->cost + mlc_table_size(graph));
    for (size_t i = 0; self->lanes && i < lanes; i++)
        plan_lane(self, &self->lanes[i], duty,
                  lanes > 1 ? 1 : mlc_threads_for(shared, self->block, threads));
    return self->arena.failed ? MLC_OUT_OF_MEMORY(error, "the layers' buffers") : MLC_OK;
}

mlc_status mlc_engine_new(mlc_engine **engine, const mlc_learner *learner, mlc_duty duty,
                          mlc_load load, size_t threads, mlc_error *error) {
    mlc_engine *self = *engine = mlc_allocate(1, sizeof *self);
    if (!self)
        return MLC_OUT_OF_MEMORY(error, "the layers' buffers");
    *self = (mlc_engine){.learner = (mlc_learner *)learner, .load = load, .threads = threads};
    const mlc_status status = plan(self, duty, error);
    if (status) {
        mlc_engine_free(self);
        *engine = NULL;
    }
    return status;
}

void mlc_engine_free(mlc_engine *engine) {
    if (engine)
        mlc_arena_free(&engine->arena);
    mlc_free(engine);
}
