/* Logistic regression: one sigmoid for two classes, a softmax for more. */
#include "models/kind.h"

#include <math.h>

static const mlc_option options[] = {MLC_INTERCEPT_OPTION, MLC_CLASS_WEIGHT_OPTION, {0}};

/* A row on the wrong side loses at least ln 2. If all rows together lose less than the lightest one
 * would, the classes are separated, and without a penalty no finite weights are best. */
static void note_separation(const mlc_fit *fit) {
    const mlc_rows *rows = fit->rows;
    if (fit->training->l2 > 0 || fit->training->l1 > 0 || !rows->classes)
        return;
    double lightest = INFINITY;
    for (size_t i = 0; i < rows->count; i++)
        lightest = fmin(lightest, mlc_rows_weight(rows, mlc_rows_at(rows, i)));
    const double loss = mlc_report_get(fit->report, "loss");
    mlc_report_set(fit->report, "separated", loss * rows->total_weight < M_LN2 * lightest);
}

const mlc_kind mlc_kind_logistic = {
    .component = {"logistic", "Logistic regression, for two classes or more.", options},
    .defaults = "optimizer=lbfgs l2=1 precision=float64 init=zeros",
    .classifies = true,
    .conclude = note_separation,
};
