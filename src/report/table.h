/* Tables for people and for spreadsheets. Both are views of one JSON array with an object for each
 * row, so the three forms of a result cannot disagree. */
#ifndef REPORT_TABLE_H
#define REPORT_TABLE_H

#include <jansson.h>
#include <stdio.h>

typedef enum {
    REPORT_TEXT,    /* aligned to the left; the others are numbers, aligned to the right */
    REPORT_NUMBER,  /* 0.1235 */
    REPORT_ROUGH,   /* 0.123, 1235 */
    REPORT_COUNT,   /* 1.23M */
    REPORT_SECONDS, /* 12.3 ms */
    REPORT_PERCENT  /* 12.3% */
} report_format;

typedef struct {
    const char *key, *heading;
    report_format format;
} report_column;

/* `columns` ends with {0}. A missing or null value shows as "-", and text in a column of numbers
 * as itself. */
void report_table(FILE *stream, const report_column *columns, const json_t *rows);

/* Writes a column for each key of the first row, arrays and objects aside. Null is an empty field.
 * Text is quoted, and gets a leading ' where a spreadsheet would take it for a formula. */
void report_csv(FILE *stream, const json_t *rows);

/* JSON has no NaN or infinity: they become null. */
json_t *report_number(double value);

#endif
