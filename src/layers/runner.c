/* Runs a graph layer by layer, sharing each large layer among threads. */
#include "layers/runner.h"

#include "base/pool.h"

#include <string.h>

/* The multiplications that repay a fork and a join. Reading the weights costs about as much as
 * multiplying them by READING_ROWS more rows. */
enum { PART_COST = 400000, READING_ROWS = 8 };

/* A processor's prefetcher runs on past the end of what a loop reads, and where threads own columns
 * of the same rows it keeps taking the neighbour's cache lines. So shared rows lie GAP_BYTES apart,
 * and light passes over a thread's columns go down STRIP of them at a time. */
enum { GAP_BYTES = 2176, STRIP = 64 };

/* What finding a sparse entry's weights costs, and using each of them, in multiplications. */
enum { ENTRY_COST = 32, SCATTERED_COST = 8 };

/* Only the first layer can take sparse rows. */
static size_t cost_of(const mlc_graph *graph, size_t place, size_t entries) {
    const size_t cost = graph->layers[place].cost;
    if (place > 1 || !entries)
        return cost;
    return entries * (ENTRY_COST + SCATTERED_COST * (cost / graph->layers[0].shape.size));
}

size_t mlc_row_cost(const mlc_graph *graph, size_t entries) {
    return graph->cost - graph->layers[1].cost + cost_of(graph, 1, entries);
}

size_t mlc_threads_for(size_t cost, size_t rows, size_t threads) {
    if (threads == 1)
        return 1;
    return mlc_clamp(mlc_product(cost, rows + READING_ROWS) / PART_COST, 1, threads);
}

mlc_range mlc_cut_ragged(size_t rows, size_t (*length)(const void *context, size_t row),
                         const void *context, size_t part, size_t parts) {
    if (parts == 1)
        return (mlc_range){0, rows};
    size_t left = 0;
    for (size_t row = 0; row < rows; row++)
        left += length(context, row);
    mlc_range range = {0};
    for (size_t pieces = parts; pieces && pieces >= parts - part; pieces--) {
        const size_t later = pieces - 1, due = left / pieces;
        size_t taken = 0;
        range.begin = range.end;
        do
            taken += length(context, range.end++);
        while (range.end + later < rows && taken + length(context, range.end) / 2 <= due);
        left -= taken;
    }
    return range;
}

size_t mlc_row_stride(size_t width) {
    const size_t padded = mlc_round_up(width, MLC_PAD);
    return padded % 128 ? padded : padded + MLC_PAD;
}

static mlc_block take_block(mlc_arena *arena, size_t rows, size_t width, size_t threads,
                            mlc_precision precision) {
    const size_t size = mlc_real_size(precision);
    const size_t stride =
        mlc_row_stride(threads > 1 && width > STRIP ? width + GAP_BYTES / size : width);
    return (mlc_block){mlc_take(arena, rows, stride * size), stride};
}

static bool has_own_starts(const mlc_layer *layer, const mlc_layer *layers) {
    return layer->grid.rank && (layer->type->sees || !layers[layer->inputs[0]].grid.rank);
}

bool mlc_merges_next(const mlc_graph *graph, size_t place, mlc_reach reach) {
    const mlc_layer *layer = &graph->layers[place], *last = mlc_graph_last(graph);
    if (reach == MLC_TO_INPUT || !place || !layer->type->merges || layer == last)
        return false;
    for (const mlc_layer *later = layer + 2; later <= last; later++)
        for (size_t k = 0; k < later->input_count; k++)
            if (later->inputs[k] == place)
                return false;
    return layer[1].inputs[0] == place && layer->type->merges(layer, layer + 1);
}

/* Whether the layer before does this one's work. */
static bool is_relieved(const mlc_node *nodes, size_t place) {
    return place && nodes[place - 1].is_merged;
}

static void plan_node(mlc_node *nodes, const mlc_graph *graph, size_t place, size_t capacity,
                      size_t entries, mlc_reach reach, size_t threads, mlc_arena *arena) {
    const mlc_layer *layer = &graph->layers[place];
    const mlc_precision precision = graph->precision;
    const bool is_merged = mlc_merges_next(graph, place, reach);
    const size_t lines = mlc_product(capacity, layer[is_merged].grid.size);
    const size_t width = layer->shape.size;
    const size_t sharing = place && !layer->grid.rank ? threads : 1; /* others are cut by rows */
    mlc_node *node = &nodes[place];
    bool wanted = reach == MLC_TO_INPUT ||
                  (reach == MLC_TO_PARAMETERS && layer->tensor_count && !layer->tensors->is_frozen);
    for (size_t k = 0; k < layer->input_count; k++)
        wanted = wanted || nodes[layer->inputs[k]].gradient.data;
    if (layer->is_tight)
        node->value = (mlc_block){mlc_take(arena, lines, width * mlc_real_size(precision)), width};
    else if (place || !entries)
        node->value = take_block(arena, lines, width, sharing, precision);
    if (wanted)
        node->gradient = take_block(arena, lines, width, sharing, precision);
    if (layer->scratch_width && (wanted || !layer->type->scratch_is_for_backward))
        node->scratch =
            take_block(arena, mlc_product(capacity, graph->layers[layer->inputs[0]].grid.size),
                       layer->scratch_width, 1, precision);
    node->is_merged = is_merged;
    if (is_merged && wanted)
        node->scratch = take_block(arena, lines, width, 1, precision);
    if (layer->memo_size) /* a layer keeps no copy of a sparse row */
        node->memo = mlc_take(arena, place == 1 && entries ? MLC_PAD : layer->memo_size,
                              mlc_real_size(precision));
    if (layer->grid.rank)
        node->starts = has_own_starts(layer, graph->layers)
                           ? mlc_take(arena, capacity + 1, sizeof *node->starts)
                           : nodes[layer->inputs[0]].starts;
}

mlc_runner mlc_runner_plan(const mlc_graph *graph, size_t capacity, size_t entries, mlc_reach reach,
                           size_t threads, size_t scratch_bytes, mlc_arena *arena) {
    mlc_node *nodes = mlc_take(arena, graph->count, sizeof *nodes);
    for (size_t place = 0; nodes && place < graph->count; place++) {
        if (is_relieved(nodes, place)) {
            nodes[place] = nodes[place - 1];
            nodes[place].is_merged = false;
            continue;
        }
        plan_node(nodes, graph, place, capacity, entries, reach, threads, arena);
        scratch_bytes = mlc_max(scratch_bytes, graph->layers[place].work_bytes);
        if (reach)
            scratch_bytes = mlc_max(scratch_bytes, graph->layers[place].backward_bytes);
    }
    scratch_bytes =
        mlc_round_up(mlc_max(scratch_bytes, reach ? MLC_SCRATCH_BYTES : 0), MLC_CACHE_LINE);
    return (mlc_runner){
        .pass = {.layers = graph->layers, .nodes = nodes, .values = graph->values},
        .graph = graph,
        .input = nodes ? nodes[0].value : (mlc_block){0},
        .lengths =
            mlc_take(arena, graph->grid.rank == MLC_SEQUENCES ? capacity : 0, sizeof(size_t)),
        .entries = entries,
        .threads = threads,
        .scratch = mlc_take(arena, threads, scratch_bytes),
        .scratch_bytes = scratch_bytes,
    };
}

void mlc_runner_take_lengths(mlc_runner *runner, const mlc_source *x, size_t channels,
                             mlc_picks picks) {
    const mlc_shape *grid = &runner->graph->grid;
    const bool differ =
        grid->rank == MLC_SEQUENCES && (x->lengths.data || x->columns != grid->size * channels);
    runner->pass.lengths = differ ? runner->lengths : NULL;
    for (size_t i = 0; differ && i < picks.count; i++)
        runner->lengths[i] = mlc_source_size(x, mlc_pick(picks, i)) / channels;
}

/* One layer's turn. */
typedef struct {
    const mlc_runner *runner;
    const mlc_layer *layer;
    const mlc_pass *pass;             /* as the layer sees it */
    const mlc_activation *activation; /* NULL if there is none to apply */
    const mlc_sink *sink;
    size_t lines, parts;
} turn;

static const mlc_activation *activation_of(const mlc_runner *runner, const mlc_layer *layer) {
    const bool skipped =
        !layer->activation->forward || (runner->logits && layer == mlc_graph_last(runner->graph));
    return skipped ? NULL : layer->activation;
}

static size_t count_lines(const mlc_runner *runner, size_t place) {
    return mlc_lines_of(&runner->pass.nodes[place], (mlc_range){0, runner->pass.rows}).end;
}

/* `by_lines` is room for the pass of a blind layer on a grid. */
static turn turn_of(const mlc_runner *runner, size_t place, const mlc_sink *sink,
                    mlc_pass *by_lines) {
    const mlc_layer *layer = &runner->graph->layers[place];
    turn job = {runner,
                layer,
                &runner->pass,
                activation_of(runner, layer),
                sink,
                count_lines(runner, place),
                mlc_threads_for(cost_of(runner->graph, place, runner->entries), runner->pass.rows,
                                runner->threads)};
    if (layer->type->sees) {
        job.parts = mlc_min(job.parts, runner->pass.rows);
    } else if (layer->grid.rank) {
        *by_lines = runner->pass;
        by_lines->rows = job.lines;
        by_lines->is_one_row = runner->pass.rows == 1 && !runner->pass.training;
        job.pass = by_lines;
    }
    return job;
}

static mlc_share share_of(const turn *job, size_t part, size_t parts) {
    return (mlc_share){part, parts, job->runner->scratch + part * job->runner->scratch_bytes};
}

static bool is_empty(mlc_region region) {
    return region.rows.begin == region.rows.end || region.columns.begin == region.columns.end;
}

static mlc_block within(mlc_block block, mlc_region region, mlc_precision precision) {
    block = mlc_block_from(block, region.rows.begin, precision);
    return (mlc_block){(char *)block.data + region.columns.begin * mlc_real_size(precision),
                       block.stride};
}

/* Applies the activation to a region: forward, or in a backward pass to the gradient. */
static void activate(const turn *job, mlc_region region) {
    const mlc_precision precision = job->runner->graph->precision;
    const mlc_node *node = mlc_node_of(job->layer, &job->runner->pass);
    const size_t rows = region.rows.end - region.rows.begin;
    const size_t columns = region.columns.end - region.columns.begin;
    const mlc_block value = within(node->value, region, precision);
    if (job->sink)
        job->activation->backward(&job->layer->activation_settings, value,
                                  within(node->gradient, region, precision), rows, columns);
    else
        job->activation->forward(&job->layer->activation_settings, value, rows, columns);
}

static void activate_rows(void *context, size_t part, size_t parts) {
    const turn *job = context;
    activate(job, (mlc_region){mlc_cut(job->lines, 1, part, parts), {0, job->layer->shape.size}});
}

/* Zeroes the gradient of a region, and the padding beside it. */
static void clear(const turn *job, mlc_region region) {
    const mlc_precision precision = job->runner->graph->precision;
    const mlc_block block =
        within(mlc_node_of(job->layer, &job->runner->pass)->gradient, region, precision);
    const size_t size = mlc_real_size(precision), rows = region.rows.end - region.rows.begin;
    const size_t columns = mlc_round_up(region.columns.end, MLC_PAD) - region.columns.begin;
    if (columns == block.stride)
        memset(block.data, 0, rows * columns * size);
    for (size_t i = 0; columns < block.stride && i < rows; i++)
        memset(mlc_block_from(block, i, precision).data, 0, columns * size);
}

static void in_strips(void (*pass)(const turn *, mlc_region), const turn *job, mlc_region region) {
    const size_t end = region.columns.end, width = end - region.columns.begin;
    const size_t step = width < job->layer->shape.size ? STRIP : width;
    for (size_t j = region.columns.begin; j < end; j += step)
        pass(job, (mlc_region){region.rows, {j, mlc_min(j + step, end)}});
}

static size_t length_in(const void *lengths, size_t row) {
    return ((const size_t *)lengths)[row];
}

static mlc_range rows_of(const turn *job, mlc_share share) {
    if (job->pass->lengths)
        return mlc_cut_ragged(job->pass->rows, length_in, job->pass->lengths, share.index,
                              share.count);
    return mlc_cut(job->pass->rows, 1, share.index, share.count);
}

/* The part of the output's lines that falls to a share. */
static mlc_region region_of(const turn *job, mlc_share share) {
    if (!job->layer->type->sees)
        return mlc_region_of(job->layer, job->lines, share);
    return (mlc_region){mlc_lines_of(mlc_node_of(job->layer, job->pass), rows_of(job, share)),
                        {0, job->layer->shape.size}};
}

static void gather_part(void *context, size_t part, size_t parts) {
    const turn *job = context;
    job->layer->type->gather(job->layer, job->pass, share_of(job, part, parts), job->sink);
}

static void gather(turn *job) {
    if (!job->layer->type->gather || !job->layer->grid.rank)
        return;
    const size_t parts = mlc_min(mlc_min(job->parts, job->lines), MLC_MAX_GATHERERS);
    if (job->pass->training || job->sink)
        mlc_parallel(parts, gather_part, job);
    job->layer->type->settle(job->layer, job->pass, parts, job->sink);
}

static void forward_part(void *context, size_t part, size_t parts) {
    const turn *job = context;
    const mlc_layer *layer = job->layer;
    const mlc_share share = share_of(job, part, parts);
    const mlc_region region = region_of(job, share);
    if (is_empty(region))
        return;
    if (layer->type->sees)
        layer->type->forward_rows(layer, job->pass, rows_of(job, share), share);
    else
        layer->type->forward(layer, job->pass, region);
    if (job->activation && !job->activation->needs_whole_rows)
        in_strips(activate, job, region);
    if (mlc_node_of(layer, job->pass)->gradient.data)
        in_strips(clear, job, region);
}

/* One thread's prediction from flat rows, where a small layer takes less time than sharing it out
 * would. */
static void forward_alone(const mlc_runner *runner) {
    const mlc_pass *pass = &runner->pass;
    for (size_t place = 1; place < runner->graph->count - runner->leaves_head; place++) {
        const mlc_layer *layer = &pass->layers[place];
        layer->type->forward(layer, pass, (mlc_region){{0, pass->rows}, {0, layer->shape.size}});
        const mlc_activation *activation = activation_of(runner, layer);
        if (activation)
            activation->forward(&layer->activation_settings, pass->nodes[place].value, pass->rows,
                                layer->shape.size);
    }
}

static void number_lines(const mlc_layer *layer, const mlc_pass *pass) {
    size_t *starts = mlc_node_of(layer, pass)->starts;
    const mlc_layer *last = layer + mlc_node_of(layer, pass)->is_merged;
    const size_t *before = pass->nodes[layer->inputs[0]].starts;
    for (size_t i = 0; i < pass->rows; i++) {
        size_t count = last->grid.size;
        if (pass->lengths)
            count = before ? before[i + 1] - before[i] : pass->lengths[i];
        for (const mlc_layer *each = layer; pass->lengths && each <= last; each++)
            count = each->type->length ? each->type->length(each, count) : count;
        starts[i + 1] = starts[i] + count;
    }
}

void mlc_runner_forward(const mlc_runner *runner) {
    const mlc_graph *graph = runner->graph;
    if (runner->threads == 1 && !graph->sees_grids && !mlc_runner_output(runner)->gradient.data) {
        forward_alone(runner);
        return;
    }
    const mlc_block gradient = runner->pass.nodes[0].gradient;
    if (gradient.data)
        memset(gradient.data, 0,
               runner->pass.rows * gradient.stride * mlc_real_size(graph->precision));
    for (size_t place = 1; place < graph->count - runner->leaves_head; place++) {
        if (is_relieved(runner->pass.nodes, place))
            continue;
        if (has_own_starts(&graph->layers[place], graph->layers))
            number_lines(&graph->layers[place], &runner->pass);
        mlc_pass by_lines;
        turn job = turn_of(runner, place, NULL, &by_lines);
        gather(&job);
        mlc_parallel(job.parts, forward_part, &job);
        if (job.activation && job.activation->needs_whole_rows)
            mlc_parallel(job.parts, activate_rows, &job);
    }
}

size_t mlc_runner_find_nonfinite(const mlc_runner *runner, size_t place) {
    const mlc_block block = runner->pass.nodes[place].value;
    const mlc_precision precision = runner->graph->precision;
    const mlc_loops *loops = mlc_loops_for(precision);
    const size_t width = runner->graph->layers[place].shape.size;
    /* What lies between the rows is usually finite too, and one long run is quicker. */
    const size_t span = (count_lines(runner, place) - 1) * block.stride + width;
    if ((place || block.stride == width) && loops->find_nonfinite(block.data, span) == span)
        return SIZE_MAX;
    for (size_t i = 0; i < runner->pass.rows; i++) {
        const mlc_range lines = mlc_lines_of(&runner->pass.nodes[place], (mlc_range){i, i + 1});
        for (size_t line = lines.begin; line < lines.end; line++)
            if (loops->find_nonfinite(mlc_block_from(block, line, precision).data, width) < width)
                return runner->pass.first_row + i;
    }
    return SIZE_MAX;
}

static void prepare_part(void *context, size_t part, size_t parts) {
    const turn *job = context;
    const mlc_layer *layer = job->layer;
    const mlc_share share = share_of(job, part, parts);
    const mlc_region region = region_of(job, share);
    if (job->activation)
        in_strips(activate, job, region);
    if (layer->type->backward_rows)
        layer->type->backward_rows(layer, job->pass, rows_of(job, share), share);
    else if (layer->type->prepare_backward)
        layer->type->prepare_backward(layer, job->pass, region);
}

static void backward_part(void *context, size_t part, size_t parts) {
    const turn *job = context;
    job->layer->type->backward(job->layer, job->pass, share_of(job, part, parts), job->sink);
}

/* The next pass over a grid may have other lines, so nothing can wait for it. */
static bool postpone(const turn *job) {
    const mlc_layer *layer = job->layer;
    return layer->type->postpone && !layer->grid.rank &&
           layer->type->postpone(layer, job->pass, share_of(job, 0, 1), job->sink);
}

void mlc_runner_backward(const mlc_runner *runner, const mlc_sink *sink) {
    for (size_t place = runner->graph->count - 1; place > 0; place--) {
        if (!runner->pass.nodes[place].gradient.data || is_relieved(runner->pass.nodes, place))
            continue;
        mlc_pass by_lines;
        turn job = turn_of(runner, place, sink, &by_lines);
        /* An activation costs about as much as 64 multiplications inside a matrix product. */
        const size_t light = mlc_threads_for(64 * job.layer->shape.size, job.lines, job.parts);
        if (job.activation && job.activation->needs_whole_rows) {
            mlc_parallel(light, activate_rows, &job);
            job.activation = NULL;
        }
        const mlc_layer_type *type = job.layer->type;
        if (job.activation || type->prepare_backward || type->backward_rows)
            mlc_parallel(type->sees ? job.parts : light, prepare_part, &job);
        gather(&job);
        if (type->count_tokens) /* an update may visit the whole table */
            job.parts =
                mlc_threads_for(mlc_table_size(runner->graph), runner->pass.rows, runner->threads);
        if (type->backward && !postpone(&job))
            mlc_parallel(job.parts, backward_part, &job);
    }
}
