/* A fit with no Python on the clock, for from_python.py to load. The two sides then share their
 * process, rows and threads, and a difference of a per cent shows through a machine's noise. */
#include "models.h"
#include "report/clock.h"
#include "support.h"

/* A network of `widths` on float32 x and int32 y, or with empty `widths` least squares on float64.
 * Returns the seconds; *loss, if wanted, is measured afterwards. */
__attribute__((visibility("default"))) double timed_fit(const char *widths, const char *options,
                                                        const void *x, const void *y, int64_t count,
                                                        int64_t columns, double *loss) {
    const layer_widths layers = *widths ? parse_layers(widths) : (layer_widths){0};
    samples rows = {
        .x = *widths ? mlc_matrix_f32(x, count, columns) : mlc_matrix_f64(x, count, columns),
        .y = *widths ? mlc_vector_i32(y, count) : mlc_vector_f64(y, count),
    };
    const double started = report_now();
    MUST(mlc_dataset_new(&rows.dataset, &rows.x, &rows.y, &error));
    mlc_model *model = model_new(*widths ? "network" : "linear", options, &layers);
    MUST(mlc_model_fit(model, rows.dataset, NULL, &error));
    const double seconds = report_now() - started;
    if (loss)
        *loss = model_loss(model, &rows);
    mlc_model_free(model);
    mlc_dataset_free(rows.dataset);
    return seconds;
}
