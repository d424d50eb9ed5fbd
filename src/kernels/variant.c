/* Chooses the instruction set. */
#include "kernels/variant.h"

#include "kernels/processor.h"

#include <stdlib.h>
#include <string.h>

#define QUOTED(unused, isa) #isa
static const char *const names[] = {MLC_EACH_ISA(QUOTED, unused)};

static size_t chosen;

__attribute__((constructor)) static void choose(void) {
#if defined(__x86_64__)
    chosen = mlc_has_avx512() ? 2 : mlc_has_avx2();
#else
    chosen = sizeof names / sizeof *names - 1;
#endif
    const char *wanted = getenv("MLCORE_ISA");
    for (size_t isa = 0; wanted && isa < chosen; isa++)
        if (strcmp(wanted, names[isa]) == 0)
            chosen = isa;
}

size_t mlc_isa(void) {
    return chosen;
}

const char *mlc_isa_name(void) {
    return names[mlc_isa()];
}
