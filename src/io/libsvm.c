/* Reads LIBSVM files, whose lines are "label qid:group index:value ... # comment". */
#include "io/libsvm.h"

#include "base/float_mode.h"
#include "base/sort.h"
#include "data/dataset.h"
#include "io/decimal.h"
#include "io/lines.h"

#include <math.h>
#include <mlcore/libsvm.h>
#include <string.h>

typedef struct {
    int64_t columns, first_index;
} settings;

static const mlc_option table[] = {
    MLC_INTEGER(settings, columns, "auto", "[1, 1073741824] auto",
                "The width of the rows. auto ends at the largest index in the file."),
    MLC_INTEGER(settings, first_index, "1", "[0, 1]", "The index of the first column."),
    {0},
};

const mlc_component mlc_libsvm_table = {"libsvm", "For mlc_libsvm_read.", table};

/* The vectors that grow as the file is read. Labels are kept both ways until one is not whole. */
enum { STARTS, LABELS, WHOLE_LABELS, GROUPS, INDICES, VALUES, SORTING, VECTORS };

typedef struct {
    settings chosen;
    void *vectors[VECTORS];
    size_t bytes[VECTORS]; /* the room in each */
    size_t rows, entries, columns;
    bool has_fractions, has_groups;
} reading;

/* Makes room for `more` elements after the first `used`. */
static bool grow(reading *self, int vector, size_t used, size_t more, size_t size) {
    if ((used + more) * size <= self->bytes[vector])
        return true;
    const size_t count = 2 * used + more;
    void *moved = mlc_reallocate(self->vectors[vector], used * size, count, size);
    if (moved) {
        self->vectors[vector] = moved;
        self->bytes[vector] = count * size;
    }
    return moved;
}

/* ---- Words. Every scan stops at the line's ending. ---- */

static bool ends_line(char byte) {
    return byte == '\n' || byte == '\r' || byte == '#';
}

static bool is_space(char byte) {
    return byte == ' ' || byte == '\t';
}

static bool ends_word(const char *at) {
    return at && (is_space(*at) || ends_line(*at));
}

static const char *skip_spaces(const char *at) {
    while (is_space(*at))
        at++;
    return at;
}

static mlc_text word_at(const char *start) {
    mlc_text word = {start, 0};
    while (!ends_word(start + word.length))
        word.length++;
    return word;
}

static mlc_status refuse(const char *start, const char *why, mlc_error *error) {
    const mlc_text word = word_at(start);
    char shown[48] = "";
    for (size_t i = 0; i < mlc_min(word.length, sizeof shown); i++) {
        const unsigned char byte = (unsigned char)start[i];
        mlc_append(shown, sizeof shown, byte > ' ' && byte <= '~' ? "%c" : "\\x%02x", byte);
    }
    return MLC_FAIL(error, MLC_ERROR_FILE, "\"%s\" %s", shown, why);
}

/* False unless the word at `start` is a whole number, which it may take 64 bits to hold. */
static bool make_whole(int64_t *whole, double number, const char *start) {
    if (fabs(number) >= 0x1p53)
        return mlc_parse_integer(word_at(start), whole);
    *whole = (int64_t)number;
    return (double)*whole == number;
}

/* ---- Lines ---- */

static mlc_status read_label(reading *self, const char **at, mlc_error *error) {
    if (!grow(self, LABELS, self->rows, 1, sizeof(double)) ||
        !(self->has_fractions || grow(self, WHOLE_LABELS, self->rows, 1, sizeof(int64_t))))
        return MLC_OUT_OF_MEMORY(error, "the labels");
    double *label = (double *)self->vectors[LABELS] + self->rows;
    const char *end = mlc_scan_decimal(*at, label);
    if (!ends_word(end))
        return refuse(*at, "is not a label; begin each row with one finite number, like 1 or -2.5",
                      error);
    self->has_fractions =
        self->has_fractions ||
        !make_whole((int64_t *)self->vectors[WHOLE_LABELS] + self->rows, *label, *at);
    *at = skip_spaces(end);
    return MLC_OK;
}

static mlc_status read_group(reading *self, const char **at, mlc_error *error) {
    const bool is_given = **at == 'q' && strncmp(*at, "qid:", 4) == 0;
    if (self->rows && is_given != self->has_groups)
        return MLC_FAIL(error, MLC_ERROR_FILE,
                        "this row %s, unlike the first; give qid: after every label or none",
                        is_given ? "has a qid" : "has no qid");
    self->has_groups = is_given;
    if (!is_given)
        return MLC_OK;
    if (!grow(self, GROUPS, self->rows, 1, sizeof(int64_t)))
        return MLC_OUT_OF_MEMORY(error, "the groups");
    double number;
    const char *end = mlc_scan_decimal(*at + 4, &number);
    if (!ends_word(end) ||
        !make_whole((int64_t *)self->vectors[GROUPS] + self->rows, number, *at + 4))
        return refuse(*at, "is not a group; follow qid: with a whole number", error);
    *at = skip_spaces(end);
    return MLC_OK;
}

static mlc_status refuse_index(const reading *self, const char *start, int64_t index,
                               mlc_error *error) {
    if (index < self->chosen.first_index)
        return refuse(start, "has index 0; for a file that counts from 0, set first_index=0",
                      error);
    char why[128];
    if (index - self->chosen.first_index >= MLC_MAX_WIDTH)
        mlc_format(why, sizeof why, "is past the limit of %d columns; renumber or hash the indices",
                   MLC_MAX_WIDTH);
    else
        mlc_format(why, sizeof why, "is past columns=%lld; raise that, or set columns=auto",
                   (long long)self->chosen.columns);
    return refuse(start, why, error);
}

static mlc_status read_entry(const reading *self, const char **at, int32_t *column, double *value,
                             mlc_error *error) {
    const char *start = *at, *end = start;
    int64_t index = 0;
    for (; *end >= '0' && *end <= '9'; end++)
        index = index > MLC_MAX_WIDTH ? index : 10 * index + (*end - '0');
    if (end == start || *end != ':')
        return refuse(start, "is not index:value; write it like 3:0.5, or begin a comment with #",
                      error);
    const int64_t limit = self->chosen.columns == MLC_WORD ? MLC_MAX_WIDTH : self->chosen.columns;
    if (index < self->chosen.first_index || index - self->chosen.first_index >= limit)
        return refuse_index(self, start, index, error);
    *column = (int32_t)(index - self->chosen.first_index);
    end = mlc_scan_decimal(end + 1, value);
    if (!ends_word(end))
        return refuse(start, "has no finite value; write it like 3:0.5, or leave it out for 0",
                      error);
    *at = skip_spaces(end);
    return MLC_OK;
}

static mlc_status sort_row(reading *self, int32_t *columns, double *values, size_t count,
                           mlc_error *error) {
    if (!grow(self, SORTING, 0, 3 * count, sizeof(double)))
        return MLC_OUT_OF_MEMORY(error, "sorting the row");
    double *keys = self->vectors[SORTING];
    for (size_t k = 0; k < count; k++)
        keys[k] = columns[k];
    mlc_sort(keys, values, count, keys + count);
    for (size_t k = 0; k < count; k++) {
        columns[k] = (int32_t)keys[k];
        if (k && columns[k] == columns[k - 1])
            return MLC_FAIL(error, MLC_ERROR_FILE, "index %lld comes twice; keep one, or their sum",
                            (long long)(columns[k] + self->chosen.first_index));
    }
    return MLC_OK;
}

/* An entry takes at least four bytes of the line's `length`. */
static mlc_status read_entries(reading *self, const char *at, size_t length, mlc_error *error) {
    if (!grow(self, INDICES, self->entries, length / 4 + 1, sizeof(int32_t)) ||
        !grow(self, VALUES, self->entries, length / 4 + 1, sizeof(double)) ||
        !grow(self, STARTS, self->rows + 1, 1, sizeof(int64_t)))
        return MLC_OUT_OF_MEMORY(error, "the rows");
    int32_t *columns = (int32_t *)self->vectors[INDICES] + self->entries;
    double *values = (double *)self->vectors[VALUES] + self->entries;
    size_t count = 0;
    bool ascends = true;
    for (; !ends_line(*at); count++) {
        MLC_TRY(read_entry(self, &at, columns + count, values + count, error));
        ascends &= !count || columns[count] > columns[count - 1];
    }
    if (!ascends)
        MLC_TRY(sort_row(self, columns, values, count, error));
    self->columns = mlc_max(self->columns, count ? (size_t)columns[count - 1] + 1 : 1);
    self->entries += count;
    ((int64_t *)self->vectors[STARTS])[++self->rows] = (int64_t)self->entries;
    return MLC_OK;
}

static mlc_status read_line(mlc_text line, void *context, mlc_error *error) {
    const char *at = skip_spaces(line.start);
    if (ends_line(*at))
        return MLC_OK;
    MLC_TRY(read_label(context, &at, error));
    MLC_TRY(read_group(context, &at, error));
    return read_entries(context, at, line.length, error);
}

/* ---- The file ---- */

static mlc_status read_rows(gzFile file, void *result, mlc_error *error) {
    reading *self = result;
    MLC_TRY(mlc_lines_read(file, read_line, self, error));
    return self->rows ? MLC_OK : MLC_FAIL(error, MLC_ERROR_FILE, "the file has no rows");
}

static void *hand_over(reading *self, int vector, mlc_arena *arena) {
    void *memory = self->vectors[vector];
    self->vectors[vector] = NULL;
    mlc_arena_adopt(arena, memory);
    return memory;
}

static mlc_status make_dataset(mlc_dataset **dataset, reading *self, mlc_error *error) {
    const int64_t rows = (int64_t)self->rows, entries = (int64_t)self->entries;
    mlc_arena arena = {0};
    const mlc_array starts = mlc_vector_i64(hand_over(self, STARTS, &arena), rows + 1);
    const mlc_array indices = mlc_vector_i32(hand_over(self, INDICES, &arena), entries);
    const mlc_array values = mlc_vector_f64(hand_over(self, VALUES, &arena), entries);
    const mlc_array y = self->has_fractions
                            ? mlc_vector_f64(hand_over(self, LABELS, &arena), rows)
                            : mlc_vector_i64(hand_over(self, WHOLE_LABELS, &arena), rows);
    const int64_t columns =
        self->chosen.columns == MLC_WORD ? (int64_t)self->columns : self->chosen.columns;
    const mlc_status status =
        mlc_dataset_new_sparse(dataset, &starts, &indices, &values, columns, &y, error);
    if (status) {
        mlc_arena_free(&arena);
        return status;
    }
    if (self->has_groups) {
        const mlc_array groups = mlc_vector_i64(hand_over(self, GROUPS, &arena), rows);
        (*dataset)->groups = mlc_array_as_rows(&groups);
    }
    (*dataset)->arena = arena;
    return MLC_OK;
}

mlc_status mlc_libsvm_read(mlc_dataset **dataset, const char *path, const char *options,
                           mlc_error *error) {
    MLC_REQUIRE(dataset, error);
    *dataset = NULL;
    MLC_REQUIRE(path, error);
    reading self = {0};
    mlc_options given;
    MLC_TRY(mlc_options_parse(&given, options, NULL, error));
    MLC_TRY(mlc_options_read(&given, table, &self.chosen, error));
    MLC_TRY(mlc_options_finish(&given, error));

    const mlc_float_mode host = mlc_float_mode_enter();
    mlc_status status = mlc_file_read(path, read_rows, &self, error);
    mlc_float_mode_leave(host);
    if (!status)
        status = make_dataset(dataset, &self, error);
    for (int vector = 0; vector < VECTORS; vector++)
        mlc_free(self.vectors[vector]);
    return status;
}
