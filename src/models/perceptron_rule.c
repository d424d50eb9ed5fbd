/* Rosenblatt's rule: a row x of sign y is a mistake unless y (w x + b) > 0, and a mistake adds
 * rate y x to w and rate y to b.
 *
 * A margin within rounding of zero could fall either way. So the verdict is always that of the sum
 * in the order of the columns, which is the same on any processor and for sparse rows. */
#include "models/perceptron_rule.h"

#include "kernels/vector.h"

#include <float.h>

/* Shuffled rows lie anywhere, so the start of each is fetched this many rows early. */
enum { ROWS_AHEAD = 8, BYTES_AHEAD = 1024 };

static const double signs[] = {-1, 1}; /* a branch would be guessed wrong */

static double dot_in_order(const double *w, const double *x, size_t width) {
    double sum = 0;
    for (size_t j = 0; j < width; j++)
        sum += w[j] * x[j];
    return sum;
}

/* w x + b. Sums in any two orders differ by less than `doubt`. */
VEC_INLINE double dense_score(mlc_plane plane, const double *x, size_t width) {
    vec sums = {0}, sizes = {0};
    for (size_t j = 0; j < width; j += LANES) {
        const vec terms = vec_load(plane.weights + j, LANES) * vec_load(x + j, width - j);
        sums += terms;
        sizes += vec_abs(terms);
    }
    const double score = vec_sum(sums) + plane.intercept;
    const double doubt = 2 * DBL_EPSILON * (double)width * vec_sum(sizes);
    return fabs(score) > doubt ? score : dot_in_order(plane.weights, x, width) + plane.intercept;
}

VEC_INLINE double sparse_score(mlc_plane plane, const mlc_sparse *x, mlc_range entries) {
    double sum = 0;
    for (size_t k = entries.begin; k < entries.end; k++)
        sum += plane.weights[mlc_sparse_column(x, k)] * mlc_sparse_value(x, k);
    return sum + plane.intercept;
}

VEC_INLINE void add_row(mlc_plane *plane, const mlc_lesson *lesson, const mlc_sparse *sparse,
                        size_t i, double step) {
    const size_t width = lesson->width;
    double *w = plane->weights;
    if (sparse) {
        const mlc_range entries = lesson->rows[i].entries;
        for (size_t k = entries.begin; k < entries.end; k++)
            w[mlc_sparse_column(sparse, k)] += step * mlc_sparse_value(sparse, k);
    } else {
        const double *x = lesson->rows[i].values;
        for (size_t j = 0; j < width; j += LANES)
            vec_add_to(w + j, LANES, step * vec_load(x + j, width - j));
    }
    plane->intercept += lesson->has_intercept ? step : 0;
}

VEC_INLINE void fetch_row(const mlc_lesson *lesson, const mlc_sparse *sparse, size_t i) {
    if (sparse)
        mlc_sparse_prefetch(sparse, lesson->rows[i].entries);
    else
        mlc_prefetch(lesson->rows[i].values, mlc_min(lesson->width * sizeof(double), BYTES_AHEAD));
}

VEC_INLINE void teach_rows(mlc_perceptron *perceptron, const mlc_lesson *lesson,
                           const mlc_sparse *sparse) {
    mlc_perceptron self = *perceptron;
    for (size_t i = 0; i < lesson->count; i++) {
        fetch_row(lesson, sparse, mlc_min(i + ROWS_AHEAD, lesson->count - 1));
        const double sign = signs[lesson->rows[i].class == self.positive];
        const double margin =
            sign * (sparse ? sparse_score(self.plane, sparse, lesson->rows[i].entries)
                           : dense_score(self.plane, lesson->rows[i].values, lesson->width));
        if (margin > 0 && margin <= DBL_MAX)
            continue;
        const double weight = lesson->rows[i].weight, step = sign * lesson->rate * weight;
        self.mistakes++;
        self.loss -= weight * margin;
        add_row(&self.plane, lesson, sparse, i, step);
        if (self.lag.weights)
            add_row(&self.lag, lesson, sparse, i,
                    step * (double)(lesson->first + i) / (double)lesson->total);
    }
    *perceptron = self;
}

static void teach(mlc_perceptron *perceptron, const mlc_lesson *lesson) {
    if (lesson->sparse) {
        const mlc_sparse sparse = *lesson->sparse;
        teach_rows(perceptron, lesson, &sparse);
    } else {
        teach_rows(perceptron, lesson, NULL);
    }
}

const mlc_perceptron_rule MLC_VARIANT(mlc_perceptron_rule) = {teach};
