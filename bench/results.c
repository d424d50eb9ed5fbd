/* Sums experiments up, as rows for the table, the JSON and the CSV. */
#include "results.h"

#include "output.h"
#include "report/table.h"

#include <math.h>
#include <stdlib.h>

static json_t *new_array_in(json_t *document, const char *key) {
    json_t *array = json_array();
    json_object_set_new(document, key, array);
    return array;
}

results results_new(json_t *document) {
    results all;
    all.problems = new_array_in(document, "problems");
    all.methods = new_array_in(document, "methods");
    all.points = new_array_in(document, "points");
    return all;
}

static double updates_to_reach(const curve *points, double loss) {
    for (size_t i = 0; i < points->count && !points->diverged; i++)
        if (points->loss[i] <= loss)
            return points->updates[i];
    return INFINITY;
}

static json_t *method_row(const experiment *done, const outcome *result) {
    const size_t seeds = done->plan->seed_count;
    double losses[MAX_SEEDS], scores[MAX_SEEDS], updates[MAX_SEEDS], lengths[MAX_SEEDS];
    for (size_t i = 0; i < seeds; i++) {
        const curve *points = &result->curves[i];
        losses[i] = points->diverged ? INFINITY : points->loss[points->count - 1];
        scores[i] = points->diverged ? -INFINITY : points->test_score;
        updates[i] = updates_to_reach(points, done->common_loss);
        lengths[i] = points->updates[points->count - 1];
    }
    const spread loss = spread_of(losses, seeds), reach = spread_of(updates, seeds);
    const method *how = result->run.how;
    const int64_t rows = done->task->train.x.shape[0];
    /* clang-format off */
    return json_pack("{ss ss ss sI so so so so so so so so so so so so sI}",
        "problem", done->task->kind,
        "method", how->name,
        "optimizer", how->optimizer,
        "batch_size", (json_int_t)(how->batch_size == ALL_ROWS ? rows : how->batch_size),
        "learning_rate", report_number(method_has_rate(how) ? result->run.rate : NAN),
        "epochs", report_number(outcome_convert(result, spread_of(lengths, seeds).median, IN_EPOCHS)),
        "loss", report_number(loss.median),
        "loss_low", report_number(loss.low),
        "loss_high", report_number(loss.high),
        "test_score", report_number(spread_of(scores, seeds).median),
        "rows_per_second", report_number((double)rows / result->seconds_per_epoch.median),
        "epochs_to_common", report_number(outcome_convert(result, reach.median, IN_EPOCHS)),
        "updates_to_common", report_number(reach.median),
        "seconds_to_common", report_number(outcome_convert(result, reach.median, IN_SECONDS)),
        "seconds_to_common_low", report_number(outcome_convert(result, reach.low, IN_SECONDS)),
        "seconds_to_common_high", report_number(outcome_convert(result, reach.high, IN_SECONDS)),
        "diverged_seeds", (json_int_t)result->diverged_count);
    /* clang-format on */
}

static json_t *exact_row(const experiment *done) {
    /* clang-format off */
    return json_pack("{ss ss so so so}",
        "problem", done->task->kind,
        "method", done->task->exact_name,
        "loss", report_number(done->exact.loss),
        "test_score", report_number(done->exact.test_score),
        "seconds_to_common", report_number(done->exact.seconds));
    /* clang-format on */
}

static json_t *problem_row(const experiment *done) {
    const problem *task = done->task;
    /* clang-format off */
    return json_pack("{ss ss ss ss so so so}",
        "problem", task->kind,
        "description", task->description,
        "loss_name", task->loss_name,
        "score_name", score_name(&task->test),
        "seconds_per_run", report_number(done->plan->epochs ? NAN : done->seconds),
        "minimum_loss", report_number(task->exact_name ? done->exact.loss : NAN),
        "common_loss", report_number(done->common_loss));
    /* clang-format on */
}

static void add_points(json_t *rows, const experiment *done, const outcome *result) {
    for (size_t seed = 0; seed < done->plan->seed_count; seed++) {
        const curve *points = &result->curves[seed];
        for (size_t i = 0; i < points->count; i++) {
            const double updates = points->updates[i];
            /* clang-format off */
            json_array_append_new(rows, json_pack("{ss ss sI sI so so so}",
                "problem", done->task->kind,
                "method", result->run.how->name,
                "seed", (json_int_t)seed + 1,
                "updates", (json_int_t)updates,
                "epochs", report_number(outcome_convert(result, updates, IN_EPOCHS)),
                "seconds", report_number(outcome_convert(result, updates, IN_SECONDS)),
                "loss", report_number(points->loss[i])));
            /* clang-format on */
        }
    }
}

static void print_table(const experiment *done, const json_t *rows) {
    const problem *task = done->task;
    const report_column columns[] = {
        {"method", "method", REPORT_TEXT},
        {"learning_rate", "rate", REPORT_ROUGH},
        {"epochs", "epochs", REPORT_ROUGH},
        {"rows_per_second", "rows/s", REPORT_COUNT},
        {"loss", "loss", REPORT_NUMBER},
        {"test_score", score_name(&task->test), REPORT_NUMBER},
        {"epochs_to_common", "epochs*", REPORT_ROUGH},
        {"updates_to_common", "updates*", REPORT_COUNT},
        {"seconds_to_common", "time*", REPORT_SECONDS},
        {0},
    };
    printf("\n%s: %s\n", task->title, task->description);
    report_table(stdout, columns, rows);
    printf("* to reach a training loss of %#.4g (- is never). Medians of %zu seeds; %s on test "
           "rows.\n",
           done->common_loss, done->plan->seed_count, score_name(&task->test));
    for (size_t i = 0; i < done->plan->method_count; i++) {
        const outcome *result = &done->outcomes[i];
        if (result->diverged_count)
            printf("%s diverged on %zu of %zu seeds.\n", result->run.how->name,
                   result->diverged_count, done->plan->seed_count);
    }
}

void results_add(results *all, const experiment *done) {
    json_t *rows = json_array();
    for (size_t i = 0; i < done->plan->method_count; i++) {
        json_array_append_new(rows, method_row(done, &done->outcomes[i]));
        add_points(all->points, done, &done->outcomes[i]);
    }
    if (done->task->exact_name)
        json_array_append_new(rows, exact_row(done));
    print_table(done, rows);
    json_array_extend(all->methods, rows);
    json_array_append_new(all->problems, problem_row(done));
    json_decref(rows);
}

void results_write_csv(const results *all, const char *folder, const char *command) {
    char *curves = text_of("%s-curves", command);
    output_csv(folder, command, all->methods);
    output_csv(folder, curves, all->points);
    free(curves);
}
