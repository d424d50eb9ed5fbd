/* Model selection: splits, cross-validation, searches, curves, and bias and variance.
 *
 * No call here copies x or y, changes the model that it is given, or takes a stream. Rows of weight
 * 0 are absent. `options` is "key=value ..." or NULL; a wrong one is MLC_ERROR_OPTION. All calls
 * that divide rows take
 *
 *     split=shuffled   or consecutive, or forward: the rows are in order of time, and only earlier
 *                      ones train
 *     stratify=auto    whether each part gets its share of each class
 *     grouped=auto     whether the dataset's groups stay whole
 *     seed=0 gap=0     the gap is the rows, or groups, that split=forward leaves out at each cut
 *
 * and return MLC_ERROR_DATA if there are too few rows or groups. */
#ifndef MLCORE_SELECTION_H
#define MLCORE_SELECTION_H

#include <mlcore/model.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Splits. The caller frees the subsets, whose rows keep their order. ---------------------- */

/* Options: validation=0.2 test=0.2, as shares of all rows. One of `validation` and `test` may be
 * NULL, and then gets no rows. */
MLC_API mlc_status mlc_dataset_split(mlc_dataset **train, mlc_dataset **validation,
                                     mlc_dataset **test, const mlc_dataset *dataset,
                                     const char *options, mlc_error *error);

/* The two sides of one fold, counted from 0. Options: folds=5, or folds=all to hold out each row or
 * group alone. */
MLC_API mlc_status mlc_dataset_fold(mlc_dataset **train, mlc_dataset **held,
                                    const mlc_dataset *dataset, int64_t fold, const char *options,
                                    mlc_error *error);

/* ---- Studies ---------------------------------------------------------------------------------
 * A study fits fresh copies of a model, the candidates, on each fold and scores them on the rows
 * that were held out. The fits share the model's `threads` and do not call its callback. Options,
 * beside those of mlc_dataset_fold:
 *
 *     metric=auto            as for mlc_model_score, like "metric=f1 average=macro"; auto is
 *                            accuracy for a classifier, r2 for a regressor, and otherwise loss
 *     training_scores=false  whether to score the training rows too; true for the curves
 *
 * A candidate that fails on any fold is listed with its message. If all do, the call fails as the
 * first did, and if any lacks memory, with MLC_ERROR_MEMORY. A study keeps no pointer to its model
 * or dataset, and threads may share it. */
typedef struct mlc_study mlc_study;

/* The model is the one candidate. Option: keep_models=false. */
MLC_API mlc_status mlc_model_cross_validate(mlc_study **study, const mlc_model *model,
                                            const mlc_dataset *dataset, const char *options,
                                            mlc_error *error);

/* Tries each combination in `space`, such as "l2=0.1,1,10 polynomial1.degree=1..3", or with the
 * option draws=N that many at random; at most 10,000 either way. An option's values are
 *
 *     a,b,c  or  a|b|c      a list; the second for values that hold commas
 *     1..5                  whole numbers
 *     linear(0,1,11)        11 numbers from 0 to 1; for draws, without the count, any between
 *     log(0.001,1000,7)     the same in equal ratios; whole_log rounds them
 *
 * and `;` separates alternative spaces. Unless `best` is NULL, it receives the winner, fitted on
 * all rows with the model's callback, for the caller to free. `study` may be NULL too.
 * MLC_ERROR_OPTION, before any fit: the model refuses a candidate's options. */
MLC_API mlc_status mlc_model_search(mlc_study **study, mlc_model **best, const mlc_model *model,
                                    const mlc_dataset *dataset, const char *space,
                                    const char *options, mlc_error *error);

/* A candidate for each value of the one option in `space`. */
MLC_API mlc_status mlc_model_validation_curve(mlc_study **study, const mlc_model *model,
                                              const mlc_dataset *dataset, const char *space,
                                              const char *options, mlc_error *error);

/* A candidate for each value of the option sizes=linear(0.2,1,5): up to 1 a share of each fold's
 * training rows, and above that a number of them. */
MLC_API mlc_status mlc_model_learning_curve(mlc_study **study, const mlc_model *model,
                                            const mlc_dataset *dataset, const char *options,
                                            mlc_error *error);

/* NULL is allowed. */
MLC_API void mlc_study_free(mlc_study *study);

/* ---- Reading a study. Pointers into it last until it is freed. ------------------------------- */

MLC_API int64_t mlc_study_candidates(const mlc_study *study);
MLC_API int64_t mlc_study_folds(const mlc_study *study);

/* The candidate with the best mean score, lowest or highest as suits the metric; the first of
 * equals. */
MLC_API int64_t mlc_study_best(const mlc_study *study);

/* A candidate's options, as text for mlc_model_set, and why it failed: NULL if it did not. */
MLC_API const char *mlc_study_options(const mlc_study *study, int64_t candidate);
MLC_API const char *mlc_study_failure(const mlc_study *study, int64_t candidate);

/* The length of a series, or 0 if there is none such. *values, if wanted, points at it.
 *
 *     "scores"             [candidates][folds]; NaN for a candidate that failed
 *     "mean" "deviation"   [candidates], over the folds; the variance divides by folds - 1
 *     "training_scores" "training_mean" "training_deviation"   the same on the training rows
 *     "rows"               [candidates]: the mean number of training rows
 *     "fits"               [candidates]: the folds that needed a fit; a linear model's may not
 *     a searched option    [candidates]: its value, or NaN where that is not a number */
MLC_API int64_t mlc_study_values(const mlc_study *study, const char *key, const double **values);

/* All of the above as JSON. The caller frees *json with mlc_free. */
MLC_API mlc_status mlc_study_json(const mlc_study *study, char **json, mlc_error *error);

/* ---- After cross-validation with keep_models=true (else MLC_ERROR_STATE) --------------------- */

/* A copy of one fold's fitted model, for the caller to free. */
MLC_API mlc_status mlc_study_model(mlc_model **model, const mlc_study *study, int64_t fold,
                                   mlc_error *error);

/* As mlc_model_predict and mlc_model_predict_proba for the dataset that was studied, each row by
 * the model that did not see it. Rows that no fold held out get NaN, or in an array of integers are
 * left alone. Probabilities follow mlc_study_classes, and are 0 for a class that a fold never saw.
 */
MLC_API mlc_status mlc_study_predict(const mlc_study *study, const mlc_dataset *dataset,
                                     const mlc_array *output, mlc_error *error);
MLC_API mlc_status mlc_study_predict_proba(const mlc_study *study, const mlc_dataset *dataset,
                                           const mlc_array *output, mlc_error *error);

/* As mlc_model_classes, for all folds together. */
MLC_API int64_t mlc_study_classes(const mlc_study *study, const int64_t **labels);

/* ---- Bias and variance ----------------------------------------------------------------------- */

/* Fits the model to resamples of `train` and predicts `test`. The main prediction for a row is the
 * mean of a regressor's, or the commonest of a classifier's. In squared error or 0-1 loss, *loss is
 * that of the fits against the targets, *bias that of the main prediction, noise included, and
 * *variance that of the fits against the main prediction. Options: rounds=100 seed=0.
 * Errors are those of mlc_model_fit. */
MLC_API mlc_status mlc_model_bias_variance(const mlc_model *model, const mlc_dataset *train,
                                           const mlc_dataset *test, const char *options,
                                           double *loss, double *bias, double *variance,
                                           mlc_error *error);

#ifdef __cplusplus
}
#endif

#endif
