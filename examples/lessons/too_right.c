/* Least squares makes a poor classifier: it pays for rows that lie far out on their own side, and
 * tilts the boundary to please them. Logistic regression hardly notices such rows. */
#include "lesson.h"

enum { NEAR = 100, ROWS = 130 };

int main(int argc, char **argv) {
    (void)argc;
    static double x[ROWS][2], y[ROWS];
    for (int i = 0; i < ROWS; i++) {
        const bool is_far = i >= NEAR;
        y[i] = is_far || i % 2;
        const double along = normal(0, 0.9), across = normal(is_far ? 7 : 2 * y[i] - 1, 0.3);
        x[i][0] = across + along + (is_far ? 2 : 0);
        x[i][1] = along - across + (is_far ? 2 : 0);
    }

    const report_axis across = {NULL, false, -4, 12}, up = {"", false, -8, 4};
    const char *names[] = {"without the far rows", "with them"};
    report_series series[2][4];
    report_panel panels[2];
    printf("%29s %9s\n", "accuracy: least squares", "logistic");
    for (int i = 0; i < 2; i++) {
        const size_t count = i ? ROWS : NEAR;
        const mlc_dataset *rows = dataset(*x, (int64_t)count, 2, y);
        mlc_model *squares, *logistic;
        must(mlc_model_new(&squares, "adaline", "optimizer=lbfgs", &error));
        must(mlc_model_new(&logistic, "logistic", "", &error));
        must(mlc_model_fit(squares, rows, NULL, &error));
        must(mlc_model_fit(logistic, rows, NULL, &error));
        printf("%-21s %7.2f %9.2f\n", names[i], score(squares, rows, "accuracy"),
               score(logistic, rows, "accuracy"));

        series[i][0] = dots(*x, y, count, 0, NULL);
        series[i][1] = dots(*x, y, count, 1, NULL);
        series[i][2] = boundary(logistic, 0, across, up);
        series[i][2].label = "logistic";
        series[i][3] = boundary(squares, 0, across, up);
        series[i][3].label = "least squares";
        series[i][3].colour = 3;
        panels[i] = (report_panel){{names[i], false, across.low, across.high}, series[i], 4};
        mlc_model_free(squares);
        mlc_model_free(logistic);
    }
    draw(argv[1], "too_right.svg",
         (report_figure){.title = "Rows that are too right mislead least squares",
                         .y = up,
                         .panels = panels,
                         .panel_count = 2});
}
