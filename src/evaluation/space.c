/* Reading a search space, and listing or drawing its candidates. */
#include "evaluation/space.h"

#include "base/size.h"

#include <math.h>
#include <string.h>

/* Room for a number as text. Draws may repeat TRIES times for each candidate that is wanted. */
enum { NUMBER_SIZE = 32, TRIES = 20 };

/* One option's values: a list if it has a separator, and otherwise a range. */
typedef struct {
    mlc_text key, values;
    char separator;
    size_t count; /* 0 for any number in the range */
    double low, high;
    bool is_log, is_whole;
} axis;

typedef struct {
    axis *axes;
    size_t axis_count;
    size_t size; /* the product of their counts */
} grid;

static bool cut_prefix(mlc_text *text, const char *prefix) {
    const size_t length = strlen(prefix);
    if (text->length < length || memcmp(text->start, prefix, length) != 0)
        return false;
    *text = (mlc_text){text->start + length, text->length - length};
    return true;
}

/* name(low,high) or name(low,high,count) */
static bool read_range(axis *self) {
    mlc_text rest = self->values;
    self->is_whole = cut_prefix(&rest, "whole_log(");
    self->is_log = self->is_whole || cut_prefix(&rest, "log(");
    if (!(self->is_log || cut_prefix(&rest, "linear(")) || !rest.length ||
        rest.start[--rest.length] != ')')
        return false;
    int64_t count = 0;
    if (!mlc_parse_number(mlc_text_cut(&rest, ','), &self->low) ||
        !mlc_parse_number(mlc_text_cut(&rest, ','), &self->high) ||
        (rest.length && !(mlc_parse_integer(rest, &count) && count >= 2)))
        return false;
    self->count = (size_t)count;
    return isfinite(self->high - self->low) && (!self->is_log || (self->low > 0 && self->high > 0));
}

/* low..high */
static bool read_run(axis *self) {
    mlc_text rest = self->values;
    int64_t low, high;
    if (!mlc_parse_integer(mlc_text_cut(&rest, '.'), &low) || !cut_prefix(&rest, ".") ||
        !mlc_parse_integer(rest, &high) || low > high || fmax(-(double)low, (double)high) > 1e15)
        return false;
    self->low = (double)low;
    self->high = (double)high;
    self->count = (size_t)(high - low) + 1;
    self->is_whole = true;
    return true;
}

static bool read_list(axis *self) {
    self->separator = memchr(self->values.start, '|', self->values.length) ? '|' : ',';
    for (mlc_text rest = self->values; rest.length; self->count++)
        if (!mlc_text_cut(&rest, self->separator).length)
            return false;
    return true;
}

static bool has_two_dots(mlc_text text) {
    for (size_t i = 1; i < text.length; i++)
        if (text.start[i - 1] == '.' && text.start[i] == '.')
            return true;
    return false;
}

static mlc_status read_axis(axis *self, const mlc_given *given, bool is_drawn, mlc_error *error) {
    *self = (axis){.key = given->key, .values = given->value};
    if (!(memchr(self->values.start, '(', self->values.length) ? read_range(self)
          : has_two_dots(self->values)                         ? read_run(self)
                                                               : read_list(self)))
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "%.*s=%.*s: expected a list such as 1,2,5, whole numbers such as 1..5, or "
                        "linear(low,high,count), log(...) or whole_log(...), with a count of 2 or "
                        "more and positive ends for a log",
                        MLC_SHOW(self->key), MLC_SHOW(self->values));
    if (!self->count && !is_drawn)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "%.*s=%.*s: a range needs a count, as its third number, unless it is for a "
                        "search with the option draws",
                        MLC_SHOW(self->key), MLC_SHOW(self->values));
    return MLC_OK;
}

/* The axes borrow `text`. */
static mlc_status read_grid(grid *self, const char *text, bool is_drawn, mlc_arena *arena,
                            mlc_error *error) {
    mlc_options options;
    MLC_TRY(mlc_options_parse(&options, text, NULL, error));
    if (!options.count)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "the space, or one of its parts, names no option");
    *self = (grid){mlc_take(arena, options.count, sizeof(axis)), options.count, 1};
    if (!self->axes)
        return MLC_OUT_OF_MEMORY(error, "the search space");
    for (size_t i = 0; i < options.count; i++) {
        MLC_TRY(read_axis(&self->axes[i], &options.given[i], is_drawn, error));
        self->size = mlc_product(self->size, self->axes[i].count ? self->axes[i].count : SIZE_MAX);
    }
    return MLC_OK;
}

/* The number at `share` of the way through a range. Ten digits hide the logarithms' rounding. */
static mlc_text number_at(const axis *self, double share, char room[NUMBER_SIZE]) {
    double value = self->is_log ? exp((1 - share) * log(self->low) + share * log(self->high))
                                : (1 - share) * self->low + share * self->high;
    mlc_format(room, NUMBER_SIZE, self->is_whole ? "%.17g" : "%.10g",
               self->is_whole ? round(value) : value);
    return mlc_text_of(room);
}

static mlc_text value_at(const axis *self, size_t place, char room[NUMBER_SIZE]) {
    if (!self->separator)
        return number_at(self, place ? (double)place / (double)(self->count - 1) : 0, room);
    mlc_text rest = self->values;
    while (place--)
        mlc_text_cut(&rest, self->separator);
    return mlc_text_cut(&rest, self->separator);
}

static mlc_text value_drawn(const axis *self, mlc_random *random, char room[NUMBER_SIZE]) {
    const double share = mlc_random_uniform(random);
    return self->count ? value_at(self, (size_t)(share * (double)self->count), room)
                       : number_at(self, share, room);
}

static char *put(char *end, mlc_text text, char after) {
    memcpy(end, text.start, text.length);
    end[text.length] = after;
    return end + text.length + 1;
}

/* Writes combination `index` of a grid, or with `random` any of them. */
static void spell(char *text, const grid *self, size_t index, mlc_random *random) {
    size_t repeats = self->size;
    for (size_t i = 0; i < self->axis_count; i++) {
        const axis *along = &self->axes[i];
        char room[NUMBER_SIZE];
        repeats /= mlc_max(along->count, 1);
        const mlc_text value = random ? value_drawn(along, random, room)
                                      : value_at(along, index / repeats % along->count, room);
        text = put(put(text, along->key, '='), value, i + 1 < self->axis_count ? ' ' : '\0');
    }
}

/* The candidates so far, with a hash table that finds repeats. */
typedef struct {
    mlc_candidates *candidates;
    const char **slots;
    size_t capacity;
    mlc_arena *arena;
} listing;

static mlc_status enlist(const listing *self, const char *text, mlc_error *error) {
    mlc_random hash = {0};
    for (const char *letter = text; *letter; letter++)
        hash = mlc_random_branch(hash, (unsigned char)*letter);
    size_t at = (size_t)(hash.state % self->capacity);
    for (; self->slots[at]; at = (at + 1) % self->capacity)
        if (strcmp(self->slots[at], text) == 0)
            return MLC_OK;
    self->slots[at] = mlc_take_copy(self->arena, text, strlen(text) + 1, 1);
    if (!self->slots[at])
        return MLC_OUT_OF_MEMORY(error, "the candidates");
    self->candidates->options[self->candidates->count++] = self->slots[at];
    return MLC_OK;
}

static mlc_status list(mlc_candidates *candidates, const char *space, int64_t draws,
                       mlc_random random, mlc_arena *arena, mlc_arena *scratch, mlc_error *error) {
    const size_t length = strlen(space);
    size_t grid_count = 1, size = 0;
    for (size_t i = 0; i < length; i++)
        grid_count += space[i] == ';';
    char *part = mlc_take_copy(scratch, space, length + 1, 1);
    char *text = mlc_take(scratch, length + (size_t)MLC_MAX_OPTIONS * NUMBER_SIZE, 1);
    grid *grids = mlc_take(scratch, grid_count, sizeof *grids);
    if (scratch->failed)
        return MLC_OUT_OF_MEMORY(error, "the search space");
    for (size_t g = 0; g < grid_count; g++, part += strlen(part) + 1) {
        part[strcspn(part, ";")] = '\0';
        MLC_TRY(read_grid(&grids[g], part, draws != MLC_WORD, scratch, error));
        size += mlc_min(grids[g].size, MLC_MAX_CANDIDATES + 1);
    }
    const size_t wanted = draws == MLC_WORD ? size : mlc_min(size, (size_t)draws);
    if (wanted > MLC_MAX_CANDIDATES)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "the space has more than the limit of %d candidates; a search can try some "
                        "of them with the option draws",
                        MLC_MAX_CANDIDATES);

    *candidates = (mlc_candidates){mlc_take(arena, wanted, sizeof(char *)), 0};
    const listing self = {candidates, mlc_take(scratch, 2 * wanted + 1, sizeof(char *)),
                          2 * wanted + 1, arena};
    if (!candidates->options || !self.slots)
        return MLC_OUT_OF_MEMORY(error, "the candidates");
    for (size_t g = 0; wanted == size && g < grid_count; g++)
        for (size_t index = 0; index < grids[g].size; index++) {
            spell(text, &grids[g], index, NULL);
            MLC_TRY(enlist(&self, text, error));
        }
    for (size_t k = 0; wanted < size && candidates->count < wanted && k < TRIES * wanted; k++) {
        spell(text, &grids[(size_t)(mlc_random_uniform(&random) * (double)grid_count)], 0, &random);
        MLC_TRY(enlist(&self, text, error));
    }
    return MLC_OK;
}

mlc_status mlc_space_list(mlc_candidates *candidates, const char *space, int64_t draws,
                          mlc_random random, mlc_arena *arena, mlc_error *error) {
    mlc_arena scratch = {0};
    const mlc_status status = list(candidates, space, draws, random, arena, &scratch, error);
    mlc_arena_free(&scratch);
    return status;
}
