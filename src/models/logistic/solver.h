/* Minimises a logistic objective. */
#pragma once

#include "models/logistic/optimum.h"
#include "models/logistic/passes.h"

/* Moves v from where it is, under the fit's options and a monitor. Sets the learner's tensors and
 * the report. The caller has reserved the BLAS for the passes. */
mlc_status mlc_logistic_minimize(const mlc_logistic *problem, mlc_passes *passes,
                                 mlc_logistic_method method, double *v, mlc_error *error);
