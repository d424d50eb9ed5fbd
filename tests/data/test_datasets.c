/* Sparse rows, subsets and streams: what they refuse, and how long they live. */
#include "support.h"

static mlc_status fit_sparse(const int32_t *starts, const int64_t *indices, const float *values,
                             double *weights) {
    const mlc_array parts[] = {mlc_vector_i32(starts, 5), mlc_vector_i64(indices, 5),
                               mlc_vector_f32(values, 5)};
    const mlc_array y = mlc_vector_f64((const double[]){0, 21, 3, 34}, 4);
    mlc_dataset *data;
    ok(mlc_dataset_new_sparse(&data, &parts[0], &parts[1], &parts[2], 2, &y, &fault));
    mlc_model *model = model_of("linear", "", "");
    const mlc_status status = mlc_model_fit(model, kept_dataset(data), NULL, &fault);
    if (!status)
        memcpy(weights, tensor_of(model, "weights"), 2 * sizeof *weights);
    return status;
}

TEST(sparse_rows_may_be_empty_or_unsorted_but_not_malformed) {
    const int32_t starts[] = {0, 0, 2, 3, 5};
    const int64_t indices[] = {1, 0, 0, 1, 0};
    const float values[] = {2, 1, 3, 3, 4};
    double weights[2];
    ok(fit_sparse(starts, indices, values, weights));
    all_near(weights, ((double[]){1, 10}), 2, 1e-12);

    fails(fit_sparse(starts, (int64_t[]){1, 0, 0, 1, 1}, values, weights), MLC_ERROR_DATA,
          "row 3 has column 1 twice");
    fails(fit_sparse(starts, (int64_t[]){1, 0, 2, 1, 0}, values, weights), MLC_ERROR_DATA,
          "row 2 has the column index 2; expected 0 to 1");
    fails(fit_sparse(starts, (int64_t[]){-1, 0, 0, 1, 0}, values, weights), MLC_ERROR_DATA,
          "row 1 has the column index -1");
    fails(fit_sparse((int32_t[]){0, 2, 1, 3, 5}, indices, values, weights), MLC_ERROR_DATA,
          "row 1 runs from 2 to 1");
    fails(fit_sparse((int32_t[]){0, 0, 2, 3, 6}, indices, values, weights), MLC_ERROR_DATA,
          "row 3 runs from 3 to 6");
    fails(fit_sparse((int32_t[]){-1, 0, 2, 3, 5}, indices, values, weights), MLC_ERROR_DATA,
          "row 0 runs from -1 to 0");
    fails(fit_sparse(starts, indices, (float[]){2, 1, NAN, 3, 4}, weights), MLC_ERROR_DATA,
          "x is nan at row 2, column 0");
}

TEST(sparse_rows_need_matching_vectors_of_integers) {
    const mlc_array two = mlc_vector_i32((int32_t[]){0, 0}, 2), none = mlc_vector_i32(NULL, 0);
    const mlc_array floats = mlc_vector_f64(normals(2), 2), one = mlc_vector_i32(two.data, 1);
    mlc_dataset *data;
    fails(mlc_dataset_new_sparse(&data, &floats, &two, &floats, 3, NULL, &fault),
          MLC_ERROR_ARGUMENT, "starts must be of type i32 or i64");
    fails(mlc_dataset_new_sparse(&data, &two, &one, &floats, 3, NULL, &fault), MLC_ERROR_ARGUMENT,
          "1 indices, but 2 values");
    fails(mlc_dataset_new_sparse(&data, &one, &two, &floats, 3, NULL, &fault), MLC_ERROR_DATA,
          "no rows");
    fails(mlc_dataset_new_sparse(&data, &two, &two, &floats, 0, NULL, &fault), MLC_ERROR_ARGUMENT,
          "columns is 0");
    ok(mlc_dataset_new_sparse(&data, &two, &none, &none, 3, NULL, &fault));
    assert_int_equal(mlc_dataset_columns(kept_dataset(data)), 3);
}

TEST(a_subset_of_a_subset_outlives_both) {
    const int64_t labels[] = {10, 11, (INT64_C(1) << 60) + 1, 13, 14};
    const mlc_array x = mlc_vector_f64(normals(5), 5), y = mlc_vector_i64(labels, 5);
    const mlc_array some = mlc_vector_i32((int32_t[]){4, 2, 0}, 3);
    const mlc_array fewer = mlc_vector_u8((uint8_t[]){1, 1, 0, 3}, 3);
    mlc_dataset *all, *first, *second;
    ok(mlc_dataset_new(&all, &x, &y, &fault));
    ok(mlc_dataset_new_subset(&first, all, &some, &fault));
    const mlc_array past = mlc_vector_u8(fewer.data, 4);
    fails(mlc_dataset_new_subset(&second, first, &past, &fault), MLC_ERROR_DATA,
          "rows[3] is 3, but the dataset has 3 rows");
    ok(mlc_dataset_new_subset(&second, first, &fewer, &fault));
    mlc_dataset_free(all);
    mlc_dataset_free(first);

    int64_t got[3];
    const mlc_array output = mlc_vector_i64(got, mlc_dataset_rows(kept_dataset(second)));
    ok(mlc_dataset_get_rows(second, &output, &fault));
    assert_memory_equal(got, ((int64_t[]){2, 2, 4}), sizeof got);
    ok(mlc_dataset_get_targets(second, &output, &fault));
    assert_memory_equal(got, ((int64_t[]){labels[2], labels[2], 14}), sizeof got);
}

/* Three chunks of 20 rows of y = 2 x, with one thing amiss. */
typedef enum { SOUND, EMPTY, NO_REWIND, WIDER, NOT_FINITE, ALL_ABSENT } flaw;

typedef struct {
    flaw flaw;
    int64_t served;
    double x[40], y[20], weights[20];
} source;

static mlc_status serve(mlc_dataset **chunk, int64_t index, void *user, mlc_error *error) {
    source *self = user;
    if (self->flaw == EMPTY || (self->flaw == NO_REWIND ? self->served++ : index) >= 3)
        return MLC_OK;
    const flaw here = index == 1 ? self->flaw : SOUND;
    for (int64_t i = 0; i < 20; i++) {
        self->x[i] = (double)(20 * index + i);
        self->y[i] = here == ALL_ABSENT ? NAN : 2 * self->x[i];
    }
    self->x[7] = here == NOT_FINITE ? INFINITY : self->x[7];
    const mlc_array x = mlc_matrix_f64(self->x, 20, here == WIDER ? 2 : 1);
    const mlc_array y = mlc_vector_f64(self->y, 20), weights = mlc_vector_f64(self->weights, 20);
    const mlc_status status = mlc_dataset_new(chunk, &x, &y, error);
    return status || here != ALL_ABSENT ? status : mlc_dataset_set_weights(*chunk, &weights, error);
}

static mlc_status fit_stream(mlc_model *model, flaw amiss) {
    source rows = {.flaw = amiss};
    mlc_dataset *stream;
    ok(mlc_dataset_new_stream(&stream, serve, &rows, &fault));
    return mlc_model_fit(model, kept_dataset(stream), NULL, &fault);
}

TEST(a_stream_may_reuse_its_buffer_but_must_bring_the_same_rows) {
    mlc_model *model = model_of("linear", "", "");
    ok(fit_stream(model, SOUND));
    near(*tensor_of(model, "weights"), 2, 1e-14);
    ok(fit_stream(model, ALL_ABSENT));
    near(*tensor_of(model, "weights"), 2, 1e-14);
    fails(fit_stream(model, EMPTY), MLC_ERROR_DATA, "the stream has no rows");
    fails(fit_stream(model, NO_REWIND), MLC_ERROR_DATA, "0 rows, but the first brought 60");
    fails(fit_stream(model, WIDER), MLC_ERROR_DATA, "chunk 1: it has 2 columns");
    fails(fit_stream(model, NOT_FINITE), MLC_ERROR_DATA, "chunk 1: x is inf at row 7, column 0");
    fails(fit_stream(model_of("linear", "optimizer=sgd validation_fraction=0.2", ""), SOUND),
          MLC_ERROR_OPTION, "cannot split a stream");
}

TEST(errors_say_how_to_fill_in_x_and_to_weigh_a_subset) {
    const mlc_array sound = mlc_vector_f64((const double[]){1, 2, 3}, 3),
                    missing = mlc_vector_f64((const double[]){1, NAN, 3}, 3);
    mlc_model *model = model_of("linear", "", "");
    fails(mlc_model_fit(model, dataset_of(missing, sound), NULL, &fault), MLC_ERROR_DATA, "impute");
    fails(mlc_model_fit(model, dataset_of(sound, missing), NULL, &fault), MLC_ERROR_DATA,
          "expected a finite number");
    mlc_dataset *subset = range_of(dataset_of(sound, sound), 0, 2);
    const mlc_array two = mlc_vector_f64(sound.data, 2);
    fails(mlc_dataset_set_weights(subset, &two, &fault), MLC_ERROR_ARGUMENT,
          "all rows in the arrays");
    fails(mlc_dataset_set_groups(subset, &two, &fault), MLC_ERROR_ARGUMENT,
          "all rows in the arrays");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(sparse_rows_may_be_empty_or_unsorted_but_not_malformed),
        TIDY(sparse_rows_need_matching_vectors_of_integers),
        TIDY(a_subset_of_a_subset_outlives_both),
        TIDY(a_stream_may_reuse_its_buffer_but_must_bring_the_same_rows),
        TIDY(errors_say_how_to_fill_in_x_and_to_weigh_a_subset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
