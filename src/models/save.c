/* Saving a model. Its header holds no fractions, which all go into tensors or option texts, so the
 * bytes depend on no locale. */
#include "io/replace.h"
#include "models/contents.h"
#include "models/description.h"

#include <mlcore/file.h>
#include <string.h>

/* ---- The metadata ---- */

static json_t *learnt_steps(const mlc_learner *learner) {
    const mlc_pipeline *pipelines[] = {&learner->inputs, &learner->targets};
    json_t *names = json_array();
    for (size_t p = 0; p < 2; p++)
        for (size_t i = 0; i < pipelines[p]->count; i++)
            if (pipelines[p]->steps[i].is_learnt)
                mlc_json_append(&names, json_string(pipelines[p]->steps[i].name));
    return names;
}

/* The options of a loss are all numbers. */
static json_t *loss_options(const mlc_criterion *criterion) {
    char text[4 * MLC_ASSIGNMENT_SIZE] = "";
    for (const mlc_option *option = criterion->loss->component.options; option && option->name;
         option++)
        mlc_append(text, sizeof text, "%s%s=%.17g", *text ? " " : "", option->name,
                   *(const double *)(criterion->settings.bytes + option->offset));
    return json_string(text);
}

/* Adds `more` to *object, and on failure releases both and sets *object to NULL. */
static void extend(json_t **object, json_t *more) {
    if (json_object_update_new(*object, more)) {
        json_decref(*object);
        *object = NULL;
    }
}

static json_t *state_of(const mlc_model *model, bool is_checkpoint) {
    json_t *state = json_pack("{ss}", "stop", mlc_stop_name(model->report.stop));
    const mlc_learner *learner = model->learner;
    if (!learner)
        return state;
    extend(&state,
           json_pack("{ss so so sI sI}", "built_with", learner->option_text, "loss_options",
                     loss_options(&learner->criterion), "learnt", learnt_steps(learner), "batches",
                     (json_int_t)learner->batches, "epochs", (json_int_t)learner->epochs));
    for (const mlc_flag *flag = mlc_learner_flags; flag->key; flag++)
        extend(&state, json_pack("{sb}", flag->key, *((const bool *)learner + flag->offset)));
    if (is_checkpoint && learner->stepper.rule)
        extend(&state, json_pack("{sssI}", "rule", learner->stepper.rule->component.name, "steps",
                                 (json_int_t)learner->stepper.steps));
    if (is_checkpoint && model->loop.rows_waiting)
        extend(&state, json_pack("{sI}", "rows_waiting", (json_int_t)model->loop.rows_waiting));
    return state;
}

/* The container's metadata are all strings, so JSON goes in as its text. */
static json_t *as_text(json_t *value) {
    const size_t length = value ? json_dumpb(value, NULL, 0, JSON_COMPACT) : 0;
    char *text = length ? mlc_allocate(length, 1) : NULL;
    const bool is_written = text && json_dumpb(value, text, length, JSON_COMPACT) == length;
    json_t *string = is_written ? json_stringn(text, length) : NULL;
    mlc_free(text);
    json_decref(value);
    return string;
}

static json_t *metadata_of(const mlc_model *model, bool is_checkpoint) {
    char format[16];
    mlc_format(format, sizeof format, "%d", MLC_FORMAT);
    return json_pack("{ss ss so so}", "mlcore_format", format, "checksum", "00000000",
                     "description", as_text(mlc_model_description(model)), "state",
                     as_text(state_of(model, is_checkpoint)));
}

/* ---- The tensors: they are counted, listed, and then copied ---- */

static mlc_status count_item(void *count, const mlc_item *item, mlc_error *error) {
    (void)item, (void)error;
    ++*(size_t *)count;
    return MLC_OK;
}

static mlc_status list_item(void *context, const mlc_item *item, mlc_error *error) {
    mlc_safetensors *file = context;
    mlc_stored *stored = &file->tensors[file->count++];
    *stored = mlc_stored_form(&item->tensor);
    stored->name = mlc_take_text(&file->arena, stored->name);
    return stored->name ? MLC_OK : MLC_OUT_OF_MEMORY(error, "the header");
}

/* What could not be loaded is not saved. */
static mlc_status copy_item(void *context, const mlc_item *item, mlc_error *error) {
    const mlc_stored **next = (const mlc_stored **)context;
    const mlc_array rows = mlc_stored_rows((*next)++, &item->tensor);
    mlc_tensor_copy_out(&item->tensor, &rows);
    return item->is_unchecked ? MLC_OK : mlc_tensor_admit(&item->tensor, &rows, error);
}

static mlc_status fill(mlc_safetensors *file, const mlc_model *model, bool is_checkpoint,
                       mlc_error *error) {
    size_t count = 0;
    MLC_TRY(mlc_contents_visit(model, is_checkpoint, count_item, &count, error));
    const mlc_stored *next = file->tensors = mlc_take(&file->arena, count, sizeof *file->tensors);
    if (!file->tensors || !file->metadata)
        return MLC_OUT_OF_MEMORY(error, "the header");
    MLC_TRY(mlc_contents_visit(model, is_checkpoint, list_item, file, error));
    MLC_TRY(mlc_safetensors_lay_out(file, error));
    MLC_TRY(mlc_contents_visit(model, is_checkpoint, copy_item, (void *)&next, error));
    char digits[MLC_CHECKSUM_DIGITS + 1], *place = mlc_checksum(digits, file);
    memcpy(place, digits, MLC_CHECKSUM_DIGITS);
    return MLC_OK;
}

/* ---- The user's calls ---- */

mlc_status mlc_model_save_memory(const mlc_model *model, int is_checkpoint, void **bytes,
                                 int64_t *size, mlc_error *error) {
    MLC_REQUIRE(bytes, error);
    *bytes = NULL;
    MLC_REQUIRE(size, error);
    *size = 0;
    MLC_REQUIRE(model, error);
    const mlc_float_mode host = mlc_float_mode_enter();
    mlc_safetensors file = {.metadata = metadata_of(model, is_checkpoint)};
    const mlc_status status = fill(&file, model, is_checkpoint, error);
    mlc_float_mode_leave(host);
    if (status) {
        mlc_free(file.bytes);
    } else {
        *bytes = file.bytes;
        *size = (int64_t)file.size;
    }
    json_decref(file.metadata);
    mlc_safetensors_free(&file);
    return status;
}

static mlc_status save(const mlc_model *model, bool is_checkpoint, const char *path,
                       mlc_error *error) {
    void *bytes;
    int64_t size;
    mlc_status status = mlc_model_save_memory(model, is_checkpoint, &bytes, &size, error);
    if (!status)
        status = mlc_file_replace(path, bytes, (size_t)size, error);
    mlc_free(bytes);
    return mlc_error_at(status, error, "%.300s", path);
}

mlc_status mlc_model_save(const mlc_model *model, const char *path, mlc_error *error) {
    MLC_REQUIRE(model, error);
    MLC_REQUIRE(path, error);
    return save(model, false, path, error);
}

mlc_status mlc_model_save_checkpoint(const mlc_model *model, const char *path, mlc_error *error) {
    MLC_REQUIRE(model, error);
    MLC_REQUIRE(path, error);
    return save(model, true, path, error);
}
