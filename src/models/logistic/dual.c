/* Woodbury's identity. Let D^-2 be the penalty's curvature, Z = X D, and S_i S_i^T the Hessian of
 * row i's loss in its scores. Then H^-1 = D (I - Z^T S M^-1 S^T Z) D, where the block (i, j) of M
 * is z_i . z_j S_i^T S_j, plus I if i = j. */
#include "models/logistic/dual.h"

#include "kernels/gram.h"
#include "layers/reader.h"

#include <math.h>
#include <string.h>

enum { MOST_VALUES = 1 << 24, MOST_ORDER = 1 << 11, MOST_OUTPUTS = 32 };

/* The identity subtracts, and would lose all digits to a weaker penalty or to none. */
static const double least_ridge = 1e-11;

struct mlc_dual {
    const mlc_logistic *problem;
    size_t rows, order;
    mlc_reader reader;
    double *d;          /* [size] */
    double *z;          /* [rows][size] */
    double *products;   /* [rows][rows]: Z Z^T */
    double *roots;      /* [rows][outputs][outputs]: S_i^T */
    mlc_columns system; /* [order][order]: M, factored */
    double *scaled;     /* [size][outputs] */
    double *scores;     /* [rows][outputs] */
    double *unknowns;   /* [rows][outputs] */
};

bool mlc_dual_fits(const mlc_logistic *problem) {
    const mlc_rows *rows = problem->fit->rows;
    return problem->l1 == 0 && problem->l2 > 0 && !problem->is_sparse && !rows->stream &&
           rows->count < problem->size && problem->outputs <= MOST_OUTPUTS &&
           rows->count * problem->outputs <= MOST_ORDER &&
           mlc_product(rows->count, problem->size) <= MOST_VALUES;
}

double mlc_dual_cost(const mlc_logistic *problem) {
    const double order = (double)(problem->fit->rows->count * problem->outputs);
    return order * order * (order / 2 + 200);
}

mlc_status mlc_dual_plan(mlc_dual **dual, const mlc_logistic *problem, mlc_error *error) {
    mlc_arena *arena = problem->fit->arena;
    const size_t rows = problem->fit->rows->count, order = rows * problem->outputs;
    const mlc_dual self = {
        .problem = problem,
        .rows = rows,
        .order = order,
        .reader = mlc_reader_plan(&problem->fit->learner->inputs, 1, MLC_FLOAT64, arena),
        .d = mlc_take_doubles(arena, problem->size),
        .z = mlc_take_doubles(arena, rows * problem->size),
        .products = mlc_take_doubles(arena, rows * rows),
        .roots = mlc_take_doubles(arena, order * problem->outputs),
        .system = mlc_take_columns(arena, order, order),
        .scaled = mlc_take_doubles(arena, mlc_logistic_unknowns(problem)),
        .scores = mlc_take_doubles(arena, order),
        .unknowns = mlc_take_doubles(arena, order)};
    *dual = mlc_take_copy(arena, &self, 1, sizeof self);
    return arena->failed ? MLC_OUT_OF_MEMORY(error, "the Hessian") : MLC_OK;
}

void mlc_dual_read(mlc_dual *dual) {
    const mlc_logistic *problem = dual->problem;
    const mlc_whitening *whitening = &problem->whitening;
    const size_t size = problem->size;
    for (size_t j = 0; j < size; j++)
        dual->d[j] = 1 / sqrt(fmax(mlc_logistic_ridge(problem, j), least_ridge));
    for (size_t i = 0; i < dual->rows; i++) {
        const double *x = mlc_reader_read(&dual->reader, problem->fit->rows, i, 1).data;
        for (size_t j = 0; j < size; j++)
            dual->z[i * size + j] =
                dual->d[j] *
                (j < problem->width ? (x[j] - whitening->mean[j]) * whitening->scale[j] : 1);
    }
    mlc_gemm(&(mlc_gemm_call){.precision = MLC_FLOAT64,
                              .form = MLC_A_BT,
                              .m = dual->rows,
                              .n = dual->rows,
                              .k = size,
                              .alpha = 1,
                              .a = {dual->z, size},
                              .b = {dual->z, size},
                              .c = {dual->products, dual->rows}});
}

/* scores = Z scaled, or backwards scaled -= Z^T scores. */
static void multiply(const mlc_dual *self, bool backwards) {
    const size_t size = self->problem->size, outputs = self->problem->outputs;
    mlc_gemm(&(mlc_gemm_call){.precision = MLC_FLOAT64,
                              .form = backwards ? MLC_AT_B : MLC_AB,
                              .m = backwards ? size : self->rows,
                              .n = outputs,
                              .k = backwards ? self->rows : size,
                              .alpha = backwards ? -1 : 1,
                              .a = {self->z, size},
                              .b = {backwards ? self->scores : self->scaled, outputs},
                              .c = {backwards ? self->scaled : self->scores, outputs},
                              .add = backwards});
}

/* A softmax has S^T[a][b] = sqrt(p_a) ([a = b] - p_b), and sigmoids sqrt(p_a (1 - p_a)) [a = b]. */
static void find_root(const mlc_logistic *problem, double *root, const double *scores,
                      double share) {
    const size_t outputs = problem->outputs;
    double p[MOST_OUTPUTS], top = -INFINITY, sum = 0;
    for (size_t a = 0; a < outputs; a++)
        top = fmax(top, scores[a]);
    for (size_t a = 0; a < outputs; a++)
        sum += p[a] = exp(scores[a] - top);
    for (size_t a = 0; a < outputs; a++)
        for (size_t b = 0; b < outputs; b++)
            root[a * outputs + b] = problem->is_softmax
                                        ? sqrt(share * p[a] / sum) * ((a == b) - p[b] / sum)
                                        : (a == b) * sqrt(share) / (2 * cosh(scores[a] / 2));
}

static void fill_block(const mlc_dual *self, size_t i, size_t j) {
    const size_t outputs = self->problem->outputs;
    for (size_t c = j * outputs; c < (j + 1) * outputs; c++)
        for (size_t r = i * outputs; r < (i + 1) * outputs; r++) {
            double sum = 0;
            for (size_t b = 0; b < outputs; b++)
                sum += self->roots[r * outputs + b] * self->roots[c * outputs + b];
            *mlc_entry(self->system, r, c) = (r == c) + sum * self->products[j * self->rows + i];
        }
}

bool mlc_dual_update(mlc_dual *dual, const double *v) {
    const mlc_logistic *problem = dual->problem;
    const mlc_rows *rows = problem->fit->rows;
    const size_t outputs = problem->outputs;
    for (size_t i = 0; i < mlc_logistic_unknowns(problem); i++)
        dual->scaled[i] = v[i] / dual->d[i / outputs];
    multiply(dual, false);
    for (size_t i = 0; i < dual->rows; i++)
        find_root(problem, dual->roots + i * outputs * outputs, dual->scores + i * outputs,
                  mlc_rows_weight(rows, mlc_rows_at(rows, i)) / rows->total_weight);
    for (size_t j = 0; j < dual->rows; j++)
        for (size_t i = 0; i <= j; i++)
            fill_block(dual, i, j);
    return mlc_gram_factor(dual->system, dual->order, dual->order);
}

void mlc_dual_solve(const mlc_dual *dual, double *x) {
    const mlc_logistic *problem = dual->problem;
    const size_t outputs = problem->outputs;
    for (size_t j = 0, i = 0; j < problem->size; j++)
        for (size_t k = 0; k < outputs; k++, i++)
            dual->scaled[i] = dual->d[j] * x[i];
    multiply(dual, false);
    for (size_t i = 0, r = 0; i < dual->rows; i++)
        for (size_t k = 0; k < outputs; k++, r++)
            dual->unknowns[r] =
                mlc_dot(dual->roots + r * outputs, dual->scores + i * outputs, outputs);
    mlc_cholesky_solve(dual->system, dual->order, dual->unknowns);
    memset(dual->scores, 0, dual->order * sizeof(double));
    for (size_t i = 0, r = 0; i < dual->rows; i++)
        for (size_t k = 0; k < outputs; k++, r++)
            mlc_add_multiple(dual->scores + i * outputs, dual->roots + r * outputs,
                             dual->unknowns[r], outputs);
    multiply(dual, true);
    for (size_t j = 0, i = 0; j < problem->size; j++)
        for (size_t k = 0; k < outputs; k++, i++)
            x[i] = dual->d[j] * dual->scaled[i];
    for (size_t j = mlc_logistic_first_balanced(problem); j < problem->size; j++)
        mlc_balance(x + j * outputs, outputs, 1);
}
