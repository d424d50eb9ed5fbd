/* The report of a fit. */
#include "training/report.h"

#include "base/memory.h"
#include "base/size.h"

#include <math.h>
#include <string.h>

enum { FIRST_CAPACITY = 256 };

const char *const mlc_history_names[MLC_HISTORIES] = {"loss", "validation_loss", "mistakes"};

void mlc_report_free(mlc_report *report) {
    for (int i = 0; i < MLC_HISTORIES; i++)
        mlc_free(report->histories[i].values);
    *report = (mlc_report){0};
}

static mlc_status append(mlc_history *history, double value, mlc_error *error) {
    if (history->count == history->capacity) {
        const size_t capacity = mlc_max(FIRST_CAPACITY, 2 * history->capacity);
        double *values =
            mlc_reallocate(history->values, history->count * sizeof value, capacity, sizeof value);
        if (!values)
            return MLC_OUT_OF_MEMORY(error, "the loss history");
        history->values = values;
        history->capacity = capacity;
    }
    history->values[history->count++] = value;
    return MLC_OK;
}

mlc_status mlc_report_copy(mlc_report *copy, const mlc_report *report, mlc_error *error) {
    *copy = *report;
    memset(copy->histories, 0, sizeof copy->histories);
    for (int i = 0; i < MLC_HISTORIES; i++)
        for (size_t k = 0; k < report->histories[i].count; k++)
            MLC_TRY(append(&copy->histories[i], report->histories[i].values[k], error));
    return MLC_OK;
}

static size_t place_of(const mlc_report *report, const char *key) {
    size_t place = 0;
    while (place < report->fact_count && strcmp(report->facts[place].key, key) != 0)
        place++;
    return place;
}

void mlc_report_set(mlc_report *report, const char *key, double value) {
    const size_t place = place_of(report, key);
    if (place == report->fact_count)
        memcpy(report->facts[report->fact_count++].key, key, strlen(key) + 1);
    report->facts[place].value = value;
}

double mlc_report_get(const mlc_report *report, const char *key) {
    const size_t place = place_of(report, key);
    return place < report->fact_count ? report->facts[place].value : NAN;
}

mlc_status mlc_report_record(mlc_report *report, int history, double value, mlc_error *error) {
    mlc_report_set(report, mlc_history_names[history], value);
    return append(&report->histories[history], value, error);
}
