/* The library's floating-point mode: round to nearest, no traps, and subnormals flushed to zero,
 * because Adam's moments decay into them and would slow training severely. Public calls enter it
 * and leave it; callbacks run outside it. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__) || defined(__aarch64__)
typedef struct {
    uint64_t control, status;
} mlc_float_mode;
#else
#include <fenv.h>
typedef fenv_t mlc_float_mode;
#endif

/* Returns the mode and exception flags that the thread had. */
mlc_float_mode mlc_float_mode_enter(void);
void mlc_float_mode_leave(mlc_float_mode host);
