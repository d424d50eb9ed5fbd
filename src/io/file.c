/* Reading files through zlib. */
#include "io/file.h"

#include <errno.h>
#include <string.h>

mlc_status mlc_file_fault(mlc_error *error) {
    return errno == ENOMEM ? MLC_OUT_OF_MEMORY(error, "the file")
                           : MLC_FAIL(error, MLC_ERROR_FILE, "%s", strerror(errno));
}

mlc_status mlc_file_status(gzFile file, mlc_error *error) {
    int code;
    gzerror(file, &code);
    if (code == Z_ERRNO)
        return mlc_file_fault(error);
    if (code == Z_MEM_ERROR)
        return MLC_OUT_OF_MEMORY(error, "decompressing");
    return code == Z_OK ? MLC_OK
                        : MLC_FAIL(error, MLC_ERROR_FILE,
                                   "the compressed data is %s; get a whole copy of the file",
                                   code == Z_BUF_ERROR ? "cut short" : "damaged");
}

mlc_status mlc_file_read(const char *path, mlc_file_reader read, void *result, mlc_error *error) {
    gzFile file = gzopen(path, "rbe");
    const mlc_status status = file ? read(file, result, error) : mlc_file_fault(error);
    gzclose(file);
    return mlc_error_at(status, error, "%.300s", path);
}
