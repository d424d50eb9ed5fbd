/* What the tests of gaussian and naive_bayes share. */
#pragma once

#include "support.h"

typedef struct {
    size_t rows, columns, classes;
    double *x, *y, *weights;
} problem;

/* Overlapping classes that take turns, with uneven weights. With `counts`, x holds whole numbers
 * from 0, and otherwise multiples of 2^-20, to which 1e9 can be added exactly. Half are zeros. */
problem random_problem(size_t rows, size_t columns, size_t classes, bool counts);

/* With x[i][j] scale[j] + offset in place of x. `scale` may be NULL for ones. */
problem moved(problem p, const double *scale, double offset);

/* With one more column, of zeros. */
problem widened(problem p);

mlc_dataset *dense_rows(problem p);
mlc_dataset *sparse_rows(problem p);

/* Of a model that is fitted to the same rows. */
double *fitted_probabilities(problem p, const char *kind, const char *options);

/* Turns logits[rows][classes] into probabilities. */
double *softmax(double *logits, problem p);

/* The weighted mean of column j in class k. *weight receives the class's. */
double class_mean(problem p, size_t k, size_t j, double *weight);

/* Its probabilities are finite, and it predicts the label of every row. */
void check_every_row_right(const mlc_model *model, problem p);

/* Partial fits, streams, sparse rows, subsets, threads and class weights all give one answer. */
void check_ways_to_fit(const char *kind, const char *options, bool counts);

/* Built models predict, classes without rows are impossible, and priors can be set. */
void check_priors(const char *kind, const char *options);
