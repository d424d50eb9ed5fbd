/* Reading a command's arguments. */
#include "arguments.h"

#include "support.h"

#include <stdlib.h>
#include <string.h>

static void add_word(word_list *list, const char *place, const char *word, size_t length) {
    if (list->count == MAX_WORDS)
        die("%s: more than %d items", place, MAX_WORDS);
    if (length == 0 || length >= WORD_SIZE)
        die("%s: expected 1 to %d characters in \"%.*s\"", place, WORD_SIZE - 1, (int)length, word);
    memcpy(list->word[list->count++], word, length);
}

word_list parse_arguments(int argc, const char **argv, const struct poptOption *table,
                          const char *operands) {
    const char *command = argv[1];
    char usage[128] = "";
    append(usage, sizeof usage, "%s [OPTION...] %s", command, operands ? operands : "");
    poptContext context = poptGetContext(NULL, argc, argv, table, 0);
    poptSetOtherOptionHelp(context, usage);
    const int status = poptGetNextOpt(context);
    if (status != -1)
        die("%s: %s; see mlcore-bench %s --help", poptBadOption(context, 0), poptStrerror(status),
            command);

    word_list words = {0};
    poptGetArg(context); /* the command itself */
    for (const char *word; (word = poptGetArg(context));) {
        if (!operands)
            die("unexpected \"%s\"; see mlcore-bench %s --help", word, command);
        add_word(&words, command, word, strlen(word));
    }
    poptFreeContext(context);
    return words;
}

int64_t parse_integer(const char *name, const char *text, int64_t low, int64_t high,
                      int64_t fallback) {
    if (!text)
        return fallback;
    char *end = NULL;
    const long long value = strtoll(text, &end, 10);
    if (end == text || *end || value < low || value > high)
        die("%s %s: expected a whole number from %lld to %lld", name, text, (long long)low,
            (long long)high);
    return value;
}

double parse_number(const char *name, const char *text, double low, double high, double fallback) {
    if (!text)
        return fallback;
    char *end = NULL;
    const double value = strtod(text, &end);
    if (end == text || *end || !(value >= low && value <= high))
        die("%s %s: expected a number from %g to %g", name, text, low, high);
    return value;
}

word_list parse_list(const char *name, const char *text, char separator, const char *fallback) {
    word_list list = {0};
    for (const char *word = text ? text : fallback; word;) {
        const char *end = strchr(word, separator);
        add_word(&list, name, word, end ? (size_t)(end - word) : strlen(word));
        word = end ? end + 1 : NULL;
    }
    return list;
}

int64_t parse_threads(const char *text) {
    return parse_integer("--threads", text, 1, 1024, mlc_library_info()->cores);
}
