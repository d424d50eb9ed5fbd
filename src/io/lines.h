/* The lines of a text file, of any length. They may end in LF, CRLF, CR or the end of the file. */
#pragma once

#include "base/text.h"
#include "io/file.h"

/* The line has no ending and no byte-order mark, and the byte after it is a CR or LF. */
typedef mlc_status (*mlc_line_reader)(mlc_text line, void *context, mlc_error *error);

/* Hands each line to `read`, and puts its number, from 1, before any error. */
mlc_status mlc_lines_read(gzFile file, mlc_line_reader read, void *context, mlc_error *error);
