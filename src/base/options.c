/* Options: parsing "key=value" text and checking it against tables. */
#include "base/options.h"

#include "base/memory.h"
#include "base/size.h"

#include <string.h>

#define SPACES " \t\r\n"

static size_t place_of(const mlc_options *options, mlc_text key) {
    size_t i = 0;
    while (i < options->count && !mlc_text_equal(options->given[i].key, key))
        i++;
    return i;
}

static bool is_reset(const mlc_given *given) {
    return mlc_text_is(given->value, "default");
}

/* A key that is already there gives way only to DEFAULTS, and only if it says "default". */
typedef enum { USER, EARLIER, DEFAULTS } origin;

static mlc_status parse_text(mlc_options *options, const char *text, origin source,
                             mlc_error *error) {
    while (text && *(text += strspn(text, SPACES))) {
        const mlc_text word = {text, strcspn(text, SPACES)};
        text += word.length;
        mlc_text value = word;
        const mlc_text key = mlc_text_cut(&value, '=');
        if (!key.length || !value.length)
            return MLC_FAIL(error, MLC_ERROR_OPTION,
                            "\"%.*s\" is not of the form key=value, with no space around the =",
                            MLC_SHOW(word));
        const size_t place = place_of(options, key);
        if (place < options->count) {
            if (source == USER)
                return MLC_FAIL(error, MLC_ERROR_OPTION, "option %.*s is given twice",
                                MLC_SHOW(key));
            if (source == DEFAULTS && is_reset(&options->given[place]))
                options->given[place] = (mlc_given){.key = key, .value = value, .is_default = true};
            continue;
        }
        if (options->count == MLC_MAX_OPTIONS)
            return MLC_FAIL(error, MLC_ERROR_OPTION, "more than %d options", MLC_MAX_OPTIONS);
        options->given[options->count++] = (mlc_given){
            .key = key, .value = value, .is_default = source == DEFAULTS, .distance = SIZE_MAX};
    }
    return MLC_OK;
}

mlc_status mlc_options_parse(mlc_options *options, const char *text, const char *defaults,
                             mlc_error *error) {
    options->count = options->table_count = 0;
    MLC_TRY(parse_text(options, text, USER, error));
    return parse_text(options, defaults, DEFAULTS, error);
}

/* `values` begins with an interval such as "[0, 1)". */
static bool within(const char *values, double number) {
    const char *low = values + 1, *high = strchr(values, ' ') + 1, *close = strpbrk(high, ")]");
    double lowest = 0, highest = 0;
    mlc_parse_number((mlc_text){low, strcspn(low, ",")}, &lowest);
    mlc_parse_number((mlc_text){high, (size_t)(close - high)}, &highest);
    return (*values == '[' ? number >= lowest : number > lowest) &&
           (*close == ']' ? number <= highest : number < highest);
}

static mlc_status store_number(const mlc_option *option, mlc_text value, void *member,
                               mlc_error *error) {
    const int interval = (int)strcspn(option->values, ")]") + 1;
    const char *word = option->values[interval] ? option->values + interval + 1 : NULL;
    const bool whole = option->type == MLC_OPTION_INTEGER;
    int64_t integer = MLC_WORD;
    double number = MLC_WORD;
    if (!word || !mlc_text_is(value, word)) {
        const bool parsed =
            whole ? mlc_parse_integer(value, &integer) : mlc_parse_number(value, &number);
        if (!parsed || !within(option->values, whole ? (double)integer : number))
            return MLC_FAIL(error, MLC_ERROR_OPTION, "%s=%.*s: expected a %snumber in %.*s%s%s",
                            option->name, MLC_SHOW(value), whole ? "whole " : "", interval,
                            option->values, word ? " or " : "", word ? word : "");
    }
    if (whole)
        *(int64_t *)member = integer;
    else
        *(double *)member = number;
    return MLC_OK;
}

/* The place of `word` among `words`, which have spaces between them; or -1. */
static int find_word(const char *words, mlc_text word) {
    mlc_text rest = mlc_text_of(words);
    for (int place = 0; rest.length; place++)
        if (mlc_text_equal(mlc_text_cut(&rest, ' '), word))
            return place;
    return -1;
}

static mlc_status store_pair(const mlc_option *option, mlc_text value, mlc_pair *pair,
                             mlc_error *error) {
    const int interval = (int)strcspn(option->values, ")]") + 1;
    const char *words = option->values + interval + (option->values[interval] != 0);
    *pair = (mlc_pair){.first = find_word(words, value)};
    if (pair->first >= 0)
        return MLC_OK;
    mlc_text rest = value;
    const mlc_text head = mlc_text_cut(&rest, ',');
    const bool has_two = head.length < value.length;
    int64_t first, second;
    if (!mlc_parse_integer(head, &first) || !mlc_parse_integer(has_two ? rest : head, &second) ||
        !within(option->values, (double)first) || !within(option->values, (double)second))
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "%s=%.*s: expected a whole number in %.*s, or two with a comma between%s%s",
                        option->name, MLC_SHOW(value), interval, option->values,
                        *words ? ", or one of: " : "", words);
    *pair = (mlc_pair){1 + has_two, (int32_t)first, (int32_t)second};
    return MLC_OK;
}

static mlc_status store_choice(const mlc_option *option, mlc_text value, void *member,
                               mlc_error *error) {
    const int choice = find_word(option->values, value);
    if (choice < 0)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "%s=%.*s: expected one of: %s", option->name,
                        MLC_SHOW(value), option->values);
    if (option->type == MLC_OPTION_FLAG)
        *(bool *)member = choice;
    else
        *(int *)member = choice;
    return MLC_OK;
}

static mlc_status store(const mlc_option *option, mlc_text value, void *member, mlc_error *error) {
    if (option->type == MLC_OPTION_NUMBER || option->type == MLC_OPTION_INTEGER)
        return store_number(option, value, member, error);
    if (option->type == MLC_OPTION_PAIR)
        return store_pair(option, value, member, error);
    if (option->type != MLC_OPTION_TEXT)
        return store_choice(option, value, member, error);
    *(mlc_text *)member = value;
    return MLC_OK;
}

/* Lets each key that is still unread remember the nearest name in `table`. */
static void compare_names(mlc_options *options, const mlc_option *table) {
    for (mlc_given *given = options->given; given < options->given + options->count; given++) {
        if (given->read || given->is_default)
            continue;
        for (const mlc_option *option = table; option && option->name; option++) {
            const size_t distance = mlc_text_distance(given->key, option->name);
            if (distance < given->distance) {
                given->distance = distance;
                given->nearest = option->name;
            }
        }
    }
}

mlc_status mlc_options_read(mlc_options *options, const mlc_option *table, void *settings,
                            mlc_error *error) {
    for (const mlc_option *option = table; option && option->name; option++) {
        const size_t place = place_of(options, mlc_text_of(option->name));
        mlc_text value = mlc_text_of(option->initial);
        if (place < options->count) {
            options->given[place].read = true;
            value = is_reset(&options->given[place]) ? value : options->given[place].value;
        }
        MLC_TRY(store(option, value, (char *)settings + option->offset, error));
    }
    compare_names(options, table);
    if (table && options->table_count < MLC_MOST_TABLES)
        options->tables[options->table_count++] = table;
    return MLC_OK;
}

void mlc_options_pass_over(mlc_options *options, const mlc_option *table, const char *key,
                           const char *value) {
    for (const mlc_option *option = table; option && option->name; option++) {
        const size_t place = place_of(options, mlc_text_of(option->name));
        if (place < options->count) {
            options->given[place].unused_by = key;
            options->given[place].unused_name = value;
        }
    }
    compare_names(options, table);
}

void mlc_options_pass_over_list(mlc_options *options, const mlc_component *const *list,
                                const char *key, const char *value) {
    for (; *list; list++)
        mlc_options_pass_over(options, (*list)->options, key, value);
}

mlc_status mlc_options_choose(mlc_options *options, const char *key, mlc_text name,
                              const mlc_component *const *list, const mlc_component **chosen,
                              mlc_settings *settings, mlc_error *error) {
    *chosen = mlc_component_find(list, name);
    if (!*chosen)
        return mlc_component_unknown(key, name, list, NULL, error);
    MLC_TRY(mlc_options_read(options, (*chosen)->options, settings, error));
    mlc_options_pass_over_list(options, list, key, (*chosen)->name);
    return MLC_OK;
}

static mlc_status unknown(const mlc_options *options, mlc_text key, mlc_error *error) {
    char names[sizeof error->message] = "";
    for (size_t i = 0; i < options->table_count; i++)
        for (const mlc_option *option = options->tables[i]; option->name; option++)
            mlc_append(names, sizeof names, " %s", option->name);
    return MLC_FAIL(error, MLC_ERROR_OPTION, "unknown option %.*s; %s%s", MLC_SHOW(key),
                    *names ? "expected one of:" : "there are none", names);
}

mlc_status mlc_options_finish(const mlc_options *options, mlc_error *error) {
    for (const mlc_given *given = options->given; given < options->given + options->count;
         given++) {
        if (given->read || given->is_default || (given->unused_by && is_reset(given)))
            continue;
        if (given->unused_by)
            return MLC_FAIL(error, MLC_ERROR_OPTION, "option %.*s has no effect with %s=%s",
                            MLC_SHOW(given->key), given->unused_by, given->unused_name);
        if (given->nearest &&
            3 * given->distance <= mlc_max(given->key.length, strlen(given->nearest)))
            return MLC_FAIL(error, MLC_ERROR_OPTION, "unknown option %.*s; did you mean %s?",
                            MLC_SHOW(given->key), given->nearest);
        return unknown(options, given->key, error);
    }
    return MLC_OK;
}

mlc_status mlc_options_merge(char **merged, const char *base, const char *changes,
                             mlc_error *error) {
    mlc_options options;
    MLC_TRY(mlc_options_parse(&options, changes, NULL, error));
    MLC_TRY(parse_text(&options, base, EARLIER, error));
    char *end = *merged =
        mlc_allocate((base ? strlen(base) : 0) + (changes ? strlen(changes) : 0) + 3, 1);
    if (!end)
        return MLC_OUT_OF_MEMORY(error, "the options");
    for (const mlc_given *given = options.given; given < options.given + options.count; given++) {

        const size_t length = given->key.length + 1 + given->value.length;
        memcpy(end, given->key.start, length);
        end[length] = ' ';
        end += length + 1;
    }
    return MLC_OK;
}

mlc_status mlc_options_assign(char text[MLC_ASSIGNMENT_SIZE], const char *key, double value,
                              mlc_error *error) {
    if (strpbrk(key, SPACES "=") || strlen(key) > MLC_ASSIGNMENT_SIZE / 2)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "\"%.80s\" is not the name of an option", key);
    mlc_format(text, MLC_ASSIGNMENT_SIZE, "%s=%.17g", key, value);
    return MLC_OK;
}

const mlc_component *mlc_component_find(const mlc_component *const *list, mlc_text name) {
    while (*list && !mlc_text_is(name, (*list)->name))
        list++;
    return *list;
}

mlc_status mlc_component_unknown(const char *what, mlc_text name, const mlc_component *const *list,
                                 const mlc_component *const *more, mlc_error *error) {
    char names[sizeof error->message] = "";
    for (; *list; list++)
        mlc_append(names, sizeof names, " %s", (*list)->name);
    for (; more && *more; more++)
        mlc_append(names, sizeof names, " %s", (*more)->name);
    return MLC_FAIL(error, MLC_ERROR_OPTION, "unknown %s \"%.*s\"; expected one of:%s", what,
                    MLC_SHOW(name), names);
}
