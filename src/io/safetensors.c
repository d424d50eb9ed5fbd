/* The safetensors container. */
#include "io/safetensors.h"

#include "base/json.h"
#include "base/size.h"
#include "base/text.h"
#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REFUSE(error, ...) MLC_FAIL(error, MLC_ERROR_FILE, __VA_ARGS__)

/* The bytes that give the header's length, and those of the widest element. */
enum { PREFIX = 8, WIDEST = 8 };

static const char metadata_key[] = "__metadata__";

/* A type's first number is its bits, as in F32 or F8_E4M3. 0 for a name without one. */
static size_t bits_of(const char *type) {
    const size_t bits = strtoul(type + strcspn(type, "0123456789"), NULL, 10);
    return strcmp(type, "BOOL") == 0 ? 8 : bits <= 64 ? bits : 0;
}

static size_t count_of(const mlc_stored *tensor) {
    size_t count = 1;
    for (size_t axis = 0; axis < tensor->rank; axis++)
        count = mlc_product(count, tensor->shape[axis]);
    return count;
}

static mlc_status check_byte_order(mlc_error *error) {
    return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
               ? MLC_OK
               : REFUSE(error, "safetensors files need a little-endian processor");
}

mlc_shape_text mlc_stored_shape(const mlc_stored *tensor) {
    mlc_shape_text shape = {"["};
    for (size_t axis = 0; axis < tensor->rank; axis++)
        mlc_append(shape.text, sizeof shape.text, "%s%zu", axis ? ", " : "", tensor->shape[axis]);
    mlc_append(shape.text, sizeof shape.text, "]");
    return shape;
}

/* ---- Reading ---- */

static bool read_sizes(size_t *sizes, size_t *count, const json_t *list, size_t most) {
    *count = json_array_size(list);
    for (size_t i = 0; i < mlc_min(*count, most); i++) {
        const json_t *item = json_array_get(list, i);
        if (!json_is_integer(item) || (uint64_t)json_integer_value(item) > PTRDIFF_MAX)
            return false;
        sizes[i] = (size_t)json_integer_value(item);
    }
    return json_is_array(list) && *count <= most;
}

static mlc_status read_tensor(mlc_stored *tensor, const json_t *entry, mlc_error *error) {
    size_t offsets[2] = {0}, count;
    tensor->type = json_string_value(json_object_get(entry, "dtype"));
    if (!tensor->type || !bits_of(tensor->type))
        return REFUSE(error, "it has no known dtype");
    if (!read_sizes(tensor->shape, &tensor->rank, json_object_get(entry, "shape"), MLC_STORED_RANK))
        return REFUSE(error, "its shape is not a list of up to %d lengths", MLC_STORED_RANK);
    if (!read_sizes(offsets, &count, json_object_get(entry, "data_offsets"), 2) || count != 2 ||
        offsets[0] > offsets[1])
        return REFUSE(error, "its data_offsets are not a beginning and an end");
    tensor->count = count_of(tensor);
    tensor->begin = offsets[0];
    tensor->size = offsets[1] - offsets[0];
    const size_t bits = mlc_product(tensor->count, bits_of(tensor->type));
    if (bits % 8 || bits / 8 != tensor->size)
        return REFUSE(error, "%.20s %s does not match its %zu bytes", tensor->type,
                      mlc_stored_shape(tensor).text, tensor->size);
    return MLC_OK;
}

static int by_place(const void *first, const void *second) {
    const mlc_stored *a = first, *b = second;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return (a->size > b->size) - (a->size < b->size);
}

/* Each tensor's entry in the header gains its place in the list, by which it is found. */
static mlc_status order_tensors(mlc_safetensors *file, mlc_error *error) {
    qsort(file->tensors, file->count, sizeof *file->tensors, by_place);
    size_t end = 0;
    for (size_t i = 0; i < file->count; end += file->tensors[i++].size) {
        const char *name = file->tensors[i].name;
        if (file->tensors[i].begin != end)
            return REFUSE(error, "tensor %.80s overlaps another, or follows a gap", name);
        if (json_object_set_new(json_object_get(file->header, name), "place",
                                json_integer((json_int_t)i)))
            return MLC_OUT_OF_MEMORY(error, "the header");
    }
    const size_t held = file->size - file->data_start;
    if (end != held)
        return REFUSE(error, "it is %s: its header lists %zu bytes of tensors, but %zu follow",
                      end > held ? "cut short" : "too long", end, held);
    return MLC_OK;
}

static mlc_status read_header(mlc_safetensors *file, const char *text, mlc_error *error) {
    MLC_TRY(mlc_error_at(mlc_json_parse(&file->header, text, file->data_start - PREFIX, error),
                         error, "its header"));
    file->tensors = mlc_take(&file->arena, json_object_size(file->header), sizeof *file->tensors);
    if (!file->tensors)
        return MLC_OUT_OF_MEMORY(error, "the header");
    const char *name;
    json_t *entry;
    json_object_foreach(file->header, name, entry) {
        if (strcmp(name, metadata_key) == 0) {
            file->metadata = json_is_object(entry) ? entry : NULL;
            continue;
        }
        mlc_stored *tensor = &file->tensors[file->count++];
        tensor->name = name;
        MLC_TRY(mlc_error_at(read_tensor(tensor, entry, error), error, "tensor %.80s", name));
    }
    return order_tensors(file, error);
}

/* `start` holds the prefix and one more byte, if the file is so long. */
static mlc_status find_header(mlc_safetensors *file, const char *start, mlc_error *error) {
    MLC_TRY(check_byte_order(error));
    if (file->size <= PREFIX)
        return REFUSE(error, "it is cut short, at %zu bytes", file->size);
    uint64_t length;
    memcpy(&length, start, sizeof length);
    if (start[PREFIX] != '{' || length > MLC_LONGEST_HEADER)
        return REFUSE(error, "it is not a safetensors file");
    if (length > file->size - PREFIX)
        return REFUSE(error, "it is cut short: its header takes %zu bytes, but %zu follow",
                      (size_t)length, file->size - PREFIX);
    file->data_start = PREFIX + (size_t)length;
    return MLC_OK;
}

static mlc_status point_at_data(mlc_safetensors *file, mlc_error *error) {
    for (mlc_stored *tensor = file->tensors; tensor < file->tensors + file->count; tensor++) {
        tensor->data = file->bytes + file->data_start + tensor->begin;
        if ((uintptr_t)tensor->data % mlc_max(bits_of(tensor->type) / 8, 1))
            tensor->data = mlc_take_copy(&file->arena, tensor->data, tensor->size, 1);
    }
    return file->arena.failed ? MLC_OUT_OF_MEMORY(error, "the tensors") : MLC_OK;
}

mlc_status mlc_safetensors_parse(mlc_safetensors *file, const void *bytes, size_t size,
                                 mlc_error *error) {
    file->bytes = (char *)bytes;
    file->size = size;
    MLC_TRY(find_header(file, bytes, error));
    MLC_TRY(read_header(file, file->bytes + PREFIX, error));
    return point_at_data(file, error);
}

/* Makes file->bytes the first `size` of the file. They are read rather than mapped, because a file
 * that shrank under a mapping would end the process. */
static mlc_status read_start(mlc_safetensors *file, int descriptor, size_t size, mlc_error *error) {
    if (!(file->bytes = mlc_take_uncleared(&file->arena, size, 1)))
        return MLC_OUT_OF_MEMORY(error, "its bytes");
    for (size_t done = 0; done < size;) {
        const ssize_t got =
            pread(descriptor, file->bytes + done, mlc_min(size - done, 1 << 30), (off_t)done);
        if (got < 0 && errno != EINTR)
            return mlc_file_fault(error);
        if (!got)
            return REFUSE(error, "it was cut short while being read");
        done += got > 0 ? (size_t)got : 0;
    }
    return MLC_OK;
}

/* Each part is checked before the next is read, so a large wrong file is refused quickly. */
static mlc_status read_open_file(mlc_safetensors *file, int descriptor, mlc_error *error) {
    struct stat facts;
    if (fstat(descriptor, &facts))
        return mlc_file_fault(error);
    if (!S_ISREG(facts.st_mode))
        return REFUSE(error, "it is not a regular file");
    file->size = (size_t)facts.st_size;
    MLC_TRY(read_start(file, descriptor, mlc_min(file->size, PREFIX + 1), error));
    MLC_TRY(find_header(file, file->bytes, error));
    MLC_TRY(read_start(file, descriptor, file->data_start, error));
    const char *first_seen = file->bytes;
    MLC_TRY(read_header(file, first_seen + PREFIX, error));
    MLC_TRY(read_start(file, descriptor, file->size, error));
    if (memcmp(first_seen, file->bytes, file->data_start) != 0)
        return REFUSE(error, "it changed while being read");
    return point_at_data(file, error);
}

mlc_status mlc_safetensors_read(mlc_safetensors *file, const char *path, mlc_error *error) {
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return mlc_file_fault(error);
    const mlc_status status = read_open_file(file, descriptor, error);
    close(descriptor);
    return status;
}

void mlc_safetensors_free(mlc_safetensors *file) {
    json_decref(file->header);
    mlc_arena_free(&file->arena);
    *file = (mlc_safetensors){0};
}

mlc_stored *mlc_safetensors_find(const mlc_safetensors *file, const char *name) {
    const json_t *place = json_object_get(json_object_get(file->header, name), "place");
    return place && strcmp(name, metadata_key) != 0 ? &file->tensors[json_integer_value(place)]
                                                    : NULL;
}

/* ---- Writing ---- */

/* The widest types come first, so that each tensor is aligned. Returns the bytes of them all. */
static size_t place_tensors(const mlc_safetensors *file) {
    size_t end = 0;
    for (size_t width = WIDEST; width; width /= 2)
        for (mlc_stored *tensor = file->tensors; tensor < file->tensors + file->count; tensor++)
            if (bits_of(tensor->type) == 8 * width) {
                tensor->count = count_of(tensor);
                tensor->begin = end;
                end += tensor->size = tensor->count * width;
            }
    return end;
}

static json_t *entry_of(const mlc_stored *tensor) {
    json_t *shape = json_array();
    for (size_t axis = 0; axis < tensor->rank; axis++)
        mlc_json_append(&shape, json_integer((json_int_t)tensor->shape[axis]));
    const size_t end = tensor->begin + tensor->size;
    return json_pack("{ss so s[II]}", "dtype", tensor->type, "shape", shape, "data_offsets",
                     (json_int_t)tensor->begin, (json_int_t)end);
}

static mlc_status write_header(mlc_safetensors *file, json_t *header, mlc_error *error) {
    const size_t data_size = place_tensors(file);
    int failed = json_object_set(header, metadata_key, file->metadata);
    for (size_t i = 0; i < file->count; i++)
        failed |= json_object_set_new(header, file->tensors[i].name, entry_of(&file->tensors[i]));
    const size_t length = failed ? 0 : json_dumpb(header, NULL, 0, JSON_COMPACT);
    const uint64_t padded = mlc_round_up(length, WIDEST);
    if (padded > MLC_LONGEST_HEADER)
        return REFUSE(error, "its header would take %zu bytes, and the limit is %d", length,
                      MLC_LONGEST_HEADER);
    file->data_start = PREFIX + (size_t)padded;
    file->size = file->data_start + data_size;
    if (!length || !(file->bytes = mlc_allocate(file->size, 1)))
        return MLC_OUT_OF_MEMORY(error, "its bytes");
    memcpy(file->bytes, &padded, PREFIX);
    memset(file->bytes + PREFIX, ' ', (size_t)padded);
    if (json_dumpb(header, file->bytes + PREFIX, length, JSON_COMPACT) != length)
        return MLC_OUT_OF_MEMORY(error, "the header");
    return point_at_data(file, error);
}

mlc_status mlc_safetensors_lay_out(mlc_safetensors *file, mlc_error *error) {
    MLC_TRY(check_byte_order(error));
    json_t *header = json_object();
    const mlc_status status = write_header(file, header, error);
    json_decref(header);
    return status;
}
