/* The CTC loss and decoders on one row, against every path and against a plain recursion. */
#include "kernels/loops.h"
#include "layers/catalog.h"
#include "layers/decoder.h"
#include "support.h"

#include <float.h>

typedef struct {
    size_t steps, outputs, length;
    double *logits;
    uint32_t *target;
} problem;

/* Its logits are exact in float32. */
static problem draw(size_t steps, size_t outputs, size_t length, double spread) {
    problem self = {steps, outputs, length, normals(steps * outputs),
                    zeros(length + 1, sizeof(uint32_t))};
    for (size_t i = 0; i < steps * outputs; i++)
        self.logits[i] = (float)(spread * self.logits[i]);
    for (size_t i = 0; i < length; i++)
        self.target[i] = (uint32_t)between(0, outputs - 2);
    while (mlc_ctc_steps_needed(self.target, self.length) > steps)
        self.length--;
    return self;
}

static double measure(const problem *self, mlc_precision precision, double *gradient) {
    const mlc_ctc *ctc = mlc_catalog_for(precision)->ctc;
    const size_t count = self->steps * self->outputs;
    void *logits = zeros(count, mlc_real_size(precision));
    void *slopes = gradient ? zeros(count, mlc_real_size(precision)) : NULL;
    for (size_t i = 0; i < count; i++)
        mlc_real_set(logits, i, precision, self->logits[i]);
    const size_t bytes = ctc->scratch(self->steps, self->length);
    void *scratch = memset(mlc_allocate(bytes, 1), 0xff, bytes);
    const mlc_ctc_row row = {self->steps,
                             self->outputs,
                             self->length,
                             {logits, self->outputs},
                             self->target,
                             {slopes, self->outputs},
                             2,
                             scratch};
    const double loss = ctc->loss(&row);
    mlc_free(scratch);
    for (size_t i = 0; gradient && i < count; i++)
        gradient[i] = mlc_real_get(slopes, i, precision) / row.weight;
    return loss;
}

static double log_add(double a, double b) {
    return a == -INFINITY ? b : fmax(a, b) + log1p(exp(-fabs(a - b)));
}

static double *log_softmax(const problem *self) {
    double *result = zeros(self->steps * self->outputs, sizeof *result);
    for (size_t i = 0; i < self->steps * self->outputs; i += self->outputs) {
        double total = -INFINITY;
        for (size_t j = 0; j < self->outputs; j++)
            total = log_add(total, self->logits[i + j]);
        for (size_t j = 0; j < self->outputs; j++)
            result[i + j] = self->logits[i + j] - total;
    }
    return result;
}

/* Paths and what they spell are numbers whose digits are outputs. */
static size_t number_of(const uint32_t *spelled, size_t length, size_t outputs) {
    size_t number = 0;
    for (size_t i = 0; i < length; i++)
        number = number * outputs + spelled[i] + 1;
    return number;
}

static size_t follow(const problem *self, const double *logs, size_t path, double *chance) {
    size_t spelled = 0, previous = 0;
    double sum = 0;
    for (size_t t = 0; t < self->steps; t++, path /= self->outputs) {
        const size_t output = path % self->outputs;
        sum += logs[t * self->outputs + output];
        spelled = output && output != previous ? spelled * self->outputs + output : spelled;
        previous = output;
    }
    *chance = exp(sum);
    return spelled;
}

static size_t count_paths(const problem *self) {
    return (size_t)lround(pow((double)self->outputs, (double)self->steps));
}

static double enumerate(const problem *self, double *gradient) {
    const double *logs = log_softmax(self);
    double total = 0, chance;
    for (size_t path = 0; path < count_paths(self); path++) {
        if (follow(self, logs, path, &chance) !=
            number_of(self->target, self->length, self->outputs))
            continue;
        total += chance;
        for (size_t t = 0, rest = path; t < self->steps; t++, rest /= self->outputs)
            gradient[t * self->outputs + rest % self->outputs] += chance;
    }
    for (size_t i = 0; i < self->steps * self->outputs; i++)
        gradient[i] = exp(logs[i]) - gradient[i] / total;
    return -log(total);
}

/* The state s of the target with blanks around its labels, counted from either end. */
static size_t output_at(const problem *self, size_t s, bool backward) {
    return s % 2 ? self->target[backward ? self->length - 1 - s / 2 : s / 2] + 1 : 0;
}

/* [steps][states]: the logarithm of all that comes before a state, or after it. */
static double *arrivals(const problem *self, const double *logs, bool backward) {
    const size_t states = 2 * self->length + 1;
    double *table = zeros((self->steps + 1) * states, sizeof *table);
    for (size_t s = 2; s < (self->steps + 1) * states; s++)
        table[s] = -INFINITY;
    table[states] = -INFINITY;
    for (size_t t = 0; t < self->steps; t++)
        for (size_t s = 0; s < states; s++) {
            const size_t step = backward ? self->steps - 1 - t : t;
            const size_t output = output_at(self, s, backward);
            const double value = table[t * states + s] + logs[step * self->outputs + output];
            for (size_t to = s; to < states && to <= s + 2; to++)
                if (to < s + 2 || output_at(self, to, backward) != output)
                    table[(t + 1) * states + to] = log_add(table[(t + 1) * states + to], value);
        }
    return table;
}

static double recur(const problem *self, double *gradient) {
    const size_t states = 2 * self->length + 1, size = self->steps * states;
    const double *logs = log_softmax(self);
    const double *before = arrivals(self, logs, false), *after = arrivals(self, logs, true);
    const double total = before[size + states - 1];
    for (size_t i = 0; i < self->steps * self->outputs; i++)
        gradient[i] = exp(logs[i]);
    for (size_t t = 0, i = 0; t < self->steps; t++)
        for (size_t s = 0; s < states; s++, i++) {
            const size_t at = t * self->outputs + output_at(self, s, false);
            gradient[at] -= exp(before[i] + logs[at] + after[size - 1 - i] - total);
        }
    return -total;
}

/* `coarse` is the tolerance on float32's gradient. */
static void compare(problem self, double (*answer)(const problem *, double *), double coarse) {
    const size_t count = self.steps * self.outputs;
    double *wanted = zeros(count, sizeof *wanted), *got = zeros(count, sizeof *got);
    const double loss = answer(&self, wanted);
    for (mlc_precision precision = MLC_FLOAT32; precision <= MLC_FLOAT64; precision++) {
        const double measured = measure(&self, precision, got);
        near(measured, loss, (precision == MLC_FLOAT32 ? 1e-6 : 1e-12) * fmax(1, loss));
        all_near(got, wanted, count, precision == MLC_FLOAT32 ? coarse : 1e-12 * fmax(1, loss));
        near(measure(&self, precision, NULL), measured, 0);
    }
}

TEST(the_loss_sums_every_path_that_spells_the_target) {
    seed_random(1);
    for (int trial = 0; trial < 100; trial++)
        compare(draw(between(1, 6), between(2, 4), between(0, 6), 2), enumerate, 1e-6);
}

TEST(any_length_and_width_matches_a_plain_recursion) {
    seed_random(2);
    for (size_t length = 0; length < 50; length++)
        compare(draw(between(length + 1, 70), between(2, 40), length, 2), recur, 2e-6);
}

TEST(thousands_of_steps_keep_their_digits) {
    seed_random(3);
    compare(draw(3000, 6, 70, 1), recur, 1e-5);
}

TEST(confident_logits_that_are_wrong_do_not_underflow) {
    seed_random(4);
    compare(draw(200, 5, 30, 50), recur, 2e-5);
    compare(draw(200, 5, 30, 1e4), recur, 1e-5);
}

/* Past 2^24 a power is rounded at each step, as any sum in float32 is. */
TEST(an_enormous_loss_still_points_to_the_best_path) {
    seed_random(4);
    const problem self = draw(50, 5, 10, 1e7);
    double wanted[250] = {0}, got[250] = {0};
    near(measure(&self, MLC_FLOAT32, got) / recur(&self, wanted), 1, 50 * FLT_EPSILON);
    all_near(got, wanted, COUNT(got), 1e-5);
}

TEST(confident_logits_that_are_right_keep_a_tiny_loss) {
    problem self = draw(4000, 3, 0, 0);
    for (size_t t = 0; t < self.steps; t++)
        self.logits[3 * t] = 25;
    near(measure(&self, MLC_FLOAT32, NULL) / (4000 * log1p(2 * exp(-25))), 1, 1e-4);
}

TEST(the_gradient_is_finite_for_any_finite_logits) {
    seed_random(5);
    problem self = draw(40, 4, 9, 1e30);
    double gradient[160] = {0};
    assert_true(measure(&self, MLC_FLOAT32, gradient) > 1e30);
    for (size_t i = 0; i < COUNT(gradient); i++)
        near(gradient[i], 0, 1 + 1e-6);
    self.logits[77] = NAN;
    assert_true(isnan(measure(&self, MLC_FLOAT32, gradient)));
    self.logits[77] = INFINITY;
    assert_true(isnan(measure(&self, MLC_FLOAT32, gradient)));
}

static size_t decode(const problem *self, size_t beam) {
    mlc_arena arena = {0};
    mlc_decoder decoder = mlc_decoder_plan(self->steps, self->outputs, beam, &arena);
    mlc_decoder_begin(&decoder);
    for (size_t t = 0; t < self->steps; t++) {
        memcpy(decoder.logits, self->logits + t * self->outputs, self->outputs * sizeof(double));
        mlc_decoder_step(&decoder);
    }
    mlc_decoder_end(&decoder);
    const size_t spelled = number_of(decoder.spelled, decoder.length, self->outputs);
    mlc_arena_free(&arena);
    return spelled;
}

static size_t largest(const double *values, size_t count) {
    size_t best = 0;
    for (size_t i = 0; i < count; i++)
        best = values[i] > values[best] ? i : best;
    return best;
}

TEST(greedy_finds_the_likeliest_path_and_a_wide_beam_the_likeliest_labels) {
    seed_random(6);
    size_t disagreements = 0;
    for (int trial = 0; trial < 100; trial++) {
        const problem self = draw(between(1, 6), between(2, 4), 0, 1);
        const size_t paths = count_paths(&self);
        const double *logs = log_softmax(&self);
        double *chances = zeros(paths, sizeof *chances), *totals = zeros(paths, sizeof *totals);
        for (size_t path = 0; path < paths; path++) {
            const size_t spelled = follow(&self, logs, path, &chances[path]);
            totals[spelled] += chances[path];
        }
        assert_int_equal(decode(&self, 1), follow(&self, logs, largest(chances, paths), chances));
        assert_int_equal(decode(&self, 1024), largest(totals, paths));
        disagreements += decode(&self, 1) != largest(totals, paths);
    }
    assert_true(disagreements > 10);
}

/* With a table of every prefix, of which all but the likeliest are cleared after each step. */
static size_t search_plainly(const problem *self, size_t beam) {
    const size_t count = count_paths(self), outputs = mlc_max(self->outputs, 1);
    const double *logs = log_softmax(self);
    double *blank = zeros(count, sizeof *blank), *total = zeros(count, sizeof *total);
    blank[0] = total[0] = 1;
    for (const double *y = logs; y < logs + self->steps * outputs; y += outputs) {
        double *next = zeros(count, sizeof *next);
        for (size_t p = 0; p < count; p++) {
            const size_t last = p % outputs, parent = p / outputs;
            const double from = parent % outputs == last ? blank[parent] : total[parent];
            next[p] =
                total[p] * exp(y[0]) + (last ? (total[p] - blank[p] + from) * exp(y[last]) : 0);
        }
        for (size_t p = 0; p < count; p++)
            blank[p] = total[p] * exp(y[0]), total[p] = 0;
        for (size_t kept = 0; kept < beam; kept++) {
            const size_t p = largest(next, count);
            total[p] += next[p], next[p] = 0;
        }
        for (size_t p = 0; p < count; p++)
            blank[p] *= total[p] > 0;
    }
    return largest(total, count);
}

TEST(a_narrow_beam_keeps_the_likeliest_prefixes) {
    seed_random(7);
    for (int trial = 0; trial < 100; trial++) {
        const problem self = trial % 2 ? draw(7, 3, 0, 1) : draw(4, 6, 0, 1);
        const size_t beam = between(2, 6);
        assert_int_equal(decode(&self, beam), search_plainly(&self, beam));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(the_loss_sums_every_path_that_spells_the_target),
        TIDY(any_length_and_width_matches_a_plain_recursion),
        TIDY(thousands_of_steps_keep_their_digits),
        TIDY(confident_logits_that_are_wrong_do_not_underflow),
        TIDY(an_enormous_loss_still_points_to_the_best_path),
        TIDY(confident_logits_that_are_right_keep_a_tiny_loss),
        TIDY(the_gradient_is_finite_for_any_finite_logits),
        TIDY(greedy_finds_the_likeliest_path_and_a_wide_beam_the_likeliest_labels),
        TIDY(a_narrow_beam_keeps_the_likeliest_prefixes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
