/* Logistic regression: one sigmoid for two classes, and a softmax or a sigmoid each for more. */
#include "models/kind.h"
#include "models/logistic/optimum.h"
#include "optimizer/search.h"

#include <math.h>

enum { SOFTMAX, ONE_VS_ALL };

typedef struct {
    int multiclass;
} settings;

static const mlc_option options[] = {
    MLC_INTERCEPT_OPTION,
    MLC_CLASS_WEIGHT_OPTION,
    MLC_OWN(CHOICE, settings, multiclass, "softmax", "softmax one_vs_all",
            "For more than two classes: one softmax, or a sigmoid for each against the rest."),
    {0},
};

static mlc_status settle(mlc_training *training, const mlc_loss *loss, mlc_error *error) {
    (void)loss, (void)error;
    if (((const settings *)&training->own)->multiclass == ONE_VS_ALL)
        training->inner_loss = "one_vs_all";
    return MLC_OK;
}

/* The solvers work in float64, and so would not notice a value that is too large for float32. */
static mlc_status solve(const mlc_fit *fit, mlc_logistic_method method, mlc_error *error) {
    const mlc_training *training = fit->training;
    if (training->init != MLC_INIT_ZEROS)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "option init has no effect with optimizer=%s",
                        training->solver->component.name);
    if (training->precision == MLC_FLOAT32 && !fit->rows->stream)
        MLC_TRY(
            mlc_learner_check_inputs(fit->learner, fit->rows, (size_t)training->threads, error));
    return mlc_logistic_solve(fit, method, error);
}

static mlc_status solve_by_either(const mlc_fit *fit, mlc_error *error) {
    return solve(fit, MLC_LOGISTIC_AUTO, error);
}

static mlc_status solve_by_newton(const mlc_fit *fit, mlc_error *error) {
    return solve(fit, MLC_LOGISTIC_NEWTON, error);
}

static mlc_status solve_by_lbfgs(const mlc_fit *fit, mlc_error *error) {
    return solve(fit, MLC_LOGISTIC_LBFGS, error);
}

/* A row on the wrong side loses at least ln 2. If all rows together lose less than the lightest one
 * would, the classes are separated, and without a penalty no finite weights are best. */
static mlc_status note_separation(const mlc_fit *fit, mlc_error *error) {
    if (fit->training->l2 > 0 || fit->training->l1 > 0 ||
        mlc_report_get(fit->report, "separated") == 1)
        return MLC_OK;
    double lightest = INFINITY;
    for (mlc_rows *chunk = NULL; mlc_rows_next(fit->rows, &chunk);) {
        if (!chunk->classes)
            return MLC_OK;
        for (size_t i = 0; i < chunk->count; i++)
            lightest = fmin(lightest, mlc_rows_weight(chunk, mlc_rows_at(chunk, i)));
    }
    const double loss = mlc_report_get(fit->report, "loss");
    mlc_report_set(fit->report, "separated", loss * fit->rows->total_weight < M_LN2 * lightest);
    return mlc_rows_status(fit->rows, error);
}

static const mlc_option lbfgs_options[] = {MLC_MEMORY_OPTION(offsetof(mlc_training, lbfgs)), {0}};

static const mlc_solver solvers[] = {
    {.component = {"auto", "For logistic: newton if the Hessian is cheap, otherwise lbfgs.", NULL},
     .iterates = true,
     .takes_l1 = true,
     .finds_bad_values = true,
     .solve = solve_by_either},
    {.component = {"newton", "For logistic: Newton's method, with the Hessian of all rows.", NULL},
     .iterates = true,
     .takes_l1 = true,
     .finds_bad_values = true,
     .solve = solve_by_newton},
    {.component = {"lbfgs", "For logistic: L-BFGS, guided by the Hessian of a sample of rows.",
                   lbfgs_options},
     .iterates = true,
     .takes_l1 = true,
     .finds_bad_values = true,
     .solve = solve_by_lbfgs},
};

const mlc_kind mlc_kind_logistic = {
    .component = {"logistic", "Logistic regression, for two classes or more.", options},
    .defaults = "optimizer=auto l2=1 precision=float64 init=zeros",
    .classifies = true,
    .solvers = (const mlc_component *const[]){&solvers[0].component, &solvers[1].component,
                                              &solvers[2].component, NULL},
    .settle = settle,
    .review = note_separation,
};
