/* Decoding: from the steps of a network with loss=ctc to the sequences of labels that they spell.
 *
 * `options` is NULL for greedy decoding, or such as "beam=16" for a prefix beam search.
 * `labels` [rows, room], of any type that holds them, receives each row's labels and then zeros,
 * and `lengths`, i32 or i64 [rows], how many they are. A row has at most one label for each of
 * mlc_model_positions. MLC_ERROR_ARGUMENT: some row has more labels than room; `lengths` then tells
 * how many. Any number of threads may make these calls at once. */
#ifndef MLCORE_CTC_H
#define MLCORE_CTC_H

#include <mlcore/model.h>

#ifdef __cplusplus
extern "C" {
#endif

/* MLC_ERROR_STATE: the model has no weights, or another loss. */
MLC_API mlc_status mlc_model_decode(const mlc_model *model, const mlc_dataset *rows,
                                    const char *options, const mlc_array *labels,
                                    const mlc_array *lengths, mlc_error *error);

/* From `scores` [rows, steps, outputs], such as a predictor's: logits or logarithms of
 * probabilities, with the blank's first. Only steps[row] of a row count; NULL stands for all.
 * `classes` lists the labels of the other outputs; NULL stands for 1, 2, 3...
 * MLC_ERROR_DATA: a score that counts is not finite. */
MLC_API mlc_status mlc_decode(const mlc_array *scores, const mlc_array *steps,
                              const mlc_array *classes, const char *options,
                              const mlc_array *labels, const mlc_array *lengths, mlc_error *error);

#ifdef __cplusplus
}
#endif

#endif
