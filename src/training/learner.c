/* The life of a learner. */
#include "training/learner.h"

#include <string.h>

bool mlc_learner_ends_in_link(const mlc_learner *learner) {
    const char *link = learner->criterion.loss->link;
    return link && strcmp(link, mlc_graph_last(&learner->graph)->activation->component.name) == 0;
}

mlc_status mlc_learner_check_inputs(const mlc_learner *learner, const mlc_rows *rows,
                                    size_t threads, mlc_error *error) {
    const mlc_shape *given = &rows->data->shape, *wanted = &learner->graph.layers[0].shape;
    if (given->size != wanted->size)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "x has %zu values in each row, but the model takes %zu", given->size,
                        wanted->size);
    for (size_t axis = 0; given->rank == wanted->rank && axis < given->rank; axis++)
        if (given->extent[axis] != wanted->extent[axis])
            return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                            "x has length %zu along axis %zu, but the model takes %zu",
                            given->extent[axis], axis + 1, wanted->extent[axis]);
    return mlc_rows_check_finite(rows, &rows->data->x, "x",
                                 learner->inputs.count ? MLC_FLOAT64 : learner->graph.precision,
                                 threads, error);
}

mlc_status mlc_learner_clone(mlc_learner **clone, const mlc_learner *learner, mlc_error *error) {
    mlc_learner *self = *clone = mlc_allocate(1, sizeof *self);
    if (!self)
        return MLC_OUT_OF_MEMORY(error, "a copy of the weights");
    *self = *learner;
    self->arena = (mlc_arena){0};
    self->graph = mlc_graph_copy(&learner->graph, &self->arena);
    mlc_pipeline_plan(&self->inputs, self->inputs.columns, &self->arena);
    mlc_pipeline_plan(&self->targets, self->targets.columns, &self->arena);
    self->classes.labels = mlc_take_copy(&self->arena, learner->classes.labels,
                                         learner->classes.count, sizeof(int64_t));
    if (!mlc_stepper_copy(&self->stepper, &learner->stepper, NULL) && !self->arena.failed)
        return MLC_OK;
    mlc_learner_free(self);
    *clone = NULL;
    return MLC_OUT_OF_MEMORY(error, "a copy of the weights");
}

void mlc_learner_free(mlc_learner *learner) {
    if (!learner)
        return;
    mlc_stepper_free(&learner->stepper);
    mlc_arena_free(&learner->arena);
    mlc_free(learner);
}
