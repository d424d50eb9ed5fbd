/* What programs and bindings have compiled in, and what the library does not share with them. */
#include "support.h"

#include <jansson.h>

#define AT(type, member, offset)                                                                   \
    _Static_assert(offsetof(type, member) == (offset), #member " moved")

AT(mlc_error, status, 0);
AT(mlc_error, message, 4);
_Static_assert(sizeof(mlc_error) == 512, "mlc_error is frozen");

AT(mlc_minimum, value, 0);
AT(mlc_minimum, gradient_norm, 8);
AT(mlc_minimum, iterations, 16);
AT(mlc_minimum, evaluations, 24);
AT(mlc_minimum, stop, 32);
_Static_assert(sizeof(mlc_minimum) == 40, "mlc_minimum is frozen");

enum { POINTER = sizeof(void *) };

AT(mlc_array, data, 0);
AT(mlc_array, type, POINTER);
AT(mlc_array, rank, POINTER + 4);
_Static_assert(POINTER != 8 || (offsetof(mlc_array, shape) == 16 &&
                                offsetof(mlc_array, strides) == 64 && sizeof(mlc_array) == 112),
               "mlc_array is frozen");

/* These two may grow at the end. */
AT(mlc_progress, epoch, 0);
AT(mlc_progress, epochs, 8);
AT(mlc_progress, rows_done, 16);
AT(mlc_progress, rows, 24);
AT(mlc_progress, updates, 32);
AT(mlc_progress, loss, 40);
AT(mlc_progress, validation_loss, 48);
AT(mlc_progress, learning_rate, 56);

AT(mlc_info, version, 0);
AT(mlc_info, blas, POINTER);
AT(mlc_info, blas_kernel, 2 * (size_t)POINTER);
AT(mlc_info, instruction_set, 3 * (size_t)POINTER);
AT(mlc_info, blas_is_private, 4 * (size_t)POINTER);
AT(mlc_info, cores, 4 * (size_t)POINTER + 4);

static void *refuse(size_t size) {
    (void)size;
    return NULL;
}

TEST(the_allocator_of_the_hosts_jansson_is_not_ours) {
    if (!MLC_JANSSON_IS_PRIVATE)
        skip();
    json_set_alloc_funcs(refuse, free);
    assert_null(json_object());
    char *json;
    ok(mlc_library_options_json(&json, &fault));
    mlc_free(json);
}

int main(void) {
    const struct CMUnitTest tests[] = {TIDY(the_allocator_of_the_hosts_jansson_is_not_ours)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
