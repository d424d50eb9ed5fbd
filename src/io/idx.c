/* Reads IDX files: two zero bytes, a type code, the number of axes, each axis's length in 32 bits,
 * then the values, all big-endian. */
#include "base/memory.h"
#include "base/size.h"
#include "data/array.h"
#include "io/file.h"

#include <mlcore/idx.h>
#include <string.h>

/* Memory is taken in growing steps as the values arrive, so a false header costs little. */
enum { FIRST_STEP = 64 << 20 };

typedef struct {
    unsigned char code, size;
    mlc_type type;
} encoding;

static const encoding encodings[] = {{0x08, 1, MLC_U8},  {0x09, 1, MLC_I32}, {0x0b, 2, MLC_I32},
                                     {0x0c, 4, MLC_I32}, {0x0d, 4, MLC_F32}, {0x0e, 8, MLC_F64}};

static uint64_t big_endian(const unsigned char *bytes, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

static mlc_status read_bytes(gzFile file, void *bytes, size_t count, const char *what,
                             mlc_error *error) {
    if (gzfread(bytes, 1, count, file) == count)
        return MLC_OK;
    MLC_TRY(mlc_file_status(file, error));
    return MLC_FAIL(error, MLC_ERROR_FILE, "the file ends after %lld bytes, within %s",
                    (long long)gztell(file), what);
}

static mlc_status read_header(gzFile file, mlc_array *array, const encoding **coded, size_t *count,
                              mlc_error *error) {
    unsigned char word[4];
    MLC_TRY(read_bytes(file, word, sizeof word, "the IDX header", error));
    *coded = NULL;
    for (size_t i = 0; i < sizeof encodings / sizeof *encodings; i++)
        if (encodings[i].code == word[2])
            *coded = &encodings[i];
    if (word[0] || word[1] || !*coded)
        return MLC_FAIL(error, MLC_ERROR_FILE,
                        "not an IDX file: it begins with the bytes %02x %02x %02x", word[0],
                        word[1], word[2]);
    const int32_t rank = word[3];
    if (rank < 1 || rank > MLC_MAX_RANK)
        return MLC_FAIL(error, MLC_ERROR_FILE, "the array has %d axes; expected 1 to %d", (int)rank,
                        MLC_MAX_RANK);

    int64_t shape[MLC_MAX_RANK];
    *count = 1;
    for (int32_t axis = 0; axis < rank; axis++) {
        MLC_TRY(read_bytes(file, word, sizeof word, "the IDX header", error));
        shape[axis] = (int64_t)big_endian(word, sizeof word);
        *count = mlc_product(*count, (size_t)shape[axis]);
        if (*count == 0 || *count > PTRDIFF_MAX / sizeof(double))
            return MLC_FAIL(error, MLC_ERROR_FILE, "the length %lld of axis %d %s",
                            (long long)shape[axis], (int)axis,
                            *count ? "makes the size overflow" : "leaves no values");
    }
    *array = mlc_array_of(NULL, (*coded)->type, rank, shape);
    return MLC_OK;
}

/* In place, and from the end, because short integers grow. */
static void decode(unsigned char *bytes, size_t count, const encoding *coded) {
    for (size_t i = count; coded->type != MLC_U8 && i-- > 0;) {
        const uint64_t value = big_endian(bytes + i * coded->size, coded->size);
        const uint32_t word = coded->size == 1   ? (uint32_t)(int8_t)value
                              : coded->size == 2 ? (uint32_t)(int16_t)value
                                                 : (uint32_t)value;
        if (coded->size == sizeof value)
            memcpy(bytes + i * sizeof value, &value, sizeof value);
        else
            memcpy(bytes + i * sizeof word, &word, sizeof word);
    }
}

static mlc_status read_array(gzFile file, void *result, mlc_error *error) {
    mlc_array *array = result;
    const encoding *coded;
    size_t count;
    MLC_TRY(read_header(file, array, &coded, &count, error));
    for (size_t done = 0, room; done < count; done = room) {
        room = mlc_min(count, mlc_max(FIRST_STEP, 2 * done));
        unsigned char *bytes =
            mlc_reallocate(array->data, done * coded->size, room, mlc_type_size(coded->type));
        if (!bytes)
            return MLC_OUT_OF_MEMORY(error, "the values");
        array->data = bytes;
        MLC_TRY(read_bytes(file, bytes + done * coded->size, (room - done) * coded->size,
                           "the values that its header promises", error));
    }
    if (gzgetc(file) != -1)
        return MLC_FAIL(error, MLC_ERROR_FILE,
                        "the file goes on after the %zu values that its header promises", count);
    MLC_TRY(mlc_file_status(file, error));
    decode(array->data, count, coded);
    return MLC_OK;
}

mlc_status mlc_idx_read(mlc_array *array, const char *path, mlc_error *error) {
    MLC_REQUIRE(array, error);
    *array = (mlc_array){0};
    MLC_REQUIRE(path, error);
    const mlc_status status = mlc_file_read(path, read_array, array, error);
    if (status) {
        mlc_free(array->data);
        *array = (mlc_array){0};
    }
    return status;
}
