/* Datasets. */
#include "data/dataset.h"

#include "base/memory.h"

mlc_status mlc_dataset_init(mlc_dataset *dataset, const mlc_array *x, const mlc_array *y,
                            mlc_error *error) {
    MLC_TRY(mlc_array_check(x, "x", error));
    *dataset = (mlc_dataset){
        .x = mlc_array_as_rows(x), .rows = (size_t)x->shape[0], .shape = mlc_array_row_shape(x)};
    if (!y)
        return MLC_OK;
    MLC_TRY(mlc_array_check(y, "y", error));
    if (y->shape[0] != x->shape[0])
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "x has %lld rows, but y has %lld",
                        (long long)x->shape[0], (long long)y->shape[0]);
    dataset->y = mlc_array_as_rows(y);
    dataset->targets = mlc_array_row_shape(y).size;
    return MLC_OK;
}

mlc_status mlc_dataset_new(mlc_dataset **dataset, const mlc_array *x, const mlc_array *y,
                           mlc_error *error) {
    MLC_REQUIRE(dataset, error);
    *dataset = NULL;
    mlc_dataset checked;
    MLC_TRY(mlc_dataset_init(&checked, x, y, error));
    *dataset = mlc_allocate(1, sizeof checked);
    if (!*dataset)
        return MLC_OUT_OF_MEMORY(error, "the dataset");
    **dataset = checked;
    return MLC_OK;
}

mlc_status mlc_dataset_set_weights(mlc_dataset *dataset, const mlc_array *weights,
                                   mlc_error *error) {
    MLC_REQUIRE(dataset, error);
    if (weights)
        return mlc_array_expect(&dataset->weights, weights, "weights", dataset->rows, 1, error);
    dataset->weights = (mlc_array){0};
    return MLC_OK;
}

mlc_status mlc_dataset_set_classes(mlc_dataset *dataset, const mlc_array *labels,
                                   mlc_error *error) {
    MLC_REQUIRE(dataset, error);
    if (labels)
        return mlc_array_expect(&dataset->classes, labels, "labels", (size_t)labels->shape[0], 1,
                                error);
    dataset->classes = (mlc_array){0};
    return MLC_OK;
}

void mlc_dataset_free(mlc_dataset *dataset) {
    mlc_free(dataset);
}
