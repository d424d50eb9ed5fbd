/* Linear regression: exactly, by the normal equation, or by any optimizer. */
#include "models/coefficients.h"
#include "models/kind.h"
#include "models/least_squares/least_squares.h"

#include <math.h>

static const mlc_option options[] = {MLC_INTERCEPT_OPTION, {0}};

/* Rows in float64: where they lie if they can be, and otherwise in the scratch. */
static mlc_regression_rows read_rows(const void *source, size_t first, size_t count,
                                     void *scratch) {
    const mlc_fit *fit = source;
    const mlc_pipeline *inputs = &fit->learner->inputs;
    const mlc_dataset *data = fit->rows->data;
    const mlc_picks picks = mlc_rows_range(fit->rows, first, count);
    mlc_block x = {scratch, inputs->columns},
              y = {(double *)x.data + count * x.stride, data->targets};
    double *weights = fit->rows->weights ? (double *)y.data + count * y.stride : NULL;

    const bool in_place = mlc_pipeline_borrow(&x, inputs, &data->x, picks, MLC_FLOAT64);
    if (!in_place)
        mlc_pipeline_read(inputs, MLC_APPLY, x, &data->x, picks, MLC_FLOAT64, NULL);
    if (!mlc_array_borrow(&y, &data->y, picks, MLC_FLOAT64))
        mlc_array_read(y, &data->y, picks, MLC_FLOAT64);
    for (size_t i = 0; weights && i < count; i++)
        weights[i] = fit->rows->weights[mlc_pick(picks, i)];
    return (mlc_regression_rows){x.data,   y.data,   weights,
                                 x.stride, y.stride, in_place && !picks.index};
}

static mlc_status solve(const mlc_fit *fit, mlc_error *error) {
    const mlc_training *training = fit->training;
    const mlc_graph *graph = &fit->learner->graph;
    const size_t columns = fit->learner->inputs.columns, targets = mlc_graph_outputs(graph);
    const mlc_regression problem = {.rows = fit->rows->count,
                                    .columns = columns,
                                    .targets = targets,
                                    .intercept = training->intercept,
                                    .l2 = training->l2,
                                    .threads = (size_t)training->threads,
                                    .read = read_rows,
                                    .source = fit,
                                    .scratch_per_row = (columns + targets + 1) * sizeof(double)};
    mlc_regression_fit solution = {.weights =
                                       mlc_take(fit->arena, columns * targets, sizeof(double)),
                                   .intercepts = mlc_take(fit->arena, targets, sizeof(double))};
    if (fit->arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the solution");
    MLC_TRY(mlc_least_squares(&problem, &solution, error));

    mlc_coefficients_write(graph, solution.weights, solution.intercepts);
    const double squares = mlc_dot(solution.weights, solution.weights, columns * targets);
    const double penalty = training->l2 > 0 ? training->l2 * squares : 0;
    mlc_report_set(fit->report, "rank", (double)solution.rank);
    mlc_report_set(fit->report, "condition", solution.condition);
    mlc_report_set(fit->report, "loss",
                   (solution.squared_error + penalty) / (2 * fit->rows->total_weight));
    return MLC_OK;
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
