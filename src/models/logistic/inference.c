/* Separation and standard errors.
 *
 * Near a finite optimum, Newton's step hardly changes any score. If instead a plane separates some
 * rows and has the others on it, their loss is a tail e^-z, on which every step adds about 1 to z.
 */
#include "models/logistic/inference.h"

#include "models/coefficients.h"
#include "optimizer/search.h"

#include <math.h>
#include <string.h>

enum { MOST_COEFFICIENTS = 1000 };

/* A step that changes a score by `far` shows separation, if the gradient is below `flat`. One below
 * `still` could do that only to an outlier. */
static const double far = 0.1, flat = 1e-8, still = 1e-7;

/* The covariance of a block's unknowns is H^-1 / m = F F^T / m, for F = R^-1. For a softmax, that
 * of the balanced ones comes from balancing each column of F. */
static void invert_root(const mlc_logistic *problem, mlc_columns root, size_t order) {
    mlc_triangle_invert(root, order);
    for (size_t c = 0; c < order; c++) {
        memset(mlc_entry(root, c + 1, c), 0, (order - c - 1) * sizeof(double));
        for (size_t j = mlc_logistic_first_balanced(problem); j < problem->size; j++)
            mlc_balance(mlc_entry(root, j, c), problem->outputs, problem->size);
    }
}

static mlc_status keep_errors(const mlc_logistic *problem, const mlc_hessian *hessian, size_t order,
                              mlc_error *error) {
    const mlc_fit *fit = problem->fit;
    const size_t width = problem->width, together = order / problem->size;
    const mlc_columns factor = mlc_take_columns(fit->arena, 1 + width, order);
    if (!factor.data)
        return MLC_OUT_OF_MEMORY(error, "the standard errors");
    for (size_t k = 0; k < problem->outputs; k++) {
        const mlc_columns root = mlc_hessian_root(hessian, k / together);
        if (k % together == 0)
            invert_root(problem, root, order);
        for (size_t c = 0; c < order; c++) {
            const double *from = mlc_entry(root, k % together * problem->size, c);
            double *to = mlc_entry(factor, 0, c);
            to[0] = problem->size > width ? from[width] : 0;
            memcpy(to + 1, from, width * sizeof *to);
            mlc_whiten(&problem->whitening, MLC_UNWHITEN, to + 1, 1, to);
        }
        MLC_TRY(mlc_standard_errors_keep(fit->learner, k, factor, order,
                                         1 / sqrt(fit->rows->total_weight), error));
    }
    return MLC_OK;
}

mlc_status mlc_logistic_infer(const mlc_logistic *problem, mlc_passes *passes, const double *v,
                              mlc_error *error) {
    const mlc_fit *fit = problem->fit;
    const mlc_hessian_form form = mlc_hessian_form_of(problem, true);
    const size_t count = mlc_logistic_unknowns(problem);
    if (problem->l1 > 0 || problem->l2 > 0 || count > MOST_COEFFICIENTS || !mlc_hessian_fits(form))
        return MLC_OK;
    double *step = mlc_take_doubles(fit->arena, count);
    mlc_hessian *hessian;
    MLC_TRY(mlc_hessian_plan(&hessian, problem, form, mlc_passes_threads(passes), error));
    mlc_hessian_begin(hessian, INFINITY);
    mlc_passes_evaluate(passes, v, step, hessian);
    MLC_TRY(mlc_rows_status(fit->rows, error));
    if (!mlc_hessian_finish(hessian))
        return MLC_OK;

    const bool is_flat = mlc_largest_magnitude(step, count) < flat;
    mlc_hessian_solve(hessian, step);
    const bool is_finite =
        mlc_largest_magnitude(step, count) < still || mlc_passes_reach(passes, step) < far;
    mlc_report_set(fit->report, "separated", !is_finite && is_flat);
    bool is_unique = !mlc_hessian_is_singular(hessian);
    for (size_t j = 0; j < problem->width; j++)
        is_unique &= !mlc_logistic_is_idle(problem, j);
    return is_finite && is_unique ? keep_errors(problem, hessian, form.order, error) : MLC_OK;
}
