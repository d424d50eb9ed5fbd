/* Writing errors, and passing them up. */
#pragma once

#include <mlcore/error.h>
#include <stdbool.h>
#include <stddef.h>

#define MLC_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Fills `error`, if there is one, and yields `status`. */
#define MLC_FAIL(error, status, ...)                                                               \
    (mlc_error_write(error, status, __VA_ARGS__), (mlc_status)(status))

#define MLC_OUT_OF_MEMORY(error, what)                                                             \
    MLC_FAIL(error, MLC_ERROR_MEMORY, "out of memory for %s", what)

/* Returns from the calling function if `call` fails. */
#define MLC_TRY(call)                                                                              \
    do {                                                                                           \
        mlc_status tried = (call);                                                                 \
        if (tried)                                                                                 \
            return tried;                                                                          \
    } while (0)

/* Returns from a public function if its parameter `pointer` is null. */
#define MLC_REQUIRE(pointer, error)                                                                \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "%s: `%s` is NULL", __func__, #pointer);    \
    } while (0)

MLC_PRINTF(3) void mlc_error_write(mlc_error *error, mlc_status status, const char *format, ...);

/* If `status` is a failure, puts "place: " before its message. Returns `status`. */
MLC_PRINTF(3) mlc_status mlc_error_at(mlc_status status, mlc_error *error, const char *place, ...);
