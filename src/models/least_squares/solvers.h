/* The two solvers. Each works on the shorter side of the matrix, and surveys the frame itself. */
#pragma once

#include "models/least_squares/frame.h"

/* The rank is in doubt unless the smallest singular value exceeds the noise by this factor, which
 * allows for its being an estimate. */
enum { MLC_RANK_MARGIN = 16 };

/* For at least as many rows as unknowns. */
mlc_status mlc_solve_tall(mlc_frame *frame, mlc_solution *solution, mlc_error *error);

/* For fewer. */
mlc_status mlc_solve_wide(mlc_frame *frame, mlc_solution *solution, mlc_error *error);
