/* The rows that benchmarks learn from. */
#include "data.h"

#include "support.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum { CLUSTERS_PER_CLASS = 8 };

/* SplitMix64. */
static uint64_t next_bits(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static double next_uniform(uint64_t *state) {
    return (double)(next_bits(state) >> 11) * 0x1p-53;
}

/* Bell-shaped with mean 0 and variance 1: a sum of four uniform numbers. It needs no logarithm,
 * which counts when a hundred million are drawn. */
static double next_bell(uint64_t *state) {
    const uint64_t bits = next_bits(state);
    const uint64_t sum =
        (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return ((double)sum / 0xffff - 2) * sqrt(3);
}

/* What the parts of a seed share: `count` numbers of the given deviation. The caller frees them. */
static double *draw_population(sampling plan, int64_t count, double deviation) {
    uint64_t state = 3 * plan.seed;
    double *values = allocate((size_t)count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = deviation * next_bell(&state);
    return values;
}

static uint64_t state_for_rows(sampling plan) {
    return 3 * plan.seed + 1 + plan.part;
}

static mlc_array new_array(mlc_type type, int32_t rank, sampling plan) {
    const size_t size = type == MLC_F64 ? sizeof(double) : sizeof(float);
    void *data = allocate((size_t)plan.rows, rank == 2 ? size * (size_t)plan.columns : size);
    return mlc_array_of(data, type, rank, (const int64_t[]){plan.rows, plan.columns});
}

static samples new_samples(sampling plan, mlc_type x_type, mlc_type y_type) {
    samples made = {new_array(x_type, 2, plan), new_array(y_type, 1, plan), NULL};
    MUST(mlc_dataset_new(&made.dataset, &made.x, &made.y, &error));
    return made;
}

static samples draw_linear(sampling plan, double correlation, mlc_type y_type) {
    const samples made = new_samples(plan, MLC_F64, y_type);
    double *weights = draw_population(plan, plan.columns, 2 / sqrt((double)plan.columns));
    const double noise = 0.5, fresh = sqrt(1 - correlation * correlation);
    uint64_t state = state_for_rows(plan);
    double *x = made.x.data;
    for (int64_t row = 0; row < plan.rows; row++) {
        double value = next_bell(&state), score = 0;
        for (int64_t column = 0; column < plan.columns; column++) {
            *x++ = value = correlation * value + fresh * next_bell(&state);
            score += weights[column] * value;
        }
        if (y_type == MLC_F64)
            ((double *)made.y.data)[row] = score + noise * next_bell(&state);
        else
            ((int32_t *)made.y.data)[row] = next_uniform(&state) < 1 / (1 + exp(-score));
    }
    free(weights);
    return made;
}

samples samples_linear(sampling plan, double correlation) {
    return draw_linear(plan, correlation, MLC_F64);
}

samples samples_logistic(sampling plan, double correlation) {
    return draw_linear(plan, correlation, MLC_I32);
}

samples samples_line(sampling plan) {
    const samples made = new_samples(plan, MLC_F64, MLC_F64);
    double *x = made.x.data, *y = made.y.data;
    uint64_t state = state_for_rows(plan);
    for (int64_t row = 0; row < plan.rows; row++) {
        x[row] = 0.6 + 0.9 * next_bell(&state);
        y[row] = 4 + 3 * x[row] + 1.5 * next_bell(&state);
    }
    return made;
}

samples samples_clusters(sampling plan, int64_t classes) {
    const samples made = new_samples(plan, MLC_F32, MLC_I32);
    /* Centres lie about as far apart in any number of columns, and so the overlap is the same. */
    const int64_t clusters = classes * CLUSTERS_PER_CLASS;
    double *centres =
        draw_population(plan, clusters * plan.columns, 4 / sqrt((double)plan.columns));
    uint64_t state = state_for_rows(plan);
    float *x = made.x.data;
    int32_t *y = made.y.data;
    for (int64_t row = 0; row < plan.rows; row++) {
        const int64_t cluster = row % clusters;
        for (int64_t column = 0; column < plan.columns; column++)
            *x++ = (float)(centres[cluster * plan.columns + column] + next_bell(&state));
        y[row] = (int32_t)(cluster % classes);
    }
    free(centres);
    return made;
}

static mlc_array read_bytes(const char *folder, sampling plan, const char *content) {
    char *plain =
        text_of("%s/%s-%s-ubyte", folder, plan.part == TEST_PART ? "t10k" : "train", content);
    char *gzipped = text_of("%s.gz", plain);
    mlc_array array;
    MUST(mlc_idx_read(&array, access(plain, F_OK) == 0 ? plain : gzipped, &error));
    if (array.type != MLC_U8)
        die("%s does not hold bytes", plain);
    free(gzipped);
    free(plain);
    return array;
}

samples samples_fashion(sampling plan, const char *folder) {
    const mlc_array images = read_bytes(folder, plan, "images-idx3");
    const mlc_array labels = read_bytes(folder, plan, "labels-idx1");
    if (images.strides[0] != FASHION_PIXELS || labels.rank != 1 ||
        labels.shape[0] != images.shape[0])
        die("%s does not hold images of 28 by 28 with a label each", folder);
    plan.columns = FASHION_PIXELS;
    if (plan.rows > images.shape[0])
        plan.rows = images.shape[0];
    const samples made = new_samples(plan, MLC_F32, MLC_I32);
    for (int64_t i = 0; i < plan.rows * FASHION_PIXELS; i++)
        ((float *)made.x.data)[i] = (float)((const uint8_t *)images.data)[i] / 255;
    for (int64_t i = 0; i < plan.rows; i++)
        ((int32_t *)made.y.data)[i] = ((const uint8_t *)labels.data)[i];
    mlc_free(labels.data);
    mlc_free(images.data);
    return made;
}

void samples_reshape(samples *rows, int32_t rank, const int64_t *shape) {
    int64_t extents[MLC_MAX_RANK] = {rows->x.shape[0]};
    for (int32_t axis = 0; axis < rank; axis++)
        extents[axis + 1] = shape[axis];
    const mlc_array x = mlc_array_of(rows->x.data, (mlc_type)rows->x.type, rank + 1, extents);
    mlc_dataset_free(rows->dataset);
    MUST(mlc_dataset_new(&rows->dataset, &x, &rows->y, &error));
}

void samples_free(samples *rows) {
    mlc_dataset_free(rows->dataset);
    free(rows->x.data);
    free(rows->y.data);
}
