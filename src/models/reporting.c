/* Reading the report of a model's last fit. */
#include "base/json.h"
#include "models/model.h"

#include <math.h>
#include <string.h>

mlc_stop mlc_model_stop(const mlc_model *model) {
    return model ? model->report.stop : MLC_STOP_NONE;
}

double mlc_model_report_number(const mlc_model *model, const char *key) {
    return model && key ? mlc_report_get(&model->report, key) : NAN;
}

int64_t mlc_model_history(const mlc_model *model, const char *key, const double **values) {
    mlc_history history = {0};
    for (int i = 0; model && key && i < MLC_HISTORIES; i++)
        if (strcmp(key, mlc_history_names[i]) == 0)
            history = model->report.histories[i];
    if (values)
        *values = history.count ? history.values : NULL;
    return (int64_t)history.count;
}

mlc_status mlc_model_report_json(const mlc_model *model, char **json, mlc_error *error) {
    MLC_REQUIRE(json, error);
    *json = NULL;
    MLC_REQUIRE(model, error);
    const mlc_report *report = &model->report;
    json_t *root = json_pack("{ss}", "stop", mlc_stop_name(report->stop)),
           *histories = json_object();
    int failed = 0;
    for (size_t i = 0; i < report->fact_count; i++)
        failed |= json_object_set_new(root, report->facts[i].key,
                                      mlc_json_number(report->facts[i].value));
    for (int i = 0; i < MLC_HISTORIES; i++)
        if (i < MLC_MISTAKES || report->histories[i].count)
            failed |= json_object_set_new(
                histories, mlc_history_names[i],
                mlc_json_numbers(report->histories[i].values, report->histories[i].count));
    if (json_object_set_new(root, "history", histories) || failed) {
        json_decref(root);
        root = NULL;
    }
    return mlc_json_hand_over(json, root, error);
}
