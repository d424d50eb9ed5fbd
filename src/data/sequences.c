/* Sequences of labels. */
#include "data/sequences.h"

/* The matrix from that column on, for the functions that take a column of labels. */
static mlc_array from_column(const mlc_array *matrix, size_t column) {
    mlc_array rest = *matrix;
    rest.data = mlc_array_address(matrix, 0, column);
    return rest;
}

mlc_status mlc_length_read(size_t *length, const mlc_array *lengths, size_t row, size_t most,
                           const char *name, mlc_error *error) {
    int64_t given = (int64_t)most;
    if (lengths->data && (!mlc_array_get_label(lengths, row, &given) || (uint64_t)given > most))
        return MLC_FAIL(error, MLC_ERROR_DATA,
                        "row %zu of %s has the length %.15g; expected a whole number from 0 to %zu",
                        row, name, mlc_array_get(lengths, row, 0), most);
    *length = (size_t)given;
    return MLC_OK;
}

mlc_status mlc_sequence_label(int64_t *label, const mlc_sequences *self, size_t row, size_t place,
                              mlc_error *error) {
    const mlc_array column = from_column(&self->labels, place);
    if (mlc_array_get_label(&column, row, label))
        return MLC_OK;
    return MLC_FAIL(error, MLC_ERROR_DATA,
                    "%s is %g at row %zu, column %zu; a label must be a whole number", self->name,
                    mlc_array_get(&self->labels, row, place), row, place);
}

mlc_status mlc_sequences_expect(mlc_sequences *self, const mlc_array *labels,
                                const mlc_array *lengths, size_t rows, mlc_error *error) {
    self->name = "labels";
    MLC_TRY(mlc_array_check(labels, "labels", error));
    const size_t room =
        rows == 1 && labels->rank == 1 ? (size_t)labels->shape[0] : mlc_array_row_size(labels);
    MLC_TRY(mlc_array_expect(&self->labels, labels, "labels", rows, room, error));
    MLC_TRY(mlc_array_expect(&self->lengths, lengths, "lengths", rows, 1, error));
    if (lengths->type != MLC_I32 && lengths->type != MLC_I64)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT, "lengths must be of type i32 or i64");
    return MLC_OK;
}

void mlc_sequence_write(const mlc_sequences *self, size_t row, const uint32_t *letters,
                        size_t length, const int64_t *alphabet) {
    for (size_t i = 0, room = mlc_array_row_size(&self->labels); i < room; i++) {
        const mlc_array column = from_column(&self->labels, i);
        mlc_array_set_label(&column, row, i < length ? alphabet[letters[i]] : 0);
    }
    mlc_array_set_label(&self->lengths, row, (int64_t)length);
}

mlc_status mlc_sequences_check_room(const mlc_sequences *self, mlc_error *error) {
    const size_t room = mlc_array_row_size(&self->labels);
    for (size_t row = 0; row < (size_t)self->labels.shape[0]; row++) {
        const size_t length = (size_t)mlc_array_get(&self->lengths, row, 0);
        if (length > room)
            return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                            "row %zu has %zu labels, but `labels` has room for %zu", row, length,
                            room);
    }
    return MLC_OK;
}
