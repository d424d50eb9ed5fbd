/* `mlcore-bench descent` and `optimizers`: one experiment, with different methods by default. */
#include "commands.h"
#include "output.h"
#include "results.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name, *batch_sizes, *optimizers;
    bool draws_paths;
} comparison;

static struct {
    char *problem, *rows, *columns, *layers, *data, *seed;
    char *batch, *optimizer, *rate, *start, *options;
    char *seconds, *epochs, *seeds, *target, *threads, *output;
} given;

static const struct poptOption option_table[] = {
    OPTION("problem", &given.problem, "LIST", "of linear,logistic,network (all)"),
    OPTION("rows", &given.rows, "N", "training rows (10000)"),
    OPTION("columns", &given.columns, "N", "columns (20)"),
    OPTION("layers", &given.layers, "WIDTHS", "the network (20-64-32-4)"),
    OPTION("data", &given.data, "DIR", "give the network Fashion-MNIST from here"),
    OPTION("data-seed", &given.seed, "N", "the seed of the synthetic rows (0)"),
    OPTION("batch", &given.batch, "LIST", "batch sizes, such as all,200,10,1"),
    OPTION("optimizer", &given.optimizer, "LIST", "update rules, such as sgd,adam"),
    OPTION("rate", &given.rate, "RATE", "one learning rate for all, untuned"),
    OPTION("start", &given.start, "B,W", "start at intercept B, with every weight W"),
    OPTION("options", &given.options, "TEXT", "more options for the models, as key=value ..."),
    OPTION("seconds", &given.seconds, "S", "the time budget of one run"),
    OPTION("epochs", &given.epochs, "N", "give all the same epochs, not the same time"),
    OPTION("seeds", &given.seeds, "N", "runs of each method (5)"),
    OPTION("target", &given.target, "LOSS", "the common loss to reach"),
    OPTION("threads", &given.threads, "N", "threads (all cores)"),
    OPTION("output", &given.output, "DIR", "write JSON, CSV and SVG here"),
    POPT_AUTOHELP POPT_TABLEEND};

/* A method is named for whatever sets it apart from the others. */
static void name_method(method *how, bool by_optimizer, bool by_batch) {
    if (by_optimizer)
        append(how->name, sizeof how->name, "%s%s", how->optimizer, by_batch ? " " : "");
    if (by_batch && how->batch_size > 1)
        append(how->name, sizeof how->name, "mini-batch %lld", (long long)how->batch_size);
    else if (by_batch)
        append(how->name, sizeof how->name, how->batch_size == ALL_ROWS ? "batch" : "stochastic");
}

/* Every optimizer at every batch size. */
static void choose_methods(design *plan, const comparison *command) {
    const word_list sizes = parse_list("--batch", given.batch, ',', command->batch_sizes);
    const word_list rules = parse_list("--optimizer", given.optimizer, ',', command->optimizers);
    const bool by_optimizer = rules.count > 1 || !command->draws_paths;
    const bool by_batch = sizes.count > 1 || command->draws_paths;
    for (size_t i = 0; i < rules.count * sizes.count; i++) {
        method how = {.batch_size = ALL_ROWS};
        append(how.optimizer, sizeof how.optimizer, "%s", rules.word[i / sizes.count]);
        const char *size = sizes.word[i % sizes.count];
        if (!method_has_rate(&how) && (command->draws_paths || given.start || sizes.count > 1))
            die("lbfgs takes all the rows and its own start; compare it in mlcore-bench "
                "optimizers, with one --batch and no --start");
        if (method_has_rate(&how) && strcmp(size, "all") != 0)
            how.batch_size = parse_integer("--batch", size, 1, MAX_SIZE, 0);
        name_method(&how, by_optimizer, by_batch);
        if (plan->method_count == MAX_METHODS)
            die("--optimizer and --batch make more than %d methods", MAX_METHODS);
        plan->methods[plan->method_count++] = how;
    }
}

static start_point parse_start(const char *text) {
    const word_list words = parse_list("--start", text, ',', NULL);
    if (words.count != 2)
        die("--start %s: expected an intercept and a weight, such as -3,2", text);
    return (start_point){parse_number("--start", words.word[0], -1e6, 1e6, 0),
                         parse_number("--start", words.word[1], -1e6, 1e6, 0)};
}

/* `start` is where the design keeps a chosen start. */
static design choose_design(const comparison *command, start_point *start) {
    if (given.seconds && given.epochs)
        die("give --seconds or --epochs, not both");
    if (given.options && (strstr(given.options, "l1=") || strstr(given.options, "l2=")))
        die("--options: methods are compared on the loss alone, so l1 and l2 do not apply");
    design plan = {
        .seed_count = (size_t)parse_integer("--seeds", given.seeds, 1, MAX_SEEDS, 5),
        .seconds = parse_number("--seconds", given.seconds, 1e-6, 1e6, 0),
        .epochs = parse_integer("--epochs", given.epochs, 1, MAX_SIZE, 0),
        .rate = parse_number("--rate", given.rate, 1e-30, 1e30, 0),
        .common_loss = parse_number("--target", given.target, 1e-30, 1e30, 0),
        .options = given.options,
        .threads = parse_threads(given.threads),
    };
    if (given.start) {
        *start = parse_start(given.start);
        plan.start = start;
    }
    choose_methods(&plan, command);
    return plan;
}

static word_list choose_problems(void) {
    const word_list kinds = parse_list("--problem", given.problem, ',',
                                       given.start ? "linear,logistic" : "linear,logistic,network");
    bool has_network = false;
    for (size_t i = 0; i < kinds.count; i++) {
        problem_check(kinds.word[i]);
        has_network |= strcmp(kinds.word[i], "network") == 0;
    }
    if (has_network && given.start)
        die("--start is for linear and logistic; a network starts where its seed says");
    if (!has_network && (given.layers || given.data))
        die("--layers and --data have no effect without the network problem");
    if (given.layers)
        parse_layers(given.layers); /* now, not after the other problems have run */
    return kinds;
}

static void compare(int argc, const char **argv, const comparison *command) {
    parse_arguments(argc, argv, option_table, NULL);
    start_point start;
    const design plan = choose_design(command, &start);
    const word_list kinds = choose_problems();
    const problem_choices choices = {
        .rows = parse_integer("--rows", given.rows, 2, MAX_SIZE, 0),
        .columns = parse_integer("--columns", given.columns, 1, MAX_SIZE, 0),
        .layers = given.layers,
        .fashion_folder = given.data,
        .seed = (uint64_t)parse_integer("--data-seed", given.seed, 0, MAX_SIZE, 0),
    };
    output_prepare(given.output);

    json_t *document = output_heading(plan.threads);
    json_object_set_new(document, "seeds", json_integer((json_int_t)plan.seed_count));
    results all = results_new(document);
    for (size_t i = 0; i < kinds.count; i++) {
        problem task = problem_new(kinds.word[i], &choices);
        report_bar bar = report_bar_start(stderr);
        experiment done = experiment_run(&plan, &task, &bar);
        results_add(&all, &done);
        curves_draw(&done, given.output, command->name);
        experiment_free(&done);
        problem_free(&task);
    }
    if (command->draws_paths && given.output)
        json_object_set_new(document, "paths",
                            paths_run(&plan, choices.seed, given.output, command->name));
    output_json(given.output, command->name, document);
    results_write_csv(&all, given.output, command->name);
    json_decref(document);
    if (given.output)
        printf("\nThe results are in %s\n", given.output);
}

void command_descent(int argc, const char **argv) {
    compare(argc, argv, &(comparison){"descent", "all,200,10,1", "sgd", true});
}

void command_optimizers(int argc, const char **argv) {
    compare(argc, argv,
            &(comparison){"optimizers", "32", "sgd,momentum,nesterov,adagrad,rmsprop,adam,adamw",
                          false});
}
