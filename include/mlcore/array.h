/* Borrowed views of arrays of numbers. */
#ifndef MLCORE_ARRAY_H
#define MLCORE_ARRAY_H

#include <mlcore/error.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MLC_MAX_RANK 6

typedef enum mlc_type { MLC_F32 = 1, MLC_F64 = 2, MLC_I32 = 3, MLC_I64 = 4, MLC_U8 = 5 } mlc_type;

/* Element (i, j, ...) lies at data[i * strides[0] + j * strides[1] + ...]. Strides count elements
 * and may be negative, so row-major, column-major and sliced arrays are all views. The first axis
 * is the rows. A view owns nothing, and the library writes only through views that a call names as
 * its output. The layout is frozen. */
typedef struct mlc_array {
    void *data;
    int32_t type; /* an mlc_type */
    int32_t rank; /* 1 to MLC_MAX_RANK */
    int64_t shape[MLC_MAX_RANK];
    int64_t strides[MLC_MAX_RANK];
} mlc_array;

/* Tells GCC that making a view reads nothing, so that an output buffer need not be initialised. */
#if defined(__GNUC__) && __GNUC__ >= 11
#define MLC_VIEW __attribute__((access(none, 1)))
#else
#define MLC_VIEW
#endif

/* These make contiguous, row-major views. They cannot fail: a view is checked where it is used. */
MLC_API MLC_VIEW mlc_array mlc_array_of(const void *data, mlc_type type, int32_t rank,
                                        const int64_t *shape);

MLC_API MLC_VIEW mlc_array mlc_vector_f32(const float *data, int64_t length);
MLC_API MLC_VIEW mlc_array mlc_vector_f64(const double *data, int64_t length);
MLC_API MLC_VIEW mlc_array mlc_vector_i32(const int32_t *data, int64_t length);
MLC_API MLC_VIEW mlc_array mlc_vector_i64(const int64_t *data, int64_t length);
MLC_API MLC_VIEW mlc_array mlc_vector_u8(const uint8_t *data, int64_t length);

MLC_API MLC_VIEW mlc_array mlc_matrix_f32(const float *data, int64_t rows, int64_t columns);
MLC_API MLC_VIEW mlc_array mlc_matrix_f64(const double *data, int64_t rows, int64_t columns);
MLC_API MLC_VIEW mlc_array mlc_matrix_i32(const int32_t *data, int64_t rows, int64_t columns);
MLC_API MLC_VIEW mlc_array mlc_matrix_i64(const int64_t *data, int64_t rows, int64_t columns);
MLC_API MLC_VIEW mlc_array mlc_matrix_u8(const uint8_t *data, int64_t rows, int64_t columns);

#ifdef __cplusplus
}
#endif

#endif
