/* Tables for people and for spreadsheets. */
#include "report/table.h"

#include <ctype.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

enum { CELL_SIZE = 64 };

json_t *report_number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

/* Three significant digits, or up to nine before the point. */
static void format_rough(char cell[CELL_SIZE], double value, const char *unit) {
    snprintf(cell, CELL_SIZE, fabs(value) >= 999.5 && fabs(value) < 1e9 ? "%.0f%s" : "%.3g%s",
             value, unit);
}

static void format_number(char cell[CELL_SIZE], report_format format, double value) {
    if (format == REPORT_ROUGH)
        format_rough(cell, value, "");
    else if (format == REPORT_COUNT && value >= 999500)
        format_rough(cell, value / 1e6, "M");
    else if (format == REPORT_COUNT)
        format_rough(cell, value < 1e4 ? value : value / 1e3, value < 1e4 ? "" : "k");
    else if (format == REPORT_SECONDS && value > 0 && value < 1e-4)
        format_rough(cell, value * 1e6, " us");
    else if (format == REPORT_SECONDS)
        format_rough(cell, value < 1 ? value * 1e3 : value, value < 1 ? " ms" : " s");
    else if (format == REPORT_PERCENT)
        snprintf(cell, CELL_SIZE, "%.1f%%", 100 * value);
    else
        snprintf(cell, CELL_SIZE, "%#.4g", value);
}

/* A NULL `row` is the row of headings. */
static void format_cell(char cell[CELL_SIZE], const report_column *column, const json_t *row) {
    const json_t *value = json_object_get(row, column->key);
    const char *text = row ? json_string_value(value) : column->heading;
    if (json_is_number(value))
        format_number(cell, column->format, json_number_value(value));
    else
        snprintf(cell, CELL_SIZE, "%s", text ? text : "-");
    for (; *cell; cell++)
        if (iscntrl((unsigned char)*cell))
            *cell = ' ';
}

static int width_of(const report_column *column, const json_t *rows) {
    size_t width = strlen(column->heading);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        char cell[CELL_SIZE];
        format_cell(cell, column, json_array_get(rows, i));
        if (strlen(cell) > width)
            width = strlen(cell);
    }
    return (int)width;
}

static void print_row(FILE *stream, const report_column *columns, const json_t *rows,
                      const json_t *row) {
    for (const report_column *column = columns; column->key; column++) {
        char cell[CELL_SIZE];
        format_cell(cell, column, row);
        int width = width_of(column, rows);
        if (column->format == REPORT_TEXT)
            width = column[1].key ? -width : 0;
        fprintf(stream, "%*s%s", width, cell, column[1].key ? "  " : "\n");
    }
}

void report_table(FILE *stream, const report_column *columns, const json_t *rows) {
    print_row(stream, columns, rows, NULL);
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_row(stream, columns, rows, json_array_get(rows, i));
    fflush(stream);
}

static void write_text(FILE *stream, const char *text) {
    fputs(*text && strchr("=+-@\t\r", *text) ? "\"'" : "\"", stream);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', stream);
        fputc(*text, stream);
    }
    fputc('"', stream);
}

/* A NULL `row` is the row of keys. */
static void write_record(FILE *stream, json_t *first, const json_t *row) {
    const char *key, *separator = "";
    json_t *sample;
    json_object_foreach(first, key, sample) {
        if (json_is_array(sample) || json_is_object(sample))
            continue;
        fputs(separator, stream);
        separator = ",";
        const json_t *value = json_object_get(row, key);
        if (!row || json_is_string(value))
            write_text(stream, row ? json_string_value(value) : key);
        else if (json_is_number(value) || json_is_boolean(value))
            json_dumpf(value, stream, JSON_ENCODE_ANY);
    }
    fputc('\n', stream);
}

void report_csv(FILE *stream, const json_t *rows) {
    json_t *first = json_array_get(rows, 0);
    write_record(stream, first, NULL);
    for (size_t i = 0; i < json_array_size(rows); i++)
        write_record(stream, first, json_array_get(rows, i));
}
