/* A sigmoid that starts out confidently wrong is flat there, so the squared error has almost no
 * gradient. Cross-entropy cancels that flatness, and learns fastest where it is most wrong. */
#include "lesson.h"

enum { ROWS = 100, EPOCHS = 1000 };

int main(int argc, char **argv) {
    (void)argc;
    static double x[ROWS], y[ROWS], epochs[EPOCHS], errors[2][EPOCHS], outputs[ROWS];
    for (int i = 0; i < ROWS; i++) {
        y[i] = i % 2;
        x[i] = normal(2 * y[i] - 1, 0.15);
    }
    const mlc_dataset *rows = dataset(x, ROWS, 1, y);
    const mlc_array start = mlc_vector_f64(&(double){-6}, 1),
                    output = mlc_vector_f64(outputs, ROWS);

    const char *losses[] = {"loss=mse", "loss=binary_cross_entropy"};
    report_series series[2];
    for (size_t i = 0; i < 2; i++) {
        mlc_model *model;
        must(mlc_model_new(&model, "network", "optimizer=sgd learning_rate=0.5 batch_size=all",
                           &error));
        must(mlc_model_set(model, losses[i], &error));
        must(mlc_model_add(model, "dense", "units=1 activation=sigmoid", &error));
        must(mlc_model_build(model, 1, &(int64_t){1}, &error));
        must(mlc_model_set_tensor(model, "dense1.weights", &start, &error));
        int slow = 0;
        for (int epoch = 0; epoch < EPOCHS; epoch++) {
            const mlc_array inputs = mlc_vector_f64(x, ROWS);
            must(mlc_model_partial_fit(model, rows, &error));
            must(mlc_model_forward(model, &inputs, 0, &output, &error));
            for (int row = 0; row < ROWS; row++)
                errors[i][epoch] += fabs(outputs[row] - y[row]) / ROWS;
            epochs[epoch] = epoch + 1;
            slow += errors[i][epoch] > 0.1;
        }
        printf("%s: %d epochs to a mean error of 0.1\n", losses[i], slow + 1);
        series[i] = (report_series){REPORT_LINE, i, losses[i], EPOCHS, epochs, errors[i], NULL};
        mlc_model_free(model);
    }
    draw(argv[1], "sigmoid.svg",
         (report_figure){.title = "Squared error stalls on a saturated sigmoid",
                         .y = {"mean error of the output", false, 0, 1},
                         .panels = &(report_panel){{"epoch", true, 1, EPOCHS}, series, 2},
                         .panel_count = 1});
}
