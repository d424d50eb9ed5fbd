/* `real`, and `vec`, a vector of LANES reals, for sources that are compiled once per variant (see
 * variant.h). The arithmetic operators work on vectors, and between a vector and a real. This is
 * the only file with intrinsics. The compiler fuses nothing by itself: ask with vec_fma. */
#pragma once

#include "kernels/variant.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define MLC_JOIN_NOW(a, b, c) a##b##c
#define MLC_JOIN(a, b, c) MLC_JOIN_NOW(a, b, c)
#define MLC_VARIANT(name) MLC_JOIN(name, _, MLC_VARIANT_SUFFIX)

#if MLC_REAL_BITS == 32
typedef float real;
typedef int32_t real_bits;
#define REAL_PRECISION MLC_FLOAT32
#define BY_PRECISION(f32, f64) f32
#else
typedef double real;
typedef int64_t real_bits;
#define REAL_PRECISION MLC_FLOAT64
#define BY_PRECISION(f32, f64) f64
#endif

#if defined(MLC_ISA_AVX512)
#include <immintrin.h>
#define VECTOR_BITS 512
#define X86(operation) MLC_JOIN(_mm512_, operation, BY_PRECISION(_ps, _pd))
#elif defined(MLC_ISA_AVX2)
#include <immintrin.h>
#define VECTOR_BITS 256
#define X86(operation) MLC_JOIN(_mm256_, operation, BY_PRECISION(_ps, _pd))
#elif defined(MLC_ISA_NEON)
#include <arm_neon.h>
#define VECTOR_BITS 128
#define NEON(operation) MLC_JOIN(operation, q, BY_PRECISION(_f32, _f64))
#else
#define VECTOR_BITS 128
#endif

#define LANES ((size_t)VECTOR_BITS / MLC_REAL_BITS)
#define VEC_INLINE static inline __attribute__((always_inline))

/* Before a loop. Unrolled loops take AddressSanitizer twenty times as long to compile. */
#ifdef __SANITIZE_ADDRESS__
#define UNROLL(count)
#else
#define MLC_PRAGMA(text) _Pragma(#text)
#define UNROLL(count) MLC_PRAGMA(GCC unroll count)
#endif

typedef real vec __attribute__((vector_size(VECTOR_BITS / 8)));
/* What a comparison yields: all bits set in the lanes where it holds. */
typedef real_bits vec_mask __attribute__((vector_size(VECTOR_BITS / 8)));
typedef int32_t vec_i32 __attribute__((vector_size(LANES * 4)));
typedef uint32_t vec_u32 __attribute__((vector_size(LANES * 4)));

/* LOW_PAIRS and HIGH_PAIRS interleave the first and the second halves of two vectors. */
#if VECTOR_BITS / MLC_REAL_BITS == 16
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define LOW_PAIRS 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_PAIRS 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif VECTOR_BITS / MLC_REAL_BITS == 8
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7
#define LOW_PAIRS 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_PAIRS 4, 12, 5, 13, 6, 14, 7, 15
#elif VECTOR_BITS / MLC_REAL_BITS == 4
#define LANE_NUMBERS 0, 1, 2, 3
#define LOW_PAIRS 0, 4, 1, 5
#define HIGH_PAIRS 2, 6, 3, 7
#else
#define LANE_NUMBERS 0, 1
#define LOW_PAIRS 0, 2
#define HIGH_PAIRS 1, 3
#endif

#if defined(__clang__) || __GNUC__ >= 12
#define VEC_SHUFFLE(a, b, lanes) __builtin_shufflevector(a, b, lanes)
#else
#define VEC_SHUFFLE(a, b, lanes) __builtin_shuffle(a, b, (vec_mask){lanes})
#endif

VEC_INLINE real *block_at(mlc_block block, size_t row, size_t column) {
    return (real *)block.data + row * block.stride + column;
}

/* ---- Loads and stores. None needs alignment. ---- */

VEC_INLINE vec vec_all(real x) {
    return x - (vec){0};
}

/* Set in the first `count` lanes. */
VEC_INLINE vec_mask vec_first(size_t count) {
    return (vec_mask){LANE_NUMBERS} < (real_bits)(count < LANES ? count : LANES);
}

/* Loads min(count, LANES) reals and zeroes the other lanes, so one loop body serves its own tail:
 * for (size_t i = 0; i < n; i += LANES) vec_store(y + i, n - i, 2 * vec_load(x + i, n - i)); */
VEC_INLINE vec vec_load(const real *source, size_t count) {
    vec v = {0};
    if (__builtin_expect(count >= LANES, 1)) {
        memcpy(&v, source, sizeof v);
        return v;
    }
#if defined(MLC_ISA_AVX512)
    v = X86(maskz_loadu)((BY_PRECISION(__mmask16, __mmask8))((1U << count) - 1), source);
#elif defined(MLC_ISA_AVX2)
    v = X86(maskload)(source, (__m256i)vec_first(count));
#else
    for (size_t lane = 0; lane < count; lane++)
        v[lane] = source[lane];
#endif
    return v;
}

VEC_INLINE void vec_store(real *target, size_t count, vec v) {
    if (__builtin_expect(count >= LANES, 1)) {
        memcpy(target, &v, sizeof v);
        return;
    }
#if defined(MLC_ISA_AVX512)
    X86(mask_storeu)(target, (BY_PRECISION(__mmask16, __mmask8))((1U << count) - 1), v);
#elif defined(MLC_ISA_AVX2)
    X86(maskstore)(target, (__m256i)vec_first(count), v);
#else
    for (size_t lane = 0; lane < count; lane++)
        target[lane] = v[lane];
#endif
}

/* target += v */
VEC_INLINE void vec_add_to(real *target, size_t count, vec v) {
    vec_store(target, count, vec_load(target, count) + v);
}

/* ---- Lane by lane ---- */

VEC_INLINE vec vec_select(vec_mask mask, vec yes, vec no) {
    return (vec)((mask & (vec_mask)yes) | (~mask & (vec_mask)no));
}

/* Whether vec_fma rounds only once. */
#if defined(X86) || defined(NEON)
#define VEC_FMA_IS_FUSED 1
#else
#define VEC_FMA_IS_FUSED 0
#endif

/* a * b + c */
VEC_INLINE vec vec_fma(vec a, vec b, vec c) {
#if defined(X86)
    return X86(fmadd)(a, b, c);
#elif defined(NEON)
    return NEON(vfma)(c, a, b);
#else
    return a * b + c;
#endif
}

VEC_INLINE vec vec_sqrt(vec x) {
#if defined(X86)
    return X86(sqrt)(x);
#elif defined(NEON)
    return NEON(vsqrt)(x);
#else
    for (size_t lane = 0; lane < LANES; lane++)
        x[lane] = BY_PRECISION(sqrtf, sqrt)(x[lane]);
    return x;
#endif
}

/* 1 / x to an ulp or two, for x that is normal and positive; 0 for infinity. Where it can, it
 * leaves the divider free for a square root beside it. */
VEC_INLINE vec vec_reciprocal(vec x) {
#if defined(MLC_ISA_AVX512) && MLC_REAL_BITS == 32
    const vec rough = _mm512_rcp14_ps(x);
    return vec_fma(rough, _mm512_min_ps(vec_fma(-x, rough, vec_all(1)), vec_all(1)), rough);
#else
    return 1 / x;
#endif
}

/* Both yield `x` where either is NaN. */
VEC_INLINE vec vec_max(vec bound, vec x) {
#if defined(X86)
    return X86(max)(bound, x);
#else
    return vec_select(bound > x, bound, x);
#endif
}

VEC_INLINE vec vec_min(vec bound, vec x) {
#if defined(X86)
    return X86(min)(bound, x);
#else
    return vec_select(bound < x, bound, x);
#endif
}

VEC_INLINE vec vec_abs(vec x) {
    return (vec)((vec_mask)x & BY_PRECISION(INT32_MAX, INT64_MAX));
}

/* -1, 0 or 1 */
VEC_INLINE vec vec_sign(vec x) {
    return vec_select(x > 0, vec_all(1), vec_select(x < 0, vec_all(-1), vec_all(0)));
}

/* ---- Across lanes ---- */

VEC_INLINE real vec_sum(vec x) {
#if defined(MLC_ISA_AVX512)
    return X86(reduce_add)(x);
#else
    for (size_t width = LANES; width > 1; width /= 2)
        x = VEC_SHUFFLE(x, x, LOW_PAIRS) + VEC_SHUFFLE(x, x, HIGH_PAIRS);
    return x[0];
#endif
}

VEC_INLINE real vec_largest(vec x) {
    for (size_t width = LANES; width > 1; width /= 2)
        x = vec_max(VEC_SHUFFLE(x, x, LOW_PAIRS), VEC_SHUFFLE(x, x, HIGH_PAIRS));
    return x[0];
}

/* Transposes LANES vectors in place: log2(LANES) perfect shuffles. */
VEC_INLINE void vec_transpose(vec rows[LANES]) {
    UNROLL(4)
    for (size_t width = LANES; width > 1; width /= 2) {
        vec next[LANES];
        UNROLL(8)
        for (size_t i = 0; i < LANES / 2; i++) {
            next[2 * i] = VEC_SHUFFLE(rows[i], rows[i + LANES / 2], LOW_PAIRS);
            next[2 * i + 1] = VEC_SHUFFLE(rows[i], rows[i + LANES / 2], HIGH_PAIRS);
        }
        UNROLL(16)
        for (size_t i = 0; i < LANES; i++)
            rows[i] = next[i];
    }
}

/* A bit for each lane of x that is not zero. */
VEC_INLINE unsigned vec_nonzero_bits(vec x) {
#if defined(MLC_ISA_AVX512)
    unsigned bits = MLC_JOIN(_mm512_cmp, BY_PRECISION(_ps, _pd), _mask)(x, vec_all(0), _CMP_NEQ_UQ);
    /* GCC 12 can spill the mask as 16 bits and read 32, so hide from it that the rest are zero. */
    __asm__("" : "+r"(bits));
    return bits & ((1U << LANES) - 1);
#elif defined(MLC_ISA_AVX2)
    return (unsigned)X86(movemask)((vec)(x != 0));
#else
    const vec_mask set = (x != 0) & ((vec_mask){0} + 1) << (vec_mask){LANE_NUMBERS};
    unsigned bits = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        bits |= (unsigned)set[lane];
    return bits;
#endif
}

/* Writes first + lane for each lane of x that is not zero, and returns how many. `places` must have
 * room for LANES of them. */
VEC_INLINE size_t vec_list_nonzero(uint32_t *places, vec x, uint32_t first) {
#if defined(MLC_ISA_AVX512)
    const vec_u32 all = (vec_u32){LANE_NUMBERS} + first;
#if MLC_REAL_BITS == 32
    const __mmask16 kept = _mm512_cmp_ps_mask(x, vec_all(0), _CMP_NEQ_UQ);
    const __m512i listed = _mm512_maskz_compress_epi32(kept, (__m512i)all);
#else
    const __mmask8 kept = _mm512_cmp_pd_mask(x, vec_all(0), _CMP_NEQ_UQ);
    const __m256i listed = _mm256_maskz_compress_epi32(kept, (__m256i)all);
#endif
    memcpy(places, &listed, sizeof listed);
    /* GCC 12 can spill the mask as 16 bits and count 32, so hide from it that the rest are zero. */
    unsigned bits = kept;
    __asm__("" : "+r"(bits));
    return (size_t)__builtin_popcount(bits & ((1U << LANES) - 1));
#else
    const vec_mask kept = x != 0;
    size_t count = 0;
    for (uint32_t lane = 0; lane < LANES; lane++) {
        places[count] = first + lane;
        count += (size_t)(kept[lane] & 1);
    }
    return count;
#endif
}
