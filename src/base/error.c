/* Writing errors. */
#include "base/error.h"

#include "base/text.h"

void mlc_error_write(mlc_error *error, mlc_status status, const char *format, ...) {
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    error->status = (int32_t)status;
    mlc_format_list(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

mlc_status mlc_error_at(mlc_status status, mlc_error *error, const char *place, ...) {
    if (!status || !error)
        return status;
    const mlc_error cause = *error;
    va_list arguments;
    va_start(arguments, place);
    mlc_format_list(error->message, sizeof error->message, place, arguments);
    va_end(arguments);
    mlc_append(error->message, sizeof error->message, ": %s", cause.message);
    return status;
}

const char *mlc_stop_name(mlc_stop stop) {
    static const char *const names[] = {"none",       "converged", "out_of_epochs",
                                        "early_stop", "cancelled", "diverged"};
    return names[(size_t)stop < sizeof names / sizeof *names ? stop : MLC_STOP_NONE];
}
