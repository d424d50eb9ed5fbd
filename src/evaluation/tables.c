/* The options of model selection. */
#include "evaluation/tables.h"

#include "evaluation/metric.h"

static const mlc_option split[] = {
    MLC_CHOICE(mlc_selection, split, "shuffled", "shuffled consecutive forward",
               "Parts at random; in runs of rows; or in runs, with only earlier rows to train on."),
    MLC_CHOICE(mlc_selection, grouped, "auto", "auto false true",
               "Whether groups stay whole; auto is true if the dataset has groups."),
    {0},
};

static const mlc_option shares[] = {
    MLC_NUMBER(mlc_selection, validation, "auto", "(0, 1) auto",
               "The validation part's share of the rows; auto is 0.2 if it is asked for."),
    MLC_NUMBER(mlc_selection, test, "auto", "(0, 1) auto", "The same for the test part."),
    {0},
};

static const mlc_option folds[] = {
    MLC_INTEGER(mlc_selection, folds, "5", "[2, 10000] all",
                "How many; all holds out each row, or group, alone."),
    {0},
};

static const mlc_option study[] = {
    MLC_TEXT(mlc_selection, metric, "auto",
             "A metric, whose own options may follow; auto is the default of mlc_model_score."),
    MLC_FLAG(mlc_selection, training_scores, "false",
             "Whether to score the training rows too; for the curves the default is true."),
    {0},
};

static const mlc_option keep[] = {
    MLC_FLAG(mlc_selection, keep_models, "false",
             "Whether to keep the folds' models, which out-of-fold predictions need."),
    {0},
};

static const mlc_option draws[] = {
    MLC_INTEGER(mlc_selection, draws, "all", "[1, 10000] all",
                "How many different candidates to draw at random; all tries the whole grid."),
    {0},
};

static const mlc_option sizes[] = {
    MLC_TEXT(mlc_selection, sizes, "linear(0.2,1,5)",
             "A list or range: up to 1, shares of each fold's training rows; above, numbers."),
    {0},
};

static const mlc_option rounds[] = {
    MLC_INTEGER(mlc_selection, rounds, "100", "[2, 1e6]", "How many resamples to fit."),
    {0},
};

static const mlc_option shuffled[] = {
    MLC_CHOICE(mlc_selection, stratify, "auto", "auto false true",
               "Whether each part gets its share of each class; auto is true for class labels."),
    {0},
};

static const mlc_option forward[] = {
    MLC_INTEGER(mlc_selection, gap, "0", "[0, 1e15]",
                "The rows, or groups, that are left out before each later part."),
    {0},
};

static const mlc_option seeded[] = {
    MLC_INTEGER(mlc_selection, seed, "0", "[0, 9.2e18]",
                "Fixes the splits, draws and resamples; a model has a seed of its own."),
    {0},
};

const mlc_component *const mlc_selection_tables[] = {
    &(const mlc_component){"split", "For every split, fold and study.", split},
    &(const mlc_component){"shares", "For mlc_dataset_split.", shares},
    &(const mlc_component){"folds", "For mlc_dataset_fold and every study.", folds},
    &(const mlc_component){"study", "For cross-validation, searches and curves.", study},
    &(const mlc_component){"cross_validate", "For mlc_model_cross_validate.", keep},
    &(const mlc_component){"search", "For mlc_model_search.", draws},
    &(const mlc_component){"learning_curve", "For mlc_model_learning_curve.", sizes},
    &(const mlc_component){"bias_variance", "For mlc_model_bias_variance.", rounds},
    &(const mlc_component){"shuffled", "For split=shuffled.", shuffled},
    &(const mlc_component){"forward", "For split=forward.", forward},
    &(const mlc_component){"seeded", "For whatever is chosen at random.", seeded},
    NULL,
};

static mlc_status read_if(bool applies, mlc_options *options, const mlc_option *table,
                          mlc_selection *selection, mlc_error *error) {
    static const char *const splits[] = {"shuffled", "consecutive", "forward"};
    mlc_options_pass_over(options, table, "split", splits[selection->split]);
    return mlc_options_read(options, applies ? table : NULL, selection, error);
}

static mlc_status read_metric(mlc_selection *selection, mlc_options *options, mlc_error *error) {
    if (mlc_text_is(selection->metric, "auto")) {
        mlc_options_pass_over_list(options, mlc_metrics, "metric", "auto");
        return MLC_OK;
    }
    MLC_TRY(mlc_options_choose(options, "metric", selection->metric, mlc_metrics,
                               &selection->metric_type, &selection->metric_settings, error));
    const mlc_metric_type *type = (const mlc_metric_type *)selection->metric_type;
    return type->check ? type->check(&selection->metric_settings, error) : MLC_OK;
}

mlc_status mlc_selection_read(mlc_selection *selection, const char *text, const char *defaults,
                              unsigned tables, const char *call, mlc_error *error) {
    mlc_options options;
    *selection = (mlc_selection){.stratify = MLC_NEVER, .draws = MLC_WORD};
    MLC_TRY(mlc_options_parse(&options, text, defaults, error));
    mlc_options_pass_over_list(&options, mlc_selection_tables, "call", call);
    for (size_t i = 0; tables >> i; i++)
        if (tables >> i & 1)
            MLC_TRY(mlc_options_read(&options, mlc_selection_tables[i]->options, selection, error));
    if (tables & MLC_SPLIT_TABLE) {
        MLC_TRY(read_if(selection->split == MLC_SHUFFLED, &options, shuffled, selection, error));
        MLC_TRY(read_if(selection->split == MLC_FORWARD, &options, forward, selection, error));
    }
    if (tables & MLC_STUDY_TABLE)
        MLC_TRY(read_metric(selection, &options, error));
    const bool is_random = selection->split == MLC_SHUFFLED || selection->draws != MLC_WORD ||
                           (tables & MLC_SIZES_TABLE && selection->split != MLC_FORWARD);
    MLC_TRY(read_if(is_random, &options, seeded, selection, error));
    return mlc_options_finish(&options, error);
}
