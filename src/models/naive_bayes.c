/* Naive Bayes: within a class, the columns are taken to be independent. */
#include "base/pool.h"
#include "layers/generative.h"
#include "models/generative/tally_loops.h"
#include "models/kind.h"

#include <math.h>

typedef mlc_naive_bayes_settings settings;

/* A class's weights lie far apart, so all classes take turns on this many columns at a time. */
enum { TILE = 128 };

/* The share of a column's variance below which a class has none. */
static const double vanishing = 1e-18;

static const mlc_option options[] = {
    MLC_OWN(CHOICE, settings, distribution, "gaussian", "gaussian bernoulli multinomial",
            "What the columns hold: quantities, yes or no, or counts."),
    MLC_OWN(NUMBER, settings, variance_floor, "auto", "(0, 1] auto",
            "For gaussian: a class's least variance, as a share of the column's; auto gives a "
            "class that has none the share 1 / (its rows + 1)."),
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
        {"variance_floor", &self->variance_floor, MLC_WORD, self->distribution == MLC_GAUSSIAN},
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
    double *variances; /* [columns]: over all classes, for gaussian */
    double *constants; /* [classes] */
    double *levels;    /* [classes]: ln p of a column with a count of 0 */
} derivation;

/* A class whose rows all agree in a column, as they often do in an indicator, would be infinitely
 * sure of it and drown out the other columns. So it counts one more row of the usual spread. */
static double variance_of(const derivation *self, size_t k, size_t j) {
    const double weight = self->tally->weights[k], floor = self->chosen->variance_floor;
    const double own = mlc_tally_squares(self->tally, k, j) / weight, usual = self->variances[j];
    if (floor != MLC_WORD)
        return fmax(own, floor * usual);
    return own > vanishing * usual ? own : usual / (weight + 1);
}

/* A constant column says nothing about the class, and gets a scale of 0. */
static void derive_gaussian(const derivation *self, size_t k) {
    const mlc_tally *tally = self->tally;
    double constant = 0, terms[MLC_ZERO_TERM_COUNT] = {0};
    for (size_t j = 0; j < tally->columns; j++) {
        if (self->variances[j] == 0)
            continue;
        const double deviation = sqrt(fmax(variance_of(self, k, j), DBL_MIN));
        mlc_head_set(self->graph, MLC_VARIANCES, k, j, deviation * deviation);
        mlc_head_set(self->graph, MLC_FACTORS, k, j, 1 / deviation);
        constant -= log(deviation);

        const double zero = mlc_head_round(self->graph, mlc_tally_mean(tally, k, j, 0)) *
                            mlc_head_round(self->graph, 1 / deviation);
        const bool is_far = zero * zero > MLC_FAR_SQUARE;
        terms[is_far ? MLC_FAR_SUM : MLC_NEAR_SUM] += zero * zero;
        terms[MLC_FAR_COUNT] += is_far;
    }
    self->constants[k] = constant;
    for (size_t term = 0; term < MLC_ZERO_TERM_COUNT; term++)
        mlc_head_set(self->graph, MLC_ZERO_TERMS, term, k, terms[term]);
}

/* A column has the chance p = (count + smoothing) / (total + outcomes smoothing). */
static void find_level(const derivation *self, size_t k) {
    const mlc_tally *tally = self->tally;
    const double *counts = tally->sums + k * tally->stride;
    const bool is_bernoulli = self->chosen->distribution == MLC_BERNOULLI;
    const double outcomes = is_bernoulli ? 2 : (double)tally->columns;
    const double total = is_bernoulli
                             ? tally->weights[k]
                             : mlc_loops_for(MLC_FLOAT64)->sum_magnitudes(counts, tally->columns);
    self->levels[k] = -log(total / self->chosen->smoothing + outcomes);
}

/* The weights are ln p for multinomial. For bernoulli they are ln p - ln(1 - p), and the constant
 * is the sum of ln(1 - p). */
static void derive_weights(const derivation *self, size_t k, size_t first, size_t count) {
    const mlc_tally_loops *loops = mlc_tally_loops_here();
    const double *counts = self->tally->sums + k * self->tally->stride + first;
    const double smoothing = self->chosen->smoothing, level = self->levels[k];
    double weights[TILE], absent[TILE], constant = 0;
    loops->take_logs(weights, counts, count, 0, 1, smoothing);
    if (self->chosen->distribution == MLC_BERNOULLI) {
        loops->take_logs(absent, counts, count, self->tally->weights[k], -1, smoothing);
        for (size_t j = 0; j < count; j++) {
            weights[j] -= absent[j];
            constant += absent[j] + level;
        }
    } else {
        for (size_t j = 0; j < count; j++)
            weights[j] += level;
    }
    self->constants[k] += constant;
    mlc_head_set_weights(self->graph, k, first, weights, count);
}

static void derive_part(void *context, size_t part, size_t parts) {
    const derivation *self = context;
    const mlc_tally *tally = self->tally;
    const mlc_range classes = mlc_cut(tally->classes, 1, part, parts);
    const bool is_gaussian = self->chosen->distribution == MLC_GAUSSIAN;
    for (size_t k = classes.begin; k < classes.end; k++)
        if (tally->weights[k] > 0)
            (is_gaussian ? derive_gaussian : find_level)(self, k);
    for (size_t j = 0; !is_gaussian && j < tally->columns; j += TILE)
        for (size_t k = classes.begin; k < classes.end; k++)
            derive_weights(self, k, j, mlc_min(TILE, tally->columns - j));
    for (size_t k = classes.begin; k < classes.end; k++)
        mlc_head_set(self->graph, MLC_CONSTANTS, 0, k, self->constants[k]);
}

static mlc_status derive(const mlc_tally *tally, const mlc_fit *fit, mlc_error *error) {
    const size_t count = mlc_tally_has_means(tally) ? tally->columns : 0;
    derivation self = {.tally = tally,
                       .chosen = (const settings *)&fit->training->own,
                       .graph = &fit->learner->graph,
                       .variances = mlc_take_doubles(fit->arena, count),
                       .constants = mlc_take_doubles(fit->arena, tally->classes),
                       .levels = mlc_take_doubles(fit->arena, tally->classes)};
    if (fit->arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the likelihoods");
    for (size_t j = 0; j < count; j++) {
        const mlc_spread spread = mlc_tally_spread(tally, j);
        self.variances[j] = spread.within + spread.between;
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

static mlc_tally_kind tally_kind(const mlc_learner *learner) {
    static const mlc_tally_kind kinds[] = {[MLC_GAUSSIAN] = MLC_TALLY_VARIANCES,
                                           [MLC_BERNOULLI] = MLC_TALLY_PRESENCES,
                                           [MLC_MULTINOMIAL] = MLC_TALLY_COUNTS};
    return kinds[((const settings *)&mlc_graph_last(&learner->graph)->settings)->distribution];
}

static mlc_store_plan plan_statistics(const mlc_learner *learner) {
    return mlc_tally_plan(tally_kind(learner), learner);
}

static mlc_status solve(const mlc_fit *fit, mlc_error *error) {
    const settings *chosen = (const settings *)&fit->training->own;
    const settings *built = (const settings *)&mlc_graph_last(&fit->learner->graph)->settings;
    if (chosen->distribution != built->distribution)
        return mlc_tally_refuse_change("distribution", error);
    if (chosen->threshold != built->threshold)
        return mlc_tally_refuse_change("threshold", error);
    mlc_tally tally = {.kind = tally_kind(fit->learner),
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
    .plan_statistics = plan_statistics,
};
