/* `mlcore-bench speed`: everything but the times themselves. */
#include "harness.h"

#include <math.h>
#include <stdio.h>

enum { ROWS = 500 };

static void read_values(const char *path, double values[ROWS]) {
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    assert_int_equal(fread(values, sizeof *values, ROWS, file), ROWS);
    assert_int_equal(fgetc(file), EOF);
    fclose(file);
}

static void least_squares_matches_the_closed_form_on_the_saved_rows(void **state) {
    (void)state;
    run(0, "\"$BENCH\" speed --rows 500 --columns 1 --repeats 1 --output out --save-data");
    double x[ROWS], y[ROWS], x_sum = 0, y_sum = 0, xx = 0, xy = 0, yy = 0;
    read_values("out/least-squares-x.bin", x);
    read_values("out/least-squares-y.bin", y);
    for (int i = 0; i < ROWS; i++) {
        x_sum += x[i], y_sum += y[i];
        xx += x[i] * x[i], xy += x[i] * y[i], yy += y[i] * y[i];
    }
    xx -= x_sum * x_sum / ROWS, xy -= x_sum * y_sum / ROWS, yy -= y_sum * y_sum / ROWS;

    json_t *result = read_json("out/speed.json");
    const json_t *row = row_in(result, "workloads", "name", "least-squares");
    assert_near(number_in(row, "loss"), (yy - xy * xy / xx) / (2 * ROWS), 1e-12);
    assert_near(number_in(row, "score"), xy * xy / (xx * yy), 1e-12);
    json_decref(result);
}

static void a_network_of_any_shape_learns_and_is_counted_right(void **state) {
    (void)state;
    run(0, "\"$BENCH\" speed --layers 13-21-3 --batch 7 --rows 900 --epochs 3 --rate 0.01 "
           "--repeats 2 --output out");
    json_t *result = read_json("out/speed.json");
    const json_t *row = row_in(result, "workloads", "name", "13-21-3");
    const double seconds = number_in(row, "seconds");
    assert_near(number_in(row, "rows_per_second") * seconds, 2700, 1e-6);
    assert_near(number_in(row, "gflops") * 1e9 * seconds, 2700 * (4 * 13 * 21 + 6 * 21 * 3), 1e-3);
    assert_true(number_in(row, "loss") < log(3) / 2);
    assert_true(json_string_length(json_object_get(result, "blas_kernel")) > 0);
    assert_contains(read_text("out/speed.csv"), "\n\"13-21-3\",\"synthetic\",900,13,\"adam\",0.01");
    json_decref(result);
}

static void the_lstm_is_counted_right_and_described_for_peers(void **state) {
    (void)state;
    run(0, "\"$BENCH\" speed lstm --rows 10 --repeats 1 --output out");
    json_t *result = read_json("out/speed.json");
    const json_t *row = row_in(result, "workloads", "name", "lstm");
    assert_near(number_in(row, "gflops") * 1e9 * number_in(row, "seconds"),
                10 * (28 * 512 * (4 * 28 + 6 * 128) + 6 * 128 * 10), 1e-3);
    const json_t *layers = json_array_get(json_object_get(row, "front"), 1);
    assert_string_equal(json_string_value(json_array_get(layers, 0)), "lstm units=128");
    json_decref(result);
}

static void peak_memory_is_each_workloads_own(void **state) {
    (void)state;
    run(0, "\"$BENCH\" speed --layers 2-2000-2000-2 --columns 2 --rows 8 --repeats 1 --output out");
    json_t *result = read_json("out/speed.json");
    const double large =
        number_in(row_in(result, "workloads", "name", "2-2000-2000-2"), "peak_megabytes");
    const double small =
        number_in(row_in(result, "workloads", "name", "least-squares"), "peak_megabytes");
    assert_true(large > 3 * 16); /* 16 MB of weights, and Adam's two moments */
    assert_true(small < large / 2);
    json_decref(result);
}

static void predictions_are_checked_at_each_batch_size(void **state) {
    (void)state;
    run(0,
        "\"$BENCH\" speed --layers 13-21-3 --rows 90 --predict 1,7,all --repeats 1 --output out");
    json_t *result = read_json("out/speed.json");
    const double sizes[] = {1, 7, 90};
    for (size_t i = 0; i < 3; i++) {
        const json_t *row = json_array_get(json_object_get(result, "workloads"), i);
        assert_near(number_in(row, "rows_per_second") * number_in(row, "seconds"), sizes[i], 1e-9);
        assert_true(number_in(row, "error") > 0 && number_in(row, "error") < 1e-6);
    }
    json_decref(result);
}

static void bad_options_get_a_sentence(void **state) {
    (void)state;
    assert_contains(run(1, "\"$BENCH\""), "Usage");
    assert_contains(run(1, "\"$BENCH\" sped"), "unknown command \"sped\"");
    assert_contains(run(1, "\"$BENCH\" speed mlp-huge"), "expected one of: mlp-tiny");
    assert_contains(run(1, "\"$BENCH\" speed --layers 5"), "--layers 5: expected widths");
    assert_contains(run(1, "\"$BENCH\" speed --rows 1e3"), "--rows 1e3: expected a whole number");
    assert_contains(run(1, "\"$BENCH\" speed least-squares --batch 4"), "no effect");
    assert_contains(run(1, "\"$BENCH\" speed --save-data"), "needs --output");
    assert_contains(run(1, "\"$BENCH\" speed least-squares --predict 1"), "times networks");
    assert_contains(run(1, "\"$BENCH\" speed cnn --predict 1"), "times dense networks");
    assert_contains(run(1, "\"$BENCH\" speed mlp-tiny --rows 9 --predict 10"), "from 1 to 9");
    assert_contains(run(1, "\"$BENCH\" speed mlp-fashion --data nowhere"), "nowhere/train-images");
    assert_contains(run(1, "\"$BENCH\" speed mlp-tiny --rows 9 --optimizer adan"), "adan");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(least_squares_matches_the_closed_form_on_the_saved_rows),
        cmocka_unit_test(a_network_of_any_shape_learns_and_is_counted_right),
        cmocka_unit_test(the_lstm_is_counted_right_and_described_for_peers),
        cmocka_unit_test(peak_memory_is_each_workloads_own),
        cmocka_unit_test(predictions_are_checked_at_each_batch_size),
        cmocka_unit_test(bad_options_get_a_sentence),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
