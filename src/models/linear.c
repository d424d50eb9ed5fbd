/* Linear regression: to the optimum, by a method that suits the loss and the penalty, or by any
 * optimizer. */
#include "models/kind.h"
#include "models/least_squares/solvers.h"
#include "models/linear/methods.h"
#include "models/linear/regression.h"

#include <math.h>
#include <string.h>

static const mlc_option options[] = {
    MLC_TEXT(mlc_training, loss, "mse", "One of mse, mae, huber and quantile."),
    MLC_INTERCEPT_OPTION,
    {0},
};

static mlc_status least_squares(const mlc_fit *fit, mlc_error *error) {
    return mlc_regress(fit, mlc_least_squares, error);
}

static mlc_status lasso(const mlc_fit *fit, mlc_error *error) {
    return mlc_regress(fit, mlc_lasso, error);
}

static mlc_status interior(const mlc_fit *fit, mlc_error *error) {
    return mlc_regress(fit, mlc_interior_point, error);
}

const mlc_solver mlc_normal_equation = {
    .component = {"normal_equation", "For linear with loss=mse: the exact least-squares solution.",
                  NULL},
    .finds_bad_values = true,
    .solve = least_squares,
};

static const mlc_solver active_set = {
    .component = {"active_set", "For linear with loss=mse and l1: the optimum, with exact zeros.",
                  NULL},
    .takes_l1 = true,
    .finds_bad_values = true,
    .solve = lasso,
};

static const mlc_solver interior_point = {
    .component = {"interior_point",
                  "For linear with any other loss: the optimum, with exact zeros.", NULL},
    .takes_l1 = true,
    .finds_bad_values = true,
    .solve = interior,
};

static const mlc_component *const solvers[] = {
    &mlc_normal_equation.component, &active_set.component, &interior_point.component, NULL};

static mlc_status settle(mlc_training *training, const mlc_loss *loss, mlc_error *error) {
    if (loss && loss->meaning != MLC_QUANTITIES)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "loss=%s is for classes; linear takes mse, mae, huber or quantile, and the "
                        "kind logistic classifies",
                        loss->component.name);
    const char *name = loss ? loss->component.name : "mse";
    const mlc_solver *suited = strcmp(name, "mse") != 0 ? &interior_point
                               : training->l1 > 0       ? &active_set
                                                        : &mlc_normal_equation;
    if (mlc_text_is(training->optimizer, "auto"))
        training->optimizer = mlc_text_of(suited->component.name);
    const mlc_component *named = mlc_component_find(solvers, training->optimizer);
    if (named && named != &suited->component)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "optimizer=%s does not solve loss=%s %s l1; optimizer=%s does", named->name,
                        name, training->l1 > 0 ? "with" : "without", suited->component.name);
    return MLC_OK;
}

/* Adam and its like move a weight by about their rate in each step, as does any rule under a loss
 * of bounded slope, and would never reach targets in the thousands. So their default rate counts in
 * the targets' deviation. Every default rate starts from the targets' mean. */
static mlc_status prime(const mlc_fit *fit, mlc_error *error) {
    mlc_learner *learner = fit->learner;
    const mlc_layer *layer = mlc_graph_last(&learner->graph);
    const size_t targets = layer->shape.size;
    double *means;
    if (!fit->training->update.rate_is_auto)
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
    const double delta = ((const mlc_loss_settings *)&learner->criterion.settings)->delta;
    if (mlc_text_is(fit->training->loss, "huber"))
        learner->plain_rate_unit = fmax(1, learner->rate_unit / delta);
    else if (!mlc_text_is(fit->training->loss, "mse"))
        learner->plain_rate_unit = learner->rate_unit;
    return MLC_OK;
}

static mlc_status review(const mlc_fit *fit, mlc_error *error) {
    return mlc_refuse_a_stall(fit, 0.05 * fit->learner->starting_loss, error);
}

const mlc_kind mlc_kind_linear = {
    .component = {"linear",
                  "Least-squares, ridge, lasso, elastic-net and robust regression, for one target "
                  "or several.",
                  options},
    .defaults = "optimizer=auto precision=float64 init=zeros",
    .solvers = solvers,
    .settle = settle,
    .prime = prime,
    .review = review,
};
