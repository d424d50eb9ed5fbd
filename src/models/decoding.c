/* Decoding rows of scores: the user's, or a model's. */
#include "models/decoding.h"

#include "base/pool.h"
#include "layers/decoder.h"

#include <mlcore/ctc.h>

/* A model's scores are made and decoded about so many at a time. */
enum { PORTION_SIZE = 1 << 21 };

const mlc_option mlc_decoding_options[] = {
    MLC_INTEGER(mlc_decoding, beam, "1", "[1, 1024]",
                "How many prefixes the decoding keeps at each step; 1 is greedy."),
    {0},
};

typedef struct {
    mlc_array scores; /* [rows][steps][outputs] */
    size_t *steps;    /* [rows] */
    size_t first;     /* the row of the output for the first of these */
    const int64_t *classes;
    const mlc_sequences *output;
    mlc_decoder *decoders; /* one for each part */
} job;

static mlc_array steps_of(const mlc_array *scores, size_t row) {
    const ptrdiff_t size = (ptrdiff_t)mlc_type_size((mlc_type)scores->type);
    return (mlc_array){(char *)scores->data + (ptrdiff_t)row * scores->strides[0] * size,
                       scores->type,
                       2,
                       {scores->shape[1], scores->shape[2]},
                       {scores->strides[1], scores->strides[2]}};
}

static void decode_part(void *context, size_t part, size_t parts) {
    const job *self = context;
    mlc_decoder decoder = self->decoders[part];
    for (size_t row = part; row < (size_t)self->scores.shape[0]; row += parts) {
        const mlc_array steps = steps_of(&self->scores, row);
        mlc_decoder_begin(&decoder);
        for (size_t step = 0; step < self->steps[row]; step++) {
            mlc_array_read((mlc_block){decoder.logits, 0}, &steps, (mlc_picks){NULL, step, 1},
                           MLC_FLOAT64);
            mlc_decoder_step(&decoder);
        }
        mlc_decoder_end(&decoder);
        mlc_sequence_write(self->output, self->first + row, decoder.spelled, decoder.length,
                           self->classes);
    }
}

/* For self->scores as they are shaped now, or fewer rows. */
static mlc_status plan(job *self, mlc_decoding decoding, size_t parts, mlc_arena *arena,
                       mlc_error *error) {
    const int64_t *shape = self->scores.shape;
    self->steps = mlc_take(arena, (size_t)shape[0], sizeof *self->steps);
    self->decoders = mlc_take(arena, parts, sizeof *self->decoders);
    for (size_t part = 0; self->decoders && part < parts; part++)
        self->decoders[part] =
            mlc_decoder_plan((size_t)shape[1], (size_t)shape[2], (size_t)decoding.beam, arena);
    return arena->failed ? MLC_OUT_OF_MEMORY(error, "the decoding") : MLC_OK;
}

static mlc_status read_options(mlc_decoding *decoding, const char *text, mlc_error *error) {
    mlc_options options;
    MLC_TRY(mlc_options_parse(&options, text, NULL, error));
    MLC_TRY(mlc_options_read(&options, mlc_decoding_options, decoding, error));
    return mlc_options_finish(&options, error);
}

/* ---- A model's scores ---- */

mlc_status mlc_decoding_room(size_t *room, const mlc_model *model, const mlc_dataset *data,
                             mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    MLC_TRY(mlc_dataset_require_memory(data, "decoded", error));
    const mlc_learner *learner = model->learner;
    if (!mlc_learner_spells(learner))
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "only a network with loss=ctc can be decoded; this model's loss is %s",
                        learner->criterion.loss->component.name);
    const mlc_rows rows = mlc_rows_all(data);
    MLC_TRY(mlc_learner_check_shape(learner, &rows, error));
    MLC_TRY(mlc_learner_check_lengths(learner, &rows, error));
    *room = mlc_learner_output_grid(learner, data->shape).size;
    return MLC_OK;
}

static mlc_status score_portion(const job *self, const mlc_model *model, const mlc_dataset *data,
                                mlc_error *error) {
    const mlc_picks picks = {data->index, self->first, (size_t)self->scores.shape[0]};
    mlc_dataset *portion;
    MLC_TRY(mlc_dataset_pick(&portion, data, picks, error));
    const mlc_status status = mlc_model_predict_scores(model, portion, &self->scores, error);
    mlc_dataset_free(portion);
    for (size_t i = 0; i < picks.count; i++)
        self->steps[i] =
            mlc_graph_length(&model->learner->graph, mlc_dataset_length(data, mlc_pick(picks, i)));
    return status;
}

static mlc_status decode_portions(job *self, const mlc_model *model, const mlc_dataset *data,
                                  mlc_decoding decoding, mlc_arena *arena, mlc_error *error) {
    const mlc_graph *graph = &model->learner->graph;
    const size_t steps = mlc_learner_output_grid(model->learner, data->shape).size;
    const size_t outputs = mlc_graph_outputs(graph), size = mlc_max(steps * outputs, 1);
    const size_t parts = mlc_min(mlc_model_threads(model), data->count);
    const size_t rows = mlc_even_step(data->count, mlc_max(PORTION_SIZE / size, parts));
    self->scores =
        mlc_array_of(mlc_take_uncleared(arena, rows, size * mlc_real_size(graph->precision)),
                     mlc_real_type(graph->precision), 3,
                     (int64_t[]){(int64_t)rows, (int64_t)steps, (int64_t)outputs});
    MLC_TRY(plan(self, decoding, parts, arena, error));
    for (; self->first < data->count; self->first += rows) {
        self->scores.shape[0] = (int64_t)mlc_min(rows, data->count - self->first);
        MLC_TRY(score_portion(self, model, data, error));
        mlc_parallel(parts, decode_part, self);
    }
    return mlc_sequences_check_room(self->output, error);
}

mlc_status mlc_decode_rows(const mlc_sequences *output, const mlc_model *model,
                           const mlc_dataset *data, mlc_decoding decoding, mlc_error *error) {
    MLC_TRY(mlc_classes_check_type(&model->learner->classes, &output->labels, "labels", error));
    job self = {.classes = model->learner->classes.labels, .output = output};
    mlc_arena arena = {0};
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = decode_portions(&self, model, data, decoding, &arena, error);
    mlc_float_mode_leave(host);
    mlc_arena_free(&arena);
    return status;
}

mlc_status mlc_model_decode(const mlc_model *model, const mlc_dataset *rows, const char *options,
                            const mlc_array *labels, const mlc_array *lengths, mlc_error *error) {
    size_t room;
    mlc_decoding decoding;
    mlc_sequences output;
    MLC_TRY(mlc_decoding_room(&room, model, rows, error));
    MLC_TRY(read_options(&decoding, options, error));
    MLC_TRY(mlc_sequences_expect(&output, labels, lengths, rows->count, error));
    return mlc_decode_rows(&output, model, rows, decoding, error);
}

/* ---- The user's ---- */

static mlc_status read_classes(job *self, const mlc_array *given, mlc_arena *arena,
                               mlc_error *error) {
    const size_t count = (size_t)self->scores.shape[2] - MLC_FIRST_CLASS;
    int64_t *labels = mlc_take(arena, count, sizeof *labels);
    mlc_sequences list = {.name = "classes"};
    if (!labels)
        return MLC_OUT_OF_MEMORY(error, "the class labels");
    if (given)
        MLC_TRY(mlc_array_expect(&list.labels, given, "classes", count, 1, error));
    for (size_t i = 0; i < count; i++) {
        labels[i] = (int64_t)(MLC_FIRST_CLASS + i);
        if (given)
            MLC_TRY(mlc_sequence_label(&labels[i], &list, i, 0, error));
        MLC_TRY(mlc_classes_check_type(&(mlc_classes){&labels[i], 1}, &self->output->labels,
                                       "labels", error));
    }
    self->classes = labels;
    return MLC_OK;
}

static mlc_status check_row(const job *self, size_t row, mlc_error *error) {
    const mlc_array steps = steps_of(&self->scores, row);
    const mlc_decoder *decoder = self->decoders;
    for (size_t step = 0; step < self->steps[row]; step++) {
        mlc_array_read((mlc_block){decoder->logits, 0}, &steps, (mlc_picks){NULL, step, 1},
                       MLC_FLOAT64);
        const size_t output =
            mlc_loops_for(MLC_FLOAT64)->find_nonfinite(decoder->logits, decoder->outputs);
        if (output < decoder->outputs)
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "scores is not finite at row %zu, step %zu, output %zu", row, step,
                            output);
    }
    return MLC_OK;
}

static mlc_status decode_scores(job *self, const mlc_array *steps, const mlc_array *classes,
                                mlc_decoding decoding, mlc_arena *arena, mlc_error *error) {
    const size_t rows = (size_t)self->scores.shape[0], most = (size_t)self->scores.shape[1];
    mlc_array counts = {0};
    if (steps)
        MLC_TRY(mlc_array_expect(&counts, steps, "steps", rows, 1, error));
    MLC_TRY(read_classes(self, classes, arena, error));
    MLC_TRY(plan(self, decoding, 1, arena, error));
    for (size_t row = 0; row < rows; row++) {
        MLC_TRY(mlc_length_read(&self->steps[row], &counts, row, most, "scores", error));
        MLC_TRY(check_row(self, row, error));
    }
    decode_part(self, 0, 1);
    return mlc_sequences_check_room(self->output, error);
}

mlc_status mlc_decode(const mlc_array *scores, const mlc_array *steps, const mlc_array *classes,
                      const char *options, const mlc_array *labels, const mlc_array *lengths,
                      mlc_error *error) {
    mlc_decoding decoding;
    mlc_sequences output;
    MLC_TRY(mlc_array_check(scores, "scores", error));
    if (scores->rank != 3 || scores->shape[2] <= MLC_FIRST_CLASS)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "scores must be [rows, steps, outputs], with an output for the blank and "
                        "one for each class");
    MLC_TRY(read_options(&decoding, options, error));
    MLC_TRY(mlc_sequences_expect(&output, labels, lengths, (size_t)scores->shape[0], error));
    job self = {.scores = *scores, .output = &output};
    mlc_arena arena = {0};
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = decode_scores(&self, steps, classes, decoding, &arena, error);
    mlc_float_mode_leave(host);
    mlc_arena_free(&arena);
    return status;
}
