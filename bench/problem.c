/* The problems on which methods are compared. */
#include "problem.h"

#include "support.h"

#include <stdbool.h>
#include <string.h>

enum { DEFAULT_ROWS = 10000, DEFAULT_COLUMNS = 20, TEST_ROWS = 10000, LINE_ROWS = 100 };

/* Between neighbouring columns. It stretches the bowl of the loss as real data does; in a round one
 * batch descent would be done in a single step. */
static const double correlation = 0.7;

static const problem problems[] = {
    {.kind = "linear",
     .options = "",
     .title = "Linear regression",
     .loss_name = "half mean squared error",
     .seconds = 0.02,
     .exact_name = "normal equation",
     .exact_options = "optimizer=normal_equation"},
    {.kind = "logistic",
     .options = "l2=0",
     .title = "Logistic regression",
     .loss_name = "cross-entropy",
     .seconds = 0.03,
     .exact_name = "L-BFGS",
     .exact_options = "optimizer=lbfgs tolerance=1e-9"},
    {.kind = "network",
     .options = "loss=cross_entropy",
     .title = "Neural network",
     .loss_name = "cross-entropy",
     .seconds = 0.12},
};

static problem problem_named(const char *kind) {
    for (size_t i = 0; i < LENGTH(problems); i++)
        if (strcmp(problems[i].kind, kind) == 0)
            return problems[i];
    die("--problem %s: expected linear, logistic or network", kind);
}

void problem_check(const char *kind) {
    problem_named(kind);
}

static void shape_network(problem *task, const problem_choices *choices) {
    const char *standard = choices->fashion_folder ? "784-128-10" : "20-64-32-4";
    task->layers = parse_layers(choices->layers ? choices->layers : standard);
    if (choices->fashion_folder) {
        if (task->layers.width[0] != FASHION_PIXELS || classes_of(&task->layers) != FASHION_CLASSES)
            die("--layers %s: Fashion-MNIST needs a network from 784 to 10", choices->layers);
        task->seconds = 0.5;
    } else if (choices->columns && !choices->layers) {
        task->layers.width[0] = choices->columns;
    }
}

static samples draw(const problem *task, const problem_choices *choices, sampling plan) {
    if (strcmp(task->kind, "linear") == 0)
        return samples_linear(plan, correlation);
    if (strcmp(task->kind, "logistic") == 0)
        return samples_logistic(plan, correlation);
    plan.columns = task->layers.width[0];
    return choices->fashion_folder ? samples_fashion(plan, choices->fashion_folder)
                                   : samples_clusters(plan, classes_of(&task->layers));
}

static void describe(problem *task, const char *source) {
    char *text = task->description;
    const size_t size = sizeof task->description;
    append(text, size, "%lld %s rows, ", (long long)task->train.x.shape[0], source);
    if (!task->layers.count)
        append(text, size, "%lld columns", (long long)task->train.x.shape[1]);
    for (size_t i = 0; i < task->layers.count; i++)
        append(text, size, "%s%lld", i ? "-" : "layers ", (long long)task->layers.width[i]);
}

problem problem_new(const char *kind, const problem_choices *choices) {
    problem task = problem_named(kind);
    const bool is_network = strcmp(kind, "network") == 0;
    if (is_network)
        shape_network(&task, choices);
    const int64_t rows = choices->rows ? choices->rows : DEFAULT_ROWS;
    const int64_t columns = choices->columns ? choices->columns : DEFAULT_COLUMNS;
    task.train = draw(&task, choices, (sampling){rows, columns, choices->seed, TRAINING_PART});
    task.test = draw(&task, choices, (sampling){TEST_ROWS, columns, choices->seed, TEST_PART});
    describe(&task, is_network && choices->fashion_folder ? "Fashion-MNIST" : "synthetic");
    return task;
}

problem problem_of_line(uint64_t seed) {
    problem task = problem_named("linear");
    task.train = samples_line((sampling){LINE_ROWS, 1, seed, TRAINING_PART});
    return task;
}

void problem_free(problem *task) {
    samples_free(&task->train);
    samples_free(&task->test);
}
