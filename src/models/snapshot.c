/* The life of a snapshot. */
#include "models/snapshot.h"

#include "layers/fold.h"

#include <string.h>

static mlc_status freeze(mlc_learner **frozen, const mlc_learner *learner, mlc_error *error) {
    mlc_learner bare = *learner;
    bare.graph = (mlc_graph){0};
    bare.stepper = (mlc_stepper){0};
    memset(bare.stores, 0, sizeof bare.stores);
    MLC_TRY(mlc_learner_clone(frozen, &bare, error));
    mlc_learner *self = *frozen;
    if (self->is_autoencoder) /* its outputs are unscaled even when its inputs no longer are */
        self->targets = self->inputs;
    self->is_autoencoder = false;
    const mlc_float_mode host = mlc_float_mode_enter();
    self->graph = mlc_fold(&learner->graph, &self->inputs, &self->targets, &self->arena);
    mlc_float_mode_leave(host);
    return self->arena.failed ? MLC_OUT_OF_MEMORY(error, "a copy of the weights") : MLC_OK;
}

mlc_status mlc_snapshot_new(mlc_snapshot **snapshot, const mlc_learner *learner, mlc_error *error) {
    mlc_snapshot *self = mlc_allocate(1, sizeof *self);
    if (!self)
        return MLC_OUT_OF_MEMORY(error, "a copy of the weights");
    atomic_init(&self->holders, 1);
    const mlc_status status = freeze(&self->learner, learner, error);
    if (status)
        mlc_snapshot_release(self);
    else
        *snapshot = self;
    return status;
}

void mlc_snapshot_release(mlc_snapshot *snapshot) {
    if (!snapshot || atomic_fetch_sub(&snapshot->holders, 1) > 1)
        return;
    mlc_learner_free(snapshot->learner);
    mlc_free(snapshot);
}
