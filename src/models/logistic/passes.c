/* Passes over the rows. Dense rows are centred as they are read, which keeps the sums exact far
 * from the origin. The rest of the whitening, and for sparse rows all of it, is done to the weights
 * and the gradient instead. */
#include "models/logistic/passes.h"

#include "base/pool.h"
#include "layers/reader.h"
#include "models/logistic/loops.h"

#include <math.h>
#include <string.h>

MLC_DISPATCH_F64(mlc_logistic_loops, mlc_logistic_loops);

/* A block for one output stays in the first-level cache. Products want more rows than that. */
enum { BLOCK_BYTES = 16384, MOST_ROWS = MLC_MOST_CURVED_ROWS, ROWS_FOR_PRODUCTS = 32 };

/* The least work that is worth a thread, in the units of mlc_passes_cost. */
static const double cost_per_thread = 2e6;

/* What one thread works with. */
typedef struct {
    mlc_reader reader;
    mlc_centred_rows rows;
    mlc_block x;                /* [block_rows][width + 1], whitened, for products */
    double *scores, *residuals; /* [block_rows][padded] */
    double *targets;            /* [block_rows][outputs] */
    double *weights, *squares;  /* [block_rows] */
    uint32_t *classes;          /* [block_rows] */
    void *scratch;
    double *gradient; /* [width + 1][stride] */
    double loss, reach;
    size_t number;
} lane;

struct mlc_passes {
    const mlc_logistic *problem;
    const mlc_logistic_loops *loops;
    mlc_criterion criterion;
    size_t block_rows, threads;
    size_t padded; /* `outputs`, in whole cache lines if there are several */
    size_t stride; /* that for products, and otherwise `outputs` */
    double cost_per_row;
    double ones[MOST_ROWS];
    double *weights; /* [width + 1][stride]: v, for the rows as they are read */
    lane **lanes;

    /* The pass under way. */
    const mlc_rows *chunk;
    mlc_hessian *hessian;
    double *errors;
    bool wants_reach;
};

/* ---- Dense rows ---- */

static void read_dense(const mlc_passes *self, lane *own, mlc_picks picks) {
    const mlc_block raw = mlc_reader_read(&own->reader, self->chunk, picks.first, picks.count);
    const bool more_follow = !picks.index && raw.data != own->reader.room.data &&
                             picks.first + 2 * picks.count <= self->chunk->count;
    own->rows = (mlc_centred_rows){{raw.data, raw.stride, picks.count, self->problem->width},
                                   self->problem->whitening.mean,
                                   more_follow ? picks.count * raw.stride : 0};
}

/* For several outputs, the rows are first whitened in full. */
static void score_dense(const mlc_passes *self, const lane *own) {
    const mlc_logistic *problem = self->problem;
    if (self->stride == 1) {
        self->loops->score(own->scores, &own->rows, self->weights, self->weights[problem->width]);
        return;
    }
    mlc_row_loops_here()->pack(own->x, own->rows.x, own->rows.mean, problem->whitening.scale,
                               self->ones);
    for (size_t i = 0; i < own->rows.x.rows; i++)
        ((double *)own->x.data)[i * own->x.stride + problem->width] = 1;
    mlc_gemm(&(mlc_gemm_call){.precision = MLC_FLOAT64,
                              .form = MLC_AB,
                              .m = own->rows.x.rows,
                              .n = self->stride,
                              .k = problem->size,
                              .alpha = 1,
                              .a = own->x,
                              .b = {self->weights, self->stride},
                              .c = {own->scores, self->stride}});
}

static void add_dense(const mlc_passes *self, const lane *own) {
    if (self->stride == 1) {
        const double sum = self->loops->add_rows(own->gradient, &own->rows, own->residuals);
        own->gradient[self->problem->width] += sum;
        return;
    }
    mlc_gemm(&(mlc_gemm_call){.precision = MLC_FLOAT64,
                              .form = MLC_AT_B,
                              .m = self->problem->size,
                              .n = self->stride,
                              .k = own->rows.x.rows,
                              .alpha = 1,
                              .a = own->x,
                              .b = {own->residuals, self->stride},
                              .c = {own->gradient, self->stride},
                              .add = true});
}

/* ---- Sparse rows ---- */

static void score_sparse(const mlc_passes *self, const lane *own, mlc_picks picks) {
    const mlc_sparse x = self->chunk->data->x.sparse;
    const uint32_t *places = self->problem->places;
    const size_t outputs = self->stride;
    for (size_t i = 0; i < picks.count; i++) {
        const mlc_range entries = mlc_sparse_row(&x, mlc_pick(picks, i));
        for (size_t k = 0; k < outputs; k++) {
            const double *weights = self->weights + k;
            double sum = weights[self->problem->width * outputs];
            for (size_t e = entries.begin; e < entries.end; e++)
                sum += mlc_sparse_value(&x, e) *
                       weights[mlc_logistic_place(places, mlc_sparse_column(&x, e)) * outputs];
            own->scores[i * self->padded + k] = sum;
        }
    }
}

static void add_sparse(const mlc_passes *self, const lane *own, mlc_picks picks) {
    const mlc_sparse x = self->chunk->data->x.sparse;
    const uint32_t *places = self->problem->places;
    const size_t outputs = self->stride;
    for (size_t i = 0; i < picks.count; i++) {
        const mlc_range entries = mlc_sparse_row(&x, mlc_pick(picks, i));
        for (size_t k = 0; k < outputs; k++) {
            const double residual = own->residuals[i * self->padded + k];
            double *gradient = own->gradient + k;
            gradient[self->problem->width * outputs] += residual;
            for (size_t e = entries.begin; e < entries.end; e++)
                gradient[mlc_logistic_place(places, mlc_sparse_column(&x, e)) * outputs] +=
                    residual * mlc_sparse_value(&x, e);
        }
    }
}

/* Leaves out what centring makes of the zeros, as these lengths only guide a sample. */
static void square_sparse(const mlc_passes *self, const lane *own, mlc_picks picks) {
    const mlc_sparse x = self->chunk->data->x.sparse;
    const uint32_t *places = self->problem->places;
    const mlc_whitening *whitening = &self->problem->whitening;
    for (size_t i = 0; i < picks.count; i++) {
        const mlc_range entries = mlc_sparse_row(&x, mlc_pick(picks, i));
        double sum = 1;
        for (size_t e = entries.begin; e < entries.end; e++) {
            const size_t j = mlc_logistic_place(places, mlc_sparse_column(&x, e));
            const double value =
                (mlc_sparse_value(&x, e) - whitening->mean[j]) * whitening->scale[j];
            sum += value * value;
        }
        own->squares[i] = sum;
    }
}

/* ---- Either ---- */

/* Adds to the loss, and sets the residuals: weight * (probability - target). */
static mlc_measurement measure(const mlc_passes *self, lane *own, mlc_picks picks) {
    const mlc_rows *chunk = self->chunk;
    const size_t outputs = self->problem->outputs;
    mlc_measurement job = {.rows = picks.count,
                           .columns = outputs,
                           .outputs = {own->scores, self->padded},
                           .weights = chunk->weights ? own->weights : self->ones,
                           .gradient = {own->residuals, self->padded},
                           .scratch = own->scratch};
    for (size_t i = 0; chunk->weights && i < picks.count; i++)
        own->weights[i] = chunk->weights[mlc_pick(picks, i)];
    if (chunk->classes) {
        for (size_t i = 0; picks.index && i < picks.count; i++)
            own->classes[i] = chunk->classes[mlc_pick(picks, i)];
        job.classes = picks.index ? own->classes : chunk->classes + picks.first;
    } else {
        job.targets = (mlc_block){own->targets, outputs};
        mlc_array_read(job.targets, &chunk->data->y, picks, MLC_FLOAT64);
    }
    own->loss += mlc_catalog_for(MLC_FLOAT64)->measure(&self->criterion, &job);
    return job;
}

/* Replaces the scores by probabilities, which the residuals hold already. */
static void recover_probabilities(const mlc_measurement *job) {
    const double *weights = job->weights, *residuals = job->gradient.data;
    const double *targets = job->targets.data;
    double *probabilities = job->outputs.data;
    const size_t outputs = job->columns, stride = job->outputs.stride;
    for (size_t k = 0; k < outputs; k++) {
        const uint32_t label = outputs == 1 ? 1 : (uint32_t)k;
        for (size_t i = 0; i < job->rows; i++)
            probabilities[i * stride + k] =
                residuals[i * stride + k] / weights[i] +
                (job->classes ? job->classes[i] == label : targets[i * outputs + k]);
    }
}

static void show_to_hessian(const mlc_passes *self, const lane *own, mlc_picks picks,
                            const mlc_measurement *job) {
    const bool is_sparse = self->problem->is_sparse, is_exact = mlc_hessian_is_exact(self->hessian);
    recover_probabilities(job);
    if (!is_exact && is_sparse)
        square_sparse(self, own, picks);
    else if (!is_exact)
        self->loops->square(own->squares, &own->rows, self->problem->whitening.scale);
    mlc_hessian_add(self->hessian, own->number,
                    &(mlc_curved_rows){.picks = picks,
                                       .sparse = is_sparse ? &self->chunk->data->x.sparse : NULL,
                                       .dense = own->rows.x,
                                       .probabilities = job->outputs,
                                       .weights = job->weights,
                                       .squares = is_exact ? self->ones : own->squares});
}

/* Keeps each row's largest error in a probability. */
static void note_errors(double *errors, const mlc_measurement *job) {
    const double *weights = job->weights, *residuals = job->gradient.data;
    for (size_t i = 0; i < job->rows; i++, residuals += job->gradient.stride)
        for (size_t k = 0; k < job->columns; k++)
            errors[i] = fmax(errors[i], fabs(residuals[k]) / weights[i]);
}

static void visit_block(const mlc_passes *self, lane *own, mlc_picks picks) {
    const bool is_sparse = self->problem->is_sparse;
    if (is_sparse) {
        score_sparse(self, own, picks);
    } else {
        read_dense(self, own, picks);
        score_dense(self, own);
    }
    if (self->wants_reach) {
        for (size_t i = 0; i < picks.count * self->padded; i++)
            own->reach = fabs(own->scores[i]) > own->reach ? fabs(own->scores[i]) : own->reach;
        return;
    }
    const mlc_measurement job = measure(self, own, picks);
    if (self->errors)
        note_errors(self->errors + picks.first, &job);
    else if (is_sparse)
        add_sparse(self, own, picks);
    else
        add_dense(self, own);
    if (self->hessian)
        show_to_hessian(self, own, picks, &job);
}

static void visit_part(void *context, size_t part, size_t parts) {
    const mlc_passes *self = context;
    const mlc_range range = mlc_cut(self->chunk->count, MLC_LINE, part, parts);
    for (size_t i = range.begin; i < range.end; i += self->block_rows)
        visit_block(self, self->lanes[part],
                    mlc_rows_range(self->chunk, i, mlc_min(self->block_rows, range.end - i)));
}

static size_t threads_for(const mlc_passes *self, size_t rows, size_t most) {
    return mlc_clamp((size_t)((double)rows * self->cost_per_row / cost_per_thread), 1, most);
}

static void restride(double *target, size_t to, const double *source, size_t from, size_t rows,
                     size_t columns) {
    if (to == from)
        memcpy(target, source, rows * to * sizeof *target);
    for (size_t j = 0; to != from && j < rows; j++)
        memcpy(target + j * to, source + j * from, columns * sizeof *target);
}

/* Does what the blocks leave undone of the whitening. */
static void map_all(const mlc_passes *self, mlc_mapping mapping, double *values) {
    const mlc_logistic *problem = self->problem;
    for (size_t j = 0; !problem->is_sparse && self->stride == 1 && j < problem->width; j++)
        values[j] *= problem->whitening.scale[j];
    for (size_t k = 0; problem->is_sparse && k < problem->outputs; k++)
        mlc_whiten(&problem->whitening, mapping, values + k, self->stride,
                   values + problem->width * self->stride + k);
}

static void run(mlc_passes *self, const double *v, const mlc_rows *rows) {
    const mlc_logistic *problem = self->problem;
    restride(self->weights, self->stride, v, problem->outputs, problem->size, problem->outputs);
    map_all(self, MLC_UNWHITEN, self->weights);
    const size_t most = self->hessian ? mlc_hessian_threads(self->hessian) : self->threads;
    for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);) {
        self->chunk = chunk;
        mlc_parallel(threads_for(self, chunk->count, most), visit_part, self);
    }
    self->hessian = NULL;
    self->errors = NULL;
    self->wants_reach = false;
}

double mlc_passes_evaluate(mlc_passes *passes, const double *v, double *gradient,
                           mlc_hessian *hessian) {
    const mlc_logistic *problem = passes->problem;
    const size_t length = (problem->width + 1) * passes->stride;
    const mlc_loops *loops = mlc_loops_for(MLC_FLOAT64);
    for (size_t t = 0; t < passes->threads; t++) {
        passes->lanes[t]->loss = 0;
        memset(passes->lanes[t]->gradient, 0, length * sizeof(double));
    }
    passes->hessian = hessian;
    run(passes, v, problem->fit->rows);

    lane *sum = passes->lanes[0];
    for (size_t t = 1; t < passes->threads; t++) {
        sum->loss += passes->lanes[t]->loss;
        loops->add(sum->gradient, passes->lanes[t]->gradient, 1, length);
    }
    const double total = problem->fit->rows->total_weight;
    loops->scale(sum->gradient, sum->gradient, 1 / total, length);
    map_all(passes, MLC_WHITEN_GRADIENT, sum->gradient);
    restride(gradient, problem->outputs, sum->gradient, passes->stride, problem->size,
             problem->outputs);
    return sum->loss / total;
}

double mlc_passes_reach(mlc_passes *passes, const double *v) {
    for (size_t t = 0; t < passes->threads; t++)
        passes->lanes[t]->reach = 0;
    passes->wants_reach = true;
    run(passes, v, passes->problem->fit->rows);
    double reach = 0;
    for (size_t t = 0; t < passes->threads; t++)
        reach = fmax(reach, passes->lanes[t]->reach);
    return reach;
}

void mlc_passes_errors(mlc_passes *passes, const double *v, const mlc_rows *chunk, double *errors) {
    passes->errors = errors;
    run(passes, v, chunk);
}

/* ---- Planning ---- */

static double entries_per_row(const mlc_rows *rows) {
    double entries = 0;
    for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);)
        for (size_t i = 0; i < chunk->count; i++) {
            const mlc_range row = mlc_sparse_row(&chunk->data->x.sparse, mlc_rows_at(chunk, i));
            entries += (double)(row.end - row.begin);
        }
    return entries / (double)rows->count;
}

/* Memory sets the pace for few outputs, and arithmetic for many. */
static double cost_per_row(const mlc_passes *self) {
    const mlc_logistic *problem = self->problem;
    const double outputs = (double)problem->outputs, loss = 300 * outputs;
    if (!problem->is_sparse)
        return loss + (double)problem->size * (20 + 4 * (double)self->stride);
    const double vectors = 1000 * (double)problem->size / (double)problem->fit->rows->count;
    return loss + (100 * entries_per_row(problem->fit->rows) + vectors) * outputs;
}

static double *take_parameters(const mlc_passes *self, mlc_arena *arena) {
    return mlc_take(arena, mlc_round_up(self->problem->width + 1, MLC_LINE),
                    self->stride * sizeof(double));
}

static lane *plan_lane(const mlc_passes *self, size_t number, mlc_arena *arena) {
    const mlc_logistic *problem = self->problem;
    const size_t rows = self->block_rows;
    lane own = {.scores = mlc_take_doubles(arena, rows * self->padded),
                .residuals = mlc_take_doubles(arena, rows * self->padded),
                .targets = mlc_take_doubles(arena, rows * problem->outputs),
                .weights = mlc_take_doubles(arena, rows),
                .squares = mlc_take_doubles(arena, rows),
                .classes = mlc_take(arena, rows, sizeof(uint32_t)),
                .scratch = mlc_take(arena, mlc_measure_scratch(problem->outputs), 1),
                .gradient = take_parameters(self, arena),
                .number = number};
    if (!problem->is_sparse)
        own.reader = mlc_reader_plan(&problem->fit->learner->inputs, rows, MLC_FLOAT64, arena);
    if (!problem->is_sparse && problem->outputs > 1) {
        const mlc_columns x = mlc_take_columns(arena, problem->width + 1, rows);
        own.x = (mlc_block){x.data, x.stride};
    }
    return mlc_take_copy(arena, &own, 1, sizeof own);
}

static size_t block_rows_for(const mlc_logistic *problem) {
    const size_t fitting = BLOCK_BYTES / sizeof(double) / problem->size / MLC_LINE * MLC_LINE;
    const size_t fewest = problem->outputs > 1 ? ROWS_FOR_PRODUCTS : MLC_LINE;
    return mlc_min(problem->is_sparse ? MOST_ROWS : mlc_clamp(fitting, fewest, MOST_ROWS),
                   problem->fit->rows->count);
}

mlc_status mlc_passes_plan(mlc_passes **passes, const mlc_logistic *problem, mlc_error *error) {
    const mlc_fit *fit = problem->fit;
    mlc_passes *self = *passes = mlc_take(fit->arena, 1, sizeof *self);
    if (!self)
        return MLC_OUT_OF_MEMORY(error, "the passes over the rows");
    self->problem = problem;
    self->loops = mlc_logistic_loops_variants[mlc_isa()];
    self->criterion = fit->learner->criterion;
    self->criterion.loss = mlc_loss_named(self->criterion.loss->component.name, MLC_FLOAT64);
    self->padded = problem->outputs > 1 ? mlc_round_up(problem->outputs, MLC_LINE) : 1;
    self->stride = problem->is_sparse ? problem->outputs : self->padded;
    self->block_rows = block_rows_for(problem);
    self->cost_per_row = cost_per_row(self);
    self->threads = threads_for(self, fit->rows->count, (size_t)fit->training->threads);
    for (size_t i = 0; i < MOST_ROWS; i++)
        self->ones[i] = 1;
    self->weights = take_parameters(self, fit->arena);
    self->lanes = mlc_take(fit->arena, self->threads, sizeof(lane *));
    for (size_t t = 0; self->lanes && t < self->threads; t++)
        self->lanes[t] = plan_lane(self, t, fit->arena);
    return fit->arena->failed ? MLC_OUT_OF_MEMORY(error, "the passes over the rows") : MLC_OK;
}

size_t mlc_passes_threads(const mlc_passes *passes) {
    return passes->threads;
}

double mlc_passes_cost(const mlc_passes *passes) {
    return passes->cost_per_row * (double)passes->problem->fit->rows->count;
}
