/* Predictors: buffers that are kept between calls, over a snapshot that is shared. */
#include "models/prediction.h"

#include <mlcore/predictor.h>

/* Batches of this many rows or more all have the same plan. */
enum { LARGE_BATCH = 1 << 20 };

struct mlc_predictor {
    mlc_snapshot *snapshot;
    const mlc_kind *kind;
    size_t threads;
    mlc_workspace row, batch;
    mlc_dataset x; /* the present call's */
};

/* Takes over one hold on the snapshot, even if it fails. */
static mlc_status create(mlc_predictor **predictor, mlc_snapshot *snapshot, const mlc_kind *kind,
                         size_t threads, mlc_error *error) {
    mlc_predictor *self = mlc_allocate(1, sizeof *self);
    if (!self) {
        mlc_snapshot_release(snapshot);
        return MLC_OUT_OF_MEMORY(error, "the predictor");
    }
    *self = (mlc_predictor){snapshot, kind, threads, .row = {.load.batch = 1, .is_kept = true}};
    const mlc_status status = mlc_workspace_plan(&self->row, snapshot->learner, 1, error);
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

mlc_status mlc_predictor_new(mlc_predictor **predictor, const mlc_model *model, mlc_error *error) {
    MLC_REQUIRE(predictor, error);
    *predictor = NULL;
    MLC_TRY(mlc_model_check_built(model, error));
    mlc_snapshot *snapshot;
    MLC_TRY(hold_snapshot(&snapshot, model, error));
    return create(predictor, snapshot, model->kind, mlc_model_threads(model), error);
}

mlc_status mlc_predictor_clone(mlc_predictor **clone, const mlc_predictor *predictor,
                               mlc_error *error) {
    MLC_REQUIRE(clone, error);
    *clone = NULL;
    MLC_REQUIRE(predictor, error);
    return create(clone, mlc_snapshot_hold(predictor->snapshot), predictor->kind,
                  predictor->threads, error);
}

void mlc_predictor_free(mlc_predictor *predictor) {
    if (!predictor)
        return;
    mlc_engine_free(predictor->row.engine);
    mlc_engine_free(predictor->batch.engine);
    mlc_snapshot_release(predictor->snapshot);
    mlc_free(predictor);
}

/* One sequence fits the buffers that are always there, unless it is longer than the model's own. */
static bool fits_row(const mlc_learner *learner, const mlc_dataset *x) {
    if (learner->outlook.grid.rank == MLC_IMAGES)
        return mlc_learner_grid(learner, x->shape).extent[0] == learner->shape.extent[0] &&
               x->shape.size == learner->shape.size;
    return x->shape.size <= learner->shape.size;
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
        self->batch = (mlc_workspace){.load = load, .is_kept = true};
    }
    return &self->batch;
}

static mlc_status ask(mlc_predictor *self, mlc_wish wish, const mlc_array *x,
                      const mlc_array *output, mlc_error *error) {
    if (!self)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the predictor is NULL");
    MLC_TRY(mlc_dataset_view(&self->x, x, error));
    const size_t rows = self->x.count;
    const mlc_oracle oracle = {self->kind, self->snapshot->learner, rows > 1 ? self->threads : 1,
                               workspace_for(self, &self->x)};
    return mlc_predict(&oracle, &self->x, wish, output, error);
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
