/* The user's own loop: forward, backward and step, one call each. */
#include "kernels/blas.h"
#include "models/model.h"

static mlc_status check_model(mlc_model *model, mlc_error *error) {
    MLC_TRY(mlc_model_check_changeable(model, error));
    return mlc_model_check_built(model, error);
}

/* For a row of x of that shape. */
static size_t row_outputs(const mlc_learner *learner, mlc_shape shape) {
    return mlc_learner_output_grid(learner, shape).size * mlc_graph_outputs(&learner->graph);
}

/* Sequences may be shorter than those that it was planned for. */
static bool has_room(const mlc_engine *engine, const mlc_dataset *data) {
    const mlc_shape *own = &engine->graph.grid,
                    grid = mlc_learner_grid(engine->learner, data->shape);
    return engine->load.batch >= data->count &&
           (own->rank == MLC_SEQUENCES ? own->size >= grid.size
                                       : memcmp(own, &grid, sizeof grid) == 0);
}

/* The output's scaling for whole rows. That of targets knows only one position, so it is put in
 * `copy` and told to repeat. */
static const mlc_pipeline *row_scaling(const mlc_learner *learner, mlc_pipeline *copy) {
    if (!learner->targets.count || !mlc_learner_unrolls(learner))
        return mlc_learner_output_scaling(learner);
    *copy = learner->targets;
    copy->positions = 1;
    return copy;
}

/* Makes everything that the three calls need. The stepper's state is made here too, if the options
 * name a rule, so that a step finds it ready. */
static mlc_status make_room(mlc_model *model, const mlc_dataset *data, mlc_error *error) {
    mlc_own_loop *loop = &model->loop;
    mlc_learner *learner = model->learner;
    const mlc_graph *graph = &learner->graph;
    const mlc_training *training = &model->settings.training;
    if (!loop->gradient &&
        !(loop->gradient = mlc_allocate(graph->trained, mlc_real_size(graph->precision))))
        return MLC_OUT_OF_MEMORY(error, "the gradient");
    if (training->method == MLC_BY_DESCENT)
        MLC_TRY(mlc_stepper_configure(&learner->stepper, &training->update, graph->trained,
                                      graph->precision, error));
    if (loop->engine && has_room(loop->engine, data) &&
        loop->engine->threads == mlc_model_threads(model))
        return MLC_OK;
    const size_t rows = data->count;
    mlc_engine *engine;
    MLC_TRY(mlc_engine_new(&engine, learner, MLC_TO_SERVE_A_LOOP,
                           (mlc_load){rows, .shape = data->shape}, mlc_model_threads(model),
                           error));
    const size_t kept = learner->inputs.count ? rows : 0;
    double *inputs = mlc_take(&engine->arena, kept, data->x.columns * sizeof *inputs);
    void *scratch = mlc_take(&engine->arena, 2, mlc_pipeline_scratch(&learner->inputs));
    const size_t width = row_outputs(learner, data->shape);
    const mlc_block flat = {mlc_take(&engine->arena, mlc_graph_last(graph)->grid.rank ? rows : 0,
                                     width * mlc_real_size(graph->precision)),
                            width};
    if (engine->arena.failed) {
        mlc_engine_free(engine);
        return MLC_OUT_OF_MEMORY(error, "a copy of the rows");
    }
    mlc_engine_free(loop->engine);
    loop->engine = engine;
    loop->x.dense.data = inputs;
    loop->scratch = scratch;
    loop->flat = flat;
    return MLC_OK;
}

static mlc_status refuse(const mlc_array *array, const char *name, size_t row, size_t column,
                         mlc_error *error) {
    return MLC_FAIL(
        error, MLC_ERROR_DATA,
        "%s is %g at row %zu, column %zu, which the model cannot take as a finite number", name,
        mlc_array_get(array, row, column), row, column);
}

/* Reads rows into one of the runner's blocks, and checks them there, which needs no memory. Padding
 * is not checked. */
static mlc_status read_finite(const mlc_runner *runner, const mlc_pipeline *pipeline,
                              mlc_direction direction, mlc_block block, const mlc_source *source,
                              const char *name, mlc_error *error) {
    const mlc_precision precision = runner->graph->precision;
    const size_t rows = runner->pass.rows;
    mlc_pipeline_read(pipeline, direction, block, source, (mlc_picks){NULL, 0, rows}, precision,
                      runner->scratch);
    for (size_t row = 0; row < rows; row++) {
        const mlc_range lines = mlc_lines_of(mlc_runner_output(runner), (mlc_range){row, row + 1});
        const size_t size = direction == MLC_APPLY
                                ? mlc_pipeline_width_for(pipeline, mlc_source_size(source, row))
                                : (lines.end - lines.begin) * mlc_graph_outputs(runner->graph);
        const size_t column = mlc_loops_for(precision)->find_nonfinite(
            mlc_block_from(block, row, precision).data, size);
        if (column < size && direction == MLC_APPLY && pipeline->count)
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "row %zu overflows, in column %zu of what comes out of %s", row, column,
                            pipeline->steps[pipeline->count - 1].name);
        if (column < size)
            return refuse(&source->dense, name, row, column, error);
    }
    return MLC_OK;
}

/* Remembers the form of x for the backward pass. Its values are copied and checked if there are
 * transforms, whose gradients will depend on them. */
static mlc_status keep_inputs(mlc_own_loop *loop, const mlc_source *x, mlc_error *error) {
    const mlc_pipeline *pipeline = &loop->engine->learner->inputs;
    const mlc_pass *pass = &loop->engine->lanes[0].runner.pass;
    const mlc_loops *loops = mlc_loops_for(MLC_FLOAT64);
    const int64_t rows = (int64_t)pass->rows;
    double *values = loop->x.dense.data;
    loop->x = (mlc_source){.dense = mlc_matrix_f64(values, rows, (int64_t)x->columns),
                           .columns = x->columns,
                           .lengths = mlc_matrix_i64((const int64_t *)pass->lengths, rows, 1),
                           .channels = mlc_pipeline_channels(pipeline)};
    if (!pipeline->count)
        return MLC_OK;
    mlc_source_read((mlc_block){values, x->columns}, x, (mlc_picks){NULL, 0, pass->rows},
                    MLC_FLOAT64);
    for (size_t row = 0; row < pass->rows; row++) {
        const size_t size = mlc_source_size(x, row);
        const size_t column = (mlc_pipeline_takes_missing(pipeline)
                                   ? loops->find_infinite
                                   : loops->find_nonfinite)(values + row * x->columns, size);
        if (column < size)
            return refuse(&x->dense, "x", row, column, error);
    }
    return MLC_OK;
}

static mlc_status forward(mlc_model *model, const mlc_array *x, const mlc_array *lengths,
                          bool training, const mlc_array *output, mlc_error *error) {
    mlc_learner *learner = model->learner;
    const mlc_graph *graph = &learner->graph;
    mlc_dataset data = {0};
    mlc_array outputs;
    MLC_TRY(mlc_dataset_view(&data, x, error));
    const size_t rows = data.count;
    const mlc_rows all = mlc_rows_all(&data);
    if (graph->grid.rank)
        MLC_TRY(mlc_learner_check_shape(learner, &all, error));
    else
        MLC_TRY(mlc_array_expect(&data.x.dense, x, "x", rows, learner->inputs.columns, error));
    data.x.columns = mlc_array_row_size(&data.x.dense);
    MLC_TRY(mlc_dataset_set_lengths(&data, lengths, error));
    MLC_TRY(mlc_learner_check_lengths(learner, &all, error));
    MLC_TRY(mlc_learner_check_tokens(learner, &all, error));
    MLC_TRY(mlc_array_expect_floats(&outputs, output, "output", rows,
                                    row_outputs(learner, data.shape), error));
    MLC_TRY(make_room(model, &data, error));

    mlc_runner *runner = &model->loop.engine->lanes[0].runner;
    model->loop.can_go_backward = false;
    model->loop.outputs = mlc_array_row_size(&outputs);
    runner->pass.rows = rows;
    runner->pass.training = training;
    runner->pass.seed = (uint64_t)model->settings.training.seed;
    runner->pass.batch = learner->batches;
    runner->pass.state_is_settled = learner->state_was_given;
    mlc_runner_take_lengths(runner, &data.x, mlc_learner_channels(learner),
                            (mlc_picks){NULL, 0, rows});
    MLC_TRY(keep_inputs(&model->loop, &data.x, error));
    MLC_TRY(read_finite(runner, &learner->inputs, MLC_APPLY, runner->input, &data.x, "x", error));
    MLC_TRY(mlc_blas_reserve(runner->threads, error));
    mlc_runner_forward(runner);
    mlc_blas_release(runner->threads);
    const size_t overflow = mlc_runner_find_nonfinite(runner, graph->count - 1);
    if (overflow != SIZE_MAX)
        return MLC_FAIL(error, MLC_ERROR_DATA, "the model's output overflows at row %zu", overflow);
    mlc_block result = mlc_runner_output(runner)->value;
    if (mlc_graph_last(graph)->grid.rank)
        mlc_lines_flatten(result = model->loop.flat, mlc_runner_output(runner)->value,
                          mlc_runner_lines(runner, graph->count - 1), (mlc_range){0, rows});
    mlc_pipeline copy;
    mlc_pipeline_write(row_scaling(learner, &copy), MLC_INVERT, &outputs, 0, rows, result,
                       graph->precision, runner->scratch);
    const size_t *starts = mlc_runner_output(runner)->starts;
    for (size_t i = 0; starts && i < rows; i++) /* unscaling has moved the padding's zeros */
        mlc_array_clear(&outputs, i, (starts[i + 1] - starts[i]) * mlc_graph_outputs(graph));
    learner->batches += training;
    model->loop.can_go_backward = true;
    return MLC_OK;
}

mlc_status mlc_model_forward(mlc_model *model, const mlc_array *x, int training,
                             const mlc_array *output, mlc_error *error) {
    return mlc_model_forward_ragged(model, x, NULL, training, output, error);
}

mlc_status mlc_model_forward_ragged(mlc_model *model, const mlc_array *x, const mlc_array *lengths,
                                    int training, const mlc_array *output, mlc_error *error) {
    MLC_TRY(check_model(model, error));
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = forward(model, x, lengths, training, output, error);
    mlc_float_mode_leave(host);
    return status;
}

static mlc_status backward(mlc_model *model, const mlc_array *output_gradient,
                           const mlc_array *input_gradient, mlc_error *error) {
    mlc_own_loop *loop = &model->loop;
    if (model->kind->head)
        return MLC_FAIL(error, MLC_ERROR_STATE, "a %s model has no gradients",
                        model->kind->component.name);
    if (!loop->can_go_backward)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "each backward pass needs a forward pass of its own, since the last step");
    const mlc_learner *learner = model->learner;
    const mlc_graph *graph = &learner->graph;
    const mlc_runner *runner = &loop->engine->lanes[0].runner;
    const size_t rows = runner->pass.rows;
    mlc_array outputs, inputs;
    MLC_TRY(
        mlc_array_expect(&outputs, output_gradient, "output_gradient", rows, loop->outputs, error));
    if (input_gradient)
        MLC_TRY(mlc_array_expect_floats(&inputs, input_gradient, "input_gradient", rows,
                                        loop->x.columns, error));
    const mlc_node *last = mlc_runner_output(runner);
    const mlc_source given = mlc_dense_source(&outputs);
    mlc_pipeline copy;
    MLC_TRY(read_finite(runner, row_scaling(learner, &copy), MLC_INVERT_GRADIENT,
                        last->starts ? loop->flat : last->gradient, &given, "output_gradient",
                        error));
    if (last->starts)
        mlc_lines_unfold(last->gradient, loop->flat, mlc_runner_lines(runner, graph->count - 1),
                         (mlc_range){0, rows});
    MLC_TRY(mlc_blas_reserve(runner->threads, error));

    /* The input's gradient is a third of a first layer's work, so it is left out unless wanted. */
    mlc_block *to_input = &runner->pass.nodes[0].gradient;
    const mlc_block room = *to_input;
    if (!input_gradient)
        to_input->data = NULL;
    mlc_runner_backward(runner, &(mlc_sink){.precision = graph->precision,
                                            .gradient = loop->gradient,
                                            .add = loop->rows_waiting});
    *to_input = room;
    mlc_blas_release(runner->threads);
    if (input_gradient)
        mlc_pipeline_pull_back(&learner->inputs, &inputs, &loop->x, (mlc_picks){NULL, 0, rows},
                               room, graph->precision, loop->scratch);
    loop->rows_waiting += rows;
    loop->can_go_backward = false;
    return MLC_OK;
}

mlc_status mlc_model_backward(mlc_model *model, const mlc_array *output_gradient,
                              const mlc_array *input_gradient, mlc_error *error) {
    MLC_TRY(check_model(model, error));
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = backward(model, output_gradient, input_gradient, error);
    mlc_float_mode_leave(host);
    return status;
}

static mlc_status step(mlc_model *model, mlc_error *error) {
    const mlc_training *training = &model->settings.training;
    mlc_own_loop *loop = &model->loop;
    mlc_learner *learner = model->learner;
    const mlc_graph *graph = &learner->graph;
    if (training->method != MLC_BY_DESCENT)
        return MLC_FAIL(
            error, MLC_ERROR_OPTION,
            "%s=%s takes no single steps; they need an update rule such as optimizer=sgd or adam",
            model->kind->method ? "kind" : "optimizer",
            training->solver ? training->solver->component.name : "lbfgs");
    if (!loop->rows_waiting)
        return MLC_FAIL(error, MLC_ERROR_STATE,
                        "no gradient waits for a step: call mlc_model_backward first");
    MLC_TRY(mlc_update_check_endless(&training->update, error));
    MLC_TRY(mlc_stepper_configure(&learner->stepper, &training->update, graph->trained,
                                  graph->precision, error));

    const double seen = learner->weight_seen + (double)loop->rows_waiting;
    mlc_penalize(mlc_training_penalty(training, graph, seen, true), loop->gradient, graph->values,
                 0, graph->trained, graph->precision);
    loop->rows_waiting = 0;
    if (!mlc_stepper_step(&learner->stepper, graph->values, loop->gradient,
                          mlc_model_threads(model)))
        return MLC_FAIL(error, MLC_ERROR_DIVERGED,
                        "the gradient is not finite: lower learning_rate=%g, or scale the inputs",
                        training->update.learning_rate);
    learner->weight_seen = seen;
    mlc_learner_forget_uncertainty(learner);
    loop->can_go_backward = false;
    return MLC_OK;
}

mlc_status mlc_model_step(mlc_model *model, mlc_error *error) {
    MLC_TRY(check_model(model, error));
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = step(model, error);
    mlc_float_mode_leave(host);
    return status;
}

mlc_status mlc_model_clear_gradients(mlc_model *model, mlc_error *error) {
    MLC_TRY(check_model(model, error));
    model->loop.rows_waiting = 0;
    return MLC_OK;
}
