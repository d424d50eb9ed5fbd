/* What the library says about itself: its build, and every component with its options. */
#include "base/json.h"
#include "base/pool.h"
#include "data/windows.h"
#include "evaluation/metric.h"
#include "evaluation/tables.h"
#include "io/libsvm.h"
#include "kernels/blas.h"
#include "models/inspect/maximize.h"
#include "models/kind.h"
#include "optimizer/optimizer.h"
#include "optimizer/search.h"

#include <pthread.h>

static mlc_info info;
static char blas_version[256];

static void describe(void) {
    mlc_format(blas_version, sizeof blas_version, "%s", mlc_blas_version());
    info = (mlc_info){MLC_VERSION,    blas_version,          mlc_blas_kernel(),
                      mlc_isa_name(), mlc_blas_is_private(), (int32_t)mlc_cores()};
}

const mlc_info *mlc_library_info(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, describe);
    return &info;
}

static void add_options(json_t **options, const mlc_option *table) {
    static const char *const types[] = {"number", "integer", "pair", "flag", "choice", "text"};
    for (const mlc_option *option = table; option && option->name; option++)
        mlc_json_append(options, json_pack("{ss ss ss ss ss}", "name", option->name, "type",
                                           types[option->type], "default", option->initial,
                                           "values", option->values, "help", option->help));
}

static json_t *options_json(const mlc_option *table) {
    json_t *options = json_array();
    add_options(&options, table);
    return options;
}

static json_t *component_json(const mlc_component *component) {
    return json_pack("{ss ss so}", "name", component->name, "help", component->help, "options",
                     options_json(component->options));
}

static json_t *kind_json(const mlc_component *component) {
    const mlc_kind *kind = (const mlc_kind *)component;
    json_t *options = options_json(component->options);
    add_options(&options, kind->method ? kind->method->component.options : NULL);
    return json_pack("{ss ss ss so}", "name", component->name, "help", component->help, "defaults",
                     kind->defaults, "options", options);
}

static json_t *layer_json(const mlc_component *component) {
    const mlc_layer_type *type = (const mlc_layer_type *)component;
    json_t *options = options_json(component->options);
    add_options(&options, type->joins ? mlc_join_options : NULL);
    add_options(&options, type->activates ? mlc_activation_options : NULL);
    add_options(&options, mlc_layer_options);
    return json_pack("{ss ss so}", "name", component->name, "help", component->help, "options",
                     options);
}

static json_t *list_json(const mlc_component *const *list,
                         json_t *(*item_json)(const mlc_component *)) {
    json_t *items = json_array();
    for (; *list; list++)
        mlc_json_append(&items, item_json(*list));
    return items;
}

static json_t *optimizers_json(void) {
    json_t *items = list_json(mlc_rules(MLC_FLOAT64), component_json);
    mlc_json_append(&items, component_json(&mlc_lbfgs));
    for (const mlc_component *const *kind = mlc_kinds; *kind; kind++)
        for (const mlc_component *const *solver = ((const mlc_kind *)*kind)->solvers;
             solver && *solver; solver++)
            mlc_json_append(&items, component_json(*solver));
    return items;
}

static json_t *shared_json(void) {
    const mlc_component fit = {"fit", "For every model.", mlc_fit_options},
                        objective = {"objective", "For linear, logistic, adaline and network.",
                                     mlc_objective_options},
                        iteration = {"iteration",
                                     "For a model under lbfgs, newton or an update rule.",
                                     mlc_iteration_options},
                        descent = {"descent", "For a model under an update rule.",
                                   mlc_descent_options},
                        update = {"update", "For an update rule, in a model or alone.",
                                  mlc_update_options},
                        minimize = {"minimize", "For mlc_optimizer_minimize.",
                                    mlc_minimize_options};
    return list_json((const mlc_component *const[]){&fit, &objective, &iteration, &descent, &update,
                                                    &minimize, NULL},
                     component_json);
}

mlc_status mlc_library_options_json(char **json, mlc_error *error) {
    MLC_REQUIRE(json, error);
    const mlc_catalog *catalog = mlc_catalog_for(MLC_FLOAT64);
    const mlc_component *const datasets[] = {&mlc_libsvm_table, &mlc_windows_table, NULL};
    const mlc_component *const inspection[] = {&mlc_maximize_table, NULL};
    /* clang-format off */
    json_t *tables = json_pack("{so so so so so so so so so so so so}",
        "kinds", list_json(mlc_kinds, kind_json),
        "shared", shared_json(),
        "optimizers", optimizers_json(),
        "schedules", list_json(mlc_schedules, component_json),
        "transforms", list_json(mlc_transform_types(), component_json),
        "layers", list_json(catalog->layers, layer_json),
        "activations", list_json(catalog->activations, component_json),
        "losses", list_json(catalog->losses, component_json),
        "datasets", list_json(datasets, component_json),
        "inspection", list_json(inspection, component_json),
        "metrics", list_json(mlc_metrics, component_json),
        "selection", list_json(mlc_selection_tables, component_json));
    /* clang-format on */
    return mlc_json_hand_over(json, tables, error);
}
