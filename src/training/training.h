/* The options of a fit, and a fit in progress. */
#pragma once

#include "training/engine.h"
#include "training/report.h"
#include "training/watch.h"

#include <mlcore/model.h>

typedef enum { MLC_BY_DESCENT, MLC_BY_LBFGS, MLC_BY_SOLVER } mlc_method;

typedef struct mlc_fit mlc_fit;

/* A model kind's own way to fit. It reserves the BLAS for its own threads. */
typedef struct {
    mlc_component component; /* its options are members of mlc_training */
    bool iterates;           /* it takes mlc_iteration_options */
    bool takes_l1;
    bool goes_on;          /* it serves partial fits */
    bool finds_bad_values; /* it fails with MLC_ERROR_DATA on dense x that is not finite */
    /* Sets the learner's tensors and reports; report->stop may be left for "converged". */
    mlc_status (*solve)(const mlc_fit *fit, mlc_error *error);
} mlc_solver;

/* Its texts are borrowed from the options that it was read from. */
typedef struct {
    /* mlc_fit_options */
    int precision;
    int64_t seed, threads;
    /* mlc_objective_options */
    mlc_text optimizer;
    double l1, l2;
    /* mlc_iteration_options */
    int64_t epochs, patience;
    double tolerance, validation_fraction;
    int init;
    /* mlc_descent_options */
    int64_t batch_size, total_rows, progress_every;
    bool shuffle;
    /* A model kind's own table may name these. */
    mlc_text loss, class_weight;
    bool intercept, autoencoder;
    mlc_settings own;

    const char *inner_loss; /* takes the place of `loss`, unless NULL */
    mlc_method method;
    const mlc_solver *solver; /* for MLC_BY_SOLVER, and otherwise NULL */
    mlc_update update;        /* for descent */
    mlc_settings lbfgs;       /* for L-BFGS */
} mlc_training;

extern const mlc_option mlc_fit_options[], mlc_objective_options[], mlc_iteration_options[],
    mlc_descent_options[];

/* Reads the first of those tables, and the second if there is an objective to choose. */
mlc_status mlc_training_read(mlc_training *training, mlc_options *options, bool has_objective,
                             mlc_error *error);

/* Takes `method` or else the optimizer that is named, perhaps one of `solvers`, and reads whatever
 * applies to that. Either may be NULL. */
mlc_status mlc_training_choose(mlc_training *training, mlc_options *options,
                               const mlc_solver *method, const mlc_component *const *solvers,
                               mlc_error *error);

/* The penalty per unit of row weight, after rows that weigh `seen`. With `more_to_come`, the option
 * total_rows may say better. */
static inline mlc_penalty mlc_training_penalty(const mlc_training *training, const mlc_graph *graph,
                                               double seen, bool more_to_come) {
    const double total =
        more_to_come && training->total_rows != MLC_WORD ? (double)training->total_rows : seen;
    return (mlc_penalty){training->l2 / total, training->l1 / total, graph->penalized};
}

struct mlc_fit {
    const mlc_training *training;
    mlc_learner *learner;
    const mlc_learner *previous; /* the one that the model had, or NULL */
    mlc_rows *rows;
    const mlc_rows *validation; /* or NULL */
    bool is_partial;
    mlc_arena *arena;   /* lasts as long as the fit */
    mlc_engine *engine; /* to train on `rows`; NULL for a solver */
    mlc_engine *judge;  /* to predict `validation` */
    mlc_report *report;
    mlc_callback callback;
    void *user;
    mlc_watch *watch; /* or NULL */
    mlc_float_mode *host;
};

static inline bool mlc_fit_can_be_cancelled(const mlc_fit *fit) {
    return fit->callback || (fit->watch && fit->watch->ask);
}

/* The rows in each update. */
size_t mlc_batch_size(const mlc_training *training, size_t rows);

/* The one descent loop: batch, mini-batch and stochastic. */
mlc_status mlc_descend(const mlc_fit *fit, mlc_error *error);

/* L-BFGS on all rows. With `whitening`, for a single dense layer, it works in the coordinates of
 * standardised inputs, and so converges alike whatever the columns' units. */
mlc_status mlc_fit_by_lbfgs(const mlc_fit *fit, bool whitening, mlc_error *error);

/* For a single dense layer whose rate and epochs were left to the library: fails with
 * MLC_ERROR_DIVERGED if a much lower loss, by more than `negligible`, is within easy reach. */
mlc_status mlc_refuse_a_stall(const mlc_fit *fit, double negligible, mlc_error *error);
