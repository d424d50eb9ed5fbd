/* Variants: one source, compiled for each precision and instruction set, and chosen at run time.
 *
 * A file that includes kernels/vector.h is such a source. It names what it exports with
 * MLC_VARIANT(name), and plain code reaches that through MLC_DISPATCH. */
#pragma once

#include <stddef.h>

typedef enum { MLC_FLOAT32, MLC_FLOAT64 } mlc_precision;

static inline size_t mlc_real_size(mlc_precision precision) {
    return precision == MLC_FLOAT32 ? sizeof(float) : sizeof(double);
}

/* From the plainest to the best. cmake/Variants.cmake lists the same ones. */
#if defined(__x86_64__)
#define MLC_EACH_ISA(each, name) each(name, baseline), each(name, avx2), each(name, avx512)
#elif defined(__aarch64__)
#define MLC_EACH_ISA(each, name) each(name, baseline), each(name, neon)
#else
#define MLC_EACH_ISA(each, name) each(name, baseline)
#endif

/* The best that the processor has, or the one that MLCORE_ISA names if that is plainer, as a place
 * in MLC_EACH_ISA. */
size_t mlc_isa(void);
const char *mlc_isa_name(void);

#define MLC_ISA_SYMBOL(name, isa) name##_##isa
#define MLC_ISA_ADDRESS(name, isa) &name##_##isa

/* Declares every variant of the object `name`, and name_variants[precision][mlc_isa()]. */
#define MLC_DISPATCH(type, name)                                                                   \
    extern const type MLC_EACH_ISA(MLC_ISA_SYMBOL, name##_f32),                                    \
        MLC_EACH_ISA(MLC_ISA_SYMBOL, name##_f64);                                                  \
    static const type *const name##_variants[2][3] = {{MLC_EACH_ISA(MLC_ISA_ADDRESS, name##_f32)}, \
                                                      {MLC_EACH_ISA(MLC_ISA_ADDRESS, name##_f64)}}

/* The same for a source that is compiled in float64 alone: name_variants[mlc_isa()]. */
#define MLC_DISPATCH_F64(type, name)                                                               \
    extern const type MLC_EACH_ISA(MLC_ISA_SYMBOL, name##_f64);                                    \
    static const type *const name##_variants[] = {MLC_EACH_ISA(MLC_ISA_ADDRESS, name##_f64)}

/* Rows of reals of either precision, `stride` elements apart. */
typedef struct {
    void *data;
    size_t stride;
} mlc_block;

/* The block that begins `row` rows further down. */
static inline mlc_block mlc_block_from(mlc_block block, size_t row, mlc_precision precision) {
    return (mlc_block){(char *)block.data + row * block.stride * mlc_real_size(precision),
                       block.stride};
}
