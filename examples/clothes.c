/* Reading Fashion-MNIST. */
#include "clothes.h"

#include <stdio.h>
#include <unistd.h>

static mlc_status read_idx(mlc_array *array, const char *folder, const char *part,
                           const char *content, mlc_error *error) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-%s-ubyte", folder, part, content);
    if (access(path, F_OK) != 0)
        snprintf(path, sizeof path, "%s/%s-%s-ubyte.gz", folder, part, content);
    return mlc_idx_read(array, path, error);
}

int read_clothes(clothes *data, const char *folder, const char *part, mlc_error *error) {
    return read_idx(&data->images, folder, part, "images-idx3", error) ||
           read_idx(&data->labels, folder, part, "labels-idx1", error) ||
           mlc_dataset_new(&data->rows, &data->images, &data->labels, error);
}

void free_clothes(clothes *data) {
    mlc_dataset_free(data->rows);
    mlc_free(data->images.data);
    mlc_free(data->labels.data);
}
