/* Predictions of one dense layer, from rows in any layout, against a plain loop. */
#include "support.h"

enum { BY_ROWS, BY_COLUMNS, SPARSE, REVERSED, LAYOUTS };

typedef struct {
    size_t rows, columns, outputs;
    double *x, *turned, *scores;
    mlc_model *model;
} problem;

static problem problem_of(size_t rows, size_t columns, size_t outputs, const char *precision) {
    char options[100], steps[40];
    snprintf(options, sizeof options, "threads=3 precision=%s loss=%scross_entropy", precision,
             outputs == 1 ? "binary_" : "");
    snprintf(steps, sizeof steps, "dense units=%zu", outputs);
    const problem p = {rows,
                       columns,
                       outputs,
                       normals(rows * columns),
                       normals(rows * columns),
                       normals(rows * outputs),
                       model_of("network", options, steps)};
    const double *w = normals(columns * outputs), *b = normals(outputs);
    ok(mlc_model_build(p.model, 1, (int64_t[]){(int64_t)columns}, &fault));
    set_tensor(p.model, "dense1.weights", w);
    set_tensor(p.model, "dense1.bias", b);
    for (size_t i = 0; i < rows; i++) {
        memcpy(p.scores + i * outputs, b, outputs * sizeof *b);
        for (size_t j = 0; j < columns; j++) {
            p.turned[j * rows + i] = p.x[i * columns + j];
            for (size_t k = 0; k < outputs; k++)
                p.scores[i * outputs + k] += p.x[i * columns + j] * w[j * outputs + k];
        }
    }
    return p;
}

static mlc_dataset *laid_out(problem p, int layout) {
    const int64_t rows = (int64_t)p.rows, columns = (int64_t)p.columns;
    const mlc_array none = {0};
    if (layout == SPARSE)
        return sparse_of(p.x, p.rows, p.columns, none);
    if (layout == BY_COLUMNS)
        return dataset_of((mlc_array){p.turned, MLC_F64, 2, {rows, columns}, {1, rows}}, none);
    mlc_dataset *data = dataset_of(mlc_matrix_f64(p.x, rows, columns), none);
    int64_t *order = zeros(p.rows, sizeof *order);
    for (int64_t i = 0; i < rows; i++)
        order[i] = rows - 1 - i;
    return layout == REVERSED ? subset_of(data, order, p.rows) : data;
}

static void check_layout(problem p, int layout, double tolerance) {
    const mlc_dataset *data = laid_out(p, layout);
    const int64_t rows = (int64_t)p.rows;
    double *turned = normals(p.rows * p.outputs);
    const mlc_array output = {turned, MLC_F64, 2, {rows, (int64_t)p.outputs}, {1, rows}};
    ok(mlc_model_predict_scores(p.model, data, &output, &fault));
    const double *labels = predictions_of(p.model, data, p.rows, 1),
                 *chances = probabilities_of(p.model, data);
    const size_t classes = p.outputs == 1 ? 2 : p.outputs;
    for (size_t i = 0; i < p.rows; i++) {
        const double *scores = p.scores + (layout == REVERSED ? p.rows - 1 - i : i) * p.outputs;
        const double pair[] = {0, scores[0]}, *z = p.outputs == 1 ? pair : scores;
        double top = z[0], sum = 0;
        for (size_t k = 0; k < classes; k++) {
            top = fmax(top, z[k]);
            sum += exp(z[k]);
        }
        near(z[(size_t)labels[i]], top, tolerance);
        for (size_t k = 0; k < classes; k++)
            near(chances[i * classes + k], exp(z[k]) / sum, tolerance);
        for (size_t k = 0; k < p.outputs; k++)
            near(turned[k * p.rows + i], scores[k], tolerance);
    }
}

TEST(scores_labels_and_probabilities_match_a_plain_loop) {
    seed_random(1);
    for (int round = 0; round < 60; round++) {
        const bool single = round % 4 == 3;
        const problem p =
            problem_of(between(1, round % 5 ? 40 : 2500), between(1, 70),
                       round % 3 ? between(2, 20) : 1, single ? "float32" : "float64");
        for (int layout = 0; layout < LAYOUTS; layout++)
            check_layout(p, layout, single ? 1e-4 : 1e-12);
    }
}

TEST(a_bad_value_is_named_even_where_its_weight_is_zero) {
    seed_random(2);
    for (int round = 0; round < 24; round++) {
        const problem p = problem_of(between(1, 2000), between(1, 50), between(1, 3), "float64");
        const size_t row = between(0, p.rows - 1), column = between(0, p.columns - 1);
        set_tensor(p.model, "dense1.weights", zeros(p.columns * p.outputs, sizeof(double)));
        p.x[row * p.columns + column] = p.turned[column * p.rows + row] =
            round < 12 ? NAN : INFINITY;
        char place[60];
        snprintf(place, sizeof place, "at row %zu, column %zu;", row, column);
        const mlc_array output = mlc_vector_f64(p.scores, (int64_t)p.rows);
        fails(mlc_model_predict(p.model, laid_out(p, round % LAYOUTS), &output, &fault),
              MLC_ERROR_DATA, place);
    }
}

TEST(an_overflow_names_its_row) {
    seed_random(3);
    const problem p = problem_of(100, 1, 1, "float64");
    set_tensor(p.model, "dense1.weights", (double[]){1e200});
    p.x[70] = p.turned[70] = 1e200;
    const mlc_array output = mlc_vector_f64(p.scores, 100);
    for (int layout = 0; layout < LAYOUTS; layout++)
        fails(mlc_model_predict(p.model, laid_out(p, layout), &output, &fault), MLC_ERROR_DATA,
              "overflows at row 70");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(scores_labels_and_probabilities_match_a_plain_loop),
        TIDY(a_bad_value_is_named_even_where_its_weight_is_zero),
        TIDY(an_overflow_names_its_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
