/* What a model file holds, listed once for saving and loading. docs/files.md gives the format. */
#pragma once

#include "io/safetensors.h"
#include "models/model.h"
#include "models/tensors.h"

/* The format that is written, and the latest that is read. */
enum { MLC_FORMAT = 1 };

/* The learner's flags, by their keys in the file. The list ends with {0}. */
typedef struct {
    const char *key;
    size_t offset;
} mlc_flag;

extern const mlc_flag mlc_learner_flags[];

/* A tensor of the file, under its name there, and where the model keeps it. */
typedef struct {
    mlc_named_tensor tensor;
    bool is_unchecked; /* it may hold infinities and NaN */
} mlc_item;

typedef mlc_status (*mlc_item_visitor)(void *context, const mlc_item *item, mlc_error *error);

/* Visits every tensor of the model's file. An item's name lasts only for its visit. */
mlc_status mlc_contents_visit(const mlc_model *model, bool is_checkpoint, mlc_item_visitor visit,
                              void *context, mlc_error *error);

/* The name, type and shape that a tensor has in a file. */
mlc_stored mlc_stored_form(const mlc_named_tensor *tensor);

/* Its data there, as the copies of tensors.h take them. */
mlc_array mlc_stored_rows(const mlc_stored *stored, const mlc_named_tensor *tensor);

/* The checksum is written as these many hexadecimal digits. */
enum { MLC_CHECKSUM_DIGITS = 8 };

/* Returns where the file's checksum stands, or NULL, and gives the digits that it should have. */
char *mlc_checksum(char digits[MLC_CHECKSUM_DIGITS + 1], const mlc_safetensors *file);
