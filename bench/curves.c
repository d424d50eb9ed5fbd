/* Draws an experiment's loss against epochs, updates and seconds. */
#include "output.h"
#include "results.h"

#include <math.h>
#include <stdlib.h>

/* One method's seeds as a median line within a band. The start is left out: logarithmic axes have
 * no place for it. */
typedef struct {
    size_t count;
    double x[UNIT_COUNT][MAX_POINTS];
    double low[MAX_POINTS], median[MAX_POINTS], high[MAX_POINTS];
} summary;

/* Where the minimum is known, the distance to it tells methods apart better than the loss does. */
static double baseline(const experiment *done) {
    return done->task->exact_name ? done->exact.loss : 0;
}

static void summarize(summary *line, const experiment *done, const outcome *result) {
    const size_t seeds = done->plan->seed_count;
    const curve *longest = result->curves;
    for (size_t seed = 1; seed < seeds; seed++)
        if (result->curves[seed].count > longest->count)
            longest = &result->curves[seed];

    line->count = longest->count - 1;
    for (size_t i = 0; i < line->count; i++) {
        double heights[MAX_SEEDS];
        for (size_t seed = 0; seed < seeds; seed++) {
            const curve *points = &result->curves[seed];
            const double loss = points->loss[i + 1 < points->count ? i + 1 : points->count - 1];
            heights[seed] = fmin(fmax(loss - baseline(done), 1e-30), 1e30);
        }
        const spread height = spread_of(heights, seeds);
        line->low[i] = height.low;
        line->median[i] = height.median;
        line->high[i] = height.high;
        for (unit in = 0; in < UNIT_COUNT; in++)
            line->x[in][i] = outcome_convert(result, longest->updates[i + 1], in);
        line->x[IN_SECONDS][i] *= 1e3;
    }
}

static void include(report_axis *axis, const double *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        axis->low = fmin(axis->low, values[i] / 1.2);
        axis->high = fmax(axis->high, values[i] * 1.2);
    }
}

static report_axis height_axis(const experiment *done, const summary *lines, double level) {
    const double first = done->outcomes[0].curves[0].loss[0];
    report_axis axis = {done->task->exact_name ? "training loss above the minimum"
                                               : "training loss",
                        true, INFINITY, 0};
    const double first_height = fmax(first - baseline(done), first / 1e3);
    include(&axis, &first_height, 1);
    include(&axis, &level, level > 0);
    for (size_t i = 0; i < done->plan->method_count; i++)
        include(&axis, lines[i].median, lines[i].count);
    /* A method that converges to the last digit, or diverges, would flatten all the others. */
    axis.low = fmax(axis.low, fmin(level > 0 ? level / 50 : INFINITY, first / 1e3));
    axis.high = fmin(axis.high, first * 1e4);
    return axis;
}

/* `series` has room for two of each method, and one more. */
static report_panel panel_in(unit in, const design *plan, const summary *lines, const double *level,
                             report_series *series) {
    static const char *const names[UNIT_COUNT] = {"epochs", "updates", "milliseconds"};
    report_panel panel = {{names[in], true, INFINITY, 0}, series, 2 * plan->method_count};
    double shortest = INFINITY;
    for (size_t i = 0; i < plan->method_count; i++) {
        const summary *line = &lines[i];
        series[i] =
            (report_series){REPORT_BAND, i, NULL, line->count, line->x[in], line->low, line->high};
        series[plan->method_count + i] = (report_series){
            REPORT_LINE, i, plan->methods[i].name, line->count, line->x[in], line->median, NULL};
        include(&panel.x, line->x[in], line->count);
        if (line->count)
            shortest = fmin(shortest, line->x[in][line->count - 1]);
    }
    if (panel.x.high == 0) /* every run failed at its first update */
        include(&panel.x, (const double[]){1}, 1);
    /* Little happens in the first few rows, and they would take half the width. */
    if (in != IN_UPDATES)
        panel.x.low = fmax(panel.x.low, fmin(panel.x.high / 2e4, shortest / 100));
    if (*level > 0)
        series[panel.series_count++] =
            (report_series){.style = REPORT_LEVEL, .label = "common loss", .y = level};
    return panel;
}

void curves_draw(const experiment *done, const char *folder, const char *command) {
    const design *plan = done->plan;
    summary *lines = allocate(plan->method_count, sizeof *lines);
    for (size_t i = 0; i < plan->method_count; i++)
        summarize(&lines[i], done, &done->outcomes[i]);

    const double level = done->common_loss - baseline(done);
    report_series series[UNIT_COUNT][2 * MAX_METHODS + 1];
    report_panel panels[UNIT_COUNT];
    for (unit in = 0; in < UNIT_COUNT; in++)
        panels[in] = panel_in(in, plan, lines, &level, series[in]);

    char subtitle[sizeof done->task->description + 128] = "";
    append(subtitle, sizeof subtitle, "%s. Median and range of %zu seeds, ",
           done->task->description, plan->seed_count);
    append(subtitle, sizeof subtitle,
           plan->rate > 0 ? "all at rate %g." : "each method at its own best rate.", plan->rate);
    const report_figure figure = {
        done->task->title, subtitle, 880, 380, height_axis(done, lines, level), panels, UNIT_COUNT};
    char *name = text_of("%s-%s", command, done->task->kind);
    output_plot(folder, name, &figure);
    free(name);
    free(lines);
}
