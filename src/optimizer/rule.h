/* What an update rule is. To add one, write its file and list it in rules.c. */
#pragma once

#include "base/options.h"

enum { MLC_MAX_MOMENTS = 2 };

typedef struct {
    double learning_rate; /* after warm-up and schedule */
    double number;        /* of this step, from 1 */
    double factors[2];    /* for the rule's own use: see `prepare` */
} mlc_step;

/* real[count] each: the same slice of every flat vector. Moments start at zero. */
typedef struct {
    void *weights;
    const void *gradient;
    void *moments[MLC_MAX_MOMENTS];
    size_t count;
} mlc_slice;

typedef struct {
    mlc_component component;
    double learning_rate; /* the default */
    size_t moment_count;
    bool normalizes; /* a step is about as long as the rate, whatever the size of the gradient */
    bool is_plain;   /* weights -= learning_rate * gradient, which can fold into a matrix product */
    /* Optional: works out step->factors once, for all the slices of a step. */
    void (*prepare)(const void *settings, mlc_step *step);
    void (*update)(const void *settings, const mlc_step *step, mlc_slice slice);
} mlc_rule;

typedef struct {
    const mlc_component *const *rules;
} mlc_rule_list;
