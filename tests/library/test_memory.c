/* How much memory a fit holds beside its input. Linked with calloc, malloc and free wrapped. */
#include "support.h"

#include <malloc.h>
#include <stdatomic.h>

enum { ROWS = 20000, COLUMNS = 40, INPUT_BYTES = ROWS * COLUMNS * sizeof(double) };

static atomic_long held, peak, cleared;

static void *hold(void *memory) {
    held += (long)malloc_usable_size(memory);
    const long now = held;
    if (now > peak)
        peak = now;
    return memory;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__real_calloc(size_t count, size_t size);
void *__real_malloc(size_t size);
void __real_free(void *memory);

void *__wrap_calloc(size_t count, size_t size) {
    cleared += (long)(count * size);
    return hold(__real_calloc(count, size));
}

void *__wrap_malloc(size_t size) {
    return hold(__real_malloc(size));
}

void __wrap_free(void *memory) {
    held -= (long)malloc_usable_size(memory);
    __real_free(memory);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static double peak_of(const char *kind, const char *options, const char *steps,
                      const mlc_dataset *rows) {
    mlc_model *model = model_of(kind, options, steps);
    ok(mlc_model_set(model, "threads=2", &fault));
    const long before = held;
    peak = before;
    ok(mlc_model_fit(model, rows, NULL, &fault));
    assert_true(peak > before);
    return (double)(peak - before);
}

/* Buffers of a fixed size are no copy, so this measures the growth from half the rows to all. A few
 * numbers for each row, such as its class or its place in an order, are a tenth of these inputs. */
TEST(no_fit_holds_more_than_one_copy_and_the_linear_and_gaussian_ones_none) {
    static const struct {
        const char *kind, *options, *steps;
        double copies;
    } fits[] = {
        {"linear", "", "standardize", 0},
        {"linear", "l1=10", "", 0},
        {"linear", "loss=huber", "", 0},
        {"linear", "loss=quantile", "", 0},
        {"logistic", "", "", 0},
        {"logistic", "l1=10", "min_max", 0},
        {"perceptron", "epochs=1", "", 0},
        {"adaline", "epochs=1", "", 0},
        {"gaussian", "", "", 0},
        {"gaussian", "covariance=separate", "", 0},
        {"naive_bayes", "", "impute", 0},
        {"naive_bayes", "", "impute strategy=median", 1},
        {"kmeans", "clusters=30 epochs=3 restarts=1", "standardize", 1},
    };
    double *x = normals(ROWS * COLUMNS), *y = normals(ROWS);
    for (size_t i = 0; i < ROWS; i++)
        y[i] = y[i] + x[i * COLUMNS] > 0;
    const mlc_dataset *all = dataset_of(mlc_matrix_f64(x, ROWS, COLUMNS), mlc_vector_f64(y, ROWS));
    const mlc_dataset *half =
        dataset_of(mlc_matrix_f64(x, ROWS / 2, COLUMNS), mlc_vector_f64(y, ROWS / 2));
    for (size_t i = 0; i < COUNT(fits); i++) {
        const double growth = peak_of(fits[i].kind, fits[i].options, fits[i].steps, all) -
                              peak_of(fits[i].kind, fits[i].options, fits[i].steps, half);
        const double copies = growth / (INPUT_BYTES / 2.0);
        print_message("%s %s; %s: %.2f\n", fits[i].kind, fits[i].options, fits[i].steps, copies);
        assert_true(copies <= (fits[i].copies > 0 ? fits[i].copies : 0.3));
    }
}

TEST(a_subset_clears_no_more_memory_for_a_larger_parent) {
    double *x = normals(ROWS), *y = zeros(ROWS, sizeof *y), *weights = zeros(ROWS, sizeof *weights);
    for (size_t i = 0; i < ROWS; i++)
        y[i] = (double)(i % 2), weights[i] = 2;
    long bytes[2];
    for (int64_t k = 0; k < 2; k++) {
        const int64_t rows = ROWS >> k;
        const mlc_dataset *batch = range_of(
            with_weights(dataset_of(mlc_vector_f64(x, rows), mlc_vector_f64(y, rows)), weights), 5,
            10);
        mlc_model *model = model_of("logistic", "optimizer=sgd class_weight=1:2 threads=1", "");
        cleared = 0;
        ok(mlc_model_partial_fit(model, batch, &fault));
        bytes[k] = cleared;
    }
    assert_int_equal(bytes[0], bytes[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(no_fit_holds_more_than_one_copy_and_the_linear_and_gaussian_ones_none),
        TIDY(a_subset_clears_no_more_memory_for_a_larger_parent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
