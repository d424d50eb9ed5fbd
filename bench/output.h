/* The files that a command leaves in its output folder. With a NULL folder nothing is written. */
#ifndef BENCH_OUTPUT_H
#define BENCH_OUTPUT_H

#include "report/plot.h"

#include <mlcore/array.h>

#include <jansson.h>

/* Makes the folder and its parents. Commands call it first, to fail before the work. */
void output_prepare(const char *folder);

/* Each writes folder/name, with the ending of its kind. An array is written as its bare values. */
void output_json(const char *folder, const char *name, const json_t *value);
void output_csv(const char *folder, const char *name, const json_t *rows);
void output_array(const char *folder, const char *name, const mlc_array *contiguous);

/* Writes folder/name.svg. Without gnuplot it prints a note instead, once. */
void output_plot(const char *folder, const char *name, const report_figure *figure);

/* Prints what the library runs on, and returns the same as a new object to begin a result with. */
json_t *output_heading(int64_t threads);

#endif
