/* Dividing a dataset's rows, and the public splits. */
#include "evaluation/division.h"

#include "data/classes.h"

#include <math.h>
#include <mlcore/selection.h>

/* Whole numbers are quantities if more than `most_alone` of the rows are alone with theirs. They
 * may be if any row is, or if there are more than FEW_VALUES, unless there are only two. */
static const double most_alone = 0.1;
enum { FEW_VALUES = 32 };

static void doubt_classes(mlc_dealing *dealing) {
    const mlc_numbering values = dealing->classes;
    size_t alone = 0;
    for (size_t c = 0; c < values.count; c++)
        alone += values.sizes[c] == 1;
    dealing->may_be_quantities = values.count > (alone ? 2 : FEW_VALUES);
    /* Groups cannot be stratified without favouring those that hold rare values. */
    if ((double)alone > most_alone * (double)dealing->rows ||
        (dealing->may_be_quantities && dealing->groups.of && dealing->shares))
        dealing->classes = (mlc_numbering){0};
}

static mlc_status find_classes(mlc_dealing *dealing, const mlc_rows *rows, int stratify,
                               mlc_arena *arena, mlc_error *error) {
    const mlc_dataset *data = rows->data;
    if (stratify == MLC_NEVER ||
        (stratify == MLC_IF_SUITED &&
         (data->targets != 1 || data->target_lengths.data || !mlc_rows_are_labelled(rows))))
        return MLC_OK;
    if (data->targets != 1)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "stratify=true needs one column of class labels, but y has %zu",
                        data->targets);
    const mlc_picks picks = mlc_rows_range(rows, 0, rows->count);
    MLC_TRY(mlc_error_at(mlc_number_rows(&dealing->classes, &data->y, "y", picks, arena, error),
                         error, "stratify"));
    if (stratify == MLC_IF_SUITED && !data->classes.data)
        doubt_classes(dealing);
    return MLC_OK;
}

/* Adds to `dealing` the rows, and the classes and groups that the options call for. */
static mlc_status begin(mlc_division *self, mlc_dealing *dealing, const mlc_rows *rows,
                        const mlc_selection *options, mlc_arena *arena, mlc_error *error) {
    *self = (mlc_division){.rows = *rows,
                           .keys = mlc_take(arena, rows->count, sizeof(size_t)),
                           .is_forward = options->split == MLC_FORWARD,
                           .gap = (size_t)options->gap};
    if (!self->keys)
        return MLC_OUT_OF_MEMORY(error, "the split");
    dealing->rows = rows->count;
    dealing->random = mlc_random_stream((uint64_t)options->seed, MLC_FOR_SPLIT, 0);
    const mlc_array *groups = &rows->data->groups;
    if (options->grouped == MLC_ALWAYS && !groups->data)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "grouped=true, but the dataset has no groups; see mlc_dataset_set_groups");
    if (options->grouped != MLC_NEVER && groups->data)
        MLC_TRY(mlc_number_rows(&dealing->groups, groups, "the group",
                                mlc_rows_range(rows, 0, rows->count), arena, error));
    MLC_TRY(find_classes(dealing, rows, options->stratify, arena, error));
    self->classes = dealing->classes;
    return MLC_OK;
}

/* The rows or groups, which cannot be divided further. */
static size_t unit_count(const mlc_dealing *dealing) {
    return dealing->groups.of ? dealing->groups.count : dealing->rows;
}

static const char *unit_name(const mlc_dealing *dealing) {
    return dealing->groups.of ? "groups" : "rows";
}

static mlc_status key_in_order(mlc_division *self, const mlc_dealing *dealing, mlc_error *error) {
    for (size_t i = 0; i < dealing->rows; i++) {
        self->keys[i] = dealing->groups.of ? dealing->groups.of[i] : i;
        if (self->is_forward && i && self->keys[i] < self->keys[i - 1])
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "split=forward needs each group's rows together, but row %zu returns "
                            "to an earlier group; sort them, or set grouped=false",
                            mlc_rows_at(&self->rows, i));
    }
    return MLC_OK;
}

/* Equal runs; what is left over goes to the first few, or if forward to the first alone. */
static void cut_folds(const mlc_division *self, size_t units) {
    const size_t size = units / self->parts, over = units % self->parts;
    for (size_t part = 1; part <= self->parts; part++)
        self->cuts[part] = part * size + (self->is_forward ? over : mlc_min(part, over));
}

static void cut_shares(const mlc_division *self, const mlc_dealing *dealing) {
    size_t left = self->cuts[self->parts] = unit_count(dealing);
    for (size_t part = self->parts - 1; part > 0; part--) {
        const double size = round(dealing->shares[part] * (double)unit_count(dealing));
        self->cuts[part] = left -= mlc_clamp((size_t)size, 1, left - part);
    }
}

/* There are at least as many rows or groups as dealing->parts. */
static mlc_status divide(mlc_division *self, const mlc_dealing *dealing, int split,
                         mlc_arena *arena, mlc_error *error) {
    self->parts = dealing->parts;
    self->cuts = mlc_take(arena, self->parts + 1, sizeof(size_t));
    if (!self->cuts)
        return MLC_OUT_OF_MEMORY(error, "the split");
    if (split == MLC_SHUFFLED) {
        cut_folds(self, self->parts);
        return mlc_deal(self->keys, dealing, error);
    }
    if (dealing->shares)
        cut_shares(self, dealing);
    else
        cut_folds(self, unit_count(dealing));
    for (size_t part = 0; part < (dealing->shares ? self->parts - 1 : 1); part++)
        if (self->cuts[part + 1] - self->cuts[part] <= self->gap)
            return MLC_FAIL(error, MLC_ERROR_DATA, "gap=%zu leaves none of the %zu %s before it",
                            self->gap, self->cuts[part + 1] - self->cuts[part], unit_name(dealing));
    return key_in_order(self, dealing, error);
}

mlc_status mlc_divide_folds(mlc_division *division, const mlc_rows *rows,
                            const mlc_selection *options, mlc_arena *arena, mlc_error *error) {
    mlc_dealing dealing = {0};
    MLC_TRY(begin(division, &dealing, rows, options, arena, error));
    const size_t units = unit_count(&dealing), extra = division->is_forward;
    const size_t folds =
        options->folds == MLC_WORD ? mlc_max(units - extra, 2) : (size_t)options->folds;
    if (folds > MLC_MAX_FOLDS)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "folds=all would make %zu folds; the limit is %d",
                        folds, MLC_MAX_FOLDS);
    dealing.parts = folds + extra;
    if (units < dealing.parts)
        return MLC_FAIL(error, MLC_ERROR_DATA, "%zu folds need at least %zu %s, not %zu%s", folds,
                        dealing.parts, unit_name(&dealing), units,
                        rows->count < rows->data->count ? " of positive weight" : "");
    return divide(division, &dealing, options->split, arena, error);
}

size_t mlc_division_part(const mlc_division *division, size_t key) {
    size_t part = 0;
    for (size_t count = division->parts; count > 1; count -= count / 2)
        part += (size_t)(division->cuts[part + count / 2] <= key) * (count / 2);
    return part;
}

mlc_span mlc_fold_held(const mlc_division *division, size_t fold) {
    const size_t *cuts = division->cuts + division->is_forward;
    return (mlc_span){.first = {cuts[fold], cuts[fold + 1]}};
}

mlc_span mlc_fold_training(const mlc_division *division, size_t fold) {
    const mlc_range held = mlc_fold_held(division, fold).first;
    return (mlc_span){
        {0, held.begin - division->gap},
        {held.end, division->is_forward ? held.end : division->cuts[division->parts]}};
}

size_t mlc_span_rows(const mlc_division *division, mlc_span span) {
    size_t count = 0;
    for (size_t i = 0; i < division->rows.count; i++)
        count += mlc_span_holds(span, division->keys[i]);
    return count;
}

mlc_status mlc_span_subset(mlc_dataset **subset, const mlc_division *division, mlc_span span,
                           mlc_error *error) {
    const size_t count = mlc_span_rows(division, span);
    MLC_TRY(mlc_dataset_begin_subset(subset, division->rows.data, count, error));
    size_t *index = (*subset)->index;
    for (size_t i = 0, taken = 0; taken < count; i++) { /* without a branch on random keys */
        index[taken] = mlc_rows_at(&division->rows, i);
        taken += mlc_span_holds(span, division->keys[i]);
    }
    return MLC_OK;
}

mlc_status mlc_span_sample(mlc_dataset **subset, const mlc_division *division, mlc_span span,
                           size_t count, const size_t *order, mlc_error *error) {
    const size_t rows = division->rows.count, classes = mlc_max(division->classes.count, 1);
    mlc_arena arena = {0};
    mlc_division marked = *division;
    size_t *wanted = mlc_take(&arena, classes, sizeof *wanted);
    marked.keys = mlc_take(&arena, rows, sizeof(size_t));
    if (arena.failed) {
        mlc_arena_free(&arena);
        return MLC_OUT_OF_MEMORY(error, "a sample of the rows");
    }
    for (size_t i = 0; i < rows; i++)
        wanted[mlc_number_of(division->classes, i)] += mlc_span_holds(span, division->keys[i]);
    mlc_quota quota = {.share = (double)count / (double)mlc_span_rows(division, span)};
    for (size_t c = 0; c < classes; c++)
        wanted[c] = wanted[c] ? mlc_quota_next(&quota, wanted[c], 1, wanted[c]) : 0;
    for (size_t k = 0; k < rows; k++) {
        const size_t i = order[k], c = mlc_number_of(division->classes, i);
        wanted[c] -= marked.keys[i] = wanted[c] && mlc_span_holds(span, division->keys[i]);
    }
    const mlc_status status = mlc_span_subset(subset, &marked, (mlc_span){.first = {1, 2}}, error);
    mlc_arena_free(&arena);
    return status;
}

/* ---- The public splits ---- */

/* The subsets that a call hands over, with their shares of the rows. */
typedef struct {
    mlc_dataset **subsets[MLC_MAX_SHARES];
    double shares[MLC_MAX_SHARES];
    size_t count;
} request;

static mlc_status ask_for(request *self, mlc_dataset **subset, const char *name, double share,
                          mlc_error *error) {
    if (!subset && share != MLC_WORD)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "option %s has no effect when `%s` is NULL", name,
                        name);
    if (!subset)
        return MLC_OK;
    self->subsets[self->count] = subset;
    self->shares[0] -= self->shares[self->count++] = share == MLC_WORD ? 0.2 : share;
    return MLC_OK;
}

static mlc_status split(request *self, mlc_dataset **validation, mlc_dataset **test,
                        const mlc_dataset *dataset, const char *text, mlc_arena *arena,
                        mlc_error *error) {
    mlc_selection options;
    MLC_TRY(mlc_selection_read(&options, text, NULL, MLC_SPLIT_TABLE | MLC_SHARES_TABLE,
                               "mlc_dataset_split", error));
    MLC_TRY(ask_for(self, validation, "validation", options.validation, error));
    MLC_TRY(ask_for(self, test, "test", options.test, error));
    if (self->count == 1)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "`validation` and `test` are both NULL");
    if (self->shares[0] < 1e-12)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "validation and test add up to %g, which leaves no rows to train on",
                        1 - self->shares[0]);

    mlc_rows rows;
    mlc_division division;
    mlc_dealing dealing = {.parts = self->count, .shares = self->shares};
    MLC_TRY(mlc_dataset_require_memory(dataset, "split", error));
    MLC_TRY(mlc_rows_present(&rows, dataset, arena, error));
    MLC_TRY(begin(&division, &dealing, &rows, &options, arena, error));
    if (unit_count(&dealing) < dealing.parts)
        return MLC_FAIL(error, MLC_ERROR_DATA, "%zu parts need at least %zu %s, not %zu",
                        dealing.parts, dealing.parts, unit_name(&dealing), unit_count(&dealing));
    MLC_TRY(divide(&division, &dealing, options.split, arena, error));
    for (size_t part = 0; part < self->count; part++) {
        const size_t end = division.cuts[part + 1] - (part + 1 < self->count ? division.gap : 0);
        MLC_TRY(mlc_span_subset(self->subsets[part], &division,
                                (mlc_span){.first = {division.cuts[part], end}}, error));
        if (!(*self->subsets[part])->count)
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "no class has the %zu rows to reach every part; set stratify=false",
                            self->count);
    }
    return MLC_OK;
}

static mlc_status fold_sides(const request *self, const mlc_dataset *dataset, int64_t fold,
                             const char *text, mlc_arena *arena, mlc_error *error) {
    mlc_selection options;
    mlc_rows rows;
    mlc_division division;
    MLC_TRY(mlc_selection_read(&options, text, NULL, MLC_SPLIT_TABLE | MLC_FOLDS_TABLE,
                               "mlc_dataset_fold", error));
    MLC_TRY(mlc_dataset_require_memory(dataset, "split", error));
    MLC_TRY(mlc_rows_present(&rows, dataset, arena, error));
    MLC_TRY(mlc_divide_folds(&division, &rows, &options, arena, error));
    if ((uint64_t)fold >= mlc_fold_count(&division))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "fold is %lld; expected 0 to %zu",
                        (long long)fold, mlc_fold_count(&division) - 1);
    MLC_TRY(mlc_span_subset(self->subsets[0], &division, mlc_fold_training(&division, (size_t)fold),
                            error));
    return mlc_span_subset(self->subsets[1], &division, mlc_fold_held(&division, (size_t)fold),
                           error);
}

static void clear(mlc_dataset **subset) {
    if (subset)
        *subset = NULL;
}

/* A call that fails hands over nothing. */
static mlc_status conclude(const request *self, mlc_arena *arena, mlc_status status) {
    for (size_t part = 0; status && part < self->count; part++) {
        mlc_dataset_free(*self->subsets[part]);
        clear(self->subsets[part]);
    }
    mlc_arena_free(arena);
    return status;
}

mlc_status mlc_dataset_split(mlc_dataset **train, mlc_dataset **validation, mlc_dataset **test,
                             const mlc_dataset *dataset, const char *options, mlc_error *error) {
    clear(train);
    clear(validation);
    clear(test);
    MLC_REQUIRE(train, error);
    request self = {{train}, {1}, 1};
    mlc_arena arena = {0};
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = split(&self, validation, test, dataset, options, &arena, error);
    mlc_float_mode_leave(host);
    return conclude(&self, &arena, status);
}

mlc_status mlc_dataset_fold(mlc_dataset **train, mlc_dataset **held, const mlc_dataset *dataset,
                            int64_t fold, const char *options, mlc_error *error) {
    clear(train);
    clear(held);
    MLC_REQUIRE(train, error);
    MLC_REQUIRE(held, error);
    const request self = {.subsets = {train, held}, .count = 2};
    mlc_arena arena = {0};
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = fold_sides(&self, dataset, fold, options, &arena, error);
    mlc_float_mode_leave(host);
    return conclude(&self, &arena, status);
}
