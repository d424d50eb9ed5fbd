/* Sorting doubles in linear time. */
#pragma once

#include <stddef.h>

/* Puts `values`, which hold no NaN, in ascending order; equal ones keep theirs. `companions`, such
 * as weights, move with them, unless NULL. `scratch` has room for as many doubles as those two. */
void mlc_sort(double *values, double *companions, size_t count, double *scratch);
