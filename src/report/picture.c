/* Writes a sheet of images as a PNG file. */
#include "report/picture.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

/* A pixel is a grey and an opacity, so the gaps are transparent. */
enum { GAP = 4, PIXEL_BYTES = 2, GREY_WITH_ALPHA = 4 };

static void put_number(uint8_t *bytes, uint64_t number) {
    for (int i = 0; i < 4; i++)
        bytes[i] = (uint8_t)(number >> (24 - 8 * i));
}

static void write_chunk(FILE *file, const char *type, const uint8_t *data, size_t size) {
    uint8_t length[4], checksum[4];
    put_number(length, size);
    put_number(checksum, crc32(crc32(0, (const uint8_t *)type, 4), data, (uInt)size));
    fwrite(length, 1, 4, file);
    fwrite(type, 1, 4, file);
    fwrite(data, 1, size, file);
    fwrite(checksum, 1, 4, file);
}

static bool write_png(const char *path, int64_t width, int64_t height, const uint8_t *packed,
                      size_t size) {
    uint8_t header[13] = {[8] = 8, [9] = GREY_WITH_ALPHA};
    put_number(header, (uint64_t)width);
    put_number(header + 4, (uint64_t)height);
    FILE *file = fopen(path, "wb");
    if (!file)
        return false;
    fputs("\x89PNG\r\n\x1a\n", file);
    write_chunk(file, "IHDR", header, sizeof header);
    write_chunk(file, "IDAT", packed, size);
    write_chunk(file, "IEND", header, 0);
    const bool is_written = !ferror(file);
    return fclose(file) == 0 && is_written;
}

static float value_at(const mlc_array *images, int64_t image, int64_t y, int64_t x) {
    const int64_t *strides = images->strides;
    return ((const float *)images->data)[image * strides[0] + y * strides[1] + x * strides[2]];
}

static void paint(uint8_t *corner, int64_t pitch, const mlc_array *images, int64_t image,
                  int64_t zoom) {
    const int64_t height = images->shape[1], width = images->shape[2];
    double least = INFINITY, most = -INFINITY;
    for (int64_t i = 0; i < height * width; i++) {
        least = fmin(least, value_at(images, image, i / width, i % width));
        most = fmax(most, value_at(images, image, i / width, i % width));
    }
    const double gain = most > least ? 255 / (most - least) : 0;
    for (int64_t y = 0; y < height * zoom; y++)
        for (int64_t x = 0; x < width * zoom; x++) {
            uint8_t *pixel = corner + y * pitch + x * PIXEL_BYTES;
            pixel[0] =
                (uint8_t)lround(gain * (value_at(images, image, y / zoom, x / zoom) - least));
            pixel[1] = 255;
        }
}

bool report_picture(const char *path, const mlc_array *images, int64_t across, int64_t zoom) {
    const int64_t count = images->shape[0];
    const int64_t down = images->shape[1] * zoom + GAP, along = images->shape[2] * zoom + GAP;
    const int64_t width = across * along - GAP, height = (count + across - 1) / across * down - GAP;
    const int64_t pitch = 1 + width * PIXEL_BYTES; /* a line begins with its filter: 0 for none */
    const uLong size = (uLong)(height * pitch);
    uLong packed_size = compressBound(size);
    uint8_t *lines = calloc(size + packed_size, 1);
    if (!lines)
        return false;
    for (int64_t i = 0; i < count; i++)
        paint(lines + i / across * down * pitch + 1 + i % across * along * PIXEL_BYTES, pitch,
              images, i, zoom);
    const bool is_written = compress(lines + size, &packed_size, lines, size) == Z_OK &&
                            write_png(path, width, height, lines + size, packed_size);
    free(lines);
    return is_written;
}
