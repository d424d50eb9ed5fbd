/* The safetensors container: eight bytes that give the length of a JSON header, the header, and
 * then the tensors, row-major and little-endian. */
#pragma once

#include "base/error.h"
#include "base/memory.h"

#include <jansson.h>

/* The longest header is that of the format's own library. */
enum { MLC_STORED_RANK = 8, MLC_LONGEST_HEADER = 100000000 };

typedef struct {
    const char *name;
    const char *type; /* as the format spells it: "F32", "BF16", "I64"... */
    size_t rank, shape[MLC_STORED_RANK];
    size_t count;       /* of its elements; a scalar has rank 0 and one of them */
    size_t begin, size; /* in bytes, from the end of the header */
    void *data;         /* aligned for its type */
    bool is_used;       /* for the caller to set, so as to find what is left over */
} mlc_stored;

/* Start from {0}, and call mlc_safetensors_free whatever happens. */
typedef struct {
    mlc_stored *tensors; /* in the order of their data */
    size_t count;
    json_t *metadata; /* an object of strings, or NULL */
    char *bytes;      /* the whole file */
    size_t size, data_start;

    json_t *header;
    mlc_arena arena;
} mlc_safetensors;

/* Both check that the header is sound, and that the tensors cover the rest exactly. Their messages
 * do not name the file. The bytes are borrowed, and never written. */
mlc_status mlc_safetensors_parse(mlc_safetensors *file, const void *bytes, size_t size,
                                 mlc_error *error);
mlc_status mlc_safetensors_read(mlc_safetensors *file, const char *path, mlc_error *error);
void mlc_safetensors_free(mlc_safetensors *file);

/* NULL if there is none. */
mlc_stored *mlc_safetensors_find(const mlc_safetensors *file, const char *name);

/* Such as "[3, 4]". */
typedef struct {
    char text[MLC_STORED_RANK * 22 + 3];
} mlc_shape_text;

mlc_shape_text mlc_stored_shape(const mlc_stored *tensor);

/* Makes the bytes of a file, from its metadata and its tensors' names, types and shapes. The caller
 * then fills each tensor's `data`, and owns file->bytes, for mlc_free. */
mlc_status mlc_safetensors_lay_out(mlc_safetensors *file, mlc_error *error);
