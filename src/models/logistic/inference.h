/* What the Hessian tells of an unpenalised fit. */
#pragma once

#include "models/logistic/passes.h"

/* Given the point v at which a fit has converged, reports "separated" if weights are on their way
 * to infinity, and keeps the standard errors if the optimum is finite and unique. Does nothing
 * under a penalty, or for too many coefficients. */
mlc_status mlc_logistic_infer(const mlc_logistic *problem, mlc_passes *passes, const double *v,
                              mlc_error *error);
