/* L-BFGS (Liu and Nocedal, 1989): a quasi-Newton method that pictures the inverse Hessian by its
 * last few steps s and the changes y that they made to the gradient.
 *
 * Under an L1 penalty each step keeps to one orthant, where the objective is smooth (Andrew and
 * Gao, 2007). Variables that rest at 0 have no gradient, so the picture is of the others alone. */
#include "base/memory.h"
#include "base/size.h"
#include "kernels/loops.h"
#include "optimizer/search.h"

#include <math.h>
#include <string.h>

static const mlc_option options[] = {MLC_MEMORY_OPTION(0), {0}};

const mlc_component mlc_lbfgs = {
    "lbfgs", "A quasi-Newton method with a strong Wolfe line search, on all rows at once.",
    options};

/* After so many iterations that lower neither value nor gradient, only rounding is left. */
enum { MOST_IDLE_ITERATIONS = 15 };

typedef struct {
    double *s, *y;
    double curvature, alpha; /* s . y, and room for the two-loop recursion */
} pair;

/* A ring of `known` pairs, which runs back from the one before `next`. */
typedef struct {
    const mlc_loops *loops;
    size_t count, capacity, known, next;
    pair *pairs;
    double *spare; /* [count] */
} history;

static pair *of_age(const history *past, size_t age) {
    return &past->pairs[(age < past->next ? 0 : past->capacity) + past->next - 1 - age];
}

static double dot(const history *past, const double *a, const double *b) {
    return past->loops->dot(a, b, 1, past->count);
}

/* The multiple of M^-1 that suits the newest pair best. */
static double fit_to_newest(const history *past, const mlc_function *function) {
    const pair *newest = of_age(past, 0);
    if (!function->precondition)
        return newest->curvature / dot(past, newest->y, newest->y);
    memcpy(past->spare, newest->y, past->count * sizeof(double));
    function->precondition(function->context, past->spare);
    return newest->curvature / dot(past, newest->y, past->spare);
}

/* direction = -H gradient, by the two-loop recursion. With nothing to go by it has length 1. */
static void find_direction(const history *past, const mlc_function *function, const mlc_point *at,
                           double largest, double *direction) {
    const size_t n = past->count, known = past->known;
    const bool blind = !known && !function->precondition;
    past->loops->scale(direction, at->gradient, blind ? -1 / largest : -1, n);
    for (size_t age = 0; age < known; age++) {
        pair *p = of_age(past, age);
        p->alpha = dot(past, p->s, direction) / p->curvature;
        past->loops->add(direction, p->y, -p->alpha, n);
    }
    if (function->precondition)
        function->precondition(function->context, direction);
    if (blind)
        past->loops->scale(direction, direction, 1 / sqrt(dot(past, direction, direction)), n);
    else if (known)
        past->loops->scale(direction, direction, fit_to_newest(past, function), n);
    for (size_t age = known; age-- > 0;) {
        const pair *p = of_age(past, age);
        past->loops->add(direction, p->s, p->alpha - dot(past, p->y, direction) / p->curvature, n);
    }
    for (size_t i = 0; i < function->kinked; i++) /* a variable leaves 0 only downhill */
        direction[i] = at->x[i] == 0 && direction[i] * at->gradient[i] >= 0 ? 0 : direction[i];
}

static void remember(history *past, const mlc_point *from, const mlc_point *to) {
    pair *p = &past->pairs[past->next];
    past->next = past->next + 1 < past->capacity ? past->next + 1 : 0;
    for (size_t i = 0; i < past->count; i++) {
        p->s[i] = to->x[i] - from->x[i];
        p->y[i] = to->gradient[i] - from->gradient[i];
    }
    p->curvature = dot(past, p->s, p->y);
    past->known = p->curvature > 0 ? mlc_min(past->known + 1, past->capacity) : 0;
}

static void iterate(history *past, const mlc_function *function, const mlc_limits *limits,
                    mlc_point *here, mlc_point *next, double *direction, mlc_minimum *minimum) {
    double lowest_value = minimum->value, lowest_norm = minimum->gradient_norm;
    bool is_stuck = false;
    for (int idle = 0; !minimum->stop;) {
        const bool proposed =
            !is_stuck && function->propose && function->propose(function->context, here, direction);
        if (proposed)
            past->known = 0;
        else
            find_direction(past, function, here, minimum->gradient_norm, direction);
        const mlc_path path = {here, direction, proposed ? 0 : function->kinked};
        if ((is_stuck = !mlc_line_search(function, path, 1, next, minimum))) {
            if (!minimum->stop && !past->known && !proposed)
                minimum->stop = MLC_STOP_CONVERGED;
            past->known = 0; /* try once more, straight downhill */
            continue;
        }
        remember(past, here, next);
        const mlc_point left = *here;
        *here = *next;
        *next = left;
        mlc_search_advance(function, here, limits, minimum);

        idle = minimum->value < lowest_value || minimum->gradient_norm < lowest_norm ? 0 : idle + 1;
        lowest_value = fmin(lowest_value, minimum->value);
        lowest_norm = fmin(lowest_norm, minimum->gradient_norm);
        if (!minimum->stop && idle == MOST_IDLE_ITERATIONS)
            minimum->stop = MLC_STOP_CONVERGED;
    }
}

mlc_status mlc_lbfgs_minimize(const mlc_settings *raw, const mlc_function *function,
                              mlc_limits limits, double *x, mlc_minimum *minimum,
                              mlc_error *error) {
    const size_t n = function->count, size = sizeof(double);
    mlc_arena arena = {0};
    history past = {.loops = mlc_loops_for(MLC_FLOAT64),
                    .count = n,
                    .capacity = (size_t)((const mlc_lbfgs_settings *)raw)->memory};
    past.pairs = mlc_take(&arena, past.capacity, sizeof(pair));
    for (size_t i = 0; past.pairs && i < past.capacity; i++)
        past.pairs[i] = (pair){.s = mlc_take(&arena, n, size), .y = mlc_take(&arena, n, size)};
    mlc_point here = {mlc_take_copy(&arena, x, n, size), mlc_take(&arena, n, size), 0};
    mlc_point next = {mlc_take(&arena, n, size), mlc_take(&arena, n, size), 0};
    double *direction = mlc_take(&arena, n, size);
    past.spare = function->precondition ? mlc_take(&arena, n, size) : NULL;

    const mlc_status status = arena.failed || !past.pairs
                                  ? MLC_OUT_OF_MEMORY(error, "the history of lbfgs")
                                  : mlc_search_begin(function, &here, &limits, minimum, error);
    if (!status) {
        iterate(&past, function, &limits, &here, &next, direction, minimum);
        memcpy(x, here.x, n * size);
    }
    mlc_arena_free(&arena);
    return status;
}
