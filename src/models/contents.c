/* What a model file holds. */
#include "models/contents.h"

#include <string.h>
#include <zlib.h>

const mlc_flag mlc_learner_flags[] = {
    {"loss_is_open", offsetof(mlc_learner, loss_is_open)},
    {"has_seen_targets", offsetof(mlc_learner, has_seen_targets)},
    {"weights_were_given", offsetof(mlc_learner, weights_were_given)},
    {"state_was_given", offsetof(mlc_learner, state_was_given)},
    {0},
};

typedef struct {
    mlc_item_visitor visit;
    void *context;
    mlc_error *error;
} tour;

/* What is not one of the model's own tensors goes by "folder/name". No step has a slash in its
 * name, so the two never meet. */
static mlc_status show(const tour *self, const char *folder, mlc_item item) {
    char name[2 * MLC_TENSOR_NAME_SIZE];
    mlc_format(name, sizeof name, "%s/%s", folder, item.tensor.name);
    item.tensor.name = name;
    return self->visit(self->context, &item, self->error);
}

static mlc_item doubles(mlc_tensor layout, const double *values, bool is_unchecked) {
    return (mlc_item){{layout.name, layout, (double *)values, .precision = MLC_FLOAT64},
                      is_unchecked};
}

/* A checked one is never negative. */
static mlc_item scalar(const char *name, const double *value, bool is_unchecked) {
    mlc_tensor layout = mlc_tensor_vector(name, MLC_STATE, 1, 0);
    layout.rank = 0;
    layout.is_a_square = true;
    return doubles(layout, value, is_unchecked);
}

static mlc_status show_report(const tour *self, const mlc_report *report) {
    for (size_t i = 0; i < report->fact_count; i++)
        MLC_TRY(show(self, "report", scalar(report->facts[i].key, &report->facts[i].value, true)));
    for (size_t i = 0; i < MLC_HISTORIES; i++) {
        const mlc_history *history = &report->histories[i];
        const mlc_tensor layout =
            mlc_tensor_vector(mlc_history_names[i], MLC_STATE, history->count, 0);
        if (history->count)
            MLC_TRY(show(self, "history", doubles(layout, history->values, true)));
    }
    return MLC_OK;
}

static mlc_status show_table(const tour *self, const char *name, const mlc_store *store,
                             size_t rows) {
    const size_t columns = store->count / rows;
    const mlc_tensor layout = mlc_tensor_view(name, rows, columns, columns, 0);
    return store->count ? show(self, "uncertainty", doubles(layout, store->values, true)) : MLC_OK;
}

static mlc_status show_stores(const tour *self, const mlc_kind *kind, const mlc_learner *learner) {
    const mlc_store *stores = learner->stores;
    const size_t outputs = mlc_graph_outputs(&learner->graph);
    MLC_TRY(show_table(self, "standard_errors", &stores[MLC_STANDARD_ERRORS], outputs));
    MLC_TRY(show_table(self, "calibration", &stores[MLC_CALIBRATION], 2 * outputs));
    if (!stores[MLC_STATISTICS].count)
        return MLC_OK;
    const mlc_store_plan plan = kind->plan_statistics(learner);
    for (size_t t = 0; t < MLC_MOST_STORE_TENSORS && plan.tensors[t].name; t++)
        MLC_TRY(show(self, "statistics",
                     doubles(plan.tensors[t], stores[MLC_STATISTICS].values, false)));
    return MLC_OK;
}

static mlc_status show_learner(const tour *self, const mlc_kind *kind, mlc_learner *learner) {
    for (mlc_tensor_walk walk = {0}; mlc_tensor_next(&walk, learner);)
        MLC_TRY(self->visit(self->context, &(mlc_item){walk.found, false}, self->error));
    const mlc_item numbers[] = {scalar("weight_seen", &learner->weight_seen, false),
                                scalar("starting_loss", &learner->starting_loss, true),
                                scalar("rate_unit", &learner->rate_unit, false),
                                scalar("plain_rate_unit", &learner->plain_rate_unit, false),
                                scalar("curvature", &learner->curvature, false)};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        MLC_TRY(show(self, "training", numbers[i]));
    return show_stores(self, kind, learner);
}

/* A flat vector that is laid out like the trained tensors. */
static mlc_status show_companion(const tour *self, const char *folder, mlc_learner *learner,
                                 void *values) {
    for (mlc_tensor_walk walk = {0}; mlc_tensor_next(&walk, learner);) {
        walk.found.values = values;
        if (walk.found.layout.role != MLC_STATE)
            MLC_TRY(show(self, folder, (mlc_item){walk.found, true}));
    }
    return MLC_OK;
}

static mlc_status show_checkpoint(const tour *self, const mlc_model *model) {
    const mlc_stepper *stepper = &model->learner->stepper;
    for (size_t i = 0; stepper->rule && i < stepper->rule->moment_count; i++) {
        char folder[MLC_NAME_SIZE];
        mlc_format(folder, sizeof folder, "moment%zu", i + 1);
        MLC_TRY(show_companion(self, folder, model->learner,
                               stepper->moments + i * stepper->moment_bytes));
    }
    return model->loop.rows_waiting
               ? show_companion(self, "gradient", model->learner, model->loop.gradient)
               : MLC_OK;
}

mlc_status mlc_contents_visit(const mlc_model *model, bool is_checkpoint, mlc_item_visitor visit,
                              void *context, mlc_error *error) {
    const tour self = {visit, context, error};
    if (model->learner)
        MLC_TRY(show_learner(&self, model->kind, model->learner));
    if (model->learner && is_checkpoint)
        MLC_TRY(show_checkpoint(&self, model));
    return show_report(&self, &model->report);
}

mlc_stored mlc_stored_form(const mlc_named_tensor *tensor) {
    mlc_stored stored = {.name = tensor->name,
                         .type = tensor->precision == MLC_FLOAT32 ? "F32" : "F64",
                         .rank = tensor->layout.rank};
    mlc_tensor_extents(&tensor->layout, stored.shape);
    return stored;
}

mlc_array mlc_stored_rows(const mlc_stored *stored, const mlc_named_tensor *tensor) {
    const int64_t shape[] = {(int64_t)tensor->layout.rows, (int64_t)tensor->layout.columns};
    return mlc_array_of(stored->data, mlc_real_type(tensor->precision), 2, shape);
}

/* The CRC-32 of the whole file, with zeros for its own digits. */
char *mlc_checksum(char digits[MLC_CHECKSUM_DIGITS + 1], const mlc_safetensors *file) {
    static const char key[] = "\"checksum\":\"";
    const size_t length = sizeof key - 1;
    const Bytef *bytes = (const Bytef *)file->bytes;
    for (size_t at = length; at + MLC_CHECKSUM_DIGITS <= file->data_start; at++) {
        if (memcmp(bytes + at - length, key, length) != 0)
            continue;
        const size_t after = at + MLC_CHECKSUM_DIGITS;
        uLong sum = crc32_z(0, bytes, at);
        sum = crc32_z(sum, (const Bytef *)"00000000", MLC_CHECKSUM_DIGITS);
        sum = crc32_z(sum, bytes + after, file->size - after);
        mlc_format(digits, MLC_CHECKSUM_DIGITS + 1, "%08lx", sum);
        return file->bytes + at;
    }
    return NULL;
}
