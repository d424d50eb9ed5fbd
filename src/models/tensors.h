/* A learner's tensors, and moving them to and from plain layouts. */
#pragma once

#include "training/learner.h"

/* One tensor, with the flat vector in which it lies. */
typedef struct {
    const char *name;
    mlc_tensor layout;
    void *values;
    mlc_precision precision;
    mlc_transform *transform; /* or NULL */
    bool is_positive;
} mlc_named_tensor;

/* Start from {0}. */
typedef struct {
    size_t step,
        tensor; /* of the next: the steps are transforms, layers and the targets' scaling */
    mlc_named_tensor found;
} mlc_tensor_walk;

/* Moves on to the learner's next tensor. False if there is none. */
bool mlc_tensor_next(mlc_tensor_walk *walk, mlc_learner *learner);

/* The tensor's type and shape as users see them, without data. */
mlc_array mlc_tensor_form(const mlc_named_tensor *tensor);

/* These take an array[rows][columns] as mlc_array_expect gives it, or one with all of those rows in
 * its first, in the library's float mode. The first fails unless the tensor can hold the values. */
mlc_status mlc_tensor_admit(const mlc_named_tensor *tensor, const mlc_array *values,
                            mlc_error *error);
void mlc_tensor_copy_in(const mlc_named_tensor *tensor, const mlc_array *values);
void mlc_tensor_copy_out(const mlc_named_tensor *tensor, const mlc_array *output);
