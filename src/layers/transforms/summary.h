/* Weighted statistics of each column, in one pass that leaves missing values out. */
#pragma once

#include "kernels/vector.h"
#include "layers/transform.h"

/* Each is [columns], and 0 for a column without values. The deviation is over the total weight. */
typedef struct {
    double *lowest, *range, *mean, *deviation;
} mlc_column_summary;

/* The last member of the summary that is wanted. */
typedef enum { MLC_TO_RANGE, MLC_TO_MEAN, MLC_TO_DEVIATION } mlc_depth;

/* The summary lasts until the step has learnt. */
mlc_status MLC_VARIANT(mlc_summarize_columns)(mlc_column_summary *summary,
                                              const mlc_teaching *teaching, size_t columns,
                                              mlc_depth depth, mlc_error *error);
