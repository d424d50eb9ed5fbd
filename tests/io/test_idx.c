/* The IDX reader. */
#include "support.h"

#include <unistd.h>
#include <zlib.h>

static char path[] = "idx-XXXXXX";
static mlc_array array;

static mlc_status read_back(const void *bytes, size_t size, bool gzipped) {
    gzFile file = gzopen(path, gzipped ? "wb" : "wbT");
    assert_int_equal(gzfwrite(bytes, 1, size, file), size);
    gzclose(file);
    mlc_free(array.data);
    return mlc_idx_read(&array, path, &fault);
}

static const unsigned char images[] = {0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0,
                                       1, 0, 0, 0, 3, 1, 2, 3, 4, 5, 255};

TEST(plain_and_gzipped_files_agree) {
    for (int gzipped = 0; gzipped < 2; gzipped++) {
        ok(read_back(images, sizeof images, gzipped));
        assert_true(array.type == MLC_U8 && array.rank == 3);
        assert_memory_equal(array.shape, ((int64_t[]){2, 1, 3}), 3 * sizeof(int64_t));
        assert_memory_equal(array.strides, ((int64_t[]){3, 3, 1}), 3 * sizeof(int64_t));
        assert_memory_equal(array.data, images + 16, 6);
    }
}

TEST(every_type_is_big_endian) {
    ok(read_back("\0\0\x09\1\0\0\0\2\xfe\x7f", 10, false));
    assert_memory_equal(array.data, ((int32_t[]){-2, 127}), 8);
    ok(read_back("\0\0\x0b\1\0\0\0\2\xff\x00\x01\x02", 12, false));
    assert_memory_equal(array.data, ((int32_t[]){-256, 258}), 8);
    ok(read_back("\0\0\x0c\1\0\0\0\1\x80\0\0\1", 12, false));
    assert_true(array.type == MLC_I32 && *(int32_t *)array.data == INT32_MIN + 1);
    ok(read_back("\0\0\x0d\1\0\0\0\1\xc0\x20\0\0", 12, false));
    assert_true(array.type == MLC_F32 && *(float *)array.data == -2.5F);
    ok(read_back("\0\0\x0e\1\0\0\0\1\x3f\xf8\0\0\0\0\0\0", 16, true));
    assert_true(array.type == MLC_F64 && *(double *)array.data == 1.5);
}

TEST(a_file_cut_short_at_any_length_is_refused) {
    for (size_t length = 0; length < sizeof images; length++)
        fails(read_back(images, length, false), MLC_ERROR_FILE, "the file ends after");
    ok(read_back(images, sizeof images, true));
    unsigned char packed[128];
    FILE *file = fopen(path, "rb");
    const size_t size = fread(packed, 1, sizeof packed, file);
    (void)fclose(file);
    for (size_t length = 0; length < size; length++) {
        fails(read_back(packed, length, false), MLC_ERROR_FILE, path);
        assert_null(array.data);
    }
    packed[size - 6] ^= 1; /* in the checksum */
    fails(read_back(packed, size, false), MLC_ERROR_FILE, "damaged");
}

TEST(other_files_are_named_for_what_is_wrong) {
    fails(read_back("a,b\n1,2\n", 8, false), MLC_ERROR_FILE, "not an IDX file");
    fails(read_back("\0\0\x08\1\0\0\0\1ab", 10, false), MLC_ERROR_FILE, "goes on after");
    fails(read_back("\0\0\x08\7", 4, false), MLC_ERROR_FILE, "7 axes");
    fails(read_back("\0\0\x08\1\0\0\0\0", 8, false), MLC_ERROR_FILE, "no values");
    fails(read_back("\0\0\x08\2\xff\xff\xff\xff\xff\xff\xff\xff", 12, false), MLC_ERROR_FILE,
          "overflow");
    fails(read_back("\0\0\x08\2\xff\xff\xff\xff\0\1\0\0z", 13, false), MLC_ERROR_FILE,
          "ends after 13 bytes");
    fails(mlc_idx_read(&array, "no/such", &fault), MLC_ERROR_FILE, "no/such: No such file");
    fails(mlc_idx_read(&array, ".", &fault), MLC_ERROR_FILE, "directory");
    fails(mlc_idx_read(&array, NULL, &fault), MLC_ERROR_ARGUMENT, "`path` is NULL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(plain_and_gzipped_files_agree),
        TIDY(every_type_is_big_endian),
        TIDY(a_file_cut_short_at_any_length_is_refused),
        TIDY(other_files_are_named_for_what_is_wrong),
    };
    close(mkstemp(path));
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    mlc_free(array.data);
    unlink(path);
    return failures;
}
