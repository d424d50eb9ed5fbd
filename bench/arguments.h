/* Reading a command's arguments. Whatever is wrong with them ends the program with a sentence. */
#ifndef BENCH_ARGUMENTS_H
#define BENCH_ARGUMENTS_H

#include <popt.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_WORDS = 16, WORD_SIZE = 32, MAX_SIZE = 1000000000 };

typedef struct {
    size_t count;
    char word[MAX_WORDS][WORD_SIZE];
} word_list;

/* An entry of a popt table. The text stays NULL unless the option is given, and is read by the
 * functions below, which unlike popt know ranges. */
#define OPTION(name, text, placeholder, help)                                                      \
    { name, 0, POPT_ARG_STRING, text, 0, help, placeholder }

/* Fills the table's variables. argv[1] is the command. Returns the words that are not options;
 * `operands` names them in the help, and is NULL if there must be none. */
word_list parse_arguments(int argc, const char **argv, const struct poptOption *table,
                          const char *operands);

/* These read the value of the option `name`, and give `fallback` for NULL `text`. */
int64_t parse_integer(const char *name, const char *text, int64_t low, int64_t high,
                      int64_t fallback);
double parse_number(const char *name, const char *text, double low, double high, double fallback);
word_list parse_list(const char *name, const char *text, char separator, const char *fallback);

/* The number of threads: by default, the library's choice. */
int64_t parse_threads(const char *text);

#endif
