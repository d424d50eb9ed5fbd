/* `mlcore-bench speed`: how fast the library fits named workloads, or any shape, and how fast
 * the fitted networks predict. */
#include "commands.h"
#include "output.h"
#include "prediction.h"
#include "report/progress.h"
#include "report/table.h"
#include "workload.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEBIAN_FASHION "/usr/share/datasets/fashion-mnist"
#define NETWORKS "mlp-tiny mlp-fashion mlp-sgd1 mlp-wide"
#define ALL_WORKLOADS NETWORKS " cnn lstm least-squares"

typedef struct {
    const char *name, *layers, *optimizer;
    int64_t batch_size, epochs, rows, columns;
    const front_layers *front;
} preset;

/* A weight takes 6 operations wherever it is used, or 4 if its input needs no gradient. */
static const front_layers cnn = {
    .rank = 3,
    .shape = {28, 28, 1},
    .layers = {{"conv2d", "filters=32 size=3 padding=same activation=relu"},
               {"max_pool", ""},
               {"conv2d", "filters=64 size=3 padding=same activation=relu"},
               {"max_pool", ""}},
    .operations = 4.0 * 28 * 28 * 9 * 32 + 6.0 * 14 * 14 * 9 * 32 * 64,
    .outputs = INT64_C(7) * 7 * 64,
};

static const front_layers lstm = {
    .rank = 2,
    .shape = {28, 28},
    .layers = {{"lstm", "units=128"}},
    .operations = 28 * (4.0 * 28 + 6.0 * 128) * 4 * 128,
    .outputs = 128,
};

static const preset presets[] = {
    {"mlp-tiny", "32-64-64-2", "adam", 32, 5, 64000, 0, NULL},
    {"mlp-fashion", "784-256-128-10", "adam", 128, 1, 60000, 0, NULL},
    {"mlp-sgd1", "784-128-10", "sgd", 1, 1, 60000, 0, NULL},
    {"mlp-wide", "784-1024-1024-10", "adam", 256, 1, 60000, 0, NULL},
    {"cnn", "784-128-10", "adam", 64, 1, 6400, 0, &cnn},
    {"lstm", "784-10", "adam", 64, 1, 12800, 0, &lstm},
    {"least-squares", NULL, NULL, 0, 1, 1000000, 100, NULL},
};

static struct {
    char *layers, *columns, *rows, *batch, *epochs, *optimizer, *rate, *options;
    char *predict, *threads, *repeats, *data, *output;
    int save_data;
} given;

static const struct poptOption option_table[] = {
    OPTION("layers", &given.layers, "WIDTHS", "time a network such as 107-75-150-33"),
    OPTION("columns", &given.columns, "N", "time least squares with this many columns"),
    OPTION("rows", &given.rows, "N", "training rows"),
    OPTION("batch", &given.batch, "N", "a network's batch size"),
    OPTION("epochs", &given.epochs, "N", "a network's epochs"),
    OPTION("optimizer", &given.optimizer, "NAME", "a network's update rule"),
    OPTION("rate", &given.rate, "RATE", "a network's learning rate (0.001)"),
    OPTION("options", &given.options, "TEXT", "more options for the model, as key=value ..."),
    OPTION("predict", &given.predict, "LIST", "time predictions of so many rows, as in 1,32,all"),
    OPTION("threads", &given.threads, "N", "threads (all cores)"),
    OPTION("repeats", &given.repeats, "N", "timed runs of each workload (5)"),
    OPTION("data", &given.data, "DIR", "Fashion-MNIST, for networks from 784 to 10"),
    OPTION("output", &given.output, "DIR", "write JSON and CSV here"),
    {"save-data", 0, POPT_ARG_NONE, &given.save_data, 0, "write the rows there too", NULL},
    POPT_AUTOHELP POPT_TABLEEND};

static const report_column fit_columns[] = {
    {"name", "workload", REPORT_TEXT},
    {"data", "data", REPORT_TEXT},
    {"seconds", "median", REPORT_SECONDS},
    {"seconds_low", "fastest", REPORT_SECONDS},
    {"seconds_high", "slowest", REPORT_SECONDS},
    {"rows_per_second", "rows/s", REPORT_COUNT},
    {"gflops", "GFLOP/s", REPORT_ROUGH},
    {"peak_megabytes", "peak MB", REPORT_ROUGH},
    {"loss", "loss", REPORT_NUMBER},
    {"score", "score", REPORT_NUMBER},
    {0},
};

static const report_column prediction_columns[] = {
    {"name", "workload", REPORT_TEXT},           {"data", "data", REPORT_TEXT},
    {"contestant", "library", REPORT_TEXT},      {"batch_size", "rows", REPORT_COUNT},
    {"seconds", "median", REPORT_SECONDS},       {"seconds_low", "fastest", REPORT_SECONDS},
    {"seconds_high", "slowest", REPORT_SECONDS}, {"rows_per_second", "rows/s", REPORT_COUNT},
    {"error", "error", REPORT_NUMBER},           {0},
};

static preset preset_named(const char *name) {
    for (size_t i = 0; i < LENGTH(presets); i++)
        if (strcmp(presets[i].name, name) == 0)
            return presets[i];
    die("unknown workload \"%s\"; expected one of: " ALL_WORKLOADS, name);
}

/* The preset, with whatever the options change. */
static workload workload_from(preset base) {
    workload work = {
        .name = base.name,
        .rows = parse_integer("--rows", given.rows, 2, MAX_SIZE, base.rows),
        .epochs = 1,
        .threads = parse_threads(given.threads),
        .options = given.options,
    };
    if (!base.layers) {
        work.columns = parse_integer("--columns", given.columns, 1, MAX_SIZE, base.columns);
        return work;
    }
    work.layers = parse_layers(base.layers);
    work.layers.front = base.front;
    if (base.front && given.predict)
        die("--predict times dense networks; for %s, see bench/peers/run layers", base.name);
    work.columns = work.layers.width[0];
    work.optimizer = given.optimizer ? given.optimizer : base.optimizer;
    work.learning_rate = parse_number("--rate", given.rate, 1e-30, 1e30, 0.001);
    work.batch_size = parse_integer("--batch", given.batch, 1, MAX_SIZE, base.batch_size);
    work.epochs = parse_integer("--epochs", given.epochs, 1, MAX_SIZE, base.epochs);
    return work;
}

static size_t choose_workloads(workload chosen[MAX_WORDS + 2], word_list names) {
    if (!names.count && !given.layers && !given.columns)
        names = parse_list("workloads", given.predict ? NETWORKS : ALL_WORKLOADS, ' ', NULL);
    size_t count = 0, networks = 0;
    for (size_t i = 0; i < names.count; i++)
        chosen[count++] = workload_from(preset_named(names.word[i]));
    if (given.layers)
        chosen[count++] =
            workload_from((preset){given.layers, given.layers, "adam", 32, 1, 60000, 0, NULL});
    for (size_t i = 0; i < count; i++)
        networks += chosen[i].layers.count > 0;
    if (given.columns && networks == count)
        chosen[count++] = workload_from(preset_named("least-squares"));
    if (!networks && (given.batch || given.epochs || given.optimizer || given.rate || given.data))
        die("--batch, --epochs, --optimizer, --rate and --data have no effect on least squares");
    if (given.predict && networks < count)
        die("--predict times networks, not least squares");
    return count;
}

/* Where the workload's images are, or NULL if its rows are to be made. */
static const char *fashion_folder(const workload *work) {
    if (!work->layers.count || work->columns != FASHION_PIXELS ||
        classes_of(&work->layers) != FASHION_CLASSES)
        return NULL;
    if (given.data)
        return given.data;
    return access(DEBIAN_FASHION, R_OK) == 0 ? DEBIAN_FASHION : NULL;
}

static samples samples_for(const workload *work) {
    const sampling plan = {.rows = work->rows, .columns = work->columns};
    if (fashion_folder(work))
        return samples_fashion(plan, fashion_folder(work));
    return work->layers.count ? samples_clusters(plan, classes_of(&work->layers))
                              : samples_linear(plan, 0);
}

static void save_array(const workload *work, const char *part, const mlc_array *array) {
    char *name = text_of("%s-%s", work->name, part);
    output_array(given.output, name, array);
    free(name);
}

/* The shape of a row and the layers before the dense ones, if there are any. */
static json_t *describe_front(const front_layers *front) {
    if (!front)
        return json_array();
    json_t *shape = json_array(), *layers = json_array();
    for (int32_t axis = 0; axis < front->rank; axis++)
        json_array_append_new(shape, json_integer(front->shape[axis]));
    for (size_t i = 0; front->layers[i][0]; i++)
        json_array_append_new(layers,
                              json_sprintf("%s %s", front->layers[i][0], front->layers[i][1]));
    return json_pack("[oo]", shape, layers);
}

static json_t *describe(const workload *work, const measurement *result) {
    json_t *layers = json_array();
    for (size_t i = 0; i < work->layers.count; i++)
        json_array_append_new(layers, json_integer(work->layers.width[i]));
    const double seconds = result->seconds.median;
    /* clang-format off */
    return json_pack("{ss ss sI sI so so ss? so so sI sf sf sf so so sf so so}",
        "name", work->name,
        "data", work->data,
        "rows", (json_int_t)work->rows,
        "columns", (json_int_t)work->columns,
        "layers", layers,
        "front", describe_front(work->layers.front),
        "optimizer", work->optimizer,
        "learning_rate", work->optimizer ? json_real(work->learning_rate) : json_null(),
        "batch_size", work->optimizer ? json_integer(work->batch_size) : json_null(),
        "epochs", (json_int_t)work->epochs,
        "seconds", seconds,
        "seconds_low", result->seconds.low,
        "seconds_high", result->seconds.high,
        "rows_per_second", report_number((double)(work->rows * work->epochs) / seconds),
        "gflops", report_number(workload_operations(work) / seconds / 1e9),
        "peak_megabytes", result->peak_bytes / 1e6,
        "loss", report_number(result->loss),
        "score", report_number(result->score));
    /* clang-format on */
}

static void time_predictions(json_t *results, const workload *work, const samples *rows,
                             size_t repeats) {
    const word_list sizes = parse_list("--predict", given.predict, ',', NULL);
    mlc_model *model = workload_fit(work, rows);
    for (size_t i = 0; i < sizes.count; i++) {
        const char *size = strcmp(sizes.word[i], "all") == 0 ? NULL : sizes.word[i];
        const int64_t batch = parse_integer("--predict", size, 1, work->rows, work->rows);
        prediction_measure(results, work, model, rows, batch, repeats);
    }
    mlc_model_free(model);
}

static void run(json_t *results, workload work, size_t repeats) {
    samples rows = samples_for(&work);
    work.rows = rows.x.shape[0];
    if (work.layers.front)
        samples_reshape(&rows, work.layers.front->rank, work.layers.front->shape);
    work.data = fashion_folder(&work) ? "Fashion-MNIST" : "synthetic";
    if (given.predict) {
        time_predictions(results, &work, &rows, repeats);
    } else {
        const measurement result = workload_measure(&work, &rows, repeats);
        json_array_append_new(results, describe(&work, &result));
    }
    if (given.save_data) {
        save_array(&work, "x", &rows.x);
        save_array(&work, "y", &rows.y);
    }
    samples_free(&rows);
}

void command_speed(int argc, const char **argv) {
    workload chosen[MAX_WORDS + 2];
    const size_t count =
        choose_workloads(chosen, parse_arguments(argc, argv, option_table, "[WORKLOAD...]"));
    const size_t repeats = (size_t)parse_integer("--repeats", given.repeats, 1, MAX_REPEATS, 5);
    if (given.save_data && !given.output)
        die("--save-data needs --output");
    output_prepare(given.output);

    json_t *result = output_heading(parse_threads(given.threads)), *rows = json_array();
    report_bar bar = report_bar_start(stderr);
    for (size_t i = 0; i < count; i++) {
        report_bar_show(&bar, (double)i / (double)count, chosen[i].name);
        run(rows, chosen[i], repeats);
    }
    report_bar_erase(&bar);
    report_table(stdout, given.predict ? prediction_columns : fit_columns, rows);

    json_object_set_new(result, "repeats", json_integer((json_int_t)repeats));
    json_object_set_new(result, "workloads", rows);
    output_json(given.output, "speed", result);
    output_csv(given.output, "speed", rows);
    json_decref(result);
}
