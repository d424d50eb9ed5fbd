/* The LIBSVM reader, with the lines and the numbers that it stands on. */
#include "data/dataset.h"
#include "io/decimal.h"
#include "support.h"

#include <locale.h>
#include <unistd.h>
#include <zlib.h>

static char path[] = "libsvm-XXXXXX";

static void write_file(const char *bytes, size_t size, bool gzipped) {
    gzFile file = gzopen(path, gzipped ? "wb1" : "wbT");
    assert_int_equal(gzfwrite(bytes, 1, size, file), size);
    gzclose(file);
}

static mlc_dataset *read_file(const char *options) {
    mlc_dataset *data;
    ok(mlc_libsvm_read(&data, path, options, &fault));
    return kept_dataset(data);
}

static mlc_dataset *read_text(const char *text, const char *options) {
    write_file(text, strlen(text), false);
    return read_file(options);
}

static void file_is_refused(const char *options, const char *words) {
    mlc_dataset *data;
    fails(mlc_libsvm_read(&data, path, options, &fault), MLC_ERROR_FILE, words);
    assert_non_null(strstr(fault.message, path));
    assert_null(data);
}

static void refused(const char *text, const char *options, const char *words) {
    write_file(text, strlen(text), false);
    file_is_refused(options, words);
}

static void check_sample(const mlc_dataset *data) {
    const mlc_sparse x = data->x.sparse;
    assert_true(data->count == 3 && data->x.columns == 4 && x.size == 3 && data->y.type == MLC_I64);
    assert_memory_equal(x.starts, ((int64_t[]){0, 2, 2, 3}), 4 * sizeof(int64_t));
    assert_memory_equal(x.indices, ((int32_t[]){0, 3, 1}), 3 * sizeof(int32_t));
    assert_memory_equal(x.values, ((double[]){0.5, -20, 3}), 3 * sizeof(double));
    assert_memory_equal(data->y.data, ((int64_t[]){1, -1, 1}), 3 * sizeof(int64_t));
}

static const char sample[] = "1 1:0.5 4:-20\n-1\n1 2:3\n";

TEST(untidy_files_read_as_the_clean_one) {
    static const char *const texts[] = {
        sample,
        "1 1:0.5 4:-20\r\n-1\r\n1 2:3\r\n",
        "1 1:0.5 4:-20\r-1\r1 2:3\r",
        "\xef\xbb\xbf+1 1:0.5 4:-20\n-1\n+1 2:3",
        "  1\t1:0.5  4:-20 \t\n\n \n-1 \n1 2:3 \n\n",
        "# 9:9\n1 1:0.5 4:-20 # 9:9\n-1#\n1 2:3#\n#",
        "1.0 04:-2E+1 1:.5\n-1e0\n1. 2:+3.\n",
        "1 qid:7 1:0.5 4:-20\n-1 qid:7\n1 qid:2 2:3\n",
    };
    for (size_t i = 0; i < 2 * COUNT(texts); i++) {
        write_file(texts[i / 2], strlen(texts[i / 2]), i % 2);
        check_sample(read_file(NULL));
    }
    check_sample(read_text("1 0:0.5 3:-20\n-1\n1 1:3\n", "first_index=0"));
    check_sample(read_text(sample, "columns=4"));
    assert_int_equal(mlc_dataset_columns(read_text(sample, "columns=9")), 9);
    assert_int_equal(mlc_dataset_columns(read_text("1\n2\n", "")), 1);
    assert_int_equal(mlc_dataset_columns(read_text("1 1073741824:1", "")), 1 << 30);
}

TEST(labels_and_groups_are_exact) {
    const mlc_dataset *data = read_text("9007199254740993 qid:-5\n2 qid:9007199254740995\n", "");
    assert_memory_equal(data->y.data, ((int64_t[]){9007199254740993, 2}), 16);
    assert_memory_equal(data->groups.data, ((int64_t[]){-5, 9007199254740995}), 16);
    data = read_text("1\n2.5\n3\n", "");
    assert_true(data->y.type == MLC_F64 && !data->groups.data);
    assert_memory_equal(data->y.data, ((double[]){1, 2.5, 3}), 24);
}

TEST(a_wrong_line_is_named_with_its_cure) {
    refused("1 1:1\r\n\r\n1 0:1\r\n", "",
            "line 3: \"0:1\" has index 0; for a file that counts from 0, set first_index=0");
    refused("1 2:1 2:1", "", "line 1: index 2 comes twice");
    refused("#\n1 5:1 2:1 5:3", "first_index=0", "line 2: index 5 comes twice");
    refused("1 5:1", "columns=4", "\"5:1\" is past columns=4");
    refused("1 4:1", "columns=4 first_index=0", "\"4:1\" is past columns=4");
    refused("1 1073741825:1", "", "limit of 1073741824 columns");
    refused("1 18446744073709551617:1", "", "limit of 1073741824 columns");
    static const char *const values[] = {"nan", "inf", "1e999", "1,5", "", " 1", "1e", "-", "0x1"};
    for (size_t i = 0; i < COUNT(values); i++) {
        char text[32];
        (void)snprintf(text, sizeof text, "1 1:%s\n", values[i]);
        refused(text, "", "has no finite value");
    }
    refused("1 -1:1", "", "\"-1:1\" is not index:value");
    refused("1 0.5 2.5", "", "\"0.5\" is not index:value");
    refused("1,2 1:1", "", "\"1,2\" is not a label");
    refused("1:1 2:1", "", "\"1:1\" is not a label");
    refused("1\nnan 1:1", "", "line 2: \"nan\" is not a label");
    refused("1 qid:a", "", "\"qid:a\" is not a group");
    refused("1 qid:1\n1 1:1", "", "line 2: this row has no qid");
    refused("\xff\xfe+", "", "UTF-16");
    refused("", "", "no rows");
    refused("# nothing\n\n", "", "no rows");
    write_file("1 1:1\0 2:1", 10, false);
    file_is_refused("", "\"1:1\\x00\"");

    mlc_dataset *data;
    fails(mlc_libsvm_read(&data, "no/such", "", &fault), MLC_ERROR_FILE, "no/such: No such file");
    fails(mlc_libsvm_read(&data, ".", "", &fault), MLC_ERROR_FILE, "directory");
    fails(mlc_libsvm_read(&data, path, "colums=3", &fault), MLC_ERROR_OPTION, "mean columns?");
}

TEST(a_gzipped_file_cut_short_at_any_length_is_refused) {
    write_file(sample, strlen(sample), true);
    FILE *file = fopen(path, "rb");
    const size_t size = fread((char[128]){0}, 1, 128, file);
    (void)fclose(file);
    for (size_t length = size - 1; length >= 2; length--) {
        assert_int_equal(truncate(path, (off_t)length), 0);
        file_is_refused("", "cut short");
    }
}

TEST(lines_may_be_long_and_end_anywhere_in_the_buffer) {
    enum { ENTRIES = 40000, BLANKS = 70000 };
    char *text = zeros(ENTRIES, 16), *end = text + sprintf(text, "1");
    for (int k = ENTRIES; k > 0; k--)
        end += sprintf(end, " %d:%d", k, -k);
    const mlc_sparse x = read_text(text, "")->x.sparse;
    assert_int_equal(x.size, ENTRIES);
    for (size_t k = 0; k < ENTRIES; k++)
        assert_true(mlc_sparse_column(&x, k) == k && mlc_sparse_value(&x, k) == -1 - (double)k);

    end = text + sprintf(text, "1"); /* so that a buffer ends between CR and LF */
    for (int i = 0; i < BLANKS; i++)
        end += sprintf(end, "\r\n");
    (void)sprintf(end, "junk");
    refused(text, "", "line 70001: ");
}

static void check_number(const char *text) {
    double got, wanted = strtod(text, NULL);
    assert_ptr_equal(mlc_scan_decimal(text, &got), text + strlen(text));
    assert_memory_equal(&got, &wanted, sizeof got);
}

TEST(numbers_are_rounded_as_by_strtod) {
    static const char *const hard[] = {"9007199254740993",
                                       "9007199254740993.001",
                                       "4503599627370496.5",
                                       "9999999999999999999",
                                       "18446744073709551617",
                                       "-0.0",
                                       "0000000000000000000000.00000000000000000000",
                                       "1e23",
                                       "1e-00005",
                                       "1e-99999",
                                       "1.7976931348623157e308"};
    for (size_t i = 0; i < COUNT(hard); i++)
        check_number(hard[i]);
    seed_random(1);
    for (int trial = 0; trial < 40000; trial++) {
        char text[80];
        const double value = normal() * pow(10, (double)between(0, 44) - 24);
        const long double tie = ((long double)value + nextafter(value, 0)) / 2;
        (void)snprintf(text, sizeof text, trial % 2 ? "%.*Lg" : "%.*Lf", (int)between(1, 22), tie);
        check_number(text);
    }
}

TEST(a_decimal_comma_locale_changes_nothing) {
    if (!setlocale(LC_ALL, "de_DE.UTF-8"))
        skip();
    const mlc_dataset *data = read_text("1 1:0.5 4:-20.000000000000000000000\n-1\n1 2:3\n", "");
    assert_non_null(setlocale(LC_ALL, "C"));
    check_sample(data);
}

/* The figures are those of scikit-learn's load_svmlight_file. */
TEST(published_files_are_read) {
    static const struct {
        const char *name;
        size_t rows, columns, entries;
        double labels, values; /* the sums of the labels, and of each value times its index */
    } files[] = {{"libsvm/heart_scale", 270, 13, 3378, -30, -7168.5296029},
                 {"libsvm/agaricus.txt.train", 6513, 126, 143286, 3140, 8857667},
                 {"libsvm/agaricus.txt.test", 1611, 126, 35442, 776, 2191751}};
    for (size_t f = 0; f < COUNT(files); f++) {
        char *bytes = zeros(1 << 20, 1);
        write_file(bytes, fread(bytes, 1, 1 << 20, open_data(files[f].name)), f % 2);
        const mlc_dataset *data = read_file("columns=auto first_index=1");
        const mlc_sparse x = data->x.sparse;
        assert_true(data->count == files[f].rows && data->x.columns == files[f].columns &&
                    x.size == files[f].entries && data->y.type == MLC_I64);
        double labels = 0, values = 0;
        for (size_t i = 0; i < data->count; i++)
            labels += mlc_array_get(&data->y, i, 0);
        for (size_t k = 0; k < x.size; k++)
            values += mlc_sparse_value(&x, k) * (double)(mlc_sparse_column(&x, k) + 1);
        near(labels, files[f].labels, 0);
        near(values, files[f].values, 1e-9);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(untidy_files_read_as_the_clean_one),
        TIDY(labels_and_groups_are_exact),
        TIDY(a_wrong_line_is_named_with_its_cure),
        TIDY(a_gzipped_file_cut_short_at_any_length_is_refused),
        TIDY(lines_may_be_long_and_end_anywhere_in_the_buffer),
        TIDY(numbers_are_rounded_as_by_strtod),
        TIDY(a_decimal_comma_locale_changes_nothing),
        TIDY(published_files_are_read),
    };
    close(mkstemp(path));
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(path);
    return failures;
}
