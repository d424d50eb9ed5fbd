/* Rosenblatt's rule, over some rows in turn, for one class against the rest. */
#pragma once

#include "data/rows.h"

typedef struct {
    double *weights; /* [width], and then zeros to a multiple of MLC_PAD */
    double intercept;
} mlc_plane;

typedef struct {
    _Alignas(MLC_CACHE_LINE) mlc_plane plane;
    mlc_plane lag; /* unless its weights are NULL: the plane less its mean over the epoch */
    uint32_t positive;
    bool is_separated;
    /* In this epoch so far: */
    size_t mistakes;
    double loss;
} mlc_perceptron;

enum { MLC_LESSON_ROWS = 256 };

typedef struct {
    size_t count, width;
    const mlc_sparse *sparse; /* or NULL for dense rows */
    struct {
        union {
            const double *values;
            mlc_range entries;
        };
        double weight;
        uint32_t class;
    } rows[MLC_LESSON_ROWS];
    double rate;
    bool has_intercept;
    size_t first, total; /* where these stand among the epoch's rows */
} mlc_lesson;

typedef struct {
    void (*teach)(mlc_perceptron *perceptron, const mlc_lesson *lesson);
} mlc_perceptron_rule;
