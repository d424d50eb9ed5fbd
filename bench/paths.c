/* The paths of descent over the contours of a cost with two parameters: that of fitting a line.
 * All methods take the same number of updates at the same rate, so only their noise differs. */
#include "output.h"
#include "report/table.h"
#include "results.h"

#include <math.h>
#include <stdlib.h>

enum { UPDATES = 80, CONTOURS = 14, CONTOUR_POINTS = 73, WIDTH = 640, HEIGHT = 480 };

static const start_point default_start = {-3, 2};
static const double default_rate = 0.1;

/* The cost is its minimum plus ((b + mean w)^2 + (deviation w)^2) / 2, where b and w are the
 * distances of the intercept and the slope from theirs, and mean and deviation are those of x. */
typedef struct {
    double intercept, slope, mean, deviation;
} bowl;

typedef struct {
    const char *name;
    size_t colour, count; /* the colour is the method's in the curves */
    double intercept[UPDATES + 1], slope[UPDATES + 1];
} path;

typedef struct {
    double intercept[CONTOUR_POINTS], slope[CONTOUR_POINTS];
} contour;

static void read_line(const mlc_model *model, double *intercept, double *slope) {
    const mlc_array to_intercept = mlc_vector_f64(intercept, 1),
                    to_slope = mlc_vector_f64(slope, 1);
    MUST(mlc_model_get_tensor(model, "intercept", &to_intercept, &error) ||
         mlc_model_get_tensor(model, "weights", &to_slope, &error));
}

static bool add_step(const mlc_model *model, int64_t updates, void *user) {
    path *steps = user;
    read_line(model, &steps->intercept[steps->count], &steps->slope[steps->count]);
    steps->count++;
    return updates < UPDATES;
}

static bowl bowl_of(const problem *task) {
    bowl cost = {0};
    mlc_model *model = model_new(task->kind, task->exact_options, &task->layers);
    MUST(mlc_model_fit(model, task->train.dataset, NULL, &error));
    read_line(model, &cost.intercept, &cost.slope);
    mlc_model_free(model);

    const double *x = task->train.x.data;
    const int64_t rows = task->train.x.shape[0];
    double mean_square = 0;
    for (int64_t i = 0; i < rows; i++) {
        cost.mean += x[i] / (double)rows;
        mean_square += x[i] * x[i] / (double)rows;
    }
    cost.deviation = sqrt(mean_square - cost.mean * cost.mean);
    return cost;
}

/* The ellipse on which the cost is radius^2 / 2 above its minimum. */
static contour contour_at(const bowl *cost, double radius) {
    contour ring;
    for (int i = 0; i < CONTOUR_POINTS; i++) {
        const double angle = 2 * M_PI * i / (CONTOUR_POINTS - 1);
        const double w = radius * sin(angle) / cost->deviation;
        ring.slope[i] = cost->slope + w;
        ring.intercept[i] = cost->intercept + radius * cos(angle) - cost->mean * w;
    }
    return ring;
}

/* Widens the axis to hold the values, but only to `reach` from the centre: a path may diverge. */
static void include(report_axis *axis, const double *values, size_t count, double centre,
                    double reach) {
    for (size_t i = 0; i < count; i++) {
        axis->low = fmin(axis->low, fmax(values[i], centre - reach));
        axis->high = fmax(axis->high, fmin(values[i], centre + reach));
    }
}

static void set_span(report_axis *axis, double span) {
    const double middle = (axis->low + axis->high) / 2;
    axis->low = middle - span / 2;
    axis->high = middle + span / 2;
}

/* Both axes get about one scale, so that a gradient crosses the contours at a right angle. */
static void frame(report_axis *x, report_axis *y, const bowl *cost, const path *paths,
                  size_t count) {
    const double aspect = 1.6, margin = 1.35;
    const double reach =
        1 + 2 * hypot(paths->intercept[0] - cost->intercept, paths->slope[0] - cost->slope);
    *x = (report_axis){"intercept", false, cost->intercept - 1, cost->intercept + 1};
    *y = (report_axis){"slope", false, cost->slope - 1, cost->slope + 1};
    for (size_t i = 0; i < count; i++) {
        include(x, paths[i].intercept, paths[i].count, cost->intercept, reach);
        include(y, paths[i].slope, paths[i].count, cost->slope, reach);
    }
    const double height = margin * fmax((x->high - x->low) / aspect, y->high - y->low);
    set_span(x, aspect * height);
    set_span(y, height);
}

static void draw(const path *paths, size_t count, double rate, const bowl *cost, const char *folder,
                 const char *name) {
    report_series series[CONTOURS + MAX_METHODS + 2];
    report_panel panel = {.series = series};
    char subtitle[128] = "";
    append(subtitle, sizeof subtitle,
           "Contours of the cost, and %d updates of each method at rate %g.", UPDATES, rate);
    report_figure figure = {"Fitting a straight line", subtitle,        WIDTH, HEIGHT,
                            .panels = &panel,          .panel_count = 1};
    frame(&panel.x, &figure.y, cost, paths, count);

    contour rings[CONTOURS];
    for (size_t i = 0; i < CONTOURS; i++) {
        rings[i] = contour_at(cost, (panel.x.high - panel.x.low) * (double)(i + 1) / CONTOURS);
        series[panel.series_count++] = (report_series){
            REPORT_CONTOUR, 0, NULL, CONTOUR_POINTS, rings[i].intercept, rings[i].slope, NULL};
    }
    /* Backwards, so that the smooth paths of large batches lie on top. */
    for (size_t i = count; i-- > 0;)
        series[panel.series_count++] =
            (report_series){REPORT_TRAIL,       paths[i].colour, paths[i].name, paths[i].count,
                            paths[i].intercept, paths[i].slope,  NULL};
    series[panel.series_count++] =
        (report_series){REPORT_MARK, 0, "start", 1, paths->intercept, paths->slope, NULL};
    series[panel.series_count++] =
        (report_series){REPORT_MARK, 0, "minimum", 1, &cost->intercept, &cost->slope, NULL};
    output_plot(folder, name, &figure);
}

static json_t *list_of(const double *values, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, report_number(values[i]));
    return list;
}

/* Returns how many paths there are. */
static size_t walk(path paths[MAX_METHODS], const design *plan, const problem *task, double rate) {
    size_t count = 0;
    for (size_t i = 0; i < plan->method_count; i++) {
        trial run = design_trial(plan, i, task);
        /* A mini-batch that holds every row would only retrace batch descent. */
        if (count && run.how->batch_size >= task->train.x.shape[0])
            continue;
        run.start = plan->start ? plan->start : &default_start;
        run.options = NULL;
        run.rate = rate;
        run.epochs = UPDATES;
        paths[count] = (path){.name = run.how->name, .colour = i};
        mlc_model_free(trial_watch(&run, add_step, &paths[count++]));
    }
    return count;
}

json_t *paths_run(const design *plan, uint64_t seed, const char *folder, const char *command) {
    problem task = problem_of_line(seed);
    const bowl cost = bowl_of(&task);
    const double rate = plan->rate > 0 ? plan->rate : default_rate;
    path paths[MAX_METHODS] = {0};
    const size_t count = walk(paths, plan, &task, rate);
    char *name = text_of("%s-paths", command);
    draw(paths, count, rate, &cost, folder, name);
    free(name);

    json_t *methods = json_array();
    for (const path *steps = paths; steps < paths + count; steps++)
        json_array_append_new(methods, json_pack("{ss so so}", "method", steps->name, "intercept",
                                                 list_of(steps->intercept, steps->count), "slope",
                                                 list_of(steps->slope, steps->count)));
    const size_t rows = (size_t)task.train.x.shape[0];
    /* clang-format off */
    json_t *result = json_pack("{so so sf sf sf so}",
        "x", list_of(task.train.x.data, rows),
        "y", list_of(task.train.y.data, rows),
        "best_intercept", cost.intercept,
        "best_slope", cost.slope,
        "learning_rate", rate,
        "methods", methods);
    /* clang-format on */
    problem_free(&task);
    return result;
}
