/* The IDX format, in which MNIST and Fashion-MNIST come. */
#ifndef MLCORE_IDX_H
#define MLCORE_IDX_H

#include <mlcore/array.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Reads a plain or gzipped file into a contiguous array; the caller frees array->data with
 * mlc_free. Signed bytes and 16-bit integers become MLC_I32. Memory grows with what the file really
 * holds, not with what its header claims.
 * MLC_ERROR_FILE: it is missing, damaged, cut short, too long or not IDX. */
MLC_API mlc_status mlc_idx_read(mlc_array *array, const char *path, mlc_error *error);

#ifdef __cplusplus
}
#endif

#endif
