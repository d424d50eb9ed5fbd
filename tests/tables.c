/* Reading the real tables. */
#include "tables.h"

#include <unistd.h>
#include <zlib.h>

enum { MOST_BYTES = 1 << 22, MOST_LEVELS = 64 };

/* Cuts a file, which may be gzipped, into `count` cells. */
static void read_cells(const char *name, const char **cells, size_t count) {
    gzFile file = gzdopen(dup(fileno(open_data(name))), "r");
    char *text = zeros(MOST_BYTES, 1);
    const int length = gzread(file, text, MOST_BYTES - 1);
    gzclose(file);
    assert_in_range(length, 1, MOST_BYTES - 2);
    for (size_t i = 0; i < count; i++) {
        const char *cell = strsep(&text, ",\n");
        assert_non_null(cell);
        cells[i] = cell + strspn(cell, " ");
    }
}

static int alphabetically(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Turns a column of cells[rows][columns] into that of `values`. */
static void read_column(double *values, const char **cells, size_t rows, size_t columns) {
    char *end;
    (void)strtod(cells[0], &end);
    const bool is_text = *end;
    const char *levels[MOST_LEVELS];
    size_t count = 0;
    for (size_t i = 0; is_text && i < rows * columns; i += columns)
        if (!bsearch(&cells[i], levels, count, sizeof *levels, alphabetically)) {
            assert_true(count < MOST_LEVELS);
            levels[count++] = cells[i];
            qsort(levels, count, sizeof *levels, alphabetically);
        }
    for (size_t i = 0; i < rows * columns; i += columns) {
        const char **level = bsearch(&cells[i], levels, count, sizeof *levels, alphabetically);
        values[i] = is_text ? (double)(level - levels) : *cells[i] ? strtod(cells[i], NULL) : NAN;
    }
}

static double *read_values(const char **cells, size_t rows, size_t columns) {
    double *values = zeros(rows * columns, sizeof *values);
    for (size_t j = 0; j < columns; j++)
        read_column(values + j, cells + j, rows, columns);
    return values;
}

static table_rows room_for(size_t rows, size_t columns) {
    double *x = zeros(rows * columns, sizeof *x), *y = zeros(rows, sizeof *y);
    return (table_rows){x, y, 0, columns,
                        dataset_of(mlc_matrix_f64(x, (int64_t)rows, (int64_t)columns),
                                   mlc_vector_f64(y, (int64_t)rows))};
}

static void append(table_rows *side, const double *x, double y) {
    memcpy(side->x + side->rows * side->columns, x, side->columns * sizeof *x);
    side->y[side->rows++] = y;
}

table california_housing(void) {
    enum { ROWS = 20640, CELLS = 10, TARGET = 8 };
    const char **cells = zeros((1 + ROWS) * CELLS, sizeof *cells);
    read_cells("california-housing/housing.csv", cells, (1 + ROWS) * CELLS);
    double *row = read_values(cells + CELLS, ROWS, CELLS);
    table result = {room_for(ROWS - ROWS / 5, CELLS - 1), room_for(ROWS / 5, CELLS - 1)};
    for (size_t i = 0; i < ROWS; i++, row += CELLS) {
        const double target = row[TARGET];
        row[TARGET] = row[TARGET + 1];
        append(i % 5 == 4 ? &result.test : &result.train, row, target);
    }
    return result;
}

/* Standardises a column of values[rows][columns] by its first `training` rows. */
static void standardize(double *values, size_t training, size_t rows, size_t columns) {
    double mean = 0, variance = 0;
    for (size_t i = 0; i < training; i++)
        mean += values[i * columns] / (double)training;
    for (size_t i = 0; i < training; i++)
        variance += pow(values[i * columns] - mean, 2) / (double)training;
    for (size_t i = 0; i < rows; i++)
        values[i * columns] = (values[i * columns] - mean) / sqrt(variance);
}

table adult(void) {
    enum { TRAINING = 32561, ROWS = TRAINING + 16281, CELLS = 15 };
    static const size_t numeric[] = {0, 2, 4, 10, 11, 12};
    const char **cells = zeros(ROWS * CELLS, sizeof *cells);
    read_cells("adult/adult-train.csv.gz", cells, TRAINING * CELLS);
    read_cells("adult/adult-test.csv.gz", cells + TRAINING * CELLS, (ROWS - TRAINING) * CELLS);
    double *values = read_values(cells, ROWS, CELLS);
    for (size_t j = 0; j < COUNT(numeric); j++)
        standardize(values + numeric[j], TRAINING, ROWS, CELLS);
    table result = {room_for(TRAINING, CELLS - 1), room_for(ROWS - TRAINING, CELLS - 1)};
    for (size_t i = 0; i < ROWS; i++)
        append(i < TRAINING ? &result.train : &result.test, values + i * CELLS,
               *cells[i * CELLS + CELLS - 1] == '>');
    return result;
}
