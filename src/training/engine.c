/* Takes batches through a learner. */
#include "training/engine.h"

#include "base/pool.h"

#include <math.h>
#include <string.h>

/* What reading one input and measuring one output cost, in multiplications of a matrix product. */
enum { READING_COST = 32, MEASURING_COST = 256 };

/* Each row costs ROW_COST besides its products, and each step as much as STEP_ROWS more rows. */
enum { ROW_COST = 10000, STEP_ROWS = 8 };

/* The lanes' gradients are summed and applied in pieces that stay in the first-level cache. */
enum { PIECE_SIZE = 2048 };

/* Larger batches are not fetched ahead: they would push the weights out of that cache. */
enum { FETCHED_BYTES = 32768 };

/* A batch under way. */
typedef struct {
    mlc_engine *engine;
    mlc_batch batch;
    double scale; /* on each row's weight */
    mlc_penalty penalty;
    bool updates; /* tile by tile, or piece by piece as the lanes are summed */
    size_t lanes; /* that have had rows so far */
    bool measures;
    mlc_visitor visit;
    void *context;
} work;

/* One lane's block of it. */
typedef struct {
    const work *work;
    mlc_lane *lane;
    double *losses; /* one for each part */
} stage;

/* The dataset's rows for a part of the lane's block, which begins at `range.begin` within it. */
static mlc_picks picks_of(const stage *at, mlc_range range) {
    const mlc_batch *batch = &at->work->batch;
    return mlc_rows_range(batch->rows, batch->first + at->lane->runner.pass.first_row + range.begin,
                          range.end - range.begin);
}

static void *scratch_of(const stage *at, size_t part) {
    return at->lane->runner.scratch + part * at->lane->runner.scratch_bytes;
}

static void read_part(void *context, size_t part, size_t parts) {
    const stage *at = context;
    const mlc_learner *learner = at->work->engine->learner;
    const mlc_precision precision = learner->graph.precision;
    const mlc_range range = mlc_cut(at->lane->runner.pass.rows, 1, part, parts);
    mlc_pipeline_read(
        &learner->inputs, MLC_APPLY, mlc_block_from(at->lane->runner.input, range.begin, precision),
        &at->work->batch.rows->data->x, picks_of(at, range), precision, scratch_of(at, part));
}

static bool borrow(mlc_block *block, const stage *at, mlc_range range) {
    const mlc_learner *learner = at->work->engine->learner;
    return mlc_pipeline_borrow(block, &learner->inputs, &at->work->batch.rows->data->x,
                               picks_of(at, range), learner->graph.precision);
}

/* Short rows in shuffled order lie where no prefetcher would look, so the next batch is fetched
 * while this one is worked on. */
static void fetch_next(const mlc_batch *batch, size_t entries) {
    const mlc_rows *rows = batch->rows;
    const mlc_source *x = &rows->data->x;
    const size_t size = entries ? sizeof(double) : mlc_type_size((mlc_type)x->dense.type);
    const size_t bytes = (entries ? entries : x->columns) * size;
    if (!batch->is_followed || !rows->index || bytes * batch->count > FETCHED_BYTES)
        return;
    const size_t next = batch->first + batch->count;
    for (size_t i = next; i < mlc_min(next + batch->count, rows->count); i++) {
        const size_t row = rows->index[i];
        if (entries)
            mlc_sparse_prefetch(&x->sparse, mlc_sparse_row(&x->sparse, row));
        else if (x->dense.rank == 2 && x->dense.strides[1] == 1)
            mlc_prefetch(
                (const char *)x->dense.data + (ptrdiff_t)(row * size) * x->dense.strides[0], bytes);
        if (rows->classes)
            __builtin_prefetch(rows->classes + row);
    }
}

/* Runs rows [first, first + count) of the batch forward. */
static void forward(stage *at, size_t first, size_t count) {
    const mlc_learner *learner = at->work->engine->learner;
    mlc_runner *runner = &at->lane->runner;
    runner->pass.first_row = first;
    runner->pass.rows = count;
    runner->pass.training = at->lane->gradient;
    runner->pass.seed = at->work->batch.seed;
    runner->pass.batch = learner->batches;
    runner->pass.state_is_settled = learner->state_was_given;

    mlc_block *input = &runner->pass.nodes[0].value, next = {0};
    if (at->work->engine->keeps_sparse) {
        runner->pass.sparse = &at->work->batch.rows->data->x.sparse;
        runner->pass.picks = picks_of(at, (mlc_range){0, count});
        fetch_next(&at->work->batch, runner->entries);
        mlc_runner_forward(runner);
        return;
    }
    mlc_runner_take_lengths(runner, &at->work->batch.rows->data->x, mlc_learner_channels(learner),
                            picks_of(at, (mlc_range){0, count}));
    if (count == 1 && at->work->batch.is_followed)
        borrow(&next, at, (mlc_range){1, 2});
    runner->pass.upcoming = next.data;
    if (!borrow(input, at, (mlc_range){0, count})) {
        *input = runner->input;
        mlc_parallel(mlc_threads_for(READING_COST * runner->graph->layers[0].shape.size, count,
                                     mlc_min(count, runner->threads)),
                     read_part, at);
        fetch_next(&at->work->batch, at->work->engine->load.entries);
    }
    mlc_runner_forward(runner);
}

/* Gives these rows their weights, and `job` their classes or targets. */
static void aim_rows(mlc_measurement *job, const stage *at, mlc_range range) {
    const mlc_lane *lane = at->lane;
    const mlc_learner *learner = at->work->engine->learner;
    const mlc_rows *rows = at->work->batch.rows;
    const mlc_precision precision = learner->graph.precision;
    const mlc_picks picks = picks_of(at, range);
    for (size_t i = 0; i < picks.count; i++)
        mlc_real_set(lane->weights, range.begin + i, precision,
                     at->work->scale * mlc_rows_weight(rows, mlc_pick(picks, i)));
    if (rows->classes) {
        job->classes = lane->classes + range.begin;
        for (size_t i = 0; i < picks.count; i++)
            lane->classes[range.begin + i] = rows->classes[mlc_pick(picks, i)];
    } else if (learner->is_autoencoder) {
        job->targets = mlc_block_from(lane->runner.pass.nodes[0].value, range.begin, precision);
    } else if (mlc_learner_takes_targets(learner)) {
        const mlc_source y = mlc_rows_source(rows, MLC_Y);
        job->targets = mlc_block_from(lane->targets, range.begin, precision);
        mlc_pipeline_read(&learner->targets, MLC_APPLY, job->targets, &y, picks, precision,
                          job->scratch);
    }
}

/* The lines of a row share its weight: equally, or by the factors of their classes. */
static void share_weight(const stage *at, size_t row, mlc_range lines) {
    const mlc_lane *lane = at->lane;
    const mlc_rows *rows = at->work->batch.rows;
    const double *factors = rows->class_factors;
    double sum = 0;
    for (size_t k = lines.begin; k < lines.end; k++)
        sum += factors ? factors[lane->classes[k]] : 1;
    const double unit = at->work->scale * mlc_rows_weight(rows, row) / sum;
    for (size_t k = lines.begin; k < lines.end; k++)
        mlc_real_set(lane->weights, k, lane->runner.graph->precision,
                     factors ? unit * factors[lane->classes[k]] : unit);
}

/* As aim_rows, for each step or pixel of these rows. */
static void aim_steps(mlc_measurement *job, const stage *at, mlc_range range) {
    const mlc_lane *lane = at->lane;
    const mlc_learner *learner = at->work->engine->learner;
    const mlc_rows *rows = at->work->batch.rows, *steps = rows->steps;
    const mlc_precision precision = learner->graph.precision;
    const mlc_lines form = mlc_runner_lines(&lane->runner, learner->graph.count - 1);
    const size_t first = mlc_lines_of(form.node, range).begin;
    if (steps && steps->classes)
        job->classes = lane->classes + first;
    else
        job->targets = mlc_block_from(lane->targets, first, precision);
    if (!steps) /* an autoencoder */
        mlc_lines_unfold(lane->targets, lane->runner.pass.nodes[0].value, form, range);
    for (size_t i = range.begin; i < range.end; i++) {
        const size_t row = mlc_pick(picks_of(at, range), i - range.begin);
        const mlc_range lines = mlc_lines_of(form.node, (mlc_range){i, i + 1});
        const mlc_picks own = {NULL, mlc_rows_span(rows, row).begin, lines.end - lines.begin};
        if (steps && steps->classes) {
            memcpy(lane->classes + lines.begin, steps->classes + own.first,
                   own.count * sizeof *lane->classes);
        } else if (steps) {
            const mlc_source y = mlc_rows_source(steps, MLC_Y);
            mlc_pipeline_read(&learner->targets, MLC_APPLY,
                              mlc_block_from(lane->targets, lines.begin, precision), &y, own,
                              precision, job->scratch);
        }
        share_weight(at, row, lines);
    }
}

static void measure_part(void *context, size_t part, size_t parts) {
    const stage *at = context;
    const mlc_lane *lane = at->lane;
    const mlc_learner *learner = at->work->engine->learner;
    const mlc_precision precision = learner->graph.precision;
    const mlc_node *output = mlc_runner_output(&lane->runner);
    const mlc_range rows =
        mlc_cut(lane->runner.pass.rows, output->starts ? 1 : MLC_PAD, part, parts);
    const mlc_range lines = mlc_lines_of(output, rows);
    mlc_measurement job = {
        .rows = lines.end - lines.begin,
        .columns = mlc_graph_outputs(&learner->graph),
        .outputs = mlc_block_from(output->value, lines.begin, precision),
        .weights = (char *)lane->weights + lines.begin * mlc_real_size(precision),
        .scratch = scratch_of(at, part),
    };
    if (lane->losses)
        job.losses = (char *)lane->losses + lines.begin * mlc_real_size(precision);
    if (output->gradient.data)
        job.gradient = mlc_block_from(output->gradient, lines.begin, precision);
    if (mlc_learner_unrolls(learner))
        aim_steps(&job, at, rows);
    else
        aim_rows(&job, at, rows);
    at->losses[part] = mlc_catalog_for(precision)->measure(&learner->criterion, &job);
}

/* Each row's loss is divided by the length of its target, as PyTorch's is. */
static void spell_part(void *context, size_t part, size_t parts) {
    const stage *at = context;
    const mlc_runner *runner = &at->lane->runner;
    const mlc_precision precision = runner->graph->precision;
    const mlc_node *output = mlc_runner_output(runner);
    const mlc_rows *rows = at->work->batch.rows;
    const mlc_picks picks = picks_of(at, (mlc_range){0, runner->pass.rows});
    double sum = 0;
    for (size_t i = part; i < picks.count; i += parts) {
        const size_t row = mlc_pick(picks, i), first = output->starts[i];
        const mlc_range span = rows->spans[row];
        const double divisor = (double)mlc_max(span.end - span.begin, 1);
        mlc_ctc_row job = {.steps = output->starts[i + 1] - first,
                           .outputs = mlc_graph_outputs(runner->graph),
                           .length = span.end - span.begin,
                           .logits = mlc_block_from(output->value, first, precision),
                           .target = rows->steps->classes + span.begin,
                           .weight = at->work->scale * mlc_rows_weight(rows, row) / divisor,
                           .scratch = scratch_of(at, part)};
        if (output->gradient.data)
            job.gradient = mlc_block_from(output->gradient, first, precision);
        const double loss = mlc_catalog_for(precision)->ctc->loss(&job);
        if (at->lane->losses)
            mlc_real_set(at->lane->losses, i, precision, loss / divisor);
        sum += job.weight * loss;
    }
    at->losses[part] = sum;
}

/* From the losses of lines to the mean of each row's, in place. */
static void average_losses(const mlc_lane *lane) {
    const mlc_precision precision = lane->runner.graph->precision;
    const size_t *starts = mlc_runner_output(&lane->runner)->starts;
    for (size_t i = 0; i < lane->runner.pass.rows; i++) {
        double sum = 0;
        for (size_t k = starts[i]; k < starts[i + 1]; k++)
            sum += mlc_real_get(lane->losses, k, precision);
        mlc_real_set(lane->losses, i, precision, sum / (double)(starts[i + 1] - starts[i]));
    }
}

/* Adds the block's loss to the lane's, and in training sets the gradient of the outputs. */
static void measure(stage at) {
    const mlc_runner *runner = &at.lane->runner;
    const size_t lines =
        mlc_lines_of(mlc_runner_output(runner), (mlc_range){0, runner->pass.rows}).end;
    const size_t parts =
        mlc_threads_for(MEASURING_COST * mlc_graph_outputs(runner->graph), lines, runner->threads);
    double losses[MLC_MAX_THREADS];
    at.losses = losses;
    mlc_parallel(parts, mlc_learner_spells(at.work->engine->learner) ? spell_part : measure_part,
                 &at);
    for (size_t part = 0; part < parts; part++)
        at.lane->loss += losses[part];
    if (at.work->visit && mlc_learner_unrolls(at.work->engine->learner))
        average_losses(at.lane);
}

static size_t length_in(const void *context, size_t i) {
    const mlc_batch *batch = context;
    return mlc_dataset_length(batch->rows->data,
                              mlc_pick(mlc_rows_range(batch->rows, batch->first + i, 1), 0));
}

static void run_lane(void *context, size_t part, size_t parts) {
    const work *job = context;
    mlc_learner *learner = job->engine->learner;
    mlc_lane *lane = &job->engine->lanes[part];
    const mlc_range range =
        job->batch.rows->data->x.lengths.data
            ? mlc_cut_ragged(job->batch.count, length_in, &job->batch, part, parts)
            : mlc_cut(job->batch.count, 1, part, parts);
    const size_t step = mlc_even_step(range.end - range.begin, job->engine->block);
    mlc_sink sink = {.precision = learner->graph.precision,
                     .stepper = job->updates ? &learner->stepper : NULL,
                     .penalty = job->penalty,
                     .values = learner->graph.values,
                     .gradient = lane->gradient,
                     .add = part < job->lanes,
                     .is_followed = job->batch.is_followed};
    stage at = {job, lane, NULL};
    lane->loss = 0;
    for (size_t first = range.begin; first < range.end; first += step) {
        forward(&at, first, mlc_min(step, range.end - first));
        if (job->measures)
            measure(at);
        if (job->visit)
            job->visit(job->context, lane, part);
        if (lane->gradient)
            mlc_runner_backward(&lane->runner, &sink);
        sink.add = true;
    }
}

static work work_on(mlc_engine *engine, mlc_batch batch, mlc_penalty penalty) {
    return (work){.engine = engine,
                  .batch = batch,
                  .scale = 1 / ((double)batch.count * batch.mean_weight),
                  .penalty = penalty,
                  .measures = true};
}

static mlc_batch all_of(const mlc_rows *rows) {
    return (mlc_batch){.rows = rows,
                       .count = rows->count,
                       .mean_weight = rows->total_weight / (double)rows->count};
}

static double run_lanes(work *job) {
    const mlc_rows *rows = job->batch.rows;
    double loss = 0;
    for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);) {
        if (rows->stream) {
            job->batch.rows = chunk;
            job->batch.count = chunk->count;
        }
        const size_t lanes = mlc_min(job->engine->lane_count, job->batch.count);
        mlc_parallel(lanes, run_lane, job);
        for (size_t i = 0; i < lanes; i++)
            loss += job->engine->lanes[i].loss;
        job->lanes = mlc_max(job->lanes, lanes);
    }
    return rows->stream && mlc_rows_status(rows, NULL) ? NAN : loss;
}

void mlc_engine_sweep(mlc_engine *engine, const mlc_rows *rows, bool measures, mlc_visitor visit,
                      void *context) {
    work job = work_on(engine, all_of(rows), (mlc_penalty){0});
    job.measures = measures;
    job.visit = visit;
    job.context = context;
    run_lanes(&job);
}

double mlc_engine_loss(mlc_engine *engine, const mlc_rows *rows) {
    work job = work_on(engine, all_of(rows), (mlc_penalty){0});
    return run_lanes(&job);
}

static void sum_part(void *context, size_t part, size_t parts) {
    const work *job = context;
    const mlc_learner *learner = job->engine->learner;
    const mlc_graph *graph = &learner->graph;
    const mlc_loops *loops = mlc_loops_for(graph->precision);
    const mlc_range range = mlc_cut(graph->trained, MLC_PAD, part, parts);
    for (size_t i = range.begin; i < range.end; i += PIECE_SIZE) {
        const size_t count = mlc_min(PIECE_SIZE, range.end - i);
        const size_t skipped = i * mlc_real_size(graph->precision);
        char *sum = (char *)job->engine->lanes[0].gradient + skipped;
        for (size_t lane = 1; lane < job->lanes; lane++)
            loops->add(sum, (char *)job->engine->lanes[lane].gradient + skipped, 1, count);
        mlc_penalize(job->penalty, sum, graph->values, i, count, graph->precision);
        if (job->updates)
            mlc_stepper_apply(&learner->stepper, graph->values, sum, i, count);
    }
}

static void sum_lanes(work *job) {
    const mlc_engine *engine = job->engine;
    mlc_parallel(
        mlc_clamp(engine->learner->graph.trained / PIECE_SIZE, 1, mlc_engine_width(engine)),
        sum_part, job);
}

static double gather_gradient(mlc_engine *engine, mlc_batch batch, mlc_penalty penalty) {
    work job = work_on(engine, batch, penalty);
    const double loss = run_lanes(&job);
    sum_lanes(&job);
    return loss;
}

double mlc_engine_objective(mlc_engine *engine, const mlc_rows *rows, mlc_penalty penalty) {
    const mlc_graph *graph = &engine->learner->graph;
    return gather_gradient(engine, all_of(rows), penalty) +
           mlc_penalty_value(penalty, graph->values, graph->precision);
}

size_t mlc_engine_step_cost(const mlc_engine *engine, mlc_penalty penalty) {
    const mlc_stepper *stepper = &engine->learner->stepper;
    const size_t rows = mlc_product(engine->cost + ROW_COST, engine->load.batch + STEP_ROWS);
    const bool visits_all = engine->keeps_sparse && (stepper->update.clip_norm != MLC_WORD ||
                                                     !mlc_sink_can_scatter(stepper, penalty));
    return mlc_max(rows, visits_all ? READING_COST * stepper->count : 0);
}

double mlc_engine_descend(mlc_engine *engine, mlc_batch batch, mlc_penalty penalty) {
    mlc_learner *learner = engine->learner;
    double loss;
    if (learner->stepper.update.clip_norm != MLC_WORD) {
        loss = gather_gradient(engine, batch, penalty);
        if (!mlc_stepper_step(&learner->stepper, learner->graph.values, engine->lanes[0].gradient,
                              mlc_engine_width(engine)))
            loss = NAN;
    } else {
        work job = work_on(engine, batch, penalty);
        job.updates = mlc_min(engine->lane_count, batch.count) == 1 &&
                      batch.count <= engine->block && !batch.rows->stream &&
                      (!engine->keeps_sparse || mlc_sink_can_scatter(&learner->stepper, penalty));
        mlc_stepper_begin(&learner->stepper);
        loss = run_lanes(&job);
        if (!job.updates) {
            job.updates = true;
            sum_lanes(&job);
        }
    }
    learner->batches++;
    return loss;
}
