/* Pieces of text, and numbers as text. */
#include "base/text.h"

#include "base/float_mode.h"
#include "base/size.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NUMBER = 127, LONGEST_NAME = 63 };

mlc_text mlc_text_of(const char *string) {
    return (mlc_text){string, strlen(string)};
}

bool mlc_text_equal(mlc_text a, mlc_text b) {
    return a.length == b.length && (a.length == 0 || memcmp(a.start, b.start, a.length) == 0);
}

bool mlc_text_is(mlc_text text, const char *string) {
    return mlc_text_equal(text, mlc_text_of(string));
}

mlc_text mlc_text_cut(mlc_text *text, char separator) {
    mlc_text head = {text->start, 0};
    while (head.length < text->length && head.start[head.length] != separator)
        head.length++;
    const size_t taken = mlc_min(head.length + 1, text->length);
    *text = (mlc_text){text->start + taken, text->length - taken};
    return head;
}

static bool same_letter(char a, char b) {
    return a == b || (a >= 'A' && a <= 'Z' && a - 'A' + 'a' == b);
}

size_t mlc_text_distance(mlc_text text, const char *name) {
    const size_t m = mlc_min(text.length, LONGEST_NAME), n = mlc_min(strlen(name), LONGEST_NAME);
    unsigned char cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= m; i++)
        for (size_t j = 0; j <= n; j++) {
            size_t best = i + j;
            if (i && j) {
                best = mlc_min(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = mlc_min(best, cost[i - 1][j - 1] +
                                         (same_letter(text.start[i - 1], name[j - 1]) ? 0U : 1U));
            }
            if (i > 1 && j > 1 && same_letter(text.start[i - 1], name[j - 2]) &&
                same_letter(text.start[i - 2], name[j - 1]))
                best = mlc_min(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (unsigned char)best;
        }
    return cost[m][n];
}

/* The host's conventions for numbers, set aside on this thread alone. */
typedef struct {
    locale_t plain, host;
    mlc_float_mode mode;
} conventions;

static conventions enter(void) {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return (conventions){plain, uselocale(plain), mlc_float_mode_enter()};
}

static void leave(conventions saved) {
    mlc_float_mode_leave(saved.mode);
    uselocale(saved.host);
    if (saved.plain)
        freelocale(saved.plain);
}

static bool terminate(char copy[LONGEST_NUMBER + 1], mlc_text text) {
    if (text.length == 0 || text.length > LONGEST_NUMBER)
        return false;
    memcpy(copy, text.start, text.length);
    copy[text.length] = '\0';
    return true;
}

bool mlc_parse_number(mlc_text text, double *number) {
    char copy[LONGEST_NUMBER + 1], *end;
    if (!terminate(copy, text))
        return false;
    const conventions saved = enter();
    *number = strtod(copy, &end);
    leave(saved);
    return *end == '\0' && !isnan(*number);
}

bool mlc_parse_integer(mlc_text text, int64_t *integer) {
    char copy[LONGEST_NUMBER + 1], *end;
    if (!terminate(copy, text))
        return false;
    errno = 0;
    *integer = strtoll(copy, &end, 10);
    if (*end == '\0')
        return errno == 0;
    double number;
    if (!mlc_parse_number(text, &number) || fabs(number) > 0x1p53 || number != floor(number))
        return false;
    *integer = (int64_t)number;
    return true;
}

void mlc_format_list(char *buffer, size_t size, const char *format, va_list arguments) {
    const conventions saved = enter();
    (void)vsnprintf(buffer, size, format, arguments);
    leave(saved);
}

void mlc_format(char *buffer, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    mlc_format_list(buffer, size, format, arguments);
    va_end(arguments);
}

void mlc_append(char *buffer, size_t size, const char *format, ...) {
    const size_t used = strlen(buffer);
    va_list arguments;
    va_start(arguments, format);
    mlc_format_list(buffer + used, size - used, format, arguments);
    va_end(arguments);
}
