/* Underfitting and overfitting: polynomials of rising degree through a few noisy points. */
#include "lesson.h"

enum { ROWS = 16, UNSEEN = 200, PANELS = 3 };

int main(int argc, char **argv) {
    (void)argc;
    static double x[ROWS], y[ROWS], new_x[UNSEEN], new_y[UNSEEN], curves[PANELS][UNSEEN];
    for (int i = 0; i < ROWS; i++) {
        x[i] = (i + uniform(0, 1)) / ROWS;
        y[i] = normal(sin(2 * M_PI * x[i]), 0.25);
    }
    for (int i = 0; i < UNSEEN; i++) {
        new_x[i] = (double)i / (UNSEEN - 1);
        new_y[i] = normal(sin(2 * M_PI * new_x[i]), 0.25);
    }
    const mlc_dataset *train = dataset(x, ROWS, 1, y), *test = dataset(new_x, UNSEEN, 1, new_y);

    const char *degrees[PANELS] = {"degree=1", "degree=3", "degree=12"};
    report_series series[PANELS][2];
    report_panel panels[PANELS];
    puts("            RMSE: training  unseen");
    for (int i = 0; i < PANELS; i++) {
        mlc_model *model;
        const mlc_array curve = mlc_vector_f64(curves[i], UNSEEN);
        must(mlc_model_new(&model, "linear", "", &error));
        must(mlc_model_add(model, "polynomial", degrees[i], &error));
        must(mlc_model_fit(model, train, NULL, &error));
        must(mlc_model_predict(model, test, &curve, &error));
        printf("%-18s %7.2f %7.2f\n", degrees[i], score(model, train, "rmse"),
               score(model, test, "rmse"));
        mlc_model_free(model);
        series[i][0] = (report_series){REPORT_DOTS, 0, "training rows", ROWS, x, y, NULL};
        series[i][1] = (report_series){REPORT_LINE, 2, "fit", UNSEEN, new_x, curves[i], NULL};
        panels[i] = (report_panel){{degrees[i], false, 0, 1}, series[i], 2};
    }
    draw(argv[1], "degree.svg",
         (report_figure){.title = "Too stiff, about right, too supple",
                         .subtitle = "Least-squares polynomials through 16 noisy points of a sine",
                         .y = {"y", false, -2, 2},
                         .panels = panels,
                         .panel_count = PANELS});
}
