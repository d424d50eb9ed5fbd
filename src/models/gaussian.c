/* The Gaussian classifier: each class is a normal distribution, fitted by maximum likelihood. With
 * a shared covariance this is linear discriminant analysis, and otherwise quadratic. */
#include "base/pool.h"
#include "layers/generative.h"
#include "models/generative/sphering.h"
#include "models/generative/tally.h"
#include "models/kind.h"

#include <math.h>

typedef mlc_gaussian_settings settings;

static const mlc_option options[] = {
    MLC_OWN(CHOICE, settings, covariance, "shared", "shared separate",
            "One covariance for all classes, or one for each."),
    MLC_OWN(NUMBER, settings, shrinkage, "0", "[0, 1]",
            "How far each covariance moves towards its own diagonal."),
    MLC_OWN(NUMBER, settings, ridge, "0", "[0, inf)",
            "Added to the diagonal of each covariance, after shrinkage."),
    MLC_CLASS_WEIGHT_OPTION,
    {0},
};

/* If any covariance is singular, all gain this share of each column's variance. Logits can then be
 * as large as its inverse, and must still have digits to spare. */
static double floor_for(mlc_precision precision) {
    return precision == MLC_FLOAT32 ? 1e-5 : 1e-9;
}

/* One thread's part. */
typedef struct {
    mlc_sphering sphering;
    double *vector; /* [columns] */
    size_t rank;    /* the least of its covariances' */
    bool met_singular;
} lane;

/* From a tally to the tensors. */
typedef struct {
    const mlc_tally *tally;
    const settings *chosen;
    const mlc_graph *graph;
    mlc_spread *spreads; /* [columns] */
    double *units;       /* [columns], as sphering takes them */
    bool needs_floor;
    lane *lanes;
} derivation;

/* The column's mean, or 0 if that is so few deviations away that products lose nothing of note. A
 * shared covariance with a centre of zeros predicts as quickly as any linear model. */
static double centre_of(const derivation *self, size_t j) {
    const double mean = self->spreads[j].origin + self->spreads[j].shift, unit = self->units[j];
    const double nearby = self->graph->precision == MLC_FLOAT32 ? 16 : 1024;
    return unit > 0 && fabs(mean) > nearby * sqrt(unit) ? mlc_head_round(self->graph, mean) : 0;
}

/* A column's unit is its variance within the classes, or failing that between them. */
static void survey(const derivation *self) {
    for (size_t j = 0; j < self->tally->columns; j++) {
        const mlc_spread spread = self->spreads[j] = mlc_tally_spread(self->tally, j);
        const double within = spread.within + self->chosen->ridge;
        self->units[j] = within > 0 ? within : spread.between;
        mlc_head_set(self->graph, MLC_CENTRE, 0, j, centre_of(self, j));
    }
}

/* The covariance of class k, or the shared one, from rows that weigh `weight`. */
static void estimate(const derivation *self, mlc_columns covariance, size_t k, double weight) {
    const size_t columns = self->tally->columns;
    const mlc_columns scatter = mlc_tally_triangle(self->tally, k);
    const double factor = (1 - self->chosen->shrinkage) / weight;
    for (size_t j = 0; j < columns; j++) {
        for (size_t i = 0; i < j; i++)
            *mlc_entry(covariance, i, j) = factor * *mlc_entry(scatter, i, j);
        *mlc_entry(covariance, j, j) = *mlc_entry(scatter, j, j) / weight + self->chosen->ridge;
    }
    for (size_t j = 0; j < columns; j++)
        for (size_t i = 0; self->units[j] == 0 && i < columns; i++)
            *mlc_entry(covariance, mlc_min(i, j), mlc_max(i, j)) = 0;
    for (size_t j = 0; j < columns; j++)
        for (size_t i = 0; i < columns; i++)
            mlc_head_set(self->graph, MLC_VARIANCES, k * columns + j, i,
                         *mlc_entry(covariance, mlc_min(i, j), mlc_max(i, j)));
}

/* With g = mean - the mean of all rows, the weights are C^-1 g and the constant is -g^T C^-1 g / 2,
 * plus what makes up for the centre's distance from that mean. */
static void set_linear(const derivation *self, const lane *own, size_t k) {
    const size_t columns = self->tally->columns;
    const mlc_spread *spreads = self->spreads;
    double *v = own->vector;
    for (size_t j = 0; j < columns; j++)
        v[j] = mlc_tally_mean(self->tally, k, j, spreads[j].origin) - spreads[j].shift;
    mlc_triangle_multiply(own->sphering.triangle, MLC_TRANSPOSED, columns, v);
    double constant = -mlc_dot(v, v, columns) / 2;
    mlc_triangle_multiply(own->sphering.triangle, MLC_PLAIN, columns, v);
    for (size_t j = 0; j < columns; j++)
        constant += v[j] * (centre_of(self, j) - spreads[j].origin - spreads[j].shift);
    mlc_head_set_weights(self->graph, k, 0, v, columns);
    mlc_head_set(self->graph, MLC_CONSTANTS, 0, k, constant);
}

static void set_quadratic(const derivation *self, const lane *own, size_t k) {
    const size_t columns = self->tally->columns;
    const mlc_columns triangle = own->sphering.triangle;
    double *v = own->vector;
    for (size_t j = 0; j < columns; j++)
        v[j] = mlc_tally_mean(self->tally, k, j, centre_of(self, j));
    mlc_triangle_multiply(triangle, MLC_TRANSPOSED, columns, v);
    for (size_t i = 0; i < columns; i++) {
        mlc_head_set(self->graph, MLC_WHITENED_MEANS, k, i, v[i]);
        for (size_t j = i; j < columns; j++)
            mlc_head_set(self->graph, MLC_FACTORS, k * columns + i, j, *mlc_entry(triangle, i, j));
    }
    mlc_head_set(self->graph, MLC_CONSTANTS, 0, k, own->sphering.log_determinant);
}

static bool sphere(const derivation *self, lane *own, size_t k, double weight) {
    estimate(self, own->sphering.covariance, k, weight);
    if (self->needs_floor)
        mlc_sphere_above(&own->sphering, self->units, floor_for(self->graph->precision));
    else
        own->met_singular = !mlc_sphere(&own->sphering, self->units);
    own->rank = mlc_min(own->rank, own->sphering.rank);
    return !own->met_singular;
}

/* Stops at a singular covariance, unless there is a floor. */
static void derive_part(void *context, size_t part, size_t parts) {
    const derivation *self = context;
    const mlc_tally *tally = self->tally;
    const bool shared = tally->kind == MLC_TALLY_POOLED;
    lane *own = &self->lanes[part];
    own->rank = tally->columns;
    own->met_singular = false;
    if (shared)
        sphere(self, own, 0, mlc_tally_total(tally));
    for (size_t k = part; k < tally->classes && !own->met_singular; k += parts) {
        if (tally->weights[k] == 0)
            continue;
        if (shared)
            set_linear(self, own, k);
        else if (sphere(self, own, k, tally->weights[k]))
            set_quadratic(self, own, k);
    }
}

static mlc_status derive(const mlc_tally *tally, const mlc_fit *fit, mlc_error *error) {
    const size_t columns = tally->columns, count = mlc_tally_triangles(tally);
    const size_t parts = mlc_min(
        count, mlc_threads_for(columns * columns * columns, count, (size_t)fit->training->threads));
    derivation self = {.tally = tally,
                       .chosen = (const settings *)&fit->training->own,
                       .graph = &fit->learner->graph,
                       .spreads = mlc_take(fit->arena, columns, sizeof *self.spreads),
                       .units = mlc_take_doubles(fit->arena, columns),
                       .lanes = mlc_take(fit->arena, parts, sizeof *self.lanes)};
    for (size_t part = 0; self.lanes && part < parts; part++)
        self.lanes[part] = (lane){.sphering = mlc_sphering_plan(columns, fit->arena),
                                  .vector = mlc_take_doubles(fit->arena, columns)};
    if (fit->arena->failed || !self.lanes)
        return MLC_OUT_OF_MEMORY(error, "the covariances");

    MLC_TRY(mlc_blas_reserve(parts, error));
    survey(&self);
    mlc_parallel(parts, derive_part, &self);
    for (size_t part = 0; part < parts; part++)
        self.needs_floor |= self.lanes[part].met_singular;
    if (self.needs_floor)
        mlc_parallel(parts, derive_part, &self);
    mlc_blas_release(parts);

    size_t rank = columns;
    for (size_t part = 0; part < parts; part++)
        rank = mlc_min(rank, self.lanes[part].rank);
    mlc_report_set(fit->report, "rank", (double)rank);
    mlc_tally_publish(tally, self.graph);
    return MLC_OK;
}

static mlc_tally_kind tally_kind(const mlc_learner *learner) {
    const settings *built = (const settings *)&mlc_graph_last(&learner->graph)->settings;
    return built->covariance == MLC_SHARED ? MLC_TALLY_POOLED : MLC_TALLY_COVARIANCES;
}

static mlc_store_plan plan_statistics(const mlc_learner *learner) {
    return mlc_tally_plan(tally_kind(learner), learner);
}

static mlc_status solve(const mlc_fit *fit, mlc_error *error) {
    const settings *chosen = (const settings *)&fit->training->own;
    const settings *built = (const settings *)&mlc_graph_last(&fit->learner->graph)->settings;
    if (chosen->covariance != built->covariance)
        return mlc_tally_refuse_change("covariance", error);
    mlc_tally tally = {.kind = tally_kind(fit->learner)};
    MLC_TRY(mlc_tally_update(&tally, fit, error));
    return derive(&tally, fit, error);
}

static const mlc_solver maximum_likelihood = {
    .component = {.name = "maximum_likelihood"},
    .goes_on = true,
    .finds_bad_values = true,
    .solve = solve,
};

const mlc_kind mlc_kind_gaussian = {
    .component =
        {"gaussian",
         "A normal distribution for each class: linear or quadratic discriminant analysis.",
         options},
    .defaults = "precision=float64",
    .head = "discriminants",
    .loss = "cross_entropy",
    .classifies = true,
    .method = &maximum_likelihood,
    .plan_statistics = plan_statistics,
};
