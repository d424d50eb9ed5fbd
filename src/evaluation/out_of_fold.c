/* The models that a cross-validation has kept, and their predictions for the rows they never saw.
 */
#include "evaluation/contest.h"

#include <math.h>
#include <stdlib.h>

static uint64_t digest_rows(const mlc_dataset *data) {
    uint64_t digest = data->rows;
    for (size_t i = 0; i < data->count; i++)
        digest = digest * UINT64_C(0x9e3779b97f4a7c15) + mlc_dataset_row(data, i);
    return digest;
}

static int compare_labels(const void *a, const void *b) {
    const int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

/* Those of any fold's model, and those of the rows, which no model may have seen. */
static mlc_status gather_classes(mlc_study *study, const mlc_rows *rows, mlc_error *error) {
    const mlc_learner *first = study->models[0]->learner;
    mlc_classes found = {0};
    if (first->classes.count && mlc_learner_takes_targets(first) && rows->data->targets == 1 &&
        mlc_rows_are_labelled(rows))
        MLC_TRY(mlc_classes_find(&found, rows, &study->arena, error));
    size_t count = found.count;
    for (size_t f = 0; f < study->folds; f++)
        count += study->models[f]->learner->classes.count;
    int64_t *labels = mlc_take(&study->arena, count, sizeof *labels), *end = labels;
    if (!labels)
        return MLC_OUT_OF_MEMORY(error, "the class labels");
    for (size_t f = 0; f <= study->folds; f++) {
        const mlc_classes more = f < study->folds ? study->models[f]->learner->classes : found;
        for (size_t c = 0; c < more.count; c++)
            *end++ = more.labels[c];
    }
    qsort(labels, count, sizeof *labels, compare_labels);
    study->classes.labels = labels;
    for (size_t i = 0; i < count; i++)
        if (!i || labels[i] != labels[i - 1])
            labels[study->classes.count++] = labels[i];
    return MLC_OK;
}

mlc_status mlc_contest_remember(const mlc_contest *contest, mlc_error *error) {
    mlc_study *study = contest->study;
    const mlc_division *division = &contest->division;
    const mlc_dataset *data = division->rows.data;
    study->row_count = data->count;
    study->row_digest = digest_rows(data);
    if (!(study->holders = mlc_take(&study->arena, data->count, sizeof *study->holders)))
        return MLC_OUT_OF_MEMORY(error, "the folds of the rows");
    for (size_t place = 0, i = 0; i < division->rows.count; place++)
        if (mlc_dataset_row(data, place) == mlc_rows_at(&division->rows, i))
            study->holders[place] = (uint32_t)(mlc_division_part(division, division->keys[i++]) +
                                               !division->is_forward);
    return gather_classes(study, &division->rows, error);
}

static mlc_status check_kept(const mlc_study *study, mlc_error *error) {
    if (!study)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the study is NULL");
    return study->models
               ? MLC_OK
               : MLC_FAIL(error, MLC_ERROR_STATE,
                          "the study has no models; cross-validate with keep_models=true");
}

mlc_status mlc_study_model(mlc_model **model, const mlc_study *study, int64_t fold,
                           mlc_error *error) {
    MLC_REQUIRE(model, error);
    *model = NULL;
    MLC_TRY(check_kept(study, error));
    if ((uint64_t)fold >= study->folds)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "fold is %lld; expected 0 to %zu",
                        (long long)fold, study->folds - 1);
    return mlc_model_clone(model, study->models[fold], error);
}

int64_t mlc_study_classes(const mlc_study *study, const int64_t **labels) {
    const mlc_classes classes = study ? study->classes : (mlc_classes){0};
    if (labels)
        *labels = classes.count ? classes.labels : NULL;
    return (int64_t)classes.count;
}

typedef struct {
    const mlc_study *study;
    const mlc_dataset *dataset;
    bool wants_probabilities;
    mlc_array output; /* [rows][columns] */
    size_t columns;
    /* Of the present fold: */
    mlc_dataset *held;
    mlc_arena arena;
} predicting;

static size_t columns_of(const predicting *self, const mlc_model *model, size_t classes) {
    return !classes ? (size_t)mlc_model_outputs(model) : self->wants_probabilities ? classes : 1;
}

/* A row of a fold's predictions, whose columns may be only some of the study's classes. */
static void copy_row(const predicting *self, size_t place, const mlc_array *from, size_t row,
                     mlc_classes known) {
    const bool is_aligned = self->wants_probabilities && known.count;
    for (size_t j = 0, k = 0; j < self->columns; j++)
        if (!is_aligned)
            mlc_array_copy_element(&self->output, place, from, row, j);
        else if (k < known.count && known.labels[k] == self->study->classes.labels[j])
            mlc_array_set(&self->output, place, j, mlc_array_get(from, row, k++));
        else
            mlc_array_set(&self->output, place, j, 0);
}

static mlc_status predict_fold(predicting *self, size_t fold, mlc_error *error) {
    const mlc_study *study = self->study;
    const mlc_model *model = study->models[fold];
    const mlc_classes known = model->learner->classes;
    size_t count = 0;
    for (size_t place = 0; place < study->row_count; place++)
        count += study->holders[place] == fold + 1;
    MLC_TRY(mlc_dataset_begin_subset(&self->held, self->dataset, count, error));
    const size_t columns = columns_of(self, model, known.count);
    const mlc_type type = (mlc_type)self->output.type;
    size_t *places = mlc_take(&self->arena, count, sizeof *places);
    const mlc_array values =
        mlc_array_of(mlc_take(&self->arena, count, columns * mlc_type_size(type)), type, 2,
                     (int64_t[]){(int64_t)count, (int64_t)columns});
    if (self->arena.failed)
        return MLC_OUT_OF_MEMORY(error, "the predictions");
    for (size_t place = 0, i = 0; i < count; place++) {
        self->held->index[i] = mlc_dataset_row(self->dataset, places[i] = place);
        i += study->holders[place] == fold + 1;
    }
    MLC_TRY((self->wants_probabilities ? mlc_model_predict_proba
                                       : mlc_model_predict)(model, self->held, &values, error));
    for (size_t i = 0; i < count; i++)
        copy_row(self, places[i], &values, i, known);
    return MLC_OK;
}

static mlc_status predict(predicting self, const mlc_array *output, mlc_error *error) {
    const mlc_study *study = self.study;
    MLC_TRY(check_kept(study, error));
    MLC_TRY(mlc_dataset_require_memory(self.dataset, "predicted", error));
    if (self.dataset->count != study->row_count || digest_rows(self.dataset) != study->row_digest)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "these are not the %zu rows that were cross-validated", study->row_count);
    for (size_t fold = 0; fold < study->folds; fold++)
        if (mlc_graph_last(&study->models[fold]->learner->graph)->grid.rank)
            return MLC_FAIL(error, MLC_ERROR_STATE,
                            "out-of-fold predictions need one prediction a row, not one for each "
                            "step or pixel; predict with each fold's model");
    self.columns = columns_of(&self, study->models[0], study->classes.count);
    MLC_TRY(
        mlc_array_expect(&self.output, output, "output", study->row_count, self.columns, error));
    mlc_status status = MLC_OK;
    const mlc_float_mode host = mlc_float_mode_enter();
    for (size_t fold = 0; !status && fold < study->folds; fold++) {
        status = predict_fold(&self, fold, error);
        mlc_dataset_free(self.held);
        mlc_arena_free(&self.arena);
    }
    for (size_t place = 0; !status && mlc_array_is_float(output) && place < study->row_count;
         place++)
        for (size_t j = 0; !study->holders[place] && j < self.columns; j++)
            mlc_array_set(&self.output, place, j, NAN);
    mlc_float_mode_leave(host);
    return status;
}

mlc_status mlc_study_predict(const mlc_study *study, const mlc_dataset *dataset,
                             const mlc_array *output, mlc_error *error) {
    return predict((predicting){.study = study, .dataset = dataset}, output, error);
}

mlc_status mlc_study_predict_proba(const mlc_study *study, const mlc_dataset *dataset,
                                   const mlc_array *output, mlc_error *error) {
    return predict((predicting){.study = study, .dataset = dataset, .wants_probabilities = true},
                   output, error);
}
