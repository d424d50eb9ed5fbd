/* Watches an iterative fit. */
#include "training/monitor.h"

#include <math.h>
#include <string.h>

mlc_status mlc_monitor_begin(mlc_monitor *monitor, const mlc_fit *fit, int64_t epochs,
                             int64_t auto_patience, mlc_error *error) {
    const int64_t patience =
        fit->training->patience == MLC_WORD ? auto_patience : fit->training->patience;
    *monitor = (mlc_monitor){
        .fit = fit,
        .progress = {.epochs = epochs,
                     .rows = (int64_t)fit->rows->count,
                     .learning_rate = NAN,
                     .validation_loss = NAN},
        .patience = fit->validation ? patience : 0,
        .best_loss = INFINITY,
    };
    if (monitor->patience &&
        !(monitor->best_values = mlc_take(fit->arena, mlc_graph_bytes(&fit->learner->graph), 1)))
        return MLC_OUT_OF_MEMORY(error, "the best weights");
    return MLC_OK;
}

void mlc_monitor_notify(mlc_monitor *monitor) {
    const mlc_fit *fit = monitor->fit;
    if (mlc_watch_says_stop(fit->watch, fit->host))
        fit->report->stop = MLC_STOP_CANCELLED;
    if (!fit->callback)
        return;
    mlc_float_mode_leave(*fit->host);
    const int cancel = fit->callback(&monitor->progress, fit->user);
    *fit->host = mlc_float_mode_enter();
    if (cancel)
        fit->report->stop = MLC_STOP_CANCELLED;
}

static mlc_status validate(mlc_monitor *monitor, mlc_error *error) {
    const mlc_fit *fit = monitor->fit;
    const double loss = monitor->progress.validation_loss =
        mlc_engine_loss(fit->judge, fit->validation);
    if (loss < monitor->best_loss) {
        monitor->best_loss = loss;
        monitor->best_training_loss = monitor->progress.loss;
        monitor->best_epoch = monitor->progress.epoch;
        mlc_report_set(fit->report, "best_epoch", (double)monitor->best_epoch);
        if (monitor->patience)
            memcpy(monitor->best_values, fit->learner->graph.values,
                   mlc_graph_bytes(&fit->learner->graph));
    } else if (monitor->patience &&
               monitor->progress.epoch - monitor->best_epoch >= monitor->patience) {
        fit->report->stop = MLC_STOP_EARLY;
    }
    return mlc_report_record(fit->report, MLC_VALIDATION_LOSS, loss, error);
}

mlc_status mlc_monitor_end_epoch(mlc_monitor *monitor, mlc_error *error) {
    MLC_TRY(mlc_report_record(monitor->fit->report, MLC_LOSS, monitor->progress.loss, error));
    if (monitor->fit->validation)
        MLC_TRY(validate(monitor, error));
    mlc_monitor_notify(monitor);
    monitor->progress.validation_loss = NAN;
    return MLC_OK;
}

mlc_status mlc_monitor_end_iteration(mlc_monitor *monitor, double loss, mlc_error *error) {
    mlc_progress *progress = &monitor->progress;
    progress->updates = ++progress->epoch;
    progress->rows_done = progress->rows;
    progress->loss = loss;
    return mlc_monitor_end_epoch(monitor, error);
}

void mlc_monitor_end(mlc_monitor *monitor) {
    const mlc_fit *fit = monitor->fit;
    mlc_report_set(fit->report, "epochs", (double)fit->report->histories[MLC_LOSS].count);
    mlc_report_set(fit->report, "updates", (double)monitor->progress.updates);
    if (!monitor->patience || !monitor->best_epoch)
        return;
    memcpy(fit->learner->graph.values, monitor->best_values, mlc_graph_bytes(&fit->learner->graph));
    mlc_report_set(fit->report, "loss", monitor->best_training_loss);
    mlc_report_set(fit->report, "validation_loss", monitor->best_loss);
}
