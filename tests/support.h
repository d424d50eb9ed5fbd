/* What the tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <mlcore/mlcore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* A test, which has no use for cmocka's state. */
#define TEST(name) static void name(__attribute__((unused)) void **state)

/* Pass &fault to the call. `fails` also looks for some words in the message. */
extern mlc_error fault;
#define ok(call) check_status(call, MLC_OK, "", __FILE__, __LINE__)
#define fails(call, status, words) check_status(call, status, words, __FILE__, __LINE__)
void check_status(mlc_status got, mlc_status wanted, const char *words, const char *file, int line);

/* |got - wanted| <= tolerance, which NaN never is. */
#define near(got, wanted, tolerance) check_near(got, wanted, tolerance, #got, __FILE__, __LINE__)
void check_near(double got, double wanted, double tolerance, const char *text, const char *file,
                int line);

/* The same for arrays, with the tolerance times max(1, |wanted|). */
#define all_near(got, wanted, count, tolerance)                                                    \
    check_all_near(got, wanted, count, tolerance, #got, __FILE__, __LINE__)
void check_all_near(const double *got, const double *wanted, size_t count, double tolerance,
                    const char *text, const char *file, int line);

/* Seeded random numbers, independent of the library's. */
void seed_random(uint64_t seed);
double uniform(void);
double normal(void);
size_t between(size_t lowest, size_t highest);

/* What these return is freed by `tidy`, the teardown that TIDY gives a test. */
#define TIDY(test) cmocka_unit_test_teardown(test, tidy)
int tidy(void **state);
void *zeros(size_t count, size_t size);
double *normals(size_t count);
mlc_dataset *dataset_of(mlc_array x, mlc_array y); /* y.data may be NULL */
mlc_dataset *kept_dataset(mlc_dataset *dataset);
/* The same rows in other forms: x[rows][columns] without its zeros; some of them; in chunks. */
mlc_dataset *sparse_of(const double *x, size_t rows, size_t columns, mlc_array y);
mlc_dataset *subset_of(const mlc_dataset *data, const int64_t *rows, size_t count);
mlc_dataset *range_of(const mlc_dataset *data, size_t first, size_t count);
mlc_dataset *stream_of(const mlc_dataset *data, size_t chunk_rows);
/* Gives `data` these weights, and returns it. */
mlc_dataset *with_weights(mlc_dataset *data, const double *weights);
mlc_model *kept_model(mlc_model *model);
/* `steps` is like "standardize; dense units=8 activation=relu; dense". */
mlc_model *model_of(const char *kind, const char *options, const char *steps);
mlc_model *clone_of(const mlc_model *model);
double *tensor_of(const mlc_model *model, const char *name);
/* Every tensor in turn; *count receives the number of values. */
double *tensors_of(const mlc_model *model, size_t *count);
double *predictions_of(const mlc_model *model, const mlc_dataset *data, size_t rows,
                       size_t columns);
double *probabilities_of(const mlc_model *model, const mlc_dataset *data);
/* Fits a new model. */
mlc_model *fitted_to(const mlc_dataset *data, const char *kind, const char *options,
                     const char *steps);

void set_tensor(mlc_model *model, const char *name, const double *values);
double loss_of(const mlc_model *model, const mlc_dataset *data);
bool same_bits(const mlc_model *a, const mlc_model *b);

/* Opens a file under MLCORE_TEST_DATA, or skips the test if that is not set. `tidy` closes it. */
FILE *open_data(const char *name);
/* The numbers of such a file, with commas or spaces between. */
double *read_data(const char *name, size_t count);
