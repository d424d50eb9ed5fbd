/* The typical value of each column, among those that are not missing; 0 if all are. */
#pragma once

#include "layers/transform.h"

typedef enum {
    MLC_MEDIAN, /* midway between two values, if they split the weight evenly */
    MLC_MODE    /* the lowest of those that have the most weight */
} mlc_typical;

/* Copies as many columns at a time as there is room for, and at least one. */
mlc_status mlc_find_typical(double *values, const mlc_teaching *teaching, size_t columns,
                            mlc_typical kind, mlc_error *error);
