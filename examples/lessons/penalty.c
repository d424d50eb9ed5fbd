/* The penalty l2 smooths a decision boundary: logistic regression on the 27 terms of degree 6. */
#include "lesson.h"

enum { ROWS = 120, UNSEEN = 2000, PANELS = 3 };

int main(int argc, char **argv) {
    (void)argc;
    static double x[ROWS + UNSEEN][2], y[ROWS + UNSEEN];
    for (int i = 0; i < ROWS + UNSEEN; i++) {
        x[i][0] = uniform(-1, 1);
        x[i][1] = uniform(-1, 1);
        y[i] = normal(hypot(x[i][0], x[i][1]), 0.14) < 0.72;
    }
    const mlc_dataset *train = dataset(*x, ROWS, 2, y),
                      *test = dataset(x[ROWS], UNSEEN, 2, y + ROWS);

    const char *penalties[PANELS] = {"l2=1e-8", "l2=0.1", "l2=25"};
    const report_axis side = {"", false, -1, 1};
    report_series series[PANELS][3];
    report_panel panels[PANELS];
    puts("      accuracy: training  unseen");
    for (int i = 0; i < PANELS; i++) {
        mlc_model *model;
        must(mlc_model_new(&model, "logistic", penalties[i], &error));
        must(mlc_model_add(model, "polynomial", "degree=6", &error));
        must(mlc_model_fit(model, train, NULL, &error));
        printf("%-16s %7.2f %7.2f\n", penalties[i], score(model, train, "accuracy"),
               score(model, test, "accuracy"));
        series[i][0] = dots(*x, y, ROWS, 0, "outside");
        series[i][1] = dots(*x, y, ROWS, 1, "inside");
        series[i][2] = boundary(model, 0, side, side);
        panels[i] = (report_panel){{penalties[i], false, -1, 1}, series[i], 3};
        mlc_model_free(model);
    }
    draw(argv[1], "penalty.svg",
         (report_figure){.title = "Too little penalty, enough, too much",
                         .subtitle = "Logistic regression on polynomial terms up to degree 6",
                         .y = side,
                         .panels = panels,
                         .panel_count = PANELS});
}
