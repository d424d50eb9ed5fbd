/* What the lessons share. */
#include "lesson.h"

#include <stdlib.h>

mlc_error error;

void must(mlc_status status) {
    if (status) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

double uniform(double low, double high) {
    static unsigned short state[3] = {1, 2, 3};
    return low + (high - low) * erand48(state);
}

double normal(double mean, double deviation) {
    const double radius = sqrt(-2 * log(1 - uniform(0, 1)));
    return mean + deviation * radius * cos(uniform(0, 2 * M_PI));
}

mlc_dataset *dataset(const double *x, int64_t rows, int64_t columns, const double *y) {
    const mlc_array inputs = mlc_matrix_f64(x, rows, columns), targets = mlc_vector_f64(y, rows);
    mlc_dataset *made;
    must(mlc_dataset_new(&made, &inputs, y ? &targets : NULL, &error));
    return made;
}

double score(const mlc_model *model, const mlc_dataset *rows, const char *metric) {
    double value;
    must(mlc_model_score(model, rows, metric, &value, &error));
    return value;
}

static report_series series_for(report_style style, size_t capacity) {
    const double *room = calloc(2 * capacity, sizeof *room);
    if (!room)
        exit(EXIT_FAILURE);
    return (report_series){.style = style, .x = room, .y = room + capacity};
}

static void add_point(report_series *series, double x, double y) {
    ((double *)series->x)[series->count] = x;
    ((double *)series->y)[series->count++] = y;
}

report_series dots(const double *x, const double *y, size_t rows, double label, const char *name) {
    report_series series = series_for(REPORT_DOTS, rows);
    series.colour = label > 0;
    series.label = name;
    for (size_t i = 0; i < rows; i++)
        if (y[i] == label)
            add_point(&series, x[2 * i], x[2 * i + 1]);
    return series;
}

enum { SIDE = 60, POINTS = SIDE * SIDE };

/* Marching squares: in each cell of a grid, join the places where its edges cross the level. */
report_series boundary(const mlc_model *model, double level, report_axis across, report_axis up) {
    static double grid[POINTS][2], scores[POINTS];
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++) {
            grid[row * SIDE + column][0] =
                across.low + (across.high - across.low) * column / (SIDE - 1);
            grid[row * SIDE + column][1] = up.low + (up.high - up.low) * row / (SIDE - 1);
        }
    mlc_dataset *places = dataset(*grid, POINTS, 2, NULL);
    const mlc_array output = mlc_vector_f64(scores, POINTS);
    must(mlc_model_predict_scores(model, places, &output, &error));
    mlc_dataset_free(places);

    report_series line = series_for(REPORT_LINE, 6 * POINTS);
    line.colour = 2;
    for (int cell = 0; cell < POINTS - SIDE; cell++) {
        const int corners[] = {cell, cell + 1, cell + SIDE + 1, cell + SIDE, cell};
        for (int edge = 0; edge < 4 && cell % SIDE < SIDE - 1; edge++) {
            const int a = corners[edge], b = corners[edge + 1];
            if ((scores[a] > level) == (scores[b] > level))
                continue;
            const double t = (level - scores[a]) / (scores[b] - scores[a]);
            add_point(&line, grid[a][0] + t * (grid[b][0] - grid[a][0]),
                      grid[a][1] + t * (grid[b][1] - grid[a][1]));
            if (line.count % 3 == 2)
                add_point(&line, NAN, NAN);
        }
    }
    return line;
}

void draw(const char *folder, const char *file, report_figure figure) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder ? folder : ".", file);
    figure.width = figure.panel_count > 1 ? 900 : 600;
    figure.height = 400;
    const report_plot_status status = report_plot(path, &figure);
    if (status == REPORT_PLOT_FAILED) {
        fprintf(stderr, "cannot draw %s\n", path);
        exit(EXIT_FAILURE);
    }
    printf(status == REPORT_PLOTTED ? "Drew %s\n" : "Install gnuplot to draw %s\n", path);
}
