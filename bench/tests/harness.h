/* Runs the programs as a user would, in a scratch folder, and reads what they leave. */
#ifndef BENCH_TESTS_HARNESS_H
#define BENCH_TESTS_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <jansson.h>

/* A group's set-up and tear-down. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);

/* Runs a shell command, in which $BENCH is the program and $EXAMPLES a folder. It must exit with
 * `status`. Returns what it printed, on both streams. This text and read_text's last until the next
 * call. */
const char *run(int status, const char *command);
const char *read_text(const char *path);

json_t *read_json(const char *path);
bool has_gnuplot(void);

/* The number must be there. */
double number_in(const json_t *object, const char *key);

/* The first object in document[list] whose `key` is `text`. It must be there. */
const json_t *row_in(const json_t *document, const char *list, const char *key, const char *text);

void assert_contains(const char *text, const char *part);
void assert_near(double value, double expected, double tolerance);

#endif
