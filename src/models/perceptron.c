/* The perceptron: one plane for two classes, and for more a plane for each against the rest. */
#include "base/pool.h"
#include "layers/reader.h"
#include "models/kind.h"
#include "models/perceptron_rule.h"
#include "training/monitor.h"

#include <math.h>

MLC_DISPATCH_F64(mlc_perceptron_rule, mlc_perceptron_rule);

/* With epochs=auto a fit may run for this many epochs or rows, whichever is longer, and it gives up
 * on separating the classes when this many epochs or rows lower the mistakes by less than
 * `least_gain` of them. */
enum { AUTO_EPOCHS = 1000, AUTO_ROWS = 10000000, IDLE_EPOCHS = 3, IDLE_ROWS = 10000 };
static const double least_gain = 0.01;

/* A lesson's rows stay in the cache for all the planes. PART_SIZE products repay a thread. */
enum { LESSON_BYTES = 256 << 10, PART_SIZE = 1 << 17 };

typedef struct {
    double learning_rate;
} settings;

static const mlc_option options[] = {MLC_INTERCEPT_OPTION, MLC_CLASS_WEIGHT_OPTION, {0}};

static const mlc_option rule_options[] = {
    MLC_OWN(NUMBER, settings, learning_rate, "1", "(0, inf)",
            "The multiple of a mistaken row that is added to the weights."),
    MLC_INTEGER(mlc_training, epochs, "auto", "[1, 1e12] auto",
                "The most passes over the rows; auto gives up when the mistakes stop falling, and "
                "keeps the mean weights of the last pass."),
    MLC_FLAG(mlc_training, shuffle, "true", "Whether each epoch takes the rows in a new order."),
    MLC_NUMBER(mlc_training, validation_fraction, "0", "[0, 1)",
               "The share of each class to hold out for validation."),
    {0},
};

typedef struct {
    const mlc_fit *fit;
    mlc_monitor monitor;
    size_t width, count, parts, lesson_rows;
    mlc_perceptron *perceptrons; /* [count] */
    mlc_reader *readers;         /* [parts], unless the rows stay sparse */
    const mlc_rows *chunk;
    size_t fewest_mistakes;
    int64_t best_epoch;
} school;

static double rate_of(const mlc_fit *fit) {
    return ((const settings *)&fit->training->own)->learning_rate;
}

typedef enum { FROM_LAYER, TO_LAYER } direction;

static void move(const mlc_graph *graph, size_t place, double *value, direction way) {
    if (way == TO_LAYER)
        mlc_real_set(graph->values, place, graph->precision, *value);
    else
        *value = mlc_real_get(graph->values, place, graph->precision);
}

static void move_planes(const school *self, direction way) {
    const mlc_graph *graph = &self->fit->learner->graph;
    const mlc_tensor *tensors = mlc_graph_last(graph)->tensors;
    for (size_t k = 0; k < self->count; k++) {
        mlc_plane *plane = &self->perceptrons[k].plane;
        const mlc_panel panel = mlc_tensor_panel(&tensors[0], k);
        for (size_t j = 0; j < self->width; j++)
            move(graph, panel.offset + j * panel.width + k - panel.first, plane->weights + j, way);
        if (mlc_graph_last(graph)->tensor_count > 1)
            move(graph, tensors[1].offset + k, &plane->intercept, way);
    }
}

static double *take_weights(const school *self) {
    return mlc_take(self->fit->arena, mlc_round_up(self->width, MLC_PAD), sizeof(double));
}

static int64_t epochs_for(const school *self, size_t rows, size_t at_least) {
    return (int64_t)mlc_max(rows / self->fit->rows->count, at_least);
}

static mlc_status begin(school *self, const mlc_fit *fit, mlc_error *error) {
    const mlc_pipeline *inputs = &fit->learner->inputs;
    const bool sparse = mlc_rows_stay_sparse(fit->rows, inputs);
    const size_t count = mlc_graph_outputs(&fit->learner->graph);
    const size_t values = sparse ? mlc_load_of(fit->rows, 1).entries : inputs->width;
    *self = (school){
        .fit = fit,
        .width = inputs->width,
        .count = count,
        .parts = mlc_clamp(mlc_product(fit->rows->count, count * (values + MLC_PAD)) / PART_SIZE, 1,
                           mlc_min(count, (size_t)fit->training->threads)),
        .lesson_rows = mlc_clamp(LESSON_BYTES / sizeof(double) / values, 1,
                                 mlc_min(MLC_LESSON_ROWS, fit->rows->count)),
        .perceptrons = mlc_take(fit->arena, count, sizeof *self->perceptrons),
        .fewest_mistakes = SIZE_MAX,
    };
    self->readers = sparse ? NULL : mlc_take(fit->arena, self->parts, sizeof *self->readers);
    for (size_t part = 0; self->readers && part < self->parts; part++)
        self->readers[part] = mlc_reader_plan(inputs, self->lesson_rows, MLC_FLOAT64, fit->arena);
    for (size_t k = 0; self->perceptrons && k < count; k++)
        self->perceptrons[k] = (mlc_perceptron){.plane.weights = take_weights(self),
                                                .positive = count == 1 ? 1 : (uint32_t)k};
    if (!self->perceptrons || fit->arena->failed)
        return MLC_OUT_OF_MEMORY(error, "a copy of the weights");
    if (fit->is_partial)
        move_planes(self, FROM_LAYER);

    const int64_t epochs = fit->training->epochs == MLC_WORD
                               ? epochs_for(self, AUTO_ROWS, AUTO_EPOCHS)
                               : fit->training->epochs;
    MLC_TRY(mlc_monitor_begin(&self->monitor, fit, fit->is_partial ? 1 : epochs, 0, error));
    self->monitor.progress.learning_rate = rate_of(fit);
    return MLC_OK;
}

/* Rows that need no change are used where they lie, in whatever order they come. */
static void gather(mlc_lesson *lesson, const school *self, size_t part, size_t first) {
    const mlc_rows *chunk = self->chunk;
    mlc_block x = {0};
    const bool in_place =
        !self->readers || mlc_pipeline_borrow(&x, &self->fit->learner->inputs, &chunk->data->x,
                                              (mlc_picks){NULL, 0, chunk->data->rows}, MLC_FLOAT64);
    if (!in_place)
        x = mlc_reader_read(&self->readers[part], chunk, first, lesson->count);
    for (size_t i = 0; i < lesson->count; i++) {
        const size_t row = mlc_rows_at(chunk, first + i);
        if (!self->readers)
            lesson->rows[i].entries = mlc_sparse_row(&chunk->data->x.sparse, row);
        else
            lesson->rows[i].values = (const double *)x.data + (in_place ? row : i) * x.stride;
        lesson->rows[i].weight = mlc_rows_weight(chunk, row);
        lesson->rows[i].class = chunk->classes[row];
    }
}

/* Each thread takes all the rows past its own planes. */
static void teach_part(void *context, size_t part, size_t parts) {
    const school *self = context;
    const mlc_fit *fit = self->fit;
    const mlc_range own = mlc_cut(self->count, 1, part, parts);
    mlc_lesson lesson = {.width = self->width,
                         .sparse = self->readers ? NULL : &self->chunk->data->x.sparse,
                         .rate = rate_of(fit),
                         .has_intercept = mlc_graph_last(&fit->learner->graph)->tensor_count > 1,
                         .total = fit->rows->count};
    for (size_t first = 0; first < self->chunk->count; first += lesson.count) {
        lesson.count = mlc_min(self->lesson_rows, self->chunk->count - first);
        lesson.first = (size_t)self->monitor.progress.rows_done + first;
        gather(&lesson, self, part, first);
        for (size_t k = own.begin; k < own.end; k++)
            if (!self->perceptrons[k].is_separated)
                mlc_perceptron_rule_variants[mlc_isa()]->teach(&self->perceptrons[k], &lesson);
    }
}

static mlc_status run_epoch(school *self, mlc_error *error) {
    const mlc_fit *fit = self->fit;
    mlc_progress *progress = &self->monitor.progress;
    mlc_random order =
        mlc_random_stream((uint64_t)fit->training->seed, MLC_FOR_ORDER, fit->learner->epochs++);
    progress->epoch++;
    progress->rows_done = 0;
    for (mlc_rows *chunk = NULL; mlc_rows_next(fit->rows, &chunk);) {
        if (fit->training->shuffle)
            MLC_TRY(mlc_rows_shuffle(chunk, &order, mlc_rows_arena(fit->rows, fit->arena), error));
        self->chunk = chunk;
        mlc_parallel(self->parts, teach_part, self);
        progress->rows_done += (int64_t)chunk->count;
    }
    return mlc_rows_status(fit->rows, error);
}

/* Where no plane separates the classes, the last one is at the mercy of the last few mistakes. The
 * mean over an epoch is far better (Freund and Schapire, 1999). */
static mlc_status plan_means(const school *self, mlc_error *error) {
    for (size_t k = 0; k < self->count; k++)
        self->perceptrons[k].lag.weights = take_weights(self);
    return self->fit->arena->failed ? MLC_OUT_OF_MEMORY(error, "the mean weights") : MLC_OK;
}

static void take_mean(mlc_perceptron *perceptron, size_t width) {
    mlc_loops_for(MLC_FLOAT64)->add(perceptron->plane.weights, perceptron->lag.weights, -1, width);
    perceptron->plane.intercept -= perceptron->lag.intercept;
}

static mlc_status end_epoch(school *self, mlc_error *error) {
    const mlc_fit *fit = self->fit;
    mlc_progress *progress = &self->monitor.progress;
    size_t mistakes = 0;
    progress->loss = 0;
    for (mlc_perceptron *one = self->perceptrons; one < self->perceptrons + self->count; one++) {
        mistakes += one->mistakes;
        progress->loss += one->loss / fit->rows->total_weight;
        if (one->lag.weights)
            take_mean(one, self->width);
        *one =
            (mlc_perceptron){one->plane, .positive = one->positive, .is_separated = !one->mistakes};
    }
    if (!isfinite(progress->loss))
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "the scores overflow in epoch %lld: lower learning_rate=%g, or standardize "
                        "the columns",
                        (long long)progress->epoch, progress->learning_rate);
    progress->updates += (int64_t)mistakes;
    if ((double)mistakes < (1 - least_gain) * (double)self->fewest_mistakes) {
        self->fewest_mistakes = mistakes;
        self->best_epoch = progress->epoch;
    }
    if (fit->callback || fit->validation)
        move_planes(self, TO_LAYER);
    MLC_TRY(mlc_report_record(fit->report, MLC_MISTAKES, (double)mistakes, error));
    return mlc_monitor_end_epoch(&self->monitor, error);
}

static mlc_status solve(const mlc_fit *fit, mlc_error *error) {
    school self;
    MLC_TRY(begin(&self, fit, error));
    const mlc_progress *progress = &self.monitor.progress;
    const bool automatic = fit->training->epochs == MLC_WORD && !fit->is_partial;
    const int64_t idle = epochs_for(&self, IDLE_ROWS, IDLE_EPOCHS);
    mlc_stop *stop = &fit->report->stop;
    while (!*stop) {
        const bool is_last = progress->epoch + 1 == progress->epochs ||
                             (automatic && progress->epoch - self.best_epoch >= idle);
        if (is_last && automatic)
            MLC_TRY(plan_means(&self, error));
        MLC_TRY(run_epoch(&self, error));
        MLC_TRY(end_epoch(&self, error));
        if (!*stop && !self.fewest_mistakes)
            *stop = MLC_STOP_CONVERGED;
        if (!*stop && is_last)
            *stop = MLC_STOP_OUT_OF_EPOCHS;
    }
    move_planes(&self, TO_LAYER);
    mlc_monitor_end(&self.monitor);
    return MLC_OK;
}

static const mlc_solver rule = {
    .component = {"perceptron", "Adds each mistaken row to the weights.", rule_options},
    .goes_on = true,
    .finds_bad_values = true,
    .solve = solve,
};

const mlc_kind mlc_kind_perceptron = {
    .component = {"perceptron", "Rosenblatt's perceptron, for two classes or more.", options},
    .defaults = "precision=float64",
    .loss = "perceptron",
    .classifies = true,
    .method = &rule,
};
