/* The files that a command leaves in its output folder. */
#include "output.h"

#include "report/table.h"
#include "support.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void output_prepare(const char *folder) {
    if (!folder)
        return;
    if (!*folder)
        die("--output: expected the name of a folder");
    char *path = text_of("%s/", folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            die("cannot make the folder %s: %s", path, strerror(errno));
        *slash = '/';
    }
    if (access(path, W_OK) != 0)
        die("cannot write in %s: %s", folder, strerror(errno));
    free(path);
}

static void write_file(const char *folder, const char *name, const char *ending,
                       void (*write_to)(FILE *, const void *), const void *content) {
    if (!folder)
        return;
    char *path = text_of("%s/%s.%s", folder, name, ending);
    FILE *file = fopen(path, "wb");
    if (file)
        write_to(file, content);
    if (!file || ferror(file) || fclose(file) != 0)
        die("cannot write %s: %s", path, strerror(errno));
    free(path);
}

static void write_json(FILE *file, const void *value) {
    json_dumpf(value, file, JSON_INDENT(1));
    fputc('\n', file);
}

static void write_csv(FILE *file, const void *rows) {
    report_csv(file, rows);
}

static void write_array(FILE *file, const void *content) {
    const mlc_array *array = content;
    const size_t size = array->type == MLC_F64 ? sizeof(double) : sizeof(float);
    fwrite(array->data, size, (size_t)(array->shape[0] * array->strides[0]), file);
}

void output_json(const char *folder, const char *name, const json_t *value) {
    write_file(folder, name, "json", write_json, value);
}

void output_csv(const char *folder, const char *name, const json_t *rows) {
    write_file(folder, name, "csv", write_csv, rows);
}

void output_array(const char *folder, const char *name, const mlc_array *contiguous) {
    write_file(folder, name, "bin", write_array, contiguous);
}

void output_plot(const char *folder, const char *name, const report_figure *figure) {
    static bool gnuplot_is_missing;
    if (!folder || gnuplot_is_missing)
        return;
    char *path = text_of("%s/%s.svg", folder, name);
    const report_plot_status status = report_plot(path, figure);
    if (status == REPORT_PLOT_FAILED)
        die("gnuplot could not draw %s", path);
    if (status == REPORT_NO_GNUPLOT) {
        fputs("Note: gnuplot is not installed, so there will be no plots.\n", stderr);
        gnuplot_is_missing = true;
    }
    free(path);
}

json_t *output_heading(int64_t threads) {
    const mlc_info *info = mlc_library_info();
    printf("mlcore %s, OpenBLAS kernel %s, %s loops, %lld thread%s\n", info->version,
           info->blas_kernel, info->instruction_set, (long long)threads, threads == 1 ? "" : "s");
    return json_pack("{ss ss ss ss sI}", "version", info->version, "blas", info->blas,
                     "blas_kernel", info->blas_kernel, "instruction_set", info->instruction_set,
                     "threads", (json_int_t)threads);
}
