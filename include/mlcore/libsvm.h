/* The LIBSVM (or SVMlight) format: a line "label index:value ..." for each sparse row. */
#ifndef MLCORE_LIBSVM_H
#define MLCORE_LIBSVM_H

#include <mlcore/dataset.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Reads a plain or gzipped file into a sparse dataset that owns its memory. The targets are i64 if
 * all labels are whole numbers, and otherwise f64; "qid:" after each label gives the groups.
 * `options` may be NULL:
 *   columns=auto    the width of the rows; auto ends at the largest index in the file
 *   first_index=1   the index of the first column, 0 or 1
 * MLC_ERROR_OPTION. MLC_ERROR_FILE: it is missing, damaged or without rows, or a line is wrong. */
MLC_API mlc_status mlc_libsvm_read(mlc_dataset **dataset, const char *path, const char *options,
                                   mlc_error *error);

#ifdef __cplusplus
}
#endif

#endif
