/* Hands out the kernels' variants. */
#include "kernels/loops.h"

MLC_DISPATCH(mlc_loops, mlc_loops);

const mlc_loops *mlc_loops_for(mlc_precision precision) {
    return mlc_loops_variants[precision][mlc_isa()];
}
