/* The results of a study: summing them up, and reading them. */
#include "evaluation/study.h"

#include "base/json.h"

#include <math.h>
#include <string.h>

/* NULL if there is no memory. */
static mlc_varied *find_varied(mlc_study *study, mlc_text name) {
    mlc_varied **link = &study->varied;
    while (*link && !mlc_text_is(name, (*link)->name))
        link = &(*link)->next;
    if (*link)
        return *link;
    char *copy = mlc_take(&study->arena, name.length + 1, 1);
    double *values = mlc_take(&study->arena, study->candidates.count, sizeof *values);
    const mlc_varied made = {copy, values, NULL};
    if (!copy || !values)
        return NULL;
    memcpy(copy, name.start, name.length);
    for (size_t c = 0; c < study->candidates.count; c++)
        values[c] = NAN;
    return *link = mlc_take_copy(&study->arena, &made, 1, sizeof made);
}

static void note_options(mlc_study *study, size_t candidate) {
    for (mlc_text rest = mlc_text_of(study->candidates.options[candidate]); rest.length;) {
        mlc_text value = mlc_text_cut(&rest, ' ');
        const mlc_varied *varied = find_varied(study, mlc_text_cut(&value, '='));
        double number;
        if (varied && mlc_parse_number(value, &number))
            varied->values[candidate] = number;
    }
}

mlc_status mlc_study_plan(mlc_study *study, bool scores_training, mlc_error *error) {
    const size_t count = study->candidates.count;
    mlc_arena *arena = &study->arena;
    for (int side = 0; side < (scores_training ? MLC_FOLD_SIDES : 1); side++)
        study->sides[side] = (mlc_scores){mlc_take(arena, count * study->folds, sizeof(double)),
                                          mlc_take(arena, count, sizeof(double)),
                                          mlc_take(arena, count, sizeof(double))};
    study->rows = mlc_take(arena, count, sizeof(double));
    study->fits = mlc_take(arena, count, sizeof(double));
    study->failures = mlc_take(arena, count, sizeof(mlc_error));
    for (size_t c = 0; c < count; c++)
        note_options(study, c);
    return arena->failed ? MLC_OUT_OF_MEMORY(error, "the study") : MLC_OK;
}

static void sum_up(const mlc_study *study, mlc_scores side, size_t candidate) {
    const double folds = (double)study->folds;
    double *scores = side.scores + candidate * study->folds, shift = 0, length = 0;
    for (size_t f = 0; study->failures[candidate].status && f < study->folds; f++)
        scores[f] = NAN;
    for (size_t f = 0; f < study->folds; f++)
        shift += (scores[f] - scores[0]) / folds;
    const double mean = side.means[candidate] = scores[0] + shift;
    for (size_t f = 0; f < study->folds; f++)
        length = hypot(length, scores[f] - mean);
    side.deviations[candidate] = length / sqrt(folds - 1);
}

mlc_status mlc_study_conclude(mlc_study *study, mlc_error *error) {
    const size_t count = study->candidates.count;
    const double *means = study->sides[MLC_HELD].means, sign = study->higher_is_better ? 1 : -1;
    study->best = count;
    for (size_t c = 0; c < count; c++) {
        for (int side = 0; side < MLC_FOLD_SIDES && study->sides[side].scores; side++)
            sum_up(study, study->sides[side], c);
        if (study->failures[c].status)
            study->rows[c] = study->fits[c] = NAN;
        else if (study->best == count || sign * means[c] > sign * means[study->best])
            study->best = c;
    }
    if (study->best < count)
        return MLC_OK;
    const mlc_status status = (mlc_status)study->failures[0].status;
    if (error)
        *error = study->failures[0];
    return !study->varied
               ? status
               : mlc_error_at(status, error, "every candidate failed, the first being %s",
                              study->candidates.options[0]);
}

void mlc_study_free(mlc_study *study) {
    if (!study)
        return;
    for (size_t f = 0; study->models && f < study->folds; f++)
        mlc_model_free(study->models[f]);
    mlc_arena_free(&study->arena);
    mlc_free(study);
}

int64_t mlc_study_candidates(const mlc_study *study) {
    return study ? (int64_t)study->candidates.count : 0;
}

int64_t mlc_study_folds(const mlc_study *study) {
    return study ? (int64_t)study->folds : 0;
}

int64_t mlc_study_best(const mlc_study *study) {
    return study ? (int64_t)study->best : -1;
}

static bool has_candidate(const mlc_study *study, int64_t candidate) {
    return study && (uint64_t)candidate < study->candidates.count;
}

const char *mlc_study_options(const mlc_study *study, int64_t candidate) {
    return has_candidate(study, candidate) ? study->candidates.options[candidate] : NULL;
}

const char *mlc_study_failure(const mlc_study *study, int64_t candidate) {
    return has_candidate(study, candidate) && study->failures[candidate].status
               ? study->failures[candidate].message
               : NULL;
}

typedef struct {
    const char *name;
    const double *values; /* [candidates][length], or NULL */
    size_t length;
} series;

enum { SERIES = 8 };

static series series_of(const mlc_study *study, size_t index) {
    const mlc_scores held = study->sides[MLC_HELD], training = study->sides[MLC_TRAINING];
    const series all[SERIES] = {{"mean", held.means, 1},
                                {"deviation", held.deviations, 1},
                                {"scores", held.scores, study->folds},
                                {"training_mean", training.means, 1},
                                {"training_deviation", training.deviations, 1},
                                {"training_scores", training.scores, study->folds},
                                {"rows", study->rows, 1},
                                {"fits", study->fits, 1}};
    return all[index];
}

static series series_named(const mlc_study *study, const char *key) {
    for (size_t i = 0; i < SERIES; i++)
        if (strcmp(key, series_of(study, i).name) == 0)
            return series_of(study, i);
    for (const mlc_varied *varied = study->varied; varied; varied = varied->next)
        if (strcmp(key, varied->name) == 0)
            return (series){varied->name, varied->values, 1};
    return (series){0};
}

int64_t mlc_study_values(const mlc_study *study, const char *key, const double **values) {
    const series found = study && key ? series_named(study, key) : (series){0};
    if (values)
        *values = found.values;
    return found.values ? (int64_t)(study->candidates.count * found.length) : 0;
}

static json_t *candidate_json(const mlc_study *study, size_t candidate) {
    json_t *item = json_pack("{ss ss?}", "options", study->candidates.options[candidate], "failure",
                             mlc_study_failure(study, (int64_t)candidate));
    for (size_t i = 0; item && i < SERIES; i++) {
        const series one = series_of(study, i);
        if (!one.values)
            continue;
        const double *values = one.values + candidate * one.length;
        if (json_object_set_new(item, one.name,
                                one.length > 1 ? mlc_json_numbers(values, one.length)
                                               : mlc_json_number(*values))) {
            json_decref(item);
            item = NULL;
        }
    }
    return item;
}

mlc_status mlc_study_json(const mlc_study *study, char **json, mlc_error *error) {
    MLC_REQUIRE(json, error);
    *json = NULL;
    MLC_REQUIRE(study, error);
    json_t *candidates = json_array();
    for (size_t c = 0; c < study->candidates.count; c++)
        mlc_json_append(&candidates, candidate_json(study, c));
    return mlc_json_hand_over(json,
                              json_pack("{ss sb sI sI so}", "metric", study->metric,
                                        "higher_is_better", study->higher_is_better, "folds",
                                        (json_int_t)study->folds, "best", (json_int_t)study->best,
                                        "candidates", candidates),
                              error);
}
