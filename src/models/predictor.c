/* Predictors: buffers that are kept between calls, over a snapshot that is shared. */
#include "models/prediction.h"

#include <mlcore/predictor.h>
#include <string.h>

/* Batches of this many rows or more all have the same plan. */
enum { LARGE_BATCH = 1 << 20 };

struct mlc_predictor {
    mlc_snapshot *snapshot;
    const mlc_kind *kind;
    size_t threads;
    mlc_workspace row, batch;
    mlc_dataset x; /* the present call's */
    char *state;   /* NULL unless it steps: [2][state_bytes], the present one and the one before */
    size_t state_bytes;
};

/* Takes over one hold on the snapshot, even if it fails. */
static mlc_status create(mlc_predictor **predictor, mlc_snapshot *snapshot, const mlc_kind *kind,
                         size_t threads, bool steps, mlc_error *error) {
    mlc_predictor *self = mlc_allocate(1, sizeof *self);
    if (!self) {
        mlc_snapshot_release(snapshot);
        return MLC_OUT_OF_MEMORY(error, "the predictor");
    }
    *self = (mlc_predictor){snapshot, kind, threads, .row = {.load.batch = 1, .is_kept = true}};
    if (steps) {
        self->state_bytes = mlc_state_bytes(&snapshot->learner->graph);
        self->row.state = self->state = mlc_allocate(2, self->state_bytes);
    }
    const mlc_status status = steps && !self->state
                                  ? MLC_OUT_OF_MEMORY(error, "the predictor")
                                  : mlc_workspace_plan(&self->row, snapshot->learner, 1, error);
    if (status)
        mlc_predictor_free(self);
    else
        *predictor = self;
    return status;
}

/* Threads may race to give the model its snapshot; the losers take the winner's. In a fit's
 * callback the weights are about to change, so the model keeps none. */
static mlc_status hold_snapshot(mlc_snapshot **snapshot, const mlc_model *model, mlc_error *error) {
    if (model->is_fitting)
        return mlc_snapshot_new(snapshot, model->learner, error);
    mlc_snapshot *_Atomic *slot = &((mlc_model *)model)->snapshot;
    mlc_snapshot *kept = atomic_load(slot), *made;
    if (!kept) {
        MLC_TRY(mlc_snapshot_new(&made, model->learner, error));
        if (atomic_compare_exchange_strong(slot, &kept, made))
            kept = made;
        else
            mlc_snapshot_release(made);
    }
    *snapshot = mlc_snapshot_hold(kept);
    return MLC_OK;
}

/* A layer can step if it carries all that it needs of the past, or works on each step alone. */
static mlc_status check_stepping(const mlc_graph *graph, mlc_error *error) {
    if (graph->grid.rank != MLC_SEQUENCES)
        return MLC_FAIL(error, MLC_ERROR_STATE, "the model cannot step: no layer reads sequences");
    for (const mlc_layer *layer = graph->layers + 2; layer <= mlc_graph_last(graph); layer++) {
        const bool mixes_steps =
            graph->layers[layer->inputs[0]].grid.rank && (layer->type->length || !layer->grid.rank);
        if (layer->looks_ahead || (mixes_steps && !layer->state_size))
            return MLC_FAIL(error, MLC_ERROR_STATE,
                            "layer %s cannot take one step at a time: it %s", layer->name,
                            layer->looks_ahead ? "reads from the end too"
                                               : "combines several steps");
    }
    return MLC_OK;
}

static mlc_status begin(mlc_predictor **predictor, const mlc_model *model, bool steps,
                        mlc_error *error) {
    *predictor = NULL;
    MLC_TRY(mlc_model_check_built(model, error));
    if (steps)
        MLC_TRY(check_stepping(&model->learner->graph, error));
    mlc_snapshot *snapshot;
    MLC_TRY(hold_snapshot(&snapshot, model, error));
    return create(predictor, snapshot, model->kind, mlc_model_threads(model), steps, error);
}

mlc_status mlc_predictor_new(mlc_predictor **predictor, const mlc_model *model, mlc_error *error) {
    MLC_REQUIRE(predictor, error);
    return begin(predictor, model, false, error);
}

mlc_status mlc_predictor_new_stepping(mlc_predictor **predictor, const mlc_model *model,
                                      mlc_error *error) {
    MLC_REQUIRE(predictor, error);
    return begin(predictor, model, true, error);
}

void mlc_predictor_reset(mlc_predictor *predictor) {
    if (predictor && predictor->state)
        memset(predictor->state, 0, predictor->state_bytes);
}

mlc_status mlc_predictor_clone(mlc_predictor **clone, const mlc_predictor *predictor,
                               mlc_error *error) {
    MLC_REQUIRE(clone, error);
    *clone = NULL;
    MLC_REQUIRE(predictor, error);
    return create(clone, mlc_snapshot_hold(predictor->snapshot), predictor->kind,
                  predictor->threads, predictor->state, error);
}

void mlc_predictor_free(mlc_predictor *predictor) {
    if (!predictor)
        return;
    mlc_engine_free(predictor->row.engine);
    mlc_engine_free(predictor->batch.engine);
    mlc_snapshot_release(predictor->snapshot);
    mlc_free(predictor->state);
    mlc_free(predictor);
}

/* One sequence fits the buffers that are always there, unless it is longer than the model's own. */
static bool fits_row(const mlc_learner *learner, const mlc_dataset *x) {
    const mlc_shape own = learner->outlook.grid;
    if (!own.rank)
        return true;
    const mlc_shape grid = mlc_learner_grid(learner, x->shape);
    return own.rank == MLC_SEQUENCES ? grid.size <= own.size : memcmp(&grid, &own, sizeof own) == 0;
}

/* Batches are planned for by powers of two. So like batches share their buffers, and yet an answer
 * does not depend on the calls before it. */
static mlc_workspace *workspace_for(mlc_predictor *self, const mlc_dataset *x) {
    if (x->count == 1 && fits_row(self->snapshot->learner, x))
        return &self->row;
    mlc_load load = {1, .shape = x->shape};
    while (load.batch < mlc_min(x->count, LARGE_BATCH))
        load.batch *= 2;
    if (!mlc_load_is(&self->batch.load, &load)) {
        mlc_engine_free(self->batch.engine);
        self->batch = (mlc_workspace){.load = load, .is_kept = true, .state = self->state};
    }
    return &self->batch;
}

static mlc_status answer(mlc_predictor *self, mlc_wish wish, const mlc_array *output,
                         mlc_error *error) {
    const mlc_oracle oracle = {self->kind, self->snapshot->learner,
                               self->x.count > 1 ? self->threads : 1,
                               workspace_for(self, &self->x)};
    return mlc_predict(&oracle, &self->x, wish, output, error);
}

static mlc_status step(mlc_predictor *self, mlc_wish wish, const mlc_array *output,
                       mlc_error *error) {
    const size_t features = mlc_learner_channels(self->snapshot->learner);
    if (self->x.count > 1)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "x has %zu rows, but a stepping predictor follows one sequence: give it "
                        "[1, steps, %zu]",
                        self->x.count, features);
    if (self->x.shape.rank == 1 && self->x.shape.size == features)
        self->x.shape = (mlc_shape){2, {1, features}, features};
    char *before = self->state + self->state_bytes;
    memcpy(before, self->state, self->state_bytes);
    const mlc_status status = answer(self, wish, output, error);
    if (status)
        memcpy(self->state, before, self->state_bytes);
    return status;
}

static mlc_status ask(mlc_predictor *self, mlc_wish wish, const mlc_array *x,
                      const mlc_array *output, mlc_error *error) {
    if (!self)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the predictor is NULL");
    MLC_TRY(mlc_dataset_view(&self->x, x, error));
    return (self->state ? step : answer)(self, wish, output, error);
}

mlc_status mlc_predictor_predict(mlc_predictor *predictor, const mlc_array *x,
                                 const mlc_array *output, mlc_error *error) {
    return ask(predictor, MLC_LABELS, x, output, error);
}

mlc_status mlc_predictor_predict_proba(mlc_predictor *predictor, const mlc_array *x,
                                       const mlc_array *output, mlc_error *error) {
    return ask(predictor, MLC_PROBABILITIES, x, output, error);
}

mlc_status mlc_predictor_predict_scores(mlc_predictor *predictor, const mlc_array *x,
                                        const mlc_array *output, mlc_error *error) {
    return ask(predictor, MLC_SCORES, x, output, error);
}

int64_t mlc_predictor_positions(const mlc_predictor *predictor, int64_t columns) {
    return predictor ? mlc_positions_for(predictor->snapshot->learner, columns) : 0;
}
