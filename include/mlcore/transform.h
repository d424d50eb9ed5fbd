/* Rows as a model's transforms leave them. With mlc_model_build_for, which teaches the transforms
 * and fits nothing, these calls prepare a table on their own. */
#ifndef MLCORE_TRANSFORM_H
#define MLCORE_TRANSFORM_H

#include <mlcore/model.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The number of values in a row after the transforms, for the shape that the model was built with;
 * 0 without weights. */
MLC_API int64_t mlc_model_features(const mlc_model *model);

/* Writes every row, whatever its weight, into the caller's floats [rows, features], which must not
 * overlap the rows. Sequences with other steps take room in proportion, and padding becomes 0.
 * Threads may share the model. MLC_ERROR_STATE: it has no weights.
 * MLC_ERROR_DATA: a value that the model does not take, or a result too large for `output`. */
MLC_API mlc_status mlc_model_transform(const mlc_model *model, const mlc_dataset *rows,
                                       const mlc_array *output, mlc_error *error);

#ifdef __cplusplus
}
#endif

#endif
