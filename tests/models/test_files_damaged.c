/* Files that are cut short, altered or lying, and saving and loading without memory. The linker
 * sends the library's allocations here. */
#include "files.h"

#include <errno.h>
#include <zlib.h>

static size_t calls, failing_call, largest;

static bool is_refused(size_t size) {
    largest = size > largest ? size : largest;
    if (++calls != failing_call)
        return false;
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
void *__real_calloc(size_t count, size_t size);
void *__real_malloc(size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return is_refused(count * size) ? NULL : __real_calloc(count, size);
}

void *__wrap_malloc(size_t size) {
    return is_refused(size) ? NULL : __real_malloc(size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static mlc_model *small_network(void) {
    return fitted_to(plain_rows(), "network", "epochs=2 loss=huber",
                     "one_hot columns=0; standardize; polynomial degree=1; dense units=2; dense");
}

static void is_refused_with(image file, const char *words) {
    mlc_model *model;
    largest = 0;
    fails(mlc_model_load_memory(&model, file.bytes, (int64_t)file.size, &fault), MLC_ERROR_FILE,
          words);
    assert_null(model);
    assert_in_range(largest, 0, 100000);
}

TEST(every_truncation_and_every_altered_byte_is_refused) {
    const image file = image_of(fitted_to(plain_rows(), "kmeans", "clusters=2", ""), false);
    for (size_t at = 0; at < file.size; at++) {
        is_refused_with(copy_of(file.bytes, at), "the model in memory: it is cut short");
        unsigned char *byte = (unsigned char *)file.bytes + at,
                      change = (unsigned char)(1 << at % 8);
        *byte ^= change;
        is_refused_with(file, "the model in memory: ");
        *byte ^= change;
    }
    is_refused_with((image){file.bytes, file.size + 1}, "too long");
}

/* ---- Lies under a good checksum, which is worked out here from docs/files.md ---- */

static size_t header_length(image file) {
    uint64_t length;
    memcpy(&length, file.bytes, sizeof length);
    return (size_t)length;
}

static image sealed(image file) {
    char digits[9], *place = strstr(file.bytes + 8, "\"checksum\":\"") + 12;
    memset(place, '0', 8);
    (void)sprintf(digits, "%08lx", crc32(0, (const Bytef *)file.bytes, (uInt)file.size));
    memcpy(place, digits, 8);
    return file;
}

/* Replaces every `truth` in the header. */
static image with_lie(image file, const char *truth, const char *lie) {
    const char *from = file.bytes + 8, *end = from + header_length(file);
    char *bytes = zeros(2 * file.size, 1), *to = bytes + 8;
    for (const char *at; (at = memmem(from, (size_t)(end - from), truth, strlen(truth)));
         from = at + strlen(truth))
        to = stpcpy(mempcpy(to, from, (size_t)(at - from)), lie);
    assert_true(to > bytes + 8);
    memcpy(bytes, &(uint64_t){(uint64_t)(to - bytes - 8 + (end - from))}, 8);
    to = mempcpy(to, from, (size_t)(file.bytes + file.size - from));
    return sealed((image){bytes, (size_t)(to - bytes)});
}

static image with_value(image file, const char *tensor, size_t place, double value) {
    char key[80];
    (void)sprintf(key, "\"%s\":", tensor);
    const char *offsets = strstr(strstr(file.bytes + 8, key), "\"data_offsets\":[") + 16;
    file = copy_of(file.bytes, file.size);
    memcpy(file.bytes + 8 + header_length(file) + strtoul(offsets, NULL, 10) + place * sizeof value,
           &value, sizeof value);
    return sealed(file);
}

TEST(a_later_format_is_named_with_the_present_one) {
    const image file = image_of(small_network(), false);
    assert_true(same_bytes(sealed(copy_of(file.bytes, file.size)), file));
    is_refused_with(with_lie(file, "format\":\"1", "format\":\"12"), "has format 12");
    assert_non_null(strstr(fault.message, "reads up to format 1"));
    is_refused_with(with_lie(file, "mlcore_format", "format"), "no mlcore model");
}

TEST(a_header_that_lies_is_refused_before_much_is_allocated) {
    static const char *const lies[][3] = {
        {"units=2", "units=1e9", "but the model needs F32 [5, 1000000000]"},
        {"degree=1", "degree=40", "tensor dense1.weights is F32 [5, 2]"},
        {"shape\\\":[3]", "shape\\\":[1000000000]", "one_hot1"},
        {"shape\\\":[3]", "shape\\\":[3,1,1,1,1,1,1,1,1]", "axes"},
        {"shape\\\":[3]", "shape\\\":[-3]", "length -3"},
        {"outputs\\\":1", "outputs\\\":1000000000", "1000000000 outputs"},
        {"outputs\\\":1", "outputs\\\":1000000", "tensor dense2.weights"},
        {"network", "forest", "unknown model kind"},
        {"polynomial\\\"", "spline\\\"", "unknown transform or layer"},
        {"loss\\\":\\\"huber", "loss\\\":\\\"distance", "does not suit"},
        {"delta=1", "delta=-1", "delta=-1"},
        {"float32", "float64", "\"precision\" does not agree"},
        {"\\\"classes\\\":[]", "\\\"classes\\\":[1,2]", "\"classes\" does not agree"},
        {"column_names\\\":[]", "column_names\\\":[\\\"a\\\"]", "one for each column"},
        {"column_names\\\":[]", "column_names\\\":[\\\"a\\\",\\\"a\\\"]", "both named"},
        {"column_names\\\":[]", "column_names\\\":[1]", "column 0"},
        {"learnt\\\":[\\\"one_hot1\\\",", "learnt\\\":[", "one_hot1"},
        {"batches\\\":", "batches\\\":-", "\"batches\" is not a count"},
        {"\\\"adam", "\\\"eve", "unknown rule"},
        {"\\\"adam", "\\\"sgd", "no place for tensor moment1/"},
        {"\\\"stop\\\":\\\"", "\\\"stop\\\":\\\"no ", "\"stop\""},
        {"moment2/dense1.bias", "moment3/dense1.bias", "no tensor moment2/dense1.bias"},
        {"\"history/loss", "\"uncertainty/standard_errors", "2 standard errors for 6"},
        {"\"history/loss", "\"statistics/weights", "no place for"},
        {"\"dense2.bias", "\"dense1.bias", "duplicate"},
        {"F32", "I32", "is I32"},
        {"F32", "real", "no known dtype"},
        {"\"shape\":[5,2]", "\"shape\":[2,5]", "is F32 [2, 5]"},
        {"\"shape\":[5,2]", "\"shape\":[4294967296,4294967296]", "does not match its 40 bytes"},
        {"\"shape\":[5,2]", "\"shape\":[5,2.0]", "its shape"},
        {"[0,24]", "[8,32]", "overlaps"},
        {"[0,24]", "[24,0]", "data_offsets"},
    };
    const image file = image_of(small_network(), true);
    for (size_t i = 0; i < COUNT(lies); i++)
        is_refused_with(with_lie(file, lies[i][0], lies[i][1]), lies[i][2]);

    const image centres = image_of(fitted_to(plain_rows(), "kmeans", "clusters=2", ""), false);
    is_refused_with(with_lie(centres, "clusters=2", "clusters=1e6"), "needs F64 [1000000, 3]");
    is_refused_with(with_lie(centres, "[0,1]", "[0,7]"), "classes");
    const image classifier = image_of(fitted_to(plain_rows(), "logistic", "", ""), false);
    is_refused_with(with_lie(classifier, "[0,1,2]", "[0,2,1]"), "ascending");
    is_refused_with(with_lie(classifier, "[0,1,2]", "[0,1]"), "classes");
    is_refused_with(with_lie(classifier, "cross_entropy", "mse"), "does not suit");
    is_refused_with(with_lie(classifier, "class_names\\\":[]", "class_names\\\":[\\\"a\\\"]"),
                    "one for each label");
}

TEST(numbers_that_no_fit_could_give_are_refused) {
    const image file = image_of(
        fitted_to(plain_rows(), "naive_bayes", "", "one_hot columns=0; standardize"), false);
    const double counts[] = {-1, 2.5, 4, 1e18, NAN, 2, 0};
    for (size_t i = 0; i < COUNT(counts); i++)
        is_refused_with(with_value(file, "one_hot1.counts", 0, counts[i]), "one_hot1");
    is_refused_with(with_value(file, "one_hot1.levels", 1, 5), "not those of a fit");
    is_refused_with(with_value(file, "standardize1.deviation", 1, 0), "cannot hold 0");
    is_refused_with(with_value(file, "means", 6, NAN), "means cannot hold nan, at row 1, column 1");
    is_refused_with(with_value(file, "priors", 0, -1), "priors");
    is_refused_with(with_value(file, "statistics/sums", 0, INFINITY), "statistics/sums");
    is_refused_with(with_value(file, "statistics/weights", 0, -1), "statistics/weights");
    is_refused_with(with_value(file, "training/weight_seen", 0, -1), "training/weight_seen");
}

/* Whatever loads must then answer or refuse, under the sanitizers too. */
TEST(any_digit_of_a_header_may_change) {
    const mlc_dataset *rows = plain_rows();
    const image file = image_of(small_network(), true);
    double losses[ROWS];
    const mlc_array output = mlc_vector_f64(losses, ROWS);
    for (char *at = strstr(file.bytes + 8, "description");
         at < file.bytes + 8 + header_length(file); at++) {
        const char kept = *at;
        if (kept < '0' || kept > '9')
            continue;
        *at = (char)('0' + (kept - '0' + (int)between(1, 9)) % 10);
        mlc_model *model;
        if (!mlc_model_load_memory(&model, sealed(file).bytes, (int64_t)file.size, NULL)) {
            (void)mlc_model_row_losses(model, rows, &output, NULL);
            (void)mlc_model_partial_fit(model, rows, NULL);
        }
        mlc_model_free(model);
        *at = kept;
    }
}

TEST(each_allocation_may_fail) {
    mlc_dataset *rows = plain_rows();
    ok(mlc_dataset_set_column_names(rows, (const char *[]){"a", "b", "c"}, 3, &fault));
    const mlc_model *model = fitted_to(rows, "network", "epochs=1", "standardize; dense");
    const image file = image_of(model, true);
    for (size_t call = 1;; call++) {
        mlc_model *loaded = NULL;
        void *bytes;
        int64_t size;
        failing_call = calls + call;
        mlc_status status = mlc_model_save_memory(model, true, &bytes, &size, &fault);
        if (!status)
            status = mlc_model_load_memory(&loaded, bytes, size, &fault);
        const bool has_failed = calls >= failing_call;
        failing_call = 0;
        assert_true(!bytes || same_bytes((image){bytes, (size_t)size}, file));
        mlc_free(bytes);
        if (status)
            fails(status, MLC_ERROR_MEMORY, "out of memory");
        else
            assert_true(same_bytes(image_of(kept_model(loaded), true), file));
        if (!has_failed)
            break;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(every_truncation_and_every_altered_byte_is_refused),
        TIDY(a_later_format_is_named_with_the_present_one),
        TIDY(a_header_that_lies_is_refused_before_much_is_allocated),
        TIDY(numbers_that_no_fit_could_give_are_refused),
        TIDY(any_digit_of_a_header_may_change),
        TIDY(each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
