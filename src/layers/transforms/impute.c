/* Imputation: replaces NaN by a value for each column. */
#include "layers/transforms/summary.h"
#include "layers/transforms/typical.h"

enum { MEAN, MEDIAN, MOST_FREQUENT, CONSTANT };

typedef struct {
    int strategy;
    double value;
} settings;

static const mlc_option options[] = {
    MLC_CHOICE(settings, strategy, "mean", "mean median most_frequent constant",
               "What fills a column's gaps."),
    MLC_NUMBER(settings, value, "0", "(-inf, inf)", "The value for strategy=constant."),
    {0},
};

static mlc_status configure(mlc_transform *step, mlc_options *given, mlc_error *error) {
    static const char *const names[] = {"mean", "median", "most_frequent"};
    settings *own = (settings *)&step->settings;
    MLC_TRY(mlc_options_read(given, (const mlc_option[]){options[0], {0}}, own, error));
    if (own->strategy != CONSTANT) {
        mlc_options_pass_over(given, options + 1, "strategy", names[own->strategy]);
        return MLC_OK;
    }
    MLC_TRY(mlc_options_read(given, options + 1, own, error));
    step->preset = own->value;
    step->is_learnt = true;
    return MLC_OK;
}

static mlc_status learn(mlc_transform *step, const mlc_teaching *teaching, mlc_error *error) {
    const int strategy = ((const settings *)&step->settings)->strategy;
    double *fill = step->tensors[0].values;
    if (strategy != MEAN)
        return mlc_find_typical(fill, teaching, step->columns,
                                strategy == MEDIAN ? MLC_MEDIAN : MLC_MODE, error);
    mlc_column_summary summary;
    MLC_TRY(
        MLC_VARIANT(mlc_summarize_columns)(&summary, teaching, step->columns, MLC_TO_MEAN, error));
    memcpy(fill, summary.mean, step->columns * sizeof *fill);
    return MLC_OK;
}

/* target = source, but where `inputs` is NaN that column of `fill`, or 0 without one. */
VEC_INLINE void fill_gaps(mlc_table target, mlc_table source, mlc_table inputs,
                          const double *fill) {
    for (size_t j = 0, n = inputs.columns; j < n; j += LANES) {
        const vec filler = fill ? vec_load(fill + j, n - j) : vec_all(0);
        for (size_t i = 0; i < inputs.rows; i++)
            vec_store(block_at(target.values, i, j), n - j,
                      vec_select(vec_load(block_at(inputs.values, i, j), n - j) <= INFINITY,
                                 vec_load(block_at(source.values, i, j), n - j), filler));
    }
}

static void apply(const mlc_transform *step, mlc_table target, mlc_table source) {
    fill_gaps(target, source, source, step->tensors[0].values);
}

static void pull_back(const mlc_transform *step, mlc_table target, mlc_table gradient,
                      mlc_table inputs, mlc_table outputs) {
    (void)step, (void)outputs;
    fill_gaps(target, gradient, inputs, NULL);
}

const mlc_transform_type MLC_VARIANT(mlc_transform_impute) = {
    .component = {"impute", "Fills in missing values, which are NaN.", options},
    .statistics = {{.name = "fill"}},
    .statistic_count = 1,
    .fills_missing = true,
    .configure = configure,
    .learn = learn,
    .apply = apply,
    .pull_back = pull_back,
};
