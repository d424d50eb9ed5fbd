/* Cross-validation, searches and curves: each fits some candidates on each fold. */
#include "evaluation/contest.h"

#include "evaluation/jobs.h"
#include "evaluation/metric.h"
#include "models/targets.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

/* ---- Fitting the cells ---- */

typedef struct {
    mlc_contest *contest;
    mlc_scorer scorer;
    size_t *cells; /* that need a fit */
    /* By candidate: 1 + the first fold that is known to fail, or 0. The folds before it are still
     * tried, so that the message does not depend on timing. */
    size_t *failed;
    /* The first cell that is known to lack memory, or SIZE_MAX. It might have been the best, so it
     * ends the study. */
    size_t starved;
    mlc_error starvation;
    pthread_mutex_t lock; /* of those three, and the study's failures */
} fitting;

/* What one cell owns. */
typedef struct {
    mlc_dataset *sides[MLC_FOLD_SIDES];
    mlc_model *model;
    mlc_arena arena;
} trial;

/* The rows of each class. Check arena->failed afterwards. */
static double *count_classes(const mlc_contest *contest, mlc_rows rows, mlc_arena *arena) {
    double *counts = mlc_take(arena, contest->classes.count, sizeof *counts);
    rows.weights = NULL;
    rows.classes = contest->division.rows.classes;
    if (counts)
        mlc_classes_weigh(counts, &rows, NULL);
    return counts;
}

/* Fails, with `effect` and its cause, if one side lacks a class that `others` have. */
static mlc_status require_classes(const mlc_contest *contest, trial *own, mlc_fold_side side,
                                  mlc_rows others, const char *effect, mlc_error *error) {
    const double *has = count_classes(contest, mlc_rows_all(own->sides[side]), &own->arena),
                 *needs = count_classes(contest, others, &own->arena),
                 *all = count_classes(contest, contest->division.rows, &own->arena);
    if (own->arena.failed)
        return MLC_OUT_OF_MEMORY(error, "counting the classes");
    for (size_t c = 0; c < contest->classes.count; c++)
        if (needs[c] > 0 && has[c] == 0)
            return MLC_FAIL(
                error, MLC_ERROR_DATA,
                "%s; the %s rows lack class %lld, which has %.0f row%s in all%s", effect,
                side == MLC_HELD ? "held-out" : "training", (long long)contest->classes.labels[c],
                all[c], all[c] > 1 ? "s" : "",
                all[c] < (double)contest->study->folds ? " and so is rarer than the folds" : "");
    return MLC_OK;
}

/* Passes on the `status` of work on one side. A complaint about classes gains its cause. */
static mlc_status explain(mlc_status status, const mlc_contest *contest, trial *own,
                          mlc_fold_side side, mlc_error *error) {
    if (status && status != MLC_ERROR_MEMORY && contest->classes.count &&
        strstr(error->message, "class")) {
        const mlc_error effect = *error;
        MLC_TRY(require_classes(contest, own, side, contest->division.rows, effect.message, error));
    }
    return status;
}

static mlc_status take_training(mlc_dataset **train, const mlc_contest *contest, size_t candidate,
                                size_t fold, mlc_error *error) {
    const mlc_span span = mlc_fold_training(&contest->division, fold);
    if (!contest->sizes)
        return mlc_span_subset(train, &contest->division, span, error);
    const double size = contest->sizes[candidate],
                 rows = (double)mlc_span_rows(&contest->division, span);
    if (round(size) > rows)
        return MLC_FAIL(error, MLC_ERROR_DATA, "there are only %.0f training rows", rows);
    return mlc_span_sample(train, &contest->division, span,
                           (size_t)round(size > 1 ? size : size * rows), contest->order, error);
}

static mlc_status try_cell(const fitting *self, trial *own, size_t cell, size_t threads,
                           mlc_error *error) {
    const mlc_contest *contest = self->contest;
    const mlc_study *study = contest->study;
    const size_t candidate = cell / study->folds, fold = cell % study->folds;
    MLC_TRY(take_training(&own->sides[MLC_TRAINING], contest, candidate, fold, error));
    MLC_TRY(mlc_span_subset(&own->sides[MLC_HELD], &contest->division,
                            mlc_fold_held(&contest->division, fold), error));
    if (contest->classes.count && self->scorer.type->need == MLC_NEEDS_MODEL)
        MLC_TRY(require_classes(contest, own, MLC_TRAINING, mlc_rows_all(own->sides[MLC_HELD]),
                                "metric=loss cannot score a class that the model never saw",
                                error));
    mlc_status status =
        mlc_fit_variant(&own->model, contest->model, mlc_contest_changes(contest, candidate),
                        own->sides[MLC_TRAINING], threads, contest->watch, error);
    MLC_TRY(explain(status, contest, own, MLC_TRAINING, error));
    for (int side = 0; side < MLC_FOLD_SIDES && study->sides[side].scores; side++) {
        status = mlc_scorer_score(&study->sides[side].scores[cell], &self->scorer, own->model,
                                  own->sides[side], error);
        MLC_TRY(explain(status, contest, own, (mlc_fold_side)side, error));
    }
    contest->rows[cell] = own->sides[MLC_TRAINING]->count;
    return study->models ? mlc_model_clone(&study->models[fold], own->model, error) : MLC_OK;
}

/* Whether no earlier failure makes the cell needless; if so, notes any `failure` of its own. */
static bool still_matters(fitting *self, size_t cell, const mlc_error *failure) {
    const mlc_study *study = self->contest->study;
    const size_t candidate = cell / study->folds, fold = cell % study->folds;
    pthread_mutex_lock(&self->lock);
    const bool matters =
        cell < self->starved && (!self->failed[candidate] || fold < self->failed[candidate]);
    if (matters && failure) {
        self->failed[candidate] = fold + 1;
        study->failures[candidate] = *failure;
    }
    if (matters && failure && failure->status == MLC_ERROR_MEMORY) {
        self->starved = cell;
        self->starvation = *failure;
    }
    pthread_mutex_unlock(&self->lock);
    return matters;
}

static void fit_cell(void *context, size_t index, size_t threads) {
    fitting *self = context;
    const size_t cell = self->cells[index];
    if (self->contest->watch->has_stopped || !still_matters(self, cell, NULL))
        return;
    trial own = {0};
    mlc_error failure;
    if (mlc_error_at(try_cell(self, &own, cell, threads, &failure), &failure, "fold %zu",
                     cell % self->contest->study->folds))
        still_matters(self, cell, &failure);
    mlc_arena_free(&own.arena);
    mlc_model_free(own.model);
    mlc_dataset_free(own.sides[MLC_HELD]);
    mlc_dataset_free(own.sides[MLC_TRAINING]);
}

static mlc_status fit_cells(mlc_contest *contest, mlc_scorer scorer, mlc_error *error) {
    const mlc_study *study = contest->study;
    const size_t cells = study->candidates.count * study->folds;
    fitting self = {.contest = contest,
                    .scorer = scorer,
                    .cells = mlc_take(&contest->arena, cells, sizeof(size_t)),
                    .failed = mlc_take(&contest->arena, study->candidates.count, sizeof(size_t)),
                    .starved = SIZE_MAX,
                    .lock = PTHREAD_MUTEX_INITIALIZER};
    if (contest->arena.failed)
        return MLC_OUT_OF_MEMORY(error, "the study");
    size_t count = 0;
    for (size_t cell = 0; cell < cells; cell++)
        if (!contest->rows[cell]) {
            self.cells[count++] = cell;
            study->fits[cell / study->folds]++;
        }
    mlc_run_jobs(count, mlc_model_threads(contest->model), contest->division.rows.data, fit_cell,
                 &self);
    pthread_mutex_destroy(&self.lock);
    if (contest->watch->has_stopped)
        return MLC_FAIL(error, MLC_ERROR_STATE, "the study was interrupted");
    if (self.starved < cells) {
        const char *options = study->candidates.options[self.starved / study->folds];
        const mlc_status status = MLC_FAIL(error, MLC_ERROR_MEMORY, "%s", self.starvation.message);
        return *options ? mlc_error_at(status, error, "candidate %.200s", options) : status;
    }
    for (size_t cell = 0; cell < cells; cell++)
        study->rows[cell / study->folds] += (double)contest->rows[cell];
    for (size_t c = 0; c < study->candidates.count; c++)
        study->rows[c] /= (double)study->folds;
    return MLC_OK;
}

/* ---- Setting up ---- */

/* What a public call asks for. */
typedef struct {
    const char *call, *space, *options;
    unsigned tables; /* beside those of every study */
    bool is_curve;
} request;

static mlc_status list_sizes(mlc_contest *self, mlc_error *error) {
    const mlc_text sizes = self->options.sizes;
    const size_t room = sizes.length + sizeof "sizes=";
    char *space = mlc_take(&self->arena, room, 1);
    if (!space)
        return MLC_OUT_OF_MEMORY(error, "the study");
    mlc_format(space, room, "sizes=%.*s", (int)sizes.length, sizes.start);
    if (strchr(space, ';'))
        return MLC_FAIL(error, MLC_ERROR_OPTION, "%.80s: expected one list or range", space);
    return mlc_space_list(&self->study->candidates, space, MLC_WORD, (mlc_random){0},
                          &self->study->arena, error);
}

static mlc_status list_candidates(mlc_contest *self, const request *asked, mlc_error *error) {
    static const char *unchanged[] = {""};
    if (asked->tables & MLC_SIZES_TABLE)
        return list_sizes(self, error);
    if (asked->space)
        return mlc_space_list(&self->study->candidates, asked->space, self->options.draws,
                              mlc_random_stream((uint64_t)self->options.seed, MLC_FOR_SEARCH, 0),
                              &self->study->arena, error);
    self->study->candidates = (mlc_candidates){unchanged, 1};
    return MLC_OK;
}

/* Samples grow in a random order, or if forward from the latest row back. */
static mlc_status plan_samples(mlc_contest *self, mlc_error *error) {
    const mlc_candidates *candidates = &self->study->candidates;
    self->sizes = self->study->varied->values;
    for (size_t c = 0; c < candidates->count; c++)
        if (!(self->sizes[c] > 0 && isfinite(self->sizes[c])))
            return MLC_FAIL(error, MLC_ERROR_OPTION, "%.80s: expected a positive number",
                            candidates->options[c]);
    const size_t rows = self->division.rows.count;
    if (!(self->order = mlc_take(&self->arena, rows, sizeof *self->order)))
        return MLC_OUT_OF_MEMORY(error, "the order of the rows");
    for (size_t i = 0; i < rows; i++)
        self->order[i] = rows - 1 - i;
    if (!self->division.is_forward)
        mlc_shuffle(self->order, rows,
                    mlc_random_stream((uint64_t)self->options.seed, MLC_FOR_SAMPLING, 0));
    return MLC_OK;
}

static mlc_status check_space(const mlc_contest *self, bool is_curve, mlc_error *error) {
    const mlc_study *study = self->study;
    if (is_curve && study->varied->next)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "a validation curve varies one option, not both %s and %s",
                        study->varied->name, study->varied->next->name);
    if (mlc_study_values(study, "threads", NULL))
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "option threads has no effect in a space: all fits share the model's");
    return MLC_OK;
}

/* Settles the options that are auto, by what a candidate would make of the targets. */
static mlc_status settle_options(mlc_contest *self, const mlc_model *candidate,
                                 const mlc_rows *rows, mlc_error *error) {
    mlc_selection *options = &self->options;
    mlc_reading reading;
    MLC_TRY(mlc_targets_read(&reading, candidate, candidate->settings.criterion, rows, false,
                             &self->arena, error));
    self->classes = reading.unrolls ? (mlc_classes){0} : reading.classes;
    if (options->stratify == MLC_IF_SUITED)
        options->stratify = self->classes.count ? MLC_ALWAYS : MLC_NEVER;
    if (options->metric_type)
        return MLC_OK;
    const char *name;
    mlc_scorer scorer;
    MLC_TRY(mlc_metric_default(&name, candidate, rows->data, error));
    MLC_TRY(mlc_scorer_read(&scorer, name, error));
    options->metric_type = &scorer.type->component;
    options->metric_settings = scorer.settings;
    return MLC_OK;
}

static mlc_status check_comparable(const mlc_contest *self, const mlc_model_settings *first,
                                   const mlc_model_settings *other, size_t candidate,
                                   mlc_error *error) {
    const mlc_loss_settings *a = (const void *)&first->criterion.settings,
                            *b = (const void *)&other->criterion.settings;
    if (((const mlc_metric_type *)self->options.metric_type)->need != MLC_NEEDS_MODEL ||
        (first->criterion.loss == other->criterion.loss && a->delta == b->delta &&
         a->quantile == b->quantile && first->training.autoencoder == other->training.autoencoder))
        return MLC_OK;
    const mlc_candidates *candidates = &self->study->candidates;
    return MLC_FAIL(
        error, MLC_ERROR_OPTION,
        "metric=loss cannot compare %.150s with %.150s, whose losses differ; choose another metric",
        candidates->options[0], candidates->options[candidate]);
}

/* Has the model accept the options of every candidate. The first speaks for all. */
static mlc_status meet_candidates(mlc_contest *self, const request *asked, const mlc_rows *rows,
                                  mlc_error *error) {
    const mlc_candidates *candidates = &self->study->candidates;
    if (!asked->space)
        return settle_options(self, self->model, rows, error);
    mlc_model_settings first = {0};
    for (size_t c = 0; c < candidates->count; c++) {
        mlc_model *variant;
        MLC_TRY(mlc_error_at(mlc_model_vary(&variant, self->model, candidates->options[c], error),
                             error, "candidate %.200s", candidates->options[c]));
        if (!c)
            first = variant->settings;
        const mlc_status status = c ? check_comparable(self, &first, &variant->settings, c, error)
                                    : settle_options(self, variant, rows, error);
        mlc_model_free(variant);
        MLC_TRY(status);
    }
    return MLC_OK;
}

static mlc_status prepare(mlc_contest *self, const mlc_dataset *dataset, const request *asked,
                          mlc_error *error) {
    mlc_study *study = self->study;
    mlc_rows rows;
    MLC_TRY(mlc_selection_read(
        &self->options, asked->options, asked->is_curve ? "training_scores=true" : NULL,
        asked->tables | MLC_SPLIT_TABLE | MLC_FOLDS_TABLE | MLC_STUDY_TABLE, asked->call, error));
    MLC_TRY(list_candidates(self, asked, error));
    MLC_TRY(mlc_dataset_require_memory(dataset, "split", error));
    MLC_TRY(mlc_rows_present(&rows, dataset, &self->arena, error));
    MLC_TRY(meet_candidates(self, asked, &rows, error));
    if (self->classes.count)
        MLC_TRY(mlc_rows_classify(&rows, &self->classes, &self->arena, error));
    MLC_TRY(mlc_divide_folds(&self->division, &rows, &self->options, &self->arena, error));
    study->folds = mlc_fold_count(&self->division);
    const size_t cells = study->candidates.count * study->folds;
    if (cells > MLC_MAX_FITS)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "%zu candidates on %zu folds are past the limit of %d fits",
                        study->candidates.count, study->folds, MLC_MAX_FITS);
    if (self->options.keep_models)
        study->models = mlc_take(&study->arena, study->folds, sizeof(mlc_model *));
    MLC_TRY(mlc_study_plan(study, self->options.training_scores, error));
    if (!(self->rows = mlc_take(&self->arena, cells, sizeof *self->rows)))
        return MLC_OUT_OF_MEMORY(error, "the study");
    return asked->space                      ? check_space(self, asked->is_curve, error)
           : asked->tables & MLC_SIZES_TABLE ? plan_samples(self, error)
                                             : MLC_OK;
}

static mlc_status compete(mlc_contest *self, const mlc_dataset *dataset, const request *asked,
                          mlc_error *error) {
    mlc_study *study = self->study = mlc_allocate(1, sizeof *study);
    if (!study)
        return MLC_OUT_OF_MEMORY(error, "the study");
    MLC_TRY(prepare(self, dataset, asked, error));
    const mlc_scorer scorer = {(const mlc_metric_type *)self->options.metric_type,
                               self->options.metric_settings};
    study->metric = scorer.type->component.name;
    study->higher_is_better = scorer.type->higher_is_better;
    if (!study->models && !self->sizes)
        MLC_TRY(mlc_contest_shortcut(self, error));
    MLC_TRY(fit_cells(self, scorer, error));
    MLC_TRY(mlc_study_conclude(study, error));
    return study->models ? mlc_contest_remember(self, error) : MLC_OK;
}

/* ---- The public calls ---- */

static mlc_status run(mlc_study **study, const mlc_model *model, const mlc_dataset *dataset,
                      request asked, mlc_error *error) {
    if (!model)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the model is NULL");
    mlc_watch watch = mlc_model_watch(model);
    mlc_contest self = {.model = model, .watch = &watch};
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = compete(&self, dataset, &asked, error);
    mlc_float_mode_leave(host);
    mlc_arena_free(&self.arena);
    if (status)
        mlc_study_free(self.study);
    else
        *study = self.study;
    return status;
}

mlc_status mlc_model_cross_validate(mlc_study **study, const mlc_model *model,
                                    const mlc_dataset *dataset, const char *options,
                                    mlc_error *error) {
    MLC_REQUIRE(study, error);
    *study = NULL;
    return run(study, model, dataset, (request){__func__, NULL, options, MLC_KEEP_TABLE, false},
               error);
}

mlc_status mlc_model_validation_curve(mlc_study **study, const mlc_model *model,
                                      const mlc_dataset *dataset, const char *space,
                                      const char *options, mlc_error *error) {
    MLC_REQUIRE(study, error);
    *study = NULL;
    MLC_REQUIRE(space, error);
    return run(study, model, dataset, (request){__func__, space, options, 0, true}, error);
}

mlc_status mlc_model_learning_curve(mlc_study **study, const mlc_model *model,
                                    const mlc_dataset *dataset, const char *options,
                                    mlc_error *error) {
    MLC_REQUIRE(study, error);
    *study = NULL;
    return run(study, model, dataset, (request){__func__, NULL, options, MLC_SIZES_TABLE, true},
               error);
}

static mlc_status refit(mlc_model **best, const mlc_model *model, const mlc_dataset *dataset,
                        const char *changes, mlc_error *error) {
    MLC_TRY(mlc_model_vary(best, model, changes, error));
    (*best)->callback = model->callback;
    (*best)->user = model->user;
    mlc_watch watch = mlc_model_watch(model);
    const mlc_status status = mlc_model_fit_under(&watch, *best, model, dataset, error);
    if (status) {
        mlc_model_free(*best);
        *best = NULL;
    }
    return mlc_error_at(status, error, "the best candidate, %.200s, on all rows", changes);
}

mlc_status mlc_model_search(mlc_study **study, mlc_model **best, const mlc_model *model,
                            const mlc_dataset *dataset, const char *space, const char *options,
                            mlc_error *error) {
    if (study)
        *study = NULL;
    if (best)
        *best = NULL;
    if (!study && !best)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "`study` and `best` are both NULL");
    MLC_REQUIRE(space, error);
    mlc_study *found = NULL;
    MLC_TRY(run(&found, model, dataset, (request){__func__, space, options, MLC_DRAWS_TABLE, false},
                error));
    const mlc_status status =
        best ? refit(best, model, dataset, found->candidates.options[found->best], error) : MLC_OK;
    if (study && !status)
        *study = found;
    else
        mlc_study_free(found);
    return status;
}
