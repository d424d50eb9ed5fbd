/* Real tables for tests, split as their reference results are. A text column holds the numbers of
 * its levels, from 0 in alphabetical order, and an empty cell is NaN. `tidy` frees everything. */
#pragma once

#include "support.h"

typedef struct {
    double *x, *y; /* [rows][columns] and [rows] */
    size_t rows, columns;
    mlc_dataset *data;
} table_rows;

typedef struct {
    table_rows train, test;
} table;

/* 16,512 and 4,128 rows of 8 numbers and a text column; y is the median house value. */
table california_housing(void);
#define CALIFORNIA_STEPS "impute strategy=median; one_hot columns=8 drop_first=true"

/* 32,561 and 16,281 rows of 14 columns, 8 of them text; y is 1 for an income above 50K. The numeric
 * columns come standardised by the training rows, so ADULT_STEPS gives the usual 108 features. */
table adult(void);
#define ADULT_STEPS "one_hot columns=1,3,5-9,13"
