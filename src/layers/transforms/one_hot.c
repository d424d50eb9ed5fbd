/* One-hot coding: replaces each chosen column by an indicator for each of its levels, which are the
 * values that it had in training. The tensor "counts" says how many levels each column has, or 0 if
 * it is not chosen, and "levels" lists them, column after column and in ascending order. */
#include "kernels/vector.h"
#include "layers/transform.h"

enum { COUNTS, LEVELS };
enum { MOST_LEVELS = 10000 };

typedef struct {
    mlc_text columns; /* kept as the step's selection */
    bool drop_first;
} settings;

static const mlc_option options[] = {
    MLC_TEXT(settings, columns, "all", "Which to expand, counted from 0: a list such as 0,3-5."),
    MLC_FLAG(settings, drop_first, "false", "Leaves out the indicator of each lowest level."),
    {0},
};

static size_t dropped(const mlc_transform *step) {
    return ((const settings *)&step->settings)->drop_first;
}

static size_t level_count(const mlc_transform *step, size_t column) {
    return (size_t)step->tensors[COUNTS].values[column];
}

/* How many columns come of this one. */
static size_t span_of(const mlc_transform *step, size_t column) {
    return level_count(step, column) ? level_count(step, column) - dropped(step) : 1;
}

/* ---- Choosing columns ---- */

/* Reads "3" or "3-5". */
static bool read_range(mlc_text text, mlc_range *range) {
    const bool is_pair = memchr(text.start, '-', text.length);
    const mlc_text head = mlc_text_cut(&text, '-');
    int64_t first, last;
    if (!mlc_parse_integer(head, &first) || !mlc_parse_integer(is_pair ? text : head, &last))
        return false;
    *range = (mlc_range){(size_t)first, (size_t)last + 1};
    return first <= last;
}

/* Checks the selection, and against the columns if they are known. Sets marks[j], if there are
 * any, to 1 for each chosen column. */
static mlc_status read_selection(const mlc_transform *step, double *marks, mlc_error *error) {
    mlc_text rest = mlc_text_of(step->selection);
    const bool is_all = mlc_text_is(rest, "all");
    while (rest.length) {
        const mlc_text item = mlc_text_cut(&rest, ',');
        mlc_range range = {0, step->columns};
        if (!is_all && !read_range(item, &range))
            return MLC_FAIL(error, MLC_ERROR_OPTION,
                            "columns=%.80s: expected all, or a list such as 0,3-5",
                            step->selection);
        if (step->columns && range.end > step->columns)
            return MLC_FAIL(error, MLC_ERROR_OPTION,
                            "columns names column %zu, but those that reach it are 0 to %zu",
                            range.end - 1, step->columns - 1);
        for (size_t j = range.begin; marks && j < range.end; j++)
            marks[j] = 1;
    }
    return MLC_OK;
}

static mlc_status configure(mlc_transform *step, mlc_options *given, mlc_error *error) {
    settings *own = (settings *)&step->settings;
    MLC_TRY(mlc_options_read(given, options, own, error));
    if (own->columns.length >= sizeof step->selection)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "columns has more than %d characters; use ranges, or several steps",
                        MLC_SELECTION_SIZE - 1);
    mlc_format(step->selection, sizeof step->selection, "%.*s", (int)own->columns.length,
               own->columns.start);
    own->columns = (mlc_text){0};
    return read_selection(step, NULL, error);
}

static mlc_status plan(mlc_transform *step, mlc_error *error) {
    return read_selection(step, NULL, error);
}

/* ---- Learning the levels ---- */

/* The place of the last of some ascending levels that is not above x, or else 0. Levels are most
 * often consecutive whole numbers, which need no search. */
VEC_INLINE size_t place_of(double x, const double *levels, size_t count) {
    const double guess = x - levels[0];
    if (guess >= 0 && guess < (double)(int)count && levels[(int)guess] == x)
        return (size_t)(int)guess;
    size_t place = 0;
    for (; count > 1; count -= count / 2)
        place += levels[place + count / 2] <= x ? count / 2 : 0;
    return place;
}

/* Ascending. It takes no more once it has too many. */
typedef struct {
    double *levels;
    size_t count, capacity;
    bool is_short_of_memory;
} level_set;

static void insert(level_set *set, size_t place, double x) {
    if (set->count == set->capacity) {
        const size_t capacity = mlc_max(2 * set->capacity, 16);
        double *levels = mlc_reallocate(set->levels, set->count * sizeof x, capacity, sizeof x);
        if (!levels) {
            set->is_short_of_memory = true;
            return;
        }
        set->levels = levels;
        set->capacity = capacity;
    }
    memmove(set->levels + place + 1, set->levels + place, (set->count++ - place) * sizeof x);
    set->levels[place] = x == 0 ? 0 : x;
}

VEC_INLINE void include(level_set *set, double x) {
    if (isnan(x) || set->count > MOST_LEVELS)
        return;
    const size_t place = set->count ? place_of(x, set->levels, set->count) : 0;
    if (!set->count || set->levels[place] != x)
        insert(set, place + (set->count && set->levels[place] < x), x);
}

typedef struct {
    const mlc_transform *step;
    level_set *sets; /* [parts][columns] */
} census;

static void visit(void *context, const mlc_excerpt *excerpt) {
    const census *job = context;
    const mlc_table table = excerpt->table;
    level_set *sets = job->sets + excerpt->part * table.columns;
    for (size_t j = 0; j < table.columns; j++)
        for (size_t i = 0, rows = level_count(job->step, j) ? table.rows : 0; i < rows; i++)
            include(&sets[j], mlc_table_row(table, i)[j]);
}

/* Leaves a column's levels with the first part. One that had no values gets the level 0, as it
 * would from `impute`. */
static mlc_status unite(const census *job, size_t column, size_t parts, mlc_error *error) {
    level_set *all = &job->sets[column];
    for (size_t part = 1; part < parts; part++) {
        const level_set *own = all + part * job->step->columns;
        all->is_short_of_memory |= own->is_short_of_memory;
        for (size_t k = 0; k < own->count; k++)
            include(all, own->levels[k]);
    }
    if (!all->count)
        include(all, 0);
    if (all->is_short_of_memory)
        return MLC_OUT_OF_MEMORY(error, "the levels");
    if (all->count > MOST_LEVELS)
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "column %zu has more than %d levels; choose others with columns=", column,
                        MOST_LEVELS);
    return MLC_OK;
}

static mlc_status keep_levels(mlc_transform *step, const census *job, const mlc_teaching *teaching,
                              mlc_error *error) {
    size_t total = 0, width = 0;
    for (size_t j = 0; j < step->columns; j++) {
        if (level_count(step, j))
            MLC_TRY(unite(job, j, teaching->parts, error));
        step->tensors[COUNTS].values[j] = (double)job->sets[j].count;
        total += level_count(step, j);
        width += span_of(step, j);
    }
    if (!width)
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "every column has a single level, so drop_first leaves nothing");
    if (width > MLC_MAX_FEATURES)
        return MLC_FAIL(error, MLC_ERROR_MEMORY,
                        "too many columns: the levels make %zu, and the limit is %d", width,
                        MLC_MAX_FEATURES);
    double *levels = mlc_take_doubles(teaching->lasting, total);
    if (!levels)
        return MLC_OUT_OF_MEMORY(error, "the levels");
    step->tensors[LEVELS].values = levels;
    step->tensors[LEVELS].length = total;
    step->width = width;
    for (size_t j = 0; j < step->columns; j++)
        for (size_t k = 0; k < job->sets[j].count; k++)
            *levels++ = job->sets[j].levels[k];
    return MLC_OK;
}

static mlc_status learn(mlc_transform *step, const mlc_teaching *teaching, mlc_error *error) {
    const size_t set_count = teaching->parts * step->columns;
    census job = {step, mlc_take(teaching->temporary, set_count, sizeof *job.sets)};
    if (!job.sets)
        return MLC_OUT_OF_MEMORY(error, "the levels");
    MLC_TRY(read_selection(step, step->tensors[COUNTS].values, error));
    mlc_status status = mlc_teaching_pass(teaching, visit, &job, error);
    if (!status)
        status = keep_levels(step, &job, teaching, error);
    for (size_t k = 0; k < set_count; k++)
        mlc_free(job.sets[k].levels);
    return status;
}

static mlc_status restore(mlc_transform *step, mlc_error *error) {
    const double *levels = step->tensors[LEVELS].values;
    size_t left = step->tensors[LEVELS].length;
    bool is_sound = step->is_learnt && step->tensors[COUNTS].length == step->columns;
    for (size_t j = 0; is_sound && j < step->columns; j++) {
        const double count = step->tensors[COUNTS].values[j];
        if (!(count >= 0 && count <= (double)mlc_min(left, MOST_LEVELS) && count == floor(count)))
            return MLC_FAIL(error, MLC_ERROR_FILE, "column %zu cannot have %g levels", j, count);
        for (size_t k = 1; k < level_count(step, j); k++)
            is_sound &= levels[k - 1] < levels[k];
        levels += level_count(step, j);
        left -= level_count(step, j);
        step->width += span_of(step, j);
    }
    if (!is_sound || left || !step->width || step->width > MLC_MAX_FEATURES)
        return MLC_FAIL(error, MLC_ERROR_FILE, "its counts and levels are not those of a fit");
    return MLC_OK;
}

/* ---- Using them ---- */

/* The indicators start as zeros. A value that is not finite goes into all of them. */
VEC_INLINE void encode(double *indicators, double x, const double *levels, size_t count,
                       size_t skipped) {
    const size_t place = place_of(x, levels, count);
    if (levels[place] == x && count > skipped)
        indicators[mlc_max(place, skipped) - skipped] = place >= skipped;
    else if (!isfinite(x))
        for (size_t k = skipped; k < count; k++)
            indicators[k - skipped] = x;
}

static void apply(const mlc_transform *step, mlc_table target, mlc_table source) {
    const double *levels = step->tensors[LEVELS].values;
    const size_t skipped = dropped(step);
    for (size_t i = 0; i < source.rows; i++)
        memset(mlc_table_row(target, i), 0, step->width * sizeof(double));
    for (size_t j = 0, at = 0; j < step->columns; at += span_of(step, j++)) {
        const size_t count = level_count(step, j);
        for (size_t i = 0; i < source.rows; i++) {
            const double x = mlc_table_row(source, i)[j];
            if (count)
                encode(mlc_table_row(target, i) + at, x, levels, count, skipped);
            else
                mlc_table_row(target, i)[at] = x;
        }
        levels += count;
    }
}

static void pull_back(const mlc_transform *step, mlc_table target, mlc_table gradient,
                      mlc_table inputs, mlc_table outputs) {
    (void)outputs;
    for (size_t j = 0, at = 0; j < step->columns; at += span_of(step, j++))
        for (size_t i = 0; i < inputs.rows; i++)
            mlc_table_row(target, i)[j] = level_count(step, j) ? 0 : mlc_table_row(gradient, i)[at];
}

/* Scaling keeps the order of the levels, and so changes no indicator. */
static void carry(const mlc_transform *step, mlc_scaling target, mlc_scaling source) {
    for (size_t j = 0, at = 0; j < step->columns; at += span_of(step, j++))
        if (!level_count(step, j)) {
            target.origin[at] = source.origin[j];
            target.slope[at] = source.slope[j];
        }
}

const mlc_transform_type MLC_VARIANT(mlc_transform_one_hot) = {
    .component = {"one_hot", "Turns a column of levels into a column of 0 and 1 for each level.",
                  options},
    .statistics = {{"counts", .is_derived = true}, {"levels", .is_derived = true}},
    .statistic_count = 2,
    .configure = configure,
    .plan = plan,
    .learn = learn,
    .restore = restore,
    .apply = apply,
    .pull_back = pull_back,
    .carry = carry,
};
