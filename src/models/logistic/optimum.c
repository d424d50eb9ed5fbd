/* The stages of a logistic fit: whitening, a rough fit to a sample of the rows, the fit to all of
 * them, and what its Hessian tells. */
#include "models/logistic/optimum.h"

#include "layers/reader.h"
#include "models/logistic/inference.h"
#include "models/logistic/solver.h"

#include <math.h>

/* A rough fit takes one row in ROUGH_STEP or fewer, so that it has between so many rows for each
 * unknown. It costs less than a pass, and saves those in which the curvature changes most. */
enum { ROUGH_STEP = 16, FEWEST_PER_UNKNOWN = 20, MOST_PER_UNKNOWN = 2000, FEWEST_ROUGH_ROWS = 500 };
enum { ROUGH_ITERATIONS = 12 };

/* One row at random from each of `count` equal runs. */
static mlc_rows draw_sample(const mlc_fit *fit, size_t count, mlc_arena *arena) {
    mlc_random random = mlc_random_stream((uint64_t)fit->training->seed, MLC_FOR_ORDER, 0);
    const size_t run = fit->rows->count / count;
    mlc_rows sample = *fit->rows;
    sample.index = mlc_take(arena, count, sizeof *sample.index);
    sample.count = sample.index ? count : 0;
    for (size_t i = 0; i < sample.count; i++)
        sample.index[i] = mlc_rows_at(fit->rows, i * run + mlc_random_bits(&random) % run);
    mlc_rows_weigh(&sample);
    return sample;
}

/* A sample may be separable when the whole is not, so its weights are restrained by one row's
 * worth. It needs no more accuracy than it has itself. */
static mlc_status fit_roughly(mlc_logistic problem, size_t count, size_t threads, double *v,
                              mlc_error *error) {
    mlc_arena arena = {0};
    mlc_report report = {0};
    mlc_rows sample = draw_sample(problem.fit, count, &arena);
    mlc_training training = *problem.fit->training;
    training.threads = (int64_t)threads;
    training.epochs = ROUGH_ITERATIONS;
    training.tolerance = 0.1 / sqrt((double)count);
    problem.fit = &(mlc_fit){.training = &training,
                             .learner = problem.fit->learner,
                             .rows = &sample,
                             .arena = &arena,
                             .report = &report,
                             .watch = problem.fit->watch,
                             .host = problem.fit->host};
    problem.restraint = 1 / (double)count;
    mlc_passes *passes;
    mlc_status status = mlc_passes_plan(&passes, &problem, error);
    if (!status)
        status = mlc_logistic_minimize(&problem, passes, MLC_LOGISTIC_AUTO, v, error);
    mlc_report_free(&report);
    mlc_arena_free(&arena);
    return status;
}

static mlc_status solve(const mlc_logistic *problem, mlc_passes *passes, mlc_logistic_method method,
                        mlc_error *error) {
    const mlc_fit *fit = problem->fit;
    const size_t unknowns = mlc_logistic_unknowns(problem);
    const size_t count = mlc_min(fit->rows->count / ROUGH_STEP, MOST_PER_UNKNOWN * unknowns);
    double *v = mlc_take_doubles(fit->arena, unknowns);
    if (!v)
        return MLC_OUT_OF_MEMORY(error, "a copy of the weights");
    if (!fit->rows->stream && count >= mlc_max(FEWEST_PER_UNKNOWN * unknowns, FEWEST_ROUGH_ROWS))
        MLC_TRY(fit_roughly(*problem, count, mlc_passes_threads(passes), v, error));
    MLC_TRY(mlc_logistic_minimize(problem, passes, method, v, error));
    const bool keeps_best_epoch = fit->training->patience > 0;
    return fit->report->stop == MLC_STOP_CONVERGED && !keeps_best_epoch
               ? mlc_logistic_infer(problem, passes, v, error)
               : MLC_OK;
}

/* Every iteration works through some forty vectors like v, so it pays to keep that short. */
static mlc_status drop_idle_columns(mlc_logistic *problem, mlc_error *error) {
    const size_t columns = problem->width;
    const mlc_whitening all = problem->whitening;
    size_t width = 1;
    for (size_t j = 0; j < columns; j++)
        width += all.scale[j] != 0;
    if (!problem->is_sparse || width > columns / 2 || width > UINT32_MAX)
        return MLC_OK;
    uint32_t *places = mlc_take(problem->fit->arena, columns, sizeof *places);
    double *mean = mlc_take_doubles(problem->fit->arena, 2 * width);
    if (!mean)
        return MLC_OUT_OF_MEMORY(error, "the columns' means");
    for (size_t j = 0, place = 1; j < columns; j++)
        if (all.scale[j] != 0) {
            mean[place] = all.mean[j];
            mean[width + place] = all.scale[j];
            places[j] = (uint32_t)place++;
        }
    problem->whitening = (mlc_whitening){width, mean, mean + width};
    problem->places = places;
    problem->size -= columns - width;
    problem->width = width;
    return MLC_OK;
}

mlc_status mlc_logistic_solve(const mlc_fit *fit, mlc_logistic_method method, mlc_error *error) {
    const mlc_training *training = fit->training;
    const mlc_learner *learner = fit->learner;
    mlc_logistic problem = {.fit = fit,
                            .width = learner->inputs.width,
                            .size = learner->inputs.width + training->intercept,
                            .outputs = mlc_graph_outputs(&learner->graph),
                            .is_softmax = learner->criterion.loss->meaning == MLC_ONE_OF,
                            .is_sparse = mlc_rows_stay_sparse(fit->rows, &learner->inputs),
                            .l1 = training->l1 / fit->rows->total_weight,
                            .l2 = training->l2 / fit->rows->total_weight};
    mlc_passes *passes;
    MLC_TRY(mlc_whitening_learn(&problem.whitening, fit, error));
    MLC_TRY(drop_idle_columns(&problem, error));
    MLC_TRY(mlc_passes_plan(&passes, &problem, error));
    const size_t threads = mlc_passes_threads(passes);
    MLC_TRY(mlc_blas_reserve(threads, error));
    const mlc_status status = solve(&problem, passes, method, error);
    mlc_blas_release(threads);
    return status;
}
