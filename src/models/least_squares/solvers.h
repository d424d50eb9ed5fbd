/* Weighted ridge regression: for each target, minimises
 * sum_i weight_i (y_i - intercept - x_i . w)^2 + l2 |w|^2, with the smallest |w| among ties. */
#pragma once

#include "models/least_squares/frame.h"

/* The rank is in doubt unless the smallest singular value exceeds the noise by this factor, which
 * allows for its being an estimate. */
enum { MLC_RANK_MARGIN = 16 };

/* Chooses among the others. The two direct ones work on the shorter side of the matrix. */
mlc_status mlc_least_squares(mlc_frame *frame, mlc_solution *solution, mlc_error *error);

/* For at least as many rows as unknowns. */
mlc_status mlc_solve_tall(mlc_frame *frame, mlc_solution *solution, mlc_error *error);

/* For fewer. */
mlc_status mlc_solve_wide(mlc_frame *frame, mlc_solution *solution, mlc_error *error);

/* For sparse rows of any shape. It gives up on a target after `most_steps`. */
enum { MLC_UNTIL_DONE = 0 };
mlc_status mlc_solve_iteratively(mlc_frame *frame, size_t most_steps, mlc_solution *solution,
                                 mlc_error *error);
