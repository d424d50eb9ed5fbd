/* Runs a method of regression for a fit. */
#pragma once

#include "models/least_squares/least_squares.h"
#include "training/training.h"

/* Sets the learner's weights, its standard errors if they exist, and the report. */
mlc_status mlc_regress(const mlc_fit *fit, mlc_regression_method method, mlc_error *error);
