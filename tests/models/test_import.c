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

/* Seeded values, of type F64. */
static stored drawn(const char *name, const char *shape, size_t count) {
    return (stored){name, "F64", shape, normals(count), count * sizeof(double)};
}

/* The values 0, 1, 2..., so that each tells where it lay. */
static stored counting(const char *name, const char *shape, size_t count) {
    double *values = zeros(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (double)i;
    return (stored){name, "F64", shape, values, count * sizeof *values};
}

static mlc_model *built_for(const char *steps, int32_t rank, const int64_t *shape) {
    mlc_model *model = model_of("network", "precision=float64", steps);
    ok(mlc_model_build(model, rank, shape, &fault));
    return model;
}

TEST(a_convolutional_network_computes_what_loops_in_pytorchs_layout_do) {
    enum { HEIGHT = 4, WIDTH = 6, CHANNELS = 2, FILTERS = 5, DOWN = 3, ACROSS = 4, FLAT = 60 };
    const stored file[] = {
        drawn("0.weight", "5,2,2,3", 60),    drawn("0.bias", "5", FILTERS),
        drawn("2.running_mean", "60", FLAT), counting("2.running_var", "60", FLAT),
        drawn("3.weight", "1,60", FLAT),     {0}};
    write_file(file);
    const double *kernel = file[0].data, *bias = file[1].data, *mean = file[2].data,
                 *weights = file[4].data, *x = normals((size_t)HEIGHT * WIDTH * CHANNELS);
    double wanted = 0;
    for (int k = 0; k < FLAT; k++) {
        const int filter = k / (DOWN * ACROSS), i = k / ACROSS % DOWN, j = k % ACROSS;
        double sum = bias[filter];
        for (int tap = 0; tap < 12; tap++)
            sum += kernel[filter * 12 + tap] *
                   x[((i + tap / 3 % 2) * WIDTH + j + tap % 3) * CHANNELS + tap / 6];
        wanted += weights[k] * (sum - mean[k]) / sqrt(k + 0.5);
    }
    const int64_t shape[] = {1, HEIGHT, WIDTH, CHANNELS};
    mlc_model *model = built_for(
        "conv2d filters=5 size=2,3; flatten; batch_norm epsilon=0.5; dense units=1 bias=false", 3,
        shape + 1);
    ok(mlc_model_import_pytorch(model, path, NULL, &fault));
    const mlc_dataset *row = dataset_of(mlc_array_of(x, MLC_F64, 4, shape), (mlc_array){0});
    near(*predictions_of(model, row, 1, 1), wanted, 1e-12);
}

/* Of a sequence of 3 steps and 2 channels. */
static const double by_channel[] = {0, 3, 1, 4, 2, 5}, by_step[] = {0, 1, 2, 3, 4, 5};

static mlc_status import_head(const char *front, const char *modules, const double *wanted) {
    char steps[200];
    snprintf(steps, sizeof steps, "%s; dense units=1 bias=false name=head", front);
    mlc_model *model = built_for(steps, 2, (int64_t[]){3, 2});
    const mlc_status status = mlc_model_import_pytorch(model, path, modules, &fault);
    if (!status)
        all_near(tensor_of(model, "head.weights"), wanted, 6, 0);
    return status;
}

TEST(a_flattened_sequence_has_the_order_of_the_module_before) {
    const stored head = counting("head.weight", "1,6", 6), conv = drawn("0.weight", "2,2,1", 4);
    WRITE(conv, head);
    ok(import_head("conv1d filters=2 size=1 bias=false; dropout; flatten", "", by_channel));
    ok(import_head("conv1d filters=2 size=1 bias=false; flatten", "flatten1=channels_last",
                   by_step));
    fails(import_head("conv1d filters=2 size=1 bias=false; flatten", "flatten1=rows", NULL),
          MLC_ERROR_OPTION, "expected channels_first or channels_last");
    fails(import_head("conv1d filters=2 size=1 bias=false; add from=input; flatten", "", NULL),
          MLC_ERROR_OPTION, "either order");

    const stored in = drawn("0.weight_ih_l0", "2,2", 4), back = drawn("0.weight_hh_l0", "2,2", 4);
    WRITE(in, back, head);
    ok(import_head("rnn units=2 output=all; flatten", "", by_step));
    ok(import_head("rnn units=2 output=all; max_pool size=1; flatten", "", by_channel));

    WRITE(in, back, F32("1.running_mean", "2", 0, 0), F32("1.running_var", "2", 1, 1), head);
    const char *const normed = "rnn units=2 output=all; batch_norm; flatten";
    fails(import_head(normed, "", NULL), MLC_ERROR_OPTION, "give flatten1=channels_first or");
    ok(import_head(normed, "flatten1=channels_first", by_channel));
}

TEST(the_order_of_a_flattened_input_can_be_given) {
    WRITE(counting("head.weight", "1,6", 6));
    ok(import_head("flatten", "", by_step));
    ok(import_head("flatten", "flatten1=channels_first", by_channel));
    ok(import_head("dropout; flatten", "flatten1=channels_first", by_channel));
    fails(import_head("flatten; flatten", "flatten2=channels_first", NULL), MLC_ERROR_OPTION,
          "has no effect, as flatten1 gives flat rows");
}

TEST(the_order_of_flattened_columns_is_followed_through_joins) {
    WRITE(drawn("0.weight", "2,2,2", 8), drawn("1.weight", "2,4", 8),
          counting("head.weight", "1,6", 6));
    ok(import_head("conv1d filters=2 size=2 bias=false; flatten; dense units=2 bias=false; "
                   "concat from=flatten1",
                   "", (double[]){0, 1, 2, 4, 3, 5}));
    fails(import_head("conv1d filters=2 size=2 bias=false; flatten; dense units=4 bias=false; "
                      "add from=flatten1",
                      "", NULL),
          MLC_ERROR_OPTION, "add1 joins dense1 and flatten1");
}

TEST(a_stacked_module_feeds_consecutive_layers) {
    WRITE(F32("0.weight", "3,2", 1, 2, 3, 4, 5, 6), counting("1.weight_ih_l0", "4,2", 8),
          drawn("1.weight_hh_l0", "4,1", 4), F32("1.bias_ih_l0", "4", 1, 2, 3, 4),
          F32("1.bias_hh_l0", "4", 10, 20, 30, 40), counting("1.weight_ih_l1", "4,1", 4),
          drawn("1.weight_hh_l1", "4,1", 4), drawn("2.weight_ih_l0", "4,1", 4),
          F32("2.weight_hh_l0", "4,1", 5, 6, 7, 8));
    const char *const steps = "embedding tokens=3 size=2; lstm units=1 output=all; dropout; "
                              "lstm units=1 output=all; lstm units=1";
    const char *const namings[] = {"", "lstm1=1", "lstm3=2 lstm2=1 lstm1=1"};
    for (size_t i = 0; i < COUNT(namings); i++) {
        mlc_model *model = built(steps, 5);
        ok(mlc_model_import_pytorch(model, path, namings[i], &fault));
        all_near(tensor_of(model, "embedding1.weights"), ((double[]){1, 2, 3, 4, 5, 6}), 6, 0);
        all_near(tensor_of(model, "lstm1.input_weights"), ((double[]){0, 2, 4, 6, 1, 3, 5, 7}), 8,
                 0);
        all_near(tensor_of(model, "lstm1.bias"), ((double[]){11, 22, 33, 44}), 4, 0);
        all_near(tensor_of(model, "lstm2.input_weights"), by_step, 4, 0);
        all_near(tensor_of(model, "lstm3.recurrent_weights"), ((double[]){5, 6, 7, 8}), 4, 0);
        all_near(tensor_of(model, "lstm3.bias"), ((double[4]){0}), 4, 0);
    }
    refused("embedding tokens=3 size=2; lstm units=1", MLC_ERROR_FILE, "1.weight_ih_l1, of shape");
    refused("embedding tokens=3 size=2; gru units=1", MLC_ERROR_FILE, "needs [3, 2]");
    refused("embedding tokens=3 size=2; lstm units=1 bidirectional=true", MLC_ERROR_FILE,
            "has no weight_ih_l0_reverse");
}

TEST(a_gru_keeps_its_biases_apart_in_each_direction) {
    WRITE(drawn("weight_ih_l0", "3,1", 3), drawn("weight_hh_l0", "3,1", 3),
          F32("bias_ih_l0", "3", 1, 2, 3), F32("bias_hh_l0", "3", 4, 5, 6),
          drawn("weight_ih_l0_reverse", "3,1", 3), counting("weight_hh_l0_reverse", "3,1", 3),
          F32("bias_ih_l0_reverse", "3", 7, 8, 9), F32("bias_hh_l0_reverse", "3", -1, -2, -3));
    mlc_model *model = built("gru units=1 bidirectional=true", 4);
    ok(mlc_model_import_pytorch(model, path, NULL, &fault));
    all_near(tensor_of(model, "gru1.bias"), ((double[]){1, 2, 3}), 3, 0);
    all_near(tensor_of(model, "gru1.recurrent_bias"), ((double[]){4, 5, 6}), 3, 0);
    all_near(tensor_of(model, "gru1.reverse_bias"), ((double[]){7, 8, 9}), 3, 0);
    all_near(tensor_of(model, "gru1.reverse_recurrent_bias"), ((double[]){-1, -2, -3}), 3, 0);
    all_near(tensor_of(model, "gru1.reverse_recurrent_weights"), by_step, 3, 0);
}

TEST(a_kernel_is_set_and_read_by_its_axes_with_any_strides) {
    mlc_model *model = built_for("conv2d filters=5 size=2,3", 3, (int64_t[]){4, 4, 4});
    double *theirs = normals(120), *back = zeros(120, sizeof *back);
    mlc_array turned = {theirs, MLC_F64, 4, {2, 3, 4, 5}, {3, 1, 6, 24}};
    ok(mlc_model_set_tensor(model, "conv2d1.weights", &turned, &fault));
    const double *ours = tensor_of(model, "conv2d1.weights");
    for (size_t i = 0; i < 120; i++)
        near(ours[i], theirs[i % 5 * 24 + i / 5 % 4 * 6 + i / 20], 0);
    turned.data = back;
    ok(mlc_model_get_tensor(model, "conv2d1.weights", &turned, &fault));
    all_near(back, theirs, 120, 0);
    turned = mlc_array_of(theirs, MLC_F64, 4, (int64_t[]){3, 2, 4, 5});
    fails(mlc_model_set_tensor(model, "conv2d1.weights", &turned, &fault), MLC_ERROR_ARGUMENT,
          "has shape [3, 2, 4, 5]; expected [2, 3, 4, 5]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_sequential_network_computes_what_its_formulas_say),
        TIDY(modules_are_found_by_name_and_never_guessed),
        TIDY(half_precision_is_widened_exactly),
        TIDY(a_mismatch_names_the_tensor_and_changes_nothing),
        TIDY(the_outputs_are_not_rescaled_by_targets_seen_before),
        TIDY(a_convolutional_network_computes_what_loops_in_pytorchs_layout_do),
        TIDY(a_flattened_sequence_has_the_order_of_the_module_before),
        TIDY(the_order_of_a_flattened_input_can_be_given),
        TIDY(the_order_of_flattened_columns_is_followed_through_joins),
        TIDY(a_stacked_module_feeds_consecutive_layers),
        TIDY(a_gru_keeps_its_biases_apart_in_each_direction),
        TIDY(a_kernel_is_set_and_read_by_its_axes_with_any_strides),
    };
    const int file = mkstemp(path);
    if (file < 0 || close(file))
        return 1;
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return unlink(path) || failed;
}
