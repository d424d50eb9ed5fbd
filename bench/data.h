/* The rows that benchmarks learn from: made from a seed, or read from Fashion-MNIST. */
#ifndef BENCH_DATA_H
#define BENCH_DATA_H

#include <mlcore/dataset.h>

enum { FASHION_PIXELS = 28 * 28, FASHION_CLASSES = 10 };

/* Contiguous arrays, which it owns, and the dataset over them. */
typedef struct {
    mlc_array x, y;
    mlc_dataset *dataset;
} samples;

/* Which rows to draw. The two parts of one seed are different rows of the same population. */
typedef struct {
    int64_t rows, columns;
    uint64_t seed;
    enum { TRAINING_PART, TEST_PART } part;
} sampling;

/* float64. Columns have variance 1, and neighbours have the given correlation. The target is a
 * linear function of them: plus noise, or taken as the log-odds of class 1. */
samples samples_linear(sampling plan, double correlation);
samples samples_logistic(sampling plan, double correlation);

/* float64, one column, noisy. Its mean is not 0, which tilts the contours of the cost. */
samples samples_line(sampling plan);

/* float32. Each class is several overlapping clusters, so no plane separates them. */
samples samples_clusters(sampling plan, int64_t classes);

/* float32 in [0, 1]: the first plan.rows images of the part, or all that there are. */
samples samples_fashion(sampling plan, const char *folder);

/* Gives the dataset's rows this shape. `x` stays a matrix. */
void samples_reshape(samples *rows, int32_t rank, const int64_t *shape);

void samples_free(samples *rows);

#endif
