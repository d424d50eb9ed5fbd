/* What a new process spends on its first prediction.
 *
 * Usage: mlcore-start-up LIBRARY MODEL ROW, where ROW is a file of float32 values.
 * Prints, as JSON, the predicted label and the seconds of each step. */
#include "report/clock.h"
#include "support.h"

#include <dlfcn.h>
#include <stdio.h>

enum { MAX_COLUMNS = 1 << 20 };

/* The library's function of that name, with its type. */
#define LOADED(name) ((__typeof__(name) *)dlsym(library, #name))

int main(int argc, char **argv) {
    static float row[MAX_COLUMNS];
    FILE *file = argc == 4 ? fopen(argv[3], "rb") : NULL;
    if (!file)
        die("expected the paths of the library, a model and a row");
    const size_t columns = fread(row, sizeof *row, MAX_COLUMNS, file);
    fclose(file);

    const double started = report_now();
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library)
        die("%s", dlerror());
    const double opened = report_now();

    mlc_model *model = NULL;
    MUST(LOADED(mlc_model_load)(&model, argv[2], &error));
    const double loaded = report_now();

    mlc_predictor *predictor = NULL;
    MUST(LOADED(mlc_predictor_new)(&predictor, model, &error));
    const double prepared = report_now();

    int32_t label = 0;
    const mlc_array x = LOADED(mlc_matrix_f32)(row, 1, (int64_t)columns);
    const mlc_array output = LOADED(mlc_vector_i32)(&label, 1);
    MUST(LOADED(mlc_predictor_predict)(predictor, &x, &output, &error));
    const double predicted = report_now();

    printf("{\"label\": %d, \"library\": %g, \"model file\": %g, \"predictor\": %g, "
           "\"first row\": %g, \"in all\": %g}\n",
           label, opened - started, loaded - opened, prepared - loaded, predicted - prepared,
           predicted - started);
    return 0;
}
