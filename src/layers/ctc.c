/* The CTC loss and its gradient, by the forward and backward recursions of Graves et al. (2006).
 *
 * Lane i holds two states: label i of the target, and the blank before it. One more lane holds the
 * last blank, beside a label that leads nowhere. With y the step's probabilities, a step makes
 *
 *     blank[i] = y[blank]    * (blank[i] + label[i - 1])
 *     label[i] = y[target i] * (blank[i] + label[i] + label[i - 1], unless that is the same label)
 *
 * The recursions take e^(logit - the step's largest) for y, and the softmax's divisors are counted
 * apart. */
#include "layers/ctc.h"

#include "layers/wide.h"

/* The forward states are kept for one span of steps at a time, and the others are worked out again
 * from their first line. A span fills this much of the cache, or has sqrt(steps) if that is more.
 */
enum { SPAN_BYTES = 1 << 19 };

typedef struct {
    wide blank, label;
} states;

/* A line of these is a step. */
typedef struct {
    states forward;
    wide chance; /* y of the label; of the blank, past the target's end */
} cell;

typedef struct {
    const mlc_ctc_row *row;
    size_t width, span; /* vectors in a line, and steps in a span */
    cell *lines;        /* [1 + span][width]: before the span, and after each of its steps */
    cell *firsts;       /* [spans][width] */
    states *backward;   /* [width] */
    states *visits;     /* [width] */
    vec_mask *repeats;  /* [width]: whether the label is the same as the one before */
    vec *values;        /* [width], on their way from or to the columns of the target */
    real *tops;         /* [steps]: the largest logits */
} lattice;

static size_t width_for(size_t length) {
    return length / LANES + 1;
}

static size_t root_of(size_t steps) {
    return (size_t)sqrt((double)steps) + 1;
}

static size_t scratch(size_t steps, size_t length) {
    const size_t line = width_for(length) * sizeof(cell), root = root_of(steps);
    const size_t span = mlc_max(root * line, mlc_min(mlc_product(steps, line), SPAN_BYTES));
    return span + (root + 3) * line + mlc_round_up(steps * sizeof(real), sizeof(vec));
}

static lattice lay_out(const mlc_ctc_row *row) {
    const size_t width = width_for(row->length);
    const size_t span = mlc_max(root_of(row->steps), SPAN_BYTES / sizeof(cell) / width);
    lattice self = {row, width, mlc_min(span, row->steps), .lines = row->scratch};
    self.firsts = self.lines + (1 + self.span) * width;
    self.backward = (states *)(self.firsts + mlc_divide_up(row->steps, self.span) * width);
    self.visits = self.backward + width;
    self.repeats = (vec_mask *)(self.visits + width);
    self.values = (vec *)(self.repeats + width);
    self.tops = (real *)(self.values + width);

    memset(self.repeats, 0, width * sizeof *self.repeats);
    for (size_t i = 1; i < row->length; i++)
        self.repeats[i / LANES][i % LANES] = -(row->target[i] == row->target[i - 1]);
    for (size_t v = 0; v < width; v++)
        self.lines[v].forward = self.backward[v] = (states){wide_zero(), wide_zero()};
    self.lines[0].forward.blank.power[0] = 0;
    self.backward[width - 1].blank.power[row->length % LANES] = 0;
    return self;
}

/* Past the end, -infinity. */
VEC_INLINE vec load_logits(const real *z, size_t count) {
    return count >= LANES ? vec_load(z, LANES)
                          : vec_select(vec_first(count), vec_load(z, count), vec_all(-INFINITY));
}

/* Sets tops[step], starts the gradient as weight * softmax, and returns the softmax's divisor. Its
 * ones are summed apart, or a confident step would round the rest away. */
static double soften(const lattice *self, size_t step) {
    const mlc_ctc_row *row = self->row;
    const size_t count = row->outputs;
    const real *z = block_at(row->logits, step, 0);
    real *gradient = row->gradient.data ? block_at(row->gradient, step, 0) : NULL;
    vec largest = vec_all(z[0]), ones = {0}, rest = {0};
    for (size_t j = 0; j < count; j += LANES)
        largest = vec_max(largest, load_logits(z + j, count - j));
    const real top = self->tops[step] = vec_largest(largest);
    for (size_t j = 0; j < count; j += LANES) {
        const vec x = load_logits(z + j, count - j) - top, y = vec_exp_negative(x);
        ones += vec_select(x == 0, y, vec_all(0));
        rest += vec_select(x == 0, vec_all(0), y);
        if (gradient)
            vec_store(gradient + j, count - j, y);
    }
    const double divisor = (double)vec_sum(ones) + (double)vec_sum(rest);
    const real scale = (real)(row->weight / divisor);
    for (size_t j = 0; gradient && j < count; j += LANES)
        vec_store(gradient + j, count - j, scale * vec_load(gradient + j, count - j));
    return divisor;
}

/* The logarithm of the product of all the divisors. */
static double soften_all(const lattice *self) {
    double logarithm = 0, product = 1;
    for (size_t step = 0; step < self->row->steps; step++) {
        product *= soften(self, step);
        if (product > 1e200) {
            logarithm += log(product);
            product = 1;
        }
    }
    return logarithm + log(product);
}

static void find_chances(const lattice *self, cell *line, size_t step) {
    const real *z = block_at(self->row->logits, step, 0);
    const uint32_t *target = self->row->target;
    self->values[self->width - 1] = vec_all(z[MLC_BLANK]);
    for (size_t i = 0; i < self->row->length; i++)
        ((real *)self->values)[i] = z[MLC_FIRST_CLASS + target[i]];
    for (size_t v = 0; v < self->width; v++)
        line[v].chance = wide_exp(self->values[v] - self->tops[step]);
}

VEC_INLINE wide chance_of_blank(const lattice *self, const cell *line) {
    const wide *last = &line[self->width - 1].chance;
    return wide_all(last->factor[LANES - 1], last->power[LANES - 1]);
}

static void advance(const lattice *self, cell *line, const cell *previous) {
    const wide blank_chance = chance_of_blank(self, line);
    wide earlier = wide_zero();
    for (size_t v = 0; v < self->width; v++) {
        const states old = previous[v].forward;
        const wide to_blank = wide_sum(old.blank, wide_before(earlier, old.label));
        const wide to_label =
            wide_sum(old.label, wide_select(self->repeats[v], old.blank, to_blank));
        line[v].forward =
            (states){wide_product(to_blank, blank_chance), wide_product(to_label, line[v].chance)};
        earlier = old.label;
    }
}

/* Fills the lines of the span that begins at `first`, and returns its last. */
static const cell *run_forward(const lattice *self, size_t first) {
    const size_t steps = mlc_min(self->span, self->row->steps - first);
    for (size_t i = 0; i < steps; i++)
        find_chances(self, self->lines + (i + 1) * self->width, first + i);
    for (size_t i = 0; i < steps; i++)
        advance(self, self->lines + (i + 1) * self->width, self->lines + i * self->width);
    return self->lines + steps * self->width;
}

/* Paths end in the last label or the last blank. */
static double log_total(const lattice *self, const cell *line) {
    const size_t v = self->width - 1, lane = self->row->length % LANES;
    const states last = line[v].forward;
    const wide total =
        wide_sum(last.blank, wide_before(v ? line[v - 1].forward.label : wide_zero(), last.label));
    return log((double)total.factor[lane]) + M_LN2 * (double)total.power[lane];
}

/* The transpose of `advance`. Leaves in `visits` the weight of the paths through each state at this
 * step, and returns their largest power. */
static real retreat(const lattice *self, const cell *line) {
    const wide blank_chance = chance_of_blank(self, line);
    wide later = wide_zero();
    vec top = later.power;
    for (size_t v = self->width; v-- > 0;) {
        const states old = self->backward[v];
        const wide from_blank = wide_sum(old.blank, old.label);
        const wide entry = wide_select(self->repeats[v], old.blank, from_blank);
        const wide from_label = wide_sum(old.label, wide_after(entry, later));
        self->backward[v] = (states){wide_product(from_blank, blank_chance),
                                     wide_product(from_label, line[v].chance)};
        self->visits[v] = (states){wide_product(from_blank, line[v].forward.blank),
                                   wide_product(from_label, line[v].forward.label)};
        top = vec_max(top, vec_max(self->visits[v].blank.power, self->visits[v].label.power));
        later = entry;
    }
    return vec_largest(top);
}

/* Takes from each output's gradient the share of the paths that choose it. The visits of any step
 * sum to the same total, but dividing by their own sum cancels the rounding so far. */
static void credit(const lattice *self, size_t step, real power) {
    const mlc_ctc_row *row = self->row;
    vec blanks = {0}, labels = {0};
    for (size_t v = 0; v < self->width; v++) {
        blanks += wide_over(self->visits[v].blank, vec_all(power));
        labels += self->values[v] = wide_over(self->visits[v].label, vec_all(power));
    }
    const real blank = vec_sum(blanks), scale = (real)row->weight / (blank + vec_sum(labels));
    real *gradient = block_at(row->gradient, step, 0);
    gradient[MLC_BLANK] -= scale * blank;
    for (size_t i = 0; i < row->length; i++)
        gradient[MLC_FIRST_CLASS + row->target[i]] -= scale * ((const real *)self->values)[i];
}

/* Starts with the lines of the last span in place. */
static void run_backward(const lattice *self) {
    const size_t steps = self->row->steps, width = self->width;
    for (size_t span = mlc_divide_up(steps, self->span); span-- > 0;) {
        const size_t first = span * self->span, end = mlc_min(first + self->span, steps);
        if (end < steps) {
            memcpy(self->lines, self->firsts + span * width, width * sizeof(cell));
            run_forward(self, first);
        }
        for (size_t step = end; step-- > first;)
            credit(self, step, retreat(self, self->lines + (step - first + 1) * width));
    }
}

static double loss(const mlc_ctc_row *row) {
    const lattice self = lay_out(row);
    const double log_divisor = soften_all(&self);
    const size_t bytes = self.width * sizeof(cell);
    const cell *last = run_forward(&self, 0);
    for (size_t span = 1; span * self.span < row->steps; span++) {
        memcpy(self.firsts + (span - 1) * self.width, self.lines, bytes);
        memcpy(self.lines, last, bytes);
        last = run_forward(&self, span * self.span);
    }
    const double result = log_divisor - log_total(&self, last);
    if (row->gradient.data)
        run_backward(&self);
    return result < 0 ? 0 : result;
}

const mlc_ctc MLC_VARIANT(mlc_ctc) = {scratch, loss};
