/* Models: one set of verbs for every kind.
 *
 * Any number of threads may share a model through calls that take it as const, while no other call
 * is running on it. A model keeps no pointer to the caller's arrays or text. */
#ifndef MLCORE_MODEL_H
#define MLCORE_MODEL_H

#include <mlcore/dataset.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mlc_model mlc_model;

/* ---- Describing a model ---------------------------------------------------------------------- */

/* `kind` is "linear", "logistic", "perceptron", "adaline", "gaussian", "naive_bayes", "kmeans" or
 * "network"; `options` is "key=value ..." or NULL. MLC_ERROR_OPTION: either is wrong. */
MLC_API mlc_status mlc_model_new(mlc_model **model, const char *kind, const char *options,
                                 mlc_error *error);

/* Copies everything, the optimizer's state and the callback too, so that both models would go on
 * to the same bits. Gradients that wait for mlc_model_step are not copied. */
MLC_API mlc_status mlc_model_clone(mlc_model **clone, const mlc_model *model, mlc_error *error);

/* NULL is allowed. */
MLC_API void mlc_model_free(mlc_model *model);

/* Change some options and keep the rest; "key=default" takes one back. Weights stay as they are:
 * `precision`, `loss`, `init` and `intercept` wait for the next fit or build. MLC_ERROR_OPTION.
 * "dense1.units=8" changes a layer or transform, of a model without weights (else MLC_ERROR_STATE).
 */
MLC_API mlc_status mlc_model_set(mlc_model *model, const char *options, mlc_error *error);
MLC_API mlc_status mlc_model_set_number(mlc_model *model, const char *key, double value,
                                        mlc_error *error);

/* Appends a transform (to any kind) or a layer (to a network). Transforms come first.
 * MLC_ERROR_OPTION: a wrong name or option. MLC_ERROR_STATE: the model already has weights. */
MLC_API mlc_status mlc_model_add(mlc_model *model, const char *name, const char *options,
                                 mlc_error *error);

/* Gives the model freshly initialised weights for rows of shape[rank], without any data. It then
 * predicts, accepts tensors and takes partial fits. A linear or logistic model gets one output.
 * MLC_ERROR_OPTION: the layers do not fit together, or the last has no `units`. */
MLC_API mlc_status mlc_model_build(mlc_model *model, int32_t rank, const int64_t *shape,
                                   mlc_error *error);

/* The same for rows like these. The transforms learn from them, and their targets, if they have
 * any, fix the outputs and the classes. Errors are those of mlc_model_fit. */
MLC_API mlc_status mlc_model_build_for(mlc_model *model, const mlc_dataset *rows, mlc_error *error);

/* "kind", "options" (as text) and "steps" (each with "type", "name" and "options"). With weights
 * also "shape" (of a row), "precision", "loss", "outputs", "output_grid" (the steps or pixels that
 * each have those outputs, or []), "predicts" ("labels", "answers", "sequences" or "quantities"),
 * "classes", "class_names" and "column_names". The caller frees *json with mlc_free. */
MLC_API mlc_status mlc_model_description_json(const mlc_model *model, char **json,
                                              mlc_error *error);

/* ---- Fitting --------------------------------------------------------------------------------- */

/* What a callback sees. Owned by the library; later versions may add members at the end. */
typedef struct mlc_progress {
    int64_t epoch, epochs;   /* the current epoch, from 1, and the most that will run */
    int64_t rows_done, rows; /* within this epoch; equal at its end */
    int64_t updates;         /* since the weights were initialised */
    double loss;             /* the objective, averaged over this epoch's batches so far */
    double validation_loss;  /* at the end of an epoch, with validation rows; otherwise NaN */
    double learning_rate;    /* of the last update; NaN for lbfgs */
} mlc_progress;

/* Returns 0 to go on, anything else to cancel the fit, which then returns MLC_OK. It runs on the
 * calling thread, in its floating-point mode, and may use the model's const calls. */
typedef int (*mlc_callback)(const mlc_progress *progress, void *user);

/* Called after each epoch and every `progress_every` updates. NULL removes it. */
MLC_API mlc_status mlc_model_set_callback(mlc_model *model, mlc_callback callback, void *user,
                                          mlc_error *error);

/* Returns 0 to go on, anything else to stop. It must not use the model. */
typedef int (*mlc_interrupt)(void *user);

/* For Ctrl-C and deadlines: asked at most ten times a second, however short the epochs, by fits and
 * by every call of selection.h that fits. A fit asks on its calling thread, and is then cancelled.
 * The others ask from any of their threads, and then return MLC_ERROR_STATE. NULL removes it, and
 * clones do not inherit it. */
MLC_API mlc_status mlc_model_set_interrupt(mlc_model *model, mlc_interrupt interrupt, void *user,
                                           mlc_error *error);

/* Learns transforms and weights afresh. `validation` may be NULL.
 * MLC_ERROR_DATA, MLC_ERROR_OPTION: the model is as it was.
 * MLC_ERROR_DIVERGED: it holds its last finite weights, and the report its history. */
MLC_API mlc_status mlc_model_fit(mlc_model *model, const mlc_dataset *train,
                                 const mlc_dataset *validation, mlc_error *error);

/* Goes on from the present weights and optimizer state for one epoch over `train`. The first call
 * fixes the classes and learns the transforms. Errors are those of mlc_model_fit. */
MLC_API mlc_status mlc_model_partial_fit(mlc_model *model, const mlc_dataset *train,
                                         mlc_error *error);

/* ---- Predicting ------------------------------------------------------------------------------
 * These return MLC_ERROR_STATE for a model without weights, and MLC_ERROR_DATA for a value that is
 * not finite. The caller owns `output`, which may have any strides; [rows] serves for [rows, 1].
 *
 * If the last layer answers for each step or pixel, those axes follow the rows: labels go into
 * [rows, steps] and probabilities into [rows, steps, classes]. Padded steps get 0. */

/* A regressor's values, in the targets' units, into floats [rows, outputs]; a classifier's labels
 * into [rows] of any type that holds them; for several yes/no targets, 0 or 1 in [rows, outputs].
 */
MLC_API mlc_status mlc_model_predict(const mlc_model *model, const mlc_dataset *rows,
                                     const mlc_array *output, mlc_error *error);

/* Probabilities into floats [rows, classes], in the order of mlc_model_classes; for several yes/no
 * targets, [rows, outputs]. MLC_ERROR_STATE: the model is a regressor. */
MLC_API mlc_status mlc_model_predict_proba(const mlc_model *model, const mlc_dataset *rows,
                                           const mlc_array *output, mlc_error *error);

/* What a classifier's choice rests on, into floats [rows, outputs]: logits, margins, or for kmeans
 * minus the squared distances. The largest wins; a single one stands for the second class, which
 * wins above 0. A regressor gives its values. */
MLC_API mlc_status mlc_model_predict_scores(const mlc_model *model, const mlc_dataset *rows,
                                            const mlc_array *output, mlc_error *error);

/* Each row's own loss, whatever its weight, into floats [rows]. A large one marks an anomaly. With
 * a target for each step it is the mean over the row's own steps. */
MLC_API mlc_status mlc_model_row_losses(const mlc_model *model, const mlc_dataset *rows,
                                        const mlc_array *output, mlc_error *error);

/* The mean loss over rows with targets, by their weights, without penalties or class weights. */
MLC_API mlc_status mlc_model_loss(const mlc_model *model, const mlc_dataset *rows, double *loss,
                                  mlc_error *error);

/* The width of the last layer, which is a regressor's number of targets; 0 without weights. */
MLC_API int64_t mlc_model_outputs(const mlc_model *model);

/* The steps or pixels that each get a prediction, in a row of x with `columns` values; 1 if a row
 * has a single one, and 0 without weights. */
MLC_API int64_t mlc_model_positions(const mlc_model *model, int64_t columns);

/* The number of classes, or 0. *labels, if wanted, points at them in ascending order, until the
 * model is next changed. */
MLC_API int64_t mlc_model_classes(const mlc_model *model, const int64_t **labels);

/* The names that the training rows gave, until the model is next changed; otherwise NULL. */
MLC_API const char *mlc_model_class_name(const mlc_model *model, int64_t label);
MLC_API const char *mlc_model_column_name(const mlc_model *model, int64_t column);

/* ---- Coefficients and uncertainty ---------------------------------------------------------------
 * Standard errors and calibration last until the weights change. */

/* Of a linear, logistic, perceptron or adaline model (else MLC_ERROR_STATE), as they would be if no
 * transform had shifted or scaled the columns: into floats `weights` [features, outputs] and
 * `intercepts` [outputs]. Either may be NULL. */
MLC_API mlc_status mlc_model_coefficients(const mlc_model *model, const mlc_array *weights,
                                          const mlc_array *intercepts, mlc_error *error);

/* The standard errors of those. MLC_ERROR_STATE: the last fit was not an exact, unpenalised linear
 * or logistic one with a finite and unique optimum. */
MLC_API mlc_status mlc_model_standard_errors(const mlc_model *model, const mlc_array *weights,
                                             const mlc_array *intercepts, mlc_error *error);

/* Measures a regressor's errors on rows with targets, and keeps them in the model for intervals.
 * The model must not have been fitted to these rows. A weight counts as so many rows.
 * MLC_ERROR_STATE: it is no regressor. */
MLC_API mlc_status mlc_model_calibrate(mlc_model *model, const mlc_dataset *rows, mlc_error *error);

/* Bounds, into floats [rows, outputs], that hold the target of a row like those of the calibration
 * with a chance of at least `coverage`, between 0 and 1. MLC_ERROR_STATE: it is not calibrated.
 * MLC_ERROR_DATA: the calibration had too few rows for that coverage. */
MLC_API mlc_status mlc_model_predict_interval(const mlc_model *model, const mlc_dataset *rows,
                                              double coverage, const mlc_array *lower,
                                              const mlc_array *upper, mlc_error *error);

/* ---- Tensors ---------------------------------------------------------------------------------
 * A linear or logistic model has "weights" [inputs, outputs] and "intercept" [outputs]. A layer's
 * or transform's tensors follow its name: "dense1.weights", "dense1.bias", "standardize1.mean".
 * Arrays may have any strides, and axes of length 1 may be left out. */

/* 0 without weights. */
MLC_API int64_t mlc_model_tensor_count(const mlc_model *model);

/* Describes one: *name lasts until the model is next changed, and *layout is a contiguous view of
 * the right type and shape whose `data` is for the caller to set. Either may be NULL. */
MLC_API mlc_status mlc_model_tensor_info(const mlc_model *model, int64_t index, const char **name,
                                         mlc_array *layout, mlc_error *error);

/* Copy a tensor out or in. MLC_ERROR_STATE: no weights yet. MLC_ERROR_DATA: a value that the
 * tensor cannot hold; nothing has changed. */
MLC_API mlc_status mlc_model_get_tensor(const mlc_model *model, const char *name,
                                        const mlc_array *output, mlc_error *error);
MLC_API mlc_status mlc_model_set_tensor(mlc_model *model, const char *name, const mlc_array *values,
                                        mlc_error *error);

/* ---- The report of the last fit -------------------------------------------------------------- */

MLC_API mlc_stop mlc_model_stop(const mlc_model *model);

/* "epochs", "updates", "loss"; with validation "validation_loss" and "best_epoch"; and a kind's
 * own, such as "rank", "separated" or "inertia". NaN for what the fit did not yield. */
MLC_API double mlc_model_report_number(const mlc_model *model, const char *key);

/* The length of the history "loss", "validation_loss" or "mistakes", one value an epoch. *values,
 * if wanted, points at it until the model is next changed. */
MLC_API int64_t mlc_model_history(const mlc_model *model, const char *key, const double **values);

/* All of the above as JSON. The caller frees *json with mlc_free. */
MLC_API mlc_status mlc_model_report_json(const mlc_model *model, char **json, mlc_error *error);

/* ---- Your own loop and loss ------------------------------------------------------------------
 * For a model with weights (else MLC_ERROR_STATE). Only a forward pass over more rows or steps
 * than the buffers hold, or the first after a change of options or a fit, allocates. */

/* Runs x [rows, ...] through the transforms and layers into floats `output` [rows, outputs], and
 * remembers the pass. With `training`, dropout drops and batch_norm uses the batch's statistics. */
MLC_API mlc_status mlc_model_forward(mlc_model *model, const mlc_array *x, int training,
                                     const mlc_array *output, mlc_error *error);

/* The same for sequences of which only the first lengths[row] steps count; NULL stands for all.
 * Steps past those of a row's output are 0. */
MLC_API mlc_status mlc_model_forward_ragged(mlc_model *model, const mlc_array *x,
                                            const mlc_array *lengths, int training,
                                            const mlc_array *output, mlc_error *error);

/* Takes the gradient of your loss with respect to the last forward pass's output, once, and adds
 * the parameters' gradients to those that wait. `input_gradient`, shaped like x, may be NULL. */
MLC_API mlc_status mlc_model_backward(mlc_model *model, const mlc_array *output_gradient,
                                      const mlc_array *input_gradient, mlc_error *error);

/* Copies out the waiting gradient of a parameter tensor, without penalties. */
MLC_API mlc_status mlc_model_get_gradient(const mlc_model *model, const char *name,
                                          const mlc_array *output, mlc_error *error);

/* Adds the penalties, clips, applies the optimizer and clears the waiting gradients.
 * MLC_ERROR_DIVERGED: they were not finite; they are cleared, and nothing else has changed. */
MLC_API mlc_status mlc_model_step(mlc_model *model, mlc_error *error);

/* Clears the waiting gradients without a step. */
MLC_API mlc_status mlc_model_clear_gradients(mlc_model *model, mlc_error *error);

#ifdef __cplusplus
}
#endif

#endif
