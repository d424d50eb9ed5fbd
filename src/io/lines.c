/* Cutting a text file into lines, a buffer at a time. */
#include "io/lines.h"

#include "base/memory.h"
#include "base/size.h"

#include <string.h>

enum { FIRST_ROOM = 64 << 10 };

typedef struct {
    mlc_line_reader read;
    void *context;
    char *bytes; /* [room + 1], of which `held` are the start of a line */
    size_t room, held, number;
    bool follows_return; /* so an LF that comes next ends no line */
} cutter;

static bool begins_with(mlc_text line, const char *mark) {
    return line.length >= strlen(mark) && memcmp(line.start, mark, strlen(mark)) == 0;
}

static mlc_status hand_over(const cutter *self, mlc_text line, mlc_error *error) {
    if (begins_with(line, "\xff\xfe") || begins_with(line, "\xfe\xff"))
        return MLC_FAIL(error, MLC_ERROR_FILE, "the text is UTF-16; save it as UTF-8");
    if (begins_with(line, "\xef\xbb\xbf"))
        line = (mlc_text){line.start + 3, line.length - 3};
    return self->read(line, self->context, error);
}

static const char *find(const char *start, const char *end, char byte) {
    const char *found = memchr(start, byte, (size_t)(end - start));
    return found ? found : end;
}

/* Reads the whole lines, and keeps the rest. */
static mlc_status cut(cutter *self, mlc_error *error) {
    const char *start = self->bytes, *end = start + self->held;
    const char *feed = find(start, end, '\n'), *carriage = find(start, end, '\r');
    while (feed < end || carriage < end) {
        const char *stop = feed < carriage ? feed : carriage;
        if (!(self->follows_return && feed == start)) {
            MLC_TRY(hand_over(self, (mlc_text){start, (size_t)(stop - start)}, error));
            self->number++;
        }
        start = stop + 1;
        self->follows_return = stop == carriage;
        if (self->follows_return)
            carriage = find(start, end, '\r');
        else
            feed = find(start, end, '\n');
    }
    self->held = (size_t)(end - start);
    memmove(self->bytes, start, self->held);
    return MLC_OK;
}

static mlc_status cut_all(cutter *self, gzFile file, mlc_error *error) {
    for (bool is_full = true; is_full;) {
        if (2 * self->held >= self->room) {
            self->room = mlc_max(FIRST_ROOM, 2 * self->room);
            char *bytes = mlc_reallocate(self->bytes, self->held, self->room + 1, 1);
            if (!bytes)
                return MLC_OUT_OF_MEMORY(error, "the line");
            self->bytes = bytes;
        }
        self->held += gzfread(self->bytes + self->held, 1, self->room - self->held, file);
        is_full = self->held == self->room;
        MLC_TRY(cut(self, error));
    }
    MLC_TRY(mlc_file_status(file, error));
    if (self->held)
        self->bytes[self->held++] = '\n';
    return cut(self, error);
}

mlc_status mlc_lines_read(gzFile file, mlc_line_reader read, void *context, mlc_error *error) {
    cutter self = {.read = read, .context = context, .number = 1};
    const mlc_status status = cut_all(&self, file, error);
    mlc_free(self.bytes);
    return mlc_error_at(status, error, "line %zu", self.number);
}
