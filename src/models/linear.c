/* Linear regression: exactly, by the normal equation, or by any optimizer. */
#include "models/kind.h"
#include "models/linear/regression.h"

#include <math.h>

static const mlc_option options[] = {MLC_INTERCEPT_OPTION, {0}};

static mlc_status solve(const mlc_fit *fit, mlc_error *error) {
    return mlc_regress(fit, mlc_least_squares, error);
}

/* Adam and its like move a weight by about their rate in each step, and would never reach targets
 * in the thousands. So their default rate counts in the targets' deviation, from the targets' mean.
 */
static mlc_status prime(const mlc_fit *fit, mlc_error *error) {
    mlc_learner *learner = fit->learner;
    const mlc_layer *layer = mlc_graph_last(&learner->graph);
    const size_t targets = layer->shape.size;
    double *means;
    if (!fit->training->update.rate_needs_unit)
        return MLC_OK;
    MLC_TRY(mlc_pipeline_survey(&means, learner->targets, fit->rows, MLC_Y,
                                (size_t)fit->training->threads, fit->arena, error));
    for (size_t j = 0; j < targets; j++) {
        const double deviation = means[targets + j];
        learner->rate_unit = fmax(
            learner->rate_unit, fit->training->intercept ? deviation : hypot(deviation, means[j]));
        if (fit->training->intercept)
            mlc_real_set(learner->graph.values, layer->tensors[1].offset + j,
                         learner->graph.precision, means[j]);
    }
    return MLC_OK;
}

static const mlc_solver normal_equation = {
    .component = {"normal_equation",
                  "For linear alone: the exact least-squares solution, through LAPACK.", NULL},
    .finds_bad_values = true,
    .solve = solve,
};

const mlc_kind mlc_kind_linear = {
    .component = {"linear", "Linear and ridge regression, for one target or several.", options},
    .defaults = "optimizer=normal_equation precision=float64 init=zeros",
    .solvers = (const mlc_component *const[]){&normal_equation.component, NULL},
    .prime = prime,
};
