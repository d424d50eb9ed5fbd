/* Naive Bayes: within a class, the columns are taken to be independent. */
#include "base/pool.h"
#include "layers/generative.h"
#include "models/generative/tally.h"
#include "models/kind.h"

#include <math.h>

typedef mlc_naive_bayes_settings settings;

static const mlc_option options[] = {
    MLC_OWN(CHOICE, settings, distribution, "gaussian", "gaussian bernoulli multinomial",
            "What the columns hold: quantities, yes or no, or counts."),
    MLC_OWN(NUMBER, settings, variance_floor, "auto", "(0, 1] auto",
            "For gaussian: a class's least variance, as a share of the column's; auto is 1e-9."),
    MLC_OWN(NUMBER, settings, threshold, "auto", "[0, inf) auto",
            "For bernoulli: values above it count as yes; auto is 0."),
    MLC_OWN(NUMBER, settings, smoothing, "auto", "(0, inf) auto",
            "For bernoulli and multinomial: added to every count; auto is 1."),
    MLC_CLASS_WEIGHT_OPTION,
    {0},
};

static mlc_status settle(mlc_training *training, const mlc_loss *loss, mlc_error *error) {
    (void)loss;
    static const char *const names[] = {"gaussian", "bernoulli", "multinomial"};
    settings *self = (settings *)&training->own;
    const struct {
        const char *name;
        double *value, automatic;
        bool applies;
    } numbers[] = {
        {"variance_floor", &self->variance_floor, 1e-9, self->distribution == MLC_GAUSSIAN},
        {"threshold", &self->threshold, 0, self->distribution == MLC_BERNOULLI},
        {"smoothing", &self->smoothing, 1, self->distribution != MLC_GAUSSIAN},
    };
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (*numbers[i].value == MLC_WORD)
            *numbers[i].value = numbers[i].automatic;
        else if (!numbers[i].applies)
            return MLC_FAIL(error, MLC_ERROR_OPTION, "option %s has no effect with distribution=%s",
                            numbers[i].name, names[self->distribution]);
    return MLC_OK;
}

/* From a tally to the tensors. */
typedef struct {
    const mlc_tally *tally;
    const settings *chosen;
    const mlc_graph *graph;
    double *least_deviations; /* [columns], for gaussian; 0 for a constant column */
} derivation;

/* A constant column says nothing about the class, and gets a scale of 0. */
static void derive_gaussian(const derivation *self, size_t k) {
    const mlc_tally *tally = self->tally;
    double constant = 0, terms[MLC_ZERO_TERM_COUNT] = {0};
    for (size_t j = 0; j < tally->columns; j++) {
        if (self->least_deviations[j] == 0)
            continue;
        const double deviation = fmax(sqrt(mlc_tally_squares(tally, k, j) / tally->weights[k]),
                                      self->least_deviations[j]);
        mlc_head_set(self->graph, MLC_VARIANCES, k, j, deviation * deviation);
        mlc_head_set(self->graph, MLC_FACTORS, k, j, 1 / deviation);
        constant -= log(deviation);

        const double zero = mlc_head_round(self->graph, mlc_tally_mean(tally, k, j, 0)) *
                            mlc_head_round(self->graph, 1 / deviation);
        const bool is_far = zero * zero > MLC_FAR_SQUARE;
        terms[is_far ? MLC_FAR_SUM : MLC_NEAR_SUM] += zero * zero;
        terms[MLC_FAR_COUNT] += is_far;
    }
    mlc_head_set(self->graph, MLC_CONSTANTS, 0, k, constant);
    for (size_t term = 0; term < MLC_ZERO_TERM_COUNT; term++)
        mlc_head_set(self->graph, MLC_ZERO_TERMS, term, k, terms[term]);
}

/* With p = (count + smoothing) / (weight + 2 smoothing), the weights are ln p - ln(1 - p) and the
 * constant is the sum of ln(1 - p). */
static void derive_bernoulli(const derivation *self, size_t k) {
    const mlc_tally *tally = self->tally;
    const double *counts = tally->sums + k * tally->stride;
    const double smoothing = self->chosen->smoothing, weight = tally->weights[k];
    const double whole = log(weight + 2 * smoothing);
    double constant = 0;
    for (size_t j = 0; j < tally->columns; j++) {
        const double no = log(fmax(weight - counts[j], 0) + smoothing);
        mlc_head_set(self->graph, MLC_FACTORS, j, k, log(counts[j] + smoothing) - no);
        constant += no - whole;
    }
    mlc_head_set(self->graph, MLC_CONSTANTS, 0, k, constant);
}

/* The weights are ln p, where p is count + smoothing over the sum of that in all columns. */
static void derive_multinomial(const derivation *self, size_t k) {
    const mlc_tally *tally = self->tally;
    const double *counts = tally->sums + k * tally->stride, smoothing = self->chosen->smoothing;
    const double sum = mlc_loops_for(MLC_FLOAT64)->sum_magnitudes(counts, tally->columns);
    const double whole = log(sum + smoothing * (double)tally->columns);
    for (size_t j = 0; j < tally->columns; j++)
        mlc_head_set(self->graph, MLC_FACTORS, j, k, log(counts[j] + smoothing) - whole);
    mlc_head_set(self->graph, MLC_CONSTANTS, 0, k, 0);
}

static const struct {
    mlc_tally_kind tally;
    void (*derive)(const derivation *self, size_t k);
} distributions[] = {
    [MLC_GAUSSIAN] = {MLC_TALLY_VARIANCES, derive_gaussian},
    [MLC_BERNOULLI] = {MLC_TALLY_PRESENCES, derive_bernoulli},
    [MLC_MULTINOMIAL] = {MLC_TALLY_COUNTS, derive_multinomial},
};

static void derive_part(void *context, size_t part, size_t parts) {
    const derivation *self = context;
    const mlc_range classes = mlc_cut(self->tally->classes, 1, part, parts);
    for (size_t k = classes.begin; k < classes.end; k++)
        if (self->tally->weights[k] > 0)
            distributions[self->chosen->distribution].derive(self, k);
}

static mlc_status derive(const mlc_tally *tally, const mlc_fit *fit, mlc_error *error) {
    const size_t count = mlc_tally_has_means(tally) ? tally->columns : 0;
    derivation self = {tally, (const settings *)&fit->training->own, &fit->learner->graph,
                       mlc_take_doubles(fit->arena, count)};
    if (!self.least_deviations)
        return MLC_OUT_OF_MEMORY(error, "the variances");
    for (size_t j = 0; j < count; j++) {
        const mlc_spread spread = mlc_tally_spread(tally, j);
        self.least_deviations[j] =
            sqrt(self.chosen->variance_floor) * sqrt(spread.within + spread.between);
    }
    /* A logarithm costs about as much as 64 multiplications inside a matrix product. */
    mlc_parallel(
        mlc_threads_for(64 * tally->columns, tally->classes, (size_t)fit->training->threads),
        derive_part, &self);
    mlc_tally_publish(tally, self.graph);
    return MLC_OK;
}

/* The tally compares in float64, and must agree with a head that rounds both sides to float32. */
static double threshold_for(double threshold, mlc_precision precision) {
    if (precision == MLC_FLOAT64)
        return threshold;
    return ((double)(float)threshold + nextafterf((float)threshold, INFINITY)) / 2;
}

static mlc_status solve(const mlc_fit *fit, mlc_error *error) {
    const settings *chosen = (const settings *)&fit->training->own;
    const settings *built = (const settings *)&mlc_graph_last(&fit->learner->graph)->settings;
    if (chosen->distribution != built->distribution)
        return mlc_tally_refuse_change("distribution", error);
    if (chosen->threshold != built->threshold)
        return mlc_tally_refuse_change("threshold", error);
    mlc_tally tally = {.kind = distributions[chosen->distribution].tally,
                       .threshold = threshold_for(chosen->threshold, fit->learner->precision)};
    MLC_TRY(mlc_tally_update(&tally, fit, error));
    return derive(&tally, fit, error);
}

static const mlc_solver counting = {
    .component = {.name = "counting"},
    .goes_on = true,
    .finds_bad_values = true,
    .solve = solve,
};

const mlc_kind mlc_kind_naive_bayes = {
    .component = {"naive_bayes", "Naive Bayes, for quantities, yes/no values or counts.", options},
    .defaults = "precision=float64",
    .head = "likelihoods",
    .loss = "cross_entropy",
    .classifies = true,
    .method = &counting,
    .settle = settle,
};
