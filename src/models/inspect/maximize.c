/* Activation maximisation (Erhan et al., 2009): within bounds, the x that maximises
 *
 *     score(x) - l1 sum |x_j| / range_j.
 *
 * Each step is a proximal one, with a length of its own for each column, from Adam without
 * momentum. So neither the columns' units nor the score's matter. */
#include "models/inspect/maximize.h"

#include "models/inspect/probe.h"

#include <mlcore/inspect.h>
#include <string.h>

typedef struct {
    double l1, learning_rate;
    mlc_text lower, upper;
    bool minimize;
    int start;
    int64_t iterations, seed;
} settings;

enum { RANDOM, GIVEN };

static const mlc_option table[] = {
    MLC_NUMBER(settings, l1, "0", "[0, inf)",
               "The score that a value must earn to lie its column's range away from 0."),
    MLC_TEXT(settings, lower, "auto",
             "The least that any value may be, or -inf; auto is its column's in the examples."),
    MLC_TEXT(settings, upper, "auto",
             "The most that any value may be, or inf; auto is its column's in the examples."),
    MLC_FLAG(settings, minimize, "false",
             "Whether to seek the lowest score, which stands for the first of two classes."),
    MLC_CHOICE(settings, start, "random", "random given", "Where to start; given is what x holds."),
    MLC_INTEGER(settings, iterations, "200", "[1, 1e6]", "The number of steps."),
    MLC_NUMBER(settings, learning_rate, "0.3", "(0, 1e6]",
               "The first step, as a share of each column's range; later ones shrink to 0."),
    MLC_INTEGER(settings, seed, "0", "[0, inf)", "Of a random start."),
    {0},
};

const mlc_component mlc_maximize_table = {"maximize", "For mlc_model_maximize.", table};

/* A first random start lies near the middle of the ranges, so that it leaves little noise in the
 * result. If the unit is dead there, the next ones lie anywhere. */
enum { MOST_STARTS = 64 };
static const double first_spread = 0.1;

/* One value of a row. It starts between `least` and `most`. */
typedef struct {
    double least, most, lower, upper, range;
} column;

typedef struct {
    settings given;
    mlc_probe probe;
    mlc_stepper stepper;
    size_t count;
    column *columns;
    double *x, *gradient, *step, *best; /* [count] */
    double best_objective, best_score;
} search;

/* ---- Bounds ---- */

/* NaN stands for auto. */
static mlc_status read_bound(double *bound, const char *key, mlc_text text, double impossible,
                             mlc_error *error) {
    *bound = NAN;
    if (mlc_text_is(text, "auto") || (mlc_parse_number(text, bound) && *bound != impossible))
        return MLC_OK;
    return MLC_FAIL(error, MLC_ERROR_OPTION, "%s=%.*s: expected a number, %g or auto", key,
                    MLC_SHOW(text), -impossible);
}

/* Sets the extremes of the first `channels` columns, from all positions. Missing values, padding
 * and rows of weight 0 do not count. */
static mlc_status survey(search *self, const mlc_dataset *examples, size_t channels,
                         mlc_error *error) {
    mlc_rows rows;
    MLC_TRY(mlc_dataset_require_memory(examples, "inspected", error));
    MLC_TRY(mlc_rows_present(&rows, examples, &self->probe.arena, error));
    MLC_TRY(mlc_learner_check_inputs(self->probe.whole, &rows, self->probe.threads, error));
    const size_t columns = examples->x.columns;
    double *row = mlc_take_doubles(&self->probe.arena, columns);
    if (!row)
        return MLC_OUT_OF_MEMORY(error, "a row");
    for (size_t i = 0; i < rows.count; i++) {
        mlc_source_read((mlc_block){row, columns}, &examples->x, mlc_rows_range(&rows, i, 1),
                        MLC_FLOAT64);
        const size_t size = mlc_source_size(&examples->x, mlc_rows_at(&rows, i));
        for (const double *line = row; line < row + size; line += channels)
            for (size_t j = 0; j < channels; j++) {
                column *own = &self->columns[j];
                own->least = line[j] < own->least ? line[j] : own->least;
                own->most = line[j] > own->most ? line[j] : own->most;
            }
    }
    return MLC_OK;
}

static double clamp(double value, double lower, double upper) {
    return fmin(fmax(value, lower), upper);
}

/* A column's range is that of its bounds. Where one is infinite, the examples stand in for it. */
static mlc_status settle(column *own, double lower, double upper, mlc_error *error) {
    const column seen = *own;
    if (!(isfinite(lower) && isfinite(upper)) && seen.least > seen.most)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "its range is unknown: give examples, or finite lower and upper bounds");
    own->lower = isnan(lower) ? seen.least : lower;
    own->upper = isnan(upper) ? seen.most : upper;
    if (own->lower > own->upper)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "its lower bound, %g, is above its upper one, %g",
                        own->lower, own->upper);
    const double spread = seen.most - seen.least;
    own->least = isfinite(own->lower) ? own->lower : fmin(seen.least, own->upper - spread);
    own->most = isfinite(own->upper) ? own->upper : fmax(seen.most, own->lower + spread);
    own->range = own->most - own->least;
    return isfinite(own->range) ? MLC_OK : MLC_FAIL(error, MLC_ERROR_DATA, "its range overflows");
}

/* All positions of a sequence or an image share the bounds of their channel. */
static mlc_status find_bounds(search *self, const mlc_dataset *examples, mlc_error *error) {
    double lower, upper;
    MLC_TRY(read_bound(&lower, "lower", self->given.lower, INFINITY, error));
    MLC_TRY(read_bound(&upper, "upper", self->given.upper, -INFINITY, error));
    const size_t channels = mlc_learner_channels(self->probe.whole);
    for (size_t j = 0; j < channels; j++)
        self->columns[j] = (column){.least = INFINITY, .most = -INFINITY};
    if (examples && !(isfinite(lower) && isfinite(upper)))
        MLC_TRY(survey(self, examples, channels, error));
    for (size_t j = 0; j < channels; j++)
        MLC_TRY(
            mlc_error_at(settle(&self->columns[j], lower, upper, error), error, "column %zu", j));
    for (size_t j = channels; j < self->count; j++)
        self->columns[j] = self->columns[j - channels];
    return MLC_OK;
}

/* ---- The search ---- */

/* Sets the gradient at x, in the direction that is sought and by whole ranges, and keeps x if it is
 * the best so far. */
static mlc_status evaluate(search *self, mlc_error *error) {
    const mlc_array x = mlc_matrix_f64(self->x, 1, (int64_t)self->count);
    mlc_dataset data = {0};
    MLC_TRY(mlc_dataset_view(&data, &x, error));
    const mlc_rows rows = mlc_rows_all(&data);
    MLC_TRY(
        mlc_probe_run(&self->probe, &rows, mlc_matrix_f64(self->gradient, 1, x.shape[1]), error));
    const double sign = self->given.minimize ? -1 : 1;
    double objective = sign * self->probe.score;
    for (size_t j = 0; j < self->count; j++) {
        const double range = self->columns[j].range;
        self->gradient[j] *= sign * range;
        objective -= range > 0 ? self->given.l1 * fabs(self->x[j]) / range : 0;
    }
    if (objective >= self->best_objective) {
        self->best_objective = objective;
        self->best_score = self->probe.score;
        memcpy(self->best, self->x, self->count * sizeof *self->x);
    }
    return MLC_OK;
}

static bool is_alive(const search *self) {
    return mlc_loops_for(MLC_FLOAT64)->sum_magnitudes(self->gradient, self->count) > 0;
}

static mlc_status start_at(search *self, const mlc_array *x, mlc_error *error) {
    for (size_t j = 0; j < self->count; j++) {
        const double value = mlc_array_get(x, 0, j);
        if (!isfinite(value))
            return MLC_FAIL(error, MLC_ERROR_DATA, "the start is %g in column %zu", value, j);
        self->x[j] = clamp(value, self->columns[j].lower, self->columns[j].upper);
    }
    MLC_TRY(evaluate(self, error));
    return is_alive(self) ? MLC_OK
                          : MLC_FAIL(error, MLC_ERROR_STATE,
                                     "the unit has no gradient at the start; try start=random");
}

static mlc_status start_at_random(search *self, mlc_error *error) {
    mlc_random random = mlc_random_stream((uint64_t)self->given.seed, MLC_FOR_SEARCH, 0);
    for (size_t attempt = 0; attempt < MOST_STARTS; attempt++) {
        const double spread = attempt ? mlc_random_uniform(&random) : first_spread;
        const double least = (1 - spread) * (attempt ? mlc_random_uniform(&random) : 0.5);
        for (size_t j = 0; j < self->count; j++) {
            const column *own = &self->columns[j];
            const double share = least + spread * mlc_random_uniform(&random);
            self->x[j] = fmin(own->least + own->range * share, own->most);
        }
        MLC_TRY(evaluate(self, error));
        if (is_alive(self))
            return MLC_OK;
    }
    return MLC_FAIL(error, MLC_ERROR_STATE,
                    "the unit has no gradient at %d random starts: it is dead within these bounds",
                    MOST_STARTS);
}

/* x + t g, shrunk towards 0 by t l1, is a step along the objective's steepest slope that stops at 0
 * if it gets there. Taken in that form, the update rule can choose t. */
static void climb(search *self) {
    const double l1 = self->given.l1;
    for (size_t j = 0; j < self->count; j++) {
        const double g = self->gradient[j];
        const double pull = self->x[j] == 0 ? clamp(g, -l1, l1) : copysign(l1, self->x[j]);
        self->gradient[j] = pull - g;
        self->step[j] = 0;
    }
    mlc_stepper_begin(&self->stepper);
    mlc_stepper_apply(&self->stepper, self->step, self->gradient, 0, self->count);
    for (size_t j = 0; j < self->count; j++) {
        const column *own = &self->columns[j];
        const double x = self->x[j], next = x + own->range * self->step[j];
        const bool stops = l1 > 0 && (x > 0 ? next < 0 : x < 0 && next > 0);
        self->x[j] = clamp(stops ? 0 : next, own->lower, own->upper);
    }
}

/* ---- Setting up ---- */

static mlc_status read_settings(settings *self, const char *text, mlc_error *error) {
    mlc_options given;
    MLC_TRY(mlc_options_parse(&given, text, NULL, error));
    MLC_TRY(mlc_options_read(&given, table, self, error));
    if (self->start == GIVEN && self->seed)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "option seed has no effect with start=given");
    return mlc_options_finish(&given, error);
}

static mlc_status make_stepper(search *self, mlc_error *error) {
    mlc_options given;
    mlc_update update;
    MLC_TRY(
        mlc_options_parse(&given, "beta1=0 beta2=0.9 epsilon=1e-30 schedule=cosine", NULL, error));
    MLC_TRY(mlc_update_read(
        &update, mlc_component_find(mlc_rules(MLC_FLOAT64), mlc_text_of("adam")), &given, error));
    update.learning_rate = self->given.learning_rate;
    MLC_TRY(mlc_stepper_configure(&self->stepper, &update, self->count, MLC_FLOAT64, error));
    self->stepper.horizon = (uint64_t)self->given.iterations;
    return MLC_OK;
}

static mlc_status make_room(search *self, mlc_error *error) {
    const mlc_pipeline *inputs = &self->probe.learner->inputs;
    for (const mlc_transform *step = inputs->steps; step < inputs->steps + inputs->count; step++)
        if (strcmp(step->type->component.name, "one_hot") == 0)
            return MLC_FAIL(error, MLC_ERROR_STATE, "%s takes categories, which have no gradient",
                            step->name);
    mlc_arena *arena = &self->probe.arena;
    self->columns = mlc_take(arena, self->count, sizeof *self->columns);
    self->x = mlc_take_doubles(arena, self->count);
    self->gradient = mlc_take_doubles(arena, self->count);
    self->step = mlc_take_doubles(arena, self->count);
    self->best = mlc_take_doubles(arena, self->count);
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the search");
    MLC_TRY(make_stepper(self, error));
    return mlc_probe_plan(&self->probe, (mlc_load){.batch = 1}, error);
}

/* x is one row, whose first axis of length 1 may be left out. */
static mlc_status expect_row(mlc_array *row, const mlc_array *x, mlc_shape shape,
                             mlc_error *error) {
    MLC_TRY(mlc_array_check(x, "x", error));
    mlc_array whole = *x;
    if (x->shape[0] != 1 && x->rank < MLC_MAX_RANK) {
        memcpy(whole.shape + 1, x->shape, (size_t)whole.rank * sizeof *x->shape);
        memcpy(whole.strides + 1, x->strides, (size_t)whole.rank++ * sizeof *x->strides);
        whole.shape[0] = 1;
    }
    MLC_TRY(mlc_array_expect_floats(row, &whole, "x", 1, shape.size, error));
    const mlc_shape given = mlc_array_row_shape(&whole);
    const size_t axis = mlc_clashing_axis(given, shape);
    if (axis)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "x has length %zu along axis %zu, but the model takes %zu",
                        given.extent[axis - 1], axis, shape.extent[axis - 1]);
    return MLC_OK;
}

static mlc_status maximize(search *self, const mlc_dataset *examples, const mlc_array *x,
                           mlc_error *error) {
    mlc_array row;
    self->count = self->probe.learner->shape.size;
    MLC_TRY(expect_row(&row, x, self->probe.learner->shape, error));
    MLC_TRY(make_room(self, error));
    MLC_TRY(find_bounds(self, examples, error));
    MLC_TRY(self->given.start == GIVEN ? start_at(self, &row, error)
                                       : start_at_random(self, error));
    for (int64_t i = 0; i < self->given.iterations; i++) {
        climb(self);
        MLC_TRY(mlc_error_at(evaluate(self, error), error, "step %lld", (long long)i + 1));
    }
    for (size_t j = 0; row.type == MLC_F32 && j < self->count; j++)
        if (fabs(self->best[j]) > FLT_MAX)
            return MLC_FAIL(error, MLC_ERROR_DATA, "column %zu of x overflows float32", j);
    mlc_array_write(&row, 0, 1, (mlc_block){self->best, self->count}, MLC_FLOAT64);
    return MLC_OK;
}

mlc_status mlc_model_maximize(const mlc_model *model, const char *layer, int64_t unit,
                              const mlc_dataset *examples, const char *options, const mlc_array *x,
                              double *score, mlc_error *error) {
    search self = {.best_objective = -INFINITY};
    MLC_TRY(read_settings(&self.given, options, error));
    const mlc_float_mode host = mlc_float_mode_enter();
    mlc_status status = mlc_probe_choose(&self.probe, model, layer, unit, error);
    self.probe.is_before_activation |= layer != NULL;
    if (!status)
        status = maximize(&self, examples, x, error);
    mlc_float_mode_leave(host);
    if (!status && score)
        *score = self.best_score;
    mlc_stepper_free(&self.stepper);
    mlc_probe_close(&self.probe);
    return status;
}
