/* Looking inside a model that has weights (else MLC_ERROR_STATE).
 *
 * These calls run the model as in prediction and change nothing in it, so threads may share it.
 * Their memory does not grow with the rows, which must not be a stream. `layer` is a name from the
 * summary, such as "conv2d1" (else MLC_ERROR_ARGUMENT), and `unit` counts its units, filters or
 * channels from 0. A unit that has a value at each step or pixel stands for the mean of those.
 * Outputs are the caller's floats, with any strides, and must not overlap the rows. */
#ifndef MLCORE_INSPECT_H
#define MLCORE_INSPECT_H

#include <mlcore/model.h>

#ifdef __cplusplus
extern "C" {
#endif

/* "shape" (of a row), "steps" and their total "parameters". Each transform and layer is a step,
 * with "name", "type", "shape" (of a row of its output), "parameters" (which training changes) and
 * "fixed" (its other values, such as statistics). The caller frees *json with mlc_free. */
MLC_API mlc_status mlc_model_summary_json(const mlc_model *model, char **json, mlc_error *error);

/* Describes a layer's activations for so many rows: *layout becomes a contiguous view of the
 * model's precision, whose `data` is for the caller to set. It has shape[0] * strides[0] values. */
MLC_API mlc_status mlc_model_layer_info(const mlc_model *model, const char *layer,
                                        const mlc_dataset *rows, mlc_array *layout,
                                        mlc_error *error);

/* Writes a layer's output for every row. Steps past the end of a sequence are 0.
 * MLC_ERROR_DATA: a value that the model does not take, or an overflow. */
MLC_API mlc_status mlc_model_activations(const mlc_model *model, const char *layer,
                                         const mlc_dataset *rows, const mlc_array *output,
                                         mlc_error *error);

/* Writes the gradient of one of those activations with respect to each row as it was given, into
 * an array shaped like x. A NULL `layer` stands for the outputs of mlc_model_predict_scores.
 * MLC_ERROR_STATE: the model takes tokens, or is of a kind without gradients. */
MLC_API mlc_status mlc_model_input_gradient(const mlc_model *model, const char *layer, int64_t unit,
                                            const mlc_dataset *rows, const mlc_array *output,
                                            mlc_error *error);

/* Searches for the input that most excites a unit, and writes it into the one row `x`. A named
 * layer's unit is taken before its activation, and *score, if wanted, receives its value at x.
 * `examples` give each column's range, which is the default of the bounds and the unit of the steps
 * and of the penalty; they may be NULL if `options` has finite bounds. x is unchanged on failure.
 * MLC_ERROR_STATE: as above, or the model has one_hot, or the unit responds to no start. */
MLC_API mlc_status mlc_model_maximize(const mlc_model *model, const char *layer, int64_t unit,
                                      const mlc_dataset *examples, const char *options,
                                      const mlc_array *x, double *score, mlc_error *error);

#ifdef __cplusplus
}
#endif

#endif
