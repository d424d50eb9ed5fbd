/* What an activation is. */
#pragma once

#include "base/options.h"
#include "kernels/variant.h"

/* Both functions work in place on [rows][columns], and both are NULL for the identity. */
typedef struct {
    mlc_component component;
    bool needs_whole_rows;
    bool rectifies; /* passes about half of its input, so the weights before it start larger */
    void (*forward)(const void *settings, mlc_block values, size_t rows, size_t columns);
    /* Turns the gradient of the output into that of the input, given the output. */
    void (*backward)(const void *settings, mlc_block output, mlc_block gradient, size_t rows,
                     size_t columns);
} mlc_activation;
