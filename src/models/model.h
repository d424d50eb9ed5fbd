/* The inside of a model. */
#pragma once

#include "models/kind.h"
#include "models/snapshot.h"

/* Its texts are borrowed from the model's option_text. */
typedef struct {
    mlc_training training;
    mlc_criterion criterion; /* its loss is NULL for loss=auto */
} mlc_model_settings;

/* The state of the user's own loop. */
typedef struct {
    mlc_engine *engine;
    void *gradient;       /* real[graph.trained]: what waits for a step */
    size_t rows_waiting;  /* behind that gradient */
    bool can_go_backward; /* the engine holds a forward pass */
    mlc_source x;   /* that pass's rows, whose values the engine has if there are transforms... */
    void *scratch;  /* ...and room to take gradients back through them */
    size_t outputs; /* in a row of that pass's result */
    mlc_block flat; /* the engine's: outputs that have a grid, as flat rows */
} mlc_own_loop;

/* One call of mlc_model_add. */
typedef struct {
    char type[MLC_NAME_SIZE];
    char *options;
} mlc_addition;

struct mlc_model {
    const mlc_kind *kind;
    char *option_text;
    mlc_model_settings settings;
    mlc_pipeline transforms; /* as described, without state */
    mlc_layer *layers;       /* as described; the first stands for the input */
    size_t layer_count;
    mlc_addition *additions; /* what made the transforms, and then the layers */
    size_t addition_count;
    size_t capacity; /* of `layers` and of `additions` */
    mlc_callback callback;
    void *user;
    mlc_interrupt interrupt;
    void *interrupt_user;

    mlc_learner *learner;        /* NULL until it is built or fitted */
    const mlc_learner *original; /* during mlc_model_fit_under: for its frozen table; or NULL */
    mlc_report report;
    bool is_fitting;
    mlc_snapshot *_Atomic snapshot; /* of `learner`, for predictors to share; or NULL */

    /* Buffers for `learner`, kept between calls. */
    mlc_engine *partial_engine;
    mlc_own_loop loop;
};

/* Each fails if `model` is NULL. A model cannot be changed from its own callback. Every call that
 * may change it passes the first, which therefore lets go of its snapshot. */
mlc_status mlc_model_check_changeable(mlc_model *model, mlc_error *error);
mlc_status mlc_model_check_built(const mlc_model *model, mlc_error *error);

static inline size_t mlc_model_threads(const mlc_model *model) {
    return (size_t)model->settings.training.threads;
}

/* For one public call. */
static inline mlc_watch mlc_model_watch(const mlc_model *model) {
    return mlc_watch_begin(model->interrupt, model->interrupt_user);
}

/* One of the fits of a larger call on `original`, of which `model` is a variant. It has no
 * validation. MLC_ERROR_STATE: the watch has stopped. */
mlc_status mlc_model_fit_under(mlc_watch *watch, mlc_model *model, const mlc_model *original,
                               const mlc_dataset *train, mlc_error *error);

/* A model without steps, and with the options `base` overridden by `changes`. */
mlc_status mlc_model_create(mlc_model **model, const mlc_kind *kind, const char *base,
                            const char *changes, mlc_error *error);

/* Gives the model the options `base` overridden by `changes`, which name no step. */
mlc_status mlc_model_take_options(mlc_model *model, const char *base, const char *changes,
                                  mlc_error *error);

/* The step in "step.option", which is cut from *key; empty for one of the model's own options. */
mlc_text mlc_cut_step(mlc_text *key);

/* A model that is described like this one but for `changes`, which are as for mlc_model_set. It has
 * no weights and no callback. */
mlc_status mlc_model_vary(mlc_model **variant, const mlc_model *model, const char *changes,
                          mlc_error *error);

/* The name of the transform or layer that additions[step] made. */
const char *mlc_model_step_name(const mlc_model *model, size_t step);

/* Replaces the learner, and drops the buffers that were planned for the old one. */
void mlc_model_adopt(mlc_model *model, mlc_learner *learner);

/* A learner is made in two steps, because its layers depend on the width that its transforms learn.
 * The first plans the transforms; the caller frees *learner, even on failure. The second plans and
 * initialises the layers, still without a loss. `outputs` is the width for a last layer without
 * units, or 0. */
mlc_status mlc_model_begin_learner(mlc_learner **learner, const mlc_model *model, mlc_shape input,
                                   mlc_error *error);
mlc_status mlc_model_finish_learner(mlc_learner *learner, const mlc_model *model, size_t outputs,
                                    mlc_error *error);

/* A learner before its targets and transforms are known: only its shape, outlook and grids hold.
 * *sketch is NULL if rows of this shape have none. */
mlc_status mlc_model_sketch(const mlc_learner **sketch, const mlc_model *model, mlc_shape input,
                            mlc_arena *arena, mlc_error *error);

/* The start of the second step: the layers' shapes, without room for their tensors. */
mlc_status mlc_model_plan_layers(mlc_learner *learner, const mlc_model *model, size_t outputs,
                                 mlc_error *error);

/* Checks the shape of a row that comes from outside. */
mlc_status mlc_shape_read(mlc_shape *input, int32_t rank, const int64_t *shape, mlc_error *error);
