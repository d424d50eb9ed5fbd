/* Rows with other steps, or images of another size, than a model was built with. The answer to
 * compare with is that of a model which was built for them from the same seed. */
#include "models/sequences.h"

static const char *const precise = "precision=float64 optimizer=sgd learning_rate=0.1 loss=mse";

/* With their outputs for 5 steps, and how many more each further step gives. */
static const struct {
    const char *steps;
    size_t outputs, more;
} networks[] = {
    {"standardize; lstm units=3; dense units=1", 1, 0},
    {"conv1d filters=3 size=2 bias=false; batch_norm; dense units=2 bias=false; batch_norm", 8, 2},
    {"conv1d filters=3 size=3 activation=relu; max_pool; global_max_pool; dense units=1", 1, 0},
};

TEST(any_steps_are_predicted_and_fitted) {
    seed_random(1);
    for (size_t n = 0; n < COUNT(networks); n++) {
        mlc_model *model = built_for(precise, networks[n].steps, 8, 2);
        mlc_predictor *predictor;
        ok(mlc_predictor_new(&predictor, model, &fault));
        const size_t counts[] = {5, 40, 8, 6};
        for (size_t c = 0; c < COUNT(counts); c++) {
            const size_t steps = counts[c],
                         width = networks[n].outputs + networks[n].more * (steps - 5);
            mlc_model *own = built_for(precise, networks[n].steps, steps, 2);
            const mlc_array x = cube_of(normals(12 * steps * 2), 12, steps, 2);
            const mlc_array y = networks[n].more ? cube_of(normals(12 * width), 12, width / 2, 2)
                                                 : mlc_vector_f64(normals(12), 12);
            const mlc_dataset *data = dataset_of(x, y);
            const double *wanted = predictions_of(own, data, 12, width);
            all_near(predictions_of(model, data, 12, width), wanted, 12 * width, 1e-12);
            near(loss_of(model, data), loss_of(own, data), 1e-12);

            for (size_t rows = 1; rows <= 12; rows += 11) {
                const mlc_array some = cube_of(x.data, rows, steps, 2);
                const mlc_array got =
                    mlc_matrix_f64(normals(12 * width), (int64_t)rows, (int64_t)width);
                ok(mlc_predictor_predict(predictor, &some, &got, &fault));
                all_near(got.data, wanted, rows * width, 1e-12);
                ok(mlc_model_forward(model, &some, 0, &got, &fault));
                all_near(got.data, wanted, rows * width, 1e-12);
            }
            mlc_model *copy = clone_of(model);
            ok(mlc_model_partial_fit(copy, data, &fault));
            ok(mlc_model_partial_fit(own, data, &fault));
            assert_true(same_bits(copy, own));
        }
        mlc_predictor_free(predictor);
    }
}

TEST(the_own_loop_takes_gradients_through_any_steps) {
    seed_random(2);
    mlc_model *model = built_for(precise, networks[0].steps, 8, 2);
    const size_t counts[] = {20, 3, 8};
    for (size_t c = 0; c < COUNT(counts); c++) {
        const size_t size = 3 * counts[c] * 2;
        mlc_model *both[] = {model, built_for(precise, networks[0].steps, counts[c], 2)};
        const mlc_array x = cube_of(normals(size), 3, counts[c], 2);
        const mlc_array y = mlc_vector_f64(normals(3), 3);
        double *gradients[] = {normals(size), normals(size)};
        for (size_t k = 0; k < 2; k++) {
            const mlc_array dx = cube_of(gradients[k], 3, counts[c], 2);
            ok(mlc_model_forward(both[k], &x, 1, &y, &fault));
            ok(mlc_model_backward(both[k], &y, &dx, &fault));
        }
        all_near(gradients[0], gradients[1], size, 1e-12);
    }
}

/* Each row is a chunk, without its padding. */
static mlc_status next_row(mlc_dataset **chunk, int64_t index, void *user, mlc_error *error) {
    const sequences *s = user;
    if ((size_t)index == s->rows)
        return MLC_OK;
    const mlc_array x = row_alone(*s, (size_t)index);
    const mlc_array y = mlc_vector_f64((double *)s->y.data + index, 1);
    return mlc_dataset_new(chunk, &x, &y, error);
}

TEST(chunks_and_validation_rows_may_have_their_own_steps) {
    seed_random(3);
    sequences s = random_sequences(20, 2, 9, 2);
    s.lengths[0] = 4;
    mlc_dataset *stream;
    ok(mlc_dataset_new_stream(&stream, next_row, &s, &fault));
    kept_dataset(stream);
    const char *options = "epochs=3 batch_size=all optimizer=sgd precision=float64";
    mlc_model *streamed = model_of("network", options, networks[0].steps);
    ok(mlc_model_fit(streamed, stream, ragged(padded(s, 30, NAN)), &fault));
    mlc_model *whole = model_of("network", options, networks[0].steps);
    ok(mlc_model_fit(whole, ragged(s), stream, &fault));
    all_near(predictions_of(streamed, ragged(s), 20, 1), predictions_of(whole, ragged(s), 20, 1),
             20, 1e-10);

    fails(mlc_model_fit(model_of("network", "", "lstm output=all; flatten; dense"), stream, NULL,
                        &fault),
          MLC_ERROR_ARGUMENT, "takes only 4, as it flattens them at flatten1");
    fails(mlc_model_fit(model_of("linear", "", ""), stream, NULL, &fault), MLC_ERROR_DATA,
          "but the first had 8");
}

/* An image of 4 by 6, and then one of 6 by 4. */
static mlc_status next_image(mlc_dataset **chunk, int64_t index, void *user, mlc_error *error) {
    const mlc_array x = cube_of(user, 1, index ? 6 : 4, index ? 4 : 6);
    const mlc_array y = mlc_vector_f64(user, 1);
    return index < 2 ? mlc_dataset_new(chunk, &x, &y, error) : MLC_OK;
}

TEST(a_stream_of_images_cannot_turn_them) {
    mlc_dataset *stream;
    ok(mlc_dataset_new_stream(&stream, next_image, normals(24), &fault));
    mlc_model *model = model_of("network", "epochs=1", "conv2d filters=2; global_max_pool; dense");
    fails(mlc_model_fit(model, kept_dataset(stream), NULL, &fault), MLC_ERROR_DATA,
          "chunk 1: x has length 6 along axis 1, but in the first it had 4");
}

TEST(flat_rows_are_no_images) {
    mlc_model *model = model_of("network", "", "conv2d filters=2");
    fails(mlc_model_build(model, 1, (int64_t[]){784}, &fault), MLC_ERROR_OPTION,
          "input gives flat rows; x must be [rows, height, width, channels]");
}

static mlc_status predict_shape(const mlc_model *model, int32_t rank, const int64_t *shape) {
    const mlc_array output = mlc_vector_f64(normals(1), 1);
    return mlc_model_predict(
        model, dataset_of(mlc_array_of(normals(200), MLC_F64, rank, shape), (mlc_array){0}),
        &output, &fault);
}

TEST(other_steps_are_refused_with_the_reason) {
    const mlc_model *fixed = built_for("", "lstm output=all; flatten; dense units=1", 8, 2);
    fails(predict_shape(fixed, 3, (int64_t[]){1, 9, 2}), MLC_ERROR_ARGUMENT,
          "x has 9 steps, but the model takes only 8, as it flattens them at flatten1");
    const mlc_model *free_of_it = built_for("", networks[2].steps, 8, 2);
    fails(predict_shape(free_of_it, 3, (int64_t[]){1, 3, 2}), MLC_ERROR_DATA,
          "x has 3 steps: layer max_pool1");
    fails(predict_shape(free_of_it, 3, (int64_t[]){1, 8, 3}), MLC_ERROR_ARGUMENT,
          "x is [rows, 8, 3], but the model takes [rows, steps, 2]");
    fails(predict_shape(free_of_it, 3, (int64_t[]){1, 4, 4}), MLC_ERROR_ARGUMENT,
          "x is [rows, 4, 4]");
    fails(predict_shape(free_of_it, 4, (int64_t[]){1, 2, 4, 2}), MLC_ERROR_ARGUMENT,
          "along axis 1");
}

static mlc_model *for_images(const char *steps, int64_t height, int64_t width) {
    mlc_model *model = model_of("network", precise, steps);
    ok(mlc_model_build(model, 3, (int64_t[]){height, width, 2}, &fault));
    return model;
}

TEST(a_global_pool_lets_images_have_any_size) {
    seed_random(4);
    const char *steps = "conv2d filters=3 size=3; max_pool; global_average_pool; dense units=1";
    const mlc_model *model = for_images(steps, 6, 8);
    mlc_predictor *predictor;
    ok(mlc_predictor_new(&predictor, model, &fault));
    const int64_t sizes[][2] = {{8, 6}, {4, 4}, {15, 11}, {6, 8}};
    for (size_t c = 0; c < COUNT(sizes); c++) {
        const mlc_array x =
            mlc_array_of(normals(330), MLC_F64, 4, (int64_t[]){1, sizes[c][0], sizes[c][1], 2});
        const mlc_dataset *data = dataset_of(x, (mlc_array){0});
        double wanted = *predictions_of(for_images(steps, sizes[c][0], sizes[c][1]), data, 1, 1),
               got = 0;
        near(*predictions_of(model, data, 1, 1), wanted, 1e-12);
        const mlc_array output = mlc_vector_f64(&got, 1);
        ok(mlc_predictor_predict(predictor, &x, &output, &fault));
        near(got, wanted, 1e-12);
    }
    mlc_predictor_free(predictor);
    assert_int_not_equal(predict_shape(model, 4, (int64_t[]){1, 2, 8, 2}), MLC_OK);
    assert_non_null(strstr(fault.message, "conv2d1"));
    fails(predict_shape(for_images("conv2d filters=1 size=3; dense units=1", 6, 8), 4,
                        (int64_t[]){1, 7, 8, 2}),
          MLC_ERROR_ARGUMENT, "x has images of 7 by 8, but the model takes only 6 by 8");
    fails(predict_shape(model, 3, (int64_t[]){1, 6, 16}), MLC_ERROR_ARGUMENT,
          "x has length 16 along axis 2, but the model takes 8");
}

TEST(windows_are_sequences) {
    seed_random(5);
    const double *values = normals(2 * 30);
    double *copies = zeros(25 * 5 * 2, sizeof(double)), *targets = zeros(25, sizeof(double));
    for (size_t i = 0; i < 25; i++) {
        memcpy(copies + i * 10, values + i * 2, 10 * sizeof *values);
        targets[i] = values[(i + 5) * 2 + 1];
    }
    const mlc_array series = mlc_matrix_f64(values, 30, 2);
    mlc_dataset *windows;
    ok(mlc_dataset_new_windows(&windows, &series, NULL, "length=5 target=1", &fault));
    kept_dataset(windows);
    const mlc_dataset *plain = dataset_of(cube_of(copies, 25, 5, 2), mlc_vector_f64(targets, 25));
    for (size_t n = 0; n < COUNT(networks); n += 2)
        assert_true(same_bits(fitted_to(windows, "network", "epochs=2", networks[n].steps),
                              fitted_to(plain, "network", "epochs=2", networks[n].steps)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(any_steps_are_predicted_and_fitted),
        TIDY(the_own_loop_takes_gradients_through_any_steps),
        TIDY(chunks_and_validation_rows_may_have_their_own_steps),
        TIDY(a_stream_of_images_cannot_turn_them),
        TIDY(flat_rows_are_no_images),
        TIDY(other_steps_are_refused_with_the_reason),
        TIDY(a_global_pool_lets_images_have_any_size),
        TIDY(windows_are_sequences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
