/* Class labels: finding them, numbering them and weighting them. */
#pragma once

#include "base/text.h"
#include "data/rows.h"

enum { MLC_MAX_CLASSES = 65536 };

typedef struct {
    int64_t *labels; /* ascending */
    size_t count;
} mlc_classes;

/* The classes that the dataset declares, or else those of these rows. */
mlc_status mlc_classes_find(mlc_classes *classes, const mlc_rows *rows, mlc_arena *arena,
                            mlc_error *error);

/* Where `label` is among the classes, or their count if it is not. */
size_t mlc_classes_place(const mlc_classes *classes, int64_t label);

/* Fails unless the type of `output` holds each label. */
mlc_status mlc_classes_check_type(const mlc_classes *classes, const mlc_array *output,
                                  const char *name, mlc_error *error);

/* Whether the one target of each row is a whole number. */
bool mlc_rows_are_labelled(const mlc_rows *rows);

/* Sets `classes` in mlc_rows_of_targets(chunk), for rows in memory. */
mlc_status mlc_rows_classify(mlc_rows *chunk, const mlc_classes *classes, mlc_arena *arena,
                             mlc_error *error);

/* Adds each classified row's weight to totals[its class], or shares it among those of its steps. */
mlc_status mlc_classes_weigh(double *totals, const mlc_rows *rows, mlc_error *error);

/* A class_weight option is "none", "balanced" or "label:weight,...". */
mlc_status mlc_class_weight_check(mlc_text class_weight, mlc_error *error);

/* Multiplies the weights of classified rows by their classes'. */
mlc_status mlc_rows_weigh_classes(mlc_rows *rows, const mlc_classes *classes, mlc_text class_weight,
                                  mlc_arena *arena, mlc_error *error);
