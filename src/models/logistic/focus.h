/* Whitens again, for the rows that still bear on a fit. */
#pragma once

#include "models/logistic/passes.h"

/* Changes the problem's whitening of any column that hardly varies among the rows whose class is
 * in doubt at v, and v to match. This costs a pass or two, so unless
 * the fit `is_suspect` it does nothing if a few rows show no sign of such a column. */
mlc_status mlc_logistic_focus(bool *has_changed, const mlc_logistic *problem, mlc_passes *passes,
                              double *v, bool is_suspect, mlc_error *error);
