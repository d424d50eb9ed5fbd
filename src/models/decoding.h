/* Decoding the outputs of a network with loss=ctc, for the metrics that need it. */
#pragma once

#include "data/sequences.h"
#include "models/model.h"

typedef struct {
    int64_t beam;
} mlc_decoding;

extern const mlc_option mlc_decoding_options[];

/* The most labels that a row of `data` can be decoded to. */
mlc_status mlc_decoding_room(size_t *room, const mlc_model *model, const mlc_dataset *data,
                             mlc_error *error);

/* As mlc_model_decode, for a model and rows that have passed the above. */
mlc_status mlc_decode_rows(const mlc_sequences *output, const mlc_model *model,
                           const mlc_dataset *data, mlc_decoding decoding, mlc_error *error);
