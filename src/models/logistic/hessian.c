/* Gathering, factoring and solving with the Hessian.
 *
 * A row enters a term's sample with a chance in proportion to c |x|^2, and then counts for all
 * those that it stands for. So rows near the boundary, and those with a rare column, are not
 * missed. */
#include "models/logistic/hessian.h"

#include "base/pool.h"
#include "kernels/gram.h"
#include "optimizer/quadratic.h"

#include <string.h>

enum { MOST_ENTRIES = 1 << 24, MOST_TERMS = 1 << 13 };

/* Each thread that gathers has its own terms. There are only as many as fit in SPARE_ENTRIES, or in
 * a third of what the rows would take if they were dense, up to 2 MOST_ENTRIES. */
enum { SPARE_ENTRIES = 1 << 23 };

/* A pivot below this share of its diagonal entry is rounding. The diagonal of a singular matrix
 * then grows by the share `damping`, so that steps hardly move where the objective is flat. */
static const double least_pivot = 1e-13, damping = 1e-12;

/* One thread's part of a term. */
typedef struct {
    mlc_columns gram;
    mlc_columns block; /* [size][depth]: rows that wait to be added, times sqrt(c) */
    size_t waiting;
    double importance; /* the sum of c |x|^2 over the rows seen */
} term;

typedef struct {
    term *terms;
    size_t seen;
    mlc_random random;
} lane;

struct mlc_hessian {
    const mlc_logistic *problem;
    mlc_hessian_form form;
    size_t threads, solvers; /* that gather, and that share out the blocks */
    size_t depth;
    double share; /* of the rows, to be sampled */
    lane **lanes;
    /* [blocks] of [order][order]: H, or R once it is factored. A block that is one term is made in
     * that term's place. */
    mlc_columns *matrices;
    bool *is_singular; /* [blocks] */
    bool *is_sound;    /* [blocks] */
    double *work;      /* 3 vectors of all unknowns, in the order [outputs][size] */
};

bool mlc_hessian_fits(mlc_hessian_form form) {
    return form.terms <= MOST_TERMS &&
           mlc_product(mlc_product(form.order, form.order), form.blocks) <= MOST_ENTRIES;
}

double mlc_hessian_cost(const mlc_logistic *problem, mlc_hessian_form form, double sample) {
    const double rows = (double)problem->fit->rows->count, size = (double)problem->size;
    const double order = (double)form.order;
    return (double)form.terms * (60 * rows + fmin(sample, rows) * size * (size + 30)) +
           (double)form.blocks * order * order * (order / 2 + 200);
}

mlc_status mlc_hessian_plan(mlc_hessian **hessian, const mlc_logistic *problem,
                            mlc_hessian_form form, size_t threads, mlc_error *error) {
    mlc_arena *arena = problem->fit->arena;
    const size_t size = problem->size;
    const size_t solvers = mlc_min(form.blocks, threads);
    const size_t depth = mlc_min(mlc_gram_depth(size), problem->fit->rows->count);
    const size_t third = mlc_product(problem->fit->rows->count, size) / 3;
    const size_t room = mlc_clamp(third, SPARE_ENTRIES, 2 * (size_t)MOST_ENTRIES);
    threads = mlc_clamp(room / (form.terms * size * (size + depth)), 1, threads);
    const mlc_hessian self = {.problem = problem,
                              .form = form,
                              .threads = threads,
                              .solvers = solvers,
                              .depth = depth,
                              .lanes = mlc_take(arena, threads, sizeof(lane *)),
                              .matrices = mlc_take(arena, form.blocks, sizeof(mlc_columns)),
                              .is_singular = mlc_take(arena, form.blocks, sizeof(bool)),
                              .is_sound = mlc_take(arena, form.blocks, sizeof(bool)),
                              .work = mlc_take_doubles(arena, 3 * mlc_logistic_unknowns(problem))};
    for (size_t t = 0; !arena->failed && t < threads; t++) {
        const lane own = {.terms = mlc_take(arena, form.terms, sizeof(term)),
                          .random = mlc_random_stream((uint64_t)problem->fit->training->seed,
                                                      MLC_FOR_SAMPLING, t)};
        for (size_t i = 0; own.terms && i < form.terms; i++)
            own.terms[i] = (term){.gram = mlc_take_columns(arena, size, size),
                                  .block = mlc_take_columns(arena, size, depth)};
        self.lanes[t] = mlc_take_copy(arena, &own, 1, sizeof own);
    }
    for (size_t b = 0; !arena->failed && b < form.blocks; b++)
        self.matrices[b] = form.order == size ? self.lanes[0]->terms[b].gram
                                              : mlc_take_columns(arena, form.order, form.order);
    *hessian = mlc_take_copy(arena, &self, 1, sizeof self);
    return arena->failed ? MLC_OUT_OF_MEMORY(error, "the Hessian") : MLC_OK;
}

/* ---- Gathering ---- */

static void clear(mlc_columns matrix, size_t size) {
    memset(matrix.data, 0, size * matrix.stride * sizeof(double));
}

static void clear_lane(const mlc_hessian *self, lane *own) {
    for (size_t i = 0; i < self->form.terms; i++) {
        term *sum = &own->terms[i];
        clear(sum->gram, self->problem->size);
        *sum = (term){.gram = sum->gram, .block = sum->block};
    }
}

void mlc_hessian_begin(mlc_hessian *hessian, double sample) {
    hessian->share = sample / (double)hessian->problem->fit->rows->count;
    for (size_t t = 0; t < hessian->threads; t++)
        hessian->lanes[t]->seen = 0;
}

bool mlc_hessian_is_exact(const mlc_hessian *hessian) {
    return hessian->share >= 1;
}

size_t mlc_hessian_threads(const mlc_hessian *hessian) {
    return hessian->threads;
}

static void flush(const mlc_hessian *self, term *sum) {
    if (sum->waiting)
        mlc_gram_add_block(sum->gram, sum->block, self->problem->size, sum->waiting,
                           (mlc_row_view){0});
    sum->waiting = 0;
}

static void whiten_sparse(const mlc_logistic *problem, const mlc_sparse *x, size_t row, double root,
                          double *target) {
    const double *mean = problem->whitening.mean, *scale = problem->whitening.scale;
    for (size_t j = 0; j < problem->width; j++)
        target[j] = -mean[j] * scale[j] * root;
    const mlc_range entries = mlc_sparse_row(x, row);
    for (size_t e = entries.begin; e < entries.end; e++) {
        const size_t j = mlc_logistic_place(problem->places, mlc_sparse_column(x, e));
        target[j] = (mlc_sparse_value(x, e) - mean[j]) * scale[j] * root;
    }
}

static void take_row(const mlc_hessian *self, term *sum, const mlc_curved_rows *rows, size_t i,
                     double root) {
    const mlc_logistic *problem = self->problem;
    double *target = mlc_entry(sum->block, 0, sum->waiting);
    if (rows->sparse)
        whiten_sparse(problem, rows->sparse, mlc_pick(rows->picks, i), root, target);
    else
        mlc_row_loops_here()->pack(
            (mlc_block){target, 0},
            (mlc_row_view){rows->dense.data + i * rows->dense.stride, 0, 1, problem->width},
            problem->whitening.mean, problem->whitening.scale, &root);
    if (problem->size > problem->width)
        target[problem->width] = root;
    if (++sum->waiting == self->depth)
        flush(self, sum);
}

/* The term of the classes k and l, or of k alone if they are the same. A row of importance
 * `quantum` is sure to be taken; the rows so far stand in for all in finding that. */
static void add_to_term(const mlc_hessian *self, term *sum, size_t k, size_t l,
                        const mlc_curved_rows *rows, const double *lots, size_t seen) {
    double c[MLC_MOST_CURVED_ROWS], importance = 0;
    for (size_t i = 0; i < rows->picks.count; i++) {
        const double *p = (const double *)rows->probabilities.data + i * rows->probabilities.stride;
        c[i] = rows->weights[i] * p[k] * (k == l ? 1 - p[k] : p[l]);
        importance += c[i] * rows->squares[i];
    }
    sum->importance += importance;
    const double quantum = self->share >= 1 ? 0 : sum->importance / ((double)seen * self->share);
    for (size_t i = 0; i < rows->picks.count; i++)
        if (c[i] * rows->squares[i] > lots[i] * quantum) {
            const double sure = quantum / rows->squares[i];
            take_row(self, sum, rows, i, sqrt(c[i] > sure ? c[i] : sure));
        }
}

void mlc_hessian_add(mlc_hessian *hessian, size_t thread, const mlc_curved_rows *rows) {
    lane *own = hessian->lanes[thread];
    if (!own->seen)
        clear_lane(hessian, own);
    own->seen += rows->picks.count;
    double lots[MLC_MOST_CURVED_ROWS];
    for (size_t i = 0; i < rows->picks.count; i++)
        lots[i] = hessian->share >= 1 ? 0 : mlc_random_uniform(&own->random);

    const size_t outputs = hessian->problem->outputs;
    term *sum = own->terms;
    for (size_t l = 0; l < outputs; l++) {
        if (hessian->form.blocks == outputs)
            add_to_term(hessian, sum++, l, l, rows, lots, own->seen);
        for (size_t k = 0; hessian->form.blocks < outputs && k < l; k++)
            add_to_term(hessian, sum++, k, l, rows, lots, own->seen);
    }
}

/* ---- Factoring ---- */

/* Leaves the whole of a term in the first lane. */
static void merge_term(const mlc_hessian *self, size_t i) {
    for (size_t t = 0; t < self->threads; t++) {
        if (!self->lanes[t]->seen)
            continue;
        flush(self, &self->lanes[t]->terms[i]);
        if (t)
            mlc_gram_merge(self->lanes[0]->terms[i].gram, self->lanes[t]->terms[i].gram,
                           self->problem->size);
    }
}

/* The triangle of the block (k, k) of h += share * gram. */
static void add_on_diagonal(mlc_columns h, size_t k, mlc_columns gram, double share, size_t size) {
    for (size_t j = 0; j < size; j++)
        mlc_add_multiple(mlc_entry(h, k * size, k * size + j), mlc_entry(gram, 0, j), share, j + 1);
}

static void add_pairs(const mlc_hessian *self, mlc_columns h, double share) {
    const size_t size = self->problem->size;
    const term *sum = self->lanes[0]->terms;
    for (size_t l = 0; l < self->problem->outputs; l++)
        for (size_t k = 0; k < l; k++, sum++) {
            add_on_diagonal(h, k, sum->gram, share, size);
            add_on_diagonal(h, l, sum->gram, share, size);
            const mlc_columns across = mlc_corner(h, k * size, l * size);
            for (size_t j = 0; j < size; j++)
                for (size_t i = 0; i <= j; i++)
                    *mlc_entry(across, i, j) = *mlc_entry(across, j, i) =
                        -share * *mlc_entry(sum->gram, i, j);
        }
}

/* Gives curvature to the sum of each row of v that is to be balanced, as the loss gives it none. No
 * balanced step feels this. */
static void anchor_sums(const mlc_logistic *problem, mlc_columns h) {
    const size_t size = problem->size, outputs = problem->outputs;
    for (size_t j = mlc_logistic_first_balanced(problem); j < size; j++) {
        double trace = 0;
        for (size_t k = 0; k < outputs; k++)
            trace += *mlc_entry(h, k * size + j, k * size + j);
        for (size_t l = 0; l < outputs; l++)
            for (size_t k = 0; k <= l; k++)
                *mlc_entry(h, k * size + j, l * size + j) += trace / (double)(outputs * outputs);
    }
}

static void assemble(const mlc_hessian *self, mlc_columns h) {
    const mlc_logistic *problem = self->problem;
    const size_t order = self->form.order;
    const double share = 1 / problem->fit->rows->total_weight;
    if (order > problem->size) {
        clear(h, order);
        add_pairs(self, h, share);
        anchor_sums(problem, h);
    }
    for (size_t j = 0; j < order; j++) {
        double *column = mlc_entry(h, 0, j);
        if (order == problem->size)
            mlc_loops_for(MLC_FLOAT64)->scale(column, column, share, j + 1);
        column[j] += mlc_logistic_is_idle(problem, j % problem->size)
                         ? 1
                         : mlc_logistic_ridge(problem, j % problem->size);
    }
}

static void damp(mlc_columns h, size_t order, double share) {
    for (size_t j = 0; j < order; j++) {
        double *entry = mlc_entry(h, j, j);
        *entry = *entry > 0 ? *entry * (1 + share) : 1;
    }
}

/* The matrix is kept below the triangle, and its diagonal in `work`, to try again from. */
static void factor(const mlc_hessian *self, size_t block) {
    const size_t order = self->form.order;
    const mlc_columns h = self->matrices[block];
    double *diagonal = self->work + block * order;
    for (size_t j = 0; j < order; j++) {
        diagonal[j] = *mlc_entry(h, j, j);
        for (size_t i = 0; i < j; i++)
            *mlc_entry(h, j, i) = *mlc_entry(h, i, j);
    }
    bool is_regular = mlc_gram_factor(h, order, order);
    for (size_t j = 0; j < order; j++)
        is_regular &= *mlc_entry(h, j, j) * *mlc_entry(h, j, j) > least_pivot * diagonal[j];
    self->is_singular[block] = !is_regular;
    if (is_regular)
        return;
    for (size_t j = 0; j < order; j++) {
        *mlc_entry(h, j, j) = diagonal[j];
        for (size_t i = 0; i < j; i++)
            *mlc_entry(h, i, j) = *mlc_entry(h, j, i);
    }
    damp(h, order, damping);
    self->is_sound[block] = mlc_gram_factor(h, order, order);
}

static void finish_part(void *context, size_t part, size_t parts) {
    const mlc_hessian *self = context;
    const size_t terms = self->form.terms / self->form.blocks;
    for (size_t b = part; b < self->form.blocks; b += parts) {
        for (size_t i = 0; i < terms; i++)
            merge_term(self, b * terms + i);
        assemble(self, self->matrices[b]);
        self->is_sound[b] = true;
        if (self->problem->l1 > 0)
            damp(self->matrices[b], self->form.order, least_pivot);
        else
            factor(self, b);
    }
}

bool mlc_hessian_finish(mlc_hessian *hessian) {
    mlc_parallel(hessian->solvers, finish_part, hessian);
    return !memchr(hessian->is_sound, false, hessian->form.blocks);
}

bool mlc_hessian_is_singular(const mlc_hessian *hessian) {
    return memchr(hessian->is_singular, true, hessian->form.blocks);
}

mlc_columns mlc_hessian_root(const mlc_hessian *hessian, size_t block) {
    return hessian->matrices[block];
}

/* ---- Steps ---- */

static void transpose(double *target, const double *source, size_t rows, size_t columns) {
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            target[j * rows + i] = source[i * columns + j];
}

static void solve_part(void *context, size_t part, size_t parts) {
    const mlc_hessian *self = context;
    for (size_t b = part; b < self->form.blocks; b += parts)
        mlc_cholesky_solve(self->matrices[b], self->form.order, self->work + b * self->form.order);
}

void mlc_hessian_solve(const mlc_hessian *hessian, double *x) {
    const mlc_logistic *problem = hessian->problem;
    transpose(hessian->work, x, problem->size, problem->outputs);
    mlc_parallel(hessian->solvers, solve_part, (void *)hessian);
    transpose(x, hessian->work, problem->outputs, problem->size);
    for (size_t j = mlc_logistic_first_balanced(problem); j < problem->size; j++)
        mlc_balance(x + j * problem->outputs, problem->outputs, 1);
}

/* With u = v + step, the model is u^T H u / 2 - (H v - gradient)^T u. */
static mlc_status minimize_block(const mlc_hessian *self, size_t block, double *u, double *linear,
                                 const double *kinks, mlc_error *error) {
    const mlc_columns h = self->matrices[block];
    const size_t order = self->form.order;
    for (size_t j = 0; j < order; j++) {
        linear[j] = mlc_dot(mlc_entry(h, 0, j), u, j + 1) - linear[j];
        mlc_add_multiple(linear, mlc_entry(h, 0, j), u[j], j);
    }
    return mlc_quadratic_minimize(&(mlc_quadratic){order, h, linear, kinks}, u, NULL, error);
}

mlc_status mlc_hessian_step(const mlc_hessian *hessian, const double *v, const double *gradient,
                            double *step, mlc_error *error) {
    const mlc_logistic *problem = hessian->problem;
    const size_t count = mlc_logistic_unknowns(problem), order = hessian->form.order;
    double *u = hessian->work, *linear = u + count, *kinks = linear + count;
    transpose(u, v, problem->size, problem->outputs);
    transpose(linear, gradient, problem->size, problem->outputs);
    for (size_t j = 0; j < order; j++)
        kinks[j] = mlc_logistic_kink(problem, j % problem->size);
    for (size_t b = 0; b < hessian->form.blocks; b++)
        MLC_TRY(minimize_block(hessian, b, u + b * order, linear + b * order, kinks, error));
    transpose(step, u, problem->outputs, problem->size);
    for (size_t i = 0; i < count; i++)
        step[i] -= v[i];
    return MLC_OK;
}
