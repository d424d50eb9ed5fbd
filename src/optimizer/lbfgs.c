/* L-BFGS (Liu and Nocedal, 1989): a quasi-Newton method that pictures the inverse Hessian by its
 * last few steps s and the changes y that they made to the gradient. */
#include "base/memory.h"
#include "base/size.h"
#include "kernels/loops.h"
#include "optimizer/search.h"

#include <math.h>
#include <string.h>

typedef struct {
    int64_t memory;
} settings;

static const mlc_option options[] = {
    MLC_INTEGER(settings, memory, "10", "[1, 1000]", "How many past steps shape each new one."),
    {0},
};

const mlc_component mlc_lbfgs = {
    "lbfgs", "A quasi-Newton method with a strong Wolfe line search, on all rows at once.",
    options};

/* After this many iterations that lower neither the value nor the gradient, only rounding is left.
 */
enum { MOST_IDLE_ITERATIONS = 5 };

typedef struct {
    double *s, *y;
    double curvature, alpha; /* s . y, and room for the two-loop recursion */
} pair;

/* A ring of `known` pairs, which runs back from the one before `next`. */
typedef struct {
    const mlc_loops *loops;
    size_t count, capacity, known, next;
    pair *pairs;
} history;

static pair *of_age(const history *past, size_t age) {
    return &past->pairs[(age < past->next ? 0 : past->capacity) + past->next - 1 - age];
}

static double dot(const history *past, const double *a, const double *b) {
    return past->loops->dot(a, b, 1, past->count);
}

/* direction = -H gradient, by the two-loop recursion. With no past it has length 1. */
static void find_direction(const history *past, const mlc_point *at, double largest,
                           double *direction) {
    const size_t n = past->count, known = past->known;
    past->loops->scale(direction, at->gradient, known ? -1 : -1 / largest, n);
    for (size_t age = 0; age < known; age++) {
        pair *p = of_age(past, age);
        p->alpha = dot(past, p->s, direction) / p->curvature;
        past->loops->add(direction, p->y, -p->alpha, n);
    }
    const pair *newest = known ? of_age(past, 0) : NULL;
    past->loops->scale(direction, direction,
                       newest ? newest->curvature / dot(past, newest->y, newest->y)
                              : 1 / sqrt(dot(past, direction, direction)),
                       n);
    for (size_t age = known; age-- > 0;) {
        const pair *p = of_age(past, age);
        past->loops->add(direction, p->s, p->alpha - dot(past, p->y, direction) / p->curvature, n);
    }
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
    for (int idle = 0; !minimum->stop;) {
        find_direction(past, here, minimum->gradient_norm, direction);
        if (!mlc_line_search(function, here, direction, 1, next, minimum)) {
            if (!minimum->stop && !past->known)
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
                    .capacity = (size_t)((const settings *)raw)->memory};
    past.pairs = mlc_take(&arena, past.capacity, sizeof(pair));
    for (size_t i = 0; past.pairs && i < past.capacity; i++)
        past.pairs[i] = (pair){.s = mlc_take(&arena, n, size), .y = mlc_take(&arena, n, size)};
    mlc_point here = {mlc_take_copy(&arena, x, n, size), mlc_take(&arena, n, size), 0};
    mlc_point next = {mlc_take(&arena, n, size), mlc_take(&arena, n, size), 0};
    double *direction = mlc_take(&arena, n, size);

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
