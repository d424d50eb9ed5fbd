/* The methods for objectives other than plain and ridge least squares. */
#pragma once

#include "models/least_squares/frame.h"

/* Squared error with an L1 penalty, and perhaps an L2 one. */
mlc_status mlc_lasso(mlc_frame *frame, mlc_solution *solution, mlc_error *error);

/* The losses mae, quantile and huber, with either penalty. It also takes over from a method that
 * gave up on mse, and then solves its steps by QR. */
mlc_status mlc_interior_point(mlc_frame *frame, mlc_solution *solution, mlc_error *error);
