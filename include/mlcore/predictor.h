/* Predictors: the quick way to predict, and the safe one while a model changes. */
#ifndef MLCORE_PREDICTOR_H
#define MLCORE_PREDICTOR_H

#include <mlcore/model.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One thread's scratch, over weights that are shared and never change. One thread may use it at a
 * time. */
typedef struct mlc_predictor mlc_predictor;

/* Takes the model as it is now: it may afterwards be fitted, changed or freed. Threads may share
 * the model. MLC_ERROR_STATE: it has no weights. */
MLC_API mlc_status mlc_predictor_new(mlc_predictor **predictor, const mlc_model *model,
                                     mlc_error *error);

/* One that follows a single sequence. Each call takes its next steps, x [1, steps, features] or for
 * one step [1, features], and answers as the model would at those steps of the whole sequence. A
 * call that fails leaves the state as it was. MLC_ERROR_STATE names a layer that needs other steps
 * than the present one and its own state. */
MLC_API mlc_status mlc_predictor_new_stepping(mlc_predictor **predictor, const mlc_model *model,
                                              mlc_error *error);

/* Begins a new sequence. It does nothing to NULL, or to a predictor that does not step. */
MLC_API void mlc_predictor_reset(mlc_predictor *predictor);

/* One more over the same weights, for another thread. The original may be in use meanwhile. If that
 * steps, so does the clone, from the start of a sequence. */
MLC_API mlc_status mlc_predictor_clone(mlc_predictor **clone, const mlc_predictor *predictor,
                                       mlc_error *error);

/* NULL is allowed. */
MLC_API void mlc_predictor_free(mlc_predictor *predictor);

/* As the model's calls of these names, for x [rows, ...]. One row takes no lock, allocation or
 * system call, and starts no thread, unless it has more steps than the model was built with, or
 * is an image of another size. Many rows use the model's `threads`, in bounded memory. */
MLC_API mlc_status mlc_predictor_predict(mlc_predictor *predictor, const mlc_array *x,
                                         const mlc_array *output, mlc_error *error);
MLC_API mlc_status mlc_predictor_predict_proba(mlc_predictor *predictor, const mlc_array *x,
                                               const mlc_array *output, mlc_error *error);
MLC_API mlc_status mlc_predictor_predict_scores(mlc_predictor *predictor, const mlc_array *x,
                                                const mlc_array *output, mlc_error *error);

/* As mlc_model_positions. */
MLC_API int64_t mlc_predictor_positions(const mlc_predictor *predictor, int64_t columns);

#ifdef __cplusplus
}
#endif

#endif
