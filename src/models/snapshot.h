/* A frozen copy of what a model has learnt, made quick to predict with. */
#pragma once

#include "training/learner.h"

#include <stdatomic.h>

typedef struct {
    mlc_learner *learner; /* folded, and so fit for nothing but predictions */
    atomic_size_t holders;
} mlc_snapshot;

/* The caller is its first holder. */
mlc_status mlc_snapshot_new(mlc_snapshot **snapshot, const mlc_learner *learner, mlc_error *error);

static inline mlc_snapshot *mlc_snapshot_hold(mlc_snapshot *snapshot) {
    atomic_fetch_add(&snapshot->holders, 1);
    return snapshot;
}

/* The last holder frees it. NULL is allowed. */
void mlc_snapshot_release(mlc_snapshot *snapshot);
