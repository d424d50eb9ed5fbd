/* The report helpers: tables, CSV, the progress bar and plots. */
#include "harness.h"

#include "report/plot.h"
#include "report/progress.h"
#include "report/table.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

static FILE *start_capture(void) {
    FILE *stream = fopen("captured", "w");
    assert_non_null(stream);
    return stream;
}

static const char *end_capture(FILE *stream) {
    fclose(stream);
    return read_text("captured");
}

static void a_table_aligns_and_abbreviates(void **state) {
    (void)state;
    const report_column columns[] = {{"name", "name", REPORT_TEXT},
                                     {"rows", "rows/s", REPORT_COUNT},
                                     {"time", "time", REPORT_SECONDS},
                                     {0}};
    json_t *rows =
        json_pack("[{ss sf sf} {ss si so}]", "name", "first\nrow", "rows", 1234567.0, "time",
                  0.0123, "name", "b", "rows", 45600, "time", report_number(NAN));
    FILE *stream = start_capture();
    report_table(stream, columns, rows);
    assert_string_equal(end_capture(stream), "name       rows/s     time\n"
                                             "first row   1.23M  12.3 ms\n"
                                             "b           45.6k        -\n");
    json_decref(rows);
}

static void csv_keeps_text_as_text(void **state) {
    (void)state;
    json_t *rows = json_pack("[{ss sf s[]} {ss sn}]", "name", "a \"b\",\nc", "value", -0.5, "list",
                             "name", "=1+1", "value");
    FILE *stream = start_capture();
    report_csv(stream, rows);
    assert_string_equal(end_capture(stream), "\"name\",\"value\"\n"
                                             "\"a \"\"b\"\",\nc\",-0.5\n"
                                             "\"'=1+1\",\n");
    json_decref(rows);
}

static const char *show_half_an_epoch_and_a_whole(bool is_terminal) {
    FILE *stream = start_capture();
    report_bar bar = report_bar_start(stream);
    assert_false(bar.is_terminal);
    bar.is_terminal = is_terminal;
    report_bar_callback(&(mlc_progress){1, 2, 50, 100, .loss = 0.75}, &bar);
    report_bar_callback(&(mlc_progress){1, 2, 100, 100, .loss = 0.5}, &bar);
    report_bar_finish(&bar);
    return end_capture(stream);
}

static void a_log_gets_one_plain_line_an_epoch(void **state) {
    (void)state;
    const char *text = show_half_an_epoch_and_a_whole(false);
    assert_contains(text, "[############............]  50%");
    assert_contains(text, "epoch 1/2  loss 0.5000\n");
    assert_string_equal(run(0, "wc -l <captured | tr -d ' '"), "1\n");
}

static void a_terminal_sees_progress_within_an_epoch(void **state) {
    (void)state;
    assert_contains(show_half_an_epoch_and_a_whole(true), "\r[######..................]  25%");
}

static report_plot_status plot_with(const char *path, const char *text) {
    const double values[] = {1, 2};
    const report_series series[] = {{REPORT_LINE, 0, text, 2, values, values, NULL},
                                    {REPORT_MARK, 0, text, 1, values, values, NULL}};
    const report_axis axis = {text, false, 0, 3};
    const report_panel panel = {axis, series, 2};
    return report_plot(path, &(report_figure){text, text, 600, 400, axis, &panel, 1});
}

static void a_plot_keeps_text_as_text(void **state) {
    (void)state;
    if (!has_gnuplot())
        skip();
    const char *path = "|touch ran; 'x'.svg";
    assert_int_equal(plot_with(path, "`touch ran` @x_1 \\n \"; system 'touch ran'\n!touch ran <é>"),
                     REPORT_PLOTTED);
    assert_contains(read_text(path),
                    "`touch ran` @x_1 \\n \"; system 'touch ran' !touch ran &lt;é>");
    assert_int_not_equal(access("ran", F_OK), 0);
}

static void a_plot_that_cannot_be_written_fails(void **state) {
    (void)state;
    assert_int_equal(plot_with("missing/plot.svg", "text"), REPORT_PLOT_FAILED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_aligns_and_abbreviates),
        cmocka_unit_test(csv_keeps_text_as_text),
        cmocka_unit_test(a_log_gets_one_plain_line_an_epoch),
        cmocka_unit_test(a_terminal_sees_progress_within_an_epoch),
        cmocka_unit_test(a_plot_keeps_text_as_text),
        cmocka_unit_test(a_plot_that_cannot_be_written_fails),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
