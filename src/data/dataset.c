/* Datasets. */
#include "data/dataset.h"

/* Hands over a copy of `made`, with the targets `y` if there are any. */
static mlc_status finish(mlc_dataset **dataset, mlc_dataset made, const mlc_array *y,
                         mlc_error *error) {
    if (y) {
        MLC_TRY(mlc_array_check(y, "y", error));
        if ((size_t)y->shape[0] != made.rows)
            return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "x has %zu rows, but y has %lld", made.rows,
                            (long long)y->shape[0]);
        made.y = mlc_array_as_rows(y);
        made.target_shape = mlc_array_row_shape(y);
        made.targets = made.target_shape.size;
    }
    mlc_dataset *self = *dataset = mlc_allocate(1, sizeof *self);
    if (!self)
        return MLC_OUT_OF_MEMORY(error, "the dataset");
    *self = made;
    self->count = self->rows;
    atomic_init(&self->holders, 1);
    return MLC_OK;
}

mlc_status mlc_dataset_view(mlc_dataset *dataset, const mlc_array *x, mlc_error *error) {
    MLC_TRY(mlc_array_check(x, "x", error));
    dataset->x.dense = mlc_array_as_rows(x);
    dataset->shape = mlc_array_row_shape(x);
    dataset->x.columns = dataset->shape.size;
    dataset->rows = dataset->count = (size_t)x->shape[0];
    return MLC_OK;
}

mlc_status mlc_dataset_new(mlc_dataset **dataset, const mlc_array *x, const mlc_array *y,
                           mlc_error *error) {
    MLC_REQUIRE(dataset, error);
    *dataset = NULL;
    mlc_dataset made = {0};
    MLC_TRY(mlc_dataset_view(&made, x, error));
    return finish(dataset, made, y, error);
}

/* It may be empty, as `indices` and `values` are when every value is zero. */
static mlc_status check_vector(const mlc_array *array, const char *name, bool of_places,
                               mlc_error *error) {
    if (!array)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "%s is NULL", name);
    if (array->rank != 1 || array->shape[0] != 0)
        MLC_TRY(mlc_array_check(array, name, error));
    if (array->rank != 1 || (array->shape[0] > 1 && array->strides[0] != 1))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "%s must be a contiguous vector", name);
    if (of_places && array->type != MLC_I32 && array->type != MLC_I64)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "%s must be of type i32 or i64", name);
    return MLC_OK;
}

mlc_status mlc_dataset_new_sparse(mlc_dataset **dataset, const mlc_array *starts,
                                  const mlc_array *indices, const mlc_array *values,
                                  int64_t columns, const mlc_array *y, mlc_error *error) {
    MLC_REQUIRE(dataset, error);
    *dataset = NULL;
    MLC_TRY(check_vector(starts, "starts", true, error));
    MLC_TRY(check_vector(indices, "indices", true, error));
    MLC_TRY(check_vector(values, "values", false, error));
    if (starts->shape[0] < 2)
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "x has no rows: starts needs one more than the rows");
    if (indices->shape[0] != values->shape[0])
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "there are %lld indices, but %lld values",
                        (long long)indices->shape[0], (long long)values->shape[0]);
    if (columns < 1 || columns > MLC_MAX_WIDTH)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "columns is %lld; expected 1 to %d",
                        (long long)columns, MLC_MAX_WIDTH);
    const mlc_sparse x = {.starts = starts->data,
                          .indices = indices->data,
                          .values = values->data,
                          .starts_are_long = starts->type == MLC_I64,
                          .indices_are_long = indices->type == MLC_I64,
                          .type = (mlc_type)values->type,
                          .size = (size_t)values->shape[0]};
    return finish(dataset,
                  (mlc_dataset){.x = {.sparse = x, .columns = (size_t)columns},
                                .rows = (size_t)starts->shape[0] - 1,
                                .shape = mlc_flat_shape((size_t)columns)},
                  y, error);
}

mlc_status mlc_dataset_new_stream(mlc_dataset **dataset, mlc_chunk_source source, void *user,
                                  mlc_error *error) {
    MLC_REQUIRE(dataset, error);
    *dataset = NULL;
    MLC_REQUIRE(source, error);
    return finish(dataset, (mlc_dataset){.source = source, .user = user}, NULL, error);
}

mlc_status mlc_dataset_require_memory(const mlc_dataset *dataset, const char *purpose,
                                      mlc_error *error) {
    if (!dataset)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the dataset is NULL");
    return dataset->source ? MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                                      "a stream cannot be %s; its chunks can", purpose)
                           : MLC_OK;
}

mlc_status mlc_dataset_require_targets(const mlc_dataset *dataset, mlc_error *error) {
    return dataset->targets
               ? MLC_OK
               : MLC_FAIL(error, MLC_ERROR_ARGUMENT, "the dataset has no targets: its y is NULL");
}

mlc_status mlc_dataset_refuse_target_lengths(const mlc_dataset *dataset, mlc_error *error) {
    return dataset->target_lengths.data
               ? MLC_FAIL(error, MLC_ERROR_OPTION,
                          "the rows of y have lengths of their own, which only loss=ctc takes")
               : MLC_OK;
}

mlc_status mlc_dataset_begin_subset(mlc_dataset **subset, const mlc_dataset *dataset, size_t count,
                                    mlc_error *error) {
    mlc_dataset made = {.x = dataset->x,
                        .y = dataset->y,
                        .target_lengths = dataset->target_lengths,
                        .weights = dataset->weights,
                        .groups = dataset->groups,
                        .classes = dataset->classes,
                        .rows = dataset->rows,
                        .targets = dataset->targets,
                        .shape = dataset->shape,
                        .target_shape = dataset->target_shape,
                        .column_names = dataset->column_names,
                        .class_names = dataset->class_names,
                        .parent = dataset->parent ? dataset->parent : (mlc_dataset *)dataset};
    made.index = mlc_take(&made.arena, count, sizeof *made.index);
    *subset = NULL;
    if (!made.index || finish(subset, made, NULL, error)) {
        mlc_arena_free(&made.arena);
        return MLC_OUT_OF_MEMORY(error, "a subset of the rows");
    }
    (*subset)->count = count;
    atomic_fetch_add(&made.parent->holders, 1);
    return MLC_OK;
}

mlc_status mlc_dataset_pick(mlc_dataset **subset, const mlc_dataset *dataset, mlc_picks picks,
                            mlc_error *error) {
    MLC_TRY(mlc_dataset_begin_subset(subset, dataset, picks.count, error));
    for (size_t i = 0; i < picks.count; i++)
        (*subset)->index[i] = mlc_pick(picks, i);
    return MLC_OK;
}

mlc_status mlc_dataset_new_subset(mlc_dataset **subset, const mlc_dataset *dataset,
                                  const mlc_array *rows, mlc_error *error) {
    MLC_REQUIRE(subset, error);
    *subset = NULL;
    MLC_TRY(mlc_dataset_require_memory(dataset, "split", error));
    MLC_REQUIRE(rows, error);
    mlc_array numbers;
    const size_t count = (size_t)rows->shape[0];
    MLC_TRY(mlc_array_expect(&numbers, rows, "rows", count, 1, error));
    mlc_dataset *self;
    MLC_TRY(mlc_dataset_begin_subset(&self, dataset, count, error));
    for (size_t i = 0; i < count; i++) {
        int64_t row;
        if (!mlc_array_get_label(&numbers, i, &row) || (uint64_t)row >= dataset->count) {
            mlc_dataset_free(self);
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "rows[%zu] is %.17g, but the dataset has %zu rows", i,
                            mlc_array_get(&numbers, i, 0), dataset->count);
        }
        self->index[i] = mlc_dataset_row(dataset, (size_t)row);
    }
    *subset = self;
    return MLC_OK;
}

void mlc_dataset_free(mlc_dataset *dataset) {
    while (dataset && atomic_fetch_sub(&dataset->holders, 1) == 1) {
        mlc_dataset *parent = dataset->parent;
        mlc_arena_free(&dataset->arena);
        mlc_free(dataset);
        dataset = parent;
    }
}

static mlc_status set_vector(mlc_array *member, const mlc_array *vector, const char *name,
                             size_t length, mlc_error *error) {
    if (vector)
        return mlc_array_expect(member, vector, name, length, 1, error);
    *member = (mlc_array){0};
    return MLC_OK;
}

static mlc_status set_by_row(mlc_array *member, const mlc_array *vector, const char *name,
                             const mlc_dataset *dataset, mlc_error *error) {
    const mlc_status status = set_vector(member, vector, name, dataset->rows, error);
    return dataset->index ? mlc_error_at(status, error,
                                         "a subset's %s are those of all rows in the arrays", name)
                          : status;
}

mlc_status mlc_dataset_set_weights(mlc_dataset *dataset, const mlc_array *weights,
                                   mlc_error *error) {
    MLC_TRY(mlc_dataset_require_memory(dataset, "given weights", error));
    return set_by_row(&dataset->weights, weights, "weights", dataset, error);
}

mlc_status mlc_dataset_set_groups(mlc_dataset *dataset, const mlc_array *groups, mlc_error *error) {
    MLC_TRY(mlc_dataset_require_memory(dataset, "given groups", error));
    return set_by_row(&dataset->groups, groups, "groups", dataset, error);
}

mlc_status mlc_dataset_set_lengths(mlc_dataset *dataset, const mlc_array *lengths,
                                   mlc_error *error) {
    MLC_TRY(mlc_dataset_require_memory(dataset, "given lengths", error));
    if (lengths && mlc_source_is_sparse(&dataset->x))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "sparse rows cannot be given lengths");
    dataset->x.channels = dataset->shape.size / dataset->shape.extent[0];
    return set_by_row(&dataset->x.lengths, lengths, "lengths", dataset, error);
}

mlc_status mlc_dataset_set_target_lengths(mlc_dataset *dataset, const mlc_array *lengths,
                                          mlc_error *error) {
    MLC_TRY(mlc_dataset_require_memory(dataset, "given target lengths", error));
    if (lengths)
        MLC_TRY(mlc_dataset_require_targets(dataset, error));
    return set_by_row(&dataset->target_lengths, lengths, "target lengths", dataset, error);
}

mlc_status mlc_dataset_set_classes(mlc_dataset *dataset, const mlc_array *labels,
                                   mlc_error *error) {
    MLC_REQUIRE(dataset, error);
    return set_vector(&dataset->classes, labels, "labels", labels ? (size_t)labels->shape[0] : 0,
                      error);
}

static mlc_status set_names(mlc_names *member, const char *const *names, int64_t count,
                            const char *noun, mlc_dataset *dataset, mlc_error *error) {
    MLC_TRY(mlc_dataset_require_memory(dataset, "given names", error));
    if (dataset->parent)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "a subset has the names of its dataset");
    if (names && (count < 1 || count > MLC_MAX_WIDTH))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "there are %lld %s names", (long long)count,
                        noun);
    const mlc_names given = {names, names ? (size_t)count : 0};
    MLC_TRY(mlc_names_check(given, noun, error));
    return mlc_names_copy(member, given, &dataset->arena, error);
}

mlc_status mlc_dataset_set_column_names(mlc_dataset *dataset, const char *const *names,
                                        int64_t count, mlc_error *error) {
    MLC_REQUIRE(dataset, error);
    if (names && !dataset->source && count != mlc_dataset_columns(dataset))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "x has %zu columns, but there are %lld names",
                        dataset->shape.size, (long long)count);
    return set_names(&dataset->column_names, names, count, "column", dataset, error);
}

mlc_status mlc_dataset_set_class_names(mlc_dataset *dataset, const char *const *names,
                                       int64_t count, mlc_error *error) {
    MLC_REQUIRE(dataset, error);
    return set_names(&dataset->class_names, names, count, "class", dataset, error);
}

int64_t mlc_dataset_rows(const mlc_dataset *dataset) {
    return dataset ? (int64_t)dataset->count : 0;
}

int64_t mlc_dataset_columns(const mlc_dataset *dataset) {
    return dataset ? (int64_t)dataset->shape.size : 0;
}

mlc_status mlc_dataset_get_rows(const mlc_dataset *dataset, const mlc_array *output,
                                mlc_error *error) {
    mlc_array places;
    MLC_TRY(mlc_dataset_require_memory(dataset, "listed", error));
    MLC_TRY(mlc_array_expect(&places, output, "output", dataset->count, 1, error));
    if (places.type != MLC_I64)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "output must be of type i64");
    for (size_t i = 0; i < dataset->count; i++)
        mlc_array_set_label(&places, i, (int64_t)mlc_dataset_row(dataset, i));
    return MLC_OK;
}

mlc_status mlc_dataset_get_targets(const mlc_dataset *dataset, const mlc_array *output,
                                   mlc_error *error) {
    mlc_array targets;
    MLC_TRY(mlc_dataset_require_memory(dataset, "listed", error));
    MLC_TRY(mlc_dataset_require_targets(dataset, error));
    MLC_TRY(mlc_array_expect(&targets, output, "output", dataset->count, dataset->targets, error));
    if (targets.type != MLC_F64 && targets.type != dataset->y.type)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "output must be of type f64, or of that of y");
    for (size_t i = 0; i < dataset->count; i++)
        for (size_t j = 0; j < dataset->targets; j++)
            mlc_array_copy_element(&targets, i, &dataset->y, mlc_dataset_row(dataset, i), j);
    return MLC_OK;
}
