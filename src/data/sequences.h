/* Sequences of labels: a matrix, of whose rows only the first so many elements count. */
#pragma once

#include "data/array.h"

typedef struct {
    mlc_array labels;  /* in the form of mlc_array_as_rows */
    mlc_array lengths; /* the same; NULL data if the rows are full */
    const char *name;  /* of the labels, for messages */
} mlc_sequences;

/* Takes a row's length from `lengths` as above. Fails unless it is from 0 to `most`. */
mlc_status mlc_length_read(size_t *length, const mlc_array *lengths, size_t row, size_t most,
                           const char *name, mlc_error *error);

static inline mlc_status mlc_sequence_length(size_t *length, const mlc_sequences *self, size_t row,
                                             mlc_error *error) {
    return mlc_length_read(length, &self->lengths, row, mlc_array_row_size(&self->labels),
                           self->name, error);
}

/* Fails unless it is a whole number. */
mlc_status mlc_sequence_label(int64_t *label, const mlc_sequences *self, size_t row, size_t place,
                              mlc_error *error);

/* Checks a user's arrays for `rows` sequences that are to be written. */
mlc_status mlc_sequences_expect(mlc_sequences *self, const mlc_array *labels,
                                const mlc_array *lengths, size_t rows, mlc_error *error);

/* Writes alphabet[letters[i]] for as many letters as there is room, then zeros, and the length. */
void mlc_sequence_write(const mlc_sequences *self, size_t row, const uint32_t *letters,
                        size_t length, const int64_t *alphabet);

/* Fails if a sequence that was written had too little room. */
mlc_status mlc_sequences_check_room(const mlc_sequences *self, mlc_error *error);
