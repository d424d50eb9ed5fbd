/* Windows over a time series, as overlapping views of it. */
#include "data/windows.h"

#include "data/dataset.h"

#include <mlcore/windows.h>

typedef struct {
    int64_t length, horizon, target, span;
} settings;

static const mlc_option table[] = {
    MLC_INTEGER(settings, length, "1", "[1, 1e9]", "The steps in a window."),
    MLC_INTEGER(settings, horizon, "1", "[1, 1e9] none",
                "How many steps after a window's last its target is. With none there are no "
                "targets, and the windows reach the end of the series."),
    MLC_INTEGER(settings, target, "all", "[0, inf) all", "The feature to predict."),
    MLC_INTEGER(settings, span, "1", "[1, 1e9]", "The consecutive steps to predict."),
    {0},
};

const mlc_component mlc_windows_table = {"windows", "For mlc_dataset_new_windows.", table};

static mlc_status read_settings(settings *chosen, const char *text, int64_t features,
                                mlc_error *error) {
    mlc_options options;
    MLC_TRY(mlc_options_parse(&options, text, NULL, error));
    MLC_TRY(mlc_options_read(&options, table, chosen, error));
    MLC_TRY(mlc_options_finish(&options, error));
    if (chosen->horizon == MLC_WORD && (chosen->target != MLC_WORD || chosen->span > 1))
        return MLC_FAIL(error, MLC_ERROR_OPTION, "option %s has no effect with horizon=none",
                        chosen->span > 1 ? "span" : "target");
    if (chosen->target >= features)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "target=%lld, but the series has %lld features, which count from 0",
                        (long long)chosen->target, (long long)features);
    return MLC_OK;
}

/* The steps that a window and its target cover. */
static int64_t reach_of(const settings *chosen) {
    return chosen->length + (chosen->horizon == MLC_WORD ? 0 : chosen->horizon + chosen->span - 1);
}

static mlc_status too_short(const char *what, int64_t steps, int64_t reach, mlc_error *error) {
    return MLC_FAIL(error, MLC_ERROR_DATA,
                    "%s has %lld steps, but a window and any target of it take %lld", what,
                    (long long)steps, (long long)reach);
}

static mlc_status view_all(mlc_dataset **dataset, const mlc_array *series, const settings *chosen,
                           mlc_error *error) {
    const int64_t steps = series->shape[0], reach = reach_of(chosen), step = series->strides[0];
    if (steps < reach)
        return too_short("the series", steps, reach, error);
    const mlc_array x = {series->data,
                         series->type,
                         3,
                         {steps - reach + 1, chosen->length, series->shape[1]},
                         {step, step, series->strides[1]}};
    if (chosen->horizon == MLC_WORD)
        return mlc_dataset_new(dataset, &x, NULL, error);
    const bool takes_all = chosen->target == MLC_WORD;
    mlc_array y = x;
    y.data = mlc_array_address(series, (size_t)(reach - chosen->span),
                               takes_all ? 0 : (size_t)chosen->target);
    y.shape[1] = chosen->span;
    y.shape[2] = takes_all ? series->shape[1] : 1;
    return mlc_dataset_new(dataset, &x, &y, error);
}

/* Lists the windows that lie within a segment. `kept` has room for all. */
static mlc_status keep_whole(mlc_dataset *kept, const mlc_array *segments, int64_t reach,
                             mlc_error *error) {
    int64_t previous = 0, run = 0, longest = 0;
    kept->count = 0;
    for (size_t step = 0; step < (size_t)segments->shape[0]; step++) {
        int64_t segment;
        if (!mlc_array_get_label(segments, step, &segment))
            return MLC_FAIL(error, MLC_ERROR_DATA, "segments[%zu] is %g; expected a whole number",
                            step, mlc_array_get(segments, step, 0));
        run = segment == previous ? run + 1 : 1;
        longest = run > longest ? run : longest;
        previous = segment;
        if (run >= reach)
            kept->index[kept->count++] = step + 1 - (size_t)reach;
    }
    return kept->count ? MLC_OK : too_short("the longest segment", longest, reach, error);
}

static mlc_status avoid_gaps(mlc_dataset **dataset, const mlc_dataset *all,
                             const mlc_array *segments, int64_t reach, mlc_error *error) {
    mlc_dataset *kept;
    MLC_TRY(mlc_dataset_begin_subset(&kept, all, all->count, error));
    const mlc_status status = keep_whole(kept, segments, reach, error);
    if (status)
        mlc_dataset_free(kept);
    else
        *dataset = kept;
    return status;
}

mlc_status mlc_dataset_new_windows(mlc_dataset **dataset, const mlc_array *series,
                                   const mlc_array *segments, const char *options,
                                   mlc_error *error) {
    MLC_REQUIRE(dataset, error);
    *dataset = NULL;
    MLC_TRY(mlc_array_check(series, "series", error));
    if (series->rank > 2)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "series has %d axes; expected [steps, features] or [steps]",
                        (int)series->rank);
    const mlc_array steps = mlc_array_as_rows(series);
    settings chosen;
    MLC_TRY(read_settings(&chosen, options, steps.shape[1], error));
    if (!segments)
        return view_all(dataset, &steps, &chosen, error);

    mlc_array marks;
    mlc_dataset *all;
    MLC_TRY(mlc_array_expect(&marks, segments, "segments", (size_t)steps.shape[0], 1, error));
    MLC_TRY(view_all(&all, &steps, &chosen, error));
    const mlc_status status = avoid_gaps(dataset, all, &marks, reach_of(&chosen), error);
    mlc_dataset_free(all);
    return status;
}
