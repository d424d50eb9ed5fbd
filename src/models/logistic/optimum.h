/* Finds the optimum of a logistic model. */
#pragma once

#include "training/training.h"

typedef enum { MLC_LOGISTIC_AUTO, MLC_LOGISTIC_NEWTON, MLC_LOGISTIC_LBFGS } mlc_logistic_method;

/* As mlc_solver's `solve`. */
mlc_status mlc_logistic_solve(const mlc_fit *fit, mlc_logistic_method method, mlc_error *error);
