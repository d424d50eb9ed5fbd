/* Runs vector_checks.c in every variant that this processor has. */
#include "kernels/variant.h"
#include "vector_checks.h"

#include <stdio.h>

MLC_DISPATCH(vector_checks, checks);

int main(void) {
    int failures = 0;
    for (size_t isa = 0; isa <= mlc_isa(); isa++)
        for (int precision = MLC_FLOAT32; precision <= MLC_FLOAT64; precision++) {
            const int line = checks_variants[precision][isa]->run();
            if (line)
                printf("float%d, instruction set %zu: vector_checks.c:%d failed\n", 32 << precision,
                       isa, line);
            failures += line != 0;
        }
    printf("checked %zu instruction sets, up to %s\n", mlc_isa() + 1, mlc_isa_name());
    return failures;
}
