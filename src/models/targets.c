/* What a model makes of its targets. */
#include "models/targets.h"

#include "models/spelling.h"
#include "models/unroll.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Beyond so many values, with few rows for each, whole numbers may well be prices or counts. */
enum { SURELY_CLASSES = 32 };

static const mlc_loss *loss_for(mlc_meaning meaning) {
    return mlc_loss_named(meaning == MLC_QUANTITIES ? "mse"
                          : meaning == MLC_ONE_OF   ? "cross_entropy"
                                                    : "binary_cross_entropy",
                          MLC_FLOAT64);
}

bool mlc_targets_may_choose(const mlc_kind *kind, const mlc_loss *loss) {
    const bool is_allowed =
        kind->takes_layers || kind->classifies == (loss->meaning != MLC_QUANTITIES);
    return is_allowed && loss == loss_for(loss->meaning);
}

static mlc_status choose_loss(const mlc_loss **loss, const mlc_kind *kind, const mlc_dataset *data,
                              size_t width, mlc_error *error) {
    const bool integers = kind->takes_layers && !mlc_array_is_float(&data->y);
    const bool declared = kind->takes_layers && (data->classes.data || data->class_names.count);
    if (integers && width > 1 && data->class_names.count)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "y has %zu columns, but named classes must be one column, or one-hot with "
                        "loss=cross_entropy",
                        width);
    if (integers && width > 1)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "y has %zu columns of integers, which is ambiguous: set loss=cross_entropy "
                        "for one-hot classes, binary_cross_entropy for yes/no targets, or mse",
                        width);
    *loss = loss_for(!integers && !kind->classifies && !declared ? MLC_QUANTITIES
                     : width > 1                                 ? MLC_YES_OR_NO
                                                                 : MLC_ONE_OF);
    return MLC_OK;
}

static mlc_status refuse_lone_class(int64_t label, mlc_names names, mlc_error *error) {
    if ((uint64_t)label < names.count)
        return MLC_FAIL(error, MLC_ERROR_DATA, "y has only one class, %s", names.items[label]);
    return MLC_FAIL(error, MLC_ERROR_DATA, "y has only one class, %lld", (long long)label);
}

/* reading->outputs starts as the values in one target. */
static mlc_status interpret(mlc_reading *reading, const mlc_model *model, const mlc_rows *rows,
                            bool partial, mlc_arena *arena, mlc_error *error) {
    const mlc_dataset *data = rows->data;
    if (reading->loss_is_open)
        MLC_TRY(choose_loss(&reading->criterion.loss, model->kind, data, reading->outputs, error));
    const mlc_meaning meaning = reading->criterion.loss->meaning;
    if (meaning == MLC_QUANTITIES || reading->outputs > 1 ||
        (meaning == MLC_YES_OR_NO && !mlc_rows_are_labelled(rows)))
        return MLC_OK;

    MLC_TRY(mlc_classes_find(&reading->classes, rows, arena, error));
    const size_t count = reading->classes.count;
    const size_t targets = rows->steps ? rows->steps->count : rows->count * data->targets;
    if (count == 1 && !partial)
        return refuse_lone_class(reading->classes.labels[0], data->class_names, error);
    if (reading->loss_is_open && model->kind->takes_layers && !data->classes.data &&
        !data->class_names.count && !partial && count > SURELY_CLASSES && count * count > targets)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "y has %zu different whole numbers in %zu %s, which is ambiguous: set "
                        "loss=mse for quantities, or loss=cross_entropy for classes",
                        count, targets, reading->unrolls ? "steps" : "rows");
    if (count > 2 && meaning == MLC_YES_OR_NO)
        return MLC_FAIL(
            error, MLC_ERROR_DATA,
            "y has %zu classes, but binary_cross_entropy takes two; use loss=cross_entropy", count);
    const mlc_activation *last = model->layers[model->layer_count - 1].activation;
    const bool one_logit =
        meaning != MLC_ONE_OF || (reading->loss_is_open && !(last && last->needs_whole_rows));
    reading->outputs = count <= 2 && one_logit ? 1 : mlc_max(count, 2);
    return MLC_OK;
}

mlc_status mlc_targets_read(mlc_reading *reading, const mlc_model *model, mlc_criterion criterion,
                            const mlc_rows *rows, bool partial, mlc_arena *arena,
                            mlc_error *error) {
    const mlc_dataset *data = rows->data;
    *reading = (mlc_reading){criterion, !criterion.loss, .outputs = data->targets};
    if (model->settings.training.autoencoder && !criterion.loss)
        reading->criterion.loss = loss_for(MLC_QUANTITIES);
    if (model->settings.training.autoencoder ||
        (criterion.loss && criterion.loss->meaning == MLC_CLUSTERS))
        return MLC_OK;
    MLC_TRY(mlc_dataset_require_targets(data, error));
    if (criterion.loss && criterion.loss->meaning == MLC_SPELLING)
        return mlc_spelling_read(reading, rows, arena, error);
    MLC_TRY(mlc_dataset_refuse_target_lengths(data, error));
    const mlc_learner *sketch;
    MLC_TRY(mlc_model_sketch(&sketch, model, data->shape, arena, error));
    if (!sketch)
        return interpret(reading, model, rows, partial, arena, error);

    mlc_rows unrolled = *rows;
    reading->unrolls = mlc_graph_last(&sketch->graph)->grid.rank;
    if (reading->unrolls) {
        MLC_TRY(mlc_unrolled_width(&reading->outputs, sketch, data, error));
        MLC_TRY(mlc_rows_unroll(&unrolled, sketch, arena, error));
    }
    return mlc_unrolling_hint(interpret(reading, model, &unrolled, partial, arena, error),
                              &sketch->graph, data, error);
}

mlc_reading mlc_targets_presume(const mlc_model *model, size_t outputs) {
    mlc_reading reading = {model->settings.criterion, !model->settings.criterion.loss,
                           .outputs = outputs};
    if (reading.loss_is_open)
        reading.criterion.loss = loss_for(model->kind->classifies ? MLC_YES_OR_NO : MLC_QUANTITIES);
    return reading;
}

static mlc_status wrong_width(const mlc_learner *learner, const mlc_reading *reading,
                              mlc_error *error) {
    const char *name = mlc_graph_last(&learner->graph)->name;
    const size_t outputs = mlc_graph_outputs(&learner->graph);
    if (!reading->classes.count)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "y has %zu %s, but the last layer, %s, has %zu outputs", reading->outputs,
                        mlc_learner_unrolls(learner) ? "values at each step" : "columns", name,
                        outputs);
    if (reading->classes.count == 1)
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "y has only one class, %lld; mlc_dataset_set_classes can declare those "
                        "that these rows lack",
                        (long long)reading->classes.labels[0]);
    return MLC_FAIL(
        error, MLC_ERROR_ARGUMENT,
        "y has %zu classes, from %lld to %lld, which do not suit the %zu outputs of the "
        "last layer, %s; %s",
        reading->classes.count, (long long)reading->classes.labels[0],
        (long long)reading->classes.labels[reading->classes.count - 1], outputs, name,
        reading->loss_is_open && reading->classes.count > outputs && outputs == 1
            ? "if the targets are quantities, use a network with loss=mse or the kind linear"
            : "mlc_dataset_set_classes can declare those that these rows lack");
}

/* The learner has `count` classes: those found if they are as many, and otherwise 0 to count - 1.
 */
static mlc_status bind_classes(mlc_learner *learner, const mlc_reading *reading, size_t count,
                               mlc_error *error) {
    const mlc_classes found = reading->classes;
    if (found.count && found.count != count &&
        (found.labels[0] < 0 || found.labels[found.count - 1] >= (int64_t)count))
        return wrong_width(learner, reading, error);
    int64_t *labels = mlc_take(&learner->arena, count, sizeof *labels);
    if (!labels)
        return MLC_OUT_OF_MEMORY(error, "the class labels");
    for (size_t i = 0; i < count; i++)
        labels[i] = found.count == count ? found.labels[i] : (int64_t)i;
    learner->classes = (mlc_classes){labels, count};
    return MLC_OK;
}

/* A network that scales its inputs also standardises quantities that it predicts freely. */
static mlc_status plan_scaling(mlc_learner *learner, const mlc_model *model, mlc_error *error) {
    const bool wanted = model->kind->takes_layers && !learner->is_autoencoder &&
                        learner->criterion.loss->meaning == MLC_QUANTITIES &&
                        !mlc_graph_last(&learner->graph)->activation->forward;
    if (!wanted)
        learner->targets.count = 0;
    for (size_t i = 0; wanted && i < learner->inputs.count && !learner->targets.count; i++)
        if (learner->inputs.steps[i].type->scales_targets)
            learner->targets = (mlc_pipeline){
                .steps = {{.type = mlc_standardize(), .name = "targets"}}, .count = 1};
    learner->targets.feeds_float32 = learner->precision == MLC_FLOAT32;
    return mlc_pipeline_plan(&learner->targets, mlc_graph_outputs(&learner->graph), &learner->arena,
                             error);
}

/* Networks average their loss over the outputs, as PyTorch does. The other kinds sum it, so that
 * each output is a problem of its own, and count half of a squared error. */
static double factor_for(const mlc_kind *kind, const mlc_loss *loss, size_t outputs) {
    if (kind->takes_layers || loss->meaning == MLC_ONE_OF || loss->meaning == MLC_CLUSTERS)
        return 1;
    return (double)outputs / (strcmp(loss->component.name, "mse") == 0 ? 2 : 1);
}

static mlc_status check_autoencoder(const mlc_learner *learner, const mlc_loss *loss,
                                    mlc_error *error) {
    const mlc_layer *last = mlc_graph_last(&learner->graph);
    if (loss->meaning != MLC_QUANTITIES)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "an autoencoder predicts quantities, which loss=%s does not measure",
                        loss->component.name);
    const mlc_graph *graph = &learner->graph;
    bool keeps_grid = memcmp(&last->grid, &graph->grid, sizeof graph->grid) == 0;
    for (size_t steps = 1; last->grid.rank == MLC_SEQUENCES && steps < last->grid.size; steps++)
        keeps_grid &= mlc_graph_length(graph, steps) == steps;
    if (last->grid.rank && (!keeps_grid || last->shape.size != graph->layers[1].shape.size))
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "an autoencoder's last layer, %s, gives %s, but must keep the input's %s, "
                        "whatever the length",
                        last->name, mlc_layer_form(last).text,
                        mlc_layer_form(&graph->layers[1]).text);
    if (!last->grid.rank && last->shape.size != learner->inputs.width)
        return MLC_FAIL(
            error, MLC_ERROR_OPTION,
            "an autoencoder's last layer, %s, has %zu outputs, but there are %zu inputs",
            last->name, last->shape.size, learner->inputs.width);
    return MLC_OK;
}

mlc_status mlc_targets_bind(mlc_learner *learner, const mlc_model *model, mlc_reading reading,
                            mlc_error *error) {
    const size_t outputs = mlc_graph_outputs(&learner->graph);
    const mlc_loss *loss = reading.criterion.loss;
    if (reading.loss_is_open && reading.classes.count)
        loss = loss_for(outputs == 1 ? MLC_YES_OR_NO : MLC_ONE_OF);
    if (loss->meaning == MLC_ONE_OF && outputs == 1)
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "cross_entropy needs an output for each class, but the last layer, %s, has "
                        "one; for two classes on one output use loss=binary_cross_entropy",
                        mlc_graph_last(&learner->graph)->name);
    if (reading.classes.count && loss->meaning == MLC_YES_OR_NO)
        reading.classes.count = outputs == 1 ? reading.classes.count : 0;
    if (learner->is_autoencoder)
        MLC_TRY(check_autoencoder(learner, loss, error));
    else if (!reading.classes.count && reading.outputs != outputs && loss->meaning != MLC_CLUSTERS)
        return wrong_width(learner, &reading, error);

    learner->criterion = reading.criterion;
    learner->criterion.loss = mlc_loss_named(loss->component.name, learner->graph.precision);
    learner->criterion.factor = factor_for(model->kind, loss, outputs);
    learner->classes = (mlc_classes){0};
    if (loss->meaning == MLC_SPELLING)
        MLC_TRY(mlc_spelling_bind(learner, reading.classes, error));
    else if (loss->meaning == MLC_CLUSTERS)
        MLC_TRY(bind_classes(learner, &reading, outputs, error));
    else if (loss->meaning != MLC_QUANTITIES && (loss->meaning != MLC_YES_OR_NO || outputs == 1))
        MLC_TRY(bind_classes(learner, &reading, mlc_max(outputs, 2), error));
    return plan_scaling(learner, model, error);
}

static mlc_status check_probabilities(const mlc_rows *chunk, const mlc_loss *loss,
                                      mlc_error *error) {
    const mlc_rows *rows = mlc_rows_of_targets(chunk);
    for (size_t i = 0; i < rows->count; i++) {
        const size_t row = mlc_rows_at(rows, i);
        double sum = 0;
        for (size_t column = 0; column < rows->data->targets; column++) {
            const double value = mlc_array_get(&rows->data->y, row, column);
            if (!(value >= 0 && value <= 1))
                return MLC_FAIL(error, MLC_ERROR_DATA,
                                "y is %g at %s, column %zu; %s takes values from 0 to 1", value,
                                mlc_rows_place(chunk, row).text, column, loss->component.name);
            sum += value;
        }
        if (loss->meaning == MLC_ONE_OF && fabs(sum - 1) > 0.01)
            return MLC_FAIL(error, MLC_ERROR_DATA,
                            "%s of y sums to %g; cross_entropy takes probabilities that sum to 1",
                            mlc_rows_place(chunk, row).text, sum);
    }
    return MLC_OK;
}

static mlc_status check_steps(const mlc_rows *chunk, mlc_precision precision, mlc_error *error) {
    const mlc_dataset *steps = chunk->steps->data;
    const double largest = precision == MLC_FLOAT32 ? FLT_MAX : DBL_MAX;
    for (size_t i = 0; i < steps->rows; i++)
        for (size_t j = 0; j < steps->targets; j++) {
            const double value = mlc_array_get(&steps->y, i, j);
            if (!(fabs(value) <= largest))
                return MLC_FAIL(error, MLC_ERROR_DATA, "y is %g at %s%s",
                                isnan(value) ? NAN : value, mlc_rows_place(chunk, i).text,
                                isfinite(value) ? ", too large for precision=float32"
                                                : "; expected a finite number");
        }
    return MLC_OK;
}

static mlc_status prepare(const void *context, mlc_rows *rows, size_t threads, mlc_arena *arena,
                          mlc_error *error) {
    const mlc_learner *learner = context;
    const mlc_dataset *data = rows->data;
    const size_t width = mlc_rows_of_targets(rows)->data->targets;
    const mlc_loss *loss = learner->criterion.loss;
    MLC_TRY(mlc_dataset_refuse_target_lengths(data, error));
    MLC_TRY(mlc_names_match(data->class_names, learner->class_names, "class", error));
    /* One column of numbers between the labels 0 and 1 is taken as the probabilities of 1. */
    const mlc_classes *classes = &learner->classes;
    const bool may_be_soft = loss->meaning == MLC_YES_OR_NO && classes->count &&
                             classes->labels[0] == 0 && classes->labels[1] == 1;
    if (classes->count && width == 1 && (!may_be_soft || mlc_rows_are_labelled(rows)))
        return mlc_rows_classify(rows, classes, arena, error);

    if (width != mlc_graph_outputs(&learner->graph))
        return wrong_width(learner, &(mlc_reading){.outputs = width}, error);
    if (loss->meaning != MLC_QUANTITIES)
        return check_probabilities(rows, loss, error);
    const mlc_source y = mlc_rows_source(rows, MLC_Y);
    const mlc_demand demand = {learner->targets.count ? MLC_FLOAT64 : learner->precision, false};
    return rows->steps ? check_steps(rows, demand.precision, error)
                       : mlc_rows_check(rows, &y, "y", demand, threads, error);
}

static mlc_status refuse_lengths(const void *context, mlc_rows *rows, size_t threads,
                                 mlc_arena *arena, mlc_error *error) {
    (void)context, (void)threads, (void)arena;
    return rows->data->x.lengths.data
               ? MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                          "there are lengths, so an autoencoder's last layer must answer for each "
                          "step; a flat one would learn the padding")
               : MLC_OK;
}

mlc_status mlc_targets_guard(mlc_rows *rows, const mlc_learner *learner, size_t threads,
                             mlc_arena *arena, mlc_error *error) {
    if (learner->is_autoencoder && !mlc_learner_unrolls(learner))
        return mlc_rows_prepare(rows, (mlc_preparation){refuse_lengths, NULL, 1}, arena, error);
    if (!mlc_learner_takes_targets(learner))
        return MLC_OK;
    MLC_TRY(mlc_dataset_require_targets(rows->data, error));
    if (mlc_learner_spells(learner))
        return mlc_spelling_guard(rows, learner, arena, error);
    if (mlc_learner_unrolls(learner))
        MLC_TRY(mlc_rows_unroll(rows, learner, arena, error));
    else if (rows->data->targets > 1 &&
             (!learner->graph.trained || learner->criterion.loss->meaning == MLC_ONE_VS_ALL))
        return MLC_FAIL(error, MLC_ERROR_ARGUMENT,
                        "y has %zu columns, but this model takes one column of class labels",
                        rows->data->targets);
    return mlc_unrolling_hint(
        mlc_rows_prepare(rows, (mlc_preparation){prepare, learner, threads}, arena, error),
        &learner->graph, rows->data, error);
}

mlc_status mlc_model_guard_rows(const mlc_model *model, const mlc_learner *learner, mlc_rows *rows,
                                mlc_arena *arena, mlc_error *error) {
    MLC_TRY(mlc_learner_guard_inputs(learner, rows, mlc_model_threads(model), arena, error));
    return mlc_targets_guard(rows, learner, mlc_model_threads(model), arena, error);
}
