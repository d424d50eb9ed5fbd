/* The library as a whole. Every call here is safe from any thread. */
#ifndef MLCORE_LIBRARY_H
#define MLCORE_LIBRARY_H

#include <mlcore/error.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Owned by the library; later versions may add members at the end. */
typedef struct mlc_info {
    const char *version;         /* "0.1.0" */
    const char *blas;            /* OpenBLAS's version and build */
    const char *blas_kernel;     /* the OpenBLAS kernel in use, such as "Haswell" */
    const char *instruction_set; /* of mlcore's own loops: avx512, avx2, neon or baseline */
    int32_t blas_is_private;     /* 1 unless built with MLCORE_BLAS=shared */
    int32_t cores;               /* what `threads` defaults to */
} mlc_info;

MLC_API const mlc_info *mlc_library_info(void);

/* Every model kind, layer, transform, loss, optimizer, schedule, metric and so on with its options,
 * as JSON. The caller frees *json with mlc_free. */
MLC_API mlc_status mlc_library_options_json(char **json, mlc_error *error);

/* Frees memory that the library handed over. NULL is allowed. */
MLC_API void mlc_free(void *memory);

#ifdef __cplusplus
}
#endif

#endif
