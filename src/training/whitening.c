/* The means and scales of a dense layer's inputs. */
#include "training/whitening.h"

#include "layers/reader.h"

#include <math.h>

/* Of a column's stored values. Values times `unit` are at most 1, so squares stay in range. */
typedef struct {
    double weight, mean, squares, unit;
} tally;

/* West's update (1979), which is exact for a constant. */
static void count_value(tally *column, double value, double weight) {
    if (value == 0)
        return;
    if (column->weight == 0 || fabs(value) * column->unit > 1) {
        const double unit = 1 / fabs(value), ratio = column->weight > 0 ? unit / column->unit : 0;
        column->squares *= ratio * ratio;
        column->unit = unit;
    }
    const double gap = value - column->mean, share = weight / (column->weight + weight);
    column->squares += column->weight * share * (gap * column->unit) * (gap * column->unit);
    column->mean += share * gap;
    column->weight += weight;
}

/* Returns the total weight, summed in the order of the columns' own. */
static double count_rows(tally *columns, const mlc_rows *rows) {
    double total = 0;
    for (mlc_rows *chunk = NULL; mlc_rows_next(rows, &chunk);) {
        const mlc_sparse x = chunk->data->x.sparse;
        for (size_t i = 0; i < chunk->count; i++) {
            const size_t row = mlc_rows_at(chunk, i);
            const double weight = mlc_rows_weight(chunk, row);
            const mlc_range entries = mlc_sparse_row(&x, row);
            for (size_t k = entries.begin; k < entries.end; k++)
                count_value(&columns[mlc_sparse_column(&x, k)], mlc_sparse_value(&x, k), weight);
            total += weight;
        }
    }
    return total;
}

/* As mlc_pipeline_survey, at a cost that follows the stored values. */
static mlc_status survey_sparse(double **statistics, const mlc_fit *fit, mlc_error *error) {
    const size_t width = fit->learner->inputs.width;
    double *means = *statistics = mlc_take_doubles(fit->arena, 2 * width);
    tally *columns = means ? mlc_allocate(width, sizeof *columns) : NULL;
    if (!columns)
        return MLC_OUT_OF_MEMORY(error, "the columns' means");
    const double total = count_rows(columns, fit->rows);
    for (size_t j = 0; j < width; j++) {
        const tally column = columns[j];
        if (column.weight == 0)
            continue;
        const double share = column.weight / total, mean = column.mean * column.unit;
        means[j] = share * column.mean;
        means[width + j] =
            sqrt(column.squares / total + share * (1 - share) * mean * mean) / column.unit;
    }
    mlc_free(columns);
    return mlc_rows_status(fit->rows, error);
}

/* The penalty adds to each weight's curvature, where the loss's is about the column's mean square,
 * or for the logistic loss a quarter of that. */
mlc_status mlc_whitening_learn(mlc_whitening *whitening, const mlc_fit *fit, mlc_error *error) {
    const mlc_pipeline *inputs = &fit->learner->inputs;
    const double penalty_root = 2 * sqrt(fit->training->l2 / fit->rows->total_weight);
    double *mean;
    MLC_TRY(mlc_rows_stay_sparse(fit->rows, inputs)
                ? survey_sparse(&mean, fit, error)
                : mlc_pipeline_survey(&mean, *inputs, fit->rows, MLC_X,
                                      (size_t)fit->training->threads, fit->arena, error));
    const double *origins = mlc_pipeline_origins(inputs, fit->arena);
    if (fit->arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the columns' means");
    *whitening = (mlc_whitening){inputs->width, mean, mean + inputs->width};
    for (size_t j = 0; j < inputs->width; j++) {
        const double size = mlc_rounded_at(origins, j, mean[j]);
        double spread = whitening->scale[j];
        if (!fit->training->intercept) { /* nothing can absorb the mean */
            spread = hypot(spread, mean[j]);
            mean[j] = 0;
        }
        whitening->scale[j] =
            mlc_is_mere_rounding(spread, size) ? 0 : 1 / hypot(spread, penalty_root);
    }
    return MLC_OK;
}

void mlc_whiten(const mlc_whitening *whitening, mlc_mapping mapping, double *weights, size_t stride,
                double *intercept) {
    double b = *intercept;
    for (size_t j = 0; j < whitening->width; j++) {
        const double mean = whitening->mean[j], scale = whitening->scale[j];
        double *w = weights + j * stride;
        if (mapping == MLC_UNWHITEN) {
            *w *= scale;
            b -= mean * *w;
        } else if (mapping == MLC_WHITEN) {
            b += mean * *w;
            *w = scale > 0 ? *w / scale : 0;
        } else {
            *w = scale * (*w - mean * b);
        }
    }
    *intercept = b;
}
