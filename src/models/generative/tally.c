/* The tally that a learner keeps: its layout, its growth, and what is read from it. */
#include "models/generative/tally.h"

#include "layers/generative.h"

#include <string.h>

/* An odd number of cache lines spreads the rows over all of the cache's sets. */
static size_t stride_of(const mlc_tally *self) {
    return (mlc_divide_up(self->columns, MLC_LINE) | 1) * MLC_LINE;
}

static size_t scatter_rows(const mlc_tally *self) {
    return self->kind == MLC_TALLY_VARIANCES ? self->classes
                                             : mlc_tally_triangles(self) * self->columns;
}

/* The least variances that leave digits for a class with a far smaller one. */
static const double faintest = 1e-300, faintest_float32 = 1e-60;

/* In deviations: how far the mean of a small class may lie from the others. */
static const double farthest_gap = 1024;

size_t mlc_tally_size(const mlc_tally *tally) {
    const size_t rows = (mlc_tally_has_means(tally) ? 2 : 1) * tally->classes + scatter_rows(tally);
    return mlc_round_up(tally->classes, MLC_LINE) + rows * stride_of(tally);
}

mlc_tally mlc_tally_place(mlc_tally tally, double *values) {
    tally.stride = stride_of(&tally);
    tally.weights = values;
    tally.sums = values + mlc_round_up(tally.classes, MLC_LINE);
    tally.scatter = tally.sums + tally.classes * tally.stride;
    tally.origins = tally.scatter + scatter_rows(&tally) * tally.stride;
    return tally;
}

mlc_store_plan mlc_tally_plan(mlc_tally_kind kind, const mlc_learner *learner) {
    const size_t classes = mlc_graph_outputs(&learner->graph), columns = learner->inputs.width;
    const mlc_tally tally = {.kind = kind, .classes = classes, .columns = columns};
    const size_t stride = stride_of(&tally), rows = scatter_rows(&tally);
    const size_t sums = mlc_round_up(classes, MLC_LINE), scatter = sums + classes * stride;
    mlc_store_plan plan = {{mlc_tensor_vector("weights", MLC_STATE, classes, 0),
                            mlc_tensor_view("sums", classes, columns, stride, sums)},
                           mlc_tally_size(&tally)};
    plan.tensors[0].is_a_square = true;
    if (mlc_tally_has_means(&tally)) {
        plan.tensors[2] = mlc_tensor_view("scatter", rows, columns, stride, scatter);
        plan.tensors[3] =
            mlc_tensor_view("origins", classes, columns, stride, scatter + rows * stride);
    }
    return plan;
}

void mlc_tally_add_outer(const mlc_tally *tally, size_t k, const double *gap, double factor) {
    for (size_t j = 0; j < tally->columns; j++)
        if (tally->kind == MLC_TALLY_VARIANCES)
            tally->scatter[k * tally->stride + j] += factor * gap[j] * gap[j];
        else
            mlc_add_multiple(mlc_entry(mlc_tally_triangle(tally, k), 0, j), gap, factor * gap[j],
                             j + 1);
}

/* Brings both tallies of class k to the heavier one's origin, and adds to the scatter what lies
 * between their means (Chan, Golub and LeVeque, 1979). */
static void reconcile(const mlc_tally *self, const mlc_tally *other, size_t k, double *gap) {
    const mlc_tally *heavy = self->weights[k] >= other->weights[k] ? self : other;
    const mlc_tally *light = heavy == self ? other : self;
    const size_t first = k * self->stride;
    const double *origin = heavy->origins + first, weight = light->weights[k];
    if (weight > 0) {
        for (size_t j = 0; j < self->columns; j++) {
            gap[j] =
                mlc_tally_mean(light, k, j, origin[j]) - mlc_tally_mean(heavy, k, j, origin[j]);
            light->sums[first + j] += weight * (light->origins[first + j] - origin[j]);
        }
        mlc_tally_add_outer(self, k, gap, weight / (1 + weight / heavy->weights[k]));
    }
    memcpy(light->origins + first, origin, self->columns * sizeof *origin);
}

static mlc_status add_rows(mlc_tally *tally, const mlc_fit *fit, mlc_error *error) {
    const mlc_pipeline *inputs = &fit->learner->inputs;
    const size_t threads = (size_t)fit->training->threads;
    mlc_store *store = &fit->learner->stores[MLC_STATISTICS];
    tally->classes = mlc_graph_outputs(&fit->learner->graph);
    tally->columns = inputs->width;
    const size_t size = mlc_tally_size(tally);
    if (!store->count) {
        MLC_TRY(mlc_store_make(store, size, error));
        *tally = mlc_tally_place(*tally, store->values);
        return mlc_tally_gather(tally, fit->rows, inputs, threads, error);
    }

    double *values = mlc_take_doubles(fit->arena, size);
    double *gap = mlc_take_doubles(fit->arena, tally->columns);
    if (fit->arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the classes' statistics");
    *tally = mlc_tally_place(*tally, store->values);
    const mlc_tally more = mlc_tally_place(*tally, values);
    MLC_TRY(mlc_tally_gather(&more, fit->rows, inputs, threads, error));
    for (size_t k = 0; mlc_tally_has_means(tally) && k < tally->classes; k++)
        reconcile(tally, &more, k, gap);
    mlc_tally_add(tally, &more);
    return mlc_tally_check(tally, error);
}

/* Whether column j varies, going by its means, although its variance is below `least`. */
static bool is_too_faint(const mlc_tally *tally, size_t j, double least) {
    const mlc_spread spread = mlc_tally_spread(tally, j);
    const double size = mlc_rounded_at(tally->zeros, j, spread.origin);
    for (size_t k = 0; spread.within + spread.between < least && k < tally->classes; k++) {
        const double gap = tally->weights[k] > 0 ? mlc_tally_mean(tally, k, j, spread.origin) : 0;
        if (!mlc_is_mere_rounding(fabs(gap) / farthest_gap, size))
            return true;
    }
    return false;
}

mlc_status mlc_tally_update(mlc_tally *tally, const mlc_fit *fit, mlc_error *error) {
    const mlc_pipeline *inputs = &fit->learner->inputs;
    tally->zeros = mlc_pipeline_origins(inputs, fit->arena);
    if (fit->arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the classes' statistics");
    MLC_TRY(add_rows(tally, fit, error));
    const double least = fit->learner->precision == MLC_FLOAT32 ? faintest_float32 : faintest;
    for (size_t j = 0; mlc_tally_has_means(tally) && j < tally->columns; j++)
        if (is_too_faint(tally, j, least))
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "column %zu of x%s varies too little for its variance to be held; add "
                            "standardize, or change its units",
                            j, inputs->count ? " after the transforms" : "");
    return MLC_OK;
}

void mlc_tally_add(const mlc_tally *tally, const mlc_tally *other) {
    mlc_loops_for(MLC_FLOAT64)
        ->add(tally->weights, other->weights, 1, (size_t)(tally->origins - tally->weights));
}

mlc_status mlc_tally_check(const mlc_tally *tally, mlc_error *error) {
    const size_t size = mlc_tally_size(tally);
    if (mlc_loops_for(MLC_FLOAT64)->find_nonfinite(tally->weights, size) < size)
        return MLC_FAIL(error, MLC_ERROR_DATA, "the sums of x or of its squares overflow");
    return MLC_OK;
}

double mlc_tally_total(const mlc_tally *tally) {
    double total = 0;
    for (size_t k = 0; k < tally->classes; k++)
        total += tally->weights[k];
    return total;
}

/* The origin is a class's own, so that a constant column has a variance of exactly 0. */
mlc_spread mlc_tally_spread(const mlc_tally *tally, size_t j) {
    mlc_spread self = {0};
    double total = 0;
    for (size_t k = 0; k < tally->classes; k++) {
        const double weight = tally->weights[k];
        if (mlc_tally_owner(tally, k) == k)
            self.within += mlc_tally_squares(tally, k, j);
        if (weight == 0)
            continue;
        if (total == 0)
            self.origin = tally->origins[k * tally->stride + j];
        const double gap = mlc_tally_mean(tally, k, j, self.origin) - self.shift;
        const double share = weight / (total + weight);
        self.shift += share * gap;
        self.between += total * share * gap * gap;
        total += weight;
    }
    self.within /= total;
    self.between /= total;
    if (mlc_is_mere_rounding(sqrt(self.within + self.between),
                             mlc_rounded_at(tally->zeros, j, self.origin)))
        self.within = self.between = 0;
    return self;
}

void mlc_head_set_weights(const mlc_graph *graph, size_t k, size_t first, const double *values,
                          size_t count) {
    const mlc_tensor *weights = &mlc_graph_last(graph)->tensors[MLC_FACTORS];
    const size_t start = mlc_tensor_place(weights, first, k);
    const size_t step = mlc_tensor_panel(weights, k).width;
    for (size_t j = 0; j < count; j++)
        mlc_real_set(graph->values, start + j * step, graph->precision, values[j]);
}

void mlc_tally_publish(const mlc_tally *tally, const mlc_graph *graph) {
    const double total = mlc_tally_total(tally);
    const double impossible = mlc_impossible_logit(graph->precision);
    for (size_t k = 0; k < tally->classes; k++) {
        const bool has_rows = tally->weights[k] > 0;
        mlc_head_set(graph, MLC_PRIORS, 0, k, tally->weights[k] / total);
        if (!has_rows)
            mlc_head_set(graph, MLC_CONSTANTS, 0, k, impossible);
        for (size_t j = 0; has_rows && mlc_tally_has_means(tally) && j < tally->columns; j++)
            mlc_head_set(graph, MLC_MEANS, k, j, mlc_tally_mean(tally, k, j, 0));
    }
}
