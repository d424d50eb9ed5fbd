/* Writing a file so that a crash or a full disk leaves either the old one or the new one. */
#pragma once

#include "base/error.h"

/* Follows symbolic links, and keeps the permissions of a file that is there. The message does not
 * name the file. */
mlc_status mlc_file_replace(const char *path, const void *bytes, size_t size, mlc_error *error);
