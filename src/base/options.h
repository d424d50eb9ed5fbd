/* Options: "key=value" text, read strictly against one table per component.
 *
 * The text is parsed once. Each component that the settings call for then reads its own table from
 * it, and mlc_options_finish refuses whatever nobody read. "key=default" counts as not given. */
#pragma once

#include "base/text.h"

typedef enum {
    MLC_OPTION_NUMBER,  /* double */
    MLC_OPTION_INTEGER, /* int64_t */
    MLC_OPTION_PAIR,    /* mlc_pair */
    MLC_OPTION_FLAG,    /* bool */
    MLC_OPTION_CHOICE,  /* int: the word's place in `values` */
    MLC_OPTION_TEXT     /* mlc_text, borrowed from the parsed text */
} mlc_option_type;

/* A table ends with {0}. */
typedef struct {
    const char *name;
    mlc_option_type type;
    size_t offset;       /* of its member in the component's settings */
    const char *initial; /* the default, as a user would write it */
    const char *values; /* an interval, "[0, 1)", perhaps with a word, "[1, inf) all"; or choices */
    const char *help;
} mlc_option;

/* What a number holds when it was given as its word, such as "auto" or "all". */
enum { MLC_WORD = -1 };

/* Two whole numbers, "3,5"; or one, which stands for both; or, with a count of 0, one of the words
 * that follow the interval, whose place among them is then `first`. */
typedef struct {
    int32_t count, first, second;
} mlc_pair;

/* clang-format off */
#define MLC_OPTION(type, owner, name, ...) {#name, type, offsetof(owner, name), __VA_ARGS__}
/* clang-format on */
#define MLC_NUMBER(...) MLC_OPTION(MLC_OPTION_NUMBER, __VA_ARGS__)
#define MLC_INTEGER(...) MLC_OPTION(MLC_OPTION_INTEGER, __VA_ARGS__)
#define MLC_PAIR(...) MLC_OPTION(MLC_OPTION_PAIR, __VA_ARGS__)
#define MLC_CHOICE(...) MLC_OPTION(MLC_OPTION_CHOICE, __VA_ARGS__)
#define MLC_FLAG(owner, name, initial, help)                                                       \
    MLC_OPTION(MLC_OPTION_FLAG, owner, name, initial, "false true", help)
#define MLC_TEXT(owner, name, initial, help)                                                       \
    MLC_OPTION(MLC_OPTION_TEXT, owner, name, initial, "", help)

/* The head of every descriptor: a rule, schedule, layer, loss, transform or model kind. Lists of
 * them end with NULL. */
typedef struct {
    const char *name, *help;
    const mlc_option *options; /* may be NULL */
} mlc_component;

/* Room for the settings of any one component, whose type only its own file knows. */
typedef struct {
    _Alignas(double) unsigned char bytes[64];
} mlc_settings;

enum { MLC_MAX_OPTIONS = 64, MLC_MOST_TABLES = 16 };

typedef struct {
    mlc_text key, value;
    bool is_default, read;
    const char *nearest; /* the most similar name in any table seen, and how far off it is */
    size_t distance;
    const char *unused_by, *unused_name; /* set if it belongs to a table that was passed over */
} mlc_given;

typedef struct {
    mlc_given given[MLC_MAX_OPTIONS];
    size_t count;
    const mlc_option *tables[MLC_MOST_TABLES]; /* the first that were read, to list in a message */
    size_t table_count;
} mlc_options;

/* Both texts may be NULL and must outlive the options. `defaults` overrides the tables' defaults.
 */
mlc_status mlc_options_parse(mlc_options *options, const char *text, const char *defaults,
                             mlc_error *error);

/* Fills every member that `table` names. */
mlc_status mlc_options_read(mlc_options *options, const mlc_option *table, void *settings,
                            mlc_error *error);

/* Notes that `table` has no effect under key=value, for the message if one of its options is set.
 */
void mlc_options_pass_over(mlc_options *options, const mlc_option *table, const char *key,
                           const char *value);

/* Passes over the tables of a whole list. Those that are read anyway lose nothing by it. */
void mlc_options_pass_over_list(mlc_options *options, const mlc_component *const *list,
                                const char *key, const char *value);

/* Finds the component that key=name selects, reads its options and passes over the others'. */
mlc_status mlc_options_choose(mlc_options *options, const char *key, mlc_text name,
                              const mlc_component *const *list, const mlc_component **chosen,
                              mlc_settings *settings, mlc_error *error);

mlc_status mlc_options_finish(const mlc_options *options, mlc_error *error);

/* The text of `base` overridden by `changes`. Either may be NULL.
 * The caller frees *merged. */
mlc_status mlc_options_merge(char **merged, const char *base, const char *changes,
                             mlc_error *error);

/* Writes "key=value" for a typed setter. */
enum { MLC_ASSIGNMENT_SIZE = 128 };
mlc_status mlc_options_assign(char text[MLC_ASSIGNMENT_SIZE], const char *key, double value,
                              mlc_error *error);

/* NULL if no component has that name. */
const mlc_component *mlc_component_find(const mlc_component *const *list, mlc_text name);

/* Fails with "unknown <what>" and the names in `list` and in `more`, which may be NULL. */
mlc_status mlc_component_unknown(const char *what, mlc_text name, const mlc_component *const *list,
                                 const mlc_component *const *more, mlc_error *error);
