/* Cross-validating ridge regression without a fit for each cell.
 *
 * Candidates that differ in l2 alone are a family, and share the moments of each fold. Without
 * transforms, one pass gives the moments of segments of the rows, which are merged for each fold.
 * Transforms are learnt anew for each fold, which then takes a pass of its own. Any cell in doubt,
 * and any with bad input, is left to a plain fit. */
#include "base/pool.h"
#include "evaluation/contest.h"
#include "evaluation/ridge.h"
#include "layers/reader.h"
#include "models/linear/regression.h"

#include <math.h>
#include <string.h>

/* Rows are read BLOCK at a time. PART_WORK multiplications repay a thread. The segments' matrices
 * may always take FREE_VALUES, and otherwise no more than the rows would. */
enum { BLOCK = 64, PART_WORK = 1 << 19, FREE_VALUES = 1 << 22 };

/* The order of `metrics`. */
typedef enum { MSE, RMSE, R2, OTHER } measure;
static const char *const metrics[] = {"mse", "rmse", "r2"};

typedef struct {
    mlc_reader reader;
    double *y, *weights; /* [BLOCK][targets], [BLOCK] */
    mlc_moments moments;
    mlc_ridge ridge;
} lane;

typedef struct {
    mlc_contest *contest;
    measure metric;
    double *l2;      /* [candidates]; NaN for those that do not suit, or have been taken */
    size_t *members; /* [member_count] candidates */
    size_t member_count;
    mlc_model *model; /* the first of them */
    mlc_dataset *subsets[MLC_FOLD_SIDES];

    /* For one pipeline: */
    mlc_arena arena;
    lane *lanes;
    size_t lane_count;
    mlc_moments sides[MLC_FOLD_SIDES];
    mlc_rows rows; /* that are being read */
    size_t fold, training_rows;
} family;

static size_t parts_for(const family *self, size_t work) {
    return mlc_clamp(work / PART_WORK, 1, self->lane_count);
}

/* ---- Moments ---- */

static void read_part(void *context, size_t part, size_t parts) {
    const family *self = context;
    lane *own = &self->lanes[part];
    const mlc_rows *rows = &self->rows;
    const size_t targets = rows->data->targets;
    const mlc_range range = mlc_cut(rows->count, BLOCK, part, parts);
    mlc_moments_clear(&own->moments);
    for (size_t first = range.begin; first < range.end; first += BLOCK) {
        const size_t count = mlc_min(BLOCK, range.end - first);
        const mlc_block x = mlc_reader_read(&own->reader, rows, first, count);
        mlc_array_read((mlc_block){own->y, targets}, &rows->data->y,
                       mlc_rows_range(rows, first, count), MLC_FLOAT64);
        for (size_t i = 0; rows->weights && i < count; i++)
            own->weights[i] = rows->weights[mlc_rows_at(rows, first + i)];
        mlc_moments_add(&own->moments, (mlc_row_view){x.data, x.stride, count, own->ridge.columns},
                        (mlc_row_view){own->y, targets, count, targets},
                        rows->weights ? own->weights : NULL, false);
    }
    mlc_moments_settle(&own->moments);
}

static void gather(family *self, mlc_moments *moments, const mlc_dataset *subset) {
    self->rows = mlc_rows_all(subset);
    self->rows.weights = self->contest->division.rows.weights;
    const size_t parts =
        parts_for(self, mlc_product(subset->count, (moments->size + 8) * (moments->size + 8) / 2));
    mlc_parallel(parts, read_part, self);
    mlc_moments_clear(moments);
    for (size_t part = 0; part < parts; part++)
        mlc_moments_merge(moments, &self->lanes[part].moments);
}

/* For moments that are only ever merged, and so need no block. Check arena->failed afterwards. */
static mlc_moments plan_total(size_t size, mlc_arena *arena) {
    return (mlc_moments){.size = size,
                         .mean = mlc_take_doubles(arena, size),
                         .scatter = mlc_take_columns(arena, size + 1, size + 1)};
}

static mlc_status plan(family *self, const mlc_pipeline *inputs, mlc_error *error) {
    const size_t targets = self->contest->division.rows.data->targets,
                 size = inputs->width + targets;
    mlc_arena *arena = &self->arena;
    mlc_arena_free(arena);
    for (int side = 0; side < MLC_FOLD_SIDES; side++)
        self->sides[side] = plan_total(size, arena);
    self->lanes = mlc_take(arena, self->lane_count, sizeof(lane));
    for (size_t k = 0; self->lanes && k < self->lane_count; k++)
        self->lanes[k] =
            (lane){mlc_reader_plan(inputs, BLOCK, MLC_FLOAT64, arena),
                   mlc_take_doubles(arena, BLOCK * targets), mlc_take_doubles(arena, BLOCK),
                   mlc_moments_plan(size, arena), mlc_ridge_plan(inputs->width, targets, arena)};
    return arena->failed ? MLC_OUT_OF_MEMORY(error, "the moments of the folds") : MLC_OK;
}

/* ---- Scores ---- */

/* As the metrics do: target by target, and then the mean. */
static double score_of(const mlc_ridge *ridge, const mlc_moments *rows, measure metric) {
    double sum = 0;
    for (size_t t = 0, y = ridge->columns; t < ridge->targets; t++, y++) {
        const double squares = mlc_ridge_error(ridge, rows, t);
        sum += metric == MSE    ? squares / rows->weight
               : metric == RMSE ? sqrt(squares / rows->weight)
                                : 1 - squares / *mlc_entry(rows->scatter, y, y);
    }
    return sum / (double)ridge->targets;
}

static void score_part(void *context, size_t part, size_t parts) {
    const family *self = context;
    const mlc_study *study = self->contest->study;
    mlc_ridge *ridge = &self->lanes[part].ridge;
    for (size_t k = part; k < self->member_count; k += parts) {
        const size_t candidate = self->members[k], cell = candidate * study->folds + self->fold;
        bool is_sure = mlc_ridge_solve(ridge, &self->sides[MLC_TRAINING], self->l2[candidate],
                                       self->model->settings.training.intercept);
        for (int side = 0; is_sure && side < MLC_FOLD_SIDES && study->sides[side].scores; side++) {
            study->sides[side].scores[cell] = score_of(ridge, &self->sides[side], self->metric);
            is_sure = isfinite(study->sides[side].scores[cell]);
        }
        self->contest->rows[cell] = is_sure ? self->training_rows : 0;
    }
}

static void score_fold(family *self, size_t fold, size_t training_rows) {
    const size_t size = self->sides[MLC_HELD].size;
    self->fold = fold;
    self->training_rows = training_rows;
    const size_t work = mlc_product(self->member_count, (size / 3 + 100) * size * size);
    mlc_parallel(mlc_min(parts_for(self, work), self->member_count), score_part, self);
}

/* ---- The two ways ---- */

static mlc_status take_subset(family *self, mlc_fold_side side, mlc_span span, mlc_error *error) {
    mlc_dataset_free(self->subsets[side]);
    return mlc_span_subset(&self->subsets[side], &self->contest->division, span, error);
}

static mlc_status by_folds(family *self, mlc_error *error) {
    const mlc_division *division = &self->contest->division;
    for (size_t fold = 0; fold < mlc_fold_count(division); fold++) {
        MLC_TRY(take_subset(self, MLC_TRAINING, mlc_fold_training(division, fold), error));
        MLC_TRY(take_subset(self, MLC_HELD, mlc_fold_held(division, fold), error));
        const mlc_rows held = mlc_rows_all(self->subsets[MLC_HELD]);
        if (mlc_model_build_for(self->model, self->subsets[MLC_TRAINING], NULL) ||
            mlc_learner_check_inputs(self->model->learner, &held, self->lane_count, NULL) ||
            self->model->learner->inputs.width + held.data->targets >= division->rows.count)
            return MLC_OK;
        MLC_TRY(plan(self, &self->model->learner->inputs, error));
        for (int side = 0; side < MLC_FOLD_SIDES; side++)
            gather(self, &self->sides[side], self->subsets[side]);
        score_fold(self, fold, self->subsets[MLC_TRAINING]->count);
    }
    return MLC_OK;
}

/* Rows that are on the same side of each fold. */
typedef struct {
    size_t first_key;
    mlc_moments own, later; /* the second, of all segments after it, is not for forward folds */
} segment;

/* The first key after `key` at which a fold's side begins or ends. */
static size_t next_cut(const mlc_division *division, size_t key) {
    const size_t part = mlc_division_part(division, key), later = key + division->gap;
    const size_t end = division->cuts[part + 1];
    if (!division->gap || later >= division->cuts[division->parts - 1])
        return end;
    return mlc_min(end, division->cuts[mlc_division_part(division, later) + 1] - division->gap);
}

/* *count receives the number of segments. */
static mlc_status read_segments(family *self, segment *segments, size_t *count, mlc_error *error) {
    const mlc_division *division = &self->contest->division;
    const size_t size = self->sides[MLC_HELD].size;
    for (size_t key = 0, end; key < division->cuts[division->parts]; key = end) {
        end = next_cut(division, key);
        MLC_TRY(take_subset(self, MLC_HELD, (mlc_span){.first = {key, end}}, error));
        segment *next = &segments[(*count)++];
        *next = (segment){key, plan_total(size, &self->arena),
                          division->is_forward ? (mlc_moments){0} : plan_total(size, &self->arena)};
        if (self->arena.failed)
            return MLC_OUT_OF_MEMORY(error, "the moments of the folds");
        gather(self, &next->own, self->subsets[MLC_HELD]);
    }
    for (size_t s = *count; !division->is_forward && s > 1; s--) {
        mlc_moments_merge(&segments[s - 2].later, &segments[s - 1].own);
        mlc_moments_merge(&segments[s - 2].later, &segments[s - 1].later);
    }
    return MLC_OK;
}

/* Moments are never subtracted, which could cancel: a fold trains on the segments before its held
 * ones, and those after them. */
static mlc_status by_segments(family *self, size_t most, mlc_error *error) {
    const mlc_division *division = &self->contest->division;
    const int64_t columns = (int64_t)division->rows.data->shape.size;
    MLC_TRY(mlc_model_build(self->model, 1, &columns, error));
    MLC_TRY(plan(self, &self->model->learner->inputs, error));
    mlc_moments *held = &self->sides[MLC_HELD], *training = &self->sides[MLC_TRAINING],
                earlier = plan_total(held->size, &self->arena);
    segment *segments = mlc_take(&self->arena, most, sizeof *segments);
    if (self->arena.failed)
        return MLC_OUT_OF_MEMORY(error, "the moments of the folds");
    size_t count = 0;
    MLC_TRY(read_segments(self, segments, &count, error));
    for (size_t fold = 0, passed = 0; fold < mlc_fold_count(division); fold++) {
        const mlc_span span = mlc_fold_training(division, fold);
        const mlc_range keys = mlc_fold_held(division, fold).first;
        for (; segments[passed].first_key < span.first.end; passed++)
            mlc_moments_merge(&earlier, &segments[passed].own);
        mlc_moments_clear(held);
        for (size_t s = passed; s < count && segments[s].first_key < keys.end; s++)
            if (segments[s].first_key >= keys.begin)
                mlc_moments_merge(held, &segments[s].own);
        mlc_moments_clear(training);
        mlc_moments_merge(training, &earlier);
        mlc_moments_merge(training, &segments[passed].later);
        score_fold(self, fold, mlc_span_rows(division, span));
    }
    return MLC_OK;
}

static mlc_status score_family(family *self, mlc_error *error) {
    const mlc_division *division = &self->contest->division;
    const mlc_dataset *data = division->rows.data;
    const size_t rows = division->rows.count, size = data->shape.size + data->targets,
                 matrices = 2 * division->parts;
    MLC_TRY(mlc_model_vary(&self->model, self->contest->model,
                           mlc_contest_changes(self->contest, self->members[0]), error));
    if (!self->model->transforms.count && size >= rows)
        return MLC_OK;
    if (!self->model->transforms.count &&
        mlc_product(size, matrices) <= mlc_max(rows, FREE_VALUES / size))
        return by_segments(self, matrices, error);
    return self->member_count > 1 ? by_folds(self, error) : MLC_OK;
}

/* ---- Families ---- */

static bool suits(const mlc_model *model) {
    const mlc_training *training = &model->settings.training;
    return training->solver == &mlc_normal_equation && training->precision == MLC_FLOAT64;
}

/* The next "key=value" that is not l2's, or nothing. */
static mlc_text next_other(mlc_text *options) {
    const mlc_text next = mlc_text_cut(options, ' ');
    mlc_text rest = next;
    return mlc_text_is(mlc_text_cut(&rest, '='), "l2") ? mlc_text_cut(options, ' ') : next;
}

static bool are_akin(mlc_text a, mlc_text b) {
    while (a.length || b.length)
        if (!mlc_text_equal(next_other(&a), next_other(&b)))
            return false;
    return true;
}

static mlc_status score_families(family *self, mlc_error *error) {
    const mlc_candidates *candidates = &self->contest->study->candidates;
    for (size_t c = 0; c < candidates->count; c++) {
        mlc_model *variant;
        MLC_TRY(mlc_model_vary(&variant, self->contest->model, candidates->options[c], error));
        self->l2[c] = suits(variant) ? variant->settings.training.l2 : NAN;
        mlc_model_free(variant);
    }
    for (size_t first = 0; first < candidates->count; first++) {
        if (isnan(self->l2[first]))
            continue;
        const mlc_text options = mlc_text_of(candidates->options[first]);
        self->member_count = 0;
        for (size_t c = first; c < candidates->count; c++)
            if (!isnan(self->l2[c]) && are_akin(options, mlc_text_of(candidates->options[c])))
                self->members[self->member_count++] = c;
        MLC_TRY(mlc_blas_reserve(self->lane_count, error));
        const mlc_status status = score_family(self, error);
        mlc_blas_release(self->lane_count);
        mlc_model_free(self->model);
        MLC_TRY(status);
        for (size_t k = 0; k < self->member_count; k++)
            self->l2[self->members[k]] = NAN;
    }
    return MLC_OK;
}

mlc_status mlc_contest_shortcut(mlc_contest *contest, mlc_error *error) {
    const size_t count = contest->study->candidates.count;
    family self = {.contest = contest, .lane_count = mlc_model_threads(contest->model)};
    while (self.metric < OTHER && strcmp(contest->study->metric, metrics[self.metric]) != 0)
        self.metric++;
    if (self.metric == OTHER || mlc_source_is_sparse(&contest->division.rows.data->x))
        return MLC_OK;
    self.l2 = mlc_take_doubles(&contest->arena, count);
    self.members = mlc_take(&contest->arena, count, sizeof(size_t));
    if (contest->arena.failed)
        return MLC_OUT_OF_MEMORY(error, "the study");
    const mlc_status status = score_families(&self, error);
    mlc_dataset_free(self.subsets[MLC_HELD]);
    mlc_dataset_free(self.subsets[MLC_TRAINING]);
    mlc_arena_free(&self.arena);
    return status;
}
