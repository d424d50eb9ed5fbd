/* Metrics: how near predictions come to the truth.
 *
 * A metric is a name with options, such as "f1 average=macro". It takes these predictions:
 *
 *   mse rmse mae r2                values, shaped like the truth
 *   accuracy precision recall f1   labels, or for several yes/no targets 0 or 1 in each column
 *   log_loss                       probabilities [rows, classes], or [rows] of the second of two
 *   roc_auc                        the same, or any scores that rise with them
 *   edit_distance label_error_rate   a sequence of labels in each row
 *
 * Arrays may have any type and strides. `weights` [rows] may be NULL; a row of weight 0 is absent,
 * whatever it holds. Any number of threads may make these calls at once.
 * MLC_ERROR_OPTION: a wrong name or option.
 * MLC_ERROR_DATA: a value that cannot be used, or rows for which the metric is undefined. */
#ifndef MLCORE_METRICS_H
#define MLCORE_METRICS_H

#include <mlcore/model.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `classes` lists the labels in the order of the columns of `predicted`; a true label that it lacks
 * has probability 0. NULL stands for the labels that occur, ascending. With `classes`, the truth
 * may also be one-hot rows. */
MLC_API mlc_status mlc_metric(double *value, const char *metric, const mlc_array *truth,
                              const mlc_array *predicted, const mlc_array *weights,
                              const mlc_array *classes, mlc_error *error);

/* edit_distance or label_error_rate, of sequences of labels [rows, longest] of which only the first
 * lengths[row] count. NULL lengths stand for whole rows. */
MLC_API mlc_status mlc_sequence_metric(double *value, const char *metric, const mlc_array *truth,
                                       const mlc_array *truth_lengths, const mlc_array *predicted,
                                       const mlc_array *predicted_lengths, const mlc_array *weights,
                                       mlc_error *error);

/* Element (i, j) of `output` [classes, classes] receives the weight of the rows of class i that
 * were predicted as class j. It is of type f64, or without weights i64 too. `classes` is as above,
 * but must hold every label. */
MLC_API mlc_status mlc_confusion_matrix(const mlc_array *output, const mlc_array *truth,
                                        const mlc_array *predicted, const mlc_array *weights,
                                        const mlc_array *classes, mlc_error *error);

/* Predicts what the metric needs, and compares that with the rows' targets, by their weights. The
 * metric may also be "loss", which is mlc_model_loss and alone takes a stream; or NULL for accuracy
 * of a classifier, r2 of a regressor, label_error_rate under loss=ctc, and the loss of a model that
 * takes no targets. MLC_ERROR_STATE: the model has no weights, or does not predict what the metric
 * needs. */
MLC_API mlc_status mlc_model_score(const mlc_model *model, const mlc_dataset *rows,
                                   const char *metric, double *score, mlc_error *error);

#ifdef __cplusplus
}
#endif

#endif
