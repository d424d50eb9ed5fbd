/* Handing JSON to the user, and reading it from files. */
#include "base/json.h"

#include "base/float_mode.h"
#include "base/memory.h"

#include <errno.h>
#include <math.h>

mlc_status mlc_json_hand_over(char **text, json_t *value, mlc_error *error) {
    const mlc_float_mode host = mlc_float_mode_enter();
    const size_t length = value ? json_dumpb(value, NULL, 0, JSON_INDENT(2)) : 0;
    *text = length ? mlc_allocate(length + 1, 1) : NULL;
    if (*text && json_dumpb(value, *text, length, JSON_INDENT(2)) != length) {
        mlc_free(*text);
        *text = NULL;
    }
    json_decref(value);
    mlc_float_mode_leave(host);
    return *text ? MLC_OK : MLC_OUT_OF_MEMORY(error, "the JSON text");
}

typedef struct {
    const char *next, *end;
    bool lacks_memory;
} feed;

/* Jansson's lexer drops a character that it has no memory for, and goes on. So it is given one at a
 * time, and none after an allocation has failed. */
static size_t feed_one(void *buffer, size_t size, void *context) {
    (void)size;
    feed *self = context;
    self->lacks_memory |= errno == ENOMEM;
    if (self->lacks_memory || self->next == self->end)
        return 0;
    *(char *)buffer = *self->next++;
    return 1;
}

mlc_status mlc_json_parse(json_t **object, const char *text, size_t length, mlc_error *error) {
    json_error_t fault;
    feed source = {text, text + length, false};
    errno = 0;
    *object = json_load_callback(feed_one, &source, JSON_REJECT_DUPLICATES, &fault);
    if (source.lacks_memory || errno == ENOMEM)
        return MLC_OUT_OF_MEMORY(error, "the JSON text");
    if (json_is_object(*object))
        return MLC_OK;
    return MLC_FAIL(error, MLC_ERROR_FILE, "it is not a JSON object%s%s", *object ? "" : ": ",
                    *object ? "" : fault.text);
}

json_t *mlc_json_number(double value) {
    if (!isfinite(value))
        return json_null();
    return value == floor(value) && fabs(value) < 0x1p53 ? json_integer((json_int_t)value)
                                                         : json_real(value);
}

json_t *mlc_json_numbers(const double *values, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        mlc_json_append(&array, mlc_json_number(values[i]));
    return array;
}

void mlc_json_append(json_t **array, json_t *item) {
    if (json_array_append_new(*array, item)) {
        json_decref(*array);
        *array = NULL;
    }
}
