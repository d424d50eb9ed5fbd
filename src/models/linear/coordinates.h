/* Coordinate descent for the elastic net, on a copy of the columns of a narrowed frame. */
#pragma once

#include "models/least_squares/frame.h"

/* Moves the shifted v[size] on, until no step in a sweep moves the fit further than `tolerance`.
 * The survey has seen all rows, so the columns are centred and v[0] is 0. */
mlc_status mlc_descend_coordinates(const mlc_frame *frame, double tolerance, size_t most_sweeps,
                                   double *v, bool *converged, mlc_error *error);
