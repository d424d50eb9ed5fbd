/* The Fashion-MNIST examples, and the benchmark's use of the same files, on tiny images. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { CLASSES = 10, SIDE = 28 };

static gzFile start_idx(const char *part, const char *content, bool gzipped, int rank,
                        uint8_t count) {
    char path[64];
    snprintf(path, sizeof path, "%s-%s-idx%d-ubyte%s", part, content, rank, gzipped ? ".gz" : "");
    gzFile file = gzopen(path, gzipped ? "wb" : "wbT");
    assert_non_null(file);
    const uint8_t header[] = {0, 0, 8, (uint8_t)rank, 0, 0, 0, count, 0, 0, 0, SIDE, 0, 0, 0, SIDE};
    gzwrite(file, header, 4 + 4 * (unsigned)rank);
    return file;
}

/* An image of class c is bright in every tenth pixel, from pixel c. The first `mislabelled` images
 * get the next class's label. */
static void write_part(const char *part, bool gzipped, uint8_t count, int mislabelled) {
    gzFile images = start_idx(part, "images", gzipped, 3, count);
    gzFile labels = start_idx(part, "labels", gzipped, 1, count);
    for (int i = 0; i < count; i++) {
        for (int pixel = 0; pixel < SIDE * SIDE; pixel++)
            gzputc(images, (pixel % CLASSES == i % CLASSES ? 200 : 0) + (7 * pixel + 3 * i) % 41);
        gzputc(labels, (i + (i < mislabelled)) % CLASSES);
    }
    assert_int_equal(gzclose(images), Z_OK);
    assert_int_equal(gzclose(labels), Z_OK);
}

static int write_files(void **state) {
    if (enter_scratch_folder(state))
        return 1;
    write_part("train", true, 100, 0);
    write_part("t10k", false, 20, 3);
    return 0;
}

static void the_example_gets_all_but_the_mislabelled_right(void **state) {
    (void)state;
    const char *printed = run(0, "\"$EXAMPLES/fashion\" .");
    assert_contains(printed, "100%");
    assert_contains(printed, "Test accuracy: 85.00% of 20 images");
}

static void the_example_names_a_missing_file(void **state) {
    (void)state;
    assert_contains(run(1, "\"$EXAMPLES/fashion\" nowhere"), "nowhere/train-images-idx3-ubyte");
    assert_contains(run(1, "\"$EXAMPLES/fashion\""), "Usage");
}

static void the_convolutional_example_scores_and_draws(void **state) {
    (void)state;
    const char *printed = run(0, "\"$EXAMPLES/cnn\" . 1 1");
    assert_contains(printed, "Test accuracy: ");
    assert_contains(printed, "Drew classes.png");
    assert_contains(read_text("filters.png"), "PNG");
}

static double number_after(const char *text, const char *first, const char *second) {
    assert_contains(text, first);
    text = strstr(text, first);
    assert_contains(text, second);
    return strtod(strstr(text, second) + strlen(second), NULL);
}

static void depth_hurts_a_plain_network_and_sigmoids_starve_it(void **state) {
    (void)state;
    const char *printed = run(0, "\"$EXAMPLES/depth\" .");
    assert_true(number_after(printed, "plain", "32 layers") >
                2 * number_after(printed, "plain", "2 layers"));
    assert_true(number_after(printed, "sigmoid", ":") < 1e-6 * number_after(printed, "ReLU", ":"));
}

/* The images above are shifts of one another, which a strip cannot tell apart. These are bright in
 * two rows of their class's own, and dark at their sides. */
static void write_bands(const char *part, uint8_t count) {
    gzFile images = start_idx(part, "images", false, 3, count);
    gzFile labels = start_idx(part, "labels", false, 1, count);
    for (int i = 0; i < count; i++) {
        for (int pixel = 0; pixel < SIDE * SIDE; pixel++)
            gzputc(images, 200 * (pixel / SIDE / 2 == i % CLASSES && pixel % SIDE / 10 == 1));
        gzputc(labels, i % CLASSES);
    }
    assert_int_equal(gzclose(images), Z_OK);
    assert_int_equal(gzclose(labels), Z_OK);
}

static void the_strips_are_read(void **state) {
    (void)state;
    run(0, "mkdir bands");
    write_bands("bands/train", 100);
    write_bands("bands/t10k", 20);
    const char *printed = run(0, "\"$EXAMPLES/strips\" bands 'epochs=20 batch_size=5'");
    assert_true(number_after(printed, "Label errors", ":") < 15);
}

static void the_benchmark_scores_on_the_test_files(void **state) {
    (void)state;
    run(0, "\"$BENCH\" descent --problem network --data . --layers 784-16-10 --batch 10 --rate 0.1 "
           "--epochs 20 --seeds 1 --output out");
    json_t *result = read_json("out/descent.json");
    assert_near(number_in(row_in(result, "methods", "problem", "network"), "test_score"), 0.85, 0);
    json_decref(result);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_example_gets_all_but_the_mislabelled_right),
        cmocka_unit_test(the_example_names_a_missing_file),
        cmocka_unit_test(the_convolutional_example_scores_and_draws),
        cmocka_unit_test(depth_hurts_a_plain_network_and_sigmoids_starve_it),
        cmocka_unit_test(the_strips_are_read),
        cmocka_unit_test(the_benchmark_scores_on_the_test_files),
    };
    return cmocka_run_group_tests(tests, write_files, leave_scratch_folder);
}
