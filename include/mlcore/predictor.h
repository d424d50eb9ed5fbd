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

/* One more over the same weights, for another thread. The original may be in use meanwhile. */
MLC_API mlc_status mlc_predictor_clone(mlc_predictor **clone, const mlc_predictor *predictor,
                                       mlc_error *error);

/* NULL is allowed. */
MLC_API void mlc_predictor_free(mlc_predictor *predictor);

/* As the model's calls of these names, for x [rows, ...]. One row takes no lock, allocation or
 * system call, and starts no thread. Many rows use the model's `threads`, in bounded memory. */
MLC_API mlc_status mlc_predictor_predict(mlc_predictor *predictor, const mlc_array *x,
                                         const mlc_array *output, mlc_error *error);
MLC_API mlc_status mlc_predictor_predict_proba(mlc_predictor *predictor, const mlc_array *x,
                                               const mlc_array *output, mlc_error *error);
MLC_API mlc_status mlc_predictor_predict_scores(mlc_predictor *predictor, const mlc_array *x,
                                                const mlc_array *output, mlc_error *error);

#ifdef __cplusplus
}
#endif

#endif
