/* What a comparison shows: a table as each experiment ends, and files when all have. */
#ifndef BENCH_RESULTS_H
#define BENCH_RESULTS_H

#include "experiment.h"

#include <jansson.h>

/* Three JSON arrays, with a row for each problem, each method on it, and each point of a curve. */
typedef struct {
    json_t *problems, *methods, *points;
} results;

/* The arrays belong to `document`. */
results results_new(json_t *document);

/* Adds the experiment's rows, and prints its table. */
void results_add(results *all, const experiment *done);

/* Writes folder/command.csv and folder/command-curves.csv. */
void results_write_csv(const results *all, const char *folder, const char *command);

/* Draws the loss against epochs, updates and seconds in folder/command-problem.svg. */
void curves_draw(const experiment *done, const char *folder, const char *command);

/* Fits a straight line by each method, draws the paths in folder/command-paths.svg, and returns
 * them as a new object. */
json_t *paths_run(const design *plan, uint64_t seed, const char *folder, const char *command);

#endif
