/* The names of columns or of classes. */
#include "data/names.h"

#include <errno.h>
#include <jansson.h>
#include <string.h>

/* `seen` maps names to their places. Jansson takes only UTF-8 for a key. */
static mlc_status check_each(json_t *seen, mlc_names names, const char *noun, mlc_error *error) {
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (!name)
            return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the name of %s %zu is NULL", noun, i);
        const json_t *earlier = json_object_get(seen, name);
        if (earlier)
            return MLC_FAIL(error, MLC_ERROR_DATA, "%s %zu and %s %zu are both named \"%.80s\"",
                            noun, (size_t)json_integer_value(earlier), noun, i, name);
        errno = 0;
        if (!json_object_set_new(seen, name, json_integer((json_int_t)i)))
            continue;
        return !seen || errno == ENOMEM
                   ? MLC_OUT_OF_MEMORY(error, "the names")
                   : MLC_FAIL(error, MLC_ERROR_DATA, "the name of %s %zu is not UTF-8", noun, i);
    }
    return MLC_OK;
}

mlc_status mlc_names_check(mlc_names names, const char *noun, mlc_error *error) {
    json_t *seen = json_object();
    const mlc_status status = check_each(seen, names, noun, error);
    json_decref(seen);
    return status;
}

mlc_status mlc_names_copy(mlc_names *copy, mlc_names names, mlc_arena *arena, mlc_error *error) {
    const char **items = NULL;
    if (names.count) {
        size_t bytes = names.count * sizeof *items;
        for (size_t i = 0; i < names.count; i++)
            bytes += strlen(names.items[i]) + 1;
        if (!(items = mlc_take(arena, bytes, 1)))
            return MLC_OUT_OF_MEMORY(error, "the names");
        char *text = (char *)(items + names.count);
        for (size_t i = 0; i < names.count; i++) {
            items[i] = text;
            text = stpcpy(text, names.items[i]) + 1;
        }
    }
    *copy = (mlc_names){items, names.count};
    return MLC_OK;
}

mlc_status mlc_names_match(mlc_names given, mlc_names known, const char *noun, mlc_error *error) {
    if (!given.count || !known.count)
        return MLC_OK;
    for (size_t i = 0; i < given.count && i < known.count; i++)
        if (strcmp(given.items[i], known.items[i]) != 0)
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "%s %zu is named \"%.80s\", but the model knows it as \"%.80s\"", noun,
                            i, given.items[i], known.items[i]);
    if (given.count != known.count)
        return MLC_FAIL(error, MLC_ERROR_DATA, "there are %zu %s names, but the model has %zu",
                        given.count, noun, known.count);
    return MLC_OK;
}
