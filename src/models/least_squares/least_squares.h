/* Weighted ridge regression: for each target, minimises
 * sum_i weight_i (y_i - intercept - x_i . w)^2 + l2 |w|^2, with the smallest |w| among ties. */
#pragma once

#include "models/least_squares/frame.h"

/* Chooses among those of solvers.h. */
mlc_status mlc_least_squares(mlc_frame *frame, mlc_solution *solution, mlc_error *error);
