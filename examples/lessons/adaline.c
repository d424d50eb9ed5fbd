/* The perceptron against Adaline, on columns as they come and standardised. The perceptron stops
 * at any line that separates the classes. Adaline descends on a squared error, at a rate that the
 * largest column limits: scaling lets it use a far higher one. */
#include "lesson.h"

enum { ROWS = 100, EPOCHS = 30, RUNS = 5 };

static const struct {
    const char *name, *kind, *options;
    bool scales;
} runs[RUNS] = {
    {"perceptron", "perceptron", "", false},
    {"perceptron, standardised", "perceptron", "", true},
    {"Adaline, rate 0.01", "adaline", "batch_size=all learning_rate=0.01", false},
    {"Adaline, rate 0.5, standardised", "adaline", "batch_size=all learning_rate=0.5", true},
    {"Adaline, rate 0.06", "adaline", "batch_size=all learning_rate=0.06", false},
};

int main(int argc, char **argv) {
    (void)argc;
    static double x[ROWS][2], y[ROWS], epochs[EPOCHS];
    for (int i = 0; i < ROWS; i++) {
        y[i] = i % 2;
        x[i][0] = normal(5 + y[i], 0.4);
        x[i][1] = normal(2.5 + 1.6 * y[i], 0.3);
    }
    for (int i = 0; i < EPOCHS; i++)
        epochs[i] = i + 1;
    const mlc_dataset *rows = dataset(*x, ROWS, 2, y);

    report_series series[RUNS];
    for (size_t i = 0; i < RUNS; i++) {
        mlc_model *model;
        must(mlc_model_new(&model, runs[i].kind, runs[i].options, &error));
        must(mlc_model_set_number(model, "epochs", EPOCHS, &error));
        if (runs[i].scales)
            must(mlc_model_add(model, "standardize", "", &error));
        if (mlc_model_fit(model, rows, NULL, &error))
            printf("%s: %s\n", runs[i].name, error.message);
        else
            printf("%s: %s after %g epochs, with accuracy %.2f\n", runs[i].name,
                   mlc_stop_name(mlc_model_stop(model)), mlc_model_report_number(model, "epochs"),
                   score(model, rows, "accuracy"));
        series[i] = (report_series){REPORT_TRAIL, i, runs[i].name, 0, epochs, NULL, NULL};
        series[i].count =
            (size_t)mlc_model_history(model, i < 2 ? "mistakes" : "loss", &series[i].y);
    }
    const report_axis across = {"epoch", false, 1, EPOCHS};
    draw(argv[1], "perceptron.svg",
         (report_figure){.title = "The perceptron stops at its first clean epoch",
                         .y = {"mistakes", false, 0, 50},
                         .panels = &(report_panel){across, series, 2},
                         .panel_count = 1});
    draw(argv[1], "adaline.svg",
         (report_figure){.title = "Adaline crawls or diverges unless the columns are scaled",
                         .y = {"loss", true, 0.03, 100},
                         .panels = &(report_panel){across, series + 2, 3},
                         .panel_count = 1});
}
