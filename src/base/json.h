/* Handing JSON to the user, and reading it from files. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* Writes `value` out into memory for mlc_free, and releases it. NULL stands for a value that there
 * was no memory to make. */
mlc_status mlc_json_hand_over(char **text, json_t *value, mlc_error *error);

/* Reads a file's text, which must be one object without repeated keys. The caller releases it. */
mlc_status mlc_json_parse(json_t **object, const char *text, size_t length, mlc_error *error);

/* JSON has no infinity or NaN, so those are null. */
json_t *mlc_json_number(double value);
json_t *mlc_json_numbers(const double *values, size_t count);

/* Appends `item` to *array, and on failure releases both and sets *array to NULL. */
void mlc_json_append(json_t **array, json_t *item);
