/* The report of a fit. */
#pragma once

#include "base/error.h"

enum { MLC_LOSS, MLC_VALIDATION_LOSS, MLC_MISTAKES, MLC_HISTORIES };
enum { MLC_MAX_FACTS = 16, MLC_FACT_KEY_SIZE = 32 };

typedef struct {
    double *values;
    size_t count, capacity;
} mlc_history;

/* Start from {0}. */
typedef struct {
    mlc_stop stop;
    struct {
        char key[MLC_FACT_KEY_SIZE];
        double value;
    } facts[MLC_MAX_FACTS];
    size_t fact_count;
    mlc_history histories[MLC_HISTORIES];
} mlc_report;

extern const char *const mlc_history_names[MLC_HISTORIES];

/* Leaves it empty. */
void mlc_report_free(mlc_report *report);
mlc_status mlc_report_copy(mlc_report *copy, const mlc_report *report, mlc_error *error);

void mlc_report_set(mlc_report *report, const char *key, double value);

/* NaN if it was never set. */
double mlc_report_get(const mlc_report *report, const char *key);

/* Appends to a history, and sets the fact of the same name. */
mlc_status mlc_report_record(mlc_report *report, int history, double value, mlc_error *error);
