/* `mlcore-bench descent` and `optimizers`. Runs are given epochs, so no result depends on time. */
#include "harness.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define DESCENT "\"$BENCH\" descent --rows 400 --columns 4 --epochs 10 "

static json_t *descend(const char *options) {
    char command[256];
    snprintf(command, sizeof command, DESCENT "--output out %s", options);
    run(0, command);
    return read_json("out/descent.json");
}

static double item(const json_t *object, const char *list, size_t index) {
    const json_t *value = json_array_get(json_object_get(object, list), index);
    assert_true(json_is_number(value));
    return json_number_value(value);
}

/* Of half the mean squared error on the paths' rows, by the intercept and by the slope. */
static void gradient_at(const json_t *paths, double intercept, double slope, double gradient[2]) {
    const size_t rows = json_array_size(json_object_get(paths, "x"));
    gradient[0] = gradient[1] = 0;
    for (size_t i = 0; i < rows; i++) {
        const double x = item(paths, "x", i), error = intercept + slope * x - item(paths, "y", i);
        gradient[0] += error / (double)rows;
        gradient[1] += error * x / (double)rows;
    }
}

static void the_batch_path_is_the_textbooks(void **state) {
    (void)state;
    json_t *result = descend("--problem linear --rate 0.05 --start -2,1");
    const json_t *paths = json_object_get(result, "paths");
    const json_t *batch = row_in(paths, "methods", "method", "batch");
    double intercept = -2, slope = 1, gradient[2];
    for (size_t step = 0; step <= 80; step++) {
        assert_near(item(batch, "intercept", step), intercept, 1e-12);
        assert_near(item(batch, "slope", step), slope, 1e-12);
        gradient_at(paths, intercept, slope, gradient);
        intercept -= 0.05 * gradient[0];
        slope -= 0.05 * gradient[1];
    }
    gradient_at(paths, number_in(paths, "best_intercept"), number_in(paths, "best_slope"),
                gradient);
    assert_near(hypot(gradient[0], gradient[1]), 0, 1e-12);
    json_decref(result);
}

static void tuned_methods_approach_the_exact_answer_from_above(void **state) {
    (void)state;
    json_t *result = descend("--problem linear");
    const double minimum =
        number_in(row_in(result, "methods", "method", "normal equation"), "loss");
    assert_near(minimum, 0.5 * 0.5 / 2, 0.03); /* the noise in the targets has deviation 0.5 */
    const json_t *batch = row_in(result, "methods", "method", "batch");
    const json_t *stochastic = row_in(result, "methods", "method", "stochastic");
    assert_true(number_in(batch, "loss_low") > minimum);
    assert_true(number_in(stochastic, "loss_low") > minimum);
    assert_true(number_in(stochastic, "loss_high") < 1.1 * minimum);
    assert_true(number_in(batch, "learning_rate") > 5 * number_in(stochastic, "learning_rate"));
    json_decref(result);
}

static void curves_count_updates_and_agree_with_the_summary(void **state) {
    (void)state;
    json_t *result = descend("--problem logistic --batch 64 --seeds 1 --target 0.6");
    const json_t *points = json_object_get(result, "points");
    const json_t *last = json_array_get(points, json_array_size(points) - 1);
    const json_t *summary = row_in(result, "methods", "method", "mini-batch 64");
    assert_near(number_in(json_array_get(points, 0), "loss"), log(2), 1e-12);
    assert_near(number_in(last, "updates"), 10 * 7, 0); /* 400 rows are 7 batches */
    assert_near(number_in(last, "epochs"), 10, 0);
    assert_near(number_in(last, "loss"), number_in(summary, "loss"), 0);

    size_t first = 0;
    while (number_in(json_array_get(points, first), "loss") > 0.6)
        first++;
    assert_near(number_in(summary, "updates_to_common"),
                number_in(json_array_get(points, first), "updates"), 0);

    assert_contains(read_text("out/descent.csv"), "\n\"logistic\",\"mini-batch 64\",\"sgd\",64,");
    assert_contains(read_text("out/descent-curves.csv"),
                    "\n\"logistic\",\"mini-batch 64\",1,0,0.0,0.0,0.69314718");
    json_decref(result);
}

static void all_rules_share_each_seeds_start(void **state) {
    (void)state;
    run(0, "\"$BENCH\" optimizers --problem network --layers 4-8-2 --rows 200 --seeds 2 --epochs 3 "
           "--output out");
    json_t *result = read_json("out/optimizers.json");
    const json_t *points = json_object_get(result, "points");
    double first_loss[2] = {0};
    size_t starts = 0;
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i);
        if (number_in(point, "updates") > 0)
            continue;
        if (starts < 2)
            first_loss[starts] = number_in(point, "loss");
        assert_near(number_in(point, "loss"), first_loss[starts++ % 2], 0);
    }
    assert_int_equal(starts, 7 * 2);
    assert_true(first_loss[0] != first_loss[1]);
    assert_true(number_in(row_in(result, "methods", "method", "adam"), "loss") < first_loss[0]);
    json_decref(result);
}

static void divergence_is_a_result(void **state) {
    (void)state;
    json_t *result = descend("--problem linear --seeds 2 --rate 3 --start 1,1");
    assert_contains(read_text("printed"), "batch diverged on 2 of 2 seeds");
    const json_t *batch = row_in(result, "methods", "method", "batch");
    assert_near(number_in(batch, "diverged_seeds"), 2, 0);
    assert_true(json_is_null(json_object_get(batch, "loss")));
    assert_true(json_is_null(json_object_get(batch, "seconds_to_common")));
    if (has_gnuplot()) {
        assert_contains(read_text("out/descent-linear.svg"), "</svg>");
        assert_contains(read_text("out/descent-paths.svg"), "</svg>");
    }
    json_decref(result);
    json_decref(descend("--rate 1e30"));
}

static void any_name_serves_for_the_folder(void **state) {
    (void)state;
    run(0, DESCENT "--problem linear --rate 0.01 --output '|`touch ran`/\"$(touch ran)\n%s'");
    json_decref(read_json("|`touch ran`/\"$(touch ran)\n%s/descent.json"));
    assert_int_not_equal(access("ran", F_OK), 0);
}

static void the_numbers_come_out_without_gnuplot(void **state) {
    (void)state;
    const char *printed = run(0, "PATH=nowhere " DESCENT "--problem linear --output bare");
    assert_contains(printed, "gnuplot is not installed");
    assert_contains(printed, "normal equation");
    json_decref(read_json("bare/descent.json"));
    assert_int_not_equal(access("bare/descent-linear.svg", F_OK), 0);
}

static void bad_options_get_a_sentence(void **state) {
    (void)state;
    assert_contains(run(1, DESCENT "--rte 1"), "--rte: unknown option");
    assert_contains(run(1, DESCENT "linear"), "unexpected \"linear\"");
    assert_contains(run(1, DESCENT "--problem cubic"), "expected linear, logistic or network");
    assert_contains(run(1, DESCENT "--rate nan"), "--rate nan: expected a number");
    assert_contains(run(1, DESCENT "--batch all,0"), "--batch 0: expected a whole number");
    assert_contains(run(1, DESCENT "--start 1"), "expected an intercept and a weight");
    assert_contains(run(1, DESCENT "--start 1,1 --problem network"), "--start is for linear");
    assert_contains(run(1, DESCENT "--seconds 1"), "not both");
    assert_contains(run(1, DESCENT "--optimizer adan"), "adan");
    assert_contains(run(1, DESCENT "--options shufle=no"), "shufle");
    assert_contains(run(1, DESCENT "--options l2=5"), "do not apply");
    assert_contains(run(1, DESCENT "--output printed/out"), "cannot make the folder");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_batch_path_is_the_textbooks),
        cmocka_unit_test(tuned_methods_approach_the_exact_answer_from_above),
        cmocka_unit_test(curves_count_updates_and_agree_with_the_summary),
        cmocka_unit_test(all_rules_share_each_seeds_start),
        cmocka_unit_test(divergence_is_a_result),
        cmocka_unit_test(any_name_serves_for_the_folder),
        cmocka_unit_test(the_numbers_come_out_without_gnuplot),
        cmocka_unit_test(bad_options_get_a_sentence),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
