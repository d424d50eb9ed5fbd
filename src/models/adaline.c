/* Adaline (Widrow and Hoff, 1960): descent on half the squared distance of the score from -1 or 1,
 * and for more than two classes on that of each against the rest. */
#include "layers/reader.h"
#include "models/kind.h"

#include <math.h>

static const mlc_option options[] = {MLC_INTERCEPT_OPTION, MLC_CLASS_WEIGHT_OPTION, {0}};

enum { BLOCK_SIZE = 4096 };

static double sparse_squares(const mlc_sparse *x, size_t row) {
    const mlc_range entries = mlc_sparse_row(x, row);
    double sum = 0;
    for (size_t k = entries.begin; k < entries.end; k++)
        sum += mlc_sparse_value(x, k) * mlc_sparse_value(x, k);
    return sum;
}

/* A row curves the loss by its weight times |x|^2 + 1. A batch curves it by no more than about the
 * mean of that, plus the share of the batch that the largest row has. */
static mlc_status measure_curvature(const mlc_fit *fit, mlc_error *error) {
    const mlc_rows *rows = fit->rows;
    const mlc_pipeline *inputs = &fit->learner->inputs;
    if (!fit->training->update.rate_is_auto)
        return MLC_OK;
    const bool sparse = mlc_rows_stay_sparse(rows, inputs);
    const size_t step = mlc_clamp(BLOCK_SIZE / inputs->width, 1, rows->count);
    const mlc_reader reader = mlc_reader_plan(inputs, sparse ? 0 : step, MLC_FLOAT64, fit->arena);
    if (fit->arena->failed)
        return MLC_OUT_OF_MEMORY(error, "measuring the rows");

    const mlc_loops *loops = mlc_loops_for(MLC_FLOAT64);
    double sum = 0, largest = 0;
    for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);)
        for (size_t first = 0; first < chunk->count; first += step) {
            const size_t count = mlc_min(step, chunk->count - first);
            const mlc_block x =
                sparse ? reader.room : mlc_reader_read(&reader, chunk, first, count);
            for (size_t i = 0; i < count; i++) {
                const size_t row = mlc_rows_at(chunk, first + i);
                const double *values = sparse ? NULL : (const double *)x.data + i * x.stride;
                const double squares = sparse ? sparse_squares(&chunk->data->x.sparse, row)
                                              : loops->dot(values, values, 1, inputs->width);
                const double own =
                    mlc_rows_weight(chunk, row) * (squares + fit->training->intercept);
                sum += own;
                largest = own > largest ? own : largest;
            }
        }
    const double batches = (double)rows->count / (double)mlc_batch_size(fit->training, rows->count);
    fit->learner->curvature = (sum + batches * largest + fit->training->l2) / rows->total_weight;
    MLC_TRY(mlc_rows_status(rows, error));
    return isfinite(fit->learner->curvature)
               ? MLC_OK
               : MLC_FAIL(error, MLC_ERROR_DATA,
                          "the rows' squares overflow, so no learning_rate suits them; "
                          "standardize the columns");
}

static mlc_status review(const mlc_fit *fit, mlc_error *error) {
    /* Each output's loss is 1/2 when the weights are zeros, and a hundredth of that is no matter.
     */
    return mlc_refuse_a_stall(fit, 0.005 * (double)mlc_graph_outputs(&fit->learner->graph), error);
}

const mlc_kind mlc_kind_adaline = {
    .component = {"adaline", "Least squares on targets of -1 and 1, trained by descent.", options},
    .defaults = "optimizer=sgd precision=float64 init=zeros",
    .loss = "adaline",
    .classifies = true,
    .prime = measure_curvature,
    .review = review,
};
