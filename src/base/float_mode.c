/* The library's floating-point mode. <fenv.h> cannot flush subnormals, and costs as much as a small
 * layer, so the two main processors set their registers directly. */
#include "base/float_mode.h"

#if defined(__x86_64__)

/* `control` is the x87 control word, which strtod and some of OpenBLAS obey; `status` is MXCSR. */
static mlc_float_mode current(void) {
    uint16_t x87;
    uint32_t sse;
    __asm__ volatile("fnstcw %0; stmxcsr %1" : "=m"(x87), "=m"(sse));
    return (mlc_float_mode){x87, sse};
}

void mlc_float_mode_leave(mlc_float_mode host) {
    const uint16_t x87 = (uint16_t)host.control;
    const uint32_t sse = (uint32_t)host.status;
    /* An x87 flag that we raised would trap as soon as the host's word unmasks it. */
    if ((x87 & 0x3f) != 0x3f)
        __asm__ volatile("fnclex");
    __asm__ volatile("fldcw %0; ldmxcsr %1" : : "m"(x87), "m"(sse) : "memory");
}

static const mlc_float_mode ours = {0x037f, 0x9fc0};

#elif defined(__aarch64__)

static mlc_float_mode current(void) {
    mlc_float_mode mode;
    __asm__ volatile("mrs %0, fpcr\n mrs %1, fpsr" : "=r"(mode.control), "=r"(mode.status));
    return mode;
}

void mlc_float_mode_leave(mlc_float_mode host) {
    __asm__ volatile("msr fpcr, %0\n msr fpsr, %1" ::"r"(host.control), "r"(host.status)
                     : "memory");
}

static const mlc_float_mode ours = {1 << 24, 0};

#else

static mlc_float_mode current(void) {
    fenv_t mode;
    fegetenv(&mode);
    return mode;
}

void mlc_float_mode_leave(mlc_float_mode host) {
    fesetenv(&host);
}

#endif

mlc_float_mode mlc_float_mode_enter(void) {
    const mlc_float_mode host = current();
#if defined(__x86_64__) || defined(__aarch64__)
    mlc_float_mode_leave(ours);
#else
    fesetenv(FE_DFL_ENV);
#endif
    return host;
}
