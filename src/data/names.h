/* The names of columns or of classes. */
#pragma once

#include "base/error.h"
#include "base/memory.h"

/* A count of 0 stands for no names. */
typedef struct {
    const char *const *items;
    size_t count;
} mlc_names;

/* Checks that they are distinct UTF-8 texts. `noun` is "column" or "class". */
mlc_status mlc_names_check(mlc_names names, const char *noun, mlc_error *error);

/* Unchanged on failure. */
mlc_status mlc_names_copy(mlc_names *copy, mlc_names names, mlc_arena *arena, mlc_error *error);

/* Fails if both have names, and they differ. */
mlc_status mlc_names_match(mlc_names given, mlc_names known, const char *noun, mlc_error *error);
