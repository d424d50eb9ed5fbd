/* What one row does in a step of interior_point.c, which alone includes this.
 *
 * Its loss for a residual r is the largest a r - c a^2 / 2 for a in [low, high]. With s = a - low
 * and t = high - a, and multipliers z and u for those two bounds, the optimum has
 *
 *     r = c a + u - z,    sum of weight a x = l2 v,    s z = t u = 0.
 *
 * The first two hold from the start, and Newton's method brings the products to 0 together. */
#pragma once

#include <math.h>
#include <stdbool.h>

/* What the rows share. */
typedef struct {
    double low, high, c; /* c is 1 for huber, and otherwise 0 */

    /* The step that was last found, which rows take when they are next renewed. */
    double goal; /* for each product */
    double dual_length, primal_length;
    bool has_started;
} course;

typedef struct {
    double a, s, t, z, u;
    double predicted, change; /* of a: by the predictor, and by the corrector */
} row_state;

/* What one thread finds in a pass. It fills a cache line. */
typedef struct {
    double weight, gap, loss;
    double dual_rate, primal_rate;      /* 1 / the longest steps for a, and for v, z and u */
    double by_dual, by_primal, by_both; /* how the gap changes with those steps */
} tally;

typedef struct {
    double z, u;
} multipliers;

/* Written so that one division serves all of a row's formulas. */
static inline double over(double value, double divisor) {
    return value * (1 / divisor);
}

/* The changes in z and u that go with one in a, if the products are to change by so much more than
 * down to 0. */
static inline multipliers follow(const row_state *row, double change, multipliers aim) {
    return (multipliers){over(aim.z - row->z * change, row->s) - row->z,
                         over(aim.u + row->u * change, row->t) - row->u};
}

/* The corrector aims for `goal`, and makes up for the predictor's terms of second order. */
static inline multipliers aim_for(const row_state *row, double goal) {
    const multipliers predicted = follow(row, row->predicted, (multipliers){0});
    return (multipliers){goal - row->predicted * predicted.z, goal + row->predicted * predicted.u};
}

/* By how much a answers a change in the residual. */
static inline double compliance(const course *self, const row_state *row) {
    return 1 / (self->c + over(row->u, row->t) + over(row->z, row->s));
}

static inline double push(const row_state *row, multipliers aim) {
    return over(aim.z, row->s) - over(aim.u, row->t);
}

static inline row_state start(const course *self, double residual) {
    const double margin = 0.125; /* targets span about 1 */
    return (row_state){.s = -self->low,
                       .t = self->high,
                       .z = fmax(-residual, 0) + margin,
                       .u = fmax(residual, 0) + margin};
}

static inline void advance(const course *self, row_state *row) {
    const multipliers change = follow(row, row->change, aim_for(row, self->goal));
    const double step = self->dual_length * row->change;
    row->a += step;
    row->s += step;
    row->t -= step;
    row->z += self->primal_length * change.z;
    row->u += self->primal_length * change.u;
}

static inline double larger(double a, double b) {
    return a > b ? a : b;
}

static inline double within(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

static inline double residual_of(const course *self, const row_state *row) {
    return self->c * row->a + row->u - row->z;
}

static inline double loss_of(const course *self, double residual) {
    const double a =
        within(self->c > 0 ? residual : copysign(INFINITY, residual), self->low, self->high);
    return a * (residual - self->c * a / 2);
}

/* Brings the row up to date, and gives its weight and target for the predictor. */
static inline void renew(const course *self, row_state *row, double y, double weight, tally *seen,
                         double *new_weight, double *new_y) {
    if (self->has_started)
        advance(self, row);
    else
        *row = start(self, y);
    const double q = compliance(self, row);
    *new_weight = weight * q;
    *new_y = row->a / q + row->u - row->z;
    seen->weight += weight;
    seen->gap += weight * (row->s * row->z + row->t * row->u);
    seen->loss += weight * loss_of(self, residual_of(self, row));
}

static inline multipliers limit(const row_state *row, double change, multipliers aim, tally *seen) {
    const multipliers others = follow(row, change, aim);
    seen->dual_rate = larger(seen->dual_rate, larger(over(-change, row->s), over(change, row->t)));
    seen->primal_rate = larger(seen->primal_rate, larger(-others.z / row->z, -others.u / row->u));
    return others;
}

/* In these two, `fit` is what the step adds to the row's prediction. The corrector's right side is
 * the predictor's + *fixed + goal *per_goal. */
static inline void predict(const course *self, row_state *row, double fit, double weight,
                           tally *seen, double *fixed, double *per_goal) {
    const double q = compliance(self, row), change = row->predicted = q * (row->u - row->z - fit);
    const multipliers others = limit(row, change, (multipliers){0}, seen);
    seen->by_dual += weight * change * (row->z - row->u);
    seen->by_primal += weight * (row->s * others.z + row->t * others.u);
    seen->by_both += weight * change * (others.z - others.u);
    *fixed = weight * q * push(row, aim_for(row, 0));
    *per_goal = weight * q * push(row, (multipliers){1, 1});
}

static inline void correct(const course *self, row_state *row, double fit, tally *seen) {
    const multipliers aim = aim_for(row, self->goal);
    row->change = compliance(self, row) * (row->u - row->z + push(row, aim) - fit);
    limit(row, row->change, aim, seen);
}
