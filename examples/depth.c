/* A deeper network can do all that a shallow one can, and yet it may train to a worse loss, unless
 * shortcuts skip its layers (He et al., 2016). Under sigmoids its first layers get hardly any
 * gradient at all. This draws both in the current folder.
 *
 *     depth /usr/share/datasets/fashion-mnist
 */
#include "clothes.h"
#include "lessons/lesson.h"

#include <stdlib.h>

enum { MOST_ROWS = 10000, PIXELS = 28 * 28, CLASSES = 10, UNITS = 32, BATCH = 100 };
enum { DEPTHS = 5, PROBED = 16 };

typedef struct {
    const char *name, *activation;
    bool is_residual, is_normalized;
} design;

/* In a residual network a shortcut skips each hidden layer but the first. */
static mlc_model *network(design kind, int layers) {
    mlc_model *model;
    must(mlc_model_new(&model, "network",
                       "epochs=5 batch_size=100 learning_rate=0.003 schedule=cosine", &error));
    must(mlc_model_add(model, "standardize", "", &error));
    char hidden[64], shortcut[64];
    snprintf(hidden, sizeof hidden, "units=%d activation=%s", UNITS, kind.activation);
    snprintf(shortcut, sizeof shortcut, "from=%s", kind.is_normalized ? "batch_norm1" : "dense1");
    for (int i = 0; i < layers; i++) {
        must(mlc_model_add(model, "dense", hidden, &error));
        if (kind.is_normalized)
            must(mlc_model_add(model, "batch_norm", "", &error));
        if (kind.is_residual && i) {
            must(mlc_model_add(model, "add", shortcut, &error));
            snprintf(shortcut, sizeof shortcut, "from=add%d", i);
        }
    }
    must(mlc_model_add(model, "dense", "units=10", &error));
    return model;
}

static void compare_losses(const mlc_dataset *rows) {
    static const design kinds[] = {{"plain", "relu", false, true},
                                   {"residual", "relu", true, true}};
    static const double depths[DEPTHS] = {2, 4, 8, 16, 32};
    double losses[2][DEPTHS];
    report_series series[2];
    for (size_t k = 0; k < 2; k++) {
        printf("Training loss, %-9s", kinds[k].name);
        for (size_t i = 0; i < DEPTHS; i++) {
            mlc_model *model = network(kinds[k], (int)depths[i]);
            must(mlc_model_fit(model, rows, NULL, &error));
            printf("  %g layers %.2f", depths[i], losses[k][i] = score(model, rows, "loss"));
            mlc_model_free(model);
        }
        printf("\n");
        series[k] =
            (report_series){REPORT_TRAIL, k, kinds[k].name, DEPTHS, depths, losses[k], NULL};
    }
    draw(NULL, "depth.svg",
         (report_figure){.title = "Without shortcuts, depth worsens the training loss",
                         .y = {"training loss", false, 0, 1.1 * losses[0][DEPTHS - 1]},
                         .panels = &(report_panel){{"hidden layers", false, 0, 33}, series, 2},
                         .panel_count = 1});
}

/* The root mean square of the gradient of each hidden layer's weights, for the first batch. */
static void measure_gradients(double *sizes, mlc_model *model, const clothes *data) {
    static double outputs[BATCH][CLASSES], gradient[PIXELS * UNITS];
    mlc_array x = data->images;
    x.shape[0] = x.shape[0] < BATCH ? x.shape[0] : BATCH;
    const mlc_array y = mlc_matrix_f64(*outputs, x.shape[0], CLASSES);
    must(mlc_model_forward(model, &x, true, &y, &error));
    for (int64_t i = 0; i < x.shape[0]; i++) { /* that of the cross-entropy: softmax less truth */
        const uint8_t label = ((const uint8_t *)data->labels.data)[i];
        double sum = 0;
        for (int c = 0; c < CLASSES; c++)
            sum += outputs[i][c] = exp(outputs[i][c]);
        for (int c = 0; c < CLASSES; c++)
            outputs[i][c] = (outputs[i][c] / sum - (c == label)) / (double)x.shape[0];
    }
    must(mlc_model_backward(model, &y, NULL, &error));
    for (int layer = 0; layer < PROBED; layer++) {
        char name[32];
        snprintf(name, sizeof name, "dense%d.weights", layer + 1);
        const int inputs = layer ? UNITS : PIXELS;
        const mlc_array weights = mlc_matrix_f64(gradient, inputs, UNITS);
        must(mlc_model_get_gradient(model, name, &weights, &error));
        double squares = 0;
        for (int i = 0; i < inputs * UNITS; i++)
            squares += gradient[i] * gradient[i];
        sizes[layer] = sqrt(squares / (inputs * UNITS));
    }
}

static void compare_gradients(const mlc_dataset *rows, const clothes *data) {
    static const design kinds[] = {{"sigmoid", "sigmoid", false, false},
                                   {"residual sigmoid", "sigmoid", true, false},
                                   {"ReLU", "relu", false, false}};
    double layers[PROBED], sizes[3][PROBED];
    report_series series[3];
    for (int i = 0; i < PROBED; i++)
        layers[i] = i + 1;
    for (size_t k = 0; k < 3; k++) {
        mlc_model *model = network(kinds[k], PROBED);
        must(mlc_model_build_for(model, rows, &error));
        measure_gradients(sizes[k], model, data);
        printf("Gradient, %s: %.0e in layer 1, %.0e in layer %d\n", kinds[k].name, sizes[k][0],
               sizes[k][PROBED - 1], PROBED);
        series[k] = (report_series){REPORT_TRAIL, k, kinds[k].name, PROBED, layers, sizes[k], NULL};
        mlc_model_free(model);
    }
    draw(NULL, "gradients.svg",
         (report_figure){.title = "The gradient vanishes on its way back through sigmoids",
                         .y = {"size of the weights' gradient", true, 1e-14, 1},
                         .panels =
                             &(report_panel){{"hidden layer", false, 0, PROBED + 1}, series, 3},
                         .panel_count = 1});
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("Usage: depth FOLDER, where FOLDER holds Fashion-MNIST's IDX files\n", stderr);
        return EXIT_FAILURE;
    }
    clothes data = {0};
    must(read_clothes(&data, argv[1], "train", &error) ? MLC_ERROR_FILE : MLC_OK);
    if (data.images.shape[0] > MOST_ROWS)
        data.images.shape[0] = data.labels.shape[0] = MOST_ROWS;
    mlc_dataset *rows;
    must(mlc_dataset_new(&rows, &data.images, &data.labels, &error));
    compare_losses(rows);
    compare_gradients(rows, &data);
    mlc_dataset_free(rows);
    free_clothes(&data);
    return EXIT_SUCCESS;
}
