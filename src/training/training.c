/* The options of a fit. */
#include "training/training.h"

#include "base/pool.h"
#include "optimizer/search.h"

enum { MOST_SOLVERS = 8 };

const mlc_option mlc_fit_options[] = {
    MLC_CHOICE(mlc_training, precision, "float32", "float32 float64",
               "Of the weights and the arithmetic."),
    MLC_INTEGER(mlc_training, seed, "0", "[0, 9.2e18]", "Fixes every random choice."),
    MLC_INTEGER(mlc_training, threads, "auto", "[1, 256] auto",
                "The most threads to use; auto is the cores that the process may use."),
    {0},
};

const mlc_option mlc_objective_options[] = {
    MLC_TEXT(mlc_training, optimizer, "adam", "The name of an optimizer."),
    MLC_NUMBER(mlc_training, l2, "0", "[0, inf)",
               "Adds l2/2 times the squared weights to the sum of the rows' losses."),
    MLC_NUMBER(mlc_training, l1, "0", "[0, inf)",
               "Adds l1 times the weights' magnitudes to the sum of the rows' losses."),
    {0},
};

const mlc_option mlc_iteration_options[] = {
    MLC_INTEGER(
        mlc_training, epochs, "auto", "[1, 1e12] auto",
        "The most passes over the rows, or iterations of lbfgs or newton; auto trains until good."),
    MLC_NUMBER(mlc_training, tolerance, "auto", "[0, inf) auto",
               "Descent ends when 10 epochs lower the loss by less than this share, and lbfgs or "
               "newton when "
               "the gradient is this small; 0 turns it off."),
    MLC_NUMBER(mlc_training, validation_fraction, "0", "[0, 1)",
               "The share of each class, or of all rows, to hold out for validation."),
    MLC_INTEGER(
        mlc_training, patience, "auto", "[0, inf) auto",
        "Stop after this many epochs without a better validation loss, and keep the best weights; "
        "0 turns it off, and so does auto unless an update rule runs with epochs=auto."),
    MLC_CHOICE(mlc_training, init, "auto", "auto he glorot lecun zeros",
               "The first weights; auto is he before a rectifier, otherwise glorot."),
    {0},
};

const mlc_option mlc_descent_options[] = {
    MLC_INTEGER(mlc_training, batch_size, "32", "[1, inf) all", "The rows in each update."),
    MLC_FLAG(mlc_training, shuffle, "true", "Whether each epoch takes the rows in a new order."),
    MLC_INTEGER(mlc_training, total_rows, "auto", "[1, inf) auto",
                "For the penalties in partial fits and your own loop: the rows of the whole data; "
                "auto is those seen so far."),
    MLC_INTEGER(mlc_training, progress_every, "auto", "[1, inf) auto",
                "Updates between calls of the callback; auto is some tens of milliseconds' work."),
    {0},
};

mlc_status mlc_training_read(mlc_training *training, mlc_options *options, bool has_objective,
                             mlc_error *error) {
    MLC_TRY(mlc_options_read(options, mlc_fit_options, training, error));
    if (training->threads == MLC_WORD)
        training->threads = (int64_t)mlc_cores();
    return mlc_options_read(options, has_objective ? mlc_objective_options : NULL, training, error);
}

/* A kind's solver hides the common lbfgs, if it has that name. */
static mlc_status find_optimizer(mlc_training *training, const mlc_component **chosen,
                                 const mlc_component *const *solvers, mlc_error *error) {
    const mlc_component *others[MOST_SOLVERS + 2] = {0};
    size_t count = 0;
    for (; solvers && solvers[count]; count++)
        others[count] = solvers[count];
    if (!mlc_component_find(others, mlc_text_of(mlc_lbfgs.name)))
        others[count] = &mlc_lbfgs;
    bool is_rule;
    MLC_TRY(mlc_optimizer_find(chosen, &is_rule, training->optimizer, others, error));
    training->method = is_rule                 ? MLC_BY_DESCENT
                       : *chosen == &mlc_lbfgs ? MLC_BY_LBFGS
                                               : MLC_BY_SOLVER;
    return MLC_OK;
}

mlc_status mlc_training_choose(mlc_training *training, mlc_options *options,
                               const mlc_solver *method, const mlc_component *const *solvers,
                               mlc_error *error) {
    const mlc_component *chosen = (const mlc_component *)method;
    training->method = MLC_BY_SOLVER;
    if (!method)
        MLC_TRY(find_optimizer(training, &chosen, solvers, error));
    const bool is_solver = training->method == MLC_BY_SOLVER;
    const mlc_solver *solver = training->solver = is_solver ? (const mlc_solver *)chosen : NULL;
    const char *key = method ? "kind" : "optimizer";

    if (!is_solver || solver->iterates)
        MLC_TRY(mlc_options_read(options, mlc_iteration_options, training, error));
    if (training->method == MLC_BY_DESCENT) {
        MLC_TRY(mlc_options_read(options, mlc_descent_options, training, error));
        MLC_TRY(mlc_update_read(&training->update, chosen, options, error));
    } else {
        MLC_TRY(mlc_options_read(options, chosen->options,
                                 is_solver ? (void *)training : &training->lbfgs, error));
        if (training->l1 > 0 && !(is_solver && solver->takes_l1))
            return MLC_FAIL(error, MLC_ERROR_OPTION, "option l1 has no effect with optimizer=%s",
                            chosen->name);
        mlc_update_pass_over(options, key, chosen->name);
    }
    if (solvers)
        mlc_options_pass_over_list(options, solvers, key, chosen->name);
    mlc_options_pass_over(options, mlc_objective_options, key, chosen->name);
    mlc_options_pass_over(options, mlc_iteration_options, key, chosen->name);
    mlc_options_pass_over(options, mlc_descent_options, key, chosen->name);
    mlc_options_pass_over(options, mlc_lbfgs.options, key, chosen->name);
    return MLC_OK;
}

size_t mlc_batch_size(const mlc_training *training, size_t rows) {
    const bool all = training->method != MLC_BY_DESCENT || training->batch_size == MLC_WORD;
    return all ? rows : mlc_min((size_t)training->batch_size, rows);
}
