/* Runs a method of regression for a fit. */
#pragma once

#include "models/least_squares/frame.h"
#include "training/training.h"

/* Least squares and ridge regression, to the optimum. */
extern const mlc_solver mlc_normal_equation;

/* It surveys the frame itself. */
typedef mlc_status (*mlc_regression_method)(mlc_frame *frame, mlc_solution *solution,
                                            mlc_error *error);

/* Sets the learner's weights, its standard errors if they exist, and the report. */
mlc_status mlc_regress(const mlc_fit *fit, mlc_regression_method method, mlc_error *error);
