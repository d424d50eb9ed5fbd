/* What the lessons share. Each makes up its rows, prints what it finds, and draws it in the folder
 * that its argument names, or else in the current one. They leave their memory to the system. */
#ifndef EXAMPLES_LESSON_H
#define EXAMPLES_LESSON_H

#include "report/plot.h"

#include <math.h>
#include <mlcore/mlcore.h>
#include <stdio.h>

extern mlc_error error;

/* Ends the program with the message in `error`, unless the call went well. */
void must(mlc_status status);

/* Seeded, and so the same on every run. */
double uniform(double low, double high);
double normal(double mean, double deviation);

/* Borrows x[rows][columns] and y[rows]; y may be NULL. */
mlc_dataset *dataset(const double *x, int64_t rows, int64_t columns, const double *y);

double score(const mlc_model *model, const mlc_dataset *rows, const char *metric);

/* The points x[rows][2] whose y is `label`. */
report_series dots(const double *x, const double *y, size_t rows, double label, const char *name);

/* The line along which a model of two columns scores `level`. */
report_series boundary(const mlc_model *model, double level, report_axis across, report_axis up);

/* In the current folder, if `folder` is NULL. */
void draw(const char *folder, const char *file, report_figure figure);

#endif
