/* What every command needs. A benchmark cannot go on after a failure, so these end the program. */
#ifndef BENCH_SUPPORT_H
#define BENCH_SUPPORT_H

#include <mlcore/mlcore.h>

#include <stddef.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define PRINTF_LIKE(place) __attribute__((format(printf, place, (place) + 1)))

/* Prints the sentence and exits with status 1. */
_Noreturn void die(const char *format, ...) PRINTF_LIKE(1);

/* Dies with the library's sentence if the call fails. The call passes `&error`. */
#define MUST(call)                                                                                 \
    do {                                                                                           \
        mlc_error error;                                                                           \
        if (call)                                                                                  \
            die("%s", error.message);                                                              \
    } while (0)

/* Zeroed memory, and new text. The caller frees both. */
void *allocate(size_t count, size_t size);
char *text_of(const char *format, ...) PRINTF_LIKE(1);

/* Adds to the end of the text in buffer[size]. */
void append(char *buffer, size_t size, const char *format, ...) PRINTF_LIKE(3);

typedef struct {
    double low, median, high;
} spread;

/* Sorts values[count], which may be infinite but not NaN. */
spread spread_of(double *values, size_t count);

#endif
