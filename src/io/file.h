/* Reading files through zlib, which takes plain and gzipped ones alike. */
#pragma once

#include "base/error.h"

#include <zlib.h>

typedef mlc_status (*mlc_file_reader)(gzFile file, void *result, mlc_error *error);

/* Opens the file for `read`, closes it, and puts its path before any error. */
mlc_status mlc_file_read(const char *path, mlc_file_reader read, void *result, mlc_error *error);

/* Why a read fell short: MLC_OK at the file's proper end. */
mlc_status mlc_file_status(gzFile file, mlc_error *error);

/* Fails with what errno says. */
mlc_status mlc_file_fault(mlc_error *error);
