/* Small grey images side by side, as a PNG file. */
#ifndef REPORT_PICTURE_H
#define REPORT_PICTURE_H

#include <mlcore/array.h>
#include <stdbool.h>

/* `images` are float32 [count, height, width] with any strides, and stand `across` to a row. Each
 * runs from black at its least value to white at its greatest, and each value is `zoom` pixels
 * wide. False if the file cannot be written. */
bool report_picture(const char *path, const mlc_array *images, int64_t across, int64_t zoom);

#endif
