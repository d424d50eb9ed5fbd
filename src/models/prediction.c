/* Predictions in turned scores: from them to the user's output, and to them from a linear model. */
#include "models/prediction.h"

#include "kernels/blas.h"
#include "layers/reader.h"

/* A block of rows holds about BLOCK_SIZE values, for the first-level cache, and at least MLC_PAD
 * rows of up to WIDEST. Column-major rows come in runs long enough for a prefetcher. */
enum { BLOCK_SIZE = 2048, MOST_ROWS = 256, WIDEST = 4096, COLUMN_RUN = 1024 };

/* What reading one value from memory costs, in multiplications of a matrix product. */
enum { READING_COST = 32 };

void mlc_prediction_doubt(mlc_prediction *prediction, size_t row) {
    size_t first = atomic_load_explicit(&prediction->fault, memory_order_relaxed);
    while (row < first && !atomic_compare_exchange_weak(&prediction->fault, &first, row))
        continue;
}

mlc_tray mlc_tray_plan(const mlc_graph *graph, size_t rows, mlc_arena *arena) {
    const size_t stride = mlc_row_stride(rows), outputs = mlc_max(mlc_graph_outputs(graph), 2);
    return (mlc_tray){{mlc_take(arena, outputs, stride * mlc_real_size(graph->precision)), stride},
                      mlc_take(arena, stride, sizeof(uint32_t))};
}

static void write_turned(const mlc_prediction *self, mlc_block turned, size_t first, size_t count) {
    const mlc_array *output = &self->output;
    const mlc_precision from = self->learner->precision;
    const mlc_precision to = output->type == MLC_F32 ? MLC_FLOAT32 : MLC_FLOAT64;
    const size_t columns = mlc_array_row_size(output);
    mlc_block target;
    if (self->wish != MLC_ANSWERS && count > 1 &&
        mlc_array_borrow(&target, output, (mlc_picks){NULL, first, count}, to)) {
        mlc_loops_for(to)->gather(target,
                                  &(mlc_gather){turned.data, mlc_real_type(from), 1,
                                                (ptrdiff_t)turned.stride, NULL, count, columns});
        return;
    }
    for (size_t j = 0; j < columns; j++)
        for (size_t i = 0; i < count; i++) {
            const double value = mlc_real_get(turned.data, j * turned.stride + i, from);
            mlc_array_set(output, first + i, j, self->wish == MLC_ANSWERS ? value > 0 : value);
        }
}

void mlc_tray_serve(mlc_tray tray, const mlc_prediction *prediction, size_t first, size_t count) {
    const mlc_learner *learner = prediction->learner;
    const mlc_catalog *catalog = mlc_catalog_for(learner->precision);
    const size_t outputs = mlc_graph_outputs(&learner->graph);
    if (prediction->wish == MLC_LABELS) {
        catalog->choose(tray.classes, tray.scores, count, outputs);
        mlc_array_write_labels(&prediction->output, first, count, learner->classes.labels,
                               tray.classes);
        return;
    }
    if (prediction->wish == MLC_PROBABILITIES)
        catalog->link(learner->criterion.loss->meaning, tray.scores, count, outputs);
    write_turned(prediction, tray.scores, first, count);
}

bool mlc_can_predict_directly(const mlc_prediction *prediction) {
    const mlc_learner *learner = prediction->learner;
    const mlc_layer *layer = mlc_graph_last(&learner->graph);
    return learner->graph.count == 2 && layer->shape.size < MLC_PAD &&
           (layer->type->is_affine ? layer->type->is_affine(layer, learner->graph.values)
                                   : layer->type == mlc_layer_named("dense", learner->precision)) &&
           !layer->activation->forward && prediction->wish != MLC_VALUES &&
           prediction->wish != MLC_LOSSES &&
           (learner->inputs.width <= WIDEST ||
            mlc_rows_stay_sparse(prediction->rows, &learner->inputs));
}

typedef struct {
    mlc_tray tray;
    mlc_reader reader;
    void *scratch;
} desk;

typedef struct {
    mlc_prediction *prediction;
    bool is_sparse;
    mlc_block columns; /* all of x, turned, if it lies so; otherwise NULL data */
    size_t step;
    desk *desks;
} sweep;

static mlc_block borrow_columns(const mlc_prediction *prediction) {
    const mlc_array *x = &prediction->rows->data->x.dense;
    const bool lies_so = !prediction->learner->inputs.count && !prediction->rows->index &&
                         x->rank == 2 && x->strides[0] == 1 && x->strides[1] >= x->shape[0] &&
                         x->strides[1] <= MLC_MAX_WIDTH &&
                         x->type == (int32_t)mlc_real_type(prediction->learner->precision);
    return lies_so ? (mlc_block){x->data, (size_t)x->strides[1]} : (mlc_block){0};
}

/* The first of these rows with a score that is not finite, or `count`. An input that is not finite
 * always leads to one. */
static size_t find_fault(const mlc_graph *graph, mlc_block scores, size_t count) {
    const mlc_loops *loops = mlc_loops_for(graph->precision);
    for (size_t j = 0; j < mlc_graph_outputs(graph); j++)
        count = loops->find_nonfinite(mlc_block_from(scores, j, graph->precision).data, count);
    return count;
}

static void sweep_part(void *context, size_t part, size_t parts) {
    const sweep *self = context;
    mlc_prediction *prediction = self->prediction;
    const mlc_rows *rows = prediction->rows;
    const mlc_graph *graph = &prediction->learner->graph;
    const desk *own = &self->desks[part];
    const mlc_range range = mlc_cut(rows->count, MLC_PAD, part, parts);
    for (size_t first = range.begin, count; first < range.end; first += count) {
        count = mlc_min(self->step, range.end - first);
        const bool is_turned = self->columns.data && count >= MLC_PAD;
        count -= is_turned ? count % MLC_PAD : 0;
        mlc_scoring job = {.layer = mlc_graph_last(graph),
                           .values = graph->values,
                           .picks = mlc_rows_range(rows, first, count),
                           .sparse = self->is_sparse ? &rows->data->x.sparse : NULL,
                           .x = self->columns,
                           .is_turned = is_turned,
                           .scores = own->tray.scores,
                           .scratch = own->scratch};
        if (is_turned)
            job.x.data = (char *)job.x.data + first * mlc_real_size(graph->precision);
        else if (!job.sparse)
            job.x = mlc_reader_read(&own->reader, rows, first, count);

        size_t sound = 0;
        if (!job.sparse || prediction->is_checked ||
            mlc_sparse_is_orderly(&rows->data->x, job.picks)) {
            mlc_catalog_for(graph->precision)->score(&job);
            if (job.layer->type->add_offsets)
                job.layer->type->add_offsets(job.layer, job.values, job.scores, count);
            sound = find_fault(graph, job.scores, count);
        }
        if (sound < count) {
            mlc_prediction_doubt(prediction, first + sound);
            return;
        }
        mlc_tray_serve(own->tray, prediction, first, count);
    }
}

mlc_status mlc_predict_directly(mlc_prediction *prediction, mlc_arena *arena, mlc_error *error) {
    const mlc_learner *learner = prediction->learner;
    const mlc_pipeline *inputs = &learner->inputs;
    const mlc_rows *rows = prediction->rows;
    sweep self = {prediction, mlc_rows_stay_sparse(rows, inputs),
                  .columns = borrow_columns(prediction)};
    const size_t values = self.is_sparse ? mlc_load_of(rows, 1).entries : inputs->width;
    const size_t parts =
        mlc_threads_for(READING_COST * (values + MLC_PAD), rows->count, prediction->threads);
    self.step =
        mlc_min(rows->count, self.columns.data ? COLUMN_RUN
                                               : mlc_clamp(BLOCK_SIZE / values / MLC_PAD * MLC_PAD,
                                                           MLC_PAD, MOST_ROWS));
    const size_t read = self.is_sparse ? 0 : self.columns.data ? MLC_PAD : self.step;
    self.desks = mlc_take(arena, parts, sizeof *self.desks);
    for (desk *one = self.desks; one && one < self.desks + parts; one++) {
        one->tray = mlc_tray_plan(&learner->graph, self.step, arena);
        one->reader = mlc_reader_plan(inputs, read, learner->precision, arena);
        one->scratch = mlc_take(arena, inputs->width < MLC_SHORT_ROW ? inputs->width : 0,
                                one->tray.scores.stride * mlc_real_size(learner->precision));
    }
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the scores");
    MLC_TRY(mlc_blas_reserve(parts, error));
    mlc_parallel(parts, sweep_part, &self);
    mlc_blas_release(parts);
    return MLC_OK;
}
