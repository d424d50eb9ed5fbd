/* What an x86-64 processor and its operating system support. Safe before any constructor has run.
 */
#pragma once

#include <stdbool.h>

#if defined(__x86_64__)
static inline bool mlc_has_avx2(void) {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static inline bool mlc_has_avx512(void) {
    return mlc_has_avx2() && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq");
}
#endif
