/* Importing a PyTorch state_dict. bench/peers/imports.py compares with PyTorch itself. */
#include "support.h"

#include <unistd.h>

static char path[] = "/tmp/mlcore-import-XXXXXX";

typedef struct {
    const char *name, *type, *shape;
    const void *data;
    size_t size;
} stored;

#define F32(name, shape, ...)                                                                      \
    { name, "F32", shape, (float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) }
#define WRITE(...) write_file((stored[]){__VA_ARGS__, {0}})

static void write_file(const stored *tensors) {
    char header[2048];
    size_t length = 0, offset = 0;
    for (const stored *one = tensors; one->name; offset += one++->size)
        length += (size_t)snprintf(
            header + length, sizeof header - length,
            "%c\"%s\":{\"dtype\":\"%s\",\"shape\":[%s],\"data_offsets\":[%zu,%zu]}",
            length ? ',' : '{', one->name, one->type, one->shape, offset, offset + one->size);
    header[length++] = '}';
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(&(uint64_t){length}, 8, 1, file), 1);
    assert_int_equal(fwrite(header, length, 1, file), 1);
    for (const stored *one = tensors; one->name; one++)
        assert_int_equal(fwrite(one->data, one->size, 1, file), 1);
    assert_int_equal(fclose(file), 0);
}

static mlc_model *built(const char *steps, int64_t inputs) {
    mlc_model *model = model_of("network", "", steps);
    ok(mlc_model_build(model, 1, &inputs, &fault));
    return model;
}

TEST(a_sequential_network_computes_what_its_formulas_say) {
    WRITE({"9.num_batches_tracked", "I64", "", &(int64_t){7}, 8}, F32("10.weight", "1,2", 1, 10),
          F32("10.bias", "1", 0.5F), F32("2.weight", "2,3", 1, 2, 3, 4, 5, 6),
          F32("2.bias", "2", 1, -1), F32("9.weight", "2", 2, 3), F32("9.bias", "2", 0, 1),
          F32("9.running_mean", "2", 1, 4), F32("9.running_var", "2", 4, 16));
    mlc_model *model = built("dense units=2; batch_norm epsilon=1e-30; dropout; dense units=1", 3);
    ok(mlc_model_import_pytorch(model, path, NULL, &fault));
    const mlc_dataset *row = dataset_of(mlc_matrix_f64((double[]){1, 0, 2}, 1, 3), (mlc_array){0});
    const double first = (8.0 - 1) / 2 * 2, second = (15.0 - 4) / 4 * 3 + 1;
    near(*predictions_of(model, row, 1, 1), first + 10 * second + 0.5, 1e-5);
}

TEST(modules_are_found_by_name_and_never_guessed) {
    WRITE(F32("head.weight", "1,1", 3), F32("body.0.weight", "1,1", 2));
    const char *const steps = "dense units=1 bias=false; dense units=1 bias=false name=out";
    mlc_model *model = built(steps, 1);
    fails(mlc_model_import_pytorch(model, path, NULL, &fault), MLC_ERROR_FILE,
          "name the one for layer dense1");
    fails(mlc_model_import_pytorch(model, path, "out=tail", &fault), MLC_ERROR_FILE, "\"tail\"");
    fails(mlc_model_import_pytorch(model, path, "in=head", &fault), MLC_ERROR_OPTION, "\"in\"");
    ok(mlc_model_import_pytorch(model, path, " out=head ", &fault));
    near(*tensor_of(model, "dense1.weights"), 2, 0);

    model = built("dense units=1 bias=false name=head; dense units=1 bias=false", 1);
    ok(mlc_model_import_pytorch(model, path, NULL, &fault));
    near(*tensor_of(model, "head.weights"), 3, 0);

    WRITE(F32("dense0.weight", "1,1", 3), F32("dense1.weight", "1,1", 2));
    fails(mlc_model_import_pytorch(built(steps, 1), path, NULL, &fault), MLC_ERROR_FILE,
          "name the one for layer out");
}

TEST(half_precision_is_widened_exactly) {
    WRITE({"weight", "F16", "4,1", (uint16_t[]){0x3c00, 0xc100, 0x0001, 0x7bff}, 8},
          {"bias", "BF16", "4", (uint16_t[]){0x3f80, 0xc049, 0x8000, 0x7f7f}, 8});
    mlc_model *model = built("dense units=4", 1);
    ok(mlc_model_import_pytorch(model, path, NULL, &fault));
    all_near(tensor_of(model, "dense1.weights"), ((double[]){1, -2.5, 0x1p-24, 65504}), 4, 0);
    all_near(tensor_of(model, "dense1.bias"), ((double[]){1, -3.140625, 0, 0x1.fep127}), 4, 0);
}

static void refused(const char *steps, mlc_status status, const char *words) {
    mlc_model *model = built(steps, 2);
    const mlc_model *before = clone_of(model);
    fails(mlc_model_import_pytorch(model, path, NULL, &fault), status, words);
    assert_non_null(strstr(fault.message, path));
    assert_true(same_bits(model, before));
}

TEST(a_mismatch_names_the_tensor_and_changes_nothing) {
    WRITE(F32("0.weight", "1,2", 1, 2), F32("0.bias", "1", 3), F32("2.weight", "2,1", 4, NAN));
    refused("dense units=1; dense units=3", MLC_ERROR_FILE,
            "tensor 2.weight: its shape is [2, 1], but dense2.weights needs [3, 1]");
    refused("dense units=1; dense units=2 bias=false", MLC_ERROR_DATA, "tensor 2.weight");
    refused("dense units=1", MLC_ERROR_FILE, "2.weight, of shape [2, 1], has no place");
    refused("dense units=1; dense units=2; dense units=1", MLC_ERROR_FILE, "for layer dense3");
    refused("maxout units=1", MLC_ERROR_OPTION, "maxout1");
    WRITE(F32("0.weight", "1,2", 1, 2));
    refused("dense units=1", MLC_ERROR_FILE, "module \"0\" has no bias, which dense1.bias needs");
    WRITE({"0.weight", "I32", "1,2", (int32_t[]){1, 2}, 8});
    refused("dense units=1", MLC_ERROR_FILE, "of type I32");
    fails(mlc_model_import_pytorch(model_of("network", "", "dense"), path, NULL, &fault),
          MLC_ERROR_STATE, "mlc_model_build");
}

TEST(the_outputs_are_not_rescaled_by_targets_seen_before) {
    WRITE(F32("weight", "1,1", 3), F32("bias", "1", 1));
    const mlc_dataset *rows =
        dataset_of(mlc_vector_f64((double[]){4, 6}, 2), mlc_vector_f64((double[]){100, 300}, 2));
    mlc_model *model = model_of("network", "", "standardize; dense");
    ok(mlc_model_build_for(model, rows, &fault));
    ok(mlc_model_import_pytorch(model, path, NULL, &fault));
    all_near(predictions_of(model, rows, 2, 1), ((double[]){-2, 4}), 2, 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_sequential_network_computes_what_its_formulas_say),
        TIDY(modules_are_found_by_name_and_never_guessed),
        TIDY(half_precision_is_widened_exactly),
        TIDY(a_mismatch_names_the_tensor_and_changes_nothing),
        TIDY(the_outputs_are_not_rescaled_by_targets_seen_before),
    };
    const int file = mkstemp(path);
    if (file < 0 || close(file))
        return 1;
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return unlink(path) || failed;
}
