/* Datasets: rows, with their targets and weights. */
#ifndef MLCORE_DATASET_H
#define MLCORE_DATASET_H

#include <mlcore/array.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A dataset borrows the memory of its arrays (not the mlc_array structs) until it is freed. Once
 * set up, any number of threads may read it at once. */
typedef struct mlc_dataset mlc_dataset;

/* x is [rows, ...]; a vector is one column. y is [rows] or [rows, targets], or NULL for rows that
 * are only to be predicted. Shapes are checked here and values by the call that reads them.
 * MLC_ERROR_DATA: there are no rows. */
MLC_API mlc_status mlc_dataset_new(mlc_dataset **dataset, const mlc_array *x, const mlc_array *y,
                                   mlc_error *error);

/* One finite weight >= 0 for each row; NULL removes them. A weight of 2 counts a row's loss twice,
 * and a row of weight 0 is absent from fitting and from the loss. */
MLC_API mlc_status mlc_dataset_set_weights(mlc_dataset *dataset, const mlc_array *weights,
                                           mlc_error *error);

/* Declares every class label, for a first partial fit whose rows do not show them all. A vector of
 * whole numbers; NULL removes it. */
MLC_API mlc_status mlc_dataset_set_classes(mlc_dataset *dataset, const mlc_array *labels,
                                           mlc_error *error);

/* NULL is allowed. Models keep nothing of a dataset, so the two may be freed in any order. */
MLC_API void mlc_dataset_free(mlc_dataset *dataset);

#ifdef __cplusplus
}
#endif

#endif
