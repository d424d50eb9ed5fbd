/* Views of every layout and type, and bad ones. */
#include "support.h"

#include <sys/mman.h>

/* A model whose output is its input. */
static mlc_model *mirror(size_t width, const char *options) {
    char steps[32];
    (void)sprintf(steps, "dense units=%zu", width);
    mlc_model *model = model_of("network", options, steps);
    ok(mlc_model_build(model, 1, &(int64_t){(int64_t)width}, &fault));
    double *identity = zeros(width * width, sizeof *identity);
    for (size_t i = 0; i < width; i++)
        identity[i * width + i] = 1;
    set_tensor(model, "dense1.weights", identity);
    return model;
}

/* Any order of the axes, with gaps, and perhaps backwards. */
static mlc_array scrambled(mlc_type type, const int64_t shape[3], char **origin) {
    const size_t size = type == MLC_U8 ? 1 : type == MLC_F32 || type == MLC_I32 ? 4 : 8;
    mlc_array view = mlc_array_of(NULL, type, 3, shape);
    int64_t stride = (int64_t)between(1, 2), start = 0;
    for (size_t k = 0, first = between(0, 2), turn = between(1, 2); k < 3; k++) {
        const size_t axis = (first + k * turn) % 3;
        view.strides[axis] = uniform() < 0.25 ? -stride : stride;
        start += view.strides[axis] < 0 ? stride * (shape[axis] - 1) : 0;
        stride *= shape[axis] + (int64_t)between(0, 1);
    }
    view.data = *origin = (char *)zeros((size_t)stride, size) + (size_t)start * size;
    return view;
}

static int64_t place_in(const mlc_array *view, int64_t flat) {
    return flat / view->shape[2] / view->shape[1] * view->strides[0] +
           flat / view->shape[2] % view->shape[1] * view->strides[1] +
           flat % view->shape[2] * view->strides[2];
}

TEST(any_strides_and_type_read_and_write_the_same) {
    for (int trial = 0; trial < 300; trial++) {
        const int64_t shape[3] = {(int64_t)between(1, 5), (int64_t)between(1, 4),
                                  (int64_t)between(1, 6)};
        const int64_t width = shape[1] * shape[2];
        char *in, *out;
        const mlc_array x = scrambled((mlc_type)between(MLC_F32, MLC_U8), shape, &in);
        const mlc_array output = scrambled(MLC_F64, shape, &out);
        for (int64_t i = 0; i < shape[0] * width; i++) {
            const int64_t place = place_in(&x, i);
            if (x.type == MLC_F32)
                ((float *)in)[place] = (float)i;
            else if (x.type == MLC_F64)
                ((double *)in)[place] = (double)i;
            else if (x.type == MLC_I32)
                ((int32_t *)in)[place] = (int32_t)i;
            else if (x.type == MLC_I64)
                ((int64_t *)in)[place] = i;
            else
                ((uint8_t *)in)[place] = (uint8_t)i;
        }
        ok(mlc_model_predict(mirror((size_t)width, trial % 2 ? "" : "precision=float64"),
                             dataset_of(x, (mlc_array){0}), &output, &fault));
        for (int64_t i = 0; i < shape[0] * width; i++)
            near(((double *)out)[place_in(&output, i)], (double)i, 0);
    }
}

TEST(rows_may_lie_more_than_2_to_the_31_apart) {
    const size_t stride = ((size_t)1 << 30) + 1, size = 2 * stride + 1;
    uint8_t *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_int_not_equal((intptr_t)bytes, -1);
    bytes[0] = 1, bytes[stride] = 2, bytes[2 * stride] = 3;
    mlc_array x = mlc_vector_u8(bytes, 3);
    x.strides[0] = (int64_t)stride;
    all_near(predictions_of(mirror(1, ""), dataset_of(x, (mlc_array){0}), 3, 1),
             ((double[]){1, 2, 3}), 3, 0);
    munmap(bytes, size);
}

static void refused(mlc_array x, mlc_status status, const char *words) {
    mlc_dataset *dataset;
    fails(mlc_dataset_new(&dataset, &x, NULL, &fault), status, words);
    assert_null(dataset);
}

TEST(a_bad_view_is_named) {
    const double *x = normals(8);
    refused(mlc_matrix_f64(x, 0, 2), MLC_ERROR_DATA, "x has no rows");
    refused(mlc_matrix_f64(x, 2, 0), MLC_ERROR_ARGUMENT, "length 0 along axis 1");
    refused(mlc_matrix_f64(x, -1, 2), MLC_ERROR_ARGUMENT, "length -1 along axis 0");
    refused(mlc_matrix_f64(NULL, 2, 2), MLC_ERROR_ARGUMENT, "data of x is NULL");
    refused(mlc_matrix_f64(x, INT64_MAX, INT64_MAX), MLC_ERROR_MEMORY, "overflows");
    refused(mlc_matrix_f64(x, 1, INT64_C(1) << 31), MLC_ERROR_MEMORY, "the limit is 1073741824");
    refused((mlc_array){(void *)x, MLC_F64, 1, {4}, {INT64_MIN}}, MLC_ERROR_MEMORY, "overflows");
    refused((mlc_array){(void *)x, 9, 1, {4}, {1}}, MLC_ERROR_ARGUMENT, "element type 9");
    refused(mlc_array_of(x, MLC_F64, 7, (int64_t[7]){1}), MLC_ERROR_ARGUMENT, "7 axes");
    refused(mlc_array_of((const char *)x + 1, MLC_F64, 1, &(int64_t){2}), MLC_ERROR_ARGUMENT,
            "not aligned");

    mlc_dataset *dataset;
    const mlc_array four = mlc_vector_f64(x, 4), three = mlc_vector_f64(x, 3);
    fails(mlc_dataset_new(&dataset, NULL, NULL, &fault), MLC_ERROR_ARGUMENT, "x is NULL");
    fails(mlc_dataset_new(&dataset, &four, &three, &fault), MLC_ERROR_ARGUMENT,
          "4 rows, but y has 3");
    fails(mlc_dataset_set_weights(dataset_of(four, four), &three, &fault), MLC_ERROR_ARGUMENT,
          "weights has shape [3]; expected [4, 1]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(any_strides_and_type_read_and_write_the_same),
        TIDY(rows_may_lie_more_than_2_to_the_31_apart),
        TIDY(a_bad_view_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
