/* Datasets: rows, with their targets and weights. */
#ifndef MLCORE_DATASET_H
#define MLCORE_DATASET_H

#include <mlcore/array.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A dataset borrows the memory of its arrays (not the mlc_array structs) until it is freed. Once
 * set up, any number of threads may read it at once, unless it is a stream. */
typedef struct mlc_dataset mlc_dataset;

/* x is [rows, ...]; a vector is one column. y is [rows] or [rows, targets], or NULL for rows that
 * have no targets. Shapes are checked here and values by the call that reads them.
 * MLC_ERROR_DATA: there are no rows. */
MLC_API mlc_status mlc_dataset_new(mlc_dataset **dataset, const mlc_array *x, const mlc_array *y,
                                   mlc_error *error);

/* Sparse rows (CSR), in three contiguous vectors: row i holds values[k] in column indices[k], for k
 * from starts[i] to before starts[i + 1]. `starts` and `indices` are i32 or i64. A row's columns
 * count from 0 and may come in any order, but only once each. */
MLC_API mlc_status mlc_dataset_new_sparse(mlc_dataset **dataset, const mlc_array *starts,
                                          const mlc_array *indices, const mlc_array *values,
                                          int64_t columns, const mlc_array *y, mlc_error *error);

/* Makes a new dataset of the rows in chunk `index`, or leaves *chunk NULL after the last. The
 * library frees it before it asks for another, so all chunks may borrow one buffer. Each pass
 * counts up from 0 and must bring the same rows. A failure ends the call that was reading, with the
 * same status. It runs on that call's thread, in its floating-point mode; `error` is never NULL. */
typedef mlc_status (*mlc_chunk_source)(mlc_dataset **chunk, int64_t index, void *user,
                                       mlc_error *error);

/* Rows that come chunk by chunk, for fitting, validation and mlc_model_loss. */
MLC_API mlc_status mlc_dataset_new_stream(mlc_dataset **dataset, mlc_chunk_source source,
                                          void *user, mlc_error *error);

/* Some rows of another dataset, which are not copied: `rows` is a vector of their numbers, in any
 * order and perhaps repeated. The two may be freed in any order. Errors name a row by its place in
 * the arrays. MLC_ERROR_DATA: a number is out of range. */
MLC_API mlc_status mlc_dataset_new_subset(mlc_dataset **subset, const mlc_dataset *dataset,
                                          const mlc_array *rows, mlc_error *error);

/* NULL is allowed. Models keep nothing of a dataset, so the two may be freed in any order. */
MLC_API void mlc_dataset_free(mlc_dataset *dataset);

/* ---- Saying more. NULL takes it back. A subset starts with what its dataset had, and its weights,
 * groups and lengths are still those of all rows in the arrays. ---- */

/* One finite weight >= 0 for each row. A weight of 2 counts a row's loss twice, and a row of weight
 * 0 is absent from fitting and from the loss. */
MLC_API mlc_status mlc_dataset_set_weights(mlc_dataset *dataset, const mlc_array *weights,
                                           mlc_error *error);

/* One whole number for each row. Splits keep the rows of a group on one side. */
MLC_API mlc_status mlc_dataset_set_groups(mlc_dataset *dataset, const mlc_array *groups,
                                          mlc_error *error);

/* One whole number for each row of x [rows, steps, ...], from 1 to `steps`: only so many of its
 * steps count. The rest is padding, which may hold anything and is never read. For networks that
 * read sequences; other models refuse it. */
MLC_API mlc_status mlc_dataset_set_lengths(mlc_dataset *dataset, const mlc_array *lengths,
                                           mlc_error *error);

/* For loss=ctc, one whole number for each row of y [rows, longest], from 0 to `longest`: only so
 * many of its labels count. Other losses refuse it. */
MLC_API mlc_status mlc_dataset_set_target_lengths(mlc_dataset *dataset, const mlc_array *lengths,
                                                  mlc_error *error);

/* Declares every class label, for rows that may not show them all. A vector of whole numbers. */
MLC_API mlc_status mlc_dataset_set_classes(mlc_dataset *dataset, const mlc_array *labels,
                                           mlc_error *error);

/* Names, which are copied, and must be distinct UTF-8 texts (else MLC_ERROR_DATA). A model keeps
 * those that it is fitted with, and refuses rows that are named otherwise. There is one for each
 * value in a row; and the class with the label i, from 0 to count - 1, is called names[i]. A
 * subset has those of its dataset, and a stream those of its first chunk. */
MLC_API mlc_status mlc_dataset_set_column_names(mlc_dataset *dataset, const char *const *names,
                                                int64_t count, mlc_error *error);
MLC_API mlc_status mlc_dataset_set_class_names(mlc_dataset *dataset, const char *const *names,
                                               int64_t count, mlc_error *error);

/* ---- Asking ---- */

/* The rows, and the values in each. Both are 0 for a stream. */
MLC_API int64_t mlc_dataset_rows(const mlc_dataset *dataset);
MLC_API int64_t mlc_dataset_columns(const mlc_dataset *dataset);

/* Where each row stands in the arrays, into i64 [rows]. */
MLC_API mlc_status mlc_dataset_get_rows(const mlc_dataset *dataset, const mlc_array *output,
                                        mlc_error *error);

/* The targets, into [rows, targets] of f64 or of their own type. */
MLC_API mlc_status mlc_dataset_get_targets(const mlc_dataset *dataset, const mlc_array *output,
                                           mlc_error *error);

#ifdef __cplusplus
}
#endif

#endif
