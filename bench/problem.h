/* The problems on which methods are compared. */
#ifndef BENCH_PROBLEM_H
#define BENCH_PROBLEM_H

#include "models.h"

/* What the user may choose. Zero and NULL stand for the problem's own default. */
typedef struct {
    int64_t rows, columns;
    const char *layers, *fashion_folder;
    uint64_t seed;
} problem_choices;

typedef struct {
    const char *kind;    /* of the model: linear, logistic or network */
    const char *options; /* that make the objective the plain mean loss */
    const char *title, *loss_name;
    char description[MAX_WORDS * 8 + 64];
    layer_widths layers;
    samples train, test;
    double seconds; /* the default time budget of one run */
    /* The solver that finds the minimum, and its options. NULL for a network, which has none. */
    const char *exact_name, *exact_options;
} problem;

/* Dies unless `kind` names a problem. */
void problem_check(const char *kind);

problem problem_new(const char *kind, const problem_choices *choices);

/* Fitting a straight line: a linear problem with one column, and no test rows. */
problem problem_of_line(uint64_t seed);

void problem_free(problem *task);

#endif
