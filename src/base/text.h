/* Pieces of text, and numbers as text, the same under every locale and rounding mode. */
#pragma once

#include "base/error.h"

#include <stdarg.h>

/* Borrowed, and not terminated. Print it with "%.*s" and MLC_SHOW. */
typedef struct {
    const char *start;
    size_t length;
} mlc_text;

#define MLC_SHOW(text) (int)((text).length < 80 ? (text).length : 80), (text).start

mlc_text mlc_text_of(const char *string);
bool mlc_text_equal(mlc_text a, mlc_text b);
bool mlc_text_is(mlc_text text, const char *string);

/* Returns what comes before the first `separator`, or everything, and leaves the rest in *text. */
mlc_text mlc_text_cut(mlc_text *text, char separator);

/* How many letters must be added, dropped, changed or swapped, case aside, to turn the start of
 * `text` into `name`. */
size_t mlc_text_distance(mlc_text text, const char *name);

/* False unless the whole text is such a number. An integer may be written as 1e6. */
bool mlc_parse_number(mlc_text text, double *number);
bool mlc_parse_integer(mlc_text text, int64_t *integer);

/* As snprintf. mlc_append adds to the string that the buffer already holds. */
void mlc_format_list(char *buffer, size_t size, const char *format, va_list arguments);
MLC_PRINTF(3) void mlc_format(char *buffer, size_t size, const char *format, ...);
MLC_PRINTF(3) void mlc_append(char *buffer, size_t size, const char *format, ...);
